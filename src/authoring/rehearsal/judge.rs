//! Finds the mistakes that raise no error, from the values that were seen at each spot on all paths.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    notes::{Notes, Seen},
    shapes::{Shape, Shapes},
};
use crate::{
    authoring::check::{
        refusal_of,
        spots::{Marked, Role, Source, Spot},
    },
    lua::definitions,
    model::{Site, suggest},
};

/// What is wrong, and whether that is sure.
type Finding = Option<(String, bool)>;

/// A place is at fault only if it was for every value that came by.
fn for_all(seen: &BTreeSet<Seen>, judge: impl Fn(&Seen) -> Finding) -> Finding {
    seen.iter().map(judge).collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, sure)| *sure)
}

pub struct Judge<'a> {
    pub marked: &'a Marked,
    pub notes: &'a Notes,
    pub shapes: Shapes,
    /// What the answers had to fit, by the line that asked.
    pub answers: &'a [(u32, Value)],
    /// A made-up value may have had the wrong type.
    pub was_loose: bool,
    /// Where the script failed on an answer that had only what its schema requires.
    pub stops: &'a [Site],
}

impl Judge<'_> {
    fn shapes(&self, seen: &Seen) -> Vec<&Shape> {
        let is_given = seen.r#type == "table" && !seen.is_own && !seen.is_list;
        if is_given { self.shapes.fitting(&seen.keys) } else { Vec::new() }
    }

    pub fn spot(&self, number: usize, Spot { text, role, site, .. }: &Spot, seen: &BTreeSet<Seen>) -> Finding {
        let is_table = |it: &Seen| it.r#type == "table";
        match role {
            Role::Read { key, is_tested: true, .. } if key == "ok" && self.notes.found.contains(&number) => {
                let is_command =
                    |it: &Seen| !it.says_no && self.shapes(it).iter().any(|it| it.fields.contains_key("stdout"));
                let message =
                    "`ok` is always true here, since a failed `swarm.exec` raises; pass `try = true` to test it";
                (!self.marked.words.contains("try")
                    && !self.marked.assigned.contains("try")
                    && seen.iter().all(is_command))
                .then(|| (message.into(), true))
            }
            Role::Read { key, is_probed: false, is_tested: false, .. }
                if self.stops.contains(site) && self.is_optional(key, seen) =>
            {
                Some((
                    format!("the schema does not require `{key}`, so it may be nil; require it, or test it first"),
                    true,
                ))
            }
            Role::Read { key, .. } if self.notes.found.contains(&number) || self.marked.assigned.contains(key) => None,
            Role::Read { key, is_probed, is_tested, is_parameter } => {
                let (message, sure) = for_all(seen, |it| self.absent(text, key, it))?;
                let is_text = seen.iter().any(|it| it.r#type == "string");
                // A function may be ready for more kinds of value than it gets here, and an error may be text or a table.
                let sorts_out = *is_parameter && (is_text || self.shapes.any_has(key))
                    || is_text && ["kind", "message"].contains(&&**key)
                    || seen.iter().any(|it| it.is_own && !it.is_list);
                let is_misspelt =
                    (message.contains("; did you mean") || self.notes.inside.contains(&number)) && !sorts_out;
                Some((message, sure && (!is_probed || is_misspelt) && !(*is_tested && sorts_out)))
            }
            Role::Tested { source, .. } if self.may_be_absent(source) => None,
            Role::Tested { .. } if seen.iter().any(|it| it.says_no) => for_all(seen, |it| {
                self.shapes(it).first().filter(|it| it.is_class())?;
                Some((format!("{text} is a table, which is true even when its `ok` is false; test its `ok`"), true))
            }),
            Role::Tested { source, is_alone } => self.always_true(text, source, seen).filter(|_| *is_alone),
            Role::Counted { may_be_either, may_be_text } => for_all(seen, |it| match &*it.r#type {
                "table" if !(it.is_list || it.keys.is_empty() || it.is_own && *may_be_either) => {
                    let advice = match self.shapes(it).first() {
                        Some(shape) => format!("use one of its fields, and {}", suggest("", shape.fields.keys())),
                        None => "go through it with `pairs`".into(),
                    };
                    Some((format!("{text} has named fields and no items, so as a list it is empty; {advice}"), true))
                }
                "string" if !may_be_text => {
                    Some((format!("{text} is a string, so it has no items; split it with `gmatch`"), !self.was_loose))
                }
                _ => None,
            }),
            Role::Shown { matters } => for_all(seen, |it| {
                let message = match &*it.r#type {
                    "function" => format!("{text} is a function, which shows as `function: #1`; call it"),
                    _ => format!("{text} is a table, which shows as `table: #1`; use a field, or `swarm.json.encode`"),
                };
                (it.r#type == "function" || is_table(it) && !it.is_text && (it.is_list || !it.keys.is_empty()))
                    .then_some((message, *matters))
            }),
            Role::Converted => for_all(seen, |it| {
                is_table(it).then(|| (format!("{text} is a table, so `tonumber` gives nil; give it the text"), true))
            }),
            Role::Compared { literal, source } => self.compared(text, literal, source, seen),
        }
    }

    /// A schema that requires nothing is likely to be an oversight, which an agent would not exploit.
    fn is_optional(&self, key: &str, seen: &BTreeSet<Seen>) -> bool {
        let may_lack =
            |shape: &&Shape| !shape.is_class() && !shape.required.is_empty() && shape.fields.contains_key(key);
        seen.iter().any(|it| !it.keys.contains(key) && self.shapes(it).iter().any(may_lack))
    }

    /// The key that was read at a spot, and what held it, unless the script assigns such a field.
    fn field(&self, spot: usize) -> Option<(&String, &BTreeSet<Seen>)> {
        let Role::Read { key, .. } = &self.marked.spots[spot].role else { return None };
        Some((key, self.notes.seen.get(&spot)?)).filter(|_| !self.marked.assigned.contains(key))
    }

    /// It is an optional field, so a test of it asks whether it is there.
    fn may_be_absent(&self, source: &Source) -> bool {
        let Source::Field(spot) = source else { return false };
        self.field(*spot).is_some_and(|(key, owners)| {
            let is_optional = |shape: &&Shape| {
                shape.is_class() && key != "value" && shape.fields.contains_key(key) && !shape.required.contains(key)
            };
            owners.iter().any(|it| self.shapes(it).first().is_some_and(is_optional))
        })
    }

    /// Part of an answer is tested as if it were true or false.
    fn always_true(&self, text: &str, source: &Source, seen: &BTreeSet<Seen>) -> Finding {
        let Source::Field(spot) = source else { return None };
        let (key, owners) = self.field(*spot)?;
        let is_read = |name: &String| {
            self.marked.spots.iter().any(|it| matches!(&it.role, Role::Read { key, .. } if key == name))
        };
        let as_object = for_all(seen, |it| {
            let shape = self.shapes(it).into_iter().next().filter(|shape| !shape.is_class())?;
            let (name, _) = shape.fields.iter().find(|(_, rules)| rules["type"] == "boolean")?;
            (!shape.fields.keys().any(is_read))
                .then(|| (format!("{text} is a table, which is always true; test its `{name}`"), true))
        });
        as_object.or_else(|| {
            for_all(owners, |it| {
                let shape =
                    self.shapes(it).into_iter().next().filter(|it| !it.is_class() && it.required.contains(key))?;
                let rules = shape.fields.get(key)?;
                let is_word = rules["enum"].as_array().is_some_and(|choices| choices.iter().all(Value::is_string));
                let message =
                    format!("{text} is always true, as all text and numbers are in Lua; compare it with a value");
                (is_word || rules["type"] == "integer" || rules["type"] == "number").then_some((message, true))
            })
        })
    }

    /// `key` had no value in `owner`.
    fn absent(&self, text: &str, key: &str, owner: &Seen) -> Finding {
        let is_unheard_of = !self.marked.words.contains(key) && key != "n";
        if key == "?" {
            let message = format!("{text} is a list, in the order of its items, and has no such key; use a position");
            return (owner.is_list && !owner.is_own && !self.was_loose).then_some((message, true));
        } else if owner.r#type == "string" {
            return Some((format!("{text} is a string, so it has no field `{key}`"), !self.was_loose));
        } else if owner.r#type != "table" {
            return None;
        } else if owner.is_list && key.parse::<i64>().is_ok_and(|position| position < 1) {
            return Some((format!("{text} has no item {key}; Lua counts from 1 to `#list`"), true));
        } else if key.parse::<i64>().is_ok() {
            let message = format!("{text} has named fields and no items; {}", suggest("", &owner.keys));
            return (!owner.is_own && !owner.is_list && !owner.keys.is_empty() && !self.was_loose)
                .then_some((message, true));
        } else if let Some(branches) = &owner.branches {
            let message = format!("{text} has no branch `{key}`; {}", suggest(key, branches));
            return (!branches.iter().any(|it| it == key)).then_some((message, is_unheard_of));
        } else if owner.is_list && owner.keys.is_empty() && (!owner.is_own || is_unheard_of) {
            let advice = "its length is `#list`, and `ipairs` gives its items";
            return Some((format!("{text} is a list, so it has no field `{key}`; {advice}"), true));
        }
        let shapes = self.shapes(owner);
        let Some(shape) = shapes.first() else {
            let is_near = |it: &&String| key.len() > 4 && strsim::damerau_levenshtein(it, key) == 1;
            let near = owner.keys.iter().find(is_near).filter(|_| is_unheard_of)?;
            return Some((format!("{text} has no field `{key}`; did you mean `{near}`?"), true));
        };
        if key == "value" && shape.fields.contains_key("session") && !owner.says_no {
            return Some(("`value` is nil without a `schema`; pass one, or use `text`".into(), !self.was_loose));
        }
        // A script's own failures have whatever fields it gave them, and a child's are out of sight.
        let may_be_own = shape.fields.contains_key("kind") && (!is_unheard_of && self.marked.words.contains("kind"));
        if may_be_own || shapes.iter().any(|it| it.is_open || it.fields.contains_key(key)) {
            return None;
        }
        let advice = match suggest(key, shape.fields.keys()) {
            all if !all.starts_with("did you") && owner.keys.contains("value") => {
                format!("look in its `value`, or {all}")
            }
            advice => advice,
        };
        Some((format!("{} has no field `{key}`; {advice}", shape.name), true))
    }

    fn compared(&self, text: &str, literal: &Value, source: &Source, seen: &BTreeSet<Seen>) -> Finding {
        let of_tables = for_all(seen, |it| {
            let shape = self.shapes(it).into_iter().next()?;
            let message =
                format!("{text} is a table, so it never equals {literal}; {}", suggest("", shape.fields.keys()));
            Some((message, literal != "" && (literal != false || shape.fields.contains_key("ok"))))
        });
        let refusal = |schema: &Value| Some((format!("{text} {}", refusal_of(schema, literal)?), true));
        // A set of answers that the script computes may be another in a real run.
        let own_refusal = |schema: &Value| {
            let mut choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let may_join =
                schema["enum"].is_array() && literal.as_str().is_some_and(|it| self.marked.items.contains(it));
            refusal(schema).filter(|_| !may_join && choices.all(|it| self.marked.words.contains(it)))
        };
        let is_made_here = literal.as_str().is_some_and(|it| self.marked.words.contains(it));
        let by_source = || match source {
            Source::Field(owner) => {
                let (key, owners) = self.field(*owner)?;
                for_all(owners, |it| {
                    let shapes = self.shapes(it);
                    if key == "kind" && shapes.first()?.name == "a `swarm.Failure`" && literal.is_string() {
                        return refusal(&definitions::failure_kinds())
                            .filter(|_| !is_made_here && !self.marked.has_children);
                    }
                    let each = shapes.iter().map(|shape| {
                        let rules = shape.fields.get(key)?;
                        if shape.is_class() { refusal(rules) } else { own_refusal(rules).filter(|_| !shape.is_open) }
                    });
                    each.collect::<Option<Vec<_>>>()?.pop()
                })
            }
            Source::Answer(line) => {
                let each = self.answers.iter().filter(|it| it.0 == *line).map(|it| own_refusal(&it.1));
                each.collect::<Option<Vec<_>>>()?.pop()
            }
            Source::Unknown => None,
        };
        // A value that took several answers of one closed set, and nothing else, came from that set.
        let by_values = || {
            let values: Vec<_> =
                seen.iter().filter(|it| it.r#type != "nil").map(|it| it.text.as_deref()).collect::<Option<_>>()?;
            let holds = |set: &&Value| {
                values.iter().all(|value| set["enum"].as_array().is_some_and(|it| it.contains(&(*value).into())))
            };
            own_refusal(self.shapes.enums.iter().find(holds).filter(|_| values.len() > 1 && !is_made_here)?)
        };
        of_tables.or_else(by_source).or_else(by_values)
    }
}
