//! Binds an outward action to the files that a person approved it on, and that the gates before it passed on.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    engine::Effect,
    model::{Hash, list},
    workspace::{Detail, Snapshot, snapshot},
};

/// Where a snapshot is kept for as long as the run can go on, so that what has changed since can be named.
fn place(effect: &Effect, name: Hash) -> PathBuf {
    effect.run().executor().dir().snapshot_file(name)
}

async fn remember(effect: &Effect, name: Hash, files: Snapshot) -> Result<()> {
    let place = place(effect, name);
    if place.exists() {
        return Ok(());
    }
    place.parent().map(fs_err::create_dir_all).transpose()?;
    effect.run().blocking(move |_| Ok(fs_err::write(place, postcard::to_stdvec(&files)?)?)).await
}

fn recall(effect: &Effect, name: Hash) -> Option<Snapshot> {
    postcard::from_bytes(&std::fs::read(place(effect, name)).ok()?).ok()
}

/// For files that a later outward action may be held to.
pub async fn revision_of(effect: &Effect, files: Snapshot) -> Result<Hash> {
    let (revision, files) = effect.run().blocking(move |_| Ok((files.revision(), files))).await?;
    if !effect.run().header().allow.external.is_empty() {
        remember(effect, revision, files).await?;
    }
    Ok(revision)
}

/// The checkout, as an outward action would find it.
pub struct Checkout {
    files: Snapshot,
    pub revision: Hash,
}

impl Checkout {
    pub async fn now(effect: &Effect) -> Result<Self> {
        let take = |files: Snapshot| Self { revision: files.revision(), files };
        effect.run().blocking(move |workspace| snapshot(workspace, Detail::HASHES).map(take)).await
    }

    pub async fn keep(self, effect: &Effect) -> Result<Hash> {
        revision_of(effect, self.files).await
    }

    /// What has changed since each gate that passed. Empty if nothing has.
    pub fn since_gates(&self, effect: &Effect) -> String {
        let describe = |(gate, revision)| {
            let changed = recall(effect, revision).map(|then| list(then.changed_files(&self.files)));
            format!("; since gate `{gate}` passed, {} changed", changed.unwrap_or("files".into()))
        };
        effect.branch().passes().into_iter().filter(|(_, passed)| *passed != self.revision).map(describe).collect()
    }

    /// What has changed since a person was first asked about `request`.
    pub async fn since_asked(&self, effect: &Effect, request: Hash) -> Result<String> {
        let changed = recall(effect, request).map(|then| then.changed_files(&self.files)).filter(|it| !it.is_empty());
        remember(effect, request, self.files.clone()).await?;
        Ok(changed
            .map(|changed| format!("; since you were first asked, {} changed", list(changed)))
            .unwrap_or_default())
    }
}
