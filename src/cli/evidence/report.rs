//! `swarm runs report`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{Context, dossier};
use crate::report::{
    evidence::{markdown, page},
    one_line,
};

/// Say what a run changed and proved, and whether that still holds
#[derive(Args)]
#[command(after_help = "Examples:\n  swarm runs report last\n  swarm runs report k7m2qx --html /tmp/report.html")]
pub struct Report {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Write one self-contained page, with a timeline, diffs and the script, in place of Markdown
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Report {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let evidence = dossier(context, &context.find_run(&self.run)?)?.evidence()?;
        match self.html {
            None => context.output(&evidence, || markdown(&evidence)),
            Some(file) => {
                fs_err::write(&file, page(&evidence)?)?;
                let file = file.to_string_lossy();
                context
                    .output(&json!({ "run": evidence.run, "html": file }), || format!("wrote {}\n", one_line(&file)));
            }
        }
        Ok(0)
    }
}
