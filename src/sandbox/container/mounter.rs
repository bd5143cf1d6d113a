//! No engine can add a mount to a running container, so the mounter runs in a second one.

use std::path::Path;

use bollard::models::{ContainerCreateBody, HostConfig};

use super::{PYTHON, bind};
use crate::sandbox::Mounter;

/// Where it sees the folder to share.
pub const SOURCE: &str = "/sandbook-share";
/// Below this it sees the host's other folders, at their own paths. `mounts.py` knows it too.
const HOST_ROOT: &str = "/sandbook-host";
/// For entering the sandbox's namespace and mounting, for mapping owners, and for an overlay to copy files.
const CAPABILITIES: [&str; 9] =
    ["SYS_ADMIN", "SYS_CHROOT", "SYS_PTRACE", "SETUID", "SETGID", "SETFCAP", "CHOWN", "DAC_OVERRIDE", "FOWNER"];

/// `plain` is a container with no network and nothing mounted.
pub fn body(plain: ContainerCreateBody, folder: &Path, git_folder: Option<&Path>) -> ContainerCreateBody {
    let mut mounts = vec![bind(folder, SOURCE.into(), true)];
    mounts.extend(git_folder.map(|folder| bind(folder, format!("{HOST_ROOT}{}", folder.display()), true)));
    let security = ["no-new-privileges", "apparmor=unconfined", "seccomp=unconfined", "label=disable"];
    let host_config = HostConfig {
        mounts: Some(mounts),
        // It sees the sandbox's processes, and they do not see it.
        pid_mode: Some("host".into()),
        cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
        security_opt: Some(security.map(str::to_owned).into()),
        ..plain.host_config.unwrap_or_default()
    };
    ContainerCreateBody {
        entrypoint: Some([PYTHON].into_iter().chain(Mounter::arguments()).map(str::to_owned).collect()),
        user: Some("0:0".into()),
        working_dir: Some("/".into()),
        host_config: Some(host_config),
        ..plain
    }
}
