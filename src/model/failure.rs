//! Why an effect or a run failed, and where in the script.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

/// One of the constants below, or a name that a script made up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind(pub Cow<'static, str>);

impl Kind {
    pub const CONFLICT: Self = Self::named("conflict");
    pub const CONTENT: Self = Self::named("content");
    pub const DENIED: Self = Self::named("denied");
    pub const EXIT: Self = Self::named("exit");
    pub const GATE: Self = Self::named("gate");
    /// swarm itself could not go on: a full disk, a damaged store.
    pub const HOST: Self = Self::named("host");
    pub const INVALID: Self = Self::named("invalid");
    pub const LIMIT: Self = Self::named("limit");
    pub const NO_CHANGE: Self = Self::named("no_change");
    pub const NO_ROUTE: Self = Self::named("no_route");
    pub const OUTPUT_LIMIT: Self = Self::named("output_limit");
    pub const REJECTED: Self = Self::named("rejected");
    pub const SCHEMA: Self = Self::named("schema");
    pub const SCOPE: Self = Self::named("scope");
    pub const SCRIPT: Self = Self::named("script");
    pub const TIMEOUT: Self = Self::named("timeout");

    const fn named(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), site: Site::default() }
    }
}

/// A line of a script.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    #[serde(flatten)]
    pub site: Site,
}

impl Failure {
    pub fn at(self, site: Site) -> Self {
        Self { site, ..self }
    }

    /// A failure that was passed up as an error is itself again; anything else is of the given kind.
    pub fn from_error(error: anyhow::Error, otherwise: Kind) -> Self {
        error.downcast().unwrap_or_else(|error| otherwise.because(format!("{error:#}")))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file.as_deref().unwrap_or_default())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.site.file.is_some() {
            write!(f, "{}: ", self.site)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
