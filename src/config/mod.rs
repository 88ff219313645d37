//! The user's settings, and where swarm keeps things. Nothing here is read from a workspace.

mod ecosystems;
mod environment;
mod grants;
mod repair;
mod save;
mod tool_settings;

use std::{collections::BTreeMap, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::Error};

pub use ecosystems::{Ecosystem, TABLE, UsualLine, ecosystems};
pub use environment::{Environment, listed};
pub use grants::{Grant, Grants};
pub use repair::{repair, with_pools};
pub use save::{Saving, if_there, save};
pub use tool_settings::{Credentials, Home, SettingsFile, home_variables, named_registries};

use crate::model::{HostPattern, Price};

#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Dirs {
    pub fn locate(environment: &Environment) -> Result<Self> {
        let xdg = etcetera::base_strategy::Xdg::new().context("cannot find your home folder; set `HOME`")?;
        let (config, state) = match environment.get("SWARM_HOME") {
            Some(both) => (std::path::absolute(both.as_path())?, std::path::absolute(both.as_path())?),
            None => (xdg.config_dir().join("swarm"), xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("swarm")),
        };
        Ok(Self { home: xdg.home_dir().to_owned(), config, state })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// Reads a leading `~` as the home folder.
    pub fn expand(&self, path: &str) -> PathBuf {
        std::path::Path::new(path).strip_prefix("~").map_or_else(|_| path.into(), |rest| self.home.join(rest))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Granted to every run, as by `--allow`.
    pub allow: Vec<Grant>,
    /// The most agent calls that a header may ask for without `--limit`.
    pub max_agents: Option<u64>,
    /// How many runs may be nested through commands and agents that call swarm.
    pub max_depth: Option<u32>,
    /// A program and its arguments. It gets a run's report on stdin when the run ends or needs someone.
    pub notify: Vec<String>,
    pub views: ViewConfig,
    pub pools: IndexMap<String, PoolConfig>,
}

/// Additions to the built-in lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ViewConfig {
    pub env: Vec<String>,
    pub caches: Vec<String>,
    pub hide: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolConfig {
    pub connector: Option<String>,
    pub env: BTreeMap<String, String>,
    /// They follow the connector's `command`.
    pub args: Vec<String>,
    /// A model server of the user's own.
    pub base_url: Option<String>,
    /// Its agents reach these too, besides its connector's.
    pub hosts: Vec<HostPattern>,
    /// The one model that it runs, unless a call names another.
    pub model: Option<String>,
    #[serde(deserialize_with = "tier")]
    pub tier: Option<u8>,
    pub family: Option<String>,
    /// Names and tiers, added to those that the CLI lists.
    pub models: IndexMap<String, u8>,
    /// Against other pools, in any unit.
    pub cost: Option<f64>,
    /// Percent of each quota window that is left to its owner.
    #[serde(deserialize_with = "percent")]
    pub reserve: Option<f64>,
    pub price: Option<Price>,
    pub allow_data_retention: bool,
}

fn tier<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    let tier = u8::deserialize(deserializer)?;
    if (1..=3).contains(&tier) { Ok(Some(tier)) } else { Err(D::Error::custom("a tier is 1, 2 or 3")) }
}

fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let share = Some(f64::deserialize(deserializer)?).filter(|share| (0.0..=100.0).contains(share));
    share.map(Some).ok_or_else(|| D::Error::custom("give a percentage, from 0 to 100"))
}

/// Everything that a run takes from its surroundings.
#[derive(Clone)]
pub struct Settings {
    pub environment: Environment,
    pub dirs: Dirs,
    pub config: Config,
}

impl Settings {
    pub fn load() -> Result<Self> {
        Self::without_config()?.with_config()
    }

    pub fn without_config() -> Result<Self> {
        let environment = Environment::of_this_process();
        Ok(Self { dirs: Dirs::locate(&environment)?, environment, config: Config::default() })
    }

    pub fn with_config(self) -> Result<Self> {
        let file = self.dirs.config_file();
        let unreadable = || format!("cannot use `{}`; correct it, or run `swarm setup`", file.display());
        let text = match std::fs::read_to_string(&file) {
            // In a view, it is hidden.
            Err(error) if error.kind() == ErrorKind::NotFound || self.depth() > 0 => String::new(),
            text => text.with_context(unreadable)?,
        };
        Ok(Self { config: toml::from_str(&text).with_context(unreadable)?, ..self })
    }

    /// The variables that every job gets.
    pub fn job_environment(&self) -> Environment {
        let added = self.config.views.env.iter().map(String::as_str);
        let tools = ecosystems().flat_map(|it| it.variables.iter().chain(it.homes.keys()));
        let mut environment = self.environment.only(&tools.collect::<Vec<_>>());
        environment.0.values_mut().for_each(|value| *value = tool_settings::without_logins(value));
        environment.merge(self.environment.only(&listed(environment::HARMLESS).chain(added).collect::<Vec<_>>()));
        environment
    }

    /// How many runs this process is inside.
    pub fn depth(&self) -> u32 {
        self.number("SWARM_DEPTH").unwrap_or(0)
    }

    /// A job cannot read the config, so the outer run passes this on.
    pub fn max_depth(&self) -> u32 {
        self.number("SWARM_MAX_DEPTH").or(self.config.max_depth).unwrap_or(1)
    }

    fn number(&self, variable: &str) -> Option<u32> {
        self.environment.get(variable)?.text().parse().ok()
    }

    pub fn check_depth(&self) -> Result<()> {
        let (depth, advice) = (self.depth(), "do the work directly, or raise `max_depth` in the config");
        ensure!(depth < self.max_depth(), "swarm was called from inside a run (`SWARM_DEPTH` is {depth}); {advice}");
        Ok(())
    }
}
