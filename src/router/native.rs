//! A pool's own catalog of conversations: finding, reading and adding to it. Nothing in it is ever altered.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Cursor, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{
    Pool, Router,
    probe::{INPUT, Purpose, run_program},
};
use crate::{
    agent::{Codec, Connector, Probe, Said, Target},
    model::{Globs, RelPath, now, tail},
};

/// A conversation in a CLI's own catalog.
#[derive(Clone, Debug)]
pub struct Native {
    pub id: String,
    pub file: Option<PathBuf>,
}

type History = Box<dyn BufRead>;

/// Enough for any header line.
const LONGEST_HEADER: u64 = 1 << 20;

impl Pool {
    pub fn history_file(&self, id: &str) -> Option<PathBuf> {
        find_history(&*self.connector, self.paths.writable.first()?, id)
    }
}

fn find_history(connector: &dyn Connector, state: &Path, id: &str) -> Option<PathBuf> {
    // An id comes from a stream or a person, and must not act as a glob or an option.
    let plain = !id.starts_with(['-', '.']) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let globs = Globs::parse(&[connector.history(id).ok()?.filter(|_| plain)?]).ok()?;
    let mut folders = vec![RelPath::default()];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder.under(state)).into_iter().flatten().flatten() {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type().ok()?);
            if kind.is_file() && globs.matches(&path) {
                return Some(entry.path());
            }
            folders.extend((kind.is_dir() && globs.may_match_below(&path)).then_some(path));
        }
    }
    None
}

/// Puts before `whole`, which is read from `file`, the histories that it goes on from.
pub fn with_bases(connector: &dyn Connector, codec: &dyn Codec, file: &Path, mut whole: History) -> Result<History> {
    let (file, mut seen) = (std::path::absolute(file)?, HashSet::new());
    loop {
        let mut header = Vec::new();
        whole.by_ref().take(LONGEST_HEADER).read_until(b'\n', &mut header)?;
        let base = codec.base(&header)?;
        whole = Box::new(Cursor::new(header).chain(whole));
        let Some((id, bytes)) = base else { return Ok(whole) };
        let found = file.ancestors().find_map(|state| find_history(connector, state, &id));
        let found = found.filter(|_| seen.insert(id.clone())).with_context(|| {
            format!("`{}` goes on from conversation {id}, which is not in the same catalog", file.display())
        })?;
        whole = Box::new(BufReader::new(fs_err::File::open(found)?.take(bytes)).chain(whole));
    }
}

impl Router {
    /// None if the CLI has no such conversation, or not yet.
    pub async fn open_history(&self, pool: &Pool, codec: &dyn Codec, id: &str) -> Result<Option<History>> {
        let Some(args) = codec.export(id)?.filter(|_| !id.starts_with('-')) else {
            let Some(file) = pool.history_file(id) else { return Ok(None) };
            let history = Box::new(BufReader::new(fs_err::File::open(&file)?));
            return with_bases(&*pool.connector, codec, &file, history).map(Some);
        };
        let mut file = tempfile::tempfile_in(self.store.dir())?;
        let printed = run_program(self, pool, &command(args), Purpose::Read(&file)).await?;
        file.rewind()?;
        Ok((printed.code == 0).then(|| Box::new(BufReader::new(file)) as History))
    }

    /// Adds a conversation that the CLI will find from `cwd`. Also returns how many events its format could not hold.
    pub async fn write_history(
        &self,
        pool: &Pool,
        codec: &dyn Codec,
        events: &[Said],
        cwd: &Path,
        model: Option<String>,
    ) -> Result<(Native, u64)> {
        let (cwd_text, millis) = (cwd.display().to_string(), now());
        let inventory = self.findings_of(pool).map(|found| found.inventory.clone()).unwrap_or_default();
        // One that retains data may be marked as the default only because that is the worst case.
        let usual = inventory.models.into_iter().find(|model| model.default && !model.retains_data);
        let target = Target {
            id: uuid::Uuid::new_v4().to_string(),
            time: format!("{:.3}", jiff::Timestamp::from_millisecond(millis)?),
            millis,
            cwd_sha256: Sha256::digest(&cwd_text).iter().map(|byte| format!("{byte:02x}")).collect(),
            cwd: cwd_text,
            version: inventory.version,
            model: model.or(usual.map(|model| model.name)),
            index: codec.index().and_then(|name| std::fs::read_to_string(pool.paths.writable.first()?.join(name)).ok()),
        };
        let written = codec.write(events, &target)?;
        pool.prepare()?;
        if let Some(args) = codec.import(INPUT)? {
            let import = Probe { stdin: written.text.as_str().into(), ..command(args) };
            let printed = run_program(self, pool, &import, Purpose::Write(cwd, &written.env)).await?;
            let why = tail(printed.stderr.as_bytes());
            ensure!(printed.code == 0, "`{}` did not take the conversation: {why}", pool.name);
            return Ok((Native { id: written.id, file: None }, written.left_out));
        }
        let place = written.path.zip(pool.paths.writable.first());
        let (path, state) = place.context("the codec gave no `path`, or its connector has no `state`")?;
        let file = RelPath::parse(path.as_bytes()).map_err(anyhow::Error::msg)?.under(state);
        let folder = file.parent().unwrap_or(state);
        // An agent can write here, and could have left a link that leads elsewhere.
        let nearest = folder.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        let stays_inside = nearest.starts_with(state.canonicalize()?);
        ensure!(stays_inside, "`{}` leads out of `{}`", folder.display(), state.display());
        fs_err::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(written.text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist_noclobber(&file)?;
        Ok((Native { id: written.id, file: Some(file) }, written.left_out))
    }
}

fn command(args: Vec<String>) -> Probe {
    Probe { args: args.iter().map(|word| word.as_str().into()).collect(), ..Probe::default() }
}
