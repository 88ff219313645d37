//! What an effect's processes printed: from files while they run, and then from the CAS. Both were redacted.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use anyhow::Result;
use serde::Serialize;

use super::{is_read, watch::POLL};
use crate::{
    model::{EffectId, RunId},
    store::Store,
};

const STREAMS: [&str; 2] = ["stdout", "stderr"];

#[derive(Serialize)]
pub struct Piece {
    pub stream: &'static str,
    /// Not yet inert.
    pub text: String,
    /// Something before it was skipped.
    #[serde(skip)]
    pub is_cut: bool,
}

pub struct LogReader<'a> {
    store: &'a Store,
    run: &'a RunId,
    effect: EffectId,
    /// How many bytes of each stream have been handed over.
    read: [usize; 2],
    ended: bool,
}

impl<'a> LogReader<'a> {
    pub fn new(store: &'a Store, run: &'a RunId, effect: EffectId) -> Self {
        Self { store, run, effect, read: [0; 2], ended: false }
    }

    /// What is new since the last call, or at most the last `most` bytes of each stream.
    pub fn read(&mut self, most: usize) -> Result<Vec<Piece>> {
        let (store, run, id) = (self.store, self.run, self.effect);
        let effect = store.effect(run, id)?;
        self.ended = effect.receipt.is_some() || effect.superseded;
        let mut pieces = Vec::new();
        for (stream, read) in self.read.iter_mut().enumerate() {
            let (mut bytes, from) = (store.printed(&effect, stream)?, *read);
            if effect.receipt.is_some() {
                *read = bytes.len().saturating_sub(most).max(*read);
                bytes.drain(..bytes.len().min(*read));
            } else if let Ok(mut file) = File::open(&store.live_log(run, id)[stream]) {
                *read = (file.metadata()?.len() as usize).saturating_sub(most).max(*read);
                file.seek(SeekFrom::Start(*read as u64))?;
                file.take(most as u64).read_to_end(&mut bytes)?;
                // A character may be only half written.
                bytes.truncate(bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()));
            }
            let is_cut = *read > from;
            *read += bytes.len();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            pieces.extend((!text.is_empty()).then_some(Piece { stream: STREAMS[stream], text, is_cut }));
        }
        Ok(pieces)
    }

    /// Goes on until the effect has ended or been cut off.
    pub fn follow(mut self, mut each: impl FnMut(Piece)) -> Result<()> {
        loop {
            let live = self.store.is_live(self.run);
            self.read(usize::MAX)?.into_iter().for_each(&mut each);
            if self.ended || !live || !is_read() {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }
}
