//! Relative paths, and the globs that name them.

use swarm::model::{Globs, RelPath};

#[test]
fn paths_are_normalised_and_stay_inside() {
    assert_eq!(RelPath::parse(b"./a//b/../c/").unwrap().as_bytes(), b"a/c");
    for outside in ["..", "a/../../b", "/etc/passwd"] {
        assert!(RelPath::parse(outside.as_bytes()).is_err(), "{outside}");
    }
}

#[test]
fn stored_paths_are_checked_again_and_keep_their_bytes() {
    assert!(serde_json::from_str::<RelPath>("\"../x\"").is_err());
    let odd = RelPath::parse(b"caf\xe9").unwrap();
    assert_eq!(serde_json::from_str::<RelPath>(&serde_json::to_string(&odd).unwrap()).unwrap(), odd);
}

fn globs(patterns: &[&str]) -> Globs {
    Globs::parse(patterns).unwrap()
}

fn path(text: &str) -> RelPath {
    RelPath::parse(text.as_bytes()).unwrap()
}

#[test]
fn a_glob_names_files_and_whole_folders() {
    for (patterns, candidate, expected) in [
        (&["src/**"][..], "src/a/b.rs", true),
        (&["src/*"], "src/a/b.rs", false),
        (&["*.rs"], "src/b.rs", false),
        (&["./src/"], "src/b.rs", true),
        (&["src"], "src/b.rs", true),
        (&["src"], "src2/b.rs", false),
        (&["!src/gen", "**"], "src/gen/b.rs", false),
        (&["app/[id]/page.js"], "app/[id]/page.js", true),
        (&["app/[id]/**"], "app/[id]/page.js", true),
        (&["app/[...slug]/*.js"], "app/[...slug]/page.js", true),
        (&["**", "!**/generated"], "a/generated/b.rs", false),
        (&["**", "!src/*"], "src/a/b.rs", true),
        (&["**"], ".hidden/x", true),
    ] {
        assert_eq!(globs(patterns).matches(&path(candidate)), expected, "{patterns:?} on {candidate}");
    }
}

#[test]
fn only_a_glob_that_spells_an_ignored_path_names_it() {
    for (pattern, ignored, expected) in [
        ("dist/**", "dist", true),
        ("pkg/*/dist/**", "pkg/a/dist", true),
        ("**/*.log", "a/b.log", true),
        ("**", "dist", false),
        ("pkg/**", "pkg/dist", false),
        ("**/*.js", "dist", false),
    ] {
        let ignored = path(ignored);
        assert_eq!(globs(&[pattern]).takes(&ignored, true, Some(&ignored)), expected, "{pattern} on {ignored}");
    }
}

#[test]
fn a_write_is_plainly_outside_only_when_nothing_can_match_both() {
    let ceiling = globs(&["src/**", "README.md", "!src/gen/**", "!**/*.lock"]);
    for inside in ["**", "src/a.rs", "src/*/b.rs", "README.md", "*.md"] {
        assert_eq!(globs(&[inside]).plainly_outside(&ceiling), None, "{inside}");
    }
    for outside in ["tests/**", "Cargo.toml", "src/gen/**", "src/gen/a.rs", "src/a.lock"] {
        assert_eq!(globs(&[outside]).plainly_outside(&ceiling), Some(outside));
    }
}
