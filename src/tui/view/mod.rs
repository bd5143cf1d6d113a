//! Draws the screen. Only what is in sight is laid out, so a frame's cost does not grow with the notebook.

mod bars;
mod calls;
mod cell;
mod explorer;
mod notebook;
mod output;
mod panels;
mod pictures;
mod popups;

pub use calls::outcome as call_outcome;
pub use notebook::Viewport;
pub use panels::question_text;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier};
use ratatui::widgets::Widget;

use super::app::App;
use super::commands::Command;
use super::styled::Styled;
use crate::notebook::CellId;

const SIDEBAR_WIDTH: u16 = 32;
const WIDTH_FOR_SIDEBAR: u16 = 124;

/// What a click at some place means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Cell(CellId),
    Source(CellId),
    OnCell(CellId, Command),
    Call(CellId, u64),
    Prompt,
    Command(Command),
    ExplorerRow(usize),
    Overlay,
    OverlayRow(usize),
    OutsideOverlay,
}

/// The frame being drawn. Nothing is written outside it, however small it is.
struct Canvas<'a> {
    buffer: &'a mut Buffer,
    targets: Vec<(Rect, Target)>,
    cursor: Option<Position>,
}

impl Canvas<'_> {
    fn put(&mut self, area: Rect, row: usize, line: &Styled) -> Rect {
        let place = row_of(area, row).intersection(self.buffer.area);
        line.render(place, self.buffer);
        place
    }

    fn put_all(&mut self, area: Rect, lines: &[Styled]) {
        for (row, line) in lines.iter().take(area.height.into()).enumerate() {
            self.put(area, row, line);
        }
    }

    /// Shows where `wanted` is in what has been drawn.
    fn mark(&mut self, area: Rect, wanted: &str) {
        let wanted: Vec<_> = wanted.to_lowercase().chars().map(String::from).collect();
        for row in area.intersection(self.buffer.area).rows().filter(|_| !wanted.is_empty()) {
            let places: Vec<_> = row.positions().collect();
            for run in places.windows(wanted.len()) {
                if run.iter().zip(&wanted).all(|(&place, letter)| self.buffer[place].symbol().to_lowercase() == *letter)
                {
                    run.iter().for_each(|&place| self.buffer[place].modifier |= Modifier::REVERSED);
                }
            }
        }
    }
}

fn row_of(area: Rect, row: usize) -> Rect {
    let row = row.min(area.height.into()) as u16;
    Rect { y: area.y + row, height: u16::from(row < area.height), ..area }
}

fn take_top(area: &mut Rect, rows: usize) -> Rect {
    let taken = Rect { height: rows.min(area.height.into()) as u16, ..*area };
    (area.y, area.height) = (taken.bottom(), area.height - taken.height);
    taken
}

fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn take_left(area: &mut Rect, columns: u16) -> Rect {
    let taken = Rect { width: columns.min(area.width), ..*area };
    (area.x, area.width) = (taken.right(), area.width - taken.width);
    taken
}

pub fn draw(app: &mut App, frame: &mut Frame<'_>, has_colour: bool) {
    let (whole, mut area) = (frame.area(), frame.area());
    let mut canvas = Canvas { buffer: frame.buffer_mut(), targets: Vec::new(), cursor: None };
    canvas.buffer.set_style(whole, app.theme.base);
    bars::title(app, &mut canvas, take_top(&mut area, 1));
    bars::hints(app, &mut canvas, &mut area);
    bars::status(app, &mut canvas, take_bottom(&mut area, 1));
    panels::warnings(app, &mut canvas, &mut area);
    panels::question(app, &mut canvas, &mut area);
    let body = area;
    if app.is_exploring {
        explorer::draw(app, &mut canvas, area);
    } else {
        app.viewport.shows_sidebar = app.sidebar.unwrap_or(area.width >= WIDTH_FOR_SIDEBAR);
        let beside = if app.viewport.shows_sidebar { SIDEBAR_WIDTH.min(area.width / 2) } else { 0 };
        let main = area.width - beside;
        notebook::draw(app, &mut canvas, take_left(&mut area, main));
        panels::sidebar(app, &mut canvas, area);
        popups::completions(app, &mut canvas, body);
    }
    popups::overlays(app, &mut canvas, body);
    if !has_colour {
        canvas.buffer.content.iter_mut().for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
    }
    app.viewport.targets = canvas.targets;
    if let Some(cursor) = canvas.cursor.filter(|&cursor| whole.contains(cursor)) {
        frame.set_cursor_position(cursor);
    }
}
