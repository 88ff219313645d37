//! Reads the gates that a script added back from the journal.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{
    model::{Access, Answer, Body, Bytes, Deadlines, Exec, Gate, Globs, Hash, RelPath},
    store::{EffectDetail, Store},
};

#[derive(Deserialize)]
struct Added {
    name: String,
    definition: Definition,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Definition {
    Check([Command; 1]),
    Review([String; 1]),
    Approval(String),
}

/// An `Exec` as a request holds it. A field that is missed here must not be dropped in silence.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Command {
    argv: Vec<Bytes>,
    scratch: Vec<String>,
    cwd: RelPath,
    secrets: Vec<String>,
    env: BTreeMap<String, Bytes>,
    stdin: Option<Hash>,
    network: bool,
}

/// Those added since the objective was last replaced.
pub fn added(effects: &[EffectDetail], store: &Store) -> Result<BTreeMap<String, Gate>> {
    let (mut gates, mut objective) = (BTreeMap::new(), 0);
    for effect in effects.iter().filter(|effect| !effect.superseded) {
        match effect.receipt.as_ref().filter(|receipt| receipt.is_ok()).map(|receipt| &receipt.answer) {
            Some(Answer::Guidance(guidance)) => {
                if let Some(replacement) = guidance.iter().rfind(|sent| sent.replace && sent.id > objective) {
                    (gates, objective) = (BTreeMap::new(), replacement.id);
                }
            }
            Some(answer) if effect.kind == "add_gate" => {
                let Added { name, definition } = Added::deserialize(&effect.request["add_gate"])
                    .with_context(|| format!("cannot read the gate that effect {} added", effect.id))?;
                let seconds = if let Answer::Value(seconds) = answer { seconds.as_f64() } else { None };
                gates.insert(name, restore(definition, seconds.map(Duration::from_secs_f64), store)?);
            }
            _ => {}
        }
    }
    Ok(gates)
}

fn restore(definition: Definition, timeout: Option<Duration>, store: &Store) -> Result<Gate> {
    Ok(match definition {
        Definition::Review([criteria]) => Gate::Review(criteria, Deadlines::AGENT),
        Definition::Approval(question) => Gate::Approval(question),
        Definition::Check([Command { argv, scratch, cwd, secrets, env, stdin, network }]) => {
            let scratch = Globs::parse(&scratch).map_err(anyhow::Error::msg)?;
            let access = Access { scratch, cwd, secrets, ..Access::default() };
            let stdin = stdin.map(|input| store.get(input)).transpose()?.map(|bytes| Body::new(&bytes));
            let exec = Exec { argv, access, env, stdin, network, external: false };
            Gate::Check(Box::new(exec), Deadlines { timeout, idle: None })
        }
    })
}
