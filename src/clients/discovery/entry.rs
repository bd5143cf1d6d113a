//! One server's entry, in any client's dialect.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::api_entry::ApiEntry;
use super::auth::{Auth, HeadersHelper};
use super::expand::Expander;
use super::listing::Listed;
use super::spec::Launch;
use crate::clients::{CLAUDE_CODE, claude_code};
use crate::util::{env_file, secrets};

/// Programs whose arguments are about another machine, where `~` is another folder.
const RUNS_ELSEWHERE: [&str; 3] = ["ssh", "kubectl", "wsl.exe"];

fn switch(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

pub fn is_disabled(entry: &Value) -> bool {
    switch(&entry["disabled"]) == Some(true) || switch(&entry["enabled"]) == Some(false)
}

/// Lifts the fields that Cline nests under `transport`, and older Zed under `command`.
fn flattened(entry: &Value) -> Result<Map<String, Value>> {
    let mut fields = entry.as_object().context("it is not an object")?.clone();
    for key in ["transport", "command"] {
        if let Some(Value::Object(inner)) = entry.get(key) {
            fields.shift_remove(key);
            fields.extend(
                inner.iter().map(|(key, value)| (if key == "path" { "command" } else { key }.into(), value.clone())),
            );
        }
    }
    // People and their tools write null, or an empty list, for a field that they do not use.
    fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    Ok(fields)
}

pub fn parse(listed: &Listed, expander: &mut Expander<'_>) -> Result<(Launch, Auth)> {
    let entry = &listed.entry;
    let mut reader = Reader { fields: flattened(entry)?, expander };
    for key in ["disabled", "enabled"] {
        ensure!(entry[key].is_null() || switch(&entry[key]).is_some(), "{key} must be true or false");
    }
    if let Some(document) = reader.text(&["openapi"])? {
        let base_url = reader.text(&["baseUrl", "baseURL", "base_url"])?;
        let headers = reader.headers()?;
        return Ok((Launch::Api(ApiEntry::new(document, base_url, headers, reader.expander)), Auth::default()));
    }
    let kind = reader.text(&["type", "transport", "transportType"])?.unwrap_or_default().to_lowercase();
    ensure!(!kind.starts_with("ws") && kind != "websocket", "the WebSocket transport is not supported");
    let prefers_command = reader.fields.contains_key("command") && ["", "stdio", "local"].contains(&kind.as_str());
    match reader.text(&["httpUrl", "url", "serverUrl"])? {
        Some(url) if !prefers_command => Ok((reader.remote(&url, kind == "sse")?, reader.auth(&url, listed)?)),
        _ => Ok((reader.stdio()?, Auth::default())),
    }
}

struct Reader<'a, 'b> {
    fields: Map<String, Value>,
    expander: &'a mut Expander<'b>,
}

impl Reader<'_, '_> {
    fn stdio(&mut self) -> Result<Launch> {
        let paths = self.expander.paths;
        let cwd =
            self.text(&["cwd"])?.map_or(paths.workspace.clone(), |cwd| paths.workspace.join(paths.expand_home(&cwd)));
        let mut words = match self.fields.get("command").context("it has neither a command nor a url")? {
            Value::Array(_) => self.list("command")?,
            _ => self.text(&["command"])?.into_iter().collect(),
        };
        words.extend(self.list("args")?);
        // Some clients accept a whole command line in place of the program.
        if let [line] = &words[..]
            && line.contains(' ')
            && !cwd.join(paths.expand_home(line)).exists()
        {
            words = shlex::split(line).unwrap_or(words);
        }
        let command = words.first().filter(|command| !command.is_empty()).context("command is empty")?;
        let command = if command.contains('/') {
            cwd.join(paths.expand_home(command)).display().to_string()
        } else {
            command.clone()
        };
        self.expander.secrets.add_from_command_line(&words);
        let mut args = words.split_off(1);
        if !RUNS_ELSEWHERE.iter().any(|program| Path::new(&command).ends_with(program)) {
            args = args.into_iter().map(|word| with_home(word, &paths.home)).collect();
        }
        let mut env = self.env_file()?;
        env.extend(self.table(&["env", "environment"])?);
        for (name, value) in &env {
            self.expander.secrets.add_from(name, value);
        }
        // Codex passes these on by name. The server inherits them here too.
        for item in self.fields.get("env_vars").and_then(Value::as_array).into_iter().flatten() {
            self.expander.variable(item.as_str().or(item["name"].as_str()).context("env_vars must list names")?)?;
        }
        Ok(Launch::Stdio { command, args, env, cwd })
    }

    fn env_file(&mut self) -> Result<BTreeMap<String, String>> {
        let Some(name) = self.text(&["envFile"])? else { return Ok(BTreeMap::new()) };
        let paths = self.expander.paths;
        let text = self.expander.read(paths.workspace.join(paths.expand_home(&name)));
        Ok(env_file::parse(&text.with_context(|| format!("cannot read the envFile {name}"))?))
    }

    fn remote(&mut self, url: &str, sse_first: bool) -> Result<Launch> {
        let parsed = Url::parse(url).map_err(|error| anyhow!("url is not valid: {error}"))?;
        ensure!(["http", "https"].contains(&parsed.scheme()), "url must start with http:// or https://");
        let headers = self.headers()?;
        self.expander.secrets.add_from("", url);
        Ok(Launch::Remote { url: parsed.into(), headers, sse_first })
    }

    fn headers(&mut self) -> Result<BTreeMap<String, String>> {
        let mut headers = self.table(&["headers", "http_headers"])?;
        for (header, variable) in self.table(&["env_http_headers"])? {
            headers.extend(self.expander.variable(&variable)?.map(|value| (header, value)));
        }
        if let Some(variable) = self.text(&["bearer_token_env_var"])? {
            headers.extend(
                self.expander.variable(&variable)?.map(|token| ("Authorization".into(), format!("Bearer {token}"))),
            );
        }
        for (name, value) in &headers {
            HeaderName::try_from(name).with_context(|| format!("{name:?} cannot be a header's name"))?;
            HeaderValue::try_from(value)
                .with_context(|| format!("the header {name} has a line break or control character"))?;
            self.expander.secrets.add_from(name, value);
        }
        Ok(headers)
    }

    fn auth(&mut self, url: &str, listed: &Listed) -> Result<Auth> {
        // Cursor says `auth`, and Codex keeps `scopes` in the entry itself.
        let section = ["oauth", "auth"].iter().find_map(|key| self.fields.get(*key)).cloned().unwrap_or_default();
        let mut fields = section.as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        if let Some(scopes) = self.fields.get("scopes") {
            fields.entry("scopes").or_insert(scopes.clone());
        }
        let mut oauth = Reader { fields, expander: self.expander };
        let scopes = match oauth.fields.get("scopes") {
            Some(Value::Array(_)) => oauth.list("scopes")?.join(" "),
            _ => oauth.text(&["scopes", "scope"])?.unwrap_or_default(),
        };
        let port = ["callbackPort", "callback_port"].iter().find_map(|key| oauth.fields.get(*key));
        let port = port.map(|port| scalar(port, "callbackPort", oauth.expander)).transpose()?;
        let mut given = |keys| anyhow::Ok(oauth.text(keys)?.filter(|text| !text.is_empty()));
        let client_id = given(&["clientId", "client_id", "CLIENT_ID"])?;
        let client_secret = given(&["clientSecret", "client_secret", "CLIENT_SECRET"])?;
        if let Some(secret) = &client_secret {
            self.expander.secrets.add(secret);
        }
        Ok(Auth {
            client_id,
            client_secret,
            callback_port: port.map(|port| port.parse()).transpose().context("callbackPort must be a port's number")?,
            scopes: scopes.split_whitespace().map(str::to_owned).collect(),
            oauth_is_off: section == false,
            headers_helper: self.headers_helper(url, listed)?,
            neighbours: Vec::new(),
        })
    }

    /// The command is left for the shell to expand, so that no variable's value is read as code.
    fn headers_helper(&self, url: &str, listed: &Listed) -> Result<Option<HeadersHelper>> {
        let Some(command) = self.fields.get("headersHelper") else { return Ok(None) };
        let paths = self.expander.paths;
        let is_for_every_project = !listed.source.in_workspace && !listed.is_for_one_project();
        let claude_folder = claude_code::folder(paths);
        let cwd = match &listed.plugin {
            Some(plugin) => plugin.root.clone(),
            None if is_for_every_project && listed.origin.0.id == CLAUDE_CODE && claude_folder.is_dir() => {
                claude_folder
            }
            None => paths.workspace.clone(),
        };
        let gets_secrets = !listed.source.in_workspace && listed.plugin.is_none();
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let env = [("CLAUDE_CODE_MCP_SERVER_NAME", listed.name.as_str()), ("CLAUDE_CODE_MCP_SERVER_URL", url)];
        Ok(Some(HeadersHelper {
            command: command.as_str().context("headersHelper must be text")?.into(),
            cwd,
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            withheld: names.filter(|name| !gets_secrets && secrets::is_secret_name(name)).collect(),
        }))
    }

    fn text(&mut self, keys: &[&str]) -> Result<Option<String>> {
        match keys.iter().find_map(|key| self.fields.get_key_value(*key)) {
            Some((_, Value::String(text))) => self.expander.expand(text).map(Some),
            Some((key, _)) => bail!("{key} must be text"),
            None => Ok(None),
        }
    }

    fn list(&mut self, key: &str) -> Result<Vec<String>> {
        let Some(value) = self.fields.get(key) else { return Ok(Vec::new()) };
        let items = value.as_array().with_context(|| format!("{key} must be a list"))?;
        items.iter().map(|item| scalar(item, key, self.expander)).collect()
    }

    fn table(&mut self, keys: &[&str]) -> Result<BTreeMap<String, String>> {
        let Some((key, value)) = keys.iter().find_map(|key| self.fields.get_key_value(*key)) else {
            return Ok(BTreeMap::new());
        };
        let pairs = value.as_object().with_context(|| format!("{key} must be an object"))?.iter();
        let present = pairs.filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| Ok((name.clone(), scalar(value, key, self.expander)?))).collect()
    }
}

/// `~`, `~/file` and `--option=~/file`, as people write them in a shell.
fn with_home(word: String, home: &Path) -> String {
    let start = if word.starts_with('-') { word.find('=').map_or(0, |equals| equals + 1) } else { 0 };
    match word[start..].strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("{}{}{rest}", &word[..start], home.display()),
        None => word,
    }
}

fn scalar(value: &Value, key: &str, expander: &mut Expander<'_>) -> Result<String> {
    match value {
        Value::String(text) => expander.expand(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("{key} may hold only text and numbers"),
    }
}
