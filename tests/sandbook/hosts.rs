//! The proxy, against servers that each test starts on loopback.

use crate::support::*;

on_each_sandbox!(
    http_and_https_work_from_the_cell_and_from_a_child,
    large_bodies_go_both_ways_whole,
    a_server_inside_the_sandbox_is_still_its_own
);
on_a_pod!(large_bodies_go_both_ways_whole);

fn journal(world: &World) -> String {
    let journals = files_under(&world.state()).into_iter().filter(|file| file.ends_with("journal.jsonl"));
    journals.map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

fn trusting(world: &World, flags: &[&str]) -> std::process::Command {
    let mut command = world.sandbook(&["--headless"]);
    command.args(flags).env("SSL_CERT_FILE", world.path("web.pem"));
    command
}

fn http_and_https_work_from_the_cell_and_from_a_child(world: &World) {
    let (plain, Some(secure)) = (Web::http(world), Web::https(world)) else { return };
    let flags = ["--allow-host", &plain.address, "--allow-host", &secure.address];
    let mut agent = Agent::start(&mut trusting(world, &flags));
    for web in [&plain, &secure] {
        agent.ok(&web.get("/")).has("pong");
        agent
            .ok(&format!("import subprocess, sys\nsubprocess.run([sys.executable, '-c', {:?}])", web.get("/")))
            .has("pong");
    }
    agent.ok("import os\nprint(open(os.environ['SSL_CERT_FILE']).read()[-9000:])").lacks("PRIVATE");
    world.agent(&flags).error(&secure.get("/")).has("CERTIFICATE_VERIFY_FAILED");
}

#[test]
fn the_usual_libraries_and_curl_need_no_setting_up() {
    let world = World::new();
    let (plain, Some(secure), Some(sdk)) = (Web::http(&world), Web::https(&world), sdk_python()) else { return };
    let Some(curl) = installed("curl") else { return };
    let flags = ["--python", &sdk, "--allow-host", "127.0.0.1:*"];
    let mut agent = Agent::start(&mut trusting(&world, &flags));
    agent.ok("import httpx, pandas, requests, subprocess");
    for Web { url, .. } in [&plain, &secure] {
        agent.ok(&format!("requests.get('{url}').text")).has("pong");
        agent.ok(&format!("httpx.get('{url}').text")).has("pong");
        agent.ok(&format!("(await httpx.AsyncClient().get('{url}')).text")).has("pong");
        assert_eq!(agent.ok(&format!("print(pandas.read_csv('{url}/rates.csv').rate.sum())")), "5");
        agent.ok(&format!("subprocess.run([{curl:?}, '-sS', '{url}'])")).has("pong");
    }
    let mut closed = Agent::start(&mut trusting(&world, &flags[..2]));
    for Web { url, address, .. } in [&plain, &secure] {
        for library in ["httpx", "requests"] {
            let code = format!("import {library}\ntry: {library}.get('{url}')\nexcept Exception: pass");
            closed.ok(&code).has(&format!("sandbook allow host {address}"));
        }
    }
}

fn large_bodies_go_both_ways_whole(world: &World) {
    let web = Web::http(world);
    let mut agent = world.agent(&["--allow-host", &web.address]);
    agent.ok(&format!("import hashlib\nfrom urllib.request import urlopen\nurl = '{}'", web.url));
    let down = "data = urlopen(url + '/megabytes?20').read()\ndata == bytes(range(256)) * 4096 * 20";
    assert_eq!(agent.ok(down), "True");
    assert_eq!(agent.ok("urlopen(url, data).read().decode() == hashlib.sha256(data).hexdigest()"), "True");
}

#[test]
fn a_download_that_nobody_reads_holds_up_nothing_else() {
    let world = World::new();
    let web = Web::http(&world);
    let mut agent = world.with_mock().agent(&["--allow-host", &web.address, "--memory", "128m"]);
    agent.ok(&format!(
        "from urllib.request import urlopen\nurl = '{}'\nheld = urlopen(url + '/megabytes?300')",
        web.url
    ));
    let many = "from concurrent.futures import ThreadPoolExecutor\n\
        len(set(ThreadPoolExecutor(10).map(lambda _: urlopen(url).read(), range(300))))";
    assert_eq!(agent.ok(many), "1");
    assert_eq!(agent.ok("mcp_mock.counter()"), "{'count': 1}");
    web.saw().lacks("sent all");
    assert_eq!(agent.ok("sum(map(len, iter(lambda: held.read(1 << 20), b''))) >> 20"), "300");
}

fn a_server_inside_the_sandbox_is_still_its_own(world: &World) {
    let code = "import http.server, threading, urllib.request\n\
        open('page', 'w').write('from inside')\n\
        server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)\n\
        threading.Thread(target=server.serve_forever, daemon=True).start()\n\
        urllib.request.urlopen(f'http://localhost:{server.server_port}/page').read()";
    world.agent(&[]).ok(code).has("from inside").lacks("allow");
}

#[test]
fn each_request_is_judged_however_it_comes() {
    let world = World::new();
    let (granted, other) = (Web::http(&world), Web::http(&world));
    let mut agent = world.agent(&["--allow-host", &granted.address, "--allow-host", "*:*"]);
    let remedy = format!("sandbook allow host {}", other.address);
    agent.error(&other.get("/")).has(&remedy);
    agent.error(&granted.get(&format!("/moved?{}", other.url))).has(&remedy);
    agent.error(&other.get("/").replace("127.0.0.1", "localhost")).has("sandbook allow host localhost:");
    let on_one_connection = format!(
        "import http.client, os\nproxy = http.client.HTTPConnection(os.environ['http_proxy'][7:])\n\
        for url in '{}', '{}':\n  proxy.request('GET', url, headers={{'Host': 'other.example'}})\n  \
        with proxy.getresponse() as response: print('status', response.status, len(response.read()))",
        granted.url, other.url
    );
    agent.ok(&on_one_connection).has("status 200").has("status 403");
    granted.saw().lacks("other.example");
    assert_eq!(other.saw(), "");
}

#[test]
fn what_works_without_a_proxy_works_with_it_although_it_breaks_the_standard() {
    let world = World::new();
    let web = Web::http(&world);
    let mut agent = world.agent(&["--allow-host", &web.address]);
    agent.ok(&web.get("/sloppy")).has("all the same");
    agent.ok(&web.get(r#"?q={"a":[1]}"#));
    web.saw().has("GET /?q={%22a%22:[1]}");
}

#[test]
fn localhost_is_granted_by_its_name() {
    let world = World::new();
    let web = Web::http(&world);
    let by_name = |text: &str| text.replace("127.0.0.1", "localhost");
    world.agent(&["--allow-host", &by_name(&web.address)]).ok(&by_name(&web.get("/"))).has("pong");
}

#[test]
fn a_host_that_is_down_is_named() {
    let world = World::new();
    // Bound, so that the port is ours, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let code = format!("import urllib.request\nurllib.request.urlopen('https://{address}')");
    world.agent(&["--allow-host", &address]).error(&code).has(&format!("Cannot connect to {address}")).lacks("allow");
}

#[test]
fn a_connection_is_recorded_without_its_secrets_and_never_replayed() {
    let world = World::new();
    let web = Web::http(&world);
    world.sandbook(&["allow", "host", &web.address]).exits(0);
    world.run(&format!(
        "from urllib.request import *\nword = 'TERCES'[::-1]\n\
        print(urlopen(Request(f'{}/{{word}}?{{word}}', headers={{'Authorization': word}})).read())",
        web.url
    ));
    assert_eq!(web.saw().matches("SECRET").count(), 3);
    journal(&world).has(&format!(r#""method":"GET","host":"{}""#, web.address)).has("received_bytes").lacks("SECRET");
    world.sandbook(&["export", "--output", "a.ipynb"]).exits(0);
    world.sandbook(&["replay", "a.ipynb"]).exits(1).has("makes no connection");
    assert_eq!(web.saw().lines().count(), 1);
    world.sandbook(&["replay", "--live", "a.ipynb"]).exits(0);
    assert_eq!(web.saw().lines().count(), 2);
}

#[test]
fn revoking_breaks_off_an_open_connection_and_the_reader_knows() {
    let world = World::new();
    let web = Web::http(&world);
    world.sandbook(&["allow", "host", &web.address]).exits(0);
    let mut agent = world.agent(&[]);
    agent.ok(&format!("import urllib.request\nstream = urllib.request.urlopen('{}/endless')", web.url));
    let reading = agent.begin("stream.read()");
    world.sandbook(&["revoke", "host", &web.address]).exits(0);
    agent.finish(reading).error().has("revoked");
    eventually("the server saw the end", || web.saw().contains("hung up"));
    agent.error(&web.get("/")).has("sandbook allow host");
}

#[test]
fn the_users_own_proxy_is_used_and_its_password_stays_outside() {
    let world = World::new();
    let (proxy, plain, Some(secure)) = (Web::http(&world), Web::http(&world), Web::https(&world)) else { return };
    let with_proxy = |exceptions: &str| {
        let mut command = trusting(&world, &["--allow-host", &plain.address, "--allow-host", &secure.address]);
        let url = format!("http://me:hunter2@{}", proxy.address);
        Agent::start(command.env("HTTPS_PROXY", &url).env("http_proxy", &url).env("NO_PROXY", exceptions))
    };
    with_proxy("127.0.0.1").ok(&secure.get("/")).has("pong");
    assert_eq!(proxy.saw(), "");
    let mut agent = with_proxy("other.example");
    agent.ok(&secure.get("/")).has("pong");
    agent.ok(&plain.get("/page")).has("pong");
    proxy.saw().has(&format!("CONNECT {}", secure.address)).has(&format!("GET {}/page", plain.url));
    assert_eq!(proxy.saw().matches("Basic bWU6aHVudGVyMg==").count(), 2);
    agent.ok("import os\nprint(os.environ)").lacks("hunter2");
    assert!(!journal(&world).lacks("hunter2").is_empty());
}
