//! Paths, globs and names.

use super::*;
use crate::support::write;

/// | A file name | 255 bytes |
#[test]
fn a_file_name() {
    assert_edge(&Project::new(), "swarm.fs.write(('a'):rep($N), '')", 255, "denied", "255 bytes");
}

/// | A path that a script names, or a job changes outside an ignored folder | 100 parts, 3,072 bytes |
#[test]
fn a_path() {
    let (project, words) = (Project::new(), "100 parts and 3072 bytes");
    for path in ["('a/'):rep(101)", "('a/'):rep(1500)", "(('a'):rep(255) .. '/'):rep(12) .. 'a'"] {
        let lua = format!("swarm.exec({{ 'mkdir', '-p', {path} }}, {{ write = '**' }})");
        assert_refused(run(&project, &lua), "invalid", "too deep");
    }
    assert!(project.snapshot().is_empty());
    assert_refused(run(&project, "swarm.fs.write(('a/'):rep(100000) .. 'f', '')"), "denied", words);
    assert_edge(&project, "swarm.fs.write(('a/'):rep($N - 1) .. 'f', '')", 100, "denied", words);
    let long = "swarm.fs.write((('b'):rep(199) .. '/'):rep(15) .. ('f'):rep($N - 3000), '')";
    assert_edge(&project, long, 3072, "denied", words);
    let copied = run(&project, "return swarm.exec({ 'cp', '-r', 'a', 'c' }, { write = '**' }).changed");
    assert_eq!(copied.value()[0], format!("c/{}f", "a/".repeat(98)));
}

/// | Any folder that swarm must walk or copy | 160 levels, of which `/` is the first |
#[test]
fn a_deep_checkout() {
    let project = Project::new();
    let list = |levels: usize| {
        project.sh(&format!("mkdir -p {}", "a/".repeat(levels - project.workspace.iter().count())));
        run(&project, "swarm.fs.list('**')")
    };
    list(160).expect("finished");
    [161, 1500].into_iter().for_each(|levels| assert_refused(list(levels), "invalid", "160 levels"));
    project.sh("rm -r a");
}

/// | Symlinks followed in one path | 40 |
#[test]
fn a_chain_of_symlinks() {
    let project = Project::new().with("0", "found");
    project.sh("for n in $(seq 41); do ln -s $((n - 1)) $n; done");
    assert_edge(&project, "assert(swarm.fs.read('$N') == 'found')", 40, "invalid", "more than 40");
}

/// | A glob | 1,024 bytes, 32 `{` groups |
#[test]
fn a_glob() {
    let project = Project::new().with("a/f", "");
    assert_edge(
        &project,
        "swarm.fs.list((('a'):rep(99) .. '/'):rep(10) .. ('a'):rep($N - 1001) .. '*')",
        1024,
        "invalid",
        "1024 bytes",
    );
    let groups = "assert(#swarm.fs.list(('{x,'):rep($N) .. 'a' .. ('}'):rep($N) .. '/**') == 1)";
    assert_edge(&project, groups, 32, "invalid", "32 `{` groups");
}

/// | Globs with wildcards in one list | 10,000 |
#[test]
fn a_list_of_globs() {
    let lua = "local globs = {} for i = 1, 10001 do globs[i] = i .. '*' end swarm.fs.list(globs)";
    assert_refused(run(&Project::new(), lua), "invalid", "10000 globs");
}

/// | The name of a workflow, draft, step or library; an imported id | 100 bytes |
#[test]
fn names() {
    let project = Project::new();
    write(&project.outside("library/a.lua"), "return 1");
    project.capped(&["draft", "new", "d"]);
    for length in [100, 101] {
        let name = &"n".repeat(length);
        project.write(&format!("workflows/w{}.lua", &name[1..]), "return 1");
        project
            .write("spec.yaml", format!("phases: [{{ name: p, steps: [{{ id: {name}, type: run, prompt: Go }}] }}]"));
        for (command, words) in [
            (&["draft", "new", name][..], "up to 100"),
            (&["draft", "add", "d", name, "--lua", "print(1)"], "up to 100"),
            (&["lib", "add", name, "../library"], "up to 100"),
            (&["import", "spec.yaml"], "up to 100"),
            (&["script", &format!("w{}", &name[1..])], "up to 100"),
        ] {
            let ran = project.capped(command);
            match length {
                100 => assert_eq!(ran.code, Some(0), "{ran:?}"),
                _ => assert_refused(ran.expect("refused"), "invalid", words),
            }
        }
    }
}
