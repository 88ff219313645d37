//! Commands in views.

use anyhow::Result;

use super::{
    job::{Listen, command_answer, conclude},
    view::{self, needs_of},
};
use crate::{
    engine::Effect,
    model::{Exec, Kind, Limit, Receipt},
    verify::{judge_change, judge_exit},
    workspace::{Adopt, Harvest},
};

pub async fn run(effect: &Effect, exec: &Exec) -> Result<Receipt> {
    let (_slot, deadlines) = (effect.slot(&[Limit::Time]).await?, effect.deadlines());
    effect.announce()?;
    let mut lease = view::lease(effect, needs_of(exec), !exec.access.write.is_empty()).await?;
    let output = match view::run_in(effect, &mut lease.room, exec, deadlines, Listen::Apart).await {
        Ok(output) => output,
        Err(error) => {
            view::give_back(effect, lease, false);
            return Err(error);
        }
    };
    let adopts =
        output.exit.code == 0 && !exec.access.write.is_empty() && !lease.room.view.opened.tree.layer_names().is_empty();
    let untouched = !adopts && lease.room.view.is_untouched();
    let (lease, harvest) = if untouched {
        (lease, Harvest::default())
    } else {
        effect
            .run()
            .views()
            .harvest(lease, view::policy(effect, &exec.access), if adopts { Adopt::All } else { Adopt::Nothing })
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
        .or_else(|| judge_change(&name, &harvest, &exec.access.write, &effect.allow().write));
    // A failed test run still leaves a good build cache.
    let sound = refusal.is_none()
        && output.exit.stopped.is_none()
        && (output.exit.code == 0 || !harvest.change.changes_files());
    let mut receipt = conclude(
        effect,
        command_answer(&output),
        &output,
        &harvest,
        judge_exit(&name, &output.exit, deadlines).or(refusal),
    )?;
    if sound {
        receipt.layers = view::keep_layer(effect, &lease, harvest).await?;
    }
    view::give_back(effect, lease, untouched && output.pristine);
    Ok(receipt)
}
