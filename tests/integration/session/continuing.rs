use serde_json::json;

use crate::support::Project;

#[test]
fn a_conversation_goes_to_another_pool_and_back_with_every_turn() {
    let project = Project::new().with_historian("a", "tool true oops; say from-a").with_historian("b", "say from-b");
    let script = "local first = swarm.agent('one', { pool = 'a' })
        swarm.agent('aside', { pool = 'b', session = first.session })
        local second = swarm.agent('two', { pool = 'b', session = first.session })
        swarm.agent('three', { pool = 'a', session = swarm.agent('stay', { session = second.session }).session })";
    project.script(script).value();
    let first = ["user:one", "tool_call:", "tool_result:oops", "assistant:from-a"];
    assert_eq!(
        project.last_request("a"),
        [&first[..], &["user:two", "assistant:from-b", "user:stay", "assistant:from-b", "user:three"]].concat()
    );
    assert!(project.sh("cat ~/.a/last-request").contains("\"failed\":true"));
    let passages: Vec<_> = project
        .effects()
        .iter()
        .map(|effect| effect["receipt"]["answer"]["agent"]["attempts"][0]["history"]["passage"].clone())
        .collect();
    assert_eq!(json!(passages), json!([null, "written", "written", "forked", "written"]));
}

#[test]
fn a_conversation_that_cannot_be_written_is_retold() {
    let project = Project::new().with_historian("a", "say from-a").with_historian("b", "say from-b");
    project.sh("sed -i 's/local lines = {}/error(\"no room\")/' \"$SWARM_HOME\"/connectors/codecs/b.lua");
    let ran =
        project.script("swarm.agent('two', { pool = 'b', session = swarm.agent('one', { pool = 'a' }).session })");
    assert!(ran.expect("finished").stderr.contains("no room"));
    assert_eq!(project.last_request("b"), ["user:Our conversation so "]);
    assert!(project.sh("cat ~/.b/last-request").contains("from-a"));
}

#[test]
fn a_turn_is_recorded_whole_whatever_other_messages_hold_its_prompt() {
    let turn = r#"tool true oops; echo '{"type":"user","text":"go"}' >> $log; say fine"#;
    // Like a CLI whose fork keeps only what followed a compaction.
    let forgetful = format!("[ $1 = /dev/null ] || sed -i 1,4d $log; {turn}");
    let project = Project::new().with_historian("a", turn).with_historian("b", &forgetful);
    let script = "local session
        for _, pool in ipairs { 'b', 'b', 'a', 'a' } do session = swarm.agent('go', { pool = pool, session = session }).session end
        return session";
    let events = project.session_events(project.script(script).value().as_str().unwrap());
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["user", "tool_call", "tool_result", "user", "assistant"].repeat(4));
}

#[test]
fn only_proven_divergence_stops_a_conversation() {
    let script = "local first = swarm.agent('one') swarm.ask('?') swarm.agent('two', { session = first.session })";
    for (edit, diverges) in [
        ("rm $file", false),
        ("sed -i 2d $file", false),
        ("cat ~/.a/last-request >> $file", false),
        ("sed -i s/one/other/ $file", true),
    ] {
        let project = Project::new().with_historian("a", "say fine");
        let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
        project.sh(&format!("file={}; {edit}", project.histories("a")[0].display()));
        project.swarm(&["answer", "last", &wait, "go"]);
        if diverges {
            project.resume(&[]).expect("failed").error("conflict", "no longer begins");
        } else {
            project.resume(&[]).value();
            assert_eq!(project.last_request("a"), ["user:one", "assistant:fine", "user:two"], "{edit}");
        }
    }
}
