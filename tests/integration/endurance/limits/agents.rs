//! Agents, their connectors and their pools.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::*;
use crate::{
    clis::rig::skip_probes,
    session::codecs::with_cli,
    support::{wait_until, write},
};

/// A pool `a` whose connector has these further fields.
pub fn with_connector(fields: &str, body: &str) -> Project {
    let project = Project::new().with_program("a", body);
    write(
        &project.state.join("connectors/a.lua"),
        format!("return {{ command = {{ 'a' }}, state = {{ '~/.a' }}, {fields} }}"),
    );
    project
}

/// | The diff that such a turn is shown | 100 KiB |
#[test]
fn the_diff_to_take_back() {
    let project = Project::new().with_agent("a", "cat > ~/.a/prompt; printf %0102400d 0 > stray; echo It is done.");
    assert_refused(run(&project, "swarm.agent('x', { write = 'other' })"), "scope", "`stray`");
    let prompt = project.sh("cat ~/.a/prompt");
    assert_eq!(prompt.find("\n[cut at 100 KiB]"), prompt.find("diff --git").map(|start| start + (100 << 10)));
    assert!(prompt.len() > 100 << 10);
}

/// | An answer that is judged as a whole | 2,000 bytes |
#[test]
fn an_answer_that_only_announces() {
    let project = Project::new().with_agent("a", "cat");
    let lua = "local start = 'Let me look at the ' swarm.agent(start .. ('x'):rep($N - #start))";
    run(&project, &sized(lua, 2000)).error("content", "only said what it was going to do");
    run(&project, &sized(lua, 2001)).expect("finished");
}

/// | Disk that is claimed ahead for an agent's output | 1 MiB |
#[test]
fn room_for_an_agents_output() {
    let project = Project::new().with_agent("a", "until test -e ~/.a/go; do sleep 0.01; done; echo fine");
    let started = project.start(&["script", &project.save("swarm.agent('x')")]);
    wait_until("the room is claimed", || {
        let files = ignore::WalkBuilder::new(&project.state).standard_filters(false).build();
        files.flatten().flat_map(|file| file.metadata()).any(|file| file.blocks() * 512 >= file.len() + (1 << 20))
    });
    write(&project.home.join(".a/go"), "");
    started.wait().expect("finished");
}

/// | A conversation handed to another CLI; one event of it once that is passed | 400 KiB; 16 KiB |
#[test]
fn a_conversation() {
    let project = Project::new().with_agent("a", "cat > /dev/null; echo fine").with_agent("b", "tr -cd '~' | wc -c");
    // Each of the two events counts 64 bytes more than its text.
    let lua = "local first = swarm.agent(('~'):rep($N - 2 * 64 - #'fine'), { pool = 'a' })
        return tonumber(swarm.agent('Count', { pool = 'b', session = first.session }).text)";
    let whole = run(&project, &sized(lua, 400 << 10));
    assert!(!whole.stderr.contains("too long") && whole.value() == (400 << 10) - 132);
    let cut = run(&project, &sized(lua, (400 << 10) + 1));
    assert_has(&cut.stderr, "(over 400 KiB): 0 old events left out, and 1 long event shortened");
    assert_eq!(cut.value(), 16 << 10);
}

/// | A line of a history | 64 MiB |
#[test]
fn a_line_of_a_history() {
    let said =
        |text: &str| format!(r#"{{"type":"user","parentUuid":null,"sessionId":"s","message":{{"content":"{text}"}}}}"#);
    let long = said("lost") + &" ".repeat((64 << 20) - said("lost").len());
    let ran =
        Project::new().with("history", format!("{}\n{long}\n", said("kept"))).capped(&["session", "import", "history"]);
    assert_has(&ran.stderr, "over 64 MiB or not understood in line `2`");
    assert_eq!((&ran.report["events"], &ran.report["set_aside"]), (&json!(1), &json!([2])));
}

/// | A message of a history that is one document | 64 MiB |
#[test]
fn a_message_of_a_history() {
    let said = |text: &str| format!(r#"{{"info":{{"role":"user"}},"parts":[{{"type":"text","text":"{text}"}}]}}"#);
    let (project, kept, long) = (with_cli("opencode"), said("kept"), said(&"x".repeat((64 << 20) - said("").len())));
    let history = format!("{{\"info\":{{}},\"messages\":[{kept},\n{long},\n{kept}]}}");
    write(&project.home.join(".local/share/opencode/session.json"), history);
    let ran = project.capped(&["session", "import", "--from", "opencode", "any"]);
    assert_has(&ran.stderr, "over 64 MiB or not understood in line `2`");
    assert_eq!((&ran.report["events"], &ran.report["set_aside"]), (&json!(2), &json!([2])));
}

/// | An instruction file that swarm passes on | 256 KiB |
#[test]
fn an_instruction_file() {
    let fields = "instructions = { 'RULES' }, launch = function(call) return { stdin = call.instructions } end";
    let project = with_connector(fields, "cat > ~/.a/rules; echo fine");
    for (more, note) in [(0, false), (1, true)] {
        project.write("RULES", "~".repeat((256 << 10) + more));
        let (ran, rules) = (run(&project, "swarm.agent('x')").expect("finished"), project.sh("cat ~/.a/rules"));
        let says = |text: &str| text.contains("`RULES` is cut: an agent gets only its first 256 KiB");
        assert_eq!((rules.matches('~').count(), says(&rules), says(&ran.stderr)), (256 << 10, note, note));
    }
}

fn with_shipped(cli: &str, body: &str) -> Project {
    let project = Project::new().with_config(&format!("[pools.{cli}]")).with_program(cli, body);
    skip_probes(&project, cli);
    project
}

/// | A prompt for Gemini CLI | 8 MiB |
#[test]
fn a_prompt_for_gemini_cli() {
    let ran = run(&with_shipped("gemini", ""), "swarm.agent(('x'):rep(1024):rep(8 << 10) .. 'x')");
    assert_refused(ran, "invalid", "limit of 8 MiB");
}

/// | A schema for Claude Code's `--json-schema` | 100,000 bytes |
#[test]
fn a_schema_for_claude_code() {
    let body = r#"printf '{"type":"result","is_error":false,"result":"{\\"flag\\":%d,\\"prompt\\":%d}"}\n' \
        $(echo "$@" | grep -c json-schema) $(grep -c '~~~')"#;
    let lua = "local schema = { type = 'object', title = '' }
        schema.title = ('~'):rep($N - #swarm.json.encode(schema))
        return swarm.agent('x', { schema = schema }).value";
    let project = with_shipped("claude", body);
    assert_eq!(run(&project, &sized(lua, 100_000)).value(), json!({ "flag": 1, "prompt": 1 }));
    assert_eq!(run(&project, &sized(lua, 100_001)).value(), json!({ "flag": 0, "prompt": 1 }));
}

/// | One call of a connector's function | 200,000,000 instructions |
#[test]
fn a_connector_that_computes() {
    let project = with_connector("tier = (function() for _ = 1, 201e6 // 1 | 0 do end end)()", "");
    assert_refused(run(&project, "return 1"), "invalid", "200 million instructions");
}

/// | A bench until a pool's stated reset | 32 days |
/// | A bench with no stated reset; one for a burst limit | 1 hour; 5 minutes |
#[test]
fn a_bench() {
    let cases = "local test = require('swarm.test')
        local function minutes(times, reply)
          local function agent(call) return call.number <= times and reply or 'It is so.' end
          local run = test.script([[swarm.agent('x')]], { agent = agent, pools = { only = {} } })
          test.equal(run.status, 'finished')
          return (run.elapsed + 45) // 60
        end
        test.case('stated', function() test.equal(minutes(1, { fail = 'quota', resets = '32d 1h' }), 32 * 24 * 60) end)
        test.case('quota', function() test.equal(minutes(4, { fail = 'quota' }), 10 + 20 + 40 + 60) end)
        test.case('rate', function() test.equal(minutes(9, { fail = 'rate' }), (510 + 300 + 45) // 60) end)";
    let ran = Project::new().with("bench_test.lua", cases).capped(&["test"]);
    assert_eq!((ran.code, ran.report["tests"].as_array().map(Vec::len)), (Some(0), Some(3)), "{ran:?}");
}

#[track_caller]
fn assert_unverified(body: &str, words: &str) {
    let fields = "probes = { about = { args = { 'x' } } }, inspect = function() return { version = '1' } end";
    let pool = with_connector(fields, body).capped(&["pools"]).report[0].take();
    assert_eq!(pool["state"], "unverified", "{pool}");
    assert_has(&pool.to_string(), words);
}

/// | A probe's stdout, and its stderr | 64 MiB each |
#[test]
fn a_probes_output() {
    assert_unverified("head -c 67108865 /dev/zero", "more than 64 MiB");
    assert_unverified("exec yes >&2", "more than 64 MiB");
}

/// | The time of a probe of a CLI | 30 seconds |
#[test]
#[ignore = "waits half a minute"]
fn slow_limits_a_probe_that_hangs() {
    assert_unverified("sleep 35", "did not end within 30 seconds");
}
