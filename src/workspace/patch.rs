//! Writes a change as a patch that `git apply` takes.

use std::{io::Write, path::Path};

use anyhow::Result;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput, sources::byte_lines};

use super::git::Repository;
use crate::{
    model::{Change, Edit, Entry, RelPath},
    store::Store,
};

const CONTEXT: u32 = 3;

pub fn patch(change: &Change, store: &Store, out: &mut impl Write) -> Result<()> {
    for edit in change.edits() {
        match (edit.before, edit.after) {
            // Git writes a change of type as a deletion and a creation.
            (Some(old), Some(new)) if std::mem::discriminant(&old) != std::mem::discriminant(&new) => {
                file(&edit.path, Some(old), None, store, out)?;
                file(&edit.path, None, Some(new), store, out)?;
            }
            (old, new) => file(&edit.path, old, new, store, out)?,
        }
    }
    Ok(())
}

/// `change` with its paths given from the top of the repository that holds `workspace`.
/// Git reads a patch's paths from there, and silently skips those outside the current folder.
pub fn from_repository_top(change: &Change, workspace: &Path) -> Change {
    let prefix =
        Repository::holding(workspace).and_then(|git| workspace.strip_prefix(git.top()).ok()).unwrap_or(Path::new(""));
    let moved =
        |path: &RelPath| prefix.iter().chain(path.parts()).fold(RelPath::default(), |above, name| above.join(name));
    change.edits().map(|edit| Edit { path: moved(&edit.path), ..edit.clone() }).collect()
}

fn git_mode(entry: Entry) -> &'static str {
    match entry {
        Entry::Symlink { .. } => "120000",
        Entry::File { mode, .. } if mode & 0o100 != 0 => "100755",
        Entry::File { .. } => "100644",
    }
}

fn quoted(side: &str, path: &RelPath) -> String {
    let plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    if path.as_bytes().iter().all(plain) {
        return format!("{side}/{path}");
    }
    let escape =
        |byte: &u8| if plain(byte) || *byte == b' ' { char::from(*byte).into() } else { format!("\\{byte:03o}") };
    format!("\"{side}/{}\"", path.as_bytes().iter().map(escape).collect::<String>())
}

fn file(path: &RelPath, old: Option<Entry>, new: Option<Entry>, store: &Store, out: &mut impl Write) -> Result<()> {
    let blob = |entry: Option<Entry>| entry.as_ref().map(Entry::blob);
    let modes = match (old.map(git_mode), new.map(git_mode)) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        // Git knows no other mode bits.
        _ if blob(old) == blob(new) => return Ok(()),
        _ => String::new(),
    };
    write!(out, "diff --git {} {}\n{modes}", quoted("a", path), quoted("b", path))?;
    let read = |entry| blob(entry).map_or(Ok(Vec::new()), |blob| store.get(blob));
    let (before, after) = (read(old)?, read(new)?);
    if before == after {
        return Ok(());
    }
    if before.contains(&0) || after.contains(&0) {
        writeln!(out, "index {}..{}\nGIT binary patch", object_id(old, &before), object_id(new, &after))?;
        return literal(&after, out).and_then(|()| literal(&before, out));
    }
    let name = |entry: Option<Entry>, side| entry.map_or("/dev/null".into(), |_| quoted(side, path));
    writeln!(out, "--- {}\n+++ {}", name(old, "a"), name(new, "b"))?;
    hunks(&before, &after, out)
}

fn object_id(entry: Option<Entry>, bytes: &[u8]) -> String {
    let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
    hasher.update(bytes);
    entry.map_or("0".repeat(40), |_| hasher.digest().to_string())
}

fn literal(bytes: &[u8], out: &mut impl Write) -> Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(52) {
        let length = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"[line.len() - 1];
        let mut padded = line.to_vec();
        padded.resize(line.len().next_multiple_of(4), 0);
        writeln!(out, "{}{}", char::from(length), base85::encode(&padded))?;
    }
    Ok(writeln!(out)?)
}

fn hunks(before: &[u8], after: &[u8], out: &mut impl Write) -> Result<()> {
    let input = InternedInput::new(byte_lines(before), byte_lines(after));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    for group in diff.hunks().collect::<Vec<Hunk>>().chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (CONTEXT.min(first.before.start), CONTEXT.min(input.before.len() as u32 - last.before.end));
        let range = |start: u32, end: u32| {
            let length = end - start + lead + trail;
            format!("{},{length}", start - lead + u32::from(length > 0))
        };
        let (old, new) = (range(first.before.start, last.before.end), range(first.after.start, last.after.end));
        writeln!(out, "@@ -{old} +{new} @@")?;
        let mut lines = |sign: &[u8], range: std::ops::Range<u32>| {
            let side = if sign == b"+" { &input.after } else { &input.before };
            range.map(|index| input.interner[side[index as usize]]).try_for_each(|line| {
                let ending: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
                [sign, line, ending].iter().try_for_each(|part| out.write_all(part))
            })
        };
        let mut shown = first.before.start - lead;
        for hunk in group {
            lines(b" ", shown..hunk.before.start)?;
            lines(b"-", hunk.before.clone())?;
            lines(b"+", hunk.after.clone())?;
            shown = hunk.before.end;
        }
        lines(b" ", shown..shown + trail)?;
    }
    Ok(())
}
