//! What a CLI says about itself when it is probed.

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Millis, Price};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probe {
    pub args: Vec<Bytes>,
    pub stdin: Bytes,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ProbeOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inventory {
    pub version: Option<String>,
    pub missing: Vec<String>,
    pub login: bool,
    pub signed_in: Option<bool>,
    pub models: Vec<Model>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub name: String,
    pub tier: u8,
    pub family: Option<String>,
    #[serde(default)]
    pub default: bool,
    #[serde(default)]
    pub retains_data: bool,
    pub price: Option<Price>,
}

/// How much of one quota window is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Meter {
    pub minutes: u32,
    /// Percent.
    pub used: f64,
    /// Seconds since 1970.
    pub resets_at: i64,
}

impl Meter {
    pub const WINDOWS: [(&str, u32); 4] = [("5h", 300), ("day", 1440), ("week", 10_080), ("month", 43_200)];

    pub fn window(&self) -> String {
        let named = Self::WINDOWS.iter().find(|(_, minutes)| *minutes == self.minutes);
        named.map_or_else(|| format!("{}m", self.minutes), |(name, _)| (*name).into())
    }

    /// Quota in a long window is lost if it is not used. A short one only holds back a burst.
    pub fn is_long(&self) -> bool {
        self.minutes > 1440
    }

    pub fn resets(&self) -> Millis {
        self.resets_at.saturating_mul(1000)
    }

    /// After its reset, a window is empty and begins again.
    pub fn at(self, now: Millis) -> Self {
        let (length, overdue) = (i64::from(self.minutes.max(1)) * 60, (now / 1000).saturating_sub(self.resets_at));
        if overdue < 0 { self } else { Self { used: 0.0, resets_at: now / 1000 + length - overdue % length, ..self } }
    }

    /// The share of the window that has passed, less the share that is used, in points.
    pub fn surplus(&self, now: Millis) -> f64 {
        let left = self.resets().saturating_sub(now) as f64 / (f64::from(self.minutes.max(1)) * 60_000.0);
        100.0 * (1.0 - left).clamp(0.0, 1.0) - self.used
    }
}
