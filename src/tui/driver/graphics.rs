//! Asks the terminal how it draws images.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui_image::FontSize;
use ratatui_image::picker::{Picker, ProtocolType};

use crate::config::variable;

/// Kitty's graphics, the terminal's name, a cell's size, and last the device attributes, which all terminals answer.
const QUESTIONS: &str = "\x1b_Gi=31,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\\x1b[>q\x1b[16t\x1b[c";
const KITTY_ANSWER: &[u8] = b"\x1b_Gi=31;OK";
const PATIENCE: Duration = Duration::from_secs(1);
const USUAL_FONT: FontSize = FontSize::new(10, 20);

/// What the terminal said, and what was typed meanwhile.
#[derive(Default)]
struct Answers {
    name: String,
    has_kitty: bool,
    has_sixel: bool,
    font: Option<FontSize>,
    is_complete: bool,
    typed: Vec<KeyEvent>,
}

/// Nothing else may read the terminal meanwhile. Also returns the keys that came between the answers.
pub fn find() -> (Picker, Vec<KeyEvent>) {
    let chosen = variable("SANDBOOK_GRAPHICS").map(|name| named(&name.to_lowercase()));
    let answers = match chosen {
        Some(_) => Answers::default(),
        None if variable("TMUX").is_some() => ask_tmux().unwrap_or_default(),
        None => ask_terminal().unwrap_or_default(),
    };
    #[expect(deprecated, reason = "its successor asks by itself, and drops the keys that are typed meanwhile")]
    let mut picker = Picker::from_fontsize(answers.font.or_else(font_of_window).unwrap_or(USUAL_FONT));
    picker.set_protocol_type(chosen.unwrap_or_else(|| answers.protocol()));
    (picker, answers.typed)
}

/// The protocol of a terminal or of that name.
fn named(name: &str) -> ProtocolType {
    let known: [(&[&str], _); 3] = [
        (&["kitty", "ghostty"], ProtocolType::Kitty),
        (&["iterm", "wezterm", "mintty"], ProtocolType::Iterm2),
        (&["sixel", "foot", "mlterm", "contour"], ProtocolType::Sixel),
    ];
    let found = known.into_iter().find(|(words, _)| words.iter().any(|word| name.contains(word)));
    found.map_or(ProtocolType::Halfblocks, |pair| pair.1)
}

fn font(width: u16, height: u16) -> Option<FontSize> {
    (width > 0 && height > 0).then(|| FontSize::new(width, height))
}

fn font_of_window() -> Option<FontSize> {
    let size = crossterm::terminal::window_size().ok()?;
    font(size.width.checked_div(size.columns)?, size.height.checked_div(size.rows)?)
}

/// tmux has asked the terminal already. An answer to a question passed through it would go to whichever pane is active.
fn ask_tmux() -> Option<Answers> {
    let format = "#{client_cell_width} #{client_cell_height} ,#{client_termfeatures}, #{client_termtype}";
    let output = Command::new("tmux").args(["display-message", "-p", format]).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout).to_lowercase();
    let [width, height, features, name] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
    let font = width.parse().ok().zip(height.parse().ok()).and_then(|(width, height)| font(width, height));
    Some(Answers { name: name.into(), has_sixel: features.contains(",sixel,"), font, ..Answers::default() })
}

fn ask_terminal() -> io::Result<Answers> {
    io::stdout().write_all(QUESTIONS.as_bytes())?;
    io::stdout().flush()?;
    let input = io::stdin();
    let deadline = Instant::now() + PATIENCE;
    let mut received = Vec::new();
    loop {
        let answers = Answers::read(&received);
        let left = deadline.saturating_duration_since(Instant::now());
        if answers.is_complete || left.is_zero() {
            return Ok(answers);
        }
        let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::ZERO);
        if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|ready| ready > 0) {
            let mut buffer = [0; 1024];
            match nix::unistd::read(&input, &mut buffer)? {
                0 => return Ok(answers),
                count => received.extend(&buffer[..count]),
            }
        }
    }
}

impl Answers {
    fn read(bytes: &[u8]) -> Self {
        let has_kitty = bytes.windows(KITTY_ANSWER.len()).any(|part| part == KITTY_ANSWER);
        let mut answers = Self { has_kitty, ..Self::default() };
        vte::Parser::new().advance(&mut answers, bytes);
        answers
    }

    /// iTerm2's protocol cannot be asked about, so the name decides first. Konsole accepts kitty's, but lacks the
    /// placeholders by which a picture scrolls with the text.
    fn protocol(&self) -> ProtocolType {
        match named(&self.name) {
            ProtocolType::Halfblocks if self.has_kitty && !self.name.contains("konsole") => ProtocolType::Kitty,
            ProtocolType::Halfblocks if self.has_sixel => ProtocolType::Sixel,
            protocol => protocol,
        }
    }
}

impl vte::Perform for Answers {
    fn print(&mut self, character: char) {
        self.typed.push(if character == '\x7f' { KeyCode::Backspace } else { KeyCode::Char(character) }.into());
    }

    fn execute(&mut self, byte: u8) {
        self.typed.push(match byte {
            b'\r' => KeyCode::Enter.into(),
            b'\t' => KeyCode::Tab.into(),
            1..=26 => KeyEvent::new(KeyCode::Char(char::from(b'a' + byte - 1)), KeyModifiers::CONTROL),
            _ => return,
        });
    }

    fn put(&mut self, byte: u8) {
        self.name.push(char::from(byte).to_ascii_lowercase());
    }

    fn csi_dispatch(&mut self, params: &vte::Params, intermediates: &[u8], _: bool, action: char) {
        let numbers: Vec<_> = params.iter().filter_map(|values| values.first().copied()).collect();
        match (action, intermediates, &numbers[..]) {
            ('c', b"?", [_, features @ ..]) => {
                self.has_sixel = features.contains(&4);
                self.is_complete = true;
            }
            ('t', [], &[6, height, width]) => self.font = font(width, height),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answers_decide_the_protocol() {
        for (received, protocol) in [
            ("\x1b_Gi=31;OK\x1b\\\x1b[?62;c", ProtocolType::Kitty),
            ("\x1b_Gi=31;OK\x1b\\\x1bP>|WezTerm 2024\x1b\\\x1b[?65;4c", ProtocolType::Iterm2),
            ("\x1b_Gi=31;OK\x1b\\\x1bP>|Konsole 24\x1b\\\x1b[?62;4c", ProtocolType::Sixel),
            ("\x1bP>|XTerm(390)\x1b\\\x1b[?64;1;4;22c", ProtocolType::Sixel),
            ("\x1b[?4;6c", ProtocolType::Halfblocks),
        ] {
            let answers = Answers::read(received.as_bytes());
            assert_eq!(
                (answers.protocol(), answers.is_complete, answers.typed.len()),
                (protocol, true, 0),
                "{received:?}"
            );
        }
    }

    #[test]
    fn keys_between_the_answers_are_kept() {
        let answers = Answers::read("é\x1b_Gi=31;OK\x1b\\\x7f\x1b[6;18;9t\x12".as_bytes());
        let names: Vec<_> = answers.typed.into_iter().map(crate::tui::commands::name_of).collect();
        assert_eq!(names, ["é", "Backspace", "Ctrl+R"]);
        assert_eq!((answers.font.map(|font| (font.width, font.height)), answers.is_complete), (Some((9, 18)), false));
    }
}
