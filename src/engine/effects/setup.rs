//! Gives a job the environment that its lockfiles call for.

use std::rc::Rc;

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::{
    config::{Credentials, Grant},
    engine::{
        Effect, Run,
        run::{Began, KeyedSteps, Left, Made, Occasion, Step, steps},
    },
    exec::Files,
    model::{Access, Bytes, Change, EffectId, Exec, Network, RelPath, Withheld, excerpt},
    verify::Exit,
    workspace::{Detail, Workspace, detect, project_folders},
};

/// How much a job is worth setting up for.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// Even where the checkout has no environment.
    Now,
    /// A job may well need none, or find one elsewhere.
    IfItFails,
}

pub struct SetUp {
    pub files: Files,
    /// A step was left until the job has failed without it.
    pub is_deferred: bool,
    pub failures: Vec<Failed>,
}

pub struct Failed {
    pub exit: Exit,
    /// The environment is now one that the files do not call for. Any other failure leaves things as they are by hand.
    pub is_fatal: bool,
}

/// Runs a step's command for this layer, and gives the paths of that layer, or how it failed.
pub trait RunStep: AsyncFn(&Step, Files, EffectId) -> Result<Result<Vec<RelPath>, Exit>> {}
impl<T: AsyncFn(&Step, Files, EffectId) -> Result<Result<Vec<RelPath>, Exit>>> RunStep for T {}

/// Call it before the run changes the checkout.
pub async fn survey_environment(run: &Run) -> Result<&Began> {
    let survey = async || {
        let (root, top, unchanged) = (run.workspace().root(), RelPath::default(), Change::default());
        run.executor().expect(detect(root, &top, &unchanged).iter().map(|it| it.ecosystem));
        // Finding the others takes git's index, which a run that only looks need not read.
        let judges = !run.header().allow.write.is_empty() || !run.gates().all().is_empty();
        if !judges && steps(run.setups().declared(), root, std::slice::from_ref(&top), &unchanged).is_empty() {
            return Ok(Began { folders: vec![top], steps: Vec::new() });
        }
        let (declared, settings) = (run.setups().declared().cloned(), run.host().settings.clone());
        let survey = move |workspace: &Workspace| {
            let folders = if judges { project_folders(workspace) } else { vec![top] };
            let steps = steps(declared.as_ref(), workspace.root(), &folders, &unchanged).into_iter();
            let steps =
                steps.map(|step| step.baseline(workspace, &settings).map(|it| (step, it))).collect::<Result<_>>()?;
            Ok(Began { folders, steps })
        };
        run.blocking(survey).await
    };
    run.setups().began().get_or_try_init(survey).await
}

/// A person's edit of a lockfile counts only `afresh`, which takes a walk.
async fn keyed_steps(run: &Run, files: &Files, afresh: bool) -> Result<KeyedSteps> {
    let (setups, writes, began) = (run.setups(), run.workspace().writes(), survey_environment(run).await?);
    if let Some(known) = setups.recall(writes, files).filter(|_| !afresh) {
        return Ok(known);
    } else if !afresh && writes == 0 && files.change().is_empty() {
        return Ok(Rc::new(began.steps.iter().map(|(step, baseline)| (step.clone(), baseline.key)).collect()));
    }
    let (mut all, own) =
        (steps(setups.declared(), run.workspace().root(), &began.folders, files.change()), files.clone());
    all.extend(began.steps.iter().filter_map(|(step, _)| step.removal(&all)).collect::<Vec<_>>());
    let is_empty = all.is_empty();
    let key =
        move |workspace: &Workspace| all.into_iter().map(|it| it.key(workspace, &own).map(|key| (it, key))).collect();
    let keyed = Rc::new(if is_empty { Vec::new() } else { run.blocking(key).await? });
    setups.remember(writes, files, &keyed);
    Ok(keyed)
}

/// A step runs if its files differ from those that the checkout's environment was made from. Where the checkout has
/// none, and the files are as they were, `urgency` decides.
pub async fn set_up(
    effect: &Effect,
    files: &Files,
    urgency: Urgency,
    afresh: bool,
    run_step: impl RunStep,
) -> Result<SetUp> {
    let (run, mut set_up) = (effect.run(), SetUp { files: files.clone(), is_deferred: false, failures: Vec::new() });
    let (mut layers, is_childs) = (Vec::new(), effect.keyed().scope.is_child());
    for (step, key) in keyed_steps(run, files, afresh).await?.iter() {
        let baseline = survey_environment(run).await?.baseline(step);
        if baseline.is_some_and(|it| it.made_from == Some(*key)) {
            continue;
        }
        let occasion = Occasion { step: step.name(), key: *key, base: files.layers().into(), is_childs };
        let is_missing = !step.is_declared && baseline.is_some_and(|it| it.made_from.is_none() && it.key == *key);
        if is_missing && run.setups().like(&occasion).is_empty() {
            if is_scripts_own(run, step, files).await? {
                continue;
            } else if urgency == Urgency::IfItFails {
                set_up.is_deferred = true;
                continue;
            }
        }
        match make(effect, step, occasion, files, afresh, &run_step).await? {
            Ok(made) => layers.extend(made),
            Err(exit) => set_up.failures.push(Failed { exit, is_fatal: step.makes_environment() && !is_missing }),
        }
    }
    // From the top, so that the places of those below stay as they are.
    layers.sort_by_key(|made| usize::MAX - made.occasion.base.len());
    layers.iter().for_each(|made| set_up.files.insert_layer(made.occasion.base.len(), made.layer));
    Ok(set_up)
}

/// The run of `step` whose layer serves these files, if it leaves one. `afresh`, a build serves only its own sources.
async fn make(
    effect: &Effect,
    step: &Step,
    occasion: Occasion,
    files: &Files,
    afresh: bool,
    run_step: &impl RunStep,
) -> Result<Result<Option<Rc<Made>>, Exit>> {
    let (run, known) = (effect.run(), OnceCell::new());
    let sources = async || {
        let files = files.clone();
        let revision = move |workspace: &Workspace| Ok(files.sources(workspace, Detail::HASHES)?.revision());
        known.get_or_try_init(|| run.blocking(revision)).await.copied()
    };
    let mut earlier = run.setups().like(&occasion).into_iter();
    loop {
        let made = earlier.next().unwrap_or_else(|| run.setups().begin(occasion.clone()));
        let make = async || {
            run.host().note(format!("running the setup for {}", describe(step)));
            let (sources, mut beneath) = (sources().await?, files.clone());
            beneath.truncate_layers(made.occasion.base.len());
            anyhow::Ok(match run_step(step, beneath, made.layer).await? {
                Ok(written) if written.is_empty() => Ok(Left::Nothing),
                Ok(written) => Ok(if step.has_built(&written) { Left::Build(sources) } else { Left::Packages }),
                Err(exit) => Err((explained(run, step, exit), sources)),
            })
        };
        let _turn = effect.unless_cancelled(made.turn.lock()).await?;
        match made.result.get_or_try_init(make).await? {
            // A build may also have failed for a fault in the sources.
            Ok(Left::Build(from)) | Err((_, from)) if afresh && *from != sources().await? => {}
            Ok(Left::Nothing) => return Ok(Ok(None)),
            Ok(_) => return Ok(Ok(Some(made.clone()))),
            Err((exit, _)) => return Ok(Err(exit.clone())),
        }
    }
}

/// Whether a command of the script has made the environment that the checkout lacks.
async fn is_scripts_own(run: &Run, step: &Step, files: &Files) -> Result<bool> {
    let places: Vec<_> = step.environments().map(|name| step.folder.join(name)).collect();
    if run.recipes().names(files).is_empty() {
        return Ok(false);
    }
    // A layer that must first be made again is likely to be that.
    Ok(run
        .executor()
        .look(files.clone(), move |tree| Ok(places.iter().any(|it| tree.is_dir(it))))
        .await
        .unwrap_or(true))
}

fn describe(step: &Step) -> String {
    if step.is_declared { format!("this project, `{}`", excerpt(&step.name(), 80)) } else { step.name() }
}

pub fn command_of(step: &Step) -> Exec {
    let argv = ["/bin/sh", "-ec", &step.setup.run].map(Bytes::from).into();
    // Corepack fetches a package manager with Node's own client.
    let env = ["NODE_USE_ENV_PROXY", "NODE_NO_WARNINGS"].map(|name| (name.into(), "1".into())).into();
    let access = Access { cwd: step.folder.clone(), ..Access::default() };
    Exec { argv, env, access, network: Network::Registries, ..Exec::default() }
}

/// Its last words say which setup it was, and it names the tokens that it lacked.
fn explained(run: &Run, step: &Step, mut exit: Exit) -> Exit {
    let how =
        if exit.code == 0 { "wrote a secret to a file".into() } else { format!("failed with code {}", exit.code) };
    exit.last_words = format!("The setup for {} {how}:\n{}", describe(step), exit.last_words);
    for tool in &step.tools {
        let (grant, settings) = (Grant::Credentials(tool.name.clone()), &run.host().settings);
        if !run.is_granted(&grant) && !Credentials::of(tool, settings).values.is_empty() {
            exit.withheld.push(Withheld { what: format!("your tokens for {}", tool.name), grant: grant.to_string() });
        }
    }
    exit
}
