//! What the host and a keeper say to each other: frames of a length and a `postcard` value.

use std::io;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{config::Environment, model::Bytes};

/// What a job may do with a path and all below it, until a deeper rule says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    /// Empty and writable.
    Private,
    ReadOnly,
    /// Readable, and writes are discarded.
    Throwaway,
    Hidden,
    Writable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub target: Bytes,
    /// Top first.
    pub lowers: Vec<Bytes>,
    pub upper: Bytes,
    pub work: Bytes,
}

/// Paths without a rule are read-only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Confinement {
    Namespaces { rules: Vec<(Bytes, Rule)>, overlays: Vec<Overlay>, network: bool, nested_sandbox: bool },
    Landlock { rules: Vec<(Bytes, Rule)> },
    None,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub argv: Vec<Bytes>,
    pub env: Environment,
    pub cwd: Bytes,
    pub stdin: Bytes,
    /// Paths and contents, written before it starts.
    pub files: Vec<(Bytes, Bytes)>,
    /// Has the keeper record its output and exit, with these secrets masked.
    pub recorded: Option<Vec<Bytes>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// With the file for a process that is to be recorded.
    Confine(Confinement, Option<Bytes>),
    /// Does all but run the program, and waits for `Go`.
    Prepare(Process),
    Go,
    Terminate,
    Kill,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Confined(Result<(), String>),
    /// The job is at fault.
    NotStarted(String),
    /// The machine is, so this is no job's result. The keeper ends.
    Fault(String),
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Sent once every process of the job is gone. `pristine` says that it left nothing in its private folders.
    Exited {
        code: i32,
        /// It had not yet exited when it was told to stop.
        signalled: bool,
        pristine: bool,
    },
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Takes the first frame off `buffer`, if it is all there.
pub fn decode<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<T>> {
    let Some((length, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    let (message, used) = (postcard::from_bytes(body).map_err(io::Error::other)?, 4 + body.len());
    buffer.drain(..used);
    Ok(Some(message))
}
