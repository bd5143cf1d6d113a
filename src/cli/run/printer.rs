//! Passes on what the code writes: exactly to a pipe or a file, and to a terminal without its control codes.

use std::io::{self, IsTerminal, Write};

use crate::util::text::{self, Utf8Stream};

pub struct Printer {
    stream: Box<dyn Write>,
    /// For a terminal.
    decoder: Option<Utf8Stream>,
    is_mid_line: bool,
}

impl Printer {
    pub fn new(stream: impl Write + IsTerminal + 'static) -> Self {
        Self { decoder: stream.is_terminal().then(Utf8Stream::default), stream: Box::new(stream), is_mid_line: false }
    }

    pub fn print(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |&last| last != b'\n');
        match &mut self.decoder {
            Some(decoder) => self.stream.write_all(text::printable(&decoder.push(bytes)).as_bytes())?,
            None => self.stream.write_all(bytes)?,
        }
        self.stream.flush()
    }

    /// On a line of its own.
    pub fn print_line(&mut self, line: &str) -> io::Result<()> {
        self.print(format!("{}{line}\n", if self.is_mid_line { "\n" } else { "" }).as_bytes())
    }
}
