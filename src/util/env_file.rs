//! A file like `.env`. A line that sets nothing is passed over.

use std::collections::BTreeMap;

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// The most that Linux passes to a program.
const MAX_VALUE: usize = 128 << 10;

/// A value, or why there is none. The reason quotes nothing, since it may be part of a password.
pub type Expanded = Result<String, &'static str>;

/// As VS Code reads an `envFile`: nothing is expanded, and any `#` outside quotes starts a comment.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let lines: Vec<_> = text.lines().collect();
    let mut variables = BTreeMap::new();
    let mut rest = &lines[..];
    while let Some((line, later)) = rest.split_first() {
        rest = later;
        let Some((name, value)) = assignment(line) else { continue };
        let (continuation, later) = rest.split_at(continuing_lines(value, rest));
        rest = later;
        let written = [&[value], continuation].concat().join("\n");
        variables.insert(name.to_owned(), unquoted(without_comment(&written).trim()));
    }
    variables
}

/// As Python's `load_dotenv` reads it, but `${NAME}` never comes from the environment, which a workspace must not reach.
/// A value that needs it to is an error.
pub fn parse_as_python(text: &str) -> BTreeMap<String, Expanded> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = BTreeMap::new();
    let mut rest = text.as_str();
    while let Some(line) = rest.lines().next() {
        let mut after = &rest[line.len()..];
        if let Some((name, written)) = assignment(line) {
            let from_value = &rest[line.len() - written.trim_start().len()..];
            let value;
            (value, after) = in_quotes(from_value).unwrap_or_else(|| (without_python_comment(written), after));
            variables.insert(name.to_owned(), expanded(&value, &variables));
        }
        rest = after.strip_prefix('\n').unwrap_or(after);
    }
    variables
}

fn without_python_comment(written: &str) -> String {
    let comment = [" #", "\t#"].into_iter().filter_map(|start| written.find(start)).min();
    unquoted(written[..comment.unwrap_or(written.len())].trim())
}

/// The value in the quotes that `text` starts with, and the later lines. `None` unless the value ends with them.
fn in_quotes(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let quote = characters.next().filter(|first| QUOTES.contains(first))?;
    let mut value = String::new();
    loop {
        match characters.next()? {
            '\\' => match (quote, characters.next()?) {
                (_, next @ ('\\' | '\'')) | ('"', next @ '"') => value.push(next),
                ('"', 'n') => value.push('\n'),
                ('"', 'r') => value.push('\r'),
                ('"', 't') => value.push('\t'),
                (_, next) => value.extend(['\\', next]),
            },
            character if character == quote => break,
            character => value.push(character),
        }
    }
    let (rest_of_line, later) = characters.as_str().split_once('\n').unwrap_or((characters.as_str(), ""));
    let comment = rest_of_line.trim_start();
    (comment.is_empty() || comment.starts_with('#')).then_some((value, later))
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expanded(value: &str, earlier: &BTreeMap<String, Expanded>) -> Expanded {
    let mut filled = String::new();
    let mut rest = value;
    while let Some((before, from_name)) = rest.split_once("${")
        && let Some((reference, after)) = from_name.split_once('}')
    {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Ok(default.to_owned())),
            None => (reference, Err("it has a ${...} that no earlier line sets")),
        };
        filled += before;
        filled += &earlier.get(name).cloned().unwrap_or(default)?;
        if filled.len() > MAX_VALUE {
            return Err("it is too long for a variable");
        }
        rest = after;
    }
    Ok(filled + rest)
}

/// Gives these variables their values, on the lines that set them. No value in `text` may take several lines.
pub fn with_values(text: &str, values: &BTreeMap<String, String>) -> String {
    let filled = |line: &str| {
        let content = line.trim_end_matches(['\r', '\n']);
        let (name, old) = assignment(content.trim_start_matches('\u{feff}'))?;
        let start = &content[..content.len() - old.len()];
        Some([start, &quoted(values.get(name)?), &line[content.len()..]].concat())
    };
    text.split_inclusive('\n').map(|line| filled(line).unwrap_or_else(|| line.into())).collect()
}

/// In the form on which most loaders and shells agree.
fn quoted(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:/@+=%".contains(c)) {
        value.into()
    } else if !value.contains(['\'', '\\', '\n', '\r']) {
        format!("'{value}'")
    } else {
        format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r"))
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':'])?;
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "#\"\0".contains(c));
    is_name(name.trim()).then(|| (name.trim(), value))
}

/// VS Code would cut a quoted key or certificate after its first line. Other readers of such files keep it whole.
fn continuing_lines(value: &str, later: &[&str]) -> usize {
    let value = value.trim_start();
    let Some(quote) = value.chars().next().filter(|c| QUOTES.contains(c) && !value[1..].contains(*c)) else { return 0 };
    // Base64 may end in `=`, with nothing after it.
    let sets_nothing =
        |line: &&&str| assignment(line).is_none_or(|(_, value)| value.trim_matches(['=', quote]).is_empty());
    later.iter().take_while(sets_nothing).position(|line| line.trim_end().ends_with(quote)).map_or(0, |last| last + 1)
}

fn without_comment(value: &str) -> &str {
    let mut open = None;
    let mut is_escaped = false;
    for (index, c) in value.char_indices() {
        match open {
            None if c == '#' => return &value[..index],
            None if QUOTES.contains(&c) => open = Some(c),
            Some(quote) if c == quote && !is_escaped => open = None,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    value
}

fn unquoted(value: &str) -> String {
    match QUOTES.into_iter().find_map(|quote| Some((quote, value.strip_prefix(quote)?.strip_suffix(quote)?))) {
        Some(('"', inside)) => inside.replace("\\n", "\n").replace("\\r", "\r"),
        Some((_, inside)) => inside.into(),
        None => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn quoted_values_are_read_back(
            variables in btree_map("[A-Z_]{1,6}", "[a-z #=:${}é]{0,12}", 0..5),
            prefix in "( |export )?",
            quote in "[\"'`]",
            comment in "( # it's B=1)?",
            line_end in "\n|\r\n",
        ) {
            let line = |(name, value)| format!("# C=2{line_end}{prefix}{name}={quote}{value}{quote}{comment}{line_end}");
            prop_assert_eq!(super::parse(&variables.iter().map(line).collect::<String>()), variables);
        }

        #[test]
        fn a_granted_value_is_read_back_as_it_was_filled_in(value in r#"[a #=:"'`\\é\n\r\t]{0,12}"#) {
            let text = super::with_values("A=\n", &[("A".to_owned(), value.clone())].into());
            prop_assert_eq!(super::parse_as_python(&text).remove("A"), Some(Ok(value)));
        }

        #[test]
        fn crlf_makes_no_difference(text in r#"[AB=:"'`# \\é\n${}]{0,40}"#) {
            prop_assert_eq!(super::parse_as_python(&text.replace('\n', "\r\n")), super::parse_as_python(&text));
            prop_assert_eq!(super::parse(&text.replace('\n', "\r\n")), super::parse(&text));
        }
    }

    #[test]
    fn values_for_grants_are_those_that_python_loads() {
        for (text, value) in [
            ("A=pass#word # why", "pass#word"),
            ("A=it's # why", "it's"),
            (r#"A = "{\"a\": \"b\\n\"}\n" # why"#, "{\"a\": \"b\\n\"}\n"),
            (r"A='a\n # \''", r"a\n # '"),
            ("B=1\nC=${B}2\nA=${C:-0}3${HOME:-4}", "1234"),
            (
                "A=\"-----BEGIN KEY-----\nProc-Type: 4\nB=1\n-----END KEY-----\" # why",
                "-----BEGIN KEY-----\nProc-Type: 4\nB=1\n-----END KEY-----",
            ),
            ("A=\"{\\\"a\\\":\n1}\"", "{\"a\":\n1}"),
            ("B=\"open\rA=\"1\"\r", "1"),
            ("A='{\n  \"type\": \"key\"\n}'", "{\n  \"type\": \"key\"\n}"),
            ("A='it's'", "it's"),
        ] {
            assert_eq!(super::parse_as_python(text)["A"], Ok(value.into()), "{text}");
        }
    }

    #[test]
    fn values_arrive_as_written() {
        for (text, value) in [
            ("A=pa$$word${HOME}", "pa$$word${HOME}"),
            (" export A = two  words \r\n", "two  words"),
            ("A=it's", "it's"),
            ("A: http://host:1/?a=b", "http://host:1/?a=b"),
            ("# A=no\nnot a setting\nA=first\nA=last # why", "last"),
            (r#"A="a # b\n" # why"#, "a # b\n"),
            (r"A='a\n'", r"a\n"),
            (r"A=C:\new", r"C:\new"),
            ("A=`x`", "x"),
            ("A=", ""),
            ("A=\"", "\""),
            (
                "A=\"-----BEGIN KEY-----\nYWJj==\n-----END KEY-----\"\nB=1",
                "-----BEGIN KEY-----\nYWJj==\n-----END KEY-----",
            ),
            ("A=\"one\nB=two\"", "\"one"),
        ] {
            assert_eq!(super::parse(text)["A"], value, "{text}");
        }
    }
}
