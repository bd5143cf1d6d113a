//! Tells which parts of a server's config are secrets.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::util::json;

const SECRET_WORDS: [&str; 10] =
    ["key", "token", "secret", "pass", "pwd", "auth", "credential", "creds", "cookie", "bearer"];
/// A name that ends in one of these is about a secret, and does not hold it.
const ABOUT_WORDS: [&str; 12] =
    ["mode", "type", "method", "header", "name", "user", "file", "path", "dir", "enabled", "limit", "max_tokens"];

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace("authori", "auth").replace("author", "");
    name != "pwd" && name != "oldpwd" && SECRET_WORDS.iter().any(|word| name.contains(word))
}

pub fn holds_a_secret(name: &str) -> bool {
    is_secret_name(name) && !ABOUT_WORDS.iter().any(|word| name.to_lowercase().ends_with(word))
}

/// What looks secret in a variable, header or argument, by its name or by its form.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let mut found = Vec::new();
    collect(name, value, 0, &mut found);
    found
}

fn collect(name: &str, value: &str, depth: usize, found: &mut Vec<String>) {
    const MAX_DEPTH: usize = 8;
    // ODBC's word for it, which at the top is the shell's working folder.
    let name = if depth > 0 && name.eq_ignore_ascii_case("pwd") { "password" } else { name };
    let mut within = |name: &str, value: &str| {
        if depth < MAX_DEPTH {
            collect(name, value, depth + 1, found);
        }
    };
    let parts = || value.split([';', ' ', '&']).filter(|part| !part.is_empty());
    if let Some(password) = password_in(value) {
        within("password", password);
        within("password", &percent_decode_str(password).decode_utf8_lossy());
    }
    // SQL Server's has its settings after the host.
    let has_plain_host = |url: &Url| url.host_str().is_some_and(|host| !host.contains(';'));
    if let Some(url) = Url::parse(value.trim_start_matches("jdbc:")).ok().filter(has_plain_host) {
        for part in url.path().split('/').chain([url.username()]) {
            within("", part);
        }
        let query = url.query().into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split_once('='));
        for (name, value) in query.chain(url.password().map(|password| ("password", password))) {
            within(name, value);
            within(name, &percent_decode_str(value).decode_utf8_lossy());
        }
    } else if value.starts_with(['/', '~']) && std::path::Path::new(value).exists() {
        // A path to a key is not the key.
    } else if let Ok(serde_json::Value::Object(fields)) = serde_json::from_str(value) {
        for (name, value) in fields {
            within(&name, &json::as_text(&value));
        }
    } else if holds_a_secret(name) {
        // The token of `Bearer <token>`.
        let scheme = |word: &str| ["bearer", "basic", "token", "apikey", "bot"].contains(&word.to_lowercase().as_str());
        found.push(value.split_once(' ').filter(|pair| scheme(pair.0)).map_or(value, |pair| pair.1).into());
    } else if parts().filter(|part| part.contains('=')).count() > 1 {
        // A connection string, or a command line for a shell. What parts the one may be in the other's password.
        let words = shlex::split(value).unwrap_or_default();
        let longer_parts = value.split(';').chain(words.iter().map(String::as_str));
        for part in parts().chain(longer_parts).filter(|part| *part != value).collect::<BTreeSet<_>>() {
            within("", part);
        }
    } else if let Some((name, value)) = value.split_once(['=', ':']).filter(|pair| !pair.1.trim_matches('=').is_empty())
    {
        let value = value.trim().trim_matches(['"', '\'']);
        within(name, value);
        // ODBC's quotes.
        if let Some(in_braces) = value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            within(name, in_braces);
        }
    } else if looks_random(value) && !is_identifier(name, value) {
        found.push(value.into());
    }
}

/// Of `scheme://user:password@host`, as drivers take it and no URL parser does: with several hosts or none, and with
/// a password that is not escaped.
pub fn password_in(address: &str) -> Option<&str> {
    let (_, rest) = address.split_whitespace().find(|word| word.contains("://"))?.split_once("://")?;
    let (user, password) = rest.rsplit_once('@')?.0.split_once(':')?;
    let is_port = password.split_once(['/', '?', ';']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains(['/', '[']) && !is_port).then_some(password)
}

/// Has a long unbroken run of letters and digits mixed.
fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| run.len() >= 12 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    value.len() >= 16 && !value.contains([' ', '/']) && value.split(['-', '_', '.']).any(is_mixed)
}

/// Such as a project's UUID or a commit, which cells and results are full of.
fn is_identifier(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    ["id", "sha", "sha256", "commit", "rev"].iter().any(|ending| name.ends_with(ending))
        && value.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}
