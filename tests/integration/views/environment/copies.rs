//! Copy views give the verdicts that a check gives by hand.

use super::*;

fn project() -> Project {
    Project::new().with_env("SWARM_VIEWS", "copy")
}

fn check(project: &Project, line: &str, body: &str) -> Ran {
    project.script(&lua(&gated(WRITE_ALL, line), body))
}

#[test]
fn a_view_of_a_package_has_the_rest_of_its_repository() {
    let mut project = Project::new().with("shared/config", "one\n").with("packages/a/src", "a\n");
    project = project.with(".gitignore", "node_modules").with("node_modules/dep", "dep\n").committed();
    project.workspace.push("packages/a");
    let body = "return out([[cat ../../shared/config ../../node_modules/dep; basename \"$PWD\"
        git rev-parse --show-prefix; git status --short]])";
    assert_eq!(value(&project, body), "one\ndep\na\npackages/a/\n");
    project.sh("echo two > ../../shared/config; git commit -qam second");
    assert_eq!(value(&project, body), "two\ndep\na\npackages/a/\n");
}

#[test]
fn what_a_job_does_to_the_rest_of_the_repository_reaches_no_gate() {
    let mut project = Project::new().with("shared/config", "bad\n").with("a/src", "").committed();
    project.workspace.push("a");
    let body = "sh('echo good > ../shared/config; echo good > ../shared/new', { try = true })";
    check(&project, "grep -r good ../shared", body).expect("failed").error("gate", "does not pass");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn an_environment_that_records_its_path_leads_to_the_views_sources() {
    let project = project().with("src/a", "bad").with(".gitignore", "env").committed();
    project.sh(r#"mkdir env; printf 'cat "%s/src/a"\n' "$PWD" > env/run; chmod +x env/run; ln -s "$PWD/src" env/link"#);
    let before = project.sh("cat env/run; readlink env/link");
    let line = "env/run | grep good; grep good env/link/a";
    check(&project, line, "swarm.isolate(function() swarm.fs.write('src/a', 'good') assert(swarm.gate('g').ok) end)")
        .expect("failed")
        .error("gate", "does not pass");
    check(&project, line, "swarm.fs.write('src/a', 'good')").expect("verified");
    assert_eq!(project.sh("cat env/run; readlink env/link"), before);
}

#[test]
fn an_environment_that_a_job_made_works_in_every_copy() {
    let names = ["a", "b"];
    let project =
        names.iter().fold(project().with(".gitignore", "env").with("src", ""), |it, name| with_pipe(it, name));
    let body = r#"sh([[mkdir env; printf 'cat "%s/src"\n' "$PWD" > env/run]])
        return swarm.map({ 'a', 'b' }, function(name)
          return out(('printf %s > src; %s; sh env/run'):format(name, name), { scratch = 'src' })
        end)"#;
    let started = project.start(&["script", &project.save(&lua("limits = { concurrency = 2 }", body))]);
    drop(names.map(|name| held_at(&project, name)));
    assert_eq!(started.wait().value(), json!(names));
}

#[test]
fn sources_and_binaries_that_name_the_checkout_are_left_alone() {
    let project = project().with(".gitignore", "env");
    let real = project.workspace.display().to_string();
    let project = project.with("tracked", &real).with("env/forced", &real).with("env/binary", format!("\0{real}"));
    let project = project.committed().with("untracked", &real);
    project.sh("git add -f env/forced; git commit -qm second");
    let body = "return { out('cat tracked untracked env/forced env/binary'), sh('echo >> tracked', all).changed }";
    assert_eq!(value(&project, body), json!([format!("{real}{real}{real}\0{real}"), ["tracked"]]));
    assert_eq!(project.read("tracked").unwrap(), real + "\n");
}

#[test]
fn moving_an_environment_keeps_its_times_so_nothing_is_built_again() {
    let project = project().with(".gitignore", "build").with("src/a", "");
    project.sh("mkdir build; pwd > build/record; touch -d @2000 build/record; touch -d @1000 src/a");
    let body = "return out([[test \"$(cat build/record)\" = \"$PWD\"; stat -c %Y src/a build/record]])";
    assert_eq!(value(&project, body), "1000\n2000\n");
}

#[test]
fn a_tools_cache_stays_warm_between_runs_until_gc_frees_it() {
    let project = project().with_program("go", "true").with("go.mod", "").committed();
    let line = "mkdir -p ~/.cache/go-build; echo built >> ~/.cache/go-build/log; pwd; cat ~/.cache/go-build/log";
    let output = || check(&project, line, "return swarm.gate('g').output").expect("verified").report["value"].take();
    let (first, second) = (output(), output());
    assert!(second.as_str().unwrap().starts_with(&format!("{}built\n", first.as_str().unwrap())), "{first} {second}");
    assert!(!project.home.join(".cache/go-build").exists());
    project.swarm(&["gc"]);
    assert_eq!(output(), first);
}

#[test]
fn a_copy_keeps_nothing_of_an_earlier_run() {
    let project = project().with("a", "a").with("gone", "").with(".gitignore", "env").committed();
    let litter = "echo b > a; touch new ~/left $TMPDIR/left || true; mkdir env; touch env/x; git branch stray; false";
    assert_eq!(value(&project, &format!("return kind('{litter}')")), "exit");
    project.sh("rm gone");
    let body = "return out('cat a; ls -A; git branch; ls ~/left $TMPDIR/left 2>/dev/null || true')";
    assert_eq!(value(&project, body), "a.git\n.gitignore\na\n* main\n");
}

#[test]
fn every_tool_finds_a_temporary_folder() {
    let line = format!(
        "for dir in $TMPDIR $TMP $TEMP; do touch $dir/a; echo; done; mktemp -d >/dev/null
        {PYTHON} -c 'import tempfile; tempfile.mkstemp()'; echo \"$JAVA_TOOL_OPTIONS\" | grep -c \"tmpdir=$TMPDIR\""
    );
    assert_eq!(value(&project(), &format!("return out([[{line}]])")), "\n\n\n1\n");
}

#[test]
fn a_job_cannot_change_the_modes_times_or_lengths_of_the_real_checkout() {
    let project = project().with("a", "text").with("dir/b", "").committed();
    project.sh("echo note > ~/note; touch -d @1000 a dir ~/note");
    let (real, home) = (project.workspace.display(), project.home.display());
    let facts = || project.sh("stat -c '%a %Y %Z %s' a dir ~/note");
    let python = |code: &str| format!("{PYTHON} -c 'import os, sys; path = sys.argv[1]; {code}'");
    let changes = [
        "chmod 700".into(),
        "touch -c".into(),
        "truncate -s 1".into(),
        python("os.truncate(path, 1)"),
        python("os.open(path, os.O_RDONLY | os.O_TRUNC)"),
        python("os.fchmod(os.open(path, os.O_RDONLY), 0o700)"),
        python("os.chown(path, os.getuid(), -1)"),
        python("os.setxattr(path, \"user.a\", b\"b\")"),
    ];
    let targets = format!("'{real}/a' '{real}/dir' {home}/note ~/note $TMPDIR/link");
    let lines: String = changes
        .iter()
        .map(|it| format!("for path in {targets}; do {it} \"$path\" 2>/dev/null && echo \"$path\"; done\n"))
        .collect();
    let before = facts();
    assert_eq!(value(&project, &format!("return out([[ln -s '{real}/a' $TMPDIR/link\n{lines}true]])")), "");
    assert_eq!(facts(), before);
    assert_eq!(value(&project, "return sh('chmod +x a; touch a; truncate -s 2 a', all).changed"), json!(["a"]));
    assert_eq!(project.sh("test -x a; cat a"), "te");
}

#[test]
fn a_run_that_falls_back_to_copies_says_why() {
    let mut project = project();
    let script = project.save(&lua(WRITE_ALL, "sh('true')"));
    assert_lacks(&project.swarm(&["script", &script]).expect("finished").stderr, "copy views");
    project.env.remove("SWARM_VIEWS");
    let refusing =
        |arguments: &[&str]| project.refusing([(libc::SYS_unshare, Vec::new())].into(), libc::EPERM, arguments);
    let said = refusing(&["script", &script]).expect("finished").stderr;
    ["copy views", "user namespaces", "`swarm doctor`"].iter().for_each(|words| assert_has(&said, words));
    assert_has(&refusing(&["doctor"]).stdout, "copy views under Landlock");
}
