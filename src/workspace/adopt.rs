//! Makes a job answer for the ignored files that its `write` names and that layers gave it.
//!
//! A build that finds its output up to date in a layer writes nothing, and must still land that output.

use std::{ffi::OsStr, io::ErrorKind, os::unix::fs::MetadataExt, path::PathBuf};

use anyhow::Result;

use super::{
    Opened, Policy, Shelf, ViewKind, Workspace,
    rules::Rules,
    stack::{Node, Stamp, is_opaque, names_in, unlock, whiteout},
};
use crate::model::{EffectId, RelPath};

/// Which of the ignored paths that its `write` names a job takes over from the layers.
#[derive(Clone, Copy, PartialEq)]
pub enum Adopt {
    Nothing,
    /// The folders that it wrote in.
    Touched,
    All,
}

/// A path as the job left it, and as it would be without the job and the layers.
struct Place {
    path: RelPath,
    now: Option<Node>,
    was: Option<Node>,
    /// The layer that hides what a folder held, if one does, is no older than this one.
    oldest: EffectId,
    /// The gates and failed commands that replaced or deleted it, or a folder above it.
    cleared_by: Vec<EffectId>,
}

struct Adopter<'a> {
    opened: &'a Opened,
    policy: &'a Policy,
    adopt: Adopt,
    workspace: &'a Workspace,
    shelf: &'a Shelf,
    withheld: Vec<RelPath>,
}

impl Workspace {
    /// Puts those files, and the layers' deletions, in the view's `upper`, as if the job had made them.
    ///
    /// What a gate or a failed command did never takes a file away. Returns the files that it would have replaced.
    pub fn adopt(&self, opened: &Opened, policy: &Policy, adopt: Adopt, shelf: &Shelf) -> Result<Vec<RelPath>> {
        if adopt == Adopt::Nothing || policy.write.is_empty() {
            return Ok(Vec::new());
        }
        let Some(&oldest) = opened.tree.builders().first() else { return Ok(Vec::new()) };
        let upper = &opened.upper;
        unlock(upper, &fs_err::metadata(upper)?);
        let now = Node::root([upper.clone()].into_iter().chain(opened.tree.layers(self, opened.kind)?), self.root())?;
        let (rules, was) = (Rules::at_root(self, &now), opened.tree.base(self, opened.kind)?);
        let root = Place { path: RelPath::default(), now: Some(now), was: Some(was), oldest, cleared_by: Vec::new() };
        let mut adopter = Adopter { opened, policy, adopt, workspace: self, shelf, withheld: Vec::new() };
        adopter.folder(&root, &rules, false).map(|()| adopter.withheld)
    }
}

impl Adopter<'_> {
    fn folder(&mut self, folder: &Place, rules: &Rules, is_ignored: bool) -> Result<()> {
        let layered: Vec<_> = self.opened.tree.ignored_folders().map(|dir| folder.path.under(dir)).collect();
        let mut names = names_in(layered.iter().map(PathBuf::as_path))?;
        if let Some(was) = folder.was.as_ref().filter(|was| is_ignored && was.is_dir()) {
            names.extend(was.children()?.into_iter().map(|(name, _)| name));
        }
        names.iter().try_for_each(|name| self.entry(folder, name, rules))
    }

    fn entry(&mut self, parent: &Place, name: &OsStr, rules: &Rules) -> Result<()> {
        let (path, upper) = (parent.path.join(name), &self.opened.upper);
        let [now, was] = [&parent.now, &parent.was].map(|folder| folder.as_ref().and_then(|folder| folder.child(name)));
        let own = path.under(upper);
        if let Ok(meta) = own.symlink_metadata() {
            unlock(&own, &meta);
            if !meta.is_dir() || is_opaque(&own) {
                return Ok(());
            }
        }
        let is_unlayered = |now: &Node| {
            now.is_in_checkout() || was.as_ref().is_some_and(|was| !was.is_dir() && identity(was) == identity(now))
        };
        if now.as_ref().is_some_and(is_unlayered) {
            return Ok(());
        }
        let Some(node) = now.clone().or(was.clone()) else { return Ok(()) };
        let ignored = rules.ignored(&path, &node)?;
        let is_wanted = ignored
            .as_ref()
            .map_or(node.is_dir(), |root| self.adopt == Adopt::All || Stamp::at(&root.under(upper)).is_some());
        if !is_wanted
            || !self.policy.write.takes(&path, node.is_dir(), ignored.as_ref())
            || !self.policy.ceiling.takes(&path, node.is_dir(), None)
        {
            return Ok(());
        }
        let (builders, in_layer) =
            (self.opened.tree.builders_of(&path), |layer| path.under(&self.shelf.layer_dir(layer)));
        let holds = |layer: &EffectId| ignored.is_some() && Stamp::at(&in_layer(*layer)).is_some();
        let holders: Vec<_> = builders.iter().copied().filter(holds).collect();
        let clears = |layer: &EffectId| {
            let place = in_layer(*layer);
            self.shelf.is_by_product(*layer)
                && place.symlink_metadata().is_ok_and(|meta| !meta.is_dir() || is_opaque(&place))
        };
        let inherited = parent.cleared_by.iter().copied().filter(|layer| builders.contains(layer));
        let cleared_by: Vec<_> = inherited.chain(holders.iter().copied().filter(clears)).collect();
        if let Some(was) = was.as_ref().filter(|was| !(was.is_dir() && node.is_dir())) {
            if self.is_later(was, *holders.last().unwrap_or(&parent.oldest)) {
                return Ok(());
            } else if !cleared_by.is_empty()
                || node.is_dir() && holders.iter().any(|layer| self.shelf.is_by_product(*layer))
            {
                if now.is_some() && (was.is_dir() || node.is_dir() || was.hash()? != node.hash()?) {
                    self.withheld.push(path);
                }
                return Ok(());
            }
        }
        if node.is_dir() {
            let (rules, oldest) = (rules.enter(&path, &node), *holders.first().unwrap_or(&parent.oldest));
            return self.folder(&Place { path, now, was, oldest, cleared_by }, &rules, ignored.is_some());
        }
        fs_err::create_dir_all(parent.path.under(upper))?;
        match now.map(|now| fs_err::hard_link(now.location(), &own)) {
            // Another task has just landed this path, which takes it out of the layers.
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => Ok(()),
            Some(linked) => Ok(linked?),
            // Only the harvest reads it, so it need not be the kernel's kind.
            None => whiteout(&own, ViewKind::Copy),
        }
    }

    /// What was written in the checkout after a layer was begun is the later version, and stays.
    fn is_later(&self, was: &Node, layer: EffectId) -> bool {
        was.is_in_checkout()
            && self.shelf.began(layer).is_none_or(|time| self.workspace.then(time).precedes(was.stamp()))
    }
}

fn identity(node: &Node) -> (u64, u64) {
    (node.meta.dev(), node.meta.ino())
}
