//! What may import what, and which folder may use what.

use std::collections::{BTreeMap, BTreeSet};

/// From the top down. Modules in one row may use each other.
const ROWS: &[&[&str]] = &[
    &["cli", "mcp", "serve"],
    &["report"],
    &["script", "authoring"],
    &["lua"],
    &["evidence", "sessions", "maintenance"],
    &["engine"],
    &["router", "agent", "admission", "verify"],
    &["exec"],
    &["workspace"],
    &["store"],
    &["config", "model"],
];

/// Marks in code, with spaces between them, and the modules that may have them.
const OWNERS: [(&str, &[&str]); 6] = [
    ("mlua::", &["lua", "authoring"]),
    ("rusqlite::", &["store"]),
    ("rmcp::", &["mcp"]),
    ("unsafe{", &["exec"]),
    ("Command::new(", &["exec", "workspace"]),
    (
        "\"/proc \"/sys/ libc:: landlock:: ::mount mount( unshare( setns( xattr syncfs gettid renameat2 renameat_with \
         RenameFlags prctl pidfd memfd inotify statx TMPFILE ficlone os::linux",
        &["exec"],
    ),
];

/// The names from the crate's root on.
type Route = Vec<String>;

struct File {
    name: String,
    /// Without comments and unit tests.
    code: String,
    /// What each `use` binds, as written.
    bound: BTreeMap<String, Route>,
}

/// By module.
struct Crate(BTreeMap<Route, File>);

/// The paths that `text` begins with, each with the name that a `use` would give it, and the rest of the text.
fn read_paths(text: &str, mut route: Route) -> (Vec<(String, Route)>, &str) {
    let word = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        loop {
            let (paths, after) = read_paths(rest, route.clone());
            all.extend(paths);
            rest = after.trim_start().strip_prefix(',').unwrap_or(after).trim_start();
            if let Some(after) = rest.strip_prefix('}') {
                return (all, after);
            }
            if !after.trim_start().starts_with(',') {
                return (all, rest);
            }
        }
    }
    let (name, rest) = text.split_at(word(text));
    route.extend((!name.is_empty() && (name != "self" || route.is_empty())).then(|| name.to_owned()));
    match (rest.strip_prefix("::"), rest.strip_prefix(" as ")) {
        (Some(rest), _) => read_paths(rest, route),
        (_, Some(rest)) => (vec![(rest[..word(rest)].into(), route)], &rest[word(rest)..]),
        _ => (vec![(route.last().cloned().unwrap_or_default(), route)], rest.trim_start_matches('*')),
    }
}

impl File {
    fn new(name: &str, source: &str) -> Self {
        let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let statements = code.match_indices("use ").filter(|(at, _)| {
            let before = code[..*at].rsplit('\n').next().unwrap().trim();
            before.is_empty() || before == "pub" || before.starts_with("pub(") && before.ends_with(')')
        });
        let bound = statements.flat_map(|(at, _)| read_paths(&code[at + 4..], Vec::new()).0).collect();
        Self { name: name.into(), code, bound }
    }

    /// Every path of two names or more, in a `use` or not.
    fn paths(&self) -> Vec<Route> {
        let (mut all, mut rest) = (Vec::new(), &*self.code);
        while let Some(at) = rest.find("::") {
            let start = rest[..at].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
            let (paths, after) = read_paths(&rest[start..], Vec::new());
            all.extend(paths.into_iter().map(|(_, route)| route));
            rest = after;
        }
        all
    }
}

impl Crate {
    fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let module = |name: &str| {
            let stem = if name == "src/lib.rs" { "src" } else { name.trim_end_matches(".rs").trim_end_matches("/mod") };
            stem.split('/').skip(1).map(String::from).collect()
        };
        Self(files.into_iter().map(|(name, source)| (module(name), File::new(name, source))).collect())
    }

    /// None for a path into another crate, or from a type.
    fn absolute(&self, module: &[String], route: &[String]) -> Option<Route> {
        let (first, rest) = route.split_first()?;
        match first.as_str() {
            "crate" => Some(rest.into()),
            "self" => Some([module, rest].concat()),
            "super" if rest.first().is_some_and(|next| next == "super") => self.absolute(module.split_last()?.1, rest),
            "super" => Some([module.split_last()?.1, rest].concat()),
            _ if self.0.contains_key(&[module, &route[..1]].concat()) => Some([module, route].concat()),
            _ => {
                let origin = self.0.get(module)?.bound.get(first).filter(|origin| origin[0] != *first)?;
                self.absolute(module, &[origin, rest].concat())
            }
        }
    }

    /// The module that defines what `route` names, through any re-exports.
    fn home(&self, route: &[String]) -> Route {
        let depth = (1..=route.len()).take_while(|depth| self.0.contains_key(&route[..*depth])).count();
        let (module, rest) = route.split_at(depth);
        self.absolute(module, rest).map_or(module.into(), |origin| self.home(&origin))
    }

    fn imports<'a>(&'a self, module: &'a Route) -> impl Iterator<Item = Route> + 'a {
        self.0[module].paths().into_iter().filter_map(|route| self.absolute(module, &route))
    }

    fn upward(&self) -> BTreeSet<String> {
        let row = |name: &String| ROWS.iter().position(|row| row.contains(&name.as_str()));
        let mut faults = BTreeSet::new();
        for (module, file) in self.0.iter().filter(|(module, _)| !module.is_empty() && module[0] != "main") {
            let own = row(&module[0]).unwrap_or_else(|| panic!("`{}` is not in the table", module[0]));
            let above = self.imports(module).filter(|other| other.first().and_then(row).is_some_and(|row| row < own));
            faults.extend(above.map(|other| format!("{} imports {}", file.name, other[0])));
        }
        faults
    }

    /// Each import that is part of a circle. A folder's `mod.rs` is part of none.
    fn circles(&self) -> BTreeSet<String> {
        let counts = |module: &Route| self.0.get(module).is_some_and(|file| !file.name.ends_with("/mod.rs"));
        let others =
            |module| self.imports(module).map(|route| self.home(&route)).filter(move |it| it != module && counts(it));
        let graph: BTreeMap<_, BTreeSet<_>> = self.0.keys().map(|module| (module, others(module).collect())).collect();
        let leads = |from, to: &Route| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
            while let Some(module) = next.pop() {
                next.extend(graph[module].iter().filter(|other| seen.insert(*other)));
            }
            seen.contains(to)
        };
        let edges = graph.iter().flat_map(|(from, all)| all.iter().map(move |to| (*from, to)));
        let back = edges.filter(|(from, to)| leads(*to, from));
        back.map(|(from, to)| format!("{} imports {}", self.0[from].name, self.0[to].name)).collect()
    }

    fn strays(&self) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        for (module, file) in &self.0 {
            let code = file.code.replace(" {", "{");
            let foreign =
                OWNERS.iter().filter(|(_, owners)| module.first().is_none_or(|top| !owners.contains(&top.as_str())));
            for (marks, owners) in foreign {
                let found = marks.split(' ').filter(|mark| code.contains(mark));
                faults.extend(found.map(|mark| format!("{} has `{mark}`, which belongs in {}", file.name, owners[0])));
            }
        }
        faults
    }
}

fn swarm() -> Crate {
    Crate::new(super::files("src", "rs").iter().map(|(path, source)| (path.to_str().unwrap(), source.as_str())))
}

#[test]
fn imports_point_down() {
    assert_eq!(swarm().upward(), BTreeSet::new());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(swarm().circles(), BTreeSet::new());
}

#[test]
fn libraries_and_linux_only_calls_stay_with_their_owners() {
    assert_eq!(swarm().strays(), BTreeSet::new());
}

#[test]
fn each_rule_can_fail() {
    let faulty = Crate::new([
        ("src/cli/mod.rs", "mod a;\npub use a::A;\npub(crate) use self::b::{B as Bee, f};\npub struct Context;"),
        ("src/cli/a.rs", "use super::{\n    Bee, Context,\n};"),
        ("src/cli/b.rs", "use crate::{cli::{self, Context}, model::X};\nfn f() { cli::inner::c::g::<X>() }"),
        ("src/cli/inner/mod.rs", "pub mod c;"),
        ("src/cli/inner/c.rs", "fn g() -> super::super::A {}"),
        ("src/cli/d.rs", "use super::{A, Context};\n// crate::cli::e::E, \"/proc\""),
        ("src/cli/e.rs", "use super::d::*;"),
        ("src/model/mod.rs", "fn f() { crate::cli::f(read(\"/proc/self/exe\")) }"),
        ("src/exec/mod.rs", "fn f() { unsafe { gettid() } }"),
    ]);
    assert_eq!(Vec::from_iter(faulty.upward()), ["src/model/mod.rs imports cli"]);
    let circle = [
        "src/cli/a.rs imports src/cli/b.rs",
        "src/cli/b.rs imports src/cli/inner/c.rs",
        "src/cli/inner/c.rs imports src/cli/a.rs",
    ];
    assert_eq!(Vec::from_iter(faulty.circles()), circle);
    assert_eq!(Vec::from_iter(faulty.strays()), ["src/model/mod.rs has `\"/proc`, which belongs in exec"]);
}
