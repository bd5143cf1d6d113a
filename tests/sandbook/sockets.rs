//! Clients that know nothing of the proxy, and servers that cells run.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::Command;

use crate::support::*;

on_each_sandbox!(
    a_socket_reaches_what_is_granted_and_nothing_else,
    a_name_is_looked_up_only_once_it_is_granted,
    a_cells_server_is_opened_from_the_host,
);
on_a_pod!(a_socket_reaches_what_is_granted_and_nothing_else, a_cells_server_is_opened_from_the_host);
on_each_sandbox_with_namespaces!(sockets_work_before_and_after_the_workspace_becomes_writable);

const TALK: &str = "import socket
def talk(host, port, timeout=20):
    with socket.create_connection((host, port), timeout) as link, link.makefile() as lines:
        first = lines.readline()
        link.sendall(b'ping')
        link.shutdown(socket.SHUT_WR)
        return first.strip() + ' ' + lines.read()";

/// It speaks first, as MySQL does, and answers after the client has closed its half.
fn greeter() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let greet = |mut stream: TcpStream| {
        let mut text = String::new();
        stream.write_all(b"hello\n")?;
        stream.read_to_string(&mut text)?;
        stream.write_all(text.to_uppercase().as_bytes())
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || greet(stream));
        }
    });
    port
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A `sandbook` for which `db.test` is loopback, and whose only name server is the socket that is returned.
fn with_private_names(world: &World) -> Option<(Command, UdpSocket)> {
    if !nix::unistd::geteuid().is_root() {
        return skip("root");
    }
    let address = format!("127.53.{}.{}", fastrand::u8(..), fastrand::u8(1..));
    let name_server = UdpSocket::bind((address.as_str(), 53)).unwrap();
    name_server.set_nonblocking(true).unwrap();
    world.write("hosts", "127.0.0.1 localhost db.test\n");
    world.write("resolv.conf", format!("nameserver {address}\noptions timeout:1 attempts:1\n"));
    let script = r#"mount --bind ../hosts /etc/hosts && mount --bind ../resolv.conf /etc/resolv.conf && exec "$@""#;
    let mut command = world.program(installed("unshare")?);
    command.args(["--mount", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_sandbook"), "--headless"]);
    Some((command, name_server))
}

fn a_socket_reaches_what_is_granted_and_nothing_else(world: &World) {
    let [granted, other] = [greeter(), greeter()];
    let down = free_port();
    world.sandbook(&["allow", "host", &format!("localhost:{granted}"), &format!("127.0.0.1:{down}")]).exits(0);
    let mut agent = world.agent(&[]);
    agent.ok(TALK);
    agent
        .ok(&format!("talk('localhost', {granted}), talk('127.0.0.1', {granted}, None)"))
        .has("'hello PING', 'hello PING'");
    assert_eq!(agent.ok(&format!("%%bash\nexec 3<>/dev/tcp/localhost/{granted}\nhead -n1 <&3")), "hello");
    agent.error(&format!("talk('localhost', {other})")).has(&format!("sandbook allow host localhost:{other}"));
    agent
        .error(&format!("talk('127.0.0.1', {down})"))
        .has("ConnectionRefusedError")
        .has("Cannot connect")
        .lacks("allow");
    agent.call("run_python", json!({"code": "import os\nos._exit(1)"}));
    agent.ok(&format!("held = socket.create_connection(('localhost', {granted}))\nheld.recv(6)")).has("hello");
    let reading = agent.begin("held.recv(1)");
    world.sandbook(&["revoke", "host", &format!("localhost:{granted}")]).exits(0);
    agent.finish(reading).error().has("ConnectionResetError").has("revoked");
    let journal = files_under(&world.state()).into_iter().find(|file| file.ends_with("journal.jsonl")).unwrap();
    legible(journal).has(&format!(r#""method":"TCP","host":"localhost:{granted}""#)).has(r#"\"sent_bytes\":4"#);
}

fn a_name_is_looked_up_only_once_it_is_granted(world: &World) {
    let Some((mut command, name_server)) = with_private_names(world) else { return };
    let port = greeter();
    let mut agent = Agent::start(command.args(["--allow-host", "*.test:*", "--allow-host", "127.0.0.1:*"]));
    agent.ok(TALK);
    agent.ok(&format!("talk('DB.test', {port}), talk('db.test', {port}, None)")).has("'hello PING', 'hello PING'");
    agent.error("talk('secret.example', 5432)").has("sandbook allow host secret.example:5432");
    assert!(name_server.recv(&mut [0; 512]).is_err());
    // The host waits a second for its name server, and the client's own timeout must apply meanwhile.
    agent.error("talk('slow.test', 1, 0.1)").has("timed out");
    eventually("a granted name is looked up", || name_server.recv(&mut [0; 512]).is_ok());
}

#[test]
fn real_clients_work_unchanged_on_every_sandbox() {
    let host = World::new();
    let Some((web, databases)) = Web::https(&host).zip(Databases::start(&host)) else { return };
    let script = std::fs::read_to_string(project("tests/clients/tcp_clients.py")).unwrap();
    let [postgres, redis, websocket] = &databases.ports;
    let https = web.address.rsplit(':').next().unwrap();
    let arguments = json!([databases.python, "-c", script, "db.test", postgres, redis, websocket, https]);
    for world in
        [Sandbox::Native, Sandbox::Landlock, Sandbox::Docker, Sandbox::Podman].into_iter().filter_map(World::on)
    {
        let Some((mut command, _name_server)) = with_private_names(&world) else { return };
        match world.sandbox {
            Sandbox::Docker | Sandbox::Podman => command.args(["--mount", &format!("{0}:{0}", databases.folder)]),
            _ => command.args(["--python", &databases.python]),
        };
        command.args(["--allow-host", "db.test:*", "--allow-host", "127.0.0.1:*", "--allow-env", "PGPASSWORD"]);
        command.env("SSL_CERT_FILE", host.path("web.pem")).env("PGPASSWORD", Databases::PASSWORD);
        let reply = Agent::start(&mut command)
            .ok(&format!("import subprocess\nsubprocess.run({arguments}).check_returncode()"));
        reply
            .has("psycopg True 5000050000\nredis True\nurllib3 b'pong'\nwebsockets HI\nasyncpg True\naiohttp {'pong'}");
        reply.has("aiohttp's websocket no key\naiohttp's websocket no key\nnode pong");
    }
}

fn sockets_work_before_and_after_the_workspace_becomes_writable(world: &World) {
    let port = greeter();
    let talk = format!("talk('localhost', {port})");
    let mut agent = world.agent(&["--allow-host", &format!("localhost:{port}")]);
    agent.ok(&format!("{TALK}\n{talk}")).has("hello PING");
    agent.ok("import subprocess\nchild = subprocess.Popen('bash', stdin=subprocess.PIPE, text=True)");
    world.sandbook(&["allow", "files", "write"]).exits(0);
    let script = format!("exec 3<>/dev/tcp/localhost/{port}; head -n1 <&3 > {{os.getcwd()}}/heard");
    agent.ok(&format!("import os\nchild.communicate(f'{script}');")).has("Files added: heard");
    assert_eq!(world.read("work/heard"), "hello\n");
    for ending in ["pass", "import os; os._exit(1)", "%restart", "pass"] {
        agent.ok(&format!("{TALK}\nopen('said', 'w').write({talk})"));
        assert_eq!(world.read("work/said"), "hello PING");
        agent.ok(&format!("%%bash\nrm said\nexec 3<>/dev/tcp/localhost/{port}\nhead -n1 <&3")).has("hello");
        agent.call("run_python", json!({"code": ending}));
    }
}

#[test]
fn a_socket_waits_for_the_person_unless_the_cells_own_server_turns_up() {
    for world in [Sandbox::Native, Sandbox::Landlock].into_iter().filter_map(World::on) {
        let port = greeter();
        let mut agent = Agent::spawn(&mut world.sandbook(&["--headless"])).greet(json!({"elicitation": {}}));
        let is_question = |message: &Value| message["method"] == "elicitation/create";
        let cell = agent.begin(&format!("{TALK}\ntalk('localhost', {port})"));
        let question = agent.receive(is_question);
        question["params"]["message"].to_string().has(&format!("localhost:{port}"));
        let yes = json!({"action": "accept", "content": {"allow": true}});
        agent.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}));
        agent.finish(cell).ok().has("hello PING");

        let own = free_port();
        let late =
            format!("threading.Timer(0.3, lambda: servers.append(socket.create_server(('127.0.0.1', {own})))).start()");
        agent.ok(&format!("import threading\nservers = []\n{late}\nsocket.create_connection(('127.0.0.1', {own}))"));
        agent.receive(is_question);

        let cell = agent.begin(&format!("kept = 1\ntalk('localhost', {})", greeter()));
        agent.receive(is_question);
        agent.cancel(cell);
        agent.ok("print('kept', kept)").has("kept 1");
    }
}

fn a_cells_server_is_opened_from_the_host(world: &World) {
    let port = free_port();
    let page = || {
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.write_all(b"GET /page HTTP/1.0\r\n\r\n")?;
        BufReader::new(stream).lines().last().transpose()
    };
    let mut agent = world.agent(&[]);
    agent.ok(&format!(
        "import http.server, threading, urllib.request\nopen('page', 'w').write('from inside')\n\
        server = http.server.ThreadingHTTPServer(('', {port}), http.server.SimpleHTTPRequestHandler)\n\
        threading.Thread(target=server.serve_forever, daemon=True).start()"
    ));
    agent.ok(&format!("urllib.request.urlopen('http://localhost:{port}/page').read()")).has("from inside");
    assert!(page().is_err());
    agent.error(&format!("await runtime.allow('port', {port})")).has(&format!("sandbook allow port {port}"));
    world.sandbook(&["allow", "port", &port.to_string()]).exits(0);
    eventually("the page opens", || page().is_ok_and(|text| text.as_deref() == Some("from inside")));
    assert!(TcpStream::connect(("127.0.0.2", port)).is_err());
    if world.sandbox == Sandbox::Landlock {
        // `python -m http.server` takes the first.
        agent.ok("import socket\nsocket.getaddrinfo(None, 1, flags=socket.AI_PASSIVE)[0][4]").has("0.0.0.0");
        let address = agent.ok("print(server.socket.getsockname()[0])");
        let address = format!("{address}:{port}").parse().unwrap();
        assert!(TcpStream::connect_timeout(&address, std::time::Duration::from_millis(200)).is_err());
    }
    world.sandbook(&["revoke", "port", &port.to_string()]).exits(0);
    eventually("the port closes", || TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    World::new().agent(&["--allow-port", &port]).ok("1").has(&format!("Port {port} cannot be opened"));
}
