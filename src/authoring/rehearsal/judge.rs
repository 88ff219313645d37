//! Finds the mistakes that raise no error, from the values that were seen at each spot on all paths.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{
    shapes::{Shape, Shapes},
    watch::{Notes, Seen},
};
use crate::{
    authoring::check::{Diagnostic, Marked, Provenance, Read, Role, Spot, refusal_of},
    lua::definitions::failure_kinds,
    model::{Kind, Site, suggest},
};

/// What is wrong, and whether that is sure.
type Finding = Option<(String, bool)>;

/// What is known of the made-up answers on all paths.
#[derive(Default)]
pub struct Answers {
    /// What they had to fit, by the line that asked.
    pub schemas: HashSet<(u32, Value)>,
    /// One may have had the wrong type.
    pub was_loose: bool,
    /// Where the script failed on one that had only what its schema requires.
    pub stops: Vec<Site>,
}

pub fn judge(marked: &Marked, notes: &Notes, answers: &Answers) -> Vec<Diagnostic> {
    let judge = Judge { marked, notes, answers, shapes: Shapes::new(answers.schemas.iter().map(|it| &it.1)) };
    let finding = |(number, seen): (&usize, _)| {
        let spot = marked.spots.get(*number)?;
        let (message, sure) = judge.spot(*number, spot, seen)?;
        Some(Diagnostic::new(Kind::SCRIPT.because(message).at(spot.site.clone()), sure).at_column(Some(spot.column)))
    };
    notes.seen.iter().filter_map(finding).collect()
}

/// A place is at fault only if it was for every value that came by.
fn for_all<T>(seen: impl IntoIterator<Item = T>, judge: impl Fn(T) -> Finding) -> Finding {
    seen.into_iter().map(judge).collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, sure)| *sure)
}

struct Judge<'a> {
    marked: &'a Marked,
    notes: &'a Notes,
    answers: &'a Answers,
    shapes: Shapes,
}

impl Judge<'_> {
    fn shape(&self, seen: &Seen) -> Option<&Shape> {
        self.shapes.fitting(seen).first().copied()
    }

    fn spot(&self, number: usize, spot @ Spot { text, role, .. }: &Spot, seen: &BTreeSet<Seen>) -> Finding {
        match role {
            Role::Read(read) => self.read(number, spot, read, seen),
            Role::Tested { source, .. } if self.may_be_absent(source) => None,
            Role::Tested { .. } if seen.iter().any(|it| it.says_no) => {
                let message = format!("{text} is a table, which is true even when its `ok` is false; test its `ok`");
                seen.iter().all(|it| self.shape(it).is_some_and(Shape::is_class)).then_some((message, true))
            }
            Role::Tested { source, is_alone } => self.always_true(text, source, seen).filter(|_| *is_alone),
            Role::Counted { may_be_either, may_be_text } => for_all(seen, |it| match &*it.r#type {
                "table" if !(it.is_list || it.keys.is_empty() || it.is_own && *may_be_either) => {
                    let advice = match self.shape(it) {
                        Some(shape) => format!("use one of its fields, and {}", suggest("", shape.fields.keys())),
                        None => "go through it with `pairs`".into(),
                    };
                    Some((format!("{text} has named fields and no items, so as a list it is empty; {advice}"), true))
                }
                "string" if !may_be_text => {
                    self.if_typed(format!("{text} is a string, so it has no items; split it with `gmatch`"))
                }
                _ => None,
            }),
            Role::Shown { matters } => for_all(seen, |Seen { r#type, keys, is_text, is_list, .. }| {
                let advice = match &**r#type {
                    "function" => "call it",
                    "table" if !is_text && (*is_list || !keys.is_empty()) => "use a field, or `swarm.json.encode`",
                    _ => return None,
                };
                Some((format!("{text} is a {type}, which shows as `{type}: #1`; {advice}"), *matters))
            }),
            Role::Converted => {
                let message = format!("{text} is a table, so `tonumber` gives nil; give it the text");
                seen.iter().all(|it| it.r#type == "table").then_some((message, true))
            }
            Role::Compared(literal, source) => self.compared(text, literal, source, seen),
        }
    }

    /// It is sure only if every made-up value had the right type.
    fn if_typed(&self, message: String) -> Finding {
        Some((message, !self.answers.was_loose))
    }

    fn read(&self, number: usize, Spot { text, site, .. }: &Spot, read: &Read, seen: &BTreeSet<Seen>) -> Finding {
        let (&Read { ref key, is_probed, is_tested, is_parameter }, marked) = (read, self.marked);
        let may_be = |seen, test: &dyn Fn(&Shape) -> bool| self.shapes.fitting(seen).into_iter().any(test);
        // A schema that requires nothing is likely to be an oversight, which an agent would not exploit.
        let may_lack = |it: &Shape| !it.is_class() && !it.required.is_empty() && it.fields.contains_key(key);
        let is_optional = || seen.iter().any(|it| !it.keys.contains(key) && may_be(it, &may_lack));
        let was_found = self.notes.found.contains(&number);
        if key == "ok" && is_tested && was_found {
            let is_command = seen.iter().all(|it| !it.says_no && may_be(it, &|it| it.fields.contains_key("stdout")));
            let may_try = marked.words.contains("try") || marked.assigned.contains("try");
            let message = "`ok` is always true here, since a failed `swarm.exec` raises; pass `try = true` to test it";
            return (is_command && !may_try).then(|| (message.into(), true));
        } else if !is_probed && !is_tested && self.answers.stops.contains(site) && is_optional() {
            let advice = "require it, or test it first";
            return Some((format!("the schema does not require `{key}`, so it may be nil; {advice}"), true));
        } else if was_found || marked.assigned.contains(key) {
            return None;
        }
        let (message, sure) = for_all(seen, |it| self.absent(text, key, it))?;
        let is_text = seen.iter().any(|it| it.r#type == "string");
        // A function may be ready for more kinds of value than it gets here, and an error may be text or a table.
        let sorts_out = is_parameter && (is_text || self.shapes.any_has(key))
            || is_text && ["kind", "message"].contains(&&**key)
            || seen.iter().any(|it| it.is_own && !it.is_list);
        let is_misspelt = (message.contains("; did you mean") || self.notes.inside.contains(&number)) && !sorts_out;
        Some((message, sure && (!is_probed || is_misspelt) && !(is_tested && sorts_out)))
    }

    /// The key that a value was read by, and what held it, unless the script assigns such a field.
    fn field(&self, source: &Provenance) -> Option<(&String, &BTreeSet<Seen>)> {
        let Provenance::Field(spot) = source else { return None };
        let Role::Read(Read { key, .. }) = &self.marked.spots[*spot].role else { return None };
        Some((key, self.notes.seen.get(spot)?)).filter(|_| !self.marked.assigned.contains(key))
    }

    /// It is an optional field, so a test of it asks whether it is there.
    fn may_be_absent(&self, source: &Provenance) -> bool {
        let Some((key, owners)) = self.field(source).filter(|(key, _)| *key != "value") else { return false };
        let mut shapes = owners.iter().filter_map(|it| self.shape(it));
        shapes.any(|shape| shape.is_class() && shape.fields.contains_key(key) && !shape.required.contains(key))
    }

    /// Part of an answer is tested as if it were true or false.
    fn always_true(&self, text: &str, source: &Provenance, seen: &BTreeSet<Seen>) -> Finding {
        let ((key, owners), spots) = (self.field(source)?, &self.marked.spots);
        let is_read = |name: &String| spots.iter().any(|it| matches!(&it.role, Role::Read(it) if it.key == *name));
        let as_object = for_all(seen, |it| {
            let shape = self.shape(it).filter(|shape| !shape.is_class() && !shape.fields.keys().any(is_read))?;
            let (name, _) = shape.fields.iter().find(|(_, rules)| rules["type"] == "boolean")?;
            Some((format!("{text} is a table, which is always true; test its `{name}`"), true))
        });
        let as_scalar = |owner| {
            let rules = self.shape(owner).filter(|it| !it.is_class() && it.required.contains(key))?.fields.get(key)?;
            let is_word = rules["enum"].as_array().is_some_and(|choices| choices.iter().all(Value::is_string));
            let message = format!("{text} is always true, as all text and numbers are in Lua; compare it with a value");
            (is_word || rules["type"] == "integer" || rules["type"] == "number").then_some((message, true))
        };
        as_object.or_else(|| for_all(owners, as_scalar))
    }

    /// `key` had no value in `owner`.
    fn absent(&self, text: &str, key: &str, owner: &Seen) -> Finding {
        let is_unheard_of = !self.marked.words.contains(key) && key != "n";
        let is_given = !owner.is_own && !self.answers.was_loose;
        if key == "?" {
            let message = format!("{text} is a list, in the order of its items, and has no such key; use a position");
            return (owner.is_list && is_given).then_some((message, true));
        } else if owner.r#type == "string" {
            return self.if_typed(format!("{text} is a string, so it has no field `{key}`"));
        } else if owner.r#type != "table" {
            return None;
        } else if owner.is_list && key.parse::<i64>().is_ok_and(|position| position < 1) {
            return Some((format!("{text} has no item {key}; Lua counts from 1 to `#list`"), true));
        } else if key.parse::<i64>().is_ok() {
            let message = format!("{text} has named fields and no items; {}", suggest("", &owner.keys));
            return (is_given && !owner.is_list && !owner.keys.is_empty()).then_some((message, true));
        } else if let Some(branches) = &owner.branches {
            let message = format!("{text} has no branch `{key}`; {}", suggest(key, branches));
            return (!branches.iter().any(|it| it == key)).then_some((message, is_unheard_of));
        } else if owner.is_list && owner.keys.is_empty() && (!owner.is_own || is_unheard_of) {
            let advice = "its length is `#list`, and `ipairs` gives its items";
            return Some((format!("{text} is a list, so it has no field `{key}`; {advice}"), true));
        }
        let shapes = self.shapes.fitting(owner);
        let Some(shape) = shapes.first() else {
            let is_near = |it: &&String| key.len() > 4 && strsim::damerau_levenshtein(it, key) == 1;
            let near = owner.keys.iter().find(is_near).filter(|_| is_unheard_of)?;
            return Some((format!("{text} has no field `{key}`; did you mean `{near}`?"), true));
        };
        if key == "value" && shape.fields.contains_key("session") && !owner.says_no {
            return self.if_typed("`value` is nil without a `schema`; pass one, or use `text`".into());
        }
        // A script's own failures have whatever fields it gave them, and a child's are out of sight.
        let may_be_own = shape.fields.contains_key("kind") && (!is_unheard_of && self.marked.words.contains("kind"));
        if may_be_own || shapes.iter().any(|it| it.is_open || it.fields.contains_key(key)) {
            return None;
        }
        let advice = suggest(key, shape.fields.keys());
        let may_be_inside = !advice.starts_with("did you") && owner.keys.contains("value");
        let inside = if may_be_inside { "look in its `value`, or " } else { "" };
        Some((format!("{} has no field `{key}`; {inside}{advice}", shape.name), true))
    }

    fn compared(&self, text: &str, literal: &Value, source: &Provenance, seen: &BTreeSet<Seen>) -> Finding {
        let of_tables = for_all(seen, |it| {
            let fields = &self.shape(it)?.fields;
            let message = format!("{text} is a table, so it never equals {literal}; {}", suggest("", fields.keys()));
            Some((message, literal != "" && (literal != false || fields.contains_key("ok"))))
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
        let by_source = || {
            if let Provenance::Answer(line) = source {
                return for_all(self.answers.schemas.iter().filter(|it| it.0 == *line), |it| own_refusal(&it.1));
            }
            let (key, owners) = self.field(source)?;
            for_all(owners, |it| {
                if key == "kind" && self.shape(it)?.name == "a `swarm.Failure`" && literal.is_string() {
                    return refusal(&failure_kinds()).filter(|_| !is_made_here && !self.marked.has_children);
                }
                for_all(self.shapes.fitting(it).into_iter().rev(), |shape| {
                    let rules = shape.fields.get(key)?;
                    if shape.is_class() { refusal(rules) } else { own_refusal(rules).filter(|_| !shape.is_open) }
                })
            })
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
