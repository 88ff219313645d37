//! A home folder for a job that can have nothing mounted on the user's: links to the user's entries, but for its own
//! caches and settings.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::exposure::{Exposed, TOOL_HOMES};
use crate::{
    config::{Environment, Home, TABLE, ecosystems, home_variables, listed},
    workspace::{entries, remove_tree},
};

enum Entry {
    Link(PathBuf),
    Text(String),
}

/// What differs from the user's, by its path from the home folder.
pub struct StandIn(BTreeMap<PathBuf, Entry>);

impl StandIn {
    pub fn new(home: &Home, exposed: &Exposed) -> Self {
        let mut own: BTreeMap<_, _> =
            home.moved().map(|usual| (usual.into(), Entry::Link(home.place(usual)))).collect();
        let secret = exposed.settings.values().filter(|it| it.is_closed && Path::new(it.usual).is_relative());
        own.extend(secret.map(|it| (it.usual.into(), Entry::Text(it.text.clone()))));
        Self(own)
    }

    /// Leads each cache into `store`, unless it `is_users`.
    pub fn own_caches(&mut self, home: &Home, store: &Path, is_users: &dyn Fn(&str) -> bool) -> Result<()> {
        let all: BTreeSet<_> = home.caches().chain([".cache"]).collect();
        let is_outermost =
            |cache: &&&str| !all.iter().any(|other| other != *cache && Path::new(cache).starts_with(other));
        let own: Vec<_> = all.iter().filter(is_outermost).filter(|cache| !is_users(cache)).collect();
        for cache in &own {
            make_inside(store, Path::new(cache))?;
            self.0.retain(|usual, _| !usual.starts_with(cache));
            self.0.insert(cache.into(), Entry::Link(store.join(cache)));
        }
        let has_own = |caches: &[String]| caches.iter().any(|cache| own.contains(&&cache.as_str()));
        for lock in ecosystems().filter(|tool| has_own(&tool.caches)).flat_map(|tool| &tool.locks) {
            self.0.insert(lock.into(), Entry::Link(store.join(lock)));
        }
        let installed = TABLE.installed.iter().map(|name| Path::new(".cache").join(name));
        for usual in installed.filter(|usual| own.contains(&&".cache") && home.place(usual).exists()) {
            make_inside(store, usual.parent().unwrap_or(&usual))?;
            let _ = std::os::unix::fs::symlink(home.place(&usual), store.join(&usual));
        }
        Ok(())
    }

    /// The variables that can go on naming the user's downloads. Build tools record that path, and rebuild for another.
    pub fn users_homes(&self, home: &Home) -> Environment {
        let mut variables = Environment::default();
        for (tool, (name, usual)) in ecosystems().flat_map(|tool| tool.homes.iter().map(move |it| (tool, it))) {
            let differs = |(path, entry): (&PathBuf, &Entry)| match entry {
                _ if !path.starts_with(usual) && !Path::new(usual).starts_with(path) => false,
                Entry::Link(target) => *target != home.place(path),
                Entry::Text(text) => !text.is_empty(),
            };
            if tool.downloads.iter().any(|it| Path::new(it).starts_with(usual)) && !self.0.iter().any(differs) {
                variables.set(name, home.place(usual));
            }
        }
        variables
    }

    /// Gives the folders in it that a job may write.
    pub fn build(&self, home: &Home, dir: &Path) -> Result<Vec<PathBuf>> {
        remove_tree(dir);
        self.fill(home, dir, Path::new(""))?;
        Ok(listed(TOOL_HOMES).map(|name| dir.join(name)).filter(|it| !it.is_symlink() && it.is_dir()).collect())
    }

    fn fill(&self, home: &Home, dir: &Path, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(dir.join(folder))?;
        let (real, own) =
            (home.place(folder), self.0.keys().filter_map(|it| it.strip_prefix(folder).ok()?.iter().next()));
        let users = entries(&real).unwrap_or_default().into_iter().map(|entry| entry.file_name());
        for name in users.chain(own.map(Into::into)).collect::<BTreeSet<_>>() {
            let (usual, place) = (folder.join(&name), dir.join(folder).join(&name));
            match self.0.get(&usual) {
                _ if self.0.keys().any(|it| it.starts_with(&usual) && *it != usual) => self.fill(home, dir, &usual)?,
                Some(Entry::Text(text)) => fs_err::write(place, text)?,
                Some(Entry::Link(target)) => fs_err::os::unix::fs::symlink(target, place)?,
                None => fs_err::os::unix::fs::symlink(real.join(name), place)?,
            }
        }
        Ok(())
    }
}

/// Jobs write in `store`, and a link of theirs must not lead the host out of it.
pub fn make_inside(store: &Path, folder: &Path) -> Result<()> {
    let mut place = store.to_owned();
    for name in folder {
        place.push(name);
        place.symlink_metadata().is_ok_and(|meta| !meta.is_dir()).then(|| fs_err::remove_file(&place)).transpose()?;
    }
    Ok(fs_err::create_dir_all(place)?)
}

/// Makes `dir` the home folder, and `temp` the one for temporary files.
pub fn move_in(environment: &mut Environment, dir: &Path, temp: &Path) {
    home_variables().for_each(|(name, _)| drop(environment.0.remove(name)));
    environment.set("HOME", dir);
    ["TMPDIR", "TMP", "TEMP"].into_iter().for_each(|name| environment.set(name, temp));
    // The JVM reads none of those.
    let options = format!("\"-Duser.home={}\" \"-Djava.io.tmpdir={}\"", dir.display(), temp.display());
    environment.append("JAVA_TOOL_OPTIONS", &options);
}
