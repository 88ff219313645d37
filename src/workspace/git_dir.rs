//! What a job did in a `.git` folder, which never lands.

use std::collections::BTreeSet;

use anyhow::Result;

use super::stack::Node;
use crate::model::RelPath;

/// Has a line for each stash entry, whose second word is the entry's commit.
const STASH_LOG: &str = "logs/refs/stash";

/// A file that covers the checkout's, or a deletion.
type Written = (RelPath, Option<Node>);

/// All that the tree `now` has written in the `.git` folder at `path`, if that adds a stash entry to the checkout's.
/// A view that is given those files can pop the entry.
pub fn stash_left(path: &RelPath, now: &Node, checkout: &Node) -> Result<Vec<Written>> {
    let mut written = Vec::new();
    if checkout.find(path).is_some() {
        list_written(path.clone(), now.find(path), &mut written)?;
    }
    let adds_entry = |(log, node): &Written| {
        let Some(repository) = log.ancestors().nth(2).filter(|_| log.as_path().ends_with(STASH_LOG)) else {
            return false;
        };
        // An entry that a person has popped meanwhile is still among their objects.
        let was_theirs = |id: &String| {
            let object = id.split_at_checked(2).map(|(fan, rest)| repository.join("objects").join(fan).join(rest));
            object.is_some_and(|object| checkout.find(&object).is_some())
        };
        !stash_entries(node.as_ref()).difference(&stash_entries(checkout.find(log).as_ref())).all(was_theirs)
    };
    Ok(if written.iter().any(adds_entry) { written } else { Vec::new() })
}

fn list_written(path: RelPath, node: Option<Node>, found: &mut Vec<Written>) -> Result<()> {
    match node {
        Some(folder) if folder.is_dir() => folder
            .layered_names()?
            .iter()
            .try_for_each(|name| list_written(path.join(name), folder.child(name), found))?,
        file => found.push((path, file)),
    }
    Ok(())
}

fn stash_entries(log: Option<&Node>) -> BTreeSet<String> {
    let file = log.filter(|log| log.meta.is_file());
    let bytes = file.and_then(|log| std::fs::read(log.location()).ok()).unwrap_or_default();
    let ids = bytes.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(1));
    ids.filter(|id| id.iter().all(u8::is_ascii_hexdigit)).map(|id| String::from_utf8_lossy(id).into()).collect()
}

/// Whether a job changed what a `.git` folder's branches, tags or `HEAD` point to.
pub fn refs_differ(now: Option<&Node>, was: &Node) -> bool {
    fn differ(now: Option<Node>, was: Option<Node>) -> bool {
        if now.as_ref().map(Node::location) == was.as_ref().map(Node::location) {
            return false;
        }
        let folders: Vec<&Node> = now.iter().chain(&was).filter(|node| node.is_dir()).collect();
        if folders.is_empty() {
            return now.and_then(|node| node.hash().ok()) != was.and_then(|node| node.hash().ok());
        }
        let mut names = folders.iter().flat_map(|folder| folder.children().unwrap_or_default()).map(|(name, _)| name);
        names.any(|name| {
            differ(now.as_ref().and_then(|now| now.child(&name)), was.as_ref().and_then(|was| was.child(&name)))
        })
    }
    let child = |name: &str| (now.and_then(|now| now.child(name)), was.child(name));
    let submodules = was.child("modules").and_then(|modules| modules.children().ok()).unwrap_or_default();
    ["HEAD", "refs", "packed-refs", "reftable"].map(child).into_iter().any(|(now, was)| differ(now, was))
        || submodules
            .iter()
            .any(|(name, was)| refs_differ(child("modules").0.and_then(|now| now.child(name)).as_ref(), was))
}
