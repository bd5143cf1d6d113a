//! What Swagger 2 says in its own way, put as OpenAPI 3 says it.

use anyhow::Result;
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::body::{FORM, JSON, MULTIPART};
use super::document::Document;
use crate::util::json::items;

/// Relative, if the document names no host. `location` is where the document came from.
pub fn server(document: &Document<'_>, location: Option<&Url>) -> Result<Value> {
    let base_path = document.section("basePath")?.as_str().unwrap_or_default().trim_start_matches('/');
    let Some(host) = document.section("host")?.as_str() else { return Ok(json!({"url": format!("/{base_path}")})) };
    let schemes: Vec<_> = items(document.section("schemes")?).filter_map(Value::as_str).collect();
    let scheme = match schemes[..] {
        [] => location.map_or("https", Url::scheme),
        _ if schemes.contains(&"https") => "https",
        _ => "http",
    };
    Ok(json!({"url": format!("{scheme}://{host}/{base_path}")}))
}

/// The `requestBody` that the parameters in `body` or `formData` amount to, or null.
pub fn request_body(document: &Document<'_>, operation: &Value, parameters: &[&Value]) -> Result<Value> {
    let consumes = operation.get("consumes").map_or_else(|| document.section("consumes"), Ok)?;
    let consumes: Vec<_> = items(consumes).filter_map(Value::as_str).collect();
    if let Some(body) = parameters.iter().find(|parameter| parameter["in"] == "body") {
        let media_types = if consumes.is_empty() { vec![JSON] } else { consumes };
        let content: Value = media_types.into_iter().map(|name| (name, json!({"schema": body["schema"]}))).collect();
        return Ok(json!({"required": body["required"], "description": body["description"], "content": content}));
    }
    let form: Vec<_> = parameters.iter().copied().filter(|parameter| parameter["in"] == "formData").collect();
    if form.is_empty() {
        return Ok(Value::Null);
    }
    let has_file = form.iter().any(|field| field["type"] == "file");
    let media_type =
        if has_file || (consumes.contains(&MULTIPART) && !consumes.contains(&FORM)) { MULTIPART } else { FORM };
    let required: Vec<_> = form.iter().filter(|field| field["required"] == true).map(|field| &field["name"]).collect();
    // A parameter is its own schema, and says itself how a list is written.
    let properties: Map<_, _> =
        form.iter().filter_map(|&field| Some((field["name"].as_str()?.to_owned(), field.clone()))).collect();
    let media = json!({"schema": {"properties": properties, "required": required}, "encoding": properties});
    Ok(json!({"required": !required.is_empty(), "content": {media_type: media}}))
}
