//! What the host and a keeper say to each other: frames of a length and a `postcard` value.

use std::{io, net::SocketAddr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    config::Environment,
    model::{Bytes, Service},
};

/// What a job may do with a path and all below it, until a deeper rule says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    /// Empty and writable.
    Private,
    ReadOnly,
    /// Read-only, with the entries that it had when the job began. A rename outside would undo a mount on one.
    Frozen,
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
    /// If it cannot be mounted, its target stays read-only.
    pub is_optional: bool,
}

/// Paths without a rule are read-only. `services` is None for the machine's own network; any other job gets a proxy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Confinement {
    Namespaces {
        rules: Vec<(Bytes, Rule)>,
        /// What some hidden files hold instead.
        substitutes: Vec<(Bytes, Bytes)>,
        overlays: Vec<Overlay>,
        services: Option<Vec<Service>>,
        nested_sandbox: bool,
    },
    Landlock {
        rules: Vec<(Bytes, Rule)>,
        services: Option<Vec<Service>>,
    },
    None,
}

impl Confinement {
    /// For finding out whether the kernel allows any.
    pub fn bare_namespaces() -> Self {
        let (rules, substitutes, overlays) = Default::default();
        Self::Namespaces { rules, substitutes, overlays, services: None, nested_sandbox: false }
    }
}

/// Where a job tried to connect to without the proxy, in vain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refusal {
    /// The machine may have nothing there either.
    Service(Service),
    Direct(SocketAddr),
    /// A name server.
    Lookup,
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
    /// It comes after the listeners. On success, it says why the job's calls are not intercepted, if they are not.
    Confined(Result<Option<String>, String>),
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
    /// Just before `Exited`.
    Refused(Vec<Refusal>),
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
