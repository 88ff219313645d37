//! Reads `lua/swarm.lua`, whose blocks are separated by blank lines.

use std::sync::LazyLock;

pub const TEXT: &str = include_str!("../../../lua/swarm.lua");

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
    pub fn fields(&self) -> Vec<&'static str> {
        let inherited = self.parents.iter().filter_map(|parent| find(parent)).flat_map(Self::fields);
        self.members.iter().map(|member| member.name).chain(inherited).collect()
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
