//! What a marked copy of a script has reported.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::model::Failure;

/// A value, as `watch.lua` describes it.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct Seen {
    /// Lua's, or `object` for a table whose metatable may give it any field.
    pub r#type: String,
    pub text: Option<String>,
    pub keys: BTreeSet<String>,
    /// The script made it, and not the API.
    pub is_own: bool,
    pub is_list: bool,
    pub is_text: bool,
    pub says_no: bool,
    /// For the results of `swarm.parallel`, its branches' names.
    pub branches: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Notes {
    pub seen: BTreeMap<usize, BTreeSet<Seen>>,
    pub found: BTreeSet<usize>,
    pub inside: BTreeSet<usize>,
    pub caught: Vec<Failure>,
}
