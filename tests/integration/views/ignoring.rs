//! Ignore rules, compared with git's.

use super::*;

const NAMES: &str = "a|A|b.js|B.JS|b.{js,map}|a b|a |#a|!a|*|[a]|é|d/a|d/b.js|d/d/a|d/e/b.map|D/a|e/d|e/f/d/a";

/// Gives each `.gitignore` its own copy of one tree, and sees what a listing, a snapshot and a job's new files hold.
#[track_caller]
fn check(project: &Project, rules: &[String]) {
    for (index, text) in rules.iter().enumerate() {
        project.write(&format!("old/{index}/.gitignore"), text);
        NAMES.split('|').for_each(|name| project.write(&format!("old/{index}/{name}"), ""));
    }
    let listed = project.sh("git init -q; git ls-files -zo --exclude-standard");
    let body = "local moved = swarm.isolate(function() sh('cp -r old new; rm -r old', all) end)
        return { swarm.fs.list('**'), moved.files }";
    let [in_list, in_change]: [Vec<String>; 2] = serde_json::from_value(value(project, body)).unwrap();
    let expected: Vec<_> = listed.split_terminator('\0').map(String::from).collect();
    for (index, text) in rules.iter().enumerate() {
        let part = |paths: &[String], top: &str| {
            let names = paths.iter().filter_map(|path| path.strip_prefix(&format!("{top}/{index}/")));
            names.map(String::from).collect::<std::collections::BTreeSet<_>>()
        };
        for (place, paths, top) in
            [("listed", &in_list, "old"), ("removed", &in_change, "old"), ("made", &in_change, "new")]
        {
            assert_eq!(part(paths, top), part(&expected, "old"), "{place} under {text:?}");
        }
    }
}

#[test]
fn each_kind_of_pattern_means_what_it_does_to_git() {
    let rules = [
        "*.{js,map}",
        "**/a",
        "d/**",
        "e/**/a",
        "d**a\n**.js",
        "/a\nd/",
        "*\n!*/\n!*.js",
        "d\n!d/a",
        "d/*\n!d/a",
        "a  ",
        "a\\ \n a",
        "#a\n\\!a",
        "\\#a\n\\*\n\\[a]",
        "[!a]\n[[:upper:]].*",
        "[a\na\\",
        "??",
        "a\r\n*.js\r\n",
        "\u{feff}a\n",
        "$a\n!\n/",
    ];
    check(&Project::new(), &rules.map(String::from));
}

#[test]
fn random_patterns_mean_what_they_do_to_git() {
    let parts = ["a", "d", "e", "*", "**", "?", "*.js", "b.*", "[a-d]", "[^d]", "A", "a ", "\\a", "f"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = || {
        let path: Vec<_> = (0..random.usize(1..4)).map(|_| parts[random.usize(..parts.len())]).collect();
        let (start, end) =
            (["", "", "", "/", "!", "!/"][random.usize(..6)], ["", "", "/", " ", "\r"][random.usize(..5)]);
        format!("{start}{}{end}\n", path.join("/"))
    };
    check(&Project::new(), &[(); 30].map(|()| [(); 4].map(|()| line()).concat()));
}

#[test]
fn gits_settings_count() {
    for setup in [
        "echo '*.js' > ~/rules; git config --global core.excludesFile '~/rules'",
        "echo '*.js' > ../rules; git config core.excludesFile \"$PWD/../rules\"; echo '!b.js' > .git/info/exclude",
        "mkdir -p ~/.config/git; echo '*.js' > ~/.config/git/ignore",
        "git config core.ignoreCase true; echo '*.JS' > .git/info/exclude",
    ] {
        let project = Project::new();
        project.sh(&format!("git init -q; {setup}"));
        check(&project, &["", "!d/b.js", "/[a]\nD/"].map(String::from));
    }
}
