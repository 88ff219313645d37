//! Reads the gates that a script added back from the journal.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use crate::{
    model::{Answer, Body, Deadlines, Gate, Request},
    store::{EffectDetail, Store},
};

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
                let Request::AddGate { name, mut definition } = effect.read_request()? else { continue };
                // A request holds neither deadlines nor the bytes of a check's input.
                match &mut definition {
                    Gate::Check(exec, deadlines) => {
                        let seconds = if let Answer::Value(seconds) = answer { seconds.as_f64() } else { None };
                        deadlines.timeout = seconds.map(Duration::from_secs_f64);
                        if let Some(input) = &mut exec.stdin {
                            *input = Body::new(&store.get(input.hash)?);
                        }
                    }
                    Gate::Review(_, deadlines) => *deadlines = Deadlines::AGENT,
                    Gate::Approval(_) => {}
                }
                gates.insert(name, definition);
            }
            _ => {}
        }
    }
    Ok(gates)
}
