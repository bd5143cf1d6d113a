//! How a remote server's entry says to prove who the user is, beside its fixed headers.

use std::path::PathBuf;

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Auth {
    /// A client that was registered beforehand.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub callback_port: Option<u16>,
    /// If there are any, they replace those that the server advertises.
    pub scopes: Vec<String>,
    /// The entry says `"oauth": false`.
    pub oauth_is_off: bool,
    pub headers_helper: Option<HeadersHelper>,
    /// The other servers at its address.
    pub neighbours: Vec<String>,
}

/// A shell command that prints a JSON object of headers.
#[derive(Clone, PartialEq)]
pub struct HeadersHelper {
    pub command: String,
    pub cwd: PathBuf,
    /// To set for the command.
    pub env: Vec<(String, String)>,
    /// To remove from its environment: a workspace's or a plugin's helper gets no variable that looks secret.
    pub withheld: Vec<String>,
}
