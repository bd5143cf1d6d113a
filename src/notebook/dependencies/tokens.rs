//! Cuts Python into statements and tokens. It takes any text, since a cell need not be valid.

use crate::util::python_syntax::leading_string;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// What a string holds. The code in an f-string follows it, as tokens.
    Text(&'a str),
    /// `=` outside any brackets, and not part of a comparison.
    Assign,
    Mark(char),
}

#[derive(Debug, Default)]
pub struct Statement<'a> {
    pub is_indented: bool,
    pub tokens: Vec<Token<'a>>,
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub fn statements(source: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let mut rest = source;
    while !rest.is_empty() {
        let mut statement = Statement { is_indented: rest.starts_with([' ', '\t']), tokens: Vec::new() };
        rest = read_statement(rest, &mut statement.tokens, false);
        if !statement.tokens.is_empty() {
            statements.push(statement);
        }
    }
    statements
}

/// Gives what follows it.
fn read_statement<'a>(mut rest: &'a str, tokens: &mut Vec<Token<'a>>, is_in_string: bool) -> &'a str {
    let mut depth = usize::from(is_in_string);
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '\n' if depth == 0 => return &rest[1..],
            '#' if !is_in_string => length = rest.find('\n').unwrap_or(rest.len()),
            '\\' if rest[1..].starts_with('\n') => length = 2,
            '\'' | '"' if !is_in_string => length = read_string(rest, tokens),
            '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => {
                tokens.push(Token::Mark('<'));
                length = 2;
            }
            '=' if depth == 0 => tokens.push(Token::Assign),
            _ if is_in_word(character) => {
                length = rest.find(|character| !is_in_word(character)).unwrap_or(rest.len());
                tokens.push(Token::Word(&rest[..length]));
            }
            _ if character.is_whitespace() => {}
            _ => {
                depth =
                    (depth + usize::from("([{".contains(character))).saturating_sub(")]}".contains(character).into());
                tokens.push(Token::Mark(character));
            }
        }
        rest = &rest[length..];
    }
    rest
}

/// Gives its length, with the quotes.
fn read_string<'a>(source: &'a str, tokens: &mut Vec<Token<'a>>) -> usize {
    let (text, length) = leading_string(source);
    let is_formatted = matches!(tokens.last(), Some(Token::Word(prefix)) if ["f", "fr", "rf"].contains(&prefix.to_lowercase().as_str()));
    if is_formatted {
        tokens.pop();
    }
    tokens.push(Token::Text(text));
    if is_formatted {
        for field in text.split('{').skip(1) {
            tokens.push(Token::Mark(','));
            read_statement(field.rsplit_once('}').map_or(field, |(code, _)| code), tokens, true);
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Token::*;
    use super::*;

    #[test]
    fn strings_comments_and_brackets_hide_what_would_end_a_statement() {
        let read = statements("a = g(b=1,\n  c) # d\n  f'{e.pop()} \\' #' == \"\"\"\n\"\"\"");
        assert_eq!(read.iter().map(|statement| statement.is_indented).collect::<Vec<_>>(), [false, true]);
        assert_eq!(read[0].tokens.iter().filter(|token| **token == Assign).count(), 1);
        assert_eq!(
            read[1].tokens[2..],
            [Word("e"), Mark('.'), Word("pop"), Mark('('), Mark(')'), Mark('<'), Text("\n")]
        );
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn no_word_is_made_up(source in "[f'\"\\\\{}()#=\n é!]{0,30}") {
            for token in statements(&source).into_iter().flat_map(|statement| statement.tokens) {
                if let Word(word) | Text(word) = token {
                    prop_assert!(source.contains(word));
                }
            }
        }
    }
}
