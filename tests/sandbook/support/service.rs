//! `sandbook serve` on a free port.

use std::process::Command;

use ureq::http::{Request, Response};

use super::*;

pub const KEY: &str = "a-key-for-the-tests";

pub struct Service {
    pub process: Process,
    pub url: String,
    client: ureq::Agent,
}

impl Service {
    pub fn start(world: &World, flags: &[&str]) -> Self {
        Self::spawn(world, world.sandbook(&["serve"]).args(flags).env("HTTP_API_KEY", KEY))
    }

    /// Its stderr goes to the world's `service.log`.
    pub fn spawn(world: &World, command: &mut Command) -> Self {
        let log = std::fs::File::create(world.path("service.log")).unwrap();
        let process = Process(command.env("PORT", "0").stderr(log).spawn().unwrap());
        let announced = || {
            let log = world.read("service.log");
            Some(log.split_once("serving on ")?.1.split_once('\n')?.0.to_owned())
        };
        assert!(comes_true(|| announced().is_some()), "{}", world.read("service.log"));
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Self { process, url: announced().unwrap(), client: config.timeout_global(Some(PATIENCE * 3)).build().into() }
    }

    /// With the right key, unless `headers` replace it. An empty value leaves a header out.
    pub fn open(&self, method: &str, route: &str, headers: &[(&str, &str)], body: &str) -> Response<ureq::Body> {
        let bearer = format!("Bearer {KEY}");
        let usual = [
            ("Authorization", bearer.as_str()),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
        ];
        let all: std::collections::HashMap<_, _> = usual.iter().chain(headers).copied().collect();
        let mut request = Request::builder().method(method).uri(format!("{}{route}", self.url));
        for (name, value) in all.into_iter().filter(|(_, value)| !value.is_empty()) {
            request = request.header(name, value);
        }
        self.client.run(request.body(body).unwrap()).unwrap()
    }

    pub fn send(&self, method: &str, route: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let mut response = self.open(method, route, headers, body);
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        let command = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let (status, body) = self.send("POST", "/api/v1", &[], &json!({"command": command}).to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        Reply::of(&self.request("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    /// A cell through Streamable HTTP, in the era without a handshake.
    pub fn cell(&self, route: &str, code: &str) -> (u16, Value) {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test-agent", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": "run_python", "arguments": {"code": code}, "_meta": meta});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers =
            [("MCP-Protocol-Version", "2026-07-28"), ("Mcp-Method", "tools/call"), ("Mcp-Name", "run_python")];
        let (status, body) = self.send("POST", route, &headers, &request.to_string());
        let last_event = body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        (status, serde_json::from_str(last_event.unwrap_or(&body)).unwrap_or(body.as_str().into()))
    }

    #[track_caller]
    pub fn ok(&self, route: &str, code: &str) -> String {
        Reply::of(&self.cell(route, code).1).ok()
    }
}
