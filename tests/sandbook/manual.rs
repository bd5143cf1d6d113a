//! The manual is true. The checks are the scripts in `tests/docs`.

use crate::support::*;

fn check(python: &str, script: &str, arguments: &[&str]) {
    let databases = std::env::vars().filter(|(name, _)| name == "SANDBOOK_TEST_DATABASES");
    World::new()
        .program(python)
        .envs(databases)
        .arg("-B")
        .arg(project("tests/docs").join(script))
        .args(arguments)
        .exits(0);
}

#[test]
fn every_link_resolves() {
    check(&PYTHON, "links.py", &[]);
}

#[test]
fn the_generated_reference_is_current() {
    check(&PYTHON, "reference.py", &[env!("CARGO_BIN_EXE_sandbook")]);
}

#[test]
fn the_guides_work() {
    let (Some(python), Some(_), Some(_)) = (sdk_python(), installed("curl"), installed("openssl")) else { return };
    let Some(_) = provided("SANDBOOK_TEST_DATABASES", "PostgreSQL") else { return };
    check(&python, "guides.py", &[env!("CARGO_BIN_EXE_sandbook")]);
}
