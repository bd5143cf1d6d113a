//! What happens in a session. These are the journal's records: see `docs/reference/formats.md` before changing one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::failure::Failure;
use crate::protocol::{ChangedFiles, HeldGrant};

/// Chosen at random by whoever makes the cell, so that nobody has to wait for one.
pub type CellId = u64;

pub const PERSON: &str = "you";
const MAX_ABRIDGED: usize = 256 << 10;
const ABRIDGED_HEAD: usize = 4000;

pub fn new_cell_id() -> CellId {
    // Programs that read JSON numbers as doubles keep 53 bits.
    fastrand::u64(1..1 << 53)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Edited(Edit),
    /// A cell that code inserted or wrote, through `runtime`.
    EditedBy {
        author: String,
        edit: Edit,
    },
    /// The servers' variables and the saved tools that cells start with.
    SetUp {
        servers: BTreeMap<String, String>,
        tools: BTreeMap<String, String>,
        /// Python's, which decides the order of sets.
        #[serde(default)]
        hash_seed: Option<u32>,
    },
    /// All that cells are granted from now on.
    Granted {
        held: Vec<HeldGrant>,
    },
    /// A cell is to run. A new one goes at the end; a known one's last run joins its earlier ones.
    Queued {
        cell: CellId,
        number: u64,
        author: String,
        source: String,
    },
    Started {
        cell: CellId,
    },
    /// The rules that the cell ran under, if there were any.
    Ruled {
        cell: CellId,
        rules: Vec<Rule>,
    },
    /// The cell is a script that got arguments or standard input. Either may hold a secret, so neither is recorded.
    UnrecordedInput {
        cell: CellId,
    },
    Output {
        cell: CellId,
        text: String,
    },
    /// Output past the streaming limit: the size of the gap so far, and the text after it.
    Skipped {
        cell: CellId,
        bytes: u64,
        tail: String,
    },
    Shown {
        cell: CellId,
        shown: Shown,
    },
    /// It replaces the outputs of that name in every cell. Unless it is an update, it is a new output too.
    Displayed {
        cell: CellId,
        shown: Shown,
        named: NamedDisplay,
    },
    /// The cell has removed its outputs so far.
    Cleared {
        cell: CellId,
    },
    CallStarted {
        cell: CellId,
        call: Call,
    },
    /// [`Event::Decided`] and [`Event::CallEnded`] tell what became of it, under its id.
    ConnectionStarted {
        cell: CellId,
        connection: Connection,
    },
    Decided {
        cell: CellId,
        call: u64,
        decision: Decision,
    },
    CallEnded {
        cell: CellId,
        call: u64,
        micros: u64,
        answer: Answer,
    },
    LookedUp {
        cell: CellId,
        lookup: Lookup,
    },
    /// What the clock and the system's randomness gave the cell, as `recording.py` wrote it. Only a resume reads it.
    ClockAndRandom {
        cell: CellId,
        record: Arc<str>,
    },
    Touched {
        cell: CellId,
        names: Names,
    },
    FilesChanged {
        cell: CellId,
        files: ChangedFiles,
    },
    /// The files of the cell with this number were put back, or changed again.
    FilesRestored {
        number: u64,
        is_undone: bool,
    },
    Finished {
        cell: CellId,
        micros: u64,
        failure: Option<Failure>,
        /// Of a reply that has no [`Event::Replied`].
        reply_bytes: u64,
    },
    /// Exactly what an agent was told.
    Replied {
        cell: CellId,
        reply: SentReply,
    },
    /// The runs with these numbers follow, copied from the session `from`.
    Resumed {
        from: String,
        numbers: Range<u64>,
    },
    /// The variables went back to what they were after the cell numbered `to`, or to none for 0.
    Rewound {
        to: u64,
        cause: Rewind,
    },
}

/// A change to the notebook that runs nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// A notebook file's JSON, which replaces all cells. `ids` has one id for each of its cells.
    Opened {
        file: Map<String, Value>,
        ids: Vec<CellId>,
    },
    /// `after: None` is the top.
    Inserted {
        cell: CellId,
        after: Option<CellId>,
        kind: CellKind,
        source: String,
    },
    Written {
        cell: CellId,
        kind: CellKind,
        source: String,
    },
    Moved {
        cell: CellId,
        after: Option<CellId>,
    },
    Deleted {
        cell: CellId,
    },
    /// Brings back the cell that was deleted last.
    Restored,
    /// Takes back the cell's last [`Event::EditedBy`].
    Reverted {
        cell: CellId,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellKind {
    #[default]
    Code,
    Markdown,
    Raw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewind {
    Undo,
    Restart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// `data` is JSON text, for values that can be browsed. `last` marks the cell's last expression.
    Value {
        text: String,
        data: Option<String>,
        /// Its HTML, Markdown and the like, as a JSON object by MIME type. Only a saved notebook uses them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        markup: Option<String>,
        last: bool,
    },
    Image(Image),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedDisplay {
    pub display_id: String,
    pub is_update: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub mime_type: String,
    pub base64: Arc<str>,
}

/// The variables that a run used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Names {
    pub read: Vec<String>,
    /// Each with a small digest of its new value, by which a resume notices another outcome.
    pub changed: BTreeMap<String, u16>,
    /// Of those among `changed` that hold plain values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kinds: BTreeMap<String, ValueKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    /// It cannot change, like a number.
    Constant,
    /// It does not change when it is read, like a list and unlike a file.
    Data,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentReply {
    pub text: String,
    pub images: usize,
}

/// A glob on `server.tool`, as `--deny` and `--ask` take it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub kind: RuleKind,
    pub pattern: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    Deny,
    Ask,
}

/// JSON is kept as text here, because tools that save notebooks sort keys and round large numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    #[serde(flatten)]
    pub callee: Callee,
    pub arguments: Arc<str>,
    /// The request as the cell spelled it, if that says more than the fields above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spelled: Option<Arc<str>>,
    /// Since the start of the cell.
    pub start_micros: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub micros: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Callee {
    Tool { server: String, tool: String },
    Host { method: String, host: String },
}

/// A connection to a host. A notebook lists it among its cell's calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub id: u64,
    pub method: String,
    /// With its port.
    pub host: String,
    /// Since the start of the cell.
    pub start_micros: u64,
}

impl From<Connection> for Call {
    fn from(Connection { id, method, host, start_micros }: Connection) -> Self {
        let arguments = json!({"method": method, "host": host}).to_string().into();
        Self::new(id, Callee::Host { method, host }, arguments, start_micros)
    }
}

impl Call {
    pub fn new(id: u64, callee: Callee, arguments: Arc<str>, start_micros: u64) -> Self {
        Self { id, callee, arguments, spelled: None, start_micros, decision: None, micros: None, answer: None }
    }

    /// Such as `db.query` or `GET example.com:80`.
    pub fn name(&self) -> String {
        match &self.callee {
            Callee::Tool { server, tool } => format!("{server}.{tool}"),
            Callee::Host { method, host } => format!("{method} {host}"),
        }
    }

    /// `None` for a connection.
    pub fn server(&self) -> Option<&str> {
        match &self.callee {
            Callee::Tool { server, .. } => Some(server),
            Callee::Host { .. } => None,
        }
    }

    pub fn start_event(self, cell: CellId) -> Event {
        match self.callee {
            Callee::Tool { .. } => Event::CallStarted { cell, call: self },
            Callee::Host { method, host } => {
                let connection = Connection { id: self.id, method, host, start_micros: self.start_micros };
                Event::ConnectionStarted { cell, connection }
            }
        }
    }
}

/// A search, a page of docs or a use of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub request: Arc<str>,
    pub answer: Answer,
    /// How often the cell got this request's previous answer again. Repeats are not recorded themselves.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub after_repeats: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// A `CellValue` as JSON. Making an `Arc<str>` would copy it.
    Value(Arc<String>),
    /// A value that is one long string. It reaches the cell as it is, and the record with one escaping and not two.
    Text(Arc<String>),
    Error(String),
    /// The start of a value that is too large for a screen to hold.
    Abridged {
        bytes: u64,
        head: String,
    },
}

impl Answer {
    /// A string of more bytes than this is a [`Self::Text`].
    pub const LONG_TEXT: usize = MAX_ABRIDGED;

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Value(text) | Self::Text(text) => text.len() as u64,
            Self::Error(message) => message.len() as u64,
            Self::Abridged { bytes, .. } => *bytes,
        }
    }

    /// What it holds, where [`Self::bytes`] is what the server sent.
    fn size(&self) -> usize {
        match self {
            Self::Abridged { head, .. } => head.len(),
            whole => whole.bytes() as usize,
        }
    }

    fn abridge(&mut self) {
        if let Self::Value(text) | Self::Text(text) = self
            && text.len() > MAX_ABRIDGED
        {
            *self = Self::Abridged { bytes: text.len() as u64, head: crate::util::text::shorten(text, ABRIDGED_HEAD) };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allowed,
    AllowedForSession,
    Refused,
    /// By `--deny`.
    Denied,
    /// `--ask` matched, and there was nobody to ask.
    Unattended,
    /// Its cell failed while it waited.
    Withdrawn,
}

impl Shown {
    /// A line of sandbook's own among a cell's outputs.
    pub fn note(note: &str) -> Self {
        Self::Value { text: format!("[{note}]"), data: None, markup: None, last: false }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Value { text, data, markup, .. } => {
                text.len() + data.iter().chain(markup).map(String::len).sum::<usize>()
            }
            Self::Image(image) => image.base64.len(),
        }
    }
}

impl Event {
    /// The cell whose run it tells of.
    pub fn cell(&self) -> Option<CellId> {
        match self {
            Self::Queued { cell, .. }
            | Self::Started { cell }
            | Self::Ruled { cell, .. }
            | Self::UnrecordedInput { cell }
            | Self::Output { cell, .. }
            | Self::Skipped { cell, .. }
            | Self::Shown { cell, .. }
            | Self::Displayed { cell, .. }
            | Self::Cleared { cell }
            | Self::CallStarted { cell, .. }
            | Self::ConnectionStarted { cell, .. }
            | Self::Decided { cell, .. }
            | Self::CallEnded { cell, .. }
            | Self::LookedUp { cell, .. }
            | Self::Touched { cell, .. }
            | Self::FilesChanged { cell, .. }
            | Self::Finished { cell, .. }
            | Self::Replied { cell, .. } => Some(*cell),
            _ => None,
        }
    }

    /// About how many bytes its texts hold.
    pub fn size(&self) -> usize {
        match self {
            Self::Queued { source: text, .. }
            | Self::Output { text, .. }
            | Self::Skipped { tail: text, .. }
            | Self::Finished { failure: Some(Failure { text, .. }), .. }
            | Self::Replied { reply: SentReply { text, .. }, .. }
            | Self::Edited(Edit::Inserted { source: text, .. } | Edit::Written { source: text, .. })
            | Self::EditedBy {
                edit: Edit::Inserted { source: text, .. } | Edit::Written { source: text, .. }, ..
            } => text.len(),
            Self::Shown { shown, .. } | Self::Displayed { shown, .. } => shown.size(),
            Self::CallStarted { call, .. } => call.arguments.len() + call.spelled.as_deref().map_or(0, str::len),
            Self::ConnectionStarted { connection, .. } => connection.method.len() + connection.host.len(),
            Self::CallEnded { answer, .. } => answer.size(),
            Self::ClockAndRandom { record, .. } => record.len(),
            Self::LookedUp { lookup, .. } => lookup.request.len() + lookup.answer.size(),
            _ => 0,
        }
    }

    /// The event as screens get it. The journal alone has large arguments and results whole.
    pub fn abridged(mut self) -> Self {
        let abridge = |json: &mut Arc<str>| {
            if json.len() > MAX_ABRIDGED {
                *json = crate::util::text::shorten(json, ABRIDGED_HEAD).into();
            }
        };
        match &mut self {
            Self::CallStarted { call, .. } => {
                abridge(&mut call.arguments);
                call.spelled.as_mut().map(abridge);
            }
            Self::CallEnded { answer, .. } => answer.abridge(),
            Self::ClockAndRandom { record, .. } => *record = Arc::default(),
            Self::LookedUp { lookup, .. } => {
                abridge(&mut lookup.request);
                lookup.answer.abridge();
            }
            _ => {}
        }
        self
    }
}
