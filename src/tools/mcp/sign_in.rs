//! `sandbook login`, and what to tell a user whose credentials a server refuses.

use anyhow::{Result, bail, ensure};
use tokio::time::timeout;

use super::oauth::{SignIn, Tokens};
use crate::clients::discovery::{Launch, Spec, accounts};
use crate::tools::failure::Failure;
use crate::tools::server::{START_TIMEOUT, Server};

impl Server {
    pub async fn sign_in(&self, own: SignIn, open_browser: impl FnOnce(&str)) -> Result<()> {
        self.check_trust()?;
        let Launch::Remote { url, headers, .. } = &self.spec.launch else {
            bail!("{} is a local program or an API, and only remote MCP servers have a sign-in", self.spec.name);
        };
        let has_own_key = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        ensure!(!has_own_key, "its entry has an Authorization header, which would be used instead. Remove that first");
        ensure!(!self.spec.auth.oauth_is_off, "its entry says \"oauth\": false. Remove that first");
        let challenge = match timeout(START_TIMEOUT, self.start()).await {
            Ok(Err(Failure::Unauthorized { challenge, .. })) => challenge,
            _ => None,
        };
        let file = accounts::token_file(&self.paths.state, url, &own.name);
        Tokens::of(file, url).sign_in(challenge.as_deref(), own, open_browser).await
    }
}

pub fn remedy_for_refusal(spec: &Spec, lacking: Option<&[String]>) -> String {
    let auth = &spec.auth;
    let name = shlex::try_quote(&spec.name).unwrap_or_default();
    let login = format!("run `sandbook login {name}`");
    let remedy = match lacking {
        _ if auth.oauth_is_off => "correct the entry's headers".into(),
        _ if auth.headers_helper.is_some() => format!("correct what the entry's headersHelper prints, or {login}"),
        Some(scopes) if !auth.scopes.is_empty() && scopes.iter().any(|scope| !auth.scopes.contains(scope)) => {
            format!("add that to the entry's scopes, and {login}")
        }
        _ => format!("{login}, or correct the entry's headers"),
    };
    match lacking {
        None => format!("The user must {remedy}"),
        Some([]) => format!("They lack a scope (insufficient_scope). The user must {remedy}"),
        Some(scopes) => {
            format!("It wants the scope {} (insufficient_scope). The user must {remedy}", scopes.join(" "))
        }
    }
}
