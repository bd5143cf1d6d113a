//! JSON Schema as Python's parameters and types. Schemas come from strangers, so all work is bounded.

mod parts;
mod python_type;
mod respell;
mod shape;

pub use parts::Properties;
pub use python_type::annotation;
pub use respell::respell;
use serde::Serialize;
use serde_json::Value;
pub use shape::shape;

use crate::util::python_syntax::{distinct_spellings, literal};

/// A `type` for what an API takes as bytes.
pub const FILE_TYPE: &str = "file";
/// In a parameter's schema, names another parameter that can be given in its place.
pub const PART_OF: &str = "x-sandbook-part-of";
/// In an `outputSchema`, the Python type itself.
pub const PYTHON_TYPE: &str = "x-sandbook-type";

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
        let mut properties = Properties::within(schema, schema);
        for &name in &properties.required {
            if properties.listed.iter().all(|known| known.0 != name) {
                properties.listed.push((name, &Value::Null));
            }
        }
        let spellings = distinct_spellings(&properties.listed.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        let mut seen_optional = false;
        let mut positional = true;
        let parameter = |(&(exact_name, property), name): (&(&str, &Value), String)| {
            let target = parts::resolve(schema, property);
            let keyword = |key: &str| property.get(key).or(target.get(key));
            let required = properties.required.contains(&exact_name) && keyword("default").is_none();
            positional &= !(required && seen_optional);
            seen_optional |= !required;
            let options = python_type::options(schema, property);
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
        let listed: Vec<_> = properties.listed.iter().zip(spellings).map(parameter).collect();
        Self { open: properties.is_open || listed.is_empty(), listed }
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
