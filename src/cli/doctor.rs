//! `swarm doctor`

use super::prelude::*;
use crate::{config::Settings, lua::router, maintenance};

/// Check the config, the store, views and pools, and give the fix for each fault
#[derive(Args)]
pub struct Doctor {
    /// Instead, read all of the journal and check every blob against its hash
    #[arg(long)]
    store: bool,
}

pub(super) fn run(args: Doctor, common: &Common) -> Result<u8> {
    let settings = Settings::without_config()?;
    let findings = if args.store { maintenance::audit_store(&settings) } else { maintenance::doctor(settings, router) };
    let ok = findings.iter().all(|finding| finding.level != maintenance::Level::Fault);
    common.output(&json!({ "ok": ok, "findings": findings }), || report::findings(&findings));
    Ok(u8::from(!ok))
}
