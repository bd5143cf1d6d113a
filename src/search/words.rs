//! Scores tools by the words that they share with a query, with BM25.

use std::collections::{HashMap, HashSet};

use rust_stemmers::{Algorithm, Stemmer};

use crate::tools::catalogue::Tool;

const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const NAME_WEIGHT: f32 = 2.0;
const DETAIL_WEIGHT: f32 = 0.3;
/// For a word that merely begins like the query's, as `crypto` and `cryptocurrency` do.
const PREFIX_WEIGHT: f32 = 0.4;
const MIN_PREFIX: usize = 4;
const MAX_TEXT: usize = 4000;

/// English words that carry grammar and no subject.
const STOP_WORDS: &str = "a about after again also am an and any are as at be because been before being between both \
    but by can could d did do does doing during each for from had has have having he her here him his how i if in into \
    is it its itself just ll m may me might more most much must my myself no nor not of on once only or other our own \
    please re s same shall she should so some such t than that the their them then there these they this those through \
    to too until us ve very was we were what when where which while who whom why will with would you your";

#[derive(Default)]
pub struct WordIndex {
    /// Sorted by term. Each has the tools that hold it, in order, with its score in each.
    terms: Vec<(String, Vec<(u32, f32)>)>,
    /// The terms of each tool's title.
    titles: Vec<HashSet<String>>,
}

impl WordIndex {
    pub fn new<'a>(tools: impl Iterator<Item = (&'a str, &'a Tool)>) -> Self {
        let mut analyser = Analyser::new();
        let mut postings: Vec<Vec<(u32, f32)>> = Vec::new();
        let mut lengths = Vec::new();
        let mut titles = Vec::new();
        for (index, (server, tool)) in (0..).zip(tools) {
            let title = tool.definition["title"].as_str().unwrap_or_default();
            titles.push(analyser.terms(title).into_iter().map(|(_, term)| term).collect());
            let mut fields =
                vec![(tool.name.as_str(), NAME_WEIGHT), (server, 1.0), (title, 1.0), (tool.description(), 1.0)];
            for parameter in &tool.parameters().listed {
                fields.extend([(parameter.exact_name.as_str(), 1.0), (parameter.description.as_str(), DETAIL_WEIGHT)]);
            }
            let mut length = 0.0;
            for (text, weight) in fields {
                for term in analyser.term_numbers(text) {
                    postings.resize_with(postings.len().max(term + 1), Vec::new);
                    let holders = &mut postings[term];
                    match holders.last_mut() {
                        Some((holder, count)) if *holder == index => *count += weight,
                        _ => holders.push((index, weight)),
                    }
                    length += weight;
                }
            }
            lengths.push(length);
        }
        let total = lengths.len() as f32;
        let average = lengths.iter().sum::<f32>() / total;
        let with_holders = |(term, number): (String, usize)| (term, std::mem::take(&mut postings[number]));
        let mut terms: Vec<_> = analyser.numbers.into_iter().map(with_holders).collect();
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (_, holders) in &mut terms {
            let rarity = (1.0 + (total - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
            for (holder, count) in holders {
                let damping = SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * lengths[*holder as usize] / average);
                *count = rarity * *count * (SATURATION + 1.0) / (*count + damping);
            }
        }
        Self { terms, titles }
    }

    pub fn search(&self, query: &str) -> WordScores<'_> {
        let mut words = Analyser::new().terms(query);
        let mut seen = HashSet::new();
        words.retain(|(_, term)| seen.insert(term.clone()));
        let mut scores = vec![0.0f32; self.titles.len()];
        let mut best = scores.clone();
        for (_, term) in &words {
            // A word counts once for a tool, by its best match there.
            for (holders, weight) in self.related(term) {
                for &(holder, score) in holders {
                    let gain = (weight * score - best[holder as usize]).max(0.0);
                    best[holder as usize] += gain;
                    scores[holder as usize] += gain;
                }
            }
            best.fill(0.0);
        }
        // Among an API's many operations on one thing, the one whose title says just what was asked for counts double.
        for (score, title) in scores.iter_mut().zip(&self.titles).filter(|(score, _)| **score > 0.0) {
            let shared = words.iter().filter(|(_, term)| title.contains(term)).count();
            *score *= 1.0 + (shared as f32 / (title.len() + words.len() - shared) as f32).powi(2);
        }
        WordScores { scores, words, index: self }
    }

    /// The term itself, the longer terms that it begins, and the shorter ones that begin it.
    fn related<'a>(&'a self, term: &'a str) -> impl Iterator<Item = (&'a [(u32, f32)], f32)> {
        let from = |start: &str| &self.terms[self.terms.partition_point(|entry| entry.0.as_str() < start)..];
        let has_relatives = term.is_ascii() && term.len() >= MIN_PREFIX;
        let longer =
            from(term).iter().take_while(move |entry| entry.0 == term || (has_relatives && entry.0.starts_with(term)));
        let shorter = if has_relatives { MIN_PREFIX..term.len() } else { 0..0 };
        let shorter = shorter.filter_map(move |end| from(&term[..end]).first().filter(|entry| entry.0 == term[..end]));
        longer.chain(shorter).map(move |entry| (entry.1.as_slice(), if entry.0 == term { 1.0 } else { PREFIX_WEIGHT }))
    }
}

pub struct WordScores<'a> {
    /// For each tool, in the order that the index was built from.
    pub scores: Vec<f32>,
    /// The query's words, each with its term.
    words: Vec<(String, String)>,
    index: &'a WordIndex,
}

impl WordScores<'_> {
    pub fn matched(&self, tool: usize) -> Vec<String> {
        let holds = |holders: &[(u32, f32)]| holders.binary_search_by_key(&(tool as u32), |entry| entry.0).is_ok();
        let matched = self.words.iter().filter(|(_, term)| self.index.related(term).any(|(holders, _)| holds(holders)));
        matched.map(|(word, _)| word.clone()).collect()
    }
}

struct Analyser<'a> {
    stemmer: Stemmer,
    stop_words: HashSet<&'static str>,
    /// Terms are numbered as they are met.
    numbers: HashMap<String, usize>,
    /// The terms of each run of letters and digits. A catalogue repeats a few thousand of them.
    known: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Analyser<'a> {
    fn new() -> Self {
        Self {
            stemmer: Stemmer::create(Algorithm::English),
            stop_words: STOP_WORDS.split(' ').collect(),
            numbers: HashMap::new(),
            known: HashMap::new(),
        }
    }

    /// Each word of `text`, with the term that stands for it.
    fn terms(&self, text: &str) -> Vec<(String, String)> {
        let with_subject = words(text).into_iter().filter(|word| !self.stop_words.contains(word.as_str()));
        with_subject.map(|word| (word.clone(), self.stemmer.stem(&word).into_owned())).collect()
    }

    fn term_numbers(&mut self, text: &'a str) -> Vec<usize> {
        let end = text.char_indices().nth(MAX_TEXT).map_or(text.len(), |(end, _)| end);
        let mut numbers = Vec::new();
        for run in text[..end].split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty()) {
            if let Some(known) = self.known.get(run) {
                numbers.extend(known);
                continue;
            }
            let start = numbers.len();
            for (_, term) in self.terms(run) {
                let next = self.numbers.len();
                numbers.push(*self.numbers.entry(term).or_insert(next));
            }
            self.known.insert(run, numbers[start..].to_vec());
        }
        numbers
    }
}

fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Lower-case words, split also at changes of case. Scripts without spaces give characters and their pairs.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().take(MAX_TEXT).collect();
    let mut words = Vec::new();
    for run in characters.split(|c| !c.is_alphanumeric()).flat_map(|run| run.chunk_by(|a, b| is_cjk(*a) == is_cjk(*b)))
    {
        if is_cjk(run[0]) {
            words.extend(run.windows(2).chain(run.windows(1)).map(lower));
            continue;
        }
        let parts = split_at_case(run);
        // So that `github` finds `GitHub`.
        let whole = (parts.len() == 2).then(|| lower(run));
        words.extend(parts.into_iter().chain(whole));
    }
    words
}

/// `getStockPrice` and `get_stock_price` as `get stock price`.
pub fn spaced(name: &str) -> String {
    let characters: Vec<char> = name.chars().take(MAX_TEXT).collect();
    let runs = characters.split(|c| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.flat_map(split_at_case).collect::<Vec<_>>().join(" ")
}

fn split_at_case(run: &[char]) -> Vec<String> {
    let starts_word = |&at: &usize| {
        let ends_acronym = run.len() > at + 2 && run[at + 1].is_lowercase();
        run[at].is_uppercase() && (!run[at - 1].is_uppercase() || ends_acronym)
    };
    let bounds: Vec<_> = [0].into_iter().chain((1..run.len()).filter(starts_word)).chain([run.len()]).collect();
    bounds.windows(2).map(|pair| lower(&run[pair[0]..pair[1]])).collect()
}

fn lower(run: &[char]) -> String {
    run.iter().flat_map(|c| c.to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_case_and_chinese_into_pairs() {
        assert_eq!(words("getHTTPServerURLs v2_ok"), ["get", "http", "server", "urls", "v2", "ok"]);
        assert_eq!(words("GitHub查天气"), ["git", "hub", "github", "查天", "天气", "查", "天", "气"]);
    }
}
