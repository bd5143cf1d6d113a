//! Copies a document's schemas into a tool's definition. References are followed only so far, since they form cycles.

use anyhow::Result;
use serde_json::{Map, Value};

use super::document::Document;
use crate::tools::schema::{FILE_TYPE, Properties};
use crate::util::json::{fields, items};

const MAX_DEPTH: usize = 7;
const MAX_CHOICES: usize = 100;
/// Enough for a type such as `list[str] | None`, however much the parameters before it took.
const MIN_BUDGET: usize = 8;

pub struct SchemaCopier<'d, 'a> {
    document: &'d Document<'a>,
    /// How many more inner schemas it may copy. Past that, an object is only a `dict`.
    budget: usize,
    max_properties: usize,
}

impl<'d, 'a> SchemaCopier<'d, 'a> {
    pub fn new(document: &'d Document<'a>, budget: usize, max_properties: usize) -> Self {
        Self { document, budget, max_properties }
    }

    /// Keeps what makes the type, and no descriptions or examples.
    pub fn copy(&mut self, schema: &'d Value) -> Result<Map<String, Value>> {
        self.budget = self.budget.max(MIN_BUDGET);
        self.copy_at(schema, 0)
    }

    fn copy_at(&mut self, written: &'d Value, depth: usize) -> Result<Map<String, Value>> {
        let schema = self.document.resolve(written)?;
        let mut copy = Map::new();
        for (keyword, value) in fields(schema) {
            let kept = match keyword.as_str() {
                "type" if is_file(schema) => FILE_TYPE.into(),
                "type" | "const" => value.clone(),
                "enum" => items(value).take(MAX_CHOICES).cloned().collect(),
                "items" | "additionalProperties" if value.is_object() && self.spend(1, depth) => {
                    self.copy_at(value, depth + 1)?.into()
                }
                "anyOf" | "oneOf" | "prefixItems" if self.spend(items(value).count(), depth) => {
                    items(value).map(|part| self.copy_at(part, depth + 1)).collect::<Result<_>>()?
                }
                _ => continue,
            };
            copy.insert(keyword.clone(), kept);
        }
        match schema["allOf"].as_array().map(Vec::as_slice) {
            // Documents wrap a reference so, to give it a description.
            Some([only]) if schema.get("properties").is_none() && depth < MAX_DEPTH => {
                copy.extend(self.copy_at(only, depth + 1)?);
            }
            None if schema.get("properties").is_none() => {}
            _ => copy.extend(self.copy_object(schema, depth)?),
        }
        if [written, schema].iter().any(|schema| schema["nullable"] == true || schema["x-nullable"] == true) {
            copy.insert("nullable".into(), true.into());
        }
        Ok(copy)
    }

    fn copy_object(&mut self, schema: &'d Value, depth: usize) -> Result<Map<String, Value>> {
        let Properties { mut listed, mut required, .. } = self.document.properties_of(schema)?;
        let mut copy = Map::new();
        if listed.is_empty() {
            return Ok(copy);
        }
        copy.insert("type".into(), schema.get("type").cloned().unwrap_or("object".into()));
        listed.truncate(self.max_properties);
        if self.spend(listed.len(), depth) {
            required.retain(|name| listed.iter().any(|property| property.0 == *name));
            let mut properties = Map::new();
            for (name, property) in listed {
                properties.insert(name.into(), self.copy_at(property, depth + 2)?.into());
            }
            copy.insert("properties".into(), properties.into());
            copy.insert("required".into(), required.into());
        }
        Ok(copy)
    }

    fn spend(&mut self, count: usize, depth: usize) -> bool {
        let has_enough = count <= self.budget && depth < MAX_DEPTH;
        if has_enough {
            self.budget -= count;
        }
        has_enough
    }
}

/// As Swagger 2, OpenAPI 3.0 and OpenAPI 3.1 say it.
fn is_file(schema: &Value) -> bool {
    let is_binary = schema["format"] == "binary" || schema["contentMediaType"] == "application/octet-stream";
    schema["type"] == "file" || (schema["type"] == "string" && is_binary)
}
