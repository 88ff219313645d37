//! Effects on files that need no process: `swarm.fs` and `swarm.apply`.

use anyhow::{Result, ensure};

use super::{job::invalid, view};
use crate::{
    admission::admit_change,
    engine::{Effect, Host, replay::Seen},
    model::{Answer, Body, Change, Edit, Entry, Globs, Hash, Kind, MASK, Receipt, RelPath},
    workspace::{Tree, Workspace},
};

/// The most that `fs.read` hands to a script.
const LARGEST_READ: u64 = 64 << 20;

/// A script could pass on to a job what is hidden from it.
fn refuse_hidden(workspace: &Workspace, path: &RelPath) -> Result<()> {
    ensure!(!workspace.is_hidden(path), Kind::DENIED.because(format!("`{path}` is hidden from scripts and jobs")));
    Ok(())
}

pub async fn read(effect: &Effect, path: &RelPath) -> Result<Receipt> {
    let (path, secrets) = (path.clone(), effect.host().secrets());
    let read = move |tree: Tree| {
        let real = tree.resolve(&path)?;
        refuse_hidden(tree.workspace(), &real)?;
        let unreadable = |error| invalid(format!("cannot read `{path}`: {error}"));
        let Some(bytes) = tree.read(&real, LARGEST_READ + 1).or_else(unreadable)? else {
            return invalid(match tree.is_dir(&real) {
                true => format!("`{path}` is a folder; `swarm.fs.list` gives its files"),
                false => format!("there is no file `{path}`; check the path, or pass `try = true`"),
            });
        };
        let too_large = || format!("`{path}` is larger than {} MiB; have a command read it", LARGEST_READ >> 20);
        ensure!(bytes.len() as u64 <= LARGEST_READ, Kind::OUTPUT_LIMIT.because(too_large()));
        // A masked copy would damage the file if it were written back.
        let is_secret = secrets.appear_in(&bytes[..])?;
        ensure!(!is_secret, Kind::DENIED.because(format!("`{path}` holds a secret, which a script may not read")));
        Ok((real, bytes))
    };
    let (real, bytes) = view::look(effect, &view::files(effect), read).await?;
    let (masks, held) = (effect.run().fresh_masks()?, effect.branch().files().change().clone());
    let store = effect.run().blocking(move |workspace| {
        let is_masked = masks.appear_in(&bytes[..])? && Tree::new(workspace, &held).is_environment(&real)?;
        workspace.store().put(&if is_masked { masks.redact(&bytes) } else { bytes })
    });
    Ok(Answer::Blob(store.await?).into())
}

pub async fn list(effect: &Effect, globs: &Globs) -> Result<Receipt> {
    let list = async || effect.run().executor().list(view::files(effect), globs.clone()).await;
    Ok(Answer::Paths(view::with_layers(effect, list).await?).into())
}

/// Without `data`, removes the file. A link is written through, and removed itself.
pub async fn write(effect: &Effect, path: &RelPath, data: Option<&Body>) -> Result<Receipt> {
    if let Some(data) = data {
        refuse_secret(effect.host(), path, &data.bytes)?;
    }
    effect.id()?;
    // Held until the receipt, so that a write that follows no read never meets a conflict.
    effect.hold_turn().await;
    let (held, path, content) = (effect.branch().files().change().clone(), path.clone(), data.map(|data| data.hash));
    let (masks, has_mask) = (effect.host().masks(), data.is_some_and(|data| data.text().contains(MASK)));
    let target = effect.run().blocking(move |workspace| {
        let tree = Tree::new(workspace, &held);
        let real = match content {
            Some(_) => tree.resolve(&path)?,
            None => tree.resolve(&path.parent().unwrap_or_default())?.join(path.name()),
        };
        refuse_hidden(workspace, &real)?;
        let is_file = |above: &RelPath| content.is_some() && tree.find(above).is_some_and(|item| !item.is_dir());
        if tree.is_dir(&real) {
            return invalid(format!("`{path}` is a folder; name a file"));
        } else if let Some(file) = real.ancestors().find(is_file) {
            return invalid(format!("cannot write `{path}`: `{file}` is a file, not a folder"));
        }
        let old = if has_mask { tree.read(&real, LARGEST_READ)?.unwrap_or_default() } else { Vec::new() };
        let damage = format!("`{path}` holds a secret, which this would replace by `{MASK}`; have a command edit it");
        ensure!(!masks.appear_in(&old[..])?, Kind::DENIED.because(damage));
        Ok((tree.entry(&real, true)?, held.edit(&real).is_none() && tree.is_environment(&real)?, real))
    });
    let (current, is_environment, path) = target.await?;
    let mode = if let Some(Entry::File { mode, .. }) = current { mode } else { 0o644 };
    let entry = |content: Option<Hash>| content.map(|content| Entry::File { content, mode });
    // What the task last read is the ancestor, unless all that has happened to the file since is the task's own doing.
    let is_ancestor = |seen: &Seen| {
        let own = effect.run().ledger().own_versions(&path);
        let has_led = |old: Option<Hash>| {
            own.first() == Some(&current) && own.iter().any(|it| it.as_ref().map(Entry::blob) == old)
        };
        !seen.is_outdated || effect.branch().is_checkout() && !has_led(seen.content) && !has_led(seen.read)
    };
    let read =
        effect.keyed().expects.filter(|seen| !matches!(current, Some(Entry::Symlink { .. })) && is_ancestor(seen));
    let ignored = format!("`{path}` is ignored, and lands only if `allow.write` names it; `**` does not");
    let before = read.map_or(current, |seen| entry(seen.content));
    let change = Change::from_iter([Edit { before, after: entry(content), path }]);
    admit_change(&change, effect.allow())?;
    ensure!(!is_environment, Kind::DENIED.because(ignored));
    let stored = change.changes_files().then(|| effect.store().put_change(&change)).transpose()?;
    Ok(Receipt { change: stored, changed: change.paths(), ..Receipt::default() })
}

pub fn apply(effect: &Effect, hash: Hash) -> Result<Receipt> {
    let (store, secrets) = (effect.store(), effect.host().secrets());
    let change = store.get_change(hash)?;
    if let Err(denied) = admit_change(&change, effect.allow()) {
        return Ok(Receipt { kept: Some(hash), ..Receipt::default() }.refused(Kind::SCOPE.because(denied.message)));
    }
    change.edits().try_for_each(|edit| refuse_hidden(effect.run().workspace(), &edit.path))?;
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
    ensure!(!holds, Kind::DENIED.because(format!("`{path}` would hold a secret")));
    Ok(())
}
