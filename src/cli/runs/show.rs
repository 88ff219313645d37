//! `swarm runs show`

use serde::Serialize;
use serde_json::Value;

use crate::{
    cli::prelude::*,
    model::{Report, Wait},
    store::{EffectDetail, Page, RunRecord, Totals},
};

const PAGE: usize = 200;
const MOST_ACTIONS: usize = 20;

/// Show a run's tree of effects, its result and what it waits for, or all about one effect
#[derive(Args)]
pub struct Show {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// An effect's id
    #[arg(conflicts_with_all = ["after", "limit"])]
    effect: Option<EffectId>,
    /// Show the effects that follow this one, instead of those that matter most
    #[arg(long, value_name = "ID")]
    after: Option<EffectId>,
    /// Show at most this many effects [default: 200, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Serialize)]
struct RunDocument {
    #[serde(flatten)]
    overview: Value,
    report: Option<Report>,
    waiting: Vec<Wait>,
    totals: Totals,
    effects: Vec<EffectDetail>,
}

#[derive(Serialize)]
struct EffectDocument {
    #[serde(flatten)]
    effect: EffectDetail,
    actions: Vec<String>,
}

pub(super) fn run(args: Show, context: &Context) -> Result<u8> {
    let (store, run) = (&context.host.store, context.find_run(&args.run)?);
    if let Some(effect) = args.effect {
        return show_effect(context, &run, effect);
    }
    let whole = context.json && args.after.is_none() && args.limit.is_none();
    let page = Page { after: args.after, most: if whole { 0 } else { args.limit.unwrap_or(PAGE) } };
    let (result, waiting) = (store.report(&run.id)?, store.open_waits(&run.id)?);
    let outline = store.outline(&run.id, page)?;
    if context.json {
        let effects = if whole { store.effect_details(&run.id, None)? } else { outline.effects };
        let (overview, totals) = (super::overview(&run), outline.totals);
        report::print_json(&RunDocument { overview, report: result, waiting, totals, effects });
    } else {
        report::print_styled(&report::run_detail(&run, result.as_ref(), &outline, args.after.is_some(), &waiting));
    }
    Ok(0)
}

fn show_effect(context: &Context, run: &RunRecord, id: EffectId) -> Result<u8> {
    let store = &context.host.store;
    let effect = store.effect(&run.id, id)?;
    let activity = store.activity(&run.id, 0, i64::MAX)?;
    let mut actions: Vec<_> = activity.into_iter().filter(|(by, _)| *by == id).map(|(_, text)| text).collect();
    actions.drain(..actions.len().saturating_sub(MOST_ACTIONS));
    let document = EffectDocument { effect, actions };
    context.succeed(&document, || report::effect_detail(run, &document.effect, &document.actions))
}
