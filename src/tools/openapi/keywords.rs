//! The keywords that an operation's tool takes: its parameters, and the fields of its body.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::body::{self, Body, FileCount, WHOLE_BODY_KEYWORD};
use super::document::Document;
use super::request::{Parameter, Place};
use super::schemas::SchemaCopier;
use super::style::Style;
use crate::tools::schema::{FILE_TYPE, PART_OF, Properties};
use crate::util::json::{fields, one_or_many};
use crate::util::text;

const MEDIA_TYPE_KEYWORD: &str = "content_type";
const MAX_DESCRIPTION: usize = 2000;

pub struct Keywords<'d, 'a> {
    document: &'d Document<'a>,
    copier: SchemaCopier<'d, 'a>,
    has_body: bool,
    schemas: Map<String, Value>,
    required: Vec<String>,
    is_open: bool,
}

impl<'d, 'a> Keywords<'d, 'a> {
    pub fn new(document: &'d Document<'a>, budget: usize, has_body: bool) -> Self {
        let copier = SchemaCopier::new(document, budget, usize::MAX);
        Self { document, copier, has_body, schemas: Map::new(), required: Vec::new(), is_open: false }
    }

    pub fn add_parameter(&mut self, parameter: &'d Value) -> Result<Parameter> {
        let name = parameter["name"].as_str().context("a parameter has no name")?;
        let location = parameter["in"].as_str().unwrap_or_default();
        let place = match location {
            "path" => Place::Path,
            "query" => Place::Query,
            "header" => Place::Header,
            "cookie" => Place::Cookie,
            _ => bail!("the parameter {name} is in {}, which is no place for one", parameter["in"]),
        };
        let in_content = || fields(&parameter["content"]).next().map(|(_, media)| &media["schema"]);
        // In Swagger 2 a parameter is its own schema.
        let written = parameter.get("schema").or_else(in_content).unwrap_or(parameter);
        let schema = self.described(written, &parameter["description"])?;
        let is_required = place == Place::Path || parameter["required"] == true;
        let default = if is_required { schema.get("default").cloned() } else { None };
        let wanted =
            if self.has_body && name == WHOLE_BODY_KEYWORD { format!("{location}_{name}") } else { name.into() };
        let keyword = self.add(&wanted, location, schema, is_required);
        let style = Style::of(parameter).with_context(|| format!("the parameter {name}"))?;
        Ok(Parameter { keyword, name: name.into(), place, style, default })
    }

    pub fn add_body(&mut self, request_body: &'d Value) -> Result<Body> {
        let mut media_types: Vec<_> = fields(&request_body["content"]).map(|(name, _)| name.clone()).collect();
        media_types.sort_by_key(|name| body::Kind::of(name));
        let media = &request_body["content"][&media_types[0]];
        let kind = body::Kind::of(&media_types[0]);
        let has_fields = kind != body::Kind::Other;
        let properties = self.document.properties_of(&media["schema"])?;
        let properties = if has_fields { properties } else { Properties::default() };
        let is_required = request_body["required"] == true;
        let mut body = Body { is_required, is_open: properties.is_open, ..Body::default() };
        for &(name, written) in &properties.listed {
            let mut schema = self.described(written, &Value::Null)?;
            let is_set_by_server = written["readOnly"] == true || self.document.resolve(written)?["readOnly"] == true;
            let is_required = is_required && properties.required.contains(&name) && !is_set_by_server;
            if is_required {
                schema.insert(PART_OF.into(), WHOLE_BODY_KEYWORD.into());
            }
            body.file_fields.extend(file_count(&schema).map(|count| (name.into(), count)));
            body.fields.insert(self.add(name, "body", schema, is_required), name.into());
        }
        for (name, encoding) in fields(&media["encoding"]) {
            body.styles.insert(name.clone(), Style::of(encoding)?);
            body.part_types
                .extend(encoding["contentType"].as_str().map(|media_type| (name.clone(), media_type.into())));
        }
        if !self.schemas.contains_key(WHOLE_BODY_KEYWORD) {
            let is_only_way = properties.listed.is_empty() && !properties.is_open;
            let mut schema = match kind {
                body::Kind::Other => Map::from_iter([("type".into(), json!([FILE_TYPE, "string"]))]),
                _ if is_only_way => self.copier.copy(&media["schema"])?,
                _ => Map::from_iter([("type".into(), "object".into())]),
            };
            let said = request_body["description"].as_str().unwrap_or_default();
            schema.insert(
                "description".into(),
                text::shorten(&format!("The whole body. {said}"), MAX_DESCRIPTION).into(),
            );
            self.add(WHOLE_BODY_KEYWORD, "body", schema, is_required && is_only_way);
        }
        if media_types.len() > 1 || media_types[0].contains('*') {
            let description = format!("How the body is sent: {}", media_types.join(", "));
            let schema = Map::from_iter([("type".into(), "string".into()), ("description".into(), description.into())]);
            body.media_type_keyword = Some(self.add(MEDIA_TYPE_KEYWORD, "request", schema, false));
        }
        self.is_open = properties.is_open;
        Ok(Body { media_types, ..body })
    }

    /// A copy of the schema with its default, and with `description` or else its own.
    fn described(&mut self, written: &'d Value, description: &Value) -> Result<Map<String, Value>> {
        let resolved = self.document.resolve(written)?;
        let mut schema = self.copier.copy(written)?;
        let descriptions = [description, &written["description"], &resolved["description"]];
        if let Some(description) = descriptions.into_iter().find_map(Value::as_str) {
            schema.insert("description".into(), text::shorten(description, MAX_DESCRIPTION).into());
        }
        if let Some(default) = written.get("default").or(resolved.get("default")) {
            schema.insert("default".into(), default.clone());
        }
        Ok(schema)
    }

    /// Returns its keyword, which begins with its place if another has the name.
    fn add(&mut self, name: &str, place: &str, schema: Map<String, Value>, is_required: bool) -> String {
        let mut keyword = name.to_owned();
        while self.schemas.contains_key(&keyword) {
            keyword = format!("{place}_{keyword}");
        }
        self.schemas.insert(keyword.clone(), schema.into());
        if is_required {
            self.required.push(keyword.clone());
        }
        keyword
    }

    /// The required come first, so that they can be given by position.
    pub fn into_schema(self) -> Value {
        let mut schemas: Vec<_> = self.schemas.into_iter().collect();
        schemas.sort_by_cached_key(|(keyword, _)| !self.required.contains(keyword));
        let mut schema = json!({"type": "object", "required": self.required, "additionalProperties": self.is_open});
        schema["properties"] = schemas.into_iter().collect();
        schema
    }
}

/// `None` unless the copied schema is that of a file, of a list of files, or of a choice with one of those.
fn file_count(schema: &Map<String, Value>) -> Option<FileCount> {
    let of_inner =
        |keyword| one_or_many(schema.get(keyword)?).iter().filter_map(|inner| file_count(inner.as_object()?)).max();
    let own = schema.get("type").is_some_and(|kind| kind == FILE_TYPE).then_some(FileCount::One);
    own.or(of_inner("items").and(Some(FileCount::Many))).or(of_inner("anyOf")).or(of_inner("oneOf"))
}
