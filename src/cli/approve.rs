//! `swarm approve`

use super::{answer::reply, prelude::*};
use crate::engine::Reply;

/// Approve an outward action or a gate that a run waits for
#[derive(Args)]
pub struct Approve {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Which approval, if the run waits for several
    id: Option<u32>,
}

pub(super) fn run(args: Approve, context: &Context) -> Result<u8> {
    reply(context, &args.run, args.id, Reply::Approve, "approved")
}
