//! A module that a cell could not import may be a file of the workspace. A package of that name would be a stranger's.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;

use super::Files;
use crate::kernel::{FileError, FileErrorKind};
use crate::undo::name;
use crate::util::files;

const MAX_ENTRIES: usize = 20_000;
/// The files in a package, or in an environment, are not imported by their own names.
const MARKS_OF_OTHER_FOLDERS: [&str; 3] = ["__init__.py", "pyvenv.cfg", "conda-meta"];

impl Files {
    /// `None` if the workspace has no such module.
    pub async fn hint_for_module(&self, module: String) -> Option<String> {
        let workspace = self.settings.paths.workspace.clone();
        let most_entries = if self.settings.paths.is_no_project() { 0 } else { MAX_ENTRIES };
        let path = spawn_blocking(move || find_module(&workspace, &module, most_entries)).await.ok()??;
        let when_closed = self.hint(FileError { kind: FileErrorKind::Missing, paths: vec![path.clone()] }).await;
        when_closed.or_else(|| Some(format!("The workspace has {}. Add its folder to sys.path.", name(&path))))
    }
}

/// The nearest to the top, by its path from there. Only the top is searched if `most_entries` is 0.
fn find_module(workspace: &Path, module: &str, most_entries: usize) -> Option<PathBuf> {
    let file_name = format!("{module}.py");
    let mut folders = VecDeque::from([workspace.to_owned()]);
    let mut seen = 0;
    while seen <= most_entries {
        for entry in folders.pop_front()?.read_dir().into_iter().flatten().flatten() {
            seen += 1;
            let path = entry.path();
            let entry_name = entry.file_name();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if entry_name == *file_name || (entry_name == module && has_python_files(&path)) {
                return path.strip_prefix(workspace).ok().map(Path::to_owned);
            }
            let is_hidden = entry_name.as_encoded_bytes().starts_with(b".") || entry_name == "node_modules";
            if is_folder && !is_hidden && !MARKS_OF_OTHER_FOLDERS.iter().any(|mark| path.join(mark).exists()) {
                folders.push_back(path);
            }
        }
    }
    None
}

fn has_python_files(folder: &Path) -> bool {
    files::entries(folder).any(|path| path.extension() == Some("py".as_ref()))
}
