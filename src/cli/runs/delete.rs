//! `swarm runs delete`

use crate::{cli::prelude::*, maintenance::delete_run};

/// Forget a run that is not running; the files that it changed stay as they are
#[derive(Args)]
pub struct Delete {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Confirm it
    #[arg(long)]
    yes: bool,
}

pub(super) fn run(args: Delete, context: &Context) -> Result<u8> {
    let run = context.find_run(&args.run)?;
    let id = &run.id;
    ensure!(args.yes, "a deleted run cannot be resumed, undone or applied; to delete run {id}, add `--yes`");
    delete_run(&context.host, &run)?;
    context.succeed(&json!({ "deleted": id }), || format!("deleted run {id}; `swarm gc` frees its blobs\n"))
}
