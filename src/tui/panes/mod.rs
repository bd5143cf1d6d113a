//! What the screen is divided into. No pane knows of another.

mod access;
pub mod bars;
mod explorer;
mod hints;
mod notebook;
mod question;
mod sidebar;
mod variables;

pub use access::Access;
pub use bars::Tab;
pub use explorer::Explorer;
pub use hints::Hints;
pub use notebook::Notebook;
pub use question::Questions;
pub use sidebar::Sidebar;
pub use variables::Variables;
