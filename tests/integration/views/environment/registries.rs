//! How swarm learns which hosts are package registries.

use super::*;

/// Its probe turns to an index, and then to a host for downloads that no setting names.
fn with_probed_npm(project: Project) -> Project {
    let npm = "registry=$(cat .npmrc ~/.npmrc 2>/dev/null | sed -n 's/^registry=//p' | head -n 1)
        get ${registry:-index.test/}probe && get --proxytunnel files.test:443/probe";
    project.with_program("npm", npm)
}

/// With what the mocks logged.
fn fetch(project: &Project, hosts: &str) -> (Value, String) {
    let body = format!("return out('for host in {hosts}; do status $host; done', {{ network = 'registries' }})");
    let (ran, log) = run_on_island(project, &body, &[]);
    (ran.value(), log)
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_the_hosts_that_a_tools_settings_name_are_registries() {
    let maven = "<settings><mirrors><mirror>\n<url>http://maven.test/all</url></mirror></mirrors></settings>";
    for project in on_both_views(|| online().with_env("GOPROXY", "http://go.test,direct")) {
        for (file, text) in [
            (
                ".npmrc",
                "; registry=http://old.test/\r\n@corp:registry = \"http://inner.npm.test:8080/\"\r\n\
                 init-author-url=http://blog.test\r\n",
            ),
            (
                ".config/pip/pip.conf",
                "[global]\nindex-url = http://ann:hunter22@pip.test/simple\nextra-index-url =\n  http://extra.test/\n",
            ),
            (".cargo/config.toml", "[registries.corp]\nindex = 'sparse+http://cargo.test/index/'\n"),
            (".m2/settings.xml", maven),
        ] {
            write(&project.home.join(file), text);
        }
        let named = "inner.npm.test:8080 pip.test extra.test cargo.test maven.test go.test";
        assert_eq!(fetch(&project, named).0, "200".repeat(6));
        assert_eq!(fetch(&project, "old.test blog.test inner.npm.test pip.test:8080").0, "403".repeat(4));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_registry_on_this_machine_is_reached_as_a_service_is() {
    for project in on_both_views(online) {
        write(&project.home.join(".npmrc"), "registry=http://localhost:8080/\n");
        assert_eq!(fetch(&project, "localhost:8080 localhost:80").0, "200000");
        assert_eq!(run_on_island(&project, "return out('status localhost:8080')", &[]).0.value(), "000");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_the_hosts_of_a_probe_are_remembered_until_the_tools_settings_change() {
    for project in on_both_views(|| with_probed_npm(online())) {
        let probes = |hosts: &str| {
            let (got, log) = fetch(&project, hosts);
            (got, log.matches("files.test:443 GET /probe").count())
        };
        assert_eq!(probes(""), (json!(""), 0));
        assert_eq!(probes("files.test index.test other.test"), (json!("200200403"), 1));
        assert_eq!(probes("files.test index.test other.test"), (json!("200200403"), 0));
        write(&project.home.join(".npmrc"), "registry=http://mirror.test/\n");
        assert_eq!(probes("mirror.test"), (json!("200"), 0));
        assert_eq!(probes("files.test index.test"), (json!("200403"), 1));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_registry_is_not_called_withheld_from_a_job_that_ends_during_its_probe() {
    for project in on_both_views(|| with_pipe(holdable(online()), "linger").with_program("npm", "hold; get files.test"))
    {
        // The shell has the pipe open until it ends.
        let line = format!(
            "get files.test >/dev/null 2>&1 & exec 3< {}; read line <&3; false",
            project.outside("linger").display()
        );
        let ran = std::thread::scope(|scope| {
            let run =
                scope.spawn(|| run_on_island(&project, &format!("sh('{line}', {{ network = 'registries' }})"), &[]));
            let (probe, mut job) = (held(&project), held_at(&project, "linger"));
            wait_until("the job ends", || job.write_all(b"\n").is_err());
            drop(probe);
            run.join().unwrap().0
        });
        assert_lacks(message(&ran.error("exit", "code 1")), "withheld");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_job_without_the_registries_starts_no_probe() {
    for project in on_both_views(|| with_probed_npm(online())) {
        let (ran, log) = run_on_island(&project, "return out('status files.test')", &["host:docs.test"]);
        assert_eq!((ran.value(), &*log), (json!("403"), ""));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_workspaces_own_settings_name_no_registry() {
    for project in on_both_views(|| with_probed_npm(online())) {
        let project = project
            .with(".npmrc", "registry=http://own.test/\n")
            .with(".cargo/config.toml", "[registries.own]\nindex = 'sparse+http://own.test/'\n");
        let (got, log) = fetch(&project, "own.test index.test");
        assert_eq!(got, "403200");
        assert_lacks(&log, "own.test");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_tool_that_the_workspace_puts_on_path_names_no_registry() {
    for mut project in on_both_views(|| online().with("tools/npm", "#!/bin/sh\nget own.test/probe\n")) {
        project.sh("chmod +x tools/npm");
        let path = format!("{}/tools:{}", project.workspace.display(), project.bin.display());
        project.env.insert("PATH".into(), path);
        let (got, log) = fetch(&project, "own.test");
        assert_eq!((got, &*log), (json!("403"), ""));
    }
}
