//! Turns the ways in which the paths ended into diagnostics.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::{
    blame::Blame,
    judge::{Answers, judge},
    stage::{FAILURE, Side},
    take::{Ending, MOST_CALLS, Plan, Take},
    watch::Watch,
};
use crate::{
    authoring::check::{Diagnostic, text_of},
    model::{Failure, Kind, Site},
    store::{Program, Store},
};

pub struct Findings<'a> {
    program: &'a Program,
    /// Of the script's own files, by name.
    texts: BTreeMap<String, String>,
    blames: HashMap<(String, bool), Blame>,
    by_line: BTreeMap<(Option<String>, Option<u32>), Diagnostic>,
    answers: Answers,
    /// The limit that the passing path went over.
    spent: Option<Failure>,
    /// Some path got to the end with no failure.
    can_finish: bool,
}

impl<'a> Findings<'a> {
    pub fn new(program: &'a Program, store: &Store) -> Result<Self> {
        let own = program.modules.iter().filter(|(name, _)| !name.starts_with("std.")).map(|(_, source)| source);
        let texts = own.chain([&program.script]).map(|source| Ok((source.name.clone(), text_of(source, store)?)));
        let answers = Answers { was_loose: !program.values.is_empty(), ..Answers::default() };
        let (blames, by_line, spent, can_finish) = Default::default();
        Ok(Self { program, texts: texts.collect::<Result<_>>()?, blames, by_line, answers, spent, can_finish })
    }

    /// `caught` are the failures that a `try` of tasks hid.
    pub fn learn(&mut self, plan: &Plan, take: Take, caught: Vec<Failure>) {
        self.answers.schemas.extend(take.answers);
        self.answers.was_loose |= take.was_loose;
        self.texts.extend(take.children);
        let doubts = (!take.calls.is_empty() || !self.program.values.is_empty(), take.was_loose || plan.is_probe());
        for failure in caught.into_iter().filter(|failure| !failure.message.contains(FAILURE)) {
            self.judge(failure, plan, doubts).filter(Diagnostic::is_error).into_iter().for_each(|it| self.note(it));
        }
        match take.ending {
            Ending::Finished => {
                self.can_finish |= !plan.has(Side::Fail) && !plan.has(Side::FailOnce) && !plan.is_probe()
            }
            Ending::Raised(failure) => {
                self.answers.stops.extend(plan.has(Side::Sparse).then(|| failure.site.clone()));
                let found = self.judge(failure, plan, doubts).filter(|it| it.is_error() || !plan.is_probe());
                found.into_iter().for_each(|it| self.note(it));
            }
            Ending::Spent(limit, site) if plan.is_plain() => {
                let (name, cause) = (limit.name(), "with every call passing");
                let message = format!("{cause}, the script uses up its {name}; raise `limits.{name}`, or do less");
                self.spent = Some(Kind::LIMIT.because(message).at(site));
            }
            Ending::Endless(site) if plan.is_plain() => {
                let message = format!("the rehearsal stopped after {MOST_CALLS} calls; see that its loops end");
                self.note(Diagnostic::new(Kind::LIMIT.because(message).at(site), false));
            }
            _ => {}
        }
    }

    pub fn conclude(mut self, watch: &Watch, is_complete: bool) -> Vec<Diagnostic> {
        if let Some(mut failure) = self.spent.take() {
            let is_alone = self.texts.len() == 1 && !self.program.modules.contains_key("std.plan");
            let sure =
                is_complete && is_alone && !self.can_finish && !self.blame(&failure.site, true).steers_by_made_up();
            failure.message += if sure { "" } else { "; made-up results may be the cause" };
            self.note(Diagnostic::new(failure, sure));
        }
        for finding in judge(&watch.marked, &watch.notes(), &self.answers) {
            // A value that is wrong says more than the error that it leads to.
            if finding.is_error() {
                self.by_line.remove(&(finding.file.clone(), finding.line));
            }
            self.note(finding);
        }
        self.by_line.into_values().collect()
    }

    /// Keeps one finding for each line: an error, if it has one.
    fn note(&mut self, new: Diagnostic) {
        let known = self.by_line.entry((new.file.clone(), new.line)).or_insert_with(|| new.clone());
        if new.is_error() && !known.is_error() {
            *known = new;
        }
    }

    fn blame(&mut self, site: &Site, was_loose: bool) -> &Blame {
        let file =
            site.file.as_ref().filter(|file| self.texts.contains_key(*file)).unwrap_or(&self.program.script.name);
        let study = || Blame::new(self.program, file, &self.texts[file], was_loose);
        self.blames.entry((file.clone(), was_loose)).or_insert_with(study)
    }

    fn judge(&mut self, mut failure: Failure, plan: &Plan, doubts: (bool, bool)) -> Option<Diagnostic> {
        let (is_made_up, was_loose) = doubts;
        let blame = self.blame(&failure.site, was_loose);
        if !blame.is_accident(&failure) {
            // Giving up is a fair answer to a failure, and perhaps to made-up text.
            failure.message =
                format!("the script raised its own error, and was not rehearsed beyond it: {}", failure.message);
            return plan.is_plain().then(|| Diagnostic::new(failure, false));
        }
        let lacks_value = failure.message.ends_with("(field 'value')") && plan.has(Side::Fail);
        let is_doubtful = match plan.is_probe() {
            true => !blame.is_plain(&failure),
            false => is_made_up && !lacks_value && blame.may_be_made_up(&failure),
        };
        if !plan.is_plain() {
            failure.message += &format!("; this happens when {}", plan.describe(&failure.site));
        }
        if is_doubtful {
            failure.message += "; made-up results may be the cause, and the script was not rehearsed beyond here";
        }
        Some(Diagnostic::new(failure, !is_doubtful && !plan.has(Side::Sparse)))
    }
}
