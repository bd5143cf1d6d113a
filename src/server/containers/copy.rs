//! Files into and out of a sandbox, streamed through a command inside it: the engines' own copying
//! cannot see a folder that is in memory. Paths reach the shell as arguments, never as script.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, MetadataExt};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::archive;
use super::host_paths::{Confined, HostPaths};
use crate::grants::Treatment;
use crate::sandbox::{Chunk, Process, Sandbox};
use crate::util::text;

/// Takes a path, a name to use if that is a folder, a size, and a mode or nothing. Prints where it wrote.
const WRITE: &str = r#"to=$1; case $to in */) mkdir -p "$to";; esac; [ -d "$to" ] && [ -n "$2" ] && to=${to%/}/$2
mkdir -p "${to%/*}/" && { [ -z "$4" ] || rm -f "$to"; } && head -c "$3" > "$to" && { [ -z "$4" ] || chmod "$4" "$to"; } && printf %s "$to""#;
const UNPACK: &str = r#"mkdir -p "$1" && tar -xpf - -C "$1""#;
/// Prints the mode on a line, then the bytes.
const READ: &str = r#"[ -f "$1" ] || { echo "there is no such file. Pack a folder with tar first" >&2; exit 1; }
stat -L -c %a "$1" && cat "$1""#;
const BUFFER: usize = 128 << 10;
const MAX_MESSAGE: usize = 2000;

type Input = Pin<Box<dyn AsyncWrite + Send>>;

fn in_sandbox(sandbox: &dyn Sandbox, path: impl AsRef<Path>) -> String {
    sandbox.working_directory().join(path).display().to_string()
}

fn name_of(path: &Path) -> Result<&str> {
    path.file_name().and_then(|name| name.to_str()).with_context(|| format!("{} has no name", path.display()))
}

/// Runs `script`, with `feed` writing its input and `take` reading its output.
async fn pipe<F: Future<Output = Result<()>>>(
    sandbox: &dyn Sandbox,
    script: &str,
    arguments: &[&str],
    feed: impl FnOnce(Input) -> F,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    ensure!(arguments.iter().all(|text| !text.contains('\0') && text.len() < 4096), "that is not a valid path");
    let command = ["sh", "-c", script, "sh"].iter().chain(arguments).map(|&word| word.to_owned()).collect();
    let Process { input, mut output, exit } = sandbox.exec(command).await?;
    let mut stderr = Vec::new();
    let mut feeding = std::pin::pin!(futures::future::maybe_done(feed(input)));
    loop {
        let is_feeding = feeding.as_mut().output_mut().is_none();
        tokio::select! {
            () = feeding.as_mut(), if is_feeding => {}
            chunk = output.next() => match chunk.transpose()? {
                Some(Chunk::Stdout(bytes)) => take(&bytes)?,
                Some(Chunk::Stderr(bytes)) => stderr.extend(bytes.iter().take(MAX_MESSAGE.saturating_sub(stderr.len()))),
                None => break,
            },
        }
    }
    let exit = exit.await;
    if exit == Some(0) {
        // The script has had all of its input, and can end before `feed` has seen that.
        feeding.as_mut().await;
    }
    match feeding.take_output() {
        // A broken pipe only means that the script gave up, and it has said why.
        Some(Err(error)) if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) => Err(error),
        _ if exit == Some(0) => Ok(()),
        _ if stderr.is_empty() => bail!("the copy was cut short"),
        _ => bail!("{}", String::from_utf8_lossy(&stderr).trim()),
    }
}

async fn put(
    sandbox: &dyn Sandbox,
    [to, name, mode]: [&str; 3],
    size: u64,
    content: impl tokio::io::AsyncRead + Unpin,
) -> Result<String> {
    let feed = async |mut input: Input| {
        let sent =
            tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(BUFFER, content.take(size)), &mut input)
                .await?;
        input.shutdown().await?;
        ensure!(sent == size, "the file shrank while it was copied");
        Ok(())
    };
    let mut path = Vec::new();
    let take = |bytes: &[u8]| {
        path.extend(bytes.iter().take(MAX_MESSAGE.saturating_sub(path.len())));
        Ok(())
    };
    pipe(sandbox, WRITE, &[to, name, &size.to_string(), mode], feed, take)
        .await
        .with_context(|| format!("Cannot write {to}"))?;
    Ok(String::from_utf8_lossy(&path).into_owned())
}

pub async fn write(sandbox: &dyn Sandbox, name: &str, contents: &str, folder: Option<&str>) -> Result<String> {
    let to = in_sandbox(sandbox, Path::new(folder.unwrap_or_default()).join(name));
    let path = put(sandbox, [&to, "", ""], contents.len() as u64, contents.as_bytes()).await?;
    Ok(format!("Successfully wrote file {path}"))
}

pub async fn file_in(sandbox: &dyn Sandbox, host: &HostPaths, source: &str, to: Option<&str>) -> Result<String> {
    let confined = host.confine(Path::new(source))?;
    let Confined { root, inside, whole } = &confined;
    let metadata = root.metadata(inside).with_context(|| format!("Cannot read {source}"))?;
    ensure!(metadata.is_file(), "{source} is not a file. Copy a folder with copy_project.");
    let name = name_of(Path::new(source))?;
    let to = in_sandbox(sandbox, to.unwrap_or(name));
    let mode = format!("{:o}", metadata.mode() & 0o777);
    match host.guards(&confined).await?.treatment(whole) {
        Treatment::Hidden => bail!("{source} is not copied: it holds a secret, or a client's rule denies reading it."),
        Treatment::Blanked(content) => {
            let path = put(sandbox, [&to, name, &mode], content.len() as u64, &content[..]).await?;
            Ok(format!("Successfully copied {source} to {path}\nIts secrets are blanked."))
        }
        Treatment::Open | Treatment::ReadOnly => {
            let file = root.open(inside).with_context(|| format!("Cannot read {source}"))?.into_std();
            let path = put(sandbox, [&to, name, &mode], metadata.len(), tokio::fs::File::from_std(file)).await?;
            Ok(format!("Successfully copied {source} to {path}"))
        }
    }
}

pub async fn folder_in(sandbox: &dyn Sandbox, host: &HostPaths, source: &str, to: Option<&str>) -> Result<String> {
    let confined = host.confine(Path::new(source))?;
    let guards = host.guards(&confined).await?;
    let Confined { root, inside, whole } = confined;
    let folder = root.open_dir(inside).with_context(|| format!("Cannot open the folder {source}"))?;
    if let Treatment::Hidden = guards.treatment(&whole) {
        bail!("{source} is not copied: it holds secrets, or a client's rule denies reading it.");
    }
    let to = in_sandbox(sandbox, to.map_or_else(|| name_of(&whole), Ok)?);
    let mut note = String::new();
    let feed = async |input: Input| {
        let mut bridge = tokio_util::io::SyncIoBridge::new(input);
        let packing = tokio::task::spawn_blocking(move || {
            let packed = archive::pack(io::BufWriter::with_capacity(BUFFER, &mut bridge), &folder, &whole, &guards);
            // tar may have ended already. Its exit code says whether it got everything.
            let _ = bridge.shutdown();
            packed
        });
        note = packing.await??.note();
        Ok(())
    };
    pipe(sandbox, UNPACK, &[&to], feed, |_| Ok(())).await.with_context(|| format!("Cannot copy {source} to {to}"))?;
    Ok(format!("Successfully copied {source} to {to}{note}"))
}

/// One file's bytes and no archive, so the sandbox has no say in where anything lands.
pub async fn file_out(
    sandbox: &dyn Sandbox,
    host: &HostPaths,
    source: &str,
    to: Option<&str>,
    most: u64,
) -> Result<String> {
    let source = in_sandbox(sandbox, source);
    let name = name_of(Path::new(&source))?;
    let mut target = host.confine(Path::new(to.unwrap_or(name)))?;
    if target.whole.is_dir() || to.is_some_and(|to| to.ends_with('/')) {
        target = host.confine(&target.whole.join(name))?;
    }
    let treatment = host.guards(&target).await?.treatment(&target.whole);
    let Confined { root, inside, whole } = target;
    let unwritable = || format!("Cannot write {}", whole.display());
    let refusal = match treatment {
        Treatment::Open => None,
        Treatment::ReadOnly => Some("git or a client may run it, or a client's rule denies changing it"),
        Treatment::Blanked(_) | Treatment::Hidden => Some("it holds a secret, or a client's rule denies reading it"),
    };
    if let Some(reason) = refusal {
        bail!("{}: {reason}. Copy to another path.", unwritable());
    }
    root.create_dir_all(inside.with_file_name("")).with_context(unwritable)?;
    let draft = Draft { root: &root, path: inside.with_file_name(format!(".sandbook-{:016x}", fastrand::u64(..))) };
    let mut file = root
        .open_with(&draft.path, cap_std::fs::OpenOptions::new().write(true).create_new(true))
        .with_context(unwritable)?
        .into_std();
    let mut mode_line = Vec::new();
    let mut size = 0;
    let take = |mut bytes: &[u8]| {
        while !mode_line.ends_with(b"\n")
            && mode_line.len() < 8
            && let Some((&byte, rest)) = bytes.split_first()
        {
            mode_line.push(byte);
            bytes = rest;
        }
        size += bytes.len() as u64;
        ensure!(size <= most, "it is larger than {} (--disk)", text::size(most));
        Ok(file.write_all(bytes)?)
    };
    pipe(sandbox, READ, &[&source], async |mut input: Input| Ok(input.shutdown().await?), take)
        .await
        .with_context(|| format!("Cannot copy {source}"))?;
    let mode =
        u32::from_str_radix(String::from_utf8_lossy(&mode_line).trim(), 8).context("the sandbox gave no mode")?;
    file.set_permissions(std::fs::Permissions::from_mode(mode & 0o777))?;
    root.rename(&draft.path, &root, &inside).with_context(unwritable)?;
    Ok(format!("Successfully copied {source} to {}", whole.display()))
}

/// Removes a copy that was not completed.
struct Draft<'a> {
    root: &'a Dir,
    path: PathBuf,
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = self.root.remove_file(&self.path);
    }
}
