//! A job's ways out: a proxy to the hosts that it may reach, and tunnels to this machine's services.

mod gateway;
mod outbound;
mod proxy;
mod reach;
mod sockets;
mod traffic;

pub use gateway::Gateway;
pub use outbound::Outbound;
pub use reach::Reach;
pub use sockets::{datagram_sockets, listeners};
pub use traffic::Admission;
