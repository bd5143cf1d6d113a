//! A session in this process: its socket, and its end.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use super::directory::{self, Claim};
use super::usage::{Hold, Usage};
use super::wire::{self, Request, Running};
use crate::protocol::Hello;
use crate::session::{Link, Resources, Session};
use crate::tools::janitor;

const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HostingOptions {
    pub name: Option<String>,
    pub claim: Option<Claim>,
    /// No other process can find it.
    pub is_private: bool,
    /// The process has nothing else to do, so its servers end with the session.
    pub is_alone: bool,
}

#[derive(Clone)]
pub struct Hosted {
    session: Session,
    greeting: std::sync::Arc<Running>,
    usage: Usage,
    stopping: CancellationToken,
    ended: CancellationToken,
}

impl Hosted {
    /// An unnamed session ends as soon as nothing holds or uses it. The result says whether others can join it.
    pub fn start(resources: &Resources, options: HostingOptions) -> (Self, Hold, Result<()>) {
        let settings = &resources.settings;
        let name = options.name.as_deref();
        let socket = directory::new_socket(settings, name);
        let (listener, listening) = match (!options.is_private).then(|| directory::listen(&socket)).transpose() {
            Ok(listener) => (listener, Ok(())),
            Err(error) => (None, Err(error)),
        };
        let hosted = Self {
            session: Session::start(resources.clone(), name),
            greeting: Running::new(socket, options.name.clone(), settings).into(),
            usage: Usage::new(name.map_or(Duration::ZERO, |_| settings.idle_timeout)),
            stopping: CancellationToken::new(),
            ended: CancellationToken::new(),
        };
        let hold = hosted.usage.hold();
        tokio::spawn(hosted.clone().live(listener, resources.clone(), options));
        (hosted, hold, listening)
    }

    /// It names the session even if nothing listens there.
    pub fn socket(&self) -> &Path {
        &self.greeting.socket
    }

    pub fn name(&self) -> Option<&str> {
        self.greeting.name.as_deref()
    }

    pub fn describe(&self) -> Running {
        Running { status: self.session.status().borrow().clone(), ..Running::clone(&self.greeting) }
    }

    pub fn is_open(&self) -> bool {
        !self.stopping.is_cancelled()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn link(&self, hello: Hello) -> Link {
        self.usage.touch();
        self.session.link(hello)
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// Returns when the sandbox is gone.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.ended().await;
    }

    async fn live(self, listener: Option<UnixListener>, resources: Resources, options: HostingOptions) {
        let _ended = self.ended.clone().drop_guard();
        // Dropping it removes the file.
        let socket = listener.is_some().then(|| tempfile::TempPath::try_from_path(self.socket()));
        tokio::select! {
            () = self.stopping.cancelled() => {}
            () = self.usage.until_session_is_idle(self.session.status()) => {
                tracing::info!("ending the idle session {}", self.name().unwrap_or_default());
            }
            never = self.accept(listener) => match never {},
        }
        self.stopping.cancel();
        drop(socket);
        self.session.stop().await;
        // Only now is the journal whole for a successor that resumes.
        drop(options.claim);
        if options.is_alone {
            resources.upstream.disconnect();
            janitor::finish().await;
        }
    }

    async fn accept(&self, listener: Option<UnixListener>) -> std::convert::Infallible {
        let Some(listener) = listener else { return std::future::pending().await };
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().serve(stream))),
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn serve(self, stream: UnixStream) -> Result<()> {
        let (mut reader, mut writer) = wire::halves(stream)?;
        writer.write(&self.describe()).await?;
        let (hello, _hold) = match reader.read().await? {
            None => return Ok(()),
            Some(Request::Stop) => {
                self.stop().await;
                return Ok(());
            }
            Some(Request::Join { hello, holds, idle_timeout }) => {
                if self.name().is_some()
                    && let Some(idle_timeout) = idle_timeout
                {
                    self.usage.set_idle_timeout(idle_timeout);
                }
                (hello, holds.then(|| self.usage.hold()))
            }
        };
        let Link { ops, mut notices } = self.link(hello);
        let inward = async {
            while let Some(op) = reader.read().await? {
                ops.send(op)?;
            }
            Ok(())
        };
        let outward = async {
            while let Some(notice) = notices.recv().await {
                writer.write(&notice).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = inward => ended,
            ended = outward => ended,
        }
    }
}
