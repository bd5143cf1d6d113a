//! Taking the terminal, and giving it back on every way out.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange, Event, EventStream,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Print;
use crossterm::terminal::{DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, terminal};
use futures::StreamExt;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ratatui::backend::CrosstermBackend;

use crate::config::variable;
use crate::tui::app::App;

/// Clicks and the wheel. crossterm's own command also reports every movement, which would wake an idle screen.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
/// Long enough for crossterm's reading thread to notice that it is to stop.
const HANDOVER: Duration = Duration::from_millis(10);
const HANG_UP_CHECK: Duration = Duration::from_millis(500);
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

/// Dropping it restores the terminal and stops reading from it.
pub struct Terminal {
    /// ratatui's own drop panics if the terminal has hung up.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// Made at the first read.
    events: Option<EventStream>,
    has_colour: bool,
    /// False too if the terminal does not say.
    has_focus: bool,
}

fn new_screen() -> io::Result<ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>> {
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
        .map(ManuallyDrop::new)
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let screen = new_screen()?;
        terminal::enable_raw_mode()?;
        let taken = Self { screen, events: None, has_colour: variable("NO_COLOR").is_none(), has_focus: false };
        // Terminals without the kitty keyboard protocol ignore the request, so there is no need to ask first.
        let keyboard = PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES);
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All),
            // A character that the terminal draws wider than expected then spoils no other row.
            DisableLineWrap,
            EnableBracketedPaste,
            EnableFocusChange,
            Print(MOUSE_ON),
            keyboard
        )?;
        Ok(taken)
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        self.screen.draw(|frame| {
            if let Some(cursor) = app.draw(frame.buffer_mut(), self.has_colour) {
                frame.set_cursor_position(cursor);
            }
        })?;
        Ok(())
    }

    /// `None` when the terminal has gone.
    pub async fn next_event(&mut self) -> Option<Event> {
        let event = self.events.get_or_insert_with(EventStream::new).next().await?.ok()?;
        if matches!(event, Event::FocusGained | Event::FocusLost) {
            self.has_focus = event == Event::FocusGained;
        }
        Some(event)
    }

    /// Lets `work` talk to the terminal alone. The next frame is drawn whole, since a terminal may print a question that
    /// it does not know.
    pub fn with_exclusive_access<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.events = None;
        std::thread::sleep(HANDOVER);
        let outcome = work();
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))?;
        self.screen = new_screen()?;
        Ok(outcome)
    }

    /// Rings the bell, and asks for a desktop notification unless the person is known to be here.
    pub fn notify(&self, text: &str) -> io::Result<()> {
        let text = crate::tui::styled::clip(text, 100);
        let desktop = if self.has_focus { String::new() } else { format!("\x1b]9;sandbook: {text}\x1b\\") };
        match variable("SANDBOOK_NOTIFY").as_deref() {
            Some("off") => Ok(()),
            Some("bell") => execute!(io::stdout(), Print('\x07')),
            _ => execute!(io::stdout(), Print(desktop), Print('\x07')),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(
            io::stdout(),
            PopKeyboardEnhancementFlags,
            Print(MOUSE_OFF),
            DisableFocusChange,
            DisableBracketedPaste,
            EnableLineWrap,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}

/// Ends the screen when its terminal closes, for as long as the result is kept. A hang-up signal alone is not enough:
/// it may not come, the screen may be waiting for an editor, and crossterm reads a closed terminal for ever.
pub fn end_with_terminal() -> Arc<()> {
    let guard = Arc::new(());
    let is_open = Arc::downgrade(&guard);
    std::thread::spawn(move || {
        let input = io::stdin();
        let mut watched = [PollFd::new(input.as_fd(), PollFlags::POLLHUP)];
        // macOS watches only for what it is asked, and stops at the first key.
        let timeout = if cfg!(target_os = "linux") { PollTimeout::NONE } else { PollTimeout::ZERO };
        while matches!(poll(&mut watched, timeout), Ok(0) | Err(Errno::EINTR)) && is_open.strong_count() > 0 {
            std::thread::sleep(HANG_UP_CHECK);
        }
        if watched[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) {
            let _ = kill(Pid::this(), Signal::SIGHUP);
            std::thread::sleep(TIME_TO_LEAVE);
            if is_open.strong_count() > 0 {
                std::process::exit(1);
            }
        }
    });
    guard
}

/// A panic on the screen's thread is printed to a restored terminal. Any other goes to the log.
pub fn restore_on_panic() {
    let report = std::panic::take_hook();
    let screen_thread = std::thread::current().id();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        if std::thread::current().id() == screen_thread {
            restore();
            report(panic);
        }
    }));
}

/// With OSC 52, which works over SSH too.
pub fn copy(text: &str) -> io::Result<()> {
    execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
}
