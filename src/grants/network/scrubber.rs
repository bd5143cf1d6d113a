//! Turns secrets back into their stand-ins, in what a server answers.

use std::io;

use anyhow::{Result, bail};
use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use axum::body::Body;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use hyper::Response;
use hyper::body::Body as _;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use memchr::memmem;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::util::secrets::{base64_spellings, escaped_spellings};

/// A shorter run of Base64 turns up by chance.
const MIN_BASE64_LENGTH: usize = 12;

#[derive(Clone, Default)]
pub struct Scrubber {
    /// What is looked for, and what takes its place. Earlier ones come first.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    /// The end of what has come, which may be the start of a secret.
    withheld: Vec<u8>,
}

impl Scrubber {
    pub fn add(&mut self, real: impl Into<Vec<u8>>, stand_in: impl Into<Vec<u8>>) {
        let real = real.into();
        if !real.is_empty() && self.pairs.iter().all(|(known, _)| *known != real) {
            self.pairs.push((real, stand_in.into()));
        }
    }

    pub fn add_in_each_spelling(&mut self, value: &str, stand_in: &str) {
        for spelling in escaped_spellings(value) {
            self.add(spelling, stand_in);
        }
        for (real, stand_in) in base64_spellings(value).into_iter().zip(base64_spellings(stand_in)) {
            if real.len() >= MIN_BASE64_LENGTH {
                self.add(real, stand_in);
            }
        }
    }

    pub fn scrub(&self, data: &[u8]) -> Vec<u8> {
        self.pairs.iter().fold(data.to_vec(), |data, (real, stand_in)| replaced(data, real, stand_in))
    }

    /// For a protocol whose messages state their length.
    pub fn keep_lengths(&mut self) {
        for (real, stand_in) in &mut self.pairs {
            stand_in.resize(real.len(), b'0');
        }
    }

    /// Gives all that is safe to pass on.
    fn push(&mut self, data: &[u8]) -> Bytes {
        let mut scrubbed = self.scrub(&[&self.withheld, data].concat());
        let begun =
            |(real, _): &(Vec<u8>, Vec<u8>)| (1..real.len()).rev().find(|&end| scrubbed.ends_with(&real[..end]));
        let length = self.pairs.iter().filter_map(begun).max().unwrap_or(0);
        self.withheld = scrubbed.split_off(scrubbed.len() - length);
        scrubbed.into()
    }

    pub fn scrub_response(self, response: Response<Body>) -> Result<Response<Body>> {
        if self.pairs.is_empty() {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        for value in head.headers.values_mut() {
            *value = HeaderValue::from_bytes(&self.scrub(value.as_bytes()))?;
        }
        if let Some(reason) = head.extensions.remove::<ReasonPhrase>() {
            head.extensions.insert(ReasonPhrase::try_from(self.scrub(reason.as_bytes()))?);
        }
        if body.is_end_stream() {
            return Ok(Response::from_parts(head, body));
        }
        let mut data = body.into_data_stream().map_err(io::Error::other).boxed();
        let codings: Vec<_> = head.headers.get_all(header::CONTENT_ENCODING).iter().cloned().collect();
        for coding in codings.iter().rev() {
            data = decoded(data, coding)?;
        }
        head.headers.remove(header::CONTENT_ENCODING);
        if !codings.is_empty() || self.pairs.iter().any(|(real, stand_in)| real.len() != stand_in.len()) {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let scrubbed = futures::stream::try_unfold(Some((self, data)), async |state| {
            let Some((mut scrubber, mut data)) = state else { return io::Result::Ok(None) };
            Ok(Some(match data.try_next().await? {
                Some(piece) => (scrubber.push(&piece), Some((scrubber, data))),
                None => (scrubber.withheld.into(), None),
            }))
        });
        Ok(Response::from_parts(head, Body::from_stream(scrubbed)))
    }
}

type Data = BoxStream<'static, io::Result<Bytes>>;

/// The request asked for none, but a store of files sends each as it was put there.
fn decoded(data: Data, coding: &HeaderValue) -> Result<Data> {
    Ok(match String::from_utf8_lossy(coding.as_bytes()).to_lowercase().as_str() {
        "" | "identity" | "utf-8" => data,
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(StreamReader::new(data));
            decoder.multiple_members(true);
            ReaderStream::new(decoder).boxed()
        }
        "deflate" => ReaderStream::new(ZlibDecoder::new(StreamReader::new(data))).boxed(),
        "br" => ReaderStream::new(BrotliDecoder::new(StreamReader::new(data))).boxed(),
        other => bail!("the answer is encoded as {other}, so it cannot be checked for the secret"),
    })
}

pub fn replaced(data: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut changed = Vec::new();
    let mut done = 0;
    for start in memmem::find_iter(&data, old) {
        changed.extend_from_slice(&data[done..start]);
        changed.extend_from_slice(new);
        done = start + old.len();
    }
    if done == 0 {
        return data;
    }
    changed.extend_from_slice(&data[done..]);
    changed
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD_NO_PAD;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn a_secret_is_replaced_however_the_answer_is_cut(
            value in "[AB]{2}[AB/]{6}Z",
            between in proptest::collection::vec("[ABc]{0,9}", 1..5),
            size in 1..20usize,
        ) {
            let mut scrubber = Scrubber::default();
            scrubber.add_in_each_spelling(&value, "standin");
            let answer = between.join(&value);
            let mut passed: Vec<u8> = answer.as_bytes().chunks(size).flat_map(|piece| scrubber.push(piece)).collect();
            passed.extend(scrubber.withheld);
            prop_assert_eq!(String::from_utf8(passed).unwrap(), between.join("standin"));
        }

        #[test]
        fn base64_hides_no_secret(value in "[A-Z]{24}", before in "[a-z]{0,5}") {
            let mut scrubber = Scrubber::default();
            scrubber.add_in_each_spelling(&value, &"0".repeat(24));
            let scrubbed = scrubber.scrub(BASE64_STANDARD_NO_PAD.encode(format!("{before}{value}!")).as_bytes());
            let decoded = BASE64_STANDARD_NO_PAD.decode(scrubbed).unwrap();
            prop_assert!(decoded.iter().filter(|byte| byte.is_ascii_uppercase()).count() <= 4);
        }
    }
}
