//! Runs a command in a view until its result is sound, and makes the layers that it needs again if they have gone.

use anyhow::{Result, anyhow, bail};

use super::{
    job::{Listen, conclude, finish_environment, invalid, supervise, with_command},
    setup::{SetUp, Urgency, command_of, set_up},
    withheld::note_withheld,
};
use crate::{
    admission::admit,
    config::Grant,
    engine::{Effect, run::Step},
    exec::{CacheUse, Closed, Files, Harvest, Job, Keep, Needs, Policy, Role, Stale},
    model::{Access, Deadlines, EffectId, Exec, Failure, Kind, Limit, Network, Receipt, RelPath, Request},
    verify::{Exit, judge_change, judge_exit},
    workspace::{Snapshot, Tree},
};

/// How often one call has one layer made again before it gives up.
const REMAKES: usize = 4;
/// The last run of a job that is given up only because it may have been misled.
const LAST_DOUBTED: u32 = 2;

/// What the call's task works on.
pub fn files(effect: &Effect) -> Files {
    effect.keyed().scope.files(effect.branch())
}

pub fn policy(effect: &Effect, access: &Access) -> Policy {
    let (ceiling, write, scratch) = (effect.allow().write.clone(), access.write.clone(), access.scratch.clone());
    Policy { ceiling, write, scratch, secrets: effect.host().secrets(), search_ignored: !access.secrets.is_empty() }
}

/// Does `work` again for as long as it finds a layer stale.
pub async fn with_layers<T>(effect: &Effect, work: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut remade = Vec::new();
    loop {
        let result = work().await;
        match result.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(Stale(layer)) if remade.iter().filter(|it| *it == layer).count() < REMAKES => remade.push(*layer),
            _ => return result,
        }
        Box::pin(remake(effect, remade[remade.len() - 1])).await?;
    }
}

/// Looks at single files as a job would see them.
pub async fn look<T: Send + 'static>(
    effect: &Effect,
    files: &Files,
    work: impl Fn(Tree) -> Result<T> + Clone + Send + 'static,
) -> Result<T> {
    with_layers(effect, async || effect.run().executor().look(files.clone(), work.clone()).await).await
}

/// The real path of a job's `cwd`, below the workspace.
pub async fn working_dir(effect: &Effect, files: &Files, cwd: &RelPath) -> Result<RelPath> {
    if cwd.is_root() {
        return Ok(RelPath::default());
    }
    let cwd = cwd.clone();
    look(effect, files, move |tree| match tree.resolve(&cwd)? {
        real if tree.is_dir(&real) => Ok(real),
        _ => invalid(format!("`cwd` is `{cwd}`, which is not a folder in the workspace")),
    })
    .await
}

/// A command, as one effect or another runs it.
pub struct Command<'a> {
    pub exec: &'a Exec,
    pub role: Role,
    pub deadlines: Deadlines,
    pub files: Files,
    /// The effect whose layer it makes.
    pub owner: EffectId,
    /// Later gates may have what it adds to the tools' caches.
    pub is_trusted: bool,
}

#[derive(Default)]
pub struct Ran {
    pub exit: Exit,
    pub harvest: Harvest,
    /// For a check, what it judged.
    pub judged: Option<Snapshot>,
    pub layers: Vec<EffectId>,
}

/// Says which of the environment that a job wrote is to stay.
type Keeping<'a> = &'a dyn Fn(&Exit, &Harvest) -> Keep;

/// `files`, with the layers of the setups that they call for.
pub async fn with_setup(effect: &Effect, files: &Files, urgency: Urgency, role: Role) -> Result<SetUp> {
    let run_step = async |step: &Step, files: Files, owner| {
        let (exec, deadlines) = (&command_of(step), Deadlines { timeout: Some(Deadlines::COMMAND), idle: None });
        let is_trusted = !effect.keyed().scope.is_child();
        let command = Command { exec, role: Role::Command, deadlines, files: files.clone(), owner, is_trusted };
        let keep =
            |exit: &Exit, it: &Harvest| if step.makes_environment() { keep_if_sound(exit, it) } else { Keep::Nothing };
        let Ran { exit, harvest, layers, .. } = Box::pin(run_as_it_is(effect, command, &keep)).await?;
        effect.unless_cancelled(async {}).await?;
        effect.run().recipes().add(owner, exec.clone().into(), deadlines, files);
        Ok(if !is_sound(&exit, &harvest) {
            Err(exit)
        } else if layers.is_empty() {
            Ok(Vec::new())
        } else {
            Ok(harvest.environment)
        })
    };
    set_up(effect, files, urgency, role != Role::Command, run_step).await
}

fn is_sound(exit: &Exit, harvest: &Harvest) -> bool {
    exit.is_clean() && harvest.holding_secrets.is_empty()
}

fn keep_if_sound(exit: &Exit, harvest: &Harvest) -> Keep {
    if is_sound(exit, harvest) { Keep::All } else { Keep::Nothing }
}

/// Sets up for it first. A check fails with its setup, and then has judged nothing.
pub async fn run(effect: &Effect, command: Command<'_>, keep: Keeping<'_>) -> Result<Ran> {
    // One that can reach something outside may do there what cannot be done twice.
    let is_way_out = |grant: &Grant| matches!(grant, Grant::Host(_) | Grant::Service(_) | Grant::NetworkForAll);
    let acts = command.exec.network == Network::Open || effect.run().granted().iter().any(is_way_out);
    let mut urgency = if acts && command.role == Role::Check { Urgency::Now } else { Urgency::IfItFails };
    loop {
        let SetUp { files, is_deferred, mut failures } =
            with_setup(effect, &command.files, urgency, command.role).await?;
        if let Some(fatal) =
            failures.iter().position(|it| it.is_fatal && (command.role == Role::Check || command.exec.may_fail))
        {
            let Exit { code, last_words, withheld, was_refused_lookup, .. } = failures.swap_remove(fatal).exit;
            let said = Some(effect.store().put(last_words.as_bytes())?);
            let (stdout, stderr) = if command.role == Role::Check { (said, None) } else { (None, said) };
            let exit =
                Exit { code: code.max(1), last_words, stdout, stderr, withheld, was_refused_lookup, ..Exit::default() };
            return Ok(Ran { exit, ..Ran::default() });
        }
        let is_trial = |exit: &Exit| is_deferred && !acts && exit.code != 0 && exit.stopped.is_none();
        let keep = |exit: &Exit, harvest: &Harvest| if is_trial(exit) { Keep::Nothing } else { keep(exit, harvest) };
        let mut ran = run_as_it_is(effect, Command { files, ..command }, &keep).await?;
        if !is_trial(&ran.exit) {
            for failed in failures.into_iter().filter(|_| !ran.exit.is_clean()).collect::<Vec<_>>() {
                ran.exit.remarks.push(failed.exit.last_words);
                ran.exit.withheld.extend(failed.exit.withheld);
            }
            ran.exit.withheld.sort();
            ran.exit.withheld.dedup();
            return Ok(ran);
        }
        urgency = Urgency::Now;
    }
}

async fn run_as_it_is(effect: &Effect, command: Command<'_>, keep: Keeping<'_>) -> Result<Ran> {
    let (run, executor, Command { exec, role, deadlines, files, owner, is_trusted }) =
        (effect.run(), effect.run().executor(), command);
    let (mut needs, mut policy) = (Needs::of_command(exec), policy(effect, &exec.access));
    if (role == Role::Check || is_trusted) && !needs.reach.is_open {
        (needs.reach.registries, needs.caches) = (true, if is_trusted { CacheUse::Gates } else { CacheUse::Work });
    }
    if run.setups().owns(owner) {
        needs.credentials.extend(Grant::credentials(run.granted()).map(|tool| tool.name.clone()));
        policy.search_ignored = !needs.credentials.is_empty();
    }
    needs.has_secrets = policy.search_ignored;
    let cwd = working_dir(effect, &files, &exec.access.cwd).await?;
    let mut job = Job { role, writes: !exec.access.write.is_empty(), files, needs, ..Job::default() };
    let mut attempt = 0;
    loop {
        attempt += 1;
        let mut sandbox = with_layers(effect, async || executor.open(job.clone()).await).await?;
        let process = with_command(finish_environment(run, sandbox.process(&cwd), &exec.access), exec);
        let given = process.env.clone();
        let listen = match role {
            Role::Check => Listen::Together,
            _ if effect.has_id(owner) => Listen::Apart,
            _ => Listen::Aside,
        };
        // Boxed, so that the many commands that wait for a slot do not each hold its buffers.
        let mut exit = match Box::pin(supervise(effect, sandbox.keeper(), process, deadlines, listen)).await {
            Ok(exit) => exit,
            Err(error) => {
                executor.discard(sandbox);
                return Err(error);
            }
        };
        match exit.is_clean() {
            true => drop(sandbox.take_refused_hosts(false).await),
            false => note_withheld(effect, &sandbox, Some(&given), &mut exit).await?,
        }
        let harvest = executor.harvest(&sandbox, policy.clone()).await?;
        // What a job that was given a secret has cached may hold it.
        executor.keep_tool_caches(&sandbox, exit.stopped.is_none()).await?;
        if exit.was_cancelled() {
            executor.discard(sandbox);
            return Ok(Ran { exit, harvest, judged: None, layers: Vec::new() });
        }
        let judged = executor.snapshot(&sandbox).filter(|_| role == Role::Check);
        // Run again on newer files, a command would write over others' edits instead of being merged with them.
        let began_with = executor.snapshot(&sandbox).filter(|_| role == Role::Command && job.writes);
        let closed = if attempt <= LAST_DOUBTED && executor.is_misled(&sandbox, &harvest, exit.code == 0).await? {
            executor.discard(sandbox);
            Closed::Void
        } else {
            executor.close(sandbox, owner, &harvest, keep(&exit, &harvest), attempt).await?
        };
        if closed != Closed::Void {
            let layers = Vec::from_iter((closed == Closed::Layered).then_some(owner));
            return Ok(Ran { exit, harvest, judged, layers });
        }
        run.host().note(format!(
            "the checkout changed while `{}` ran, so it runs again on a private copy of what changed",
            exec.summary()
        ));
        executor.rewind(&mut job.files, began_with).await?;
    }
}

/// `swarm.exec`, unless it is external.
pub async fn command(effect: &Effect, exec: &Exec) -> Result<Receipt> {
    let (_slot, deadlines, name) =
        (effect.slot(&[Limit::Time]).await?, effect.deadlines(), format!("`{}`", exec.summary()));
    let refusal = |harvest: &Harvest| match harvest.moved_refs {
        true => Some(Kind::SCOPE.because(format!(
            "{name} moved a git ref, and `.git` never lands; use `external = true` to commit or switch branches"
        ))),
        false => judge_change(&name, harvest, &exec.access.write, &effect.allow().write),
    };
    let keep = |exit: &Exit, harvest: &Harvest| match exit.code {
        _ if refusal(harvest).is_some() || exit.stopped.is_some() => Keep::Nothing,
        0 => Keep::All,
        // A failed test run still leaves a good build cache.
        _ => Keep::Caches,
    };
    let command = Command {
        exec,
        role: Role::Command,
        deadlines,
        files: files(effect),
        owner: effect.announce()?,
        is_trusted: false,
    };
    let Ran { exit, harvest, layers, .. } = run(effect, command, &keep).await?;
    let failure = if exec.may_fail { exit.cut_short(&name, deadlines) } else { judge_exit(&name, &exit, deadlines) };
    let (failure, withheld) = (failure.or_else(|| refusal(&harvest)), exit.withheld.clone());
    Ok(Receipt { answer: exit.answer(), layers, withheld, ..conclude(effect, &exit, &harvest.change, failure)? })
}

/// Runs a recorded command again for its environment alone. Its result and its change stand as recorded.
async fn remake(effect: &Effect, layer: EffectId) -> Result<()> {
    let run = effect.run();
    // The caches of a gate or of a failed command only save time.
    let Some(recipe) = run.recipes().get(layer) else { return run.executor().drop_layer(layer).await };
    let Ok(_making) = recipe.turn.try_lock() else {
        return effect.unless_cancelled(recipe.turn.lock()).await.map(drop);
    };
    let (exec, name) = (&recipe.command, format!("`{}`", recipe.command.summary()));
    run.host().note(format!("running {name} again, since the ignored files that it made are gone or out of date"));
    let is_setup = run.setups().owns(layer);
    if !is_setup {
        admit(&Request::Exec(exec.clone()), &run.header().allow, false).map_err(|denied| anyhow!("{denied}"))?;
    }
    let mut files = recipe.files.clone();
    run.executor().rewind(&mut files, run.executor().made_from(layer)).await?;
    let command = Command {
        exec,
        role: Role::Command,
        deadlines: recipe.deadlines,
        files,
        owner: layer,
        is_trusted: is_setup && !effect.keyed().scope.is_child(),
    };
    // This is no failure of the call that needs the layer.
    let as_fault = |error: anyhow::Error| error.downcast::<Failure>().map_or_else(|other| other, |it| anyhow!("{it}"));
    let ran = if is_setup {
        run_as_it_is(effect, command, &keep_if_sound).await
    } else {
        self::run(effect, command, &keep_if_sound).await
    };
    let Ran { exit, harvest, layers, .. } = ran.map_err(as_fault)?;
    effect.unless_cancelled(async {}).await?;
    if !is_sound(&exit, &harvest) {
        let failure = judge_exit(&name, &exit, recipe.deadlines);
        bail!("{}: {}", Stale(layer), failure.map_or(format!("{name} wrote a secret to a file"), |it| it.message));
    }
    if layers.is_empty() { run.executor().drop_layer(layer).await } else { Ok(()) }
}
