//! `tests/servers/web.py`, on a free port of loopback.

use std::io::{BufRead, BufReader};

use super::*;

pub struct Web {
    /// `HOST:PORT`, as a grant names it.
    pub address: String,
    pub url: String,
    log: PathBuf,
    _process: Process,
}

impl Web {
    pub fn http(world: &World) -> Self {
        Self::start(world, "http", None)
    }

    /// Its certificate, with the key, is the world's `web.pem`.
    pub fn https(world: &World) -> Option<Self> {
        let pem = world.path("web.pem");
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost,DNS:db.test,IP:127.0.0.1";
        let mut openssl = world.program(installed("openssl")?);
        if !pem.exists() {
            openssl.args(request.split(' ')).arg("-keyout").arg(&pem).arg("-out").arg(&pem).exits(0);
        }
        Some(Self::start(world, "https", Some(&pem)))
    }

    fn start(world: &World, scheme: &str, pem: Option<&Path>) -> Self {
        let log = world.write(&format!("web-{}.log", fastrand::u64(..)), "");
        let mut command = world.program(&*PYTHON);
        command.arg(project("tests/servers/web.py")).arg(&log).args(pem).stdout(Stdio::piped());
        let mut process = Process(command.spawn().unwrap());
        let port = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = format!("127.0.0.1:{port}");
        Self { url: format!("{scheme}://{address}"), address, log, _process: process }
    }

    /// A line for each request, with its headers.
    pub fn saw(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// A cell that prints what the server has at this path.
    pub fn get(&self, path: &str) -> String {
        format!("import urllib.request\nprint(urllib.request.urlopen('{}{path}').read().decode())", self.url)
    }
}
