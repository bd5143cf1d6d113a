//! The command line. This file declares the commands and starts the process, and the others carry them out.

mod doctor;
mod export;
mod grants;
mod headless;
mod host;
mod image;
mod install;
mod logging;
mod login;
mod output;
mod replay;
mod run;
mod screen;
mod serve;
mod servers;
mod sessions;
mod stop;
mod trust;
mod typed_value;
mod undo;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::clients::discovery::Discovery;
use crate::config::{self, Settings};
use crate::notebook::ipynb;
use crate::server::ContainerOptions;
use crate::session::Resources;
use crate::tools::{Servers, janitor};
use crate::undo::Direction;
use crate::util::{secrets, text};
use crate::{demo, search};

/// A terminal notebook that you and an AI agent share. The agent gets one MCP tool, run_python, whose
/// sandboxed code calls your other MCP servers.
#[derive(Parser)]
#[command(name = "sandbook", version, max_term_width = 120)]
struct Cli {
    /// A notebook to open, without running it
    #[arg(value_name = "NOTEBOOK.ipynb", conflicts_with = "headless")]
    notebook: Option<PathBuf>,
    /// Be a plain MCP server on standard input and output
    #[arg(long)]
    headless: bool,
    /// Open a stored session (see `sandbook sessions`)
    #[arg(long, value_name = "ID", conflicts_with_all = ["headless", "notebook"])]
    open: Option<String>,
    /// Use three sample servers instead of your own; the notebook also gets a scripted agent
    #[arg(long, global = true)]
    demo: bool,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    containers: ContainerOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Offer run_python and the container tools over HTTP
    Serve(serve::Options),
    /// Run a script or a notebook, with your servers at hand
    Run(run::Options),
    /// List the servers that were found, and the entries that were skipped
    Servers {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List or search the servers' tools
    Tools(servers::ToolOptions),
    /// Write the latest session as .ipynb, .py or .md
    Export(export::Options),
    /// Run a notebook again in a fresh sandbox and show the differences
    Replay(replay::Options),
    /// Show what a cell changed in the workspace, as a patch
    Diff(undo::DiffOptions),
    /// Put back the files that a cell changed
    Undo(undo::UndoOptions),
    /// Make the changes again that were undone last
    Redo(undo::UndoOptions),
    /// List this workspace's running and stored sessions, and remove stored ones
    Sessions(sessions::Options),
    /// End a named session, or all of this workspace's
    Stop { name: Option<String> },
    /// Let this workspace's cells use its files, install a package, reach a host or call a tool; or list what they may
    Allow(grants::AllowOptions),
    /// Take back a grant
    Revoke(grants::RevokeOptions),
    /// Allow the servers that this workspace's own files name
    Trust {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Sign in to a server that uses OAuth
    Login(login::Options),
    /// Add sandbook to a client's config
    Install(install::Options),
    /// Take sandbook out of a client's config, and give back the servers that were moved
    Uninstall {
        #[arg(value_parser = install::client_names())]
        client: String,
    },
    /// Check the sandbox, the configs and the servers
    Doctor(doctor::Options),
    /// Container images for cells
    #[command(subcommand)]
    Image(image::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn definition() -> clap::Command {
    Cli::command().args(config::flags())
}

pub fn main() -> ExitCode {
    #[expect(deprecated, reason = "aws-lc has post-quantum key exchange, but takes minutes longer to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if let Some(exit) = run_as_helper() {
        return exit;
    }
    // SAFETY: no thread has been started yet.
    unsafe {
        install::environment::unset_unresolved();
        config::take_cache_off_path();
    }
    let matches = definition().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(problem) = usage_error(&cli) {
        definition().error(ErrorKind::InvalidValue, problem).exit();
    }
    let settings = match settings(&cli, &matches) {
        Ok(settings) => settings,
        Err(error) => return report_error(&error, 2),
    };
    if matches!(cli.command, Some(Command::Run(_))) && !std::io::stderr().is_terminal() {
        // SAFETY: no thread has been started yet.
        unsafe { config::search_path::restore_if_bare(&settings.paths) };
    }
    let is_screen = cli.command.is_none() && !cli.headless;
    let is_service = matches!(cli.command, Some(Command::Serve(_)));
    logging::start(is_screen.then(|| settings.paths.state.join("screen.log")), is_service || cli.command.is_none());
    // One thread answers fastest, and only the screen and the service have enough to do for more.
    block_on(is_screen || is_service, async {
        let outcome = dispatch(cli, &settings).await;
        tokio::join!(janitor::finish(), crate::sandbox::finish());
        outcome
    })
}

fn settings(cli: &Cli, matches: &clap::ArgMatches) -> Result<Settings> {
    let mut settings = Settings { demo: cli.demo, ..Settings::load(matches)? };
    if matches!(cli.command, Some(Command::Serve(_))) {
        settings.adapt_to_service();
    }
    if !matches!(cli.command, None | Some(Command::Serve(_))) {
        // Other commands end before they could use a second pod.
        settings.sandbox.pods.warm = 0;
    }
    Ok(settings)
}

/// sandbook starts copies of itself for jobs that need a process of their own.
fn run_as_helper() -> Option<ExitCode> {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).take(2).map(|argument| argument.to_string_lossy().into_owned()).collect();
    Some(match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        #[cfg(target_os = "linux")]
        [crate::sandbox::native::launcher::COMMAND, request] => crate::sandbox::native::launcher::main(request),
        #[cfg(target_os = "linux")]
        [crate::sandbox::landlock::launcher::COMMAND, request] => crate::sandbox::landlock::launcher::main(request),
        [crate::registry::host::COMMAND, ..] => host::main(),
        [crate::registry::host::DETACH, name] => crate::registry::host::detach(name),
        [search::helper::COMMAND] => search::helper::main(),
        [janitor::COMMAND] => {
            janitor::main();
            ExitCode::SUCCESS
        }
        [demo::SERVER_COMMAND, name] => block_on(false, async { demo::serve(name).await.map(|()| ExitCode::SUCCESS) }),
        _ => return None,
    })
}

fn usage_error(cli: &Cli) -> Option<String> {
    if cli.command.is_some() && (cli.headless || cli.notebook.is_some() || cli.open.is_some()) {
        return Some("a command cannot be combined with --headless, --open or a notebook".into());
    }
    let grants = match &cli.command {
        Some(Command::Allow(options)) => options.grants(),
        Some(Command::Revoke(options)) => options.grants(),
        _ => Ok(Vec::new()),
    };
    if let Err(error) = grants {
        return Some(format!("{error:#}"));
    }
    let word = cli.notebook.as_ref().filter(|path| !ipynb::has_extension(path))?.to_string_lossy();
    let definition = definition();
    let near = text::nearest(&word, definition.get_subcommands().map(clap::Command::get_name));
    let hint = near.first().map(|name| format!(". Did you mean '{name}'?")).unwrap_or_default();
    Some(format!("{word:?} is neither a command nor an .ipynb file{hint}"))
}

fn block_on(threads: bool, work: impl Future<Output = Result<ExitCode>>) -> ExitCode {
    use tokio::runtime::Builder;
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let mut builder = if threads { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let outcome = builder.worker_threads(workers).enable_all().build().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(work);
        // A read of the terminal would otherwise hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| report_error(&error, 1))
}

fn report_error(error: &anyhow::Error, code: u8) -> ExitCode {
    output::note(format!("sandbook: {}", secrets::known().redact(&format!("{error:#}"))));
    code.into()
}

async fn dispatch(cli: Cli, settings: &Settings) -> Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match cli.command {
        None if cli.headless => headless::run(settings, cli.containers).await.map(done),
        None => screen::run(settings, cli.notebook, cli.open, cli.containers).await,
        Some(Command::Serve(options)) => serve::run(settings, options, cli.containers).await.map(done),
        Some(Command::Run(options)) => run::run(settings, options).await,
        Some(Command::Servers { json }) => servers::list(settings, json).map(done),
        Some(Command::Tools(options)) => servers::tools(settings, options).await.map(done),
        Some(Command::Export(options)) => export::run(settings, options).map(done),
        Some(Command::Replay(options)) => replay::run(settings, options).await,
        Some(Command::Diff(options)) => undo::diff(settings, &options).map(done),
        Some(Command::Undo(options)) => undo::apply(settings, Direction::Undo, &options),
        Some(Command::Redo(options)) => undo::apply(settings, Direction::Redo, &options),
        Some(Command::Sessions(options)) => sessions::run(settings, options).await.map(done),
        Some(Command::Stop { name }) => stop::run(settings, name).await.map(done),
        Some(Command::Allow(options)) => grants::allow(settings, &options).map(done),
        Some(Command::Revoke(options)) => grants::revoke(settings, &options).map(done),
        Some(Command::Trust { yes }) => trust::run(settings, yes).map(done),
        Some(Command::Login(options)) => login::run(settings, options).await.map(done),
        Some(Command::Install(options)) => install::install(settings, &options).map(done),
        Some(Command::Uninstall { client }) => install::uninstall(settings, &client).map(done),
        Some(Command::Doctor(options)) => doctor::run(settings, options).await,
        Some(Command::Image(command)) => image::run(settings, command).await.map(done),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "sandbook", &mut script);
            output::raw(&script);
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn load_servers(settings: &Settings) -> Result<Arc<Servers>> {
    if settings.demo { Ok(Servers::of(settings, demo::specs()?)) } else { Servers::discover(settings) }
}

/// Of every client's files, even where the settings name one config file.
fn discover_everywhere(settings: &Settings) -> Result<Discovery> {
    Discovery::run(&Settings { config: None, ..settings.clone() })
}

fn resources(settings: &Settings) -> Result<Resources> {
    Ok(Resources::new(settings, load_servers(settings)?))
}

/// Listens from now on for the signals that ask a process to end.
fn termination() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
