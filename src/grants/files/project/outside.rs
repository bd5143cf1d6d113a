//! Gathers the paths outside the workspace that a sandbox is to see.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::clients::discovery::DeniedPaths;
use crate::clients::discovery::document::read_regular;
use crate::config::Paths;
use crate::grants::files::guards::{Guard, Guards, follow, resolved};
use crate::sandbox::{HostPaths, Mask, Masks};
use crate::util::files::entries;
use crate::util::hex_path::HexPath;

/// The built-in sandboxes have these already.
const SYSTEM: [&str; 2] = ["/usr", "/nix/store"];
/// An installation may share its folder with credentials, as `~/.cargo` does, so only these parts are shown.
const PARTS_OF_AN_INSTALLATION: [&str; 6] = ["bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// Where a folder has the first of these, it needs the others too.
const FURTHER_PARTS: [(&str, &[&str]); 4] = [
    ("pkg/tool", &["pkg", "src", "go.env", "VERSION"]),
    ("bin/java", &["conf", "release"]),
    ("Cellar", &["Cellar", "opt", "share"]),
    ("conda-meta", &["share", "ssl"]),
];
/// Of a folder of programs, this many entries are looked at for secrets. Folders that are left then are hidden.
const MAX_ENTRIES: usize = 5000;

pub struct Outside {
    paths: Paths,
    found: HostPaths,
}

impl Outside {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), found: HostPaths::default() }
    }

    pub fn take(&mut self) -> HostPaths {
        let mut found = std::mem::take(&mut self.found);
        // A tree would cover the masks of one that it holds.
        let mut trees: Vec<(PathBuf, Masks)> = Vec::new();
        for (path, masks) in std::mem::take(&mut found.trees) {
            match trees.last_mut().and_then(|(above, all)| Some((path.strip_prefix(above).ok()?, all))) {
                Some((inside, all)) => all.extend(masks.into_iter().map(|(file, mask)| (inside.join(file), mask))),
                None => trees.push((path, masks)),
            }
        }
        found.trees.extend(trees);
        found
    }

    /// Shows what a path leads to, with these masks, whatever it holds.
    pub fn add_exactly(&mut self, path: &Path, masks: Masks) {
        let real = self.add_links(path);
        self.found.trees.entry(real).or_default().extend(masks);
    }

    /// Shows what a path leads to, unless that holds more than programs. Returns it if it is new.
    pub fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let Paths { home, workspace, user_config, state } = &self.paths;
        let wider = [home, workspace, user_config, state, &std::env::temp_dir(), &home.join(".local/share")];
        if wider.into_iter().any(|folder| resolved(folder).starts_with(&real)) {
            return None;
        }
        self.add_links(path);
        let is_there = real.starts_with(&self.paths.workspace) || SYSTEM.iter().any(|folder| real.starts_with(folder));
        if is_there || self.found.trees.contains_key(&real) {
            return None;
        }
        self.found.trees.insert(real.clone(), Masks::new());
        Some(real)
    }

    /// Like [`Self::add`], for a folder in which people also keep files of their own.
    pub fn add_without_secrets(&mut self, path: &Path) {
        if let Some(real) = self.add(path) {
            self.found.trees.insert(real.clone(), secrets_in(&real));
        }
    }

    /// The folder above a `bin`. Of the home folder or of another project, nothing more is shown.
    pub fn add_installation(&mut self, prefix: &Path) {
        self.add_without_secrets(&prefix.join("bin"));
        if resolved(prefix) == resolved(&self.paths.home) || prefix.join(".git").exists() {
            return;
        }
        let further = FURTHER_PARTS.iter().filter(|(mark, _)| prefix.join(mark).exists()).flat_map(|(_, parts)| *parts);
        for part in PARTS_OF_AN_INSTALLATION.iter().chain(further) {
            self.add(&prefix.join(part));
        }
    }

    /// The Python that a virtual environment was made from. The environment may say anything, so it must be a Python.
    pub fn add_python_of(&mut self, environment: &Path) {
        let Some(python) = self.python_of(environment) else { return };
        let real = resolved(&python);
        let Some(prefix) = real.ancestors().nth(2) else { return };
        if entries(&prefix.join("lib")).any(|library| library.join("os.py").is_file()) {
            self.add_links(&python);
            self.add_installation(prefix);
        }
    }

    /// The first path outside an environment that its `python` leads to.
    pub fn python_of(&self, environment: &Path) -> Option<PathBuf> {
        let link_target = |path: &PathBuf| Some(path.with_file_name("").join(path.read_link().ok()?));
        let mut chain = std::iter::successors(Some(environment.join("bin/python")), link_target).take(8);
        chain.find(|path| !path.starts_with(environment)).or_else(|| {
            let description = read_regular(&environment.join("pyvenv.cfg")).ok()??;
            let home =
                description.lines().find_map(|line| line.strip_prefix("home")?.trim_start().strip_prefix('='))?;
            Some(Path::new(home.trim()).join("python3"))
        })
    }

    /// So that an environment's scripts run in a container whose Python is elsewhere.
    pub fn link_to_own_python(&mut self, python: PathBuf) {
        self.found.links.push((HexPath(python), None));
    }

    pub fn add_link(&mut self, path: &Path, target: &Path) {
        let link = (HexPath(path.to_owned()), Some(HexPath(target.to_owned())));
        if !self.found.links.contains(&link) {
            self.found.links.push(link);
        }
    }

    pub fn add_workspace_name(&mut self, name: &Path) {
        let workspace = self.paths.workspace.clone();
        if *name != workspace && name.canonicalize().is_ok_and(|real| real == workspace) {
            self.add_link(name, &workspace);
        }
    }

    /// A client's rule may deny a tree, or an entry at its top.
    pub fn hide_denied(&mut self, denied: &DeniedPaths) {
        if denied.patterns().iter().all(Vec::is_empty) {
            return;
        }
        self.found.trees.retain(|tree, _| denied.read_denial(tree, tree.is_dir()).is_none());
        for (tree, masks) in &mut self.found.trees {
            let denied = entries(tree).filter(|path| denied.read_denial(path, path.is_dir()).is_some());
            masks.extend(denied.filter_map(|path| Some((path.file_name()?.into(), Mask::Hidden))));
        }
    }

    /// Returns where the path ends.
    fn add_links(&mut self, path: &Path) -> PathBuf {
        let (passed, end) = follow(path);
        for link in passed {
            if let Ok(target) = link.read_link()
                && !link.starts_with(&self.paths.workspace)
            {
                self.add_link(&link, &target);
            }
        }
        end
    }
}

fn secrets_in(folder: &Path) -> Masks {
    let mut masks = Masks::new();
    let Ok(root) = Dir::open_ambient_dir(folder, cap_std::ambient_authority()) else { return masks };
    let guards = Guards::new(folder);
    let mut waiting = vec![PathBuf::new()];
    let mut count = 0;
    while count < MAX_ENTRIES
        && let Some(inner) = waiting.pop()
    {
        for entry in root.read_dir(Path::new(".").join(&inner)).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let path = inner.join(entry.file_name());
            count += 1;
            let guard = guards.guard_of(&root, &path, kind);
            if guard > Some(Guard::ReadOnly) || (guard.is_some() && kind.is_dir()) {
                masks.insert(path, Mask::Hidden);
            } else if kind.is_dir() {
                waiting.push(path);
            }
        }
    }
    masks.extend(waiting.into_iter().map(|folder| (folder, Mask::Hidden)));
    masks
}
