//! `[project]` in `swarm.toml`, and `swarm trust`.

use super::*;

const SHOW: &str = "return out('echo ${ONE:-no} ${TWO:-no}')";

fn needing(needs: &str) -> String {
    format!("[project]\nneeds = [{needs}]\n")
}

fn project(needs: &str) -> Project {
    Project::new().with_env("ONE", "one").with_env("TWO", "two").with("swarm.toml", needing(needs))
}

#[test]
fn needs_count_only_while_they_are_trusted() {
    let project = project("'env:ONE'");
    let untrusted = run(&project, SHOW);
    assert_has(&untrusted.stderr, "`swarm trust`");
    assert_eq!(untrusted.value(), "no no\n");
    assert_eq!(project.swarm(&["trust"]).report["trusted"], json!(["env:ONE"]));
    let trusted = run(&project, SHOW);
    assert_lacks(&trusted.stderr, "`swarm trust`");
    assert_eq!(trusted.value(), "one no\n");
    project.swarm(&["trust", "--revoke"]);
    assert_eq!(value(&project, SHOW), "no no\n");
}

#[test]
fn trust_is_bound_to_the_list_and_not_to_the_rest_of_the_file() {
    let project = project("'env:ONE'");
    project.swarm(&["trust"]);
    project.write("swarm.toml", needing("'env:ONE'") + "check = 'true'");
    assert_eq!(value(&project, SHOW), "one no\n");
    for wider in ["'env:ONE', 'env:TWO'", "'env:*'", "'env:TWO'"] {
        project.write("swarm.toml", needing(wider));
        assert_eq!(value(&project, SHOW), "no no\n", "{wider}");
    }
    project.swarm(&["trust"]);
    assert_eq!(value(&project, SHOW), "no two\n");
    project.write("swarm.toml", needing("'env:ONE'"));
    assert_eq!(value(&project, SHOW), "no no\n");
}

#[test]
fn trust_is_for_one_workspace() {
    let mut project = project("'env:ONE'").with("sub/swarm.toml", needing("'env:ONE'"));
    project.swarm(&["trust"]);
    project.workspace.push("sub");
    assert_eq!(value(&project, SHOW), "no no\n");
}

/// Runs a program with a terminal for its stdin and stderr, at which one line has been typed.
const TERMINAL: &str = r#"
import contextlib, os, subprocess, sys
outer, inner = os.openpty()
os.write(outer, sys.argv[1].encode() + b"\n")
program = subprocess.Popen(sys.argv[2:], stdin=inner, stderr=inner)
os.close(inner)
with contextlib.suppress(OSError):
    while shown := os.read(outer, 4096):
        sys.stderr.buffer.write(shown)
sys.exit(program.wait())
"#;

#[test]
fn a_terminal_offers_trust_until_the_person_agrees() {
    let project = project("'env:ONE'");
    let script = project.save(&lua(WRITE_ALL, SHOW));
    for (typed, is_asked, seen) in [("", true, "no no"), ("y", true, "one no"), ("", false, "one no")] {
        let mut command = project.command(PYTHON);
        command.args(["-c", TERMINAL, typed]).arg(Project::binary()).args(["script", &script]);
        let ran = Ran::from(command.output().unwrap());
        assert_eq!((ran.stderr.contains("Trust that"), ran.stdout.trim()), (is_asked, seen), "{}", ran.stderr);
    }
}

#[test]
fn a_job_cannot_trust_for_the_person() {
    let project = project("'env:ONE'");
    link(&project, &Project::binary());
    run(&project, "sh('swarm --version; swarm trust || true')").expect("finished");
    assert_eq!(value(&project, SHOW), "no no\n");
}

#[test]
fn a_run_that_stopped_for_a_need_goes_on_after_trust() {
    let port = persons_server();
    let manifest = needing(&format!("'service:{port}'")) + &format!("check = 'get localhost:{port}'");
    let project = with_bot(online().with("swarm.toml", manifest), "hosts = {}", "echo done");
    project.swarm(&["script", "fix"]).expect("failed").error("denied", &format!("service:{port}"));
    project.swarm(&["trust"]);
    project.resume(&[]).expect("verified");
    project.swarm(&["verify", "last"]).expect("verified");
    assert_eq!(calls(&project), 0);
}

#[test]
fn the_file_is_read_once_when_a_run_starts() {
    let manifest = |word: &str, need: &str| {
        let setup = format!("setup = {{ run = 'mkdir -p env; echo {word} > env/by', when = ['lock'] }}");
        needing(need) + &format!("check = 'echo {word}'\n{setup}\n")
    };
    let project = project("").with("swarm.toml", manifest("first", "'env:ONE'")).with(".gitignore", "env");
    project.swarm(&["trust"]);
    let body = format!(
        "local function look(lock)
          swarm.fs.write('lock', lock)
          return swarm.project().check .. ' ' .. out('echo $(cat env/by) ${{ONE:-no}} ${{TWO:-no}}')
        end
        swarm.fs.write('swarm.toml', [==[{}]==])
        local before = look('1')
        swarm.ask('?')
        return {{ before, look('2') }}",
        manifest("second", "'env:TWO'")
    );
    let paused = run(&project, &body).expect("paused");
    project.swarm(&["answer", "last", &paused.report["waiting"][0]["id"].to_string(), "yes"]);
    assert_eq!(project.resume(&[]).value(), json!(["echo first first one no\n", "echo first first one no\n"]));
    assert_eq!(value(&project, "return swarm.project().check"), "echo second");
}

#[test]
fn a_file_that_breaks_during_a_run_does_not_stop_its_resume() {
    let project = project("");
    let paused = run(&project, "swarm.ask('?') return out('echo on')").expect("paused");
    project.write("swarm.toml", "[project");
    project.swarm(&["answer", "last", &paused.report["waiting"][0]["id"].to_string(), "yes"]);
    assert_eq!(project.resume(&[]).value(), "on\n");
}

#[test]
fn a_bad_file_is_refused_with_what_is_wrong() {
    for (lines, words) in [
        ("check = ", "line 2"),
        ("chek = 'true'", "`chek`"),
        ("check = ['npm', 'test']", "expected a string"),
        ("check = ' '", "`check` is blank"),
        ("setup = 'npm ci'", "run"),
        ("setup = { when = ['lock'] }", "`run`"),
        ("setup = { run = 'true', when = ['a{b'] }", "`setup.when`"),
        ("setup = { run = 'true', when = ['../lock'] }", "`setup.when`"),
        ("needs = 'env:A'", "needs"),
        ("needs = ['DATABASE_URL']", "`env:NAME`"),
        ("needs = ['service:db']", "give a port"),
        ("needs = ['network']", "`needs` cannot have `network`"),
        ("needs = ['network:all']", "`needs` cannot have `network:all`"),
        ("needs = ['unconfined']", "`needs` cannot have `unconfined`"),
        ("needs = ['secret:KEY']", "`needs` cannot have `secret:KEY`"),
    ] {
        let project = Project::new().with("swarm.toml", format!("[project]\n{lines}\n"));
        let script = project.save(&lua(WRITE_ALL, ""));
        for (arguments, code) in [(&["script", &script][..], 2), (&["trust"], 2), (&["doctor"], 1)] {
            let ran = project.plain(arguments);
            assert_eq!(ran.code, Some(code), "{lines}: {ran:?}");
            let printed = ran.stdout + &ran.stderr;
            ["swarm.toml", words].iter().for_each(|words| assert_has(&printed, words));
        }
    }
}

#[test]
fn a_file_as_an_editor_on_windows_saves_it_is_read() {
    let project =
        Project::new().with("swarm.toml", "\u{feff}[project]\r\ncheck = \"\"\"\r\ntrue\r\ntrue\r\n\"\"\"\r\n");
    assert_eq!(project.swarm(&["doctor", "--check"]).code, Some(0));
}

#[test]
fn a_misspelled_table_is_not_passed_over() {
    let ran = Project::new().with("swarm.toml", "[projects]\ncheck = 'true'\n").plain(&["doctor"]);
    assert_has(&(ran.stdout + &ran.stderr), "projects");
}
