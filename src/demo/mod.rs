//! `--demo`: three MCP servers with made-up data, and a scripted client. Each server is sandbook itself, run again.

mod data;
pub mod script;

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::clients::discovery::{Launch, Spec};

pub const SERVER_COMMAND: &str = "__demo-server";
const SERVERS: [&str; 3] = ["weather", "sports", "stocks"];

pub fn specs() -> Result<Vec<Spec>> {
    let command = crate::config::own_program()?.display().to_string();
    let spec = |name: &str| {
        let args = vec![SERVER_COMMAND.into(), name.into()];
        let launch = Launch::Stdio { command: command.clone(), args, env: Default::default(), cwd: "/".into() };
        Spec::new(name, "sample data".into(), launch)
    };
    Ok(SERVERS.map(spec).into())
}

pub async fn serve(name: &str) -> Result<()> {
    let name = SERVERS.into_iter().find(|known| *known == name).context("there is no such sample server")?;
    SampleServer(name).serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
    Ok(())
}

struct SampleServer(&'static str);

impl SampleServer {
    fn tools(&self) -> impl Iterator<Item = &'static data::SampleTool> {
        data::TOOLS.iter().filter(|tool| tool.server == self.0)
    }
}

impl ServerHandler for SampleServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.0, "1"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &data::SampleTool| {
            let (name, about) = tool.parameter;
            let properties = json!({name: {"type": "string", "description": about}});
            let schema = object(json!({"type": "object", "properties": properties, "required": [name]}));
            Tool::new(tool.name, format!("{} (sample data)", tool.description), schema)
        };
        Ok(ListToolsResult::with_all_items(self.tools().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self
            .tools()
            .find(|tool| tool.name == request.name)
            .ok_or(ErrorData::invalid_params("no such tool", None))?;
        let argument =
            request.arguments.as_ref().and_then(|arguments| arguments.get(tool.parameter.0)).and_then(Value::as_str);
        // As long as a web service might take, so that overlapping calls can be seen to overlap.
        tokio::time::sleep(std::time::Duration::from_millis(data::dice(argument.unwrap_or_default()).u64(60..220)))
            .await;
        Ok(match argument.context("the argument must be a string").and_then(tool.answer) {
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}
