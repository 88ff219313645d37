//! Asks a pool's CLI about itself, in a way that changes nothing.

use std::{
    collections::BTreeMap, fs::File, io::Write, ops::ControlFlow, os::unix::fs::MetadataExt, path::Path, time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Pool, Router};
use crate::{
    agent::{Inventory, Probe, ProbeOutput},
    exec::{Ending, Jail, Needs, Process, Stream, Watch},
    model::{Bytes, Hash, Millis, excerpt, now},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_OUTPUT: usize = 64 << 20;
/// When writing, an argument of this name is replaced by a file that holds the input.
pub const INPUT: &str = "swarm-input.json";
/// A JavaScript program may exit before a pipe has taken all that it printed.
const THROUGH_A_FILE: [&str; 4] = ["/bin/sh", "-c", r#""$@" > printed && command -p cat printed"#, "sh"];
/// Sign-ins and models change without the program changing.
const KEPT_FOR: Millis = 6 * 60 * 60 * 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub inventory: Inventory,
    /// Why the probes told nothing.
    pub fault: Option<String>,
    identity: Hash,
    pub probed: Millis,
}

pub async fn findings(router: &Router, pool: &Pool, afresh: bool) -> Result<Findings> {
    let Some(program) = pool.program.as_ref().filter(|_| !pool.connector.facts().probes.is_empty()) else {
        return Ok(Findings::default());
    };
    let (key, identity) = (format!("findings/{}", pool.name), identity(pool, program)?);
    let cached: Findings = router.store.shared(&key)?;
    if !afresh && cached.identity == identity && (0..KEPT_FOR).contains(&(now() - cached.probed)) {
        return Ok(cached);
    }
    let mut found = Findings { identity, probed: now(), ..Findings::default() };
    match inspect(router, pool).await {
        Ok(inventory) => found.inventory = inventory,
        Err(error) => found.fault = Some(excerpt(&format!("{error:#}"), 300)),
    }
    // What a person is about to put right is asked again, as is whether a login has come to replace a key.
    let Inventory { version, login, signed_in, .. } = &found.inventory;
    let lasting = version.is_some() && *signed_in != Some(false) && (*login || !pool.has_stray_keys());
    let kept = if lasting { found.clone() } else { Findings::default() };
    router.store.update_shared(&key, |stored| *stored = kept)?;
    Ok(found)
}

/// Changes with the program's file, the connector or the pool's variables.
fn identity(pool: &Pool, program: &Path) -> Result<Hash> {
    let (file, facts) = (fs_err::metadata(program)?, pool.connector.facts());
    let parts =
        (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec(), facts.identity, pool.environment(false));
    Ok(Hash::of(&serde_json::to_vec(&parts)?))
}

async fn inspect(router: &Router, pool: &Pool) -> Result<Inventory> {
    let probes = pool.connector.facts().probes.iter().map(|(name, probe)| async move {
        anyhow::Ok((name.clone(), run_program(router, pool, probe, Purpose::Probe).await?))
    });
    let outputs: BTreeMap<_, _> = futures_util::future::try_join_all(probes).await?.into_iter().collect();
    let inventory = pool.connector.inspect(&outputs, &pool.environment(false))?;
    if let Some(failed) = outputs.values().find(|output| output.code != 0).filter(|_| inventory.version.is_none()) {
        bail!("a probe exited with code {}: {}", failed.code, failed.stderr);
    }
    Ok(inventory)
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Whatever it writes is discarded.
    Probe,
    /// Of the pool's real state, which a CLI may need to lock. Its stdout goes to this file, however long it is.
    Read(&'a File),
    /// As from this folder, which it sees read-only and without what it would run code from, with these variables.
    Write(&'a Path, &'a BTreeMap<String, String>),
}

/// Runs a pool's program with no network and no key.
pub async fn run_program(router: &Router, pool: &Pool, probe: &Probe, purpose: Purpose<'_>) -> Result<ProbeOutput> {
    let program = pool.program.as_ref().with_context(|| format!("the CLI of `{}` is not on PATH", pool.name))?;
    let (mut settings, mut folder, mut variables) = (router.settings.clone(), None, BTreeMap::new());
    if let Purpose::Write(cwd, wanted) = purpose {
        let hides = &pool.connector.facts().hides;
        let hidden = cwd.ancestors().flat_map(|above| hides.iter().map(|name| above.join(name)));
        // The program itself may be installed in one.
        let hidden = hidden.filter(|path| !program.starts_with(path));
        settings.config.views.hide.extend(hidden.map(|path| path.display().to_string()));
        (folder, variables) = (Some(cwd.to_owned()), wanted.clone());
    }
    let mut paths = pool.paths.clone();
    paths.read_only.extend(folder.clone());
    let leaves_state = matches!(purpose, Purpose::Probe);
    let needs = Needs { program: Some(program.into()), pool: paths, leaves_state, ..Needs::default() };
    let mut jail = Jail::open(&settings, &router.store, &router.state, &needs).await?;
    let mut env = settings.job_environment();
    env.merge(pool.environment(true));
    variables.iter().for_each(|(name, value)| env.set(name, value));
    env.set("TMPDIR", jail.cwd());
    if !pool.paths.writable.iter().any(|state| state.exists()) {
        // It has never run, so it has no login to find, and would fail to create its state.
        env.0.retain(|name, value| {
            !name.starts_with("XDG_") && !pool.paths.writable.iter().any(|state| state == value.as_path())
        });
        env.set("HOME", jail.cwd());
    }
    env.set("XDG_CACHE_HOME", jail.cwd().join("cache"));
    let wrapper = THROUGH_A_FILE.into_iter().filter(|_| matches!(purpose, Purpose::Read(_))).map(Bytes::from);
    let argv = wrapper.chain([Bytes::from_os(program)]).chain(probe.args.iter().cloned()).collect();
    let cwd = folder.unwrap_or_else(|| jail.cwd());
    env.set("PWD", &cwd);
    let mut job = Process { argv, env, cwd: Bytes::from_os(cwd), stdin: probe.stdin.clone(), ..Process::default() };
    if let Purpose::Write(..) = purpose {
        let input = Bytes::from_os(jail.cwd().join(INPUT));
        job.argv.iter_mut().filter(|word| word.0 == INPUT.as_bytes()).for_each(|word| word.clone_from(&input));
        job.files.push((input, std::mem::take(&mut job.stdin)));
    }
    let (never, mut streams) = (CancellationToken::new(), [Vec::new(), Vec::new()]);
    let watch = Watch { timeout: TIMEOUT, idle: None, cancel: &never, hurry: &never };
    let ending = jail.keeper().run(job, async { Ok(()) }, watch, |stream, piece| {
        if let (Purpose::Read(mut file), Stream::Stdout) = (purpose, stream) {
            file.write_all(piece)?;
            return Ok(ControlFlow::Continue(()));
        }
        let kept = &mut streams[stream as usize];
        kept.extend_from_slice(&piece[..piece.len().min(LONGEST_OUTPUT + 1 - kept.len())]);
        Ok(if kept.len() <= LONGEST_OUTPUT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    });
    match ending.await? {
        Ending::NotStarted(why) => bail!(why),
        _ if streams.iter().any(|kept| kept.len() > LONGEST_OUTPUT) => {
            bail!("a probe printed more than {} MiB", LONGEST_OUTPUT >> 20)
        }
        Ending::Exited { stopped: Some(_), .. } => bail!("a probe did not end within {} seconds", TIMEOUT.as_secs()),
        Ending::Exited { code, .. } => {
            let [stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            Ok(ProbeOutput { code, stdout, stderr })
        }
    }
}
