//! Makes links, and text that records a folder's path, fit a copy of that folder elsewhere.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use memchr::{memchr, memmem};

/// No tool keeps its own path in text that is longer.
const LONGEST_TEXT: u64 = 32 << 20;
/// As far as git looks to tell text.
const START: u64 = 8000;

pub struct Relocation {
    from: OsString,
    to: OsString,
}

impl Relocation {
    pub fn new(from: &Path, to: &Path) -> Self {
        Self { from: from.into(), to: to.into() }
    }

    pub fn none() -> Self {
        Self::new(Path::new("/"), Path::new("/"))
    }

    pub fn ends(&self) -> (&OsStr, &OsStr) {
        (&self.from, &self.to)
    }

    pub fn back(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// None if `target` is not in the folder. The rest of its text is kept as it is.
    pub fn link(&self, target: &Path) -> Option<OsString> {
        let rest = target.as_os_str().as_bytes().strip_prefix(self.from.as_bytes())?;
        target.starts_with(&self.from).then(|| OsString::from_vec([self.to.as_bytes(), rest].concat()))
    }

    /// None for a file that is no text, or does not name the folder.
    pub fn text(&self, file: &Path, length: u64) -> io::Result<Option<Vec<u8>>> {
        if length > LONGEST_TEXT || self.from == self.to {
            return Ok(None);
        }
        let (mut file, mut text) = (File::open(file)?, Vec::with_capacity(length.min(START) as usize + 1));
        file.by_ref().take(START).read_to_end(&mut text)?;
        if length > START && memchr(0, &text).is_none() {
            file.read_to_end(&mut text)?;
        }
        Ok(memchr(0, &text).is_none().then(|| self.replace(&text)).flatten())
    }

    /// `/app` is not named by `/apple` or `src/app`, but is by `-I/app` and `file:///app`.
    pub fn replace(&self, text: &[u8]) -> Option<Vec<u8>> {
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
