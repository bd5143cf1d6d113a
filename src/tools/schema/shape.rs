//! The Python type of a value that a tool gave, for a tool that declares none.

use serde_json::{Map, Value};

use super::python_type::{MAX_OBJECT_NESTING, dict_of};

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
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shape_has_no_values() {
        let value =
            json!([{"name": "Ada", "scores": {"2026-01-01": 1.5}}, {"name": "Bo", "scores": {"2026-01-02": 2.5}}]);
        assert_eq!(shape(&value, 0), r#"list[{"name": str, "scores": dict[str, float]}]"#);
    }
}
