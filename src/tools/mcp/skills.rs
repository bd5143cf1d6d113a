//! A server's skills. Each is listed as a read-only tool that gives its files, so it is found, judged and recorded
//! like any other.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::connection::Connection;
use crate::clients::discovery::document::Document;
use crate::tools::failure::Failure;
use crate::util::json;

const MAIN_FILE: &str = "SKILL.md";

/// Adds a tool for each entry of `skills/list`, and returns each skill's URI by its tool's name.
pub fn add_tools(skills: &[Value], tools: &mut Vec<Value>) -> HashMap<String, String> {
    let mut taken: HashSet<_> = tools.iter().filter_map(|tool| tool["name"].as_str().map(str::to_owned)).collect();
    let mut uris = HashMap::new();
    for skill in skills {
        let Some(uri) = skill["uri"].as_str() else { continue };
        let Some(folder) = uri.strip_suffix(MAIN_FILE) else { continue };
        // Two skills may have one name, and never one path.
        let path = folder.split_once("://").map_or(folder, |parts| parts.1).trim_end_matches('/');
        let mut name = format!("skill_{path}");
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        let files = json::items(&skill["resources"]).filter_map(|file| file["uri"].as_str()?.strip_prefix(folder));
        let description = match files.collect::<Vec<_>>().join(", ") {
            listed if listed.is_empty() => "A path in the skill's folder".into(),
            listed => format!("One of {listed}"),
        };
        let purpose = skill["frontmatter"]["description"].as_str().unwrap_or_default();
        tools.push(json!({
            "name": name,
            "description": format!("Gives the instructions of the skill {uri}. {purpose}"),
            "inputSchema": {"properties": {"file": {"type": "string", "default": MAIN_FILE, "description": description}}},
            "annotations": {"readOnlyHint": true},
        }));
        uris.insert(name, uri.to_owned());
    }
    uris
}

/// One file of a skill as a tool's result, checked against what the server says of the skill now.
pub async fn read(connection: &Connection, uri: &str, arguments: &Map<String, Value>) -> Result<Value, Failure> {
    let by_uri = |uri: &str| Map::from_iter([("uri".into(), uri.into())]);
    let file = arguments.get("file").map_or(MAIN_FILE.into(), json::as_text);
    let file_uri = format!("{}{}", uri.trim_end_matches(MAIN_FILE), file.trim_start_matches("./"));
    let skill = connection.request("skills/get", by_uri(uri), None).await?["skill"].take();
    let listed = json::items(&skill["resources"]).find(|listed| listed["uri"] == file_uri);
    let is_generated = skill["resources"] == "dynamic" && file.split('/').all(|part| part != "..");
    if listed.is_none() && !is_generated {
        return Err(Failure::answered(&format!("the skill {uri} has no file {file:?}").into()));
    }
    let result = connection.request("resources/read", by_uri(&file_uri), None).await?;
    let front_matter = (file_uri == uri).then_some(&skill["frontmatter"]);
    let verified = verified(&result["contents"][0], listed, front_matter);
    verified.with_context(|| format!("{file_uri} is not used")).map_err(Failure::broken)
}

fn verified(content: &Value, listed: Option<&Value>, front_matter: Option<&Value>) -> Result<Value> {
    let bytes = match content["text"].as_str() {
        Some(text) => text.into(),
        None => BASE64_STANDARD.decode(content["blob"].as_str().context("it has no content")?)?,
    };
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
    ensure!(listed.is_none_or(|listed| listed["digest"] == digest), "it does not have the digest that its skill lists");
    let Ok(text) = String::from_utf8(bytes) else {
        return Ok(json!({"content": [{"type": "resource", "resource": content}]}));
    };
    if let Some(listed) = front_matter {
        let own = Document::front_matter(text.trim_start_matches('\u{feff}').into())?;
        let agrees = |key: &&str| {
            own.at(&[key]).as_str().is_none_or(|own| listed[key].as_str().map(str::trim) == Some(own.trim()))
        };
        ensure!(["name", "description"].iter().all(agrees), "its name or description is not the one that is listed");
    }
    // As structured content, a file of JSON stays text.
    Ok(json!({"structuredContent": {"result": text}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skill_takes_no_tools_name_nor_another_skills() {
        let skills = ["skill://a/tea/SKILL.md", "skill://b/tea/SKILL.md", "other://b/tea/SKILL.md", "skill://tea"];
        let mut tools = vec![json!({"name": "skill_a/tea"})];
        add_tools(&skills.map(|uri| json!({"uri": uri})), &mut tools);
        let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
        assert_eq!(names, ["skill_a/tea", "skill_a/tea_", "skill_b/tea", "skill_b/tea_"]);
    }

    #[test]
    fn a_file_that_is_not_as_listed_is_refused() {
        let content = json!({"text": "---\nname: tea\ndescription: Brew\n---\n"});
        assert!(verified(&content, None, Some(&json!({"name": "tea", "description": "Brew"}))).is_ok());
        assert!(verified(&content, None, Some(&json!({"name": "tea", "description": "Pour"}))).is_err());
        assert!(verified(&content, Some(&json!({"digest": "sha256:00"})), None).is_err());
    }
}
