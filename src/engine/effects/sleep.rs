//! `swarm.sleep`, which counts from when any owner of the run began it.

use std::time::Duration;

use anyhow::Result;

use crate::{
    engine::Effect,
    model::{Receipt, WaitKind, millis, now, show_duration},
};

pub async fn run(effect: &Effect, duration: Duration) -> Result<Receipt> {
    let (host, earlier) = (effect.host(), effect.past().cut_off().inspect(|row| effect.resume_as(row.id)));
    effect.id()?;
    let left = duration.saturating_sub(earlier.map_or(Duration::ZERO, |row| millis(now() - row.started)));
    let (key, message) = (effect.keyed().intent.key, format!("a sleep that has {} left", show_duration(left)));
    let _parked = effect.run().waits().park_for(key, WaitKind::Timer, message, None, !host.no_wait);
    if !left.is_zero() {
        effect.unless_cancelled(host.clock.sleep(left)).await?;
    }
    Ok(Receipt::default())
}
