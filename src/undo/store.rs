//! A workspace's records, each in a numbered folder, and the limit on their size.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::record::CellName;
use super::tree::RawPath;
use crate::config::Settings;
use crate::util::secrets::Fingerprints;
use crate::util::{files, text};

const HEADER: &str = "header.json";
/// About what a record's folder, header and log take on a disk.
const RECORD_OVERHEAD: u64 = 16 << 10;

pub type RecordId = u64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub cell: CellName,
    /// Its place among the records.
    pub order: u64,
    /// Whether it takes the cell's changes back, as opposed to making them.
    pub is_undo: bool,
    /// A forced undo or redo has had a part in it, so it may hold what somebody else wrote.
    pub is_forced: bool,
    /// While an undo or a redo is writing it.
    pub under_way: Option<UnderWay>,
    /// The paths that an undo of it has kept.
    pub remaining: Option<Vec<RawPath>>,
    /// Of the values that its session was granted, which no diff may show.
    #[serde(default)]
    pub fingerprints: Fingerprints,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UnderWay {
    pub source: RecordId,
    /// The source is itself an undo or a redo, which was cut short.
    pub cancels: bool,
    /// The paths that were left as they are. It is set when all the others have been restored.
    pub kept: Option<Vec<RawPath>>,
}

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    workspace: PathBuf,
    limit: u64,
}

/// Holds the store's lock. `used` may be too high, and is counted afresh before anything is dropped.
struct Counters {
    file: File,
    next: u64,
    used: u64,
}

impl Counters {
    fn save(&self) -> io::Result<()> {
        self.file.write_all_at(format!("{:020} {:020}\n", self.next, self.used).as_bytes(), 0)
    }
}

impl Store {
    pub fn of(settings: &Settings) -> Self {
        let paths = settings.paths.with_trusted_state();
        Self { folder: paths.workspace_state().join("undo"), workspace: paths.workspace, limit: settings.undo_size }
    }

    pub(super) fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub(super) fn limit(&self) -> u64 {
        self.limit
    }

    pub(super) fn folder_of(&self, id: RecordId) -> PathBuf {
        self.folder.join(id.to_string())
    }

    /// Only one process at a time undoes, redoes or compares. `None` if nothing was ever recorded.
    pub(super) fn lock_history(&self) -> Result<Option<File>> {
        if self.folder.exists() { files::lock(&self.folder.join("history.lock")).map(Some) } else { Ok(None) }
    }

    fn counters(&self) -> Result<Counters> {
        files::create_private_dir(&self.folder)?;
        let path = self.folder.join("counters");
        let mut file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        file.lock()?;
        let mut line = Vec::new();
        file.read_to_end(&mut line)?;
        let numbers: Vec<u64> = String::from_utf8_lossy(&line).split_whitespace().flat_map(str::parse).collect();
        if let [next, used] = numbers[..] {
            return Ok(Counters { file, next, used });
        }
        let last = self.headers()?.last().map_or(0, |(_, header)| header.order);
        Ok(Counters { file, next: last + 1, used: self.ids().map(|id| self.size_of(id)).sum() })
    }

    /// A number above those of all records, for a folder or for an order.
    pub(super) fn next_number(&self) -> Result<u64> {
        let mut counters = self.counters()?;
        while self.folder_of(counters.next).exists() {
            counters.next += 1;
        }
        counters.next += 1;
        counters.save()?;
        Ok(counters.next - 1)
    }

    fn ids(&self) -> impl Iterator<Item = RecordId> {
        files::entries(&self.folder).filter_map(|path| path.file_name()?.to_str()?.parse().ok())
    }

    fn size_of(&self, id: RecordId) -> u64 {
        let found = files::entries(&self.folder_of(id)).flat_map(|path| path.symlink_metadata());
        found.map(|found| found.len()).sum::<u64>() + self.overhead()
    }

    pub(super) fn overhead(&self) -> u64 {
        RECORD_OVERHEAD.min(self.limit / 256)
    }

    pub(super) fn header(&self, id: RecordId) -> Result<Option<Header>> {
        files::load(&self.folder_of(id).join(HEADER))
    }

    pub(super) fn set_header(&self, id: RecordId, header: &Header) -> Result<()> {
        files::store_unsynced(&self.folder_of(id).join(HEADER), header)
    }

    /// Oldest first.
    pub(super) fn headers(&self) -> Result<Vec<(RecordId, Header)>> {
        let mut headers = Vec::new();
        for id in self.ids() {
            match self.header(id) {
                Ok(header) => headers.extend(header.map(|header| (id, header))),
                // After a loss of power. The record is of no use, and goes when room is needed.
                Err(error) if files::is_damage(&error) => tracing::warn!("{error:#}"),
                Err(error) => return Err(error),
            }
        }
        headers.sort_by_key(|(_, header)| header.order);
        Ok(headers)
    }

    /// Without its header, a record that was only partly removed is no longer found.
    pub(super) fn remove(&self, id: RecordId) {
        let _ = fs::remove_file(self.folder_of(id).join(HEADER));
        let _ = fs::remove_dir_all(self.folder_of(id));
    }

    /// For a session that the user removes.
    pub fn remove_session(&self, session: &str) -> Result<()> {
        let _lock = self.lock_history()?;
        for (id, _) in self.headers()?.iter().filter(|(_, header)| header.cell.session == session) {
            self.remove(*id);
        }
        Ok(())
    }

    /// Counts bytes as used by a record. To make room, it drops the oldest cells other than that record's, unless that
    /// would not do. An undo may go past the limit.
    pub(super) fn reserve(&self, bytes: u64, header: &Header) -> Result<()> {
        let mut counters = self.counters()?;
        if header.under_way.is_none() && counters.used.saturating_add(bytes) > self.limit {
            counters.used = self.make_room(bytes, &header.cell)?;
        }
        counters.used += bytes;
        Ok(counters.save()?)
    }

    /// Gives the bytes that are used afterwards.
    fn make_room(&self, bytes: u64, cell: &CellName) -> Result<u64> {
        let headers: HashMap<_, _> = self.headers()?.into_iter().collect();
        let mut by_cell: HashMap<_, Vec<_>> = HashMap::new();
        for id in self.ids() {
            by_cell.entry(headers.get(&id).map(|header| &header.cell)).or_default().push(id);
        }
        let is_in_use =
            |&id: &RecordId| File::open(self.folder_of(id).join("log")).is_ok_and(|log| log.try_lock().is_err());
        let mut used = 0;
        let mut droppable = Vec::new();
        for (owner, ids) in by_cell {
            let size: u64 = ids.iter().map(|&id| self.size_of(id)).sum();
            used += size;
            if owner != Some(cell) && !ids.iter().any(is_in_use) {
                let newest = ids.iter().filter_map(|id| headers.get(id)).map(|header| header.order).max();
                droppable.push((newest, size, ids));
            }
        }
        let needed = (used - droppable.iter().map(|(_, size, _)| size).sum::<u64>()).saturating_add(bytes);
        if needed > self.limit {
            bail!(
                "undo would have to keep {}, and may keep {}. The user can raise that with --undo-size",
                text::size(needed),
                text::size(self.limit)
            );
        }
        droppable.sort();
        for (_, size, ids) in droppable {
            if used + bytes <= self.limit {
                break;
            }
            ids.into_iter().for_each(|id| self.remove(id));
            used -= size;
        }
        Ok(used)
    }
}
