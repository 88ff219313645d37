//! The standard library, and the built-in workflows at sizes that their own limits on agents allow.

use anyhow::Result;
use serde_json::{Value, json};

use super::{agents::PASS, each, script, script_after};
use crate::{
    bed::Bed,
    row::{Row, Suite, count},
};

/// Commits the sources, and then replaces their text.
fn branch(bed: &Bed, text: &str) -> Result<()> {
    bed.sources("old\n")?;
    bed.git(&["init", "--initial-branch=main"])?;
    bed.git(&["add", "src"])?;
    bed.git(&["-c", "gc.auto=0", "commit", "--message=Start"])?;
    bed.sources(text)
}

pub fn modules() -> Vec<Suite> {
    vec![
        script(
            "`std.graph`, steps that need two others",
            1000,
            "local steps = {}
            for i = 1, n do
              local needs = i > 2 and { 's' .. i - 1, 's' .. i - 2 } or i > 1 and { 's1' } or nil
              steps[i] = { id = 's' .. i, needs = needs, run = function(values) swarm.now() return (values['s' .. i - 1] or 0) + 1 end }
            end
            return require('std.graph').run(steps)['s' .. n].value",
        ),
        script(
            "`std.pipeline`, items in two stages",
            1000,
            "local function stage() swarm.now() return 1 end
            return sum(require('std.pipeline').run(items, { stage, { run = stage, concurrency = 4 } }))",
        ),
        script(
            "`std.fanout`, items",
            1000,
            "local results = require('std.fanout').map(items, function() swarm.now() return 1 end, { pilot = 3, max_failures = 0 })
            for i = 1, n do items[i] = results[i].value end
            return sum(items)",
        ),
        script("`std.vote`, voters", 1000, "return require('std.vote').hold(n, function() swarm.now() return 'yes' end).counts.yes"),
        script(
            "`std.retry`, attempts",
            1000,
            "return require('std.retry').run(function(attempt)
              swarm.now()
              return attempt == n and n or error { kind = 'exit', message = 'not yet' }
            end, { attempts = n })",
        ),
        script(
            "`std.prompt`, items listed, filled and clipped",
            10_000,
            "local prompt = require('std.prompt')
            local text = prompt.fill(('{{a}}'):rep(n) .. '{{list}}', { a = 'x', list = prompt.list(items) })
            return select(2, prompt.clip(text, #text):gsub('%- ', ''))",
        ),
        script_after(
            "`std.findings`, claims",
            20,
            |bed| bed.sources("a fault\n").and(bed.agent(r#"echo '{"verdict":"confirmed","reason":"I traced it."}'"#)),
            "local findings = require('std.findings')
            local claims = swarm.map(swarm.fs.list('src/**'), function(file)
              return { file = file, line = 1, quote = 'a fault', severity = 'low', claim = 'It is wrong.' }
            end)
            return #findings.conclude(findings.verify(claims, swarm.agent('x'), 1), {}).confirmed",
        ),
        script_after(
            "`std.git`, changed files",
            200,
            |bed| branch(bed, "new\n"),
            "local git = require('std.git')
            return math.min(#git.changed('HEAD'), (select(2, git.diff('HEAD'):gsub('\\n%+new', ''))))",
        ),
    ]
}

fn suite(size: u64, prepare: fn(&mut Bed) -> Result<()>, row: Row) -> Suite {
    Suite::new(size, prepare, vec![row])
}

const MIGRATOR: &str = r#"echo new > "$(echo "$prompt" | sed -n 's/.*one file of many: //p')"
echo '{"outcome":"migrated","note":"It is done."}'"#;

const FINDER: &str =
    r#"echo "{\"findings\":[],\"read\":[$(echo "$prompt" | sed -n 's/^- \(src.*\)/"\1"/p' | paste -s -d ,)]}""#;

const REVIEWER: &str = r#"case $prompt in
*'You are planning'*) echo '{"questions":[]}' ;;
*) echo '{"summary":"Sound.","findings":[]}' ;;
esac"#;

const RIVAL: &str = r#"case $prompt in
*'You are judging'*) echo '{"choice":"candidate 1","reason":"It is the simplest."}' ;;
*) mkdir -p src; echo new > src/a; echo 42 ;;
esac"#;

/// Each round's script lands one more file.
fn planner(bed: &mut Bed) -> Result<()> {
    let decision = r#"{\"action\":\"script\",\"script\":\"swarm.fs.write('out/$next', 'x')\",\"more\":$more,\"reason\":\"Next.\"}"#;
    bed.agent(&format!(
        r#"next=$(($(ls out | wc -l) + 1)); more=true; [ $next = $n ] && more=false
        if [ $next -gt $n ]; then {PASS}; else echo "{decision}"; fi"#
    ))
}

/// Each slice writes one file.
fn builder(bed: &mut Bed) -> Result<()> {
    let slice = |number| {
        let file = format!("out/s{number}");
        let (id, check) = (format!("s{number}"), format!("test -f {file}"));
        json!({ "id": id, "task": "Write it.", "requirements": ["r"], "files": [file], "needs": [], "check": check })
    };
    let plan = json!({
        "title": "Files",
        "sources": [],
        "requirements": [{ "id": "r", "text": "They are there." }],
        "acceptance": [{ "id": "a", "requirements": ["r"], "check": "test -d out" }],
        "slices": (1..=bed.size).map(slice).collect::<Value>(),
    });
    let report = json!({ "summary": "Done.", "complete": true, "findings": [], "blockers": [], "questions": [] });
    bed.agent(&format!(
        r#"case $prompt in
        *'Task: specify'*) echo '{plan}' ;;
        *'Task: slice '*) mkdir -p out; echo x > "out/$(echo "$prompt" | sed -n 's/^Task: slice //p')"; echo '{report}' ;;
        *) {PASS} ;;
        esac"#
    ))
}

fn goal() -> Row {
    let inputs = |size| json!({ "goal": "Fill out/.", "rounds": size, "checks": [["true"]] });
    Row::workflow("`goal` and `start_goal`, rounds", "goal", inputs, "/changed")
        .cli(|bed| {
            count(&bed.json(&["goal", "Fill out/.", "--check=true", &format!("--rounds={}", bed.size)])?, "/changed")
        })
        .mcp(|bed, session| {
            session.run(
                "start_goal",
                json!({ "goal": "Fill out/.", "rounds": bed.size, "checks": ["true"] }),
                "/changed",
            )
        })
}

pub fn built_in() -> Vec<Suite> {
    const CALLS: &str = "/usage/agents";
    let fix = |size| json!({ "check": format!("wc -l src/a; test $(wc -l < src/a) = {size}"), "rounds": size });
    let migrate = |_| json!({ "task": "Renew it.", "files": "src/**", "check": "test $(cat $FILE) = new" });
    let best_of = |size| json!({ "task": "Renew it.", "check": "test -f src/a", "attempts": size });
    let feature = |_| json!({ "objective": "Fill out/.", "streams": 0 });
    let none = |_| json!({});
    vec![
        suite(
            10,
            |bed| bed.write("src/a", "").and(bed.agent("echo more >> src/a; echo 42")),
            Row::workflow("`fix`, rounds", "fix", fix, CALLS),
        ),
        suite(
            20,
            |bed| bed.sources("old\n").and(bed.agent(MIGRATOR)),
            Row::workflow("`migrate`, files", "migrate", migrate, "/changed"),
        ),
        suite(
            240,
            |bed| bed.sources("x\n").and(bed.agent(FINDER)),
            Row::workflow("`audit`, files", "audit", none, CALLS).expecting(|files| files.div_ceil(12)),
        ),
        suite(
            4,
            |bed| branch(bed, &"a line of the change\n".repeat(2500)).and(bed.agent(REVIEWER)),
            Row::workflow("`review`, files of 50 KB", "review", none, CALLS).expecting(|files| files + 1),
        ),
        suite(
            10,
            |bed| bed.agent(RIVAL),
            Row::workflow("`best-of`, attempts", "best-of", best_of, CALLS).expecting(|attempts| attempts + 1),
        ),
        suite(4, planner, goal()),
        suite(5, builder, Row::workflow("`feature`, slices", "feature", feature, "/changed")),
        suite(
            20,
            |bed| job_spec(bed).and(bed.agent(PASS)),
            Row::new("A job spec, jobs").script("jobs.yaml", none, CALLS).expecting(|jobs| jobs + 1),
        ),
        suite(20, |bed| phased_spec(bed), Row::new("A phased workflow, steps").script("phases.json", none, CALLS)),
    ]
}

pub fn job_spec(bed: &Bed) -> Result<()> {
    let fields = "runtime: stub, task: scout, cwd: ., timeout: 1m, expected_output: y";
    let jobs = each(bed, |number| format!("  - {{ id: j{number}, prompt: Item {number}., {fields} }}\n"));
    bed.write("jobs.yaml", format!("version: 1\njobs:\n{}", jobs.concat()))
}

pub fn phased_spec(bed: &Bed) -> Result<()> {
    let step = |number| json!({ "id": format!("s{number}"), "type": "run", "prompt": format!("Item {number}.") });
    let phase = json!({ "name": "all", "steps": (1..=bed.size).map(step).collect::<Value>() });
    bed.write("phases.json", json!({ "settings": { "maxAgents": bed.size }, "phases": [phase] }).to_string())
}
