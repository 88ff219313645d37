//! Rehearses a script on made-up results. No engine takes part, so nothing runs and no run is recorded.

mod blame;
mod doubt;
mod findings;
mod judge;
mod shapes;
mod stage;
mod take;
mod watch;

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::Serialize;

use self::{
    findings::Findings,
    stage::{MOST_CHOICES, Side, Stage},
    take::{Ending, Plan, Take},
    watch::Watch,
};
use super::{
    Start,
    catalog::family,
    check::{Checked, Diagnostic, FUTILE, check},
    describe,
};
use crate::{
    engine::Host,
    lua::Setting,
    store::Program,
    verify::sample::{Variant, choices, sample},
    workspace::Workspace,
};

pub const TIME: Duration = Duration::from_secs(3);
pub const MOST_PATHS: usize = 300;
/// Marks slow a script down, so a path that took longer than this is not watched.
const QUICK: Duration = Duration::from_millis(500);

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
        let mut found = rehearsal.explore(&setting.quiet(), &program, start)?;
        let known = &mut rehearsal.checked.diagnostics;
        known.iter_mut().filter(|it| it.kind == FUTILE).for_each(|it| it.severity = "error");
        let is_at = |a: &Diagnostic, b: &Diagnostic| (&a.file, a.line) == (&b.file, b.line);
        found.retain(|new| !known.iter().any(|old| old.is_error() && is_at(old, new)));
        // What the checker only suspected has now happened.
        let start = |it: &Diagnostic| it.message.split(';').next().map(String::from);
        known.retain(|old| !found.iter().any(|new| is_at(old, new) && (new.is_error() || start(new) == start(old))));
        rehearsal.checked.add(found, &program, &host.store)?;
    }
    Ok(rehearsal)
}

/// The plans that give a boolean or enum input, which the command line has left alone, each of its other values.
fn other_inputs(Setting { host, workspace, .. }: &Setting, start: &Start) -> VecDeque<Plan> {
    let declared = describe(host, workspace, &start.source).map(|about| about.inputs).unwrap_or_default();
    let free = declared.iter().filter(|(name, schema)| !start.inputs.contains_key(*name) && choices(schema) > 1);
    let plans = free.flat_map(|(name, schema)| {
        let value = |choice| sample(schema, Variant { choice, ..Variant::default() });
        let others = (0..choices(schema).min(MOST_CHOICES)).map(value).filter(|value| *value != schema["default"]);
        others.map(|value| Plan { input: Some((name.clone(), value)), ..Plan::default() })
    });
    plans.collect()
}

impl Rehearsal {
    /// Starts with everything passing. Each call that a path is first to reach is then turned to its other sides.
    fn explore(&mut self, setting: &Setting, program: &Program, start: &Start) -> Result<Vec<Diagnostic>> {
        let watch = Watch::new(setting, program)?;
        let (stage, mut findings) =
            (Stage::new(setting, &watch.marked.cues), Findings::new(program, &setting.host.store)?);
        let (mut plans, mut reached) = (VecDeque::from([Plan::default()]), HashSet::new());
        let mut probes = other_inputs(setting, start);
        // All the failures that the script survives one at a time, to be tried together at the end.
        let mut worst = Some(Plan::default());
        // Watching is much slower, so it has its own time, and takes none from the search for paths.
        let (mut deadline, mut watched) = (Instant::now() + TIME, Duration::ZERO);
        let play = |setting: &Setting, program: &Program, plan: &Plan, deadline| {
            let mut program = program.clone();
            program.values.extend(plan.input.clone());
            Take::play(&stage, family(setting.clone(), &program)?, plan, &start.grants.limits, deadline)
        };
        self.complete = true;
        let is_new = |worst: &Plan| worst.turns.len() > 1;
        while let Some(plan) = plans.pop_front().or_else(|| worst.take().filter(is_new).or_else(|| probes.pop_front()))
        {
            if self.paths == MOST_PATHS || (self.paths > 0 && Instant::now() > deadline) {
                self.complete &= plan.is_probe();
                break;
            }
            let (began, take) = (Instant::now(), play(setting, program, &plan, deadline)?);
            if began.elapsed() < QUICK && watched < TIME {
                let began = Instant::now();
                // The marks can take a script past one of the compiler's limits, and it then goes unwatched.
                let _ = play(&watch.setting, &watch.program, &plan, deadline);
                (deadline, watched) = (deadline + began.elapsed(), watched + began.elapsed());
            }
            self.paths += 1;
            if !plan.is_probe() {
                self.complete &= !matches!(take.ending, Ending::OutOfTime);
                self.agents.most = self.agents.most.max(take.props.agents);
            }
            if plan.is_plain() {
                self.agents.passing = take.props.agents;
            }
            if let Some(worst) = worst.as_mut().filter(|_| !matches!(take.ending, Ending::Unhandled)) {
                worst.turns.extend(plan.turns.clone().into_iter().filter(|(_, side)| *side == Side::Fail));
            }
            for (place, sides) in take.calls.iter().filter(|(place, _)| reached.insert((*place).clone())) {
                for side in sides {
                    let mut next = plan.clone();
                    next.turns.insert(place.clone(), *side);
                    if next.is_probe() { &mut probes } else { &mut plans }.push_back(next);
                }
            }
            findings.learn(&plan, take, std::mem::take(&mut watch.notes().caught));
        }
        Ok(findings.conclude(&watch, self.complete))
    }
}
