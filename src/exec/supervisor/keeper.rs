//! The keeper process. It has a second thread only for intercepted calls, and lives until the host's pipe closes.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs::File,
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, TcpListener},
    os::fd::{AsFd, OwnedFd},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::{
    signal::{SigHandler, Signal as NixSignal, signal},
    signalfd::{SfdFlags, SignalFd},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{self, Pid, Signal, WaitOptions},
};

use super::{
    descriptors,
    intercept::{self, Duty, Refusals},
    landlock,
    launch::Launcher,
    mounts::{self, Scratch},
    namespaces,
    protocol::{Confinement, Order, Process, Reply, Rule, Stream, decode, encode},
    record::Record,
    tripwire::Tripwire,
};
use crate::{model::Service, store::locked};

/// How often a job outside a pid namespace is searched for new process groups.
const GROUP_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Returns when the host has gone, and every job with it. `SIGCHLD` must be blocked.
pub fn serve(orders: File, replies: File, listeners: File, offline: bool) -> Result<()> {
    // This closes the fork server's socket.
    rustix::stdio::dup2_stdin(io::stdout())?;
    // SAFETY: the default disposition runs none of our code. The fork server's would lose exit codes.
    unsafe { signal(NixSignal::SIGCHLD, SigHandler::SigDfl) }?;
    process::setsid()?;
    let mut host = Host { orders, replies, received: Vec::new(), record: None };
    let Err(fault) = obey(&mut host, listeners, offline.then(|| namespaces::separate(false)));
    sweep();
    host.send(&Reply::Fault(format!("{fault:#}")))
}

/// Lets a passing want of processes, memory or descriptors through as a fault, and turns any other error into a refusal.
fn unless_shortage<T>(result: Result<T>) -> Result<Result<T, String>> {
    let number = |cause: &(dyn std::error::Error + 'static)| {
        let of_nix = || cause.downcast_ref::<nix::errno::Errno>().map(|errno| *errno as i32);
        let of_rustix = || cause.downcast_ref::<Errno>().map(|errno| errno.raw_os_error());
        cause.downcast_ref().and_then(io::Error::raw_os_error).or_else(of_nix).or_else(of_rustix)
    };
    match result {
        Err(error) => match error.chain().find_map(number) {
            Some(libc::EAGAIN) => Err(error.context("the limit on processes is reached")),
            Some(libc::E2BIG) => Ok(Err(format!(
                "{error}: one argument or variable must be under 128 KiB, and all together under `getconf ARG_MAX`; use `stdin` or a file"
            ))),
            Some(libc::ENOMEM | libc::EMFILE | libc::ENFILE) => Err(error),
            _ => Ok(Err(format!("{error:#}"))),
        },
        Ok(value) => Ok(Ok(value)),
    }
}

fn obey(host: &mut Host, listeners: File, separated: Option<Result<()>>) -> Result<Infallible> {
    let Order::Confine(confinement, record) = host.next()? else { bail!("not confined") };
    let mut file = record.map(|path| fs_err::File::create(path.as_path())).transpose()?;
    let confined = unless_shortage(Cell::enter(confinement, listeners, separated))?;
    host.send(&Reply::Confined(confined.as_ref().map(|cell| cell.blindness.clone()).map_err(Clone::clone)))?;
    let mut cell = confined.map_err(anyhow::Error::msg)?;
    loop {
        // A stop order can cross the job's own exit.
        let Order::Prepare(job) = host.next()? else { continue };
        job.files.iter().try_for_each(|(path, content)| fs_err::write(path.as_path(), &content.0))?;
        let recorded = job.recorded.as_ref().and_then(|secrets| Some((file.take()?.into(), secrets)));
        host.record = recorded.map(|(file, secrets)| Record::begin(file, secrets)).transpose()?;
        let reply = match unless_shortage(cell.spawn(&job, host))? {
            Ok(child) => cell.tend(child, &job.stdin.0, host)?,
            Err(why) => Reply::NotStarted(why),
        };
        let refusals = std::mem::take(&mut *locked(&cell.refusals));
        if !refusals.is_empty() {
            host.replies.write_all(&encode(&Reply::Refused(refusals.into_iter().collect()))?)?;
        }
        host.send(&reply)?;
    }
}

struct Host {
    orders: File,
    replies: File,
    received: Vec<u8>,
    record: Option<Record>,
}

impl Host {
    fn next(&mut self) -> Result<Order> {
        let mut piece = [0; 16 << 10];
        loop {
            if let Some(order) = decode(&mut self.received)? {
                return Ok(order);
            }
            match self.orders.read(&mut piece)? {
                0 => bail!("the host has gone"),
                length => self.received.extend_from_slice(&piece[..length]),
            }
        }
    }

    fn send(&mut self, reply: &Reply) -> Result<()> {
        // A record with a gap must have no end.
        self.record.take_if(|record| record.add(reply).is_err());
        Ok(self.replies.write_all(&encode(reply)?)?)
    }
}

struct Cell {
    scratch: Option<Scratch>,
    launcher: Launcher,
    child_ended: SignalFd,
    refusals: Refusals,
    /// Why its jobs' calls are not intercepted.
    blindness: Option<String>,
}

/// A job's first process, and the keeper's ends of its pipes.
struct Child {
    pid: Pid,
    stdin: Option<File>,
    outputs: [(Stream, Option<File>); 2],
}

impl Cell {
    fn enter(confinement: Confinement, listeners: File, separated: Option<Result<()>>) -> Result<Self> {
        let (mut scratch, mut ruleset, mut blindness, refusals) = (None, None, None, Refusals::default());
        match confinement {
            Confinement::Namespaces { rules, substitutes, overlays, mut services, nested_sandbox } => {
                separated.unwrap_or_else(|| namespaces::separate(services.is_none()))?;
                let as_root = process::geteuid().is_root();
                scratch = Some(mounts::arrange(&rules, &substitutes, &overlays, as_root)?);
                match &mut services {
                    Some(services) => listen(listeners, services).map(|it| services.push(Service::Port(it)))?,
                    None => landlock::hide_abstract_sockets()?,
                }
                namespaces::drop_privileges(nested_sandbox && as_root)?;
                blindness = unless_shortage(intercept::begin(Duty::Overlay, services, refusals.clone()))?.err();
            }
            Confinement::Landlock { rules, mut services } => {
                ruleset = Some(landlock::ruleset(&rules)?);
                if let Some(services) = &mut services {
                    services.push(Service::Port(listen(listeners, &[])?));
                }
                namespaces::drop_privileges(false)?;
                let writable = rules.iter().filter(|(_, rule)| *rule == Rule::Writable);
                let duty = Duty::Copy(writable.map(|(path, _)| path.as_path().into()).collect());
                blindness = unless_shortage(intercept::begin(duty, services, refusals.clone()))?.err();
                if let Some(why) = blindness.as_ref().filter(|_| landlock::version() < 3) {
                    bail!("this kernel's Landlock cannot keep a job from emptying any file, and {why}");
                }
            }
            Confinement::None => {}
        }
        process::set_child_subreaper(Some(process::getpid()))?;
        let child_ended =
            SignalFd::with_flags(&NixSignal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { scratch, launcher: Launcher::new(ruleset), child_ended, refusals, blindness })
    }

    fn spawn(&mut self, job: &Process, host: &mut Host) -> Result<Child> {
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
        let (input, stdin) = match job.stdin.0.is_empty() {
            true => (OwnedFd::from(File::open("/dev/null")?), None),
            false => io::pipe().map(|(theirs, ours)| (theirs.into(), Some(ours)))?,
        };
        let ((stdout, output), (stderr, errors)) = (io::pipe()?, io::pipe()?);
        let (stdin, stdout, stderr) = (pipe(stdin)?, pipe(Some(stdout))?, pipe(Some(stderr))?);
        let streams = [input.as_fd(), output.as_fd(), errors.as_fd()];
        let started = self.launcher.start(&program, job, streams, || matches!(host.next(), Ok(Order::Go)));
        let pid = started.with_context(|| format!("cannot run `{name}`"))?;
        Ok(Child { pid, stdin, outputs: [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] })
    }

    /// Feeds and drains the job until its first process exits, which may be long before its pipes close.
    fn tend(&self, Child { pid, mut stdin, mut outputs }: Child, mut input: &[u8], host: &mut Host) -> Result<Reply> {
        let (mut code, mut graceful, mut signalled) = (None, false, false);
        let is_exposed = !process::getpid().is_init();
        let (mut wires, mut searched) = (HashMap::new(), Instant::now());
        is_exposed.then(|| guard_groups(&mut wires, [pid]));
        loop {
            let any_left = reap(pid, &mut code);
            if let Some(code) = code.filter(|_| !(graceful && any_left)) {
                if any_left {
                    sweep();
                }
                for (stream, pipe) in &mut outputs {
                    while relay(*stream, pipe, host)? {}
                }
                let pristine = self.scratch.as_ref().is_some_and(Scratch::is_pristine);
                return Ok(Reply::Exited { code, signalled, pristine });
            }
            if is_exposed && Duration::try_from(GROUP_POLL).is_ok_and(|period| searched.elapsed() >= period) {
                searched = Instant::now();
                guard_groups(&mut wires, descendants().into_iter().filter_map(|it| process::getpgid(Some(it)).ok()));
            }
            let mut waits =
                vec![PollFd::new(&host.orders, PollFlags::IN), PollFd::new(&self.child_ended, PollFlags::IN)];
            waits.extend(outputs.iter().flat_map(|(_, pipe)| pipe).map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            waits.extend(stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
            if host.received.is_empty() {
                rustix::io::retry_on_intr(|| poll(&mut waits, is_exposed.then_some(&GROUP_POLL)))?;
            }
            if !waits[0].revents().is_empty() || !host.received.is_empty() {
                // A job that has exited has its result, whatever the host has to say by now.
                reap(pid, &mut code);
                if code.is_some() && !signalled {
                    continue;
                }
                (graceful, signalled) = (matches!(host.next()?, Order::Terminate), true);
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

/// Opens the proxy's listener and one for each port of `forwarded`, and hands them to the host. Gives the proxy's port.
fn listen(host: File, forwarded: &[Service]) -> Result<u16> {
    let mut listeners = Vec::new();
    for service in forwarded {
        let Service::Port(port) = *service else { continue };
        listeners.push(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?);
        // Not every kernel has IPv6.
        listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).ok());
    }
    listeners.insert(0, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    descriptors::send(host, 0, &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    Ok(listeners[0].local_addr()?.port())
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
    for pid in descendants() {
        let _ = process::kill_process(pid, signal);
    }
}

/// Keeps a tripwire for each of these process groups, and for no other.
fn guard_groups(wires: &mut HashMap<Pid, Option<Tripwire>>, groups: impl IntoIterator<Item = Pid>) {
    let mut old = std::mem::take(wires);
    for group in groups {
        wires.entry(group).or_insert_with(|| old.remove(&group).unwrap_or_else(|| Tripwire::arm(group).ok()));
    }
}

fn descendants() -> Vec<Pid> {
    let (mut found, mut next) = (children(process::getpid()), 0);
    while let Some(pid) = found.get(next) {
        found.extend(children(*pid));
        next += 1;
    }
    found
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
