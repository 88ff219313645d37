use serde_json::{Value, json};

use super::MODELS;
use crate::support::Project;

#[test]
fn run_makes_one_call_and_gives_one_verdict() {
    let project =
        Project::new().with_agent("a", "cat > said.txt; echo done").with("task.md", "\u{feff}]] \"quoted\" $(x)\r\n");
    let run = project
        .swarm(&["run", "--prompt-file", "task.md", "--write", "said.txt", "--check", "grep -q 'quoted' said.txt"])
        .expect("verified");
    assert_eq!(
        (&run.report["value"], project.read("said.txt").unwrap()),
        (&json!("done"), "]] \"quoted\" $(x)\n".into())
    );
    project
        .swarm(&["run", "other", "--write", "said.txt", "--check", "true", "--check", "false"])
        .expect("failed")
        .error("gate", "check2");
    project.swarm(&["run", "no writes"]).expect("failed").error("scope", "said.txt");
    project.swarm(&["run", "x", "--pool", "b"]).error("no_route", "no pool `b`");
}

#[test]
fn a_check_is_one_command() {
    let project = Project::new().with_echoes(&["a"]);
    for (check, words) in [
        ("true && false", "`&&`"),
        ("true -q; false", "`;`"),
        ("true 'a'|false", "`|`"),
        ("true 2>&1", "`>&`"),
        ("true\nfalse", "its lines"),
        ("true # it's first\nfalse", "its lines"),
    ] {
        project.swarm(&["run", "x", "--check", check]).expect("refused").error("invalid", words);
    }
    project.swarm(&["run", "x", "--check", "true ';' \\; \"a\\\"|\nb\" \\\n c # d; e\n"]).expect("verified");
}

#[test]
fn pools_shows_bars_and_labels_what_is_unmetered() {
    let project = Project::new().with_echoes(&["a", "b"]);
    project.meter("a", "weekly", "50%", "3d");
    let shown = project.plain(&["pools"]).stdout;
    assert!(shown.contains("██████████░░░░░░░░░░  50%") && shown.ends_with("unmetered\n"), "{shown}");
    project.swarm(&["pools", "meter", "c", "week", "5"]).expect("refused").error("invalid", "no pool `c`");
    project.swarm(&["pools", "meter", "a", "week", "101"]).expect("refused");
}

#[test]
fn setup_is_repeatable_and_repairs_a_broken_config_that_doctor_reports() {
    let project = Project::new().with_echoes(&["a"]);
    let config = |project: &Project| std::fs::read_to_string(project.state.join("config.toml")).unwrap();
    project.swarm(&["setup"]).expect("refused").error("invalid", "--yes");
    assert_eq!(project.swarm(&["setup", "--yes"]).report["added"], json!(["a"]));
    let first = config(&project);
    assert_eq!((&project.swarm(&["setup", "--yes"]).report["added"], config(&project)), (&json!([]), first));

    let project = project.with_echoes(&["b"]).with_config("# mine\n[pools.a]\ncost = 3\ntier = high\n");
    project.script("return 1").expect("refused").error("invalid", "swarm setup");
    let doctor = project.swarm(&["doctor"]);
    assert_eq!((doctor.code, &doctor.report["findings"][0]["level"]), (Some(1), &json!("fault")));
    assert_eq!(project.swarm(&["setup", "--yes"]).report["added"], json!(["b"]));
    assert!(config(&project).starts_with("# mine\n[pools.a]\ncost = 3\n# tier = high\n"), "{}", config(&project));
    assert_eq!(project.swarm(&["doctor"]).code, Some(0));
}

#[test]
fn setup_never_moves_a_pool_to_the_default_account() {
    for broken in ["[pools.a]\nenv = { A_HOME = ~/work }\nreserve = 50\n", "[pools.a.env]\nA_HOME = ~/work\n"] {
        let project = Project::new().with_echoes(&["a", "b"]).with_config(broken);
        project.swarm(&["setup", "--yes"]).expect("refused").error("invalid", "line 2");
        assert_eq!(std::fs::read_to_string(project.state.join("config.toml")).unwrap(), broken);
    }
}

#[test]
fn doctor_gives_the_fix_for_a_pool() {
    let project = Project::new().with_rich_agent("rich", r#"{"version":"1","signed_in":false}"#, "");
    let doctor = project.plain(&["doctor"]);
    assert!(
        doctor.code == Some(1)
            && doctor.stdout.contains("fix: run `rich` and sign in")
            && doctor.stdout.contains("views: "),
        "{}",
        doctor.stdout
    );
}

#[test]
fn a_strategy_serves_once_approved_and_never_beats_the_floor() {
    let project = Project::new().with_rich_agent("rich", MODELS, "say fine");
    let model = |project: &Project, options: &str| {
        project.script(&format!("return swarm.router.pick({options}).model")).value()
    };
    let proposed = project.swarm(&["strategy", "refresh"]).report["proposed"]["rich"].take();
    assert_eq!(proposed, json!({"low": "small", "medium": "mid", "high": "big"}));
    project.swarm(&["strategy", "apply"]).expect("refused");
    assert_eq!(model(&project, "{ role = 'scout' }"), Value::Null);
    project.swarm(&["strategy", "apply", "--yes", "--every", "0"]);
    assert_eq!([model(&project, "{ role = 'scout' }"), model(&project, "{ effort = 'high' }")], ["small", "big"]);

    project
        .swarm(&["strategy", "assign", "high", "rich", "smal"])
        .expect("refused")
        .error("invalid", "did you mean `small`");
    project.swarm(&["strategy", "assign", "high", "rich", "small"]);
    assert_eq!(
        [model(&project, "{ role = 'scout', effort = 'high' }"), model(&project, "{ role = 'audit' }")],
        ["small", "big"]
    );

    let project = project.with_rich_agent("rich", &MODELS.replace("small", "newer"), "say fine");
    assert_eq!(model(&project, "{ role = 'scout' }"), "newer");
    project.swarm(&["strategy", "subscription", "rich", "--cost", "20", "--reserve", "10"]);
    assert_eq!(project.swarm(&["pools"]).report[0]["reserve"], 10.0);
}

#[test]
fn settings_that_could_not_take_effect_are_refused_or_pointed_out() {
    let project =
        Project::new().with_rich_agent("rich", MODELS, "").with_config("[pools.rich]\nmodel = 'mid'\nreserve = 20");
    for left in ["3d", "0"] {
        project.swarm(&["pools", "meter", "rich", "5h", "95", "--resets-in", left]).error("invalid", "--resets-in");
    }
    project.swarm(&["strategy", "assign", "high", "rich", "big"]).error("invalid", "in its config");
    assert!(project.plain(&["pools"]).stdout.contains("its reserve is not kept"));
    project.meter("rich", "month", "1", "31d");
    project.with_config("pools.rich.model = ''").swarm(&["pools"]).error("invalid", "`model` of pool `rich` is empty");
}

#[test]
fn setup_names_the_clis_that_it_looked_for() {
    let said = Project::new().plain(&["setup", "--yes"]).stdout;
    assert!(said.contains("install one of claude, codex"), "{said}");
}
