//! A keeper's own record of a job that was paid for. It is whole before the host hears of the exit, so the job's result
//! outlasts a host that is killed, or that cannot write to the store.

use std::{fs::File, io::Write, path::Path};

use anyhow::Result;
use rustix::fs::{FallocateFlags, fallocate};

use super::protocol::{Reply, Stream};
use crate::model::{Bytes, Redactor, Secrets};

/// This much of the disk is claimed ahead, since the job itself may fill the rest.
const RESERVE: u64 = 1 << 20;

/// JSON's own words give nothing away, and their masks could not be told apart afterwards.
fn is_masked(secret: &Bytes) -> bool {
    !"true false null".contains(&secret.to_string())
}

pub struct Record {
    file: File,
    length: u64,
    redactors: [Redactor; 2],
}

impl Record {
    pub fn begin(file: File, secrets: &[Bytes]) -> Result<Self> {
        let secrets = Secrets::new(secrets.iter().filter(|secret| is_masked(secret)).map(|secret| &secret.0[..]))?;
        let mut record = Self { file, length: 0, redactors: [(); 2].map(|()| secrets.redactor()) };
        record.write(&Reply::Output(Stream::Stdout, Vec::new())).map(|()| record)
    }

    pub fn add(&mut self, reply: &Reply) -> Result<()> {
        let Reply::Output(stream, piece) = reply else {
            [Stream::Stdout, Stream::Stderr].into_iter().try_for_each(|stream| self.output(stream, b"", true))?;
            return self.write(reply);
        };
        self.output(*stream, piece, false)
    }

    fn output(&mut self, stream: Stream, piece: &[u8], last: bool) -> Result<()> {
        let masked = self.redactors[stream as usize].feed(piece, last).into_owned();
        self.write(&Reply::Output(stream, masked))
    }

    fn write(&mut self, reply: &Reply) -> Result<()> {
        let bytes = postcard::to_stdvec(reply)?;
        let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, self.length, bytes.len() as u64 + RESERVE);
        self.length += bytes.len() as u64;
        Ok(self.file.write_all(&bytes)?)
    }
}

/// The exit code, stdout and stderr of a job that ended by itself, which are still to be masked.
///
/// A mask outside a string would break a line of JSON, and only a number or a short word can have stood there. So such a
/// secret takes the place of every mask.
pub fn read_record(path: &Path, secrets: &Secrets) -> Option<(i32, [Vec<u8>; 2])> {
    let words = secrets.values().into_iter().filter(|it| it.0.iter().all(u8::is_ascii_alphanumeric) && is_masked(it));
    let word = words.min_by_key(|it| (!it.0.iter().all(u8::is_ascii_digit), it.0.len())).map(|it| it.to_string());
    let mend = |stream: Vec<u8>| match &word {
        Some(word) => String::from_utf8_lossy(&stream).replace(&secrets.redact_text(word), word).into(),
        None => stream,
    };
    let (bytes, mut streams) = (std::fs::read(path).ok()?, [Vec::new(), Vec::new()]);
    let mut rest = &bytes[..];
    loop {
        let (reply, after) = postcard::take_from_bytes(rest).ok()?;
        match reply {
            Reply::Output(stream, piece) => streams[stream as usize].extend(piece),
            Reply::Exited { code, signalled: false, .. } => return Some((code, streams.map(mend))),
            _ => return None,
        }
        rest = after;
    }
}
