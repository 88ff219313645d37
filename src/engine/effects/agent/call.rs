//! An agent call: its turns on one pool, and the move to another if that one cannot serve.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    carry::session_named,
    progress::{GO_ON, Progress, discard_dead_views, progress_of, recover_progress, unless_overtaken},
    routing::{PoolLease, demand, lease_pool},
    turn::{self, Opening, Turn},
};
use crate::{
    agent::with_context,
    engine::{
        Effect, Host,
        effects::{job::conclude, view},
    },
    exec::Harvest,
    model::{Agent, AgentAnswer, Answer, Body, Change, Failure, Kind, Outcome, Purpose, Receipt, excerpt, list},
    router::Demand,
    verify::{Judgement, Schema, judge_change, structured},
    workspace::patch,
};

const SCHEMA_REPAIRS: usize = 2;
const SCOPE_REPAIRS: usize = 1;
/// Of the diff that an agent is asked to take back.
const LONGEST_STRAY: usize = 100 << 10;

/// Turns an agent's receipt into its caller's, before it is journaled.
pub type Finish<'a> = &'a dyn Fn(Receipt) -> Result<Receipt>;

pub async fn run(effect: &Effect, agent: &Agent) -> Result<Receipt> {
    let receipt = consult(effect, agent, Vec::new(), &Ok).await?;
    effect.run().authors().record(&receipt);
    Ok(receipt)
}

/// `avoided` are the model families that should not serve it if another can.
pub async fn consult(effect: &Effect, agent: &Agent, avoided: Vec<String>, finish: Finish<'_>) -> Result<Receipt> {
    let session = session_named(effect.store(), agent.session.as_ref())?;
    view::working_dir(effect, &view::files(effect), &agent.access.cwd).await?;
    let (task, mut counted) = (first_prompt(effect.host(), agent)?, effect.past().is_counted());
    effect.run().router().survey(false).await?;
    let mut unfinished = recover_progress(effect, agent).await?;
    loop {
        let latest = unfinished.as_ref().map_or(session, |progress| progress.session);
        let demand = Demand { avoided_families: avoided.clone(), ..demand(effect, &agent.wanted, latest)? };
        let lease = lease_pool(effect, &demand, &mut counted).await?;
        // The wait for a pool may have been hours long.
        unfinished = unless_overtaken(effect, unfinished).await?;
        let (purpose, prompt, progress) = match unfinished.clone() {
            Some(progress) => (Purpose::Continuation, GO_ON.into(), progress),
            None => (Purpose::Call, task.clone(), Progress { session, ..Progress::default() }),
        };
        let opening = Opening { agent, task: &task, purpose, prompt, progress };
        let receipt = talk(effect, &lease, opening, finish).await?;
        if receipt.is_result() {
            discard_dead_views(effect);
        }
        if !matches!(receipt.outcome, Outcome::Abandoned(_)) || effect.run().stop().is_cancelled() {
            return Ok(receipt);
        }
        unfinished = progress_of(effect.store(), &receipt)?.or(unfinished);
        effect.abandon(receipt)?;
    }
}

fn first_prompt(host: &Host, agent: &Agent) -> Result<String> {
    let context = agent.context.iter().map(|(name, value)| Ok((name.as_str(), context_text(host, value)?)));
    let mut prompt = with_context(&agent.prompt.text(), context.collect::<Result<Vec<_>>>()?);
    if let Some(schema) = &agent.schema {
        prompt += &format!(
            "\n\nYour final message must be one JSON value and nothing else, fitting this JSON Schema:\n{schema}"
        );
    }
    Ok(prompt)
}

/// A ref stands for its blob, and a change's ref for its patch.
fn context_text(host: &Host, value: &Body) -> Result<Vec<u8>> {
    let store = &host.store;
    match value.text().parse() {
        Ok(hash) if store.has_blob(hash)? => {
            store.get_change(hash).map_or_else(|_| store.get(hash), |change| patch_text(host, &change))
        }
        _ => Ok(value.bytes.to_vec()),
    }
}

fn patch_text(host: &Host, change: &Change) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    patch(change, &host.store, &mut text).map(|()| host.secrets().redact(&text))
}

/// The first turn, and those that give the agent a chance to put its answer or its change right.
async fn talk(effect: &Effect, lease: &PoolLease<'_>, mut next: Opening<'_>, finish: Finish<'_>) -> Result<Receipt> {
    let (run, agent, files, mut answer) = (effect.run(), next.agent, view::files(effect), lease.answer());
    let schema = agent.schema.clone().map(Schema::new).transpose().map_err(|why| Kind::INVALID.because(why))?;
    let mut work = Harvest { change: next.progress.change.clone(), ..Harvest::default() };
    answer.coauthors = next.progress.authors.iter().filter(|author| author.pool != answer.pool).cloned().collect();
    next.progress.authors = answer.authors();
    loop {
        let mut turn = turn::run(effect, lease, &next, files.clone()).await?;
        // Edits are as much progress as a record of making them, which some CLIs do not keep.
        answer.resumable = turn.progressed || turn.harvest.change.changes_files() || !answer.attempts.is_empty();
        add_work(effect, &mut work, std::mem::take(&mut turn.harvest), agent);
        answer.resumable &= work.lost.is_none() && work.holding_secrets.is_empty();
        answer.dropped.clone_from(&work.notable);
        record(&mut answer, &turn);
        let (failure, repair) = assess(effect, agent, &turn, &work, &mut answer, schema.as_ref())?;
        let mut receipt = conclude(effect, &turn.exit, &work.change, failure)?;
        receipt.answer = Answer::Agent(Box::new(answer.clone()));
        if let (Judgement::Unserved(unserved), false) = (&turn.judgement, turn.exit.was_cancelled()) {
            let why = format!("`{}` {}: {}", answer.pool, unserved.setback.describe(), unserved.message);
            receipt = abandoned(receipt, why);
        }
        let may_repair = receipt.is_result() && turn.judgement == Judgement::Answered;
        let most = |purpose| if purpose == Purpose::Schema { SCHEMA_REPAIRS } else { SCOPE_REPAIRS };
        let repair = repair.filter(|(purpose, _)| may_repair && turns_for(&answer, *purpose) < most(*purpose));
        // Until the call has its result, a crash leaves this turn as progress for the next attempt.
        if repair.is_some() {
            receipt = abandoned(receipt, "the run stopped".into());
        }
        let finished = finish(receipt)?;
        effect.secure(&finished).await?;
        run.executor().discard(turn.sandbox);
        let Some(request) = repair else {
            if finished.is_result() {
                run.budget().spend(|spent| spent.finish_agent(&answer.usage));
            }
            return Ok(finished);
        };
        (next.purpose, next.prompt) = request;
        (next.progress.session, next.progress.change) = (answer.session, work.change.clone());
    }
}

fn turns_for(answer: &AgentAnswer, purpose: Purpose) -> usize {
    answer.attempts.iter().filter(|attempt| attempt.purpose == purpose).count()
}

fn abandoned(receipt: Receipt, why: String) -> Receipt {
    Receipt { outcome: Outcome::Abandoned(why), kept: receipt.change.or(receipt.kept), ..receipt.answer.into() }
}

/// Adds one turn's changes to the call's.
fn add_work(effect: &Effect, work: &mut Harvest, turn: Harvest, agent: &Agent) {
    work.change.append(&turn.change);
    work.lost = work.lost.take().or(turn.lost);
    work.holding_secrets.extend(turn.holding_secrets);
    work.notable = work.notable.drain(..).chain(turn.notable).collect::<BTreeSet<_>>().into_iter().collect();
    let (policy, change) = (view::policy(effect, &agent.access), work.change.clone());
    work.out_of_scope = change.paths().into_iter().filter(|path| !policy.permits(path)).collect();
    // A folder that was made for a stray file goes with it.
    work.change.made_dirs.retain(|dir| change.touches_below(dir) || policy.permits_dir(dir));
    work.change.removed_dirs.retain(|dir| change.touches_below(dir) || policy.permits_dir(dir));
}

/// Asks for the stray edits to be taken back.
fn scope_request(effect: &Effect, agent: &Agent, work: &Harvest) -> Result<String> {
    let request = format!(
        "You changed {}, but may change only {}. Put those files back exactly as they were, and delete any that you made. Keep your other changes.",
        list(&work.out_of_scope),
        agent.access.write
    );
    let stray: Change = work.out_of_scope.iter().filter_map(|path| work.change.edit(path).cloned()).collect();
    let mut shown = patch_text(effect.host(), &stray)?;
    if shown.len() > LONGEST_STRAY {
        shown.splice(LONGEST_STRAY.., format!("\n[cut at {} KiB]", LONGEST_STRAY >> 10).into_bytes());
    }
    Ok(with_context(&request, [("what to take back", shown)]))
}

/// Why the call fails as it stands, and what to ask for to put that right.
fn assess(
    effect: &Effect,
    agent: &Agent,
    turn: &Turn,
    work: &Harvest,
    answer: &mut AgentAnswer,
    schema: Option<&Schema>,
) -> Result<(Option<Failure>, Option<Request>)> {
    let (store, name) = (effect.store(), format!("the agent on `{}`", answer.pool));
    let text = String::from_utf8_lossy(&store.get(answer.text)?).into_owned();
    let reading = schema.map(|schema| structured(&text, schema)).transpose();
    let value = reading.iter().flatten().next();
    answer.value = value.map(|value| store.put(value.to_string().as_bytes())).transpose()?;
    let refusal = judge_change(&name, work, &agent.access.write, &effect.allow().write);
    let was_repair = turn.attempt.purpose == Purpose::Scope;
    if let Judgement::Failed(failure) = &turn.judgement
        && !(was_repair && failure.kind == Kind::CONTENT)
    {
        return Ok((Some(if was_repair { refusal.unwrap_or_else(|| failure.clone()) } else { failure.clone() }), None));
    }
    if let Some(refusal) = refusal {
        let can_repair = refusal.kind == Kind::SCOPE && !agent.access.write.is_empty() && work.change.changes_files();
        let request = can_repair.then(|| scope_request(effect, agent, work)).transpose()?;
        return Ok((Some(refusal), request.map(|request| (Purpose::Scope, request))));
    }
    if !agent.access.write.is_empty() && !agent.may_skip && !work.change.changes_files() {
        let said = excerpt(&text, 300);
        // Taking back all that it did does not make the stray edit any less the cause.
        let failure = match turns_for(answer, Purpose::Scope) > 0 {
            true => Kind::SCOPE
                .because(format!("{name} changed only files that it may not, and took that back. It said: {said}")),
            false => Kind::NO_CHANGE
                .because(format!("{name} changed nothing; pass `may_skip = true` if that is fine. It said: {said}")),
        };
        return Ok((Some(failure), None));
    }
    let (Err(why), Some(schema)) = (reading, &agent.schema) else { return Ok((None, None)) };
    let failure = Kind::SCHEMA.because(format!("the answer of {name} does not fit `schema`: {why}"));
    let request = format!(
        "Your answer does not fit the schema: {why}\nAnswer again with one JSON value and nothing else, fitting:\n{schema}"
    );
    Ok((Some(failure), Some((Purpose::Schema, request))))
}

/// A turn's purpose, and its prompt.
type Request = (Purpose, String);

fn record(answer: &mut AgentAnswer, turn: &Turn) {
    answer.attempts.push(turn.attempt.clone());
    answer.usage.add(&turn.attempt.usage);
    answer.model = turn.transcript.model.clone().or(answer.route.model.clone());
    answer.session = Some(turn.session);
    // After a stray edit is taken back, the answer is still the one to the call.
    if turn.attempt.purpose != Purpose::Scope {
        answer.text = turn.attempt.text;
        answer.finished = turn.transcript.ending == Some(Ok(())) && turn.exit.is_clean();
    }
}
