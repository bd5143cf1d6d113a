//! The streams of a command that has started.

use std::io;
use std::pin::Pin;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::io::AsyncWrite;

/// The exit code after SIGKILL.
pub const KILLED: i64 = 137;

pub struct Process {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, io::Result<Chunk>>,
    /// The exit code, to be awaited after the output has ended.
    pub exit: BoxFuture<'static, Option<i64>>,
}

pub enum Chunk {
    Stdout(Bytes),
    Stderr(Bytes),
}
