//! Makes a tool of each operation in a document: a definition to search and judge, and a route to call.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::document::{Document, RemoteReference};
use super::keywords::Keywords;
use super::request::{Route, variables_in};
use super::schemas::SchemaCopier;
use super::{body, client, swagger};
use crate::tools::catalogue::{Listing, MAX_LISTED};
use crate::tools::schema::{self, PYTHON_TYPE};
use crate::util::json::{as_text, fields, items};
use crate::util::text;

const METHODS: [&str; 8] = ["get", "head", "options", "post", "put", "patch", "delete", "trace"];
const READ_ONLY: [Method; 3] = [Method::GET, Method::HEAD, Method::OPTIONS];
/// OpenAPI has the first three ignored. The others would send the request elsewhere, or break it.
const NOT_PARAMETERS: [&str; 6] =
    ["accept", "authorization", "content-type", "content-length", "host", "transfer-encoding"];
/// How many inner schemas describe one operation's arguments, and one's result.
const ARGUMENT_BUDGET: usize = 300;
const RESULT_BUDGET: usize = 40;
/// One more than a type shows, so that it ends in `...`.
const RESULT_PROPERTIES: usize = 25;
/// With more operations than this, arguments get the smaller budget too.
const MANY_OPERATIONS: usize = 3000;

/// What the entry says, and where its document came from.
pub struct Connection {
    pub location: Option<Url>,
    pub base_url: Option<Url>,
    pub headers: HeaderMap,
}

struct Operation<'d> {
    method: Method,
    path: &'d str,
    /// What the operations of one path share.
    path_item: &'d Value,
    fields: &'d Value,
}

struct Reader<'d, 'a> {
    document: &'d Document<'a>,
    connection: &'d Connection,
    /// For operations that name none of their own.
    server: Value,
    argument_budget: usize,
    /// By the schema's text, since many operations share one.
    result_types: HashMap<String, String>,
}

pub fn read(document: &Document<'_>, connection: &Connection) -> Result<(Listing, HashMap<String, Route>)> {
    let version = |key| anyhow::Ok(document.section(key)?.to_string().replace('"', ""));
    let server = if version("openapi")?.starts_with('3') {
        document.section("servers")?[0].clone()
    } else if version("swagger")?.starts_with('2') {
        swagger::server(document, connection.location.as_ref())?
    } else {
        bail!("it says neither `openapi: 3` nor `swagger: 2`");
    };
    let operations = operations_in(document)?;
    ensure!(!operations.is_empty(), "it has no operations under `paths`");
    ensure!(operations.len() <= MAX_LISTED, "it has more than {}", text::counted(MAX_LISTED, "operation"));
    let argument_budget = if operations.len() > MANY_OPERATIONS { RESULT_BUDGET } else { ARGUMENT_BUDGET };
    let mut reader = Reader { document, connection, server, argument_budget, result_types: HashMap::new() };
    let instructions = document.section("info")?["description"].as_str().map(str::to_owned);
    let mut listing = Listing { tools: Vec::new(), instructions };
    let mut routes = HashMap::new();
    for (operation, name) in operations.iter().zip(names_of(&operations)) {
        let place = || format!("{} {}", operation.method, operation.path);
        let (definition, route) = reader.tool(&name, operation).with_context(place)?;
        listing.tools.push(definition);
        routes.insert(name, route);
    }
    Ok((listing, routes))
}

fn operations_in<'d>(document: &'d Document<'_>) -> Result<Vec<Operation<'d>>> {
    let mut operations = Vec::new();
    for (path, path_item) in fields(document.section("paths")?).filter(|(path, _)| !path.starts_with("x-")) {
        let path_item = document.resolve(path_item).with_context(|| path.clone())?;
        for (method, operation) in fields(path_item).filter(|(key, _)| METHODS.contains(&key.as_str())) {
            let fields = document.resolve(operation).with_context(|| path.clone())?;
            operations.push(Operation { method: method.to_uppercase().parse()?, path, path_item, fields });
        }
    }
    Ok(operations)
}

/// The `operationId`, else such as `get_orders_id`. No two are the same.
fn names_of(operations: &[Operation<'_>]) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut names = vec![String::new(); operations.len()];
    for (operation, name) in operations.iter().zip(&mut names) {
        if let Some(id) = operation.fields["operationId"].as_str()
            && taken.insert(id.to_owned())
        {
            *name = id.into();
        }
    }
    for (operation, name) in operations.iter().zip(&mut names).filter(|(_, name)| name.is_empty()) {
        let method = operation.method.as_str().to_lowercase();
        let words = operation.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let plain = [method.as_str()].into_iter().chain(words).collect::<Vec<_>>().join("_");
        *name = text::first_free(&plain, '_', |name| !taken.contains(name));
        taken.insert(name.clone());
    }
    names
}

impl<'d> Reader<'d, '_> {
    fn tool(&mut self, name: &str, operation: &Operation<'d>) -> Result<(Value, Route)> {
        let (accept, result_type) = self.result_of(operation)?;
        let server = self.server_of(operation)?;
        let in_path = |name| json!({"name": name, "in": "path", "type": "string"});
        let implied: Vec<_> = variables_in(operation.path).map(in_path).collect();
        let declared = self.parameters_of(operation, &implied)?;
        let swagger_body = swagger::request_body(self.document, operation.fields, &declared)?;
        let request_body = self.document.resolve(operation.fields.get("requestBody").unwrap_or(&swagger_body))?;
        let has_body = fields(&request_body["content"]).next().is_some();
        let mut keywords = Keywords::new(self.document, self.argument_budget, has_body);
        let mut parameters = Vec::new();
        for parameter in declared.into_iter().filter(|parameter| !self.is_left_out(parameter, &server)) {
            parameters.push(keywords.add_parameter(parameter)?);
        }
        let body = if has_body { Some(keywords.add_body(request_body)?) } else { None };
        let is_read_only = READ_ONLY.contains(&operation.method);
        let mut definition = json!({
            "name": name,
            "title": operation.fields["summary"],
            "description": description_of(operation),
            "annotations": {"readOnlyHint": is_read_only, "destructiveHint": !is_read_only},
        });
        definition["inputSchema"] = keywords.into_schema();
        if let Some(result_type) = result_type {
            definition["outputSchema"] = json!({PYTHON_TYPE: result_type});
        }
        let method = operation.method.clone();
        Ok((definition, Route { method, server, path: operation.path.into(), parameters, body, accept }))
    }

    /// `baseUrl` replaces an operation's own server too, so that a test system's entry never reaches the real one.
    fn server_of(&self, operation: &Operation<'_>) -> Result<Url> {
        if let Some(base_url) = &self.connection.base_url {
            return Ok(base_url.clone());
        }
        let own = [operation.fields, operation.path_item].into_iter().find_map(|owner| owner["servers"].get(0));
        let server = own.unwrap_or(&self.server);
        let template = server["url"].as_str().unwrap_or("/");
        let mut url = template.to_owned();
        for variable in variables_in(template) {
            let default = &server["variables"][variable]["default"];
            ensure!(!default.is_null(), "its server's variable {variable} has no default. Give the entry a baseUrl");
            url = url.replace(&format!("{{{variable}}}"), &as_text(default));
        }
        let whole = Url::options().base_url(self.connection.location.as_ref()).parse(&url);
        let whole = whole.ok().and_then(|whole| client::web_address(whole.as_str()).ok());
        whole.context("it names no server. Give the entry a baseUrl")
    }

    /// Those that the path implies, as the path's item and then the operation itself change them and add to them.
    fn parameters_of<'p>(&'p self, operation: &'p Operation<'_>, implied: &'p [Value]) -> Result<Vec<&'p Value>> {
        let mut parameters: Vec<&Value> = Vec::new();
        let declared = items(&operation.path_item["parameters"]).chain(items(&operation.fields["parameters"]));
        for (index, written) in implied.iter().chain(declared).enumerate() {
            let parameter = self.document.resolve(written)?;
            let is_same = |earlier: &&Value| earlier["name"] == parameter["name"] && earlier["in"] == parameter["in"];
            match parameters.iter().position(is_same) {
                Some(earlier) => parameters[earlier] = parameter,
                None if parameter["in"] == "path" && index >= implied.len() => {}
                None => parameters.push(parameter),
            }
        }
        Ok(parameters)
    }

    /// Whether it is part of the body, or is not for a cell to give.
    fn is_left_out(&self, parameter: &Value, server: &Url) -> bool {
        let headers = &self.connection.headers;
        let name = parameter["name"].as_str().unwrap_or_default();
        match parameter["in"].as_str().unwrap_or_default() {
            "body" | "formData" => true,
            "query" => server.query_pairs().any(|pair| pair.0 == name),
            "header" => headers.contains_key(name) || NOT_PARAMETERS.contains(&name.to_lowercase().as_str()),
            "cookie" => has_cookie(headers, name),
            _ => false,
        }
    }

    /// The media type to ask for, and the Python type of the answer.
    fn result_of(&mut self, operation: &Operation<'d>) -> Result<(Option<String>, Option<String>)> {
        let success = fields(&operation.fields["responses"]).find(|(status, _)| status.starts_with('2'));
        match success.map(|(_, response)| self.read_response(response)) {
            Some(Err(error)) if error.is::<RemoteReference>() => Err(error),
            Some(Ok(result)) => Ok(result),
            // Calls work without it.
            _ => Ok((None, None)),
        }
    }

    fn read_response(&mut self, response: &'d Value) -> Result<(Option<String>, Option<String>)> {
        let response = self.document.resolve(response)?;
        let json = fields(&response["content"]).filter(|(name, _)| body::Kind::of(name) == body::Kind::Json);
        let (accept, schema) = match (json.min_by_key(|(name, _)| *name != body::JSON), response.get("schema")) {
            (Some((media_type, media)), _) => (media_type.as_str(), &media["schema"]),
            (None, Some(schema)) if schema["type"] != "file" => (body::JSON, schema),
            _ => return Ok((None, None)),
        };
        let key = schema.to_string();
        if !self.result_types.contains_key(&key) {
            let copy = SchemaCopier::new(self.document, RESULT_BUDGET, RESULT_PROPERTIES).copy(schema)?.into();
            self.result_types.insert(key.clone(), schema::annotation(&copy, &copy));
        }
        Ok((Some(accept.into()), self.result_types.get(&key).cloned()))
    }
}

fn has_cookie(headers: &HeaderMap, name: &str) -> bool {
    let cookies = headers.get("cookie").and_then(|cookies| cookies.to_str().ok()).unwrap_or_default();
    cookies.split(';').any(|cookie| cookie.split('=').next().unwrap_or_default().trim() == name)
}

fn description_of(operation: &Operation<'_>) -> String {
    let part = |key: &str| operation.fields[key].as_str().unwrap_or_default().trim();
    let deprecated = if operation.fields["deprecated"] == true { ", deprecated" } else { "" };
    let description =
        format!("{} ({} {}{deprecated})\n\n{}", part("summary"), operation.method, operation.path, part("description"));
    description.trim().to_owned()
}
