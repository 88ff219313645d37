//! A run's checks as a script of their own, so that running them again is a run like any other.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::Dossier;
use crate::{
    model::{
        Deadlines, Exec, Gate, MASK, Network, RunId,
        lua_text::{quote, quote_list},
    },
    store::{Cause, Landing, RunRecord},
};

pub struct Recheck {
    pub name: String,
    pub script: String,
    /// Reviews and approvals, which judged the run's change and cannot be had from the checkout alone.
    pub left_out: Vec<String>,
}

pub fn script_name(run: &RunId) -> String {
    format!("verify-{run}.lua")
}

/// The id of the run that `run` checked again, if it is a `swarm verify`.
pub fn rechecked(run: &RunRecord) -> Option<&str> {
    let script = &run.program.script;
    script.name.strip_prefix("verify-")?.strip_suffix(".lua").filter(|_| script.path.is_none())
}

pub fn recheck(dossier: &Dossier) -> Result<Recheck> {
    let (run, is_applied) = (dossier.run, |landing: &Landing| landing.cause == Cause::Applied);
    let holds_back = run.stage && dossier.report.as_ref().is_none_or(|report| !report.changed.is_empty());
    ensure!(
        !holds_back || dossier.store.landings(&run.id)?.iter().any(is_applied),
        "the change of run {0} is staged, so the checkout says nothing of it; `swarm apply {0}` lands it",
        run.id
    );
    let (mut gates, mut left_out, mut network, mut secrets) = (String::new(), Vec::new(), false, BTreeSet::new());
    for (name, gate) in &dossier.gates {
        let Gate::Check(exec, deadlines) = gate else {
            left_out.push(name.clone());
            continue;
        };
        let fields = fields(exec, deadlines).join(", ");
        let why = "holds a secret, which swarm does not store; give a check its secrets with `secrets`";
        ensure!(!dossier.mask(&fields).contains(MASK), "the command of gate `{name}` {why}");
        gates += &format!("    [{}] = {{ {fields} }},\n", quote(name));
        network |= exec.network == Network::Open;
        secrets.extend(&exec.access.secrets);
    }
    ensure!(!gates.is_empty(), "run {} has no gate with a `check`, so there is nothing to run again", dossier.run.id);
    let allow = format!("{{ network = {network}, secrets = {} }}", quote_list(secrets));
    let script = format!("swarm.workflow {{\n  allow = {allow},\n  gates = {{\n{gates}  }},\n}}\n");
    Ok(Recheck { name: script_name(&dossier.run.id), script, left_out })
}

fn fields(exec: &Exec, deadlines: &Deadlines) -> Vec<String> {
    let Exec { argv, access, env, stdin, network, external: _, may_fail: _ } = exec;
    let variables: Vec<_> =
        env.iter().map(|(name, value)| format!("[{}] = {}", quote(name), quote(&value.0))).collect();
    let fields = [
        ("check", Some(quote_list(argv.iter().map(|word| &word.0)))),
        ("cwd", (!access.cwd.is_root()).then(|| quote(access.cwd.as_bytes()))),
        ("scratch", (!access.scratch.is_empty()).then(|| quote_list(access.scratch.texts()))),
        ("secrets", (!access.secrets.is_empty()).then(|| quote_list(&access.secrets))),
        ("env", (!env.is_empty()).then(|| format!("{{ {} }}", variables.join(", ")))),
        ("stdin", stdin.as_ref().map(|input| quote(&input.bytes))),
        ("network", (*network != Network::Closed).then(|| serde_json::json!(network).to_string())),
        ("timeout", deadlines.timeout.map(|timeout| timeout.as_secs_f64().to_string())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?))).collect()
}
