//! Finds what is wrong with a script without running any effect.

mod analysis;
mod cache;
mod calls;
mod commands;
mod comparisons;
mod effects;
mod envelope;
mod flow;
mod habits;
mod names;
mod prelude;
mod prompts;
mod schemas;
mod spots;
mod tree;
mod usage;
mod verdicts;
mod waste;
mod words;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use self::envelope::Envelope;
pub(super) use self::{
    analysis::{mark, uses_call},
    schemas::refusal_of,
    spots::{Marked, Provenance, Read, Role, Spot, WATCH},
    tree::{arguments, is, parse_if_shallow},
    words::{WORDS, has_any},
};
use crate::{
    lua::{Setting, as_compiled, builtin},
    model::{Allow, Failure, Gate, Hash, Kind, Limits, Site},
    store::{Program, Source, Store},
};

/// Of a warning about code that will run, and cannot do what it is there for. A dry run refuses it.
pub(super) const FUTILE: Kind = Kind(std::borrow::Cow::Borrowed("futile"));

/// Whether `word` is one of `words`, which have spaces between them.
fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

/// Lets `?` leave a function unless the condition holds.
fn when(condition: bool) -> Option<()> {
    condition.then_some(())
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: &'static str,
    /// What is wrong and, after a semicolon, what to do about it.
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    #[serde(skip)]
    pub kind: Kind,
    /// The text of `line`.
    #[serde(skip)]
    pub excerpt: Option<String>,
}

impl Diagnostic {
    /// Only what is `sure` to be a mistake is an error.
    pub fn new(Failure { kind, message, site }: Failure, sure: bool) -> Self {
        let severity = if sure { "error" } else { "warning" };
        Self { severity, message, file: site.file, line: site.line, column: None, kind, excerpt: None }
    }

    pub(super) fn at_column(self, column: Option<u32>) -> Self {
        Self { column, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    fn failure(&self) -> Failure {
        self.kind.clone().because(&self.message).at(Site { file: self.file.clone(), line: self.line })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Checked {
    pub ok: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub allow: Allow,
    pub limits: Limits,
    pub gates: BTreeMap<String, Gate>,
    /// False if the header could not be read, so that the three fields above say nothing.
    #[serde(skip)]
    pub has_envelope: bool,
    /// The required inputs that were not given, as they were made up.
    #[serde(skip)]
    pub invented: BTreeMap<String, serde_json::Value>,
}

impl Checked {
    /// The errors as one failure, at the place of the first.
    pub fn refusal(&self) -> Option<Failure> {
        let mut errors = self.diagnostics.iter().filter(|it| it.is_error()).map(Diagnostic::failure);
        let mut first = errors.next()?;
        first.message.extend(errors.map(|error| format!("\n{error}")));
        Some(first)
    }

    /// Keeps the diagnostics in order of place, and each once.
    pub(super) fn add(&mut self, more: Vec<Diagnostic>, program: &Program, store: &Store) -> Result<()> {
        self.diagnostics.extend(more);
        let key = |it: &Diagnostic| {
            let elsewhere = it.file.as_ref() != Some(&program.script.name);
            (elsewhere, it.file.clone(), it.line, it.column, it.message.clone(), it.severity)
        };
        self.diagnostics.sort_by_cached_key(key);
        self.diagnostics.dedup_by(|a, b| (&a.file, a.line, &a.message) == (&b.file, b.line, &b.message));
        self.ok = !self.diagnostics.iter().any(Diagnostic::is_error);
        for source in sources(program) {
            let mut own = self.diagnostics.iter_mut().filter(|it| it.file.as_ref() == Some(&source.name)).peekable();
            if own.peek().is_some() {
                let text = text_of(source, store)?;
                let lines: Vec<_> = text.lines().collect();
                let line = |number: u32| Some(lines.get((number as usize).checked_sub(1)?)?.to_string());
                own.for_each(|it| it.excerpt = it.line.and_then(line));
            }
        }
        Ok(())
    }
}

pub(super) fn sources(program: &Program) -> impl Iterator<Item = &Source> {
    [&program.script].into_iter().chain(program.modules.values())
}

pub(super) fn text_of(source: &Source, store: &Store) -> Result<String> {
    Ok(as_compiled(&store.get(source.hash)?))
}

/// These are checked by swarm's own tests.
fn is_built_in(script: &Source) -> bool {
    script.name.strip_suffix(".lua").and_then(builtin::workflow).is_some_and(|text| Hash::of(text) == script.hash)
}

/// `lent` is what a parent passes, if the script is to be a child. Otherwise, required inputs may be left out.
pub fn check(setting: &Setting, program: &Program, lent: Option<&Allow>) -> Result<Checked> {
    examine(setting, program, lent, false)
}

/// The check that a run starts with. It needs no envelope, so a script that has passed before costs one look-up.
pub fn before_run(setting: &Setting, program: &Program) -> Result<()> {
    if is_built_in(&program.script) {
        return Ok(());
    }
    let question = ("run", program, &program.inherited, &setting.ceiling);
    let diagnostics =
        cache::remember(&setting.host, &question, || Ok(examine(setting, program, None, true)?.diagnostics))?;
    Ok(Checked { diagnostics, ..Checked::default() }.refusal().map_or(Ok(()), Err)?)
}

fn examine(setting: &Setting, program: &Program, lent: Option<&Allow>, about_to_run: bool) -> Result<Checked> {
    let envelope = Envelope::read(setting, program, lent, about_to_run)?;
    let (store, lint) = (&setting.host.store, || analysis::lint(setting, program, &envelope));
    let found = match () {
        () if !envelope.compiles || (lent.is_some() && is_built_in(&program.script)) => Vec::new(),
        () if about_to_run => lint()?,
        () => cache::remember(&setting.host, &(&program.script, &program.modules, &envelope), lint)?,
    };
    // The lints see some of the same mistakes, and place them better.
    let covers = |lint: &Diagnostic, problem: &Diagnostic| {
        lint.message == problem.message
            || !problem.is_error() && (&lint.file, lint.line) == (&problem.file, problem.line)
    };
    let Envelope { allow, limits, gates, is_known: has_envelope, invented, mut problems, .. } = envelope;
    problems.retain(|problem| !found.iter().any(|lint| lint.is_error() && covers(lint, problem)));
    let mut checked = Checked { ok: true, diagnostics: problems, allow, limits, gates, has_envelope, invented };
    checked.add(found, program, store)?;
    Ok(checked)
}
