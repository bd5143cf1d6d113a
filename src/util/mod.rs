//! Files, text and secrets. Nothing here knows of any other part of the program.

pub mod env_file;
pub mod files;
pub mod hex_path;
pub mod invisible_chars;
pub mod json;
pub mod lenient_json;
pub mod line_diff;
pub mod python_syntax;
pub mod secrets;
pub mod self_signed;
pub mod terminal_codes;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards an invariant that a panic could leave half made.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
