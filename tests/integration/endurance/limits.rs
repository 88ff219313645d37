//! Just past each limit in `docs/limits.md`, under a cap on memory and processor time, the refusal names the limit.

use crate::support::{Project, Ran};

fn capped(project: &Project, arguments: &[&str]) -> Ran {
    let caps = "ulimit -d 2000000 && ulimit -t 20 && exec \"$0\" --json \"$@\"";
    project.command("sh").args(["-c", caps]).arg(Project::binary()).args(arguments).output().unwrap().into()
}

fn run(project: &Project, lua: &str) -> Ran {
    capped(project, &["script", &project.save(&format!("swarm.workflow {{ allow = {{ write = '**' }} }} {lua}"))])
}

#[track_caller]
fn assert_refused(ran: &Ran, words: &str) {
    let message = ran.report["error"]["message"].as_str().unwrap_or_default();
    assert!(matches!(ran.code, Some(1 | 2)) && message.contains(words) && message.len() < 1000, "{words}: {ran:?}");
}

#[track_caller]
fn assert_all_refused(project: &Project, cases: &[(&str, &str)]) {
    cases.iter().for_each(|(lua, words)| assert_refused(&run(project, lua), words));
}

#[test]
fn paths_and_globs() {
    let project = Project::new();
    let cases = [
        ("swarm.fs.write(('a'):rep(256), '')", "255 bytes"),
        ("swarm.fs.write(('a/'):rep(100) .. 'f', '')", "100 parts"),
        ("swarm.fs.write(('a/'):rep(100000) .. 'f', '')", "100 parts"),
        ("swarm.fs.write((('a'):rep(255) .. '/'):rep(12) .. 'f', '')", "3072 bytes"),
        ("swarm.fs.list(('a'):rep(1025))", "1024 bytes"),
        ("swarm.fs.list(('{'):rep(33) .. ('}'):rep(33))", "32 `{` groups"),
        ("local globs = {} for i = 1, 10001 do globs[i] = i .. '*' end swarm.fs.list(globs)", "10000 globs"),
    ];
    assert_all_refused(&project, &cases);
    let at_limit = "swarm.fs.write(('a/'):rep(99) .. 'f', '')
        swarm.exec({ 'cp', '-r', 'a', 'b' }, { write = '**' })
        return #swarm.fs.list(('{x,'):rep(32) .. 'a,b' .. ('}'):rep(32) .. '/**')";
    assert_eq!(run(&project, at_limit).value(), 2);
}

#[test]
fn folders_that_a_job_makes_too_deep_land_nothing() {
    let project = Project::new();
    let cases = [
        ("swarm.exec({ 'mkdir', '-p', ('a/'):rep(101) }, { write = '**' })", "too deep"),
        ("swarm.exec({ 'mkdir', '-p', ('a/'):rep(1500) }, { write = '**' })", "too deep"),
        ("swarm.exec({ 'mkdir', '-p', (('a'):rep(255) .. '/'):rep(20) }, { write = '**' })", "too deep"),
    ];
    assert_all_refused(&project, &cases);
    assert!(project.snapshot().is_empty());
}

#[test]
fn a_checkout_that_is_too_deep_is_named() {
    let project = Project::new();
    project.sh(&format!("mkdir -p {}", "a/".repeat(1500)));
    assert_refused(&run(&project, "swarm.fs.list('**')"), "too deep");
    project.sh("rm -r a");
}

#[test]
fn json_depth_and_size() {
    let cases = [
        ("local t = {} for _ = 1, 100 do t = { t } end swarm.json.encode(t)", "100 deep"),
        ("swarm.json.decode(('['):rep(128) .. (']'):rep(128))", "recursion limit"),
        ("swarm.json.decode((' '):rep(1024):rep(64 << 10) .. '1')", "64 MiB"),
        ("local s = ('x'):rep(1024):rep(64 << 10) swarm.json.encode { s, s, s, s }", "256 MiB"),
        ("swarm.json.decode('[' .. ('{\"a\":0},'):rep(1000001) .. '0]')", "1000000 objects"),
        ("swarm.json.decode('[' .. ('0,'):rep(8000000) .. '0]')", "8000000 values"),
    ];
    assert_all_refused(&Project::new(), &cases);
}

#[test]
fn what_a_script_holds_and_passes_on() {
    let project = Project::new();
    project.sh("truncate -s 67108865 large");
    let cases = [
        ("swarm.fs.read('large')", "64 MiB"),
        ("swarm.exec { 'cat', 'large' }", "64 MiB"),
        ("swarm.exec { 'true', ('x'):rep(128 << 10) }", "Argument list too long"),
        ("local s = ('x'):rep(1024):rep(32 << 10) swarm.exec { 'true', s, s }", "64 MiB of text"),
        ("local function nest() return swarm.isolate(nest) end nest()", "200 deep"),
        ("return ('x'):rep(512 << 20)", "512 MiB"),
        ("swarm.sleep(3.2e8 + 1)", "not a duration"),
    ];
    assert_all_refused(&project, &cases);
}

#[test]
fn files_that_swarm_parses() {
    let large = " ".repeat((8 << 20) + 1);
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let project = Project::new();
    for (file, text, words) in [
        ("large.lua", large.clone(), "8 MiB"),
        ("large.yaml", large, "8 MiB"),
        ("deep.lua", format!("return {}{}", "{".repeat(200), "}".repeat(200)), "overflow"),
        ("deep.json", "[".repeat(100_000), "recursion limit"),
        ("deep.yaml", "[".repeat(100_000), "not valid YAML"),
        ("aliases.yaml", format!("a0: &a0 x\n{aliases}"), "not valid YAML"),
    ] {
        project.write(file, text);
        assert_refused(&capped(&project, &["script", file]), words);
    }
}

#[test]
fn child_scripts_nest_three_deep() {
    let nest = |depth| (0..depth).fold("return 1".to_owned(), |inner, _| format!("return swarm.expand({inner:?})"));
    let project = Project::new();
    assert_eq!(run(&project, &nest(3)).value(), 1);
    assert_refused(&run(&project, &nest(4)), "depth");
}

#[test]
fn lines_that_only_moved_count_against_a_merge() {
    let project = Project::new();
    project.sh("seq 20000 > a");
    let lua = "local sorted = swarm.isolate(function() swarm.exec({ 'sort', '-nro', 'a', 'a' }, { write = 'a' }) end)
        swarm.fs.write('a', swarm.fs.read('a') .. 'more\\n')
        swarm.apply(sorted)";
    assert_refused(&run(&project, lua), "cannot be merged");
}

#[test]
fn a_chain_of_symlinks_ends_at_forty() {
    let project = Project::new().with("0", "found");
    project.sh("for n in $(seq 41); do ln -s $((n - 1)) $n; done");
    assert_eq!(run(&project, "return swarm.fs.read('40')").value(), "found");
    assert_refused(&run(&project, "swarm.fs.read('41')"), "symlinks");
}

#[test]
fn a_label_is_cut() {
    let project = Project::new();
    run(&project, "swarm.exec({ 'true' }, { label = ('x'):rep(201) })").expect("finished");
    assert!((190..=201).contains(&project.effects()[0]["label"].as_str().unwrap().chars().count()));
}

#[test]
fn a_file_that_is_too_large_to_merge_is_a_conflict() {
    let project = Project::new();
    project.sh("yes $(seq 1000) | head -c 16777217 > a");
    let lua = "local first = swarm.isolate(function() swarm.fs.write('a', 'first\\n' .. swarm.fs.read('a')) end)
        swarm.fs.write('a', swarm.fs.read('a') .. '\\nlast')
        swarm.apply(first)";
    assert_refused(&run(&project, lua), "cannot be merged");
}

#[test]
fn a_connector_that_never_ends_is_stopped() {
    let project = Project::new();
    crate::support::write(&project.state.join("connectors/endless.lua"), "while true do end");
    assert_refused(&run(&project, "return 1"), "endless loop");
}
