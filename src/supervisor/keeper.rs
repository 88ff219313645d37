//! The keeper process. It has one thread, and lives until the host's socket closes.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::{
    signal::{SigHandler, SigSet, Signal as NixSignal, signal},
    signalfd::{SfdFlags, SignalFd},
};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};

use super::{
    landlock::Sandbox,
    mounts::Scratch,
    namespaces,
    protocol::{Confinement, Job, KEEPER_NAME, Order, Reply, Stream, decode, encode},
};

/// Does not return in a process that was started as a keeper.
pub fn serve_if_keeper() {
    if std::env::args_os().next().is_some_and(|name| name == KEEPER_NAME) {
        let _ = serve();
        sweep();
        std::process::exit(0);
    }
}

fn serve() -> Result<()> {
    process::setsid().ok();
    // SAFETY: nothing of ours is open yet. What the host inherited would reach past a job's confinement.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    // SAFETY: the default disposition runs none of our code. An inherited `SIG_IGN` would lose exit codes.
    unsafe { signal(NixSignal::SIGCHLD, SigHandler::SigDfl) }?;
    let mut host = Host { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), received: Vec::new() };
    // A keeper that is started early is told what it will need, and gets that far while it waits.
    let separated = std::env::args_os().nth(1).map(|_| namespaces::separate(false));
    let Order::Confine(confinement) = host.next()? else { bail!("not confined") };
    let confined = Cell::enter(confinement, separated);
    host.send(&Reply::Confined(confined.as_ref().map(drop).map_err(|error| format!("{error:#}"))))?;
    let cell = confined?;
    loop {
        // A stop order can cross the job's own exit.
        let Order::Run(job) = host.next()? else { continue };
        let reply = match cell.spawn(&job) {
            Ok(child) => Reply::Exited { code: cell.tend(child, &job.stdin.0, &mut host)?, pristine: cell.pristine() },
            Err(error) => Reply::NotStarted(format!("{error:#}")),
        };
        host.send(&reply)?;
    }
}

struct Host {
    socket: UnixStream,
    received: Vec<u8>,
}

impl Host {
    fn next(&mut self) -> Result<Order> {
        let mut piece = [0; 16 << 10];
        loop {
            if let Some(order) = decode(&mut self.received)? {
                return Ok(order);
            }
            match self.socket.read(&mut piece)? {
                0 => bail!("the host has gone"),
                length => self.received.extend_from_slice(&piece[..length]),
            }
        }
    }

    fn send(&mut self, reply: &Reply) -> Result<()> {
        Ok(self.socket.write_all(&encode(reply)?)?)
    }
}

struct Cell {
    scratch: Option<Scratch>,
    sandbox: Option<Sandbox>,
    child_ended: SignalFd,
}

impl Cell {
    fn enter(confinement: Confinement, separated: Option<Result<()>>) -> Result<Self> {
        let (mut scratch, mut sandbox) = (None, None);
        match confinement {
            Confinement::Namespaces { rules, overlay, network, nested_sandbox } => {
                separated.unwrap_or_else(|| namespaces::separate(network))?;
                scratch = Some(namespaces::enter(&rules, &overlay, network, nested_sandbox)?);
            }
            Confinement::Landlock { rules } => {
                sandbox = Some(Sandbox::new(&rules)?);
                namespaces::drop_privileges(false)?;
            }
            Confinement::None => {}
        }
        process::set_child_subreaper(Some(process::getpid()))?;
        let child_ended =
            SignalFd::with_flags(&NixSignal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { scratch, sandbox, child_ended })
    }

    fn pristine(&self) -> bool {
        self.scratch.as_ref().is_some_and(Scratch::is_pristine)
    }

    fn spawn(&self, job: &Job) -> Result<Child> {
        let name = &job.argv[0];
        std::env::set_current_dir(job.cwd.as_path())
            .map_err(|error| anyhow!("cannot enter `{}`: {error}; `cwd` must be a folder in the workspace", job.cwd))?;
        let program = job.env.find_program(name).with_context(|| match name.0.contains(&b'/') {
            true => format!("there is no program at `{name}`; check the path"),
            false if name.0.contains(&b' ') => {
                format!("there is no program `{name}`; give each argument as its own string, as in {{ \"git\", \"status\" }}")
            }
            false => format!("there is no program `{name}` on PATH; install it, or check the spelling"),
        })?;
        job.files.iter().try_for_each(|(path, content)| fs_err::write(path.as_path(), &content.0))?;
        let mut command = Command::new(program);
        command.arg0(name).args(&job.argv[1..]).env_clear().envs(&job.env.0).process_group(0);
        command.stdin(if job.stdin.0.is_empty() { Stdio::null() } else { Stdio::piped() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(sandbox) = &self.sandbox {
            sandbox.apply_to(&mut command)?;
        }
        // Jobs inherit the signal mask. `tend` looks for ended children before it waits, so none is missed.
        SigSet::empty().thread_set_mask()?;
        let child = command.spawn();
        SigSet::from(NixSignal::SIGCHLD).thread_block()?;
        child.map_err(|error| anyhow!("cannot run `{name}`: {error}"))
    }

    /// Feeds and drains the job until its first process exits, which may be long before its pipes close.
    fn tend(&self, mut child: Child, mut input: &[u8], host: &mut Host) -> Result<i32> {
        let mut stdin = pipe(child.stdin.take())?;
        let mut outputs = [(Stream::Stdout, pipe(child.stdout.take())?), (Stream::Stderr, pipe(child.stderr.take())?)];
        let (mut code, mut graceful) = (None, false);
        loop {
            let any_left = reap(Pid::from_child(&child), &mut code);
            if let Some(code) = code.filter(|_| !(graceful && any_left)) {
                if any_left {
                    sweep();
                }
                for (stream, pipe) in &mut outputs {
                    while relay(*stream, pipe, host)? {}
                }
                return Ok(code);
            }
            let mut waits =
                vec![PollFd::new(&host.socket, PollFlags::IN), PollFd::new(&self.child_ended, PollFlags::IN)];
            waits.extend(outputs.iter().flat_map(|(_, pipe)| pipe).map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            waits.extend(stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
            if host.received.is_empty() {
                rustix::io::retry_on_intr(|| poll(&mut waits, None))?;
            }
            if !waits[0].revents().is_empty() || !host.received.is_empty() {
                graceful = matches!(host.next()?, Order::Terminate);
                signal_all(if graceful { Signal::TERM } else { Signal::KILL });
            }
            self.child_ended.read_signal()?;
            for (stream, pipe) in &mut outputs {
                relay(*stream, pipe, host)?;
            }
            match stdin.as_mut().map(|pipe| pipe.write(input)) {
                Some(Ok(written)) if written < input.len() => input = &input[written..],
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                _ => stdin = None,
            }
        }
    }
}

fn pipe(end: Option<impl Into<OwnedFd>>) -> Result<Option<File>> {
    let Some(end) = end.map(Into::into) else { return Ok(None) };
    rustix::io::ioctl_fionbio(&end, true)?;
    Ok(Some(end.into()))
}

/// Passes on one read, and says whether there may be more.
fn relay(stream: Stream, pipe: &mut Option<File>, host: &mut Host) -> Result<bool> {
    let Some(open) = pipe else { return Ok(false) };
    let mut piece = Vec::with_capacity(64 << 10);
    match rustix::io::read(open, rustix::buffer::spare_capacity(&mut piece)) {
        Ok(1..) => return host.send(&Reply::Output(stream, piece)).map(|()| true),
        Err(Errno::AGAIN) => {}
        _ => *pipe = None,
    }
    Ok(false)
}

/// Collects ended children, notes the first process's code, and says whether any child is left.
fn reap(first: Pid, code: &mut Option<i32>) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == first => {
                *code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Orphans become the keeper's children, so when it has none, nothing is left.
fn sweep() {
    loop {
        signal_all(Signal::KILL);
        if process::wait(WaitOptions::empty()).is_err() {
            return;
        }
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

fn signal_all(signal: Signal) {
    if process::getpid().is_init() {
        // As the first process of its own pid namespace, the keeper reaches only its jobs with `kill(-1)`.
        let _ = process::kill_process_group(Pid::INIT, signal);
        return;
    }
    let mut found = children(process::getpid());
    while let Some(pid) = found.pop() {
        found.extend(children(pid));
        let _ = process::kill_process(pid, signal);
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
