//! JSON Schema as Python parameters and types. Schemas come from strangers, so all work is bounded.

use std::cell::Cell;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::util::json;
use crate::util::python_syntax::{distinct_spellings, literal, quoted, spelling};

/// A `type` for what an API takes as bytes.
pub const FILE_TYPE: &str = "file";
/// In a parameter's schema, names another parameter that can be given in its place.
pub const PART_OF: &str = "x-sandbook-part-of";
/// In an `outputSchema`, the Python type itself.
pub const PYTHON_TYPE: &str = "x-sandbook-type";
const MAX_DEPTH: usize = 12;
const MAX_VALUE_DEPTH: usize = 64;
const MAX_STEPS: usize = 2000;
const MAX_OBJECT_NESTING: usize = 3;
const MAX_LISTED: usize = 24;

#[derive(Serialize)]
pub struct Parameter {
    #[serde(skip)]
    pub exact_name: String,
    pub name: String,
    #[serde(rename = "type")]
    pub annotation: String,
    pub required: bool,
    pub default: Value,
    pub description: String,
    /// False from the first required parameter that follows an optional one, which Python cannot write.
    pub positional: bool,
    #[serde(skip)]
    pub accepts_null: bool,
    #[serde(skip)]
    pub accepts_object: bool,
    #[serde(skip)]
    pub part_of: Option<String>,
}

pub struct Parameters {
    pub listed: Vec<Parameter>,
    /// Whether the schema invites names that it does not list.
    pub open: bool,
}

impl Parameters {
    pub fn of(schema: &Value) -> Self {
        let fields = Walk::new(schema).fields(schema, 0, true);
        let spellings = distinct_spellings(&fields.properties.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        let mut seen_optional = false;
        let mut positional = true;
        let parameter = |(&(exact_name, property), name): (&(&str, &Value), String)| {
            let walk = Walk::new(schema);
            let target = walk.resolve(property);
            let keyword = |key: &str| property.get(key).or(target.get(key));
            let required = fields.required.contains(&exact_name) && keyword("default").is_none();
            positional &= !(required && seen_optional);
            seen_optional |= !required;
            let options = walk.options(property, 0, 0);
            let accepts = |test: fn(&str) -> bool| options.iter().any(|option| option == "Any" || test(option));
            Parameter {
                exact_name: exact_name.to_owned(),
                name,
                required,
                default: keyword("default").cloned().unwrap_or_default(),
                description: keyword("description").and_then(Value::as_str).unwrap_or_default().trim().to_owned(),
                positional,
                accepts_null: accepts(|option| option == "None"),
                accepts_object: accepts(|option| option.starts_with('{') || option.starts_with("dict")),
                part_of: property[PART_OF].as_str().map(str::to_owned),
                annotation: options.join(" | "),
            }
        };
        let listed: Vec<_> = fields.properties.iter().zip(spellings).map(parameter).collect();
        Self { open: fields.open || listed.is_empty(), listed }
    }

    /// Such as `(city: str, days: int = 3)`.
    pub fn signature(&self) -> String {
        let written = |parameter: &Parameter| {
            if parameter.required {
                return format!("{}: {}", parameter.name, parameter.annotation);
            }
            // Cutting a long one short would leave a quote open.
            let default = Some(literal(&parameter.default)).filter(|text| text.len() <= 80).unwrap_or("...".into());
            format!("{}: {} = {default}", parameter.name, parameter.annotation)
        };
        let mut parts: Vec<_> = self.listed.iter().map(written).collect();
        if let Some(first) = self.listed.iter().position(|parameter| !parameter.positional) {
            parts.insert(first, "*".into());
        }
        format!("({})", parts.join(", "))
    }
}

/// The Python type of `part`, whose references point into `root`.
pub fn annotation(root: &Value, part: &Value) -> String {
    Walk::new(root).annotation(part, 0, 0)
}

/// Gives the keys inside a tool's arguments their exact names where they have the Python spelling, such as `from_`.
pub fn respell(root: &Value, arguments: &mut Map<String, Value>) {
    respell_fields(root, &Walk::new(root).alternatives([root]), arguments, 0);
}

/// `schemas` are all that the value may have to fit.
fn respell_value(root: &Value, schemas: &[&Value], value: &mut Value, depth: usize) {
    match value {
        _ if schemas.is_empty() || depth > MAX_VALUE_DEPTH => {}
        Value::Object(fields) => respell_fields(root, schemas, fields, depth),
        Value::Array(items) => {
            let by_place = schemas.iter().flat_map(|schema| items_of(schema, &["prefixItems", "items"]));
            let inner = Walk::new(root).alternatives(schemas.iter().map(|schema| &schema["items"]).chain(by_place));
            for item in items {
                respell_value(root, &inner, item, depth + 1);
            }
        }
        _ => {}
    }
}

fn respell_fields(root: &Value, schemas: &[&Value], fields: &mut Map<String, Value>, depth: usize) {
    let known = || schemas.iter().filter_map(|schema| schema["properties"].as_object());
    let exact_name = |key: &String| {
        let is_meant = |name: &&String| !fields.contains_key(*name) && spelling(name) == *key;
        let is_respelled = key.contains('_') && !known().any(|properties| properties.contains_key(key));
        if is_respelled { known().flat_map(Map::keys).find(is_meant) } else { None }
    };
    let exact_names: Vec<_> = fields.keys().map(exact_name).collect();
    if exact_names.iter().any(Option::is_some) {
        let given = std::mem::take(fields).into_iter().zip(exact_names);
        *fields = given.map(|((key, value), exact)| (exact.cloned().unwrap_or(key), value)).collect();
    }
    for (key, value) in fields.iter_mut().filter(|(_, value)| value.is_object() || value.is_array()) {
        let parts =
            schemas.iter().map(|schema| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]));
        respell_value(root, &Walk::new(root).alternatives(parts), value, depth + 1);
    }
}

struct Fields<'a> {
    properties: Vec<(&'a str, &'a Value)>,
    required: Vec<&'a str>,
    open: bool,
}

struct Walk<'a> {
    root: &'a Value,
    steps: Cell<usize>,
}

fn items_of<'a>(schema: &'a Value, keys: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    keys.iter().filter_map(|key| schema[key].as_array()).flatten()
}

impl<'a> Walk<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, steps: Cell::new(0) }
    }

    fn is_spent(&self, depth: usize) -> bool {
        depth > MAX_DEPTH || self.steps.replace(self.steps.get() + 1) > MAX_STEPS
    }

    fn resolve(&self, schema: &'a Value) -> &'a Value {
        let follow = |schema: &&'a Value| self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
        std::iter::successors(Some(schema), follow).take(MAX_DEPTH).last().unwrap_or(schema)
    }

    /// The schemas, and all that they are unions or intersections of.
    fn alternatives(&self, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
        let mut found: Vec<&Value> = Vec::new();
        let mut pending: Vec<_> = schemas.into_iter().collect();
        while let Some(schema) = pending.pop().map(|schema| self.resolve(schema))
            && !self.is_spent(0)
        {
            if schema.is_object() && !found.iter().any(|known| std::ptr::eq(*known, schema)) {
                found.push(schema);
                pending.extend(items_of(schema, &["allOf", "anyOf", "oneOf"]));
            }
        }
        found
    }

    /// An object's properties, with those of `allOf` and, at the top, of its alternatives.
    fn fields(&self, schema: &'a Value, depth: usize, with_alternatives: bool) -> Fields<'a> {
        let schema = self.resolve(schema);
        let mut fields = Fields {
            properties: json::fields(&schema["properties"]).map(|(name, value)| (name.as_str(), value)).collect(),
            required: items_of(schema, &["required"]).filter_map(Value::as_str).collect(),
            open: schema.get("additionalProperties").is_some_and(|extra| extra != false)
                || schema.get("patternProperties").is_some(),
        };
        let keywords: &[&str] = if with_alternatives { &["anyOf", "oneOf"] } else { &[] };
        let alternatives = items_of(schema, keywords).map(|part| (part, false));
        for (part, binding) in items_of(schema, &["allOf"]).map(|part| (part, true)).chain(alternatives) {
            if self.is_spent(depth) {
                break;
            }
            let inner = self.fields(part, depth + 1, with_alternatives);
            for property in inner.properties {
                if !fields.properties.iter().any(|known| known.0 == property.0) {
                    fields.properties.push(property);
                }
            }
            if binding {
                fields.required.extend(inner.required);
            }
            fields.open |= inner.open;
        }
        if depth == 0 {
            for &name in &fields.required {
                if !fields.properties.iter().any(|known| known.0 == name) {
                    fields.properties.push((name, &Value::Null));
                }
            }
        }
        fields
    }

    fn annotation(&self, schema: &'a Value, depth: usize, nesting: usize) -> String {
        self.options(schema, depth, nesting).join(" | ")
    }

    /// The members of the union that `schema` describes.
    fn options(&self, written: &'a Value, depth: usize, nesting: usize) -> Vec<String> {
        if self.is_spent(depth) {
            return vec!["Any".into()];
        }
        let schema = self.resolve(written);
        let inner = |part| self.options(part, depth + 1, nesting);
        let values: Vec<_> = items_of(schema, &["enum"]).chain(schema.get("const")).collect();
        let mut options: Vec<String> = if !values.is_empty() {
            let named = listed(values.iter().filter(|value| !value.is_null()).map(|value| literal(value)));
            let literals = (!named.is_empty()).then(|| format!("Literal[{named}]"));
            literals.into_iter().chain(values.contains(&&Value::Null).then(|| "None".into())).collect()
        } else if let Some([only]) = schema["allOf"].as_array().map(Vec::as_slice)
            && schema.get("properties").is_none()
        {
            inner(only)
        } else if items_of(schema, &["anyOf", "oneOf"]).next().is_some() && schema.get("properties").is_none() {
            // Zod writes an optional value as a choice between itself and `{"not": {}}`.
            items_of(schema, &["anyOf", "oneOf"]).filter(|part| part.get("not").is_none()).flat_map(inner).collect()
        } else {
            let implied = [("properties", "object"), ("allOf", "object"), ("items", "array")];
            let implied = implied.iter().find(|pair| schema.get(pair.0).is_some()).map(|pair| pair.1);
            let mut kinds: Vec<_> =
                items_of(schema, &["type"]).chain(schema.get("type")).filter_map(Value::as_str).collect();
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
        let fields = self.fields(schema, depth, false);
        let extra = &schema["additionalProperties"];
        if fields.properties.is_empty() {
            let is_typed = extra.as_object().is_some_and(|extra| !extra.is_empty());
            return if is_typed {
                format!("dict[str, {}]", self.annotation(extra, depth, nesting))
            } else {
                "dict".into()
            };
        }
        let field = |&(name, property): &(&'a str, &'a Value)| {
            let annotation = self.annotation(property, depth, nesting);
            (name, if fields.required.contains(&name) { annotation } else { format!("NotRequired[{annotation}]") })
        };
        dict_of(fields.properties.iter().map(field))
    }
}

fn listed(mut parts: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = parts.by_ref().take(MAX_LISTED).collect();
    shown.extend(parts.next().map(|_| "...".into()));
    shown.join(", ")
}

fn dict_of<'a>(fields: impl Iterator<Item = (&'a str, String)>) -> String {
    let entries = listed(fields.map(|(key, annotation)| format!("{}: {annotation}", quoted(key))));
    format!("{{{entries}{}}}", if entries.ends_with("...") { ": ..." } else { "" })
}

/// The keys and types of a value, without the values.
pub fn shape(value: &Value, depth: usize) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(_) => "bool".into(),
        Value::Number(number) => if number.as_str().contains(['.', 'e', 'E']) { "float" } else { "int" }.into(),
        Value::String(_) => "str".into(),
        Value::Array(items) if items.is_empty() || depth > MAX_OBJECT_NESTING + 1 => "list".into(),
        Value::Array(items) => format!("list[{}]", union(items.iter(), depth + 1)),
        Value::Object(fields) if fields.is_empty() || depth > MAX_OBJECT_NESTING + 1 => "dict".into(),
        Value::Object(fields) if has_data_for_keys(fields) => {
            format!("dict[str, {}]", union(fields.values(), depth + 1))
        }
        Value::Object(fields) => dict_of(fields.iter().map(|(key, value)| (key.as_str(), shape(value, depth + 1)))),
    }
}

fn union<'a>(values: impl Iterator<Item = &'a Value>, depth: usize) -> String {
    let mut shapes: Vec<String> = Vec::new();
    for shape in values.take(3).map(|value| shape(value, depth)) {
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    shapes.join(" | ")
}

/// Keys such as ids, dates, paths and addresses are values too.
fn has_data_for_keys(fields: &Map<String, Value>) -> bool {
    let is_data = |key: &String| {
        key.starts_with(|c: char| c.is_ascii_digit()) || key.get(1..).is_some_and(|rest| rest.contains(['/', '@']))
    };
    fields.len() > 100 || fields.keys().all(is_data)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn references_unions_enums_and_recursion() {
        let schema = json!({
            "properties": {
                "units": {"enum": ["c", "f", null], "default": "c"},
                "from": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "integer"}}]},
                "root": {"$ref": "#/$defs/Node"},
            },
            "required": ["from"],
            "$defs": {"Node": {"properties": {"next": {"$ref": "#/$defs/Node"}}}},
        });
        assert_eq!(
            Parameters::of(&schema).signature(),
            r#"(units: Literal["c", "f"] | None = "c", *, from_: str | list[int], root: {"next": NotRequired[{"next": NotRequired[{"next": NotRequired[dict]}]}]} = None)"#
        );
    }

    #[test]
    fn nested_keys_get_their_exact_names_only_where_the_schema_has_them() {
        let edge = json!({"properties": {"from": {}, "a-b": {}, "a_b": {}, "next": {"$ref": "#/$defs/Edge"}}});
        let edges = json!({"anyOf": [{"type": "null"}, {"items": {"$ref": "#/$defs/Edge"}}]});
        let schema = json!({"properties": {"edges": edges, "data": {"type": "object"}}, "$defs": {"Edge": edge}});
        let mut arguments = json!({
            "edges": [{"from_": 1, "a_b": 2, "next": {"from_": 3}}, {"from_": 4, "from": 5}],
            "data": {"from_": 6},
        });
        respell(&schema, arguments.as_object_mut().unwrap());
        assert_eq!(
            arguments.to_string(),
            r#"{"edges":[{"from":1,"a_b":2,"next":{"from":3}},{"from_":4,"from":5}],"data":{"from_":6}}"#
        );
    }

    #[test]
    fn a_shape_has_no_values() {
        let value =
            json!([{"name": "Ada", "scores": {"2026-01-01": 1.5}}, {"name": "Bo", "scores": {"2026-01-02": 2.5}}]);
        assert_eq!(shape(&value, 0), r#"list[{"name": str, "scores": dict[str, float]}]"#);
    }

    fn schemas() -> impl Strategy<Value = Value> {
        let words = ["object", "array", "string", "null", "#", "#/properties/a", "#/allOf/0", "a", "a-b", "a_b"];
        let keys =
            ["type", "properties", "items", "$ref", "anyOf", "allOf", "enum", "required", "default", "a", "a-b", "a_b"];
        let leaf = prop_oneof![
            prop::sample::select(words.to_vec()).prop_map(Value::from),
            any::<bool>().prop_map(Value::from)
        ];
        leaf.prop_recursive(6, 80, 6, move |inner| {
            let fields = prop::collection::vec((prop::sample::select(keys.to_vec()), inner.clone()), 0..6);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), fields.prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn any_json_gives_distinct_parameters_and_a_bounded_signature(a in schemas(), b in schemas(), parts in schemas()) {
            let parameters = Parameters::of(&json!({"properties": {"a": a, "a-b": b}, "allOf": [parts, {"$ref": "#"}]}));
            let names: std::collections::HashSet<_> = parameters.listed.iter().map(|parameter| &parameter.name).collect();
            prop_assert!(names.len() == parameters.listed.len() && names.len() >= 2);
            prop_assert!(parameters.signature().len() < 200_000);
        }
    }
}
