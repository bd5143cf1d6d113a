//! The guards of the files grant, for the tools that copy files between the host and a sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cap_std::fs::{Dir, FileType};

use super::file_index::{FileIndex, is_repository};
use super::guards::{Blanking, Guard, Guards, blank_file, resolved};
use crate::config::Settings;
use crate::sandbox::Mask;

pub enum Treatment {
    Open,
    /// It may be read, but never written or created.
    ReadOnly,
    /// These bytes may be read in its place. It is never written.
    Blanked(Vec<u8>),
    Hidden,
}

pub struct PathGuards {
    workspace: PathBuf,
    file_index: FileIndex,
    /// For paths outside the workspace, where only names count.
    top: Dir,
}

impl PathGuards {
    /// It blocks, and walks the workspace.
    pub fn read(settings: &Settings) -> Result<Self> {
        Ok(Self {
            workspace: settings.paths.workspace.clone(),
            file_index: FileIndex::new(settings, settings.sandbox.python.iter().cloned().collect(), None)?,
            top: Dir::open_ambient_dir("/", cap_std::ambient_authority())?,
        })
    }

    /// For an absolute path, which need not exist. It blocks.
    pub fn treatment(&self, host_path: &Path) -> Treatment {
        let real = resolved(host_path);
        let denied = self.file_index.denied();
        if [host_path, &real].iter().any(|path| denied.read_denial(path, real.is_dir()).is_some()) {
            return Treatment::Hidden;
        }
        let treatment = match real.strip_prefix(&self.workspace) {
            Ok(path) => match self.file_index.masks().over(path) {
                Some(Mask::Hidden) => Treatment::Hidden,
                Some(Mask::Substitute { content, .. }) => Treatment::Blanked(content.clone().into()),
                None if self.file_index.guards().is_read_only(path) => Treatment::ReadOnly,
                None => Treatment::Open,
            },
            Err(_) => self.by_name(real.strip_prefix("/").unwrap_or(&real)),
        };
        match treatment {
            Treatment::Open if real.ancestors().any(would_make_repository) => Treatment::ReadOnly,
            Treatment::Open if denied.write_denial(&real, real.is_dir()).is_some() => Treatment::ReadOnly,
            _ => treatment,
        }
    }

    fn by_name(&self, path: &Path) -> Treatment {
        let guards = Guards::new(Path::new("/"));
        let guard_of = |path: &Path| {
            let kind = self.top.symlink_metadata(path).map_or(FileType::unknown(), |found| found.file_type());
            guards.guard_of(&self.top, path, kind)
        };
        let blanking = match path.ancestors().filter_map(guard_of).max() {
            Some(Guard::Hidden) => return Treatment::Hidden,
            _ if !self.top.is_file(path) => None,
            Some(Guard::Blanked(format)) => Some(blank_file(&self.top, path, format)),
            _ if is_git_config(path) => Some(blank_file(&self.top, path, crate::util::secrets::Format::Lines)),
            _ => None,
        };
        match blanking {
            Some(Blanking::Impossible) => Treatment::Hidden,
            Some(Blanking::Blanked(content)) => Treatment::Blanked(content.into()),
            _ if guards.is_read_only(path) => Treatment::ReadOnly,
            _ => Treatment::Open,
        }
    }
}

fn is_git_config(path: &Path) -> bool {
    path.iter().any(|name| name == ".git") && path.file_stem().is_some_and(|stem| stem == "config")
}

/// Whether making this entry could be the last step to a bare repository, whose `config` git would obey.
fn would_make_repository(path: &Path) -> bool {
    let folder = path.with_file_name("");
    let is_part = ["commondir", "objects", "refs"].iter().any(|name| path.ends_with(name));
    !path.exists() && ((path.ends_with("HEAD") && is_repository(&folder)) || (is_part && folder.join("HEAD").exists()))
}
