//! Undoes Python's spelling of the keys in a tool's arguments.

use serde_json::{Map, Value};

use super::parts::alternatives;
use crate::util::json::items;
use crate::util::python_syntax::spelling;

const MAX_VALUE_DEPTH: usize = 64;

/// Gives the keys inside a tool's arguments their exact names where they have the Python spelling, such as `from_`.
pub fn respell(root: &Value, arguments: &mut Map<String, Value>) {
    respell_fields(root, &alternatives(root, [root]), arguments, 0);
}

/// `schemas` are all that the value may have to fit.
fn respell_value(root: &Value, schemas: &[&Value], value: &mut Value, depth: usize) {
    match value {
        _ if schemas.is_empty() || depth > MAX_VALUE_DEPTH => {}
        Value::Object(fields) => respell_fields(root, schemas, fields, depth),
        Value::Array(values) => {
            let by_place =
                schemas.iter().flat_map(|schema| items(&schema["prefixItems"]).chain(items(&schema["items"])));
            let inner = alternatives(root, schemas.iter().map(|schema| &schema["items"]).chain(by_place));
            for item in values {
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
        respell_value(root, &alternatives(root, parts), value, depth + 1);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
}
