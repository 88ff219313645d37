//! A seeded simulation of a week's load under swarm's router, round-robin and first-available.
//!
//! Run it with `cargo bench --bench routing`. Three subscriptions of different sizes each have a weekly window,
//! which resets on its own day, and a 5-hour one. All three policies meet the same calls. The week that is measured
//! follows one of warming up.
//!
//! If every call waits its turn, all policies use the same quota in the end. So the load is also run with calls that are
//! given up after two hours. Quota beyond the load expires under any policy; `dropped` is the part that one could save.

use std::collections::VecDeque;

use swarm::{
    agent::Meter,
    model::RunId,
    router::{Demand, Flight, PoolRecords, PoolStatus, select},
};

const WEEK: i64 = 10_080;
const SHORT: i64 = 300;
/// Calls that each pool can serve in a week. A 5-hour window holds a tenth of that.
const SIZES: [f64; 3] = [1000.0, 600.0, 400.0];
const AT_ONCE: usize = 8;
const SEEDS: u64 = 40;

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Swarm,
    RoundRobin,
    FirstAvailable,
}

#[derive(Clone, Copy, Default)]
struct Loss {
    /// Quota that a reset threw away, in calls.
    expired: f64,
    /// Minutes in which a call was ready and no pool took it.
    stalled: f64,
    /// Calls that ran into a limit part way, and had to start again.
    cut_off: f64,
    /// Calls that were given up.
    dropped: f64,
    served: f64,
}

struct Window {
    length: i64,
    size: f64,
    used: f64,
    resets: i64,
}

struct Call {
    pool: usize,
    cost: f64,
    ends: i64,
}

/// Bursts in working hours: the minute, and each call's cost.
fn load(random: &mut fastrand::Rng, share: f64) -> VecDeque<(i64, f64)> {
    let mut calls = Vec::new();
    while (calls.len() as f64) < 2.0 * share * SIZES.iter().sum::<f64>() {
        let minute = random.i64(0..14) * 1440 + random.i64(480..1320);
        calls.extend((0..random.usize(1..60)).map(|_| (minute, 0.25 + 1.5 * random.f64())));
    }
    calls.sort_by_key(|call| call.0);
    calls.into()
}

fn route(pools: &[[Window; 2]], running: &[Call], records: &mut PoolRecords, minute: i64) -> Option<usize> {
    let flight = Flight { run: RunId(String::new()), process: 0, call: 0 };
    let status = |(index, windows): (usize, &[Window; 2])| {
        let record = records.of(&index.to_string());
        record.flights = vec![flight.clone(); running.iter().filter(|call| call.pool == index).count()];
        for window in windows {
            record.read_meter(Meter {
                minutes: window.length as u32,
                used: 100.0 * window.used / window.size,
                resets_at: window.resets * 60,
            });
        }
        PoolStatus { name: index.to_string(), tier: 3, ..PoolStatus::default() }.with_record(record, minute * 60_000)
    };
    let statuses: Vec<_> = pools.iter().enumerate().map(status).collect();
    let demand = Demand::default();
    let pool = select(&statuses, &demand).pool?;
    records.depart(&pool, &demand.wanted, flight);
    pool.parse().ok()
}

fn simulate(policy: Policy, seed: u64, share: f64, patience: i64) -> Loss {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut window = |length, size| Window { length, size, used: 0.0, resets: random.i64(1..=length) };
    let mut pools = SIZES.map(|size| [window(WEEK, size), window(SHORT, size / 10.0)]);
    let (mut waiting, mut running) = (load(&mut random, share), Vec::<Call>::new());
    let (mut loss, mut records, mut last) = (Loss::default(), PoolRecords::default(), 0);
    for minute in 0..2 * WEEK {
        if minute == WEEK {
            loss = Loss::default();
        }
        for window in pools.iter_mut().flatten().filter(|window| window.resets <= minute) {
            loss.expired += if window.length == WEEK { window.size - window.used } else { 0.0 };
            (window.used, window.resets) = (0.0, window.resets + window.length);
        }
        for call in running.extract_if(.., |call| call.ends <= minute) {
            let left = pools[call.pool].iter().map(|window| window.size - window.used).fold(call.cost, f64::min);
            pools[call.pool].iter_mut().for_each(|window| window.used = (window.used + left).min(window.size));
            if left < call.cost {
                loss.cut_off += 1.0;
                waiting.push_front((minute, call.cost));
            } else {
                loss.served += 1.0;
            }
        }
        while waiting.front().is_some_and(|call| minute - call.0 > patience) {
            waiting.pop_front();
            loss.dropped += 1.0;
        }
        while let Some(&(_, cost)) = waiting.front().filter(|call| call.0 <= minute && running.len() < AT_ONCE) {
            // The baselines know when a pool is full, which is more than a script without meters does.
            let open = |pool: &usize| pools[*pool].iter().all(|window| window.size - window.used > 1e-9);
            let chosen = match policy {
                Policy::Swarm => route(&pools, &running, &mut records, minute),
                Policy::RoundRobin => (1..=SIZES.len()).map(|step| (last + step) % SIZES.len()).find(open),
                Policy::FirstAvailable => (0..SIZES.len()).find(open),
            };
            let Some(pool) = chosen else {
                loss.stalled += 1.0;
                break;
            };
            waiting.pop_front();
            running.push(Call { pool, cost, ends: minute + (cost * 5.0) as i64 });
            last = pool;
        }
    }
    loss
}

fn main() {
    for (title, patience) in [("Every call waits", i64::MAX), ("A call is given up after two hours", 120)] {
        println!("\n{title}");
        compare(patience);
    }
}

fn compare(patience: i64) {
    println!("load  policy           expired  stalled min  cut off  dropped  served");
    for share in [0.6, 0.8, 0.9, 1.0, 1.2] {
        for (policy, name) in
            [(Policy::Swarm, "swarm"), (Policy::RoundRobin, "round-robin"), (Policy::FirstAvailable, "first-available")]
        {
            let runs: Vec<Loss> = (0..SEEDS).map(|seed| simulate(policy, seed, share, patience)).collect();
            let mean = |figure: fn(&Loss) -> f64| runs.iter().map(figure).sum::<f64>() / SEEDS as f64;
            let (expired, stalled, cut_off, served) =
                (mean(|l| l.expired), mean(|l| l.stalled), mean(|l| l.cut_off), mean(|l| l.served));
            let (load, dropped) = (share * 100.0, mean(|l| l.dropped));
            println!(
                "{load:>3.0}%  {name:<15} {expired:>8.0} {stalled:>12.0} {cut_off:>8.1} {dropped:>8.0} {served:>7.0}"
            );
        }
    }
}
