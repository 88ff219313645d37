//! The three-way merge of a text, line by line.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, sources::byte_lines};

#[derive(Default)]
pub struct Merged {
    pub text: Vec<u8>,
    /// The two sides changed the same lines differently.
    pub clashed: bool,
    /// They changed lines next to each other, which git too would not merge unasked.
    pub touched: bool,
    /// They made one change both.
    pub agreed: bool,
}

/// One side's new lines for a range of the ancestor's.
struct Hunk<'a> {
    side: usize,
    old: Range<usize>,
    new: Vec<&'a [u8]>,
}

fn hunks<'a>(side: usize, ancestor: &'a [u8], text: &'a [u8]) -> Vec<Hunk<'a>> {
    let input = InternedInput::new(byte_lines(ancestor), byte_lines(text));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    let lines = |range| input.after[wide(range)].iter().map(|token| input.interner[*token]).collect();
    diff.hunks().map(|hunk| Hunk { side, old: wide(hunk.before), new: lines(hunk.after) }).collect()
}

pub fn merge_lines(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
    let lines: Vec<_> = byte_lines(ancestor).collect();
    let mut all: Vec<_> = hunks(0, ancestor, ours).into_iter().chain(hunks(1, ancestor, theirs)).collect();
    all.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));
    let (mut merged, mut done, mut rest) = (Merged::default(), None, &all[..]);
    while let Some(first) = rest.first() {
        let (start, mut end, mut count) = (first.old.start, first.old.end, 1);
        // Two insertions at one place overlap too.
        while let Some(next) = rest.get(count).filter(|next| next.old.start < end || next.old == (start..end)) {
            (end, count) = (end.max(next.old.end), count + 1);
        }
        let (group, later) = rest.split_at(count);
        let version = |side| {
            let (mut text, mut at) = (Vec::new(), start);
            for hunk in group.iter().filter(|hunk| hunk.side == side) {
                text.extend([&lines[at..hunk.old.start], &hunk.new[..]].concat().concat());
                at = hunk.old.end;
            }
            [text, lines[at..end].concat()].concat()
        };
        let is_shared = group.iter().any(|hunk| hunk.side != first.side);
        let chosen = version(if is_shared { 1 } else { first.side });
        if is_shared {
            *(if version(0) == chosen { &mut merged.agreed } else { &mut merged.clashed }) = true;
        }
        merged.touched |= done == Some(start);
        merged.text.extend(lines[done.unwrap_or(0)..start].concat().into_iter().chain(chosen));
        (done, rest) = (Some(end), later);
    }
    merged.text.extend(lines[done.unwrap_or(0)..].concat());
    merged
}
