//! `swarm resume`

use anyhow::Result;
use clap::Args;

use super::{
    Context,
    foreground::{Foreground, RunFlags},
};
use crate::{
    authoring::{self, Continuation, Version},
    engine::{self, GoneWork},
    model::EffectId,
    report,
    store::RunFilter,
};

/// Go on with a run, reusing every effect that has finished
#[derive(Args)]
#[command(
    after_help = "Examples:\n  swarm resume last\n  swarm resume k7m2qx --edited --preview\n  swarm resume k7m --limit agents=50"
)]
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

impl Resume {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let (named, work) = (context.find_run(&self.run)?, context.find_work(&self.run)?);
        // A `swarm verify` that has ended does not take the place of the unfinished run before it.
        let means_work = self.run == "last" && !work.status.is_success() && !RunFilter::ACTIVE.contains(&named.status);
        let run = if means_work { work.id } else { named.id };
        let gone_work = self
            .reland
            .then_some(GoneWork::Reland)
            .or(self.without_landed.then_some(GoneWork::Waive))
            .unwrap_or_default();
        let how = Continuation {
            version: self.edited.then_some(Version::Edited).or(self.original.then_some(Version::Original)),
            inputs: self.flags.inputs(),
            grants: self.flags.grants(),
            resume: engine::Resume { retry_failed: self.retry_failed, redo: self.redo, gone_work, here: self.here },
        };
        if self.preview {
            let preview = authoring::preview(&context.host, &run, &how)?;
            context.output(&preview, || report::preview(&preview));
            return Ok(0);
        }
        Foreground::take()?.run(context, &self.flags, |host, grants| {
            authoring::resume(host, &run, &Continuation { grants, ..how.clone() })
        })
    }
}
