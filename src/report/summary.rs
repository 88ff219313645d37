//! The closing lines of a run: what happened, and what to do next.

use console::{StyledObject, style};
use serde_json::Value;

use super::{inert, one_line, path_lines, print, print_json, say, text::paint};
use crate::model::{Failure, Kind, Report, RunId, Status, Wait, WaitKind, count};

pub fn status_word(status: Status) -> StyledObject<&'static str> {
    match status {
        Status::Verified | Status::Finished => style(status.name()).green(),
        Status::Failed | Status::Refused => style(status.name()).red(),
        Status::Running | Status::Paused | Status::Interrupted | Status::Cancelled => style(status.name()).yellow(),
    }
}

pub fn problem(failure: &Failure) -> String {
    let kind = if failure.kind == Kind::INVALID { String::new() } else { format!(" ({})", one_line(&failure.kind.0)) };
    format!("{}{kind}: {}\n", paint("error").red().bold(), inert(&failure.to_string()))
}

/// A wait, and the command that settles it.
pub fn waiting(run: &RunId, wait: &Wait) -> String {
    let id = wait.id;
    let command = match (wait.kind, &wait.question) {
        (WaitKind::Approval, _) => format!("swarm approve {run} {id}   or   swarm reject {run} {id}"),
        (_, Some(question)) if !question.choices.is_empty() => {
            format!("swarm answer {run} {id} {}", one_line(&question.choices.join("|")))
        }
        (_, Some(_)) => format!("swarm answer {run} {id} VALUE"),
        (_, None) => return format!("waiting  {}\n", inert(&wait.message)),
    };
    format!("waiting  {}\n         {command}\n", inert(&wait.message))
}

pub fn summary(report: &Report) -> String {
    let mut text = report.error.as_ref().map(problem).unwrap_or_default();
    let Some(run) = &report.run else { return text };
    let heading = if report.staged.is_some() { "staged " } else { "changed" };
    let mut list = |heading: &str, paths: &[String], why: &str| {
        text += &path_lines(heading, &paths[..paths.len().min(20)]);
        if let Some(more @ 1..) = paths.len().checked_sub(20) {
            text += &format!("{heading}  and {}\n", count(more, "more file"));
        }
        text.extend((!paths.is_empty() && !why.is_empty()).then(|| format!("         {why}\n")));
    };
    list(heading, &report.changed, "");
    list("dropped", &report.dropped, "an agent's ignored or stray files land only if the script's `write` names them");
    list("later  ", &report.changed_after, "changed after the final revision, so no gate has seen that");
    for (name, gate) in &report.gates {
        let revision =
            gate.revision.map_or("a run that was cut off".into(), |revision| format!("revision {}", revision.short()));
        let word = if gate.ok { paint("passed").green() } else { paint("said no").red() };
        text += &format!("gate     {} {word} on {revision}\n", one_line(name));
    }
    text.extend(report.waiting.iter().take(20).map(|wait| waiting(run, wait)));
    if let Some(more @ 1..) = report.waiting.len().checked_sub(20) {
        text += &format!("waiting  and {more} more, which `swarm runs show {run}` lists\n");
    }
    let when = if report.staged.is_some() { "once that is applied, " } else { "" };
    let install = |line: &String| format!("install  {when}your checkout needs:   {}\n", one_line(line));
    text.extend(report.install.iter().map(install));
    text += &format!("next     {}\n", next_command(run, report));

    let (effects, usage) = (report.effects, report.usage);
    let mut facts = vec![format!("{} ran", count(effects.ran, "effect"))];
    facts.extend((effects.reused > 0).then(|| format!("{} reused", effects.reused)));
    facts.extend((usage.agents > 0).then(|| count(usage.agents, "agent call")));
    facts.extend((usage.total.tokens() > 0).then(|| count(usage.total.tokens(), "token")));
    let handled = if report.status.is_success() { " handled by the script" } else { "" };
    facts.extend((effects.failed > 0).then(|| format!("{}{handled}", count(effects.failed, "failure"))));
    text + &format!("{} run {run}: {}\n", status_word(report.status).for_stderr().bold(), facts.join(", "))
}

/// Then another plain resume would end the same way.
fn only_replayed_failures(Report { effects, error, .. }: &Report) -> bool {
    let is_scripts = error.as_ref().is_some_and(|error| ![Kind::GATE, Kind::HOST].contains(&error.kind));
    is_scripts && effects.ran == 0 && effects.failed > 0
}

fn next_command(run: &RunId, report: &Report) -> String {
    let [show, diff, resume] = ["runs show", "runs diff", "resume"].map(|command| format!("swarm {command} {run}"));
    match report.status {
        Status::Verified | Status::Finished if report.changed.is_empty() => show,
        Status::Verified | Status::Finished if report.staged.is_some() => format!("{diff}   then   swarm apply {run}"),
        Status::Verified | Status::Finished => diff,
        Status::Failed if only_replayed_failures(report) => {
            format!("{show}   or, to redo what failed and all that was built on it,   {resume} --retry-failed")
        }
        Status::Failed => format!("{show}   or, once the cause is fixed,   {resume}"),
        _ => report.waiting.iter().flat_map(|wait| &wait.flags).fold(resume, |line, flags| line + " " + flags),
    }
}

/// Shows how a run ended, and gives its exit code.
pub fn conclude(report: &Report, json: bool) -> u8 {
    if json {
        print_json(report);
    } else {
        match &report.value {
            Value::Null => {}
            Value::String(text) => print(format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes()),
            value => print(format!("{value:#}\n").as_bytes()),
        }
        say(&summary(report));
    }
    report.status.exit_code()
}
