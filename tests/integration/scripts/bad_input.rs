//! Mistakes in a script get its file, its line and something to try.

use serde_json::json;

use super::{assert_errors, assert_run_time_errors, has_error};
use crate::support::{Project, write};

#[test]
fn a_syntax_error_is_refused_with_a_hint() {
    let cases = [
        ("local x = = 1", "script", "syntax error"),
        ("if 1 != 2 then end", "script", "`~=`"),
        ("if true && true then end", "script", "`and`"),
        ("print(“hi”)", "script", "plain quotes"),
        ("print('hi)", "script", "[[ ]]"),
    ];
    assert_errors(&Project::new(), "refused", &cases);
}

#[test]
fn a_wrong_call_names_its_line() {
    let cases = [
        ("swarm.exec({ 'true' }, { timout = 5 })", "invalid", "`timeout`"),
        ("return swarm.exec({ 'true' }, { timout = 5, try = true })", "invalid", "`timeout`"),
        ("swarm.exec({ 'true' }, { timeout = 'soon' })", "invalid", "not a duration"),
        ("swarm.exec({ 'true' }, { try = 'yes' })", "invalid", "true or false"),
        ("swarm.exec({ 'true' }, { env = 'A=1' })", "invalid", "names and values"),
        ("swarm.exec('git status')", "invalid", r#"{ "git", "status" }"#),
        ("swarm.exec { 'true', try = true }", "invalid", "a table of their own"),
        ("swarm.exec { 'echo', nil, 'x' }", "invalid", "item 2"),
        ("swarm.exec {}", "invalid", "program"),
        ("swarm.exce { 'true' }", "invalid", "`exec`"),
        ("swarm.fs.raed('a')", "invalid", "`read`"),
        ("swarm.agent()", "invalid", "not nil"),
        ("swarm.gate('tests')", "invalid", "no gate `tests`"),
        ("swarm.cas.get('abc')", "invalid", "not a ref"),
        ("swarm.sleep(-1)", "invalid", "not a duration"),
        ("swarm.phase()", "invalid", "title"),
        ("return swarm.map({ a = 1 }, print)", "invalid", "`swarm.parallel`"),
        ("swarm.map({ 1 }, print, { concurency = 2 })", "invalid", "`concurrency`"),
        ("swarm.map({ 1 }, print, { concurrency = 0 })", "invalid", "1 or more"),
        ("swarm.parallel { a = 1 }", "invalid", "branch `a`"),
        ("swarm.spawn(function() end)", "invalid", "a key and then a function"),
        ("swarm.semaphore(1).run(print)", "invalid", "colon"),
        ("return swarm.json.decode('{')", "invalid", "JSON"),
        ("require('absent')", "invalid", "`absent.lua` beside the script"),
        ("require('../up')", "invalid", "not a module name"),
    ];
    assert_run_time_errors(&Project::new(), &cases);
}

#[test]
fn an_error_of_lua_itself_names_its_line() {
    let cases = [
        ("_G.prnit('x')", "script", "`print`"),
        ("local t = nil; return t.x", "script", "attempt to index"),
        ("return ('x'):find()", "script", "to 'find'"),
        ("return ('x'):match('(')", "script", "unfinished capture"),
        ("return ('%d'):format('x')", "script", "to 'format'"),
        ("table.sort { 1, 'a' }", "script", "attempt to compare"),
        ("for _ in pairs(nil) do end", "script", "to 'pairs'"),
        ("error(swarm.json.null)", "script", "null"),
        ("error('not enough memory')", "script", "not enough memory"),
        ("coroutine.yield()", "script", "outside a coroutine"),
        ("('x'):gsub('.', function() swarm.now() end)", "invalid", "get the result first"),
    ];
    assert_errors(&Project::new(), "failed", &cases);
}

#[test]
fn a_missing_program_is_named() {
    let run = Project::new().script("\nreturn swarm.exec { 'no-such-program' }").expect("failed");
    assert!(has_error(&run, ("invalid", "`no-such-program` on PATH"), ("test.lua", 2)), "{run:?}");
}

#[test]
fn a_path_cannot_leave_the_workspace() {
    let project = Project::new();
    write(&project.outside("private/note"), "mine");
    project.sh("ln -s ../private link");
    let header = "swarm.workflow { allow = { write = { '**' } } }";
    let calls = [
        "swarm.fs.read('../private/note')",
        "swarm.fs.read('/etc/hostname')",
        "swarm.fs.read('link/note')",
        "swarm.fs.write('../private/note', 'x')",
        "swarm.fs.write('link/note', 'x')",
        "swarm.fs.remove('link/note')",
        "swarm.exec({ 'ls' }, { cwd = '..' })",
        "swarm.exec({ 'ls' }, { cwd = 'link' })",
    ];
    let scripts = calls.map(|call| format!("{header} {call}"));
    assert_run_time_errors(&project, &scripts.each_ref().map(|lua| (lua.as_str(), "denied", "")));
    assert_eq!(std::fs::read_to_string(project.outside("private/note")).unwrap(), "mine");
}

#[test]
fn the_line_is_the_innermost_one_of_the_script_or_its_modules() {
    let project = Project::new();
    write(&project.outside("scripts/lib/tool.lua"), "return function()\n\n  return swarm.exec { 'false' }\nend");
    write(&project.outside("scripts/broken.lua"), "\n\n\nlocal = 1");
    let cases = [
        ("return swarm.exec { 'false' }", "exit", "test.lua", 1),
        ("require('lib.tool')()", "exit", "lib/tool.lua", 3),
        ("require('bro' .. 'ken')", "script", "broken.lua", 4),
        ("swarm.map({ 1 }, function()\n  return swarm.exec { 'false' }\nend)", "exit", "test.lua", 2),
        ("swarm.map({ 1 }, function()\n\n  error { kind = 'mine', message = 'm' }\nend)", "mine", "test.lua", 3),
        ("swarm.map({ 1 }, require('lib.tool'))", "exit", "lib/tool.lua", 3),
        ("\nswarm.map({ { 'false' } }, function(argv) return swarm.exec(argv) end)", "exit", "test.lua", 2),
    ];
    for (lua, kind, file, line) in cases {
        let run = project.script(lua).expect("failed");
        assert!(has_error(&run, (kind, ""), (file, line)), "{lua}: {run:?}");
    }
}

#[test]
fn line_ends_a_byte_order_mark_and_a_shebang_change_nothing() {
    let project = Project::new();
    for (start, end) in [("", "\r\n"), ("\u{feff}", "\n"), ("#!/usr/bin/env swarm", "\n"), ("\u{feff}#!swarm", "\r\n")]
    {
        write(&project.outside("scripts/text.lua"), format!("{start}{end}return [[a{end}b]]"));
        assert_eq!(project.script(&format!("{start}{end}return (require 'text')")).value(), json!("a\nb"));
        assert_eq!(project.script(&format!("{start}{end}{end}error('x')")).report["error"]["line"], 3);
    }
}

#[test]
fn a_file_that_is_no_script_is_refused() {
    let project = Project::new().with("wide.lua", b"\xff\xfer\0e\0").with("compiled.lua", b"\x1bLuaT\0");
    project.swarm(&["script", "wide.lua"]).expect("refused").error("script", "UTF-8");
    project.swarm(&["script", "compiled.lua"]).expect("refused").error("script", "bytecode");
    project.swarm(&["script", "-"]).expect("refused").error("invalid", "`stdin` is empty");
    project.swarm(&["script", "absent.lua"]).expect("refused").error("invalid", "absent.lua");
}
