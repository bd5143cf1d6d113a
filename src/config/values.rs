//! Parsers for the settings' values. Each error says what would be right.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::paths::expand_home;

const MIN_MEMORY: u64 = 32 << 20;
const MAX_NAME: usize = 128;
const MAX_SECONDS: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SandboxKind {
    Auto,
    Docker,
    Podman,
    Native,
    Landlock,
    Kubernetes,
}

impl SandboxKind {
    /// Whether it needs no engine, and runs the host's Python.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Native | Self::Landlock)
    }

    /// For work that only a container engine can do.
    pub fn or_any_engine(self) -> Self {
        if matches!(self, Self::Docker | Self::Podman) { self } else { Self::Auto }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ChangedTools {
    Tell,
    Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SearchMode {
    Auto,
    Words,
    Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Toolset {
    Python,
    Containers,
    All,
}

impl Toolset {
    pub fn has_python(self) -> bool {
        self != Self::Containers
    }

    pub fn has_containers(self) -> bool {
        self != Self::Python
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    pub guest: PathBuf,
    pub writable: bool,
}

impl Mount {
    pub fn parse(text: &str, base: &Path, home: &Path) -> Result<Self> {
        let (paths, writable) = match text.rsplit_once(':') {
            Some((paths, mode @ ("rw" | "ro"))) => (paths, mode == "rw"),
            _ => (text, false),
        };
        let resolve = |host: &str| base.join(expand_home(host, home));
        // A colon may also be part of the host path.
        let (host, guest) = match paths.rsplit_once(':') {
            Some((host, guest)) if !resolve(paths).exists() => (host, Some(PathBuf::from(guest))),
            _ => (paths, None),
        };
        ensure!(!host.is_empty(), "the host path is empty");
        let written = resolve(host);
        let host = written.canonicalize().with_context(|| format!("cannot find {}", written.display()))?;
        let goes_up = |path: &Path| path.components().any(|part| part == Component::ParentDir);
        let guest =
            guest.unwrap_or_else(|| if goes_up(&written) { host.clone() } else { written.components().collect() });
        if !guest.is_absolute() || goes_up(&guest) || guest.parent().is_none() {
            bail!("the path in the sandbox must be absolute and below /, as in ./data:/data");
        }
        Ok(Self { host, guest, writable })
    }
}

pub fn parse_choice<T: ValueEnum>(text: &str) -> Result<T> {
    let choices =
        T::value_variants().iter().filter_map(|choice| Some(choice.to_possible_value()?.get_name().to_owned()));
    T::from_str(text, true).map_err(|_| anyhow!("use one of {}", choices.collect::<Vec<_>>().join(", ")))
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().parse().ok().or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()));
    let seconds = seconds.filter(|&seconds: &f64| seconds > 0.0).context("use a number of seconds above zero")?;
    Ok(Duration::from_secs_f64(seconds.min(MAX_SECONDS)))
}

pub fn parse_count(text: &str, least: u64) -> Result<u64> {
    let count = text.trim().parse::<u32>().ok().map(u64::from).filter(|&count| count >= least);
    count.with_context(|| format!("use a whole number from {least}"))
}

pub fn parse_cpus(text: &str) -> Result<f64> {
    text.trim().parse().ok().filter(|cpus| (0.01..=4096.0).contains(cpus)).context("use a number such as 2 or 0.5")
}

/// Sizes as container engines write them: units are powers of 1024.
pub fn parse_memory(text: &str) -> Result<u64> {
    size_from(MIN_MEMORY, text).context("use a size of at least 32m, such as 512m or 2g")
}

pub fn parse_undo_size(text: &str) -> Result<u64> {
    size_from(64 << 10, text).context("use a size of at least 64k, such as 500m or 20g")
}

fn size_from(least: u64, text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[number.len()..].trim_end_matches("ib").trim_end_matches('b') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        _ => None,
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(shift).map(|(number, shift)| (number * f64::from(1 << shift)) as u64);
    bytes.filter(|bytes| (least..1 << 50).contains(bytes))
}

pub fn parse_glob(text: &str) -> Result<String> {
    ensure!(text.contains(['.', '*']), "write server.tool, such as '{text}.*' or '*.{text}'");
    globset::Glob::new(text)?;
    Ok(text.to_owned())
}

pub fn parse_switch(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => bail!("use true or false"),
    }
}

/// What every session's name must be, one in a URL too.
pub fn check_printable_name(name: &str) -> Result<()> {
    let is_printable = name.len() <= MAX_NAME && !name.contains(char::is_control);
    ensure!(is_printable, "a session's name is up to {MAX_NAME} bytes of printable text");
    Ok(())
}

pub fn parse_session_name(text: &str) -> Result<String> {
    check_printable_name(text)?;
    ensure!(!text.trim().is_empty(), "a session's name cannot be blank");
    ensure!(!text.contains('/') && ![".", ".."].contains(&text), "a session's name is not a path");
    Ok(text.to_owned())
}

/// Of a namespace or another object in Kubernetes. It becomes part of a URL's path.
pub fn parse_object_name(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "-.".contains(c));
    ensure!(is_name, "use a name of small letters, digits and hyphens");
    Ok(text.to_owned())
}

pub fn parse_address(text: &str) -> Result<SocketAddr> {
    match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(Iterator::min).context("use HOST:PORT, such as 127.0.0.1:3000"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_sizes() {
        let parsed = ["512m", "1.5G", "64 MiB", "2gb", "512", "lots", "-1g"].map(|text| parse_memory(text).ok());
        assert_eq!(parsed, [Some(512 << 20), Some(3 << 29), Some(64 << 20), Some(2 << 30), None, None, None]);
    }

    #[test]
    fn seconds() {
        let parsed = ["30", " 0.5 ", "2m", "0", "-3", "NaN", "soon"].map(|text| parse_seconds(text).ok());
        let [long, short, minutes] = [30_000, 500, 120_000].map(|ms| Some(Duration::from_millis(ms)));
        assert_eq!(parsed, [long, short, minutes, None, None, None, None]);
    }

    #[test]
    fn mounts() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        std::fs::create_dir(base.join("a:b")).unwrap();
        let parse = |text| Mount::parse(text, &base, &base).map(|mount| (mount.guest, mount.writable)).ok();
        assert_eq!(parse("./a:b"), Some((base.join("a:b"), false)));
        assert_eq!(parse("~/a:b:/data:rw"), Some(("/data".into(), true)));
        assert_eq!([parse("missing"), parse(".:relative"), parse(".:/a/../b")], [None, None, None]);
    }
}
