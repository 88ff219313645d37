//! Values that are plainly secret stay out of the store and off the screen, though nobody declared them.

use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::{Project, Ran};

const IN_FILE: &str = "sk_test_51Habc9XyZ";
const IN_SHELL: &str = "ghp_7Qw2Lm90Zr";

fn with_keys() -> Project {
    let project = project().with(".gitignore", ".env\n.env.local\n").committed();
    project.with(".env", format!("PORT=8080\nPAY_TOKEN={IN_FILE}\n")).with_env("FORGE_TOKEN", IN_SHELL)
}

/// Eight characters, since a label cuts its subject short.
#[track_caller]
fn keeps(project: &Project, ran: Ran, secrets: &[&str]) -> Ran {
    for start in secrets.iter().map(|secret| &secret[..secret.len().min(8)]) {
        assert!(!format!("{ran:?}").contains(start), "{ran:?}");
        let search = project.command("grep").args(["-rlaF", start]).arg(&project.state).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&search.stdout), "", "{start}");
    }
    ran
}

#[test]
fn what_jobs_print_and_scripts_read_is_masked() {
    let project = with_keys();
    let script = "swarm.workflow { allow = { external = { 'sh' } } }
        local read = { swarm.fs.read('.env'), swarm.exec({ 'cat', '.env' }).stdout, swarm.agent('a cat .env').text }
        print(table.unpack(read))
        swarm.exec({ 'sh', '-xc', 'false $FORGE_TOKEN' }, { external = true })";
    let ran = keeps(&project, project.script_with(script, &["--allow", "external:sh"]), &[IN_FILE, IN_SHELL]);
    assert_eq!(ran.stderr.matches("PORT=8080\nPAY_TOKEN=[redacted]").count(), 3, "{ran:?}");
    ran.error("exit", "false [redacted]");
}

#[test]
fn a_file_is_found_below_and_above_the_workspace_and_when_it_changes() {
    let project = with_keys().with("apps/api/.env.local", "DB_PASSWORD=below-1234\n");
    let inside = project.save("return swarm.exec({ 'cat', '../../.env' }).stdout");
    keeps(&project, project.swarm(&["-C", "apps/api", "script", &inside]), &[IN_FILE]);
    // Too many to search before the run starts.
    project.sh("mkdir many; cd many; seq 1100 | xargs touch; mkdir z; echo X_TOKEN=far-away-99 > z/.env");
    let script = "swarm.workflow { allow = { write = { 'f' }, external = { 'sh' } } }
        swarm.exec({ 'sh', '-c', 'echo PAY_TOKEN=rotated-$((70 + 7)) > .env' }, { external = true })
        return swarm.agent('a cat .env apps/api/.env.local many/z/.env | cut -d= -f2', { write = 'f', may_skip = true }).text";
    let ran = project.script_with(script, &["--allow", "external:sh"]);
    assert_eq!(keeps(&project, ran, &["below-12", "far-away"]).value(), "a[redacted]\n[redacted]\n[redacted]");
}

#[test]
fn a_file_that_the_run_makes_is_found_too() {
    for options in ["{}", "{ external = true }"] {
        let script = format!(
            "swarm.workflow {{ allow = {{ external = {{ 'sh' }} }} }}
            swarm.exec({{ 'sh', '-c', 'echo A_TOKEN=made-here-$((6 * 7)) > .env.local' }}, {options})
            return swarm.fs.read('.env.local') .. swarm.exec({{ 'cat', '.env.local' }}).stdout"
        );
        assert_eq!(
            with_keys().script_with(&script, &["--allow", "external:sh"]).value(),
            "A_TOKEN=[redacted]\n".repeat(2)
        );
    }
}

#[test]
fn a_refusal_or_a_check_does_not_quote_an_input() {
    let (project, input) = (with_keys(), format!("key={IN_SHELL}"));
    for rest in [
        "'string' } }.key error('bad ' .. it)",
        "'integer' } }",
        "'string' } }.key swarm.workflow { gates = { g = { check = { 'echo', it } } } }",
    ] {
        let script = project.save(&format!("local it = swarm.inputs {{ key = {{ type = {rest}"));
        for command in [&["script"][..], &["check"], &["script", "--dry-run"]] {
            let arguments = [command, &[&script, "--input", &input]].concat();
            keeps(&project, project.swarm(&arguments), &[IN_SHELL]);
            keeps(&project, project.plain(&arguments), &[IN_SHELL]);
        }
    }
}

#[test]
fn a_value_that_an_example_or_a_tracked_file_shows_is_no_secret_and_a_pipe_is_not_read() {
    let tracked = project().with(".env.test", "JWT_SECRET=test-secret-key").committed();
    assert_eq!(
        tracked.script("return swarm.exec({ 'cat', '.env.test' }).stdout").value(),
        "JWT_SECRET=test-secret-key"
    );
    let project = with_keys().with(".env.example", format!("PAY_TOKEN={IN_FILE}\n"));
    project.sh("mkfifo .env.local");
    assert_eq!(project.script("return swarm.fs.read('.env')").value(), format!("PORT=8080\nPAY_TOKEN={IN_FILE}\n"));
}

#[test]
fn a_source_that_holds_one_can_be_edited_but_not_overwritten_with_its_mask() {
    let project = with_keys().with("compose.yml", format!("key: {IN_FILE}\n")).committed();
    project
        .script(&format!("{WRITES}swarm.fs.write('compose.yml', swarm.fs.read('compose.yml') .. 'a: 1\\n')"))
        .value();
    project.script(&format!("{WRITES}swarm.agent('a cp compose.yml copy.yml', W)")).value();
    assert_eq!(project.read("copy.yml").unwrap(), format!("key: {IN_FILE}\na: 1\n"));
    project.write(".env", "PAY_TOKEN=rotated-77\n");
    let report = project.swarm(&["runs", "report", "last"]).report.to_string();
    assert!(report.contains("+key: [redacted]") && !report.contains(IN_FILE), "{report}");

    project.write(".env", format!("PAY_TOKEN={IN_FILE}\n"));
    let script = format!("{WRITES}swarm.fs.write('compose.yml', swarm.exec({{ 'cat', 'compose.yml' }}).stdout)");
    project.script(&script).error("denied", "would replace by `[redacted]`");
}

#[test]
fn an_input_reaches_its_jobs_and_is_stored_nowhere() {
    for secret in [IN_SHELL, IN_FILE, "w0rd"] {
        let project = with_keys().with_env("PIN", "w0rd");
        let script = "local it = swarm.inputs { key = { type = 'string' } }.key
            print(it)
            swarm.workflow { allow = { secrets = { 'PIN' }, external = { 'sh' } }, gates = { g = { check = { 'test', it } } } }
            swarm.phase(it) swarm.log(it) swarm.cas.put(it) swarm.gate('g')
            swarm.add_gate('h', { check = { 'test', it }, stdin = it })
            local sizes = swarm.exec({ 'sh', '-c', 'echo ${#0} ${#V}; wc -c', it }, { env = { V = it }, stdin = it }).stdout
            local said = swarm.agent('a k=' .. it .. '; echo ${#k}', { label = it }).text
            local cut = swarm.exec({ 'false', ('x'):rep(64), it }, { try = true })
            swarm.ask('Use ' .. it .. '?')
            return { sizes, said, it }";
        let flags = ["--allow", "secret:PIN", "--input", &format!("key={secret}")];
        keeps(&project, project.script_with(script, &flags), &[secret]).expect("paused");
        project.ok(&["answer", "last", "1", "yes"]);
        let (ran, size) = (keeps(&project, project.resume(&[]), &[secret]), secret.len());
        assert_eq!(ran.report["value"], json!([format!("{size} {size}\n{size}\n"), format!("a{size}"), "[redacted]"]));
        keeps(&project, project.plain(&["runs", "report", "last"]), &[secret]);
        keeps(&project, project.swarm(&["verify", "last"]), &[secret]).refused("holds a secret");
        project.ok(&["gc"]);
        project.ok(&["doctor", "--store"]);
    }
}

#[test]
fn a_rotated_input_is_not_paid_for_again_and_a_missing_one_is_named() {
    let project = with_keys();
    let script = "local it = swarm.inputs { key = { type = 'string' } }.key
        swarm.map({ it }, function(item) swarm.agent('a echo done # ' .. item) end) swarm.ask('Go on?') return #it";
    let ran = project.script_with(script, &["--input", &format!("key=Bearer {IN_FILE}")]);
    keeps(&project, ran, &[IN_FILE]).expect("paused");
    project.ok(&["answer", "last", "1", "yes"]);
    project.write(".env", "");
    project.resume(&[]).refused("the input `key` held PAY_TOKEN in .env");
    project.write(".env", "PAY_TOKEN=rotated-77\n");
    assert_eq!((project.resume(&[]).value(), project.take_calls()), (17.into(), "a".into()));
}

#[test]
fn what_a_person_types_is_refused_if_it_holds_one() {
    let project = with_keys();
    project.script("swarm.steering() swarm.ask('Which key?')").expect("paused");
    project.swarm(&["answer", "last", "1", IN_SHELL]).refused("FORGE_TOKEN");
    keeps(&project, project.swarm(&["steer", "last", &format!("Use {IN_FILE}")]), &[IN_FILE, IN_SHELL])
        .refused("PAY_TOKEN in .env");
}

#[test]
fn a_turn_that_was_cut_off_leaves_none() {
    let project = with_keys();
    let script =
        project.save("return swarm.agent('a cat .env # ' .. swarm.inputs { key = { type = 'string' } }.key).text");
    let crashed = project.crash_at("agent:1", &["script", &script, "--input", &format!("key={IN_SHELL}")]);
    keeps(&project, crashed, &[IN_SHELL]);
    let ran = keeps(&project, project.resume(&[]), &[IN_FILE, IN_SHELL]);
    assert_eq!((ran.value(), project.take_calls()), ("aPORT=8080\nPAY_TOKEN=[redacted]".into(), "a".into()));
}
