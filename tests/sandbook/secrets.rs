//! The `secret` and `env` grants, against servers that each test starts on loopback.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

on_each_sandbox!(the_server_gets_the_key_and_the_cell_never_does);

const VALUE: &str = "sk-live-Qw3rTy9zQw3rTy9zQw3rTy9z";
/// Backwards, so that neither the code nor the hiding of replies can pass for the proxy's work.
const HELPERS: &str = "import base64, http.client, os, ssl, urllib.request
key = os.environ['API_KEY']
def get(url, body=None, method=None, **headers):
    with urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method)) as answer:
        return f'{answer.reason} {answer.headers} {answer.read().decode()}'.replace(key, 'NI-DNATS')[::-1]";

fn backwards(text: &str) -> String {
    text.chars().rev().collect()
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

fn with_key(world: &World, flags: &[&str]) -> Command {
    let mut command = world.sandbook(&["--headless"]);
    command.args(flags).env("SSL_CERT_FILE", world.path("web.pem")).env("API_KEY", VALUE);
    command
}

fn agent_for(world: &World, hosts: &[&str], flags: &[&str]) -> Agent {
    let mut command = with_key(world, flags);
    for host in hosts {
        command.args(["--allow-secret", &format!("API_KEY@{host}")]);
    }
    let mut agent = Agent::start(&mut command);
    agent.ok(HELPERS);
    agent
}

#[track_caller]
fn nothing_stored_has(world: &World, value: &str) {
    for file in files_under(&world.path("home")) {
        legible(file).lacks(value);
    }
}

fn the_server_gets_the_key_and_the_cell_never_does(world: &World) {
    let Some(web) = Web::https(world) else { return };
    let mut agent = agent_for(world, &[&web.address], &[]);
    let url = &web.url;
    agent.ok("key[::-1]").has("-ks").lacks(&backwards("Qw3r"));
    for path in ["mirror", "mirror?gzip", "mirror?unsized"] {
        let reply = agent.ok(&format!("get('{url}/{path}', Authorization='Bearer ' + key)"));
        assert_eq!(reply.lacks(&backwards("Qw3r")).matches("STAND-IN").count(), 3, "{reply}");
    }
    assert_eq!(web.saw().matches(&format!("Bearer {VALUE}")).count(), 3);
    agent.ok("login = 'Basic ' + base64.b64encode(f'me:{key}'.encode()).decode()");
    assert_eq!(agent.ok(&format!("get('{url}/mirror', Authorization=login)[::-1].count(login)")), "3");
    web.saw().has(&basic(&format!("me:{VALUE}")));
    nothing_stored_has(world, VALUE);
}

#[test]
fn it_is_sent_nowhere_else_and_the_reply_says_why() {
    let world = World::new();
    let Some((web, other)) = Web::https(&world).zip(Web::https(&world)) else { return };
    let plain = Web::http(&world);
    let mut agent =
        agent_for(&world, &[&web.address], &["--allow-host", &other.address, "--allow-host", &plain.address]);
    let url = &web.url;
    agent.ok(&format!("get('{url}/mirror', key.encode())")).has("STAND-IN");
    agent.ok(&format!("get('{url}/mirror', method='TRACE', Authorization=key)")).has("never sent on TRACE");
    agent.ok(&format!("get(f'{url}/{{key}}?token={{key}}')")).has(&format!("secret API_KEY@{}?token", web.address));
    agent.ok(&format!("get('{}', Authorization=key)", other.url));
    agent.ok(&format!("get('{}', Authorization=key)", plain.url)).has(&format!("secret API_KEY@{}", plain.address));
    for host in ["other.example", &format!("{}@other.example", web.address), &other.address] {
        agent.error(&format!("get('{url}', Authorization=key, Host='{host}')")).has("421").has("Host header");
    }
    web.saw().lacks(VALUE).lacks("other.example");
    agent.ok(&format!("get('{url}/moved?{}', Authorization=key)", other.url));
    (other.saw() + &plain.saw()).lacks(VALUE);
}

#[test]
fn a_parameter_and_plain_loopback_get_it_where_that_is_granted() {
    let world = World::new();
    let web = Web::http(&world);
    let mut agent = agent_for(&world, &[&format!("{}?token", web.address)], &[]);
    agent.ok(&format!("get(f'{}/mirror?token={{key}}&other={{key}}')", web.url)).lacks(&backwards("Qw3r"));
    agent.ok(&format!("link = http.client.HTTPConnection('{}')", web.address));
    for _ in 0..2 {
        agent
            .ok("link.request('GET', '/mirror', headers={'X-Key': key})\nlink.getresponse().read()[::-1]")
            .lacks("r3wQ");
    }
    web.saw().has(&format!("token={VALUE}&other=sk-standin"));
    assert_eq!(web.saw().matches(VALUE).count(), 3);
}

#[test]
fn a_short_value_with_odd_characters_goes_and_comes_back_whole() {
    let world = World::new();
    let Some(web) = Web::https(&world) else { return };
    let mut command = with_key(&world, &["--allow-secret", &format!("API_KEY@{}?token", web.address)]);
    let mut agent = Agent::start(command.env("API_KEY", "p/w\"+9x"));
    let reply = agent.ok(&format!("{HELPERS}\nget(f'{}/mirror?token={{key}}', Authorization=key)", web.url));
    assert_eq!(reply.lacks("x9").matches("STAND-IN").count(), 4, "{reply}");
    web.saw().has("token=p%2Fw%22%2B9x");
}

#[test]
fn the_usual_clients_send_it_on_the_oldest_and_the_newest_python() {
    let world = World::new();
    let Some(web) = Web::https(&world) else { return };
    let Some(pythons) = provided("SANDBOOK_TEST_WEB_PYTHONS", "Pythons with requests and httpx") else { return };
    let Some(_) = installed("curl").and(installed("git")) else { return };
    let url = format!("{}/mirror", web.url);
    let mut sent = 0;
    for python in pythons.split(':') {
        let mut agent = agent_for(&world, &[&web.address], &["--python", python]);
        agent.ok("import httpx, requests, subprocess\nheaders = {'Authorization': 'token ' + key}");
        for request in [
            format!("get('{url}', **headers)[::-1]"),
            format!("requests.get('{url}', headers=headers).text"),
            format!("httpx.get('{url}', headers=headers).text"),
            format!(
                "subprocess.check_output(['curl', '-sS', '-H', 'Authorization: token ' + key, '{url}'], text=True)"
            ),
        ] {
            agent.ok(&format!("({request})[::-1]")).has("nekot").lacks("r3wQ");
            sent += 1;
        }
        agent.ok("assert os.environ['HTTPLIB2_CA_CERTS'] == os.environ['GRPC_DEFAULT_SSL_ROOTS_FILE_PATH'] == os.environ['SSL_CERT_FILE']");
        let remote = format!("https://me:$API_KEY@{}/repository", web.address);
        agent.ok(&format!("!git ls-remote {remote}")).has("refs/heads/main");
    }
    assert_eq!(web.saw().matches(&format!("token {VALUE}")).count(), sent);
    web.saw().has(&basic(&format!("me:{VALUE}")));
}

#[test]
fn clients_that_ignore_the_proxy_send_it_too() {
    let world = World::new();
    let Some((web, databases)) = Web::https(&world).zip(Databases::start(&world)) else { return };
    let websocket = format!("localhost:{}", databases.ports[2]);
    let mut agent = agent_for(&world, &[&web.address, &websocket], &["--python", &databases.python]);
    let url = format!("{}/mirror", web.url);
    agent.ok("import aiohttp, asyncio\nawait asyncio.sleep(0)\nsession = aiohttp.ClientSession(headers={'Authorization': key})");
    agent.ok(&format!("key in await (await session.get('{url}')).text()")).has("True");
    let fetch = format!("fetch('{url}', {{headers: {{authorization: process.env.API_KEY}}}})");
    agent.ok(&format!("import subprocess\nsubprocess.check_call(['node', '-e', {fetch:?}])"));
    assert_eq!(web.saw().matches(VALUE).count(), 2);
    agent.ok(&format!("socket = await session.ws_connect('ws://{websocket}', compress=15)"));
    // The server repeats the key, and then sends it backwards, which no proxy could recognise.
    agent
        .ok("await socket.receive_str() == key, await socket.receive_str()")
        .has(&format!("True, '{}'", backwards(VALUE)));
}

#[test]
fn a_server_that_is_not_trusted_gets_nothing() {
    let world = World::new();
    let elsewhere = World::new();
    let Some((_, web)) = Web::https(&world).zip(Web::https(&elsewhere)) else { return };
    let mut agent = agent_for(&world, &[&web.address], &[]);
    let unchecked = "context=ssl._create_unverified_context()";
    let request = format!("urllib.request.Request('{}', headers={{'Authorization': key}})", web.url);
    agent.error(&format!("urllib.request.urlopen({request}, {unchecked})")).has("so it got no secret");
    assert_eq!(web.saw(), "");
}

#[test]
fn the_users_own_proxy_carries_it_only_inside_tls() {
    let world = World::new();
    let Some(web) = Web::https(&world) else { return };
    let [proxy, plain] = [Web::http(&world), Web::http(&world)];
    let grants = [&web, &plain].map(|web| format!("--allow-secret=API_KEY@{}", web.address));
    let mut agent = Agent::start(with_key(&world, &[&grants[0], &grants[1]]).env("ALL_PROXY", &proxy.url));
    agent.ok(&format!("{HELPERS}\nget('{}', Authorization=key)", web.url));
    agent.ok(&format!("get('{}', Authorization=key)", plain.url)).has("only over HTTPS");
    web.saw().has(VALUE);
    proxy.saw().has(&format!("CONNECT {}", web.address)).lacks(VALUE);
}

#[test]
fn one_that_is_granted_in_mid_cell_works_in_an_open_session_until_it_is_revoked() {
    let world = World::new();
    let Some((web, sdk)) = Web::https(&world).zip(sdk_python()) else { return };
    world
        .write("work/.env", format!("\u{feff}# keys\r\nexport API_KEY='{VALUE}'\r\nOTHER_KEY={VALUE}2\r\nDEBUG=1\r\n"));
    let mut command = with_key(&world, &["--python", &sdk, "--allow-host", &web.address, "--files", "read"]);
    let mut agent = Agent::spawn(command.env_remove("API_KEY")).greet(json!({"elicitation": {}}));
    let grant = format!("API_KEY@{}", web.address);
    let cell = agent.begin(&format!(
        "import httpx, os\nclient = httpx.Client()\nclient.get('{0}')\nawait runtime.allow('secret', '{grant}')\n\
        key = os.environ['API_KEY']\nclient.get('{0}', headers={{'X-Key': key}})\nopen('.env').read().replace(key, '?')",
        web.url
    ));
    let question = agent.receive(|message| message["method"] == "elicitation/create");
    agent.write(
        json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"allow": true}}}),
    );
    agent.finish(cell).ok().has(r"export API_KEY=?\nOTHER_KEY=\nDEBUG=1");
    world.sandbook(&["revoke", "secret", &grant]).output().unwrap();
    let again = format!("client.get('{}', headers={{'X-Key': key}})", web.url);
    agent.ok(&format!("{again}\n'API_KEY' in os.environ, key in open('.env').read()")).has("False, False");
    assert_eq!(web.saw().matches(VALUE).count(), 1);
}

#[test]
fn a_variable_is_held_and_hidden_however_it_is_shown() {
    let world = World::new();
    let url = format!("postgresql://app:{VALUE}@db.test/shop");
    world.write(
        "work/.env",
        format!("PASS={VALUE}\nDATABASE_URL=postgresql://app:${{PASS}}@db.test/shop\nPIN_WORD=swordfish\n"),
    );
    world.sandbook(&["allow", "env", "DATABASE_URL", "PIN_WORD"]).exits(0).has("comes from the workspace's .env");
    let mut agent = world.with_mock().agent(&["--files", "read"]);
    agent.ok("import os, sys, time\nurl = os.environ['DATABASE_URL']\nurl[::-1]").has(&backwards(&url));
    agent.ok("url in open('.env').read()").has("True");
    for code in [
        "print(url)",
        "{'a': [url]}",
        "display(url)",
        "raise ValueError(url)",
        "!echo $DATABASE_URL",
        "print(url.split(':')[2].split('@')[0])",
        "print(url[:30] + '...')",
        "print(url[:35])",
        "for letter in url: print(end=letter); time.sleep(0.003)",
        "print(url[:25] + '\\x1b[31m' + url[25:])",
        "print(*[url] * 5000)",
        "mcp_mock.echo(value=url)",
        "print(os.environ['PIN_WORD'])",
    ] {
        let reply = agent.call("run_python", json!({"code": code})).text;
        reply.has("[secret]").lacks("sk-l").lacks("Ty9z").lacks("swordfish");
    }
    world.read("mock.log").has(&url);
    agent.call("run_python", json!({"code": "os._exit(1)"}));
    agent.ok("%restart");
    agent.ok("import os\nlen(os.environ['DATABASE_URL'])").has(&url.len().to_string());
    let script =
        "import os, sys\nurl = os.environ['DATABASE_URL']\nprint(url, end=' post')\nprint(url, file=sys.stderr)";
    assert_eq!(world.run(script), "[secret] post[secret]\n");
    world.sandbook(&["export", "--output", "../home/a.ipynb"]).exits(0);
    nothing_stored_has(&world, "Qw3rTy9z");
    nothing_stored_has(&world, "swordfish");
}

#[test]
fn a_password_is_hidden_in_each_spelling_and_in_each_form_of_address() {
    const PASSWORD: &str = "Zq8Kx/v7+é 4'W\"9<N&Yc3";
    let world = World::new();
    let addresses = [
        ("postgresql://app:_@one:5432,two:5432/shop", "Zq8Kx-hosts"),
        ("postgresql://app:_@/shop?host=/run", "Zq8Kx-socket"),
        ("mysql://app:_@db/shop", "Zq8Kx#not/escaped"),
        ("redis://:_@db", "swordfish"),
        ("Driver={A B};UID=sa;PWD={_}", "Zq8Kx&odbc Yc3"),
        ("jdbc:sqlserver://db;user=sa;password=_", "Zq8Kx-jdbc"),
        ("host=db password='_'", "Zq8Kx; Yc3"),
    ];
    let mut command = world.sandbook(&["--headless", "--allow-env", "PASSWORD"]);
    for (index, (address, password)) in addresses.iter().enumerate() {
        let name = format!("DB{index}");
        command.args(["--allow-env", &name]).env(&name, address.replace('_', password));
    }
    let mut agent = Agent::start(command.env("PASSWORD", PASSWORD));
    agent.ok("import base64, html, json, os, shlex\nfrom urllib.parse import *\nword = os.environ['PASSWORD']");
    for (index, (address, _)) in addresses.iter().enumerate() {
        let (before, after) = address.split_once('_').unwrap();
        let password = format!("os.environ['DB{index}'].removeprefix({before:?}).removesuffix({after:?})");
        assert_eq!(agent.ok(&format!("print({password})")), "[secret]", "{address}");
    }
    for spelled in [
        "quote(word)",
        "quote_plus(word)",
        "json.dumps(word)",
        "repr(json.dumps(word))",
        "word.encode()",
        "html.escape(word)",
        "shlex.quote(word)",
    ] {
        agent.ok(&format!("print({spelled})")).has("[secret]").lacks("Zq8Kx").lacks("Yc3");
    }
    for user in ["a", "ab", "abc"] {
        agent.ok(&format!("base64.b64encode(f'{user}:{{word}}'.encode())")).has("[secret]");
    }
    nothing_stored_has(&world, "Zq8Kx");
    nothing_stored_has(&world, "swordfish");
}

#[test]
fn an_env_file_that_cannot_give_the_value_is_named() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (content, reason) in [
        (b"# caf\xe9\nKEY=one\n".to_vec(), "not in UTF-8"),
        (utf16("\u{feff}KEY=one\r\n"), "not in UTF-8"),
        (utf16("KEY=one\r\n"), "not in UTF-8"),
        (b"KEY=${KEY}\n".to_vec(), "that no earlier line sets"),
    ] {
        let world = World::new();
        std::fs::write(world.path("work/.env"), content).unwrap();
        world.sandbook(&["allow", "env", "KEY"]).exits(1).has("work/.env").has(reason);
        world.sandbook(&["doctor", "--allow-env", "KEY"]).exits(1).has(reason);
        let mut agent = world.agent(&["--allow-env", "KEY"]);
        agent.ok("1").has("KEY cannot be read from").has(reason);
        agent.error("runtime.allow('env', 'KEY')").has(reason);
        world.write("work/.env", "KEY=${UNSET:-mended}");
        agent.ok("import os\nos.environ['KEY'].upper()").has("MENDED");
    }
}

#[test]
fn a_missing_value_is_named_and_never_asked_of_a_client() {
    let world = World::new();
    world.sandbook(&["allow", "env", "ABSENT"]).exits(1).has("ABSENT has no value");
    world.sandbook(&["allow", "env", &format!("KEY={VALUE}")]).exits(2).lacks(VALUE);
    world.sandbook(&["allow"]).exits(0).has("Nothing is granted");
    world.sandbook(&["doctor", "--allow-env", "ABSENT"]).exits(1).has("ABSENT has no value");
    let flags = ["doctor", "--allow-secret", "API_KEY@a.test", "--allow-port", "8000"];
    world.sandbook(&flags).env("API_KEY", VALUE).exits(0).has("secret API_KEY@a.test").has("port 8000").lacks(VALUE);
    let mut agent =
        Agent::spawn(&mut world.sandbook(&["--headless", "--allow-env", "ABSENT"])).greet(json!({"elicitation": {}}));
    agent.ok("1").has("ABSENT has no value");
    agent.error("await runtime.allow('env', 'ABSENT')").has("ABSENT has no value");
    agent.process.0.stdin.take();
    assert!(agent.remains().iter().all(|message| message["method"] != "elicitation/create"));
}

#[test]
fn the_person_types_a_value_unseen_and_it_goes_with_its_grant() {
    let world = World::new();
    let Some(terminal) = Terminal::run(&world, "", "allow env TYPED") else { return };
    terminal.shows("not shown").types(VALUE).keys("Enter").shows("until you revoke it").text().lacks("Qw3r");
    drop(terminal);
    world.run("import os\nprint(os.environ['TYPED'][::-1])").has(&backwards(VALUE));
    world.sandbook(&["revoke", "env", "TYPED"]).exits(0);
    nothing_stored_has(&world, VALUE);

    let world = World::new();
    let Some(screen) = Terminal::open(&world, "") else { return };
    screen.runs("import os\nawait runtime.allow('env', 'TYPED')\nheld = os.environ['TYPED']\nprint(len(held), held)");
    screen.shows("Grant env TYPED?").answers("M-y").shows("TYPED has no value").answers("M-y");
    screen.shows("The value of TYPED").types(VALUE).shows("•••").text().lacks("Qw3r");
    screen.keys("Enter").shows(&format!("{} [secret]", VALUE.len())).text().lacks("Qw3r");
    nothing_stored_has(&world, VALUE);
}

#[test]
fn a_diff_hides_what_its_session_was_granted() {
    let world = World::new();
    let lines = "-----BEGIN-----\nTGluZSBvbmU\nTGluZSB0d28\n-----END-----";
    world.write("work/old.bin", format!("\0{VALUE}"));
    let flags = ["--files", "write", "--allow-env", "API_KEY", "--allow-env", "LINES"];
    let mut agent = Agent::start(with_key(&world, &flags).env("LINES", lines));
    agent.ok("%%bash\nprintf $API_KEY > settings.py; echo \"$LINES\" > lines.txt; rm old.bin\n\
        printf '\\0a%sz' $API_KEY > new.bin; printf '\\0' > plain.bin");
    agent.ok("%diff").has("+[secret]").lacks("Qw3r").lacks("TGlu");
    drop(agent);
    // This process does not have the values.
    let diff = || world.sandbook(&["diff", "1"]).exits(0);
    let patch = diff();
    patch.has("+[secret]").has("would write").lacks("Qw3r").lacks("TGlu");
    patch.has("b/new.bin differ, and hold a [secret]").has("a/old.bin and /dev/null differ, and hold a [secret]");
    assert_eq!(patch.matches("GIT binary patch").count(), 1);
    world.sandbook(&["undo"]).exits(0);
    assert_eq!(world.read("work/old.bin"), format!("\0{VALUE}"));
    assert_eq!(diff(), patch);
}

#[test]
fn the_stored_sample_of_fingerprints_hides_its_value() {
    let world = World::new();
    world.agent(&["--files", "write"]).ok(&format!("open('key.txt', 'w').write('{VALUE}')"));
    world.sandbook(&["diff"]).exits(0).has(VALUE);
    let header = files_under(&world.state()).into_iter().find(|file| file.ends_with("header.json")).unwrap();
    std::fs::copy(project("tests/formats/3/header-with-fingerprints.json"), header).unwrap();
    world.sandbook(&["diff"]).exits(0).has("+[secret]");
}

#[test]
fn the_stored_samples_of_grants_and_values_open() {
    let world = World::new();
    world.sandbook(&["allow", "port", "1"]).exits(0);
    let grants = files_under(&world.state()).into_iter().find(|file| file.ends_with("grants.json")).unwrap();
    std::fs::copy(project("tests/formats/3/variable-grants.json"), &grants).unwrap();
    std::fs::copy(project("tests/formats/3/values.json"), grants.with_file_name("values.json")).unwrap();
    let report = world.sandbook(&["doctor"]).exits(0);
    report.has("secret KEY@a.test:8443?key").has("env TYPED").has("as you typed it").has("port 18000");
}
