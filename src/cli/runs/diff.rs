//! `swarm runs diff`

use crate::{
    cli::prelude::*,
    workspace::{from_repository_top, patch},
};

/// Print what a run changed, as a patch that `git apply` takes
#[derive(Args)]
pub struct Diff {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Only this effect's change, even if it was refused
    #[arg(long, value_name = "ID")]
    effect: Option<EffectId>,
}

pub(super) fn run(args: Diff, context: &Context) -> Result<u8> {
    let (store, run, mut text) = (&context.host.store, context.find_work(&args.run)?, Vec::new());
    let change = engine::run_change(store, &run, args.effect)?;
    patch(&from_repository_top(&change, &run.workspace), store, &mut text)?;
    let document = || json!({ "run": run.id, "changed": change.paths(), "diff": String::from_utf8_lossy(&text) });
    if context.json {
        report::print_json(&document())
    } else {
        report::print(&text)
    }
    Ok(0)
}
