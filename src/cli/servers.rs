//! `servers` and `tools`.

use anyhow::Result;
use serde_json::{Value, json};

use super::output::{self, ProgressLine, note, say, table};
use super::trust;
use crate::config::Settings;
use crate::protocol::{Hit, Ranking, Report, ServerReport, ServerState, ToolInfo};
use crate::search::{Search, Searcher};
use crate::tools::NamedServer;
use crate::util::text;

#[derive(clap::Args)]
pub struct ToolOptions {
    /// What the tool should do, in a few words. A word such as @git_log asks where that tool ranks
    query: Vec<String>,
    /// How many hits to show
    #[arg(long, default_value_t = 10, value_name = "COUNT")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn list(settings: &Settings, as_json: bool) -> Result<()> {
    let Report { servers, skipped, files, changed, .. } = super::load_servers(settings)?.report();
    let broken = files.iter().filter_map(|file| Some((file, file.error.as_ref()?)));
    if as_json {
        let skipped = skipped.iter().map(
            |entry| json!({"name": entry.name, "state": "skipped", "source": entry.source, "reason": entry.reason}),
        );
        let listed = |server: ServerReport| {
            let changes: Vec<_> = changed.iter().filter(|change| change.server == server.name).collect();
            let mut listed = json!(ServerReport { command: None, ..server });
            if !changes.is_empty() {
                listed["changed"] = json!(changes);
            }
            listed
        };
        output::json(&servers.into_iter().map(listed).chain(skipped).collect::<Value>());
    } else if servers.is_empty() && skipped.is_empty() {
        say(format!(
            "No servers were found. Add some to a client's config, or to {}.",
            settings.paths.display(&settings.paths.own_config().join("servers.json"))
        ));
    } else {
        let usable = servers.into_iter().map(|server| {
            let remark =
                if server.state == ServerState::Untrusted { Some("run `sandbook trust`".into()) } else { server.note };
            let tools = server.tools.map_or("?".into(), |count| count.to_string());
            [server.name, server.state.word().into(), tools, server.source, remark.unwrap_or_default()]
        });
        let skipped =
            skipped.into_iter().map(|entry| [entry.name, "skipped".into(), String::new(), entry.source, entry.reason]);
        table(["SERVER", "STATE", "TOOLS", "SOURCE", ""], usable.chain(skipped).collect());
        for change in &changed {
            say(format!("\n{}", trust::difference(change)));
        }
    }
    for (file, error) in broken {
        note(format!("{} is broken: {error}", file.path));
    }
    Ok(())
}

pub async fn tools(settings: &Settings, options: ToolOptions) -> Result<()> {
    let servers = super::load_servers(settings)?;
    let progress = ProgressLine::new();
    progress.show("starting the servers whose tools are not known yet".into());
    let search = Search::new(settings, servers.clone());
    let left_out = search.learn_catalogues().await;
    servers.disconnect();
    let ranking = match options.query.join(" ").trim() {
        "" => None,
        query => Some(search.for_person(query, options.limit, Searcher::Command(&|line| progress.show(line))).await?),
    };
    drop(progress);
    match ranking {
        Some(ranking) => show_ranking(ranking, options.json),
        None => match &servers.servers().iter().flat_map(NamedServer::known_tools).collect::<Vec<_>>()[..] {
            tools if options.json => output::json(&tools),
            [] => note("No tools were found."),
            tools => tools.iter().for_each(show_tool),
        },
    }
    if let Some(left_out) = left_out.note() {
        note(left_out);
    }
    for change in servers.changed_tools() {
        note(trust::difference(&change));
    }
    Ok(())
}

fn show_tool(tool: &ToolInfo) {
    say(format!("{}\n    {}", tool.signature, text::shorten(&tool.description, 110)).trim_end());
}

fn show_ranking(Ranking { hits, named, total, notes }: Ranking, as_json: bool) {
    let shown: Vec<_> = hits.iter().chain(named.iter().filter(|hit| !hits.contains(hit))).collect();
    if as_json {
        output::json(&shown);
    } else {
        if hits.is_empty() {
            note("No tools were found.");
        }
        let (reaching, rest): (Vec<_>, Vec<_>) = shown.into_iter().partition(|hit| hit.reaches_agent);
        for hit in reaching {
            show_hit(hit, total);
        }
        if rest.iter().any(|hit| hit.rank.is_some()) {
            say("-- the agent's list ends here, unless it asks for more --");
        }
        for hit in rest {
            show_hit(hit, total);
        }
    }
    for line in notes {
        note(line);
    }
}

fn show_hit(hit: &Hit, total: usize) {
    show_tool(&hit.info);
    let rank = hit.rank.map_or("not found".into(), |rank| format!("rank {rank} of {total}"));
    say(format!("    {rank}: {}", hit.reasons()));
}
