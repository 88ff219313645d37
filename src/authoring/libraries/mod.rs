//! Starting a project, and fetching and pinning its libraries. A change that fails leaves both files as they were.

mod fetch;
mod init;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use fetch::Fetcher;
pub use init::{Initialised, init};

pub use crate::lua::library::Authority;
use crate::{
    config::Settings,
    lua::library::{Library, Origin, Project, check_name, lock_folder},
    model::{Hash, suggest},
};

/// Is told how a library's authority would change, and fails unless a person agrees.
pub type Consent<'a> = &'a dyn Fn(&str) -> Result<()>;

#[derive(Serialize)]
pub struct Installed {
    pub name: String,
    pub url: String,
    pub rev: Option<String>,
    pub commit: Option<String>,
    pub hash: Option<Hash>,
    pub allow: Option<Authority>,
    /// By the names that run them.
    pub workflows: Vec<String>,
    /// Why it cannot be used.
    pub problem: Option<String>,
}

pub fn list(root: &Path) -> Result<Vec<Installed>> {
    let project = Project::read(root)?;
    let installed = |(name, Origin { url, rev }): (String, Origin)| {
        let (pin, library) = (project.pin(&name).ok().flatten(), Library::pinned(&project, &name, name.clone()));
        let workflows = library.iter().flatten().flat_map(Library::workflows);
        let workflows = workflows.map(|workflow| format!("{name}/{workflow}")).collect();
        let (hash, allow) = pin.map(|pin| (pin.hash, pin.allow.clone())).unzip();
        let (commit, problem) = (pin.and_then(|pin| pin.commit.clone()), library.err().map(|it| format!("{it:#}")));
        Installed { name, url, rev, commit, hash, allow, workflows, problem }
    };
    Ok(project.manifest.libraries.clone().into_iter().map(installed).collect())
}

fn change(root: &Path, edit: impl FnOnce(&mut Project) -> Result<()>) -> Result<()> {
    let _lock = lock_folder(root)?;
    let mut project = Project::read(root)?;
    edit(&mut project)?;
    project.pins.retain(|name, _| project.manifest.libraries.contains_key(name));
    project.write(root)
}

fn origin<'a>(project: &'a mut Project, name: &str) -> Result<&'a mut Origin> {
    let advice = suggest(name, project.manifest.libraries.keys());
    project.manifest.libraries.get_mut(name).with_context(|| format!("there is no library `{name}`; {advice}"))
}

fn pin_latest(settings: &Settings, root: &Path, project: &mut Project, name: &str, consent: Consent) -> Result<()> {
    let pin = Fetcher(settings).latest(origin(project, name)?, Some(root));
    let pin = pin.with_context(|| format!("cannot fetch the library `{name}`"))?;
    if let Some(old) = project.pins.get(name).filter(|old| old.allow != pin.allow) {
        let fields = old.allow.fields().into_iter().zip(pin.allow.fields()).filter(|(old, new)| old != new);
        let lines: String = fields.map(|((field, old), (_, new))| format!("\n  {field}: {old} -> {new}")).collect();
        consent(&format!("the library `{name}` changes what its workflows may do:{lines}"))?;
    }
    project.pins.insert(name.into(), pin);
    Ok(())
}

pub fn add(settings: &Settings, root: &Path, name: &str, url: &str, rev: Option<&str>) -> Result<()> {
    check_name(name)?;
    change(root, |project| {
        let earlier =
            project.manifest.libraries.insert(name.into(), Origin { url: url.into(), rev: rev.map(Into::into) });
        ensure!(earlier.is_none(), "there is a library `{name}` already; update it, or remove it first");
        pin_latest(settings, root, project, name, &|_| Ok(()))
    })
}

/// Moves one library, or all, to what its revision is now.
pub fn update(settings: &Settings, root: &Path, name: Option<&str>, rev: Option<&str>, consent: Consent) -> Result<()> {
    change(root, |project| {
        if let Some((name, rev)) = name.zip(rev) {
            origin(project, name)?.rev = Some(rev.into());
        }
        let names = name.map_or_else(|| project.manifest.libraries.keys().cloned().collect(), |name| vec![name.into()]);
        names.iter().try_for_each(|name: &String| pin_latest(settings, root, project, name, consent))
    })
}

/// The copy stays, since other projects and stopped runs may use it.
pub fn remove(root: &Path, name: &str) -> Result<()> {
    change(root, |project| {
        origin(project, name)?;
        project.manifest.libraries.remove(name);
        Ok(())
    })
}

/// Fetches what the lock pins, and pins what only the manifest names.
pub fn sync(settings: &Settings, root: &Path, consent: Consent) -> Result<()> {
    change(root, |project| {
        for name in project.manifest.libraries.clone().keys() {
            let Ok(Some(pin)) = project.pin(name) else {
                pin_latest(settings, root, project, name, consent)?;
                continue;
            };
            let fetched = Fetcher(settings).pinned(pin, Some(root), &mut Vec::new());
            fetched.with_context(|| format!("cannot fetch the library `{name}`"))?;
            Library::pinned(project, name, name.clone())?;
        }
        Ok(())
    })
}
