//! Whether an agent's text is an answer at all. Passing says nothing about whether it is right.

mod json;

use std::sync::LazyLock;

pub use json::structured;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::{Setback, Signatures};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NonAnswer {
    Empty,
    Announcement,
    ProviderError(Option<Setback>),
}

impl NonAnswer {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "gave an empty answer",
            Self::Announcement => "only said what it was going to do",
            Self::ProviderError(_) => "answered with a provider's error",
        }
    }
}

/// Anything longer has something to say, unless it is one error with its JSON body.
const SHORT: usize = 600;

/// `lua/answers.toml` says what each list is for.
#[derive(Deserialize)]
struct Phrases {
    errors: Vec<String>,
    placeholders: Vec<String>,
    intentions: Vec<String>,
    work: Vec<String>,
    findings: Vec<String>,
    stalling: Vec<String>,
    filler: Vec<String>,
}

static PHRASES: LazyLock<Phrases> =
    LazyLock::new(|| toml::from_str(include_str!("../../../lua/answers.toml")).expect("it is part of the binary"));

/// `worked` says that the agent changed files, which makes a bare announcement harmless.
pub fn non_answer(text: &str, worked: bool, signatures: &Signatures) -> Option<NonAnswer> {
    let text = text.trim();
    if text.chars().all(|c| c.is_whitespace() || c.is_control() || c == '\u{200b}' || c == '\u{feff}') {
        return Some(NonAnswer::Empty);
    }
    let (short, text) = (text.len() <= SHORT, text.replace('’', "'"));
    let lower = text.to_lowercase();
    if PHRASES.placeholders.contains(&lower) {
        return Some(NonAnswer::Empty);
    }
    // A CLI with events reports most errors through them, so the doubt goes to a writer that it says has finished.
    let trusted = worked && !signatures.without_events;
    let may_be_one_error = short || text.trim_end_matches(']').ends_with('}');
    let whole = Some(text.as_str()).filter(|text| may_be_one_error && is_provider_error(text, signatures, trusted));
    let last_line = || {
        let line = text.lines().next_back().filter(|line| signatures.without_events && line.len() <= SHORT);
        line.filter(|line| is_message(line, &[], signatures, trusted))
    };
    if let Some(error) = whole.or_else(last_line) {
        return Some(NonAnswer::ProviderError(signatures.find(error)));
    }
    (short && !worked && only_announces(&lower)).then_some(NonAnswer::Announcement)
}

fn is_provider_error(text: &str, signatures: &Signatures, trusted: bool) -> bool {
    if let Ok(body) = serde_json::from_str::<Value>(&text.to_lowercase()) {
        // Fields beside the error make it an answer that has an `error` field.
        let envelope = ["error", "type", "request_id"];
        return body.as_object().is_some_and(|body| body.keys().all(|key| envelope.contains(&key.as_str())))
            && body["error"]["message"].is_string()
            && ["type", "code", "status"].iter().any(|field| !body["error"][field].is_null());
    }
    let status_after = |label| {
        let rest = after(without_marks(text), label)?.trim_start_matches([' ', ':']);
        rest.split([' ', ':']).next()?.parse::<u16>().ok()
    };
    // A second paragraph is the agent's comment on the error.
    !text.contains("\n\n")
        && (matches!(status_after("error:"), Some(401 | 403 | 429 | 500 | 502..=504 | 529))
            || is_message(text, &PHRASES.errors, signatures, trusted))
}

/// Whether it is an error message that begins with one of the `common` phrases, or one of the connector's.
fn is_message(text: &str, common: &[String], signatures: &Signatures, trusted: bool) -> bool {
    let bare = without_marks(text);
    let labelled = after(bare, "error:").map(str::trim_start);
    let begins = |phrase: &String| {
        after(labelled.unwrap_or(bare), phrase)
            .is_some_and(|rest| labelled.is_some() || goes_on_as_message(rest, trusted, phrase == "error code"))
    };
    let begins_own = |start: &String| {
        let rest = after(text, start).or_else(|| after(bare, start));
        rest.is_some_and(|rest| !trusted || start.ends_with(':') || !rest.starts_with(char::is_lowercase))
    };
    common.iter().chain(signatures.all()).any(begins)
        || (labelled.is_some() && signatures.find(text).is_some())
        || signatures.error.iter().any(begins_own)
}

/// After its phrase, a message goes on with punctuation or a status code; a sentence about one goes on with a word.
fn goes_on_as_message(rest: &str, trusted: bool, needs_status: bool) -> bool {
    let number = rest.trim_start_matches([' ', ':', '(']);
    let after_number = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_status = matches!(number[..number.len() - after_number.len()].parse(), Ok(400..=599u16));
    let has_colon = rest.starts_with(':');
    let is_sentence = rest.starts_with(char::is_alphanumeric)
        || rest.strip_prefix('-').unwrap_or(rest.trim_start()).starts_with(char::is_alphabetic)
        || (number != after_number
            && !has_colon
            && after_number.trim_start_matches([')', ' ']).starts_with(char::is_lowercase));
    let stands_alone = rest.trim_start().chars().next().is_none_or(|next| ".!·]{".contains(next));
    !is_sentence && (has_status || (!needs_status && (stands_alone || !trusted)))
}

fn without_marks(text: &str) -> &str {
    text.trim_start_matches(['[', '⚠', '✕', '✗', ' '])
}

/// What follows `start`, which may be in any case.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let end = text.char_indices().nth(start.chars().count()).map_or(text.len(), |(at, _)| at);
    (text[..end].to_lowercase() == start.to_lowercase()).then(|| &text[end..])
}

fn only_announces(text: &str) -> bool {
    let ends = [". ", "! ", ": ", "… ", "\n", " — "];
    let broken = ends.iter().fold(text.to_owned(), |text, end| text.replace(end, "\n"));
    let sentences: Vec<&str> = broken.lines().map(without_filler).filter(|sentence| !sentence.is_empty()).collect();
    let announces = |sentence: &&str| {
        let after = |start: &str| Some(without_filler(sentence.strip_prefix(start)?.strip_prefix(' ')?));
        let under_way = |rest: &&str| {
            (*rest == "on it" || rest.split(' ').next().is_some_and(|word| word.ends_with("ing")))
                && !PHRASES.findings.iter().any(|finding| rest.starts_with(finding))
        };
        let intended = PHRASES.intentions.iter().filter_map(|start| after(start));
        let mut plans = intended.chain(["i'm", "i am"].into_iter().filter_map(after).filter(under_way));
        PHRASES.stalling.iter().any(|phrase| phrase == sentence.trim_end_matches(" now"))
            || plans.any(|plan| PHRASES.work.iter().any(|verb| plan.starts_with(verb)))
    };
    !sentences.is_empty() && sentences.iter().all(announces)
}

fn without_filler(mut sentence: &str) -> &str {
    loop {
        sentence = sentence.trim_matches([' ', ',', '.', '!', ':', '…']);
        let after = |word| sentence.strip_prefix(word).filter(|rest| !rest.starts_with(char::is_alphanumeric));
        match PHRASES.filler.iter().find_map(after) {
            Some(rest) => sentence = rest,
            None => return sentence,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(text: &str) -> Option<NonAnswer> {
        non_answer(text, false, &Signatures { quota: vec!["Plan exhausted".into()], ..Signatures::default() })
    }

    /// These samples and their classes are model-labelled.
    #[test]
    fn answers_pass_even_when_short_or_about_errors() {
        for text in [
            "4",
            "No.",
            "OK",
            "Done.",
            "[]",
            "?",
            "429",
            "429 Too Many Requests",
            "Internal Server Error",
            "Let me check: 4",
            "I'll go with option B.",
            "I will not delete the tests, because they are right.",
            "Let me know if you want the other file changed too.",
            "I'm not sure; the log does not say.",
            "I'll read it. The bug is on line 12 of parse.rs.",
            "Rate limit exceeded errors come from the retry loop in client.rs, which never backs off.",
            "The client fails with \"API Error: 429\" because it ignores Retry-After.",
            "Error: cannot find module 'left-pad' is what npm prints; add it to package.json.",
            "TypeError: x is undefined\n\nThat is thrown at app.js:4, where x is read before it is set.",
            "API Error: 500\n\nThis is the line in your log; the upstream was down at that time.",
            "Overloaded functions are resolved at compile time.",
            "Not logged in users see the landing page.",
            "Plan exhausted is the message to show when credits run out.",
            "{\"error\": null, \"answer\": 4}",
            "{\"error\": \"off by one\", \"line\": 3}",
            "Error: 404 lines are too long",
            "答案是四。",
            "I'm seeing a deadlock between the two locks in pool.rs.",
            "I'm getting three failures, all in parse.rs.",
            "I am ready.",
            "I understand.",
            "{\"ok\": false, \"error\": {\"code\": \"E0308\", \"message\": \"mismatched types\"}}",
        ] {
            assert_eq!(judge(text), None, "{text}");
        }
    }

    #[test]
    fn non_answers_are_told_apart() {
        for text in ["", " \n\t", "\u{200b}", "(no content)"] {
            assert_eq!(judge(text), Some(NonAnswer::Empty), "{text:?}");
        }
        for text in [
            "I'll start by reading the failing test.",
            "I’ll look into it.",
            "Sure! Let me take a look at the repository structure.",
            "Okay, I'm going to investigate the parser. Then I'll fix the bug.",
            "Let me check the files:",
            "First, I need to understand the code base...",
            "I'm now analyzing the project.",
            "Working on it...",
            "Looking into it now...",
            "I'm on it.",
            "Okay, I understand. I will now read src/main.rs and then make the change.",
            "I will now run the tests and report back.",
            "I'd be happy to help with that! Let me search for the function.",
        ] {
            assert_eq!(judge(text), Some(NonAnswer::Announcement), "{text}");
            assert_eq!(non_answer(text, true, &Signatures::default()), None, "{text}");
        }
        for text in [
            "API Error: 529 {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}",
            "API Error: Request rejected (429) · rate_limit_error",
            "[API Error: got status: UNAVAILABLE]",
            "Error: 429 Too Many Requests",
            "Error: rate limit exceeded for this organization",
            "Error code: 401 - invalid x-api-key",
            "Rate limit exceeded. Please try again later.",
            "You’ve hit your usage limit. Try again at 8:54 AM.",
            "Invalid API key · Please run /login",
            "Credit balance is too low",
            "Request timed out.",
            "You've reached your usage limit. Your limit resets at 3pm (UTC).",
            "upstream connect error or disconnect/reset before headers. reset reason: connection termination",
            &format!("API Error: 400 {{\"error\":{{\"message\":\"{}\"}}}}", "a long reason ".repeat(60)),
            "{\"error\":{\"message\":\"The server had an error\",\"type\":\"server_error\"}}",
        ] {
            assert_eq!(judge(text), Some(NonAnswer::ProviderError(None)), "{text}");
        }
        assert_eq!(judge("Plan exhausted."), Some(NonAnswer::ProviderError(Some(Setback::Quota))));
    }

    fn signatures(without_events: bool) -> Signatures {
        let (auth, quota) = (vec!["not logged in".into()], vec!["usage limit reached".into()]);
        let error = vec!["API Error:".into(), "[API Error:".into(), "unexpected status ".into()];
        Signatures { auth, quota, error, without_events, ..Signatures::default() }
    }

    #[test]
    fn a_writer_may_report_on_errors() {
        for text in [
            "Error code 42 is now returned for an empty file, as you asked.",
            "Error code 42: returned for an empty file.",
            "Error code 429 is now retried.",
            "Rate limit exceeded (429) responses are now retried with backoff.",
            "API error-handling is in one place now.",
        ] {
            for (worked, without_events) in [(true, true), (true, false), (false, true), (false, false)] {
                assert_eq!(non_answer(text, worked, &signatures(without_events)), None, "{text}");
            }
        }
        for text in [
            "Not logged in: the page now redirects to /login.",
            "Request failed, timed out and cancelled are now three states.",
            "Unexpected status codes are now retried.",
        ] {
            assert_eq!(non_answer(text, true, &signatures(false)), None, "{text}");
        }
    }

    #[test]
    fn an_error_after_some_work_is_still_an_error() {
        for (text, setback) in [
            ("Not logged in · Please run /login", Some(Setback::Auth)),
            ("Usage limit reached. Try again at 5pm.", Some(Setback::Quota)),
            ("API Error: Request rejected (429)", None),
            ("[API Error: got status: UNAVAILABLE]", None),
            ("unexpected status 502 Bad Gateway: upstream", None),
            ("Error code: 400 - bad request", None),
            ("Error code 503 Service Unavailable", None),
            ("Rate limit exceeded (429)", None),
        ] {
            for without_events in [true, false] {
                let found = non_answer(text, true, &signatures(without_events));
                assert_eq!(found, Some(NonAnswer::ProviderError(setback)), "{text}");
            }
        }
    }

    #[test]
    fn without_events_the_last_line_may_be_the_error() {
        let after_work = |line: &str| format!("{}{line}\n", "Users who are not logged in come first.\n\n".repeat(30));
        let spent = after_work("Usage limit reached: try again at 5pm.");
        assert_eq!(non_answer(&spent, true, &signatures(true)), Some(NonAnswer::ProviderError(Some(Setback::Quota))));
        assert_eq!(non_answer(&spent, true, &signatures(false)), None);
        let broken = after_work("API Error: 500");
        assert_eq!(non_answer(&broken, false, &signatures(true)), Some(NonAnswer::ProviderError(None)));
        for line in ["Usage limit reached is now shown in red.", "Request timed out."] {
            assert_eq!(non_answer(&after_work(line), true, &signatures(true)), None, "{line}");
        }
    }
}
