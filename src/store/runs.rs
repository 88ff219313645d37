//! The table of runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::{Lock, Store, conversations, events::Entry, execute, json_at, to_json};
use crate::{
    config::Grants,
    model::{Allow, Bytes, Event, Globs, Hash, Millis, Project, Report, RunId, Status, list, now},
};

/// All that is needed to run a script again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub script: Source,
    /// By the name given to `require`.
    pub modules: BTreeMap<String, Source>,
    /// What `swarm.reference` first gave it. Prompts hold that text, so an upgrade must not change it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Hash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// As typed after `--input`.
    pub inputs: BTreeMap<String, String>,
    /// Where the secrets that `inputs` leave out were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sealed: Vec<String>,
    /// The most that the header may ask for, on every resume too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Allow>,
    /// The ignored paths that these name are part of its revisions.
    #[serde(default, skip_serializing_if = "Globs::is_empty")]
    pub outputs: Globs,
    /// A draft's run goes on after it has succeeded, with the next step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    /// It sends its input `text` in the conversation that its input `session` names, and returns the new `session`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_message: bool,
    /// Inputs that a parent script gave, which have their types already.
    #[serde(skip)]
    pub values: BTreeMap<String, serde_json::Value>,
    /// Inputs from an earlier invocation, which an edited script may have dropped.
    #[serde(skip)]
    pub inherited: BTreeSet<String>,
}

impl Program {
    /// The inputs that the script must declare.
    pub fn given_inputs(&self) -> impl Iterator<Item = &String> {
        self.inputs.keys().chain(self.values.keys()).filter(|name| !self.inherited.contains(*name))
    }

    /// A conversation's id, and the text to send in it.
    fn message(&self) -> Option<(&String, &String)> {
        self.inputs.get("session").zip(self.inputs.get("text")).filter(|_| self.is_message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// None for a script from stdin, or one that is built in.
    pub path: Option<Bytes>,
    pub hash: Hash,
}

impl Source {
    /// Whether it is the built-in script behind a command such as `swarm run`, whose lines mean nothing to their user.
    pub fn is_behind_a_command(&self) -> bool {
        self.path.is_none() && ["run.lua", "goal.lua", "continue.lua"].contains(&self.name.as_str())
    }
}

#[derive(Clone, Debug, Default)]
pub struct RunRecord {
    pub id: RunId,
    pub workspace: PathBuf,
    pub name: String,
    pub program: Program,
    pub grants: Grants,
    pub stage: bool,
    /// The git branch that its changes are for.
    pub branch: Option<String>,
    pub generation: u32,
    pub status: Status,
    pub created: Millis,
    pub started: Millis,
    pub stopped: Option<Millis>,
    /// Time spent before `started`.
    pub elapsed: Millis,
}

impl RunRecord {
    /// Its workspace, unless that has gone.
    pub fn folder(&self) -> Result<&Path> {
        let (id, old) = (&self.id, self.workspace.display());
        let advice = format!("if the project was moved, give `{id} -C NEW_PLACE`");
        ensure!(self.workspace.exists(), "run {id} was in `{old}`, which has gone; {advice}");
        Ok(&self.workspace)
    }
}

/// What a rename keeps. An inode alone is soon used again, so there is none where birth times are not kept.
pub(super) fn folder_id(folder: &Path) -> Option<String> {
    let meta = folder.metadata().ok()?;
    Some(format!("{}:{}", meta.ino(), meta.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()))
}

/// Which runs to list. What is left empty lets all pass.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub workspace: Option<PathBuf>,
    pub statuses: Vec<Status>,
    /// A part of the name.
    pub name: Option<String>,
    pub since: Option<Millis>,
}

impl RunFilter {
    pub const ACTIVE: [Status; 3] = [Status::Running, Status::Paused, Status::Interrupted];
}

const COLUMNS: &str =
    "id, workspace, name, program, grants, stage, generation, status, created, started, stopped, elapsed, branch";

fn read_run(row: &Row) -> rusqlite::Result<RunRecord> {
    Ok(RunRecord {
        id: RunId(row.get(0)?),
        workspace: Bytes(row.get(1)?).as_path().into(),
        name: row.get(2)?,
        program: json_at(row, 3)?,
        grants: json_at(row, 4)?,
        stage: row.get(5)?,
        generation: row.get(6)?,
        status: json_at(row, 7)?,
        created: row.get(8)?,
        started: row.get(9)?,
        stopped: row.get(10)?,
        elapsed: row.get(11)?,
        branch: row.get(12)?,
    })
}

impl Store {
    /// An id that no run has, locked.
    pub fn reserve_run(&self) -> Result<(RunId, Lock)> {
        loop {
            let id = RunId::random();
            if !self.run_dir(&id).exists() && !self.has_run(&id)? {
                return self.lock_run(&id).map(|lock| (id, lock));
            }
        }
    }

    /// Makes this process the run's owner, under the generation that `run` gives.
    pub fn own_run(&self, run: &RunRecord) {
        let sql = format!(
            "INSERT INTO runs ({COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, NULL, ?11, ?12)
             ON CONFLICT (id) DO UPDATE SET name = ?3, program = ?4, grants = ?5, generation = generation + 1,
               status = ?8, started = ?10, stopped = NULL, elapsed = ?11, branch = ?12, report = NULL,
               earlier_events = (SELECT ifnull(max(last), 0) FROM events WHERE run = ?1)"
        );
        let (owner, run) = ((run.id.clone(), run.generation), run.clone());
        let write = move |journal: &Connection| {
            let RunRecord { name, stage, branch, generation, created, started, elapsed, .. } = &run;
            let (id, place) = (&run.id.0, run.workspace.as_os_str().as_bytes());
            let (program, grants, status) = (to_json(&run.program), to_json(&run.grants), to_json(&Status::Running));
            let row = (id, place, name, program, grants, stage, generation, status, created, started, elapsed, branch);
            execute(journal, &sql, row)?;
            execute(journal, "UPDATE runs SET folder = ? WHERE id = ?", (folder_id(&run.workspace), id))?;
            run.program.message().map_or(Ok(0), |message| conversations::own_delivery(journal, id, message))
        };
        self.writer().queue_as(owner, Box::new(write));
    }

    pub fn update_program(&self, run: &RunId, program: &Program) {
        self.write("UPDATE runs SET program = ? WHERE id = ?", (to_json(program), run.0.clone()));
    }

    pub fn set_branch(&self, run: &RunId, branch: &str) {
        self.write("UPDATE runs SET branch = ? WHERE id = ?", (branch.to_owned(), run.0.clone()));
    }

    /// Call it just before `stop_run`. What the wall clock adds for this owner then comes to `used`, without suspensions.
    pub fn set_time_used(&self, run: &RunId, used: std::time::Duration) {
        let sql = "UPDATE runs SET elapsed = ? - (? - started) WHERE id = ?";
        self.write(sql, (used.as_millis() as Millis, now(), run.0.clone()));
    }

    pub fn stop_run(&self, run: &RunId, report: &Report) {
        let values = (to_json(&report.status), now(), to_json(report), run.0.clone());
        let reply = conversations::reply_in(report);
        self.queue_with_event(run, Entry::Told(Event::Stopped { status: report.status }), move |journal| {
            reply.map(|reply| conversations::settle_delivery(journal, &values.3, reply)).transpose()?;
            execute(journal, "UPDATE runs SET status = ?, stopped = ?, report = ? WHERE id = ?", values)
        });
    }

    pub fn report(&self, run: &RunId) -> Result<Option<Report>> {
        Ok(self.query("SELECT report FROM runs WHERE id = ?", [&run.0], |row| json_at(row, 0))?.pop().flatten())
    }

    /// `name` is an id, a unique prefix of one, or `last` in `workspace`.
    pub fn find_run(&self, name: &str, workspace: &Path) -> Result<RunRecord> {
        if name == "last" {
            let last = self.runs(Some(workspace), 1)?.pop();
            return last.with_context(|| {
                format!("there is no run in `{}` yet; `swarm runs --all` lists all", workspace.display())
            });
        }
        let mut found =
            self.select_runs("WHERE ?1 != '' AND id >= ?1 AND id < ?1 || '~' LIMIT 20", [name.to_lowercase()])?;
        match found.len() {
            0 => bail!("there is no run `{name}`; `swarm runs --all` lists them"),
            1 => Ok(found.remove(0)),
            _ => bail!("`{name}` could be {}; type more of the id", list(found.iter().map(|run| &run.id))),
        }
    }

    /// Newest first.
    pub fn runs(&self, workspace: Option<&Path>, most: u32) -> Result<Vec<RunRecord>> {
        match workspace {
            Some(path) => self
                .select_runs("WHERE workspace = ? ORDER BY number DESC LIMIT ?", (path.as_os_str().as_bytes(), most)),
            None => self.select_runs("ORDER BY number DESC LIMIT ?", [most]),
        }
    }

    /// Newest first.
    pub fn matching_runs(&self, filter: &RunFilter, most: usize) -> Result<Vec<RunRecord>> {
        // Only the lock tells a run whose owner has died from one that is running.
        let mut stored = filter.statuses.clone();
        stored.extend(stored.contains(&Status::Interrupted).then_some(Status::Running));
        let place = if filter.workspace.is_some() { "workspace = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "WHERE {place} AND (?2 = '[]' OR instr(?2, status)) AND instr(lower(name), lower(?3)) AND created >= ?4
             ORDER BY number DESC LIMIT ?5 OFFSET ?6"
        );
        let workspace = filter.workspace.as_ref().map(|path| path.as_os_str().as_bytes());
        let (name, since) = (filter.name.as_deref().unwrap_or_default(), filter.since.unwrap_or(Millis::MIN));
        let (size, mut found) = (most.clamp(1, u32::MAX as usize), Vec::new());
        for skipped in (0_i64..).step_by(size) {
            let page = self.select_runs(&sql, (workspace, to_json(&stored), name, since, size as i64, skipped))?;
            let last = page.len() < size;
            found.extend(page.into_iter().filter(|run| stored.is_empty() || filter.statuses.contains(&run.status)));
            if last || found.len() >= most {
                break;
            }
        }
        found.truncate(most);
        Ok(found)
    }

    pub fn has_run(&self, run: &RunId) -> Result<bool> {
        Ok(!self.query("SELECT 1 FROM runs WHERE id = ?", [&run.0], |_| Ok(()))?.is_empty())
    }

    /// Whether there is such a run, and it may go on: it has not succeeded, or it is a draft's.
    pub fn is_unfinished(&self, run: &RunId) -> Result<bool> {
        Ok(self.select_runs("WHERE id = ?", [&run.0])?.iter().any(|run| run.program.draft || !run.status.is_success()))
    }

    /// Takes all of the run's rows out. The caller holds its lock.
    pub fn forget_run(&self, run: &RunId) -> Result<()> {
        let run = run.0.clone();
        self.queue(move |journal| {
            for table in ["effects", "events", "held", "ledger", "messages", "notices", "waits"] {
                execute(journal, &format!("DELETE FROM {table} WHERE run = ?"), [&run])?;
            }
            execute(journal, "DELETE FROM runs WHERE id = ?", [&run])
        });
        self.sync_blocking()
    }

    fn select_runs(&self, filter: &str, params: impl rusqlite::Params) -> Result<Vec<RunRecord>> {
        let mut runs = self.query(&format!("SELECT {COLUMNS} FROM runs {filter}"), params, read_run)?;
        for run in runs.iter_mut().filter(|run| run.status == Status::Running && !self.is_live(&run.id)) {
            // Its owner may have stopped it in good order since that row was read.
            let stopped = format!("SELECT {COLUMNS} FROM runs WHERE id = ? AND stopped IS NOT NULL");
            match self.query(&stopped, [&run.id.0], read_run)?.pop() {
                Some(stopped) => *run = stopped,
                None => run.status = Status::Interrupted,
            }
        }
        Ok(runs)
    }
}
