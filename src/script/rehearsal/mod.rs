//! Rehearses a script on made-up results. No engine takes part, so nothing runs and no run is recorded.

mod blame;
mod sample;
mod stage;
mod take;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashSet, VecDeque},
    time::{Duration, Instant},
};

use anyhow::Result;
pub use sample::{Variant, sample};
use serde::Serialize;

use self::{
    blame::Blame,
    stage::{Side, Stage},
    take::{Ending, Plan, Take},
};
use super::{
    Setting, Start,
    check::{Checked, Diagnostic, check, text_of},
};
use crate::{
    engine::Host,
    model::{Kind, Limit},
    store::Program,
    workspace::Workspace,
};

const TIME: Duration = Duration::from_secs(3);
const MOST_PATHS: usize = 300;

#[derive(Serialize)]
pub struct Rehearsal {
    /// Always true, so that nothing takes this for the report of a run.
    pub dry_run: bool,
    #[serde(flatten)]
    pub checked: Checked,
    /// How many ways through the script were tried.
    pub paths: usize,
    /// No way was left out, or cut short, for lack of time.
    pub complete: bool,
    pub agents: Estimate,
}

/// Agent calls, with the reviews of gates.
#[derive(Default, Serialize)]
pub struct Estimate {
    /// When everything succeeds at once.
    pub passing: u64,
    /// On the dearest path that was tried.
    pub most: u64,
}

pub fn rehearse(host: &Host, start: &Start) -> Result<Rehearsal> {
    let setting =
        Setting { ceiling: start.ceiling.clone(), ..Setting::new(host, &Workspace::locate(&start.workspace)?) };
    let mut program = start.source.store_in(&setting.workspace, start.inputs.clone(), &host.store)?;
    let checked = check(&setting, &program, None)?;
    let mut rehearsal = Rehearsal { dry_run: true, checked, paths: 0, complete: false, agents: Estimate::default() };
    if rehearsal.checked.ok {
        program.values = rehearsal.checked.invented.clone();
        let found = rehearsal.explore(&setting.quiet(), &program, start)?;
        // What the checker only suspected has now happened.
        let is_confirmed =
            |old: &Diagnostic| found.iter().any(|new| new.line == old.line && new.message.starts_with(&old.message));
        rehearsal.checked.diagnostics.retain(|old| !is_confirmed(old));
        rehearsal.checked.add(found, &program, &host.store)?;
    }
    Ok(rehearsal)
}

impl Rehearsal {
    /// Starts with everything passing. Each call that a path is first to reach is then turned to its other sides.
    fn explore(&mut self, setting: &Setting, program: &Program, start: &Start) -> Result<Vec<Diagnostic>> {
        let (stage, text) = (Stage::new(setting), text_of(&program.script, &setting.host.store)?);
        let blames = [false, true].map(|was_loose| {
            let text = &text;
            LazyCell::new(move || Blame::new(program, text, was_loose))
        });
        let deadline = Instant::now() + TIME;
        let (mut plans, mut reached, mut found) = (VecDeque::from([Plan::new()]), HashSet::new(), BTreeMap::new());
        // All the failures that the script survives one at a time, to be tried together at the end.
        let mut worst = Some(Plan::new());
        self.complete = true;
        while let Some(plan) = plans.pop_front().or_else(|| worst.take().filter(|plan| plan.len() > 1)) {
            if self.paths == MOST_PATHS || (self.paths > 0 && Instant::now() > deadline) {
                self.complete = false;
                break;
            }
            let take = Take::play(&stage, program, &plan, &start.grants.limits, deadline)?;
            self.paths += 1;
            self.complete &= !matches!(take.ending, Ending::OutOfTime);
            self.agents.most = self.agents.most.max(take.agents);
            if plan.is_empty() {
                self.agents.passing = take.agents;
            }
            if let Some(worst) = worst.as_mut().filter(|_| !matches!(take.ending, Ending::Unhandled)) {
                worst.extend(
                    plan.iter().filter(|(_, side)| **side == Side::Fail).map(|(place, side)| (place.clone(), *side)),
                );
            }
            for (place, sides) in take.calls.into_iter().filter(|(place, _)| reached.insert(place.clone())) {
                plans.extend(
                    sides.into_iter().map(|side| plan.clone().into_iter().chain([(place.clone(), side)]).collect()),
                );
            }
            if let Some(diagnostic) = judge(take.ending, &plan, || &blames[usize::from(take.was_loose)]) {
                let known =
                    found.entry((diagnostic.file.clone(), diagnostic.line)).or_insert_with(|| diagnostic.clone());
                if diagnostic.is_error() && !known.is_error() {
                    *known = diagnostic;
                }
            }
        }
        Ok(found.into_values().collect())
    }
}

fn judge<'a>(ending: Ending, plan: &Plan, blame: impl FnOnce() -> &'a Blame) -> Option<Diagnostic> {
    let mut failure = match ending {
        Ending::Raised(failure) => failure,
        Ending::Spent(limit, site) if plan.is_empty() => {
            let advice =
                if limit == Limit::Agents { "; raise `limits.agents`, or do less" } else { "; see that its loops end" };
            let message = format!("with every call passing, the rehearsal used up its {}{advice}", limit.name());
            return Some(Diagnostic::new(Kind::LIMIT.because(message).at(site), false));
        }
        _ => return None,
    };
    let blame = blame();
    if !blame.is_accident(&failure) {
        // Giving up is a fair answer to a failure, and perhaps to made-up text.
        failure.message =
            format!("the script raised its own error, and was not rehearsed beyond it: {}", failure.message);
        return plan.is_empty().then(|| Diagnostic::new(failure, false));
    }
    let is_doubtful = blame.may_be_made_up(&failure);
    let turns: Vec<_> =
        plan.iter().map(|(place, side)| format!("{} {}", place.describe(&failure.site), side.describe())).collect();
    if !turns.is_empty() {
        failure.message += &format!("; this happens when {}", turns.join(" and "));
    }
    if is_doubtful {
        failure.message += "; made-up results may be the cause, and the script was not rehearsed beyond here";
    }
    Some(Diagnostic::new(failure, !is_doubtful && !plan.values().any(|side| *side == Side::Sparse)))
}
