//! Gets a library's files from a git repository or a folder.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    config::Settings,
    lua::library::{Contents, Files, Origin, Pin, Selection, copy},
    model::{Hash, RelPath},
    workspace::git,
};

/// Where the project that names a library is. None behind a URL, from where it may name nothing on this machine.
type Base<'a> = Option<&'a Path>;

/// The folder that `url` names, or None for one on another machine.
fn local(url: &str, base: Base) -> Result<Option<PathBuf>> {
    ensure!(!url.is_empty() && !url.starts_with('-'), "`{url}` is neither a URL nor a folder");
    let path = url.strip_prefix("file://").unwrap_or(url);
    // git's own rule: `host:path` and `scheme://` both have a colon before any slash.
    if path.split('/').next().is_some_and(|first| first.contains(':')) {
        let user = url.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
        if user.is_some_and(|(user, _)| user.contains(':')) {
            bail!("the URL holds a password, which `swarm.toml` would publish; use a git credential helper");
        }
        return Ok(None);
    }
    let barred = || format!("a library from another machine cannot depend on `{url}`, which is on this one");
    Ok(Some(base.with_context(barred)?.join(path)))
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists() || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

pub struct Fetcher<'a>(pub &'a Settings);

impl Fetcher<'_> {
    /// Fetches what `origin` is now, with its dependencies.
    pub fn latest(&self, origin: &Origin, base: Base) -> Result<Pin> {
        let (commit, files) = self.files(&origin.url, origin.rev.as_deref(), base)?;
        ensure!(files.keys().any(|path| path.ends_with(".lua")), "it has no Lua files; are they committed?");
        let contents = Contents::new(files)?;
        self.dependencies(&contents, &origin.url, base, &mut Vec::new())?;
        copy::keep(&contents)?;
        let (Origin { url, rev }, allow) = (origin.clone(), contents.project.manifest.allow);
        Ok(Pin { url, rev, commit, hash: contents.hash, allow })
    }

    /// Fetches exactly what `pin` names, unless a sound copy is here. `seen` saves going through one twice.
    pub fn pinned(&self, pin: &Pin, base: Base, seen: &mut Vec<Hash>) -> Result<()> {
        if seen.contains(&pin.hash) {
            return Ok(());
        }
        seen.push(pin.hash);
        if copy::open(pin.hash).is_err() {
            let contents = Contents::new(self.files(&pin.url, pin.commit.as_deref(), base)?.1)?;
            let (url, advice) = (&pin.url, "`swarm lib update` takes what it has now");
            ensure!(contents.hash == pin.hash, "`{url}` no longer holds the files that `swarm.lock` pins; {advice}");
            copy::keep(&contents)?;
        }
        self.dependencies(&*copy::open(pin.hash)?, &pin.url, base, seen)
    }

    fn dependencies(&self, library: &Contents, url: &str, base: Base, seen: &mut Vec<Hash>) -> Result<()> {
        let base = local(url, base)?;
        for name in library.project.manifest.libraries.keys() {
            let unpinned = || format!("it depends on `{name}`, which its own `swarm.lock` does not pin");
            let pin = library.project.pin(name).ok().flatten().with_context(unpinned)?;
            self.pinned(pin, base.as_deref(), seen).with_context(|| format!("cannot fetch its dependency `{name}`"))?;
        }
        Ok(())
    }

    fn files(&self, url: &str, rev: Option<&str>, base: Base) -> Result<(Option<String>, Files)> {
        let Some(folder) = local(url, base)? else { return self.commit(url.as_ref(), rev) };
        let folder = folder.canonicalize().with_context(|| format!("there is no folder `{url}`"))?;
        if is_repository(&folder) {
            return self.commit(folder.as_ref(), rev);
        }
        ensure!(rev.is_none(), "`{url}` is not a git repository, so it has no revisions");
        Ok((None, copy::read_folder(&folder)?))
    }

    /// Reads blobs and checks nothing out, so no filter runs and no link is made.
    fn commit(&self, url: &OsStr, rev: Option<&str>) -> Result<(Option<String>, Files)> {
        let (scratch, environment, rev) = (tempfile::tempdir()?, &self.0.environment, rev.unwrap_or("HEAD"));
        ensure!(!rev.is_empty() && !rev.starts_with('-'), "`{rev}` is not a branch, a tag or a commit");
        let clone = ["clone", "--bare", "--quiet", "--no-local", "--template=", "--"].map(OsStr::new);
        git(environment, &[&clone[..], &[url, scratch.path().as_ref()]].concat(), b"")?;
        let ask = |arguments: &[&str], stdin: &[u8]| {
            let place = [OsStr::new("--git-dir"), scratch.path().as_ref()];
            git(environment, &place.into_iter().chain(arguments.iter().map(OsStr::new)).collect::<Vec<_>>(), stdin)
        };
        let commit = ask(&["rev-parse", "--verify", "--end-of-options", &format!("{rev}^{{commit}}")], b"");
        let commit = commit.ok().with_context(|| format!("the repository has no branch, tag or commit `{rev}`"))?;
        let commit = String::from_utf8(commit)?.trim().to_owned();

        let (mut selection, mut wanted, mut objects) = (Selection::default(), Vec::new(), String::new());
        let listing = ask(&["ls-tree", "-r", "-z", "-l", "--end-of-options", &commit], b"")?;
        for entry in listing.split(|byte| *byte == 0).filter_map(|entry| str::from_utf8(entry).ok()) {
            let Some((about, path)) = entry.split_once('\t') else { continue };
            let [mode, "blob", object, size] = about.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            if selection.takes(path, mode.starts_with("100"), size.parse()?)? {
                wanted.push((RelPath::parse(path.as_bytes()).map_err(anyhow::Error::msg)?, size.parse::<usize>()?));
                objects += &format!("{object}\n");
            }
        }
        // With no header, each blob comes between two line breaks.
        let blobs = ask(&["cat-file", "--batch="], objects.as_bytes())?;
        let (mut files, mut rest) = (Files::new(), &blobs[..]);
        for (path, size) in wanted {
            let (blob, after) = rest.split_at_checked(size + 2).context("git gave less than it listed")?;
            files.insert(path.to_string(), blob[1..=size].into());
            rest = after;
        }
        Ok((Some(commit), files))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_hold_no_password_and_remote_libraries_name_nothing_local() {
        for remote in ["https://example.com/a.git", "git@example.com:a.git", "ssh://git@example.com:22/a"] {
            assert_eq!(local(remote, None).unwrap(), None);
        }
        for refused in ["https://me:secret@example.com/a.git", "../a", "/a", "file:///a", "./a:b"] {
            assert!(local(refused, None).is_err(), "{refused}");
        }
    }
}
