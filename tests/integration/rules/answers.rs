//! What counts as an answer. The samples and their classes are model-labelled.

use serde_json::json;
use swarm::{
    agent::{Setback, Signatures},
    verify::{NonAnswer, Schema, non_answer},
};

use super::names;

fn judge(text: &str, worked: bool) -> Option<NonAnswer> {
    let (auth, quota, error) = (names(&["Log in to Acme"]), names(&["Plan exhausted"]), names(&["[Acme fault "]));
    non_answer(text, worked, &Signatures { auth, quota, error, ..Signatures::default() })
}

const ANSWERS: &str = r#"4
No.
OK
Done.
[]
?
429
Let me check: 4
Let's add a mutex around the counter.
Let's make the cache a plain map.
I'll go with option B.
I will not delete the tests, because they are right.
Let me know if you want the other file changed too.
I'm not sure; the log does not say.
I'll read it. The bug is on line 12 of parse.rs.
I'm seeing a deadlock between the two locks in pool.rs.
I am ready.
I understand.
Rate limit exceeded errors come from the retry loop in client.rs, which never backs off.
Rate limit exceeded (429) responses are now retried with backoff.
The client fails with "API Error: 429" because it ignores Retry-After.
Error: cannot find module 'left-pad' is what npm prints; add it to package.json.
TypeError: x is undefined\n\nThat is thrown at app.js:4, where x is read before it is set.
API Error: 500\n\nThis is the line in your log; the upstream was down at that time.
The log ends with:\n```\nError: ECONNREFUSED 127.0.0.1:5432\n```
Overloaded functions are resolved at compile time.
Not logged in users see the landing page.
Not logged in: the page now redirects to /login.
Request failed, timed out and cancelled are now three states.
Plan exhausted is the message to show when credits run out.
Error code 42: returned for an empty file.
Error code 429 is now retried.
Error handling: all of it is in errors.rs.
API error-handling is in one place now.
ECONNREFUSED is retried three times.
Unauthorized requests get a 401.
Dead code: not found
{"error": null, "answer": 4}
{"error": "off by one", "line": 3}
{"ok": false, "error": {"code": "E0308", "message": "mismatched types"}}
I'll add that the cache is never cleared, which is the leak.
I need to see the config file before I can answer; it is not in the repository.
I will fix nothing, since the tests pass.
Let me summarize - the parser is fine and the lexer drops tabs.
Let's see, 2 + 2 is 4.
Let's check for nil before indexing.
Let's start the server after the migration, not before.
I'm running Python 3.11.
I'll make this short, the bug is in line 3.
Findings:\nWarning: unused import in a.py\nError: missing null check in parse() at line 40
The test fails with this output:\n\n    Error: expected 3, got 4
I fixed it. Before, running it gave:\n\n    sh: 1: acme: not found
error[E0308]: mismatched types. Change the return type to u32.
Passed: 10\nFailed: 0\nError: 0
Token expired: refresh() is never called, see auth.rs:10.
main.c: helper: not found
{"error": "none"}
{"error": {"code": "E1"}, "fix": "add a cast"}
{"message": "Add the parser"}
答案是四。"#;

const ANNOUNCEMENTS: &str = "I'll start by reading the failing test.
I’ll look into it.
Sure! Let me take a look at the repository structure.
Okay, I'm going to investigate the parser. Then I'll fix the bug.
Let me check the files:
Let's start with the logs.
First, I need to understand the code base...
I'm now analyzing the project.
Working on it...
Looking into it now...
I'm on it.
Reading the files now...
I will carefully review the code.
I'll use grep to find the callers.
Let me list the files.
Good. Now let me check the tests.
I'll read the parser, the lexer and the tests; then I'll report back.
Okay, I understand. I will now read src/main.rs and then make the change.
I'll trace the call in main.rs. After that, I'll also check the tests. I will then write it up.
I'd be happy to help with that! Let me search for the function.";

const ERRORS: &str = r#"API Error: 529 {"type":"error","error":{"type":"overloaded_error"}}
API Error: Request rejected (429) · rate_limit_error
[API Error: got status: UNAVAILABLE]
[Acme fault 17]
Error: 429 Too Many Requests
ERROR: the request was stopped by a filter
fatal: unable to reach the server
2026-03-04T05:06:07Z Error: no upstream
Error code: 401 - invalid x-api-key
401 Unauthorized
HTTP 503 Service Unavailable
Service unavailable (503): try later
Rate limit exceeded. Please try again later.
You’ve hit your usage limit. Try again at 8:54 AM.
Invalid API key · Please run /login
Authentication failed: the token was revoked
Unauthorized: sign in first
Credit balance is too low
Request timed out.
fetch failed
getaddrinfo ENOTFOUND models.example.com
connect ECONNREFUSED 127.0.0.1:11434
curl: (7) Failed to connect
Traceback (most recent call last):\n  File "a.py", line 1\nhttpx.ConnectError: refused
sh: 1: acme: not found
bash: line 3: acme: command not found
zsh: command not found: acme
/usr/bin/env: 'node': No such file or directory
spawn acme ENOENT
upstream connect error or disconnect/reset before headers. reset reason: connection termination
error sending request for url (https://api.example.com/v1/responses)
stream disconnected before completion: error sending request
unexpected status 401 Unauthorized: Missing bearer
exceeded retry limit, last status: 500 Internal Server Error
Acme AI usage limit reached|1750000000
5-hour limit reached ∙ resets 3pm
OAuth token has expired. Please obtain a new token.
Unable to connect to API (ECONNRESET)
No API key found. Set ACME_API_KEY.
ACME_API_KEY is not set
TypeError: fetch failed
openai.BadRequestError: Error code: 400 - x
ModuleNotFoundError: No module named 'acme'
dial tcp 127.0.0.1:11434: connect: connection refused
[ERROR] provider unavailable
acme: error: authentication failed
Error 503: Service Unavailable
Request failed with status code 429
Rate limit reached for acme-4 in organization org-1 on tokens per min.
The model `acme-2` does not exist or you do not have access to it.
<html><head><title>502 Bad Gateway</title></head></html>
Looking at the code.\n\nError: socket hang up\n    at reset (node:internal/errors:1:1)\n\nNode.js v22.1.0
I read the file.\n{\n  "error": {\n    "code": 500\n  }\n}
[{"error":{"code":429,"message":"Resource exhausted"}}]
{"type":"error","message":"overloaded"}
{"detail":"Unauthorized"}
{"error":"no capacity"}
{"error":{"message":"The server had an error","type":"server_error"}}
{\n  "error": {\n    "code": 500\n  }\n}"#;

fn samples(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| line.replace("\\n", "\n"))
}

#[test]
fn answers_pass_even_when_short_or_about_errors() {
    let refused: Vec<_> = samples(ANSWERS).filter(|text| judge(text, false).is_some()).collect();
    assert_eq!(refused, [""; 0]);
}

#[test]
fn an_announcement_is_no_answer_unless_files_have_changed() {
    let is_wrong = |text: &String| judge(text, false) != Some(NonAnswer::Announcement) || judge(text, true).is_some();
    assert_eq!(samples(ANNOUNCEMENTS).filter(is_wrong).collect::<Vec<_>>(), [""; 0]);
    for text in ["", " \n\t", "\u{200b}", "(no content)"] {
        assert_eq!(judge(text, true), Some(NonAnswer::Empty), "{text:?}");
    }
}

#[test]
fn an_error_is_no_answer_alone_or_as_the_last_line() {
    let work = "Users who are not logged in come first.\n\n".repeat(100);
    let lines = samples(ERRORS).filter(|text| !text.contains('\n')).map(|line| format!("{work}{line}\n"));
    let taken = samples(ERRORS).chain(lines).filter(|text| judge(text, true) != Some(NonAnswer::Error(None)));
    assert_eq!(taken.map(|text| text.replace(&work, "…")).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(
        judge(&format!("{work}Plan exhausted: try at 5pm."), true),
        Some(NonAnswer::Error(Some(Setback::Quota)))
    );
    assert_eq!(judge("Error: please log in to Acme", true), Some(NonAnswer::Error(Some(Setback::Auth))));
}

#[test]
fn json_is_taken_only_where_it_is_the_answer() {
    let any = Schema::new(json!({})).unwrap();
    for (text, value, is_alone) in [
        (" {\"ok\":false}\n", json!({"ok": false}), true),
        ("```json {\"ok\":false} ```", json!({"ok": false}), true),
        ("\n```\n42\n```\n", json!(42), true),
        ("See [1], and `fn f() {}`:\r\n```JSON\r\n{\r\n\"ok\":false}\r\n```\r\n", json!({"ok": false}), false),
        ("[info] reading\n```sh\nls\n```\n[\n  {\"fix\": \"```a```\"}\n]", json!([{"fix": "```a```"}]), false),
        ("Both cfg[\"a\"]['b'] and f()[\"c\"] are safe.\n{\"ok\":true}", json!({"ok": true}), false),
    ] {
        assert_eq!(any.read_json(text, true).ok(), is_alone.then(|| value.clone()), "{text}");
        assert_eq!(any.read_json(text, false), Ok(value), "{text}");
    }
    for text in [
        "fine",
        "{\"ok\":true",
        "It asked for {\"ok\":true}, but I say {\"ok\":false}",
        "The stub returns ```json {\"ok\":true} ``` so it is faked. My verdict: {\"ok\":false}",
        "The stub returns\n```json\n{\"ok\":true}\n```\nso I reject this.",
        "No: the stub always returns {\"ok\":true}.",
        "My verdict: {\"ok\":false}. The stub returns:\n```json\n{\"ok\":true}\n```",
        "I found one serious bug: parse() takes a string[] and never checks its length.",
        "[\n{\"ok\":false},\n{\"ok\":true}",
        "[\n[1],\n[2]",
    ] {
        assert!(any.read_json(text, false).is_err(), "{text}");
    }
    for twice in [r#"{"ok":false,"ok":true}"#, r#"{"concerns":[{"blocking":true,"blocking":false}]}"#] {
        assert_eq!(any.read_json(twice, true), Err("it gives a field twice".into()));
    }
    assert_eq!(any.read_json(r#"{"a":"\"\u0022"}"#, true), Ok(json!({"a": "\"\""})));
    assert!(Schema::new(json!({"required": ["ok"]})).unwrap().read_json("{}", false).is_err());
}
