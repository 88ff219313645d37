//! Tells what a draft's run did to the checkout from what anyone else did.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    engine::Host,
    model::{Change, Edit, Event, Hash, RunId},
    store::{Cause, locked},
    workspace::{Detail, Tree, Workspace, snapshot},
};

/// A draft's last run, and a state of the checkout for which its results are good.
#[derive(Clone, Serialize, Deserialize)]
pub struct Baseline {
    pub run: RunId,
    revision: Hash,
    /// How many landings the run had made by then.
    landings: usize,
}

/// Where a draft's baseline is kept.
#[derive(Clone)]
pub struct Bookmark {
    pub key: String,
    pub workspace: PathBuf,
}

impl Bookmark {
    pub fn read(&self, host: &Host) -> Result<Option<Baseline>> {
        host.store.shared(&self.key)
    }

    pub fn write(&self, host: &Host, baseline: Option<Baseline>) -> Result<()> {
        host.store.update_shared(&self.key, |stored| *stored = baseline)
    }

    /// Whether the checkout is the baseline plus what the run has landed since, which also holds after a kill.
    pub fn only_run_has_written(&self, host: &Host, baseline: &Baseline) -> Result<bool> {
        let (workspace, mut landed) = (Workspace::open(&self.workspace, &host.store)?, Change::default());
        for landing in host.store.landings(&baseline.run)?.iter().skip(baseline.landings) {
            if landing.cause != Cause::Undo {
                landed.append(&host.store.get_change(landing.change)?);
            }
        }
        let now = snapshot(&workspace, Detail::HASHES)?;
        let holds = |edit: &Edit| {
            Tree::new(&workspace, &Change::default()).entry(&edit.path, false).is_ok_and(|it| it == edit.after)
        };
        // The baseline leaves out all ignored files.
        let sources = landed.with_edits(landed.edits().filter(|edit| !now.is_environment(&edit.path)).cloned());
        Ok(landed.edits().all(holds) && now.clone().with(&sources.inverse()).revision() == baseline.revision)
    }

    fn move_to_now(&self, host: &Host, run: &RunId) -> Result<()> {
        let (workspace, landings) = (Workspace::open(&self.workspace, &host.store)?, host.store.landings(run)?.len());
        let revision = snapshot(&workspace, Detail::HASHES)?.revision();
        self.write(host, Some(Baseline { run: run.clone(), revision, landings }))
    }

    /// A host that keeps the baseline of the run that it is given; with `anew`, from the checkout as the run finds it.
    ///
    /// An `external` writes to the checkout with no landing, so the baseline moves past it, unless that would also hide
    /// someone else's earlier edit.
    pub fn keeping(self, host: &Host, anew: bool) -> Host {
        let (mut keeping, host) = (host.clone(), host.clone());
        let (current, externals) = (Mutex::new(None), Mutex::new(HashSet::new()));
        let follow = move |host: &Host, event: &Event| {
            let own = || anyhow::Ok(self.read(host)?.filter(|last| Some(&last.run) == locked(&current).as_ref()));
            match event {
                Event::Began { run, .. } => {
                    *locked(&current) = Some(run.clone());
                    if anew {
                        self.move_to_now(host, run)?;
                    }
                }
                Event::Started(effect) if effect.kind == "external" => {
                    let follows_another = !locked(&externals).is_empty();
                    if follows_another || own()?.map_or(Ok(false), |last| self.only_run_has_written(host, &last))? {
                        locked(&externals).insert(effect.id);
                    }
                }
                Event::Ended { effect, .. } if locked(&externals).remove(effect) => {
                    own()?.map_or(Ok(()), |last| self.move_to_now(host, &last.run))?
                }
                _ => {}
            }
            anyhow::Ok(())
        };
        keeping.observer = Arc::new(move |event| {
            // The run's own result matters more.
            if let Err(error) = follow(&host, &event) {
                host.note(format!("the draft's next run may be unable to reuse this one: {error:#}"));
            }
            (host.observer)(event)
        });
        keeping
    }
}
