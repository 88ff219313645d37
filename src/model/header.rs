//! What a script declares before its first effect.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Deadlines, Exec, Globs, Site, parse_duration, show_duration, suggest};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Header {
    pub name: Option<String>,
    pub description: Option<String>,
    pub allow: Allow,
    pub limits: Limits,
    pub gates: BTreeMap<String, Gate>,
    #[serde(skip)]
    pub site: Site,
}

/// The most that a script may do. `None` is any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allow {
    pub write: Globs,
    pub exec: Option<Vec<String>>,
    pub agents: Option<Vec<String>>,
    pub network: bool,
    pub secrets: Vec<String>,
    pub external: Vec<String>,
}

impl Allow {
    /// What both allow.
    pub fn within(&self, outer: &Self) -> Self {
        let common = |ours: &Vec<String>, theirs: &Vec<String>| {
            ours.iter().filter(|name| theirs.contains(name)).cloned().collect()
        };
        let either = |ours: &Option<_>, theirs: &Option<_>| match (ours, theirs) {
            (Some(ours), Some(theirs)) => Some(common(ours, theirs)),
            _ => ours.clone().or_else(|| theirs.clone()),
        };
        Self {
            write: self.write.within(&outer.write),
            exec: either(&self.exec, &outer.exec),
            agents: either(&self.agents, &outer.agents),
            network: self.network && outer.network,
            secrets: common(&self.secrets, &outer.secrets),
            external: common(&self.external, &outer.external),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Check(Box<Exec>, #[serde(skip)] Deadlines),
    Review(String, #[serde(skip)] Deadlines),
    Approval(String),
}

impl Gate {
    pub fn deadlines(&self) -> Deadlines {
        match self {
            Self::Check(_, deadlines) | Self::Review(_, deadlines) => *deadlines,
            Self::Approval(_) => Deadlines::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Agents,
    Concurrency,
    Effects,
    Depth,
    Time,
    Tokens,
    Cost,
}

impl Limit {
    pub const ALL: [Self; 7] =
        [Self::Agents, Self::Concurrency, Self::Effects, Self::Depth, Self::Time, Self::Tokens, Self::Cost];

    pub fn name(self) -> &'static str {
        ["agents", "concurrency", "effects", "depth", "time", "tokens", "cost"][self as usize]
    }

    fn default(self) -> Option<f64> {
        match self {
            Self::Agents => Some(25.0),
            Self::Concurrency => Some(8.0),
            Self::Effects => Some(1e6),
            Self::Depth => Some(3.0),
            Self::Time | Self::Tokens | Self::Cost => None,
        }
    }

    pub fn show(self, value: f64) -> String {
        if self == Self::Time { show_duration(Duration::from_secs_f64(value)) } else { value.to_string() }
    }

    /// Time is in seconds and cost in US dollars.
    pub fn parse_value(self, text: &str) -> Result<f64, String> {
        if self == Self::Time {
            return parse_duration(text).map(|duration| duration.as_secs_f64());
        }
        let (least, most) = if self == Self::Concurrency { (1.0, 1024.0) } else { (0.0, 1e15) };
        let whole = self != Self::Cost;
        let fits = |value: &f64| (least..=most).contains(value) && (!whole || value.fract() == 0.0);
        text.trim().parse().ok().filter(fits).ok_or_else(|| {
            let number = if whole { "whole number" } else { "number" };
            format!("the `{}` limit is a {number} from {least} to {most}, not `{text}`", self.name())
        })
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|limit| limit.name() == name);
        known.ok_or_else(|| format!("unknown limit `{name}`; {}", suggest(name, Self::ALL.map(Self::name))))
    }
}

/// The limits that were stated.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Limits(pub BTreeMap<Limit, f64>);

/// A count must not come out as `3.0`.
impl Serialize for Limits {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let plain = |value: f64| if value as u64 as f64 == value { Value::from(value as u64) } else { value.into() };
        serializer.collect_map(self.0.iter().map(|(limit, value)| (limit, plain(*value))))
    }
}

impl Limits {
    pub fn get(&self, limit: Limit) -> Option<f64> {
        self.0.get(&limit).copied().or(limit.default())
    }

    /// The lower of each.
    pub fn within(&self, outer: &Self) -> Self {
        let mut both = self.overridden_by(outer);
        both.0.iter_mut().for_each(|(limit, value)| *value = value.min(self.0.get(limit).copied().unwrap_or(*value)));
        both
    }

    pub fn overridden_by(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&other.0).map(|(limit, value)| (*limit, *value)).collect())
    }
}
