//! What a run's jobs have added to the tools' caches, in overlay views: layers over the user's own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{needs::CacheUse, run_dir::RunDir, stack::fold, supervisor::Overlay};
use crate::{
    model::Bytes,
    workspace::{Temporary, entries},
};

const MOST_LAYERS: usize = 8;

/// Each layer has a folder for each cache, named by its number. They are bottom first.
#[derive(Default)]
pub struct ToolLayers {
    gates: Vec<Arc<Temporary>>,
    work: Vec<Arc<Temporary>>,
}

/// The caches of one view.
#[derive(Default)]
pub struct ToolOverlays {
    pub overlays: Vec<Overlay>,
    _in_use: Vec<Arc<Temporary>>,
}

impl ToolLayers {
    /// For the view at `dir`. A cache that needs no more than to be thrown away has none.
    pub fn overlays<'a>(
        &self,
        caches: impl Iterator<Item = &'a PathBuf>,
        usage: CacheUse,
        dir: &Path,
    ) -> Result<ToolOverlays> {
        let shown = match usage {
            CacheUse::Users => return Ok(ToolOverlays::default()),
            CacheUse::Gates => self.gates.clone(),
            CacheUse::Passing | CacheUse::Work => [&self.gates[..], &self.work].concat(),
        };
        let mut overlays = Vec::new();
        for (number, cache) in caches.enumerate().map(|(number, cache)| (number.to_string(), cache)) {
            let mut lowers: Vec<_> = shown.iter().rev().map(|it| it.0.join(&number)).filter(|it| it.exists()).collect();
            if usage == CacheUse::Passing && lowers.is_empty() {
                continue;
            }
            lowers.extend(cache.exists().then(|| cache.clone()));
            let [upper, work] = ["tools", "tools-work"].map(|name| Bytes::from_os(dir.join(name).join(&number)));
            [&upper, &work].iter().try_for_each(|folder| fs_err::create_dir_all(folder.as_path()))?;
            let (target, lowers) = (Bytes::from_os(cache), lowers.iter().map(Bytes::from_os).collect());
            overlays.push(Overlay { target, lowers, upper, work, is_optional: true });
        }
        Ok(ToolOverlays { overlays, _in_use: shown })
    }

    /// Takes what was written in the view at `view`.
    pub fn keep(&mut self, usage: CacheUse, view: &Path, dir: &RunDir) -> Result<()> {
        let layers = if usage == CacheUse::Gates { &mut self.gates } else { &mut self.work };
        let layer = Temporary(dir.temporary_dir());
        fs_err::create_dir_all(layer.0.parent().unwrap_or(view))?;
        fs_err::rename(view.join("tools"), &layer.0)?;
        entries(&layer.0)?.iter().for_each(|cache| drop(std::fs::remove_dir(cache.path())));
        layers.push(layer.into());
        if layers.len() > MOST_LAYERS {
            let merged = Temporary(dir.temporary_dir());
            fs_err::create_dir_all(&merged.0)?;
            layers.iter().try_for_each(|layer| fold(&layer.0, &merged.0))?;
            *layers = vec![merged.into()];
        }
        Ok(())
    }
}

impl ToolOverlays {
    pub fn is_untouched(&self) -> bool {
        self.overlays.iter().all(|overlay| entries(overlay.upper.as_path()).is_ok_and(|written| written.is_empty()))
    }
}
