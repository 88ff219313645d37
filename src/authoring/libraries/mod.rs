//! Starting a project, and fetching and pinning the libraries that it uses.

mod fetch;
mod init;
mod manage;

pub use init::{Initialised, init};
pub use manage::{Consent, Installed, add, list, remove, sync, update};

pub use crate::lua::library::Authority;
