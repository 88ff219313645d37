//! Trees: the checkout, seen through layers of ignored files and of changes that have not landed.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Result;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::{
    Clocks, Harvest, View, ViewKind, Workspace,
    reconcile::is_blocked,
    stack::{Node, entries, is_opaque, is_whiteout, materialise, names_in, remove_tree, whiteout},
};
use crate::{
    model::{Change, Edit, EffectId, Entry, Hash, RelPath},
    store::locked,
};

/// This many layers of one level become one of the next, so a mount never needs more than a few dozen.
const FAN: usize = 8;

/// One run's folder of layers and views.
pub struct Shelf {
    dir: PathBuf,
    made: AtomicU64,
    /// The layers of gates and failed commands.
    by_products: Mutex<HashSet<EffectId>>,
}

impl Shelf {
    /// Clears what an earlier owner left, but for layers that can be trusted and agents' unfinished work.
    pub fn open(dir: PathBuf) -> Self {
        let shelf = Self { dir, made: AtomicU64::new(0), by_products: Mutex::default() };
        Self::rescue(&shelf.dir);
        remove_tree(&shelf.dir.join("tmp"));
        let trust = std::fs::read_to_string(shelf.trust_file()).unwrap_or_default();
        if trust == "synced" {
            let _ = std::fs::write(shelf.trust_file(), boot());
        } else if trust != boot() {
            remove_tree(&shelf.dir.join("layers"));
        }
        shelf
    }

    /// Takes agents' unfinished edits out of their copies. Those are in `tmp`, so this comes before it is removed.
    pub fn rescue(dir: &Path) {
        let within = |folder: PathBuf| entries(&folder).unwrap_or_default().into_iter().map(|entry| entry.path());
        within(dir.join("unfinished")).flat_map(within).for_each(|view| View::rescue(&view));
    }

    /// Layers are not synced as they are made, so they are good only until the machine restarts, or after this.
    pub fn close(&self, keep: bool) {
        Self::rescue(&self.dir);
        remove_tree(&if keep { self.dir.join("tmp") } else { self.dir.clone() });
        if std::fs::File::open(self.trust_file()).is_ok_and(|file| rustix::fs::syncfs(file).is_ok()) {
            let _ = std::fs::write(self.trust_file(), "synced");
        }
    }

    pub fn layer_dir(&self, effect: EffectId) -> PathBuf {
        self.dir.join("layers").join(effect.to_string())
    }

    /// Where an agent's edits are while it works.
    pub fn unfinished_dir(&self, effect: EffectId) -> PathBuf {
        self.dir.join("unfinished").join(effect.to_string())
    }

    pub fn temporary_dir(&self) -> PathBuf {
        self.dir.join("tmp").join(self.made.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// Moves a job's ignored files into the effect's layer, which appears whole or not at all.
    pub fn keep_layer(&self, effect: EffectId, upper: &Path, harvest: &Harvest) -> Result<()> {
        let draft = self.temporary_dir();
        fs_err::create_dir_all(&draft)?;
        for path in &harvest.ignored {
            fs_err::create_dir_all(path.parent().unwrap_or_default().under(&draft))?;
            fs_err::rename(path.under(upper), path.under(&draft))?;
        }
        if harvest.rewrote {
            backdate(&draft);
        }
        remove_tree(&self.layer_dir(effect));
        fs_err::create_dir_all(self.dir.join("layers"))?;
        fs_err::write(self.trust_file(), boot())?;
        Ok(fs_err::rename(draft, self.layer_dir(effect))?)
    }

    pub fn mark_by_products(&self, layers: &[EffectId]) {
        locked(&self.by_products).extend(layers);
    }

    pub(super) fn is_by_product(&self, layer: EffectId) -> bool {
        locked(&self.by_products).contains(&layer)
    }

    /// Kept apart from the layer, so that one which is made again has the age of the first.
    pub fn note_beginning(&self, effect: EffectId, time: Clocks) -> Result<()> {
        fs_err::create_dir_all(self.dir.join("began"))?;
        Ok(fs_err::write(self.beginning_file(effect), serde_json::to_vec(&time)?)?)
    }

    /// When the view opened in which the effect made its layer.
    pub fn began(&self, effect: EffectId) -> Option<Clocks> {
        serde_json::from_slice(&std::fs::read(self.beginning_file(effect)).ok()?).ok()
    }

    fn beginning_file(&self, effect: EffectId) -> PathBuf {
        self.dir.join("began").join(effect.to_string())
    }

    fn trust_file(&self) -> PathBuf {
        self.dir.join("layers/trusted")
    }
}

/// Makes build tools that go by file times build again. The date is 1990, since zip files cannot go before 1980.
fn backdate(path: &Path) {
    let old = Timespec { tv_sec: 631_152_000, tv_nsec: 0 };
    if path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
        entries(path).into_iter().flatten().for_each(|entry| backdate(&entry.path()));
    }
    let _ = utimensat(CWD, path, &Timestamps { last_access: old, last_modification: old }, AtFlags::SYMLINK_NOFOLLOW);
}

/// Differs after each restart of the machine.
pub fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| "unknown".into())
}

enum Content {
    Ignored(EffectId),
    Change(Arc<Change>),
    Merged(Vec<Arc<Layer>>),
}

struct Layer {
    dir: PathBuf,
    content: Content,
    level: u8,
    /// The folder is made when it is first needed, which on a replay may be never.
    built: Mutex<bool>,
}

impl Layer {
    fn new(dir: PathBuf, content: Content, level: u8) -> Arc<Self> {
        Arc::new(Self { dir, built: Mutex::new(matches!(content, Content::Ignored(_))), content, level })
    }

    /// Builds the folders of `layers`, bottom first, and adds them to `below`.
    fn build_all(layers: &[Arc<Self>], below: &mut Vec<PathBuf>, workspace: &Workspace, kind: ViewKind) -> Result<()> {
        let root = |dirs: &[PathBuf]| Node::root(dirs.iter().rev().cloned(), workspace.root());
        for layer in layers {
            let mut built = locked(&layer.built);
            if !*built {
                remove_tree(&layer.dir);
                fs_err::create_dir_all(&layer.dir)?;
                match &layer.content {
                    Content::Change(change) => write_change(change, &root(below)?, &layer.dir, workspace, kind)?,
                    Content::Merged(parts) => {
                        let mut with = below.clone();
                        Self::build_all(parts, &mut with, workspace, kind)?;
                        flatten(&with[below.len()..], &root(&with)?, Some(&root(below)?), &layer.dir, kind)?;
                    }
                    Content::Ignored(_) => {}
                }
                *built = true;
            }
            below.push(layer.dir.clone());
        }
        Ok(())
    }

    /// The layers that `layers` were merged from, bottom first.
    fn unmerged(layers: &[Arc<Self>]) -> Vec<&Arc<Self>> {
        let parts = layers.iter().flat_map(|layer| match &layer.content {
            Content::Merged(parts) => Self::unmerged(parts),
            _ => vec![layer],
        });
        parts.collect()
    }

    fn effects(&self) -> Option<(EffectId, EffectId)> {
        match &self.content {
            Content::Ignored(effect) => Some((*effect, *effect)),
            Content::Change(_) => None,
            Content::Merged(parts) => {
                parts.iter().filter_map(|part| part.effects()).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            }
        }
    }

    fn evict(&self, path: &RelPath) {
        let mut place = self.dir.clone();
        let covers = |place: &Path| {
            place.symlink_metadata().map(|meta| !meta.is_dir() || is_whiteout(&meta) || is_opaque(place))
        };
        for name in path.parts() {
            place.push(name);
            if covers(&place).unwrap_or(true) {
                break;
            }
        }
        let (present, built) = (place.symlink_metadata().is_ok(), *locked(&self.built));
        remove_tree(&place);
        if let (Content::Merged(parts), true) = (&self.content, present || !built) {
            parts.iter().for_each(|part| part.evict(path));
        }
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if !matches!(self.content, Content::Ignored(_)) {
            remove_tree(&self.dir);
        }
    }
}

fn write_change(change: &Change, below: &Node, dir: &Path, workspace: &Workspace, kind: ViewKind) -> Result<()> {
    let written = change.edits().filter_map(|edit| Some((&edit.path, edit.after?)));
    change.made_dirs.iter().try_for_each(|made| fs_err::create_dir_all(made.under(dir)))?;
    for (path, entry) in written {
        fs_err::create_dir_all(path.parent().unwrap_or_default().under(dir))?;
        materialise(entry, &path.under(dir), &workspace.store)?;
    }
    let mut gone = BTreeSet::from_iter(change.edits().filter(|edit| edit.after.is_none()).map(|edit| &edit.path));
    for folder in &change.removed_dirs {
        // As in a landing, a folder stays if it holds a file that the change does not remove.
        if !is_blocked(folder, change, below)? {
            gone.insert(folder);
        }
    }
    for path in gone {
        let here = |path: &RelPath| path.under(dir).symlink_metadata();
        if here(path).is_err() && !path.ancestors().any(|above| here(&above).is_ok_and(|meta| !meta.is_dir())) {
            fs_err::create_dir_all(path.parent().unwrap_or_default().under(dir))?;
            whiteout(&path.under(dir), kind)?;
        }
    }
    Ok(())
}

/// Fills `target` with hard links, so that it does to `below` what `parts` together do.
fn flatten(parts: &[PathBuf], merged: &Node, below: Option<&Node>, target: &Path, kind: ViewKind) -> Result<()> {
    let mut names = names_in(parts.iter().map(PathBuf::as_path).filter(|part| merged.merges(part)))?;
    if let Some(hidden) = below.filter(|below| below.is_dir() && !merged.merges(below.location())) {
        names.extend(hidden.children()?.into_iter().map(|(name, _)| name));
    }
    for name in names {
        let (under, place) = (below.and_then(|below| below.child(&name)), target.join(&name));
        match merged.child(&name) {
            Some(folder) if folder.is_dir() => {
                fs_err::create_dir(&place)?;
                let parts: Vec<_> = parts.iter().map(|part| part.join(&name)).collect();
                flatten(&parts, &folder, under.as_ref(), &place, kind)?;
            }
            Some(file) => fs_err::hard_link(file.location(), place)?,
            None if under.is_some() => whiteout(&place, kind)?,
            None => {}
        }
    }
    Ok(())
}

/// Cheap to clone. A clone keeps the layers that it had, whatever is added to the original.
#[derive(Clone, Default)]
pub struct Tree {
    all: Vec<Arc<Layer>>,
    changes: Vec<Arc<Layer>>,
}

impl Tree {
    pub fn add_layer(&mut self, effect: EffectId, shelf: &Shelf) {
        push(&mut self.all, Layer::new(shelf.layer_dir(effect), Content::Ignored(effect), 0), shelf);
    }

    pub fn add_change(&mut self, change: Arc<Change>, shelf: &Shelf) {
        let layer = Layer::new(shelf.temporary_dir(), Content::Change(change), 0);
        push(&mut self.all, layer.clone(), shelf);
        push(&mut self.changes, layer, shelf);
    }

    /// Those that have not landed, oldest first.
    pub fn changes(&self) -> Vec<Change> {
        let changes = Layer::unmerged(&self.changes).into_iter().filter_map(|layer| match &layer.content {
            Content::Change(change) => Some(Change::clone(change)),
            _ => None,
        });
        changes.collect()
    }

    /// The same ignored files, with `changes` in place of its own.
    pub fn with_changes(&self, changes: Vec<Change>, shelf: &Shelf) -> Self {
        let mut tree = Self::default();
        self.builders().into_iter().for_each(|effect| tree.add_layer(effect, shelf));
        changes.into_iter().for_each(|change| tree.add_change(Arc::new(change), shelf));
        tree
    }

    /// The effects that made its layers of ignored files, bottom first.
    pub fn builders(&self) -> Vec<EffectId> {
        Layer::unmerged(&self.all).into_iter().filter_map(|layer| Some(layer.effects()?.0)).collect()
    }

    /// Those of `builders` that came after its last change to `path`. A landing takes the path out of earlier layers too.
    pub(super) fn builders_of(&self, path: &RelPath) -> Vec<EffectId> {
        let edits =
            |layer: &&Arc<Layer>| matches!(&layer.content, Content::Change(change) if change.edit(path).is_some());
        let layers = Layer::unmerged(&self.all);
        let since = layers.iter().rposition(edits).unwrap_or(0);
        layers[since..].iter().filter_map(|layer| Some(layer.effects()?.0)).collect()
    }

    /// Takes files or folders out of sight. To a job they were never there.
    pub fn hide(&mut self, paths: Vec<RelPath>, shelf: &Shelf) {
        let gone = |path| Edit { path, before: Some(Entry::Symlink { target: Hash::default() }), after: None };
        if !paths.is_empty() {
            self.add_change(Arc::new(paths.into_iter().map(gone).collect()), shelf);
        }
    }

    /// Takes out of the layers whatever would cover a change that has just landed in the checkout.
    pub fn uncover(&self, change: &Change) {
        for path in change.edits().map(|edit| &edit.path).chain(&change.removed_dirs) {
            self.all.iter().for_each(|layer| layer.evict(path));
        }
    }

    /// The effects that made its layers of ignored files, as ids and ranges of ids.
    pub fn layer_names(&self) -> Vec<String> {
        let name = |(first, last)| if first == last { format!("{first}") } else { format!("{first}..{last}") };
        self.all.iter().filter_map(|layer| layer.effects()).map(name).collect()
    }

    /// Every layer's folder, topmost first.
    pub(super) fn layers(&self, workspace: &Workspace, kind: ViewKind) -> Result<Vec<PathBuf>> {
        folders(&self.all, workspace, kind)
    }

    /// Those of `layers` that hold ignored files.
    pub(super) fn ignored_folders(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().filter(|layer| layer.effects().is_some()).map(|layer| layer.dir.as_path())
    }

    /// What a job sees.
    pub fn visible(&self, workspace: &Workspace, kind: ViewKind) -> Result<Node> {
        Node::root(self.layers(workspace, kind)?, workspace.root())
    }

    /// What the checkout would hold if every change landed.
    pub fn base(&self, workspace: &Workspace, kind: ViewKind) -> Result<Node> {
        Node::root(folders(&self.changes, workspace, kind)?, workspace.root())
    }
}

fn folders(layers: &[Arc<Layer>], workspace: &Workspace, kind: ViewKind) -> Result<Vec<PathBuf>> {
    let mut dirs = Vec::new();
    Layer::build_all(layers, &mut dirs, workspace, kind)?;
    dirs.reverse();
    Ok(dirs)
}

fn push(layers: &mut Vec<Arc<Layer>>, layer: Arc<Layer>, shelf: &Shelf) {
    let level = layer.level;
    layers.push(layer);
    if let Some(first) = layers.len().checked_sub(FAN).filter(|first| layers[*first].level == level) {
        let parts = layers.split_off(first);
        push(layers, Layer::new(shelf.temporary_dir(), Content::Merged(parts), level + 1), shelf);
    }
}
