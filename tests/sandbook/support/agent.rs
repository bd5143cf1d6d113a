//! An MCP client on stdio that speaks raw JSON-RPC, so that it can also get it wrong.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use super::*;

pub struct Agent {
    pub process: Process,
    incoming: Receiver<Value>,
    /// What arrived while something else was awaited.
    unread: Vec<Value>,
    last_id: u64,
}

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub is_error: bool,
    pub result: Value,
}

impl Reply {
    #[track_caller]
    pub fn of(response: &Value) -> Self {
        let result = response["result"].clone();
        let blocks = result["content"].as_array().unwrap_or_else(|| panic!("no tool result: {response}"));
        let text = blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        Self { text, is_error: result["isError"] == true, result }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.is_error, "{}", self.text);
        self.text.trim_end().to_owned()
    }

    #[track_caller]
    pub fn error(self) -> String {
        assert!(self.is_error, "this should have failed: {}", self.text);
        self.text
    }
}

impl Agent {
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command).greet(json!({}))
    }

    /// Without the handshake.
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, incoming) = channel();
        std::thread::spawn(move || {
            lines.into_iter().try_for_each(|line| sender.send(serde_json::from_str(&line).expect("only protocol")))
        });
        Self { process: Process(child), incoming, unread: Vec::new(), last_id: 0 }
    }

    pub fn greet(mut self, capabilities: Value) -> Self {
        let info = json!({"name": "test-agent", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        self.request("initialize", hello);
        self.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    pub fn write(&mut self, line: impl ToString) {
        self.process.0.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(index);
            }
            let message = self.incoming.recv_timeout(PATIENCE);
            self.unread.push(message.unwrap_or_else(|error| panic!("{error}; unread: {:?}", self.unread)));
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Everything that the process wrote before it ended, and that nobody has read.
    pub fn remains(mut self) -> Vec<Value> {
        self.unread.extend(self.incoming.iter());
        self.unread
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        Reply::of(&self.request("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    /// Sends a cell without waiting for it.
    pub fn begin(&mut self, code: &str) -> u64 {
        self.send("tools/call", json!({"name": "run_python", "arguments": {"code": code}}))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Reply {
        Reply::of(&self.response(id))
    }

    pub fn cancel(&mut self, id: u64) {
        self.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    #[track_caller]
    pub fn ok(&mut self, code: &str) -> String {
        self.call("run_python", json!({"code": code})).ok()
    }

    #[track_caller]
    pub fn error(&mut self, code: &str) -> String {
        self.call("run_python", json!({"code": code})).error()
    }

    #[track_caller]
    pub fn within(&mut self, seconds: f64, code: &str) -> Reply {
        self.call("run_python", json!({"code": code, "timeout": seconds}))
    }
}
