//! An API's answer, as `raw=True` gives it and as a plain value.

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{Encoding, UTF_8};
use reqwest::Response;
use rmcp::model::ErrorCode;
use serde_json::{Map, Value, json};

use super::body::{Kind, essence};
use super::client;
use crate::tools::CellValue;
use crate::tools::failure::{Failure, MAX_ERROR_DATA, MAX_MESSAGE};
use crate::util::secrets::{self, Secrets};
use crate::util::{lenient_json, text};

/// Beside `text/…`, a media type that ends in one of these is text.
const TEXT_ENDINGS: [&str; 8] = ["json", "jsonl", "/xml", "+xml", "yaml", "javascript", "urlencoded", "/sql"];

/// Gives `status`, `headers` and `body`. A body that is no text is in base64, and `encoding` says so.
pub async fn read(response: Response, credentials: &Secrets) -> Result<Value, Failure> {
    let status = response.status();
    let mut headers = Map::new();
    for name in response.headers().keys() {
        let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        headers.insert(name.to_string(), credentials.redact(&values.collect::<Vec<_>>().join(", ")).into());
    }
    let media_type = headers.get("content-type").and_then(Value::as_str).unwrap_or_default().to_owned();
    let bytes = client::body(response, MAX_MESSAGE).await;
    let bytes = bytes.with_context(|| format!("its answer (HTTP {status})")).map_err(Failure::broken)?;
    let text = text_of(&bytes, &media_type);
    if status.as_u16() >= 400 {
        let body = secrets::known().redact(&text.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned()));
        let wait = headers.get("retry-after").and_then(Value::as_str).map(|wait| format!(" (Retry-After: {wait})"));
        let message =
            format!("HTTP {status}{}: {}", wait.unwrap_or_default(), text::shorten(body.trim(), MAX_ERROR_DATA));
        return Err(Failure::Answered {
            code: ErrorCode::INTERNAL_ERROR,
            message: message.trim_end_matches(": ").into(),
        });
    }
    let mut result = json!({"status": status.as_u16(), "headers": headers, "body": null});
    let is_json = media_type.is_empty() || Kind::of(&media_type) == Kind::Json;
    match text {
        Some(text) if is_json && text.trim().is_empty() => {}
        None if bytes.is_empty() => {}
        Some(text) if is_json => {
            let text = credentials.redact_json(text);
            result["body"] = lenient_json::parse(&text).unwrap_or(Value::String(text));
        }
        Some(text) => result["body"] = credentials.redact(&text).into(),
        None => {
            result["body"] = BASE64_STANDARD.encode(bytes).into();
            result["encoding"] = "base64".into();
        }
    }
    Ok(result)
}

/// `None` unless it is meant as text and is valid in its character set, so that no byte is lost.
fn text_of(bytes: &[u8], media_type: &str) -> Option<String> {
    let essence = essence(media_type);
    let charset = media_type.to_lowercase().split_once("charset=").map(|(_, rest)| rest.replace('"', ""));
    let is_text =
        essence.is_empty() || essence.starts_with("text/") || TEXT_ENDINGS.iter().any(|end| essence.ends_with(end));
    if !is_text {
        return None;
    }
    let encoding = charset.and_then(|rest| Encoding::for_label(rest.split(';').next()?.as_bytes()));
    let (text, _, has_errors) = encoding.unwrap_or(UTF_8).decode(bytes);
    (!has_errors).then(|| text.into_owned())
}

/// What a cell gets of a result of [`read`].
pub fn plain_value(mut result: Value) -> CellValue {
    let body = result["body"].take();
    if result.get("encoding").is_none() {
        return CellValue::received(body);
    }
    let media_type = essence(result["headers"]["content-type"].as_str().unwrap_or("application/octet-stream"));
    let kind = ["image", "audio"].into_iter().find(|kind| media_type.starts_with(kind)).unwrap_or("resource");
    let mut fields = json!({"mimeType": media_type});
    fields["data"] = body;
    CellValue::content(kind, fields)
}
