//! A request's body: JSON, a form, an upload, or text or bytes as they are.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::style::Style;
use crate::util::json::as_text;
use crate::util::{files, lenient_json};

pub const WHOLE_BODY_KEYWORD: &str = "body";
pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";
const BINARY: &str = "application/octet-stream";
/// The kernel sends bytes as an object with their base64 under this key. `values.py` is the other end.
const BYTES_KEY: &str = "$bytes";

/// In the order in which they are preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Json,
    Multipart,
    Form,
    /// `*/*`, which gets JSON unless the value is bytes.
    Any,
    Other,
}

impl Kind {
    pub fn of(media_type: &str) -> Self {
        match essence(media_type).as_str() {
            json if json.ends_with("/json") || json.ends_with("+json") => Self::Json,
            MULTIPART => Self::Multipart,
            FORM => Self::Form,
            "*/*" => Self::Any,
            _ => Self::Other,
        }
    }
}

/// Without its parameters, and in lower case.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileCount {
    One,
    Many,
}

/// What an operation takes as its body.
#[derive(Default)]
pub struct Body {
    /// The preferred one first.
    pub media_types: Vec<String>,
    /// The keyword that chooses among them.
    pub media_type_keyword: Option<String>,
    pub is_required: bool,
    /// Each field's name, by its keyword.
    pub fields: HashMap<String, String>,
    /// Whether any other keyword is a field too.
    pub is_open: bool,
    pub file_fields: HashMap<String, FileCount>,
    pub styles: HashMap<String, Style>,
    pub part_types: HashMap<String, String>,
}

/// Bytes, an open file, or a tuple `(name, content)` or `(name, content, media type)`, as requests takes them.
struct File<'a> {
    name: Option<&'a str>,
    content: Vec<u8>,
    media_type: Option<&'a str>,
}

impl<'a> File<'a> {
    /// Only where a file `is_due` is a text taken for the content of one.
    fn of(value: &'a Value, is_due: bool) -> Option<Self> {
        if let Some([Value::String(name), content, rest @ ..]) = value.as_array().map(Vec::as_slice)
            && !content.is_array()
            && matches!(rest, [] | [Value::String(_)])
        {
            return Some(Self { name: Some(name), media_type: value[2].as_str(), ..Self::of(content, is_due)? });
        }
        let Some(encoded) = value[BYTES_KEY].as_str() else {
            return (is_due && !holds_bytes(value)).then(|| Self {
                name: None,
                content: as_text(value).into_bytes(),
                media_type: None,
            });
        };
        let content = BASE64_STANDARD.decode(encoded).ok()?;
        Some(Self { name: value["name"].as_str(), content, media_type: value["mime_type"].as_str() })
    }
}

pub fn holds_bytes(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_bytes),
        Value::Object(fields) => fields.contains_key(BYTES_KEY) || fields.values().any(holds_bytes),
        _ => false,
    }
}

/// JSON carries bytes as base64.
fn with_base64(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_base64).collect(),
        Value::Object(mut fields) => match fields.shift_remove(BYTES_KEY) {
            Some(encoded) => encoded,
            None => fields.into_iter().map(|(key, field)| (key, with_base64(field))).collect(),
        },
        other => other,
    }
}

impl Body {
    /// Takes its own arguments, and gives the content type and the bytes.
    pub fn take_from(&self, arguments: &mut Map<String, Value>) -> Result<Option<(String, Vec<u8>)>> {
        let chosen = self.media_type_keyword.as_ref().and_then(|keyword| arguments.shift_remove(keyword));
        let Some(value) = self.take_value(arguments)? else { return Ok(None) };
        let file = File::of(&value, false);
        let media_type = match chosen {
            Some(chosen) => as_text(&chosen),
            None => self.media_type_for(&value, file.as_ref())?,
        };
        let bytes = match (Kind::of(&media_type), file, value.as_object()) {
            (_, Some(file), _) => file.content,
            // Where an object is due, a text is its JSON.
            (Kind::Json, ..) if value.is_string() && self.takes_fields() => as_text(&value).into_bytes(),
            (Kind::Json, ..) => lenient_json::to_string(&with_base64(value)).into_bytes(),
            (Kind::Multipart, _, Some(fields)) => return self.multipart(fields).map(Some),
            (Kind::Form, _, Some(fields)) => self.form(fields)?.into_bytes(),
            _ if value.is_object() || value.is_array() => bail!("a body of {media_type} must be text or bytes"),
            _ => as_text(&value).into_bytes(),
        };
        Ok(Some((media_type, bytes)))
    }

    fn takes_fields(&self) -> bool {
        self.is_open || !self.fields.is_empty()
    }

    fn take_value(&self, arguments: &mut Map<String, Value>) -> Result<Option<Value>> {
        let is_field = |keyword: &String| self.is_open || self.fields.contains_key(keyword);
        let has_other_fields = arguments.keys().any(|keyword| keyword != WHOLE_BODY_KEYWORD && is_field(keyword));
        // A body may have a field named `body`, as an issue or a mail has.
        let means_the_field = self.fields.contains_key(WHOLE_BODY_KEYWORD)
            && (has_other_fields || !arguments.get(WHOLE_BODY_KEYWORD).is_some_and(Value::is_object));
        if !means_the_field && let Some(whole) = arguments.shift_remove(WHOLE_BODY_KEYWORD) {
            ensure!(!has_other_fields, "give either the whole body or its fields, not both");
            return Ok(Some(whole));
        }
        let mut fields = Map::new();
        for (keyword, value) in std::mem::take(arguments) {
            if is_field(&keyword) {
                fields.insert(self.fields.get(&keyword).cloned().unwrap_or(keyword), value);
            } else {
                arguments.insert(keyword, value);
            }
        }
        Ok((self.is_required || !fields.is_empty()).then_some(fields.into()))
    }

    /// The first that can carry the value.
    fn media_type_for(&self, value: &Value, file: Option<&File<'_>>) -> Result<String> {
        let wanted = match value {
            _ if file.is_some() => Some(Kind::Other),
            Value::String(_) if self.takes_fields() => Some(Kind::Other),
            _ if holds_bytes(value) => Some(Kind::Multipart),
            _ => None,
        };
        let fitting = self.media_types.iter().find(|media_type| Some(Kind::of(media_type)) == wanted);
        let media_type = fitting.or(self.media_types.first()).context("it takes no body")?;
        Ok(match (file, Kind::of(media_type)) {
            _ if !media_type.contains('*') => media_type.clone(),
            (Some(file), _) => file.media_type.unwrap_or(BINARY).into(),
            (None, Kind::Any | Kind::Json) => JSON.into(),
            (None, _) => "text/plain; charset=utf-8".into(),
        })
    }

    fn form(&self, fields: &Map<String, Value>) -> Result<String> {
        let assignments = fields
            .iter()
            .map(|(name, value)| self.styles.get(name).copied().unwrap_or_default().assignments(name, value));
        Ok(assignments.collect::<Result<Vec<_>>>()?.concat().join("&"))
    }

    fn multipart(&self, fields: &Map<String, Value>) -> Result<(String, Vec<u8>)> {
        let boundary = files::new_secret()?;
        let mut bytes = Vec::new();
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let is_one_json_part =
                self.part_types.get(name).is_some_and(|media_type| Kind::of(media_type) == Kind::Json);
            let is_one_file = File::of(value, self.file_fields.get(name) == Some(&FileCount::One)).is_some();
            let parts = match value {
                Value::Array(items) if !is_one_file && !is_one_json_part => items.as_slice(),
                single => std::slice::from_ref(single),
            };
            for part in parts {
                let (head, content) = self.part(name, part)?;
                bytes.extend(format!("--{boundary}\r\n{head}\r\n\r\n").bytes());
                bytes.extend(content);
                bytes.extend(b"\r\n");
            }
        }
        bytes.extend(format!("--{boundary}--\r\n").bytes());
        Ok((format!("{MULTIPART}; boundary={boundary}"), bytes))
    }

    /// Its headers and its content.
    fn part(&self, name: &str, value: &Value) -> Result<(String, Vec<u8>)> {
        let in_quotes = |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        let mut head = format!("Content-Disposition: form-data; name=\"{}\"", in_quotes(name));
        let declared = self.part_types.get(name).map(String::as_str).filter(|declared| !declared.contains([',', '*']));
        let (media_type, content) = match File::of(value, self.file_fields.contains_key(name)) {
            Some(file) => {
                head += &format!("; filename=\"{}\"", in_quotes(file.name.unwrap_or(name)));
                (file.media_type.or(declared).or(Some(BINARY)), file.content)
            }
            None => {
                let usual = (value.is_object() || value.is_array()).then_some(JSON);
                (declared.or(usual), as_text(&with_base64(value.clone())).into_bytes())
            }
        };
        if let Some(media_type) = media_type {
            ensure!(!media_type.contains(char::is_control), "the content type of {name} is not valid");
            head += &format!("\r\nContent-Type: {media_type}");
        }
        Ok((head, content))
    }
}
