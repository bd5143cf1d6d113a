//! The rules by which an MCP result becomes a plain Python value.

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::schema::{PYTHON_TYPE, annotation, shape};
use crate::util::lenient_json;

/// The shape of a string that holds a JSON object or array.
pub const JSON_TEXT: &str = "str (JSON text, for json.loads)";
const RESULT_FIELDS: [&str; 5] = ["content", "structuredContent", "isError", "resultType", "_meta"];

/// What the kernel gets. `values.py` is the other end.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CellValue {
    Value(Value),
    /// A value that holds `NaN`, which JSON can carry only inside a string.
    LenientJson(#[serde(serialize_with = "as_lenient_text")] Value),
    Content(Content),
    Blocks(Vec<CellValue>),
    /// With a line to print in the cell's output.
    Noted(String, Box<CellValue>),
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

impl CellValue {
    pub fn of(value: impl Serialize) -> Self {
        Self::Value(serde_json::to_value(value).unwrap_or_default())
    }

    /// For a value that a server sent.
    pub fn received(value: Value) -> Self {
        if lenient_json::holds_nan(&value) { Self::LenientJson(value) } else { Self::Value(value) }
    }

    /// `tool` is how a note names it.
    pub fn from_tool_result(mut result: Value, tool: &str) -> Result<Self> {
        let is_error = result["isError"] == true || result["isError"] == "true";
        let mut structured = take(&mut result, "structuredContent");
        let blocks = match take(&mut result, "content") {
            Value::Array(blocks) => blocks,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        if structured.is_null() && blocks.is_empty() {
            match take(&mut result, "toolResult") {
                Value::Null => structured = other_fields(result),
                nested if !is_error && nested["content"][0]["type"].is_string() => {
                    return Self::from_tool_result(nested, tool);
                }
                value if !is_error => return Ok(Self::received(value)),
                details => structured = details,
            }
        }
        let only_repeats = structured.is_null() || repeats(&structured, &blocks);
        if is_error {
            bail!(error_message(&blocks, if only_repeats { None } else { Some(&structured) }));
        }
        if only_repeats {
            return Ok(Self::several(blocks.into_iter().map(Self::from_block).collect()));
        }
        let texts: Vec<_> = blocks.iter().filter_map(text_of).collect();
        let unwrap = only_field(&structured).is_some_and(|(key, value)| {
            let is_the_text = value.as_str().is_some_and(|string| texts == [string]);
            let text_is_the_object =
                || matches!(texts[..], [text] if parsed(text).is_some_and(|json| json == structured));
            is_the_text || (key == "result" && !text_is_the_object())
        });
        let value = Self::received(match structured {
            Value::Object(fields) if unwrap => fields.into_values().next().unwrap_or_default(),
            whole => whole,
        });
        Ok(match media_in(&blocks) {
            Some(media) => {
                let note = format!("{tool} also returned {media}, which runtime.call_tool(..., raw=True) gives");
                Self::Noted(note, value.into())
            }
            None => value,
        })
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
                Value::String(text) => Self::received(parsed(&text).unwrap_or(Value::String(text))),
                other => Self::received(other),
            },
            "resource" => Self::content("resource", take(&mut block, "resource")),
            kind @ ("image" | "audio" | "resource_link") => Self::content(kind, block),
            _ => Self::received(block),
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
            Self::Value(Value::String(text)) if holds_json(text) => JSON_TEXT.into(),
            Self::Value(value) | Self::LenientJson(value) => shape(value, 0),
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
    if let Some(python_type) = schema[PYTHON_TYPE].as_str() {
        return python_type.into();
    }
    match only_field(&schema["properties"]) {
        Some((key, inner)) if key == "result" || (key == "content" && inner["type"] == "string") => {
            annotation(schema, inner)
        }
        _ => annotation(schema, schema),
    }
}

fn as_lenient_text<S: serde::Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&lenient_json::to_string(value))
}

/// What a server that ignores the protocol's shape meant as its result. Null if there is nothing.
fn other_fields(result: Value) -> Value {
    let Value::Object(mut fields) = result else { return Value::Null };
    fields.retain(|key, _| key != "toolResult" && !RESULT_FIELDS.contains(&key.as_str()));
    if fields.is_empty() { Value::Null } else { fields.into() }
}

/// An error's words, and its details unless the words have them.
fn error_message(blocks: &[Value], details: Option<&Value>) -> String {
    let words = |block| text_of(block).or(block["resource"]["text"].as_str()).or(block.as_str());
    let words: Vec<_> = blocks.iter().filter_map(words).collect();
    let is_said = |details: &&Value| {
        let alone = only_field(details).map_or(*details, |field| field.1);
        words.iter().any(|&text| alone == text || parsed(text).is_some_and(|json| json == **details))
    };
    let details = details.filter(|details| !is_said(details)).map(lenient_json::to_string);
    let said = words.iter().copied().chain(details.as_deref()).collect::<Vec<_>>().join("\n");
    if said.is_empty() { "the tool reported an error and gave no reason".into() } else { said }
}

/// Such as `an image and a resource`.
fn media_in(blocks: &[Value]) -> Option<String> {
    let kinds =
        [("image", "an image"), ("audio", "audio"), ("resource", "a resource"), ("resource_link", "a resource link")];
    let present = kinds.iter().filter(|kind| blocks.iter().any(|block| block["type"] == kind.0));
    present.map(|kind| kind.1.to_owned()).reduce(|all, next| format!("{all} and {next}"))
}

fn take(owner: &mut Value, key: &str) -> Value {
    owner.get_mut(key).map(Value::take).unwrap_or_default()
}

fn text_of(block: &Value) -> Option<&str> {
    if block["type"] == "text" { block["text"].as_str() } else { None }
}

fn only_field(value: &Value) -> Option<(&String, &Value)> {
    value.as_object().filter(|fields| fields.len() == 1)?.iter().next()
}

fn parsed(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| lenient_json::parse(text).ok())?
}

fn holds_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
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
        match CellValue::from_tool_result(result, "tool").unwrap() {
            CellValue::Value(value) => value,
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
    }

    #[test]
    fn results_without_blocks() {
        let plain = |result| CellValue::from_tool_result(result, "tool").unwrap();
        assert_eq!(plain(json!({"content": [], "isError": false})), CellValue::Value(Value::Null));
        assert_eq!(plain(json!({"structuredContent": {"result": []}})), CellValue::of([0; 0]));
        assert_eq!(plain(json!({"toolResult": {"result": 0}})), CellValue::of(json!({"result": 0})));
        assert_eq!(plain(json!({"toolResult": {"content": [{"type": "text", "text": "a"}]}})), CellValue::of("a"));
        assert_eq!(plain(json!({"rows": 3, "_meta": {}})), CellValue::of(json!({"rows": 3})));
    }

    #[test]
    fn an_errors_details_are_said_once() {
        let said = |text: &str, details: Value| {
            let blocks = json!([{"type": "text", "text": text}]);
            let result = json!({"isError": true, "content": blocks, "structuredContent": details});
            CellValue::from_tool_result(result, "tool").unwrap_err().to_string()
        };
        assert_eq!(said("invalid", json!({"due": "past"})), "invalid\n{\"due\":\"past\"}");
        assert_eq!(said("invalid", json!({"content": "invalid"})), "invalid");
        assert_eq!(said(r#"{"due": 1}"#, json!({"due": 1})), r#"{"due": 1}"#);
    }
}
