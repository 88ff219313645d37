//! Finding tests, and reporting on them.

use serde_json::json;

use crate::support::Project;

fn with_tests(lua: &str) -> Project {
    Project::new().with("flows/a_test.lua", format!("local test = require('swarm.test')\n{lua}"))
}

#[test]
fn each_failure_is_given_at_its_line() {
    let project = with_tests(
        r#"test.case("passes", function() test.equal(test.run("one.lua").value, require("expected")) end)
        test.case("unequal", function() test.equal({ a = { 1, 2 } }, { a = { 1, 3 } }, "pair") end)
        test.case("assert", function() assert(false) end)
        test.case("error", function() error("raised") end)
        test.case("no reply", function() test.script("swarm.agent('Unforeseen.', { try = true })") end)
        test.case("in a stub", function() test.script("swarm.agent('Go.', { try = true })", { agent = function()
          test.contains("abc", "x") end }) end)
        test.case("option", function() test.run("one.lua", { file = {} }) end)
        test.case("outside", function() test.run("one.lua", { files = { ["../x"] = "" } }) end)
        test.case("no workflow", function() test.run("two.lua") end)"#,
    );
    let ran = project.with("flows/one.lua", "return 1").with("flows/expected.lua", "return 1").swarm(&["test"]);
    assert_eq!((ran.code, &ran.report["passed"], &ran.report["failed"]), (Some(1), &json!(1), &json!(8)), "{ran:?}");
    let expected = [
        (3, r#"pair: expected 3, got 2 at ["a"][2]"#),
        (4, "assertion failed"),
        (5, "raised"),
        (6, "`agent` has no reply to call 1: Unforeseen."),
        (8, r#"expected to find "x" in "abc""#),
        (9, "a test's run has no option `file`; did you mean `files`?"),
        (10, "`../x` leaves the workspace"),
        (11, "cannot read"),
    ];
    for (test, (line, words)) in ran.report["tests"].as_array().unwrap()[1..].iter().zip(expected) {
        let error = &test["error"];
        assert_eq!((&error["file"], &error["line"]), (&json!("flows/a_test.lua"), &json!(line)), "{test}");
        assert!(error["message"].as_str().unwrap().starts_with(words), "{test}");
    }
}

#[test]
fn tests_are_picked_by_path_and_filter_and_none_is_a_failure() {
    let project = with_tests("test.case('red', function() end) test.case('green', function() end)")
        .with("broken_test.lua", "local = 1")
        .with("empty_test.lua", "local x = 1")
        .with("build/old_test.lua", "error('ignored')")
        .with(".gitignore", "build/");
    for (arguments, code, ending) in [
        (&["test"][..], 1, "2 passed, 2 failed\n"),
        (&["test", "flows", "./flows/a_test.lua"], 0, "2 passed, 0 failed\n"),
        (&["test", "flows", "--filter", "green"], 0, "1 passed, 0 failed\n"),
        (&["test", "flows", "--filter", "blue"], 1, "files and names.\n"),
        (&["test", "flow"], 2, ""),
    ] {
        let ran = project.plain(arguments);
        assert!(ran.code == Some(code) && ran.stdout.ends_with(ending), "{arguments:?}: {ran:?}");
    }
}

/// | A test's `--timeout` | 5 minutes |
#[test]
fn a_test_that_never_ends_is_stopped_and_the_next_one_runs() {
    let project = with_tests(
        "test.case('loop', function() while true do end end)
        test.case('run', function() test.script('swarm.exec({ \"sleep\", \"600\" })') end)
        test.case('next', function() end)",
    );
    assert!(project.plain(&["test", "--help"]).stdout.contains("[default: 5m]"));
    let ran = project.capped(&["test", "--timeout", "1s"]);
    let kinds: Vec<_> =
        ran.report["tests"].as_array().unwrap().iter().map(|test| test["error"]["kind"].as_str()).collect();
    assert_eq!(kinds, [Some("timeout"), Some("timeout"), None]);
}

#[test]
fn text_stays_text_in_junit_and_on_the_terminal() {
    let project = with_tests(r#"test.case("<a \"b\">&", function() print("\27[2J") error("]]>\0\n</failure>") end)"#);
    let ran = project.plain(&["test", "--junit", "out/results.xml"]);
    assert!(!ran.stdout.contains(['\x1b', '\0']), "{ran:?}");
    let xml = project.read("out/results.xml").unwrap();
    assert!(xml.contains(r#"<testsuites tests="1" failures="1""#), "{xml}");
    assert!(xml.contains(r#"name="&#60;a &#34;b&#34;&#62;&#38;""#), "{xml}");
    assert!(xml.contains(r#"message="]]&#62;\u{0}&#10;&#60;/failure&#62;""#), "{xml}");
}

#[test]
fn a_refused_run_or_an_undefined_name_does_not_pass_unnoticed() {
    let project = with_tests(
        r#"test.case("unread", function()
          test.equal(test.script("syntax error here").changed, {}) end)
        test.case("misspelt", function() test.equal(nosuch, nil) end)
        test.case("status", function() test.equal(test.script("syntax error here").status, "refused") end)
        test.case("error", function() test.equal(test.script("syntax error here").error.line, 1) end)
        test.case("assigned", function() unset = nil test.equal(unset, nil) end)"#,
    );
    let ran = project.swarm(&["test"]);
    assert_eq!((ran.code, &ran.report["passed"]), (Some(1), &json!(3)), "{ran:?}");
    let expected = [(3, "the workflow was refused"), (4, "`nosuch` is not defined")];
    for (test, (line, words)) in ran.report["tests"].as_array().unwrap().iter().zip(expected) {
        assert_eq!(test["error"]["line"], line, "{test}");
        assert!(test["error"]["message"].as_str().unwrap().starts_with(words), "{test}");
    }
}

#[test]
fn an_earlier_junit_file_outlives_neither_a_refusal_nor_a_stuck_script() {
    let stuck =
        r#"test.case("stuck", function() test.script("swarm.now() return ('a'):rep(1e5):find('.-.-.-.-b')") end)"#;
    let project = with_tests(stuck).with("results.xml", "passed");
    assert_eq!(project.plain(&["test", "nowhere", "--junit", "results.xml"]).code, Some(2));
    assert_eq!(project.read("results.xml").unwrap(), "");
    assert_eq!(project.plain(&["test", "--junit", "results.xml"]).code, Some(1));
    let xml = project.read("results.xml").unwrap();
    assert!(xml.contains(r#"<testsuites tests="1" failures="1""#) && xml.contains("(the script)"), "{xml}");
}
