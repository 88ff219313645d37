//! What both kinds of view keep from a job, and which kind is used.

use serde_json::json;

use super::*;

#[test]
fn everything_outside_the_workspace_is_read_only() {
    let project = Project::new();
    project.sh("echo mine > ~/note");
    let body = "return { out('cat ~/note'), kind('echo x > ~/note'), kind('rm ~/note'), kind('touch ~/new'),
        kind('truncate -s 0 ~/note'), kind('mv ~/note .', { write = { '**' } }), kind('echo x > $(mktemp) 2> /dev/null') }";
    assert_eq!(value(&project, body), json!(["mine\n", "exit", "exit", "exit", "exit", "exit", "ok"]));
    assert_eq!(project.sh("ls ~; cat ~/note"), "note\nmine\n");
}

#[test]
fn a_descriptor_that_the_host_inherited_does_not_reach_a_job() {
    let project = Project::new();
    let script = project.save(&lua("", "print(kind('echo x >&7'))"));
    assert_eq!(
        project.sh(&format!("'{}' script '{script}' 7> ../log; cat ../log", Project::binary().display())),
        "exit\n"
    );
}

#[test]
fn other_programs_temporary_files_are_out_of_reach() {
    let (project, other) = (Project::new(), tempfile::NamedTempFile::new_in("/tmp").unwrap());
    assert_eq!(value(&project, &format!("return kind('cat {}')", other.path().display())), "exit");
}

#[test]
fn caches_keep_only_what_a_command_with_the_network_adds() {
    let project = Project::new();
    project.sh("mkdir ~/.cache");
    let body = r#"sh('cache=${XDG_CACHE_HOME:-~/.cache}; mkdir -p "$cache/offline"')
        sh('cache=${XDG_CACHE_HOME:-~/.cache}; mkdir -p "$cache/online"', { network = true })"#;
    project.script_with(&lua("allow = { network = true }", body), &["--allow", "network"]).value();
    assert_eq!(project.sh("ls ~/.cache"), "online\n");
}

#[test]
fn a_job_has_no_capabilities_and_can_gain_none() {
    let status = value(&Project::new(), "return out([[grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status]])");
    assert_eq!(status, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
}

#[test]
fn the_environment_is_built_from_an_allowlist() {
    let project = Project::new().with_env("API_TOKEN", "t").with_env("LANG", "C").with_env("LISTED", "l");
    let project = project.with_env("ALL_PROXY", "p").with_config("[views]\nenv = ['LISTED']");
    let body = "return out('echo $API_TOKEN,$ALL_PROXY,$SWARM_HOME,$LANG,$LISTED,$OWN', { env = { OWN = 'o' } })";
    assert_eq!(value(&project, body), ",,,C,l,o\n");
}

#[test]
fn state_credentials_and_other_pools_cannot_be_read() {
    let project = Project::new().with_config("[views]\nhide = ['~/diary']");
    let moved = project.outside("config").display().to_string();
    let look =
        "cd; cat plain .ssh/key .netrc .config/gh/key ../config/gh/key diary ../state/key .one/key .two/key; true";
    let project = project.with_env("XDG_CONFIG_HOME", &moved).with_agent("one", look).with_agent("two", "true");
    project.sh(
        "cd; for file in plain .ssh/key .netrc .config/gh/key ../config/gh/key diary ../state/key .one/key .two/key
        do mkdir -p $(dirname $file); echo $file > $file; done",
    );
    let body = format!("return {{ out('set +e; {look}'), swarm.agent('look', {{ pool = 'one' }}).text }}");
    assert_eq!(value(&project, &body), json!(["plain\n", "plain\n.one/key"]));
}

#[test]
fn a_hidden_path_inside_the_workspace_stays_hidden() {
    let project = Project::new().with("keys/a", "secret").with("dir/env", "secret").with("dir/plain", "plain");
    let hide = ["keys", "dir/env"].map(|path| project.workspace.join(path));
    let project = project.with_config(&format!("[views]\nhide = {hide:?}"));
    project.sh("ln -s keys link");
    let before = project.snapshot();
    let body = "local try = { try = true }
        local file = { file = { content = swarm.cas.put('new'), mode = 420 } }
        local made_up = swarm.cas.put(swarm.json.encode { edits = { { path = 'keys/b', after = file } } })
        return { out('cat keys/a dir/env dir/plain || true'), kind('echo x >> dir/env', all), sh('true', all).changed,
          swarm.fs.read('link/a', try).error.kind, swarm.fs.remove('dir/env', try).error.kind,
          swarm.apply(made_up, try).error.kind }";
    assert_eq!(value(&project, body), json!(["plain", "exit", [], "denied", "denied", "denied"]));
    assert_eq!(project.snapshot(), before);
}

/// Runs a script as on a machine that refuses these system calls.
fn refusing(calls: &[i64], project: &Project, body: &str, flags: &[&str]) -> Ran {
    let (calls, script) = (calls.iter().map(|call| (*call, Vec::new())).collect(), project.save(&lua(WRITE_ALL, body)));
    project.refusing(calls, libc::EPERM, &[&["script", &script], flags].concat())
}

#[test]
fn without_user_namespaces_views_are_copies_under_landlock() {
    let mut project = Project::new().with("a", "a");
    project.env.remove("SWARM_VIEWS");
    let real = project.workspace.display();
    let body = format!(r#"return {{ sh('cp a b', all).changed, kind('cat "{real}/a"'), kind('touch "{real}/c"') }}"#);
    assert_eq!(refusing(&[libc::SYS_unshare], &project, &body, &[]).value(), json!([["b"], "exit", "exit"]));
    let forced = project.with_env("SWARM_VIEWS", "overlay");
    let refused = refusing(&[libc::SYS_unshare], &forced, "", &[]).expect("refused");
    assert!(refused.stdout.contains("user namespaces"), "{refused:?}");
}

#[test]
fn with_neither_kind_a_run_needs_leave_to_be_unconfined() {
    let mut project = Project::new();
    project.env.remove("SWARM_VIEWS");
    let (calls, body) =
        ([libc::SYS_unshare, libc::SYS_landlock_create_ruleset], "sh('touch a', all) return kind('touch b')");
    let refused = refusing(&calls, &project, body, &[]).expect("refused");
    assert!(refused.stdout.contains("--allow unconfined") && files(&project).is_empty(), "{refused:?}");
    assert_eq!(refusing(&calls, &project, body, &["--allow", "unconfined"]).value(), "scope");
    assert_eq!(project.sh("ls"), "a\n");
}
