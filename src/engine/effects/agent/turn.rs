//! One process of an agent CLI: a prompt in, and an answer and a change out.

use std::{
    io::{Read, Seek, SeekFrom},
    ops::ControlFlow,
    path::Path,
};

use anyhow::Result;

use super::{
    carry::{SoFar, TurnNote, hand_over, record_turn},
    progress::Progress,
    routing::{PoolLease, report},
};
use crate::{
    agent::{Brief, Control, Facts, Lines, Meter, StreamReader, Transcript},
    engine::{
        Effect, Run,
        effects::{
            job::{Listen, exit_of, finish_environment, invalid, supervise},
            setup::Urgency,
            view,
            withheld::note_withheld,
        },
    },
    exec::{CacheUse, Capture, Files, Harvest, Job, Needs, Process, RECORD, Role, Sandbox, boot, read_record},
    model::{Agent, AgentAnswer, Amounts, Attempt, Bytes, Event, Hash, Passage, Purpose, RelPath, Usage, excerpt, now},
    router::Pool,
    store::crash_point,
    verify::{Exit, Judgement, judge_agent},
};

/// How much of a conversation's file is searched for meters, and how much of an instruction file is passed on.
const TAIL: u64 = 256 << 10;
/// A rough rule for text, used when a CLI reports no tokens.
const BYTES_A_TOKEN: usize = 4;

pub struct Turn {
    pub attempt: Attempt,
    pub exit: Exit,
    pub transcript: Transcript,
    /// Its answer before secrets were masked.
    pub said: String,
    pub judgement: Judgement,
    pub harvest: Harvest,
    /// The conversation with this turn added.
    pub session: Hash,
    /// It used a tool, so there is something to go on from.
    pub progressed: bool,
}

pub struct Opening<'a> {
    pub agent: &'a Agent,
    /// The call's first prompt.
    pub task: &'a str,
    pub purpose: Purpose,
    pub prompt: String,
    /// Where earlier turns have left the conversation and the files.
    pub progress: Progress,
}

/// `files` are the task's, without what earlier turns of this call changed. The sandbox is to be kept until the journal
/// has what was in it.
pub async fn run(
    effect: &Effect,
    lease: &PoolLease<'_>,
    opening: &Opening<'_>,
    answer: &AgentAnswer,
    mut files: Files,
) -> Result<(Turn, Sandbox)> {
    let (run, pool) = (effect.run(), lease.pool());
    let (id, facts, agent) = (effect.announce()?, pool.connector.facts(), opening.agent);
    files.add_change(&opening.progress.change);
    let tell = |text: &str| {
        let text = format!("{}: {}", pool.name, excerpt(&run.host().masks().redact_text(text), 200));
        run.host().tell(Event::Activity { effect: id, text })
    };
    tell("starting");
    pool.prepare()?;
    let needs = Needs {
        reach: pool.reach(run.router().has_login(pool), agent.network),
        caches: CacheUse::Work,
        has_secrets: !agent.access.secrets.is_empty() || pool.keys().next().is_some(),
        nested_sandbox: facts.sandbox,
        program: pool.program.clone(),
        pool: pool.paths.clone(),
        ..Needs::default()
    };
    let cwd = view::working_dir(effect, &files, &agent.access.cwd).await?;
    let (instructions, unseen) = look_around(effect, &files, &cwd, facts).await?;
    let (writes, own_work) = (!agent.access.write.is_empty(), opening.progress.change.clone());
    let urgency = if writes { Urgency::Now } else { Urgency::IfItFails };
    // It is run whatever came of that, since it may be here to put a lockfile right.
    let files =
        view::with_setup(effect, &files, urgency, if writes { Role::Agent(id) } else { Role::Command }).await?.files;
    let wanted = Job { role: Role::Agent(id), writes, files, needs, unseen, own_work };
    let mut sandbox = view::with_layers(effect, async || run.executor().open(wanted.clone()).await).await?;
    let job = finish_environment(run, sandbox.process(&cwd), &agent.access);
    let earlier = opening.progress.session;
    let handover = hand_over(run, lease, earlier, job.cwd.as_path()).await?;
    let (mut prompt, native) = (handover.retold, handover.native.as_ref());
    // Shortening may have taken the task itself, and the agent would finish whichever was left in sight.
    if opening.prompt != opening.task && handover.carried.is_some_and(|carried| carried.dropped + carried.clipped > 0) {
        prompt += &format!("The task that you are working on:\n<task>\n{}\n</task>\n\n", opening.task);
    }
    prompt += &opening.prompt;
    // A history that swarm wrote holds bare prompts, so only a fork has had the instructions.
    let is_fork = handover.carried.is_some_and(|carried| carried.passage == Passage::Forked);
    let tagged = |text| format!("<repository-instructions>\n{text}</repository-instructions>\n\n");
    let preamble = instructions.as_ref().filter(|_| !is_fork).map(tagged).unwrap_or_default();
    let brief = Brief {
        prompt,
        writable: !agent.access.write.is_empty() || !agent.access.scratch.is_empty(),
        can_sandbox: run.executor().can_nest(),
        cwd: job.cwd.to_string(),
        workspace: sandbox.root().display().to_string(),
        temp: sandbox.temp().display().to_string(),
        instructions,
        preamble,
        model: lease.model().cloned(),
        effort: agent.wanted.effort.filter(|_| facts.controls.contains(&Control::Effort)),
        tools: agent.wanted.tools.clone(),
        schema: agent.schema.clone(),
        session: native.map(|native| native.id.clone()),
        session_file: native.and_then(|native| Some(native.file.as_ref()?.display().to_string())),
        base_url: pool.config.base_url.clone(),
    };
    let job = match launch(run, job, pool, &brief) {
        Ok(job) => Process { recorded: Some(run.fresh_masks()?.values()), ..job },
        Err(refusal) if opening.prompt == opening.task => {
            run.executor().discard(sandbox);
            return invalid(format!("`{}` cannot take this call: {refusal:#}", pool.name));
        }
        // Failing the call would drop the turns that were paid for, whereas a resume goes on from them.
        Err(refusal) => return Err(refusal),
    };
    run.executor().allow_rescue(&sandbox).await?;
    let mut note = TurnNote {
        boot: boot(),
        began: now(),
        pool: pool.name.clone(),
        authors: opening.progress.authors.clone(),
        native: None,
        prompt: run.host().masks().redact_text(&opening.prompt),
        earlier,
        earlier_change: opening.progress.change.clone(),
        handed: handover.handed,
        so_far: SoFar {
            answer: answer.clone(),
            purpose: opening.purpose,
            carried: handover.carried,
            reported: handover.reported,
            prompt_bytes: brief.prompt.len(),
        },
    };
    let (dir, mut reader) = (sandbox.dir().to_owned(), StreamReader::new(pool.connector.parser()?, &tell));
    note.leave(&dir);
    let mut listener = |raw: &[u8], masked: &[u8]| {
        reader.feed(raw, masked);
        if reader.transcript().session != note.native {
            note.native.clone_from(&reader.transcript().session);
            note.leave(&dir);
        }
        // A CLI that has failed and goes on is only spending quota.
        if reader.has_failed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut exit = supervise(effect, sandbox.keeper(), job, effect.deadlines(), Listen::Live(&mut listener)).await?;
    lease.charge();
    crash_point("agent");
    // Its output is a conversation, in which any word can stand.
    note_withheld(effect, &sandbox, None, &mut exit).await?;
    let harvest = run.executor().harvest(&sandbox, view::policy(effect, &agent.access)).await?;
    run.executor().keep_tool_caches(&sandbox, false).await?;
    Ok((conclude(effect, note, exit, reader, harvest).await?, sandbox))
}

/// The turn in `view`, if its agent had exited by itself when an earlier owner stopped.
pub async fn recover(effect: &Effect, agent: &Agent, note: TurnNote, view: &Path) -> Result<Option<Turn>> {
    let (run, store, secrets) = (effect.run(), effect.store(), effect.host().secrets());
    let (record, pool) = (read_record(&view.join(RECORD), &secrets), run.router().pool(&note.pool));
    let (Some((code, streams)), Ok(pool)) = (record, pool) else { return Ok(None) };
    let (mut reader, mut captures) =
        (StreamReader::new(pool.connector.parser()?, &|_| {}), [(); 2].map(|()| Capture::new(store.blob_writer())));
    reader.feed(&streams[0], b"");
    captures.iter_mut().zip(&streams).try_for_each(|(capture, stream)| capture.feed(&secrets.redact(stream)))?;
    let harvest = run.executor().salvage(view, view::policy(effect, &agent.access)).await?;
    conclude(effect, note, exit_of(store, code, None, captures)?, reader, harvest).await.map(Some)
}

async fn conclude(
    effect: &Effect,
    mut note: TurnNote,
    exit: Exit,
    reader: StreamReader<'_>,
    harvest: Harvest,
) -> Result<Turn> {
    let (run, secrets, (mut transcript, unreadable)) = (effect.run(), effect.host().masks(), reader.finish());
    let (pool, name) = (run.router().pool(&note.pool)?, format!("the agent on `{}`", note.pool));
    unreadable
        .inspect(|error| run.host().note(secrets.redact_text(&format!("a line of output was passed over: {error:#}"))));
    transcript.meters.extend(transcript.session.as_ref().map(|id| meters_on_file(pool, id)).unwrap_or_default());
    // Only now, since a mask in the stream or in a JSON answer could break it.
    let masked = secrets.redact_text(&transcript.answer);
    let said = std::mem::replace(&mut transcript.answer, masked);
    if let Some(Err(failed)) = &mut transcript.ending {
        failed.message = secrets.redact_text(&failed.message);
    }

    let (facts, worked) =
        (pool.connector.facts(), note.earlier_change.changes_files() || harvest.change.changes_files());
    let judgement = judge_agent(&name, &exit, effect.deadlines(), &transcript, worked, &facts.signatures);
    let unserved = if let Judgement::Unserved(unserved) = &judgement { Some(unserved) } else { None };
    let quota = if exit.was_cancelled() { None } else { report(run, &pool.name, &transcript.meters, unserved)? };
    let reported = transcript.usage.since(&note.so_far.reported, &facts.cumulative);
    let guess = |bytes: usize| unserved.is_none().then_some(bytes.div_ceil(BYTES_A_TOKEN) as u64);
    let (input, output) = (guess(note.so_far.prompt_bytes), guess(said.len()));
    let mut estimated = Amounts { input, output, quota, ..Amounts::default() };
    let price = run.router().price(pool, note.so_far.answer.route.model.as_ref().or(transcript.model.as_ref()));
    estimated.cost = price.map(|price| price.of(&Usage::new(reported, estimated).amounts));
    let usage = Usage::new(reported, estimated);
    run.budget().spend(|spent| spent.usage.add(&usage));

    note.native.clone_from(&transcript.session);
    let has_answered = transcript.ending == Some(Ok(())) && unserved.is_none() && exit.stopped.is_none();
    let (session, progressed) = record_turn(run, &note, transcript.usage, has_answered.then_some(&said)).await?;
    let (purpose, text, history) =
        (note.so_far.purpose, run.store().put(transcript.answer.as_bytes())?, note.so_far.carried);
    let attempt = Attempt { purpose, text, stdout: exit.stdout, stderr: exit.stderr, usage, history };
    Ok(Turn { attempt, exit, transcript, said, judgement, harvest, session, progressed })
}

fn launch(run: &Run, mut job: Process, pool: &Pool, brief: &Brief) -> Result<Process> {
    let launch = pool.connector.launch(brief)?;
    let fixed = pool.connector.facts().command.iter().chain(&pool.config.args);
    job.argv = fixed.map(|word| word.as_str().into()).chain(launch.args).collect();
    job.env.0.extend(pool.environment(run.router().has_login(pool)).0.into_iter().chain(launch.env));
    // What the user has set for the pool comes last.
    job.env.merge(pool.environment(true).only(&pool.config.env.keys().collect::<Vec<_>>()));
    job.stdin = launch.stdin.unwrap_or_else(|| brief.prompt.as_str().into());
    let in_temp = |(name, content)| (Bytes::from_os(Path::new(&brief.temp).join(name)), content);
    job.files = launch.files.into_iter().map(in_temp).collect();
    Ok(job)
}

/// From the workspace down to `cwd`: the text of the repository's instruction files, and the paths to hide.
async fn look_around(
    effect: &Effect,
    files: &Files,
    cwd: &RelPath,
    facts: &Facts,
) -> Result<(Option<String>, Vec<RelPath>)> {
    let (names, hides, observer) = (facts.instructions.clone(), facts.hides.clone(), effect.host().observer.clone());
    let mut folders: Vec<_> = cwd.lineage().collect();
    folders.reverse();
    view::look(effect, files, move |tree| {
        let (mut text, mut seen) = (String::new(), Vec::new());
        for path in folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))) {
            // One name is often a link to another, and a link that leaves the workspace is not followed.
            let Some(real) = tree.resolve(&path).ok().filter(|real| !seen.contains(real)) else { continue };
            let Ok(Some(mut bytes)) = tree.read(&real, TAIL + 1) else { continue };
            if bytes.len() as u64 > TAIL {
                let note = format!("`{path}` is cut: an agent gets only its first {} KiB", TAIL >> 10);
                bytes.splice(TAIL as usize.., format!("\n[{note}]").into_bytes());
                observer(Event::Note(note));
            }
            text += &format!("# {path}\n\n{}\n\n", String::from_utf8_lossy(&bytes).trim());
            seen.push(real);
        }
        let hidden = folders.iter().flat_map(|folder| hides.iter().map(|name| folder.join(name)));
        Ok((Some(text).filter(|text| !text.is_empty()), hidden.filter(|path| tree.find(path).is_some()).collect()))
    })
    .await
}

fn meters_on_file(pool: &Pool, session: &str) -> Vec<Meter> {
    let tail = || {
        let (mut file, mut bytes) = (std::fs::File::open(pool.history_file(session)?).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
        file.read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let (bytes, mut found) =
        (pool.connector.facts().reads_meters.then(tail).flatten().unwrap_or_default(), Transcript::default());
    Lines::default().feed(&bytes, true, |line| {
        pool.connector.meters(line).into_iter().flatten().for_each(|event| found.take(event))
    });
    found.meters
}
