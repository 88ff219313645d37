//! Commands in views.

use anyhow::Result;

use super::{
    branch::Missing,
    effect::Effect,
    job::{Listen, Output},
    views::Room,
};
use crate::{
    admission::admit,
    model::{Answer, Bytes, Deadlines, Exec, Failure, Kind, Limit, Receipt, Request},
    supervisor::Job,
    verify::{judge_change, judge_exit},
    workspace::{Adopt, Clocks, Fence, Harvest, Needs},
};

pub fn needs_of(exec: &Exec) -> Needs {
    let program = Some(exec.argv[0].as_path()).filter(|program| Fence::needs_exposing(program));
    Needs { network: exec.network, keeps_caches: exec.network, program: program.map(Into::into), ..Needs::default() }
}

/// Puts a command's own arguments, variables and input into a job.
pub fn with_command(mut job: Job, exec: &Exec) -> Job {
    job.argv.clone_from(&exec.argv);
    job.env.0.extend(exec.env.clone());
    job.stdin = exec.stdin.as_ref().map(|stdin| Bytes(stdin.bytes.to_vec())).unwrap_or_default();
    job
}

impl Effect {
    pub async fn command(&self, exec: &Exec) -> Result<Receipt> {
        let (_slot, deadlines) = (self.slot(&[Limit::Time]).await?, self.keyed.call.deadlines);
        self.announce()?;
        let mut lease = self.lease(needs_of(exec), !exec.access.write.is_empty()).await?;
        let output = match self.run_in(&mut lease.room, exec, deadlines, Listen::Apart).await {
            Ok(output) => output,
            Err(error) => {
                self.give_back(lease, false);
                return Err(error);
            }
        };
        let adopts = output.exit.code == 0
            && !exec.access.write.is_empty()
            && !lease.room.view.opened.tree.layer_names().is_empty();
        let untouched = !adopts && lease.room.view.is_untouched();
        let (lease, harvest) = if untouched {
            (lease, Harvest::default())
        } else {
            self.harvest_with(lease, self.policy(&exec.access), if adopts { Adopt::All } else { Adopt::Nothing })
                .await?
        };
        let name = format!("`{}`", exec.summary());
        let moved_refs = || {
            Kind::SCOPE.because(format!(
                "{name} moved a git ref, and `.git` never lands; use `external = true` to commit or switch branches"
            ))
        };
        let refusal = harvest
            .moved_refs
            .then(moved_refs)
            .or_else(|| judge_change(&name, &harvest, &exec.access.write, &self.allow().write));
        // A failed test run still leaves a good build cache.
        let sound = refusal.is_none()
            && output.exit.stopped.is_none()
            && (output.exit.code == 0 || !harvest.change.changes_files());
        let mut receipt = self.conclude(
            command_answer(&output),
            &output,
            &harvest,
            judge_exit(&name, &output.exit, deadlines).or(refusal),
        )?;
        if sound {
            receipt.layers = self.keep_layer(&lease, harvest).await?;
        }
        self.give_back(lease, untouched && output.pristine);
        Ok(receipt)
    }

    pub async fn run_in(
        &self,
        room: &mut Room,
        exec: &Exec,
        deadlines: Deadlines,
        listen: Listen<'_>,
    ) -> Result<Output> {
        let cwd = self.working_dir_in(&room.view.opened.tree, &exec.access.cwd).await?;
        let job = with_command(self.job_in(room, &needs_of(exec), &cwd, &exec.access), exec);
        // Boxed, so that the many commands that wait for a slot do not each hold its buffers.
        Box::pin(self.supervise(&mut room.keeper, job, deadlines, listen)).await
    }

    /// The receipt of a job that has ended. Its change is stored whether or not it may land.
    pub fn conclude(
        &self,
        answer: Answer,
        output: &Output,
        harvest: &Harvest,
        failure: Option<Failure>,
    ) -> Result<Receipt> {
        let change = &harvest.change;
        let wanted =
            if failure.is_some() || output.was_cancelled() { change.changes_files() } else { !change.is_empty() };
        let stored = wanted.then(|| self.run.store().put_change(change)).transpose()?;
        if output.was_cancelled() {
            return Ok(Receipt { outcome: self.cancelled_outcome(), answer, kept: stored, ..Receipt::default() });
        }
        let expired =
            failure.as_ref().filter(|failure| failure.kind == Kind::TIMEOUT).map(|_| self.keyed.call.deadlines);
        let receipt = Receipt { answer, change: stored, changed: change.paths(), expired, ..Receipt::default() };
        Ok(match failure {
            Some(failure) => receipt.refused(failure),
            None => receipt,
        })
    }

    /// Runs a recorded command again for its ignored files alone. Its result and its change stand as recorded.
    pub async fn rebuild(&self, missing: &Missing) -> Result<()> {
        let (run, exec) = (&self.run, &missing.command);
        run.host.note(format!("running `{}` again, since the ignored files that it made are gone", exec.summary()));
        admit(&Request::Exec(exec.clone()), &run.header.allow, false).map_err(|denied| anyhow::anyhow!("{denied}"))?;
        let mut room = run.open_room(missing.below.clone(), needs_of(exec), run.shelf.temporary_dir()).await?;
        let output =
            self.run_in(&mut room, exec, missing.deadlines, Listen::Apart).await.map_err(|error| {
                match error.downcast::<Failure>() {
                    Ok(failure) => anyhow::anyhow!("{failure}"),
                    Err(other) => other,
                }
            })?;
        self.unless_cancelled(async {}).await?;
        if let Some(failure) = output.exit.cut_short(&format!("`{}`", exec.summary()), missing.deadlines) {
            anyhow::bail!("{failure}");
        }
        let (effect, shelf, policy) = (missing.effect, run.shelf.clone(), self.policy(&exec.access));
        if shelf.began(effect).is_none() {
            shelf.note_beginning(effect, Clocks::at(missing.started))?;
        }
        let view = room.view;
        room.view = run
            .blocking(move |workspace| {
                view.collect()?;
                let mut harvest = workspace.harvest(&view.opened, &policy)?;
                harvest.rewrote |= harvest.change.changes_files();
                anyhow::ensure!(
                    harvest.holding_secrets.is_empty(),
                    "a command that was run again wrote a secret to a file"
                );
                shelf.keep_layer(effect, &view.opened.upper, &harvest).map(|()| view)
            })
            .await?;
        run.release(room, &run.branch, None);
        Ok(())
    }
}

pub fn command_answer(output: &Output) -> Answer {
    Answer::Command { code: output.exit.code, stdout: output.stdout, stderr: output.stderr }
}
