//! What a schema is made of, through `$ref`, `allOf`, `anyOf` and `oneOf`.

use std::collections::HashSet;
use std::convert::Infallible;

use serde_json::Value;

use crate::util::json::{fields, items};

const MAX_REFERENCE_CHAIN: usize = 12;
const MAX_PARTS: usize = 500;

struct Part<'a> {
    schema: &'a Value,
    /// False for one of several alternatives.
    always_applies: bool,
}

/// The properties of an object, with those of the schemas that it is made of.
#[derive(Default)]
pub struct Properties<'a> {
    pub listed: Vec<(&'a str, &'a Value)>,
    pub required: Vec<&'a str>,
    /// Whether it invites others.
    pub is_open: bool,
}

impl<'a> Properties<'a> {
    /// `resolve` gives what a schema stands for, if it is a `$ref`.
    pub fn of<E>(schema: &'a Value, resolve: impl Fn(&'a Value) -> Result<&'a Value, E>) -> Result<Self, E> {
        let mut properties = Self::default();
        let mut names = HashSet::new();
        for Part { schema, always_applies } in parts_of([schema], resolve)? {
            let own = fields(&schema["properties"]).map(|(name, property)| (name.as_str(), property));
            properties.listed.extend(own.filter(|(name, _)| names.insert(*name)));
            if always_applies {
                properties.required.extend(items(&schema["required"]).filter_map(Value::as_str));
            }
            properties.is_open |= schema.get("additionalProperties").is_some_and(|others| others != false)
                || schema.get("patternProperties").is_some();
        }
        Ok(properties)
    }

    /// For a schema whose references point into `root`.
    pub fn within(root: &'a Value, schema: &'a Value) -> Self {
        let Ok(properties) = Self::of(schema, |part| Ok::<_, Infallible>(resolve(root, part)));
        properties
    }
}

/// The schemas, and all that they are unions or intersections of.
pub fn alternatives<'a>(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let Ok(parts) = parts_of(schemas, |part| Ok::<_, Infallible>(resolve(root, part)));
    parts.into_iter().map(|part| part.schema).collect()
}

/// A reference that leads nowhere stays as it is.
pub fn resolve<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    let follow = |schema: &&'a Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    std::iter::successors(Some(schema), follow).take(MAX_REFERENCE_CHAIN).last().unwrap_or(schema)
}

/// Each comes before its own parts, in the order in which they are written.
fn parts_of<'a, E>(
    schemas: impl IntoIterator<Item = &'a Value>,
    resolve: impl Fn(&'a Value) -> Result<&'a Value, E>,
) -> Result<Vec<Part<'a>>, E> {
    let mut parts: Vec<Part<'a>> = Vec::new();
    let mut pending: Vec<_> = schemas.into_iter().map(|schema| (schema, true)).collect();
    for _ in 0..MAX_PARTS {
        let Some((written, always_applies)) = pending.pop() else { break };
        let schema = resolve(written)?;
        let is_same = |part: &Part<'_>| std::ptr::eq(part.schema, schema) && part.always_applies == always_applies;
        if !schema.is_object() || parts.iter().any(is_same) {
            continue;
        }
        parts.push(Part { schema, always_applies });
        let first_inner = pending.len();
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let inner = items(&schema[keyword]).take(MAX_PARTS);
            pending.extend(inner.map(|inner| (inner, always_applies && keyword == "allOf")));
        }
        pending[first_inner..].reverse();
    }
    Ok(parts)
}
