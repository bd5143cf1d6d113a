//! A throwaway sandbox in which a source archive's code runs. It has no network, no grant and no folder of the host's.

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use tokio::io::AsyncWriteExt;

use crate::config::SandboxSettings;
use crate::sandbox::{Backends, Chunk, Process, Progress, Sandbox, SandboxOptions};
use crate::util::text;

const BUILD_WHEEL: &str = include_str!("build_wheel.py");
const MAX_REPLY: usize = 1 << 30;
const MAX_HEAD: usize = 40;
const LOST: &str = "the build's sandbox ended";

/// Dropping it closes the input of `build_wheel.py`, which ends the sandbox.
pub struct BuildSandbox {
    sandbox: Box<dyn Sandbox>,
    process: Process,
}

impl BuildSandbox {
    pub async fn start(settings: &SandboxSettings, progress: Progress<'_>) -> Result<Self> {
        let backend = Backends::new(&SandboxSettings { mounts: Vec::new(), ..settings.clone() }).get(progress).await?;
        let command = [&backend.python()?, "-S", "-u", "-c", BUILD_WHEEL].map(str::to_owned).to_vec();
        // A container that is being made must be seen through, to be removed.
        let start = async move {
            let (sandbox, process) = backend.start(command, SandboxOptions::default()).await?;
            Ok(Self { sandbox, process })
        };
        tokio::spawn(start).await?
    }

    /// Runs a step of `build_wheel.py`.
    pub async fn run(&mut self, step: &str, given: &[u8]) -> Result<Vec<u8>> {
        let request = [format!("{step} {}\n", given.len()).as_bytes(), given].concat();
        self.process.input.write_all(&request).await.context(LOST)?;
        self.process.input.flush().await.context(LOST)?;
        let mut reply = Vec::new();
        while let Some(chunk) = self.process.output.next().await {
            if let Chunk::Stdout(bytes) = chunk.context(LOST)? {
                reply.extend_from_slice(&bytes);
            }
            ensure!(reply.len() <= MAX_REPLY, "the wheel is larger than {}", text::size(MAX_REPLY as u64));
            let Some(end) = reply.iter().take(MAX_HEAD).position(|&byte| byte == b'\n') else { continue };
            let head = String::from_utf8_lossy(&reply[..end]).into_owned();
            let (outcome, size) = head.split_once(' ').context(LOST)?;
            if reply.len() - (end + 1) >= size.parse::<usize>().context(LOST)? {
                let content = reply.split_off(end + 1);
                if outcome != "done" {
                    bail!("the build ended with:\n{}", text::printable(String::from_utf8_lossy(&content).trim()));
                }
                return Ok(content);
            }
        }
        bail!(LOST)
    }

    pub async fn stop(self) {
        self.sandbox.stop().await;
    }
}
