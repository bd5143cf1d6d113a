//! Parts that several components are made of. They draw and keep their own state, and never talk to the session.

pub mod buttons;
mod editor;
pub mod frame;
mod line_input;
mod scroll;
mod selection;

pub use editor::Editor;
pub use line_input::LineInput;
pub use scroll::Scroll;
pub use selection::Selection;
