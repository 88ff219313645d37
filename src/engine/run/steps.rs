//! The steps of setup that a workspace's files call for, and what the checkout's environment was made from.

use std::{collections::BTreeMap, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Credentials, Ecosystem, Settings, TABLE, named_registries},
    exec::Files,
    model::{Change, Globs, Hash, RelPath, Setup, fits},
    workspace::{
        Detail, Snapshot, Stamp, Workspace, detect, entries, is_by_product, receipts, snapshot_of, usual_line,
    },
};

/// One way of making a part of the environment.
#[derive(Clone)]
pub struct Step {
    pub setup: Setup,
    /// Where it runs.
    pub folder: RelPath,
    /// Those that it stands for.
    pub tools: Vec<&'static Ecosystem>,
    pub is_declared: bool,
}

/// Those of the projects in `folders` of the workspace at `root`, as `change` leaves them.
pub fn steps(declared: Option<&Setup>, root: &Path, folders: &[RelPath], change: &Change) -> Vec<Step> {
    let tools =
        |folder: &RelPath| detect(root, folder, change).into_iter().filter(|it| !it.is_member).map(|it| it.ecosystem);
    let usual = |folder: &RelPath, tool: &'static Ecosystem| {
        let above = if folder.is_root() { String::new() } else { globset::escape(&folder.to_string()) + "/" };
        let when = Globs::parse(&Vec::from_iter(tool.when.iter().map(|glob| format!("{above}{glob}")))).ok()?;
        let step = Step {
            setup: Setup { run: tool.setup.clone()?, when },
            folder: folder.clone(),
            tools: vec![tool],
            is_declared: false,
        };
        Some(step).filter(|step| folder.is_root() || step.makes_environment())
    };
    let Some(setup) = declared.cloned() else {
        return folders.iter().flat_map(|folder| tools(folder).filter_map(|tool| usual(folder, tool))).collect();
    };
    vec![Step { setup, folder: RelPath::default(), tools: tools(&RelPath::default()).collect(), is_declared: true }]
}

impl Step {
    pub fn name(&self) -> String {
        match self {
            Self { is_declared: true, setup, .. } => setup.run.clone(),
            Self { tools, folder, .. } if folder.is_root() => tools[0].name.clone(),
            Self { tools, folder, .. } => format!("{} in {folder}", tools[0].name),
        }
    }

    /// Any other only fetches ahead of time what a build would fetch for itself.
    pub fn makes_environment(&self) -> bool {
        self.is_declared || self.tools.iter().any(|tool| !tool.receipts.is_empty())
    }

    /// The names in its folder that its environment can have.
    pub fn environments(&self) -> impl Iterator<Item = &'static str> {
        self.tools.iter().flat_map(|tool| &tool.receipts).filter_map(|receipt| receipt.split('/').next())
    }

    /// Whether one of these paths, which it wrote, is no place for packages. A declared one says itself what it depends on.
    pub fn has_built(&self, written: &[RelPath]) -> bool {
        let holds_packages =
            |path: &RelPath| path.parts().any(|name| TABLE.packages.iter().any(|it| fits(it, &name.to_string_lossy())));
        !self.is_declared && !written.iter().all(holds_packages)
    }

    /// What takes its place once none of `now` is of its language and folder: a fresh clone would have no environment.
    pub fn removal(&self, now: &[Self]) -> Option<Self> {
        let succeeds = |other: &Self| other.folder == self.folder && other.tools[0].language == self.tools[0].language;
        let setup = Setup { run: format!("rm -rf {}", shell_words::join(self.environments())), ..self.setup.clone() };
        (!self.is_declared && self.makes_environment() && !now.iter().any(succeeds))
            .then(|| Self { setup, ..self.clone() })
    }

    /// What a person would run.
    pub fn install(&self, root: &Path) -> Option<String> {
        if self.is_declared {
            return Some(self.setup.run.clone());
        }
        let line = usual_line(&self.tools[0].install, &self.folder.under(root))?;
        Some(if self.folder.is_root() {
            line
        } else {
            format!("(cd {} && {line})", shell_words::quote(&format!("./{}", self.folder)))
        })
    }

    /// Stands for its `when` files.
    pub fn key(&self, workspace: &Workspace, files: &Files) -> Result<Hash> {
        let when = &self.setup.when;
        let wanted = |path: &RelPath, is_dir| match is_dir {
            true => when.may_match_below(path),
            false => when.matches(path) || path.name() == ".gitignore",
        };
        let is_hashed = |it: &&Snapshot| it.paths(|path, file| when.matches(path) && file.hash.is_none()).is_empty();
        let frozen = files.snapshot().filter(is_hashed).cloned();
        let sources = frozen.map_or_else(|| snapshot_of(workspace, Detail::HASHES, &wanted), Ok)?.with(files.change());
        let digests =
            sources.gather(|path, node| node.file().filter(|_| when.matches(path)).and_then(|_| node.digest(path)));
        Ok(Hash::of(&digests.iter().flat_map(|digest| digest.0).collect::<Vec<_>>()))
    }

    /// Differs after each install. None if there has been none.
    fn installed(&self, root: &Path) -> Option<Hash> {
        let mut facts = Vec::new();
        for place in self.tools.iter().flat_map(|tool| receipts(tool, &self.folder.under(root))) {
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

    /// An environment is taken to be made from the files that were beside it when swarm first saw it.
    pub fn baseline(&self, workspace: &Workspace, settings: &Settings) -> Result<Baseline> {
        let (key, root, store) = (self.key(workspace, &Files::default())?, workspace.root(), workspace.store());
        let Some(installed) = self.installed(root) else {
            let is_active =
                self.tools.iter().flat_map(|tool| &tool.active).any(|it| settings.environment.get(it).is_some());
            // A build fetches for itself, but cannot from a registry that takes a token.
            let is_private = |tool: &&'static Ecosystem| {
                !Credentials::of(tool, settings).values.is_empty() && !named_registries(tool, settings).is_empty()
            };
            let is_there = if self.makes_environment() {
                is_active && !self.is_declared
            } else {
                !self.tools.iter().any(is_private)
            };
            return Ok(Baseline { key, made_from: is_there.then_some(key) });
        };
        let name = format!("environments/{}", Hash::of(root.as_os_str().as_bytes()));
        let known =
            store.shared::<BTreeMap<String, Seen>>(&name)?.remove(&self.name()).filter(|it| it.installed == installed);
        if known.is_none() {
            store.update_shared(&name, |all: &mut BTreeMap<String, Seen>| {
                all.insert(self.name(), Seen { installed, key })
            })?;
        }
        Ok(Baseline { key, made_from: Some(known.map_or(key, |seen| seen.key)) })
    }
}

/// Of an environment in the checkout, since swarm first saw it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seen {
    installed: Hash,
    key: Hash,
}

/// One step's part of the checkout.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub key: Hash,
    /// None if its environment is missing.
    pub made_from: Option<Hash>,
}
