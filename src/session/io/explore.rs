//! Answers the explorer's questions about servers.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;

use crate::protocol::{Found, Notice, Query, Ranking, SAVED_TOOLS};
use crate::search::{Search, Searcher};

const MAX_HITS: usize = 50;

pub async fn answer(search: Arc<Search>, query: Query, notices: mpsc::Sender<Notice>) {
    // A search may wait for a download, and must not keep the screen's link open meanwhile.
    let link = notices.downgrade();
    drop(notices);
    let tell = |found: Found| {
        if let Some(link) = link.upgrade() {
            let _ = link.try_send(Notice::Found(query.clone(), found));
        }
    };
    if let Err(error) = find(&search, &query, tell).await {
        tell(Found::Nothing(format!("{error:#}")));
    }
}

async fn find(search: &Search, query: &Query, tell: impl Fn(Found)) -> Result<()> {
    let upstream = search.servers();
    match query {
        // It is not about servers, and `undoing.rs` answers it.
        Query::Diff { .. } => {}
        Query::Refresh => upstream.refresh(),
        Query::Tools { server } => {
            let named = upstream.find(server)?;
            named.server.catalogue().await?;
            tell(Found::Tools(named.known_tools()));
        }
        Query::Search(words) => rank_tools(search, words, |ranking| tell(Found::Ranking(ranking))).await?,
        Query::Page { server, tool } if server == SAVED_TOOLS => {
            let source = search.saved_tools().remove(tool).unwrap_or_default();
            tell(Found::Page { text: format!("{tool}, a saved tool\n\n{source}"), call: format!("{tool}()") });
        }
        Query::Page { server, tool } => {
            let (text, call) = upstream.find(server)?.page(tool)?;
            tell(Found::Page { text, call });
        }
        Query::Logs { server } => {
            let log = upstream.find(server)?.server.log.clone();
            tell(Found::Logs { stderr: log.stderr.last(usize::MAX), protocol: log.protocol.last(usize::MAX) });
        }
        Query::Trust(shown) => {
            let upstream = upstream.clone();
            let shown = shown.clone();
            tokio::task::spawn_blocking(move || upstream.trust_change(&shown)).await??;
        }
        Query::Reconnect { server } => {
            upstream.refresh();
            let server = upstream.find(server)?.server;
            server.disconnect();
            server.live_catalogue().await?;
        }
    }
    Ok(())
}

/// What is known shows at once. Slow servers' tools follow, and then the model's scores if it was not ready.
async fn rank_tools(search: &Search, words: &str, tell: impl Fn(Ranking)) -> Result<()> {
    let rank = |waits| search.for_person(words, MAX_HITS, Searcher::Explorer { waits });
    let changes = search.servers().changes();
    let mut ranking = rank(false).await?;
    tell(ranking.clone());
    let left_out = search.learn_catalogues().await.note();
    let noted = |mut ranking: Ranking| {
        ranking.notes.extend(left_out.clone());
        ranking
    };
    if changes.has_changed()? {
        ranking = rank(false).await?;
    }
    let is_by_meaning = ranking.hits.iter().any(|hit| hit.meaning_score.is_some());
    tell(noted(ranking));
    if !is_by_meaning {
        tell(noted(rank(true).await?));
    }
    Ok(())
}
