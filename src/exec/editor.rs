//! Runs the user's editor, as the user and outside any view.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::config::Environment;

/// Opens `file` in the user's editor, on this terminal, and waits for it.
pub fn edit(environment: &Environment, file: &Path) -> Result<()> {
    let editor = environment.get("VISUAL").or(environment.get("EDITOR")).map_or("vi".into(), |editor| editor.text());
    let words = shell_words::split(&editor).with_context(|| format!("cannot read the editor's command, `{editor}`"))?;
    let (program, arguments) = words.split_first().context("`EDITOR` is blank")?;
    let status = Command::new(program).args(arguments).arg(file).status();
    let status = status.with_context(|| format!("cannot run `{editor}`; set `EDITOR` to your editor"))?;
    ensure!(status.success(), "`{editor}` ended with {status}");
    Ok(())
}
