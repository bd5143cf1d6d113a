//! The kernel's modules as `boot.py` reads them: a block of sources, and a block of bytecode that may be empty.
//!
//! Every session trusts the stored bytecode, so it is made on the host and never by a sandbox.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use include_dir::{Dir, include_dir};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::sandbox::HostPython;
use crate::util::files;

static PACKAGE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sandbox-image/sandbook_kernel");
const PRECOMPILE: &str = include_str!("../../sandbox-image/precompile.py");
/// For the Python that the build found, if any. `boot.py` ignores it if it is for another version.
const BUILT_IN_BYTECODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernel.bytecode"));
const COMPILE_TIMEOUT: Duration = Duration::from_secs(5);
const FORMAT: &str = "bytecode-1";

/// Sessions that start together need one compiler.
static COMPILING: Mutex<()> = Mutex::const_new(());

pub struct Code {
    sources: Bytes,
    python: Option<HostPython>,
    bytecode: Option<Bytes>,
}

impl Code {
    /// Waits on the disk.
    pub fn load(python: Option<HostPython>) -> Self {
        let sources = sources();
        let bytecode = python.as_ref().and_then(|python| stored(python, &sources));
        Self { sources, python, bytecode }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Bytes> + use<> {
        let blocks = [self.sources.clone(), self.bytecode.clone().unwrap_or(Bytes::from_static(BUILT_IN_BYTECODE))];
        blocks.into_iter().flat_map(|block| [(block.len() as u32).to_be_bytes().to_vec().into(), block])
    }

    /// Makes the bytecode for later starts, if it is missing and the host can.
    pub fn compile_in_background(self) -> Option<JoinHandle<()>> {
        if self.bytecode.is_some() {
            return None;
        }
        let python = self.python?;
        let turn = COMPILING.try_lock().ok()?;
        Some(tokio::spawn(async move {
            if let Err(error) = compile_and_store(python, self.sources).await {
                tracing::debug!("the kernel's bytecode is not kept: {error:#}");
            }
            drop(turn);
        }))
    }
}

/// Each module's name and then its source, with a zero byte between any two.
fn sources() -> Bytes {
    let files = PACKAGE.files().chain(PACKAGE.dirs().flat_map(Dir::files));
    let modules = files.filter_map(|file| {
        let module = format!("sandbook_kernel.{}", file.path().to_str()?.strip_suffix(".py")?.replace('/', "."));
        Some([module.trim_end_matches(".__init__").as_bytes(), file.contents()].join(&0))
    });
    // For starting a worker with another Python.
    let boot = ["boot", super::BOOT].join("\0").into_bytes();
    modules.chain([boot]).collect::<Vec<_>>().join(&0).into()
}

fn file_of(python: &HostPython) -> PathBuf {
    python.cache.with_extension(FORMAT)
}

/// Starts the file, and no longer fits if Python or the kernel has changed, or the file is damaged.
fn seal(python: &HostPython, sources: &[u8], bytecode: &[u8]) -> String {
    files::digest([python.version.as_bytes(), sources, bytecode].map(files::digest).concat())
}

fn stored(python: &HostPython, sources: &[u8]) -> Option<Bytes> {
    let content = Bytes::from(std::fs::read(file_of(python)).ok()?);
    let end = content.iter().position(|&byte| byte == b'\n')?;
    let bytecode = content.slice(end + 1..);
    (content[..end] == *seal(python, sources, &bytecode).as_bytes()).then_some(bytecode)
}

async fn compile_and_store(python: HostPython, sources: Bytes) -> Result<()> {
    let mut command = Command::new(&python.program);
    command.args(["-I", "-S", "-c", PRECOMPILE]).current_dir("/").kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let compiling = async {
        child.stdin.take().context("no pipe")?.write_all(&sources).await?;
        anyhow::Ok(child.wait_with_output().await?)
    };
    let compiled = tokio::time::timeout(COMPILE_TIMEOUT, compiling).await??;
    ensure!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr).trim());
    spawn_blocking(move || {
        let file = file_of(&python);
        let seal = seal(&python, &sources, &compiled.stdout);
        file.parent().map(files::create_private_dir).transpose()?;
        files::replace(&file, &[seal.as_bytes(), &compiled.stdout].join(&b'\n'))
    })
    .await?
}
