use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;
use serde_json::{Map, Value};

use crate::protocol::Op;
use crate::tui::canvas::{Canvas, row_of, take_bottom, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Component, Context};
use crate::tui::model::Model;
use crate::tui::styled::{self, clip, line, span};
use crate::tui::widgets::{LineInput, Scroll, frame};

/// A blank row, the label and the text.
const FIELD_ROWS: usize = 3;

/// A server's question, with a field for each property of its schema.
#[derive(Default)]
pub struct Form {
    question: u64,
    title: String,
    message: String,
    fields: Vec<Field>,
    selected: usize,
    problem: String,
    scroll: Scroll,
}

struct Field {
    name: String,
    schema: Value,
    is_required: bool,
    input: LineInput,
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn options_of(schema: &Value) -> Vec<String> {
    let titled = ["oneOf", "anyOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten()
        .map(|option| &option["const"]);
    let listed = schema["enum"].as_array().into_iter().flatten().chain(titled).map(plain);
    if schema["type"] == "boolean" { vec!["true".into(), "false".into()] } else { listed.collect() }
}

impl Field {
    fn value(&self) -> Result<Option<Value>, String> {
        let text = self.input.text().trim();
        let options = options_of(self.schema.get("items").unwrap_or(&self.schema));
        let is_allowed = |text: &str| options.is_empty() || options.iter().any(|option| option == text);
        let in_range = |number: f64| {
            self.schema["minimum"].as_f64().is_none_or(|least| number >= least)
                && self.schema["maximum"].as_f64().is_none_or(|most| number <= most)
        };
        let value = match self.schema["type"].as_str() {
            _ if text.is_empty() => {
                return if self.is_required { Err(format!("{} is required", self.name)) } else { Ok(None) };
            }
            Some("boolean") => text.parse::<bool>().ok().map(Value::from),
            Some("integer") => text.parse::<i64>().ok().filter(|&number| in_range(number as f64)).map(Value::from),
            Some("number") => {
                text.parse::<f64>().ok().filter(|&number| number.is_finite() && in_range(number)).map(Value::from)
            }
            Some("array") => text.split(',').map(str::trim).map(|item| is_allowed(item).then_some(item)).collect(),
            _ => is_allowed(text).then(|| self.input.text().into()),
        };
        value.map(Some).ok_or_else(|| format!("{} must be {}", self.name, self.expects()))
    }

    fn expects(&self) -> String {
        let bound =
            |key: &str, word: &str| self.schema.get(key).map(|bound| format!(" {word} {bound}")).unwrap_or_default();
        match (self.schema["type"].as_str().unwrap_or_default(), &options_of(&self.schema)[..]) {
            ("array", _) => format!("some of {}, with commas", options_of(&self.schema["items"]).join(", ")),
            (kind @ ("integer" | "number"), []) => format!(
                "a {}number{}{}",
                if kind == "integer" { "whole " } else { "" },
                bound("minimum", "from"),
                bound("maximum", "up to")
            ),
            (_, []) => "text".into(),
            (_, options) => options.join(" or "),
        }
    }

    fn cycle(&mut self, forward: bool) {
        let options = options_of(&self.schema);
        let next = options
            .iter()
            .position(|option| option == self.input.text())
            .map_or(0, |now| (now + if forward { 1 } else { options.len() - 1 }) % options.len());
        if let Some(option) = options.get(next) {
            self.input = LineInput::new(option);
        }
    }
}

impl Form {
    /// `None` if there is nothing to fill in.
    pub fn new(question: u64, server: &str, params: &Value) -> Option<Self> {
        let schema = &params["requestedSchema"];
        let field = |(name, property): (&String, &Value)| Field {
            name: name.clone(),
            schema: property.clone(),
            is_required: schema["required"]
                .as_array()
                .is_some_and(|required| required.iter().any(|other| other == name)),
            input: LineInput::new(plain(&property["default"])),
        };
        let fields: Vec<_> = schema["properties"].as_object()?.iter().map(field).collect();
        let title = format!("{server} asks");
        let message = plain(&params["message"]);
        if fields.is_empty() { None } else { Some(Self { question, title, message, fields, ..Self::default() }) }
    }

    fn step(&mut self, fields: isize) {
        self.selected = self.selected.saturating_add_signed(fields).min(self.fields.len() - 1);
    }

    fn submit(&mut self, context: &mut Context<'_>) {
        let mut content = Map::new();
        for (index, field) in self.fields.iter().enumerate() {
            match field.value() {
                Ok(value) => content.extend(value.map(|value| (field.name.clone(), value))),
                Err(problem) => {
                    self.selected = index;
                    self.problem = problem;
                    return;
                }
            }
        }
        context.close();
        context.send(Op::Fill { question: self.question, content: Some(content.into()) });
    }
}

impl Component for Form {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Window]
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match command {
            Command::Back => context.close(),
            Command::Choose if self.selected + 1 == self.fields.len() => self.submit(context),
            Command::Choose => self.step(1),
            _ => self.step(self.scroll.distance(command).unwrap_or(0)),
        }
    }

    fn type_key(&mut self, key: KeyEvent, _: &mut Context<'_>) {
        match key.code {
            KeyCode::Tab => self.step(1),
            KeyCode::BackTab => self.step(-1),
            KeyCode::Left | KeyCode::Right => self.fields[self.selected].cycle(key.code == KeyCode::Right),
            _ => drop(self.fields[self.selected].input.key(key)),
        }
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.fields[self.selected].input.paste(text);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let theme = canvas.theme();
        let width = frame::small_width(room);
        let mut message = styled::rows(&self.message, Style::new(), width);
        message.truncate(usize::from(room.height) / 3);
        let whole = frame::small(room, message.len() + FIELD_ROWS * self.fields.len() + 1);
        let keys = "Enter next, then send · ←/→ choose · Esc later";
        let mut area = frame::draw(canvas, whole, theme.accent, &self.title, keys);
        canvas.put_all(take_top(&mut area, message.len()), &message);
        canvas.put(take_bottom(&mut area, 1), 0, &line(clip(&self.problem, width), theme.error));
        self.scroll.arrange(self.fields.len(), usize::from(area.height) / FIELD_ROWS);
        self.scroll.reveal(self.selected);
        for index in self.scroll.shown() {
            let field = &self.fields[index];
            let place = take_top(&mut area, FIELD_ROWS);
            let title = field.schema["title"].as_str().unwrap_or(&field.name).to_owned()
                + if field.is_required { " *" } else { "" };
            let about = format!("  {} ({})", plain(&field.schema["description"]), field.expects());
            let label = vec![span(clip(&title, width), Style::new().bold()), span(clip(&about, width), theme.muted)];
            canvas.put(place, 1, &label.into());
            let cursor = field.input.draw(canvas, row_of(place, 2), "");
            if index == self.selected {
                canvas.set_cursor(cursor);
            }
        }
    }
}
