//! The process that gives a running sandbox a host folder. Its code is `sandbox-image/sandbook_mounter`.
//!
//! The folder is always mounted read-only. Under a write grant the mounter's broker makes each change for the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::layout::Layout;
use super::process::{Chunk, Process};
use crate::protocol::PathPattern;
use crate::util::files;
use crate::util::hex_path::HexPath;

/// Its name and its source.
macro_rules! module {
    ($name:literal) => {
        module!("sandbook_mounter", $name)
    };
    ($package:literal, $name:literal) => {
        [concat!($package, ".", $name), include_str!(concat!("../../sandbox-image/", $package, "/", $name, ".py"))]
    };
}

/// Each after those that it imports.
const MODULES: &[[&str; 2]] = &[
    module!("sandbook_kernel", "stopped_calls"),
    module!("linux"),
    module!("syscalls"),
    module!("mounts"),
    module!("caller"),
    module!("rules"),
    module!("paths"),
    module!("host"),
    module!("open_files"),
    module!("writes"),
    module!("operations"),
    module!("git_index"),
    module!("repository"),
    module!("git"),
    module!("broker"),
    module!("launcher"),
    module!("main"),
];
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
    /// Writing succeeds, but only the sandbox sees it.
    Throwaway,
}

/// What the sandbox finds in place of a file or a folder.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Mask {
    /// Something that cannot be opened.
    Hidden,
    /// A read-only file. If it `is_reported`, [`Mounter::take_opened`] tells when it was opened.
    Substitute { content: String, is_executable: bool, is_reported: bool },
}

/// By path below the shared folder.
pub type Masks = BTreeMap<PathBuf, Mask>;

/// What the broker refuses to change, whether or not it exists. Paths are below the shared folder.
#[derive(PartialEq, Serialize)]
pub struct WriteRules {
    /// In lower case, and at any depth. One may have a slash in it, or begin with `*`.
    pub names: &'static [&'static str],
    pub read_only: Vec<HexPath>,
    /// These cannot be renamed, nor replaced by a link or another folder.
    pub pinned: Vec<HexPath>,
    /// What the clients deny.
    pub patterns: Vec<Vec<PathPattern>>,
}

/// Paths outside the shared folder, which a sandbox gets at the same places.
#[derive(Default)]
pub struct HostPaths {
    /// Folders and files, read-only, with the masks below each. No link is on the way to them.
    pub trees: BTreeMap<PathBuf, Masks>,
    /// A link without a target leads to the sandbox's own Python.
    pub links: Vec<(HexPath, Option<HexPath>)>,
}

/// The repository that the broker lets git change.
#[derive(Clone, PartialEq, Serialize)]
pub struct GitRules {
    /// The one that all worktrees share.
    pub folder: HexPath,
    /// The workspace's, below that.
    pub own_folder: HexPath,
    pub uses_sha256: bool,
    /// The name and the hash of each blanked copy, which must not be committed.
    pub stand_ins: Vec<(HexPath, String)>,
    /// What the clients deny.
    pub patterns: Vec<Vec<PathPattern>>,
}

/// It ends when this is dropped.
pub struct Mounter {
    input: Input,
    /// What follows `done` in each answer, or why it has ended.
    answers: mpsc::UnboundedReceiver<Result<String>>,
    broker: String,
    broker_link: Option<BrokerLink>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Input(Arc<Mutex<Pin<Box<dyn AsyncWrite + Send>>>>);

impl Input {
    async fn send(&self, line: String) {
        let mut input = self.0.lock().await;
        // A mounter that has ended says why in its output.
        let _ = input.write_all((line + "\n").as_bytes()).await;
        let _ = input.flush().await;
    }
}

/// The lines from and to the broker, which makes no change until it has an answer.
pub struct BrokerLink {
    input: Input,
    messages: mpsc::UnboundedReceiver<String>,
}

impl BrokerLink {
    /// Safe to cancel. `None` once the mounter has ended.
    pub async fn receive(&mut self) -> Option<String> {
        self.messages.recv().await
    }

    pub async fn send(&self, line: String) {
        self.input.send(line).await;
    }
}

impl Mounter {
    /// For Python.
    pub(super) fn arguments() -> impl Iterator<Item = &'static str> {
        ["-I", "-S", "-c", module!("__init__")[1]].into_iter().chain(MODULES.iter().flatten().copied())
    }

    /// `pid` is the sandbox's first process, and `source` is the folder, both as the mounter sees them.
    pub(super) async fn set_up(
        process: Process,
        pid: i64,
        source: &Path,
        folder: &Path,
        layout: &Layout,
    ) -> Result<Self> {
        let input = Input(Arc::new(Mutex::new(process.input)));
        let (send_answer, answers) = mpsc::unbounded_channel();
        let (send_message, messages) = mpsc::unbounded_channel();
        let mounter = Self {
            broker_link: Some(BrokerLink { input: input.clone(), messages }),
            input,
            answers,
            broker: files::new_secret()?,
            _reader: AbortOnDropHandle::new(tokio::spawn(read_lines(process.output, send_answer, send_message))),
        };
        let found = folder.metadata()?;
        let setup = json!({
            "pid": pid,
            "source": HexPath(source.into()),
            "folder": HexPath(folder.into()),
            "inode": found.ino(),
            "modified": found.mtime(),
            // Root's sandboxes run as nobody.
            "maps_owner": nix::unistd::geteuid().is_root(),
            "throwaway_size": layout.memory / 2,
            "broker": mounter.broker,
        });
        mounter.input.send(setup.to_string()).await;
        Ok(mounter)
    }

    /// Where the sandbox finds the broker, once writing is allowed.
    pub fn broker_address(&self) -> &str {
        &self.broker
    }

    /// There is one, and somebody must serve it before writing is allowed.
    pub fn take_broker_link(&mut self) -> Option<BrokerLink> {
        self.broker_link.take()
    }

    /// A mount hides an earlier one, but cannot take it back from code that holds it open: only a new sandbox can.
    pub async fn mount(&mut self, access: Access, masks: &Masks) -> Result<()> {
        let is_throwaway = access == Access::Throwaway;
        self.request(json!({"kind": "mount", "is_throwaway": is_throwaway, "masks": encode(masks)})).await.map(drop)
    }

    pub async fn mask(&mut self, masks: &Masks) -> Result<()> {
        self.request(json!({"kind": "mask", "masks": encode(masks)})).await.map(drop)
    }

    /// A tree that it has shown before only gets the masks.
    pub async fn show(&mut self, paths: &HostPaths) -> Result<()> {
        let trees: Vec<_> = paths.trees.iter().map(|(path, masks)| (HexPath(path.clone()), encode(masks))).collect();
        self.request(json!({"kind": "show", "trees": trees, "links": paths.links})).await.map(drop)
    }

    /// Once writing is allowed. `None` closes the repository again.
    pub async fn allow_git(&mut self, rules: Option<&GitRules>) -> Result<()> {
        self.request(json!({"kind": "git", "rules": rules})).await.map(drop)
    }

    /// Starts the broker, or changes its rules.
    pub async fn allow_writing(&mut self, rules: &WriteRules) -> Result<()> {
        self.request(json!({"kind": "write", "rules": rules})).await.map(drop)
    }

    /// Takes the set-id bits off those of these files that the sandbox has had open for writing.
    pub async fn clear_set_id(&mut self, paths: &[HexPath]) -> Result<()> {
        self.request(json!({"kind": "clear_set_id", "paths": paths})).await.map(drop)
    }

    /// The paths whose substitutes were opened since the last call.
    pub async fn take_opened(&mut self) -> Result<BTreeSet<PathBuf>> {
        let paths: Vec<HexPath> = serde_json::from_str(&self.request(json!({"kind": "opened"})).await?)?;
        Ok(paths.into_iter().map(|path| path.0).collect())
    }

    /// Returns what follows `done` in the answer.
    async fn request(&mut self, request: Value) -> Result<String> {
        let exchange = async {
            self.input.send(request.to_string()).await;
            self.answers.recv().await.context("the mounter has ended")?
        };
        tokio::time::timeout(TIMEOUT, exchange).await.ok().context("mounting took over a minute")?
    }
}

/// The broker's lines are JSON, and the answers to requests are not.
async fn read_lines(
    mut output: BoxStream<'static, std::io::Result<Chunk>>,
    answers: mpsc::UnboundedSender<Result<String>>,
    messages: mpsc::UnboundedSender<String>,
) {
    let mut unread = String::new();
    let mut complaint = String::new();
    while let Ok(Some(chunk)) = output.try_next().await {
        match chunk {
            Chunk::Stdout(bytes) => unread += &String::from_utf8_lossy(&bytes),
            Chunk::Stderr(bytes) => complaint += &String::from_utf8_lossy(&bytes),
        }
        while let Some(end) = unread.find('\n') {
            let line: String = unread.drain(..=end).collect();
            match line.strip_prefix("done") {
                Some(rest) => drop(answers.send(Ok(rest.to_owned()))),
                None => drop(messages.send(line)),
            }
        }
    }
    tracing::debug!("the mounter said: {complaint}");
    let _ = answers.send(Err(anyhow!("{}", complaint.lines().last().unwrap_or("the mounter ended without a word"))));
}

fn encode(masks: &Masks) -> Vec<(HexPath, &Mask)> {
    masks.iter().map(|(path, mask)| (HexPath(path.clone()), mask)).collect()
}
