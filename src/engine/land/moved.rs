//! Lets runs follow their project to another place.

use std::path::Path;

use anyhow::Result;

use super::change::landed_change;
use crate::{
    engine::Host,
    store::{Place, file_marks, folder_id},
    workspace::{entry_at, remove_tree},
};

/// How firmly a person says that a folder is a run's project.
#[derive(Clone, Copy, PartialEq)]
pub enum Pointing {
    /// It is only the current folder, which must be the very one that was renamed.
    No,
    /// With `-C`, which also serves for a copy whose original has gone.
    At,
    /// With `--here` too, which needs no likeness.
    Firmly,
}

/// Gives `here` the runs of the project that was moved there. `name` is the run that was asked for, or `last`.
pub fn follow_move(host: &Host, here: &Path, name: &str, pointing: Pointing) -> Result<()> {
    let (store, own_id) = (&host.store, folder_id(here));
    // `last` could be any run, unless this folder has its own.
    let prefix = if name == "last" { store.runs(Some(here), 1)?.is_empty().then_some("") } else { Some(name) };
    let is_alike = |place: &Place| match &place.marks {
        Some(marks) => file_marks(here).any(|mark| marks.contains(&mark)),
        None => landed_change(store, &place.run).is_ok_and(|landed| {
            landed.edits().any(|it| it.after.is_some() && entry_at(&it.path.under(here), None).ok() == Some(it.after))
        }),
    };
    let is_here = |place: &&Place| match place.path.canonicalize() {
        Ok(old) if old == here => true,
        // A folder can be mounted in two places.
        _ if own_id.is_some() && place.id == own_id => folder_id(&place.path) != own_id,
        Ok(_) => false,
        Err(_) => pointing == Pointing::Firmly || pointing != Pointing::No && is_alike(place),
    };
    let places = store.places_elsewhere(here, prefix.map(str::to_lowercase).as_deref())?;
    let found: Vec<_> = places.iter().filter(is_here).collect();
    if found.is_empty() {
        return Ok(());
    }
    let is_along = |place: &Place| found.iter().any(|it| (&it.path, &it.id) == (&place.path, &place.id));
    for place in store.places_elsewhere(here, Some(""))?.iter().filter(|it| is_along(it) && !store.is_live(&it.run)) {
        // Builds hold the old path, and a resume makes them again.
        remove_tree(&store.run_dir(&place.run).join("layers"));
        store.move_run(store.find_run(&place.run.0, here)?, here);
    }
    store.sync_blocking()
}
