//! An API's document. Most of a large one is examples and answers, so a part is parsed only when it is asked for.

use std::cell::OnceCell;
use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::tools::schema::Properties;
use crate::util::{lenient_json, text};

const MAX_REFERENCE_CHAIN: usize = 32;
const MAX_YAML_EVENTS: usize = 10_000_000;
/// As deep as serde_json reads.
const MAX_YAML_DEPTH: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("the $ref {0:?} leads outside the document, and is never fetched. Bundle the document into one file")]
pub struct RemoteReference(String);

pub struct Document<'a> {
    sections: HashMap<String, Part<'a>>,
}

struct Part<'a> {
    text: &'a RawValue,
    children: OnceCell<HashMap<String, Part<'a>>>,
    value: OnceCell<serde_json::Result<Value>>,
}

/// Reads JSON, with or without comments, or YAML, and hands the document to `work`.
pub fn read<T>(bytes: &[u8], work: impl FnOnce(&Document<'_>) -> Result<T>) -> Result<T> {
    // A byte order mark may name another encoding.
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    // A name or a choice would be sent with another letter in it.
    ensure!(!has_errors && !text.contains('\0'), "it is not in UTF-8. Save it in that encoding");
    if let Some(sections) = fields_of(&text) {
        return work(&Document { sections });
    }
    let json = to_plain_json(&text)?;
    work(&Document { sections: fields_of(&json).unwrap_or_default() })
}

impl<'a> Document<'a> {
    /// A field at the top, or null.
    pub fn section(&self, name: &str) -> Result<&Value> {
        self.sections.get(name).map_or(Ok(&Value::Null), |part| part.value().with_context(|| name.to_owned()))
    }

    /// What `value` stands for, if it is a `$ref`, else itself.
    pub fn resolve<'d>(&'d self, mut value: &'d Value) -> Result<&'d Value> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.find(reference)?;
        }
        bail!("the $ref {} leads back to itself", value["$ref"])
    }

    pub fn properties_of<'d>(&'d self, schema: &'d Value) -> Result<Properties<'d>> {
        Properties::of(schema, |part| self.resolve(part))
    }

    fn find(&self, reference: &str) -> Result<&Value> {
        let shown = || text::shorten(reference, 300);
        let pointer = reference.strip_prefix('#').ok_or_else(|| RemoteReference(shown()))?;
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        let mut found: Option<&Part<'a>> = None;
        for step in pointer.split('/').skip(1) {
            let parts = found.map_or(&self.sections, Part::children);
            found = parts.get(&step.replace("~1", "/").replace("~0", "~"));
            if found.is_none() {
                break;
            }
        }
        found.with_context(|| format!("the $ref {:?} leads nowhere", shown()))?.value().with_context(shown)
    }
}

impl<'a> Part<'a> {
    fn new(text: &'a RawValue) -> Self {
        Self { text, children: OnceCell::new(), value: OnceCell::new() }
    }

    fn children(&self) -> &HashMap<String, Self> {
        let items = || {
            let items: Vec<&RawValue> = serde_json::from_str(self.text.get()).unwrap_or_default();
            items.into_iter().enumerate().map(|(index, item)| (index.to_string(), Self::new(item))).collect()
        };
        self.children.get_or_init(|| fields_of(self.text.get()).unwrap_or_else(items))
    }

    fn value(&self) -> Result<&Value> {
        self.value.get_or_init(|| lenient_json::parse(self.text.get())).as_ref().map_err(|error| anyhow!("{error}"))
    }
}

fn fields_of(json: &str) -> Option<HashMap<String, Part<'_>>> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    Some(fields.into_iter().map(|(key, text)| (key, Part::new(text))).collect())
}

fn to_plain_json(text: &str) -> Result<String> {
    ensure!(!text.trim_start().starts_with('<'), "it is a web page or XML. Name the JSON or YAML document itself");
    let is_json = text.trim_start().starts_with(['{', '/']);
    let value = if is_json { from_json_with_comments(text)? } else { from_yaml(text)? };
    Ok(value.to_string())
}

fn from_json_with_comments(text: &str) -> Result<Value> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let parsed =
        parsed.map_err(|error| anyhow!("line {}: it is not valid JSON: {}", error.line_display(), error.kind()))?;
    Ok(parsed.value.map(Value::from).unwrap_or_default())
}

fn from_yaml(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: MAX_YAML_EVENTS,
            max_nodes: MAX_YAML_EVENTS,
            max_depth: MAX_YAML_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // Else the country `NO` and a parameter named `y` would be booleans.
        strict_booleans: true,
        strict_indentation: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| anyhow!("it is not valid YAML: {}", text::shorten(&error.to_string(), 300)))
}
