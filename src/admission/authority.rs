//! A header against the operator's grants, and a request against the header.

use crate::{
    config::{Config, Grant, Grants},
    model::{Access, Allow, Change, Exec, Failure, Gate, Header, Kind, Limit, Network, RelPath, Request, list},
};

/// Agent calls that running a script grants by itself.
const GRANTED_AGENTS: u64 = 200;

pub fn missing_grants(header: &Header, grants: &Grants, config: &Config) -> Grants {
    let wanted =
        header.allow.secrets.iter().cloned().map(Grant::Secret).chain(header.allow.network.then_some(Grant::Network));
    let mut missing = Grants::default();
    missing.allow.extend(wanted.filter(|grant| !grants.allow.contains(grant) && !config.allow.contains(grant)));
    let most = config.max_agents.unwrap_or(GRANTED_AGENTS) as f64;
    if let Some(asked) = header.limits.get(Limit::Agents).filter(|asked| *asked > most)
        && !grants.limits.0.contains_key(&Limit::Agents)
    {
        missing.limits.0.insert(Limit::Agents, asked);
    }
    missing
}

/// A failure for each gate of `header` that needs more than `allow`.
pub fn denied_gates(header: &Header, allow: &Allow) -> impl Iterator<Item = Failure> {
    header.gates.iter().filter_map(|(name, definition)| {
        let request = Request::Gate { name: name.clone(), definition: definition.clone() };
        let denied = admit(&request, allow, false).err()?;
        Some(denied.kind.because(format!("gate `{name}`: {}", denied.message)).at(header.site.clone()))
    })
}

pub(super) fn require(allowed: bool, message: impl FnOnce() -> String) -> Result<(), Failure> {
    if allowed { Ok(()) } else { Err(Kind::DENIED.because(message())) }
}

/// `held_back` says that the task's changes do not reach the checkout yet.
pub fn admit(request: &Request, allow: &Allow, held_back: bool) -> Result<(), Failure> {
    match request {
        Request::Exec(exec) if exec.external => {
            require(!held_back, || {
                "an `external` acts on the real checkout, so it cannot run inside `isolate` or `race`, or under `--stage`".into()
            })?;
            admit_program(exec, Some(&allow.external), "external")?;
            admit_access(&exec.access, allow)
        }
        Request::Exec(exec)
        | Request::Gate { definition: Gate::Check(exec, _), .. }
        | Request::AddGate { definition: Gate::Check(exec, _), .. } => {
            admit_program(exec, allow.exec.as_ref(), "exec")?;
            admit_network(exec.network == Network::Open, allow)?;
            admit_access(&exec.access, allow)
        }
        Request::Agent(agent) => {
            if let Some(allowed) = &allow.agents {
                require(!allowed.is_empty(), || "`allow.agents` is empty, so this script may call no agent".into())?;
                let others: Vec<_> = agent.wanted.pools.iter().filter(|pool| !allowed.contains(pool)).collect();
                require(others.is_empty(), || {
                    format!("`allow.agents` lacks {}; add it, or use {}", list(&others), list(allowed))
                })?;
            }
            admit_network(agent.network, allow)?;
            admit_access(&agent.access, allow)
        }
        Request::Review(_) | Request::Gate { definition: Gate::Review(..), .. } => {
            require(allow.agents.as_ref().is_none_or(|pools| !pools.is_empty()), || {
                "a review needs an agent, but `allow.agents` is empty".into()
            })
        }
        Request::Write { path, .. } | Request::Remove(path) => admit_paths([path], allow),
        _ => Ok(()),
    }
}

fn admit_network(is_asked_for: bool, allow: &Allow) -> Result<(), Failure> {
    require(!is_asked_for || allow.network, || {
        "`network` needs `allow = { network = true }` in `swarm.workflow`".into()
    })
}

fn admit_program(exec: &Exec, allowed: Option<&Vec<String>>, field: &str) -> Result<(), Failure> {
    let (Some(allowed), program) = (allowed, &exec.argv[0]) else { return Ok(()) };
    require(allowed.iter().any(|name| name.as_bytes() == program.0), || {
        format!("`{program}` is not in `allow.{field}`; add it there in `swarm.workflow`")
    })?;
    require(!exec.env.contains_key("PATH"), || {
        format!("`env` cannot set `PATH`, since `allow.{field}` names programs; list the program's path there instead")
    })
}

fn admit_access(access: &Access, allow: &Allow) -> Result<(), Failure> {
    if let Some(glob) = access.write.plainly_outside(&allow.write) {
        return Err(Kind::DENIED.because(format!("`write` asks for `{glob}`, {}", outside(allow))));
    }
    let others: Vec<_> = access.secrets.iter().filter(|name| !allow.secrets.contains(name)).collect();
    require(others.is_empty(), || format!("`allow.secrets` lacks {}; add it there in `swarm.workflow`", list(&others)))
}

fn outside(allow: &Allow) -> String {
    format!("but this script may write {}; add it to `allow.write` in `swarm.workflow`", allow.write)
}

fn admit_paths<'a>(paths: impl IntoIterator<Item = &'a RelPath>, allow: &Allow) -> Result<(), Failure> {
    paths.into_iter().try_for_each(|path| {
        require(!path.is_root() && !path.is_in_git_dir(), || {
            format!("`{path}` cannot be written; use an `external` to change git's files")
        })?;
        require(allow.write.matches(path), || format!("`{path}` would change, {}", outside(allow)))
    })
}

/// A change can be any blob that a script stored, so every part of it is checked.
pub fn admit_change(change: &Change, allow: &Allow) -> Result<(), Failure> {
    admit_paths(change.edits().map(|edit| &edit.path), allow)?;
    let bare =
        change.made_dirs.iter().chain(&change.removed_dirs).filter(|dir| !change.touches_below(dir) || dir.is_root());
    admit_paths(bare.filter(|dir| dir.is_in_git_dir() || !allow.write.matches(&dir.join("*"))), allow)
}
