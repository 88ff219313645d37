//! The rules of the house: what may import what, and that the manual is true.

use std::path::{Path, PathBuf};

use crate::support::Project;

/// From the top down. Modules in one row may use each other.
const ROWS: [&[&str]; 12] = [
    &["cli", "mcp"],
    &["report"],
    &["authoring"],
    &["lua"],
    &["evidence", "sessions", "maintenance"],
    &["engine"],
    &["admission", "verify"],
    &["router", "agent"],
    &["workspace"],
    &["supervisor"],
    &["store"],
    &["model", "config"],
];

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let all = ignore::WalkBuilder::new(root.join(folder))
        .standard_filters(false)
        .build()
        .map(|entry| entry.unwrap().into_path());
    let wanted = all.filter(|path| path.extension().is_some_and(|own| own == extension));
    wanted.map(|path| (path.strip_prefix(root).unwrap().into(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The modules named right after `crate::`, alone or in braces.
fn imported(source: &str) -> Vec<String> {
    let mut found = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            }
            starts.extend((depth == 1 && (c == ',' || c == '{')).then_some(at + 1));
        }
        found.extend(
            starts
                .iter()
                .map(|at| rest[*at..].trim_start().chars().take_while(char::is_ascii_alphabetic).collect::<String>()),
        );
    }
    found
}

#[test]
fn imports_point_down() {
    assert_eq!(imported("use crate::{a::{B, c}, d}; crate::e::f()"), ["", "a", "d", "e"]);
    let row = |module: &str| ROWS.iter().position(|row| row.contains(&module));
    let mut faults = Vec::new();
    for (path, source) in files("src", "rs").iter().filter(|(path, _)| path.iter().count() > 2) {
        let module = path.iter().nth(1).unwrap().to_str().unwrap();
        let own = row(module).unwrap_or_else(|| panic!("`{module}` is not in the table"));
        let upward = imported(source).into_iter().filter(|other| row(other).is_some_and(|theirs| theirs < own));
        faults.extend(upward.map(|other| format!("{} imports {other}", path.display())));
        let owners =
            [("rusqlite::", "store"), ("rmcp::", "mcp"), ("unsafe {", "supervisor"), ("Command::new(", "supervisor")];
        let stray = owners.iter().filter(|(mark, owner)| *owner != module && source.contains(mark));
        faults.extend(stray.map(|(mark, owner)| format!("{} has `{mark}`, which belongs in {owner}", path.display())));
    }
    assert_eq!(faults, [""; 0]);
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
