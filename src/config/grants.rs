//! What the operator lets a run have.

use std::{collections::BTreeSet, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_with::SerializeDisplay;

use super::ecosystems::{Ecosystem, ecosystems};
use crate::model::{HostPattern, Limits, Service, suggest};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Grant {
    Network,
    #[strum(to_string = "secret:{0}")]
    Secret(String),
    /// The program runs without an approval for each request.
    #[strum(to_string = "external:{0}")]
    External(String),
    Unconfined,
    /// Every job gets this variable. `*` stands for anything.
    #[strum(to_string = "env:{0}")]
    Env(String),
    #[strum(to_string = "service:{0}")]
    Service(Service),
    #[strum(to_string = "host:{0}")]
    Host(HostPattern),
    /// Every job has the open network, whether or not it asks.
    #[strum(to_string = "network:all")]
    NetworkForAll,
    /// Setup gets this ecosystem's tokens.
    #[strum(to_string = "credentials:{0}")]
    Credentials(String),
}

/// Given on the command line, and kept with the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    pub allow: BTreeSet<Grant>,
    /// These replace the header's.
    pub limits: Limits,
}

impl Grants {
    pub fn extend(&mut self, more: &Self) {
        self.allow.extend(more.allow.iter().cloned());
        self.limits = self.limits.overridden_by(&more.limits);
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The flags that give these grants.
    pub fn flags(&self) -> String {
        let allow = self.allow.iter().map(|grant| format!("--allow {}", shell_words::quote(&grant.to_string())));
        let limits = self.limits.0.iter().map(|(limit, value)| format!("--limit {}={value}", limit.name()));
        allow.chain(limits).collect::<Vec<_>>().join(" ")
    }
}

impl Grant {
    /// The ecosystems whose tokens `grants` give to setup.
    pub fn credentials(grants: &BTreeSet<Self>) -> impl Iterator<Item = &'static Ecosystem> {
        ecosystems().filter(|tool| grants.contains(&Self::Credentials(tool.name.clone())))
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "`env:NAME`, `service:PORT`, `host:NAME`, `credentials:TOOL`, `network`, `network:all`, `secret:NAME`, \
                             `external:PROGRAM` or `unconfined`";
        match text.split_once(':') {
            None if text == "network" => Ok(Self::Network),
            None if text == "unconfined" => Ok(Self::Unconfined),
            Some(("network", "all")) => Ok(Self::NetworkForAll),
            Some(("secret", name)) if !name.is_empty() => Ok(Self::Secret(name.into())),
            Some(("external", program)) if !program.is_empty() => Ok(Self::External(program.into())),
            Some(("env", name)) if !name.is_empty() && !name.contains(['=', ' ']) => Ok(Self::Env(name.into())),
            Some(("service", service)) => service.parse().map(Self::Service),
            Some(("host", host)) => host.parse().map(Self::Host),
            Some(("credentials", tool)) if ecosystems().any(|it| it.name == tool) => Ok(Self::Credentials(tool.into())),
            Some(("credentials", tool)) => {
                Err(format!("`{tool}` is no package manager; {}", suggest(tool, ecosystems().map(|it| &it.name))))
            }
            _ => Err(format!("`{text}` is not a grant; use {FORMS}")),
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
