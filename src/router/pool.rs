//! One account of one connector, as the config describes it.

use std::{os::unix::fs::DirBuilderExt, path::PathBuf, rc::Rc};

use anyhow::{Context, Result, ensure};

use super::Connectors;
use crate::{
    agent::Connector,
    config::{Dirs, Environment, PoolConfig, Settings},
    exec::{PoolPaths, Reach},
    model::{HostPattern, suggest},
};

pub struct Pool {
    pub name: String,
    pub connector: Rc<dyn Connector>,
    pub config: PoolConfig,
    /// None if it is not installed.
    pub program: Option<PathBuf>,
    pub paths: PoolPaths,
    /// Its own variables, on top of those that every job gets.
    own: Environment,
    /// API keys that happen to be in the user's environment.
    stray_keys: Environment,
}

impl Pool {
    pub(super) fn new(name: &str, config: &PoolConfig, connectors: &Connectors, settings: &Settings) -> Result<Self> {
        let wanted = config.connector.as_deref().unwrap_or(name);
        let connector = connectors.get(wanted).with_context(|| {
            let (file, hint) = (settings.dirs.config_file(), suggest(wanted, connectors.keys()));
            format!("{}: pool `{name}` needs a connector `{wanted}`; {hint}", file.display())
        })?;
        let (facts, dirs) = (connector.facts(), &settings.dirs);
        for (key, value) in [("model", &config.model), ("base_url", &config.base_url), ("family", &config.family)] {
            let blank = value.as_ref().is_some_and(|value| value.trim().is_empty());
            ensure!(!blank, "{}: the `{key}` of pool `{name}` is empty", dirs.config_file().display());
        }
        let mut stray_keys = settings.environment.only(&facts.keys);
        stray_keys.0.retain(|name, value| !config.env.contains_key(name) && !value.0.is_empty());
        let mut own = settings.environment.only(&facts.env);
        own.0.retain(|name, _| !stray_keys.0.contains_key(name));
        config.env.iter().for_each(|(name, value)| own.set(name, dirs.expand(value)));
        if config.base_url.is_some() {
            // A vendor's key is not for another server.
            stray_keys.0.clear();
        }
        // A pool may have a home of its own, for a CLI that cannot move its state otherwise.
        let home = own.get("HOME").map_or(dirs.home.clone(), |home| home.as_path().into());
        let own_dirs = Dirs { home, ..dirs.clone() };
        let place = |path: &String| own_dirs.expand(path);
        let writable: Vec<PathBuf> = connector.state(&own)?.iter().map(place).collect();
        let settings_files =
            writable.iter().take(1).flat_map(|state| facts.settings.iter().map(|name| state.join(name)));
        let read_only = settings_files.chain(facts.private.iter().map(place)).collect();
        let search = if own.get("PATH").is_some() { &own } else { &settings.environment };
        let program =
            search.find_program(&facts.command[0].as_str().into()).and_then(|found| std::path::absolute(found).ok());
        let (name, connector, config) = (name.into(), connector.clone(), config.clone());
        Ok(Self { name, connector, config, program, paths: PoolPaths { writable, read_only }, own, stray_keys })
    }

    /// A key in the user's environment would make the CLI bill that key instead of the subscription.
    pub fn environment(&self, has_login: bool) -> Environment {
        let mut environment = self.own.clone();
        if !has_login {
            environment.merge(self.stray_keys.clone());
        }
        environment
    }

    /// Where its agents may connect to: a variable of its own that holds a URL names a server too.
    pub fn reach(&self, has_login: bool, is_open: bool) -> Reach {
        let hosts = self.connector.facts().hosts.as_ref();
        let mut reach = Reach { is_open: is_open || hosts.is_none(), registries: true, ..Reach::default() };
        let variables = self.environment(has_login).0.into_values().map(|value| value.text().into_owned());
        let urls = variables.chain(self.config.base_url.clone()).filter_map(|url| HostPattern::of_url(&url));
        hosts
            .into_iter()
            .flatten()
            .chain(&self.config.hosts)
            .cloned()
            .chain(urls)
            .for_each(|host| reach.add_host(host));
        reach
    }

    pub(super) fn has_stray_keys(&self) -> bool {
        !self.stray_keys.0.is_empty()
    }

    pub fn family(&self) -> &str {
        let vendors = self.connector.facts().family.as_ref().filter(|_| self.config.base_url.is_none());
        let stated = self.config.family.as_ref().or(vendors);
        stated.or(self.config.model.as_ref()).or(self.config.connector.as_ref()).unwrap_or(&self.name)
    }

    /// Only what exists can be mounted, so missing state folders and settings are made, empty.
    pub fn prepare(&self) -> Result<()> {
        for state in self.paths.writable.iter().filter(|state| !state.exists()) {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(state);
            made.with_context(|| format!("cannot create `{}`", state.display()))?;
        }
        let Some(state) = self.paths.writable.first() else { return Ok(()) };
        for name in self.connector.facts().settings.iter().filter(|name| state.join(name).symlink_metadata().is_err()) {
            match name.ends_with('/') {
                true => fs_err::create_dir_all(state.join(name))?,
                false => fs_err::write(state.join(name), if name.ends_with(".json") { "{}\n" } else { "" })?,
            }
        }
        Ok(())
    }

    /// The values of its variables that look like credentials.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let is_key = |name: &str| ["KEY", "TOKEN", "SECRET"].iter().any(|word| name.contains(word));
        let variables = self.own.0.iter().chain(&self.stray_keys.0);
        // Shorter ones are placeholders for local servers, and too common in ordinary text.
        variables.filter(move |(name, value)| is_key(name) && value.0.len() >= 16).map(|(_, value)| &value.0[..])
    }
}
