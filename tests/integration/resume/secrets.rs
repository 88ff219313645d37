//! A secret reaches the effect that names it, and nothing else.

use serde_json::json;

use super::bot::project;
use crate::support::{Project, Ran};

const SECRET: &str = "swordfish-7391";

fn with_secret() -> Project {
    project().with_env("TOKEN", SECRET).with(".gitignore", "cache/\n").committed()
}

/// Also checks that the secret was neither printed nor stored.
#[track_caller]
fn run(project: &Project, body: &str) -> Ran {
    let header = "swarm.workflow { allow = { write = { '**' }, secrets = { 'TOKEN' }, external = { 'sh' } } }
        local function sh(code, options) return swarm.exec({ 'sh', '-c', code }, options) end
        local S = { secrets = { 'TOKEN' }, write = { '**' } }\n";
    let ran = project.script_with(&format!("{header}{body}"), &["--allow", "secret:TOKEN", "--allow", "external:sh"]);
    assert_kept_secret(project, &ran);
    ran
}

#[track_caller]
fn assert_kept_secret(project: &Project, ran: &Ran) {
    assert!(!format!("{ran:?}").contains(SECRET), "{ran:?}");
    let search = project.command("grep").args(["-rlaF", SECRET]).args([&project.state, &project.workspace]).output();
    assert_eq!(String::from_utf8_lossy(&search.unwrap().stdout), "");
}

#[test]
fn only_the_effect_that_names_a_secret_gets_it() {
    let body = "local code = 'echo ${#TOKEN}'
        return { sh(code, S).stdout, sh(code).stdout, swarm.agent('a ' .. code, { secrets = S.secrets }).text,
          swarm.agent('b ' .. code).text, sh(code, { external = true, secrets = S.secrets }).stdout,
          sh(code, { external = true }).stdout }";
    assert_eq!(run(&with_secret(), body).value(), json!(["14\n", "0\n", "a14", "b0", "14\n", "0\n"]));
}

#[test]
fn output_is_redacted_also_when_the_secret_comes_in_pieces() {
    let body = "local code = 'printf %s ${TOKEN%-*}; echo between >&2; sleep 0.1; echo -${TOKEN#*-}'
        print(sh(code, S).stdout, swarm.agent('a ' .. code, { secrets = S.secrets }).text)
        sh('echo $TOKEN >&2; exit 1', S)";
    run(&with_secret(), body).noted("[redacted]\n\ta[redacted]").error("exit", "[redacted]");
}

#[test]
fn a_question_whose_answer_could_be_a_secret_is_refused() {
    let with_input = |options: &str| {
        let project = with_secret();
        let script =
            format!("local key = swarm.inputs {{ key = {{}} }}.key return swarm.ask('Use ' .. key, {options})");
        let ran = project.script_with(&script, &[&format!("--input=key={SECRET}")]);
        assert_kept_secret(&project, &ran);
        ran
    };
    for options in
        ["{ choices = { key, 'none' } }", "{ default = key, timeout = 0.01 }", "{ schema = { enum = { key } } }"]
    {
        with_input(options).error("invalid", "holds a secret");
    }
    assert_eq!(with_input("{ choices = { 'yes', 'no' }, default = 'no', timeout = 0.01 }").value(), "no");
}

#[test]
fn a_change_that_holds_a_secret_is_refused() {
    let project = with_secret();
    for body in ["sh('echo $TOKEN > leak; touch fine', S)", "swarm.agent('a echo $TOKEN > leak; touch fine', S)"] {
        let ran = run(&project, body).expect("failed");
        assert!(ran.report["error"]["message"].as_str().unwrap().contains("secret"), "{ran:?}");
        assert_eq!(project.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_secret_is_not_kept_in_a_link_or_an_ignored_file() {
    for code in ["touch $TOKEN", "ln -s $TOKEN link", "mkdir cache; echo $TOKEN > cache/x", "echo $TOKEN > x; exit 1"] {
        run(&with_secret(), &format!("pcall(sh, '{code}', S) swarm.ask('stay')")).expect("paused");
    }
}

#[test]
fn a_secret_in_the_name_of_a_folder_or_of_an_ignored_file_is_refused() {
    for code in [
        "mkdir $TOKEN",
        "mkdir -p cache/$TOKEN",
        "mkdir cache; touch cache/$TOKEN",
        "mkdir cache; ln -s $TOKEN cache/link",
    ] {
        let ran = run(&with_secret(), &format!("sh('{code}', S)")).expect("failed");
        assert!(ran.report["error"]["message"].as_str().unwrap().contains("secret"), "{ran:?}");
    }
}

#[test]
fn a_secret_must_be_in_the_header_and_in_the_environment() {
    let flags = ["--allow", "secret:TOKEN"];
    with_secret()
        .script_with("swarm.exec({ 'true' }, { secrets = { 'TOKEN' } })", &flags)
        .error("denied", "allow.secrets");
    project().script_with("swarm.workflow { allow = { secrets = { 'TOKEN' } } }", &flags).refused("not set");
}

#[test]
fn a_secret_that_is_a_word_of_json_leaves_the_runs_value_whole() {
    let script = "swarm.workflow { allow = { secrets = { 'FLAG' } } } return { ok = false, text = 'false' }";
    let ran = project().with_env("FLAG", "false").script_with(script, &["--allow", "secret:FLAG"]);
    assert_eq!(ran.value(), json!({ "ok": false, "text": "[redacted]" }));
}
