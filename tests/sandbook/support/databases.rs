//! `tests/servers/databases.py`, with the certificate that [`Web::https`] has made.

use std::io::{BufRead, BufReader};

use super::*;

pub struct Databases {
    /// Where the servers, their clients and this Python are installed.
    pub folder: String,
    pub python: String,
    /// Of PostgreSQL, Redis and the WebSocket server.
    pub ports: [String; 3],
    _process: Process,
}

impl Databases {
    pub const PASSWORD: &str = "Pg-s3cret-4-tests";

    pub fn start(world: &World) -> Option<Self> {
        let folder = provided("SANDBOOK_TEST_DATABASES", "the databases and clients of .ci/tools")?;
        let python = format!("{folder}/bin/python");
        let mut command = world.program(&python);
        command.arg(project("tests/servers/databases.py")).arg(world.path("web.pem"));
        let mut process =
            Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line =
            BufReader::new(process.0.stdout.take().unwrap()).lines().next().expect("they did not start").unwrap();
        let ports = line.split(' ').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
        Some(Self { folder, python, ports, _process: process })
    }
}
