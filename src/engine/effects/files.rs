//! Effects on files that need no process: `swarm.fs` and `swarm.apply`.

use std::path::PathBuf;

use anyhow::Result;

use super::view;
use crate::{
    admission::admit_change,
    engine::{Effect, Host, errors::invalid, replay::Seen},
    model::{Answer, Body, Change, Edit, Entry, Globs, Hash, Kind, Receipt, RelPath},
    store::Store,
    workspace::Node,
};

/// The most that `fs.read` hands to a script.
const LARGEST_READ: u64 = 64 << 20;

/// A script could pass on to a job what is hidden from it.
fn refuse_hidden(path: &RelPath, hidden: &[PathBuf]) -> Result<()> {
    let is_hidden = hidden.iter().any(|hidden| path.as_path().starts_with(hidden));
    anyhow::ensure!(!is_hidden, Kind::DENIED.because(format!("`{path}` is hidden from scripts and jobs")));
    Ok(())
}

pub async fn read(effect: &Effect, path: &RelPath) -> Result<Receipt> {
    let (tree, kind, path) = (view::tree(effect).await?, effect.run().views().kind(), path.clone());
    let (store, secrets) = (effect.store().clone(), effect.host().secrets());
    let hidden = effect.run().views().hidden().to_vec();
    let content = effect.run().blocking(move |workspace| {
        let _no_landing = workspace.pause_landings();
        let visible = tree.visible(workspace, kind)?;
        let real = visible.resolve(&path, workspace.root())?;
        refuse_hidden(&real, &hidden)?;
        let file = match visible.find(&real) {
            None => {
                return invalid(format!("there is no file `{path}`; check the path, or pass `try = true`"));
            }
            Some(node) if node.is_dir() => {
                return invalid(format!("`{path}` is a folder; `swarm.fs.list` gives its files"));
            }
            Some(node) if node.meta.len() > LARGEST_READ => {
                let message = format!("`{path}` is larger than {} MiB; have a command read it", LARGEST_READ >> 20);
                return Err(Kind::OUTPUT_LIMIT.because(message).into());
            }
            Some(file) => file,
        };
        let bytes =
            std::fs::read(file.location()).or_else(|error| invalid(format!("cannot read `{path}`: {error}")))?;
        // A masked copy would damage the file if it were written back.
        anyhow::ensure!(
            !secrets.appear_in(&bytes[..])?,
            Kind::DENIED.because(format!("`{path}` holds a secret, which a script may not read"))
        );
        store.put(&bytes)
    });
    Ok(Answer::Blob(content.await?).into())
}

pub async fn list(effect: &Effect, globs: &Globs) -> Result<Receipt> {
    let (tree, kind, globs) = (view::tree(effect).await?, effect.run().views().kind(), globs.clone());
    Ok(Answer::Paths(
        effect.run().blocking(move |workspace| workspace.list(&tree.visible(workspace, kind)?, &globs)).await?,
    )
    .into())
}

/// Without `data`, removes the file. A link is written through, and removed itself.
pub async fn write(effect: &Effect, path: &RelPath, data: Option<&Body>) -> Result<Receipt> {
    if let Some(data) = data {
        refuse_secret(effect.host(), path, &data.bytes)?;
    }
    effect.id()?;
    // Held until the receipt, so that a write that follows no read never meets a conflict.
    effect.hold_turn().await;
    let (tree, kind, path) = (effect.branch().tree.borrow().clone(), effect.run().views().kind(), path.clone());
    let (store, content, expects) = (effect.store().clone(), data.map(|data| data.hash), effect.keyed().expects);
    let (hidden, is_checkout) = (effect.run().views().hidden().to_vec(), effect.branch().is_checkout());
    let edit = effect.run().blocking(move |workspace| {
        let base = tree.base(workspace, kind)?;
        let real = match content {
            Some(_) => base.resolve(&path, workspace.root())?,
            None => base.resolve(&path.parent().unwrap_or_default(), workspace.root())?.join(path.name()),
        };
        refuse_hidden(&real, &hidden)?;
        let node = base.find(&real);
        if node.as_ref().is_some_and(Node::is_dir) {
            return invalid(format!("`{path}` is a folder; name a file"));
        }
        let is_file = |above: &RelPath| base.find(above).is_some_and(|node| !node.is_dir());
        if let Some(file) = real.ancestors().find(is_file).filter(|_| content.is_some()) {
            return invalid(format!("cannot write `{path}`: `{file}` is a file, not a folder"));
        }
        let current = node.as_ref().map(|node| node.store(&store)).transpose()?;
        let mode = if let Some(Entry::File { mode, .. }) = current { mode } else { 0o644 };
        // What was read from a layer says nothing of the file beneath it.
        let shown = tree.visible(workspace, kind)?.find(&real).filter(|shown| !shown.is_in_checkout());
        let layered = shown.is_some() && node.as_ref().is_none_or(Node::is_in_checkout);
        if layered && content.is_none() && node.is_none() {
            return invalid(format!("`{path}` is an ignored file that a command made; remove it with a command"));
        }
        let entry = |content: Option<Hash>| content.map(|content| Entry::File { content, mode });
        // What the task's own effects did since its read is its to replace, and what a person did is not. An
        // ignored file may have been read from a layer that is gone.
        let may_be_persons = expects.is_some_and(|seen| seen.is_outdated)
            && is_checkout
            && !workspace.ignores_any(&base, std::slice::from_ref(&real))?;
        let is_binding = |seen: &Seen| {
            let has_led = |old| workspace.has_led(&real, entry(old), current);
            let is_own = || entry(seen.content) == current || has_led(seen.content) || has_led(seen.read);
            !seen.is_outdated || may_be_persons && !is_own()
        };
        let read = expects
            .filter(|seen| !layered && !matches!(current, Some(Entry::Symlink { .. })) && is_binding(seen))
            .map(|seen| entry(seen.content));
        Ok(Edit {
            path: real,
            before: read.unwrap_or(current),
            after: content.map(|content| Entry::File { content, mode }),
        })
    });
    let change = Change::from_iter([edit.await?]);
    admit_change(&change, effect.allow())?;
    propose(effect.store(), &change)
}

pub fn apply(effect: &Effect, hash: Hash) -> Result<Receipt> {
    let (store, secrets) = (effect.store(), effect.host().secrets());
    let change = store.get_change(hash)?;
    if let Err(denied) = admit_change(&change, effect.allow()) {
        return Ok(Receipt { kept: Some(hash), ..Receipt::default() }.refused(Kind::SCOPE.because(denied.message)));
    }
    change.edits().try_for_each(|edit| refuse_hidden(&edit.path, effect.run().views().hidden()))?;
    for (path, blob) in change.edits().filter_map(|edit| Some((&edit.path, edit.after?.blob()))) {
        if !secrets.is_empty() || !store.has_blob(blob)? {
            refuse_secret(effect.host(), path, &store.get(blob)?)?;
        }
    }
    // Even an empty change goes on to landing, where its isolate's layers are taken.
    Ok(Receipt { change: Some(hash), changed: change.paths(), ..Receipt::default() })
}

fn refuse_secret(host: &Host, path: &RelPath, bytes: &[u8]) -> Result<()> {
    let holds = host.secrets().appear_in(bytes)?;
    anyhow::ensure!(!holds, Kind::DENIED.because(format!("`{path}` would hold a secret")));
    Ok(())
}

fn propose(store: &Store, change: &Change) -> Result<Receipt> {
    let stored = change.changes_files().then(|| store.put_change(change)).transpose()?;
    Ok(Receipt { change: stored, changed: change.paths(), ..Receipt::default() })
}
