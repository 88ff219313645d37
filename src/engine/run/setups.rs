//! The setups that a run's files call for, what the checkout's environment was made from, and the layers made since.

use std::{cell::RefCell, collections::BTreeMap, os::unix::ffi::OsStrExt, path::Path, rc::Rc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};

use crate::{
    config::{Credentials, Ecosystem, Settings, named_registries},
    exec::Files,
    model::{Change, EffectId, Globs, Hash, RelPath, Setup},
    verify::Exit,
    workspace::{
        Detail, Snapshot, Stamp, Workspace, detect, entries, is_by_product, receipts, snapshot_of, usual_line,
    },
};

/// One way of making a part of the environment.
#[derive(Clone)]
pub struct Step {
    pub setup: Setup,
    /// Those that it stands for.
    pub tools: Vec<&'static Ecosystem>,
    pub is_declared: bool,
}

/// Those of the workspace at `root`, as `change` leaves it.
pub fn steps(declared: Option<&Setup>, root: &Path, change: &Change) -> Vec<Step> {
    let tools = detect(root, change).into_iter().filter(|it| !it.is_member).map(|it| it.ecosystem);
    let usual = |tool: &'static Ecosystem| {
        let setup = Setup { run: tool.setup.clone()?, when: Globs::parse(&tool.when).expect("they are globs") };
        Some(Step { setup, tools: vec![tool], is_declared: false })
    };
    match declared {
        Some(setup) => vec![Step { setup: setup.clone(), tools: tools.collect(), is_declared: true }],
        None => tools.filter_map(usual).collect(),
    }
}

impl Step {
    pub fn name(&self) -> &str {
        if self.is_declared { &self.setup.run } else { &self.tools[0].name }
    }

    /// Any other only fetches ahead of time what a build would fetch for itself.
    pub fn makes_environment(&self) -> bool {
        self.is_declared || self.tools.iter().any(|tool| !tool.receipts.is_empty())
    }

    /// What a person would run.
    pub fn install(&self, root: &Path) -> Option<String> {
        if self.is_declared { Some(self.setup.run.clone()) } else { usual_line(&self.tools[0].install, root) }
    }

    /// Stands for its `when` files.
    pub fn key(&self, workspace: &Workspace, files: &Files) -> Result<Hash> {
        let when = &self.setup.when;
        let wanted = |path: &RelPath, is_dir| {
            if is_dir { when.may_match_below(path) } else { when.matches(path) || path.name() == ".gitignore" }
        };
        let is_hashed = |it: &&Snapshot| it.paths(|path, file| when.matches(path) && file.hash.is_none()).is_empty();
        let sources = files
            .snapshot()
            .filter(is_hashed)
            .cloned()
            .map_or_else(|| snapshot_of(workspace, Detail::HASHES, &wanted), Ok)?;
        let digests = sources
            .with(files.change())
            .gather(|path, node| node.file().filter(|_| when.matches(path)).and_then(|_| node.digest(path)));
        Ok(Hash::of(&digests.iter().flat_map(|digest| digest.0).collect::<Vec<_>>()))
    }

    /// Differs after each install. None if there has been none.
    fn installed(&self, root: &Path) -> Option<Hash> {
        let mut facts = Vec::new();
        for place in self.tools.iter().flat_map(|tool| receipts(tool, root)) {
            // A folder's own time also moves when a test leaves a cache in it.
            let names =
                place.is_dir().then(|| entries(&place).ok()).flatten().into_iter().flatten().map(|it| it.file_name());
            let mut names: Vec<_> =
                names.filter(|name| !is_by_product(name) && !name.as_bytes().starts_with(b".")).collect();
            names.sort();
            facts.extend(Stamp::at(&place).filter(|_| !place.is_dir()).map(|stamp| stamp.bytes().to_vec()));
            facts.push(names.join("/".as_ref()).into_encoded_bytes());
        }
        (!facts.is_empty()).then(|| Hash::of(&facts.concat()))
    }
}

/// Of an environment in the checkout, since swarm first saw it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seen {
    installed: Hash,
    key: Hash,
}

/// One step's part of the checkout, when the run began.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub key: Hash,
    /// None if its environment is missing.
    pub made_from: Option<Hash>,
}

/// An environment is taken to be made from the files that were beside it when swarm first saw it.
pub fn baseline(step: &Step, workspace: &Workspace, settings: &Settings) -> Result<Baseline> {
    let (key, root, store) = (step.key(workspace, &Files::default())?, workspace.root(), workspace.store());
    let Some(installed) = step.installed(root) else {
        let is_active =
            step.tools.iter().flat_map(|tool| &tool.active).any(|it| settings.environment.get(it).is_some());
        // A build fetches for itself, but cannot from a registry that takes a token.
        let is_private = |tool: &&'static Ecosystem| {
            !Credentials::of(tool, settings).values.is_empty() && !named_registries(tool, settings).is_empty()
        };
        let is_there =
            if step.makes_environment() { is_active && !step.is_declared } else { !step.tools.iter().any(is_private) };
        return Ok(Baseline { key, made_from: is_there.then_some(key) });
    };
    let name = format!("environments/{}", Hash::of(root.as_os_str().as_bytes()));
    let known =
        store.shared::<BTreeMap<String, Seen>>(&name)?.remove(step.name()).filter(|it| it.installed == installed);
    if known.is_none() {
        store.update_shared(&name, |all: &mut BTreeMap<String, Seen>| {
            all.insert(step.name().into(), Seen { installed, key })
        })?;
    }
    Ok(Baseline { key, made_from: Some(known.map_or(key, |seen| seen.key)) })
}

/// One run of a step.
pub struct Made {
    step: String,
    key: Hash,
    /// The script's layers that lie beneath it.
    pub base: Vec<EffectId>,
    pub layer: EffectId,
    /// A child script must not be able to plant anything for the run's gates.
    is_childs: bool,
    /// Held while it runs.
    pub turn: Mutex<()>,
    /// Whether it left a layer, or how it failed.
    pub result: OnceCell<Result<bool, Exit>>,
}

/// With each step's key.
type Keyed = Rc<Vec<(Step, Hash)>>;

#[derive(Default)]
pub struct Setups {
    declared: Option<Setup>,
    /// By the step's name.
    baselines: OnceCell<BTreeMap<String, Baseline>>,
    made: RefCell<Vec<Rc<Made>>>,
    /// For these files, after so many writes to the checkout.
    last: RefCell<Option<(u64, Files, Keyed)>>,
}

impl Setups {
    pub fn new(declared: Option<Setup>) -> Self {
        Self { declared, ..Self::default() }
    }

    pub fn declared(&self) -> Option<&Setup> {
        self.declared.as_ref()
    }

    pub fn baselines(&self) -> &OnceCell<BTreeMap<String, Baseline>> {
        &self.baselines
    }

    pub fn recall(&self, writes: u64, files: &Files) -> Option<Keyed> {
        self.last.borrow().as_ref().filter(|last| last.0 == writes && last.1 == *files).map(|last| last.2.clone())
    }

    pub fn remember(&self, writes: u64, files: &Files, keyed: &Keyed) {
        self.last.replace(Some((writes, files.clone(), keyed.clone())));
    }

    /// One that was begun for these files, beneath all or the first of `layers`.
    pub fn find(&self, step: &Step, key: Hash, layers: &[EffectId], is_child: bool) -> Option<Rc<Made>> {
        let fits = |made: &&Rc<Made>| {
            made.step == step.name()
                && made.key == key
                && layers.starts_with(&made.base)
                && (is_child || !made.is_childs)
        };
        self.made.borrow().iter().rfind(fits).cloned()
    }

    /// Its layer's number is one that no effect reaches.
    pub fn begin(&self, step: &Step, key: Hash, layers: &[EffectId], is_childs: bool) -> Rc<Made> {
        let layer = EffectId::MAX - self.made.borrow().len() as EffectId;
        let made = Rc::new(Made {
            step: step.name().into(),
            key,
            base: layers.into(),
            layer,
            is_childs,
            turn: Mutex::default(),
            result: OnceCell::new(),
        });
        self.made.borrow_mut().push(made.clone());
        made
    }

    pub fn owns(&self, layer: EffectId) -> bool {
        layer > EffectId::MAX - self.made.borrow().len() as EffectId
    }
}
