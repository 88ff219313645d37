//! Setup follows the lockfile, and leaves the checkout and the user's caches alone.

use super::*;

const ADD: &str = "swarm.fs.write('package-lock.json', 'left\\nright\\n')";

fn installed() -> Project {
    let project = with_npm(Project::new()).committed();
    project.sh("npm ci");
    project
}

fn run_gated(project: &Project, check: &str, body: &str) -> Ran {
    project.script(&lua(&gated(WRITE_ALL, check), body))
}

#[test]
fn no_setup_runs_while_the_lockfile_is_the_one_that_was_installed() {
    let project = installed();
    let body = format!(
        "swarm.fs.write('src/a.js', '') swarm.gate('g') swarm.isolate(function() {ADD} end)
        return out('cat node_modules/left')"
    );
    let ran = run_gated(&project, "npm test", &body).expect("verified");
    assert_eq!((setups(&ran), ran.report["value"].as_str()), (0, project.read("node_modules/left").as_deref()));
    assert_eq!(ran.report["install"].as_array().map_or(0, Vec::len), 0);
}

#[test]
fn one_setup_serves_every_later_job_and_the_checkout_keeps_its_environment() {
    let project = with_bot(installed(), "hosts = {}", "cat node_modules/right");
    let body = format!(
        "{ADD}
        local seen = swarm.map({{ 1, 2, 3 }}, function() return out('cat node_modules/right') end)
        swarm.fs.write('src/a.js', '')
        seen[4], seen[5] = swarm.gate('g').output, swarm.agent('go').text
        return seen"
    );
    let ran = run_gated(&project, "cat node_modules/right", &body).expect("verified");
    let mut seen = Vec::from_iter(ran.report["value"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().trim()));
    seen.dedup();
    assert_eq!((setups(&ran), seen.len()), (1, 1), "{seen:?}");
    assert_eq!(project.sh("ls node_modules; ls ~/.npm"), "left\nleft\n");
}

#[test]
fn a_checkout_without_an_environment_is_set_up_for_a_check_that_needs_it() {
    let project = with_npm(Project::new()).committed();
    assert_eq!(setups(&run_gated(&project, "true", "").expect("verified")), 0);
    assert_eq!(setups(&run_gated(&project, "npm test", "swarm.gate('g')").expect("verified")), 1);
    assert_eq!(project.sh("git status --short --ignored; ls -A ~"), ".gitconfig\n");
}

#[test]
fn parallel_candidates_each_get_the_environment_of_their_own_lockfile() {
    let body = "local tried = swarm.map({ 'one', 'two', 'one' }, function(name)
          local function try() swarm.fs.write('package-lock.json', name) return out('ls node_modules') end
          return swarm.isolate(try).value
        end)
        return { tried, out('ls node_modules') }";
    let ran = run(&installed(), body);
    assert_eq!(setups(&ran), 2);
    assert_eq!(ran.value(), json!([["one\n", "two\n", "one\n"], "left\n"]));
}

#[test]
fn a_gate_sees_what_the_lockfile_says_and_never_what_an_agent_installed() {
    for (agent, status) in [
        ("touch node_modules/right; echo >> index.js", "failed"),
        ("touch node_modules/right; echo other >> package-lock.json", "failed"),
        ("echo right >> package-lock.json", "verified"),
        ("echo right > package-lock.json", "failed"),
    ] {
        let project = with_bot(installed(), "hosts = {}", &format!("{agent}; echo done"));
        let ran = run_gated(&project, "npm test; test -e node_modules/right", "swarm.agent('go', all)");
        assert_eq!(ran.report["status"], status, "{agent}\n{}", ran.stderr);
    }
}

#[test]
fn fix_adds_a_dependency_with_no_inputs_and_says_how_to_install_it() {
    let project = with_bot(installed(), "hosts = {}", "echo right >> package-lock.json; npm ci; echo done");
    let ran = project.with("check.sh", "test -e node_modules/right").plain(&["script", "fix"]);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert_has(&ran.stderr, "install  your checkout needs:   npm install\n");
}

#[test]
fn the_install_line_waits_for_a_staged_change_and_is_absent_when_nothing_landed() {
    let project = installed();
    let staged = project.plain(&["script", &project.save(&lua(WRITE_ALL, ADD)), "--stage"]);
    assert_has(&staged.stderr, "once that is applied, your checkout needs:   npm install");
    let dropped =
        project.plain(&["script", &project.save(&lua(WRITE_ALL, &format!("swarm.isolate(function() {ADD} end)")))]);
    assert_eq!(dropped.code, Some(0));
    assert_lacks(&dropped.stderr, "your checkout needs");
    assert_eq!(run(&project, ADD).expect("finished").report["install"], json!(["npm install"]));
}

#[test]
fn a_failed_setup_fails_the_gate_though_the_check_would_pass() {
    let project = installed();
    let ran = run_gated(&project, "true", "swarm.fs.write('package-lock.json', 'missing')").expect("failed");
    assert_eq!((&ran.report["gates"]["g"]["ok"], setups(&ran)), (&json!(false), 1));
    ran.error("gate", "The setup for npm failed with code 7").error("gate", "no such package: missing");
}

#[test]
fn fix_has_an_agent_mend_a_lockfile_that_setup_refuses() {
    let agent = "case $prompt in *'no such package'*) echo right > package-lock.json ;;
        *) echo missing > package-lock.json ;; esac; echo done";
    let project = with_bot(installed(), "hosts = {}", agent).with("check.sh", "test -e node_modules/right");
    project.swarm(&["script", "fix"]).expect("verified");
    assert_eq!((calls(&project), project.read("package-lock.json").unwrap()), (2, "right\n".into()));
}

#[test]
fn verify_follows_the_lockfile_until_the_person_installs() {
    let project = installed();
    run_gated(&project, "test -e node_modules/right", ADD).expect("verified");
    assert_eq!(setups(&project.swarm(&["verify", "last"]).expect("verified")), 1);
    project.sh("npm ci");
    assert_eq!(setups(&project.swarm(&["verify", "last"]).expect("verified")), 0);
    project.write("package-lock.json", "left\n");
    assert_eq!(setups(&project.swarm(&["verify", "last"]).expect("failed")), 1);
}

#[test]
fn a_resumed_run_has_the_environment_of_its_lockfile() {
    let project = installed();
    let body = format!("{ADD} sh('test -e node_modules/right') swarm.ask('?') return out('ls node_modules')");
    let paused = run_gated(&project, "test -e node_modules/right", &body).expect("paused");
    project.swarm(&["answer", "last", &paused.report["waiting"][0]["id"].to_string(), "yes"]);
    assert_eq!(project.resume(&[]).expect("verified").report["value"], "left\nright\n");
}

#[test]
fn a_declared_setup_runs_again_only_for_its_own_files() {
    let manifest = "[project]\nsetup = { run = 'mkdir -p env; cat deps/*.txt > env/all', when = ['deps/*.txt'] }";
    let project = Project::new().with("swarm.toml", manifest).with("deps/a.txt", "a").with(".gitignore", "env");
    let body = "local seen = { out('cat env/all') }
        swarm.fs.write('deps/notes.md', 'n') seen[2] = out('cat env/all')
        swarm.fs.write('deps/b.txt', 'b') seen[3] = out('cat env/all')
        swarm.fs.remove('deps/a.txt') seen[4] = out('cat env/all')
        return seen";
    let ran = run(&project, body).expect("finished");
    assert_eq!((setups(&ran), &ran.report["value"]), (3, &json!(["a", "a", "ab", "b"])));
    assert_eq!(project.read("env/all"), None);
}

#[test]
fn what_a_setup_does_to_the_sources_neither_lands_nor_decides_a_gate() {
    let manifest = "[project]\nsetup = { run = 'echo good > a; touch new', when = ['lock'] }";
    let project = Project::new().with("swarm.toml", manifest).with("a", "bad").with("lock", "").committed();
    assert_eq!(setups(&run_gated(&project, "grep good a", "").expect("failed")), 1);
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn no_job_writes_to_the_users_caches_and_a_gate_sees_only_those_of_setup() {
    let litter = |name| format!("mkdir -p ~/.npm ~/.cache; touch ~/.npm/{name} ~/.cache/{name}");
    let project = with_bot(installed(), "hosts = {}", &format!("{}; echo done", litter("agent")));
    project.sh("mkdir ~/.cache");
    let check = "test -e ~/.npm/right; ! ls ~/.npm/ ~/.cache/ | grep -e agent -e command";
    let body = format!(
        "{ADD} swarm.agent('go') sh('{0}') sh('{0}', {{ network = 'registries' }})
        sh('ls ~/.npm/command ~/.cache/command')",
        litter("command")
    );
    run_gated(&project, check, &body).expect("verified");
    project.swarm(&["verify", "last"]).expect("verified");
    assert_eq!(project.sh("ls -A ~/.npm; ls -A ~/.cache"), "left\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_agent_has_what_setup_cached() {
    let project = with_bot(installed(), "hosts = {}", "ls ~/.npm/; echo done").with_env("SWARM_VIEWS", "overlay");
    assert_has(&value(&project, &format!("{ADD} return swarm.agent('go').text")).to_string(), "right");
}

#[test]
fn only_a_command_with_the_open_network_fills_the_users_caches() {
    let project = installed();
    let script = lua("allow = { network = true }", "sh('touch ~/.npm/fetched', { network = true })");
    project.script_with(&script, &["--allow", "network"]).expect("finished");
    assert_eq!(project.sh("ls ~/.npm"), "fetched\nleft\n");
}

#[test]
fn no_job_writes_through_to_a_download_of_the_users() {
    let project = Project::new().with_program("cargo", "true").with("Cargo.toml", "").committed();
    let cache = "~/.cargo/registry/cache";
    project.sh(&format!("mkdir -p {cache}; cd {cache}; echo old | tee a.crate > notes"));
    let spoil = format!(
        "cd {cache}; cat a.crate notes; for name in a.crate notes new; do (echo new > $name) 2>/dev/null || true; done"
    );
    let body = format!("local seen = out('{spoil}', {{ network = 'registries' }}) sh('{spoil}') return seen");
    assert_eq!(run_gated(&project, &spoil, &body).expect("verified").report["value"], "old\nold\n");
    assert_eq!(project.sh(&format!("cat {cache}/*")), "old\nold\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_setup_reaches_the_registries_and_names_any_other_host() {
    for project in on_both_views(|| online().with(".gitignore", "env")) {
        write(&project.home.join(".npmrc"), "registry=http://registry.test/\n");
        let setup = "mkdir env; get registry.test > env/a; get binaries.test >> env/a";
        project.write("swarm.toml", format!("[project]\ncheck = 'grep sitesite env/a'\nsetup = {{ run = '{setup}' }}"));
        let project = with_bot(project, "hosts = {}", "echo done");
        let (ran, log) = on_island(&project, &["script", "fix"]);
        ran.expect("failed").error("denied", "--allow host:binaries.test");
        assert_has(&log, "site registry.test");
        on_island(&project, &["resume", "last", "--allow", "host:binaries.test"]).0.expect("verified");
        assert_eq!(calls(&project), 0);
    }
}

#[test]
fn what_a_setup_built_serves_no_check_of_other_sources() {
    let project = with_npm(Project::new()).with(".gitignore", "node_modules\ndist\n").with("a.js", "good").committed();
    let project = project.with_program("npm", "mkdir -p node_modules dist; cp a.js dist");
    let body = format!("{ADD} assert(swarm.gate('g').ok) swarm.fs.write('a.js', 'bad')");
    assert_eq!(setups(&run_gated(&project, "grep good dist/a.js", &body).expect("failed")), 2);
}

#[test]
fn an_environment_goes_with_its_last_manifest() {
    let body = "swarm.fs.remove('package.json') swarm.fs.remove('package-lock.json')";
    run_gated(&installed(), "test -e node_modules/left", body).expect("failed");
}

#[test]
fn a_project_in_a_folder_follows_its_lockfile_too() {
    let project = with_npm(Project::new());
    project.sh("mkdir web; mv package*.json web; cd web; npm ci");
    let (project, body) = (project.committed(), "swarm.fs.write('web/package-lock.json', 'right')");
    let ran =
        run_gated(&project, "test -e web/node_modules/right -a ! -e web/node_modules/left", body).expect("verified");
    assert_eq!(ran.report["install"], json!(["(cd ./web && npm install)"]));
}

#[test]
fn a_command_that_can_reach_a_service_is_not_tried_twice() {
    let (project, grant) = (with_npm(Project::new()).committed(), format!("service:{}", persons_server()));
    assert_eq!(setups(&run_granted(&project, "sh('false')", &[]).expect("failed")), 1);
    assert_eq!(setups(&run_granted(&project, "sh('false')", &[&grant]).expect("failed")), 0);
}

#[test]
fn by_default_a_new_file_at_the_top_is_a_stray_and_a_test_there_is_kept_from_the_agent() {
    let project = with_bot(installed(), "hosts = {}", "echo good > a.js; touch debug.js; echo done");
    let project = project.with("a.js", "bad").with("a.test.js", "").with("check.sh", "grep good a.js");
    let report = project.swarm(&["script", "fix"]).expect("verified").report;
    assert_eq!((&report["changed"], &report["dropped"]), (&json!(["a.js"]), &json!(["debug.js"])));
}

#[test]
fn a_secret_that_a_command_cached_reaches_no_later_run() {
    let project = Project::new().with_env("KEY", "hunter22hunter22");
    let body = "sh('mkdir -p ~/.cache; echo $KEY > ~/.cache/login', { secrets = { 'KEY' } })";
    project.script_with(&lua("allow = { secrets = { 'KEY' } }", body), &["--allow", "secret:KEY"]).expect("finished");
    assert_eq!(value(&project, "return out('cat ~/.cache/login || echo none')"), "none\n");
}

#[test]
fn migrate_pays_nobody_while_its_check_lacks_a_variable() {
    let project = with_bot(Project::new(), "hosts = {}", "echo done").with("a.txt", "").with_env("SITE_URL", "x");
    let inputs = ["task=Tidy", "files=*.txt", "check=test -n \"$SITE_URL\" || { echo no SITE_URL; exit 1; }"];
    let arguments: Vec<_> =
        ["script", "migrate"].into_iter().chain(inputs.iter().flat_map(|it| ["--input", it])).collect();
    assert_has(message(&project.swarm(&arguments).expect("failed")), "--allow env:SITE_URL");
    assert_eq!(calls(&project), 0);
}
