//! What a child script gets: never more than its parent passes.

use std::collections::BTreeMap;

use super::authority::{admit, require};
use crate::model::{Allow, Failure, Gate, Header, Request, list};

/// Refuses what plainly asks for more than `held`. What only may, such as a wider glob, is narrowed when it is used.
pub fn check_within(asked: &Allow, held: &Allow) -> Result<(), Failure> {
    let mut more = Vec::from_iter(asked.write.plainly_outside(&held.write).map(|glob| format!("to write `{glob}`")));
    let lists = [
        ("to run", asked.exec.as_ref(), held.exec.as_ref()),
        ("the pools", asked.agents.as_ref(), held.agents.as_ref()),
        ("the secrets", Some(&asked.secrets), Some(&held.secrets)),
        ("to act outwards with", Some(&asked.external), Some(&held.external)),
    ];
    for (what, asked, held) in lists {
        let beyond: Vec<_> =
            asked.into_iter().flatten().filter(|name| held.is_some_and(|held| !held.contains(name))).collect();
        more.extend((!beyond.is_empty()).then(|| format!("{what} {}", list(&beyond))));
    }
    more.extend((asked.network && !held.network).then(|| "the network".into()));
    require(more.is_empty(), || format!("`allow` asks for more than this script was given: {}", more.join(", ")))
}

/// A child without a header gets all that is passed. `gates` are its ancestors'.
pub fn lend(passed: &Allow, header: Option<&Header>, gates: &BTreeMap<String, Gate>) -> Result<Allow, Failure> {
    let Some(header) = header else { return Ok(passed.clone()) };
    let allow = header.allow.within(passed);
    let sound = |(name, definition): (&String, &Gate)| match gates.get(name) {
        Some(theirs) => require(theirs == definition, || {
            format!("`{name}` is the parent's gate, which a child may call but not declare")
        }),
        None => admit(&Request::Gate { name: name.clone(), definition: definition.clone() }, &allow, false),
    };
    let checked = check_within(&header.allow, passed).and_then(|()| header.gates.iter().try_for_each(sound));
    checked.map_err(|denied| denied.at(header.site.clone()))?;
    Ok(allow)
}
