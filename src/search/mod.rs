//! Finds tools for a query, by its words and by its meaning, and answers cells' other questions about tools. The
//! model in `embedding` runs only in a helper process.

mod embedding;
pub mod helper;
mod index;
mod lookup;
mod meaning;
mod saved_tools;
mod unsearched;
mod words;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
pub use embedding::model_cache::ModelCache;
use index::{Index, MODEL_TEXT};
use meaning::{ModelOptions, SemanticSearch};
use serde_json::{Value, json};
pub use unsearched::ReportedServers;

use crate::config::{SearchMode, Settings};
use crate::notebook::storage::kept::{self, SavedTools};
use crate::protocol::Ranking;
use crate::tools::{NamedServer, Servers};
use crate::util::{files, locked, text};

/// Who searches, which decides what the search waits for.
#[derive(Clone, Copy)]
pub enum Searcher<'a> {
    Agent,
    /// It shows what it can at once, and then waits for better.
    Explorer {
        waits: bool,
    },
    /// It shows these lines of progress, and ends too soon for work in the background.
    Command(&'a (dyn Fn(String) + Sync)),
}

pub struct Search {
    servers: Arc<Servers>,
    mode: SearchMode,
    is_demo: bool,
    saved_tools_file: PathBuf,
    index: Mutex<Arc<Index>>,
    meaning: SemanticSearch,
}

impl Search {
    pub fn new(settings: &Settings, servers: Arc<Servers>) -> Self {
        let meaning = SemanticSearch::new(ModelCache::new(&settings.paths));
        let saved_tools_file = kept::tools_file(&settings.workspace_state());
        Self {
            servers,
            saved_tools_file,
            mode: settings.search,
            is_demo: settings.demo,
            index: Mutex::default(),
            meaning,
        }
    }

    pub fn servers(&self) -> &Arc<Servers> {
        &self.servers
    }

    /// What `search_tool_docs` returns. The last hit says if more were left out: a printed line would spoil the
    /// output of a script.
    async fn for_agent(&self, query: &str, limit: usize) -> Result<Value> {
        let Ranking { hits, total, .. } = self.rank(self.index(), query, limit, &[], Searcher::Agent).await?;
        let left_out = total - hits.len();
        let mut hits: Vec<_> = hits.into_iter().map(|hit| json!(hit.info)).collect();
        if left_out > 0
            && let Some(last) = hits.last_mut()
        {
            last["more"] = format!("{left_out} more rank lower: raise limit to see them").into();
        }
        Ok(hits.into())
    }

    /// The agent's search with its reasons. A word such as `@git_log` asks where that tool ranks.
    pub async fn for_person(&self, typed: &str, limit: usize, searcher: Searcher<'_>) -> Result<Ranking> {
        let index = self.index();
        let mut query = Vec::new();
        let mut named = Vec::new();
        let mut notes = Vec::new();
        for word in typed.split_whitespace() {
            match word.strip_prefix('@').filter(|name| !name.is_empty()).map(|name| (name, index.named(name))) {
                Some((_, places)) if !places.is_empty() => named.extend(places),
                Some((name, _)) => {
                    let near = text::nearest(name, index.tool_names());
                    let hint = near.first().map(|near| format!(". Did you mean @{near}?")).unwrap_or_default();
                    notes.push(format!("No tool is named {}{hint}", text::shorten(name, 100)));
                    query.push(word);
                }
                None => query.push(word),
            }
        }
        let mut ranking = self.rank(index, &query.join(" "), limit, &named, searcher).await?;
        ranking.notes.append(&mut notes);
        Ok(ranking)
    }

    async fn rank(
        &self,
        index: Arc<Index>,
        query: &str,
        limit: usize,
        named: &[usize],
        searcher: Searcher<'_>,
    ) -> Result<Ranking> {
        if self.mode == SearchMode::Words || query.trim().is_empty() || index.tool_names().next().is_none() {
            return Ok(index.rank(query, None, limit, named));
        }
        let is_required = self.mode == SearchMode::Meaning;
        let may_fetch = is_required || !self.is_demo;
        let (options, progress): (_, &(dyn Fn(String) + Sync)) = match searcher {
            Searcher::Agent => (ModelOptions { waits: is_required, may_fetch, is_required }, &drop),
            Searcher::Explorer { waits } => (ModelOptions { waits, may_fetch, is_required: false }, &drop),
            Searcher::Command(progress) => {
                (ModelOptions { waits: true, may_fetch: is_required, is_required }, progress)
            }
        };
        let text = text::shorten(&text::one_line(query), MODEL_TEXT);
        match self.meaning.cosines(index.clone(), text, options, progress).await {
            Ok(cosines) => Ok(index.rank(query, Some(&cosines), limit, named)),
            Err(error) if options.is_required => Err(error).context("cannot search by meaning"),
            Err(error) => Ok(Ranking {
                notes: vec![format!("By words alone: {error:#}")],
                ..index.rank(query, None, limit, named)
            }),
        }
    }

    /// A session warns of a file that cannot be read.
    pub fn saved_tools(&self) -> SavedTools {
        files::load(&self.saved_tools_file).ok().flatten().unwrap_or_default()
    }

    fn index(&self) -> Arc<Index> {
        let known = |named: NamedServer| named.server.known_catalogue().map(|catalogue| (named, catalogue));
        let catalogues: Vec<_> = self.servers.servers().into_iter().filter_map(known).collect();
        let saved = self.saved_tools();
        let mut index = locked(&self.index);
        if !index.is_of(&catalogues, &saved) {
            *index = Arc::new(Index::new(catalogues, saved));
        }
        index.clone()
    }
}
