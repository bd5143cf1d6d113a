//! The ways in which everyday code writes a secret down.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde_json::Value;

use crate::util::text::{url_encoded, url_encoded_where};

/// As it is, and escaped for a URL, JSON, Python, a shell or HTML. One of letters and digits alone has a single spelling.
pub fn escaped_spellings(secret: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::from([secret.to_owned()]);

    // Libraries differ in what they leave as it is: Python's `quote`, SQLAlchemy, and `encodeURIComponent`.
    for kept in ["", "/", " +", "!*'()"] {
        spellings.insert(url_encoded_where(secret, |c| !kept.contains(c)));
    }
    spellings.insert(url_encoded(secret).replace("%20", "+"));

    // So do serde, Python, PHP, Go and .NET.
    let json = in_json(secret);
    let ascii_json = with_each(&json, |c| !c.is_ascii(), unicode_escape);
    spellings.insert(ascii_json.replace('/', "\\/"));
    spellings.insert(with_each(&json, |c| "<>&".contains(c), unicode_escape));
    spellings.insert(with_each(&json, |c| "<>&+'".contains(c), |c| format!("\\u{:04X}", u32::from(c))));

    // Python's `repr` of it, of its bytes, and of JSON text that holds it.
    let in_repr = [in_json(secret), secret.as_bytes().escape_ascii().to_string(), in_json(&ascii_json)];
    for escaped in in_repr.map(|escaped| escaped.replace("\\\"", "\"").replace("\\'", "'")) {
        spellings.extend([escaped.replace('\'', "\\'"), escaped]);
    }
    spellings.extend([json, ascii_json]);

    // A shell's single quotes, as it and as `shlex` write them.
    spellings.extend([r"'\''", r#"'"'"'"#].map(|quote| secret.replace('\'', quote)));

    let html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    spellings.extend([html.replace('"', "&quot;").replace('\'', "&#x27;"), html]);
    spellings
}

/// Base64 takes three bytes at a time, so what it makes of a secret depends on where that starts, as in a Basic login.
/// For each of the three places, this is the part that depends on the secret alone.
pub fn base64_spellings(secret: &str) -> [String; 3] {
    [0, 1, 2].map(|skipped| {
        let rest = secret.as_bytes().get(skipped..).unwrap_or_default();
        BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3])
    })
}

/// As it turns up inside JSON text.
pub fn in_json(secret: &str) -> String {
    let quoted = Value::from(secret).to_string();
    quoted[1..quoted.len() - 1].into()
}

fn with_each(text: &str, is_escaped: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> String {
    text.chars().map(|c| if is_escaped(c) { escape(c) } else { c.to_string() }).collect()
}

fn unicode_escape(character: char) -> String {
    character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}
