//! REST APIs as servers: a FastAPI service, GitHub's document, and documents that show one thing each.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use crate::support::*;

const TOKEN: &str = "sk-live-Qw3rTy9zQw3rTy9z";

/// A script of `tests/servers` that serves on loopback.
struct Site {
    url: String,
    log: PathBuf,
    _process: Process,
}

impl Site {
    fn echo(world: &World) -> Self {
        Self::start(world, &PYTHON, "echo_api.py")
    }

    fn start(world: &World, python: &str, script: &str) -> Self {
        let log = world.write(&format!("site-{}.log", fastrand::u64(..)), "");
        let mut command = world.program(python);
        command.arg(project("tests/servers").join(script)).arg(&log).stdout(Stdio::piped());
        let mut process = Process(command.spawn().unwrap());
        let port = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url: format!("http://127.0.0.1:{port}"), log, _process: process }
    }

    fn saw(&self) -> String {
        legible(&self.log)
    }
}

fn document(paths: Value) -> Value {
    json!({"openapi": "3.0.3", "paths": paths})
}

fn entry(world: &World, name: &str, document: impl ToString, site: &Site) -> Value {
    json!({"openapi": world.write(name, document.to_string()), "baseUrl": site.url})
}

#[test]
fn a_fastapi_service_is_a_server_like_any_other() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let site = Site::start(&world, &python, "shop_api.py");
    let headers =
        json!({"Authorization": format!("Bearer {TOKEN}"), "X-Shop": "till-7-north", "X-Version": "2022-11-28"});
    world.set_servers(json!({"shop": {"openapi": format!("{}/openapi.json", site.url), "headers": headers}}));
    let mut agent = world.agent(&["--allow-tool", "shop.*"]);
    assert_eq!(
        agent.ok("print(runtime.search_tool_docs('purchases')[0]['tool'], len(list(mcp_shop)))"),
        "get_order 12"
    );
    agent.ok("help(mcp_shop.upload)").has("upload(photos: list[bytes], caption: str, body: dict = None)");
    agent.ok("help(mcp_shop.add_category)").has(r#"-> {"name": str, "parent": NotRequired[{"name": str"#);
    for (call, expected) in [
        ("get_order('a b?', ['x', 'y&z'], True, x_trace='t', basket='b')", "['a b?', ['x', 'y&z'], True, 't', 'b']"),
        ("get_order('1', paid=None)", "['1', [], None, None, None]"),
        ("get_order('1', basket='a/b+c==')[4]", "a/b+c=="),
        ("cancel_order('1')", "None"),
        ("add_category('tea', parent={'name': 'a', 'parent': {'name': 'b'}})['parent']['parent']['name']", "b"),
        ("add_category(body={'name': 'tea'})['name']", "tea"),
        ("put_note(1, 'a', body='text', body_id=2)", "[1, {'id': 2, 'title': 'a', 'body': 'text'}]"),
        ("put_note(1, body={'title': 'a'})", "[1, {'title': 'a'}]"),
        ("add_up([1, 2 ** 70])", "{'result': 1180591620717411303425}"),
        ("log_in(user='é &', roles=['a', 'b'])", "['é &', ['a', 'b']]"),
        ("upload([b'\\0\\xff'], 'é')", "['é', ['photos', 'application/octet-stream', [0, 255]]]"),
        (
            "upload([('a.png', b'1', 'image/png'), 'x'], 'c')[1:]",
            "[['a.png', 'image/png', [49]], ['photos', 'application/octet-stream', [120]]]",
        ),
        ("file_report(('a.csv', 'a,b'), 'tax')", "['tax', 'a.csv', 'a,b']"),
        ("upload([('a.txt', '1')], 'c')[1][::2]", "['a.txt', [49]]"),
        ("download('application/zip', '00ff').data", r"b'\x00\xff'"),
        ("download('image/png', '89')", "<Image image/png .data has 1 bytes>"),
        ("download('text/plain; charset=latin1', '5be95d')", "[é]"),
        ("download('text/plain', 'ff').data", r"b'\xff'"),
        ("download('text/plain', '61', raw=True)['headers']['x-page']", "2"),
        ("busy('0')", "3"),
        ("busy('date')", "3"),
    ] {
        assert_eq!(agent.ok(&format!("print(mcp_shop.{call})")), expected, "{call}");
    }
    let from_a_file = "open('tea.csv', 'w').write('a')\nmcp_shop.upload([open('tea.csv', 'rb')], 'c')[1][0]";
    agent.ok(from_a_file).has("tea.csv");
    agent.ok("runtime.call_tool('shop', 'cancel_order', {'id': '1'}, raw=True)").has("{'status': 204");
    for (call, words) in [
        ("get_order('missing')", r#"MCPError: HTTP 404 Not Found: {"detail":"no such order"}"#),
        ("busy('3600')", "HTTP 429 Too Many Requests (Retry-After: 3600): slow down"),
        ("get_order('1', tags=[])", r#"there is no argument "tags""#),
        ("get_order('..')", "id is part of the path"),
        ("cancel_order('')", "id is part of the path"),
        ("get_order('1', x_trace='a\\r\\nHost: b')", "x-trace has a line break"),
        ("add_category()", "missing: name"),
        ("add_category('a', body={})", "either the whole body or its fields"),
    ] {
        agent.error(&format!("mcp_shop.{call}")).has(words);
    }
    agent.error("runtime.call_tool('shop', 'get_order', {'id': '1', 'colour': 2})").has(r#"no argument "colour""#);

    let other = Site::echo(&world);
    agent.ok(&format!("mcp_shop.elsewhere('{}/moved')", other.url)).has("GET /moved");
    other.saw().has("sandbook/").lacks(TOKEN).lacks("till-7-north");
    agent.ok("mcp_shop.elsewhere('/mirror')['x-version']").has("2022-11-28");
    site.saw().has(TOKEN).has("till-7-north");
    assert_eq!(agent.ok("print(*mcp_shop.mirror()['authorization'])").replace(' ', ""), "Bearer[secret]");
    agent.error("mcp_shop.mirror(500)").has("HTTP 500").lacks(TOKEN).lacks("till-7-north");
    drop(agent);
    world.sandbook(&["servers"]).exits(0).has("shop").lacks(TOKEN);
    for file in files_under(&world.state()) {
        legible(file).lacks(TOKEN).lacks("till-7-north");
    }
}

#[test]
fn an_answer_never_repeats_a_key_of_the_address_or_of_a_cookie() {
    const ACCOUNT: &str = "023e105f4ecef8ad9ca31a8372d0c353";
    const SESSION: &str = "5f4dcc3b5aa765d61d8327deb882cf99";
    let world = World::new();
    let site = Site::echo(&world);
    let parameters = json!([{"name": "text", "in": "query"}]);
    let paths = json!({"/say": {"get": {"operationId": "say", "parameters": parameters}}});
    let mut shop = entry(&world, "shop.json", document(paths), &site);
    shop["baseUrl"] = format!("{}/{ACCOUNT}?api_key={TOKEN}&region=eu-west-1", site.url).into();
    shop["headers"] = json!({"Cookie": format!("zone=eu-west-1; sessionid={SESSION}")});
    let mut agent = world.set_servers(json!({"shop": shop})).agent(&[]);
    // In capitals, so that only what the cell holds counts, and not what a reply hides.
    let answer = agent.ok(&format!("print(mcp_shop.say('{SESSION}')[0].upper())"));
    assert_eq!(answer, format!("GET /{ACCOUNT}/say?api_key=[secret]&region=eu-west-1&text=[secret]").to_uppercase());
    site.saw().has(TOKEN).has(SESSION);
}

#[test]
fn an_answer_never_repeats_a_key_in_another_spelling() {
    let world = World::new();
    let site = Site::echo(&world);
    let answer = r#"["Zq8Kx\/v7Lm+Tr4W==", "Zq8Kx/v7Lm\u002bTr4W\u003d\u003d", "Zq8Kx/v7Lm%2BTr4W%3D%3D"]"#;
    world.write("work/answer.json", answer);
    let mut shop = entry(&world, "shop.json", document(json!({"/files/answer.json": {"get": {}}})), &site);
    shop["headers"] = json!({"X-Api-Key": "Zq8Kx/v7Lm+Tr4W=="});
    let mut agent = world.set_servers(json!({"shop": shop})).agent(&[]);
    assert_eq!(agent.ok("print(*map(str.upper, mcp_shop.get_files_answer_json()))"), "[SECRET] [SECRET] [SECRET]");
}

#[test]
fn every_operation_of_githubs_document_lists() {
    let Some(modules) = provided("SANDBOOK_TEST_NODE_MODULES", "GitHub's OpenAPI document") else { return };
    let path = format!("{modules}/@octokit/openapi/generated/api.github.com.json");
    let operations = legible(&path).matches("\n        \"operationId\"").count();
    let webhooks =
        legible(&path).split("\n  \"x-webhooks\"").nth(1).unwrap().matches("\n        \"operationId\"").count();
    let world = World::new();
    let site = Site::echo(&world);
    world.set_servers(json!({"github": {"openapi": path, "baseUrl": site.url}}));
    let mut agent = world.agent(&["--allow-tool", "*"]);
    let created = agent.ok("mcp_github.issues_create('me', 'tea', title='a', body='b', labels=['c'])");
    created.has("POST /repos/me/tea/issues").has(r#"{"title":"a","body":"b","labels":["c"]}"#);
    assert_eq!(agent.ok("len(runtime.list_tools('github'))"), (operations - webhooks).to_string());
    agent.ok("[hit['tool'] for hit in runtime.search_tool_docs('merge a pull request')]").has("pulls/merge");
    agent.ok("runtime.search_tool_docs('create an issue')[0]['tool']").has("'issues/create'");
    let asset = agent.ok("mcp_github.repos_upload_release_asset('me', 'tea', 1, name='a.zip', body=b'PK')");
    asset.has("/releases/1/assets?name=a.zip', 'application/octet-stream', 'PK'");
    agent
        .ok("mcp_github.markdown_render_raw(body='# a', content_type='text/x-markdown')")
        .has("'text/x-markdown', '# a'");
}

#[test]
fn swagger_2_in_yaml_has_its_own_ways_to_say_things() {
    let world = World::new();
    let site = Site::echo(&world);
    let yaml = format!(
        "\u{feff}# Pets\nswagger: 2.0\nhost: {}\nbasePath: /v2\nschemes: [http]\n\
        paths:\n  /pets/{{id}}/photo:\n    post:\n      parameters:\n\
        \x20     - {{name: y, in: query, type: array, items: {{type: string, enum: [NO, on]}}}}\n\
        \x20     - {{name: photo, in: formData, type: file}}\n\
        \x20 /pets:\n    put:\n      parameters: [{{name: pet, in: body, schema: {{$ref: '#/definitions/Pet'}}}}]\n\
        \x20     responses: {{200: {{schema: {{$ref: '#/definitions/Pet'}}}}}}\n\
        \x20   patch:\n      parameters: [{{name: tags, in: formData, type: array, collectionFormat: pipes}}]\n\
        definitions:\n  Pet: {{properties: {{name: {{type: string}}, mate: {{$ref: '#/definitions/Pet'}}}}}}\n",
        site.url.trim_start_matches("http://")
    );
    world.write("home/.config/sandbook/pets.yaml", yaml.replace('\n', "\r\n"));
    let mut agent = world.set_servers(json!({"pets": {"openapi": "pets.yaml"}})).agent(&["--allow-tool", "*"]);
    agent.ok("mcp_pets.post_pets_id_photo").has(r#"(id: str, y: list[Literal["NO", "on"]] = None, photo: bytes"#);
    let upload = agent.ok("mcp_pets.post_pets_id_photo(1, ['NO', 'on'], b'x')");
    upload.has("POST /v2/pets/1/photo?y=NO,on").has("multipart/form-data").has(r#"filename="photo""#);
    agent.ok("mcp_pets.put_pets(name='Rex')").has(r#"['PUT /v2/pets', 'application/json', '{"name":"Rex"}']"#);
    agent.ok("mcp_pets.patch_pets(tags=['a', 'b'])").has("'application/x-www-form-urlencoded', 'tags=a%7Cb'");
}

#[test]
fn servers_may_be_relative_or_an_operations_own_and_a_base_url_replaces_them_all() {
    let world = World::new();
    let site = Site::echo(&world);
    let other = Site::echo(&world);
    let own = json!([{"url": format!("{}/{{zone}}", other.url), "variables": {"zone": {"default": "eu"}}}]);
    let mut api = document(json!({"/a": {"get": {}}, "/b": {"get": {"servers": own}}}));
    api["servers"] = json!([{"url": "../v1"}]);
    world.write("work/api.json", api.to_string());
    let headers = json!({"Authorization": TOKEN});
    world.set_servers(json!({
        "own": {"openapi": format!("{}/private/api.json", site.url), "headers": headers},
        "stored": {"openapi": format!("{}/to/{}/files/api.json", site.url, other.url), "headers": headers},
        "moved": {"openapi": format!("{}/files/api.json", other.url), "baseUrl": format!("{}/test/?v=2", site.url), "headers": headers},
    }));
    let mut agent = world.agent(&[]);
    agent.ok("mcp_moved.get_b()").has("GET /test/b?v=2");
    agent.ok("mcp_stored.get_a()").has("/v1/a");
    other.saw().lacks(TOKEN);
    agent.ok("mcp_own.get_a(), mcp_own.get_b()").has("GET /v1/a").has("GET /eu/b");
    other.saw().has("GET /eu/b");
}

#[test]
fn a_body_goes_in_the_content_type_that_fits_and_names_do_not_clash() {
    let world = World::new();
    let site = Site::echo(&world);
    let schema = json!({"schema": {"allOf": [{"properties": {"id": {}}}, {"properties": {"meta": {}, "data": {}}}]}});
    let parameters = json!([
        {"name": "id", "in": "query"},
        {"name": "Host", "in": "header"},
        {"name": "v", "in": "query", "required": true, "schema": {"default": 2}},
    ]);
    let several = json!({"content": {"text/csv": {}, "application/json": schema}});
    let mut form = schema.clone();
    form["encoding"] = json!({"meta": {"style": "deepObject"}});
    let api = document(json!({
        "/rows/{id}": {"post": {"operationId": "same", "parameters": parameters, "requestBody": several}},
        "/form": {"post": {"operationId": "same", "requestBody": {"content": {"application/x-www-form-urlencoded": form}}}},
    }));
    let mut agent =
        world.set_servers(json!({"t": entry(&world, "api.json", api, &site)})).agent(&["--allow-tool", "*"]);
    let sent = agent.ok("mcp_t.same(1, query_id=2, body_id=3, data=b'a')");
    sent.has(r#"['POST /rows/1?id=2&v=2', 'application/json', '{"id":3,"data":"YQ=="}']"#);
    agent.ok("mcp_t.same(1, body='a,b')").has("'text/csv', 'a,b'");
    agent.ok("mcp_t.same(1, body='[1]', content_type='application/json')").has("'application/json', '[1]'");
    agent.error("mcp_t.same(1, Host='other')").has(r#"no argument "Host""#);
    agent.ok("mcp_t.post_form(meta={'a': 1})").has("meta%5Ba%5D=1");
}

#[test]
fn only_reading_is_unasked_and_a_replay_sends_nothing() {
    let world = World::new();
    let site = Site::echo(&world);
    let api = document(
        json!({"/delete": {"get": {}, "head": {}, "options": {}, "post": {}, "put": {}, "patch": {}, "delete": {}}}),
    );
    world.set_servers(json!({"t": entry(&world, "api.json", api, &site)}));
    let mut agent = world.agent(&["--deny", "t.options_*"]);
    agent.ok("mcp_t.get_delete(), mcp_t.head_delete(raw=True)['status']").has("GET /delete").has("200");
    agent.error("mcp_t.options_delete()").has("t.options_*");
    for method in ["post", "put", "patch", "delete"] {
        agent.error(&format!("mcp_t.{method}_delete()")).has(&format!("sandbook allow tool 't.{method}_delete'"));
    }
    drop(agent);
    world.run("print(mcp_t.put_delete(), mcp_t.put_delete(raw=True)['status'])");
    world.sandbook(&["export", "--output", "calls.ipynb"]).exits(0);
    world.sandbook(&["replay", "calls.ipynb"]).exits(0);
    assert_eq!(site.saw().lines().count(), 4);
}

#[test]
fn what_is_wrong_with_an_entry_is_named_and_spoils_no_other() {
    let world = World::new();
    let site = Site::echo(&world);
    let good = document(json!({"/a": {"get": {}}}));
    let with_reference = |target: &str| document(json!({"/a": {"get": {"parameters": [{"$ref": target}]}}}));
    let remote = format!("{}/files/other.json#/P", site.url);
    let large = entry(&world, "work/large.json", "", &site);
    std::fs::File::create(world.path("work/large.json")).unwrap().set_len(41 << 20).unwrap();
    let latin1 = entry(&world, "latin1.yaml", "", &site);
    std::fs::write(world.path("latin1.yaml"), b"openapi: 3.0.3\npaths: {/gr\xf6\xdfe: {get: {}}}").unwrap();
    let cases = [
        (latin1, "latin1.yaml cannot be used: it is not in UTF-8"),
        (
            json!({"openapi": world.write("good.json", good.to_string()), "baseUrl": site.url, "headers": {"X-Key": "${NO_KEY}"}}),
            "NO_KEY",
        ),
        (json!({"openapi": world.path("good.json")}), "Give the entry a baseUrl"),
        (json!({"openapi": world.path("good.json"), "baseUrl": "ftp://a"}), "baseUrl: it must start with http"),
        (json!({"openapi": "absent.yaml"}), "absent.yaml: No such file"),
        (entry(&world, "cut.json", "{\n\"openapi\": ", &site), "cut.json cannot be used: line 2"),
        (entry(&world, "bad.yaml", "a: b\nc: [", &site), "not valid YAML"),
        (entry(&world, "page.html", "<html>", &site), "web page"),
        (entry(&world, "other.json", "[]", &site), "neither `openapi: 3` nor `swagger: 2`"),
        (entry(&world, "remote.json", with_reference(&remote), &site), &remote),
        (
            entry(&world, "nowhere.json", with_reference("#/no/P"), &site),
            r##"GET /a: the $ref "#/no/P" leads nowhere"##,
        ),
        (entry(&world, "loop.json", with_reference("#/paths/~1a/get/parameters/0"), &site), "leads back to itself"),
        (large, "larger than the limit of 40 MB"),
        (json!({"openapi": format!("{}/files/large.json", site.url)}), "larger than the limit of 40 MB"),
    ];
    let mut servers: Value =
        cases.iter().enumerate().map(|(index, case)| (format!("s{index}"), case.0.clone())).collect();
    servers["good"] = entry(&world, "commented.json", format!("// Ours\n{good}"), &site);
    let mut agent = world.set_servers(servers).agent(&[]);
    for (index, (_, words)) in cases.iter().enumerate() {
        agent.error(&format!("mcp_s{index}.get_a()")).has(words);
    }
    site.saw().lacks("other.json").lacks("GET /a");
    agent.ok("mcp_good.get_a()").has("GET /a");
}

#[test]
fn a_workspaces_entry_needs_trust_and_an_edited_document_is_read_again() {
    let world = World::new();
    let site = Site::echo(&world);
    let with_operation = |name: &str| {
        let mut api = document(json!({"/a": {"get": {"operationId": name}}}));
        api["servers"] = json!([{"url": site.url}]);
        world.write("work/api.json", api.to_string());
    };
    with_operation("first");
    world.write("work/.mcp.json", json!({"mcpServers": {"t": {"openapi": "api.json"}}}).to_string());
    let mut agent = world.agent(&["--files", "write"]);
    agent.error("mcp_t.first()").has("sandbook trust");
    world.sandbook(&["trust", "--yes"]).exits(0).has("api.json");
    agent.ok("mcp_t.first()").has("GET /a");
    with_operation("second");
    agent.ok("runtime.search_tool_docs('second')").has("mcp_t.second()");
    // It says where the entry's headers go.
    agent.error("open('api.json', 'w')");
    world.read("work/api.json").has("second");
}

#[test]
fn bytes_are_refused_for_a_tool_that_takes_json() {
    let world = World::new();
    world.with_mock().agent(&[]).error("runtime.call_tool('mock', 'echo', {'value': [b'a']})").has("value holds bytes");
    assert_eq!(world.mock_saw("tools/call"), 0);
}
