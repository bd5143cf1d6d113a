//! The ways in which a request gets no result.

use rmcp::model::ErrorCode;
use serde_json::Value;

use super::log::excerpt;
use crate::util::{lenient_json, text};

pub const MAX_MESSAGE: usize = 80 << 20;
pub const MAX_ERROR_DATA: usize = 100_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The server's own answer.
    #[error("{message}")]
    Answered { code: ErrorCode, message: String },
    /// The request certainly did not arrive, so it may be sent again.
    #[error("{0}")]
    Unread(String),
    #[error("it refused the credentials (HTTP {status})")]
    Unauthorized {
        status: u16,
        challenge: Option<String>,
        /// With `insufficient_scope`, the scopes that it names.
        lacking: Option<Vec<String>>,
    },
    #[error("{0}")]
    Broken(String),
}

impl Failure {
    /// From a reply's `error`, whatever its shape.
    pub fn answered(error: &Value) -> Self {
        let code = error["code"].as_i64().and_then(|code| code.try_into().ok()).map(ErrorCode);
        let json = |value| text::shorten(&lenient_json::to_string(value), MAX_ERROR_DATA);
        let message = match (error["message"].as_str().or(error.as_str()), &error["data"]) {
            (Some(message), Value::Null) => message.into(),
            (Some(message), data) => format!("{message} ({})", json(data)),
            (None, _) => json(error),
        };
        Self::Answered { code: code.unwrap_or(ErrorCode::INTERNAL_ERROR), message }
    }

    pub fn broken(error: anyhow::Error) -> Self {
        Self::Broken(format!("{error:#}"))
    }

    pub fn unreadable(why: impl std::fmt::Display, reply: &[u8]) -> Self {
        Self::Broken(format!("its reply cannot be read ({why}): {}", text::one_line(&excerpt(reply))))
    }

    pub fn too_large() -> Self {
        Self::Broken(format!("its answer is larger than the limit of {}", text::size(MAX_MESSAGE as u64)))
    }

    pub fn of_request(error: reqwest::Error) -> Self {
        // reqwest's own message has the URL, and its cause does not.
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        let reason = format!("the request failed: {}", cause.unwrap_or(&error));
        if error.is_connect() { Self::Unread(reason) } else { Self::Broken(reason) }
    }
}
