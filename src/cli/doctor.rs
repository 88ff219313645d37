//! `swarm doctor`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Common;
use crate::{config::Settings, engine, report, script::router};

/// Check the config, the store, views and pools, and give the fix for each fault
#[derive(Args)]
#[command(after_help = "Example:\n  swarm doctor")]
pub struct Doctor {}

impl Doctor {
    pub(super) fn run(self, common: &Common) -> Result<u8> {
        let findings = engine::doctor(Settings::without_config()?, router);
        let ok = findings.iter().all(|finding| finding.level != "fault");
        common.output(&json!({ "ok": ok, "findings": findings }), || report::findings(&findings));
        Ok(u8::from(!ok))
    }
}
