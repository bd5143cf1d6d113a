//! What is different on a Mac, brought about on Linux.

use std::os::unix::process::CommandExt;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

#[test]
fn without_inotify_changes_are_named_and_no_config_is_made() {
    let world = World::new();
    let (refused, processor) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
    let calls = [(libc::SYS_inotify_init1, Vec::new())].into();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refused, processor).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    let mut command = world.sandbook(&["--headless", "--files", "write"]);
    // SAFETY: it only makes system calls.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
    };
    let cell = "import os\nos.system('echo planted > .mcp.json; touch a.txt')";
    Agent::start(&mut command).ok(cell).has("Files added: a.txt.");
    assert!(!world.path("work/.mcp.json").exists());
}

#[test]
fn a_folder_that_the_engine_cannot_see_is_refused_with_the_remedy() {
    if !nix::unistd::geteuid().is_root() {
        return skip("root, to mount").unwrap_or_default();
    }
    for world in [Sandbox::Docker, Sandbox::Podman].into_iter().filter_map(World::on) {
        // A mount in a namespace of its own is as far from the engine as a Mac's folders are from its machine.
        let unseen = "mount -t tmpfs x . && cd $PWD && mkdir own && cd own && touch a.txt && touch -d 2020-01-01 .";
        for flags in ["--mount $PWD:/data", "--files read"] {
            let script = format!("{unseen} && exec \"$0\" {flags} run -c 1");
            let mut command = world.program("unshare");
            command.args(["--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_sandbook")]);
            command.exits(1).has("add the folder to those that the machine shares");
        }
    }
}

/// As in the service's image, or in a dev container with the engine's socket.
#[test]
fn cells_run_when_the_engine_sees_nothing_of_sandbooks_own_container() {
    if !nix::unistd::geteuid().is_root() {
        return skip("root, to mount").unwrap_or_default();
    }
    for world in [Sandbox::Docker, Sandbox::Podman].into_iter().filter_map(World::on) {
        let script =
            r#"mount -t tmpfs x $HOME && "$0" run -c "print('sandbook/packages' in open('/proc/mounts').read())""#;
        let mut command = world.program("unshare");
        command.args(["--pid", "--fork", "--mount-proc", "sh", "-c", script, env!("CARGO_BIN_EXE_sandbook")]);
        assert_eq!(command.exits(0), "False\n");
    }
}

/// The workspace as a virtual machine gets it from a Mac: through FUSE, with every spelling leading to one file.
struct FoldingCase<'a>(&'a World);

impl<'a> FoldingCase<'a> {
    fn mount(world: &'a World) -> Option<Self> {
        if !nix::unistd::geteuid().is_root() || !std::path::Path::new("/dev/fuse").exists() {
            return skip("root and /dev/fuse");
        }
        let flags = ["--vfs-case-insensitive", "--allow-other", "--dir-cache-time=0", "--daemon", "--quiet"];
        let mut command = world.program(installed("rclone")?);
        command.arg("mount").args(["mac", "work"].map(|folder| world.path(folder))).args(flags);
        assert!(command.current_dir("/").status().unwrap().success());
        Some(Self(world))
    }
}

impl Drop for FoldingCase<'_> {
    fn drop(&mut self) {
        let _ = nix::mount::umount2(&self.0.path("work"), nix::mount::MntFlags::MNT_DETACH);
    }
}

on_each_sandbox_with_namespaces!(no_other_spelling_leads_to_a_secret);

fn no_other_spelling_leads_to_a_secret(world: &World) {
    world.write("mac/a.txt", "plain");
    world.write("mac/.ssh/config", "kept-from-cells");
    let Some(_mount) = FoldingCase::mount(world) else { return };
    let cell = "import os\nos.system('cat A.TXT .SSH/config .ssh/config .ENV')";
    let run = || world.sandbook(&["--files", "read", "run", "-c", cell]);
    run().exits(0).has("plain").lacks("kept-from-cells");
    world.write("mac/.env", "kept-from-cells");
    run().exits(1).has("ignores case, so '.env' cannot be guarded").lacks("kept-from-cells");
}

#[test]
fn names_that_differ_in_case_are_no_fault_where_they_are_two_files() {
    let world = World::new();
    for name in ["work/.env", "work/.ENV"] {
        world.write(name, "kept-from-cells");
    }
    let cell = "import os\nos.system('cat .env .ENV')";
    world
        .sandbook(&["--files", "read", "run", "-c", cell])
        .exits(0)
        .has("blanked: .ENV, .env")
        .lacks("kept-from-cells");
}
