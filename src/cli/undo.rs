//! `swarm undo`

use anyhow::Result;
use clap::Args;

use super::Context;
use crate::{engine, model::EffectId, report};

/// Put back the files that a run changed, except those that have changed since
#[derive(Args)]
#[command(after_help = "Examples:\n  swarm undo last\n  swarm undo k7m2qx --effect 4")]
pub struct Undo {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Undo only this effect
    #[arg(long, value_name = "ID")]
    effect: Option<EffectId>,
}

impl Undo {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let undone = engine::undo(&context.host, &context.find_work(&self.run)?, self.effect)?;
        context.output(&undone, || {
            let closing = match (undone.restored.is_empty(), undone.refused.is_empty()) {
                (_, false) => "refused files have changed since, and were left as they are\n",
                (true, true) => "there was nothing to undo\n",
                (false, true) => "",
            };
            report::path_lines("restored", &undone.restored) + &report::path_lines("refused", &undone.refused) + closing
        });
        Ok(u8::from(!undone.refused.is_empty()))
    }
}
