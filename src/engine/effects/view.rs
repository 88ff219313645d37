//! The views and layers of one effect.

use anyhow::Result;

use super::job::{Listen, Output, finish_environment, supervise, with_command};
use crate::{
    admission::admit,
    engine::{Effect, Lease, Missing, Room},
    model::{Access, Deadlines, EffectId, Exec, Failure, Request},
    workspace::{Clocks, Fence, Harvest, Needs, Policy, Tree},
};

pub fn needs_of(exec: &Exec) -> Needs {
    let program = Some(exec.argv[0].as_path()).filter(|program| Fence::needs_exposing(program));
    Needs { network: exec.network, keeps_caches: exec.network, program: program.map(Into::into), ..Needs::default() }
}

/// The task's tree, with any layers that had gone made again.
pub async fn tree(effect: &Effect) -> Result<Tree> {
    loop {
        let next = effect.branch().missing.borrow().iter().find(|missing| !missing.rebuilt.initialized()).cloned();
        let Some(missing) = next else {
            return Ok(effect.keyed().scope.tree(effect.branch(), effect.run().views().shelf()));
        };
        missing.rebuilt.get_or_try_init(|| Box::pin(rebuild(effect, &missing))).await?;
    }
}

pub async fn lease(effect: &Effect, needs: Needs, fresh: bool) -> Result<Lease> {
    let (branch, tree) = (effect.branch(), tree(effect).await?);
    let changes = branch.changes();
    let lease = effect.run().views().lease(branch, tree, needs, fresh, !effect.keyed().scope.has_layers()).await?;
    effect.note_view(lease.room.view.opened.moment, changes);
    Ok(lease)
}

pub async fn run_in(
    effect: &Effect,
    room: &mut Room,
    exec: &Exec,
    deadlines: Deadlines,
    listen: Listen<'_>,
) -> Result<Output> {
    let (run, views) = (effect.run(), effect.run().views());
    let cwd = views.working_dir_in(&room.view.opened.tree, &exec.access.cwd).await?;
    let job = with_command(finish_environment(run, views.job_in(room, &needs_of(exec), &cwd), &exec.access), exec);
    // Boxed, so that the many commands that wait for a slot do not each hold its buffers.
    Box::pin(supervise(effect, &mut room.keeper, job, deadlines, listen)).await
}

pub fn policy(effect: &Effect, access: &Access) -> Policy {
    let (ceiling, write, scratch) = (effect.allow().write.clone(), access.write.clone(), access.scratch.clone());
    Policy {
        ceiling,
        write,
        scratch,
        drop_new: false,
        secrets: effect.host().secrets(),
        search_ignored: !access.secrets.is_empty(),
    }
}

/// Keeps the job's ignored files as this effect's layer, if they were built from what the tree holds.
pub async fn keep_layer(effect: &Effect, lease: &Lease, harvest: Harvest) -> Result<Vec<EffectId>> {
    if harvest.ignored.is_empty() || harvest.dropped_edits || effect.view_is_current() != Some(true) {
        return Ok(Vec::new());
    }
    let id = effect.id()?;
    effect.run().views().keep_layer(id, lease, harvest).await.map(|()| vec![id])
}

pub fn give_back(effect: &Effect, lease: Lease, reusable: bool) {
    // A view that shows a child script's layers must not serve anyone else.
    effect.run().views().give_back(lease, effect.branch(), reusable && !effect.keyed().scope.has_layers());
}

/// Runs a recorded command again for its ignored files alone. Its result and its change stand as recorded.
async fn rebuild(effect: &Effect, missing: &Missing) -> Result<()> {
    let (run, exec) = (effect.run(), &missing.command);
    run.host().note(format!("running `{}` again, since the ignored files that it made are gone", exec.summary()));
    admit(&Request::Exec(exec.clone()), &run.header().allow, false).map_err(|denied| anyhow::anyhow!("{denied}"))?;
    let mut room =
        run.views().open_room(missing.below.clone(), needs_of(exec), run.views().shelf().temporary_dir()).await?;
    let output =
        run_in(effect, &mut room, exec, missing.deadlines, Listen::Apart).await.map_err(|error| {
            match error.downcast::<Failure>() {
                Ok(failure) => anyhow::anyhow!("{failure}"),
                Err(other) => other,
            }
        })?;
    effect.unless_cancelled(async {}).await?;
    if let Some(failure) = output.exit.cut_short(&format!("`{}`", exec.summary()), missing.deadlines) {
        anyhow::bail!("{failure}");
    }
    let (id, shelf, policy) = (missing.effect, run.views().shelf().clone(), policy(effect, &exec.access));
    if shelf.began(id).is_none() {
        shelf.note_beginning(id, Clocks::at(missing.started))?;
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
            shelf.keep_layer(id, &view.opened.upper, &harvest).map(|()| view)
        })
        .await?;
    run.views().release(room, run.branch(), None);
    Ok(())
}
