//! The rules by which an MCP result becomes a plain Python value.

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::schema::{annotation, shape};

/// What the kernel gets. `values.py` is the other end.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Plain {
    Value(Value),
    Content(Content),
    Blocks(Vec<Plain>),
    /// With a line to print in the cell's output.
    Noted(String, Box<Plain>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Content {
    kind: String,
    mime_type: Option<String>,
    uri: Option<String>,
    name: Option<String>,
    text: Option<String>,
    data: Option<String>,
}

impl Plain {
    pub fn of(value: impl Serialize) -> Self {
        Self::Value(serde_json::to_value(value).unwrap_or_default())
    }

    pub fn from_tool_result(mut result: Value) -> Result<Self> {
        let structured = take(&mut result, "structuredContent");
        let blocks = match take(&mut result, "content") {
            Value::Array(blocks) => blocks,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        let texts: Vec<_> = blocks.iter().filter_map(text_of).collect();
        if result["isError"] == true {
            let words =
                if texts.is_empty() && !structured.is_null() { structured.to_string() } else { texts.join("\n") };
            bail!(if words.is_empty() { "the tool reported an error and gave no reason".into() } else { words });
        }
        if structured.is_null() || repeats(&structured, &blocks) {
            return Ok(Self::several(blocks.into_iter().map(Self::from_block).collect()));
        }
        let unwrap = only_field(&structured).is_some_and(|(key, value)| {
            let is_the_text = value.as_str().is_some_and(|string| texts == [string]);
            let text_is_the_object =
                || matches!(texts[..], [text] if parsed(text).is_some_and(|json| json == structured));
            is_the_text || (key == "result" && !text_is_the_object())
        });
        Ok(Self::Value(match structured {
            Value::Object(fields) if unwrap => fields.into_values().next().unwrap_or_default(),
            whole => whole,
        }))
    }

    pub fn several(mut parts: Vec<Self>) -> Self {
        match parts.len() {
            0 | 1 => parts.pop().unwrap_or(Self::Value(Value::Null)),
            _ => Self::Blocks(parts),
        }
    }

    fn from_block(mut block: Value) -> Self {
        match block["type"].as_str().unwrap_or_default().to_owned().as_str() {
            "text" => match take(&mut block, "text") {
                Value::String(text) => Self::Value(parsed(&text).unwrap_or(Value::String(text))),
                other => Self::Value(other),
            },
            "resource" => Self::content("resource", take(&mut block, "resource")),
            kind @ ("image" | "audio" | "resource_link") => Self::content(kind, block),
            _ => Self::Value(block),
        }
    }

    pub fn content(kind: &str, mut fields: Value) -> Self {
        let mut string = |key| match take(&mut fields, key) {
            Value::String(text) => Some(text),
            _ => None,
        };
        Self::Content(Content {
            kind: kind.into(),
            mime_type: string("mimeType"),
            uri: string("uri"),
            name: string("name"),
            text: string("text"),
            data: string("data").or_else(|| string("blob")),
        })
    }

    pub fn shape(&self) -> String {
        match self {
            Self::Value(value) => shape(value, 0),
            Self::Content(content) => match content.kind.as_str() {
                "image" => "Image(.data, .mime_type)".into(),
                "audio" => "Audio(.data, .mime_type)".into(),
                "resource_link" => "ResourceLink(.uri, .name)".into(),
                _ => format!("Resource(.uri, {})", if content.text.is_some() { ".text" } else { ".data" }),
            },
            Self::Blocks(parts) => {
                let mut shapes: Vec<_> = parts.iter().take(8).map(Self::shape).collect();
                shapes.dedup();
                format!("list[{}]", shapes.join(" | "))
            }
            Self::Noted(_, plain) => plain.shape(),
        }
    }
}

/// The type that the rules will most likely give for a tool with this `outputSchema`.
pub fn declared_shape(schema: &Value) -> String {
    match only_field(&schema["properties"]) {
        Some((key, inner)) if key == "result" || (key == "content" && inner["type"] == "string") => {
            annotation(schema, inner)
        }
        _ => annotation(schema, schema),
    }
}

fn take(owner: &mut Value, key: &str) -> Value {
    owner.get_mut(key).map(Value::take).unwrap_or_default()
}

fn text_of(block: &Value) -> Option<&str> {
    block["text"].as_str().filter(|_| block["type"] == "text")
}

fn only_field(value: &Value) -> Option<(&String, &Value)> {
    value.as_object().filter(|fields| fields.len() == 1)?.iter().next()
}

fn parsed(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?
}

/// Whether `structuredContent` is the content blocks over again, bare or under one key.
fn repeats(structured: &Value, blocks: &[Value]) -> bool {
    let essentials = ["type", "text", "data", "resource", "uri"];
    let is_same =
        |(copy, block): (&Value, &Value)| copy.is_object() && essentials.iter().all(|key| copy[key] == block[key]);
    let copies = match only_field(structured).map_or(structured, |field| field.1) {
        Value::Array(copies) => copies.as_slice(),
        single => std::slice::from_ref(single),
    };
    !blocks.is_empty() && copies.len() == blocks.len() && copies.iter().zip(blocks).all(is_same)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn value(text: &str, structured: Value) -> Value {
        let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": structured});
        match Plain::from_tool_result(result).unwrap() {
            Plain::Value(value) => value,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_rules_in_order() {
        assert_eq!(value("3.10", Value::Null), json!("3.10"));
        assert_eq!(value(" [1]", Value::Null), json!([1]));
        assert_eq!(value("[not json", Value::Null), json!("[not json"));
        assert_eq!(value("3 rows", json!({"rows": [1]})), json!({"rows": [1]}));
        assert_eq!(value("[1]", json!({"content": "[1]"})), json!("[1]"));
        assert_eq!(value("5", json!({"result": 5})), json!(5));
        assert_eq!(value(r#"{"result": 5}"#, json!({"result": 5})), json!({"result": 5}));
        assert_eq!(value("[2]", json!({"content": [{"type": "text", "text": "[2]"}]})), json!([2]));
        assert_eq!(Plain::from_tool_result(json!({"content": []})).unwrap(), Plain::Value(Value::Null));
        assert_eq!(Plain::from_tool_result(json!({"structuredContent": {"result": []}})).unwrap(), Plain::of([0; 0]));
    }
}
