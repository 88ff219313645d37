//! Agent calls: route, run, judge, and try the next pool if this one cannot serve.

use anyhow::{Context, Result};

use super::{effect::Effect, job::Listen};
use crate::{
    agent::{AgentEvent, Brief, Lines, Transcript, with_context},
    model::{Agent, AgentAnswer, Answer, Body, Bytes, Event, Hash, Kind, Limit, Outcome, Receipt, WaitKind, excerpt},
    router::{Pool, Route},
    verify::{Judgement, judge_agent, judge_change},
    workspace::{Needs, patch},
};

impl Effect {
    pub async fn agent(&self, agent: &Agent) -> Result<Receipt> {
        let run = &self.run;
        let route = || run.router.route(&agent.pools, run.header.allow.agents.as_ref());
        if let Route::Never(failure) = route() {
            return Err(failure.into());
        }
        self.working_dir_in(&self.tree().await?, &agent.access.cwd).await?;
        let context = agent.context.iter().map(|(name, value)| Ok((name.as_str(), self.context_text(value)?)));
        let prompt = with_context(&agent.prompt.text(), context.collect::<Result<Vec<_>>>()?);
        let mut counted = self.past.is_counted();
        loop {
            let limits = [Limit::Time, Limit::Tokens, Limit::Cost, Limit::Agents];
            let slot = self.slot(&limits[..if counted { 3 } else { 4 }]).await?;
            let pool = match route() {
                Route::Pool(pool) => pool,
                Route::Never(failure) => return Err(failure.into()),
                Route::Later(why) => {
                    drop(slot);
                    let _parked = self.park(Hash::of(why.as_bytes()), WaitKind::Quota, why, None, false);
                    return self.unless_cancelled(std::future::pending()).await;
                }
            };
            if !std::mem::replace(&mut counted, true) {
                run.spend(|spent| spent.agents += 1);
            }
            let receipt = self.ask_pool(pool, agent, &prompt).await?;
            if !matches!(receipt.outcome, Outcome::Abandoned(_)) || run.stop.is_cancelled() {
                return Ok(receipt);
            }
            self.abandon(receipt)?;
        }
    }

    /// A ref stands for its blob, and a change's ref for its patch.
    fn context_text(&self, value: &Body) -> Result<Vec<u8>> {
        let store = self.run.store();
        match value.text().parse() {
            Ok(hash) if store.has_blob(hash)? => {
                let Ok(change) = store.get_change(hash) else { return store.get(hash) };
                let mut text = Vec::new();
                patch(&change, store, &mut text).map(|()| self.run.host.secrets().redact(&text))
            }
            _ => Ok(value.bytes.to_vec()),
        }
    }

    async fn ask_pool(&self, pool: &Pool, agent: &Agent, prompt: &str) -> Result<Receipt> {
        let (run, facts, deadlines) = (&self.run, pool.connector.facts(), self.keyed.call.deadlines);
        let (effect, name) = (self.announce()?, format!("the agent on `{}`", pool.name));
        let tell = |text: &str| {
            run.host.tell(Event::Activity { effect, text: format!("{}: {}", pool.name, excerpt(text, 200)) })
        };
        tell("starting");
        pool.prepare()?;
        let program =
            Some(facts.command[0].clone().into()).filter(|program: &std::path::PathBuf| program.is_absolute());
        let needs = Needs {
            network: true,
            nested_sandbox: facts.sandbox,
            program,
            pool: pool.paths.clone(),
            ..Needs::default()
        };
        let mut lease = self.lease(needs.clone(), true, true).await?;
        let cwd = self.working_dir_in(&lease.room.view.opened.tree, &agent.access.cwd).await?;
        let mut job = self.job_in(&lease.room, &needs, &cwd, &agent.access);
        let brief = Brief {
            prompt: prompt.into(),
            writable: !agent.access.write.is_empty() || !agent.access.scratch.is_empty(),
            can_sandbox: !run.views.is_under_landlock(),
            cwd: job.cwd.to_string(),
            workspace: lease.room.view.root(&run.workspace).display().to_string(),
        };
        let launch = pool.connector.launch(&brief)?;
        job.argv = facts.command.iter().map(|word| word.as_str().into()).chain(launch.args).collect();
        job.env.0.extend(pool.environment.0.clone().into_iter().chain(launch.env));
        job.stdin = launch.stdin.unwrap_or_else(|| Bytes(brief.prompt.into()));

        let (mut transcript, mut lines, mut parser) =
            (Transcript::default(), Lines::default(), pool.connector.parser()?);
        let mut unreadable = None;
        let mut listener = |piece: &[u8], last| {
            lines.feed(piece, last, |line| {
                let Some(parser) = &mut parser else { return tell(&String::from_utf8_lossy(line)) };
                // One line that a connector trips over must not cost the work that is under way.
                for event in parser(line).map_err(|error| unreadable.get_or_insert(error)).unwrap_or_default() {
                    if let AgentEvent::Activity { text } = &event {
                        tell(text);
                    }
                    transcript.take(event);
                }
            });
        };
        let output = self.supervise(&mut lease.room.keeper, job, deadlines, Listen::Live(&mut listener)).await?;
        unreadable.inspect(|error| run.host.note(format!("a line of output was passed over: {error:#}")));
        if parser.is_none() {
            let printed = output
                .stdout
                .map_or(Ok(Vec::new()), |stdout| run.store().get(stdout))
                .context("cannot read an answer")?;
            transcript.answer = String::from_utf8_lossy(&printed).trim_end().into();
            transcript.ending = Some(Ok(()));
        }
        run.spend(|spent| spent.usage.add(&transcript.usage));

        let (lease, harvest) = self.harvest(lease, self.policy(&agent.access)).await?;
        let judgement = judge_agent(&name, &output.exit, deadlines, &transcript, &facts.signatures);
        let idle = !agent.access.write.is_empty() && !agent.may_skip && !harvest.change.changes_files();
        let no_change = || {
            let said = excerpt(&transcript.answer, 300);
            Kind::NO_CHANGE
                .because(format!("{name} changed nothing; pass `may_skip = true` if that is fine. It said: {said}"))
        };
        let failure = match &judgement {
            Judgement::Failed(failure) => Some(failure.clone()),
            _ => judge_change(&name, &harvest, &agent.access.write, &run.header.allow.write)
                .or_else(|| idle.then(no_change)),
        };
        let Transcript { answer, session, model, usage, .. } = transcript;
        let (text, stdout, stderr) = (run.store().put(answer.as_bytes())?, output.stdout, output.stderr);
        let answer = Answer::Agent(Box::new(AgentAnswer {
            text,
            pool: pool.name.clone(),
            model,
            session,
            usage,
            stdout,
            stderr,
        }));
        let mut receipt = self.conclude(answer, &output, &harvest, failure)?;
        if let (Judgement::Unserved(setback, words), false) = (judgement, output.was_cancelled()) {
            let why = format!("`{}` {}: {}", pool.name, setback.describe(), excerpt(&words, 200));
            pool.bench(why.clone());
            receipt = Receipt {
                outcome: Outcome::Abandoned(why),
                kept: receipt.change.or(receipt.kept),
                ..receipt.answer.into()
            };
        } else if receipt.is_result() {
            // The view goes only once the journal has what was in it.
            self.secure(&receipt).await?;
        }
        self.give_back(lease, false);
        Ok(receipt)
    }
}
