//! `swarm trust`

use super::prelude::*;
use crate::{admission::trust, workspace::read_project};

/// Grant this workspace's runs the `needs` that its swarm.toml lists now
#[derive(Args)]
pub struct Trust {
    /// Instead, take that back
    #[arg(long)]
    revoke: bool,
}

pub(super) fn run(args: Trust, context: &Context) -> Result<u8> {
    let root = context.workspace()?;
    let needs = if args.revoke { Vec::new() } else { read_project(&root)?.needs };
    trust(&context.host.store, &root, &needs)?;
    context.succeed(&json!({ "trusted": needs }), || match needs.is_empty() {
        true if args.revoke => "nothing is trusted here now\n".into(),
        true => "swarm.toml lists no `needs` under `[project]`, so nothing is trusted here\n".into(),
        false => report::path_lines("trusted", &needs),
    })
}
