//! Pools, the strategy and the state of this machine, for people.

use console::style;

use super::{inert, one_line};
use crate::{
    agent::Meter,
    maintenance::{Finding, Health, Level},
    model::{Effort, Millis, count, millis, now, show_duration},
    router::{PoolState, PoolStatus, Strategy},
};

const BAR: usize = 20;

fn span(length: Millis) -> String {
    match length / 3_600_000 {
        hours @ 48.. => format!("{}d{:02}h", hours / 24, hours % 24),
        _ => show_duration(millis(length)),
    }
}

fn meter(meter: &Meter) -> String {
    let filled = (meter.used / 100.0 * BAR as f64).round() as usize;
    let bar = style("█".repeat(filled));
    let bar = if meter.used >= 90.0 { bar.red() } else { bar.green() };
    let pace = if meter.is_long() { format!(", surplus {:+.0}", meter.surplus(now())) } else { String::new() };
    let (window, rest, resets) = (meter.window(), style("░".repeat(BAR - filled)).dim(), span(meter.resets() - now()));
    format!("  {window:<6} {bar}{rest} {:>3.0}%  resets in {resets}{pace}\n", meter.used)
}

pub fn pools(pools: &[PoolStatus]) -> String {
    let pool = |pool: &PoolStatus| {
        let state = match pool.state {
            PoolState::Available => style(pool.state).green(),
            PoolState::Constrained => style(pool.state).yellow(),
            _ => style(pool.state).red(),
        };
        let mut facts = vec![format!("tier {}", pool.tier), pool.family.clone()];
        facts.extend(pool.version.iter().map(|version| format!("version {version}")).chain(pool.model.clone()));
        facts.extend((pool.in_flight > 0).then(|| format!("{} in flight", pool.in_flight)));
        let mut text = format!("{} {state}  {}\n", style(one_line(&pool.name)).bold(), one_line(&facts.join(", ")));
        text.extend(pool.reason.iter().chain(&pool.fix).map(|line| format!("  {}\n", one_line(line))));
        text.extend(
            pool.open_network.then_some("  its agents have the open network, since its connector lists no `hosts`\n"),
        );
        text + &match (pool.metered, pool.reserve > 0.0) {
            (true, _) => pool.meters.iter().map(meter).collect(),
            (false, true) => "  unmetered, so its reserve is not kept yet; see `swarm pools meter --help`\n".into(),
            (false, false) => "  unmetered\n".to_owned(),
        }
    };
    if pools.is_empty() { "no pools: no agent CLI is on PATH\n".into() } else { pools.iter().map(pool).collect() }
}

pub fn strategy(strategy: &Strategy, pools: &[PoolStatus]) -> String {
    let mut text = String::new();
    for pool in pools {
        let plan = strategy.subscriptions.get(&pool.name).and_then(|subscription| subscription.plan.as_deref());
        let (name, plan) = (style(one_line(&pool.name)).bold(), one_line(plan.unwrap_or("no plan stated")));
        text += &format!("{name}  {plan}, cost {}, reserve {}%\n", pool.cost, pool.reserve);
        for effort in Effort::ALL {
            let [assigned, proposed] =
                [&strategy.assigned, &strategy.proposed].map(|choices| choices.get(&pool.name)?.get(&effort));
            let (model, how) = match (assigned, proposed) {
                (Some(model), _) => (model.as_str(), " (assigned)"),
                (_, Some(model)) => (model.as_str(), if strategy.approved_for.is_some() { "" } else { " (proposed)" }),
                _ => (pool.model.as_deref().unwrap_or("its default model"), ""),
            };
            text += &format!("  {:<7} {}{how}\n", effort.name(), one_line(model));
        }
    }
    text + &match (strategy.refreshed, strategy.approved_for) {
        (None, _) => "`swarm strategy refresh` proposes a model for each effort\n".into(),
        (_, None) => "`swarm strategy apply --yes` approves what is proposed\n".into(),
        (Some(at), Some(interval)) => {
            format!("approved; refreshed {} ago, and every {}\n", span(now() - at), span(interval))
        }
    }
}

pub fn findings(findings: &[Finding]) -> String {
    let line = |finding: &Finding| {
        let level = match finding.level {
            Level::Ok => style("ok").green(),
            Level::Warning => style("warning").yellow(),
            Level::Fault => style("fault").red(),
        };
        let fix = finding
            .fix
            .as_ref()
            .map(|fix| format!("         fix: {}\n", inert(fix).replace('\n', "\n              ")))
            .unwrap_or_default();
        format!("{level:<8} {}: {}\n{fix}", one_line(&finding.area), inert(finding.message.trim_end()))
    };
    findings.iter().map(line).collect()
}

pub fn health(health: &Health) -> String {
    let mut text = String::new();
    for odd in &health.disagreements {
        let turn = odd.fault_now.map(|fault| format!("passed then, but {fault}"));
        let (turn, pool) = (turn.unwrap_or("was refused then, and passes now".into()), one_line(&odd.pool));
        text += &format!("run {} effect {} on `{pool}` {turn}: {}\n", odd.run, odd.effect, one_line(&odd.text));
    }
    for cluster in &health.clusters {
        text += &format!("{} close together:\n", count(cluster.len(), "benching"));
        for benching in cluster {
            let (ago, pool, why) = (span(now() - benching.at), one_line(&benching.pool), one_line(&benching.message));
            text += &format!("  {ago} ago `{pool}` {}: {why}\n", benching.setback.describe());
        }
    }
    let disagreements = count(health.disagreements.len(), "disagreement");
    let clusters = count(health.clusters.len(), "cluster");
    text + &format!("judged {} again: {disagreements}, {clusters} of benchings\n", count(health.judged, "answer"))
}
