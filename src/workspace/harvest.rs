//! Turns what a job left in its view into a change, and sorts out what may not land.

use std::{collections::BTreeSet, ffi::OsStr, path::Path};

use anyhow::Result;

use super::{
    Moment, Opened, Workspace,
    git_dir::{refs_differ, stash_left},
    history::{History, Listed},
    rules::Rules,
    stack::{Node, ORIGIN, Stamp, entries, is_opaque, names_in, unlock},
    stranded::{Search, Stranded},
};
use crate::model::{Change, Edit, Entry, Globs, Kind, RelPath, Secrets};

#[derive(Clone, Default)]
pub struct Policy {
    /// A path must match both of these to land.
    pub ceiling: Globs,
    pub write: Globs,
    pub scratch: Globs,
    /// For a gate, whose new files are of no interest.
    pub drop_new: bool,
    pub secrets: Secrets,
    /// For a job that was given a secret, which later jobs must not find in its layer.
    pub search_ignored: bool,
}

impl Policy {
    fn permits(&self, path: &RelPath) -> bool {
        self.write.matches(path) && self.ceiling.matches(path)
    }

    fn permits_dir(&self, path: &RelPath) -> bool {
        self.permits(path) || self.permits(&path.join("*"))
    }

    /// A secret may be in the name.
    fn redacted(&self, path: &RelPath) -> RelPath {
        RelPath::parse(&self.secrets.redact(path.as_bytes())).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Harvest {
    /// In scope or not, less any file that holds a secret or is stranded. Its blobs are in the CAS.
    pub change: Change,
    pub out_of_scope: Vec<RelPath>,
    /// A person changed these while the job ran.
    pub moved: Vec<RelPath>,
    /// The job left these as a gate or a failed command had replaced them. They are not in `change`.
    pub withheld: Vec<RelPath>,
    pub holding_secrets: Vec<RelPath>,
    /// Moved to where they would not land.
    pub stranded: Vec<Stranded>,
    pub moved_refs: bool,
    /// The `.git` folders that the job wrote to.
    pub git_dirs: Vec<RelPath>,
    /// The edits in those where it left a stash entry.
    pub stash: Change,
    /// What would go into a layer.
    pub ignored: Vec<RelPath>,
    /// The job built on edits that were dropped, so its ignored files are not to be trusted.
    pub dropped_edits: bool,
    /// The job wrote a file and left it as it was, so it may have built something else in between.
    pub rewrote: bool,
}

/// One folder, as the job left it and as it was.
struct Folder<'w> {
    path: RelPath,
    now: Option<Node>,
    was: Option<Node>,
    new_rules: Rules<'w>,
    old_rules: Rules<'w>,
    /// The job removed it, or removed it and made it again.
    replaced: bool,
}

struct Harvester<'a> {
    workspace: &'a Workspace,
    history: &'a History,
    upper: &'a Path,
    /// What the job was given, layers included.
    shown: Node,
    moment: Moment,
    listed: Listed,
    policy: &'a Policy,
    harvest: Harvest,
    copied_up: Vec<RelPath>,
    /// What the job wrote that is ignored or scratch.
    left_behind: Vec<(RelPath, Node)>,
}

impl Workspace {
    pub fn harvest(&self, opened: &Opened, policy: &Policy) -> Result<Harvest> {
        let (history, upper) = (self.history(), opened.upper.as_path());
        let was = opened.tree.base(self, opened.kind)?;
        let now =
            Node::root([upper.to_owned()].into_iter().chain(opened.tree.layers(self, opened.kind)?), self.root())?;
        unlock(upper, &fs_err::metadata(upper)?);
        let (new_rules, old_rules) = (Rules::at_root(self, &now), Rules::at_root(self, &was));
        let mut harvester = Harvester {
            workspace: self,
            history: &history,
            upper,
            shown: opened.tree.visible(self, opened.kind)?,
            moment: opened.moment,
            listed: Listed::new(),
            policy,
            harvest: Harvest::default(),
            copied_up: Vec::new(),
            left_behind: Vec::new(),
        };
        harvester.folder(&Folder {
            path: RelPath::default(),
            now: Some(now.clone()),
            was: Some(was.clone()),
            new_rules,
            old_rules,
            replaced: false,
        })?;
        harvester.stashes(&now)?;
        let Harvester { mut harvest, copied_up, left_behind, .. } = harvester;
        drop(history);
        // Renaming a file copies it up too, and shows as a deletion.
        if harvest.change.edits().all(|edit| edit.after.is_some()) {
            harvest.moved.extend(copied_up);
        }
        if !left_behind.is_empty()
            && let Some(mut search) = Search::new(&harvest.change, &was, upper, &policy.scratch)
        {
            left_behind.iter().try_for_each(|(path, node)| search.look_in(path, node, false))?;
            harvest.hold_back(search.lost(self, &harvest.change, &was)?, policy);
        }
        Ok(harvest)
    }
}

impl Harvest {
    /// Takes their deletions out of the change, so that they are safe whoever goes on from it or applies it.
    fn hold_back(&mut self, mut stranded: Vec<Stranded>, policy: &Policy) {
        stranded.retain(|file| policy.permits(&file.from));
        stranded.iter_mut().for_each(|file| file.to = policy.redacted(&file.to));
        let held: BTreeSet<_> = stranded.iter().map(|file| &file.from).collect();
        self.change = self.change.with_edits(self.change.edits().filter(|edit| !held.contains(&edit.path)).cloned());
        self.stranded = stranded;
    }
}

impl Harvester<'_> {
    fn is_in_upper(&self, node: &Node) -> bool {
        node.location().starts_with(self.upper)
    }

    fn folder(&mut self, folder: &Folder) -> Result<()> {
        let written = folder.now.as_ref().filter(|now| self.is_in_upper(now)).map(Node::location);
        let mut names = names_in(written)?;
        if let Some(was) = folder.was.as_ref().filter(|_| folder.replaced) {
            names.extend(was.children()?.into_iter().map(|(name, _)| name));
        }
        names.iter().try_for_each(|name| self.entry(folder, name))
    }

    fn entry(&mut self, parent: &Folder, name: &OsStr) -> Result<()> {
        let path = parent.path.join(name);
        path.check_size().map_err(|why| Kind::INVALID.because(why))?;
        let [now, was] = [&parent.now, &parent.was].map(|folder| folder.as_ref().and_then(|folder| folder.child(name)));
        now.iter().filter(|now| self.is_in_upper(now)).for_each(|now| unlock(now.location(), &now.meta));
        if name.eq_ignore_ascii_case(".git") {
            self.harvest.moved_refs |= was.is_some_and(|was| refs_differ(now.as_ref(), &was));
            self.harvest.git_dirs.push(path);
            return Ok(());
        }
        let was_ignored = was.as_ref().map(|was| parent.old_rules.ignored(&path, was)).transpose()?;
        let ignored = match (&now, was_ignored) {
            // A new rule cannot hide an edit of a file that was part of the revision.
            (_, Some(None)) => None,
            (Some(now), _) => parent.new_rules.ignored(&path, now)?,
            (None, Some(root)) => root,
            (None, None) if self.history.first_since(&path, &self.moment).is_some() => None,
            (None, None) if self.shown.find(&path).is_some() => Some(path.clone()),
            // A pipe, or the deletion of a file that a person deleted too. In a layer it would hide a later file.
            (None, None) => return Ok(()),
        };
        let is_dir = [&now, &was].iter().any(|node| node.as_ref().is_some_and(Node::is_dir));
        if ignored.is_some() && !self.policy.write.takes(&path, is_dir, ignored.as_ref()) {
            self.left_behind.extend(now.clone().map(|now| (path.clone(), now)));
            return self.ignored(parent, path, now.as_ref());
        }
        let [now_dir, was_dir] = [&now, &was].map(|node| node.clone().filter(Node::is_dir));
        let [now_file, was_file] = [now, was].map(|node| node.filter(|node| !node.is_dir()));
        if !is_dir || now_file.is_some() || was_file.is_some() {
            self.file(&path, now_file.as_ref(), was_file.as_ref(), &parent.old_rules)?;
        }
        if is_dir {
            self.subfolder(parent, path, now_dir, was_dir)?;
        }
        Ok(())
    }

    fn subfolder(&mut self, parent: &Folder, path: RelPath, now: Option<Node>, was: Option<Node>) -> Result<()> {
        let replaced = match (&now, &was) {
            (Some(now), Some(_)) => parent.replaced || is_opaque(now.location()),
            _ => true,
        };
        let (made, removed) = (was.is_none(), now.is_none());
        let new_rules = now.as_ref().map_or_else(|| parent.new_rules.clone(), |now| parent.new_rules.enter(&path, now));
        let old_rules = was.as_ref().map_or_else(|| parent.old_rules.clone(), |was| parent.old_rules.enter(&path, was));
        let ignored_before = self.harvest.ignored.len();
        self.folder(&Folder { path: path.clone(), now, was, new_rules, old_rules, replaced })?;
        let holds_edits = self.harvest.change.touches_below(&path);
        // A folder that was made only to hold ignored files goes where they go.
        let wanted = holds_edits || (self.policy.permits_dir(&path) && self.harvest.ignored.len() == ignored_before);
        if made && wanted && self.policy.secrets.appear_in(path.as_bytes())? {
            self.note_secret(&path);
        } else if made && wanted {
            self.harvest.change.made_dirs.insert(path);
        } else if removed && wanted {
            self.harvest.change.removed_dirs.insert(path);
        }
        Ok(())
    }

    fn ignored(&mut self, parent: &Folder, path: RelPath, now: Option<&Node>) -> Result<()> {
        let left_in_upper = parent.now.as_ref().is_some_and(|folder| self.is_in_upper(folder))
            && path.under(self.upper).symlink_metadata().is_ok();
        if !left_in_upper || self.policy.scratch.matches(&path) || self.policy.scratch.matches(&path.join("*")) {
            return Ok(());
        }
        // Python trusts these by the source's size and whole second, so a quick edit would run the old code.
        if now.is_some() && path.name() == "__pycache__" {
            return Ok(());
        }
        if now.is_some() && self.policy.search_ignored {
            self.search(&path)?;
        }
        self.harvest.ignored.push(path);
        Ok(())
    }

    fn stashes(&mut self, now: &Node) -> Result<()> {
        let (checkout, store) = (self.workspace.checkout()?, &self.workspace.store);
        let stored = |node: Option<Node>| node.filter(|node| !node.is_dir()).map(|node| node.store(store)).transpose();
        for git_dir in self.harvest.git_dirs.clone() {
            for (path, node) in stash_left(&git_dir, now, &checkout)? {
                if !self.withholds_secret(&path, node.as_ref())? {
                    self.harvest.stash.push(Edit { before: stored(checkout.find(&path))?, after: stored(node)?, path });
                }
            }
        }
        Ok(())
    }

    /// Whether the file must be kept out of the store, which is then noted.
    fn withholds_secret(&mut self, path: &RelPath, now: Option<&Node>) -> Result<bool> {
        let secrets = &self.policy.secrets;
        let Some(now) = now.filter(|_| !secrets.is_empty()) else { return Ok(false) };
        let found = secrets.appear_in(now.open()?)? || secrets.appear_in(path.as_bytes())?;
        if found {
            self.note_secret(path);
        }
        Ok(found)
    }

    fn note_secret(&mut self, path: &RelPath) {
        self.harvest.holding_secrets.push(self.policy.redacted(path));
    }

    fn search(&mut self, path: &RelPath) -> Result<()> {
        let place = path.under(self.upper);
        let meta = fs_err::symlink_metadata(&place)?;
        unlock(&place, &meta);
        let secrets = &self.policy.secrets;
        if secrets.appear_in(path.as_bytes())?
            || (meta.is_file() && secrets.appear_in(fs_err::File::open(&place)?)?)
            || (meta.is_symlink() && secrets.appear_in(fs_err::read_link(&place)?.as_os_str().as_encoded_bytes())?)
        {
            self.note_secret(path);
        } else if meta.is_dir() {
            entries(&place)?.iter().try_for_each(|entry| self.search(&path.join(entry.file_name())))?;
        }
        Ok(())
    }

    fn file(&mut self, path: &RelPath, now: Option<&Node>, was: Option<&Node>, rules: &Rules) -> Result<()> {
        let permitted = self.policy.permits(path);
        if !permitted && self.policy.scratch.matches(path) {
            self.harvest.dropped_edits |= was.is_some();
            self.left_behind.extend(now.map(|now| (path.clone(), now.clone())));
            return Ok(());
        }
        if self.policy.drop_new && was.is_none() {
            return Ok(());
        }
        let before = self.at_opening(path, was)?;
        let after = now.map(Node::hash).transpose()?;
        if after == before.map_or_else(|| was.map(Node::hash).transpose(), Ok)? {
            self.harvest.rewrote |=
                now.zip(was).is_some_and(|(now, was)| now.meta.modified().ok() != was.meta.modified().ok());
            return Ok(());
        }
        if self.withholds_secret(path, now)? {
            return Ok(());
        }
        if !permitted {
            self.harvest.out_of_scope.push(path.clone());
        }
        let store = &self.workspace.store;
        // What the job started from is stored too, for merging and undo. It is lost if a person has replaced it.
        let before = match (before, was) {
            (Some(Some(old)), Some(was)) if !store.has_blob(old.blob())? && was.store(store)? != old => None,
            (before, _) => before,
        };
        if before.is_none() {
            self.harvest.moved.push(path.clone());
        } else if let (Some(None), None, Some(now)) = (before, was, now) {
            self.suspect_deletion(path, now, rules)?;
        }
        let after = now.map(|now| now.store(store)).transpose()?;
        self.harvest.change.push(Edit { path: path.clone(), before: before.flatten(), after });
        Ok(())
    }

    /// A file that a person deleted meanwhile leaves no time to compare, and the job's version of it looks new.
    /// It gives itself away if its folder has changed, and git tracks it or the job got it by copying up.
    fn suspect_deletion(&mut self, path: &RelPath, now: &Node, rules: &Rules) -> Result<()> {
        let folder = path.ancestors().find_map(|folder| Stamp::at(&folder.under(self.workspace.root())));
        let covered = path.under(self.workspace.root()).symlink_metadata().is_ok();
        if covered || self.history.knows(path) || !folder.is_some_and(|folder| self.moment.precedes(folder)) {
            return Ok(());
        }
        if rules.tracks(path)? {
            self.harvest.moved.push(path.clone());
        } else if rustix::fs::lgetxattr(now.location(), ORIGIN, &mut [0; 256]).is_ok() {
            self.copied_up.push(path.clone());
        }
        Ok(())
    }

    /// What the path held when the view opened, or None if a person has changed it since.
    fn at_opening(&mut self, path: &RelPath, was: Option<&Node>) -> Result<Option<Option<Entry>>> {
        let landed = self.history.first_since(path, &self.moment).filter(|_| was.is_none_or(Node::is_in_checkout));
        Ok(match (landed, was) {
            (Some(step), _) => {
                Some(step.before).filter(|_| !step.replaced.is_some_and(|old| self.moment.precedes(old)))
            }
            (None, Some(was)) => {
                let entry = was.hash()?;
                // Looked at after the reading, so that an edit during it shows too.
                let moved = was.is_in_checkout()
                    && (Stamp::at(was.location()).is_none_or(|stamp| self.moment.precedes(stamp))
                        || path.ancestors().any(|folder| {
                            self.moment.precedes_move(&folder.under(self.workspace.root()), &mut self.listed)
                        }));
                (!moved).then_some(Some(entry))
            }
            (None, None) => Some(None),
        })
    }
}
