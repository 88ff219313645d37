//! The path of one live call, from admission to receipt.

use anyhow::{Result, ensure};

use super::{
    agent::{self, demand, route, session_named},
    external, files, gate, review, view, wait,
};
use crate::{
    admission::admit,
    engine::{
        Cancelled, Delivery, Effect, Run,
        clock::{in_simulation, pretend},
        land::{fit_to_task, settle, wait_for_branch},
    },
    model::{Answer, Failure, Gate, Kind, Outcome, Receipt, Request, masked_body, masked_receipt},
};

/// Nothing is awaited after a receipt gets its position, so the script gets results in the journal's order.
pub async fn perform(effect: &Effect) -> Result<Option<Delivery>> {
    let receipt = match in_simulation(effect, Box::pin(work(effect))).await {
        Ok(receipt) => receipt,
        Err(error) if error.is::<Cancelled>() && effect.run().stop().is_cancelled() => return Ok(None),
        Err(error) if error.is::<Cancelled>() => Outcome::Cancelled.into(),
        Err(error) => error.downcast::<Failure>()?.into(),
    };
    let receipt = masked_receipt(receipt, &effect.host().masks());
    if matches!(receipt.outcome, Outcome::Abandoned(_)) {
        effect.abandon(receipt)?;
        return Ok(None);
    }
    let Some(receipt) = settle(effect, receipt).await? else { return Ok(None) };
    Ok(Some(Delivery { call: effect.keyed().id, effect: Some(effect.id()?), receipt }))
}

async fn work(effect: &Effect) -> Result<Receipt> {
    let (run, request, clock) = (effect.run(), &effect.keyed().call.request, &effect.host().clock);
    if let Some(row) = effect.past().cut_off().filter(|row| row.basis == effect.keyed().intent.basis)
        && let Some(finished) = row.proposal.as_ref().filter(|proposal| proposal.is_result())
    {
        effect.resume_as(row.id);
        return Ok(*finished.clone());
    }
    if let Some(row) = effect.past().current().filter(|row| run.ledger().is_displaced(row.id))
        && let Some((receipt, change)) = row.receipt.as_ref().and_then(|receipt| Some((receipt, receipt.change?)))
        && fit_to_task(effect, run.store().get_change(change)?).await?.is_ok()
    {
        effect.resume_as(row.id);
        return Ok(receipt.clone());
    }
    effect.unless_cancelled(effect.reserve()).await??;
    // A child may call its parent's gates, whatever they run.
    let is_runs_gate = matches!(request, Request::Gate { name, definition } if run.gates().includes(name, definition));
    admit(request, if is_runs_gate { &run.header().allow } else { effect.allow() }, !effect.branch().is_checkout())?;
    effect.keyed().refusal.clone().map_or(Ok(()), Err)?;
    if request.acts() {
        run.steering().obsolete(effect.keyed().objective)?.map_or(Ok(()), Err)?;
    }
    // Nothing is paid for, or proved, on another branch's files. An outward action waits once it has been approved.
    if request.acts() && !request.is_external() || matches!(request, Request::Gate { .. }) {
        wait_for_branch(effect).await?;
    }
    Ok(match request {
        Request::Exec(exec) if exec.external && clock.is_virtual() => pretend(effect, exec)?,
        Request::Exec(exec) if exec.external => Box::pin(external::run(effect, exec)).await?,
        Request::Exec(exec) => Box::pin(view::command(effect, exec)).await?,
        Request::Agent(agent) => Box::pin(agent::run(effect, agent)).await?,
        Request::Gate { name, definition } => Box::pin(gate::run(effect, name, definition)).await?,
        Request::Review(review) => Box::pin(review::run(effect, review, &Ok)).await?,
        Request::Pools => Answer::Value(serde_json::to_value(Box::pin(run.router().statuses(false)).await?)?).into(),
        Request::Pick(wanted, session) => {
            let demand = demand(effect, wanted, session_named(run.store(), session.as_ref())?)?;
            Answer::Value(serde_json::to_value(Box::pin(route(run.router(), &demand)).await?)?).into()
        }
        Request::AddGate { name, definition } => add_gate(effect.run(), name, definition)?,
        Request::Steering => guidance(effect)?,
        Request::Expand(child) | Request::Check(child) => Answer::Ref(child.source.hash).into(),
        Request::Ask(question) => Box::pin(wait::ask(effect, question)).await?,
        Request::Apply(change) => files::apply(effect, *change)?,
        Request::Read(path) => Box::pin(files::read(effect, path)).await?,
        Request::List(globs) => Box::pin(files::list(effect, globs)).await?,
        Request::Write { path, data } => Box::pin(files::write(effect, path, Some(data))).await?,
        Request::Remove(path) => Box::pin(files::write(effect, path, None)).await?,
        Request::Put(data) => Answer::Ref(masked_body(data, &effect.host().masks()).hash).into(),
        Request::Get(hash) => run.store().copy_blob(*hash, &mut std::io::sink()).map(|()| Answer::Blob(*hash))?.into(),
        Request::Sleep(duration) => wait::sleep(effect, *duration).await?,
        Request::Now => Answer::Value((clock.now() as f64 / 1000.0).into()).into(),
        Request::Budget => Answer::Value(effect.keyed().scope.budget(run.budget().left())).into(),
    })
}

fn guidance(effect: &Effect) -> Result<Receipt> {
    ensure!(!effect.keyed().scope.is_child(), Kind::DENIED.because("only the run's own script can take steering"));
    Ok(Answer::Guidance(effect.run().steering().guidance()?).into())
}

fn add_gate(run: &Run, name: &str, definition: &Gate) -> Result<Receipt> {
    let changed = format!("there is a gate `{name}` already, and a script can never change one; use another name");
    ensure!(!run.gates().has_name(name) || run.gates().includes(name, definition), Kind::DENIED.because(changed));
    // A request holds neither a check's input nor its timeout, and `swarm verify` needs both.
    let Gate::Check(exec, deadlines) = definition else { return Ok(Receipt::default()) };
    exec.stdin
        .iter()
        .try_for_each(|input| run.store().put(&masked_body(input, &run.host().masks()).bytes).map(drop))?;
    Ok(Answer::Value(deadlines.timeout.map(|timeout| timeout.as_secs_f64()).into()).into())
}
