//! Turns texts into vectors that lie close together if their meanings do. Two small networks share the work:
//! Granite knows many languages, and MiniLM mends many of its misses in English.

mod byte_pairs;
mod granite;
mod layers;
mod matrix;
mod mini_lm;
pub mod model_cache;
pub mod vectors;
mod weights;
mod word_pieces;

use std::path::PathBuf;

use anyhow::Result;
use byte_pairs::BytePairs;
use granite::{Granite, MAX_TOKENS};
pub use matrix::dot;
use matrix::in_parallel;
use mini_lm::MiniLm;
use word_pieces::WordPieces;

pub const VECTOR_LENGTH: usize = 2 * layers::WIDTH;
/// Names the stored vectors. It changes with anything that changes a text's vector.
pub const VERSION: u32 = 1;
/// MiniLM's share of a cosine. Its own vary three times as much as Granite's.
const MINI_LM_SHARE: f32 = 0.22;
const QUERY_TOKENS: usize = MAX_TOKENS - 2;
/// What a description says after its start finds no more tools, and takes time.
const TOOL_TOKENS: usize = 30;
const MAX_THREADS: usize = 4;

pub struct Model {
    byte_pairs: BytePairs,
    granite: Granite,
    word_pieces: WordPieces,
    mini_lm: MiniLm,
    threads: usize,
}

impl Model {
    /// From each network's weights and then its tokenizer, Granite's first.
    pub fn load([granite, byte_pairs, mini_lm, word_pieces]: &[PathBuf; 4]) -> Result<Self> {
        Ok(Self {
            byte_pairs: BytePairs::load(byte_pairs)?,
            granite: Granite::load(granite)?,
            word_pieces: WordPieces::load(word_pieces)?,
            mini_lm: MiniLm::load(mini_lm)?,
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)),
        })
    }

    /// How many tools are best given to [`Self::embed_tools`] at once.
    pub fn batch(&self) -> usize {
        16 * self.threads
    }

    pub fn embed_tools(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let shares = texts.chunks(texts.len().div_ceil(self.threads).max(1));
        let vectors = in_parallel(shares, |share| self.embed(share, TOOL_TOKENS, 1));
        Ok(vectors.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// The cosine between the query and each of `tools`, whose vectors follow one another.
    pub fn compare(&self, query: &str, tools: &[f32]) -> Result<Vec<f32>> {
        let query = self.embed(&[query], QUERY_TOKENS, self.threads)?.concat();
        Ok(tools.chunks(VECTOR_LENGTH).map(|tool| dot(tool, &query)).collect())
    }

    /// Vectors of length 1.
    fn embed(&self, texts: &[&str], limit: usize, threads: usize) -> Result<Vec<Vec<f32>>> {
        let tokens: Vec<_> = texts.iter().map(|text| self.byte_pairs.encode(text, limit)).collect();
        let granite = self.granite.encode(&tokens, threads)?;
        let tokens: Vec<_> = texts.iter().map(|text| self.word_pieces.encode(text, limit)).collect();
        let mini_lm = self.mini_lm.encode(&tokens, threads)?;
        let joined =
            |(first, second)| scaled(first, 1.0 - MINI_LM_SHARE).chain(scaled(second, MINI_LM_SHARE)).collect();
        Ok(granite.into_iter().zip(mini_lm).map(joined).collect())
    }
}

fn scaled(vector: Vec<f32>, to_squared_length: f32) -> impl Iterator<Item = f32> {
    let factor = (to_squared_length / dot(&vector, &vector)).sqrt();
    vector.into_iter().map(move |x| x * factor)
}
