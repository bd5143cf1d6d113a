//! A change that is about to be made, and how much of what it destroys has been kept.

use std::ops::Range;
use std::path::{Path, PathBuf};

pub enum Change {
    /// Something is made or removed there.
    Name(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        exchanges: bool,
    },
    /// Its mode or times change, or it gains another name.
    Attributes(PathBuf),
    /// These bytes are replaced, by a call that has ended when the recorder is next used.
    Write(PathBuf, Range<u64>),
    /// Until it is closed, the bytes from this offset may change at any time. It may not exist yet.
    Open(PathBuf, u64),
}

impl Change {
    /// The path that loses what it holds.
    pub fn path(&self) -> &Path {
        match self {
            Self::Name(path) | Self::Attributes(path) | Self::Write(path, _) | Self::Open(path, _) => path,
            Self::Rename { to, .. } => to,
        }
    }
}

#[derive(PartialEq)]
pub enum Saved {
    Enough,
    /// Further writes to the file need not be announced.
    WholeFile,
    /// Somebody else has changed the path since it was last recorded, so the change needs a new record.
    Nothing,
}
