//! Finds what is wrong with a script without running any effect.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::machine::{Machine, Setting};
use crate::{
    admission::lend,
    engine::{Order, Script},
    model::{Allow, Event, Failure, Gate, Header, Kind, Limits},
    store::Program,
};

const DEFINITIONS: &str = include_str!("../../../lua/swarm.lua");

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: &'static str,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    #[serde(skip)]
    pub kind: Kind,
}

#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    pub ok: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub allow: Allow,
    pub limits: Limits,
    pub gates: BTreeMap<String, Gate>,
}

impl Checked {
    /// The errors as one failure, at the place of the first.
    pub fn refusal(&self) -> Option<Failure> {
        let first = self.diagnostics.iter().find(|diagnostic| diagnostic.severity == "error")?;
        Some(
            first
                .kind
                .clone()
                .because(&first.message)
                .at(crate::model::Site { file: first.file.clone(), line: first.line }),
        )
    }
}

/// `lent` is what a parent passes, if the script is to be a child.
pub fn check(setting: &Setting, program: &Program, lent: Option<&Allow>) -> Result<Checked> {
    let mut quiet = setting.clone();
    let observer = setting.host.observer.clone();
    quiet.host.observer = std::sync::Arc::new(move |event| {
        if let Event::Stuck(_) = event {
            observer(event)
        }
    });
    let (mut header, mut problems) = (None::<Header>, Vec::new());
    match Machine::new(&quiet, program) {
        Ok(mut machine) => machine.advance(None).into_iter().for_each(|order| match order {
            Order::Header(declared) => header = Some(*declared),
            Order::Refuse(failure) => problems.push(failure),
            _ => {}
        }),
        Err(error) => problems.push(error.downcast()?),
    }
    let allow = match lent {
        Some(lent) => lend(lent, header.as_ref(), &setting.gates).unwrap_or_else(|denied| {
            problems.push(denied);
            lent.clone()
        }),
        None => header.as_ref().map(|header| header.allow.clone()).unwrap_or_default(),
    };
    let diagnostic = |Failure { kind, message, site }| Diagnostic {
        severity: "error",
        message,
        file: site.file,
        line: site.line,
        column: None,
        kind,
    };
    let Header { limits, gates, .. } = header.unwrap_or_default();
    Ok(Checked {
        ok: problems.is_empty(),
        diagnostics: problems.into_iter().map(diagnostic).collect(),
        allow,
        limits,
        gates,
    })
}

/// The API as text for a prompt.
pub fn reference() -> String {
    DEFINITIONS.into()
}
