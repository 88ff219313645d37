//! The one thread that writes the journal. It commits whatever is queued as one transaction.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::oneshot;

use super::{
    crash_point,
    events::{self, Pending},
    execute, locked, schema,
};
use crate::model::RunId;

/// A write that nobody waits for stays queued this long, to share a commit with the next intent.
const LINGER: Duration = Duration::from_millis(1);
/// Past this many queued writes, or bytes of blobs, the caller waits for the writer.
const MOST_WRITES: usize = 2048;
const MOST_BYTES: usize = 16 << 20;

type Write = Box<dyn FnOnce(&Connection) -> rusqlite::Result<usize> + Send>;
type Waiter = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
struct Batch {
    writes: Vec<Write>,
    events: Vec<Pending>,
    bytes: usize,
    owner: Option<(RunId, u32)>,
    waiters: Vec<Waiter>,
    urgent: bool,
    durable: bool,
    last: bool,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.events.is_empty()
    }
}

pub struct Writer {
    shared: Arc<(Mutex<Batch>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(file: PathBuf) -> Self {
        let shared = Arc::<(Mutex<Batch>, Condvar)>::default();
        let theirs = shared.clone();
        Self { shared, thread: Some(std::thread::spawn(move || write_until_closed(&file, &theirs))) }
    }

    pub fn queue(&self, write: Write) {
        self.queue_sized(write, 0, None);
    }

    /// `committed` is called once the write is visible to readers.
    pub fn queue_sized(&self, write: Write, bytes: usize, committed: Option<Waiter>) {
        self.add(|batch| {
            batch.writes.push(write);
            batch.waiters.extend(committed);
            batch.bytes += bytes;
        });
    }

    /// The event commits together with the write that it tells of.
    pub fn queue_event(&self, event: Pending, write: Option<Write>) {
        self.add(|batch| {
            batch.writes.extend(write);
            batch.bytes += event.weight();
            batch.events.push(event);
        });
    }

    fn add(&self, add: impl FnOnce(&mut Batch)) {
        let mut batch = locked(&self.shared.0);
        let first = batch.is_empty();
        add(&mut batch);
        let full = batch.writes.len() > MOST_WRITES || batch.bytes > MOST_BYTES;
        drop(batch);
        if first {
            self.shared.1.notify_one();
        }
        if full {
            // A failure is reported by the next sync.
            let _ = self.barrier_blocking(false);
        }
    }

    /// From the next commit on, nothing is written unless the run still has this generation.
    pub fn write_as(&self, run: RunId, generation: u32) {
        locked(&self.shared.0).owner = Some((run, generation));
    }

    pub fn barrier(&self, durable: bool) -> oneshot::Receiver<Result<()>> {
        let (sender, receiver) = oneshot::channel();
        self.flush(durable, Box::new(|result| drop(sender.send(result))));
        receiver
    }

    pub fn barrier_blocking(&self, durable: bool) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        self.flush(durable, Box::new(move |result| drop(sender.send(result))));
        receiver.recv()?
    }

    fn flush(&self, durable: bool, waiter: Waiter) {
        let mut batch = locked(&self.shared.0);
        batch.waiters.push(waiter);
        batch.urgent = true;
        batch.durable |= durable;
        drop(batch);
        self.shared.1.notify_one();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        locked(&self.shared.0).last = true;
        self.flush(false, Box::new(drop));
        self.thread.take().map(JoinHandle::join);
    }
}

fn write_until_closed(file: &Path, (queue, wake): &(Mutex<Batch>, Condvar)) {
    // After one failure nothing more is written: later rows could name what was lost.
    let mut journal = Journal::open(file).map_err(|error| error.to_string());
    loop {
        let idle = wake.wait_while(locked(queue), |batch| batch.is_empty() && !batch.urgent);
        let lingering =
            wake.wait_timeout_while(idle.unwrap_or_else(PoisonError::into_inner), LINGER, |batch| !batch.urgent);
        let Batch { writes, events, owner, waiters, durable, last, .. } =
            std::mem::take(&mut *lingering.unwrap_or_else(PoisonError::into_inner).0);
        journal = journal.and_then(|mut journal| {
            journal.owner = owner.or(journal.owner);
            journal.commit(writes, &events, durable).map(|()| journal).map_err(|error| error.to_string())
        });
        for waiter in waiters {
            waiter(journal.as_ref().map(drop).map_err(|error| anyhow!("cannot write `{}`: {error}", file.display())));
        }
        if last {
            return;
        }
    }
}

struct Journal {
    connection: Connection,
    log: PathBuf,
    open_log: Option<std::fs::File>,
    owner: Option<(RunId, u32)>,
    unsynced: bool,
}

impl Journal {
    fn open(file: &Path) -> Result<Self> {
        let connection = schema::connect(file)?;
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self { connection, log: file.with_extension("db-wal"), open_log: None, owner: None, unsynced: false })
    }

    fn commit(&mut self, writes: Vec<Write>, events: &[Pending], durable: bool) -> Result<()> {
        if !writes.is_empty() || !events.is_empty() {
            execute(&self.connection, "BEGIN IMMEDIATE", [])?;
            for write in writes {
                write(&self.connection)?;
            }
            events::append(&self.connection, events)?;
            self.check_owner()?;
            crash_point("journal");
            execute(&self.connection, "COMMIT", [])?;
            crash_point("journal");
            self.unsynced = true;
        }
        // This is the one sync that `synchronous = FULL` adds, made only when someone needs it, and after other
        // processes have the write lock back. SQLite takes no locks on the log, so it is safe to open here.
        if durable && std::mem::take(&mut self.unsynced) {
            let log = self.open_log.take().map_or_else(|| std::fs::File::open(&self.log), Ok)?;
            self.open_log.insert(log).sync_data()?;
        }
        Ok(())
    }

    fn check_owner(&self) -> Result<()> {
        let Some((run, ours)) = &self.owner else { return Ok(()) };
        let mut query = self.connection.prepare_cached("SELECT generation FROM runs WHERE id = ?")?;
        let current: Option<u32> = query.query_row([&run.0], |row| row.get(0)).optional()?;
        ensure!(current.is_none_or(|current| current == *ours), "another process has taken over run {run}");
        Ok(())
    }
}
