//! Fetching, pinning and finding libraries.

use serde_json::json;

use super::{ok, publish, refused};
use crate::support::{Project, write};

const TEAM: [(&str, &str); 2] = [("lib/word.lua", "return 'one'"), ("workflows/say.lua", "return require('word')")];

fn with_team() -> Project {
    let project = Project::new();
    publish(&project, "team", &TEAM);
    ok(&project, &["lib", "add", "team", "../team"]);
    project
}

#[test]
fn a_pin_holds_until_it_is_updated_and_a_fresh_clone_gets_the_same_bytes() {
    let project = with_team();
    let lock = project.read("swarm.lock").unwrap();
    assert!(lock.contains("version = 1") && lock.contains(project.sh("git -C ../team rev-parse HEAD").trim()));
    project.sh("git -C ../team tag v1");
    publish(&project, "team", &[("lib/word.lua", "return 'two'")]);

    std::fs::remove_dir_all(project.state.join("libraries")).unwrap();
    refused(&project, &["script", "team/say"], "swarm lib sync");
    ok(&project, &["lib", "sync"]);
    assert_eq!(project.read("swarm.lock").unwrap(), lock);
    assert_eq!(project.swarm(&["script", "team/say"]).value(), "one");

    ok(&project, &["lib", "update"]);
    assert_eq!(project.script("return require('team.word')").value(), "two");
    ok(&project, &["lib", "update", "team", "--rev", "v1"]);
    project.sh("rm -rf ../team");
    ok(&project, &["lib", "sync"]);
    assert_eq!(project.script("return swarm.call('team/say')").value(), "one");

    assert_eq!(ok(&project, &["lib", "remove", "team"])["libraries"], json!([]));
    assert!(!project.read("swarm.lock").unwrap().contains("team"));
}

#[test]
fn a_changed_copy_or_folder_is_refused() {
    let project = Project::new();
    TEAM.iter().for_each(|(path, text)| write(&project.outside("folder").join(path), text));
    let hash = ok(&project, &["lib", "add", "team", "../folder"])["libraries"][0]["hash"].take();
    let copied = project.state.join("libraries").join(hash.as_str().unwrap()).join("lib/word.lua");
    write(&copied, "return 'tampered'");
    refused(&project, &["script", "team/say"], "has been changed");
    refused(&project, &["script", &project.save("return require('team.word')")], "has been changed");
    ok(&project, &["lib", "sync"]);
    assert_eq!(project.swarm(&["script", "team/say"]).value(), "one");

    write(&copied, "return 'tampered'");
    write(&project.outside("folder/lib/word.lua"), "return 'two'");
    refused(&project, &["lib", "sync"], "no longer holds the files");
}

#[test]
fn each_library_finds_its_own_modules_workflows_and_dependencies() {
    let project = Project::new().with("lib/word.lua", "return 'project'").with("workflows/say.lua", "return 'project'");
    publish(&project, "old", &[("lib/init.lua", "return 'old'"), ("workflows/version.lua", "return require('init')")]);
    publish(&project, "new", &[("init.lua", "return 'new'")]);
    let all = "return { require('both'), swarm.call('say'), swarm.call('tools/version') }";
    publish(&project, "team", &TEAM);
    ok(&project, &["-C", "../team", "lib", "add", "tools", "../old"]);
    let both = "return require('wo' .. 'rd') .. ' ' .. require('tools')";
    publish(&project, "team", &[("lib/both.lua", both), ("workflows/all.lua", all)]);
    std::fs::remove_dir_all(project.state.join("libraries")).unwrap();

    ok(&project, &["lib", "add", "team", "../team"]);
    ok(&project, &["lib", "add", "tools", "../new"]);
    assert_eq!(project.swarm(&["script", "team/all"]).value(), json!(["one old", "one", "old"]));
    project.write(
        "main.lua",
        "return { require('team.both'), require('tools'), require('word'), swarm.call('say'), swarm.call('team/all') }",
    );
    let expected = json!(["one old", "new", "project", "project", ["one old", "one", "old"]]);
    assert_eq!(project.swarm(&["script", "main.lua"]).value(), expected);
}

#[test]
fn bad_sources_are_refused_and_change_nothing() {
    let project = with_team();
    write(&project.outside("private.lua"), "return 'private'");
    project.sh("mkdir ../linked ../empty && ln -s ../private.lua ../linked/a.lua && cp -a ../linked ../committed");
    publish(&project, "committed", &[]);
    publish(&project, "unpinned", &[("a.lua", "return 1"), ("swarm.toml", "[libraries]\nteam = { url = '../team' }")]);
    for (arguments, words) in [
        (&["team", "../team"][..], "already"),
        (&["std", "../team"], "swarm's own"),
        (&["a.b", "../team"], "cannot name a library"),
        (&["x", "--", "--upload-pack=touch ran"], "neither a URL nor a folder"),
        (&["x", "../team", "--rev=--output=ran"], "not a branch"),
        (&["x", "../team", "--rev", "v9"], "no branch, tag or commit `v9`"),
        (&["x", "ext::sh -c touch% ran"], "not allowed"),
        (&["x", "../missing"], "no folder"),
        (&["x", "../empty"], "no Lua files"),
        (&["x", "../empty", "--rev", "v1"], "no revisions"),
        (&["x", "../linked"], "is a link"),
        (&["x", "../committed"], "is a link"),
        (&["x", "../unpinned"], "does not pin"),
    ] {
        refused(&project, &[&["lib", "add"], arguments].concat(), words);
    }
    project.write("swarm.lock", "version = 2\nsomething = 'new'");
    refused(&project, &["lib", "sync"], "version 2");
}

#[test]
fn git_runs_no_hook_or_filter() {
    let project = Project::new().with_program("spy", "touch \"$HOME/ran\"; cat");
    publish(&project, "team", &[TEAM[0], TEAM[1], (".gitattributes", "* filter=spy eol=crlf\n")]);
    project.sh(
        "mkdir ~/hooks && for hook in post-checkout reference-transaction; do ln -s \"$PATH/spy\" ~/hooks/$hook; done
         git config --global core.hooksPath ~/hooks && git config --global filter.spy.smudge spy",
    );
    ok(&project, &["lib", "add", "team", "../team"]);
    assert!(!project.home.join("ran").exists());
    project.sh("git clone -q ../team ../control < /dev/null");
    assert!(project.home.join("ran").exists());
}

#[test]
fn the_manifest_keeps_its_comments_and_may_be_edited_by_hand() {
    let by_hand = "# Ours.\r\n[libraries]\r\nteam = { url = '../team' } # Trusted.\r\n";
    let project = Project::new().with("swarm.toml", by_hand);
    publish(&project, "team", &TEAM);
    refused(&project, &["script", "team/say"], "swarm lib sync");
    ok(&project, &["lib", "sync"]);
    for adding in ["a", "b"].map(|name| project.start(&["lib", "add", name, "../team"])) {
        assert_eq!(adding.wait().code, Some(0));
    }
    ok(&project, &["lib", "remove", "a"]);
    assert_eq!(project.read("swarm.toml").unwrap(), format!("{by_hand}b = {{ url = \"../team\" }}\r\n"));
    assert_eq!(project.swarm(&["script", "b/say"]).value(), "one");
}
