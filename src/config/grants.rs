//! What the operator lets a run have.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::model::Limits;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    Network,
    Secret(String),
    /// The program runs without an approval for each request.
    External(String),
    Unconfined,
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

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            None if text == "network" => Ok(Self::Network),
            None if text == "unconfined" => Ok(Self::Unconfined),
            Some(("secret", name)) if !name.is_empty() => Ok(Self::Secret(name.into())),
            Some(("external", program)) if !program.is_empty() => Ok(Self::External(program.into())),
            _ => Err(format!(
                "`{text}` is not a grant; use `network`, `secret:NAME`, `external:PROGRAM` or `unconfined`"
            )),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("network"),
            Self::Secret(name) => write!(f, "secret:{name}"),
            Self::External(program) => write!(f, "external:{program}"),
            Self::Unconfined => f.write_str("unconfined"),
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}
