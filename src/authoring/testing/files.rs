//! The files and the history that a test starts with, and the files that it ends with.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Result, ensure};
use mlua::Value;

use crate::{
    config::Environment,
    lua::{FromScript, Options, invalid},
    model::{Bytes, Failure, RelPath},
    workspace::git,
};

/// A file without content is to be removed.
#[derive(Default)]
pub struct Files(pub Vec<(RelPath, Option<Bytes>)>);

impl FromScript for Files {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let file = |(name, content): (String, Value)| {
            let path = RelPath::parse(name.as_bytes()).map_err(invalid)?;
            if path.is_root() || path.is_in_git_dir() {
                return Err(invalid(format!("`{name}` in {what} is not a file of the workspace")));
            }
            let kept = Some(content).filter(|content| content.as_boolean() != Some(false));
            Ok((path, kept.map(|content| Bytes::read(&content, &format!("`{name}` in {what}"))).transpose()?))
        };
        BTreeMap::read(value, what)?.into_iter().map(file).collect::<Result<_, _>>().map(Self)
    }
}

pub fn is_program(content: &Bytes) -> bool {
    content.0.starts_with(b"#!")
}

impl Files {
    pub fn write(&self, root: &Path) -> Result<()> {
        for (path, content) in &self.0 {
            // A run may have left a link that leads out of the workspace.
            let linked = path.lineage().any(|part| part.under(root).is_symlink());
            ensure!(!linked, "`{path}` is, or is below, a symbolic link");
            let file = path.under(root);
            let Some(content) = content else {
                fs_err::remove_file(file)?;
                continue;
            };
            fs_err::create_dir_all(file.parent().unwrap_or(root))?;
            fs_err::write(&file, &content.0)?;
            fs_err::set_permissions(file, PermissionsExt::from_mode(if is_program(content) { 0o755 } else { 0o644 }))?;
        }
        Ok(())
    }
}

pub fn make_history(root: &Path, commits: Vec<Value>, environment: &Environment) -> Result<()> {
    // None of the user's git settings has a say.
    let mut environment = environment.only(&["PATH"]);
    environment.set("GIT_CONFIG_NOSYSTEM", "1");
    let git = |words: &[&str]| {
        let words = ["-c", "user.name=Test", "-c", "user.email=test@example.com"].iter().chain(words).map(OsStr::new);
        let arguments: Vec<_> = [OsStr::new("-C"), root.as_os_str()].into_iter().chain(words).collect();
        git(&environment, &arguments, b"").map(drop)
    };
    let mut branches = vec!["main".to_owned()];
    for (index, commit) in commits.iter().enumerate() {
        let commit = Options::new(commit, "a commit", &[&["files", "branch", "message"]])?;
        if index == 0 {
            git(&["init", "--quiet", "--initial-branch=main"])?;
        }
        match commit.get::<String>("branch")?.filter(|branch| index > 0 || branch != "main") {
            None => {}
            Some(known) if branches.contains(&known) => git(&["switch", "--quiet", &known])?,
            Some(new) => git(&["switch", "--quiet", "--create", &new]).map(|()| branches.push(new))?,
        }
        commit.or_default::<Files>("files")?.write(root)?;
        let message = commit.get("message")?.unwrap_or_else(|| "A commit".to_owned());
        git(&["add", "--all"])?;
        git(&["commit", "--quiet", "--allow-empty", "--message", &message])?;
    }
    Ok(())
}

pub fn read_all(root: &Path) -> Result<Vec<(Bytes, Vec<u8>)>> {
    let mut walk = ignore::WalkBuilder::new(root);
    let mut files = Vec::new();
    for entry in walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build() {
        let entry = entry?;
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            files.push((Bytes::from_os(entry.path().strip_prefix(root)?), fs_err::read(entry.path())?));
        }
    }
    Ok(files)
}
