//! `swarm verify`

use super::prelude::*;
use crate::{
    authoring::ScriptSource,
    evidence::{Recheck, recheck},
    model::list,
};

/// Run a run's checks again, on its checkout as that is now
#[derive(Args)]
pub struct Verify {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(args: Verify, context: &Context) -> Result<u8> {
    let (foreground, run) = (Foreground::take()?, context.placed(context.find_work(&args.run)?)?);
    let Recheck { name, script, left_out } = recheck(&context.dossier(&run)?)?;
    if !left_out.is_empty() {
        context.host.note(format!("reviews and approvals are not asked for again: {}", list(&left_out)));
    }
    let source = ScriptSource::Text { name, text: script.into() };
    let start = args.flags.start(source, run.folder()?);
    foreground.run(context, &args.flags, |host, grants| {
        authoring::start_recheck(host, &authoring::Start { grants, ..start.clone() }, &run)
    })
}
