//! Runs one of swarm's own commands in another process, which may detach from this one.

use std::{
    ffi::OsString,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

pub struct Finished {
    /// None if it was killed for taking too long.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub async fn own_command(words: &[OsString], folder: &Path, input: &[u8], patience: Duration) -> Result<Finished> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("swarm").args(words).current_dir(folder).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start swarm with those arguments")?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    // A command that refuses early does not read it all.
    let feed = async { stdin?.write_all(input).await.ok() };
    let end = async {
        let ended = tokio::time::timeout(patience, child.wait()).await;
        child.kill().await.ok();
        ended.ok()
    };
    let (_, stdout, stderr, ended) = tokio::join!(feed, drain(stdout), drain(stderr), end);
    Ok(Finished { status: ended.transpose()?, stdout: stdout?, stderr: stderr? })
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.context("the pipe is missing")?.read_to_end(&mut bytes).await?;
    Ok(bytes)
}
