//! `swarm.steering`, and the gates that a script adds to its objective.

use anyhow::{Result, ensure};

use crate::{
    engine::{Effect, Run},
    model::{Answer, Gate, Kind, Receipt},
};

pub fn guidance(effect: &Effect) -> Result<Receipt> {
    ensure!(!effect.keyed().scope.is_child(), Kind::DENIED.because("only the run's own script can take steering"));
    Ok(Answer::Guidance(effect.run().steering().guidance()?).into())
}

pub fn add_gate(run: &Run, name: &str, definition: &Gate) -> Result<Receipt> {
    let changed = || {
        Kind::DENIED
            .because(format!("there is a gate `{name}` already, and a script can never change one; use another name"))
    };
    ensure!(!run.gates().has_name(name) || run.gates().includes(name, definition), changed());
    // A request holds neither a check's input nor its timeout, and `swarm verify` needs both.
    let Gate::Check(exec, deadlines) = definition else { return Ok(Receipt::default()) };
    exec.stdin.iter().try_for_each(|input| run.store().put(&input.bytes).map(drop))?;
    Ok(Answer::Value(deadlines.timeout.map(|timeout| timeout.as_secs_f64()).into()).into())
}
