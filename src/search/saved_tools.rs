//! The functions of `save_tool`, described as a server describes its tools.

use serde_json::{Value, json};

use crate::notebook::storage::kept::SavedTools;
use crate::protocol::{SAVED_TOOLS, ToolInfo};
use crate::tools::catalogue::{Catalogue, Listing, Tool};
use crate::tools::docs::summary;

pub fn catalogue(saved: &SavedTools) -> Catalogue {
    let tools = saved.iter().map(|(name, source)| describe(name, source)).collect();
    Catalogue::new(Listing { tools, instructions: None }, |_, _| None)
}

pub fn info(tool: &Tool) -> ToolInfo {
    ToolInfo {
        server: SAVED_TOOLS.into(),
        tool: tool.name.clone(),
        signature: summary(tool.definition["signature"].as_str().unwrap_or_default()),
        description: summary(tool.description()),
        returns: None,
    }
}

/// The function comes last in its source, as `ast.unparse` wrote it: with a head of one line.
fn describe(name: &str, source: &str) -> Value {
    let definition = source.rfind(&format!("def {name}(")).map_or("", |start| &source[start + "def ".len()..]);
    let (head, body) = definition.split_once('\n').unwrap_or((name, ""));
    let docstring =
        ["\"\"\"", "'''"].iter().find_map(|quotes| body.trim_start().strip_prefix(quotes)?.split(quotes).next());
    json!({"name": name, "signature": head.trim_end_matches(':'), "description": docstring.unwrap_or_default()})
}
