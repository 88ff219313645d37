//! What kind of project a workspace is: what its files show, and what its `swarm.toml` says.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use regex_lite::Regex;
use serde::{Deserialize, de::IgnoredAny};

use super::{checkout::Workspace, files::entries, git::Repository, secrets::read_env_file};
use crate::{
    config::{Ecosystem, Grant, TABLE, UsualLine, ecosystems},
    model::{Change, Globs, Project, RelPath, Setup, fits},
};

pub const MANIFEST: &str = "swarm.toml";

/// The table `[project]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    check: Option<String>,
    setup: Option<DeclaredSetup>,
    needs: Vec<Grant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in `{ run = \"npm ci\", when = [\"package-lock.json\"] }`")]
struct DeclaredSetup {
    run: String,
    when: Option<Vec<String>>,
}

pub struct Detected {
    pub ecosystem: &'static Ecosystem,
    /// Its lockfile and its environment are in a folder above the workspace, where no job can change them.
    pub is_member: bool,
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    entries(folder).unwrap_or_default().iter().filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// At most one for each language, in a `folder` of the workspace at `root`, as `change` leaves it.
pub fn detect(root: &Path, folder: &RelPath, change: &Change) -> Vec<Detected> {
    let root = &folder.under(root);
    let mut names = names_in(root);
    for edit in change.edits().filter(|edit| edit.path.parent().as_ref() == Some(folder)) {
        let name = edit.path.name().to_string_lossy().into_owned();
        if edit.after.is_some() {
            names.insert(name)
        } else {
            names.remove(&name)
        };
    }
    let is_marked = |tool: &Ecosystem, names: &BTreeSet<String>| {
        tool.marks
            .iter()
            .any(|mark| names.contains(mark) || mark.contains('*') && names.iter().any(|it| fits(mark, it)))
    };
    let mut found: Vec<Detected> = Vec::new();
    for ecosystem in ecosystems().filter(|tool| is_marked(tool, &names)) {
        if found.iter().any(|it| it.ecosystem.language == ecosystem.language) {
            continue;
        }
        // The first of `when` is the lockfile.
        let has_lock = |tool: &Ecosystem, folder: &Path| tool.when.first().is_some_and(|it| folder.join(it).exists());
        let top = Repository::holding(root).filter(|_| !has_lock(ecosystem, root));
        let mut above =
            root.ancestors().skip(1).take_while(|it| top.as_ref().is_some_and(|git| it.starts_with(git.top())));
        let kin = || ecosystems().filter(|tool| tool.language == ecosystem.language);
        let owner = above.find_map(|folder| kin().find(|tool| has_lock(tool, folder)));
        found.push(Detected { ecosystem: owner.unwrap_or(ecosystem), is_member: owner.is_some() });
    }
    found
}

/// The first of `lines` that fits the workspace at `root`.
pub fn usual_line(lines: &[UsualLine], root: &Path) -> Option<String> {
    let holds = |file: &Path, pattern: &String| {
        let text = std::fs::read(file).unwrap_or_default();
        Regex::new(pattern).expect("it is a pattern").is_match(&String::from_utf8_lossy(&text))
    };
    let applies = |file: &String, pattern: Option<&String>| {
        root.join(file).is_file() && pattern.is_none_or(|pattern| holds(&root.join(file), pattern))
    };
    let usual = lines.iter().find(|it| it.file.as_ref().is_none_or(|file| applies(file, it.holds.as_ref())));
    usual.map(|check| check.run.clone())
}

/// The workspace's own, and each that has a tracked mark and an environment.
pub fn project_folders(workspace: &Workspace) -> Vec<RelPath> {
    let (root, repository, mut folders) =
        (workspace.root(), workspace.repository(), BTreeSet::from([RelPath::default()]));
    let Some((git, Ok(Some(index)))) = repository.as_ref().map(|git| (git, git.index())) else {
        return Vec::from_iter(folders);
    };
    let marks: Vec<_> = ecosystems()
        .filter(|it| !it.receipts.is_empty())
        .flat_map(|tool| tool.marks.iter().map(move |it| (it, tool)))
        .collect();
    for path in index.entries().iter().filter_map(|entry| str::from_utf8(entry.path(index)).ok()?.rsplit_once('/')) {
        for (_, tool) in
            marks.iter().filter(|(mark, _)| mark.as_bytes().last() == path.1.as_bytes().last() && fits(mark, path.1))
        {
            let place = git.top().join(path.0);
            let inside = place.strip_prefix(root).ok().filter(|_| !receipts(tool, &place).is_empty());
            folders.extend(inside.and_then(|it| RelPath::parse(it.to_str()?.as_bytes()).ok()));
        }
    }
    Vec::from_iter(folders)
}

/// At the top, where agents leave their scratch files, only those count that are there already.
fn sources_of(tool: &Ecosystem, root: &Path) -> Vec<String> {
    const MOST_NAMED: usize = 20;
    let narrow = |glob: &String| {
        let Some(ending) = glob.strip_prefix("**/*.") else { return vec![glob.clone()] };
        let kind = Globs::parse(&[glob]).expect("it is a glob");
        let is_source = |name: &String| !name.starts_with('.') && kind.matches(&RelPath::default().join(name));
        let present: Vec<_> = names_in(root).into_iter().filter(is_source).collect();
        let is_plain = |name: &String| name.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c));
        match present.len() <= MOST_NAMED && present.iter().all(is_plain) {
            true => [format!("*/**/*.{ending}")].into_iter().chain(present).collect(),
            false => vec![glob.clone()],
        }
    };
    TABLE.sources[&tool.language].iter().flat_map(narrow).collect()
}

pub fn read_project(root: &Path) -> Result<Project> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Manifest {
        project: Declared,
        #[serde(rename = "allow")]
        _allow: IgnoredAny,
        #[serde(rename = "libraries")]
        _libraries: IgnoredAny,
    }
    let read = || {
        let Declared { check, setup, needs } =
            toml::from_slice::<Manifest>(&read_env_file(&root.join(MANIFEST)))?.project;
        let is_blank = |line: &String| line.trim().is_empty();
        ensure!(!check.as_ref().is_some_and(is_blank), "`check` is blank, and would always pass");
        for need in &needs {
            let may_ask = matches!(need, Grant::Env(_) | Grant::Service(_) | Grant::Host(_) | Grant::Credentials(_));
            ensure!(may_ask, "`needs` cannot have `{need}`; it takes `env:`, `service:`, `host:` and `credentials:`");
        }
        let detected: Vec<_> =
            detect(root, &RelPath::default(), &Change::default()).iter().map(|it| it.ecosystem).collect();
        let manifests = || detected.iter().flat_map(|tool| tool.when.clone());
        let setup = setup.map(|DeclaredSetup { run, when }| {
            let when = Globs::parse(&when.unwrap_or_else(|| manifests().collect()));
            anyhow::Ok(Setup { run, when: when.map_err(|why| anyhow!("`setup.when`: {why}"))? })
        });
        let mut sources: Vec<_> = detected.iter().flat_map(|tool| sources_of(tool, root)).chain(manifests()).collect();
        let mut seen = BTreeSet::new();
        sources.retain(|glob| seen.insert(glob.clone()));
        let check = check.or_else(|| detected.iter().find_map(|tool| usual_line(&tool.checks, root)));
        anyhow::Ok(Project {
            check,
            sources,
            setup: setup.transpose()?,
            needs: needs.iter().map(Grant::to_string).collect(),
        })
    };
    read().with_context(|| format!("cannot read `{MANIFEST}`"))
}

/// What the last install has left in the checkout at `root`: each receipt's place. None is there if there was none.
pub fn receipts(tool: &Ecosystem, root: &Path) -> Vec<PathBuf> {
    let expand = |receipt: &String| {
        receipt.split('/').fold(vec![root.to_owned()], |places, part| {
            let within = |place: &PathBuf| match part {
                "*" => names_in(place).iter().map(|name| place.join(name)).collect(),
                name => Vec::from_iter(Some(place.join(name)).filter(|it| it.exists())),
            };
            places.iter().flat_map(within).collect()
        })
    };
    tool.receipts.iter().map(expand).find(|found| !found.is_empty()).unwrap_or_default()
}
