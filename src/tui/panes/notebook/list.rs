//! The scrolling list of cells. Only what is in sight is laid out, so a frame's cost does not grow with the notebook.

use std::collections::HashMap;
use std::time::Duration;

use ratatui::layout::{Position, Rect};
use ratatui_image::picker::Picker;

use super::border::{self, Border};
use super::layout::CellLayout;
use super::pictures::Pictures;
use super::row::{Body, Fold, LayoutKey, Row, Target};
use super::stale;
use crate::protocol::CellId;
use crate::tui::canvas::{Canvas, row_of};
use crate::tui::model::Model;
use crate::tui::theme::Theme;
use crate::tui::widgets::Editor;

const MAX_LAYOUTS: usize = 400;
/// A running cell's time line moves in steps of this many milliseconds.
const CLOCK_STEP: u64 = 100;

/// A cell's place in the order, and a row of it.
type Anchor = (usize, usize);

/// What the list shows.
#[derive(Clone, Copy)]
pub struct ListInput<'a> {
    pub model: &'a Model,
    pub theme: &'a Theme,
    pub order: &'a [CellId],
    pub selected: Option<CellId>,
    /// The selected cell's.
    pub editor: Option<&'a Editor>,
    /// Those in a terminal's own graphics would show through a window.
    pub shows_pictures: bool,
}

#[derive(Default)]
pub struct CellList {
    /// Else the end stays in sight as cells come.
    is_pinned: bool,
    /// The selected cell stays in sight, until the person scrolls.
    reveals_selection: bool,
    top: Option<(CellId, usize)>,
    /// Scrolling waits for the next frame, which knows the cells' heights.
    pending_scroll: isize,
    folds: HashMap<CellId, Fold>,
    layouts: HashMap<CellId, CellLayout>,
    pictures: Pictures,
    /// With the model's revision that they are for.
    stale: (u64, HashMap<CellId, String>),
    area: Rect,
    /// The cells in sight, each with the place of its first row, which may be above the area.
    placed: Vec<(CellId, isize)>,
}

impl CellList {
    pub fn follows(&self) -> bool {
        !self.is_pinned
    }

    /// `None` is the new cell at the end.
    pub fn show(&mut self, selected: Option<CellId>) {
        self.is_pinned = selected.is_some();
        self.reveals_selection = true;
    }

    /// Stays where it is.
    pub fn pin(&mut self) {
        self.is_pinned = true;
        self.reveals_selection = false;
    }

    pub fn scroll(&mut self, rows: isize) {
        self.pending_scroll += rows;
        self.pin();
    }

    pub fn page_rows(&self) -> isize {
        self.area.height.saturating_sub(2).max(1) as isize
    }

    /// Back to a preview if it is that way already.
    pub fn toggle(&mut self, cell: CellId, fold: Fold) {
        if self.folds.insert(cell, fold) == Some(fold) {
            self.folds.remove(&cell);
        }
    }

    /// After a change of theme or of session.
    pub fn forget_layouts(&mut self) {
        self.layouts.clear();
    }

    pub fn draw_pictures_with(&mut self, picker: Picker) {
        self.pictures.draw_with(picker);
        self.forget_layouts();
    }

    pub fn needs_picker(&mut self) -> bool {
        self.pictures.take_need()
    }

    fn rows(&self, cell: CellId) -> &[Row] {
        self.layouts.get(&cell).map_or(&[], CellLayout::rows)
    }

    fn height_of(&mut self, index: usize, input: ListInput<'_>) -> usize {
        let Some(cell) = input.order.get(index).and_then(|&id| input.model.cell(id)) else { return 0 };
        let in_steps = |time: Duration| Duration::from_millis(time.as_millis() as u64 / CLOCK_STEP * CLOCK_STEP);
        let key = LayoutKey {
            revision: cell.revision,
            width: usize::from(border::content(self.area).width).max(1),
            fold: self.folds.get(&cell.id).copied().unwrap_or_default(),
            editor_rows: if input.selected == Some(cell.id) { input.editor.map(Editor::height) } else { None },
            elapsed: if cell.calls.is_empty() { None } else { input.model.elapsed(cell.id).map(in_steps) },
        };
        let layout = self.layouts.entry(cell.id).or_default();
        layout.update(cell, key, input.theme, &mut self.pictures);
        layout.rows().len()
    }

    fn back(&mut self, (mut index, mut row): Anchor, rows: usize, input: ListInput<'_>) -> Anchor {
        while row < rows && index > 0 {
            index -= 1;
            row += self.height_of(index, input);
        }
        (index, row.saturating_sub(rows))
    }

    fn forward(&mut self, (mut index, mut row): Anchor, rows: usize, input: ListInput<'_>) -> Anchor {
        row += rows;
        while index < input.order.len() && row >= self.height_of(index, input) {
            row -= self.height_of(index, input);
            index += 1;
        }
        (index, row)
    }

    fn settle_top(&mut self, input: ListInput<'_>) -> Anchor {
        let height = usize::from(self.area.height);
        let pending = std::mem::take(&mut self.pending_scroll);
        let position = |id| input.order.iter().rposition(|&other| other == id);
        let end = self.back((input.order.len(), 0), height, input);
        let kept = if self.is_pinned { self.top.and_then(|(id, row)| Some((position(id)?, row))) } else { None };
        let mut top = self.forward(kept.unwrap_or(end), pending.max(0) as usize, input);
        top = self.back(top, pending.min(0).unsigned_abs(), input);
        if self.reveals_selection
            && let Some(index) = input.selected.and_then(position)
        {
            top = top.max(self.back((index + 1, 0), height, input)).min((index, 0));
        }
        top = top.min(end);
        if pending != 0 && top == end && input.selected.is_none() {
            self.is_pinned = false;
        }
        self.top = input.order.get(top.0).map(|&id| (id, top.1));
        top
    }

    /// Returns how many rows it takes.
    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, input: ListInput<'_>) -> usize {
        if self.layouts.len() > MAX_LAYOUTS {
            self.layouts.retain(|id, _| self.placed.iter().any(|placed| placed.0 == *id));
        }
        if self.stale.0 != input.model.outline_revision() {
            self.stale = (input.model.outline_revision(), stale::find(input.model.notebook()));
        }
        self.area = area;
        let (first, skipped) = self.settle_top(input);
        let mut row = -(skipped as isize);
        let height = area.height as isize;
        self.placed = Vec::new();
        for (index, &id) in input.order.iter().enumerate().skip(first) {
            if row >= height {
                break;
            }
            let start = row;
            row += self.height_of(index, input) as isize;
            self.placed.push((id, start));
            self.draw_cell(canvas, id, start, input);
        }
        canvas.scrollbar(area, first..first + self.placed.len(), input.order.len());
        row.clamp(0, height) as usize
    }

    /// Its first row is `start` rows into the area.
    fn draw_cell(&self, canvas: &mut Canvas<'_>, id: CellId, start: isize, input: ListInput<'_>) {
        let ListInput { model, theme, editor, .. } = input;
        let Some(cell) = model.cell(id) else { return };
        let content = border::content(self.area);
        let is_selected = input.selected == Some(id);
        let border = Border {
            style: border::style(is_selected, editor.is_some(), theme),
            is_selected,
            heading: border::heading(cell, self.stale.1.get(&id).map(String::as_str), model, theme),
            footing: border::footing(cell, theme),
        };
        for (offset, row) in (start..self.area.height as isize).zip(self.rows(id)) {
            let in_sight = usize::try_from(offset).ok();
            match (&row.body, in_sight, editor) {
                (Body::Picture(picture), ..) if input.shows_pictures => picture.draw(canvas, content, offset),
                (Body::Editor, _, Some(editor)) => {
                    let cursor = editor.draw(canvas, content, offset);
                    canvas.set_cursor(cursor);
                }
                (Body::Text(text), Some(offset), _) => canvas.put(content, offset, text),
                _ => {}
            }
            if let Some(offset) = in_sight {
                border.draw(canvas, row_of(self.area, offset), &row.edge);
            }
        }
    }

    pub fn target_at(&self, place: Position) -> Option<(CellId, Target)> {
        if !self.area.contains(place) {
            return None;
        }
        let row = (place.y - self.area.y) as isize;
        let &(cell, start) = self.placed.iter().rfind(|placed| placed.1 <= row)?;
        Some((cell, self.rows(cell).get((row - start) as usize)?.target))
    }
}
