//! `swarm runs report`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use crate::{
    cli::Context,
    report::{
        evidence::{is_page, markdown, page},
        one_line,
    },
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

/// An earlier page may be replaced, and so may an empty file such as `mktemp` makes.
fn holds_other_work(file: &Path) -> Result<bool> {
    Ok(file.metadata().is_ok_and(|meta| meta.is_file() && meta.len() > 0) && !is_page(fs_err::File::open(file)?)?)
}

impl Report {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let evidence = context.dossier(&context.find_work(&self.run)?)?.evidence()?;
        match self.html {
            None => context.output(&evidence, || markdown(&evidence)),
            Some(file) => {
                ensure!(
                    !holds_other_work(&file)?,
                    "`{}` is there already, and is not the page of a report; name another file",
                    file.display()
                );
                fs_err::write(&file, page(&evidence)?)?;
                let file = file.to_string_lossy();
                context
                    .output(&json!({ "run": evidence.run, "html": file }), || format!("wrote {}\n", one_line(&file)));
            }
        }
        Ok(0)
    }
}
