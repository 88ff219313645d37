//! The results of `swarm test`, as text, JSON and JUnit XML.

use askama::Template;
use console::style;
use serde_json::{Value, json};

use super::{inert, one_line, print_json, print_styled};
use crate::authoring::testing::Tested;

fn failed(tests: &[Tested]) -> usize {
    tests.iter().filter(|test| test.error.is_some()).count()
}

fn title(test: &Tested) -> String {
    one_line(&format!("{}: {}", test.file, test.name))
}

pub fn line(test: &Tested) -> String {
    let mark = if test.error.is_some() { style("FAIL").red().bold() } else { style("ok  ").green() };
    format!("{mark} {} {}\n", title(test), style(format!("({:.2}s)", test.seconds)).dim())
}

/// Each failure in full, and the count.
fn closing(tests: &[Tested]) -> String {
    if tests.is_empty() {
        return "No test was found. Tests are in files named `*_test.lua`, and `--filter` looks at their files and names.\n"
            .into();
    }
    let mut text = String::new();
    for (test, error) in tests.iter().filter_map(|test| Some((test, test.error.as_ref()?))) {
        text += &format!("\n{}\n", style(title(test)).red().bold());
        text.extend(inert(&format!("{error}\n{}", test.output)).lines().map(|line| format!("  {line}\n")));
    }
    text + &format!("\n{} passed, {} failed\n", tests.len() - failed(tests), failed(tests))
}

/// To find no test is no success.
fn all_passed(tests: &[Tested]) -> bool {
    !tests.is_empty() && failed(tests) == 0
}

pub fn document(tests: &[Tested]) -> Value {
    json!({ "ok": all_passed(tests), "passed": tests.len() - failed(tests), "failed": failed(tests), "tests": tests })
}

/// Shows how the tests went, and gives the exit code.
pub fn conclude(tests: &[Tested], json: bool) -> u8 {
    match json {
        true => print_json(&document(tests)),
        false => print_styled(&closing(tests)),
    }
    u8::from(!all_passed(tests))
}

/// Fit for both attributes and content. XML has no way to write most control characters.
fn xml(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\n' | '\t' => format!("&#{};", c as u32),
        '\u{fffe}' | '\u{ffff}' => c.escape_default().to_string(),
        _ => c.into(),
    };
    inert(text).chars().map(escape).collect()
}

fn seconds(tests: &[Tested]) -> f64 {
    tests.iter().fold(0.0, |sum, test| sum + test.seconds)
}

#[derive(Template)]
#[template(path = "junit.xml", config = "assets/templates/askama.toml", whitespace = "preserve", escape = "none")]
struct Junit<'a> {
    tests: &'a [Tested],
    files: Vec<&'a [Tested]>,
}

pub fn junit(tests: &[Tested]) -> String {
    Junit { tests, files: tests.chunk_by(|a, b| a.file == b.file).collect() }.to_string() + "\n"
}
