//! How a value is written in a path, a query, a header or a form.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::body;
use crate::util::json::{as_text, fields};
use crate::util::text::{url_encoded, url_encoded_where};

/// With `allowReserved`. `#`, `&` and `+` are still escaped, or the server would read another value.
const RESERVED: &str = ":/?@!$'()*,;=[]";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A list that is not exploded has this between its items.
    Delimited(&'static str),
    Label,
    Matrix,
    DeepObject,
    Json,
}

#[derive(Clone, Copy)]
pub struct Style {
    form: Form,
    explode: bool,
    /// For a value in a query, a cookie or a form.
    escape: fn(&str) -> String,
}

impl Default for Style {
    fn default() -> Self {
        Self { form: Form::Delimited(","), explode: true, escape: url_encoded }
    }
}

fn escaped_but_reserved(text: &str) -> String {
    url_encoded_where(text, |c| !RESERVED.contains(c))
}

/// Few servers decode a cookie, so only what it cannot hold is escaped.
fn escaped_for_cookie(text: &str) -> String {
    url_encoded_where(text, |c| !c.is_ascii_graphic() || "\",;\\".contains(c))
}

impl Style {
    /// From a parameter, or from the `encoding` of a form's field.
    pub fn of(parameter: &Value) -> Result<Self> {
        let usual = match parameter["in"].as_str() {
            _ if parameter["type"] == "array" && parameter.get("schema").is_none() => "csv",
            Some("path" | "header") => "simple",
            _ => "form",
        };
        let name = parameter["style"].as_str().or(parameter["collectionFormat"].as_str()).unwrap_or(usual);
        let is_json = fields(&parameter["content"]).any(|(name, _)| body::Kind::of(name) == body::Kind::Json);
        let form = match name {
            _ if is_json => Form::Json,
            "form" | "simple" | "csv" | "multi" => Form::Delimited(","),
            "spaceDelimited" | "ssv" => Form::Delimited(" "),
            "pipeDelimited" | "pipes" => Form::Delimited("|"),
            "tsv" => Form::Delimited("\t"),
            "label" => Form::Label,
            "matrix" => Form::Matrix,
            "deepObject" => Form::DeepObject,
            _ => bail!("the style {name:?} is unknown"),
        };
        let explode = parameter["explode"].as_bool().unwrap_or(name == "form" || name == "multi");
        let escape = if parameter["in"] == "cookie" {
            escaped_for_cookie
        } else if parameter["allowReserved"] == true {
            escaped_but_reserved
        } else {
            url_encoded
        };
        Ok(Self { form, explode, escape })
    }

    /// Each is `name=value`, escaped, for a query, a cookie or a form.
    pub fn assignments(&self, name: &str, value: &Value) -> Result<Vec<String>> {
        let pairs = self.pairs(name, value, self.escape)?;
        Ok(pairs.into_iter().map(|(name, value)| format!("{}={value}", url_encoded(&name))).collect())
    }

    /// For a path or a header.
    pub fn inline(&self, name: &str, value: &Value, escape: fn(&str) -> String) -> Result<String> {
        let has_names = self.form == Form::Matrix || (self.explode && value.is_object() && self.form != Form::Json);
        let written =
            |(name, value): (String, String)| if has_names { format!("{}={value}", escape(&name)) } else { value };
        let parts: Vec<_> = self.pairs(name, value, escape)?.into_iter().map(written).collect();
        Ok(match self.form {
            Form::Label => format!(".{}", parts.join(".")),
            Form::Matrix => format!(";{}", parts.join(";")),
            _ => parts.join(","),
        })
    }

    /// Only the values are escaped.
    fn pairs(&self, name: &str, value: &Value, escape: fn(&str) -> String) -> Result<Vec<(String, String)>> {
        ensure!(!body::holds_bytes(value), "{name} takes text, not bytes");
        let joined = |parts: Vec<String>| {
            let delimiter = match self.form {
                Form::Delimited(other) if other != "," => escape(other),
                _ => ",".into(),
            };
            let escaped: Vec<_> = parts.iter().map(|part| escape(part)).collect();
            vec![(name.to_owned(), escaped.join(&delimiter))]
        };
        let each = |parts: Vec<(String, &Value)>| {
            let pairs = parts.iter().map(|(name, part)| self.pairs(name, part, escape));
            anyhow::Ok(pairs.collect::<Result<Vec<_>>>()?.concat())
        };
        Ok(match value {
            Value::Null => Vec::new(),
            _ if self.form == Form::Json => joined(vec![value.to_string()]),
            Value::Object(fields) if self.form == Form::DeepObject => {
                each(fields.iter().map(|(key, field)| (format!("{name}[{key}]"), field)).collect())?
            }
            Value::Array(items) if self.form == Form::DeepObject => {
                each(items.iter().enumerate().map(|(index, item)| (format!("{name}[{index}]"), item)).collect())?
            }
            Value::Array(items) if items.contains(&Value::Null) => bail!("the list {name} holds None"),
            Value::Array(items) if self.explode => items.iter().flat_map(|item| joined(vec![as_text(item)])).collect(),
            Value::Array(items) => joined(items.iter().map(as_text).collect()),
            Value::Object(fields) if self.explode => {
                let nested = fields.iter().find(|(_, field)| field.is_object());
                ensure!(nested.is_none(), "{name} cannot be sent with a dict inside it");
                each(fields.iter().map(|(key, field)| (key.clone(), field)).collect())?
            }
            Value::Object(fields) => {
                joined(fields.iter().flat_map(|(key, field)| [key.clone(), as_text(field)]).collect())
            }
            single => joined(vec![as_text(single)]),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_style_of_a_query() {
        let list = json!(["a b", "c,d"]);
        let object = json!({"x": 1, "y": true});
        for (parameter, value, expected) in [
            (json!({}), &list, "p=a%20b&p=c%2Cd"),
            (json!({}), &object, "x=1&y=true"),
            (json!({"explode": false}), &list, "p=a%20b,c%2Cd"),
            (json!({"explode": false}), &object, "p=x,1,y,true"),
            (json!({"style": "spaceDelimited"}), &json!([1, 2]), "p=1%202"),
            (json!({"style": "pipeDelimited"}), &json!([1, 2]), "p=1%7C2"),
            (json!({"style": "deepObject"}), &json!({"a": {"b": [5]}, "c": null}), "p%5Ba%5D%5Bb%5D%5B0%5D=5"),
            (json!({"allowReserved": true}), &json!("a/b:c&d#é"), "p=a/b:c%26d%23%C3%A9"),
            (json!({"content": {"application/json": {}}}), &json!({"a": "b"}), "p=%7B%22a%22%3A%22b%22%7D"),
            (json!({"type": "array"}), &json!([1, 2]), "p=1,2"),
            (json!({"type": "array", "collectionFormat": "multi"}), &json!([1, 2]), "p=1&p=2"),
        ] {
            assert_eq!(Style::of(&parameter).unwrap().assignments("p", value).unwrap().join("&"), expected);
        }
    }

    #[test]
    fn every_style_of_a_path() {
        for (style, explode, of_list, of_object) in [
            ("simple", false, "1,2", "x,1,y,2"),
            ("simple", true, "1,2", "x=1,y=2"),
            ("label", false, ".1,2", ".x,1,y,2"),
            ("label", true, ".1.2", ".x=1.y=2"),
            ("matrix", false, ";p=1,2", ";p=x,1,y,2"),
            ("matrix", true, ";p=1;p=2", ";x=1;y=2"),
        ] {
            let style = Style::of(&json!({"in": "path", "style": style, "explode": explode})).unwrap();
            assert_eq!(style.inline("p", &json!([1, 2]), url_encoded).unwrap(), of_list);
            assert_eq!(style.inline("p", &json!({"x": 1, "y": 2}), url_encoded).unwrap(), of_object);
        }
    }
}
