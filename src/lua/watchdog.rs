//! Limits how long a script may compute without waiting for anything.

use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    exec::ThreadClock,
    model::{Event, Failure, Kind, Observer, Site},
    store::locked,
};

const LIMIT: Duration = Duration::from_secs(5);
/// Code that is stuck inside C never reaches the hook that would stop it.
const GIVE_UP: Duration = Duration::from_secs(6);

/// One thread watches them all, since a run may have thousands of child scripts. It ends when none is left.
static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

struct Watched {
    watchdog: Weak<Watchdog>,
    /// Time on the clock would count a busy machine, or a blocked terminal, against the script.
    thread: ThreadClock,
    /// The turn that was last seen running, and the thread's processor time when it was first seen.
    since: Option<(u64, Duration)>,
}

pub struct Watchdog {
    observer: Observer,
    /// Odd while Lua runs.
    turn: AtomicU64,
    expired: AtomicBool,
    pub last_seen: Mutex<Site>,
}

pub fn too_long() -> Failure {
    let advice = "look for an endless loop or a pattern that backtracks, or hand heavy work to `swarm.exec`";
    Kind::LIMIT.because(format!("the script computed for {} seconds without a pause; {advice}", LIMIT.as_secs()))
}

impl Watchdog {
    /// Watches the calling thread until the result is dropped.
    pub fn start(observer: Observer) -> Arc<Self> {
        let (turn, expired, last_seen) = Default::default();
        let (watchdog, mut all) = (Arc::new(Self { observer, turn, expired, last_seen }), locked(&WATCHED));
        if all.is_empty() {
            std::thread::spawn(watch);
        }
        all.push(Watched { watchdog: Arc::downgrade(&watchdog), thread: ThreadClock::of_this_thread(), since: None });
        watchdog
    }

    pub fn timed<T>(&self, run_lua: impl FnOnce() -> T) -> T {
        self.turn.fetch_add(1, Relaxed);
        let result = run_lua();
        self.turn.fetch_add(1, Relaxed);
        result
    }

    pub fn has_expired(&self) -> bool {
        self.expired.load(Relaxed)
    }
}

fn watch() {
    loop {
        std::thread::sleep(Duration::from_millis(100));
        let (mut all, mut stuck) = (locked(&WATCHED), Vec::new());
        all.retain_mut(|watched| {
            let Some(watchdog) = watched.watchdog.upgrade() else { return false };
            let busy = watched.busy(watchdog.turn.load(Relaxed)).unwrap_or_default();
            watchdog.expired.fetch_or(busy > LIMIT, Relaxed);
            stuck.extend((busy > GIVE_UP).then_some(watchdog));
            busy <= GIVE_UP
        });
        let is_last = all.is_empty();
        drop(all);
        for watchdog in stuck {
            (watchdog.observer)(Event::Stuck(too_long().at(locked(&watchdog.last_seen).clone())));
        }
        if is_last {
            return;
        }
    }
}

impl Watched {
    /// None while Lua is not running.
    fn busy(&mut self, turn: u64) -> Option<Duration> {
        let used = (turn % 2 == 1).then(|| self.thread.read())??;
        self.since = self.since.filter(|(earlier, _)| *earlier == turn).or(Some((turn, used)));
        Some(used - self.since?.1)
    }
}
