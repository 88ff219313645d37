//! Which pool serves a call.

use std::time::Duration;

use swarm::{
    model::{Pick, RunId, Tools, Wanted},
    router::{Demand, Flight, PoolRecords, PoolStatus, select},
};

use super::names;

fn pool(name: &str, tier: u8) -> PoolStatus {
    PoolStatus { name: name.into(), family: name.into(), tier, ..PoolStatus::default() }
}

fn pick_by_tier(wanted: Wanted) -> Pick {
    select(&[pool("a", 1), pool("b", 2), pool("c", 3)], &Demand { wanted, ..Demand::default() })
}

fn role(role: &str) -> Wanted {
    Wanted { role: Some(role.into()), ..Wanted::default() }
}

#[test]
fn capability_comes_first_and_nothing_lowers_the_floor() {
    for (wanted, pool) in [
        (role("scout"), "a"),
        (Wanted::default(), "b"),
        (role("test"), "b"),
        (Wanted { tier: Some(1), ..role("security") }, "c"),
        (Wanted { tier: Some(3), ..role("docs") }, "c"),
        (Wanted { pools: names(&["a", "b", "c"]), ..role("audit") }, "c"),
    ] {
        let pick = pick_by_tier(wanted.clone());
        assert_eq!(pick.pool.as_deref(), Some(pool), "{wanted:?}: {pick:?}");
        let is_explained = pick.candidates.iter().all(|candidate| !candidate.reason.is_empty());
        assert!(pick.candidates.len() == 3 && is_explained, "{pick:?}");
    }
}

#[test]
fn a_call_that_no_pool_can_ever_serve_does_not_wait_and_is_told_why() {
    let tools = Tools { allow: None, deny: names(&["Bash"]) };
    for (wanted, words) in [
        (Wanted { pools: names(&["b"]), ..role("review") }, "tier 2, and the call needs tier 3"),
        (Wanted { pools: names(&["bb"]), ..Wanted::default() }, "did you mean `b`"),
        (Wanted { tools: Some(tools), ..Wanted::default() }, "cannot enforce `tools`"),
        (Wanted { model: Some("big".into()), ..Wanted::default() }, "cannot be told which model"),
    ] {
        let pick = pick_by_tier(wanted);
        assert!(pick.pool.is_none() && !pick.waits && pick.reason.contains(words), "{pick:?}");
    }
}

/// A window's length in minutes, and the hours until it resets.
type Window = (u32, u64);
const WEEK: Window = (10_080, 84);
const SHORT: Window = (300, 1);

fn meter(records: &mut PoolRecords, pool: &str, (minutes, hours): Window, used: f64) {
    records.of(pool).set_meter(minutes, used, Some(Duration::from_secs(hours * 3600)), 0);
}

/// Routes a call, which ends at once.
fn serve(records: &mut PoolRecords) -> String {
    let pools = [pool("a", 3), pool("b", 3), PoolStatus { cost: 5.0, ..pool("dear", 3) }].map(|pool| {
        let record = records.of(&pool.name);
        pool.with_record(record, 0)
    });
    let chosen = select(&pools, &Demand::default()).pool.unwrap();
    records.depart(&chosen, &Wanted::default(), Flight { run: RunId(String::new()), process: 0, call: 0 });
    records.retain_flights(|_| false);
    chosen
}

#[test]
fn the_pool_most_behind_wins_and_keeps_the_work_until_it_is_clearly_beaten() {
    let mut records = PoolRecords::default();
    meter(&mut records, "a", WEEK, 40.0);
    meter(&mut records, "dear", WEEK, 45.0);
    for (pool, window, used, served, why) in [
        ("b", WEEK, 20.0, "b", "it is the most behind"),
        ("b", WEEK, 48.0, "b", "8 points are not enough"),
        ("dear", WEEK, 0.0, "b", "a dearer pool does not take work for pace"),
        ("b", WEEK, 52.0, "a", "12 points are enough"),
        ("a", SHORT, 89.0, "a", "a short window does not affect pace"),
        ("a", SHORT, 90.0, "b", "a short window that is nearly full stops new work"),
    ] {
        meter(&mut records, pool, window, used);
        assert_eq!(serve(&mut records), served, "{why}");
    }
}
