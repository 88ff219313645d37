//! Layers: the environment that a job wrote, with what it was made from and over.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    job::Stale,
    run_dir::RunDir,
    stack::{fold, prepare},
    survey::{Survey, short},
};
use crate::{
    model::{EffectId, Entry, Hash, RelPath},
    workspace::{Node, Snapshot, clock, remove_tree},
};

/// This many layers of one level become one of the next, so a mount never needs more than a few dozen.
const FAN: usize = 8;

/// For some sources, the time that each must be newer than.
pub type Deadlines = BTreeMap<RelPath, i64>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    /// After all of the job's writes.
    ended: i64,
    /// Of the files and folders that it was made from, in order.
    digests: Vec<u64>,
    /// Of what no newer time can stand for: that a file is there, where a link leads, and what an output holds.
    facts: Vec<u64>,
    /// What the layers beneath it asked for.
    inherited: Deadlines,
}

impl Origin {
    /// The job wrote to the `unsure` files, so it may have built from anything there.
    pub fn new(sources: &Snapshot, unsure: &[RelPath], inherited: &Deadlines) -> Self {
        let unsure: HashSet<_> = unsure.iter().flat_map(RelPath::lineage).collect();
        let digests = sorted(sources, |path, node| node.digest(path).filter(|_| !unsure.contains(path)));
        Self { ended: clock(), digests, facts: sorted(sources, fact), inherited: inherited.clone() }
    }

    pub fn ended(&self) -> i64 {
        self.ended
    }

    /// Whether a build tool that goes by file times can bring what was made up to date with `sources`.
    pub fn leads_to(&self, sources: &Snapshot) -> bool {
        let whole = sources.root().digest(&RelPath::default()).map(short);
        whole.is_some_and(|whole| self.digests.binary_search(&whole).is_ok()) || {
            let now = sorted(sources, fact);
            self.facts.iter().all(|fact| now.binary_search(fact).is_ok())
        }
    }
}

/// The hashes that `pick` gives for the nodes of `sources`, shortened.
fn sorted(sources: &Snapshot, pick: impl Fn(&RelPath, &Node) -> Option<Hash>) -> Vec<u64> {
    let mut found = sources.gather(|path, node| pick(path, node).map(short));
    found.sort_unstable();
    found
}

fn fact(path: &RelPath, node: &Node) -> Option<Hash> {
    let file = node.file()?;
    let is_plain = !file.is_output && matches!(file.entry(), Some(Entry::File { .. }));
    if is_plain { Some(Hash::of(path.as_bytes())) } else { node.digest(path) }
}

/// The sources that differ from what these were made from, and do not look newer than they do.
pub fn deadlines(origins: &[&Origin], sources: &Snapshot) -> Deadlines {
    fn compare(origins: &[&Origin], path: &RelPath, node: &Node, found: &mut Vec<(RelPath, i64)>) {
        let Some(digest) = (!origins.is_empty()).then(|| node.digest(path)).flatten().map(short) else { return };
        let others: Vec<_> = origins.iter().copied().filter(|it| it.digests.binary_search(&digest).is_err()).collect();
        match node {
            Node::File(_) => found.extend(others.iter().map(|it| it.ended).max().map(|time| (path.clone(), time))),
            Node::Folder(_) if others.is_empty() => {}
            Node::Folder(_) => node.children().for_each(|(name, node)| compare(&others, &path.join(name), node, found)),
        }
    }
    let mut found: Vec<_> = origins.iter().flat_map(|origin| origin.inherited.clone()).collect();
    compare(origins, &RelPath::default(), sources.root(), &mut found);
    found.retain(|(path, time)| sources.file(path).is_some_and(|file| !file.is_output && file.stamp.modified <= *time));
    // Of a path's times, the map keeps the last.
    found.sort();
    found.into_iter().collect()
}

pub struct Layer {
    dir: PathBuf,
    /// The paths that it holds, each with what was beneath it.
    roots: BTreeMap<RelPath, u64>,
    origin: Origin,
    is_stored: bool,
}

impl Layer {
    /// Moves `roots` out of a job's `upper`, on top of a copy of `absorbed`.
    pub fn gather(
        dir: PathBuf,
        absorbed: &[Arc<Self>],
        upper: &Path,
        roots: &[RelPath],
        survey: &Survey,
        origin: Origin,
    ) -> Result<Self> {
        let (mut layer, own) = (Self::merge(dir, absorbed)?, upper.with_file_name("own"));
        let place = if absorbed.is_empty() { layer.files() } else { own.clone() };
        roots.iter().try_for_each(|root| anyhow::Ok(fs_err::rename(root.under(upper), prepare(root, &place)?)?))?;
        fold(&own, &layer.files())?;
        layer.roots.extend(roots.iter().map(|root| (root.clone(), survey.beneath(root))));
        layer.origin = origin;
        Ok(layer)
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// One layer that does what `parts`, bottom first, do. It has the origin of the last.
    pub fn merge(dir: PathBuf, parts: &[Arc<Self>]) -> Result<Self> {
        let mut layer = Self { dir, roots: BTreeMap::new(), origin: Origin::default(), is_stored: false };
        fs_err::create_dir_all(layer.files())?;
        parts.iter().try_for_each(|part| layer.absorb(part)).map(|()| layer)
    }

    pub fn absorb(&mut self, above: &Self) -> Result<()> {
        self.roots.extend(above.roots.clone());
        self.origin = above.origin.clone();
        fold(&above.files(), &self.files())
    }

    pub fn load(dir: PathBuf) -> Option<Self> {
        let (roots, origin) = postcard::from_bytes(&std::fs::read(dir.join("about-1")).ok()?).ok()?;
        Some(Self { dir, roots, origin, is_stored: false })
    }

    /// From now on its folder outlasts it, and can be loaded.
    pub fn store(&mut self) -> Result<&Path> {
        fs_err::write(self.dir.join("about-1"), postcard::to_stdvec(&(&self.roots, &self.origin))?)?;
        self.is_stored = true;
        Ok(&self.dir)
    }

    pub fn files(&self) -> PathBuf {
        self.dir.join("files")
    }

    pub fn roots(&self) -> impl Iterator<Item = &RelPath> {
        self.roots.keys()
    }

    pub fn holds(&self, path: &RelPath) -> bool {
        path.lineage().any(|it| self.roots.contains_key(&it))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.roots().any(|root| other.holds(root)) || other.roots().any(|root| self.holds(root))
    }

    /// Those of its paths beneath which the checkout is no longer as it was.
    pub fn undermined(&self, survey: &Survey) -> Vec<RelPath> {
        self.roots.iter().filter(|(root, sum)| survey.beneath(root) != **sum).map(|(root, _)| root.clone()).collect()
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if !self.is_stored {
            remove_tree(&self.dir);
        }
    }
}

enum State {
    Ready(Arc<Layer>),
    Stale,
    Dropped,
}

/// A run's layers, by the effect that made each.
#[derive(Default)]
pub struct Layers {
    states: HashMap<EffectId, State>,
    /// By the folders of their parts.
    merged: HashMap<Vec<PathBuf>, Arc<Layer>>,
}

impl Layers {
    /// Fails with [`Stale`].
    pub fn named(&mut self, effects: &[EffectId], dir: &RunDir) -> Result<Vec<Arc<Layer>>> {
        let load = |effect| {
            let mut layer = Layer::load(dir.layer_link(effect).canonicalize().ok()?)?;
            layer.is_stored = true;
            Some(State::Ready(layer.into()))
        };
        let mut layers = Vec::new();
        for effect in effects {
            match self.states.entry(*effect).or_insert_with(|| load(*effect).unwrap_or(State::Stale)) {
                State::Ready(layer) => layers.push(layer.clone()),
                State::Stale => return Err(Stale(*effect).into()),
                State::Dropped => {}
            }
        }
        Ok(layers)
    }

    pub fn set(&mut self, effect: EffectId, layer: Option<Layer>, dir: &RunDir) -> Result<()> {
        remove_tree(&dir.layer_link(effect));
        let Some(mut layer) = layer else {
            self.states.insert(effect, State::Dropped);
            return Ok(());
        };
        fs_err::os::unix::fs::symlink(layer.store()?.file_name().unwrap_or_default(), dir.layer_link(effect))?;
        self.states.insert(effect, State::Ready(layer.into()));
        Ok(())
    }

    pub fn mark_stale(&mut self, layer: &Arc<Layer>) {
        let is_it = |state: &&mut State| matches!(state, State::Ready(own) if Arc::ptr_eq(own, layer));
        self.states.values_mut().filter(is_it).for_each(|state| *state = State::Stale);
    }

    /// Few layers that do what `layers` do. A longer list with the same start shares the work.
    pub fn condense(&mut self, layers: &[Arc<Layer>], dir: &RunDir) -> Result<Vec<Arc<Layer>>> {
        let (mut merged, groups) = (Vec::new(), layers.chunks_exact(FAN));
        let rest = groups.remainder();
        for parts in groups {
            let key: Vec<_> = parts.iter().map(|part| part.dir.clone()).collect();
            if !self.merged.contains_key(&key) {
                self.merged.insert(key.clone(), Layer::merge(dir.temporary_dir(), parts)?.into());
            }
            merged.push(self.merged[&key].clone());
        }
        Ok([if merged.is_empty() { merged } else { self.condense(&merged, dir)? }, rest.to_vec()].concat())
    }
}
