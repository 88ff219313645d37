//! An agent call: its turns on one pool, and the move to another if that one cannot serve.

use std::sync::Arc;

use anyhow::Result;

use super::{
    effect::Effect,
    routing::Seat,
    turn::{Opening, Turn},
};
use crate::{
    agent::with_context,
    model::{
        Agent, AgentAnswer, Answer, Attempt, Body, Change, Failure, Hash, Kind, Outcome, Receipt, RelPath, excerpt,
        list,
    },
    verify::{Judgement, Schema, judge_change, structured},
    workspace::{Harvest, Tree, patch},
};

const SCHEMA_REPAIRS: u32 = 2;
const SCOPE_REPAIRS: u32 = 1;

/// Turns an agent's receipt into its caller's, before it is journaled.
pub type Finish<'a> = &'a dyn Fn(Receipt) -> Result<Receipt>;

impl Effect {
    pub async fn agent(&self, agent: &Agent) -> Result<Receipt> {
        let receipt = self.consult(agent, Vec::new(), &Ok).await?;
        self.run.authors.borrow_mut().record(&receipt);
        Ok(receipt)
    }

    pub async fn consult(&self, agent: &Agent, avoided_families: Vec<String>, finish: Finish<'_>) -> Result<Receipt> {
        let demand = self.demand(&agent.wanted, agent.session, avoided_families)?;
        self.working_dir_in(&self.tree().await?, &agent.access.cwd).await?;
        let prompt = self.first_prompt(agent)?;
        let mut counted = self.past.is_counted();
        loop {
            let seat = self.seat(&demand, &mut counted).await?;
            let receipt = self.converse(&seat, agent, &prompt, finish).await?;
            if !matches!(receipt.outcome, Outcome::Abandoned(_)) || self.run.stop.is_cancelled() {
                return Ok(receipt);
            }
            self.abandon(receipt)?;
        }
    }

    fn first_prompt(&self, agent: &Agent) -> Result<String> {
        let context = agent.context.iter().map(|(name, value)| Ok((name.as_str(), self.context_text(value)?)));
        let mut prompt = with_context(&agent.prompt.text(), context.collect::<Result<Vec<_>>>()?);
        if let Some(schema) = &agent.schema {
            prompt += &format!(
                "\n\nYour final message must be one JSON value and nothing else, fitting this JSON Schema:\n{schema}"
            );
        }
        Ok(prompt)
    }

    /// A ref stands for its blob, and a change's ref for its patch.
    fn context_text(&self, value: &Body) -> Result<Vec<u8>> {
        let store = self.run.store();
        match value.text().parse() {
            Ok(hash) if store.has_blob(hash)? => {
                store.get_change(hash).map_or_else(|_| store.get(hash), |change| self.patch_text(&change))
            }
            _ => Ok(value.bytes.to_vec()),
        }
    }

    fn patch_text(&self, change: &Change) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        patch(change, self.run.store(), &mut text).map(|()| self.run.host.secrets().redact(&text))
    }

    /// The first turn, and those that give the agent a chance to put its answer or its change right.
    async fn converse(
        &self,
        seat: &Seat<'_>,
        agent: &Agent,
        first_prompt: &str,
        finish: Finish<'_>,
    ) -> Result<Receipt> {
        let (run, base) = (&self.run, self.tree().await?);
        let schema = agent.schema.clone().map(Schema::new).transpose().map_err(|why| Kind::INVALID.because(why))?;
        let (mut prompt, mut work, mut repairs) =
            (first_prompt.to_owned(), Harvest::default(), [SCOPE_REPAIRS, SCHEMA_REPAIRS]);
        let mut answer = AgentAnswer {
            session: agent.session,
            route: seat.pick.clone(),
            inventory: seat.inventory,
            ..AgentAnswer::default()
        };
        (answer.pool, answer.family) = (seat.pool.name.clone(), seat.pick.family.clone().unwrap_or_default());
        let (mut purpose, mut standing) = ("call", None::<Receipt>);
        loop {
            let opening = Opening {
                prompt: &prompt,
                session: answer.session,
                tree: self.tree_with(&base, &work.change),
                has_changes: work.change.changes_files(),
            };
            let mut turn = self.turn(seat, agent, opening).await?;
            self.add_work(&mut work, std::mem::take(&mut turn.harvest), agent);
            // After a stray edit is taken back, the answer is still the one to the call.
            record(&mut answer, &turn, purpose, purpose != "scope");
            let (failure, repair) = self.assess(agent, &turn, &work, &mut answer, schema.as_ref())?;
            let mut receipt = self.conclude(Answer::Agent(Box::new(answer.clone())), &turn.output, &work, failure)?;
            if let (Judgement::Unserved(unserved), false) = (&turn.judgement, turn.output.was_cancelled()) {
                let why = format!("`{}` {}: {}", answer.pool, unserved.setback.describe(), unserved.message);
                // What was paid for before a repair could not be had is not thrown away.
                receipt = match standing.take() {
                    Some(earlier) => Receipt { answer: receipt.answer, ..earlier },
                    None => Receipt {
                        outcome: Outcome::Abandoned(why),
                        kept: receipt.change.or(receipt.kept),
                        ..receipt.answer.into()
                    },
                };
            }
            let finished = finish(receipt.clone())?;
            if finished.is_result() {
                self.secure(&finished).await?;
            }
            let asks_again = turn.judgement == Judgement::Answered && receipt.is_result();
            self.give_back(turn.lease, false);
            match repair.filter(|_| asks_again) {
                Some((kind, request)) if repairs[usize::from(kind == "schema")] > 0 => {
                    repairs[usize::from(kind == "schema")] -= 1;
                    (purpose, prompt, standing) = (kind, request, Some(receipt));
                }
                _ => {
                    run.spend(|spent| spent.finish_agent(&answer.usage));
                    return Ok(finished);
                }
            }
        }
    }

    fn tree_with(&self, base: &Tree, change: &Change) -> Tree {
        let mut tree = base.clone();
        if !change.is_empty() {
            tree.add_change(Arc::new(change.clone()), &self.run.shelf);
        }
        tree
    }

    /// Adds one turn's changes to the call's.
    fn add_work(&self, work: &mut Harvest, turn: Harvest, agent: &Agent) {
        work.change.append(&turn.change);
        work.moved.extend(turn.moved);
        work.holding_secrets.extend(turn.holding_secrets);
        let permitted = |path: &_| agent.access.write.matches(path) && self.allow().write.matches(path);
        work.out_of_scope = work.change.paths().into_iter().filter(|path| !permitted(path)).collect();
        // A folder that was made for a stray file goes with it.
        let (change, may_hold) = (work.change.clone(), |dir: &RelPath| permitted(dir) || permitted(&dir.join("*")));
        work.change.made_dirs.retain(|dir| change.touches_below(dir) || may_hold(dir));
        work.change.removed_dirs.retain(|dir| change.touches_below(dir) || may_hold(dir));
    }

    /// Why the call fails as it stands, and what to ask for to put that right.
    fn assess(
        &self,
        agent: &Agent,
        turn: &Turn,
        work: &Harvest,
        answer: &mut AgentAnswer,
        schema: Option<&Schema>,
    ) -> Result<(Option<Failure>, Option<Repair>)> {
        let (store, name) = (self.run.store(), format!("the agent on `{}`", answer.pool));
        let text = String::from_utf8_lossy(&store.get(answer.text)?).into_owned();
        let reading = schema.map(|schema| structured(&text, schema)).transpose();
        answer.value = reading
            .as_ref()
            .ok()
            .and_then(Option::as_ref)
            .map(|value| store.put(value.to_string().as_bytes()))
            .transpose()?;
        let refusal = judge_change(&name, work, &agent.access.write, &self.allow().write);
        let was_repair = answer.attempts.last().is_some_and(|attempt| attempt.purpose == "scope");
        if let Judgement::Failed(failure) = &turn.judgement
            && !(was_repair && failure.kind == Kind::CONTENT)
        {
            return Ok((
                Some(if was_repair { refusal.unwrap_or_else(|| failure.clone()) } else { failure.clone() }),
                None,
            ));
        }
        if let Some(refusal) = refusal {
            let stray: Change = work.out_of_scope.iter().filter_map(|path| work.change.edit(path).cloned()).collect();
            let request = format!(
                "You changed {}, but may change only {}. Put those files back exactly as they were, and delete any that you made. Keep your other changes.",
                list(&work.out_of_scope),
                agent.access.write
            );
            let shown = self.patch_text(&stray)?.into_iter().take(100 << 10).collect();
            let can_repair = refusal.kind == Kind::SCOPE && !agent.access.write.is_empty();
            return Ok((
                Some(refusal),
                can_repair.then(|| ("scope", with_context(&request, [("what to take back", shown)]))),
            ));
        }
        if !agent.access.write.is_empty() && !agent.may_skip && !work.change.changes_files() {
            let said = excerpt(&text, 300);
            // Taking back all that it did does not make the stray edit any less the cause.
            let failure = match answer.attempts.iter().any(|attempt| attempt.purpose == "scope") {
                true => Kind::SCOPE
                    .because(format!("{name} changed only files that it may not, and took that back. It said: {said}")),
                false => Kind::NO_CHANGE.because(format!(
                    "{name} changed nothing; pass `may_skip = true` if that is fine. It said: {said}"
                )),
            };
            return Ok((Some(failure), None));
        }
        Ok(reading.map_or_else(
            |why| {
                let schema = agent.schema.as_ref().map(ToString::to_string).unwrap_or_default();
                let request = format!("Your answer does not fit the schema: {why}\nAnswer again with one JSON value and nothing else, fitting:\n{schema}");
                (Some(Kind::SCHEMA.because(format!("the answer of {name} does not fit `schema`: {why}"))), Some(("schema", request)))
            },
            |_| (None, None),
        ))
    }
}

/// A turn's purpose, and its prompt.
type Repair = (&'static str, String);

fn record(answer: &mut AgentAnswer, turn: &Turn, purpose: &str, replaces_text: bool) {
    let (text, stdout, stderr): (Hash, _, _) = (turn.text, turn.output.stdout, turn.output.stderr);
    answer.attempts.push(Attempt { purpose: purpose.into(), text, stdout, stderr, usage: turn.usage });
    answer.usage.add(&turn.usage);
    answer.model = turn.transcript.model.clone().or(answer.route.model.clone());
    answer.session = Some(turn.session);
    if replaces_text {
        answer.text = text;
        answer.finished =
            turn.transcript.ending == Some(Ok(())) && turn.output.exit.code == 0 && turn.output.exit.stopped.is_none();
    }
}
