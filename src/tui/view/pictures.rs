//! Images, in the terminal's own graphics where it has any, else in half blocks.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::DynamicImage;
use image::imageops::FilterType;
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::widgets::Widget;
use ratatui_image::FontSize;
use ratatui_image::picker::{Picker, ProtocolType};
use ratatui_image::sliced::{SlicedImage, SlicedProtocol};

use crate::config::variable;
use crate::notebook::Image;

const MAX_ROWS: u16 = 22;
const PIXELS_PER_BLOCK: u32 = 4;
const MAX_KEPT: usize = 32;

pub struct Picture(SlicedProtocol);

impl Picture {
    pub fn height(&self) -> u16 {
        self.0.size().height
    }

    /// `row` may be above the area.
    pub fn draw(&self, area: Rect, row: isize, buffer: &mut Buffer) {
        SlicedImage::new(&self.0, (0, row.clamp(i16::MIN.into(), i16::MAX.into()) as i16).into()).render(area, buffer);
    }
}

/// The image is kept too, so that its address, which is the key, is not reused.
type Kept = (Arc<str>, Option<Rc<Picture>>);

#[derive(Default)]
pub struct Pictures {
    picker: Option<Picker>,
    kept: HashMap<(*const u8, usize), Kept>,
}

impl Pictures {
    pub fn get(&mut self, image: &Image, width: usize) -> Option<Rc<Picture>> {
        if self.kept.len() > MAX_KEPT {
            self.kept.retain(|_, (_, picture)| picture.as_ref().is_some_and(|picture| Rc::strong_count(picture) > 1));
        }
        let mut encode = || {
            // Half blocks are nothing but colour.
            let picker = Some(self.picker.get_or_insert_with(picker)).filter(|picker| {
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
    let (columns, rows) = (blocks.width(), blocks.height().div_ceil(2));
    blocks.resize_exact(columns * u32::from(font.width), rows * u32::from(font.height), FilterType::Nearest)
}

/// By the environment. Asking the terminal would swallow keys while waiting for one that does not answer.
fn picker() -> Picker {
    let names =
        ["TERM", "TERM_PROGRAM", "LC_TERMINAL"].map(|name| variable(name).unwrap_or_default()).join(" ").to_lowercase();
    let names = variable("SANDBOOK_GRAPHICS").unwrap_or(if names.contains("tmux") || names.contains("screen") {
        String::new()
    } else {
        names
    });
    let known: [(&[&str], _); 3] = [
        (&["kitty", "ghostty"], ProtocolType::Kitty),
        (&["iterm", "wezterm", "mintty"], ProtocolType::Iterm2),
        (&["sixel", "foot", "mlterm", "contour"], ProtocolType::Sixel),
    ];
    let protocol =
        known.into_iter().find(|(words, _)| words.iter().any(|word| names.contains(word))).map(|pair| pair.1);
    let window = crossterm::terminal::window_size()
        .ok()
        .filter(|size| size.columns > 0 && size.rows > 0 && size.width >= size.columns && size.height >= size.rows);
    let font =
        window.map_or(FontSize::new(10, 20), |size| FontSize::new(size.width / size.columns, size.height / size.rows));
    #[expect(deprecated, reason = "its successor queries the terminal")]
    let mut picker = Picker::from_fontsize(font);
    picker.set_protocol_type(protocol.unwrap_or(ProtocolType::Halfblocks));
    picker
}
