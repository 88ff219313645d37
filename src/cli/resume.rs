//! `swarm resume`

use super::prelude::*;
use crate::{
    authoring::{Continuation, Version},
    engine::GoneWork,
    store::RunFilter,
};

/// Go on with a run, reusing every effect that has finished
#[derive(Args)]
pub struct Resume {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Use the script as it now is on disk
    #[arg(long, conflicts_with = "original")]
    edited: bool,
    /// Use the script as the run stored it
    #[arg(long)]
    original: bool,
    /// Run every failed effect again, also those that the script handled
    #[arg(long)]
    retry_failed: bool,
    /// Run this effect again, whatever its result was
    #[arg(long, value_name = "ID")]
    redo: Vec<EffectId>,
    /// If work that the run landed has gone, land it again
    #[arg(long, conflicts_with = "without_landed")]
    reland: bool,
    /// If work that the run landed has gone, go on without it
    #[arg(long)]
    without_landed: bool,
    /// Go on in the git branch that is checked out now
    #[arg(long)]
    here: bool,
    /// Show what would be reused and what would run, and spend nothing
    #[arg(long)]
    preview: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(args: Resume, context: &Context) -> Result<u8> {
    let (named, work) = (context.find_run(&args.run)?, context.find_work(&args.run)?);
    // A `swarm verify` that has ended does not take the place of the unfinished run before it.
    let means_work = args.run == "last" && !work.status.is_success() && !RunFilter::ACTIVE.contains(&named.status);
    let run = context.placed(if means_work { work } else { named })?.id;
    let gone_work = args.reland.then_some(GoneWork::Reland).or(args.without_landed.then_some(GoneWork::Waive));
    let gone_work = gone_work.unwrap_or_default();
    let how = Continuation {
        version: args.edited.then_some(Version::Edited).or(args.original.then_some(Version::Original)),
        inputs: args.flags.inputs(),
        grants: args.flags.grants(),
        resume: engine::Resume { retry_failed: args.retry_failed, redo: args.redo, gone_work, here: args.here },
    };
    if args.preview {
        let preview = authoring::preview(&context.host, &run, &how)?;
        return context.succeed(&preview, || report::preview(&preview));
    }
    Foreground::take()?.run(context, &args.flags, |host, grants| {
        authoring::resume(host, &run, &Continuation { grants, ..how.clone() })
    })
}
