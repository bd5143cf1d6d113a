//! Images, in the terminal's own graphics where it has any, else in half blocks.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::DynamicImage;
use image::imageops::FilterType;
use ratatui::layout::{Rect, Size};
use ratatui_image::FontSize;
use ratatui_image::picker::{Picker, ProtocolType};
use ratatui_image::sliced::{SlicedImage, SlicedProtocol};

use crate::config::variable;
use crate::protocol::Image;
use crate::tui::canvas::Canvas;

const MAX_ROWS: u16 = 22;
const PIXELS_PER_BLOCK: u32 = 4;
const MAX_KEPT: usize = 32;

pub struct Picture(SlicedProtocol);

impl Picture {
    pub fn height(&self) -> u16 {
        self.0.size().height
    }

    /// `row` may be above the area.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect, row: isize) {
        canvas.render(SlicedImage::new(&self.0, (0, row.clamp(i16::MIN.into(), i16::MAX.into()) as i16).into()), area);
    }
}

/// The image is kept too, so that its address, which is the key, is not reused.
type CacheEntry = (Arc<str>, Option<Rc<Picture>>);

#[derive(Default)]
pub struct Pictures {
    /// The terminal is asked only when there is something to show.
    picker: Option<Picker>,
    lacks_picker: bool,
    kept: HashMap<(*const u8, usize), CacheEntry>,
}

impl Pictures {
    pub fn draw_with(&mut self, picker: Picker) {
        *self = Self { picker: Some(picker), ..Self::default() };
    }

    /// Whether a picture has been left out since the last call, for want of [`Self::draw_with`].
    pub fn take_need(&mut self) -> bool {
        std::mem::take(&mut self.lacks_picker)
    }

    pub fn get(&mut self, image: &Image, width: usize) -> Option<Rc<Picture>> {
        self.lacks_picker = self.picker.is_none();
        let picker = self.picker.as_ref()?;
        if self.kept.len() > MAX_KEPT {
            self.kept.retain(|_, (_, picture)| picture.as_ref().is_some_and(|picture| Rc::strong_count(picture) > 1));
        }
        let encode = || {
            // Half blocks are nothing but colour.
            let picker = Some(picker).filter(|picker| {
                picker.protocol_type() != ProtocolType::Halfblocks || variable("NO_COLOR").is_none()
            })?;
            let decoded = image::load_from_memory(&BASE64_STANDARD.decode(&*image.base64).ok()?).ok()?;
            let is_blocks = picker.protocol_type() == ProtocolType::Halfblocks;
            let decoded = if is_blocks { in_whole_cells(&decoded, width as u32, picker.font_size()) } else { decoded };
            Some(Rc::new(Picture(SlicedProtocol::new(picker, decoded, Some(Size::new(width as u16, MAX_ROWS))).ok()?)))
        };
        self.kept.entry((image.base64.as_ptr(), width)).or_insert_with(|| (image.base64.clone(), encode())).1.clone()
    }
}

/// Half blocks need more room than pixels to be legible, and a part-filled cell would get a black edge.
fn in_whole_cells(picture: &DynamicImage, width: u32, font: FontSize) -> DynamicImage {
    let blocks = picture.thumbnail(width.min(picture.width().div_ceil(PIXELS_PER_BLOCK)), u32::from(MAX_ROWS) * 2);
    let columns = blocks.width();
    let rows = blocks.height().div_ceil(2);
    blocks.resize_exact(columns * u32::from(font.width), rows * u32::from(font.height), FilterType::Nearest)
}
