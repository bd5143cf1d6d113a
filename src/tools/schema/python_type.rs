//! The Python type that a schema describes.

use std::cell::Cell;

use serde_json::Value;

use super::FILE_TYPE;
use super::parts::{Properties, resolve};
use crate::util::json::{items, one_or_many};
use crate::util::python_syntax::{literal, quoted};

pub const MAX_OBJECT_NESTING: usize = 3;
const MAX_DEPTH: usize = 12;
const MAX_STEPS: usize = 2000;
const MAX_LISTED: usize = 24;

/// The type of `schema`, whose references point into `root`.
pub fn annotation(root: &Value, schema: &Value) -> String {
    options(root, schema).join(" | ")
}

/// The members of that type, if it is a union.
pub fn options(root: &Value, schema: &Value) -> Vec<String> {
    Walk { root, steps: Cell::new(0) }.options(schema, 0, 0)
}

struct Walk<'a> {
    root: &'a Value,
    steps: Cell<usize>,
}

impl<'a> Walk<'a> {
    fn is_spent(&self, depth: usize) -> bool {
        depth > MAX_DEPTH || self.steps.replace(self.steps.get() + 1) > MAX_STEPS
    }

    fn annotation(&self, schema: &'a Value, depth: usize, nesting: usize) -> String {
        self.options(schema, depth, nesting).join(" | ")
    }

    /// The members of the union that `schema` describes.
    fn options(&self, written: &'a Value, depth: usize, nesting: usize) -> Vec<String> {
        if self.is_spent(depth) {
            return vec!["Any".into()];
        }
        let schema = resolve(self.root, written);
        let inner = |part| self.options(part, depth + 1, nesting);
        let choices = || items(&schema["anyOf"]).chain(items(&schema["oneOf"]));
        let values: Vec<_> = items(&schema["enum"]).chain(schema.get("const")).collect();
        let mut options: Vec<String> = if !values.is_empty() {
            let named = listed(values.iter().filter(|value| !value.is_null()).map(|value| literal(value)));
            let literals = (!named.is_empty()).then(|| format!("Literal[{named}]"));
            literals.into_iter().chain(values.contains(&&Value::Null).then(|| "None".into())).collect()
        } else if let Some([only]) = schema["allOf"].as_array().map(Vec::as_slice)
            && schema.get("properties").is_none()
        {
            inner(only)
        } else if choices().next().is_some() && schema.get("properties").is_none() {
            // Zod writes an optional value as a choice between itself and `{"not": {}}`.
            choices().filter(|part| part.get("not").is_none()).flat_map(inner).collect()
        } else {
            let implied = [("properties", "object"), ("allOf", "object"), ("items", "array")];
            let implied = implied.iter().find(|pair| schema.get(pair.0).is_some()).map(|pair| pair.1);
            let mut kinds: Vec<_> = one_or_many(&schema["type"]).iter().filter_map(Value::as_str).collect();
            if kinds.is_empty() {
                kinds.extend(implied);
            }
            kinds.into_iter().take(MAX_LISTED).map(|kind| self.of_kind(kind, schema, depth + 1, nesting)).collect()
        };
        if written["nullable"] == true && !options.is_empty() {
            options.push("None".into());
        }
        let mut seen = std::collections::HashSet::new();
        options.retain(|option| seen.insert(option.clone()));
        if options.is_empty() || seen.contains("Any") { vec!["Any".into()] } else { options }
    }

    fn of_kind(&self, kind: &str, schema: &'a Value, depth: usize, nesting: usize) -> String {
        match kind {
            "string" => "str".into(),
            FILE_TYPE => "bytes".into(),
            "integer" => "int".into(),
            "number" => "float".into(),
            "boolean" => "bool".into(),
            "null" => "None".into(),
            "array" => match schema.get("prefixItems").unwrap_or(&schema["items"]) {
                Value::Array(parts) => {
                    format!("tuple[{}]", listed(parts.iter().map(|part| self.annotation(part, depth, nesting))))
                }
                items @ Value::Object(_) => format!("list[{}]", self.annotation(items, depth, nesting)),
                _ => "list".into(),
            },
            "object" if nesting >= MAX_OBJECT_NESTING => "dict".into(),
            "object" => self.object(schema, depth, nesting + 1),
            _ => "Any".into(),
        }
    }

    /// Such as `{"path": str, "tail": NotRequired[int]}`.
    fn object(&self, schema: &'a Value, depth: usize, nesting: usize) -> String {
        let properties = Properties::within(self.root, schema);
        let extra = &schema["additionalProperties"];
        if properties.listed.is_empty() {
            let is_typed = extra.as_object().is_some_and(|extra| !extra.is_empty());
            return if is_typed {
                format!("dict[str, {}]", self.annotation(extra, depth, nesting))
            } else {
                "dict".into()
            };
        }
        let field = |&(name, property): &(&'a str, &'a Value)| {
            let annotation = self.annotation(property, depth, nesting);
            (name, if properties.required.contains(&name) { annotation } else { format!("NotRequired[{annotation}]") })
        };
        dict_of(properties.listed.iter().map(field))
    }
}

fn listed(mut parts: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = parts.by_ref().take(MAX_LISTED).collect();
    shown.extend(parts.next().map(|_| "...".into()));
    shown.join(", ")
}

pub fn dict_of<'a>(fields: impl Iterator<Item = (&'a str, String)>) -> String {
    let entries = listed(fields.map(|(key, annotation)| format!("{}: {annotation}", quoted(key))));
    format!("{{{entries}{}}}", if entries.ends_with("...") { ": ..." } else { "" })
}
