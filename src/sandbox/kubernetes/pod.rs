//! A running pod, as its user holds it. Dropping it deletes the pod.

use std::io;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use super::cluster::Cluster;
use super::lifecycle::{self, Stage};
use super::manifest::{Manifest, SANDBOX};
use super::shell::WAITER;
use crate::sandbox::{KILLED, Process, Progress};

/// The keeper's stream ends within this time of a command's, if the whole pod was ended.
const TOGETHER: Duration = Duration::from_secs(2);

pub struct Pod {
    cluster: Cluster,
    name: String,
    stages: watch::Receiver<Stage>,
    stop: DropGuard,
}

impl Pod {
    /// With a shell that waits for the first command. Safe to cancel.
    pub async fn start(cluster: &Cluster, manifest: &Manifest, progress: Progress<'_>) -> Result<(Self, Process)> {
        let name = format!("sandbook-{:016x}", fastrand::u64(..));
        let (stages, stop) = lifecycle::begin(cluster.clone(), name.clone(), manifest);
        let mut pod = Self { cluster: cluster.clone(), name, stages, stop: stop.drop_guard() };
        loop {
            let stage = pod.stages.borrow_and_update().clone();
            match stage {
                Stage::Starting(description) => progress(description),
                Stage::Up => break,
                Stage::Ending => {}
                Stage::Over(reason) => bail!(reason),
            }
            pod.stages.changed().await?;
        }
        let shell = pod.shell().await?;
        tracing::debug!("the pod {} is up", pod.name);
        Ok((pod, shell))
    }

    pub fn is_up(&self) -> bool {
        *self.stages.borrow() == Stage::Up
    }

    /// A new [`WAITER`]. If the pod ends first, so does its output, with the cluster's reason as an error.
    pub async fn shell(&self) -> Result<Process> {
        let Process { input, output, exit } = match self.cluster.exec(&self.name, SANDBOX, &WAITER).await {
            Ok(shell) => shell,
            Err(error) => return Err(ending(self.stages.clone()).await.map_or(error, |reason| anyhow!(reason))),
        };
        let exit = exit.shared();
        let state = Some((output, exit.clone(), self.stages.clone()));
        let output = stream::unfold(state, |state| async {
            let (mut output, exit, mut stages) = state?;
            let next = tokio::select! {
                biased;
                next = output.next() => next,
                // The stream of a node that has vanished would stay open.
                Some(reason) = over(&mut stages) => return Some((Err(io::Error::other(reason)), None)),
            };
            let last = match next {
                Some(Ok(chunk)) => return Some((Ok(chunk), Some((output, exit, stages)))),
                None if exit.await.is_some_and(|code| code != KILLED) => return None,
                last => last,
            };
            ending(stages).await.map(|reason| Err(io::Error::other(reason))).or(last).map(|last| (last, None))
        });
        Ok(Process { input, output: output.fuse().boxed(), exit: exit.boxed() })
    }

    pub async fn stop(&self) {
        self.stop.token().cancel();
        let mut stages = self.stages.clone();
        while stages.changed().await.is_ok() {}
    }
}

async fn over(stages: &mut watch::Receiver<Stage>) -> Option<String> {
    match &*stages.wait_for(|stage| matches!(stage, Stage::Over(_))).await.ok()? {
        Stage::Over(reason) => Some(reason.clone()),
        _ => None,
    }
}

/// The reason, if the pod is ending about now.
async fn ending(mut stages: watch::Receiver<Stage>) -> Option<String> {
    timeout(TOGETHER, stages.wait_for(|stage| *stage != Stage::Up).map(drop)).await.ok()?;
    over(&mut stages).await
}
