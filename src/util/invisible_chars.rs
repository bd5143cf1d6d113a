//! Characters that a model reads and a person does not see, in which a description could hide an order.

use serde_json::Value;

use crate::util::text;

/// Controls, and Unicode's default ignorable code points.
fn is_invisible(character: char) -> bool {
    let is_ignorable = matches!(u32::from(character),
        0xAD | 0x34F | 0x61C | 0x115F..=0x1160 | 0x17B4..=0x17B5 | 0x180B..=0x180F | 0x200B..=0x200F | 0x202A..=0x202E
        | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0F | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFFB | 0x1BCA0..=0x1BCA3
        | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF);
    is_ignorable || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// Without invisible characters and escape sequences.
pub fn stripped(text: &str) -> String {
    text::printable(text).replace(is_invisible, "")
}

/// With invisible characters written as Python's escapes.
pub fn spelled_out(text: &str) -> String {
    let mut spelled = String::new();
    for character in text.chars() {
        match u32::from(character) {
            _ if !is_invisible(character) => spelled.push(character),
            0x0D => spelled += "\\r",
            code @ ..=0xFFFF => spelled += &format!("\\u{code:04x}"),
            code => spelled += &format!("\\U{code:08x}"),
        }
    }
    spelled
}

/// Strips every string, apart from those that must go back to the server as they are. Those, and keys,
/// are shown as literals, which spell the characters out.
pub fn strip_all(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(is_invisible) => *text = stripped(text),
        Value::Array(items) => {
            for item in items {
                strip_all(item);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                // An object under such a key is a parameter that has that name.
                if field.is_object() || !["enum", "const", "required", "$ref", "uri"].contains(&key.as_str()) {
                    strip_all(field);
                }
            }
        }
        _ => {}
    }
}
