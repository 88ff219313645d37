//! What this run has landed on each path, which tells its own changes from a person's.

use std::{
    collections::HashMap,
    fs::Metadata,
    path::{Path, PathBuf},
    sync::PoisonError,
    time::UNIX_EPOCH,
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{
    Workspace,
    stack::{Stamp, entries},
};
use crate::model::{Change, Entry, Millis, RelPath};

/// Nanoseconds since 1970, as in a ctime.
pub fn clock() -> i64 {
    read(ClockId::Realtime)
}

fn read(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// The wall clock, which file times come from, beside one that is never set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Clocks {
    since_boot: i64,
    wall: i64,
}

impl Clocks {
    /// For a time of the journal's, as if the wall clock had not been set since.
    pub fn at(time: Millis) -> Self {
        let wall = time * 1_000_000;
        Self { since_boot: read(ClockId::Boottime) - (clock() - wall), wall }
    }
}

/// Whether a folder with this stamp holds a new entry, so that it is not listed again for each of its files.
pub(super) type Listed = HashMap<(PathBuf, [u8; 32]), bool>;

/// When a view opened.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    generation: u64,
    pub time: Clocks,
}

impl Moment {
    /// File times come from a clock that lags by up to a tick. Until it passes this moment, an edit could look older.
    pub fn has_passed(&self) -> bool {
        read(ClockId::RealtimeCoarse) > self.time.wall || clock() < self.time.wall
    }

    pub(super) fn precedes(&self, stamp: Stamp) -> bool {
        self.precedes_time(stamp.changed)
    }

    /// Whether `folder` was moved to its place after this moment, which leaves the times of its files as they were.
    /// A move changes the folder above, and this one's ctime alone. A change of its entries sets its mtime too.
    pub(super) fn precedes_move(&self, folder: &Path, listed: &mut Listed) -> bool {
        let Ok(meta) = folder.symlink_metadata() else { return false };
        // In a container, the first write to a path makes it and its folders anew, and keeps the folders' old mtimes.
        let is_new = |meta: &Metadata| {
            let born = meta.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            born.is_some_and(|born| self.precedes_time(born.as_nanos() as i64))
        };
        let holds_new =
            || entries(folder).unwrap_or_default().iter().any(|entry| entry.metadata().is_ok_and(|meta| is_new(&meta)));
        let stamp = Stamp::of(&meta);
        self.precedes(stamp)
            && stamp.changed != stamp.modified
            && !is_new(&meta)
            && folder.parent().and_then(Stamp::at).is_some_and(|above| self.precedes(above))
            && !*listed.entry((folder.into(), stamp.bytes())).or_insert_with(holds_new)
    }

    fn precedes_time(&self, time: i64) -> bool {
        // Some file systems keep only whole seconds.
        let slack = if time % 1_000_000_000 == 0 { 1_000_000_000 } else { 0 };
        // If the wall clock has been set back, this moment now has an earlier time too. The clocks are read in
        // such an order that a delay between the readings is never taken for that.
        let (elapsed, now) = (read(ClockId::Boottime) - self.time.since_boot, clock());
        time + slack > self.time.wall || (time + slack > now - elapsed && time <= now)
    }
}

pub struct Step {
    generation: u64,
    pub before: Option<Entry>,
    after: Option<Entry>,
    /// Of the file that the step replaced.
    pub replaced: Option<Stamp>,
}

#[derive(Default)]
pub struct History {
    generation: u64,
    steps: HashMap<RelPath, Vec<Step>>,
}

impl History {
    pub fn record(&mut self, change: &Change, replaced: &HashMap<RelPath, Option<Stamp>>) {
        self.generation += 1;
        for edit in change.edits() {
            let replaced = replaced.get(&edit.path).copied().flatten();
            let step = Step { generation: self.generation, before: edit.before, after: edit.after, replaced };
            self.steps.entry(edit.path.clone()).or_default().push(step);
        }
    }

    pub fn knows(&self, path: &RelPath) -> bool {
        self.steps.contains_key(path)
    }

    pub fn first_since(&self, path: &RelPath, moment: &Moment) -> Option<&Step> {
        let steps = self.steps.get(path)?;
        steps.get(steps.partition_point(|step| step.generation <= moment.generation))
    }

    /// Whether this run's landings alone led from `old` to `current`.
    pub fn explains(&self, path: &RelPath, old: Option<Entry>, mut current: Option<Entry>) -> bool {
        let blob = |entry: Option<Entry>| entry.as_ref().map(Entry::blob);
        for step in self.steps.get(path).into_iter().flatten().rev() {
            if step.after != current {
                return false;
            }
            current = step.before;
            if blob(current) == blob(old) {
                return true;
            }
        }
        false
    }
}

impl Workspace {
    pub fn now(&self) -> Moment {
        let history = self.history();
        let (wall, since_boot) = (clock(), read(ClockId::Boottime));
        Moment { generation: history.generation, time: Clocks { since_boot, wall } }
    }

    /// The opening of a view under an earlier owner. Whatever has landed since counts as someone else's edit.
    pub fn then(&self, time: Clocks) -> Moment {
        Moment { time, ..self.now() }
    }

    /// Whether nothing has landed, or is landing, since `moment`. Never blocks.
    pub fn is_still(&self, moment: &Moment) -> bool {
        self.history.try_read().is_ok_and(|history| history.generation == moment.generation)
    }

    /// For a change that an earlier owner of the run landed. An empty one says only that the checkout may have moved.
    pub fn remember(&self, change: &Change) {
        self.history.write().unwrap_or_else(PoisonError::into_inner).record(change, &HashMap::new());
    }
}
