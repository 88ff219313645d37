//! Views: the private, writable picture of a tree that one job works in.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Moment, Tree, Workspace,
    mirror::Mirror,
    stack::{entries, remove_tree},
};
use crate::{
    model::Bytes,
    supervisor::{Confinement, Overlay, Rule},
};

/// In a copy view's folder, for as long as its edits are still in the copy.
const STAMPS: &str = "stamps";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ViewKind {
    Overlay,
    Copy,
}

/// What is needed to tell what a job changed.
#[derive(Clone)]
pub struct Opened {
    pub tree: Tree,
    pub kind: ViewKind,
    pub moment: Moment,
    /// Holds all that the job wrote.
    pub upper: PathBuf,
}

pub struct View {
    dir: PathBuf,
    pub opened: Opened,
    mirror: Option<Mirror>,
}

impl View {
    /// With `mirror`, a copy view that lacks the `hidden` paths; without, an overlay view.
    pub fn open(
        workspace: &Workspace,
        tree: Tree,
        dir: PathBuf,
        mut mirror: Option<Mirror>,
        hidden: &[PathBuf],
    ) -> Result<Self> {
        let kind = if mirror.is_some() { ViewKind::Copy } else { ViewKind::Overlay };
        let opened = Opened { tree, kind, moment: workspace.now(), upper: dir.join("upper") };
        fs_err::create_dir_all(&opened.upper)?;
        fs_err::create_dir(dir.join("work"))?;
        if let Some(mirror) = &mut mirror {
            let _no_landing = workspace.pause_landings();
            mirror.update(&opened.tree.visible(workspace, kind)?, hidden)?;
        }
        Ok(Self { dir, opened, mirror })
    }

    /// The overlay's own folder, or a copy view's `TMPDIR`.
    fn work(&self) -> PathBuf {
        self.dir.join("work")
    }

    /// Where a job finds the workspace.
    pub fn root<'a>(&'a self, workspace: &'a Workspace) -> &'a Path {
        self.mirror.as_ref().map_or(workspace.root(), |mirror| &mirror.dir)
    }

    pub fn temp(&self) -> PathBuf {
        if self.mirror.is_some() { self.work() } else { "/tmp".into() }
    }

    pub fn confinement(
        &self,
        workspace: &Workspace,
        mut rules: Vec<(Bytes, Rule)>,
        network: bool,
        nested_sandbox: bool,
    ) -> Result<Confinement> {
        let root = Bytes::from_os(workspace.root());
        if let Some(mirror) = &self.mirror {
            // Otherwise an editable install would lead a test to the real checkout.
            rules.retain(|(path, _)| !path.as_path().starts_with(workspace.root()));
            rules.extend([
                (root, Rule::Hidden),
                (Bytes::from_os(&mirror.dir), Rule::Writable),
                (Bytes::from_os(self.work()), Rule::Writable),
            ]);
            return Ok(Confinement::Landlock { rules });
        }
        let lowers = self
            .opened
            .tree
            .layers(workspace, self.opened.kind)?
            .iter()
            .map(Bytes::from_os)
            .chain([root.clone()])
            .collect();
        let overlay = Overlay {
            target: root,
            lowers,
            upper: Bytes::from_os(&self.opened.upper),
            work: Bytes::from_os(self.work()),
        };
        Ok(Confinement::Namespaces { rules, overlay, network, nested_sandbox })
    }

    /// Gathers the job's writes in `upper`. Only a copy view has work to do here.
    pub fn collect(&self) -> Result<()> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        mirror.extract(&self.opened.upper).map(|()| remove_tree(&self.dir.join(STAMPS)))
    }

    /// Lets another process gather the job's writes if this one dies.
    pub fn allow_rescue(&self) -> Result<()> {
        self.mirror.as_ref().map_or(Ok(()), |mirror| mirror.save(&self.dir.join(STAMPS)))
    }

    /// Does `collect` for the view that was left in `dir`. If that fails, the view keeps none of its writes.
    pub(super) fn rescue(dir: &Path) {
        let (stamps, upper) = (dir.join(STAMPS), dir.join("upper"));
        if stamps.exists() && Mirror::load(&stamps).and_then(|mirror| mirror.extract(&upper)).is_err() {
            remove_tree(&upper);
        }
        remove_tree(&stamps);
    }

    /// A copy cannot tell without a walk.
    pub fn is_untouched(&self) -> bool {
        self.mirror.is_none() && entries(&self.opened.upper).is_ok_and(|written| written.is_empty())
    }

    /// Gives back the copy, for another view to use, and the folder, to be removed.
    pub fn close(self) -> (Option<Mirror>, PathBuf) {
        (self.mirror, self.dir)
    }
}
