//! What a cell asks of the host. All of it is untrusted.
//!
//! On the wire and in the record a request is `{"<name>": <arguments>}`, whatever its group.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::event::{CellKind, NamedDisplay};
use super::packages::PackageRequest;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Request {
    /// Counted, judged and sent to a server.
    Call(CallRequest),
    /// Reads what servers offer.
    Lookup(LookupRequest),
    /// Uses what the workspace keeps on the host.
    Store(StoreRequest),
    /// Asks for something from outside the sandbox.
    Grant(GrantRequest),
    /// Changes or reads the workspace's packages.
    Package(PackageRequest),
    /// Concerns the cells themselves.
    Cell(CellRequest),
    /// Reads or changes the open notebook.
    Notebook(NotebookRequest),
}

impl Request {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        // Serde's untagged enums would copy the arguments, and lose the reason why they are wrong.
        match json.split(|&byte| byte == b'"').nth(1).unwrap_or_default() {
            b"call" | b"read_resource" | b"get_prompt" => serde_json::from_slice(json).map(Self::Call),
            b"memory" | b"save_tool" | b"save_file" => serde_json::from_slice(json).map(Self::Store),
            b"allow" | b"granted" => serde_json::from_slice(json).map(Self::Grant),
            b"output" | b"show" | b"clear" | b"input" | b"failing" => serde_json::from_slice(json).map(Self::Cell),
            b"cells" | b"add_cell" | b"edit_cell" => serde_json::from_slice(json).map(Self::Notebook),
            b"install" | b"package_files" | b"package_data" => serde_json::from_slice(json).map(Self::Package),
            _ => serde_json::from_slice(json).map(Self::Lookup),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallRequest {
    Call(ToolCall),
    ReadResource { server: String, uri: String },
    GetPrompt { server: String, name: String, arguments: Map<String, Value> },
}

/// A call as the cell spelled it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolCall {
    pub server: String,
    pub tool: String,
    pub args: Vec<Value>,
    pub kwargs: Map<String, Value>,
    /// Arguments that the schema lacks are passed on.
    #[serde(default)]
    pub lenient: bool,
    #[serde(default)]
    pub raw: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookupRequest {
    Servers {},
    ServerNames {},
    DescribeServer {
        server: String,
    },
    Search {
        query: String,
        limit: usize,
    },
    ListTools {
        server: String,
    },
    Docs {
        server: String,
        tool: Option<String>,
    },
    /// What `help`, `dir` and `inspect.signature` need.
    Manual {
        server: String,
        tool: Option<String>,
    },
    ListResources {
        server: String,
    },
    ListPrompts {
        server: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreRequest {
    Memory(MemoryRequest),
    SaveTool { name: String, source: String },
    SaveFile { name: String, data: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRequest {
    Save { key: String, value: Value, expected_revision: Option<u64> },
    Load { key: String },
    Delete { key: String },
    Info { key: String },
    List {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotebookRequest {
    Cells {},
    AddCell { source: String, kind: CellKind, after: Option<String> },
    EditCell { id: String, source: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantRequest {
    /// With the words that follow `sandbook allow`.
    Allow {
        kind: String,
        what: String,
    },
    Granted {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellRequest {
    Output {
        cell: u64,
        start: i64,
        limit: usize,
    },
    Show {
        shown: Display,
        named: Option<NamedDisplay>,
    },
    /// With `wait`, the output stays until there is more.
    Clear {
        wait: bool,
    },
    /// Asks the person for a line of text.
    Input {
        prompt: String,
        is_password: bool,
    },
    /// The cell has raised, and is about to wait for the calls that it never awaited.
    Failing {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Display {
    Value { text: String, data: Option<String>, markup: Option<String> },
    Image { data: String, mime_type: Option<String> },
}
