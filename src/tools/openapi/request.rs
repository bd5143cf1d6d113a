//! Turns a tool's arguments into an HTTP request.

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Url};
use serde_json::{Map, Value};

use super::body::Body;
use super::style::Style;
use crate::util::python_syntax::quoted;
use crate::util::text;

/// How one operation is called.
pub struct Route {
    pub method: Method,
    pub server: Url,
    /// Such as `/orders/{id}`.
    pub path: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub accept: Option<String>,
}

pub struct Parameter {
    pub keyword: String,
    pub name: String,
    pub place: Place,
    pub style: Style,
    /// For one that must be sent.
    pub default: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

/// The names between braces.
pub fn variables_in(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

impl Route {
    /// `headers` are the entry's.
    pub fn request(&self, mut arguments: Map<String, Value>, headers: &HeaderMap) -> Result<Request> {
        let mut headers = headers.clone();
        // Documents add a fragment or a query to a path, to give it several operations.
        let mut target = self.path.split('#').next().unwrap_or_default().to_owned();
        let mut query = Vec::new();
        let mut cookies = Vec::new();
        for Parameter { keyword, name, place, style, default } in &self.parameters {
            let given = arguments.shift_remove(keyword).filter(|value| !value.is_null());
            let value = given.or_else(|| default.clone()).unwrap_or_default();
            match place {
                Place::Path => {
                    let written = style.inline(name, &value, text::url_encoded)?;
                    // The request would go to the whole collection, or to what is above it.
                    let is_segment = !value.is_null() && !["", ".", ".."].contains(&written.as_str());
                    ensure!(is_segment, "{keyword} is part of the path, and cannot be empty, None, \".\" or \"..\"");
                    target = target.replace(&format!("{{{name}}}"), &written);
                }
                Place::Query => query.extend(style.assignments(name, &value)?),
                Place::Cookie => cookies.extend(style.assignments(name, &value)?),
                Place::Header if value.is_null() => {}
                Place::Header => {
                    let written = HeaderValue::try_from(style.inline(name, &value, str::to_owned)?).ok();
                    let written = written.with_context(|| {
                        format!("{keyword} has a line break, or another character that no header can hold")
                    })?;
                    headers.insert(HeaderName::try_from(name).with_context(|| name.clone())?, written);
                }
            }
        }
        if !cookies.is_empty() {
            cookies.extend(headers.get(COOKIE).map(|own| String::from_utf8_lossy(own.as_bytes()).into_owned()));
            headers.insert(COOKIE, cookies.join("; ").try_into()?);
        }
        if let Some(accept) = &self.accept {
            headers.entry(ACCEPT).or_insert(format!("{accept}, */*;q=0.5").try_into()?);
        }
        let mut request = Request::new(self.method.clone(), self.url(&target, query)?);
        let content = self.body.as_ref().map(|body| body.take_from(&mut arguments)).transpose()?.flatten();
        if let Some(unknown) = arguments.keys().next() {
            bail!("there is no argument {}", quoted(&text::shorten(unknown, 200)));
        }
        if let Some((media_type, bytes)) = content {
            headers.insert(CONTENT_TYPE, media_type.try_into().context("the content type is not valid")?);
            headers.insert(CONTENT_LENGTH, bytes.len().into());
            *request.body_mut() = Some(bytes.into());
        } else if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn url(&self, target: &str, query: Vec<String>) -> Result<Url> {
        let (path, own_query) = target.split_once('?').unwrap_or((target, ""));
        let path = format!("{}/{}", self.server.path().trim_end_matches('/'), path.trim_start_matches('/'));
        let plain = path.to_lowercase().replace("%2e", ".").replace(char::is_control, "");
        ensure!(!plain.split(['/', '\\']).any(|segment| segment == ".."), "the path {target} climbs out of the API");
        let fixed = [self.server.query().unwrap_or_default(), own_query].into_iter().filter(|part| !part.is_empty());
        let query: Vec<_> = fixed.map(str::to_owned).chain(query).collect();
        let mut url = self.server.clone();
        url.set_path(&path);
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn an_argument_stays_one_segment_of_the_path(id in r"(\.|/|\\|%2e|%|\?|#|@|:|\{id\}|\t|é|a){0,6}") {
            let style = Style::of(&json!({"in": "path"})).unwrap();
            let parameter = Parameter { keyword: "id".into(), name: "id".into(), place: Place::Path, style, default: None };
            let server = "https://shop.example/v1/".parse().unwrap();
            let path = "/{id}/lines".into();
            let route = Route { method: Method::GET, server, path, parameters: vec![parameter], body: None, accept: None };
            match route.request(Map::from_iter([("id".into(), id.clone().into())]), &HeaderMap::new()) {
                Ok(request) => {
                    let segment = request.url().as_str().strip_prefix("https://shop.example/v1/").unwrap();
                    let segment = segment.strip_suffix("/lines").unwrap();
                    prop_assert!(!segment.contains(['/', '?', '#']));
                    prop_assert_eq!(percent_decode_str(segment).decode_utf8_lossy(), id);
                }
                Err(_) => prop_assert!(["", ".", ".."].contains(&id.as_str())),
            }
        }
    }
}
