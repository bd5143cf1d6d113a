//! Where container engines listen.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::{SandboxKind, variable};
use crate::util::files;

/// An engine that the user chose is the only one tried, so that cells never land on another.
pub fn to_try(kind: SandboxKind) -> Result<Vec<String>> {
    let home = std::env::home_dir().unwrap_or_default();
    if kind == SandboxKind::Podman {
        let chosen: Vec<_> = ["CONTAINER_HOST", "DOCKER_HOST"].into_iter().filter_map(variable).collect();
        return Ok(if chosen.is_empty() { existing(podman_sockets(&home)) } else { chosen });
    }
    let in_context = || of_context(&folder("DOCKER_CONFIG", home.join(".docker")), variable("DOCKER_CONTEXT"));
    if let Some(address) = variable("DOCKER_HOST").map_or_else(in_context, |host| Ok(Some(host)))? {
        return Ok(vec![address]);
    }
    let mut sockets = vec!["/var/run/docker.sock".into(), runtime_folder().join("docker.sock")];
    let moved_colimas = [
        variable("COLIMA_HOME").map(PathBuf::from),
        variable("XDG_CONFIG_HOME").map(|at| Path::new(&at).join("colima")),
    ];
    sockets.extend(moved_colimas.into_iter().flatten().map(|colima| colima.join("default/docker.sock")));
    sockets.extend(of_desktops(&home));
    if kind != SandboxKind::Docker {
        sockets.extend(podman_sockets(&home));
    }
    Ok(existing(sockets))
}

/// Each once: desktops link the usual places to their own socket, and one that hangs costs a time-out.
fn existing(sockets: Vec<PathBuf>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let distinct = sockets.into_iter().filter(|socket| socket.canonicalize().is_ok_and(|real| seen.insert(real)));
    distinct.map(|socket| format!("unix://{}", socket.display())).collect()
}

fn folder(name: &str, usual: PathBuf) -> PathBuf {
    variable(name).map_or(usual, PathBuf::from)
}

fn runtime_folder() -> PathBuf {
    folder("XDG_RUNTIME_DIR", format!("/run/user/{}", nix::unistd::getuid()).into())
}

/// Docker Desktop on macOS and on Linux, OrbStack, Colima's two homes, and Rancher Desktop.
fn of_desktops(home: &Path) -> [PathBuf; 6] {
    [".docker/run", ".docker/desktop", ".orbstack/run", ".colima/default", ".config/colima/default", ".rd"]
        .map(|folder| home.join(folder).join("docker.sock"))
}

fn podman_sockets(home: &Path) -> Vec<PathBuf> {
    if cfg!(target_os = "macos") {
        // Even without `TMPDIR`, which clients strip, this is the user's own folder there.
        return of_podman_machines(&folder("XDG_DATA_HOME", home.join(".local/share")), &std::env::temp_dir());
    }
    vec![runtime_folder().join("podman/podman.sock"), "/run/podman/podman.sock".into()]
}

/// `podman` itself is not asked, since an app from the Dock has no `PATH` that leads to it.
fn of_podman_machines(data: &Path, temporary: &Path) -> Vec<PathBuf> {
    let mut sockets: Vec<_> = files::entries(&temporary.join("podman")).collect();
    sockets.retain(|socket| socket.to_string_lossy().ends_with("-api.sock"));
    sockets.sort();
    // A link to the socket of the machine that has claimed it.
    sockets.insert(0, data.join("containers/podman/machine/podman.sock"));
    sockets
}

/// The address of the context that is `named`, or that `docker context use` selected.
fn of_context(config: &Path, named: Option<String>) -> Result<Option<String>> {
    let field = |file: PathBuf, pointer: &str| {
        let json: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
        json.pointer(pointer)?.as_str().map(str::to_owned)
    };
    let name = named.or_else(|| field(config.join("config.json"), "/currentContext"));
    let Some(name) = name.filter(|name| !["", "default"].contains(&name.as_str())) else { return Ok(None) };
    let meta = config.join("contexts/meta").join(hex::encode(Sha256::digest(&name))).join("meta.json");
    let address = field(meta, "/Endpoints/docker/Host");
    address.map(Some).with_context(|| format!("the Docker context {name:?} does not exist. See `docker context ls`."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: PathBuf, content: &str) -> PathBuf {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn address(socket: &Path) -> String {
        format!("unix://{}", socket.display())
    }

    #[test]
    fn each_desktops_socket_is_found() {
        for folder in [".docker/run", ".orbstack/run", ".colima/default", ".config/colima/default"] {
            let home = tempfile::tempdir().unwrap();
            let socket = write(home.path().join(folder).join("docker.sock"), "");
            assert_eq!(existing(of_desktops(home.path()).into()), [address(&socket)]);
        }
    }

    #[test]
    fn the_podman_machine_that_has_the_link_comes_first_and_once() {
        let root = tempfile::tempdir().unwrap();
        let data = root.path().join("data");
        let temporary = root.path().join("T");
        let [other, linked, _] =
            ["a-api.sock", "b-api.sock", "b-gvproxy.sock"].map(|name| write(temporary.join("podman").join(name), ""));
        assert_eq!(existing(of_podman_machines(&data, &temporary)), [address(&other), address(&linked)]);
        let link = data.join("containers/podman/machine/podman.sock");
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(linked, &link).unwrap();
        assert_eq!(existing(of_podman_machines(&data, &temporary)), [address(&link), address(&other)]);
    }

    #[test]
    fn a_context_leads_to_its_address_or_to_an_error() {
        let config = tempfile::tempdir().unwrap();
        let config = config.path();
        assert_eq!(of_context(config, None).unwrap(), None);
        let folder = "contexts/meta/fe9c6bd7a66301f49ca9b6a70b217107cd1284598bfc254700c989b916da791e";
        write(config.join(folder).join("meta.json"), r#"{"Endpoints": {"docker": {"Host": "unix:///d.sock"}}}"#);
        write(config.join("config.json"), r#"{"currentContext": "desktop-linux"}"#);
        assert_eq!(of_context(config, None).unwrap().unwrap(), "unix:///d.sock");
        assert_eq!(of_context(config, Some("default".into())).unwrap(), None);
        assert!(of_context(config, Some("colima".into())).unwrap_err().to_string().contains("\"colima\""));
    }
}
