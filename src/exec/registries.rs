//! Which hosts are package registries: those that the user's own tools name in their settings, or turn to.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{
    copy::copied_top,
    jail::Jail,
    needs::{Needs, PoolPaths},
    network::{Admission, Gateway, Outbound, Reach},
    relocation::Relocation,
    supervisor::{Ending, Process, Watch},
};
use crate::{
    config::{Credentials, Ecosystem, Home, Settings, SettingsFile, ecosystems, named_registries},
    model::{Bytes, Hash, HostPattern, Millis, now},
    store::{Store, locked},
    workspace::Workspace,
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A registry may move its downloads to another host.
const KEPT_FOR: Millis = 7 * 24 * 60 * 60 * 1000;
/// After a probe that failed, as it does offline.
const RETRY_AFTER: Millis = 60 * 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Learned {
    /// Of the tool and its settings.
    identity: Hash,
    hosts: BTreeSet<HostPattern>,
    until: Millis,
}

pub struct Registries {
    settings: Settings,
    store: Store,
    pools: Vec<PoolPaths>,
    /// The ecosystems whose tokens are granted.
    credentials: Vec<String>,
    /// Those that the project has are asked first.
    likely: Mutex<Vec<&'static str>>,
    named: OnceLock<BTreeSet<HostPattern>>,
    learned: Vec<(&'static Ecosystem, OnceCell<Learned>)>,
}

impl Registries {
    pub fn new(settings: &Settings, workspace: &Workspace, pools: &[PoolPaths], credentials: Vec<String>) -> Self {
        let (learned, (likely, named)) =
            (ecosystems().map(|tool| (tool, OnceCell::new())).collect(), Default::default());
        Self {
            settings: apart_from(workspace, settings),
            store: workspace.store().clone(),
            pools: pools.into(),
            credentials,
            likely,
            named,
            learned,
        }
    }

    pub fn expect(&self, tools: impl IntoIterator<Item = &'static Ecosystem>) {
        *locked(&self.likely) = tools.into_iter().map(|tool| tool.name.as_str()).collect();
    }

    /// Those that are known without asking any tool.
    pub fn named(&self) -> &BTreeSet<HostPattern> {
        self.named.get_or_init(|| ecosystems().flat_map(|tool| named_registries(tool, &self.settings)).collect())
    }

    /// A registry on this machine is reached as a service is.
    pub fn add_local(&self, reach: &mut Reach) {
        reach
            .services
            .extend(reach.registries.then(|| self.named()).into_iter().flatten().flat_map(HostPattern::services));
    }

    /// Asks the tools, if it is none of those that are known.
    pub async fn includes(&self, host: &HostPattern) -> bool {
        let knows = |(tool, learned): &(&'static Ecosystem, OnceCell<Learned>)| {
            (!learned.initialized()).then(|| self.remembered(tool)).flatten().map(|it| learned.set(it));
            learned.get().is_some_and(|it| it.hosts.contains(host))
        };
        if self.named().contains(host) || self.learned.iter().any(knows) {
            return true;
        }
        let likely = locked(&self.likely).clone();
        for is_likely in [true, false] {
            let mut asked = FuturesUnordered::new();
            for (tool, learned) in self.learned.iter().filter(|(tool, _)| likely.contains(&&*tool.name) == is_likely) {
                asked.push(learned.get_or_init(|| self.learn(tool)).boxed());
            }
            while let Some(learned) = asked.next().await {
                if learned.hosts.contains(host) {
                    return true;
                }
            }
        }
        false
    }

    /// None if it is not installed.
    fn identity(&self, tool: &'static Ecosystem) -> Option<Hash> {
        let program = self.settings.environment.find_program(&tool.program.as_str().into())?;
        let files: Vec<_> =
            SettingsFile::all_of(tool, &Home::new(&self.settings)).iter().map(SettingsFile::without_secrets).collect();
        let variables = self.settings.job_environment().only(&tool.variables);
        Some(Hash::of(
            &serde_json::to_vec(&(Bytes::from_os(program), files, variables, self.credentials.contains(&tool.name)))
                .ok()?,
        ))
    }

    fn remembered(&self, tool: &'static Ecosystem) -> Option<Learned> {
        let learned: Learned = self.store.shared(&key(tool)).ok()?;
        (now() < learned.until && Some(learned.identity) == self.identity(tool)).then_some(learned)
    }

    async fn learn(&self, tool: &'static Ecosystem) -> Learned {
        let Some((identity, line)) = self.identity(tool).zip(tool.probe.as_ref()) else { return Learned::default() };
        if let Some(learned) = self.remembered(tool) {
            return learned;
        }
        let hosts = Arc::default();
        let kept_for = if self.probe(tool, line, &hosts).await.unwrap_or(false) { KEPT_FOR } else { RETRY_AFTER };
        let learned = Learned { identity, hosts: std::mem::take(&mut locked(&hosts)), until: now() + kept_for };
        let _ = self.store.update_shared(&key(tool), |stored: &mut Learned| stored.clone_from(&learned));
        learned
    }

    /// Nothing of any workspace has a say in it, so it may go where it likes. Says whether it succeeded.
    async fn probe(
        &self,
        tool: &'static Ecosystem,
        line: &str,
        hosts: &Arc<Mutex<BTreeSet<HostPattern>>>,
    ) -> Result<bool> {
        let credentials = Vec::from_iter(self.credentials.iter().find(|name| **name == tool.name).cloned());
        let mut needs =
            Needs { reach: Reach { registries: true, ..Reach::default() }, credentials, ..Needs::default() };
        self.add_local(&mut needs.reach);
        let (mut jail, hosts) = (Jail::open(&self.settings, &self.store, &self.pools, &needs).await?, hosts.clone());
        let note = move |host, _| {
            locked(&hosts).insert(host);
            async { Admission::Granted }.boxed()
        };
        let (outbound, is_shared) = (Outbound::new(&self.settings.environment).into(), !jail.refusals().is_empty());
        let Some(gateway) = Gateway::open(jail.keeper().take_listeners(), is_shared, outbound, note)? else {
            return Ok(false);
        };
        let mut env = self.settings.job_environment();
        env.merge(if needs.credentials.is_empty() {
            Default::default()
        } else {
            Credentials::of(tool, &self.settings).variables
        });
        jail.move_in(&mut env);
        gateway.announce(&mut env);
        let argv = ["/bin/sh", "-ec", &format!("mkdir probe; cd probe\n{line}")].map(Bytes::from).into();
        let (job, never) =
            (Process { argv, env, cwd: Bytes::from_os(jail.cwd()), ..Process::default() }, CancellationToken::new());
        let watch = Watch { timeout: TIMEOUT, idle: None, cancel: &never, hurry: &never };
        let listen = |_, piece: &[u8]| {
            tracing::debug!(tool.name, "{}", String::from_utf8_lossy(piece));
            Ok(ControlFlow::Continue(()))
        };
        Ok(matches!(jail.keeper().run(job, async { Ok(()) }, watch, listen).await?, Ending::Exited { code: 0, .. }))
    }
}

/// Without the programs and the variables that lead into the workspace's repository.
fn apart_from(workspace: &Workspace, settings: &Settings) -> Settings {
    let (top, mut settings) = (copied_top(workspace), settings.clone());
    let is_apart = |dir: &PathBuf| {
        dir.is_absolute() && !dir.starts_with(&top) && !dir.canonicalize().is_ok_and(|it| it.starts_with(&top))
    };
    let path =
        std::env::join_paths(settings.environment.search_path().into_iter().filter(is_apart)).unwrap_or_default();
    let names_it = Relocation::new(&top, &top);
    settings.environment.0.retain(|_, value| names_it.replace(&value.0).is_none());
    settings.environment.set("PATH", path);
    settings
}

fn key(tool: &Ecosystem) -> String {
    format!("registries/{}", tool.name)
}
