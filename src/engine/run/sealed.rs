//! Secrets among a run's inputs. The journal has only where each was found, and the script gets what stands there today.

use std::{cmp::Reverse, path::Path};

use anyhow::{Result, bail};

use super::masks::secrets_near;
use crate::{
    config::{Environment, Grants},
    store::Program,
    workspace::secret_at,
};

/// Anything shorter would be found in inputs that have nothing to do with it.
const SHORTEST: usize = 4;

fn stand_in(label: &str) -> String {
    format!("[redacted: {label}]")
}

/// Inputs that `earlier` has as they are stay so, since the keys of its results were made from them.
pub fn seal(program: &mut Program, earlier: &Program, environment: &Environment, root: &Path, grants: &Grants) {
    let mut fresh: Vec<_> =
        program.inputs.iter_mut().filter(|(name, text)| earlier.inputs.get(*name) != Some(text)).collect();
    program.sealed.clone_from(&earlier.sealed);
    if fresh.is_empty() {
        return;
    }
    let mut found = Vec::from_iter(secrets_near(environment, root, grants));
    found.sort_by_key(|(_, value)| Reverse(value.len()));
    for (label, value) in found.iter().filter(|(_, value)| value.len() >= SHORTEST) {
        for (_, text) in fresh.iter_mut().filter(|(_, text)| text.contains(value)) {
            **text = text.replace(value, &stand_in(label));
            program.sealed.extend((!program.sealed.contains(label)).then(|| label.clone()));
        }
    }
}

/// A secret that is not there today keeps its stand-in.
pub fn unseal(program: &Program, environment: &Environment, root: &Path) -> Program {
    let mut open = program.clone();
    for label in program.sealed.iter().rev() {
        let Some(value) = secret_at(label, environment, root) else { continue };
        open.inputs.values_mut().for_each(|text| *text = text.replace(&stand_in(label), &value));
    }
    open
}

/// Their values today. It fails if an input needs one that is not there.
pub fn sealed_values(program: &Program, environment: &Environment, root: &Path) -> Result<Vec<String>> {
    let mut values = Vec::new();
    for label in &program.sealed {
        let needing = program.inputs.iter().find(|(_, text)| text.contains(&stand_in(label)));
        match (secret_at(label, environment, root), needing) {
            (None, Some((input, _))) => {
                bail!("the input `{input}` held {label}, which swarm does not store; set that again")
            }
            (value, _) => values.extend(value),
        }
    }
    Ok(values)
}
