//! The [`super::source::ToolSource`] that speaks MCP, over stdio, Streamable HTTP or the older SSE. Signing in with
//! OAuth is here too, and so is the janitor, which ends the servers' processes.

mod connection;
mod events;
mod handler;
mod handshake;
mod headers_helper;
mod http;
mod inbox;
pub mod janitor;
mod lines;
mod message;
mod oauth;
mod sign_in;
mod skills;
mod sse;
mod stdio;
mod streamable;
mod tasks;
mod transport;

pub use connection::Connection;
pub use oauth::SignIn;
pub use sign_in::remedy_for_refusal;
