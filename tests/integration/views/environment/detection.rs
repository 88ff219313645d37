//! What swarm makes of a project that has no `swarm.toml`, and what `swarm doctor` says of it.

use super::*;

const TESTED: &str = r#"{ "scripts": { "test": "node test.js" } }"#;

/// Its level, message and fix, on one line. Empty if there is none.
fn finding(ran: &Ran, area: &str) -> String {
    let all = ran.report["findings"].as_array().unwrap_or_else(|| panic!("{ran:?}"));
    let parts = all.iter().filter(|it| it["area"] == area).flat_map(|it| [&it["level"], &it["message"], &it["fix"]]);
    parts.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_of_project_has_its_usual_check() {
    let untested = r#"{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }"#;
    let (package, make) = (("package.json", TESTED), ("Makefile", "test:\n"));
    for (files, check) in [
        (&[package][..], Some("npm test")),
        (&[("package.json", untested)], None),
        (&[("package.json", untested), make], Some("make test")),
        (&[package, ("pnpm-lock.yaml", "")], Some("pnpm test")),
        (&[("package.json", "{}"), ("pnpm-lock.yaml", ""), ("pnpm-workspace.yaml", "")], Some("pnpm --recursive test")),
        (&[package, ("yarn.lock", "")], Some("yarn test")),
        (&[("package.json", "{}"), ("bun.lock", "")], Some("bun test")),
        (&[("pyproject.toml", ""), ("uv.lock", "name = \"pytest\"")], Some("uv run pytest")),
        (&[("pyproject.toml", ""), ("poetry.lock", "")], Some("poetry run python -m unittest")),
        (&[("requirements-dev.txt", "")], Some("python3 -m pytest")),
        (&[("Cargo.toml", "[package]"), make], Some("cargo test")),
        (&[("Cargo.toml", "[workspace]\r\n")], Some("cargo test --workspace")),
        (&[("go.mod", "")], Some("go test ./...")),
        (&[("pom.xml", ""), ("mvnw", "")], Some("./mvnw --batch-mode test")),
        (&[("build.gradle.kts", "")], Some("gradle --no-daemon test")),
        (&[("CMakeLists.txt", ""), make], Some("--no-tests=error")),
        (&[("Makefile", "check: all\n")], Some("make check")),
        (&[("Makefile", "all:\n")], None),
        (&[("docs/package.json", TESTED)], None),
    ] {
        let project = files.iter().fold(Project::new(), |project, (path, text)| project.with(path, text));
        let found = value(&project, "return swarm.project().check");
        let fits = found.as_str().zip(check).map_or(found.as_str() == check, |(found, check)| found.ends_with(check));
        assert!(fits, "{files:?}: {found}");
    }
}

#[test]
fn a_package_of_a_monorepo_has_the_tool_of_the_lockfile_above() {
    let mut project = Project::new().with("pnpm-lock.yaml", "").with("packages/a/package.json", TESTED).committed();
    project.workspace.push("packages/a");
    assert_eq!(value(&project, "return swarm.project().check"), "pnpm test");
    let ran = project.with_program("pnpm", "true").swarm(&["doctor"]);
    assert_has(&finding(&ran, "project pnpm"), "lockfile is in a folder above");
    assert_eq!(finding(&ran, "setup"), "");
}

#[test]
fn fix_asks_for_a_check_where_none_is_known() {
    let project = with_bot(Project::new(), "hosts = {}", "echo done");
    assert_has(message(&project.swarm(&["script", "fix"]).expect("refused")), "check");
}

#[test]
fn doctor_shows_what_was_detected() {
    let project = with_npm(Project::new()).with("Cargo.toml", "").with("swarm.toml", "[project]\nneeds = ['env:DB']");
    write(&project.home.join(".npmrc"), "registry=https://npm.test/\n//npm.test/:_authToken=hunter22hunter22\n");
    let ran = project.swarm(&["doctor"]);
    for (area, words) in [
        ("project npm", "no environment in the checkout"),
        ("project npm", "npm.test"),
        ("project npm", "`--allow credentials:npm`"),
        ("project cargo", "warning `cargo` is not on PATH"),
        ("setup", "npm ci"),
        ("check", "cargo test"),
        ("sources", "**/*.rs"),
        ("needs", "warning not trusted: env:DB run `swarm trust`"),
    ] {
        assert_has(&finding(&ran, area), words);
    }
    assert_lacks(&ran.stdout, "hunter22");
    project.sh("npm ci");
    project.swarm(&["trust"]);
    let ran = project.swarm(&["doctor"]);
    assert_has(&finding(&ran, "project npm"), "installed");
    assert_lacks(&finding(&ran, "needs"), "not trusted");
}

#[test]
fn doctor_tries_the_check_with_its_setup_and_leaves_nothing() {
    let project = with_bot(with_npm(Project::new()).committed(), "hosts = {}", "echo done");
    let (before, runs) = (project.snapshot(), project.swarm(&["runs"]).report);
    assert_eq!(finding(&project.swarm(&["doctor"]), "trial"), "");
    let ran = project.swarm(&["doctor", "--check"]);
    assert_has(&finding(&ran, "trial"), "the check passes in a view");
    assert_eq!((ran.code, project.snapshot(), project.swarm(&["runs"]).report), (Some(0), before, runs));
}

#[test]
fn doctor_says_why_the_check_fails_and_takes_the_grant() {
    let port = persons_server();
    let project = with_npm(online()).with("check.sh", format!("echo connecting; get localhost:{port}"));
    let (ran, grant) = (project.swarm(&["doctor", "--check"]), format!("service:{port}"));
    assert_eq!(ran.code, Some(1));
    ["fault", "connecting", &format!("--allow {grant}")].iter().for_each(|it| assert_has(&finding(&ran, "trial"), it));
    assert_has(&finding(&project.swarm(&["doctor", "--check", "--allow", &grant]), "trial"), "passes");
    assert_has(&finding(&Project::new().swarm(&["doctor", "--check"]), "trial"), "there is no check");
}
