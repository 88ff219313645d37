//! Chooses a pool: capability first, then independence, then pace. A pure function.

use super::{PoolState, PoolStatus};
use crate::{
    agent::{Control, Model},
    model::{Candidate, Effort, Pick, Wanted, list, suggest},
};

/// Changing pools loses a warm prompt cache, so the pool in use is left only for one this far ahead.
const SWITCH_MARGIN: f64 = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub wanted: Wanted,
    /// The header's `allow.agents`.
    pub allowed: Option<Vec<String>>,
    /// These serve only if no other family can.
    pub avoided_families: Vec<String>,
    /// The pool that holds the conversation, which keeps it if it can serve.
    pub home: Option<String>,
}

/// What a pool would run for a call.
struct Offer {
    model: Option<String>,
    family: String,
}

pub fn select(pools: &[PoolStatus], demand: &Demand) -> Pick {
    let offers: Vec<_> = pools.iter().map(|pool| offer(pool, demand)).collect();
    let fitting: Vec<(&PoolStatus, &Offer)> =
        pools.iter().zip(&offers).filter_map(|(pool, offer)| Some((pool, offer.as_ref().ok()?))).collect();
    let avoided = |offer: &Offer| {
        demand.avoided_families.contains(&offer.family)
            || demand.wanted.independent.iter().any(|author| author.family == offer.family)
    };
    // A pool that is only busy is worth waiting for; one that is out is not.
    let other_family = fitting.iter().any(|(pool, offer)| !avoided(offer) && pool.back_at.is_none());
    let obstacle = |pool: &PoolStatus, offer: &Offer| match pool.most_in_flight {
        _ if pool.back_at.is_some() => pool.reason.clone(),
        Some(most) if pool.in_flight >= most => pool.reason.clone(),
        _ => (other_family && avoided(offer)).then(|| format!("it is of the author's family, `{}`", offer.family)),
    };
    let ready: Vec<&PoolStatus> =
        fitting.iter().filter(|(pool, offer)| obstacle(pool, offer).is_none()).map(|(pool, _)| *pool).collect();
    let home = ready.iter().find(|pool| demand.wanted.pools.is_empty() && demand.home.as_ref() == Some(&pool.name));
    let winner =
        home.map(|home| (*home, "it holds the conversation".into())).or_else(|| choose(&ready, &demand.wanted.pools));

    let mut pick = Pick { floor: demand.wanted.floor(), ..Pick::default() };
    for (pool, offer) in pools.iter().zip(&offers) {
        let hindrance = offer.as_ref().map_or_else(|unfit| Some(unfit.clone()), |offer| obstacle(pool, offer));
        let eligible = hindrance.is_none();
        let won = winner.as_ref().is_some_and(|(winner, _)| winner.name == pool.name);
        let outcome = winner.as_ref().map(|(it, why)| if won { why.clone() } else { lost_to(pool, it, demand) });
        let reason = hindrance.or(outcome);
        if let (true, Ok(Offer { model, family })) = (won, offer) {
            (pick.pool, pick.model, pick.family) = (Some(pool.name.clone()), model.clone(), Some(family.clone()));
        }
        pick.candidates.push(Candidate { pool: pool.name.clone(), eligible, won, reason: reason.unwrap_or_default() });
    }
    pick.waits = winner.is_none() && !fitting.is_empty();
    let awaited = fitting.iter().filter(|(pool, _)| pick.waits && !pool.needs_sign_in());
    pick.until = awaited.map(|(pool, _)| pool.back_at.unwrap_or(0)).min();
    pick.reason = winner.map_or_else(|| none_because(pools, &pick, demand), |(_, why)| why);
    pick
}

/// What `pool` would run, or why it can never serve this call.
fn offer(pool: &PoolStatus, Demand { wanted, allowed, .. }: &Demand) -> Result<Offer, String> {
    Err(if allowed.as_ref().is_some_and(|allowed| !allowed.contains(&pool.name)) {
        "it is not in `allow.agents`".into()
    } else if !wanted.pools.is_empty() && !wanted.pools.contains(&pool.name) {
        format!("the call is for {}", list(&wanted.pools))
    } else if wanted.independent.iter().any(|author| author.pool == pool.name) {
        "it wrote a result that the call must be independent of".into()
    } else if matches!(pool.state, PoolState::Unverified | PoolState::Unavailable) && pool.back_at.is_none() {
        let [reason, fix] = [&pool.reason, &pool.fix].map(|text| text.as_deref().unwrap_or_default());
        format!("it is {}: {reason}; {fix}", pool.state)
    } else if wanted.tools.is_some() && !pool.controls.contains(&Control::Tools) {
        "it cannot enforce `tools`".into()
    } else {
        return choose_model(pool, wanted);
    })
}

fn choose_model(pool: &PoolStatus, wanted: &Wanted) -> Result<Offer, String> {
    let floor = wanted.floor();
    let find = |name: &String| pool.models.iter().find(|model| model.name == *name);
    let passes = |name: Option<&String>, tier: u8, known: Option<&Model>| {
        let subject = name.map_or("it".into(), |name| format!("`{name}`"));
        if tier < floor {
            return Err(format!("{subject} is tier {tier}, and the call needs tier {floor}"));
        }
        if known.is_some_and(|model| model.retains_data) && !pool.allow_data_retention {
            return Err(format!("{subject} retains data; to opt in, set `allow_data_retention = true` for the pool"));
        }
        let family = known.and_then(|model| model.family.as_ref()).unwrap_or(&pool.family);
        Ok(Offer { model: name.cloned(), family: family.clone() })
    };
    let named = |model: &Model| passes(Some(&model.name), model.tier, Some(model));
    let usual = || {
        let known = pool.model.as_ref().map_or_else(|| pool.models.iter().find(|model| model.default), find);
        passes(pool.model.as_ref(), pool.tier, known)
    };
    let can_choose = pool.controls.contains(&Control::Model);
    match &wanted.model {
        Some(pinned) if pool.model.as_ref() == Some(pinned) => usual(),
        Some(_) if !can_choose => Err("it cannot be told which model to run".into()),
        Some(pinned) if let Some(model) = find(pinned) => named(model),
        Some(pinned) => {
            Err(format!("it has no model `{pinned}`; {}", suggest(pinned, pool.models.iter().map(|it| &it.name))))
        }
        None if pool.model.is_some() || !can_choose => usual(),
        None => {
            let effort = wanted.effort.unwrap_or(Effort::ALL[usize::from(floor.clamp(1, 3)) - 1]);
            let preferred = pool.preferred.get(&effort).and_then(find).and_then(|model| named(model).ok());
            let any_other = |why| pool.models.iter().find_map(|model| named(model).ok()).ok_or(why);
            preferred.map_or_else(usual, Ok).or_else(any_other)
        }
    }
}

fn pace(pool: &PoolStatus) -> String {
    let meters = if pool.meters.iter().any(|meter| meter.is_long()) { "" } else { "unmetered, " };
    format!("{meters}surplus {:.0} with {} in flight", pool.surplus + 0.0, pool.in_flight)
}

fn choose<'a>(ready: &[&'a PoolStatus], preference: &[String]) -> Option<(&'a PoolStatus, String)> {
    if !preference.is_empty() {
        let first = preference.iter().find_map(|name| ready.iter().find(|pool| pool.name == *name))?;
        return Some((first, "it is the first of the call's pools that can serve".into()));
    }
    // The first of equals wins, so the config's order settles a tie.
    let ahead = |a: &'a PoolStatus, b: &'a PoolStatus| if (b.surplus, -b.cost) > (a.surplus, -a.cost) { b } else { a };
    // A dearer pool that stood in for a cheaper one does not keep the work once that can serve again.
    let holds = |a: &'a PoolStatus, b: &'a PoolStatus| if (-b.cost, b.turn) > (-a.cost, a.turn) { b } else { a };
    let in_use = ready.iter().copied().filter(|pool| pool.turn > 0).reduce(holds);
    let beats =
        |pool: &&PoolStatus| in_use.is_none_or(|it| pool.cost <= it.cost && pool.surplus >= it.surplus + SWITCH_MARGIN);
    let (winner, why) = match (ready.iter().copied().filter(beats).reduce(ahead), in_use) {
        (best, None) => (best?, "it is the most behind its pace".into()),
        (Some(best), Some(in_use)) => {
            (best, format!("it is at least {SWITCH_MARGIN} points further behind its pace than `{}`", in_use.name))
        }
        (None, Some(in_use)) => {
            (in_use, format!("it is in use, and none that costs no more is {SWITCH_MARGIN} points further behind"))
        }
    };
    Some((winner, format!("{why} ({})", pace(winner))))
}

fn lost_to(pool: &PoolStatus, winner: &PoolStatus, demand: &Demand) -> String {
    match () {
        () if !demand.wanted.pools.is_empty() => format!("the call prefers `{}`", winner.name),
        () if demand.home.as_ref() == Some(&winner.name) => format!("`{}` holds the conversation", winner.name),
        () if pool.surplus <= winner.surplus => {
            format!("it is no further behind its pace than `{}` ({})", winner.name, pace(pool))
        }
        () if pool.cost > winner.cost => format!("it costs more than `{}` ({})", winner.name, pace(pool)),
        () => format!("it is less than {SWITCH_MARGIN} points further behind than the pool in use ({})", pace(pool)),
    }
}

fn none_because(pools: &[PoolStatus], pick: &Pick, demand: &Demand) -> String {
    let names = || pools.iter().map(|pool| &pool.name);
    let unknown = demand.wanted.pools.iter().filter(|name| !names().any(|known| known == *name));
    let mut reasons: Vec<_> =
        unknown.map(|name| format!("there is no pool `{name}`; {}", suggest(name, names()))).collect();
    let asked =
        |candidate: &&Candidate| demand.wanted.pools.is_empty() || demand.wanted.pools.contains(&candidate.pool);
    reasons.extend(pick.candidates.iter().filter(asked).map(|it| format!("`{}`: {}", it.pool, it.reason)));
    match pools {
        [] => "no agent CLI is on PATH; install one and sign in, and check with `swarm doctor`".into(),
        _ => format!("no pool can serve this call{}. {}", if pick.waits { " now" } else { "" }, reasons.join(". ")),
    }
}
