//! Takes the secrets out of a settings file, and leaves the rest as it was written.
//!
//! Nothing is parsed in earnest, so that comments and files with mistakes lose their secrets too.

use std::iter::Peekable;

use super::recognise::{holds_a_secret, secrets_in};

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// A name that ends in one of these says where or how a secret is used. Loaders fail without its value.
const SETTING_WORDS: [&str; 17] = [
    "algorithm",
    "audience",
    "days",
    "domain",
    "endpoint",
    "expiry",
    "host",
    "hours",
    "issuer",
    "length",
    "minutes",
    "port",
    "seconds",
    "timeout",
    "ttl",
    "uri",
    "url",
];
/// In a `.env`, a value stays if its name ends in one of these or of the above, or if it is one of the next.
const PLAIN_NAMES: &str = "bucket database db dir encoding env environment file folder format lang level locale model \
    module name path region timezone tz user version zone";
const PLAIN_VALUES: &str =
    "yes no on off dev development local test testing staging prod production debug info warning error localhost";
/// These count only as whole words of a name.
const SHORT_SECRET_WORDS: [&str; 9] = ["jwt", "mnemonic", "pat", "pepper", "pin", "private", "pw", "salt", "signature"];
const TOKEN_PREFIXES: [&str; 11] =
    ["AKIA", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "hf_", "npm_", "sk-", "sk_", "xox"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// `name = value` or `name: value`, as in `.npmrc`, git's config and YAML.
    Lines,
    /// Every text is in quotes, as in JSON and TOML.
    Quoted,
    /// Like `Lines`, but any value may be a secret, and what sets no variable is left out.
    Env,
}

pub fn blank(text: &str, format: Format) -> String {
    match format {
        Format::Quoted => blank_tokens(text, blank_comment),
        _ => blank_lines(text, format),
    }
}

fn blank_lines(text: &str, format: Format) -> String {
    let mut blanked = String::new();
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let content = line.trim_end();
        blanked += &blank_line(content, format, &mut lines);
        blanked += &line[content.len()..];
    }
    blanked
}

/// A secret that goes on over several lines is taken from `later` too.
fn blank_line<'a>(line: &str, format: Format, later: &mut Peekable<impl Iterator<Item = &'a str>>) -> String {
    let start = line.trim_start_matches('\u{feff}').trim_start();
    let is_comment = start.starts_with(['#', ';']);
    let separator = [line.find('='), line.find(": ")].into_iter().flatten().min();
    if let Some(key_start) = line.find("-----BEGIN ") {
        if !line.contains("-----END ") {
            later.find(|line| line.contains("-----END "));
        }
        return separator.filter(|&at| at < key_start).map_or("", |at| &line[..=at]).into();
    }
    if format == Format::Lines && start.starts_with('[') && start.ends_with(']') {
        return line.split_inclusive(' ').map(without_userinfo).collect();
    }
    let Some(separator) = separator else {
        return match start.split_once(' ') {
            _ if format == Format::Env && !is_comment => String::new(),
            // As in `.yarnrc`.
            Some((name, _)) if !is_comment && names_a_secret(name) => format!("{name} \"\""),
            _ => without_secrets(line, format == Format::Env),
        };
    };
    let name = line[..separator].trim();
    let value = line[separator + 1..].trim_start();
    let head = without_secrets(&line[..line.len() - value.len()], false);
    let open_quote = value.chars().next().filter(|quote| QUOTES.contains(quote) && !value[1..].contains(*quote));
    let goes_on = open_quote.is_some() || value.ends_with('\\') || value.starts_with(['|', '>']);
    let is_secret = is_secret_setting(name, value.trim_matches(QUOTES));
    let is_long_variable = format == Format::Env && open_quote.is_some();
    let is_unknown_variable = format == Format::Env && !is_comment && !is_plain_setting(name, value);
    if !is_secret && !is_long_variable && !is_unknown_variable {
        return head + &without_secrets(value, format == Format::Env);
    }
    if goes_on && !is_comment {
        skip_rest_of_value(line, open_quote, later);
    }
    head
}

fn skip_rest_of_value<'a>(line: &str, quote: Option<char>, later: &mut Peekable<impl Iterator<Item = &'a str>>) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    if let Some(quote) = quote {
        later.find(|line| line.trim_end().ends_with(quote));
    } else if line.ends_with('\\') {
        later.find(|line| !line.trim_end().ends_with('\\'));
    } else {
        while later.next_if(|next| indent(next) > indent(line)).is_some() {}
    }
}

fn blank_tokens(text: &str, blank_comment: fn(&str) -> String) -> String {
    let mut blanked = String::new();
    let mut key = String::new();
    let mut previous = String::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after;
        let is_key = !token.trim().is_empty() && after.trim_start_matches([' ', '\t']).starts_with([':', '=']);
        if token.starts_with("//") || token.starts_with("/*") || token.starts_with('#') {
            let (mark, comment) = token.split_at(if token.starts_with('#') { 1 } else { 2 });
            let (comment, end) = comment.strip_suffix("*/").map_or((comment, ""), |comment| (comment, "*/"));
            let lines = comment.split_inclusive('\n').map(blank_comment);
            blanked.extend([mark, &lines.collect::<String>(), end]);
        } else if is_key {
            key = token.trim_matches(QUOTES).into();
            previous.clear();
            blanked += &without_userinfo(token);
        } else if token.starts_with(['"', '\'']) {
            let value = serde_json::from_str(token).unwrap_or_else(|_| token.trim_matches(QUOTES).to_owned());
            // As in `["--token", "…"]`.
            let name = if previous.starts_with('-') && !previous.contains('=') { &previous } else { &key };
            let is_variable = !name.contains(char::is_lowercase);
            let is_secret = is_secret_setting(name, &value);
            let kept = if is_secret { String::new() } else { without_secrets(&value, is_variable) };
            blanked += &if kept == value { token.into() } else { serde_json::Value::from(kept).to_string() };
            previous = value;
        } else if token.starts_with(char::is_numeric) && is_secret_setting(&key, token) {
            blanked += "\"\"";
        } else {
            blanked += token;
        }
    }
    blanked
}

fn blank_comment(line: &str) -> String {
    // A setting that was commented out is still in quotes.
    match line.find('"') {
        Some(at) if line[..at].trim().is_empty() || line[at..].contains("\":") => {
            without_secrets(&line[..at], false) + &blank_tokens(&line[at..], |text| without_secrets(text, true))
        }
        _ => blank_lines(line, Format::Lines),
    }
}

/// Of the string, comment, word or single character that `text` starts with.
fn token_length(text: &str) -> usize {
    let through = |end: &str, from: usize| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    let is_in_word = |character: char| character.is_alphanumeric() || "_-".contains(character);
    if let Some(quotes) = ["\"\"\"", "'''"].into_iter().find(|quotes| text.starts_with(quotes)) {
        through(quotes, 3)
    } else if let Some(inside) = text.strip_prefix('"') {
        let mut is_escaped = false;
        let is_end = |character| {
            let is_end = character == '\n' || (character == '"' && !is_escaped);
            is_escaped = character == '\\' && !is_escaped;
            is_end
        };
        inside.find(is_end).map_or(text.len(), |at| at + 2)
    } else if let Some(inside) = text.strip_prefix('\'') {
        inside.find(['\'', '\n']).map_or(text.len(), |at| at + 2)
    } else if text.starts_with("/*") {
        through("*/", 2)
    } else if text.starts_with("//") || text.starts_with('#') {
        through("\n", 1)
    } else if text.starts_with(is_in_word) {
        text.find(|character| !is_in_word(character)).unwrap_or(text.len())
    } else {
        text.ceil_char_boundary(1)
    }
}

fn is_secret_setting(name: &str, value: &str) -> bool {
    // As in `AUTH_RETRIES=3`, and unlike `DB_PASSWORD=1234`.
    let last_word = name.rsplit(['_', '-', '.']).find(|word| word.contains(char::is_alphabetic)).unwrap_or(name);
    let is_count = value.parse::<u16>().is_ok() && !names_a_secret(last_word);
    let is_own_header = name.to_lowercase().starts_with("x-") && !name.to_lowercase().ends_with("version");
    (names_a_secret(name) || is_own_header) && !is_count && !is_no_secret(value)
}

/// A `.env` is where secrets go, under any name and in any form. So only what is plainly a setting stays.
fn is_plain_setting(name: &str, value: &str) -> bool {
    let value = value.split(" #").next().unwrap_or(value).trim().trim_matches(QUOTES).to_lowercase();
    let last_word = name.rsplit(['_', ' ', '\u{feff}']).next().unwrap_or(name).to_lowercase();
    let is_number = value.len() <= 6 && value.parse::<f64>().is_ok();
    let is_place = value.contains("://") || ["/", "./", "~/"].iter().any(|start| value.starts_with(start));
    PLAIN_NAMES.split(' ').chain(SETTING_WORDS).any(|word| word == last_word)
        || PLAIN_VALUES.split(' ').any(|word| word == value)
        || is_no_secret(&value)
        || is_number
        || is_place
}

fn names_a_secret(name: &str) -> bool {
    let name = name.trim_matches(QUOTES).to_lowercase();
    let has_short_word = name.split(|c: char| !c.is_alphanumeric()).any(|word| SHORT_SECRET_WORDS.contains(&word));
    let is_setting = SETTING_WORDS.iter().any(|word| name.ends_with(word));
    (holds_a_secret(&name) || has_short_word) && !is_setting
}

/// A switch, or a reference to a variable.
fn is_no_secret(value: &str) -> bool {
    let value = value.strip_prefix("Bearer ").unwrap_or(value);
    let is_name = |name: &str| name.chars().all(|character| character.is_alphanumeric() || "_:".contains(character));
    let reference = value.trim_start_matches('$').strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    ["", "0", "1", "true", "false", "null", "none"].contains(&value.to_lowercase().as_str())
        || reference.is_some_and(is_name)
}

/// For a value whose name says nothing. Where it `is_suspect`, anything that looks made up goes too.
fn without_secrets(value: &str, is_suspect: bool) -> String {
    let mut kept: String = value.split_inclusive(' ').map(without_userinfo).collect();
    let mut secrets = secrets_in("", kept.trim_matches(QUOTES));
    let mut previous = "";
    for word in kept.split(|character: char| character.is_whitespace() || QUOTES.contains(&character)) {
        let is_scheme = ["bearer", "basic"].contains(&previous.to_lowercase().as_str());
        let is_label = (previous.starts_with('-') && !previous.contains('=')) || previous.ends_with(':');
        let is_token = word.len() >= 16 && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        let follows_name = (is_scheme && word.len() >= 8) || (is_label && names_a_secret(previous));
        if is_token || follows_name || (is_suspect && looks_made_up(word)) {
            secrets.push(word.into());
        } else {
            secrets.extend(secrets_in("", word));
            // The address of a webhook is its secret.
            let in_path = word.split_once("://").into_iter().flat_map(|(_, address)| address.split('/').skip(1));
            secrets
                .extend(in_path.filter(|part| part.len() >= 20 && looks_made_up(part) && is_suspect).map(Into::into));
        }
        if !word.is_empty() {
            previous = word;
        }
    }
    // Git's names of branches look like anything.
    secrets.retain(|secret| !is_no_secret(secret) && !secret.starts_with("refs/"));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets {
        kept = kept.replace(&secret, "");
    }
    kept
}

/// Takes the password out of `user:password@host`, and the user too where that is how a token is given.
fn without_userinfo(word: &str) -> String {
    let start = word.find("://").map_or(0, |scheme| scheme + 3);
    let Some(end) = word.rfind('@').filter(|&end| end > start) else { return word.into() };
    let is_port = |text: &str| text.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let kept = match word[start..end].split_once(':') {
        Some((user, password)) if user.contains('/') || is_port(password) || is_no_secret(password) => None,
        Some((user, _)) if looks_made_up(user) => Some(start),
        Some((user, _)) => Some(start + user.len() + 1),
        None if word[..start].contains("http") && !word[start..end].contains('/') => Some(start),
        None => None,
    };
    kept.map_or_else(|| word.into(), |kept| [&word[..kept], &word[end..]].concat())
}

fn looks_made_up(word: &str) -> bool {
    let is_path = word.starts_with(['/', '.', '~']);
    let is_mixed = |run: &str| {
        let has_digits = run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
        let has_both_cases = run.contains(char::is_uppercase) && run.contains(char::is_lowercase);
        (has_digits && run.len() >= 8 && !is_path) || ((has_digits || has_both_cases) && run.len() >= 20)
    };
    let has_symbols = word.len() >= 8 && word.contains(['!', '^', '&', '%']);
    !word.contains("://") && (has_symbols || word.split(|c: char| !c.is_alphanumeric()).any(is_mixed))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What stands between « and » must go, and all else must stay.
    #[track_caller]
    fn check(format: Format, marked: &[&str]) {
        for marked in marked {
            let expected: String = marked.split(['«', '»']).step_by(2).collect();
            assert_eq!(blank(&marked.replace(['«', '»'], ""), format), expected);
        }
    }

    #[test]
    fn an_env_file_keeps_its_plain_settings() {
        check(
            Format::Env,
            &[
                "\u{feff}DEBUG=true\r\nexport API_KEY=«\"two words\" # why»\r\nPORT=8000\n",
                "DB_PASSWORD=«1234»\nTOKEN_TTL=3600\nAUTH_RETRIES=3\nMAX_TOKENS=4096\nAUTH_URL=https://auth.example.com/v1",
                "DATABASE_URL=postgres://app:«p@ss/w#rd»@db:5432/main\nDSN=«app:word@tcp(db)/main»",
                "MAILER=«correct-horse»\nGATE=«swordfish»\nMODE=production\nLOG_LEVEL=verbose\nRATE=0.25 # a quarter",
                "STRIPE=«sk_live_abcdefghijk»\nODD=«x9y8z7w6»\nREGION=eu-west-1\nDATA=/srv/run2024abc",
                "# OLD_TOKEN=«retired»\n# a comment's words\nNAME=My Shop\nCOPY=${NAME}",
                "PEM=«\"-----BEGIN PRIVATE KEY-----\nYWJj==\n-----END PRIVATE KEY-----\"»\nB=1",
                "HOOK=https://hooks.example.com/services/«abcDEFghiJKLmnoPQRstuVWX»",
                "BLOB=«'one\ntwo'»\nB=1\n«stray-line»\n",
            ],
        );
    }

    #[test]
    fn tools_settings_lose_only_credentials() {
        check(
            Format::Lines,
            &[
                "//npm.example.com/:_authToken=«word»\nalways-auth=true\n//a/:_authToken=${NPM_TOKEN}",
                "@a:registry=https://npm.example.com:8443/@a/",
                "[remote \"origin\"]\n\turl = https://me:«word»@example.com/a.git\n\tfetch = +refs/heads/auth:refs/x",
                "[url \"https://«word»@example.com/\"]\n\tinsteadOf = git@example.com:\n\turl = ssh://git@example.com/a",
                "[branch \"fix-0123456789abcdef\"]\n\textraheader = AUTHORIZATION: «basic» «bWU6d29yZA==»",
                "\thelper = \"!f() { echo password=«word; }; f»\"",
                "npmAuthToken: «|\n  word»\nnodeLinker: pnp",
            ],
        );
    }

    #[test]
    fn a_clients_config_stays_valid() {
        check(
            Format::Quoted,
            &[
                r#"{"env": {"GITHUB_TOKEN": "«wo\"rd»", "MODE": "fast", "KEY": "${KEY}", "ODD": "«x9y8z7w6»"}}"#,
                r#"{"args": ["--api-key", "«word»", "--token=«word»", "-v", "postgres://a:«word»@db"], "n": 1}"#,
                r#"{"url": "https://example.com/mcp?api_key=«word»", "headers": {"Authorization": "«Bearer word»"}}"#,
                "{ // it's old: \"TOKEN\": \"«word»\"\n \"a\": /* \"password\": \"«word»\" */ 1}",
                r#"{"headers": {"X-Tenant": "«word»", "X-Api-Version": "2022-11-28", "Accept": "text/plain"}}"#,
                "[mcp_servers.a]\nbearer_token = \"«word»\" # token = «word»\ncommand = 'a'",
            ],
        );
    }

    #[test]
    fn a_secret_number_becomes_an_empty_text() {
        assert_eq!(blank(r#"{"PIN": 1234, "port": 80}"#, Format::Quoted), r#"{"PIN": "", "port": 80}"#);
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn any_text_is_taken_without_a_panic(text in "([=: \n\"'#@é\\\\\\[\\]]|://|/\\*|\\*/|key|.){0,40}") {
            for format in [Format::Lines, Format::Quoted, Format::Env] {
                blank(&text, format);
            }
        }
    }
}
