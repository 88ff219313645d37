//! A change does to the checkout what its command would have done, and so does its patch.

use super::*;

const START: &str = r"mkdir -p dir/deep; seq 30 > text; printf 'a\0b' > binary; echo x > dir/deep/x; echo y > dir/y
    ln -s text link; ln -s dir folder-link; echo run > tool; chmod +x tool; : > empty; printf tail > unended";

/// Checks the landing, `runs diff` and `undo` against the same commands run directly.
#[track_caller]
fn check(commands: &[String], isolated: bool) {
    let [direct, hosted, patched] = [(); 3].map(|()| {
        let project = Project::new();
        project.sh(START);
        project
    });
    commands.iter().for_each(|command| drop(direct.sh(command)));
    let (before, calls) = (files(&hosted), commands.iter().map(|command| format!("sh([==[{command}]==], all)\n")));
    let body: String = calls.collect();
    value(&hosted, &if isolated { format!("swarm.apply(swarm.isolate(function() {body} end))") } else { body });
    assert_eq!(files(&hosted), files(&direct), "landing {commands:#?}");

    let patch = hosted.command(Project::binary()).args(["runs", "diff", "last"]).output().unwrap().stdout;
    std::fs::write(patched.outside("patch"), patch).unwrap();
    patched.sh("git apply --allow-empty ../patch");
    let as_git_sees = |project: &Project| project.sh("git init -q; git add -A; git ls-files -s");
    assert_eq!(as_git_sees(&patched), as_git_sees(&direct), "patch of {commands:#?}");

    let undone = hosted.swarm(&["undo", "last"]);
    assert_eq!(files(&hosted), before, "undoing {commands:#?}: {undone:?}");
}

fn check_each(commands: &[&str]) {
    commands.iter().for_each(|command| check(&[command.to_string()], false));
}

#[test]
fn contents_and_modes() {
    check_each(&[
        r"printf '\0\377\1' > binary; head -c 300000 /dev/zero > large; printf 'a\r\nb' >> text",
        "chmod +x text empty; chmod -x tool; chmod 600 binary; echo more >> unended; : > dir/y; : > new",
        "sed -i '2d;15s/.*/x/;29d' text; rm empty binary",
    ]);
}

#[test]
fn links_deletions_and_swaps() {
    check_each(&[
        "ln -sfn nowhere link; rm folder-link tool; ln -s /etc/passwd tool; ln text hard",
        "rm -r dir text link; echo now > dir; mkdir text link; echo in > text/in; echo in > link/in",
        "rm -r dir; mkdir dir; echo new > dir/new",
        "mv dir moved; ln -s moved dir",
        "rm folder-link; mkdir folder-link; echo own > folder-link/y",
    ]);
}

#[test]
fn an_absolute_link_into_the_workspace_holds_in_the_checkout_and_in_later_views() {
    let project = Project::new().with("a", "a").with(".gitignore", "cache\n");
    let body = r#"sh('mkdir dir cache; for link in top dir/link cache/link; do ln -s "$PWD/a" $link; done', all)
        sh('mv top renamed', all)
        return out('cat renamed dir/link cache/link')"#;
    assert_eq!(value(&project, body), "aaa");
    assert_eq!(project.sh("readlink renamed dir/link | uniq"), format!("{}/a\n", project.workspace.display()));
}

#[test]
fn odd_names() {
    check_each(&[r#"for name in 'caf\351' 'new\nline' 'a b' 'tab\t' '"q"' 'back\\slash' '\055n' '\303\251'; do
        echo x > "./$(printf "$name")"; done"#]);
}

#[test]
fn random_commands_land_and_patch_as_they_ran() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut step = || {
            let path = random.choice(["text", "dir", "dir/deep", "dir/y", "link", "new", "new/a b", "binary"]).unwrap();
            let parent = path.split_once('/').map_or(".", |(parent, _)| parent);
            let make = match random.u8(..6) {
                0 => "true".into(),
                1 => format!("mkdir \"$p\"; echo {} > \"$p/x\"", random.u8(..)),
                2 => format!("ln -s to{} \"$p\"", random.u8(..)),
                3 => format!("printf '\\0%s' {} > \"$p\"", random.u8(..)),
                4 => format!("seq {} > \"$p\"; chmod +x \"$p\"", random.u8(..40)),
                _ => format!("seq {} 30 > \"$p\"", random.u8(..9)),
            };
            format!("p='{path}'; test -d {parent} || {{ rm -f {parent}; mkdir {parent}; }}; rm -rf \"$p\"; {make}")
        };
        let commands: Vec<_> = (0..5).map(|_| [step(), step()].join("\n")).collect();
        check(&commands, seed % 2 == 1);
    }
}
