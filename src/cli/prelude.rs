//! What the commands' files have in common.

pub use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use anyhow::{Context as _, Result, ensure};
pub use clap::{Args, Subcommand};
pub use serde_json::json;

pub(super) use super::{
    Common, Context,
    foreground::{Foreground, RunFlags},
};
pub(super) use crate::{
    authoring, engine,
    model::{EffectId, RunId, Status, count, parse_duration, suggest},
    report,
};
