//! Evaluates a script's header, and nothing after it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Diagnostic, has_any, sources, text_of};
use crate::{
    admission::{check_within, denied_gates, lend},
    engine::Order,
    lua::{Machine, Probe, Setting},
    model::{Allow, Failure, Gate, Header, Kind, Limits},
    store::Program,
};

/// In units of 10,000 instructions: a few milliseconds.
const PATIENCE: u32 = 50;

#[derive(Default, Serialize)]
pub struct Envelope {
    pub compiles: bool,
    pub is_known: bool,
    pub has_header: bool,
    /// A parent or a library has a say in `allow`.
    pub is_narrowed: bool,
    pub allow: Allow,
    pub limits: Limits,
    pub gates: BTreeMap<String, Gate>,
    pub inherited_gates: BTreeSet<String>,
    pub invented: BTreeMap<String, serde_json::Value>,
    #[serde(skip)]
    pub problems: Vec<Diagnostic>,
}

impl Envelope {
    pub fn read(setting: &Setting, program: &Program, lent: Option<&Allow>, about_to_run: bool) -> Result<Self> {
        let machine = match Machine::new(&setting.quiet(), program) {
            Ok(machine) => machine,
            Err(error) => {
                return Ok(Self { problems: vec![Diagnostic::new(error.downcast()?, true)], ..Self::default() });
            }
        };
        // A script that computes a lot is not made to do it twice, unless someone is to be shown the header behind it.
        let texts = sources(program).map(|source| text_of(source, &setting.host.store)).collect::<Result<Vec<_>>>()?;
        let expects_header = texts.iter().any(|text| has_any(text, [".workflow", "\"workflow\"", "'workflow'"]));
        let patience = (about_to_run || !expects_header).then_some(PATIENCE);
        let invented = (lent.is_none() && !about_to_run).then(BTreeMap::new);
        let (orders, probe) = machine.probe(Probe { patience, invented });
        ensure!(!setting.host.halt.is_cancelled(), "interrupted while the script was being checked");

        let mut envelope = Self {
            compiles: true,
            is_known: true,
            is_narrowed: lent.is_some() || setting.ceiling.is_some(),
            allow: lent.cloned().unwrap_or_default(),
            inherited_gates: setting.gates.keys().cloned().collect(),
            invented: probe.invented.unwrap_or_default(),
            ..Self::default()
        };
        let (is_real, mut problems) = (envelope.invented.is_empty(), Vec::new());
        for order in orders {
            match order {
                Order::Header(header) => {
                    let denials = envelope.take(*header, setting, lent);
                    problems.extend(denials.into_iter().map(|denied| Diagnostic::new(denied, is_real)));
                }
                Order::Refuse(failure) => {
                    envelope.is_known = envelope.has_header;
                    // No input's value makes a misspelt key right.
                    let sure = is_real || failure.message.contains("has no option");
                    problems.push(Diagnostic::new(failure, sure));
                }
                Order::End(Err(mut failure)) => {
                    // A module is bound by the header of whatever script requires it.
                    let is_module = failure.message.ends_with("cannot hold a function");
                    envelope.is_known = !expects_header && !is_module;
                    if is_module {
                        failure.message += "; if this is a module, check a script that requires it";
                    }
                    let endless = failure.kind == Kind::LIMIT;
                    if endless && patience.is_some() {
                        failure.message = "the script computes a lot before its first effect, \
                            and was not followed further in search of a header"
                            .into();
                    }
                    problems.push(Diagnostic::new(failure, endless && patience.is_none() && is_real));
                }
                _ => {}
            }
        }
        Ok(Self { problems, ..envelope })
    }

    /// Gives what the header asks for and may not have.
    fn take(&mut self, header: Header, setting: &Setting, lent: Option<&Allow>) -> Vec<Failure> {
        let mut denials = Vec::new();
        self.allow = header.allow.clone();
        if let Some(lent) = lent {
            denials.extend(lend(lent, Some(&header), &setting.gates).err());
            self.allow = self.allow.within(lent);
        } else {
            if let Some(ceiling) = &setting.ceiling {
                denials.extend(check_within(&header.allow, ceiling).err());
                self.allow = self.allow.within(ceiling);
            }
            denials.extend(denied_gates(&header, &self.allow));
        }
        (self.has_header, self.limits, self.gates) = (true, header.limits, header.gates);
        denials.into_iter().map(|denied| denied.at(header.site.clone())).collect()
    }
}
