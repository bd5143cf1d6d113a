//! An app with a made-up session, and a clock that only the test moves.

use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::config::Paths;
use crate::protocol::{
    Answer, CellId, CellKind, Edit, Event, Failure, FailureKind, Names, Notice, Question, SandboxStatus, SentReply,
    Shown, Status, Subject,
};
use crate::tui::app::App;
use crate::tui::commands;
use crate::tui::component::Effect;
use crate::tui::model::{Model, StartupInfo};

pub const AGENT: &str = "an-agent";

pub struct Stage {
    pub app: App,
    pub area: Rect,
    runs: u64,
    questions: u64,
}

pub fn status() -> Status {
    let sandbox = SandboxStatus::Ready { label: "native".into(), python: "3.12.1".into() };
    Status { sandbox, agents: vec![AGENT.into()], ..Status::default() }
}

pub fn parsed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

impl Stage {
    pub fn new(columns: u16, rows: u16) -> Self {
        let home = std::path::PathBuf::from("/home/user");
        let paths =
            Paths { workspace: home.join("project"), user_config: home.join(".config"), state: home.clone(), home };
        let app = App::new(Model::new(StartupInfo { paths, endpoint: None, tool_bytes: 800 }, Instant::now()));
        let mut stage = Self { app, area: Rect::new(0, 0, columns, rows), runs: 0, questions: 0 };
        stage.handle_notice(Notice::Status(status())).handle_notice(Notice::Servers(parsed(json!({
            "servers": [
                {"name": "weather", "variable": "mcp_weather", "state": "ready", "source": "~/.claude.json", "transport": "stdio", "tools": 2},
                {"name": "tickets", "variable": "mcp_tickets", "state": "failed", "source": "~/.cursor/mcp.json", "transport": "stdio", "error": "it exited with code 1", "command": "npx -y tickets-mcp --project web"},
            ],
            "skipped": [],
            "changed": [],
            "files": [{"path": "~/.claude.json", "client": "claude-code", "found": true, "entries": 1}],
            "schema_bytes": 48_000,
        }))));
        stage
    }

    pub fn handle_notice(&mut self, notice: Notice) -> &mut Self {
        self.app.handle_notice(notice);
        self
    }

    pub fn tell(&mut self, event: Event) -> &mut Self {
        self.handle_notice(Notice::Event(event))
    }

    /// A new cell's id is its number.
    pub fn start(&mut self, cell: Option<CellId>, author: &str, source: &str) -> CellId {
        self.runs += 1;
        let cell = cell.unwrap_or(self.runs);
        let number = self.runs;
        self.tell(Event::Queued { cell, number, author: author.into(), source: source.into() });
        self.tell(Event::Started { cell });
        cell
    }

    pub fn finish(&mut self, cell: CellId, failure: Option<Failure>) -> &mut Self {
        self.tell(Event::Finished { cell, micros: 250_000, failure, reply_bytes: 0 })
    }

    pub fn ran(&mut self, author: &str, source: &str, output: &str) -> CellId {
        let cell = self.start(None, author, source);
        self.tell(Event::Output { cell, text: output.into() }).finish(cell, None);
        cell
    }

    pub fn touched(&mut self, cell: CellId, read: &[&str], changed: &[&str]) -> &mut Self {
        let names = Names {
            read: read.iter().map(|&name| name.into()).collect(),
            changed: changed.iter().map(|&name| (name.into(), 0)).collect(),
            ..Names::default()
        };
        self.tell(Event::Touched { cell, names })
    }

    pub fn shown(&mut self, cell: CellId, text: &str, data: Option<Value>) -> &mut Self {
        let shown =
            Shown::Value { text: text.into(), data: data.map(|data| data.to_string()), markup: None, last: true };
        self.tell(Event::Shown { cell, shown })
    }

    pub fn begin_call(&mut self, cell: CellId, id: u64, tool: &str, start_micros: u64) -> &mut Self {
        let arguments = r#"{"city":"Oslo","metric":true}"#;
        let call =
            json!({"id": id, "server": "weather", "tool": tool, "arguments": arguments, "start_micros": start_micros});
        self.tell(Event::CallStarted { cell, call: parsed(call) })
    }

    /// A call whose id ends in 99 fails.
    pub fn called(&mut self, cell: CellId, id: u64, tool: &str, start_micros: u64) {
        let answer = if id % 100 == 99 {
            Answer::Error("no such city".into())
        } else {
            Answer::Value(r#"{"value":{"temp":3,"sky":"overcast"}}"#.to_owned().into())
        };
        self.begin_call(cell, id, tool, start_micros).tell(Event::CallEnded {
            cell,
            call: id,
            micros: 100_000,
            answer,
        });
    }

    /// Markdown, a failure, and a table with calls.
    pub fn with_cells(&mut self) -> &mut Self {
        let source = "# Weather\n\nSome **notes**, with `code`.".into();
        self.tell(Event::Edited(Edit::Inserted { cell: 1 << 40, after: None, kind: CellKind::Markdown, source }));
        let cell = self.start(None, AGENT, "1 / 0");
        let text =
            "Traceback (most recent call last):\n  Cell 1, line 1\n    1 / 0\nZeroDivisionError: division by zero";
        self.tell(Event::Output { cell, text: "10%\r100% 漢字 \x1b[32mgreen\x1b[0m\n".into() });
        self.finish(cell, Some(Failure { kind: FailureKind::Raised("ZeroDivisionError".into()), text: text.into() }));
        let reply =
            SentReply { text: format!("10%\r100% \x1b[32mgreen\n[… 4,000 characters cut]\n{text}"), images: 1 };
        self.tell(Event::Replied { cell, reply });

        let cell = self.start(None, AGENT, "await asyncio.gather(*calls)");
        for id in 0..1002 {
            self.called(cell, id, if id < 2 { "get_weather" } else { "get_forecast" }, id.min(6) * 20_000);
        }
        self.shown(cell, "[…]", Some(json!([{"city": "Oslo", "temp": 3}, {"city": "東京", "temp": 14}])))
            .finish(cell, None)
    }

    pub fn asked(&mut self, about: Subject) -> &mut Self {
        self.questions += 1;
        self.handle_notice(Notice::Asked(Question { id: self.questions, cell: self.runs, about }))
    }

    /// With the screen in sight.
    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.draw(true);
        let later = self.app.model().now() + Duration::from_millis(milliseconds);
        self.app.model_mut().set_now(later);
        self
    }

    /// Keys as the command table writes them, with spaces between. A frame is drawn before each.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            self.draw(true);
            self.press_blindly(name);
        }
        self
    }

    pub fn press_blindly(&mut self, name: &str) -> &mut Self {
        use KeyCode::*;
        let named = [Enter, Esc, Tab, BackTab, Up, Down, Left, Right, Home, End, PageUp, PageDown, Backspace, Delete];
        let codes = named.into_iter().chain((1..5).map(F)).chain((' '..='~').rev().map(Char));
        let modifiers = [KeyModifiers::NONE, KeyModifiers::CONTROL, KeyModifiers::ALT, KeyModifiers::SHIFT];
        let mut events = codes.flat_map(|code| modifiers.map(|held| KeyEvent::new(code, held)));
        self.app.input(Input::Key(events.find(|key| commands::name_of(*key) == name).unwrap()));
        self
    }

    /// On the first place that shows this text.
    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.shows(text).text();
        let (row, (before, _)) =
            (0..).zip(screen.lines()).find_map(|(row, line)| Some((row, line.split_once(text)?))).unwrap();
        let kind = MouseEventKind::Down(MouseButton::Left);
        let column = before.width() as u16;
        self.app.input(Input::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.app.input(Input::Paste(text.into()));
        self
    }

    pub fn draw(&mut self, has_colour: bool) -> Buffer {
        let mut buffer = Buffer::empty(self.area);
        self.app.draw(&mut buffer, has_colour);
        buffer
    }

    /// As it looks without colours.
    pub fn text(&mut self) -> String {
        let buffer = self.draw(false);
        let row_text = |row: Rect| {
            let mut text = String::new();
            for place in row.positions() {
                // A wide character covers the next cell.
                text += if text.width() > place.x.into() { "" } else { buffer[place].symbol() };
            }
            format!("{}\n", text.trim_end())
        };
        self.area.rows().map(row_text).collect()
    }

    #[track_caller]
    pub fn shows(&mut self, part: &str) -> &mut Self {
        assert!(self.text().contains(part), "no {part:?} on screen:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn hides(&mut self, part: &str) -> &mut Self {
        assert!(!self.text().contains(part), "{part:?} is on screen:\n{}", self.text());
        self
    }

    fn taken<T>(&mut self, pick: impl Fn(Effect) -> Option<T>) -> Vec<T> {
        std::iter::from_fn(|| self.app.next_effect()).filter_map(pick).collect()
    }

    /// The operations since effects were last looked at, in their debug form.
    pub fn sent(&mut self) -> Vec<String> {
        self.taken(|effect| if let Effect::Send(op) = effect { Some(format!("{op:?}")) } else { None })
    }

    pub fn copied(&mut self) -> Vec<String> {
        self.taken(|effect| if let Effect::Copy(text) = effect { Some(text) } else { None })
    }

    pub fn notified(&mut self) -> Vec<String> {
        self.taken(|effect| if let Effect::Notify(text) = effect { Some(text) } else { None })
    }
}
