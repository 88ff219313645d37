//! Sets of workspace paths, as scripts write them: `src/**`, `!src/gen/**`, `app/[id]/page.js`.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::RelPath;

#[derive(Clone, Default)]
pub struct Globs(Arc<Patterns>, /** Other sets that a path must be in too. */ Vec<Self>);

#[derive(Default)]
struct Patterns {
    all: Vec<Pattern>,
    /// Places in `all`, so that a path is tried only on the patterns that could match it.
    by_base: BTreeMap<PathBuf, Vec<usize>>,
}

struct Pattern {
    negated: bool,
    text: String,
    matchers: Vec<GlobMatcher>,
}

/// Each is compiled, and tried on every path.
const MOST_WILD: usize = 10_000;
/// The matcher panics on groups that are nested a few hundred deep.
const MOST_GROUPS: usize = 32;

fn is_wild(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

fn compile(text: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(text).literal_separator(true).build()?.compile_matcher())
}

impl Pattern {
    const LONGEST: usize = 1024;

    fn parse(written: &str) -> Result<Self, String> {
        let (negated, body) = written.strip_prefix('!').map_or((false, written), |body| (true, body));
        if body.is_empty() || body.len() > Self::LONGEST {
            return Err(format!("a glob is 1 to {} bytes long; `**` means every path", Self::LONGEST));
        }
        if body.matches('{').count() > MOST_GROUPS {
            return Err(format!("a glob can have at most {MOST_GROUPS} `{{` groups"));
        }
        let mut text = RelPath::parse(body.as_bytes())?.as_path().to_string_lossy().into_owned();
        if text.is_empty() {
            text = "**".into();
        } else if body.ends_with('/') {
            text += "/**";
        }
        let mut matchers = Vec::new();
        if is_wild(&text) {
            if text.contains('[') {
                // Brackets are common in file names, so they also match themselves.
                matchers.extend(compile(&text.replace('[', "\\[").replace(']', "\\]")));
            }
            match compile(&text) {
                Ok(matcher) => matchers.push(matcher),
                Err(error) if matchers.is_empty() => {
                    return Err(format!("`{written}` is not a glob: {}", error.kind()));
                }
                Err(_) => {}
            }
        }
        Ok(Self { negated, text, matchers })
    }

    fn matches(&self, path: &Path) -> bool {
        // `!**/generated` names folders, and must protect what is in them as `!src/generated` does.
        let names_folders = self.negated && !self.text.rsplit('/').next().is_some_and(is_wild);
        let mut candidates = path.ancestors().take(if names_folders { usize::MAX } else { 1 });
        path.starts_with(&self.text)
            || candidates.any(|path| self.matchers.iter().any(|matcher| matcher.is_match(path)))
    }

    /// The parts before the first wildcard: every match lies at or below them.
    fn base(&self) -> &Path {
        let path = Path::new(&self.text);
        path.ancestors().find(|ancestor| !is_wild(&ancestor.to_string_lossy())).unwrap_or(path)
    }

    /// Whether one of its parts spells out the last part of `path`.
    fn names(&self, path: &RelPath) -> bool {
        let name = path.name();
        let is_particular = |part: &str| part.contains(char::is_alphanumeric) && is_wild(part);
        self.text
            .split('/')
            .any(|part| name == part || (is_particular(part) && compile(part).is_ok_and(|glob| glob.is_match(&name))))
    }

    fn matches_all_below(&self, directory: &Path) -> bool {
        self.text == "**" || directory.starts_with(self.text.strip_suffix("/**").unwrap_or(&self.text))
    }
}

impl Patterns {
    /// Those whose base is `path` or a folder above it.
    fn above<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Pattern> {
        path.ancestors().filter_map(|base| self.by_base.get(base)).flatten().map(|index| &self.all[*index])
    }

    fn below<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a Pattern> {
        let inside =
            self.by_base.range(directory.to_owned()..).take_while(move |(base, _)| base.starts_with(directory));
        inside.flat_map(|(_, indices)| indices).map(|index| &self.all[*index])
    }

    fn excludes(&self, path: &Path) -> bool {
        self.above(path).any(|pattern| pattern.negated && pattern.matches(path))
    }
}

impl Globs {
    pub fn parse<S: AsRef<str>>(patterns: &[S]) -> Result<Self, String> {
        if patterns.iter().filter(|text| is_wild(text.as_ref())).count() > MOST_WILD {
            return Err(format!("a list can have at most {MOST_WILD} globs with wildcards"));
        }
        let all = patterns.iter().map(|text| Pattern::parse(text.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let mut by_base = BTreeMap::<_, Vec<_>>::new();
        for (index, pattern) in all.iter().enumerate() {
            by_base.entry(pattern.base().into()).or_default().push(index);
        }
        Ok(Self(Arc::new(Patterns { all, by_base }), Vec::new()))
    }

    /// The paths that are in both.
    pub fn within(&self, outer: &Self) -> Self {
        if outer.is_empty() {
            Self::default()
        } else {
            Self(self.0.clone(), self.1.iter().chain([outer]).cloned().collect())
        }
    }

    fn including(&self) -> impl Iterator<Item = &Pattern> {
        self.0.all.iter().filter(|pattern| !pattern.negated)
    }

    pub fn is_empty(&self) -> bool {
        self.including().next().is_none()
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        self.takes(path, false, None)
    }

    pub fn may_match_below(&self, directory: &RelPath) -> bool {
        self.takes(directory, true, None)
    }

    /// Whether it matches a file, or may match below a folder. If that lies in the ignored path `ignored`, only a glob
    /// that names `ignored` counts.
    pub fn takes(&self, path: &RelPath, is_dir: bool, ignored: Option<&RelPath>) -> bool {
        let (path, counts) = (path.as_path(), |pattern: &Pattern| ignored.is_none_or(|ignored| pattern.names(ignored)));
        if is_dir { self.reaches(path, &counts) } else { self.holds(path, &counts) }
    }

    fn holds(&self, path: &Path, counts: &dyn Fn(&Pattern) -> bool) -> bool {
        self.0.above(path).any(|pattern| !pattern.negated && pattern.matches(path) && counts(pattern))
            && !self.0.excludes(path)
            && self.1.iter().all(|outer| outer.holds(path, &|_| true))
    }

    fn reaches(&self, directory: &Path, counts: &dyn Fn(&Pattern) -> bool) -> bool {
        self.0.above(directory).chain(self.0.below(directory)).any(|pattern| !pattern.negated && counts(pattern))
            && !self.0.above(directory).any(|pattern| pattern.negated && pattern.matches_all_below(directory))
            && self.1.iter().all(|outer| outer.reaches(directory, &|_| true))
    }

    /// The first of these globs that can match nothing that `ceiling` does.
    pub fn plainly_outside(&self, ceiling: &Self) -> Option<&str> {
        let outside = |pattern: &&Pattern| {
            let excluded = !is_wild(&pattern.text) && ceiling.0.excludes(pattern.base());
            excluded || !ceiling.reaches(pattern.base(), &|_| true)
        };
        // One that these globs themselves take back asks for nothing.
        let is_meant = |pattern: &&Pattern| is_wild(&pattern.text) || !self.0.excludes(pattern.base());
        self.including().filter(is_meant).find(outside).map(|pattern| pattern.text.as_str())
    }

    pub fn texts(&self) -> Vec<String> {
        self.0.all.iter().map(|pattern| format!("{}{}", if pattern.negated { "!" } else { "" }, pattern.text)).collect()
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.texts() == other.texts()
    }
}

impl fmt::Debug for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.texts().fmt(f)
    }
}

impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.is_empty() { "nothing".into() } else { super::list(self.texts()) })?;
        let mut outer = self.1.iter().filter(|outer| *outer != self && !self.is_empty());
        outer.try_for_each(|outer| write!(f, " within {outer}"))
    }
}

impl Serialize for Globs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.texts().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Vec::<String>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_exact_paths_is_not_gone_through_for_each_path() {
        let path = |text: &str| RelPath::parse(text.as_bytes()).unwrap();
        let names: Vec<_> = (0..10_000).map(|number| format!("dir/{number}")).collect();
        let (all, last) = (Globs::parse(&names).unwrap(), path("dir/9999"));
        assert!(all.matches(&last) && all.may_match_below(&path("dir")) && !all.matches(&path("dir/10000")));
        assert_eq!(all.0.above(last.as_path()).count(), 1);
    }
}
