//! A file like `.env`, read as VS Code reads an `envFile`: nothing is expanded, and a line that sets nothing is passed over.

use std::collections::BTreeMap;

const QUOTES: [char; 3] = ['"', '\'', '`'];

pub fn parse(text: &str) -> BTreeMap<String, String> {
    let lines: Vec<_> = text.lines().collect();
    let mut variables = BTreeMap::new();
    let mut rest = &lines[..];
    while let Some((line, later)) = rest.split_first() {
        rest = later;
        let Some((name, value)) = assignment(line) else { continue };
        let (continuation, later) = rest.split_at(continuing_lines(value, rest));
        rest = later;
        let value = [&[value], continuation].concat().join("\n");
        variables.insert(name.to_owned(), unquoted(without_comment(&value).trim()));
    }
    variables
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
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "#\0".contains(c));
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
        fn crlf_makes_no_difference(text in r#"[AB=:"'`# \\é\n]{0,40}"#) {
            prop_assert_eq!(super::parse(&text.replace('\n', "\r\n")), super::parse(&text));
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
