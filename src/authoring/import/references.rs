//! What the steps of a phased workflow may refer to, as in `{{outputs.ID.outputText}}`.

use std::collections::BTreeSet;

use super::node::{Node, Read};
use crate::model::suggest;

#[derive(Default)]
pub struct Scope {
    pub inputs: BTreeSet<String>,
    /// Those so far.
    pub steps: BTreeSet<String>,
    pub in_fanout: bool,
}

/// Other text in double braces is only text. `std.phases` reads them in the same way.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let inside = text.split("{{").skip(1).filter_map(|after| Some(after.trim_start_matches('{').split_once("}}")?.0));
    inside.map(|name| name.trim_matches(' ')).filter(is_name)
}

impl Scope {
    fn check(&self, node: &Node, reference: &str) -> Read<()> {
        let problem = match reference.split('.').collect::<Vec<_>>()[..] {
            ["item", ..] if self.in_fanout => return Ok(()),
            ["item", ..] => "only a `stepTemplate` has an item".into(),
            ["inputs", name, ..] if self.inputs.contains(name) => return Ok(()),
            ["inputs", name, ..] => format!("there is no such input; {}", suggest(name, &self.inputs)),
            ["outputs", id, ..] if !self.steps.contains(id) => {
                format!("no earlier step has that id; {}", suggest(id, &self.steps))
            }
            ["outputs", _] | ["outputs", _, "outputText" | "outFile"] => return Ok(()),
            _ => "only `inputs.NAME`, `item`, `outputs.ID.outputText` and `outputs.ID.outFile` have values".into(),
        };
        Err(node.fault(format!("refers to `{reference}`, but {problem}")))
    }

    pub fn template(&self, node: &Node) -> Read<String> {
        let text = node.text()?;
        references(&text).try_for_each(|reference| self.check(node, reference))?;
        Ok(text)
    }

    /// A field that is one reference, with or without braces.
    pub fn reference(&self, node: &Node) -> Read<String> {
        let text = node.text()?;
        let name = text.trim_matches(['{', '}', ' ']);
        self.check(node, name).map(|()| name.into())
    }

    /// A path that has no reference in it is checked now.
    pub fn path(&self, node: &Node) -> Read<String> {
        let text = self.template(node)?;
        if references(&text).next().is_some() { Ok(text) } else { Ok(node.path()?.to_string()) }
    }
}
