use super::worked;
use crate::support::Project;

#[test]
fn an_export_holds_each_effect_and_overwrites_nothing() {
    let (project, run) = worked();
    assert_eq!(project.swarm(&["runs", "export", &run, "../out"]).report["effects"], 3);
    assert_eq!(
        project.sh("cd ../out; echo * effects/*"),
        "effects report.html report.json report.md effects/1-exec effects/2-agent effects/3-gate\n"
    );
    assert_eq!(
        project.sh("cd ../out/effects; cat */command.txt */stdout.txt */stderr.txt"),
        "sh -c 'echo out; echo err >&2; exit 3'\nwrite it\ngrep done a.txt\nout\nI ran every test\ndone\nerr\n"
    );
    let status: serde_json::Value = project.read("../out/effects/1-exec/status.json").unwrap().parse().unwrap();
    assert!(status["code"] == 3 && status["outcome"] == "failed", "{status}");
    let before = project.snapshot();
    for taken in ["../out", ".", "a.txt"] {
        project.swarm(&["runs", "export", &run, taken]).expect("refused").error("invalid", "overwrites nothing");
    }
    assert_eq!(project.snapshot(), before);
}

#[test]
fn a_secret_is_masked_wherever_the_run_came_by_it() {
    let project = Project::new().with_env("TOKEN", "hunter22").with("old.env", "hunter22\n");
    let script = "swarm.workflow { allow = { write = '**', secrets = { 'TOKEN' } } }
        swarm.exec({ 'sh', '-c', 'echo $TOKEN', 'hunter22' }, { secrets = { 'TOKEN' } })
        swarm.exec({ 'rm', 'old.env' }, { write = 'old.env' })";
    project.script_with(script, &["--allow", "secret:TOKEN"]).value();
    project.swarm(&["runs", "export", "last", "../out"]);
    assert_eq!(project.sh("cat ../out/effects/1-exec/stdout.txt; grep -rl hunter22 ../out || true"), "[redacted]\n");
}

const KEEPS_A_SECRET: &str = "swarm.workflow { allow = { write = '**', secrets = { 'TOKEN' } } }";

#[test]
fn a_secret_is_masked_when_a_diff_splits_it_or_a_label_quotes_or_shortens_it() {
    let secret = "it's hunter22\nand more of hunter22, which goes on until no label has any room for the rest of it";
    let project = Project::new().with_env("TOKEN", secret).with("old.pem", secret);
    let script = format!(
        "{KEEPS_A_SECRET} local secret = [[{secret}]]
        swarm.exec({{ 'true', secret }})
        swarm.exec({{ 'rm', 'old.pem' }}, {{ write = 'old.pem' }})
        swarm.add_gate('g', {{ check = {{ 'true', secret }} }})"
    );
    project.script_with(&script, &["--allow", "secret:TOKEN"]).expect("verified");
    assert_eq!(project.swarm(&["runs", "export", "last", "../out"]).code, Some(0));
    assert_eq!(project.sh("grep -r hunter22 ../out || true"), "");
}

#[test]
fn nothing_is_reported_while_a_secret_that_it_could_show_is_unset() {
    let mut project = Project::new().with_env("TOKEN", "hunter22").with("old.env", "hunter22\n");
    let script = format!("{KEEPS_A_SECRET} swarm.fs.remove('old.env') swarm.add_gate('g', {{ check = {{ 'true' }} }})");
    project.script_with(&script, &["--allow", "secret:TOKEN"]).expect("verified");
    project.env.remove("TOKEN");
    for command in ["runs report last", "runs report last --html ../out", "runs export last ../out"] {
        project.swarm(&command.split(' ').collect::<Vec<_>>()).expect("refused").error("invalid", "TOKEN");
        assert!(!project.outside("out").exists());
    }
    project.swarm(&["verify", "last"]).expect("verified");
}

#[test]
fn a_secret_in_a_removed_line_is_masked_after_it_has_been_rotated() {
    for stage in [&[][..], &["--stage"]] {
        let project = Project::new().with_env("TOKEN", "hunter22").with("old.env", "a\nkey=hunter22\n");
        let script = format!("{KEEPS_A_SECRET} swarm.fs.write('old.env', 'a\\nkey=\\n')");
        project.script_with(&script, &[&["--allow", "secret:TOKEN"], stage].concat()).value();
        let project = project.with_env("TOKEN", "rotated");
        project.swarm(&["gc"]);
        assert_eq!(project.swarm(&["runs", "export", "last", "../out"]).code, Some(0));
        assert_eq!(project.sh("grep -r hunter22 ../out || true"), "");
        assert!(project.sh("cat ../out/report.json").contains("-key=[redacted]"));
    }
}

#[test]
fn a_number_in_a_result_that_is_a_secret_is_masked_and_the_rest_kept() {
    let project = Project::new().with_env("TOKEN", "2345");
    let ran = project.script_with(&format!("{KEEPS_A_SECRET} return {{ 2345, 'kept' }}"), &["--allow", "secret:TOKEN"]);
    assert_eq!(ran.value(), serde_json::json!(["[redacted]", "kept"]));
}
