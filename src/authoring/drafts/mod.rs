//! Drafts: workflows that are built a step at a time, and run like a notebook.

mod baseline;
mod header;
mod notebook;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;

use baseline::Bookmark;
pub use notebook::Reuse;
pub use text::{Action, Step, Text};

use super::{
    Inputs, ScriptSource, Start,
    check::{Checked, check},
};
use crate::{
    config::{Grants, Saving, save},
    engine::Host,
    exec,
    lua::{NAME_RULE, Setting, library::lock_folder, names_in, store_text, workflow_name},
    model::{Hash, Report, suggest},
    store::RunRecord,
};

const FOLDER: &str = ".swarm/drafts";

/// A workspace's drafts.
pub struct Drafts {
    workspace: PathBuf,
}

#[derive(Serialize)]
pub struct Draft {
    pub name: String,
    pub file: String,
    /// With none, it is unfinished.
    pub steps: Vec<String>,
    pub source: String,
}

fn file_of(name: &str) -> String {
    format!("{FOLDER}/{name}.lua")
}

impl Draft {
    fn new(name: &str, text: Text) -> Self {
        Self { name: name.into(), file: file_of(name), steps: text.steps(), source: text.text }
    }
}

impl Drafts {
    pub fn of(workspace: &Path) -> Self {
        Self { workspace: workspace.into() }
    }

    fn folder(&self) -> PathBuf {
        self.workspace.join(FOLDER)
    }

    pub fn names(&self) -> Vec<String> {
        names_in(&self.folder())
    }

    fn existing(&self, name: &str) -> Result<PathBuf> {
        let names = self.names();
        ensure!(names.iter().any(|known| known == name), "there is no draft `{name}`; {}", suggest(name, &names));
        Ok(self.workspace.join(file_of(name)))
    }

    /// The folder ignores itself, so that saving a draft changes neither the revision nor `git status`.
    fn prepare_folder(&self) -> Result<()> {
        save(&self.folder().join(".gitignore"), b"*\n", Saving::NewSource).map(drop)
    }

    pub fn read(&self, name: &str) -> Result<Text> {
        let text = Text::parse(fs_err::read_to_string(self.existing(name)?)?);
        text.with_context(|| format!("cannot read `{}`; `swarm draft edit {name}` opens it", file_of(name)))
    }

    pub fn show(&self, name: &str) -> Result<Draft> {
        Ok(Draft::new(name, self.read(name)?))
    }

    /// The draft as a script, if it has a step.
    pub fn finished(&self, name: &str) -> Result<ScriptSource> {
        let advice = "add one with `swarm draft add`, or begin one with a `-- step: NAME` line";
        let has_steps = !self.read(name)?.steps().is_empty();
        ensure!(has_steps, "the draft `{name}` is unfinished: it has no steps yet; {advice}");
        Ok(ScriptSource::File { name: file_of(name), path: self.existing(name)? })
    }

    pub fn create(&self, name: &str) -> Result<Draft> {
        let is_fit = workflow_name(&format!("{name}.lua")).is_some();
        ensure!(is_fit, "`{name}` cannot name a draft; {NAME_RULE}, and do not end with `_test`");
        self.prepare_folder()?;
        let text = Text::blank(name)?;
        let created = save(&self.workspace.join(file_of(name)), text.text.as_bytes(), Saving::NewSource)?;
        ensure!(created, "there is a draft `{name}` already");
        Ok(Draft::new(name, text))
    }

    pub fn check(&self, host: &Host, name: &str) -> Result<Checked> {
        self.check_text(host, name, &fs_err::read_to_string(self.existing(name)?)?)
    }

    fn check_text(&self, host: &Host, name: &str, text: &str) -> Result<Checked> {
        let path = self.workspace.join(file_of(name));
        // A blank file is an unfinished draft, though it would be no script.
        let text = if text.trim().is_empty() { ";" } else { text };
        let program = store_text((file_of(name), Some(path), text.into()), None, &host.store)?;
        check(&Setting::new(host, &self.workspace), &program, None)
    }

    /// Saves what `edit` makes of the draft, if that passes the check. Other changes wait their turn.
    pub fn change(&self, host: &Host, name: &str, edit: impl FnOnce(Text) -> Result<Text>) -> Result<Draft> {
        self.replace(host, name, || edit(self.read(name)?))
    }

    fn replace(&self, host: &Host, name: &str, new: impl FnOnce() -> Result<Text>) -> Result<Draft> {
        let (path, _lock) = (self.existing(name)?, lock_folder(&self.folder())?);
        let text = new()?;
        if let Some(mut refusal) = self.check_text(host, name, &text.text)?.refusal() {
            if refusal.message.contains("<eof> expected") {
                refusal.message += "; if a step ends with `return`, no step can follow it: use `--before`";
            }
            refusal.message += "\nthe draft is as it was";
            return Err(refusal.into());
        }
        save(&path, text.text.as_bytes(), Saving::Source)?;
        Ok(Draft::new(name, text))
    }

    /// Opens a copy in the user's editor. What is refused stays in that copy, and a change made meanwhile is merged.
    pub fn edit(&self, host: &Host, name: &str) -> Result<Draft> {
        let path = self.existing(name)?;
        let opened = fs_err::read_to_string(&path)?;
        let copy = tempfile::Builder::new().prefix(&format!("{name}.")).suffix(".lua").tempfile_in(self.folder())?;
        let copy = copy.into_temp_path().keep()?;
        fs_err::write(&copy, &opened)?;
        let saved = exec::edit(&host.settings.environment, &copy).and_then(|()| {
            self.replace(host, name, || {
                let merged = diffy::merge(&opened, &fs_err::read_to_string(&path)?, &fs_err::read_to_string(&copy)?);
                Text::parse(merged.map_err(|_| anyhow!("the same lines of the draft were changed meanwhile"))?)
            })
        });
        if saved.is_err() && fs_err::read(&copy).is_ok_and(|edited| edited != opened.as_bytes()) {
            return saved.map_err(|error| anyhow!("{error:#}\nyour edit is kept in `{}`", copy.display()));
        }
        let _ = fs_err::remove_file(&copy);
        saved
    }

    pub fn export(&self, host: &Host, name: &str, file: &Path, replace: bool) -> Result<()> {
        self.finished(name)?;
        let text = self.read(name)?.text;
        self.check_text(host, name, &text)?.refusal().map_or(Ok(()), Err)?;
        let saving = if replace { Saving::Source } else { Saving::NewSource };
        ensure!(save(file, text.as_bytes(), saving)?, "`{}` exists; add `--force` to replace it", file.display());
        Ok(())
    }

    pub fn delete(&self, host: &Host, name: &str) -> Result<()> {
        let (path, _lock) = (self.existing(name)?, lock_folder(&self.folder())?);
        self.bookmark(name).write(host, None)?;
        Ok(fs_err::remove_file(path)?)
    }

    fn bookmark(&self, name: &str) -> Bookmark {
        let hash = Hash::of_parts(&[self.workspace.as_os_str().as_encoded_bytes(), name.as_bytes()]);
        Bookmark { key: format!("draft:{hash}"), workspace: self.workspace.clone() }
    }

    /// An error is a refusal: nothing ran.
    pub fn run(&self, host: &Host, name: &str, inputs: Inputs, grants: Grants, reuse: Reuse) -> Result<Report> {
        let (source, workspace) = (self.finished(name)?, self.workspace.clone());
        self.prepare_folder()?;
        let start = Start { source, workspace, inputs, grants, stage: false, ceiling: None };
        notebook::run(host, self.bookmark(name), &start, reuse)
    }
}

/// The host with which to resume a run, so that a draft whose run it is can go on from there.
pub(super) fn host_to_resume(host: &Host, record: &RunRecord) -> Host {
    match Path::new(&record.program.script.name).file_stem().filter(|_| record.program.draft) {
        Some(name) => Drafts::of(&record.workspace).bookmark(&name.to_string_lossy()).keeping(host, false),
        None => host.clone(),
    }
}
