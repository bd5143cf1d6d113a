//! A change that is about to be made, and how much of what it destroys has been kept.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::util::hex_path;

/// As the broker announces it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Something is made or removed there.
    Name(#[serde(with = "hex_path")] PathBuf),
    Rename {
        #[serde(with = "hex_path")]
        from: PathBuf,
        #[serde(with = "hex_path")]
        to: PathBuf,
        exchanges: bool,
    },
    /// Its mode or times change, or it gains another name.
    Attributes(#[serde(with = "hex_path")] PathBuf),
    /// These bytes are replaced, by a call that has ended when the recorder is next used.
    Write(#[serde(with = "hex_path")] PathBuf, Range<u64>),
    /// Until it is closed, the bytes from this offset may change at any time. It may not exist yet.
    Open(#[serde(with = "hex_path")] PathBuf, u64),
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
}
