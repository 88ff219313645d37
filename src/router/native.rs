//! A pool's own catalog of conversations: finding, reading and adding to it. Nothing in it is ever altered.

use std::{
    io::{BufRead, BufReader, Cursor, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{
    Pool, Router,
    probe::{INPUT, Purpose, run_program},
};
use crate::{
    agent::{Codec, Probe, Said, Target},
    model::{Globs, RelPath, now, tail},
};

/// A conversation in a CLI's own catalog.
#[derive(Clone, Debug)]
pub struct Native {
    pub id: String,
    pub file: Option<PathBuf>,
}

impl Pool {
    pub fn history_file(&self, id: &str) -> Option<PathBuf> {
        // An id comes from a stream or a person, and must not act as a glob or an option.
        let plain = !id.starts_with(['-', '.']) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let globs = Globs::parse(&[self.connector.history(id).ok()?.filter(|_| plain)?]).ok()?;
        let (state, mut folders) = (self.paths.writable.first()?, vec![RelPath::default()]);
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
}

impl Router {
    /// None if the CLI has no such conversation, or not yet.
    pub async fn open_history(&self, pool: &Pool, codec: &dyn Codec, id: &str) -> Result<Option<Box<dyn BufRead>>> {
        let Some(args) = codec.export(id)?.filter(|_| !id.starts_with('-')) else {
            let file = pool.history_file(id).and_then(|file| std::fs::File::open(file).ok());
            return Ok(file.map(|file| Box::new(BufReader::new(file)) as Box<dyn BufRead>));
        };
        let printed =
            run_program(pool, &command(args), Purpose::Read, &self.state, &self.settings, &self.store).await?;
        Ok((printed.code == 0).then(|| Box::new(Cursor::new(printed.stdout.into_bytes())) as Box<dyn BufRead>))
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
        let target = Target {
            id: uuid::Uuid::new_v4().to_string(),
            time: format!("{:.3}", jiff::Timestamp::from_millisecond(millis)?),
            millis,
            cwd_sha256: Sha256::digest(&cwd_text).iter().map(|byte| format!("{byte:02x}")).collect(),
            cwd: cwd_text,
            version: self.findings_of(pool).and_then(|found| found.inventory.version.clone()),
            model,
        };
        let written = codec.write(events, &target)?;
        pool.prepare()?;
        if let Some(args) = codec.import(INPUT)? {
            let import = Probe { stdin: written.text.as_str().into(), ..command(args) };
            let printed =
                run_program(pool, &import, Purpose::Write(cwd), &self.state, &self.settings, &self.store).await?;
            ensure!(
                printed.code == 0,
                "`{}` did not take the conversation: {}",
                pool.name,
                tail(printed.stderr.as_bytes())
            );
            return Ok((Native { id: written.id, file: None }, written.left_out));
        }
        let place = written
            .path
            .zip(pool.paths.writable.first())
            .context("the codec gave no `path`, or its connector has no `state`")?;
        let file = RelPath::parse(place.0.as_bytes()).map_err(anyhow::Error::msg)?.under(place.1);
        let folder = file.parent().unwrap_or(place.1);
        // An agent can write here, and could have left a link that leads elsewhere.
        let nearest = folder.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        ensure!(
            nearest.starts_with(place.1.canonicalize()?),
            "`{}` leads out of `{}`",
            folder.display(),
            place.1.display()
        );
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
