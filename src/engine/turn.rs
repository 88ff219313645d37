//! One process of an agent CLI: a prompt in, and an answer and a change out.

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    effect::Effect,
    job::{Lease, Listen, Output},
    routing::Seat,
};
use crate::{
    agent::{AgentEvent, Brief, Control, Lines, Meter, Session, Transcript, with_context},
    model::{Agent, Amounts, Bytes, Event, Globs, Hash, RelPath, Usage, excerpt},
    router::Pool,
    supervisor::Job,
    verify::{Judgement, judge_agent},
    workspace::{Harvest, Needs, Tree},
};

/// How much of a conversation's file is searched for meters, and how much of an instruction file is passed on.
const TAIL: u64 = 256 << 10;
/// A rough rule for text, used when a CLI reports no tokens.
const BYTES_A_TOKEN: usize = 4;

pub struct Turn {
    pub output: Output,
    pub transcript: Transcript,
    pub judgement: Judgement,
    pub harvest: Harvest,
    pub usage: Usage,
    /// The conversation with this turn added.
    pub session: Hash,
    pub text: Hash,
    /// Kept until the journal has what was in the view.
    pub lease: Lease,
}

pub struct Opening<'a> {
    pub prompt: &'a str,
    pub session: Option<Hash>,
    /// The task's tree, with what earlier turns of this call changed.
    pub tree: Tree,
    pub has_changes: bool,
}

impl Effect {
    pub async fn turn(&self, seat: &Seat<'_>, agent: &Agent, opening: Opening<'_>) -> Result<Turn> {
        let (run, store, pool, deadlines) = (&self.run, self.run.store(), seat.pool, self.keyed.call.deadlines);
        let (effect, facts) = (self.announce()?, pool.connector.facts());
        let tell = |text: &str| {
            run.host.tell(Event::Activity { effect, text: format!("{}: {}", pool.name, excerpt(text, 200)) })
        };
        tell("starting");
        pool.prepare()?;
        let needs = Needs {
            network: true,
            nested_sandbox: facts.sandbox,
            program: pool.program.clone(),
            pool: pool.paths.clone(),
            ..Needs::default()
        };
        let cwd = self.working_dir_in(&opening.tree, &agent.access.cwd).await?;
        let instructions = self.instructions(&opening.tree, &cwd, &facts.instructions).await?;
        let mut lease = self.lease_on(opening.tree, needs.clone()).await?;
        let job = self.job_in(&lease.room, &needs, &cwd, &agent.access);

        let earlier = opening.session.map(|session| Session::load(store, session)).transpose()?;
        let session_file = earlier.as_ref().and_then(|earlier| history_file(pool, earlier.native.as_ref()?));
        // A conversation whose file has gone is retold, like one that the CLI cannot fork.
        let forkable = |earlier: &&Session| {
            let findable = session_file.is_some() || !pool.connector.keeps_history();
            earlier.pool == pool.name
                && earlier.native.is_some()
                && facts.controls.contains(&Control::Session)
                && findable
        };
        let native = earlier.as_ref().filter(forkable);
        let prompt = match earlier.as_ref().filter(|_| native.is_none()) {
            Some(earlier) => {
                format!("{}\n\n{}", with_context("Our conversation so far:", earlier.retell(store)?), opening.prompt)
            }
            None => opening.prompt.into(),
        };
        let brief = Brief {
            prompt,
            writable: !agent.access.write.is_empty() || !agent.access.scratch.is_empty(),
            can_sandbox: !run.views.is_under_landlock(),
            cwd: job.cwd.to_string(),
            workspace: lease.room.view.root(&run.workspace).display().to_string(),
            temp: lease.room.view.temp().display().to_string(),
            instructions,
            model: seat.pick.model.clone(),
            effort: agent.wanted.effort.filter(|_| facts.controls.contains(&Control::Effort)),
            tools: agent.wanted.tools.clone(),
            schema: agent.schema.clone(),
            session: native.and_then(|earlier| earlier.native.clone()),
            session_file: session_file.as_ref().filter(|_| native.is_some()).map(|file| file.display().to_string()),
            base_url: pool.config.base_url.clone(),
        };
        let job = self.launch(job, pool, &brief)?;
        let (output, mut transcript) = self.listen(&mut lease, job, pool, &tell).await?;
        transcript.meters.extend(transcript.session.as_ref().map(|id| meters_on_file(pool, id)).unwrap_or_default());

        let (lease, harvest) = self.harvest(lease, self.policy(&agent.access)).await?;
        let worked = opening.has_changes || harvest.change.changes_files();
        let judgement = judge_agent(
            &format!("the agent on `{}`", pool.name),
            &output.exit,
            deadlines,
            &transcript,
            worked,
            &facts.signatures,
        );
        let unserved = if let Judgement::Unserved(unserved) = &judgement { Some(unserved) } else { None };
        let quota = if output.was_cancelled() { None } else { seat.report(&transcript.meters, unserved)? };
        let reported =
            transcript.usage.since(&native.map(|earlier| earlier.reported).unwrap_or_default(), &facts.cumulative);
        let usage = self.usage(seat, &brief, &transcript, reported, quota, unserved.is_none());
        run.spend(|spent| spent.usage.add(&usage));

        let (prompt, text) = (store.put(opening.prompt.as_bytes())?, store.put(transcript.answer.as_bytes())?);
        let (native, reported) = (transcript.session.clone(), transcript.usage);
        let session =
            Session { earlier: opening.session, prompt, answer: text, pool: pool.name.clone(), native, reported }
                .save(store)?;
        Ok(Turn { output, transcript, judgement, harvest, usage, session, text, lease })
    }

    fn launch(&self, mut job: Job, pool: &Pool, brief: &Brief) -> Result<Job> {
        let launch = pool.connector.launch(brief)?;
        let fixed = pool.connector.facts().command.iter().chain(&pool.config.args);
        job.argv = fixed.map(|word| word.as_str().into()).chain(launch.args).collect();
        job.env.0.extend(pool.environment(self.run.router.has_login(pool)).0.into_iter().chain(launch.env));
        job.stdin = launch.stdin.unwrap_or_else(|| brief.prompt.as_str().into());
        job.files = launch
            .files
            .into_iter()
            .map(|(name, content)| (Bytes::from_os(Path::new(&brief.temp).join(name)), content))
            .collect();
        Ok(job)
    }

    async fn listen(
        &self,
        lease: &mut Lease,
        job: Job,
        pool: &Pool,
        tell: &dyn Fn(&str),
    ) -> Result<(Output, Transcript)> {
        let (mut transcript, mut lines, mut parser) =
            (Transcript::default(), Lines::default(), pool.connector.parser()?);
        let mut unreadable = None;
        let mut take = |line: Option<&[u8]>| {
            let Some(parser) = &mut parser else {
                return line.into_iter().for_each(|line| tell(&String::from_utf8_lossy(line)));
            };
            // One line that a connector trips over must not cost the work that is under way.
            for event in parser(line).map_err(|error| unreadable.get_or_insert(error)).unwrap_or_default() {
                if let AgentEvent::Activity { text } = &event {
                    tell(text);
                }
                transcript.take(event);
            }
        };
        let mut listener = |piece: &[u8], last| lines.feed(piece, last, |line| take(Some(line)));
        let output =
            self.supervise(&mut lease.room.keeper, job, self.keyed.call.deadlines, Listen::Live(&mut listener)).await?;
        take(None);
        unreadable.inspect(|error| self.run.host.note(format!("a line of output was passed over: {error:#}")));
        if parser.is_none() {
            let printed = output.stdout.map_or(Ok(Vec::new()), |stdout| self.run.store().get(stdout))?;
            (transcript.answer, transcript.ending) =
                (String::from_utf8_lossy(&printed).trim_end().into(), Some(Ok(())));
        }
        Ok((output, transcript))
    }

    fn usage(
        &self,
        seat: &Seat,
        brief: &Brief,
        transcript: &Transcript,
        reported: Amounts,
        quota: Option<f64>,
        served: bool,
    ) -> Usage {
        let guess = |text: &str| served.then_some(text.len().div_ceil(BYTES_A_TOKEN) as u64);
        let mut estimated =
            Amounts { input: guess(&brief.prompt), output: guess(&transcript.answer), quota, ..Amounts::default() };
        let price = self.run.router.price(seat.pool, seat.pick.model.as_ref().or(transcript.model.as_ref()));
        estimated.cost = price.map(|price| price.of(&Usage::new(reported, estimated).amounts));
        Usage::new(reported, estimated)
    }

    /// The repository's instruction files, from the workspace down to `cwd`.
    async fn instructions(&self, tree: &Tree, cwd: &RelPath, names: &[String]) -> Result<Option<String>> {
        let (tree, kind, names) = (tree.clone(), self.run.views.kind(), names.to_vec());
        let mut folders: Vec<_> = [cwd.clone()].into_iter().chain(cwd.ancestors()).collect();
        folders.reverse();
        let text = self.run.blocking(move |workspace| {
            let (visible, mut text, mut seen) = (tree.visible(workspace, kind)?, String::new(), Vec::new());
            for path in folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))) {
                // One name is often a link to another, and a link that leaves the workspace is not followed.
                let Some(real) = visible.resolve(&path, workspace.root()).ok().filter(|real| !seen.contains(real))
                else {
                    continue;
                };
                let mut bytes = Vec::new();
                if visible
                    .find(&real)
                    .is_some_and(|file| file.open().and_then(|file| file.take(TAIL).read_to_end(&mut bytes)).is_ok())
                {
                    text += &format!("# {path}\n\n{}\n\n", String::from_utf8_lossy(&bytes).trim());
                    seen.push(real);
                }
            }
            Ok(text)
        });
        Ok(Some(text.await?).filter(|text| !text.is_empty()))
    }
}

fn history_file(pool: &Pool, session: &str) -> Option<PathBuf> {
    let globs = Globs::parse(&[pool.connector.history(session).ok()??]).ok()?;
    let (state, mut folders) = (pool.paths.writable.first()?, vec![RelPath::default()]);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder.under(state)).into_iter().flatten().flatten() {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type().ok()?);
            if kind.is_file() && globs.matches(&path) {
                return Some(entry.path());
            }
            folders.extend((kind.is_dir() && globs.may_match_below(&path)).then_some(path));
        }
    }
    None
}

fn meters_on_file(pool: &Pool, session: &str) -> Vec<Meter> {
    let tail = || {
        let (mut file, mut bytes) = (std::fs::File::open(history_file(pool, session)?).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
        file.read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let (bytes, mut found) =
        (pool.connector.reads_meters().then(tail).flatten().unwrap_or_default(), Transcript::default());
    Lines::default().feed(&bytes, true, |line| {
        pool.connector.meters(line).into_iter().flatten().for_each(|event| found.take(event))
    });
    found.meters
}
