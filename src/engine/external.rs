//! Outward actions. They run in the real checkout, and never twice unless a person says so.

use anyhow::{Result, anyhow};

use super::{
    command::{command_answer, with_command},
    effect::Effect,
    job::Listen,
    replay::may_have_acted,
};
use crate::{
    config::Grant,
    model::{Answer, Bytes, Change, Exec, Hash, Kind, Limit, Question, Receipt, WaitKind, list},
    store::Recorded,
    supervisor::{Confinement, Job, Keeper},
    verify::judge_exit,
    workspace::{Harvest, Tree},
};

impl Effect {
    pub async fn external(&self, exec: &Exec) -> Result<Receipt> {
        let (run, intent, deadlines) = (&self.run, &self.keyed.intent, self.keyed.call.deadlines);
        let cwd = self.working_dir_in(&Tree::default(), &exec.access.cwd).await?.under(run.workspace.root());
        // An answer is good for this request, on this basis, once.
        let subject = |purpose: &str| {
            Hash::of_parts(&[purpose.as_bytes(), &intent.key.0, &intent.basis.0, &self.past.0.len().to_le_bytes()])
        };
        let earlier = self.past.0.iter().rfind(|row| may_have_acted(row));
        if let Some(doubt) = self.doubt(earlier)? {
            let question = Question { choices: vec!["repeat".into(), "skip".into()], ..Question::default() };
            let message = format!("{} {doubt}. Run it now (repeat), or go on without it (skip)?", describe(exec));
            let answer =
                self.put_to_person(subject("doubt"), WaitKind::UnknownOutcome, message, Some(question), None).await?;
            self.announce()?;
            if answer != Some("repeat".into()) {
                let succeeded = earlier.and_then(|row| row.receipt.clone()).filter(Receipt::is_ok);
                return Ok(succeeded.unwrap_or_else(|| Answer::Skipped.into()));
            }
        } else if !run.is_granted(&Grant::External(exec.argv[0].to_string())) {
            let message = format!("run {} in the real checkout, with your credentials and network", describe(exec));
            if self.put_to_person(subject("approval"), WaitKind::Approval, message, None, None).await?
                != Some(true.into())
            {
                return Err(Kind::REJECTED.because(format!("`{}` was rejected", exec.summary())).into());
            }
        }

        let _slot = self.slot(&[Limit::Time]).await?;
        // It must not see, or commit, half of a landing.
        let _turn = self.unless_cancelled(self.keyed.branch.turn.lock()).await?;
        let mut keeper = Keeper::start(Confinement::None).await?.map_err(|why| anyhow!(why))?;
        let mut env = run.host.settings.environment.clone();
        run.finish_environment(&mut env, &cwd, &exec.access.secrets);
        let job = with_command(Job { env, cwd: Bytes::from_os(cwd), ..Job::default() }, exec);
        self.announce()?;
        let output = self.supervise(&mut keeper, job, deadlines, Listen::Apart).await?;
        run.blocking(|workspace| {
            workspace.remember(&Change::default());
            Ok(())
        })
        .await?;
        let failure = judge_exit(&format!("`{}`", exec.summary()), &output.exit, deadlines);
        let receipt = self.conclude(command_answer(&output), &output, &Harvest::default(), failure)?;
        if receipt.is_result() {
            self.secure(&receipt).await?;
        }
        Ok(receipt)
    }

    /// Why running it might be a repeat.
    fn doubt(&self, earlier: Option<&Recorded>) -> Result<Option<String>> {
        if earlier.is_none() && self.keyed.follows_unknown_outcome {
            return Ok(Some("was stopped the last time, and may or may not have taken effect".into()));
        }
        if let (None, Some(orphan)) = (earlier, self.run.replay.borrow().orphan()) {
            let old = self.run.store().effect(&self.run.id, orphan)?.label;
            return Ok(Some(format!("is new, and may do again what `{old}` did before the script changed")));
        }
        Ok(earlier.map(|row| {
            match row.receipt.as_ref().filter(|receipt| receipt.is_result()) {
                None => "was cut off, and may or may not have taken effect",
                Some(receipt) if receipt.expired.is_some() => "timed out, and may or may not have taken effect",
                Some(_) if row.basis != self.keyed.intent.basis => {
                    "has run before, but what led up to it is different now"
                }
                Some(receipt) if receipt.is_ok() => "has run before",
                Some(_) => "has run before and failed, perhaps after taking effect",
            }
            .into()
        }))
    }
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
