//! Reads git's index. The layout is in `gitformat-index(5)`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::util::files::git_blob_hash;

const HEADER_SIZE: usize = 12;
const MODIFIED_OFFSET: usize = 8;
const SIZE_OFFSET: usize = 36;
const HASH_OFFSET: usize = 40;
const SHA1_SIZE: usize = 20;
const SHA256_SIZE: usize = 32;
/// In the first byte of an entry's flags.
const ASSUME_UNCHANGED: u8 = 0x80;
const HAS_MORE_FLAGS: u8 = 0x40;
/// In the first byte of the further flags.
const SKIP_WORKTREE: u8 = 0x40;

/// What the index knows of one file.
pub struct Entry<'a> {
    pub path: &'a Path,
    fields: &'a [u8],
    flags: &'a [u8],
}

impl Entry<'_> {
    pub fn hash(&self) -> &[u8] {
        &self.fields[HASH_OFFSET..]
    }

    /// Whether the user has told git not to look at the file.
    pub fn is_ignored(&self) -> bool {
        self.flags[0] & ASSUME_UNCHANGED != 0 || self.flags.get(2).is_some_and(|more| more & SKIP_WORKTREE != 0)
    }

    /// Whether git would find no change in a file with this content, last modified at this second and nanosecond.
    pub fn matches(&self, content: &[u8], modified: (i64, i64)) -> bool {
        // A filter, or a change of line endings, gives the stored file another hash.
        let stamp = [MODIFIED_OFFSET, MODIFIED_OFFSET + 4, SIZE_OFFSET].map(|offset| number(self.fields, offset));
        stamp == [modified.0 as u32, modified.1 as u32, content.len() as u32].map(Some)
            || git_blob_hash(content, self.hash().len() == SHA256_SIZE) == self.hash()
    }
}

/// `None` if it is no index.
pub fn for_each_entry(index: &[u8], uses_sha256: bool, mut visit: impl FnMut(&Entry)) -> Option<()> {
    let version = number(index.strip_prefix(b"DIRC")?, 0)?;
    let mut name = Vec::new();
    let mut start = HEADER_SIZE;
    for _ in 0..number(index, 8)? {
        let flags = start + HASH_OFFSET + if uses_sha256 { SHA256_SIZE } else { SHA1_SIZE };
        let flags_end = flags + if index.get(flags)? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let mut at = flags_end;
        // Version 4 gives each name as a change to the end of the one before.
        let dropped = if version == 4 { variable_number(index, &mut at)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let end = at + index.get(at..)?.iter().position(|&byte| byte == 0)?;
        name.extend(&index[at..end]);
        let path = Path::new(OsStr::from_bytes(&name));
        visit(&Entry { path, fields: &index[start..flags], flags: &index[flags..flags_end] });
        start = if version == 4 { end + 1 } else { start + (end + 1 - start).next_multiple_of(8) };
    }
    Some(())
}

fn number(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn variable_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
