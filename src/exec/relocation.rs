//! Makes the links, text and programs that record a folder's path fit a copy of that folder elsewhere.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    sync::LazyLock,
};

use globset::{GlobBuilder, GlobSet};
use memchr::{memchr, memmem};

use super::runpath::from_origin;
use crate::config::TABLE;

/// No tool keeps its own path in text that is longer.
const LONGEST_TEXT: u64 = 32 << 20;
/// As far as git looks to tell text.
const START: u64 = 8000;

static RECORDERS: LazyLock<GlobSet> = LazyLock::new(|| {
    let glob = |text: &String| GlobBuilder::new(text).literal_separator(true).build().expect("it is a glob");
    GlobSet::new(TABLE.recorders.iter().map(glob)).expect("they are globs")
});

pub struct Relocation {
    from: OsString,
    to: OsString,
    /// Other folders that have moved with it. Only text follows them.
    others: Vec<Self>,
}

impl Relocation {
    pub fn new(from: &Path, to: &Path) -> Self {
        Self { from: from.into(), to: to.into(), others: Vec::new() }
    }

    pub fn with(self, others: Vec<Self>) -> Self {
        Self { others, ..self }
    }

    pub fn none() -> Self {
        Self::new(Path::new("/"), Path::new("/"))
    }

    pub fn ends(&self) -> (&OsStr, &OsStr) {
        (&self.from, &self.to)
    }

    pub fn back(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone(), others: self.others.iter().map(Self::back).collect() }
    }

    /// None if `target` is not in the folder. The rest of its text is kept as it is.
    pub fn link(&self, target: &Path) -> Option<OsString> {
        let rest = target.as_os_str().as_bytes().strip_prefix(self.from.as_bytes())?;
        target.starts_with(&self.from).then(|| OsString::from_vec([self.to.as_bytes(), rest].concat()))
    }

    /// What `file` is to hold instead, if it names the folder. It stands for the one at `place`, which is in the folder.
    pub fn content(&self, file: &Path, length: u64, place: &Path) -> io::Result<Option<Vec<u8>>> {
        if self.from == self.to {
            return Ok(None);
        }
        let (mut open, mut bytes) = (File::open(file)?, Vec::with_capacity(length.min(START) as usize + 1));
        open.by_ref().take(START).read_to_end(&mut bytes)?;
        let is_program = bytes.starts_with(&elf::abi::ELFMAGIC);
        let patch = is_program.then(|| from_origin(file, place.parent()?, self.from.as_ref())).flatten();
        let is_by_chance = || Path::new(&self.from).iter().count() <= 2 && !RECORDERS.is_match(place);
        if patch.is_none() && (is_by_chance() || length > LONGEST_TEXT || memchr(0, &bytes).is_some()) {
            return Ok(None);
        }
        (length > START).then(|| open.read_to_end(&mut bytes)).transpose()?;
        let Some((offset, new)) = patch else {
            return Ok(memchr(0, &bytes).is_none().then(|| self.replace(&bytes)).flatten());
        };
        let patched = bytes.get_mut(offset as usize..offset as usize + new.len()).map(|old| old.copy_from_slice(&new));
        Ok(patched.map(|()| bytes))
    }

    pub fn replace(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.others
            .iter()
            .chain([self])
            .fold(None, |moved, it| it.replace_own(moved.as_deref().unwrap_or(text)).or(moved))
    }

    /// `/app` is not named by `/apple` or `src/app`, but is by `-I/app` and `file:///app`.
    fn replace_own(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (from, is_in_name) =
            (self.from.as_bytes(), |byte: &u8| byte.is_ascii_alphanumeric() || b"._-@~".contains(byte) || *byte > 127);
        let is_whole = |at: &usize| {
            let word = text[..*at].rsplit(|byte| !is_in_name(byte)).next().unwrap_or_default();
            let before = &text[..*at - word.len()];
            let is_option = word.starts_with(b"-") && !before.ends_with(b"/");
            let continues = !word.is_empty()
                || before.ends_with(b"/") && !before.ends_with(b"://")
                || before.ends_with(b"}")
                || before.ends_with(b"*");
            (is_option || !continues) && !text.get(at + from.len()).is_some_and(is_in_name)
        };
        let (mut moved, mut done) = (Vec::new(), 0);
        for at in memmem::find_iter(text, from).filter(is_whole) {
            moved.extend([&text[done..at], self.to.as_bytes()].concat());
            done = at + from.len();
        }
        (done > 0).then(|| [&moved[..], &text[done..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_path_is_replaced() {
        let moved = Relocation::new(Path::new("/app"), Path::new("/copy"));
        let replace = |text: &str| moved.replace(text.as_bytes()).map(|it| String::from_utf8(it).unwrap());
        for text in ["/app", "#!/app/.venv/bin/python", "-I/app/src -L/app", "file:///app", "A=\"/app\":/app\n"] {
            assert_eq!(replace(text), Some(text.replace("/app", "/copy")));
        }
        for text in ["/apple", "/app.js", "./app", "src/app/x", "a/-b/app", "https://example.com/app", "${base}/app"] {
            assert_eq!(replace(text), None, "{text}");
        }
    }
}
