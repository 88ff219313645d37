//! A failure names what swarm kept from the job, and no agent is paid to mend that.

use super::*;

const MENDS: &str = "echo good > src/a; echo done";

fn project(agent: &str) -> Project {
    with_bot(online().with("src/a", "bad\n").with("README", "").committed(), "hosts = {}", agent)
}

fn fix(project: &Project, check: &str, flags: &[&str]) -> Ran {
    project.swarm(&[&["script", "fix", "--input", &format!("check={check}")], flags].concat())
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_failure_names_each_refused_host_with_its_flag() {
    for project in on_both_views(|| online().with_env("API_URL", "set")) {
        let body = "sh('status one.test; status --proxytunnel two.test:8080; get docs.test; echo API_URL; false')";
        let ran = run_on_island(&project, body, &["host:docs.test"]).0.expect("failed");
        assert_has(message(&ran), "the host one.test:80; to grant it, add `--allow host:one.test`");
        assert_has(message(&ran), "the host two.test:8080; to grant it, add `--allow host:two.test:8080`");
        ["host:docs.test", "env:API_URL"].iter().for_each(|flag| assert_lacks(message(&ran), flag));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_failure_says_when_a_program_passed_the_proxy_by() {
    for project in on_both_views(online) {
        let failure = |place: &str| run_on_island(&project, &format!("sh([[get --noproxy '*' {place}]])"), &[]).0;
        failure("11.0.0.1:8080")
            .error("exit", "11.0.0.1:8080 that did not go through its proxy")
            .error("exit", "--allow network:all");
        failure("docs.test").error("exit", "withheld the name server");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_agent_that_fails_names_the_host_that_it_lacked() {
    for project in on_both_views(|| project("get login.test && echo done")) {
        let ran = run_on_island(&project, "swarm.agent('go')", &[]).0.expect("failed");
        assert_has(message(&ran), "--allow host:login.test");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_fix_stops_at_a_refused_host_and_goes_on_once_it_is_granted() {
    for project in on_both_views(|| project(MENDS)) {
        let (ran, _) = on_island(&project, &["script", "fix", "--input", "check=get data.test; grep good src/a"]);
        ran.expect("failed").error("denied", "--allow host:data.test");
        assert_eq!(calls(&project), 0);
        on_island(&project, &["resume", "last", "--allow", "host:data.test"]).0.expect("verified");
        assert_eq!(calls(&project), 1);
    }
}

#[test]
fn a_failure_names_a_refused_port_only_if_a_server_is_there() {
    let (project, port) = (online(), persons_server());
    let ran = run(&project, &format!("sh('get localhost:{port}')")).expect("failed");
    assert_has(message(&ran), &format!("port {port} of this machine; to grant it, add `--allow service:{port}`"));
    // A port that is bound, so that nobody else takes it, but not listened on.
    let bound = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
    rustix::net::bind(&bound, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let closed = TcpListener::from(bound);
    let ran = run(&project, &format!("sh('get 127.0.0.1:{}')", closed.local_addr().unwrap().port())).expect("failed");
    assert_lacks(message(&ran), "withheld");
}

#[test]
fn a_refusal_is_not_blamed_for_the_failure_of_a_later_job() {
    let (project, port) = (online(), persons_server());
    let body = format!(
        "local refused = sh('get localhost:{port}', {{ try = true }})
        sh('status localhost:{port}')
        return {{ #refused.withheld, #(sh('false', {{ try = true }}).withheld or {{}}) }}"
    );
    assert_eq!(value(&project, &body), json!([1, 0]));
}

#[test]
fn a_failure_names_the_stripped_variables_that_its_output_mentions() {
    let project = Project::new().with_env("DATABASE_URL", "db://ann").with_env("DATABASE", "a").with_env("UNSAID", "a");
    let ran = run(&project, "sh('echo KeyError: DATABASE_URL, NEVER_SET or PATH >&2; false')").expect("failed");
    assert_has(message(&ran), "the variable DATABASE_URL; to grant it, add `--allow env:DATABASE_URL`");
    assert_eq!(message(&ran).matches("withheld").count(), 1, "{}", message(&ran));
    assert_lacks(&ran.stdout, "db://ann");
}

#[test]
fn a_granted_variable_reaches_every_kind_of_job() {
    let show = "echo $APP_ONE $APP_TWO $DB ${OTHER:-stripped}";
    let names = ["APP_ONE", "APP_TWO", "DB", "OTHER"];
    let project = names.iter().fold(project(show), |project, name| project.with_env(name, &name.to_lowercase()));
    let body = format!("return {{ out('{show}'), swarm.gate('g').output, swarm.agent('go').text }}");
    let script = lua(&gated(WRITE_ALL, show), &body);
    for (grants, expected) in [(&[][..], "stripped"), (&["env:APP_*", "env:DB"], "app_one app_two db stripped")] {
        let ran = project.script_with(&script, &allowing(&[], grants)).expect("verified");
        let seen = ran.report["value"].as_array().unwrap().iter().map(|text| text.as_str().unwrap().trim());
        assert_eq!(Vec::from_iter(seen), [expected; 3]);
    }
}

/// Each workflow's arguments, which pay for an agent soon after the first check.
fn workflows(check: &str) -> [Vec<String>; 4] {
    let input = format!("--input=check={check}");
    [
        vec!["script", "fix", &input],
        vec!["goal", "mend it", "--check", check],
        vec!["script", "best-of", "--input=task=mend it", &input],
        vec!["script", "feature", "--input=objective=mend it", &input],
    ]
    .map(|words| words.into_iter().map(Into::into).collect())
}

/// With a second vendor, for the workflows that have work reviewed.
fn with_reviewer(project: Project) -> Project {
    project.with_agent("other", "echo >> ~/.other/calls; echo done")
}

fn is_paid(project: &Project) -> bool {
    calls(project) > 0 || project.home.join(".other/calls").exists()
}

#[test]
fn no_workflow_pays_after_a_refusal_until_it_is_granted() {
    let port = persons_server();
    let grant = format!("service:{port}");
    for arguments in workflows(&format!("sh -c 'get localhost:{port} && grep good src/a'")) {
        let (project, arguments) =
            (with_reviewer(project(MENDS)), Vec::from_iter(arguments.iter().map(String::as_str)));
        project.swarm(&arguments).expect("failed").error("denied", &format!("--allow {grant}"));
        assert!(!is_paid(&project), "{arguments:?}");
        let resumed = project.resume(&["--allow", &grant]);
        assert!(is_paid(&project), "{arguments:?}\n{}", resumed.stdout);
    }
}

#[test]
fn each_workflow_can_be_told_to_ignore_what_was_withheld() {
    for arguments in workflows("sh -c 'echo OPTIONAL_URL is unset; grep good src/a'") {
        let project = with_reviewer(project(MENDS)).with_env("OPTIONAL_URL", "set");
        let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
        project.swarm(&arguments).expect("failed").error("denied", "--input ignore_withheld=true");
        assert!(!is_paid(&project), "{arguments:?}");
        let resumed = project.resume(&["--input", "ignore_withheld=true"]);
        assert!(is_paid(&project), "{arguments:?}\n{}", resumed.stdout);
    }
}

#[test]
fn fix_ends_verified_after_a_resume_with_the_variable_that_it_lacked() {
    let (project, check) = (project(MENDS).with_env("DB", "set"), ": ${DB?}; grep good src/a");
    fix(&project, check, &[]).expect("failed").error("denied", "--allow env:DB");
    project.resume(&["--allow", "env:DB"]).expect("verified");
    assert_eq!((calls(&project), project.read("src/a").unwrap()), (1, "good\n".into()));
}

#[test]
fn a_check_that_is_a_command_says_what_it_lacked() {
    let body = "local result = require('std.repair').command(': ${DB?}')() return { result.ok, result.withheld }";
    let result = value(&Project::new().with_env("DB", "set"), body);
    assert_eq!(result[0], false);
    assert_has(&result[1].to_string(), "--allow env:DB");
}

#[test]
fn run_stops_after_its_first_edit() {
    let (project, port) = (project("echo >> src/a; echo done"), persons_server());
    let ran = project.swarm(&["run", "mend it", "--write", "src/**", "--check", &format!("get localhost:{port}")]);
    let ran = ran.expect("failed").error("denied", &format!("--allow service:{port}"));
    assert_has(message(&ran), "`swarm cas diff ");
    project.resume(&["--allow", &format!("service:{port}")]).expect("verified");
    assert_eq!(calls(&project), 1);
}

#[test]
fn a_check_that_passes_without_what_was_refused_stops_nothing() {
    let (project, port) = (project(MENDS), persons_server());
    let check = format!("status localhost:{port}; grep good src/a");
    fix(&project, &check, &["--input", "ignore_withheld=true"]).expect("verified");
    fix(&project, &check, &[]).expect("verified");
    assert_eq!(calls(&project), 1);
}

#[test]
fn on_giving_up_fix_prints_the_checks_output_and_where_its_attempt_is() {
    assert_gives_up("rounds=1");
}

#[test]
fn fix_gives_up_in_the_same_way_when_a_later_round_changes_nothing() {
    assert_gives_up("rounds=3");
}

fn assert_gives_up(rounds: &str) {
    let project = project("echo nearly > src/a; echo done");
    let check = "check=sed 's/^/got /' src/a; grep -q good src/a";
    let ran = project.plain(&["script", "fix", "--input", check, "--input", rounds]);
    let printed = ran.stdout + &ran.stderr;
    assert_eq!((ran.code, project.read("src/a").unwrap()), (Some(1), "bad\n".into()));
    assert_has(&printed, "got nearly");
    let reference = printed.split("`swarm cas diff ").nth(1).and_then(|rest| rest.split('`').next()).expect(&printed);
    assert_has(&project.plain(&["cas", "diff", reference]).stdout, "-bad\n+nearly\n");
    // The run still names it, so it is no garbage.
    project.swarm(&["gc"]);
    assert_has(&project.plain(&["cas", "diff", reference]).stdout, "-bad\n+nearly\n");
}

#[test]
fn cas_diff_refuses_what_is_no_change() {
    let project = Project::new();
    let blob = value(&project, "return swarm.cas.put('plain text')");
    for reference in [blob.as_str().unwrap(), &"0".repeat(64), "abc"] {
        let ran = project.plain(&["cas", "diff", reference]);
        assert_eq!((ran.code, &*ran.stdout), (Some(2), ""), "{}", ran.stderr);
    }
}

#[test]
fn a_stray_new_file_is_dropped_and_named() {
    let project = project(&format!("echo 'print(1)' > debug.py; {MENDS}"));
    let ran = fix(&project, "grep good src/a", &[]).expect("verified");
    assert_eq!(json!([ran.report["changed"], ran.report["dropped"]]), json!([["src/a"], ["debug.py"]]));
    assert_eq!(project.sh("git status --short"), " M src/a\n");
}

#[test]
fn work_that_needs_its_stray_file_does_not_pass() {
    let project = project(&format!("touch helper.py; {MENDS}"));
    fix(&project, "grep good src/a; ls helper.py", &["--input", "rounds=1"])
        .expect("failed")
        .error("gate", "helper.py");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn an_edit_out_of_scope_still_fails_the_work() {
    for stray in ["echo more >> README", "rm -f README", "touch debug.py; echo more >> README"] {
        let project = project(&format!("{stray}; {MENDS}"));
        fix(&project, "grep good src/a", &[]).expect("failed").error("scope", "README");
        assert_eq!(project.sh("git status --short"), "", "{stray}");
    }
}

#[test]
fn a_stray_file_fails_work_that_no_check_judges() {
    let project = project(&format!("touch debug.py; {MENDS}"));
    run(&project, "swarm.agent('go', { write = { 'src/**' } })").expect("failed").error("scope", "debug.py");
    assert_eq!(project.sh("git status --short"), "");
}
