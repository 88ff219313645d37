//! Everything that outlives a process: the SQLite journal and the content-addressed store (CAS).
//!
//! Writes are queued and commit in order, so a blob is never later than a row that names
//! it, and one sync covers all that came before.

mod cas;
mod claims;
mod collect;
mod conversations;
mod crash;
mod effects;
mod events;
mod ledger;
mod locks;
mod messages;
mod outline;
mod places;
mod roots;
mod runs;
mod schema;
mod shared;
mod waits;
mod writer;

use std::{
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use anyhow::{Context, Result};
use rusqlite::{
    Connection, Row,
    config::DbConfig,
    types::{FromSqlError, Type},
};
use serde::{Serialize, de::DeserializeOwned};

pub use cas::{BlobWriter, LARGEST_FILE};
pub use collect::Freed;
pub use conversations::ConversationRow;
pub use crash::crash_point;
pub use effects::{EffectDetail, EffectStatus, Intent, Recorded};
pub use events::Journaled;
pub use ledger::{Cause, Landing};
pub use locks::Lock;
pub use messages::{Message, Sent};
pub use outline::{Outline, Page, Totals};
pub use roots::Held;
pub use runs::{Program, RunFilter, RunRecord, Source};
pub use waits::Asked;

use crate::model::{EffectKind, Hash};

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    dir: PathBuf,
    writer: OnceLock<writer::Writer>,
    connection: Mutex<Connection>,
    uncommitted: Arc<cas::Uncommitted>,
    claim: Mutex<Option<claims::Claim>>,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let open = || {
            // The user may have made `dir` itself, with any mode.
            for folder in ["logs", "probes", "runs", "workspaces"] {
                make_private(&dir.join(folder))?;
            }
            let dir = dir.canonicalize()?;
            let connection = Mutex::new(schema::open(&dir)?);
            let (writer, uncommitted, claim) = Default::default();
            anyhow::Ok(Self(Arc::new(Inner { dir, connection, writer, uncommitted, claim })))
        };
        open().with_context(|| format!("cannot open swarm's state in `{}`", dir.display()))
    }

    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// Resolves when all that was queued is on disk.
    pub async fn sync(&self) -> Result<()> {
        self.writer().sync().await?
    }

    /// As `sync`, on the calling thread. That is quicker, where the thread has nothing else to do.
    pub fn sync_blocking(&self) -> Result<()> {
        self.writer().sync_blocking()
    }

    /// For a process that is about to exit. It commits what is queued, and leaves the closing to the kernel.
    pub fn leave(self) {
        if !self.0.has_long_log() {
            self.0.writer.get().map(writer::Writer::flush);
            drop(locked(&self.0.claim).take());
            std::mem::forget(self);
        }
    }

    fn writer(&self) -> &writer::Writer {
        self.0.writer.get_or_init(|| writer::Writer::start(self.0.dir.join(schema::FILE)))
    }

    fn queue(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static) {
        self.writer().queue(Box::new(write));
    }

    /// Queues one statement.
    fn write(&self, sql: &'static str, values: impl rusqlite::Params + Send + 'static) {
        self.queue(move |journal| execute(journal, sql, values));
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        locked(&self.0.connection)
    }

    fn query<T>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection();
        let rows = connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>();
        rows.context("cannot read the journal")
    }
}

impl Inner {
    /// Folding the log into the database costs syncs, and leaving it costs the next process a read.
    fn has_long_log(&self) -> bool {
        self.dir.join(format!("{}-wal", schema::FILE)).metadata().is_ok_and(|log| log.len() > 512 << 10)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        drop(self.writer.take());
        let _ =
            locked(&self.connection).set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !self.has_long_log());
    }
}

fn make_private(folder: &Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn execute(connection: &Connection, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(params).map_err(schema::name_the_wait)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

/// SQL's `NULL` reads as JSON's `null`.
fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str_or_null()?.unwrap_or("null"))
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

fn hash_at(row: &Row, column: usize) -> rusqlite::Result<Hash> {
    row.get(column).map(Hash)
}

fn kind_at(row: &Row, column: usize) -> rusqlite::Result<EffectKind> {
    row.get_ref(column)?.as_str()?.parse().map_err(|_| FromSqlError::InvalidType.into())
}
