//! A stand-in for an agent: an MCP client that sends a few cells, at a pace that a person can follow.

use std::time::Duration;

use anyhow::Result;
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation};
use tokio::io::DuplexStream;

const PAUSE: Duration = Duration::from_millis(900);

const CELLS: [&str; 3] = [
    r#"hits = await runtime.search_tool_docs("match scores, current temperature")
print(*(hit["signature"] for hit in hits[:2]), sep="\n")"#,
    r#"for match in await mcp_sports.scoreboard(sport="epl"):
    weather = await mcp_weather.get_weather(city=match["venue"])
    print(match["home"], match["away"], weather["temp"])"#,
    r#"import asyncio
symbols = ["ACME", "GLOBEX", "HOOLI"]
quotes = await asyncio.gather(*map(mcp_stocks.get_quote, symbols))
quotes"#,
];

pub async fn play(connection: DuplexStream) -> Result<()> {
    let mut identity = ClientConfig::default();
    identity.client_info = Implementation::new("demo-agent", "1");
    let client = identity.serve(connection).await?;
    for code in CELLS {
        tokio::time::sleep(PAUSE).await;
        let arguments = serde_json::Map::from_iter([("code".to_owned(), code.into())]);
        client.call_tool(CallToolRequestParams::new("run_python").with_arguments(arguments)).await?;
    }
    client.cancel().await?;
    Ok(())
}
