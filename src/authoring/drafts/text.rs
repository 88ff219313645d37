//! A draft's text: a header, then steps that each begin with `-- step: NAME`. An edit changes only what it must.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::header::allow_write;
use crate::{
    authoring::tokens::{self, Token, draft_tokens},
    lua::{NAME_RULE, compile, is_name, library::with_endings_of},
    model::{
        Bytes, Globs,
        lua_text::{is_identifier, quote, quote_list},
        suggest,
    },
};

/// Where generated steps keep their results.
const RESULTS: &str = "local steps = {}";

pub enum Action {
    Lua(String),
    Prompt(Bytes),
    Command(Vec<Bytes>),
}

pub struct Step {
    pub name: String,
    pub action: Action,
    pub write: Vec<String>,
    pub phase: Option<String>,
}

impl Step {
    fn code(&self) -> Result<String> {
        let (name, label) = (&self.name, quote(&self.name));
        let result = if is_identifier(name) { format!("steps.{name}") } else { format!("steps[{label}]") };
        let write =
            if self.write.is_empty() { String::new() } else { format!(", write = {}", quote_list(&self.write)) };
        let call = |function: &str, subject: String, output: &str| {
            format!("{result} = swarm.{function}({subject}, {{ label = {label}{write} }})\nprint({result}.{output})")
        };
        let code = match &self.action {
            // Lua would take a leading parenthesis for a call of what the step before ended with.
            Action::Lua(code) if code.trim_start().starts_with('(') => format!(";{}", code.trim()),
            Action::Lua(code) => code.trim().into(),
            Action::Prompt(prompt) if prompt.0.trim_ascii().is_empty() => String::new(),
            Action::Prompt(prompt) => call("agent", quote(&prompt.0), "text"),
            Action::Command(argv) => call("exec", quote_list(argv.iter().map(|word| &word.0)), "stdout"),
        };
        let tokens = draft_tokens(&code)?;
        ensure!(!tokens.iter().all(Token::is_comment), "the step `{name}` is empty");
        ensure!(!tokens.iter().any(|token| marked(&code, token).is_some()), "a step cannot hold a `-- step:` line");
        Ok(self.phase.iter().map(|title| format!("swarm.phase({})\n", quote(title))).collect::<String>() + &code)
    }
}

struct Section {
    /// Empty for the header.
    name: String,
    /// With the comments right above its marker.
    whole: Range<usize>,
    /// After its marker.
    body: usize,
    /// From its first code to its last.
    code: Option<Range<usize>>,
}

fn marked<'a>(text: &str, token: &Token<'a>) -> Option<&'a str> {
    let name = token.text.strip_prefix("--")?.trim_start().strip_prefix("step:")?.trim();
    let before = text[..token.start].trim_end_matches([' ', '\t', '\u{feff}']);
    (is_name(name) && (before.is_empty() || before.ends_with(['\n', '\r']))).then_some(name)
}

pub struct Text {
    pub text: String,
    /// The header, then the steps.
    sections: Vec<Section>,
}

impl Text {
    pub fn blank(name: &str) -> Result<Self> {
        Self::parse(format!("swarm.workflow {{\n  name = {},\n}}\n", quote(name)))
    }

    pub fn parse(text: String) -> Result<Self> {
        let open = |name: &str, start, body| Section { name: name.into(), whole: start..text.len(), body, code: None };
        let (mut sections, mut current) = (Vec::<Section>::new(), open("", 0, 0));
        // Where the comments began that have followed a blank line, with no code since.
        let (mut comments, mut last_end) = (None, 0);
        for token in draft_tokens(&text)? {
            if text[last_end..token.start].matches('\n').count() > 1 {
                comments = Some(token.start);
            }
            last_end = token.end();
            if let Some(name) = marked(&text, &token) {
                current.whole.end = comments.take().unwrap_or(token.start);
                let next = open(name, current.whole.end, token.end());
                sections.push(std::mem::replace(&mut current, next));
                ensure!(sections.iter().all(|earlier| earlier.name != name), "there is a step `{name}` already");
            } else if !token.is_comment() {
                comments = None;
                current.code = Some(current.code.map_or(token.start, |code| code.start)..token.end());
            }
        }
        sections.push(current);
        Ok(Self { text, sections })
    }

    pub fn steps(&self) -> Vec<String> {
        self.sections[1..].iter().map(|step| step.name.clone()).collect()
    }

    pub fn header(&self) -> &str {
        &self.text[self.sections[0].whole.clone()]
    }

    fn step(&self, name: &str) -> Result<&Section> {
        let step = self.sections[1..].iter().find(|step| step.name == name);
        step.with_context(|| format!("the draft has no step `{name}`; {}", suggest(name, self.steps())))
    }

    fn splice(&self, range: Range<usize>, new: &str) -> Result<Self> {
        let mut text = self.text.clone();
        text.replace_range(range, &with_endings_of(&self.text, new));
        Self::parse(text)
    }

    /// Whether `at` lies inside a statement, as it may when a parenthesis comes next.
    fn runs_on(&self, at: usize) -> bool {
        let (lua, (before, after)) = (mlua::Lua::new(), self.text.split_at(at));
        let compiles = |text: &str| compile(&lua, "draft", text.as_bytes(), None).is_ok();
        let Some(next) = tokens::code(after).next() else { return false };
        // One `;` could also stand between the fields of a table.
        next.text == "(" || compiles(&self.text) && !compiles(&format!("{before}\n;;{after}"))
    }

    /// Puts a paragraph between two sections.
    fn insert(&self, at: usize, paragraph: &str) -> Result<Self> {
        let advice = "finish it before that line, with `;` if need be";
        ensure!(!self.runs_on(at), "a statement runs on across a `-- step:` line; {advice}");
        let before = &self.text[..at];
        let breaks = before[before.trim_end().len()..].matches('\n').count();
        let gap = if before.is_empty() { String::new() } else { "\n".repeat(2usize.saturating_sub(breaks)) };
        self.splice(at..at, &format!("{gap}{paragraph}\n{}", if at < self.text.len() { "\n" } else { "" }))
    }

    /// The comments around the old code stay, unless the new code repeats them.
    fn replace_code(&self, section: &Section, new: &str) -> Result<Self> {
        let Some(code) = section.code.clone() else { return self.insert(section.whole.end, new) };
        let (above, below) = (&self.text[section.body..code.start], &self.text[code.end..section.whole.end]);
        let written = with_endings_of(&self.text, new);
        let repeated = |comments: &str| !comments.trim().is_empty() && written.contains(comments.trim());
        let start = code.start - if repeated(above) { above.trim_start().len() } else { 0 };
        self.splice(start..code.end + if repeated(below) { below.trim_end().len() } else { 0 }, new)
    }

    pub fn add(&self, step: &Step, before: Option<&str>) -> Result<Self> {
        ensure!(is_name(&step.name), "`{}` cannot name a step; {NAME_RULE}", step.name);
        let at = before.map_or(Ok(self.text.len()), |next| self.step(next).map(|next| next.whole.start))?;
        self.insert(at, &format!("-- step: {}\n{}", step.name, step.code()?))?.widen(&step.write)?.with_results()
    }

    /// The step keeps its phase unless it is given another, and moves if `before` says so.
    pub fn set(&self, step: &Step, before: Option<&str>) -> Result<Self> {
        let (section, mut code) = (self.step(&step.name)?, step.code()?);
        let old = tokens::code(&self.text[section.code.clone().unwrap_or_default()]).map(|token| token.text);
        if let ["swarm", ".", "phase", "(", title, ")", ..] = old.collect::<Vec<_>>()[..]
            && !code.starts_with("swarm.phase")
        {
            code = format!("swarm.phase({title})\n{code}");
        }
        let mut new = self.replace_code(section, &code)?;
        if let Some(next) = before {
            let (moved, rest) = (&new.text[new.step(&step.name)?.whole.clone()], new.remove(&step.name)?);
            new = rest.insert(rest.step(next)?.whole.start, moved.trim_end())?;
        }
        new.widen(&step.write)?.with_results()
    }

    pub fn remove(&self, name: &str) -> Result<Self> {
        let Range { start, end } = self.step(name)?.whole;
        match end == self.text.len() {
            true => self.splice(self.text[..start].trim_end().len()..end, "\n"),
            false => self.splice(start..end, ""),
        }
    }

    pub fn set_header(&self, lua: &str) -> Result<Self> {
        let new = self.replace_code(&self.sections[0], lua.trim())?;
        ensure!(new.steps() == self.steps(), "the header cannot hold a `-- step:` line");
        new.with_results()
    }

    /// Lets the draft write `globs`. A `!glob` narrows only the step that has it.
    pub fn widen(self, globs: &[String]) -> Result<Self> {
        Globs::parse(globs).map_err(anyhow::Error::msg)?;
        globs.iter().rev().filter(|glob| !glob.starts_with('!')).try_fold(self, |draft, glob| {
            match allow_write(&draft.text, glob)? {
                Some(text) => Self::parse(text),
                None => {
                    let header = format!("swarm.workflow {{ allow = {{ write = {} }} }}", quote_list([glob]));
                    draft.insert(draft.sections[0].whole.end, &header)
                }
            }
        })
    }

    /// Declares `steps` if a step uses it and nothing does.
    fn with_results(self) -> Result<Self> {
        let words: Vec<_> = tokens::code(&self.text).map(|token| token.text).collect();
        let used = words.windows(3).any(|three| matches!(three, [before, "steps", "." | "["] if *before != "."));
        match used && !words.windows(2).any(|two| two == ["local", "steps"]) {
            true => self.insert(self.sections[0].whole.end, RESULTS),
            false => Ok(self),
        }
    }
}
