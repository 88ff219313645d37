//! Commands in views.

use anyhow::Result;

use super::{
    job::{Output, command_answer, conclude},
    view::{self, Command, Ran},
};
use crate::{
    engine::Effect,
    exec::{Harvest, Keep, Role},
    model::{Exec, Kind, Limit, Receipt},
    verify::{judge_change, judge_exit},
};

pub async fn run(effect: &Effect, exec: &Exec) -> Result<Receipt> {
    let (_slot, deadlines, name) =
        (effect.slot(&[Limit::Time]).await?, effect.deadlines(), format!("`{}`", exec.summary()));
    let refusal = |harvest: &Harvest| match harvest.moved_refs {
        true => Some(Kind::SCOPE.because(format!(
            "{name} moved a git ref, and `.git` never lands; use `external = true` to commit or switch branches"
        ))),
        false => judge_change(&name, harvest, &exec.access.write, &effect.allow().write),
    };
    let keep = |output: &Output, harvest: &Harvest| match output.exit.code {
        _ if refusal(harvest).is_some() || output.exit.stopped.is_some() => Keep::Nothing,
        0 => Keep::All,
        // A failed test run still leaves a good build cache.
        _ => Keep::Caches,
    };
    let command =
        Command { exec, role: Role::Command, deadlines, files: view::files(effect), owner: effect.announce()? };
    let Ran { output, harvest, layers, .. } = view::run(effect, command, &keep).await?;
    let failure = judge_exit(&name, &output.exit, deadlines).or_else(|| refusal(&harvest));
    Ok(Receipt { layers, ..conclude(effect, command_answer(&output), &output, &harvest, failure)? })
}
