//! Runs a program for the host itself, as the user and outside any view.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{config::Environment, model::tail};

/// What a git hook that calls swarm would pass on, and which would aim git at the hook's repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// Gives git's stdout. It has the user's credentials, but runs no hook, and no program that an address names.
pub fn git(environment: &Environment, arguments: &[&OsStr], stdin: &[u8]) -> Result<Vec<u8>> {
    let mut input = tempfile::tempfile()?;
    input.write_all(stdin)?;
    input.rewind()?;
    let output = Command::new("git")
        .env_clear()
        .envs(environment.0.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.contains(&name.as_str())))
        .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
        .args(["--no-replace-objects", "-c", "core.hooksPath=/dev/null"])
        .args(arguments)
        .stdin(input)
        .output()
        .context("cannot run `git`")?;
    ensure!(output.status.success(), "git says: {}", tail(&output.stderr));
    Ok(output.stdout)
}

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
