//! Whether an agent's text looks like an answer at all. Passing says nothing about whether it is right.

use std::{collections::HashMap, sync::LazyLock};

use regex_lite::Regex;
use serde_json::{Map, Value};

use crate::agent::{Setback, Signatures};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NonAnswer {
    Empty,
    Announcement,
    Error(Option<Setback>),
}

impl NonAnswer {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "gave an empty answer",
            Self::Announcement => "only said what it was going to do",
            Self::Error(_) => "answered with an error",
        }
    }
}

/// A longer text has something to say, and only this much of a line is looked at.
const SHORT: usize = 2000;

/// `lua/answers.toml` says what each is for.
fn pattern(name: &str) -> &'static Regex {
    static PATTERNS: LazyLock<HashMap<String, Regex>> = LazyLock::new(|| {
        let texts: HashMap<String, String> = toml::from_str(include_str!("../../lua/answers.toml")).expect("tested");
        texts.into_iter().map(|(name, text)| (name, Regex::new(&format!("(?x){text}")).expect("tested"))).collect()
    });
    &PATTERNS[name]
}

/// `worked` says that the agent changed files, which makes a bare announcement harmless.
pub fn non_answer(text: &str, worked: bool, signatures: &Signatures) -> Option<NonAnswer> {
    let text = text.trim().replace('’', "'").to_lowercase();
    let is_short = text.len() <= SHORT;
    if is_short && pattern("empty").is_match(&text) {
        return Some(NonAnswer::Empty);
    }
    // A second paragraph is the agent's comment on an error that it began with.
    let whole = Some(&*text).filter(|text| is_short && !text.contains("\n\n"));
    let body = Some(&text[text.rfind("\n{").unwrap_or(0)..]).filter(|end| is_error_body(end));
    let last_line = text.lines().rfind(|line| !pattern("trailer").is_match(line));
    if let Some(error) = [whole, body, last_line].into_iter().flatten().find(|part| is_error(part, signatures)) {
        return Some(NonAnswer::Error(signatures.find(error)));
    }
    (is_short && !worked && only_announces(&text)).then_some(NonAnswer::Announcement)
}

fn is_error(text: &str, signatures: &Signatures) -> bool {
    let first_line = text[..text.floor_char_boundary(SHORT)].lines().next().unwrap_or_default();
    let line = pattern("marks").replace(first_line, "");
    let after = |start: &String| line.strip_prefix(&*pattern("marks").replace(&start.to_lowercase(), ""));
    let common = pattern("phrase").find(&line).map(|phrase| &line[phrase.end()..]);
    let is_worded_so = pattern("error").is_match(&line)
        || signatures.error.iter().any(|start| after(start).is_some())
        || signatures.all().filter_map(after).chain(common).any(|rest| pattern("message").is_match(rest));
    is_error_body(text) || is_worded_so && !pattern("explanation").is_match(&line)
}

/// Other fields beside the error make it an answer that has an `error` field.
fn is_error_body(text: &str) -> bool {
    serde_json::from_str::<Map<String, Value>>(text).is_ok_and(|body| {
        body.get("error")
            .is_some_and(|error| error.is_object() || error.as_str().is_some_and(|it| !["", "none"].contains(&it)))
            && body.keys().all(|key| pattern("envelope").is_match(key))
    })
}

fn only_announces(text: &str) -> bool {
    let sentences = pattern("break").split(text).map(|sentence| pattern("filler").replace(sentence, ""));
    let sentences: Vec<_> = sentences.filter(|sentence| !sentence.is_empty()).collect();
    !sentences.is_empty()
        && sentences.iter().all(|it| pattern("announcement").is_match(it) && !pattern("statement").is_match(it))
}
