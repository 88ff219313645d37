//! The journal's tables: opening them, moving them to the latest version, and checking them.

use std::{os::unix::fs::OpenOptionsExt, path::Path, time::Duration};

use anyhow::{Result, ensure};
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use super::Store;

pub const FILE: &str = "journal.db";

/// A step that has been released never changes: add another.
const STEPS: &[M] = &[M::up(include_str!("migrations/1.sql")), M::up(include_str!("migrations/2.sql"))];

const LOCK_WAIT: Duration = Duration::from_secs(60);

/// SQLite says only that the database is locked.
pub fn name_the_wait(error: rusqlite::Error) -> rusqlite::Error {
    match error {
        rusqlite::Error::SqliteFailure(cause, _) if cause.code == rusqlite::ErrorCode::DatabaseBusy => {
            let message = format!("another process has kept the journal locked for {} seconds", LOCK_WAIT.as_secs());
            rusqlite::Error::SqliteFailure(cause, Some(message))
        }
        other => other,
    }
}

pub fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

pub fn open(dir: &Path) -> Result<Connection> {
    let file = dir.join(FILE);
    // Closing any descriptor of an open database would drop SQLite's locks on it, so only a new file is opened here.
    match std::fs::File::options().write(true).create_new(true).mode(0o600).open(&file) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut connection = connect(&file)?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= STEPS.len(),
        "a newer swarm wrote it (format {version}; this one reads up to {}); upgrade swarm",
        STEPS.len()
    );
    // A journal that was restored from a dump has lost its mode.
    let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if (version as usize) < STEPS.len() || mode != "wal" {
        // Neither switching to WAL nor migrating is safe against another process that does the same.
        let turn = fs_err::File::open(dir)?;
        turn.file().lock()?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        Migrations::from_slice(STEPS).to_latest(&mut connection)?;
    }
    Ok(connection)
}

impl Store {
    /// What SQLite's own check finds wrong. `in_full`, it also compares every index with its table.
    pub fn journal_faults(&self, in_full: bool) -> Result<Vec<String>> {
        let check = if in_full { "PRAGMA integrity_check(10)" } else { "PRAGMA quick_check(10)" };
        let mut faults: Vec<String> = self.query(check, [], |row| row.get(0))?;
        faults.retain(|line| line != "ok");
        Ok(faults)
    }
}
