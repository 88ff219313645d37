//! What one job may connect to.

use serde::{Deserialize, Serialize};

use crate::model::{HostPattern, Service};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// It has the machine's own network, and the rest does not count.
    pub is_open: bool,
    pub registries: bool,
    pub hosts: Vec<HostPattern>,
    pub services: Vec<Service>,
}

impl Reach {
    /// Programs do not turn to a proxy for this machine, so a host that stands for it is a service.
    pub fn add_host(&mut self, host: HostPattern) {
        self.services.extend(host.services());
        self.hosts.push(host);
    }

    /// None for the open network.
    pub fn closed_but_for(&self) -> Option<Vec<Service>> {
        let mut services = self.services.clone();
        services.sort();
        services.dedup();
        (!self.is_open).then_some(services)
    }
}
