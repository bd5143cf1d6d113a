//! Frames to and from the kernel: payload length, kind, id, payload. `wire.py` is the other end.

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};

const HEADER: usize = 13;
const MAX_PAYLOAD: usize = 96 << 20;

pub const SETUP: u8 = 1;
pub const RUN: u8 = 2;
pub const INTERRUPT: u8 = 3;
pub const UNDO: u8 = 4;
pub const REPLY: u8 = 5;
pub const FAILURE: u8 = 6;
pub const INSPECT: u8 = 7;

pub const READY: u8 = 20;
pub const OUTPUT: u8 = 21;
pub const REQUEST: u8 = 22;
pub const CANCEL: u8 = 23;
pub const DONE: u8 = 24;
pub const DIED: u8 = 25;
pub const UNDONE: u8 = 26;
pub const INSPECTED: u8 = 27;

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub kind: u8,
    pub id: u64,
    pub payload: Bytes,
}

pub fn encode(kind: u8, id: u64, payload: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(HEADER + payload.len());
    frame.put_u32(payload.len() as u32);
    frame.put_u8(kind);
    frame.put_u64(id);
    frame.put_slice(payload);
    frame.freeze()
}

/// Takes the first frame off `buffer`, if it is all there.
pub fn decode(buffer: &mut BytesMut) -> Result<Option<Frame>> {
    let Some(mut header) = buffer.get(..HEADER) else { return Ok(None) };
    let (length, kind, id) = (header.get_u32() as usize, header.get_u8(), header.get_u64());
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
        #![proptest_config(crate::seeded())]
        #[test]
        fn frames_survive_any_chunking(sent in any::<Vec<(u8, u64, Vec<u8>)>>(), size in 1..64usize) {
            let stream: Vec<u8> = sent.iter().flat_map(|(kind, id, payload)| encode(*kind, *id, payload)).collect();
            let (mut buffer, mut received) = (BytesMut::new(), Vec::new());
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
    fn an_oversized_frame_is_refused_from_its_header() {
        assert!(decode(&mut BytesMut::from(&[0xff; HEADER][..])).is_err());
    }
}
