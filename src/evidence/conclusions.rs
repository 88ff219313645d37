//! What the receipts leave open, and what to do about it.

use serde::Serialize;

use super::{Check, Dossier, Observed, effects::outcome};
use crate::{
    model::{Hash, Receipt, Request, Status, Wait, WaitKind},
    store::EffectDetail,
};

#[derive(Debug, Serialize)]
pub struct Unproven {
    /// A gate, a file or an effect; None for the whole run.
    pub subject: Option<String>,
    pub reason: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Next {
    pub reason: &'static str,
    pub command: String,
}

fn doubt(check: &Check) -> Option<&'static str> {
    Some(match check.ok {
        None => "this gate never gave a result",
        Some(false) => "this gate does not pass",
        Some(true) if !check.fresh => "this gate passed on other files than the checkout holds today",
        Some(true) if check.saw_layers => "this gate saw ignored files that the run built, which the checkout may lack",
        Some(true) => return None,
    })
}

/// Whether an agent was of a family that its call names, with no pool, as that of the work's authors.
fn judged_own_family(effect: &&EffectDetail) -> bool {
    let agent = effect.receipt.as_ref().filter(|it| it.is_ok() && !effect.superseded).and_then(|it| it.answer.agent());
    let Some((agent, Ok(Request::Agent(call)))) = agent.map(|agent| (agent, effect.read_request())) else {
        return false;
    };
    let mut authors = call.wanted.independent.iter().filter(|author| author.pool.is_empty());
    authors.any(|author| agent.authors().iter().any(|own| own.family == author.family))
}

impl Dossier<'_> {
    pub(super) fn unproven(&self, observed: &Observed, today: Option<Hash>) -> Vec<Unproven> {
        let (status, checks) = (self.run.status, &observed.checks);
        let only_opinions = !checks.is_empty() && checks.iter().all(|check| check.kind != "check");
        let of_run = [
            (!status.is_success(), "the run has not reached a successful end"),
            (today.is_none(), "the workspace cannot be read, so nothing is known of it today"),
            (checks.is_empty(), "the run has no gate, so nothing has checked its work"),
            (only_opinions, "no gate runs a command, so the verdict rests on opinions alone"),
        ];
        let mut open: Vec<_> = of_run.into_iter().filter(|point| point.0).map(|point| (None, point.1)).collect();
        open.extend(checks.iter().filter_map(|check| Some((Some(check.name.clone()), doubt(check)?))));
        let reviews = observed.reviews.iter().filter(|review| !review.independent && review.entry.outcome == "ok");
        let judges = self.effects.iter().filter(judged_own_family).map(|judge| self.mask(&judge.label));
        for label in reviews.map(|review| review.entry.label.clone()).chain(judges) {
            open.push((Some(label), "the reviewer was of an author's model family, and so not independent"));
        }
        for action in self.effects.iter().filter(|effect| effect.kind == "external") {
            let was_cut_short = action.receipt.as_ref().is_some_and(Receipt::was_cut_short);
            if was_cut_short || matches!(outcome(action), "unended" | "stopped") {
                open.push((Some(self.mask(&action.label)), "this outward action may or may not have happened"));
            }
        }
        for file in observed.files.iter().filter(|file| !file.intact && today.is_some()) {
            open.push((Some(file.path.clone()), "the checkout does not hold this file as the run left it"));
        }
        open.into_iter().map(|(subject, reason)| Unproven { subject, reason }).collect()
    }

    pub(super) fn next(&self, observed: &Observed, waiting: &[Wait]) -> Next {
        let (run, Observed { checks, files, .. }) = (&self.run.id, observed);
        let asking = waiting.iter().find(|wait| wait.kind.needs_answer());
        let (reason, command) = match (self.run.status, asking) {
            (Status::Paused | Status::Running, Some(wait)) if wait.kind == WaitKind::Approval => {
                ("Approve what the run waits for, or reject it", format!("approve {run} {}", wait.id))
            }
            (Status::Paused | Status::Running, Some(wait)) => {
                ("Answer the run's question", format!("answer {run} {} VALUE", wait.id))
            }
            (Status::Running, _) => ("The run is still going", format!("runs show {run}")),
            (Status::Failed | Status::Refused, _) => ("Fix the cause of the error, and go on", format!("resume {run}")),
            (Status::Paused | Status::Interrupted | Status::Cancelled, _) => {
                let flags = waiting.iter().filter_map(|wait| wait.flags.as_deref());
                ("Go on with the run", flags.fold(format!("resume {run}"), |line, flags| line + " " + flags))
            }
            _ if self.run.stage && !files.is_empty() && files.iter().all(|file| !file.intact) => {
                ("The change is staged; read it, and land it", format!("apply {run}"))
            }
            _ if checks.iter().any(|check| check.kind == "check" && check.fresh && !check.holds()) => {
                ("A check fails on today's checkout; fix that, and check again", format!("verify {run}"))
            }
            _ if checks.iter().any(|check| check.kind == "check" && !check.fresh) => {
                ("The checkout has changed since the checks ran", format!("verify {run}"))
            }
            _ if files.is_empty() => ("Nothing is left to do; to see each effect", format!("runs show {run}")),
            _ => ("Read the change", format!("runs diff {run}")),
        };
        Next { reason, command: format!("swarm {command}") }
    }
}
