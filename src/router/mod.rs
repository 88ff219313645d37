//! Pools, and which of them serves a call.

use std::{cell::RefCell, collections::BTreeMap, os::unix::fs::DirBuilderExt, rc::Rc};

use anyhow::{Context, Result};

use crate::{
    agent::Connector,
    config::{Environment, PoolConfig, Settings},
    model::{Failure, Kind, list, suggest},
    workspace::PoolPaths,
};

/// One account of one connector.
pub struct Pool {
    pub name: String,
    pub connector: Rc<dyn Connector>,
    /// Its own variables, on top of those that every job gets.
    pub environment: Environment,
    pub paths: PoolPaths,
    installed: bool,
    /// Why it gets no more work from this process.
    benched: RefCell<Option<String>>,
}

impl Pool {
    fn new(name: &str, connector: &Rc<dyn Connector>, config: &PoolConfig, settings: &Settings) -> Result<Self> {
        let facts = connector.facts();
        let mut environment = settings.environment.only(&facts.env);
        config.env.iter().for_each(|(name, value)| environment.set(name, settings.dirs.expand(value)));
        let writable: Vec<_> = connector.state(&environment)?.iter().map(|path| settings.dirs.expand(path)).collect();
        let mut read_only: Vec<_> =
            writable.iter().take(1).flat_map(|state| facts.settings.iter().map(|name| state.join(name))).collect();
        read_only.extend(facts.private.iter().map(|path| settings.dirs.expand(path)));
        let search = if environment.get("PATH").is_some() { &environment } else { &settings.environment };
        let installed = search.find_program(&facts.command[0].as_str().into()).is_some();
        let paths = PoolPaths { writable, read_only };
        Ok(Self {
            name: name.into(),
            connector: connector.clone(),
            environment,
            paths,
            installed,
            benched: RefCell::default(),
        })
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
        // Shorter ones are placeholders for local servers, and too common in ordinary text.
        self.environment
            .0
            .iter()
            .filter(move |(name, value)| is_key(name) && value.0.len() >= 16)
            .map(|(_, value)| &value.0[..])
    }

    pub fn bench(&self, why: String) {
        self.benched.replace(Some(why));
    }
}

pub enum Route<'a> {
    Pool(&'a Pool),
    /// Pools fit, and none can serve now.
    Later(String),
    Never(Failure),
}

pub struct Router {
    pools: Vec<Pool>,
    /// Of every connector, with or without a pool.
    pub state: Vec<PoolPaths>,
}

impl Router {
    pub fn new(connectors: &BTreeMap<String, Rc<dyn Connector>>, settings: &Settings) -> Result<Self> {
        let plain =
            connectors.iter().map(|(name, connector)| Pool::new(name, connector, &PoolConfig::default(), settings));
        let plain = plain.collect::<Result<Vec<_>>>()?;
        let configured = settings.config.pools.iter().map(|(name, config)| {
            let wanted = config.connector.as_ref().unwrap_or(name);
            let connector = connectors.get(wanted).with_context(|| {
                let file = settings.dirs.config_file();
                format!(
                    "{}: pool `{name}` needs a connector `{wanted}`; {}",
                    file.display(),
                    suggest(wanted, connectors.keys())
                )
            })?;
            Pool::new(name, connector, config, settings)
        });
        let configured = configured.collect::<Result<Vec<_>>>()?;
        let state = plain.iter().chain(&configured).map(|pool| pool.paths.clone()).collect();
        Ok(Self { pools: if configured.is_empty() { plain } else { configured }, state })
    }

    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// The first usable pool, in the call's order of preference or else the config's.
    pub fn route(&self, wanted: &[String], allowed: Option<&Vec<String>>) -> Route<'_> {
        let named = |name: &String| self.pools.iter().find(|pool| pool.name == *name);
        let mut fitting: Vec<&Pool> =
            if wanted.is_empty() { self.pools.iter().collect() } else { wanted.iter().filter_map(named).collect() };
        fitting.retain(|pool| allowed.is_none_or(|allowed| allowed.contains(&pool.name)));
        if fitting.is_empty() {
            let name = wanted.first().or(allowed.and_then(|allowed| allowed.first())).cloned().unwrap_or_default();
            let hint = suggest(&name, self.pools.iter().map(|pool| &pool.name));
            return Route::Never(Kind::NO_ROUTE.because(format!("there is no pool `{name}`; {hint}")));
        }
        if !fitting.iter().any(|pool| pool.installed) {
            let programs = list(fitting.iter().map(|pool| &pool.connector.facts().command[0]));
            return Route::Never(
                Kind::NO_ROUTE.because(format!("no agent CLI is on PATH; install one of {programs} and sign in")),
            );
        }
        match fitting.iter().find(|pool| pool.installed && pool.benched.borrow().is_none()) {
            Some(pool) => Route::Pool(pool),
            None => Route::Later(
                fitting.iter().filter_map(|pool| pool.benched.borrow().clone()).collect::<Vec<_>>().join("; "),
            ),
        }
    }
}
