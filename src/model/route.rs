//! What a call asks of a pool, and why it got the one that it did.

use serde::{Deserialize, Serialize};

use super::{Millis, is_default};

/// The least tier that each role needs.
pub const ROLES: [(&str, u8); 9] = [
    ("scout", 1),
    ("docs", 1),
    ("mechanical", 1),
    ("implement", 2),
    ("test", 2),
    ("architecture", 3),
    ("review", 3),
    ("audit", 3),
    ("security", 3),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    Low,
    Medium,
    High,
}

impl Effort {
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];

    pub fn name(self) -> &'static str {
        ["low", "medium", "high"][self as usize]
    }

    /// The tier of model that suits it.
    pub fn tier(self) -> u8 {
        self as u8 + 1
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub role: Option<String>,
    pub tier: Option<u8>,
    pub effort: Option<Effort>,
    /// In order of preference; empty for any.
    pub pools: Vec<String>,
    pub model: Option<String>,
    /// The pools of these may not serve, and their families serve only if no other can.
    pub independent: Vec<Author>,
    pub tools: Option<Tools>,
}

impl Wanted {
    /// Its answer is a verdict on other work.
    pub fn is_judge(&self) -> bool {
        matches!(self.role.as_deref(), Some("review" | "audit" | "security"))
    }

    /// `tier` can raise what the role needs, and nothing lowers it.
    pub fn floor(&self) -> u8 {
        let by_role = ROLES.iter().find(|(role, _)| Some(*role) == self.role.as_deref()).map_or(2, |(_, tier)| *tier);
        by_role.max(self.tier.unwrap_or(0))
    }
}

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Author {
    pub pool: String,
    pub family: String,
}

/// The router's decision. Without `pool`, the call waits if `waits` is set, and otherwise has no route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    pub pool: Option<String>,
    /// None for the CLI's own default.
    pub model: Option<String>,
    pub family: Option<String>,
    pub floor: u8,
    pub reason: String,
    pub waits: bool,
    /// When the first pool that fits is expected back, if that is known.
    pub until: Option<Millis>,
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub pool: String,
    /// It could serve this call now.
    pub eligible: bool,
    pub won: bool,
    pub reason: String,
}
