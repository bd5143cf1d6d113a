//! Every known tool, ready to be ranked.

use std::collections::HashMap;
use std::sync::Arc;

use super::saved_tools;
use super::words::{WordIndex, spaced};
use crate::notebook::storage::kept::SavedTools;
use crate::protocol::{AGENT_LIMIT, Hit, Ranking, SAVED_TOOLS};
use crate::tools::NamedServer;
use crate::tools::catalogue::{Catalogue, Tool};
use crate::util::text;

/// What a point of word score adds to a cosine.
const WORD_WEIGHT: f32 = 0.006;
/// More than the model reads of any text.
pub const MODEL_TEXT: usize = 400;

#[derive(Default)]
pub struct Index {
    catalogues: Vec<(NamedServer, Arc<Catalogue>)>,
    saved: SavedTools,
    /// Each with the place of its catalogue. A saved tool has none.
    tools: Vec<(Option<usize>, Arc<Tool>)>,
    /// The places of the tools that go by each name, in lower case.
    names: HashMap<String, Vec<usize>>,
    words: WordIndex,
}

impl Index {
    pub fn new(catalogues: Vec<(NamedServer, Arc<Catalogue>)>, saved: SavedTools) -> Self {
        let mut tools = Vec::new();
        let mut names = HashMap::<_, Vec<_>>::new();
        let of_servers = catalogues.iter().enumerate().map(|(place, (_, catalogue))| (Some(place), &**catalogue));
        for (place, catalogue) in of_servers.chain([(None, &saved_tools::catalogue(&saved))]) {
            for tool in &catalogue.tools {
                names.entry(tool.name.to_lowercase()).or_default().push(tools.len());
                if tool.python_name != tool.name {
                    names.entry(tool.python_name.to_lowercase()).or_default().push(tools.len());
                }
                tools.push((place, tool.clone()));
            }
        }
        let words = WordIndex::new(tools.iter().map(|(place, tool)| (server_name(&catalogues, *place), &**tool)));
        Self { catalogues, saved, tools, names, words }
    }

    pub fn is_of(&self, catalogues: &[(NamedServer, Arc<Catalogue>)], saved: &SavedTools) -> bool {
        self.saved == *saved
            && self.catalogues.len() == catalogues.len()
            && (self.catalogues.iter().zip(catalogues))
                .all(|(old, new)| old.0.variable == new.0.variable && Arc::ptr_eq(&old.1, &new.1))
    }

    /// What the model reads of each tool.
    pub fn texts(&self) -> Vec<String> {
        let text = |(catalogue, tool): &(Option<usize>, Arc<Tool>)| {
            let server = spaced(server_name(&self.catalogues, *catalogue));
            let name = spaced(&tool.name);
            text::shorten(&text::one_line(&format!("{server} {name}: {}", tool.description())), MODEL_TEXT)
        };
        self.tools.iter().map(text).collect()
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|(_, tool)| tool.name.as_str())
    }

    /// The tools that `name` stands for, as `tool`, `server.tool` or `mcp_server.tool`, in any case.
    pub fn named(&self, name: &str) -> Vec<usize> {
        let name = name.trim().to_lowercase();
        let called = |tool: &str| self.names.get(tool).into_iter().flatten().copied();
        let mut places: Vec<_> = called(&name).collect();
        for (catalogue, (named, _)) in self.catalogues.iter().enumerate() {
            for server in [&named.server.spec.name, &named.variable] {
                if let Some(tool) = name.strip_prefix(&format!("{}.", server.to_lowercase())) {
                    places.extend(called(tool).filter(|&place| self.tools[place].0 == Some(catalogue)));
                }
            }
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    /// With `cosines`, one for each tool, every tool ranks. `named` are the places of tools to report on in any case.
    pub fn rank(&self, query: &str, cosines: Option<&[f32]>, limit: usize, named: &[usize]) -> Ranking {
        let words = self.words.search(query);
        let scores = match cosines {
            Some(cosines) => {
                cosines.iter().zip(&words.scores).map(|(cosine, words)| cosine + WORD_WEIGHT * words).collect()
            }
            None => words.scores.clone(),
        };
        let exact = self.named(query);
        let is_exact = |place: &usize| exact.binary_search(place).is_ok();
        let exactness = |place: &usize| is_exact(place).then(|| self.tools[*place].1.name == query.trim());
        let better = |a: &usize, b: &usize| {
            exactness(b).cmp(&exactness(a)).then(scores[*b].total_cmp(&scores[*a])).then(a.cmp(b))
        };
        let is_found = |place: &usize| cosines.is_some() || scores[*place] > 0.0 || is_exact(place);
        let mut found: Vec<_> = (0..self.tools.len()).filter(is_found).collect();
        let hit = |place: usize, rank: Option<usize>| {
            let (catalogue, tool) = &self.tools[place];
            Hit {
                info: match catalogue {
                    Some(catalogue) => self.catalogues[*catalogue].0.info(tool),
                    None => saved_tools::info(tool),
                },
                rank,
                score: scores[place],
                word_score: words.scores[place],
                meaning_score: cosines.map(|cosines| cosines[place]),
                matched: words.matched(place),
                reaches_agent: rank.is_some_and(|rank| rank <= AGENT_LIMIT),
            }
        };
        let rank_of = |place: &usize| 1 + found.iter().filter(|other| better(other, place).is_lt()).count();
        let named = named.iter().map(|place| hit(*place, is_found(place).then(|| rank_of(place)))).collect();
        let total = found.len();
        if limit < total {
            found.select_nth_unstable_by(limit, better);
            found.truncate(limit);
        }
        found.sort_unstable_by(better);
        let hits = found.into_iter().zip(1..).map(|(place, rank)| hit(place, Some(rank))).collect();
        Ranking { hits, named, total, notes: Vec::new() }
    }
}

fn server_name(catalogues: &[(NamedServer, Arc<Catalogue>)], place: Option<usize>) -> &str {
    place.map_or(SAVED_TOOLS, |place| &catalogues[place].0.server.spec.name)
}
