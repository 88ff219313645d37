//! Gives a job the environment that its lockfiles call for.

use std::{collections::BTreeMap, rc::Rc};

use anyhow::Result;

use crate::{
    config::{Credentials, Grant},
    engine::{
        Effect, Run,
        run::{Baseline, Made, Step, baseline, steps},
    },
    exec::Files,
    model::{Bytes, Change, EffectId, Exec, Hash, Network, RelPath, Withheld, excerpt},
    verify::Exit,
    workspace::detect,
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

/// Runs a step's command for this layer, and gives whether it left one, or how it failed.
pub trait RunStep: AsyncFn(&Exec, Files, EffectId) -> Result<Result<bool, Exit>> {}
impl<T: AsyncFn(&Exec, Files, EffectId) -> Result<Result<bool, Exit>>> RunStep for T {}

/// Call it before the run changes the checkout.
pub async fn baselines(run: &Run) -> Result<&BTreeMap<String, Baseline>> {
    let (declared, settings) = (run.setups().declared(), &run.host().settings);
    let survey = async || {
        let root = run.workspace().root();
        run.executor().expect(detect(root, &Change::default()).iter().map(|it| it.ecosystem));
        let (steps, settings) = (steps(declared, root, &Change::default()), settings.clone());
        if steps.is_empty() {
            return Ok(BTreeMap::new());
        }
        run.blocking(move |workspace| {
            steps.iter().map(|it| Ok((it.name().into(), baseline(it, workspace, &settings)?))).collect()
        })
        .await
    };
    run.setups().baselines().get_or_try_init(survey).await
}

/// A person's edit of a lockfile counts only `afresh`, which takes a walk.
async fn keyed_steps(run: &Run, files: &Files, afresh: bool) -> Result<Rc<Vec<(Step, Hash)>>> {
    let (setups, writes, baselines) = (run.setups(), run.workspace().writes(), baselines(run).await?);
    if let Some(known) = setups.recall(writes, files).filter(|_| !afresh) {
        return Ok(known);
    }
    let (all, own) = (steps(setups.declared(), run.workspace().root(), files.change()), files.clone());
    let as_it_began =
        all.iter().map(|step| Some((step.clone(), baselines.get(step.name())?.key))).collect::<Option<_>>();
    let keyed = match as_it_began.filter(|_| all.is_empty() || !afresh && writes == 0 && files.change().is_empty()) {
        Some(keyed) => keyed,
        None => {
            run.blocking(move |workspace| {
                all.into_iter().map(|step| step.key(workspace, &own).map(|key| (step, key))).collect()
            })
            .await?
        }
    };
    let keyed = Rc::new(keyed);
    setups.remember(writes, files, &keyed);
    Ok(keyed)
}

pub async fn set_up(
    effect: &Effect,
    files: &Files,
    urgency: Urgency,
    afresh: bool,
    run_step: impl RunStep,
) -> Result<SetUp> {
    let (run, mut set_up) = (effect.run(), SetUp { files: files.clone(), is_deferred: false, failures: Vec::new() });
    let (mut layers, is_child) = (Vec::<Rc<Made>>::new(), effect.keyed().scope.is_child());
    for (step, key) in keyed_steps(run, files, afresh).await?.iter() {
        let began = baselines(run).await?.get(step.name());
        if began.is_some_and(|it| it.made_from == Some(*key)) {
            continue;
        }
        let (is_missing, made) = (
            began.is_some_and(|it| it.made_from.is_none() && it.key == *key),
            run.setups().find(step, *key, files.layers(), is_child),
        );
        if made.is_none() && is_missing && !step.is_declared {
            if is_scripts_own(run, step, files).await? {
                continue;
            } else if urgency == Urgency::IfItFails {
                set_up.is_deferred = true;
                continue;
            }
        }
        let made = run
            .setups()
            .find(step, *key, files.layers(), is_child)
            .unwrap_or_else(|| run.setups().begin(step, *key, files.layers(), is_child));
        let make = async || {
            run.host().note(format!("running the setup for {}", describe(step)));
            let result = run_step(&command(step), files.clone(), made.layer).await?;
            run.executor().note_setup();
            anyhow::Ok(result.map_err(|exit| explained(run, step, exit)))
        };
        let _turn = effect.unless_cancelled(made.turn.lock()).await?;
        match made.result.get_or_try_init(make).await? {
            Ok(has_layer) => layers.extend(has_layer.then(|| made.clone())),
            Err(exit) => {
                let is_fatal = step.is_declared || step.makes_environment() && !is_missing;
                set_up.failures.push(Failed { exit: exit.clone(), is_fatal });
            }
        }
    }
    // From the top, so that the places of those below stay as they are.
    layers.sort_by_key(|made| usize::MAX - made.base.len());
    layers.iter().for_each(|made| set_up.files.insert_layer(made.base.len(), made.layer));
    Ok(set_up)
}

/// Whether a command of the script has made the environment that the checkout lacks.
async fn is_scripts_own(run: &Run, step: &Step, files: &Files) -> Result<bool> {
    let top = |receipt: &String| RelPath::parse(receipt.split('/').next()?.as_bytes()).ok();
    let tops: Vec<_> = step.tools.iter().flat_map(|tool| &tool.receipts).filter_map(top).collect();
    if run.recipes().names(files).is_empty() {
        return Ok(false);
    }
    // A layer that must first be made again is likely to be that.
    Ok(run.executor().look(files.clone(), move |tree| Ok(tops.iter().any(|it| tree.is_dir(it)))).await.unwrap_or(true))
}

fn describe(step: &Step) -> String {
    if step.is_declared { format!("this project, `{}`", excerpt(step.name(), 80)) } else { step.name().into() }
}

fn command(step: &Step) -> Exec {
    let argv = ["/bin/sh", "-ec", &step.setup.run].map(Bytes::from).into();
    // Corepack fetches a package manager with Node's own client.
    let env = ["NODE_USE_ENV_PROXY", "NODE_NO_WARNINGS"].map(|name| (name.into(), "1".into())).into();
    Exec { argv, env, network: Network::Registries, ..Exec::default() }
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
