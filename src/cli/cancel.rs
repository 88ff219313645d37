//! `swarm cancel`

use super::prelude::*;
use crate::model::{millis, show_duration};

/// Stop a run, or one of its effects, and wait until its processes have gone
#[derive(Args)]
pub struct Cancel {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Stop only this effect, which fails with `rejected`
    #[arg(long, value_name = "ID")]
    effect: Option<EffectId>,
}

pub(super) fn run(args: Cancel, context: &Context) -> Result<u8> {
    let run = context.find_run(&args.run)?;
    let took = engine::cancel(&context.host.store, &run, args.effect)?;
    let status = context.find_run(&run.id.0)?.status;
    context.succeed(&json!({ "run": run.id, "effect": args.effect, "status": status, "took_ms": took }), || {
        let took = show_duration(millis(took));
        let what = args.effect.map_or("it".into(), |effect| format!("effect {effect}"));
        format!("{what} stopped in {took}; run {} is {}\n", run.id, status.name())
    })
}
