//! `swarm runs export`

use crate::{
    cli::prelude::*,
    evidence::export,
    report::evidence::{markdown, page},
};

/// Write a run's report, and each effect's command and output, into a new folder
#[derive(Args)]
pub struct Export {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// A folder that is empty or not there yet
    dir: PathBuf,
}

pub(super) fn run(args: Export, context: &Context) -> Result<u8> {
    let run = context.find_work(&args.run)?;
    let dossier = context.dossier(&run)?;
    let evidence = dossier.evidence()?;
    let documents = [
        ("report.md", markdown(&evidence)),
        ("report.json", serde_json::to_string_pretty(&evidence)? + "\n"),
        ("report.html", page(&evidence)?),
    ];
    let (effects, dir) = (export(&dossier, &documents, &args.dir)?, args.dir.to_string_lossy());
    context.succeed(&json!({ "run": run.id, "dir": dir, "effects": effects }), || {
        format!("wrote the report and {} to {}\n", count(effects, "effect"), report::one_line(&dir))
    })
}
