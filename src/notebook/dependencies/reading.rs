//! What a cell's text tells of what it may do. Whatever is not known to be harmless counts as doing anything.

use std::collections::{HashMap, HashSet};

use super::tokens::{self, Statement, Token};
use super::{Effect, Kind};

/// They keep no state, and reach nothing outside Python.
const PURE_MODULES: &str = "asyncio base64 collections copy dataclasses datetime enum fractions functools \
    hashlib html itertools json math pprint re statistics string textwrap time typing unicodedata uuid";
const PURE_BUILTINS: &str = "abs all any bin bool bytes callable chr dict display divmod enumerate filter float format \
    frozenset hasattr hash help hex id int isinstance iter len list map max min next ord pow print range repr reversed \
    round set slice sorted str sum super tuple type zip Exception KeyError RuntimeError TypeError ValueError";
const KEYWORDS: &str = "and as assert await case elif else except for from if in is lambda match not or raise return \
    while with yield";
const PURE_METHODS: &str = "abs agg all any astype copy corr count decode describe drop dropna encode endswith fillna \
    filter find format get groupby head index info isna isnull isoformat items join keys lower lstrip max mean median \
    merge min nunique rename replace reset_index round rstrip sort_values split splitlines startswith std strftime strip \
    sum tail title to_dict to_list tolist unique upper value_counts values";
const CHANGING_METHODS: &str =
    "add append clear discard extend insert pop popitem remove reverse setdefault sort update";
/// Of other modules, these change nothing but what they return. So does `read_csv` and its kin.
const PURE_FUNCTIONS: &str = "DataFrame Series arange array concat linspace mean merge ones sqrt sum to_datetime zeros";
/// They reach variables by no name that the text shows.
const INTROSPECTION: &str = "_ __ ___ In Out __main__ dir eval exec get_ipython globals locals vars";
const INTROSPECTING_MAGICS: &str = "history recall rerun run store who who_ls whos";
/// They take variables' names in strings.
const QUERIES: &str = "eval execute query sql";
/// IPython takes these without their `%`.
const BARE_MAGICS: &str = "cat cd cp env ls mkdir mv pip pip3 popd pushd pwd reset rm rmdir run set_env time timeit";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|other| other == word)
}

#[derive(Default)]
pub struct Reading<'a> {
    pub effect: Effect,
    pub reads_outside: bool,
    pub uses_everything: bool,
    /// Variables that it may name where the kernel cannot see, as in a magic or a query.
    pub hidden_names: HashSet<&'a str>,
    /// What the functions that it defines may name when they are called.
    pub later_names: HashSet<&'a str>,
    /// The names that it certainly binds.
    pub bound: HashSet<&'a str>,
    /// What it imports or defines, certainly or not.
    pub declared: HashMap<&'a str, Kind>,
}

impl<'a> Reading<'a> {
    /// `kind_of` knows the variables that there were before it.
    pub fn of(source: &'a str, kind_of: &dyn Fn(&str) -> Option<Kind>) -> Self {
        let statements = tokens::statements(source);
        let mut reading = Self::default();
        let mut is_in_definition = false;
        let mut is_decorated = false;
        let mut may_have_ended = false;
        for Statement { is_indented, tokens } in &statements {
            if !is_indented {
                is_in_definition = tokens.iter().take(2).any(|token| matches!(token, Token::Word("def" | "class")));
            }
            may_have_ended |= tokens.iter().any(|token| match token {
                Token::Word("return") => !is_in_definition,
                other => matches!(other, Token::Word("exit" | "SystemExit")),
            });
            reading.read_bindings(tokens, !is_indented && !may_have_ended, is_decorated);
            is_decorated = tokens.first() == Some(&Token::Mark('@'));
        }
        for statement in statements.iter().filter(|statement| !is_import(&statement.tokens)) {
            reading.read_actions(&statement.tokens, kind_of);
        }
        let all = || statements.iter().flat_map(|statement| &statement.tokens);
        if all().any(|token| matches!(token, Token::Word("def" | "lambda" | "class"))) {
            reading.later_names = all().flat_map(words_in).collect();
        }
        if all().any(|token| matches!(token, Token::Word(word) if is_among(QUERIES, word))) {
            reading.hidden_names = all().filter(|token| matches!(token, Token::Text(_))).flat_map(words_in).collect();
        }
        let magics: Vec<_> = source.lines().filter_map(|line| magic_in(line, kind_of)).collect();
        if !magics.is_empty() {
            reading.effect = Effect::Outside;
            reading.uses_everything |= magics.iter().any(|magic| is_among(INTROSPECTING_MAGICS, magic));
            // The rest of the cell may be a magic's text.
            reading.bound.clear();
            reading.hidden_names.extend(words_in(&Token::Text(source)));
        }
        reading
    }

    fn read_bindings(&mut self, tokens: &[Token<'a>], is_certain: bool, is_decorated: bool) {
        let mut names = Vec::new();
        match tokens[..] {
            [Token::Word(name), Token::Assign, ..] => names.push((name, None)),
            // A class has state of its own, and so may what a decorator gives.
            [Token::Word("class"), Token::Word(name), ..] => names.push((name, Some(Kind::Unknown))),
            [Token::Word("def"), Token::Word(name), ..]
            | [Token::Word("async"), Token::Word("def"), Token::Word(name), ..] => {
                names.push((name, Some(if is_decorated { Kind::Unknown } else { Kind::Function })))
            }
            _ if is_import(tokens) => {
                let imports = imports(tokens);
                if imports.iter().any(|(_, kind)| *kind == Kind::Imported) {
                    self.effect = Effect::Outside;
                }
                names.extend(imports.into_iter().map(|(name, kind)| (name, Some(kind))));
            }
            _ => {}
        }
        for (name, kind) in names {
            self.declared.extend(kind.map(|kind| (name, kind)));
            if is_certain {
                self.bound.insert(name);
            }
        }
    }

    fn read_actions(&mut self, tokens: &[Token<'a>], kind_of: &dyn Fn(&str) -> Option<Kind>) {
        let targets = &tokens[..tokens.iter().rposition(|token| *token == Token::Assign).unwrap_or(0)];
        let changes_in_place =
            targets.iter().any(|token| matches!(token, Token::Mark(mark) if !",():".contains(*mark)))
                || tokens.iter().any(|token| matches!(token, Token::Word("del" | "inplace" | "out")));
        if changes_in_place {
            self.effect = self.effect.max(Effect::Values);
        }
        if tokens.windows(2).any(|pair| matches!(pair, [Token::Mark(']' | ')'), Token::Mark('(')])) {
            self.effect = Effect::Outside;
        }
        // The first word of a name such as `os.path.join`. A method of some other expression has none.
        let mut root = None;
        for (place, token) in tokens.iter().enumerate() {
            let before = place.checked_sub(1).map(|place| tokens[place]);
            let after = tokens.get(place + 1).copied();
            let name = match *token {
                Token::Word(name) => name,
                Token::Mark('.') => continue,
                _ => {
                    root = None;
                    continue;
                }
            };
            let is_attribute = before == Some(Token::Mark('.'));
            if !is_attribute {
                root = Some(name);
                self.uses_everything |=
                    is_among(INTROSPECTION, name) && kind_of(name).is_none() && is_read(tokens, place);
            }
            if after == Some(Token::Mark('.')) || matches!(before, Some(Token::Word("def" | "class"))) {
                continue;
            }
            let kind = root.and_then(|root| self.declared.get(root).copied().or_else(|| kind_of(root)));
            let effect = match (root.unwrap_or_default(), kind) {
                (_, Some(Kind::Imported)) if is_among(PURE_FUNCTIONS, name) || name.starts_with("read_") => {
                    self.reads_outside = true;
                    Effect::None
                }
                (_, Some(Kind::Imported)) | ("import", _) => Effect::Outside,
                _ if is_attribute && is_among(CHANGING_METHODS, name) && !root.is_some_and(is_a_server) => {
                    Effect::Values
                }
                _ if after != Some(Token::Mark('(')) => Effect::None,
                (_, Some(Kind::PureModule)) | ("asyncio", None) => Effect::None,
                ("runtime", None) if name.starts_with("install") || name.starts_with("allow") => Effect::Outside,
                (root, None) if root == "runtime" || is_a_server(root) => Effect::None,
                _ if is_attribute && is_among(PURE_METHODS, name) => Effect::None,
                // What it does is counted from its own text.
                (_, Some(Kind::Function)) if !is_attribute => Effect::None,
                (_, None) if !is_attribute && (is_among(PURE_BUILTINS, name) || is_among(KEYWORDS, name)) => {
                    Effect::None
                }
                _ => Effect::Outside,
            };
            self.effect = self.effect.max(effect);
        }
    }
}

/// False where the word is a target, as in `for _ in` or `_, b = pair`, or a keyword argument.
fn is_read(tokens: &[Token<'_>], place: usize) -> bool {
    let mut following = tokens[place..].iter().skip_while(|token| {
        matches!(token, Token::Mark(',' | ')')) || matches!(token, Token::Word(word) if *word != "in")
    });
    !matches!(following.next(), Some(Token::Assign | Token::Mark('=') | Token::Word("in")))
}

fn is_a_server(name: &str) -> bool {
    name.starts_with("mcp_")
}

fn is_import(tokens: &[Token<'_>]) -> bool {
    matches!(tokens.first(), Some(Token::Word("import" | "from"))) && !tokens.contains(&Token::Mark(';'))
}

/// The names that an import statement binds.
fn imports<'a>(tokens: &[Token<'a>]) -> Vec<(&'a str, Kind)> {
    let start = tokens.iter().position(|token| *token == Token::Word("import")).unwrap_or(0);
    let binding = |item: &[Token<'a>]| {
        let words: Vec<_> = item.iter().flat_map(words_in).collect();
        let module =
            if start == 0 { words.first().copied() } else { tokens.get(1).into_iter().flat_map(words_in).next() };
        let is_pure = module.is_some_and(|module| is_among(PURE_MODULES, module));
        let name = if words.contains(&"as") { words.last() } else { words.first() };
        (name.copied().unwrap_or("*"), if is_pure { Kind::PureModule } else { Kind::Imported })
    };
    tokens[start + 1..].split(|token| *token == Token::Mark(',')).map(binding).collect()
}

fn words_in<'a>(token: &Token<'a>) -> Vec<&'a str> {
    match *token {
        Token::Word(word) => vec![word],
        Token::Text(text) => text.split(|character| !tokens::is_in_word(character)).collect(),
        _ => Vec::new(),
    }
}

/// The first word of the line's magic or shell command.
fn magic_in<'a>(line: &'a str, kind_of: &dyn Fn(&str) -> Option<Kind>) -> Option<&'a str> {
    let line = line.trim();
    let assigned = line.split_once('=').map_or("", |(_, value)| value.trim_start());
    if let Some(marked) = [line, assigned].into_iter().find(|text| text.starts_with(['%', '!'])) {
        return marked.trim_start_matches(['%', '!']).split(' ').next();
    }
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_bare = is_among(BARE_MAGICS, word) && kind_of(word).is_none() && !rest.trim_start().starts_with('=');
    is_bare.then_some(word)
}
