//! What a job that failed was kept from, of what it would have had by hand.

use std::{cell::LazyCell, collections::BTreeSet};

use super::{exposure::is_socket, network::listeners, supervisor::Refusal};
use crate::{
    config::{Environment, Grant, home_variables, listed},
    model::{Service, Withheld, fits},
};

const UNMISSED: &str = include_str!("../../lua/lists/unmissed.txt");

/// A connection counts only if there is something at its other end.
pub fn connections(refusals: &[Refusal]) -> Vec<Withheld> {
    let ports = LazyCell::new(|| BTreeSet::from_iter(listeners().map(|it| it.port)));
    let describe = |refusal: &Refusal| {
        let (what, grant) = match refusal {
            Refusal::Service(service @ Service::Port(port)) if ports.contains(port) => {
                (format!("port {port} of this machine"), Grant::Service(service.clone()))
            }
            Refusal::Service(service @ Service::Socket(path))
                if is_socket(path.as_path()) && !is_unmissed(&path.text()) =>
            {
                (format!("the socket {path}"), Grant::Service(service.clone()))
            }
            Refusal::Direct(address) => {
                (format!("a connection to {address} that did not go through its proxy"), Grant::NetworkForAll)
            }
            Refusal::Service(_) | Refusal::Lookup => return None,
        };
        Some(Withheld { what, grant: grant.to_string() })
    };
    refusals.iter().filter_map(describe).collect()
}

fn is_unmissed(name: &str) -> bool {
    listed(UNMISSED).any(|pattern| fits(pattern, name))
}

/// Those of the user's variables that the job lacked, and whose names are words of its output.
pub fn variables(users: &Environment, jobs: &Environment, output: &[u8]) -> Vec<Withheld> {
    let words: BTreeSet<_> = output.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').collect();
    let is_missed = |name: &&String| {
        let is_moved = || home_variables().any(|(moved, _)| moved == *name);
        words.contains(name.as_bytes())
            && !jobs.0.contains_key(*name)
            && users.get(name).is_some()
            && !is_unmissed(name)
            && !is_moved()
    };
    let describe =
        |name: &String| Withheld { what: format!("the variable {name}"), grant: Grant::Env(name.clone()).to_string() };
    users.0.keys().filter(is_missed).map(describe).collect()
}
