//! What kind of project a workspace is: what its files show, and what its `swarm.toml` says.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use regex_lite::Regex;
use serde::{Deserialize, de::IgnoredAny};

use super::{files::entries, git::Repository, secrets::read_env_file};
use crate::{
    config::{Ecosystem, Grant, TABLE, UsualLine, ecosystems},
    model::{Change, Globs, Project, Setup, fits},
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

/// At most one for each language, in the workspace at `root` as `change` leaves it.
pub fn detect(root: &Path, change: &Change) -> Vec<Detected> {
    let mut names = names_in(root);
    for edit in change.edits().filter(|edit| edit.path.parts().nth(1).is_none()) {
        let name = edit.path.to_string();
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
        let detected: Vec<_> = detect(root, &Change::default()).iter().map(|it| it.ecosystem).collect();
        let manifests = || detected.iter().flat_map(|tool| tool.when.clone());
        let setup = setup.map(|DeclaredSetup { run, when }| {
            let when = Globs::parse(&when.unwrap_or_else(|| manifests().collect()));
            anyhow::Ok(Setup { run, when: when.map_err(|why| anyhow!("`setup.when`: {why}"))? })
        });
        let mut sources: Vec<_> =
            detected.iter().flat_map(|tool| TABLE.sources[&tool.language].clone()).chain(manifests()).collect();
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
