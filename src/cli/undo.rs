//! `swarm undo`

use super::prelude::*;

/// Take a run's change back out of the checkout, whole or not at all
#[derive(Args)]
pub struct Undo {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Undo only this effect
    #[arg(long, value_name = "ID")]
    effect: Option<EffectId>,
    /// Show what would be restored, and change nothing
    #[arg(long)]
    preview: bool,
}

pub(super) fn run(args: Undo, context: &Context) -> Result<u8> {
    let undone =
        engine::undo(&context.host, &context.placed(context.find_work(&args.run)?)?, args.effect, args.preview)?;
    context.output(&undone, || {
        let closing = match (undone.restored.is_empty(), undone.refused.is_empty()) {
            (_, false) => "nothing was undone, since the run's lines in those files have been changed\n",
            (true, true) => "there was nothing to undo\n",
            (false, true) => "",
        };
        report::path_lines(if args.preview { "would restore" } else { "restored" }, &undone.restored)
            + &report::path_lines("refused", &undone.refused)
            + closing
    });
    Ok(u8::from(!undone.refused.is_empty()))
}
