use std::process::Command;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    // `include_dir!` embeds these folders, and cannot tell Cargo so itself.
    println!("cargo::rerun-if-changed=sandbox-image");
    println!("cargo::rerun-if-changed=themes");
    let folder = env::var("OUT_DIR").map_err(std::io::Error::other)?;
    fs::write(format!("{folder}/kernel.bytecode"), kernel_bytecode().unwrap_or_default())
}

/// It spares a first launch the compiling, if that has the same version of Python. The build needs no Python.
fn kernel_bytecode() -> Option<Vec<u8>> {
    let arguments = ["-I", "-S", "sandbox-image/precompile.py", "sandbox-image"];
    let output = Command::new("python3").args(arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}
