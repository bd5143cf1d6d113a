//! The process that holds the model, so that sandbook's own stays small. It reads a line of JSON for each request,
//! and writes one for each reply.

use std::collections::HashSet;
use std::fmt;
use std::io::Write;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::embedding::Model;
use super::embedding::model_cache::ModelCache;
use super::embedding::vectors::{VectorFile, Vectors};
use crate::util::{files, text};

pub const COMMAND: &str = "__search";

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes first.
    Load {
        cache: ModelCache,
        may_fetch: bool,
    },
    /// The texts that later queries are compared with.
    Tools(Vec<String>),
    Query(String),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Busy(ModelProgress),
    /// Ends each request. For a query, it has the cosine with each tool.
    Done(Vec<f32>),
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ModelProgress {
    Fetching { percent: u64 },
    Embedding { left: usize },
}

impl fmt::Display for ModelProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fetching { percent } => write!(formatter, "fetching the search model, {percent}%"),
            Self::Embedding { left } => write!(formatter, "the model has {} left to read", text::counted(left, "tool")),
        }
    }
}

pub fn main() -> ExitCode {
    let (sender, requests) = mpsc::channel();
    // The end of the input ends the process even in mid-download, however sandbook went.
    std::thread::spawn(move || {
        for request in std::io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let _ = sender.send(request);
        }
        std::process::exit(0);
    });
    let Err(error) = serve(&requests) else { return ExitCode::SUCCESS };
    write_reply(&Reply::Failed(format!("{error:#}")));
    ExitCode::FAILURE
}

fn write_reply(reply: &Reply) {
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(reply).unwrap_or_default());
}

fn serve(requests: &Receiver<Request>) -> Result<()> {
    let Request::Load { cache, may_fetch } = requests.recv()? else { bail!("the first request must load the model") };
    let fetching = |percent| write_reply(&Reply::Busy(ModelProgress::Fetching { percent }));
    let model = Model::load(&if may_fetch { cache.fetch(&fetching) } else { cache.find() }?)?;
    write_reply(&Reply::Done(Vec::new()));
    let file = VectorFile::within(cache.state());
    let mut tools = Vec::new();
    for request in requests {
        write_reply(&Reply::Done(match request {
            Request::Load { .. } => bail!("the model is loaded already"),
            Request::Tools(texts) => {
                tools = vectors_of(&texts, &model, &file)?;
                Vec::new()
            }
            Request::Query(query) => model.compare(&query, &tools)?,
        }));
    }
    Ok(())
}

/// One after another. Only those that the file lacks are made.
fn vectors_of(texts: &[String], model: &Model, file: &VectorFile) -> Result<Vec<f32>> {
    let digests: Vec<_> = texts.iter().map(files::digest).collect();
    let mut wanted: HashSet<_> = digests.iter().map(String::as_str).collect();
    let mut known = file.read(&wanted);
    let is_missing = |(digest, _): &(&String, _)| !known.contains_key(*digest) && wanted.remove(digest.as_str());
    let missing: Vec<_> = digests.iter().zip(texts.iter().map(String::as_str)).filter(is_missing).collect();
    let mut left = missing.len();
    for batch in missing.chunks(model.batch()) {
        write_reply(&Reply::Busy(ModelProgress::Embedding { left }));
        let (digests, texts): (Vec<_>, Vec<_>) = batch.iter().copied().unzip();
        let vectors: Vectors = digests.into_iter().cloned().zip(model.embed_tools(&texts)?).collect();
        // Without the file, they only have to be made again.
        let _ = file.append(&vectors);
        known.extend(vectors);
        left -= batch.len();
    }
    Ok(digests.iter().map(|digest| known[digest].as_slice()).collect::<Vec<_>>().concat())
}
