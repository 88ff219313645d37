//! What swarm makes of a workspace's project.

use std::path::Path;

use anyhow::Result;

use super::finding::{Finding, fault, sound, warning};
use crate::{
    admission::is_trusted,
    config::{Credentials, Settings, named_registries},
    engine::steps,
    model::{Change, RelPath, list},
    store::Store,
    workspace::{Workspace, detect, project_folders, read_project, receipts},
};

pub fn check_project(settings: &Settings, store: &Store, root: &Path) -> Result<Vec<Finding>> {
    let project = match read_project(root) {
        Ok(project) => project,
        Err(error) => return Ok(vec![fault("project", format!("{error:#}"), "correct that file")]),
    };
    let (detected, mut findings) = (detect(root, &RelPath::default(), &Change::default()), Vec::new());
    for found in &detected {
        let (tool, area) = (found.ecosystem, format!("project {}", found.ecosystem.name));
        let mut facts = vec![format!("a {} project", tool.language)];
        facts.extend(match (found.is_member, tool.receipts.is_empty()) {
            (true, _) => Some("whose lockfile is in a folder above, so jobs cannot change its dependencies".into()),
            (_, true) => None,
            _ if receipts(tool, root).is_empty() => Some("with no environment in the checkout".into()),
            _ => Some("installed".into()),
        });
        let registries = named_registries(tool, settings);
        facts.extend((!registries.is_empty()).then(|| format!("your settings name {}", list(&registries))));
        let has_tokens = !Credentials::of(tool, settings).values.is_empty();
        facts.extend(has_tokens.then(|| format!("setup gets your tokens with `--allow credentials:{}`", tool.name)));
        findings.push(match settings.environment.find_program(&tool.program.as_str().into()) {
            Some(_) => sound(&area, facts.join(", ")),
            None => warning(
                &area,
                format!("`{}` is not on PATH", tool.program),
                "install it, unless the project brings its own",
            ),
        });
    }
    let folders = Workspace::open(root, store).map_or(vec![RelPath::default()], |it| project_folders(&it));
    for step in steps(project.setup.as_ref(), root, &folders, &Change::default()) {
        let lines: Vec<_> = step.setup.run.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
        let line = lines.join("\n           ");
        findings.push(sound("setup", format!("after a change to {}: {line}", step.setup.when)));
    }
    findings.extend(match &project.check {
        Some(check) => Some(sound("check", check)),
        None if detected.is_empty() => None,
        None => Some(warning("check", "there is no usual one", "set `check` under `[project]` in swarm.toml")),
    });
    findings.extend((!project.sources.is_empty()).then(|| sound("sources", project.sources.join(" "))));
    findings.extend(match project.needs.join(" ") {
        needs if needs.is_empty() => None,
        needs if is_trusted(store, root, &project)? => Some(sound("needs", needs)),
        needs => Some(warning("needs", format!("not trusted: {needs}"), "run `swarm trust`, if you agree to them")),
    });
    Ok(findings)
}
