//! Commits whatever is queued for the journal as one transaction: on a thread of its own, or on one that waits for it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, OnceLock, PoisonError},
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

/// A write that nobody waits for stays queued up to this long, to share a commit with the next intent.
const LINGER: Duration = Duration::from_millis(1);
/// Past this many queued writes, or bytes of blobs, the caller waits for the writer. Hashes scatter over their index,
/// so a large store keeps up only if batches can grow until several of them share a page.
const MOST_WRITES: usize = 16 << 10;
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
    durable: bool,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    /// Whether anything has been queued since the thread last looked. It sleeps for good only once nothing has.
    busy: bool,
    asleep: bool,
    urgent: bool,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    file: PathBuf,
    queue: Mutex<Queue>,
    wake: Condvar,
    /// After one failure nothing more is written: later rows could name what was lost.
    journal: OnceLock<Mutex<Result<Journal, String>>>,
}

pub struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(file: PathBuf) -> Self {
        let shared = Arc::new(Shared { file, ..Shared::default() });
        let theirs = shared.clone();
        Self { shared, thread: Some(std::thread::spawn(move || theirs.commit_until_closed())) }
    }

    pub fn queue(&self, write: Write) {
        self.add(|batch| batch.writes.push(write));
    }

    /// `committed` is called once the write is visible to readers.
    pub fn queue_sized(&self, write: Write, bytes: usize, committed: Waiter) {
        self.add(|batch| {
            batch.writes.push(write);
            batch.waiters.push(committed);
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
        let mut queue = locked(&self.shared.queue);
        add(&mut queue.batch);
        queue.busy = true;
        let full = queue.batch.writes.len() > MOST_WRITES || queue.batch.bytes > MOST_BYTES;
        let asleep = std::mem::take(&mut queue.asleep);
        drop(queue);
        if asleep {
            self.shared.wake.notify_one();
        }
        if full {
            self.flush();
        }
    }

    /// Commits without a sync. A failure is reported by the next one.
    pub fn flush(&self) {
        let _ = self.shared.commit(false);
    }

    /// From this write on, nothing commits unless the run has this generation, which the write gives it. The two go in
    /// one batch, or a process that resumes its own run would take itself for another.
    pub fn queue_as(&self, owner: (RunId, u32), write: Write) {
        self.add(|batch| {
            batch.writes.push(write);
            batch.owner = Some(owner);
        });
    }

    pub fn sync(&self) -> oneshot::Receiver<Result<()>> {
        let (sender, receiver) = oneshot::channel();
        self.hurry(|queue| {
            queue.batch.waiters.push(Box::new(|result| drop(sender.send(result))));
            queue.batch.durable = true;
        });
        receiver
    }

    pub fn sync_blocking(&self) -> Result<()> {
        self.shared.commit(true)
    }

    fn hurry(&self, ask: impl FnOnce(&mut Queue)) {
        let mut queue = locked(&self.shared.queue);
        ask(&mut queue);
        (queue.urgent, queue.asleep) = (true, false);
        drop(queue);
        self.shared.wake.notify_one();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.hurry(|queue| queue.closed = true);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn journal(&self) -> &Mutex<Result<Journal, String>> {
        self.journal.get_or_init(|| Journal::open(&self.file).map_err(|error| error.to_string()).into())
    }

    fn commit_until_closed(&self) {
        // It opens while the caller goes on.
        self.journal();
        loop {
            let mut queue = locked(&self.queue);
            queue.asleep = !std::mem::take(&mut queue.busy) && !queue.urgent;
            let awake = self.wake.wait_while(queue, |queue| queue.asleep).unwrap_or_else(PoisonError::into_inner);
            let lingering = self.wake.wait_timeout_while(awake, LINGER, |queue| !queue.urgent);
            let mut queue = lingering.unwrap_or_else(PoisonError::into_inner).0;
            let has_work = !queue.batch.writes.is_empty() || !queue.batch.events.is_empty();
            let (due, closed) = (std::mem::take(&mut queue.urgent) || has_work, queue.closed);
            drop(queue);
            if due {
                let _ = self.commit(false);
            }
            if closed {
                return;
            }
        }
    }

    /// The batch is taken under the journal's lock, so that batches commit in order.
    fn commit(&self, sync: bool) -> Result<()> {
        let mut journal = locked(self.journal());
        let Batch { writes, events, owner, waiters, durable, .. } = std::mem::take(&mut locked(&self.queue).batch);
        if let Ok(open) = &mut *journal {
            open.owner = owner.or(open.owner.take());
            if let Err(error) = open.commit(writes, &events, durable || sync) {
                *journal = Err(error.to_string());
            }
        }
        let outcome =
            || journal.as_ref().map(drop).map_err(|error| anyhow!("cannot write `{}`: {error}", self.file.display()));
        waiters.into_iter().for_each(|waiter| waiter(outcome()));
        outcome()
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
        // A log that is written over syncs faster than one that grows, so it is kept to a quarter of the usual length.
        connection.pragma_update(None, "wal_autocheckpoint", 256)?;
        // In KiB. A batch that outgrows the cache writes its pages more than once.
        connection.pragma_update(None, "cache_size", -(16 << 10))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_may_take_its_run_again_at_the_edge_of_a_batch_but_no_other_may_write_after_it() {
        let folder = tempfile::tempdir().unwrap();
        let other = schema::open(folder.path()).unwrap();
        other.execute_batch("DROP TABLE runs; CREATE TABLE runs AS SELECT 'r' AS id, 0 AS generation").unwrap();
        // With no thread, only a full batch or a sync commits.
        let shared = Arc::new(Shared { file: folder.path().join(schema::FILE), ..Shared::default() });
        let (writer, advance) = (Writer { shared, thread: None }, "UPDATE runs SET generation = generation + 1");
        for (generation, queued) in [(1, 0), (2, MOST_WRITES)] {
            (0..queued).for_each(|_| writer.queue(Box::new(|_| Ok(0))));
            writer.queue_as((RunId("r".into()), generation), Box::new(|journal| journal.execute(advance, [])));
            writer.sync_blocking().unwrap();
        }
        other.execute(advance, []).unwrap();
        writer.queue(Box::new(|_| Ok(0)));
        assert!(writer.sync_blocking().unwrap_err().to_string().contains("another process has taken over run r"));
    }
}
