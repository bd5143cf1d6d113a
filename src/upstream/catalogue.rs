//! A server's tools.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use serde_json::Value;

use super::names::{distinct_spellings, quoted};
use super::schema::Parameters;
use crate::text;

pub struct Tool {
    pub name: String,
    pub python_name: String,
    /// As the server listed it.
    pub definition: Value,
    parameters: OnceLock<Parameters>,
}

impl Tool {
    pub fn description(&self) -> &str {
        ["description", "title"].iter().find_map(|key| self.definition[key].as_str()).unwrap_or_default().trim()
    }

    pub fn parameters(&self) -> &Parameters {
        self.parameters.get_or_init(|| Parameters::of(&self.definition["inputSchema"]))
    }

    /// How a cell names it, after the server's variable.
    pub fn path(&self, variable: &str) -> String {
        match self.python_name.starts_with("__") {
            true => format!("{variable}[{}]", quoted(&self.name)),
            false => format!("{variable}.{}", self.python_name),
        }
    }

    pub fn signature(&self, variable: &str) -> String {
        self.path(variable) + &self.parameters().signature()
    }
}

#[derive(Default)]
pub struct Catalogue {
    pub tools: Vec<Arc<Tool>>,
    /// The size of the definitions, which is what a client would send to its model.
    pub bytes: usize,
    by_name: HashMap<String, usize>,
}

impl Catalogue {
    /// Definitions without a name, or with one that came before, are dropped.
    pub fn new(mut definitions: Vec<Value>) -> Self {
        let mut seen = HashSet::new();
        definitions.retain(|definition| definition["name"].as_str().is_some_and(|name| seen.insert(name.to_owned())));
        let names: Vec<_> = definitions.iter().filter_map(|definition| definition["name"].as_str()).collect();
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).zip(distinct_spellings(&names)).collect();
        let mut catalogue = Self::default();
        for (index, (definition, (name, python_name))) in definitions.into_iter().zip(names).enumerate() {
            catalogue.by_name.extend([(python_name.clone(), index), (name.clone(), index)]);
            catalogue.bytes += definition.to_string().len();
            catalogue.tools.push(Arc::new(Tool { name, python_name, definition, parameters: OnceLock::new() }));
        }
        catalogue
    }

    pub fn definitions(&self) -> Vec<&Value> {
        self.tools.iter().map(|tool| &tool.definition).collect()
    }

    /// By its exact name or its Python spelling.
    pub fn find(&self, name: &str, variable: &str) -> Result<&Arc<Tool>> {
        if let Some(&index) = self.by_name.get(name) {
            return Ok(&self.tools[index]);
        }
        let names = || self.tools.iter().map(|tool| tool.python_name.as_str());
        let near: Vec<_> = text::nearest(name, names())
            .iter()
            .map(|&near| self.tools[self.by_name[near]].signature(variable))
            .collect();
        let missing = format!("{variable} has no tool {}", quoted(&text::shorten(name, 200)));
        match near.is_empty() {
            true => bail!("{missing}. It has: {}", text::shorten(&names().collect::<Vec<_>>().join(", "), 1500)),
            false => bail!("{missing}. Nearest:\n  {}", near.join("\n  ")),
        }
    }
}
