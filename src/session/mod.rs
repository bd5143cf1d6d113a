//! The only owner of state. `Op`s go in, `Notice`s come out, and every call passes through.
//! `state` decides, `io` carries out, and `client` is what the rest of the program holds.

mod client;
mod io;
#[cfg(test)]
mod random_model;
mod state;

pub use client::handle::Session;
pub use client::link::Link;
pub use client::replay;
pub use client::resources::Resources;
pub use io::images;
pub use state::cells::queue::MAX_CODE;
pub use state::cells::transcript::Transcript;
