//! Tools as agents and people read about them.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::NamedServer;
use super::catalogue::Tool;
use super::cell_value::{JSON_TEXT, declared_shape};
use crate::protocol::ToolInfo;
use crate::util::{locked, text};

const SUMMARY_LENGTH: usize = 300;
const INSTRUCTIONS_LENGTH: usize = 4000;

pub fn summary(whole: &str) -> String {
    text::shorten(&text::one_line(whole), SUMMARY_LENGTH)
}

impl NamedServer {
    pub fn info(&self, tool: &Tool) -> ToolInfo {
        ToolInfo {
            server: self.server.spec.name.clone(),
            tool: tool.name.clone(),
            signature: tool.signature(&self.variable),
            description: summary(tool.description()),
            returns: self.returns(tool),
        }
    }

    pub fn known_tools(&self) -> Vec<ToolInfo> {
        self.server.known_catalogue().unwrap_or_default().tools.iter().map(|tool| self.info(tool)).collect()
    }

    fn returns(&self, tool: &Tool) -> Option<String> {
        let declared = tool.definition.get("outputSchema").map(declared_shape);
        let seen = || locked(&self.server.shapes).get(&tool.name).cloned();
        match declared.as_deref() {
            // A schema that says only "an object" tells less than a result did.
            None | Some("dict" | "Any" | "list") => seen().or(declared),
            Some("str") => {
                let promised = tool.description().contains("JSON").then(|| JSON_TEXT.into());
                seen().filter(|shape| shape.starts_with("str")).or(promised).or(declared)
            }
            Some(_) => declared,
        }
    }

    pub fn instructions(&self) -> Option<String> {
        self.server.known_catalogue()?.instructions.clone()
    }

    /// The server's instructions come once, with the first tool.
    pub fn docs_with_instructions(&self, tools: &[Arc<Tool>]) -> Vec<Value> {
        let mut docs: Vec<_> = tools.iter().map(|tool| self.docs(tool)).collect();
        if let Some((first, whole)) = docs.first_mut().zip(self.instructions()) {
            let shown = text::shorten(&whole, INSTRUCTIONS_LENGTH);
            let rest = if shown == whole { "" } else { " (runtime.describe_server has the rest)" };
            first["instructions"] = (shown + rest).into();
        }
        docs
    }

    /// A tool that the cache lacks may be new, so the server is asked before the name is called wrong.
    pub async fn tool(&self, name: &str) -> Result<Arc<Tool>> {
        match self.server.catalogue().await?.find(name, &self.variable) {
            Ok(tool) => Ok(tool.clone()),
            Err(_) => self.server.live_catalogue().await?.find(name, &self.variable).cloned(),
        }
    }

    fn docs(&self, tool: &Tool) -> Value {
        let described = tool.parameters().listed.iter().filter(|parameter| !parameter.description.is_empty());
        let parameters: Map<_, _> =
            described.map(|parameter| (parameter.name.clone(), json!(parameter.description))).collect();
        let mut docs = json!(ToolInfo { description: tool.description().into(), ..self.info(tool) });
        docs["parameters"] = parameters.into();
        docs
    }

    /// What `help` prints.
    pub fn manual(&self, tool: &Tool) -> String {
        let returns = self.returns(tool).map(|shape| format!(" -> {shape}")).unwrap_or_default();
        let described = tool.parameters().listed.iter().filter(|parameter| !parameter.description.is_empty());
        let parameters: Vec<_> = described
            .map(|parameter| format!("  {}: {}", parameter.name, text::one_line(&parameter.description)))
            .collect();
        let parts = [tool.signature(&self.variable) + &returns, tool.description().to_owned(), parameters.join("\n")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// For the explorer: the manual with the schema, and a call to fill in.
    pub fn page(&self, name: &str) -> Result<(String, String)> {
        let catalogue = self.server.known_catalogue().unwrap_or_default();
        let tool = catalogue.find(name, &self.variable)?;
        let required = tool.parameters().listed.iter().filter(|parameter| parameter.required);
        let arguments: Vec<_> =
            required.map(|parameter| format!("{}={}", parameter.name, placeholder(&parameter.annotation))).collect();
        let page = format!("{}\n\nSchema\n{:#}", self.manual(tool), tool.definition["inputSchema"]);
        Ok((page, format!("await {}({})", tool.path(&self.variable), arguments.join(", "))))
    }
}

fn placeholder(annotation: &str) -> &str {
    let first_choice = annotation.strip_prefix("Literal[").and_then(|choices| choices.split([',', ']']).next());
    let by_type = [
        ("str", "\"\""),
        ("bytes", "b\"\""),
        ("int", "0"),
        ("float", "0"),
        ("bool", "False"),
        ("list", "[]"),
        ("dict", "{}"),
        ("{", "{}"),
    ];
    first_choice.or(by_type.iter().find(|pair| annotation.starts_with(pair.0)).map(|pair| pair.1)).unwrap_or("None")
}
