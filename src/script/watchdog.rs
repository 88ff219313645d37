//! Limits how long a script may compute without waiting for anything.

use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    model::{Event, Failure, Kind, Observer, Site},
    store::locked,
};

const LIMIT: Duration = Duration::from_secs(5);
/// Code that is stuck inside C never reaches the hook that would stop it.
const GIVE_UP: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Watchdog {
    /// Odd while Lua runs.
    turn: AtomicU64,
    expired: AtomicBool,
    pub last_seen: Mutex<Site>,
}

pub fn too_long() -> Failure {
    let seconds = LIMIT.as_secs();
    Kind::LIMIT.because(format!(
        "the script computed for {seconds} seconds without a pause; look for an endless loop or a pattern that backtracks, \
         or hand heavy work to `swarm.exec`"
    ))
}

impl Watchdog {
    /// Watches the calling thread until the result is dropped.
    pub fn start(observer: Observer) -> Arc<Self> {
        let watchdog = Arc::<Self>::default();
        let (watched, thread) = (Arc::downgrade(&watchdog), rustix::thread::gettid());
        std::thread::spawn(move || watch(&watched, &format!("/proc/self/task/{thread}/stat"), &observer));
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

fn watch(watched: &Weak<Watchdog>, stat: &str, observer: &Observer) -> Option<()> {
    let mut since = None;
    loop {
        std::thread::sleep(Duration::from_millis(100));
        let watchdog = watched.upgrade()?;
        let turn = watchdog.turn.load(Relaxed);
        let Some(used) = (turn % 2 == 1).then(|| processor_time(stat)).flatten() else { continue };
        since = since.filter(|(earlier, _)| *earlier == turn).or(Some((turn, used)));
        let busy = used - since?.1;
        watchdog.expired.fetch_or(busy > LIMIT, Relaxed);
        if busy > GIVE_UP {
            observer(Event::Stuck(too_long().at(locked(&watchdog.last_seen).clone())));
            return None;
        }
    }
}

/// Time on the clock would count a busy machine, or a blocked terminal, against the script.
fn processor_time(stat: &str) -> Option<Duration> {
    let text = std::fs::read_to_string(stat).ok()?;
    let ticks: Option<u64> =
        text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|field| field.parse::<u64>().ok()).sum();
    Some(Duration::from_millis(ticks? * 1000 / rustix::param::clock_ticks_per_second()))
}
