//! A search's result, with the reasons for it.

use serde::{Deserialize, Serialize};

use crate::protocol::ToolInfo;

/// How many hits `search_tool_docs` gives unless the agent asks for more.
pub const AGENT_LIMIT: usize = 5;
/// In place of a server's name, in the hit for a function of `save_tool`.
pub const SAVED_TOOLS: &str = "(saved)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// Best first.
    pub hits: Vec<Hit>,
    /// The tools that the person named with `@`, wherever they rank.
    pub named: Vec<Hit>,
    /// How many tools were ranked, those past the limit included.
    pub total: usize,
    /// For the person.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    #[serde(flatten)]
    pub info: ToolInfo,
    /// From 1. A named tool has none if the query does not find it.
    pub rank: Option<usize>,
    pub score: f32,
    pub word_score: f32,
    /// The cosine between the query and the tool, if the search was by meaning too.
    pub meaning_score: Option<f32>,
    pub matched: Vec<String>,
    pub reaches_agent: bool,
}

impl Hit {
    pub fn reasons(&self) -> String {
        let words = if self.matched.is_empty() {
            "no words".into()
        } else {
            format!("words {:.1} ({})", self.word_score, self.matched.join(", "))
        };
        words + &self.meaning_score.map(|score| format!(", meaning {score:.2}")).unwrap_or_default()
    }
}
