//! What a job may see and write outside the workspace.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use super::{
    needs::{CacheUse, Needs, PRIVATE, PoolPaths},
    supervisor::Rule,
};
use crate::{
    config::{Home, Settings, SettingsFile, ecosystems, listed},
    model::{Bytes, Service},
    workspace::Repository,
};

const CREDENTIALS: &str = include_str!("../../lua/lists/credentials.txt");
const CACHES: &str = include_str!("../../lua/lists/caches.txt");
pub const TOOL_HOMES: &str = include_str!("../../lua/lists/tool-homes.txt");

pub struct Exposure {
    home: Home,
    workspace: PathBuf,
    /// They are looked up for each job, since a person may sign in to something during a run.
    secret: Vec<PathBuf>,
    /// The hidden paths that lie inside the workspace, from its root. A mount hides them only in an overlay view.
    hidden_inside: Vec<PathBuf>,
    fixed: BTreeSet<(PathBuf, Rule)>,
    /// None is inside another. Those of a tool that is installed may be missing yet.
    caches: Vec<PathBuf>,
    pool_state: BTreeSet<PathBuf>,
}

/// What one job is shown.
pub struct Exposed {
    pub rules: BTreeSet<(PathBuf, Rule)>,
    /// By its real path, each file of settings that it may not see whole.
    pub settings: BTreeMap<PathBuf, Redacted>,
}

pub struct Redacted {
    pub usual: &'static str,
    pub text: String,
    pub had_secrets: bool,
    /// In an overlay view. A token could be added to any while a job runs, but one that is the workspace's or the
    /// machine's is left as it is until it has one.
    pub is_covered: bool,
    /// In a copy view, where that goes too for one that its tool would look for above the copy.
    pub is_closed: bool,
}

fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    // Most of the paths are absent, which one call can tell; resolving takes one for each folder.
    path.as_ref().exists().then(|| path.as_ref().canonicalize().ok())?
}

/// Also for a path that is missing.
fn resolved(path: PathBuf) -> Option<PathBuf> {
    path.ancestors().find_map(|above| Some(real(above)?.iter().chain(path.strip_prefix(above).ok()?).collect()))
}

/// What to show again of a private folder, for a job that needs `path`.
fn exposure(path: &Path) -> Option<(PathBuf, Rule)> {
    let private = PRIVATE.iter().find(|private| path.starts_with(private))?;
    let top = Path::new(private).join(path.strip_prefix(private).ok()?.iter().next()?);
    // What is beside a path in `/run` is other programs' sockets; in `/tmp` it is the rest of a project or a tool.
    Some((if *private == "/run" { path.into() } else { top }, Rule::ReadOnly))
}

impl Exposure {
    pub fn new<'a>(settings: &Settings, workspace: &Path, pools: impl IntoIterator<Item = &'a PoolPaths>) -> Self {
        let (Settings { environment, dirs, config }, home) = (settings, Home::new(settings));
        let variable = |name: &str| environment.get(name).map(|value| value.as_path().to_owned());
        let configured = |paths: &[String]| paths.iter().map(|path| dirs.expand(path)).collect::<Vec<_>>();
        let outside = |path: &PathBuf| !path.starts_with(workspace);

        let others = listed(CACHES).map(|name| home.place(name)).chain(configured(&config.views.caches));
        let mut caches: BTreeSet<_> = others.filter_map(real).chain(resolved(home.place(".cache"))).collect();
        caches.extend(home.caches().filter_map(|usual| resolved(home.place(usual))));
        caches.extend(ecosystems().flat_map(|tool| &tool.locks).filter_map(|usual| real(home.place(usual))));
        let is_outermost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| caches.contains(above));
        let caches = caches.iter().filter(is_outermost).filter(|path| outside(path)).cloned().collect();
        let mut fixed: BTreeSet<_> = PRIVATE.iter().filter_map(real).map(|path| (path, Rule::Private)).collect();
        let tool_homes = listed(TOOL_HOMES).filter_map(|name| real(home.place(name))).filter(outside);
        fixed.extend(tool_homes.map(|path| (path, Rule::Throwaway)));

        let mut needed = vec![workspace.to_owned(), dirs.home.clone()];
        needed.extend(Repository::holding(workspace).map(|repository| repository.common_dir().into()));
        needed.extend(home.moved().map(|usual| home.place(usual)).chain(variable("VIRTUAL_ENV")));
        needed.extend(environment.search_path().into_iter().chain(real("/etc/resolv.conf")));
        fixed.extend(needed.iter().filter_map(|path| exposure(path)).filter(|(path, _)| outside(path)));

        let mut secret = configured(&config.views.hide);
        secret.extend(listed(CREDENTIALS).flat_map(|name| [home.place(name), dirs.home.join(name)]));
        secret.extend(sockets().into_iter().filter(outside));
        secret.extend([dirs.state.clone(), dirs.config.clone()].into_iter().chain(variable("XDG_RUNTIME_DIR")));
        // A tool does not read these while a variable sends it elsewhere.
        let usual =
            ecosystems().flat_map(|tool| &tool.settings).filter(|it| !it.secrets.is_empty()).flat_map(|it| &it.files);
        secret.extend(usual.filter(|name| home.place(name) != dirs.home.join(name)).map(|name| dirs.home.join(name)));
        secret.dedup();

        let pool_state = pools.into_iter().flat_map(PoolPaths::all).cloned().collect();
        let (workspace, hidden_inside) = (workspace.to_owned(), Vec::new());
        let mut exposure = Self { home, workspace, secret, hidden_inside, fixed, caches, pool_state };
        let settings = exposure.settings(&[]).into_iter().filter(|(_, it)| it.had_secrets).map(|(path, _)| path);
        let inside = |path: PathBuf| Some(path.strip_prefix(&exposure.workspace).ok()?.into());
        exposure.hidden_inside = exposure.hidden().chain(settings).filter_map(inside).collect();
        exposure
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn hidden_inside(&self) -> &[PathBuf] {
        &self.hidden_inside
    }

    /// The folders among the caches.
    pub fn caches(&self) -> impl Iterator<Item = &PathBuf> {
        self.caches.iter().filter(|path| !path.is_file())
    }

    fn hidden(&self) -> impl Iterator<Item = PathBuf> {
        self.secret.iter().filter_map(real).filter(|path| *path != self.workspace && path != self.home.dir())
    }

    /// But for those of the ecosystems that are named.
    fn settings(&self, credentials: &[String]) -> BTreeMap<PathBuf, Redacted> {
        let (mut redacted, mut whole) = (BTreeMap::new(), Vec::new());
        for tool in ecosystems() {
            for file in SettingsFile::all_of(tool, &self.home) {
                let Some(path) = real(&file.place) else { continue };
                whole.extend(credentials.contains(&tool.name).then(|| path.clone()));
                let is_users = !path.starts_with(&self.workspace) && Path::new(file.usual).is_relative();
                redacted.entry(path).or_insert_with(|| {
                    let text = file.without_secrets();
                    let had_secrets = text != file.text();
                    let (is_covered, is_closed) =
                        (had_secrets || is_users, had_secrets || is_users && !file.is_read_from_above());
                    Redacted { usual: file.usual, text, had_secrets, is_covered, is_closed }
                });
            }
        }
        redacted.retain(|path, _| !whole.contains(path));
        redacted
    }

    pub fn exposed(&self, needs: &Needs) -> Exposed {
        let mut rules = self.fixed.clone();
        rules.extend(self.hidden().map(|path| (path, Rule::Hidden)));
        for cache in &self.caches {
            let covered = || rules.iter().any(|(path, rule)| *rule == Rule::Throwaway && cache.starts_with(path));
            if needs.caches == CacheUse::Users && cache.exists() {
                rules.insert((cache.clone(), Rule::Writable));
            } else if !covered() {
                rules.insert((cache.clone(), if cache.exists() { Rule::Throwaway } else { Rule::Private }));
            }
        }
        if let Some(program) = &needs.program {
            rules.extend(exposure(program).into_iter().chain(real(program).as_deref().and_then(exposure)));
        }
        let own: Vec<PathBuf> = needs.pool.all().filter_map(real).collect();
        // Looked up each time, since a pool's first call creates its folder.
        let others = self.pool_state.iter().filter_map(real).filter(|path| !own.contains(path));
        rules.extend(others.map(|path| (path, Rule::Hidden)));
        let state = if needs.leaves_state { Rule::Throwaway } else { Rule::Writable };
        rules.extend(needs.pool.writable.iter().filter_map(real).map(|path| (path, state)));
        rules.extend(needs.pool.read_only.iter().filter_map(real).map(|path| (path, Rule::ReadOnly)));
        for service in &needs.reach.services {
            let Service::Socket(path) = service else { continue };
            let Some(socket) = real(path.as_path()).filter(|path| is_socket(path)) else { continue };
            rules.remove(&(socket.clone(), Rule::Hidden));
            // The name that was granted may go through a link that the job cannot see.
            let named = path.as_path().parent().and_then(real).zip(path.as_path().file_name());
            let named = named.map(|(folder, name)| folder.join(name)).filter(|path| exposure(path).is_some());
            rules.extend(named.into_iter().chain([socket]).map(|path| (path, Rule::Writable)));
        }
        // What the user has hidden stays so.
        let mut settings = self.settings(&needs.credentials);
        settings.retain(|path, _| !path.ancestors().any(|it| rules.contains(&(it.into(), Rule::Hidden))));
        Exposed { rules, settings }
    }

    /// The rules of a mount namespace, in which `overlaid` are mounted too.
    pub fn for_mounts(&self, exposed: &Exposed, overlaid: &[&Path]) -> Vec<(Bytes, Rule)> {
        let mut rules = exposed.rules.clone();
        rules.extend(self.substitutes(exposed).iter().map(|(path, _)| (path.as_path().into(), Rule::Hidden)));
        rules.retain(|(path, rule)| *rule == Rule::Hidden || !overlaid.contains(&path.as_path()));
        let files = rules.iter().filter(|(path, rule)| *rule == Rule::Hidden && path.is_file()).map(|it| &*it.0);
        // A missing folder needs a place to be mounted on.
        let missing = overlaid.iter().copied().filter(|path| !path.exists());
        let folders = files.chain(missing).filter_map(|path| path.ancestors().skip(1).find(|above| above.exists()));
        let is_plain = |folder: &PathBuf| {
            let deepest = rules.iter().rfind(|(path, _)| folder.starts_with(path));
            let is_overlaid = overlaid.iter().any(|path| folder.starts_with(path));
            folder.parent().is_some() && !is_overlaid && deepest.is_none_or(|(_, rule)| *rule == Rule::ReadOnly)
        };
        let frozen: Vec<_> = folders.map(Path::to_owned).chain(real(self.home.dir())).filter(is_plain).collect();
        rules.extend(frozen.into_iter().map(|folder| (folder, Rule::Frozen)));
        rules.into_iter().map(|(path, rule)| (Bytes::from_os(path), rule)).collect()
    }

    /// The settings that are mounted over, and with what.
    pub fn substitutes(&self, exposed: &Exposed) -> Vec<(Bytes, Bytes)> {
        let covered = exposed.settings.iter().filter(|(_, it)| it.is_covered);
        covered.map(|(path, it)| (Bytes::from_os(path), it.text.as_str().into())).collect()
    }

    /// Landlock grants what is there when a job begins, so one closed name keeps every later file of a folder out.
    pub fn for_landlock(&self, Exposed { rules, settings }: &Exposed) -> Vec<(PathBuf, Rule)> {
        let secret = settings.iter().filter(|(_, it)| it.is_closed).map(|(path, _)| path.clone());
        let files =
            ecosystems().flat_map(|it| &it.settings).filter(|it| !it.secrets.is_empty()).flat_map(|it| &it.files);
        let folders: BTreeSet<_> = files
            .filter(|it| !it.starts_with('/'))
            .filter_map(|it| Some(self.home.place(it).parent()?.to_owned()))
            .collect();
        let hidden = secret.chain(folders.iter().filter_map(real).map(|folder| folder.join(".swarm-none")));
        let present = rules.iter().filter(|(path, rule)| *rule != Rule::Private || path.exists());
        present.cloned().chain(hidden.map(|path| (path, Rule::Hidden))).collect()
    }
}

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.file_type().is_socket())
}

/// A socket can be connected to even on a read-only mount.
fn sockets() -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path_in = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")? + 1;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let paths = table.split(|byte| *byte == b'\n').filter_map(path_in).filter(|path| !path.starts_with("/run"));
    paths.filter(|path| is_socket(path)).collect()
}
