//! The programs on the user's `PATH`, with what they need of their installations and version managers.
//! Their caches and credentials are in the home folder, and the sandbox has a home of its own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::outside::Outside;
use super::text;
use crate::config::{Paths, variable};
use crate::grants::files::guards::follow;
use crate::kernel::ProjectView;
use crate::util::files;

/// These have many links, and all lead to the system's own folders.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

struct Manager {
    /// It names the manager's folder, since that is not in the sandbox's home.
    variable: &'static str,
    /// Below the home folder.
    usual_folder: &'static str,
    /// Without its credentials, downloads and logs.
    parts: &'static [&'static str],
}

const LIKE_RBENV: &[&str] = &["bin", "libexec", "plugins", "shims", "version", "versions", "pyenv.d", "rbenv.d"];
const MANAGERS: [Manager; 8] = [
    Manager { variable: "PYENV_ROOT", usual_folder: ".pyenv", parts: LIKE_RBENV },
    Manager { variable: "RBENV_ROOT", usual_folder: ".rbenv", parts: LIKE_RBENV },
    Manager { variable: "NODENV_ROOT", usual_folder: ".nodenv", parts: LIKE_RBENV },
    Manager { variable: "GOENV_ROOT", usual_folder: ".goenv", parts: LIKE_RBENV },
    Manager {
        variable: "ASDF_DATA_DIR",
        usual_folder: ".asdf",
        parts: &["bin", "installs", "lib", "plugins", "shims"],
    },
    Manager { variable: "MISE_DATA_DIR", usual_folder: ".local/share/mise", parts: &["installs", "plugins", "shims"] },
    Manager { variable: "VOLTA_HOME", usual_folder: ".volta", parts: &["bin", "tools", "layout.v4"] },
    Manager { variable: "UV_PYTHON_INSTALL_DIR", usual_folder: ".local/share/uv/python", parts: &["."] },
];
/// With these the user has chosen a version for this shell.
const VERSION_VARIABLES: [&str; 6] =
    ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "JAVA_HOME"];

/// Gives the part of the view that is about them.
pub fn find(paths: &Paths, outside: &mut Outside) -> ProjectView {
    let mut view = ProjectView::default();
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if folder.is_absolute() && !is_on_windows_drive(&folder) && folder.is_dir() {
            if !view.path.contains(&text(&folder)) && !SYSTEM_FOLDERS.iter().any(|own| folder == Path::new(own)) {
                show_folder(&folder, paths, outside);
            }
            view.path.push(text(&folder));
        }
    }
    for manager in MANAGERS {
        let folder = variable(manager.variable).map_or_else(|| paths.home.join(manager.usual_folder), PathBuf::from);
        if folder.is_dir() {
            for part in manager.parts {
                outside.add(&folder.join(part));
            }
            view.variables.insert(manager.variable.into(), text(&folder));
        }
    }
    view.variables.extend(VERSION_VARIABLES.into_iter().filter_map(|name| Some((name.into(), variable(name)?))));
    add_rustup(&mut view, paths, outside);
    add_chosen_versions(&mut view, paths);
    view
}

/// It writes to its folder whatever it is asked, so the sandbox has one of its own.
fn add_rustup(view: &mut ProjectView, paths: &Paths, outside: &mut Outside) {
    let folder = variable("RUSTUP_HOME").map_or_else(|| paths.home.join(".rustup"), PathBuf::from);
    if let Some(settings) = read(folder.join("settings.toml")) {
        outside.add(&folder.join("toolchains"));
        view.home_files.insert(".rustup/settings.toml".into(), settings);
        view.home_links.insert(".rustup/toolchains".into(), text(&folder.join("toolchains")));
    }
}

fn add_chosen_versions(view: &mut ProjectView, paths: &Paths) {
    view.home_files.extend(read(paths.home.join(".tool-versions")).map(|text| (".tool-versions".into(), text)));
    if !view.variables.contains_key("MISE_DATA_DIR") {
        return;
    }
    // The workspace's config would otherwise need a `mise trust` in each sandbox.
    view.variables.insert("MISE_TRUSTED_CONFIG_PATHS".into(), text(&paths.workspace));
    let config = read(paths.user_config.join("mise/config.toml")).and_then(|text| text.parse::<toml::Table>().ok());
    if let Some(mut config) = config {
        // Its other tables may hold secrets.
        config.retain(|key, _| key == "tools");
        view.home_files.insert(".config/mise/config.toml".into(), config.to_string());
    }
}

fn read(file: PathBuf) -> Option<String> {
    files::read_text(&file).ok().flatten()
}

/// WSL puts Windows' folders on `PATH`, and their programs run in no sandbox.
fn is_on_windows_drive(folder: &Path) -> bool {
    folder.strip_prefix("/mnt").ok().and_then(|rest| rest.iter().next()).is_some_and(|drive| drive.len() == 1)
}

fn show_folder(folder: &Path, paths: &Paths, outside: &mut Outside) {
    let Ok(real) = folder.canonicalize() else { return };
    // A cell may have made the links in there.
    let passes_workspace = |path: &Path| follow(path).0.iter().any(|step| step.starts_with(&paths.workspace));
    if passes_workspace(folder) {
        return;
    }
    outside.add_without_secrets(folder);
    show_installation(&real, outside);
    let entries = real.read_dir().into_iter().flatten().flatten();
    for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
        let Ok(program) = link.path().canonicalize() else { continue };
        let is_program =
            program.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
        if !is_program || program.starts_with(&real) || passes_workspace(&link.path()) {
            continue;
        }
        outside.add(&link.path());
        match program.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            Some(packages) => drop(outside.add(packages)),
            None => show_installation(&program.with_file_name(""), outside),
        }
    }
}

/// pipx and `uv tool` install each program into a virtual environment.
fn show_installation(folder: &Path, outside: &mut Outside) {
    if folder.ends_with("bin")
        && let Some(prefix) = folder.parent()
    {
        outside.add_installation(prefix);
        if prefix.join("pyvenv.cfg").exists() {
            outside.add_python_of(prefix);
        }
    }
}
