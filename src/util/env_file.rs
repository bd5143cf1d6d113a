//! A file like `.env`. A line that sets nothing is passed over.

use std::collections::BTreeMap;

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// As VS Code reads an `envFile`: nothing is expanded, and any `#` outside quotes starts a comment.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let read = |(name, value): (String, String)| (name, unquoted(without_comment(&value).trim()));
    assignments(text).into_iter().map(read).collect()
}

/// As Python's `load_dotenv` reads it, but `${NAME}` never comes from the environment, which a workspace must not reach.
pub fn parse_as_python(text: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::<String, String>::new();
    for (name, written) in assignments(text) {
        let mut value = python_value(&written);
        for (other, replacement) in &variables {
            value = value.replace(&format!("${{{other}}}"), replacement);
        }
        variables.insert(name, value);
    }
    variables
}

fn python_value(written: &str) -> String {
    let comment = [" #", "\t#"].into_iter().filter_map(|start| written.find(start)).min();
    unescaped(written.trim_start()).unwrap_or_else(|| unquoted(written[..comment.unwrap_or(written.len())].trim()))
}

/// `None` unless the whole value is in one pair of quotes.
fn unescaped(written: &str) -> Option<String> {
    let mut characters = written.chars();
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
    let rest = characters.as_str().trim_start();
    (rest.is_empty() || rest.starts_with('#')).then_some(value)
}

/// Each name with its value as it is written, in the file's order.
fn assignments(text: &str) -> Vec<(String, String)> {
    let lines: Vec<_> = text.lines().collect();
    let mut found = Vec::new();
    let mut rest = &lines[..];
    while let Some((line, later)) = rest.split_first() {
        rest = later;
        let Some((name, value)) = assignment(line) else { continue };
        let (continuation, later) = rest.split_at(continuing_lines(value, rest));
        rest = later;
        found.push((name.to_owned(), [&[value], continuation].concat().join("\n")));
    }
    found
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
            let values = [("A".to_owned(), value)].into();
            prop_assert_eq!(super::parse_as_python(&super::with_values("A=\n", &values)), values);
        }

        #[test]
        fn crlf_makes_no_difference(text in r#"[AB=:"'`# \\é\n]{0,40}"#) {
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
            ("B=1\nC=${B}2\nA=${C}3${HOME}", "123${HOME}"),
            ("A='{\n  \"type\": \"key\"\n}'", "{\n  \"type\": \"key\"\n}"),
            ("A='it's'", "it's"),
        ] {
            assert_eq!(super::parse_as_python(text)["A"], value, "{text}");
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
