//! Frames to and from the kernel: payload length, kind, id, payload. `wire.py` is the other end.

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes, BytesMut};

pub const HEADER: usize = 13;
const MAX_PAYLOAD: usize = 96 << 20;
const PART_SIZE: usize = 60 << 10;

pub const SETUP: u8 = 1;
pub const RUN: u8 = 2;
pub const INTERRUPT: u8 = 3;
pub const UNDO: u8 = 4;
pub const REPLY: u8 = 5;
pub const FAILURE: u8 = 6;
pub const INSPECT: u8 = 7;
const PART: u8 = 8;
pub const WORKSPACE: u8 = 9;
pub const RERUN: u8 = 10;
pub const END_RESUME: u8 = 11;
pub const RESTART: u8 = 12;
pub const TEXT: u8 = 14;
pub const DETOUR: u8 = 50;
pub const VARIABLES: u8 = 58;
pub const CERTIFICATES: u8 = 59;
pub const SCRIPT: u8 = 90;
pub const INPUT: u8 = 91;

pub const READY: u8 = 20;
pub const OUTPUT: u8 = 21;
pub const REQUEST: u8 = 22;
pub const CANCEL: u8 = 23;
pub const DONE: u8 = 24;
pub const DIED: u8 = 25;
pub const UNDONE: u8 = 26;
pub const INSPECTED: u8 = 27;
pub const ERROR_OUTPUT: u8 = 92;
pub const INPUT_WANTED: u8 = 93;
pub const EXITED: u8 = 94;

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub kind: u8,
    pub id: u64,
    pub payload: Bytes,
}

fn header(kind: u8, id: u64, length: usize) -> Vec<u8> {
    [&(length as u32).to_be_bytes()[..], &[kind], &id.to_be_bytes()].concat()
}

pub fn encode(kind: u8, id: u64, payload: &[u8]) -> Bytes {
    [&header(kind, id, payload.len()), payload].concat().into()
}

/// A long answer goes in parts, so that the supervisor passes it on as it comes and never holds it whole.
pub fn encode_answer(kind: u8, id: u64, mut payload: Bytes) -> Vec<Bytes> {
    let mut pieces = Vec::new();
    while payload.len() > PART_SIZE {
        pieces.extend([header(PART, id, PART_SIZE).into(), payload.split_to(PART_SIZE)]);
    }
    pieces.push(encode(kind, id, &payload));
    pieces
}

/// Takes the first frame off `buffer`, if it is all there.
pub fn decode(buffer: &mut BytesMut) -> Result<Option<Frame>> {
    let Some(mut header) = buffer.get(..HEADER) else { return Ok(None) };
    let length = header.get_u32() as usize;
    let kind = header.get_u8();
    let id = header.get_u64();
    ensure!(length <= MAX_PAYLOAD, "it sent a message of {length} bytes, and the limit is {MAX_PAYLOAD}");
    if buffer.len() < HEADER + length {
        return Ok(None);
    }
    let payload = buffer.split_to(HEADER + length).freeze().slice(HEADER..);
    if buffer.is_empty() {
        // Otherwise the memory of the largest frame would be kept for good.
        *buffer = BytesMut::new();
    }
    Ok(Some(Frame { kind, id, payload }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn frames_survive_any_chunking(sent in any::<Vec<(u8, u64, Vec<u8>)>>(), size in 1..64usize) {
            let stream: Vec<u8> = sent.iter().flat_map(|(kind, id, payload)| encode(*kind, *id, payload)).collect();
            let mut buffer = BytesMut::new();
            let mut received = Vec::new();
            for chunk in stream.chunks(size) {
                buffer.extend_from_slice(chunk);
                while let Some(frame) = decode(&mut buffer).unwrap() {
                    received.push((frame.kind, frame.id, frame.payload.to_vec()));
                }
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn junk_is_refused_or_consumed_exactly(junk in any::<Vec<u8>>(), length in 0..200u32) {
            let stream = [&length.to_be_bytes()[..], &junk].concat();
            let mut buffer = BytesMut::from(&stream[..]);
            let taken = decode(&mut buffer).unwrap().map_or(0, |frame| {
                let size = HEADER + frame.payload.len();
                let _ = crate::kernel::Message::parse(frame);
                size
            });
            prop_assert_eq!(taken + buffer.len(), stream.len());
        }
    }

    #[test]
    fn the_parts_of_a_reply_add_up() {
        for size in [0, PART_SIZE, PART_SIZE + 1, 3 * PART_SIZE] {
            let payload: Vec<u8> = (0..size).map(|place| (place % 251) as u8).collect();
            let mut buffer = BytesMut::from(&encode_answer(REPLY, 9, payload.clone().into()).concat()[..]);
            let frames: Vec<_> = std::iter::from_fn(|| decode(&mut buffer).unwrap()).collect();
            assert_eq!(frames.iter().position(|frame| frame.kind != PART), Some(frames.len() - 1));
            assert_eq!(frames.into_iter().flat_map(|frame| frame.payload).collect::<Vec<_>>(), payload);
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        assert!(decode(&mut BytesMut::from(&[0xff; HEADER][..])).is_err());
    }
}
