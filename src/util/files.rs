//! Private files that are written whole or not at all.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::text;

pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

pub fn open_private_log(path: &Path) -> Result<File> {
    open_for_appending(path, OpenOptions::new().create(true))
}

/// Fails if the file exists.
pub fn create_private_log(path: &Path) -> Result<File> {
    open_for_appending(path, OpenOptions::new().create_new(true))
}

fn open_for_appending(path: &Path, options: &mut OpenOptions) -> Result<File> {
    path.parent().map(create_private_dir).transpose()?;
    let file = options.append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// Blocks until no other process holds the lock. Dropping the file releases it.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_private_log(path)?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Replaces a file in one step. An existing file keeps its mode and the links to it; a new one is private.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.write_all(content)?;
        if let Ok(existing) = path.metadata() {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.as_file().sync_data()?;
        draft.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A file that a person wrote, without its byte order mark. `None` if there is no such file.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

const STORED_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    data: T,
}

/// Writes one of sandbook's own JSON files, with its format version.
pub fn store<T: Serialize>(path: &Path, data: &T) -> Result<()> {
    path.parent().map(create_private_dir).transpose()?;
    replace(path, &serde_json::to_vec(&Stored { version: STORED_VERSION, data })?)
}

/// Like [`store`], but without waiting for the disk. It survives a killed process, but not a loss of power.
pub fn store_unsynced<T: Serialize>(path: &Path, data: &T) -> Result<()> {
    let draft = path.with_extension("new");
    std::fs::write(&draft, serde_json::to_vec(&Stored { version: STORED_VERSION, data })?)?;
    Ok(std::fs::rename(draft, path)?)
}

/// Like [`store`], but over the existing file and so not in one step. It needs no free space, unless the file system
/// copies on write. False, with nothing written, if the data does not fit the blocks that the file has.
pub fn store_in_place<T: Serialize>(path: &Path, data: &T) -> Result<bool> {
    let mut content = serde_json::to_vec(&Stored { version: STORED_VERSION, data })?;
    let mut file = OpenOptions::new().write(true).open(path)?;
    let existing = file.metadata()?;
    if content.len() as u64 > existing.len().max(existing.blocks() * 512) {
        return Ok(false);
    }
    // Spaces cover the rest of the old content, so that one write is enough.
    content.resize(content.len().max(existing.len() as usize), b' ');
    file.write_all(&content)?;
    file.sync_data()?;
    Ok(true)
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || -> Result<Option<T>> {
        let Some(text) = read_text(path)? else { return Ok(None) };
        let stored: Stored<&serde_json::value::RawValue> = serde_json::from_str(&text)?;
        if stored.version > STORED_VERSION {
            bail!("it has format version {}, which needs a newer sandbook", stored.version);
        }
        Ok(Some(serde_json::from_str(stored.data.get())?))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Whether [`load`] failed on the file's content, as opposed to its permissions or its version.
pub fn is_damage(error: &anyhow::Error) -> bool {
    let is_not_text = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
    error.is::<serde_json::Error>() || error.downcast_ref().is_some_and(is_not_text)
}

const SET_ASIDE: &str = "damaged";

/// Gives a damaged file a name beside its own that no other has, so that nothing writes over it.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let aside = unused_name(path, SET_ASIDE);
    std::fs::rename(path, &aside).with_context(|| format!("cannot move the damaged {}", path.display()))?;
    Ok(aside)
}

/// For a file that is about to be written again: a damaged one counts as missing.
pub fn load_or_set_aside<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match load(path) {
        Err(error) if is_damage(&error) => {
            let aside = set_aside(path)?;
            tracing::warn!("{error:#}. It is kept as {}", aside.display());
            Ok(None)
        }
        loaded => loaded,
    }
}

/// `path` with `extension` added, and a number if that is taken.
pub fn unused_name(path: &Path, extension: &str) -> PathBuf {
    path.with_added_extension(text::first_free(extension, '-', |ending| !path.with_added_extension(ending).exists()))
}

pub fn stored_in(folder: &Path) -> Vec<PathBuf> {
    listing(folder, |extension| extension == "json")
}

pub fn set_aside_in(folder: &Path) -> Vec<PathBuf> {
    listing(folder, |extension| extension.starts_with(SET_ASIDE))
}

fn listing(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        entries(folder).filter(|path| is_wanted(&path.extension().unwrap_or_default().to_string_lossy())).collect();
    paths.sort();
    paths
}

/// A file name that stands for any bytes.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// The [`digest`] of a file's content. `None` if it cannot be read.
pub fn digest_of_file(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(digest)
}

pub fn new_secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).context("the system gave no random numbers")?;
    Ok(hex::encode(bytes))
}

pub fn unix_milliseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

/// The paths directly in a folder, as far as it can be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The inode, the size and the time of the last change.
pub type Stamp = (u64, u64, i64, i64);

/// It differs after any change to the file.
pub fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// The name under which git stores a file with this content.
pub fn git_blob_hash(content: &[u8], uses_sha256: bool) -> Vec<u8> {
    let mut blob = ring::digest::Context::new(if uses_sha256 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    blob.update(format!("blob {}\0", content.len()).as_bytes());
    blob.update(content);
    blob.finish().as_ref().into()
}
