//! Outward actions. They run in the real checkout, and never twice unless a person says so.

use anyhow::{Result, ensure};

use super::{
    approval::Checkout,
    job::{Listen, conclude, finish_environment, supervise, with_command},
    view::working_dir,
    wait::{approve, put_to_person},
};
use crate::{
    config::Grant,
    engine::{Effect, land::wait_for_branch, replay::may_have_acted},
    exec::{Files, Keeper, Process},
    model::{Answer, Bytes, Change, Exec, Hash, Kind, Limit, Question, Receipt, WaitKind, list},
    store::Recorded,
    verify::judge_exit,
    workspace::env_files_near,
};

pub async fn run(effect: &Effect, exec: &Exec) -> Result<Receipt> {
    let (run, intent, deadlines) = (effect.run(), &effect.keyed().intent, effect.deadlines());
    let cwd = working_dir(effect, &Files::default(), &exec.access.cwd).await?.under(run.workspace().root());
    // An answer is good for this request, on this basis, once.
    let attempts = effect.past().attempts().len().to_le_bytes();
    let subject = |purpose: &str| Hash::of_parts(&[purpose.as_bytes(), &intent.key.0, &intent.basis.0, &attempts]);
    let earlier = effect.past().attempts().iter().rfind(|row| may_have_acted(row));
    let mut is_cleared = run.is_granted(&Grant::External(exec.argv[0].to_string()));
    if let Some(doubt) = doubt(effect, earlier)? {
        let question = Question { choices: vec!["repeat".into(), "skip".into()], ..Question::default() };
        let message = format!("{} {doubt}. Run it now (repeat), or go on without it (skip)?", describe(exec));
        let answer = put_to_person(effect, subject("doubt"), WaitKind::UnknownOutcome, message, Some(question)).await?;
        effect.announce()?;
        if answer != Some("repeat".into()) {
            let succeeded = earlier.and_then(|row| row.receipt.clone()).filter(Receipt::is_ok);
            return Ok(succeeded.unwrap_or_else(|| Answer::Skipped.into()));
        }
        is_cleared = true;
    }

    let mut approved = None;
    let _held = loop {
        wait_for_branch(effect).await?;
        // It must not see, or commit, half of a landing.
        let held =
            (effect.slot(&[Limit::Time]).await?, effect.unless_cancelled(effect.branch().turn().lock_owned()).await?);
        if is_cleared && effect.branch().passes().is_empty() {
            break held;
        }
        let checkout = Checkout::now(effect).await?;
        let since_gates = checkout.since_gates(effect);
        if is_cleared && since_gates.is_empty() || approved == Some(checkout.revision) {
            break held;
        }
        drop(held);
        let (request, what) = (subject("approval"), describe(exec));
        let since_asked = checkout.since_asked(effect, request).await?;
        let message =
            format!("run {what} in the real checkout, with your credentials and network{since_gates}{since_asked}");
        let is_approved = approve(effect, Hash::of_parts(&[&request.0, &checkout.revision.0]), message).await?;
        ensure!(is_approved, Kind::REJECTED.because(format!("`{}` was rejected", exec.summary())));
        approved = Some(checkout.revision);
    };
    let mut keeper = Keeper::unconfined().await?;
    let job = Process { env: run.host().settings.environment.clone(), cwd: Bytes::from_os(cwd), ..Process::default() };
    let job = with_command(finish_environment(run, job, &exec.access), exec);
    effect.announce()?;
    let exit = supervise(effect, &mut keeper, job, deadlines, Listen::Apart).await?;
    run.follow_branch();
    run.host().refresh_masks(run.workspace().root(), env_files_near(run.workspace().root()))?;
    run.executor().note_outward_action().await?;
    let failure = judge_exit(&format!("`{}`", exec.summary()), &exit, deadlines);
    let mut receipt = Receipt { answer: exit.answer(), ..conclude(effect, &exit, &Change::default(), failure)? };
    if receipt.is_result() {
        effect.secure(&receipt).await?;
    }
    if !effect.branch().passes().is_empty() {
        receipt.left = Some(Checkout::now(effect).await?.keep(effect).await?);
    }
    Ok(receipt)
}

/// Why running it might be a repeat.
fn doubt(effect: &Effect, earlier: Option<&Recorded>) -> Result<Option<String>> {
    if earlier.is_none() && effect.keyed().follows_unknown_outcome {
        return Ok(Some("was stopped the last time, and may or may not have taken effect".into()));
    }
    if let (None, Some(orphan)) = (earlier, effect.run().replay().orphan()) {
        let old = effect.store().effect(effect.run().id(), orphan)?.label;
        return Ok(Some(format!("is new, and may do again what `{old}` did before the script changed")));
    }
    let Some(row) = earlier else { return Ok(None) };
    let doubt = match row.receipt.as_ref().filter(|receipt| receipt.is_result()) {
        None => "was cut off, and may or may not have taken effect",
        Some(receipt) if receipt.expired.is_some() => "timed out, and may or may not have taken effect",
        Some(_) if row.basis != effect.keyed().intent.basis => "has run before, but what led up to it is different now",
        Some(receipt) if receipt.is_ok() => "has run before",
        Some(_) => "has run before and failed, perhaps after taking effect",
    };
    Ok(Some(doubt.into()))
}

/// Every part of the request, since an approval covers all of it.
fn describe(exec: &Exec) -> String {
    let variables = exec.env.iter().map(|(name, value)| format!("{name}={} ", shell_words::quote(&value.text())));
    let mut text = format!("`{}{}`", variables.collect::<String>(), exec.command_line());
    if !exec.access.cwd.is_root() {
        text += &format!(" in `{}`", exec.access.cwd);
    }
    if !exec.access.secrets.is_empty() {
        text += &format!(" with the secrets {}", list(&exec.access.secrets));
    }
    if let Some(stdin) = &exec.stdin {
        // Line breaks stay, since they can change what the input means.
        let start: String = stdin.text().chars().take(2000).collect();
        let more = if start.len() < stdin.text().len() { " and more" } else { "" };
        text += &format!(" with the input {start:?}{more} ({} bytes)", stdin.bytes.len());
    }
    text
}
