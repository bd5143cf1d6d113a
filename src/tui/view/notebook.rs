//! The scrolling list of cells, and the new cell under it.

use std::collections::HashMap;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use super::cell::{self, Body, GUTTER, Laid, Row};
use super::pictures::Pictures;
use super::{Canvas, Target, panels, row_of, take_bottom, take_left, take_top};
use crate::notebook::CellId;
use crate::tui::app::{App, Focus};
use crate::tui::styled::{self, line};

const MAX_LAID: usize = 400;

/// A cell's place in the order, and a row of it.
type Anchor = (usize, usize);

pub struct Viewport {
    /// The end stays in sight as cells come.
    pub follows: bool,
    /// The selected cell stays in sight, until the person scrolls.
    pub reveals_focus: bool,
    pub shows_sidebar: bool,
    pub(super) targets: Vec<(Rect, Target)>,
    top: Option<(CellId, usize)>,
    /// Scrolling waits for the next frame, which knows the cells' heights.
    owed_rows: isize,
    height: usize,
    laid: HashMap<CellId, Laid>,
    pictures: Pictures,
}

impl Default for Viewport {
    fn default() -> Self {
        let (targets, laid, pictures) = Default::default();
        Self {
            follows: true,
            reveals_focus: false,
            shows_sidebar: false,
            targets,
            top: None,
            owed_rows: 0,
            height: 20,
            laid,
            pictures,
        }
    }
}

impl Viewport {
    pub fn scroll(&mut self, rows: isize) {
        (self.owed_rows, self.follows, self.reveals_focus) = (self.owed_rows + rows, false, false);
    }

    pub fn page_rows(&self) -> isize {
        self.height.saturating_sub(2).max(1) as isize
    }

    pub fn target_at(&self, place: Position) -> Option<Target> {
        self.targets.iter().rfind(|(area, _)| area.contains(place)).map(|pair| pair.1)
    }

    /// After a change of theme.
    pub fn forget_layout(&mut self) {
        self.laid.clear();
    }
}

struct List<'a> {
    app: &'a mut App,
    width: u16,
    height: usize,
}

impl List<'_> {
    fn count(&self) -> usize {
        self.app.notebook.order().len()
    }

    fn rows(&mut self, index: usize) -> &[Row] {
        let App { notebook, viewport, focus, folds, theme, clock, .. } = &mut *self.app;
        let Some(cell) = notebook.order().get(index).and_then(|&id| notebook.get(id)) else { return &[] };
        let width = self.width.saturating_sub(GUTTER + 1).max(1);
        let editor_rows = match focus {
            Focus::Editing(id, editor) if *id == cell.id => {
                Some(usize::from(editor.height(width)).min(self.height.saturating_sub(2).max(1)))
            }
            _ => None,
        };
        let elapsed = clock.filter(|clock| clock.0 == cell.id).map(|clock| clock.1.elapsed());
        let look = cell::Look {
            revision: cell.revision,
            width: width.into(),
            fold: folds.get(&cell.id).copied().unwrap_or_default(),
            editor_rows,
            elapsed,
        };
        viewport.laid.entry(cell.id).or_default().rows(cell, look, theme, &mut viewport.pictures)
    }

    fn back(&mut self, (mut index, mut row): Anchor, rows: usize) -> Anchor {
        while row < rows && index > 0 {
            index -= 1;
            row += self.rows(index).len();
        }
        (index, row.saturating_sub(rows))
    }

    fn forward(&mut self, (mut index, mut row): Anchor, rows: usize) -> Anchor {
        row += rows;
        while index < self.count() && row >= self.rows(index).len() {
            row -= self.rows(index).len();
            index += 1;
        }
        (index, row)
    }

    fn settle_top(&mut self) -> Anchor {
        let end = self.back((self.count(), 0), self.height);
        let owed = std::mem::take(&mut self.app.viewport.owed_rows);
        let (notebook, viewport) = (&self.app.notebook, &self.app.viewport);
        let kept = viewport.top.filter(|_| !viewport.follows).and_then(|(id, row)| Some((notebook.position(id)?, row)));
        let focused = self.app.current().filter(|_| viewport.reveals_focus).and_then(|cell| notebook.position(cell.id));
        let mut top = self.forward(kept.unwrap_or(end), owed.max(0) as usize);
        top = self.back(top, owed.min(0).unsigned_abs());
        if let Some(index) = focused {
            top = top.max(self.back((index + 1, 0), self.height)).min((index, 0));
        }
        top = top.min(end);
        self.app.viewport.follows |= owed != 0 && top == end && self.app.current().is_none();
        self.app.viewport.top = self.app.notebook.order().get(top.0).map(|&id| (id, top.1));
        top
    }

    /// Returns how many rows it took.
    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect) -> usize {
        let ((mut index, mut skipped), mut y) = (self.settle_top(), 0);
        let (focused, accent) = (self.app.current().map(|cell| cell.id), self.app.theme.accent);
        let is_covered = !self.app.overlays.is_empty();
        let mut content = area;
        take_left(&mut content, GUTTER);
        content.width = content.width.saturating_sub(1);
        while y < self.height && index < self.count() {
            let (id, room) = (self.app.notebook.order()[index], self.height - y);
            let rows = self.rows(index);
            let mut editor = None;
            for (number, row) in rows.iter().enumerate().take(skipped + room) {
                let offset = (y + number) as isize - skipped as isize;
                match &row.body {
                    Body::Picture(picture) if !is_covered => picture.draw(content, offset, canvas.buffer),
                    Body::Editor(height) => editor = Some((offset, *height)),
                    _ => {}
                }
                let Ok(offset) = usize::try_from(offset) else { continue };
                if focused == Some(id) && number + 1 < rows.len() {
                    canvas.put(area, offset, &line("▌", accent));
                }
                canvas.put(Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area }, offset, &row.bar);
                if let Body::Text(text) = &row.body {
                    canvas.put(content, offset, text);
                }
                canvas.targets.push((row_of(area, offset), row.target));
            }
            y += rows.len().saturating_sub(skipped).min(room);
            editor.into_iter().for_each(|(offset, height)| self.draw_editor(canvas, content, offset, height));
            (index, skipped) = (index + 1, 0);
        }
        y
    }

    /// Drawn apart and copied in, since only part of it may be in sight.
    fn draw_editor(&mut self, canvas: &mut Canvas<'_>, area: Rect, offset: isize, height: usize) {
        let Focus::Editing(_, editor) = &mut self.app.focus else { return };
        let mut whole = Buffer::empty(Rect::new(0, 0, area.width, height as u16));
        whole.set_style(whole.area, self.app.theme.base);
        let on_screen = |place: Position| {
            let row = u16::try_from(place.y as isize + offset).ok()?;
            Some(Position::new(area.x + place.x, area.y + row)).filter(|&place| area.contains(place))
        };
        canvas.cursor = editor.draw(whole.area, &mut whole, &self.app.theme).and_then(on_screen);
        for (from, to) in whole.area.positions().filter_map(|place| Some((place, on_screen(place)?))) {
            canvas.buffer[to] = whole[from].clone();
        }
    }
}

pub fn draw(app: &mut App, canvas: &mut Canvas<'_>, mut area: Rect) {
    if app.viewport.laid.len() > MAX_LAID {
        app.viewport.laid.clear();
    }
    let text_width = area.width.saturating_sub(GUTTER + 1);
    let signature = styled::rows(app.signature.as_deref().unwrap_or_default(), app.theme.muted, text_width.into());
    let mut signature_area = take_bottom(&mut area, signature.len().min(3));
    take_left(&mut signature_area, GUTTER);
    canvas.put_all(signature_area, &signature);

    let most = if let Focus::Prompt = app.focus { area.height * 2 / 3 } else { area.height / 6 };
    let prompt_rows = usize::from(app.prompt.height(text_width).min(most.max(1))) + 1;
    let height = usize::from(area.height).saturating_sub(prompt_rows);
    let list_area = Rect { height: height as u16, ..area };
    app.viewport.height = height;
    let used = match app.notebook.order().is_empty() {
        true => panels::welcome(app, canvas, list_area),
        false => List { app, width: area.width, height }.draw(canvas, list_area),
    };
    canvas.mark(list_area, if matches!(app.focus, Focus::Selected(_)) { &app.search } else { "" });
    take_top(&mut area, used);
    canvas.targets.push((area, Target::Prompt));
    draw_prompt(app, canvas, take_top(&mut area, prompt_rows));
}

fn draw_prompt(app: &mut App, canvas: &mut Canvas<'_>, mut area: Rect) {
    let (theme, is_focused) = (&app.theme, app.current().is_none());
    let margin = take_left(&mut area, 1);
    canvas.put_all(margin, &vec![line(if is_focused { "▌" } else { "" }, theme.accent); margin.height.into()]);
    let heading = vec![styled::span("[ ] ", theme.muted), styled::span("you", theme.person.bold())];
    canvas.put(take_top(&mut area, 1), 0, &heading.into());
    let bar = take_left(&mut area, GUTTER - 1);
    canvas.put_all(bar, &vec![line("┃", if is_focused { theme.person } else { theme.border }); bar.height.into()]);
    area.width = area.width.saturating_sub(1);
    let cursor = app.prompt.draw(area, canvas.buffer, theme);
    if app.prompt.is_empty() {
        canvas.put(
            area,
            0,
            &line("Python, in the same session as the agent", theme.muted.patch(Style::new().italic())),
        );
    }
    if let Focus::Prompt = app.focus {
        canvas.cursor = cursor;
    }
}
