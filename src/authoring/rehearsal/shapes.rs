//! Which fields the tables that a script is given can have: the API's classes, and its own schemas' objects.

use serde_json::{Map, Value, json};

use super::watch::Seen;
use crate::lua::{Entry, Member, definitions::classes};

const ANSWER: &str = "this answer's schema";

pub struct Shape {
    /// What a message calls it.
    pub name: String,
    /// Each with its JSON Schema.
    pub fields: Map<String, Value>,
    pub required: Vec<String>,
    /// It may have other fields too.
    pub is_open: bool,
}

impl Shape {
    pub fn is_class(&self) -> bool {
        self.name != ANSWER
    }
}

pub struct Shapes {
    all: Vec<Shape>,
    /// Every closed set of answers, as a schema.
    pub enums: Vec<Value>,
}

fn schema_of(member: &Member) -> Value {
    match member.rest.split(' ').next().unwrap_or_default() {
        choices if choices.starts_with('"') => {
            json!({ "enum": choices.split('|').map(|it| it.trim_matches('"')).collect::<Vec<_>>() })
        }
        list if list.ends_with("[]") && !list.contains('|') => json!({ "type": "array" }),
        name => json!({ "type": name }),
    }
}

fn shape_of(class: &Entry) -> Shape {
    let (others, members): (Vec<_>, Vec<_>) = class.all_members().into_iter().partition(|it| it.name == "[string]");
    let required = members.iter().filter(|it| !it.optional && !it.rest.starts_with("any"));
    let required = required.map(|it| it.name.into()).collect();
    let fields = members.iter().map(|it| (it.name.into(), schema_of(it))).collect();
    Shape { name: format!("a `{}`", class.name), fields, required, is_open: !others.is_empty() }
}

impl Shapes {
    pub fn new<'a>(schemas: impl Iterator<Item = &'a Value>) -> Self {
        let mut shapes = Self { all: Vec::new(), enums: Vec::new() };
        schemas.for_each(|schema| shapes.add(schema, false));
        shapes.all.extend(classes().map(shape_of).filter(|shape| !shape.required.is_empty()));
        shapes
    }

    fn add(&mut self, schema: &Value, is_one_of_several: bool) {
        let has = |keys: &[&str]| keys.iter().any(|key| schema.get(key).is_some());
        let is_one_of_several =
            is_one_of_several || has(&["allOf", "anyOf", "oneOf", "$ref", "if", "patternProperties"]);
        if schema["enum"].is_array() {
            self.enums.push(schema.clone());
        }
        if let Some(fields) = schema["properties"].as_object() {
            let required = serde_json::from_value(schema["required"].clone()).unwrap_or_default();
            let is_open = is_one_of_several || schema.get("additionalProperties").is_some_and(|more| more != false);
            self.all.push(Shape { name: ANSWER.into(), fields: fields.clone(), required, is_open });
        }
        let parts = schema.as_object().into_iter().flat_map(Map::values).chain(schema.as_array().into_iter().flatten());
        parts.for_each(|part| self.add(part, is_one_of_several));
    }

    pub fn any_has(&self, field: &str) -> bool {
        self.all.iter().any(|shape| shape.fields.contains_key(field))
    }

    /// The shapes that a table could have, with the closest first. One that the script made has none.
    pub fn fitting(&self, Seen { r#type, keys, is_own, is_list, .. }: &Seen) -> Vec<&Shape> {
        let fits = |shape: &&Shape| {
            let may_have = |key| shape.fields.contains_key(key) || shape.is_open && shape.is_class();
            shape.required.iter().all(|key| keys.contains(key)) && keys.iter().all(may_have)
        };
        let is_given = r#type == "table" && !is_own && !is_list;
        let mut fitting: Vec<_> = self.all.iter().take_while(|_| is_given).filter(fits).collect();
        fitting.sort_by_key(|shape| (shape.name == "a `swarm.Result`", shape.fields.len()));
        fitting
    }
}
