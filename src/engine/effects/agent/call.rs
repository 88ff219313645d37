//! An agent call: its turns on one pool, and the move to another if that one cannot serve.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::{
    carry::{TurnNote, session_named},
    progress::{GO_ON, Progress, discard_dead_views, last_turn, progress_of, recover_progress, unless_overtaken},
    routing::{PoolLease, demand, lease_pool},
    turn::{self, Opening, Turn},
};
use crate::{
    agent::with_context,
    engine::{
        Effect, Host,
        effects::{job::conclude, view},
    },
    exec::{Harvest, boot},
    model::{
        Agent, AgentAnswer, Answer, Body, Change, Failure, Gate, Kind, Outcome, Purpose, Receipt, excerpt, is_isolated,
        list,
    },
    router::Demand,
    verify::{Judgement, NonAnswer, Schema, Unserved, judge_change},
    workspace::{patch, remove_tree},
};

/// Of the diff that an agent is asked to take back.
const LONGEST_STRAY: usize = 100 << 10;

const ANSWER_AGAIN: &str = "Your last message looked like an announcement or an error, not an answer. If work is left, \
do it now. Then give your final answer in full, even if it is the same.";

/// Turns an agent's receipt into its caller's, before it is journaled.
pub type Finish<'a> = &'a dyn Fn(Receipt) -> Result<Receipt>;

/// A call, as a script or a review makes it.
pub struct Consultation<'a> {
    pub agent: &'a Agent,
    /// The model families that should not serve it if another can.
    pub avoided: Vec<String>,
    /// What the answer is held to, which may be less than it was asked for.
    pub schema: Option<Value>,
    pub finish: Finish<'a>,
}

pub async fn run(effect: &Effect, agent: &Agent) -> Result<Receipt> {
    let call = Consultation { agent, avoided: Vec::new(), schema: agent.schema.clone(), finish: &Ok };
    let receipt = consult(effect, &call).await?;
    effect.run().authors().record(&receipt);
    Ok(receipt)
}

pub async fn consult(effect: &Effect, call: &Consultation<'_>) -> Result<Receipt> {
    let (agent, session) = (call.agent, session_named(effect.store(), call.agent.session.as_ref())?);
    let (mut unfinished, mut repair) = match take_exited(effect, call).await? {
        Some((receipt, _)) if receipt.is_result() => return Ok(receipt),
        Some((receipt, repair)) => {
            let progress = progress_of(effect.store(), &receipt)?;
            effect.abandon(receipt).map(|()| (progress, repair))?
        }
        None => (None, None),
    };
    view::working_dir(effect, &view::files(effect), &agent.access.cwd).await?;
    let (task, mut counted) = (first_prompt(effect.host(), agent)?, effect.past().is_counted());
    effect.run().router().survey(false).await?;
    if unfinished.is_none() {
        unfinished = recover_progress(effect, agent).await?;
    }
    loop {
        let latest = unfinished.as_ref().map_or(session, |progress| progress.session);
        let demand = Demand { avoided_families: call.avoided.clone(), ..demand(effect, &agent.wanted, latest)? };
        let lease = lease_pool(effect, &demand, &mut counted).await?;
        // The wait for a pool may have been hours long.
        unfinished = unless_overtaken(effect, unfinished).await?;
        let ((purpose, prompt), progress) = match (unfinished.clone(), repair.take()) {
            (Some(progress), Some((_, request))) => ((Purpose::Continuation, request), progress),
            (Some(progress), None) => ((Purpose::Continuation, GO_ON.into()), progress),
            (None, _) => ((Purpose::Call, task.clone()), Progress { session, ..Progress::default() }),
        };
        let receipt = talk(effect, &lease, Opening { agent, task: &task, purpose, prompt, progress }, call).await?;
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

/// Takes the turn of an agent that exited, and of which its host recorded nothing.
async fn take_exited(effect: &Effect, call: &Consultation<'_>) -> Result<Option<(Receipt, Option<Request>)>> {
    let Some(row) = effect.past().cut_off() else { return Ok(None) };
    let recorded = row.proposal.iter().filter_map(|it| it.answer.agent()).map(|it| it.attempts.len()).sum::<usize>();
    let is_new = |note: &TurnNote| {
        note.boot == boot() && note.so_far.answer.is_to(call.agent) && note.so_far.answer.attempts.len() >= recorded
    };
    let Some((note, view)) = last_turn(effect, row.id).filter(|(note, _)| is_new(note)) else { return Ok(None) };
    let (mut answer, change) = (note.so_far.answer.clone(), note.earlier_change.clone());
    let Some(turn) = turn::recover(effect, call.agent, note, &view).await? else { return Ok(None) };
    effect.resume_as(row.id);
    effect.announce()?;
    let taken = take_turn(effect, call, turn, &mut answer, &mut Harvest { change, ..Harvest::default() }).await?;
    remove_tree(&view);
    Ok(Some(taken))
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
    patch(change, &host.store, &mut text).map(|()| host.masks().redact(&text))
}

/// The first turn, and those that give the agent a chance to put its answer or its change right.
async fn talk(
    effect: &Effect,
    lease: &PoolLease<'_>,
    mut next: Opening<'_>,
    call: &Consultation<'_>,
) -> Result<Receipt> {
    let (files, mut answer) = (view::files(effect), AgentAnswer { request: Some(call.agent.hash()), ..lease.answer() });
    schema_of(call)?;
    let mut work = Harvest { change: next.progress.change.clone(), ..Harvest::default() };
    answer.coauthors = next.progress.authors.iter().filter(|author| author.pool != answer.pool).cloned().collect();
    next.progress.authors = answer.authors();
    loop {
        let (turn, sandbox) = turn::run(effect, lease, &next, &answer, files.clone()).await?;
        let (receipt, repair) = take_turn(effect, call, turn, &mut answer, &mut work).await?;
        effect.run().executor().discard(sandbox);
        let Some(request) = repair else { return Ok(receipt) };
        (next.purpose, next.prompt) = request;
        (next.progress.session, next.progress.change) = (answer.session, work.change.clone());
    }
}

fn schema_of(call: &Consultation) -> Result<Option<Schema>> {
    Ok(call.schema.clone().map(Schema::new).transpose().map_err(|why| Kind::INVALID.because(why))?)
}

/// Adds a turn to the call's `answer` and `work`, and journals them. Gives the next turn too, if one is due.
async fn take_turn(
    effect: &Effect,
    call: &Consultation<'_>,
    mut turn: Turn,
    answer: &mut AgentAnswer,
    work: &mut Harvest,
) -> Result<(Receipt, Option<Request>)> {
    add_work(effect, work, std::mem::take(&mut turn.harvest), call.agent);
    if turn.attempt.purpose == Purpose::Scope {
        drop_strays(effect, work, call.agent);
    }
    answer.dropped.clone_from(&work.notable);
    record(answer, &turn);
    let (failure, repair) = assess(effect, call, &turn, work, answer)?;
    let most = |purpose| if purpose == Purpose::Schema { 2 } else { 1 };
    let repair =
        repair.filter(|(purpose, _)| !turn.exit.was_cancelled() && turns_for(answer, *purpose) < most(*purpose));
    // Edits are as much progress as a record of making them, which some CLIs do not keep.
    let has_got_somewhere =
        turn.progressed || work.change.changes_files() || answer.attempts.len() > 1 || repair.is_some();
    answer.resumable = has_got_somewhere && work.lost.is_none() && work.holding_secrets.is_empty();
    let mut receipt = conclude(effect, &turn.exit, &work.change, failure)?;
    receipt.answer = Answer::Agent(Box::new(answer.clone()));
    match &turn.judgement {
        _ if turn.exit.was_cancelled() => {}
        Judgement::Unserved(Unserved { setback, message, .. }) => {
            receipt = abandoned(
                receipt,
                format!("`{}` {}: {message}{}", answer.pool, setback.describe(), turn.exit.circumstances()),
            )
        }
        // Until the call has its result, a crash leaves this turn as progress for the next attempt.
        _ if repair.is_some() => receipt = abandoned(receipt, "the run stopped".into()),
        Judgement::Doubted(doubt)
            if receipt.is_ok() && call.schema.is_none() && turn.attempt.purpose == Purpose::Answer =>
        {
            effect.host().note(format!(
                "it looks as if the agent on `{}` {}; it was asked again, and its answer stands",
                answer.pool,
                doubt.describe()
            ))
        }
        _ => {}
    }
    let finished = (call.finish)(receipt)?;
    effect.secure(&finished).await?;
    if finished.is_result() {
        effect.run().budget().spend(|spent| spent.finish_agent(&answer.usage));
    }
    Ok((finished, repair))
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

/// In an isolate of a run with a check, that check says whether the work stands without the new files that are out of
/// scope. They stay if anything else is, or if they are all of the work.
fn drop_strays(effect: &Effect, work: &mut Harvest, agent: &Agent) {
    let is_checked = effect.run().gates().all().values().any(|gate| matches!(gate, Gate::Check(..)));
    let (strays, rest): (Vec<_>, Vec<_>) =
        work.change.edits().cloned().partition(|edit| work.out_of_scope.contains(&edit.path));
    if is_checked
        && is_isolated(&effect.keyed().intent.task)
        && !rest.is_empty()
        && strays.iter().all(|it| it.before.is_none())
    {
        work.change = work.change.with_edits(rest);
        let dropped = Harvest { notable: std::mem::take(&mut work.out_of_scope), ..Harvest::default() };
        add_work(effect, work, dropped, agent);
    }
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
    call: &Consultation,
    turn: &Turn,
    work: &Harvest,
    answer: &mut AgentAnswer,
) -> Result<(Option<Failure>, Option<Request>)> {
    let (store, agent, name) = (effect.store(), call.agent, format!("the agent on `{}`", answer.pool));
    let (text, was_repair) = (String::from_utf8(store.get(answer.text)?)?, turn.attempt.purpose == Purpose::Scope);
    let schema = schema_of(call)?.filter(|_| !was_repair || answer.value.is_none());
    let reading = schema.map(|it| it.read_json(if was_repair { &text } else { &turn.said }, agent.wanted.is_judge()));
    let mut misfit = None;
    match reading {
        Some(Ok(mut value)) => {
            effect.host().masks().redact_value(&mut value);
            answer.value = Some(store.put(value.to_string().as_bytes())?);
        }
        Some(Err(why)) => (answer.value, misfit) = (None, Some(effect.host().masks().redact_text(&why))),
        None => {}
    }
    let refusal = judge_change(&name, work, &agent.access.write, &effect.allow().write);
    match &turn.judgement {
        Judgement::Unserved(_) => return Ok((refusal, None)),
        Judgement::Failed(failure) if !was_repair => return Ok((Some(failure.clone()), None)),
        Judgement::Failed(failure) if failure.kind != Kind::CONTENT => {
            return Ok((refusal.or(Some(failure.clone())), None));
        }
        // With a schema, whether it fits is the better test.
        Judgement::Doubted(doubt) if !was_repair && call.schema.is_none() && refusal.is_none() => {
            let is_nothing = *doubt == NonAnswer::Empty && !work.change.changes_files();
            let failure = is_nothing.then(|| Kind::CONTENT.because(format!("{name} {}", doubt.describe())));
            if is_nothing || turns_for(answer, Purpose::Answer) == 0 {
                return Ok((failure, Some((Purpose::Answer, ANSWER_AGAIN.into()))));
            }
        }
        _ => {}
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
    let (Some(why), Some(schema)) = (misfit, &agent.schema) else { return Ok((None, None)) };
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
