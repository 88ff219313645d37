//! Three-way merges of edits. A text is written with a letter for each line, and `-` is no file.

use std::process::Command;

use swarm::{
    model::{Change, Edit, Entry, RelPath},
    store::Store,
    workspace::{Survival, contains, follow, is_same_change, rebase, survival},
};

struct Texts {
    store: Store,
    dir: tempfile::TempDir,
}

fn lines(letters: &str) -> String {
    letters.chars().flat_map(|letter| [letter, '\n']).collect()
}

impl Texts {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: Store::open(&dir.path().join("state")).unwrap(), dir }
    }

    /// A `*` in front makes it a program, and a `@` a link.
    fn entry(&self, text: &str) -> Option<Entry> {
        let content = self.store.put(lines(text.trim_start_matches(['*', '@'])).as_bytes()).unwrap();
        match text.chars().next() {
            Some('-') => None,
            Some('@') => Some(Entry::Symlink { target: content }),
            first => Some(Entry::File { content, mode: if first == Some('*') { 0o755 } else { 0o644 } }),
        }
    }

    fn letters(&self, entry: Option<Entry>) -> String {
        let mark = match entry {
            None => return "-".into(),
            Some(Entry::Symlink { .. }) => "@",
            Some(Entry::File { mode: 0o755, .. }) => "*",
            Some(Entry::File { .. }) => "",
        };
        let text = String::from_utf8(self.store.get(entry.unwrap().blob()).unwrap()).unwrap();
        format!("{mark}{}", text.replace('\n', ""))
    }

    /// From `before>after`.
    fn edit(&self, text: &str) -> Edit {
        let (before, after) = text.split_once('>').unwrap();
        Edit { path: RelPath::parse(b"file").unwrap(), before: self.entry(before), after: self.entry(after) }
    }

    fn change(&self, text: &str) -> Change {
        Change::from_iter([self.edit(text)])
    }

    fn rebased(&self, edit: &str, current: &str) -> Option<String> {
        let rebased = rebase(&self.store, &self.edit(edit), self.entry(current)).unwrap()?;
        assert_eq!(rebased.before, self.entry(current));
        Some(self.letters(rebased.after))
    }

    fn merged_by_git(&self, texts: [&str; 3]) -> Option<String> {
        let names = ["ours", "ancestor", "theirs"];
        names
            .iter()
            .zip(texts)
            .for_each(|(name, text)| std::fs::write(self.dir.path().join(name), lines(text)).unwrap());
        let mut git = Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(&self.dir).args(["merge-file", "-p"]).args(names);
        let output = git.output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().replace('\n', ""))
    }
}

#[test]
fn an_edit_is_made_again_unless_it_meets_the_other() {
    let texts = Texts::new();
    for (edit, current, expected) in [
        ("abcde>Abcde", "abcde", Some("Abcde")),
        ("abcde>Abcde", "Abcde", Some("Abcde")),
        ("abcde>Abcde", "abCde", Some("AbCde")),
        ("abcde>bcde", "abcdeX", Some("bcdeX")),
        ("abcde>AbcdE", "AbCde", Some("AbCdE")),
        ("abcde>Abcde", "Xbcde", None),
        ("abcde>Abcde", "aBcde", None),
        ("abcde>abXcde", "abYcde", None),
        ("abcde>ae", "abCde", None),
        ("abc>*abc", "abC", Some("*abC")),
        ("abc>Abc", "*abC", Some("*AbC")),
        ("abc>-", "-", Some("-")),
        ("abc>-", "abC", None),
        ("abc>Abc", "-", None),
        ("->a", "a", Some("a")),
        ("->a", "b", None),
        ("->a", "", None),
        ("@abc>@Abc", "@abC", None),
        ("abc>Abc", "@abc", None),
        ("ab\0de>Ab\0de", "ab\0dE", None),
    ] {
        assert_eq!(texts.rebased(edit, current).as_deref(), expected, "{edit} on {current}");
    }
}

#[test]
fn a_file_contains_an_edit_if_it_has_all_of_it() {
    let texts = Texts::new();
    for (edit, current, expected) in [
        ("abcde>AbcdE", "AbcdE", true),
        ("abcde>AbcdE", "AbCdE", true),
        ("abcde>Abcde", "ABcde", true),
        ("abcde>abde", "Xabde", true),
        ("->ab", "abX", true),
        ("abc>-", "-", true),
        ("abc>*abc", "*abC", true),
        ("abcde>AbcdE", "abcde", false),
        ("abcde>AbcdE", "Abcde", false),
        ("abcde>Abcde", "Xbcde", false),
        ("abcde>abde", "Xabcde", false),
        ("abc>Abc", "-", false),
        ("abc>-", "abc", false),
        ("abc>*abc", "abC", false),
    ] {
        let found = contains(&texts.store, &texts.edit(edit), texts.entry(current)).unwrap();
        assert_eq!(found, expected, "{edit} in {current}");
    }
}

#[test]
fn a_runs_change_leaves_out_what_others_did_between_its_landings() {
    let texts = Texts::new();
    for (first, second, expected) in [
        ("abcde>Abcde", "Abcde>AbcdE", Some("abcde>AbcdE")),
        ("abcde>Abcde", "AbCde>AbCdE", Some("abCde>AbCdE")),
        ("abcde>Abcde", "ABcde>ABcdE", Some("aBcde>ABcdE")),
        ("abcde>Abcde", "abcde>abcdE", Some("abcde>abcdE")),
        ("abcde>Abcde", "AbCde>abCde", Some("abCde>abCde")),
        ("abcde>Abcde", "AbCde>-", Some("abCde>-")),
        ("abcde>Abcde", "Xbcde>XbcdE", None),
    ] {
        let mut own = texts.change(first);
        let entangled = follow(&texts.store, &mut own, &texts.change(second)).unwrap();
        assert_eq!(entangled.is_empty().then_some(own), expected.map(|it| texts.change(it)), "{first}, then {second}");
    }
}

#[test]
fn changes_are_the_same_if_only_the_lines_around_them_differ() {
    let texts = Texts::new();
    for (other, expected) in [
        ("abcde>aXbcde", true),
        ("abcdE>aXbcdE", true),
        ("abcde>abcdXe", false),
        ("abcde>aYbcde", false),
        ("abcde>aXbcdE", false),
        ("abcde>*aXbcde", false),
        ("abcde>abcde", false),
    ] {
        let [ours, theirs] = ["abcde>aXbcde", other].map(|text| texts.change(text));
        let both_ways = [(&ours, &theirs), (&theirs, &ours)].map(|(a, b)| is_same_change(&texts.store, a, b).unwrap());
        assert_eq!(both_ways, [expected; 2], "{other}");
    }
}

#[test]
fn landed_work_is_intact_edited_or_gone() {
    let texts = Texts::new();
    let steps = ["abcdefg>Abcdefg", "Abcdefg>AbcdefG"].map(|step| texts.edit(step));
    let gone = |lost, again| Survival::Gone { lost: texts.edit(lost), again: texts.edit(again).into() };
    for (current, expected) in [
        ("AbcdefG", Survival::Intact),
        ("AbcDefG", Survival::Edited),
        ("XbcdefG", Survival::Edited),
        ("-", Survival::Edited),
        ("abcdefg", gone("abcdefg>AbcdefG", "abcdefg>AbcdefG")),
        ("Abcdefg", gone("Abcdefg>AbcdefG", "Abcdefg>AbcdefG")),
        ("abcDefg", gone("abcdefg>AbcdefG", "abcDefg>AbcDefG")),
    ] {
        assert_eq!(survival(&texts.store, &steps, texts.entry(current)).unwrap(), expected, "{current}");
    }
}

/// Inserts, replaces or removes a few lines. Each new line is one of `fresh`, used once.
fn edited(random: &mut fastrand::Rng, ancestor: &str, fresh: &str) -> String {
    let mut text = ancestor.to_owned();
    for letter in fresh.chars().take(random.usize(1..4)) {
        let at = random.usize(..text.len());
        match random.u8(..3) {
            0 => text.insert(at + random.usize(..2), letter),
            1 => text.replace_range(at..=at, &letter.to_string()),
            _ => drop(text.remove(at)),
        }
    }
    text
}

#[test]
fn where_no_line_repeats_a_merge_is_gits() {
    let (texts, mut random, ancestor, mut clean) = (Texts::new(), fastrand::Rng::with_seed(1), "abcdefghijklmn", 0);
    for _ in 0..200 {
        let [ours, theirs] = ["ABC", "XYZ"].map(|fresh| edited(&mut random, ancestor, fresh));
        let merged = texts.rebased(&format!("{ancestor}>{ours}"), &theirs);
        assert_eq!(merged, texts.merged_by_git([&ours, ancestor, &theirs]), "{ours} and {theirs}");
        clean += usize::from(merged.is_some());
    }
    assert!((40..160).contains(&clean), "{clean} merges were clean");
}

/// Here two right diffs can differ, and so can two right merges.
#[test]
fn where_lines_repeat_a_clean_merge_loses_none_of_either_side() {
    let (texts, mut random, mut clean) = (Texts::new(), fastrand::Rng::with_seed(2), 0);
    for _ in 0..1000 {
        let ancestor: String = (0..14).map(|_| random.char('a'..='d')).collect();
        let [ours, theirs] = ["ABC", "XYZ"].map(|fresh| edited(&mut random, &ancestor, fresh));
        let Some(merged) = texts.rebased(&format!("{ancestor}>{ours}"), &theirs) else { continue };
        for letter in "abcdABCXYZ".chars() {
            let [old, left, right, now] = [&ancestor, &ours, &theirs, &merged].map(|text| text.matches(letter).count());
            let expected = if old == 0 {
                left + right..=left + right
            } else {
                (left + right).saturating_sub(old)..=left.min(right)
            };
            assert!(expected.contains(&now), "{ours} and {theirs}, from {ancestor}, gave {merged}");
        }
        clean += 1;
    }
    assert!(clean > 200, "only {clean} merges were clean");
}
