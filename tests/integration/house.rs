//! The rules of the house: what may import what, and that the manual is true.

mod imports;

use std::path::{Path, PathBuf};

use crate::support::Project;

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let all = ignore::WalkBuilder::new(root.join(folder))
        .standard_filters(false)
        .build()
        .map(|entry| entry.unwrap().into_path());
    let wanted = all.filter(|path| path.extension().is_some_and(|own| own == extension));
    wanted.map(|path| (path.strip_prefix(root).unwrap().into(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn no_vendor_is_named_in_the_source() {
    let vendors = ["claude", "anthropic", "codex", "openai", "gemini", "opencode", "grok"];
    let named = files("src", "rs")
        .into_iter()
        .filter(|(_, source)| vendors.iter().any(|vendor| source.to_lowercase().contains(vendor)));
    assert_eq!(named.map(|(path, _)| path).collect::<Vec<_>>(), [] as [&Path; 0]);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let readme = (
        PathBuf::from("README.md"),
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/README.md")).unwrap(),
    );
    let pages = files("docs", "md");
    let unlisted: Vec<_> =
        pages.iter().map(|page| &page.0).filter(|path| !readme.1.contains(&format!("({})", path.display()))).collect();
    assert_eq!(unlisted, [] as [&Path; 0], "pages that the README does not list");
    for (path, text) in pages.iter().chain([&readme]) {
        let prose: String = text.split('`').step_by(2).collect();
        for target in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.is_empty() && !target.contains("://"))
        {
            assert!(
                Path::new(env!("CARGO_MANIFEST_DIR")).join(path).with_file_name(target).exists(),
                "{}: {target}",
                path.display()
            );
        }
    }
}

#[test]
fn a_program_can_embed_the_library() {
    let example = Project::binary().with_file_name("examples/embedding");
    assert!(example.exists(), "`cargo test` builds it, as does `cargo build --examples`");
    let project = Project::new();
    let script = project.save(
        "swarm.workflow { gates = { sane = { check = { 'true' } } } } return swarm.exec({ 'echo', 'hello world' }).stdout",
    );
    let output = project.command(example).arg(script).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "verified: \"hello world\\n\"\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
