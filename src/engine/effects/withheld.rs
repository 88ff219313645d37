//! Finds out what a job that did not succeed was kept from.

use anyhow::Result;

use crate::{
    config::Environment,
    engine::Effect,
    exec::{Sandbox, missed_variables},
    verify::Exit,
};

/// Of each end of a stream, so much is searched for the names of variables.
const SEARCHED: usize = 256 << 10;

/// For a job that had the variables `given`. Those are looked at only if no connection was refused.
pub async fn note_withheld(
    effect: &Effect,
    sandbox: &Sandbox,
    given: Option<&Environment>,
    exit: &mut Exit,
) -> Result<()> {
    let (run, waits) = (effect.run(), !exit.is_clean() && !exit.was_cancelled());
    let hosts = effect.unless_cancelled(sandbox.take_refused_hosts(waits)).await.unwrap_or_default();
    exit.withheld = [hosts, sandbox.refused_connections()].concat();
    exit.was_refused_lookup = sandbox.was_refused_lookup();
    let Some(given) = given.filter(|_| exit.withheld.is_empty()) else { return Ok(()) };
    let mut output = Vec::new();
    for stream in [exit.stdout, exit.stderr].into_iter().flatten() {
        let text = run.store().get(stream)?;
        output.extend(
            [&text[..text.len().min(SEARCHED)], b"\n", &text[text.len().saturating_sub(SEARCHED)..], b"\n"].concat(),
        );
    }
    let mut users = run.host().settings.environment.clone();
    // No grant would give it one of the header's secrets.
    users.0.retain(|name, _| !run.header().allow.secrets.contains(name));
    exit.withheld = missed_variables(&users, given, &output);
    Ok(())
}
