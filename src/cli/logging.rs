//! Logs follow `RUST_LOG`, with secrets masked.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::{self, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::config::variable;
use crate::util::{files, secrets, text};

const MAX_FILE: u64 = 5 << 20;

struct Masked(Box<dyn Write + Send>);

impl Write for Masked {
    /// Each write is one whole line.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.write_all(text::printable(&secrets::known().redact(&String::from_utf8_lossy(line))).as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Commands that end by themselves report in their own words, so by default they log only warnings.
pub fn start(file: Option<PathBuf>, is_long_running: bool) {
    let sink: Box<dyn Write + Send> = match file.map(|path| files::open_private_log(&path)) {
        None => Box::new(io::stderr()),
        Some(Err(_)) => Box::new(io::sink()),
        Some(Ok(file)) => {
            if file.metadata().is_ok_and(|log| log.len() > MAX_FILE) {
                let _ = file.set_len(0);
            }
            Box::new(file)
        }
    };
    let default =
        if is_long_running { "sandbook=info" } else { "sandbook=warn,sandbook::session::io::kernel_link=off" };
    let chosen = variable("RUST_LOG").and_then(|filter| filter.parse().ok());
    let wanted: Targets = chosen.or(default.parse().ok()).unwrap_or_default();
    // At lower levels the libraries print whole messages and headers, with tokens that are not known yet.
    let safe = filter::filter_fn(|entry| entry.target().starts_with("sandbook") || *entry.level() <= Level::WARN);
    let lines =
        tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_writer(Mutex::new(Masked(sink)));
    let _ = tracing_subscriber::registry().with(wanted).with(safe).with(lines).try_init();
}
