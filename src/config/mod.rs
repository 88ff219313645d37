//! The user's settings, and where swarm keeps things. Nothing here is read from a workspace.

mod environment;
mod grants;

use std::{collections::BTreeMap, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use indexmap::IndexMap;
use serde::Deserialize;

pub use environment::Environment;
pub use grants::{Grant, Grants};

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
        let environment = Environment::of_this_process();
        let dirs = Dirs::locate(&environment)?;
        let file = dirs.config_file();
        let config = match fs_err::read_to_string(&file) {
            // Inside a view, the config is hidden.
            Err(error) if error.kind() == ErrorKind::NotFound || environment.get("SWARM_DEPTH").is_some() => {
                Config::default()
            }
            text => toml::from_str(&text?).with_context(|| format!("cannot read `{}`", file.display()))?,
        };
        Ok(Self { environment, dirs, config })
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
        let (depth, most) = (self.depth(), self.max_depth());
        anyhow::ensure!(
            depth < most,
            "swarm was called from inside a run (`SWARM_DEPTH` is {depth}); do the work directly, or raise `max_depth` in the config"
        );
        Ok(())
    }
}
