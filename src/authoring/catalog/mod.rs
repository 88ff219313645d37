//! Finds a workflow by its name, for a person or for a running script.

mod about;

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value;

pub use about::{About, describe};

use super::{Inputs, ScriptSource, built_in_workflow, check::check, drafts::Drafts, libraries};
use crate::{
    engine::Host,
    lua::{Children, Family, NAME_RULE, Setting, builtin, is_name, library::Library, names_in},
    model::{Allow, Failure, suggest},
    store::{Program, Source},
};

pub struct Found {
    pub source: ScriptSource,
    /// The most that it may do, whoever runs it.
    pub ceiling: Option<Allow>,
}

impl From<ScriptSource> for Found {
    fn from(source: ScriptSource) -> Self {
        Self { source, ceiling: None }
    }
}

/// What a person typed: a file if there is one, and otherwise a name.
pub fn locate(typed: &Path, workspace: &Path) -> Result<Found> {
    let is_file = typed.exists() && !typed.is_dir();
    match typed.to_str().filter(|name| !is_file && name.splitn(2, '/').all(is_name)) {
        Some(name) => find_workflow(name, workspace),
        None if !is_file && workspace.join(format!("workflows/{}.lua", typed.display())).is_file() => {
            bail!("`{0}` cannot name a workflow, so give its file, `workflows/{0}.lua`; {NAME_RULE}", typed.display())
        }
        None => Ok(ScriptSource::File { name: typed.display().to_string(), path: typed.into() }.into()),
    }
}

/// `LIBRARY/workflow` is a library's. Otherwise the project's `workflows/` come first, then drafts, then the built-in ones.
pub fn find_workflow(name: &str, workspace: &Path) -> Result<Found> {
    if let Some((library, workflow)) = name.split_once('/') {
        let missing = || format!("there is no workflow `{name}`, since `swarm.toml` names no library `{library}`");
        return in_library(&Library::in_project(workspace, library)?.with_context(missing)?, workflow);
    }
    let (own, drafts) = (names_in(&workspace.join("workflows")), Drafts::of(workspace));
    if own.iter().any(|own| own == name) {
        return Ok(in_project(name, workspace).into());
    }
    if drafts.names().iter().any(|draft| draft == name) {
        return Ok(drafts.finished(name)?.into());
    }
    built_in(name, [own, drafts.names()].concat())
}

/// A library's workflow sees that library's names, and none of the project's.
fn find_workflow_for(caller: &Source, name: &str, workspace: &Path) -> Result<Found> {
    let Some(library) = Library::of(caller)? else { return find_workflow(name, workspace) };
    match name.split_once('/') {
        Some((other, workflow)) => {
            let missing = || format!("the library `{}` depends on no library `{other}`", library.scope);
            in_library(&library.dependency(other)?.with_context(missing)?, workflow)
        }
        None if library.workflows().iter().any(|own| own == name) => in_library(&library, name),
        None => built_in(name, library.workflows()),
    }
}

/// The script with the workflows that it calls, and a check of each child before it starts.
pub(super) fn family(setting: Setting, program: &Program) -> Result<Family> {
    Family::new(setting, program, &Catalog)
}

struct Catalog;

impl Children for Catalog {
    fn find(&self, setting: &Setting, caller: &Source, name: &str) -> Result<Program> {
        find_workflow_for(caller, name, &setting.workspace)?.source.store(None, Inputs::new(), &setting.host.store)
    }

    fn check(&self, setting: &Setting, program: &Program, lent: &Allow) -> Result<(Value, Option<Failure>)> {
        let checked = check(setting, program, Some(lent))?;
        Ok((serde_json::to_value(&checked)?, checked.refusal()))
    }
}

fn in_project(name: &str, workspace: &Path) -> ScriptSource {
    let file = format!("workflows/{name}.lua");
    ScriptSource::File { path: workspace.join(&file), name: file }
}

fn in_library(library: &Library, name: &str) -> Result<Found> {
    let known = library.workflows();
    if !known.iter().any(|known| known == name) {
        bail!("the library `{}` has no workflow `{name}`; {}", library.scope, suggest(name, known));
    }
    let (name, path) = library.place(&format!("workflows/{name}.lua"));
    Ok(Found { source: ScriptSource::File { name, path }, ceiling: Some(library.authority().allow()?) })
}

fn built_in(name: &str, mut others: Vec<String>) -> Result<Found> {
    others.extend(builtin::workflow_names().map(String::from));
    let source = built_in_workflow(name).filter(|_| builtin::workflow_names().any(|known| known == name));
    Ok(source.with_context(|| format!("there is no workflow `{name}`; {}", suggest(name, others)))?.into())
}

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    /// `project`, `draft`, `library` or `built-in`.
    pub origin: &'static str,
    pub description: Option<String>,
    /// Why it does not run by this name.
    pub problem: Option<String>,
}

/// All that has a name, in the order in which names are looked up.
pub fn list_workflows(host: &Host, workspace: &Path) -> Result<Vec<Listed>> {
    let (mut all, drafts) = (Vec::<Listed>::new(), Drafts::of(workspace));
    let mut add = |name: String, origin, found: Result<Found>| {
        let about = found.and_then(|found| describe(host, workspace, &found.source));
        let hidden =
            all.iter().find(|first| first.name == name).map(|first| format!("hidden by the {} one", first.origin));
        let problem = hidden.or(about.as_ref().err().map(|error| format!("{error:#}")));
        all.push(Listed { name, origin, description: about.ok().and_then(|about| about.description), problem });
    };
    for name in names_in(&workspace.join("workflows")) {
        add(name.clone(), "project", Ok(in_project(&name, workspace).into()));
    }
    for name in drafts.names() {
        add(name.clone(), "draft", drafts.finished(&name).map(Found::from));
    }
    for library in libraries::list(workspace)? {
        if let Some(problem) = library.problem {
            add(format!("{}/", library.name), "library", Err(anyhow::Error::msg(problem)));
        }
        for name in library.workflows {
            add(name.clone(), "library", find_workflow(&name, workspace));
        }
    }
    for name in builtin::workflow_names() {
        add(name.into(), "built-in", built_in(name, Vec::new()));
    }
    Ok(all)
}
