//! The one small process that all keepers are forked from, so that none has to load the program or copy the host.

use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter, Write},
    os::{
        fd::{AsFd, FromRawFd, OwnedFd, RawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{SigHandler, SigSet, Signal, signal},
    unistd::{ForkResult, fork},
};

use super::{
    descriptors, keeper,
    protocol::{Reply, encode},
};

/// The `argv[0]` that makes the program a fork server.
const NAME: &str = "swarm-keeper";

/// Whether this program looks for `NAME` when it starts.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);
static SERVER: Mutex<Option<UnixStream>> = Mutex::new(None);

/// The host's ends of a keeper's pipes. On a socket, each read would also wake the other side.
pub struct Line {
    pub orders: PipeWriter,
    pub replies: PipeReader,
    /// Brings the listeners that the keeper opens for its job.
    pub listeners: UnixStream,
}

/// With `offline`, the keeper enters namespaces without a network while it waits for its first order.
pub fn new_keeper(offline: bool) -> Result<Line> {
    let ((their_orders, orders), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
    let (listeners, their_listeners) = UnixStream::pair()?;
    let ends = [their_orders.as_fd(), their_replies.as_fd(), their_listeners.as_fd()];
    let ask = |server: &UnixStream| descriptors::send(server, offline.into(), &ends);
    let mut server = SERVER.lock().unwrap_or_else(PoisonError::into_inner);
    if server.as_ref().is_none_or(|server| ask(server).is_err()) {
        ask(server.insert(start_program()?))?;
    }
    Ok(Line { orders, replies, listeners })
}

fn start_program() -> Result<UnixStream> {
    ensure!(CAN_SERVE.load(Relaxed), "a program that embeds swarm must call `swarm::init()` first");
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    // Its own process group keeps a terminal's Ctrl-C from it while it starts.
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    Ok(ours)
}

/// Does not return in a process that was started as a fork server.
pub fn serve_if_fork_server() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        exit_after(serve());
    }
    CAN_SERVE.store(true, Relaxed);
}

/// A host that has read nothing and started no thread yet need not load its program a second time.
pub fn fork_from_host() -> Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    if fork_alone()?.is_child() {
        exit_after(leave_host(&theirs).and_then(|()| serve()));
    }
    *SERVER.lock().unwrap_or_else(PoisonError::into_inner) = Some(ours);
    Ok(())
}

pub fn fork_alone() -> Result<ForkResult> {
    ensure!(fs_err::read_dir("/proc/self/task")?.count() == 1, "a process with several threads cannot fork");
    // SAFETY: there is one thread, so the child inherits no lock that another holds.
    unsafe { fork() }.context("cannot start a process")
}

/// Every open descriptor but the standard three.
///
/// # Safety
/// Nothing else may use or close them from now on.
pub unsafe fn take_descriptors() -> Result<Vec<OwnedFd>> {
    let names = fs_err::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let listed: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    // SAFETY: asking for flags changes nothing. It leaves out the descriptor of the listing, which is closed by now.
    let open = listed.into_iter().filter(|number| *number > 2 && unsafe { libc::fcntl(*number, libc::F_GETFD) } >= 0);
    // SAFETY: each is open, and the caller says that it has no other owner.
    Ok(open.map(|number| unsafe { OwnedFd::from_raw_fd(number) }).collect())
}

/// Jobs can read their keeper's command line, so the host's arguments are erased, and its environment with them.
fn leave_host(socket: &UnixStream) -> Result<()> {
    let nothing = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(socket)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(&nothing)?;
    // The 48th to 51st fields of `proc_pid_stat(5)`. The second is a name, which may hold spaces.
    let stat = fs_err::read("/proc/self/stat")?;
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default())?.split_whitespace();
    let bounds = fields.skip(45).take(4).map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    for (&[start, end], text) in bounds.as_chunks().0.iter().zip([NAME, ""]) {
        ensure!(0 < start && start <= end, "the kernel does not say where they are");
        // SAFETY: the kernel put these strings on this process's stack, and nothing refers to them at present.
        let strings =
            unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start), end - start) };
        strings.fill(0);
        strings.iter_mut().take((end - start).saturating_sub(1)).zip(text.bytes()).for_each(|(old, new)| *old = new);
    }
    Ok(())
}

/// Returns when the host has gone.
fn serve() -> Result<()> {
    rustix::process::setsid().ok();
    // `pkill swarm` must leave the keepers to end their jobs.
    rustix::thread::set_name(c"keeper")?;
    // What the host inherited would reach past a job's confinement.
    // SAFETY: nothing that is open is used again.
    drop(unsafe { take_descriptors() }?);
    // SAFETY: this disposition runs none of our code. It has the kernel collect ended keepers.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    SigSet::from(Signal::SIGCHLD).thread_set_mask()?;
    loop {
        let Some((offline, ends)) = descriptors::receive(io::stdin())? else { return Ok(()) };
        let Ok([orders, mut replies, listeners]) = <[OwnedFd; 3]>::try_from(ends).map(|ends| ends.map(File::from))
        else {
            continue;
        };
        // SAFETY: a fork server has one thread.
        match unsafe { fork() } {
            Ok(ForkResult::Child) => exit_after(keeper::serve(orders, replies, listeners, offline == 1)),
            Ok(ForkResult::Parent { .. }) => {}
            Err(error) => {
                let why = format!("cannot start a keeper process: {}", io::Error::from(error));
                let _ = replies.write_all(&encode(&Reply::Fault(why))?);
            }
        }
    }
}

/// There is nobody to tell of an error: the host sees its pipes close.
fn exit_after(result: Result<()>) -> ! {
    // SAFETY: it only ends the process, without the host's exit handlers.
    unsafe { libc::_exit(result.is_err().into()) }
}
