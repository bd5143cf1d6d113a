//! What passes between `sandbook run` and its code, besides the cell and its events.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::protocol::Shown;

/// How a script is started. `script.py` reads it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    /// `sys.argv`.
    pub arguments: Vec<RawBytes>,
    /// `__file__`.
    pub file: Option<RawBytes>,
    pub input_is_terminal: bool,
    /// Both streams lead to one place, so one pipe keeps their order.
    pub merges_errors: bool,
    /// The session ends with it, so it ends as Python would.
    pub is_last: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ScriptNotice {
    /// Exactly as it was written, however long.
    Output(RawBytes),
    ErrorOutput(RawBytes),
    Shown(Shown),
    /// [`Op::Input`](super::Op::Input) answers it. After the first, it means that the script has read from its input.
    InputWanted,
    /// The code ended itself, with this status.
    Exited(u8),
    /// By this signal.
    Killed(u8),
}

/// Base64 in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RawBytes(pub Vec<u8>);

impl From<RawBytes> for String {
    fn from(bytes: RawBytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for RawBytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}
