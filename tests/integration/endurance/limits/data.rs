//! JSON and YAML.

use super::*;

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

/// | Depth of JSON to read | 127 levels |
#[test]
fn deep_json() {
    let project = Project::new().with("deep.json", nested(128)).with_agent("a", &format!("echo '{}'", nested(128)));
    let words = "nested more than 127 deep";
    assert_edge(&project, "swarm.json.decode(('['):rep($N) .. (']'):rep($N))", 127, "invalid", words);
    assert_refused(project.capped(&["script", "deep.json"]), "invalid", words);
    assert_refused(run(&project, "swarm.agent('x', { schema = { type = 'array' } })"), "schema", words);
    let script = project.save("swarm.inputs { list = { type = 'array' } }");
    assert_refused(project.capped(&["script", &script, "--input", &format!("list={}", nested(128))]), "invalid", words);
}

/// | JSON to decode | 64 MiB, 1,000,000 objects, 8,000,000 values |
#[test]
fn json_to_decode() {
    for (text, words) in [
        ("(' '):rep(1024):rep(64 << 10) .. '1'", "64 MiB"),
        ("'[' .. ('{},'):rep(1000001) .. '0]'", "1000000 objects"),
        ("'[' .. ('0,'):rep(8000000) .. '0]'", "8000000 values"),
    ] {
        assert_refused(run(&Project::new(), &format!("swarm.now() swarm.json.decode({text})")), "invalid", words);
    }
}

/// | JSON to encode, or to return | 100 levels, 1,000,000 objects, 256 MiB at 32 bytes a value |
#[test]
fn json_to_encode() {
    let project = Project::new();
    let deep = "local t = {} for _ = 2, $N do t = { t } end";
    assert_edge(&project, &format!("{deep} swarm.json.encode(t)"), 100, "invalid", "100 deep");
    assert_edge(&project, &format!("{deep} return t"), 100, "script", "100 deep");
    let large = "swarm.now() local s = ('x'):rep(1024):rep(64 << 10) swarm.json.encode { s, s, s, s:sub(160) }";
    assert_refused(run(&project, large), "invalid", "256 MiB");
}

/// | JSON to encode, or to return | 100 levels, 1,000,000 objects, 256 MiB at 32 bytes a value |
#[test]
#[ignore = "takes seconds of processor time"]
fn slow_limits_objects_to_encode() {
    let lua = "swarm.now() local function times(n, item) local t = {} for i = 1, n do t[i] = item end return t end
        swarm.json.encode { all = times(1000, times(1000, { a = 1 })) }";
    assert_refused(run(&Project::new(), lua), "invalid", "1000000 objects");
}

/// | An imported YAML spec, with its aliases written out | 64 levels, 1,000,000 parts, 64 MiB of text |
#[test]
fn yaml() {
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let project = Project::new();
    for (text, words) in [
        (nested(64), "neither `jobs` nor `phases`"),
        (format!("a: &a x\nb: [{}]", "*a,".repeat(101)), "neither `jobs` nor `phases`"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(1023)), "64 MiB of text"),
        (nested(65), "64 levels"),
        ("[".repeat(100_000), "64 levels"),
        (format!("a0: &a0 x\n{aliases}"), "1000000 parts"),
    ] {
        project.write("spec.yaml", text);
        assert_refused(project.capped(&["script", "spec.yaml"]), "invalid", words);
    }
}
