//! Python spellings for the names of servers, tools and parameters.

use std::collections::HashSet;

use super::{invisible_chars, lenient_json};

pub const KEYWORDS: [&str; 35] = [
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del",
    "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal",
    "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
];

/// `send-mail` is `send_mail`, `from` is `from_`, and `3d` is `_3d`.
pub fn spelling(name: &str) -> String {
    // Python folds the rest, such as `²` and full-width letters, into other characters or refuses them.
    let is_kept = |c: char| {
        c.is_ascii_alphanumeric()
            || (c.is_alphabetic() && matches!(c, 'À'..='ɏ' | 'Α'..='ԯ' | 'ぁ'..='ヺ' | '一'..='鿿' | '가'..='힣'))
    };
    let spelled: String = name.chars().map(|c| if is_kept(c) { c } else { '_' }).collect();
    match spelled.chars().next() {
        None | Some('0'..='9') => format!("_{spelled}"),
        _ if KEYWORDS.contains(&spelled.as_str()) => spelled + "_",
        _ => spelled,
    }
}

/// A different spelling for each name. A name that needs no change keeps its own.
pub fn distinct_spellings(names: &[&str]) -> Vec<String> {
    let mut taken: HashSet<_> =
        names.iter().map(|&name| name.to_owned()).filter(|name| spelling(name) == *name).collect();
    let distinct = |name: &&str| {
        let mut spelled = spelling(name);
        while spelled != *name && !taken.insert(spelled.clone()) {
            spelled.push('_');
        }
        spelled
    };
    names.iter().map(distinct).collect()
}

/// The variable for each server, such as `mcp_my_mail`.
pub fn server_variables(names: &[&str]) -> Vec<String> {
    // `mcp_servers` is the dict of them all.
    let variables: Vec<_> =
        names.iter().map(|name| format!("mcp_{name}{}", if *name == "servers" { "-" } else { "" })).collect();
    distinct_spellings(&variables.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A JSON value as a Python literal.
pub fn literal(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let pairs = fields.iter().map(|(key, value)| format!("{}: {}", quoted(key), literal(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        Value::Number(_) => lenient_json::to_string(value),
        Value::String(text) => quoted(text),
    }
}

/// In double quotes, which need no escapes inside the `repr` of a string.
pub fn quoted(text: &str) -> String {
    invisible_chars::spelled_out(&serde_json::Value::from(text).to_string())
}

/// The string that `repr` shows, if it is one's.
pub fn string_of(repr: &str) -> Option<String> {
    let quote = repr.chars().next().filter(|quote| "'\"".contains(*quote))?;
    let mut characters = repr[1..].strip_suffix(quote)?.chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(Some(character).filter(|&character| character != quote)?);
            continue;
        }
        let escape = characters.next()?;
        let mut coded = |digits| {
            let code = u32::from_str_radix(&characters.by_ref().take(digits).collect::<String>(), 16).ok()?;
            Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
        };
        text.push(match escape {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'x' => coded(2)?,
            'u' => coded(4)?,
            'U' => coded(8)?,
            other => other,
        });
    }
    Some(text)
}

/// What is between the quotes of the string that `source` starts with, and the string's length with them. One that
/// is not closed ends with its line, or if it has three quotes, with the source.
pub fn leading_string(source: &str) -> (&str, usize) {
    let quote = if source.starts_with("\"\"\"") || source.starts_with("'''") { &source[..3] } else { &source[..1] };
    let inside = &source[quote.len()..];
    let mut is_escaped = false;
    let end = inside.char_indices().find(|&(place, character)| {
        let is_end = !is_escaped && (inside[place..].starts_with(quote) || (quote.len() == 1 && character == '\n'));
        is_escaped = !is_escaped && character == '\\';
        is_end
    });
    let text = &inside[..end.map_or(inside.len(), |(place, _)| place)];
    let is_closed = inside[text.len()..].starts_with(quote);
    (text, quote.len() + text.len() + if is_closed { quote.len() } else { 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strings_repr_is_read_back_and_nothing_else_is() {
        assert_eq!(string_of(r"'it\'s\n\x41\u00e9\\n'").as_deref(), Some("it's\nAé\\n"));
        assert_eq!(["'a', 'b'", "'", "[1]", "'\\x'"].map(string_of), [None, None, None, None]);
    }

    #[test]
    fn spellings_are_identifiers_and_distinct() {
        let names = ["same-name", "same_name", "from", "3d", "", "天气", "x²"];
        assert_eq!(distinct_spellings(&names), ["same_name_", "same_name", "from_", "_3d", "_", "天气", "x_"]);
        assert_eq!(server_variables(&["my-mail.v2", "servers", "1"]), ["mcp_my_mail_v2", "mcp_servers_", "mcp_1"]);
    }
}
