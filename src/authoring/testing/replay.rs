//! Tries today's script on the results that a run recorded.

use std::{collections::BTreeMap, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Tested;
use crate::{
    authoring::{ScriptSource, built_in_workflow, checked_family},
    engine::{self, Delivery, Host, Order, Resume, Script, Upcoming},
    lua::{Family, Setting, router},
    model::{Answer, Failure, Gate, Kind, Report, RunId, Status, count, excerpt, list},
    store::{Program, RunRecord},
    verify::definition_hash,
};

/// Notes what the engine's preview does not give back.
struct Watched {
    family: Family,
    gates: BTreeMap<String, Gate>,
    ending: Option<Result<Value, Failure>>,
}

impl Script for Watched {
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order> {
        let orders = self.family.advance(delivery);
        for order in &orders {
            match order {
                Order::Header(header) => self.gates.clone_from(&header.gates),
                Order::End(ending) => self.ending = Some(ending.clone()),
                Order::Refuse(failure) => self.ending = Some(Err(failure.clone())),
                _ => {}
            }
        }
        orders
    }
}

pub fn replay(host: &Host, run: &RunId) -> Result<Tested> {
    let (host, began) = (host.for_one_run(), Instant::now());
    let _owner = host.store.lock_run(run)?;
    let record = host.store.find_run(&run.0, Path::new(""))?;
    let (has_ended, status) = (record.status.is_success() || record.status == Status::Failed, record.status.name());
    ensure!(has_ended, "run {run} is {status}, so there is no ending to compare with; resume it first");
    let report = host.store.report(run)?.context("the run has no report")?;
    let (file, name) = (record.program.script.name.clone(), format!("replay of run {run}"));
    let (output, error) = match compare(&host, record, &report) {
        Ok(reused) => (format!("{} replayed.\n", count(reused, "recorded result")), None),
        Err(error) => (String::new(), Some(Failure::from_error(error, Kind::SCRIPT))),
    };
    Ok(Tested { file, name, error, output, seconds: began.elapsed().as_secs_f64() })
}

fn todays(host: &Host, workspace: &Path, Program { script, inputs, sealed, .. }: &Program) -> Result<Program> {
    let name = script.name.clone();
    let source = match (&script.path, name.strip_suffix(".lua").and_then(built_in_workflow)) {
        (Some(path), _) => ScriptSource::File { name, path: path.as_path().into() },
        (None, Some(built_in)) => built_in,
        (None, None) => ScriptSource::Text { name, text: host.store.get(script.hash)? },
    };
    let program = source.store_in(workspace, inputs.clone(), &host.store)?;
    Ok(Program { inherited: inputs.keys().cloned().collect(), sealed: sealed.clone(), ..program })
}

/// How many results were reused, or else how the script differs.
fn compare(host: &Host, record: RunRecord, report: &Report) -> Result<usize> {
    // What the script prints, and what has become of the checkout, are beside the point.
    let setting = Setting::new(host, &record.workspace).quiet();
    let host = &setting.host.clone();
    let program = todays(host, &record.workspace, &record.program)?;
    host.look_for_secrets(&record.workspace, &program)?;
    let mut script = Watched { family: checked_family(setting, &program)?, gates: BTreeMap::new(), ending: None };
    let rows = host.store.recorded(&record.id)?;
    // The last failures of a failed run would be tried again, not replayed.
    let record = RunRecord { program, status: Status::Finished, ..record };
    let preview = engine::preview(host, router(&host.settings, &host.store)?, record, Resume::default(), &mut script)?;
    let brief = |value: &Value| excerpt(&value.to_string(), 300);
    match (script.ending, &report.error) {
        (None, _) => return Err(unrecorded(&preview.next).into()),
        (Some(Err(now)), Some(then))
            if (&now.kind, &host.masks().redact_text(&now.message)) == (&then.kind, &then.message) =>
        {
            return Ok(preview.reused.len());
        }
        (Some(Err(now)), _) => return Err(now.into()),
        (Some(Ok(_)), Some(then)) if then.kind != Kind::GATE => {
            anyhow::bail!("the script now ends without the run's failure: {then}")
        }
        (Some(Ok(mut now)), _) => {
            host.masks().redact_value(&mut now);
            ensure!(now == report.value, "the script now returns {}, not {}", brief(&now), brief(&report.value))
        }
    }
    let judged = |gate: &Gate| {
        let mut answers = rows.iter().filter_map(|row| Some(&row.receipt.as_ref()?.answer));
        answers.any(|answer| matches!(answer, Answer::Gate(answer) if answer.definition == definition_hash(gate)))
    };
    // A run that a gate failed may have stopped before it came to the others.
    script.gates.retain(|name, gate| !judged(gate) && (report.error.is_none() || report.gates.contains_key(name)));
    let unjudged = list(script.gates.keys());
    ensure!(unjudged.is_empty(), "the run has no result for these gates as they now are: {unjudged}");
    Ok(preview.reused.len())
}

fn unrecorded(calls: &[Upcoming]) -> Failure {
    let line = |call: &Upcoming| {
        format!("\n  {} `{}` at {}: {}", call.kind, call.label, call.site, call.reason.as_deref().unwrap_or_default())
    };
    let lines: String = calls.iter().take(20).map(line).collect();
    let message = format!("the run has no result for {}:{lines}", count(calls.len(), "call"));
    Kind::SCRIPT.because(message).at(calls.first().map(|call| call.site.clone()).unwrap_or_default())
}
