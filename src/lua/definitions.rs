//! Reads `lua/swarm.lua`, whose blocks are separated by blank lines.

use std::sync::LazyLock;

use super::builtin::editor_files;

pub const TEXT: &str = include_str!("../../lua/swarm.lua");

/// A class or a function.
#[derive(Default)]
pub struct Entry {
    pub name: &'static str,
    pub is_function: bool,
    pub parents: Vec<&'static str>,
    pub about: Vec<&'static str>,
    /// Its fields or its parameters.
    pub members: Vec<Member>,
    pub returns: Option<&'static str>,
}

pub struct Member {
    pub name: &'static str,
    pub optional: bool,
    /// Its type, and then any comment.
    pub rest: &'static str,
}

pub static ENTRIES: LazyLock<Vec<Entry>> =
    LazyLock::new(|| TEXT.split("\n\n").map(read).filter(|entry| !entry.name.is_empty()).collect());

/// The files of the standard library.
static STANDARD: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let modules = editor_files().into_iter().filter(|(path, _)| path.starts_with("std/"));
    modules.filter_map(|(_, text)| str::from_utf8(text).ok()).collect()
});

/// The API's and the standard library's.
pub fn classes() -> impl Iterator<Item = &'static Entry> {
    static OTHERS: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let blocks = STANDARD.iter().flat_map(|text| text.split("\n\n"));
        blocks.map(read).filter(|entry| entry.name.starts_with("std.")).collect()
    });
    ENTRIES.iter().chain(std::iter::once_with(|| &*OTHERS).flatten()).filter(|entry| !entry.is_function)
}

/// The kinds that the host and the standard library raise, as a schema.
pub fn failure_kinds() -> serde_json::Value {
    let documented = find("swarm.Failure").into_iter().flat_map(|it| it.members[0].rest.split('`').skip(1).step_by(2));
    let raised = STANDARD.iter().flat_map(|text| text.split("kind = \"").skip(1).filter_map(|it| it.split('"').next()));
    serde_json::json!({ "enum": documented.chain(raised).chain(["host"]).collect::<std::collections::BTreeSet<_>>() })
}

fn read(block: &'static str) -> Entry {
    let mut entry = Entry::default();
    for (tag, rest) in block.lines().filter_map(|line| line.split_once(' ')) {
        match tag {
            "---" => entry.about.push(rest),
            "---@class" => {
                let mut names = rest.split([':', ',']).map(str::trim);
                entry.name = names.next().unwrap_or_default();
                entry.parents = names.collect();
            }
            "---@field" | "---@param" => {
                let (name, rest) = rest.split_once(' ').unwrap_or((rest, ""));
                let optional = name.ends_with('?') || name == "...";
                entry.members.push(Member { name: name.trim_end_matches('?'), optional, rest });
            }
            "---@return" => entry.returns = Some(rest),
            "function" => (entry.name, entry.is_function) = (rest.split('(').next().unwrap_or_default(), true),
            _ => {}
        }
    }
    entry
}

pub fn find(name: &str) -> Option<&'static Entry> {
    ENTRIES.iter().find(|entry| entry.name == name)
}

impl Entry {
    /// With those that it inherits.
    pub fn all_members(&self) -> Vec<&Member> {
        let parents = self.parents.iter().filter_map(|parent| classes().find(|class| class.name == *parent));
        self.members.iter().chain(parents.flat_map(Self::all_members)).collect()
    }

    pub fn fields(&self) -> Vec<&'static str> {
        self.all_members().iter().map(|member| member.name).collect()
    }

    /// The class of what a function gives.
    pub fn result(&self) -> Option<&'static Self> {
        find(self.returns?.split(' ').next()?)
    }
}

impl Member {
    pub fn class(&self) -> Option<&'static Entry> {
        find(self.rest.split(' ').next()?)
    }
}
