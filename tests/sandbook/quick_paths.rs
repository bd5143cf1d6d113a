//! The ways that exist for speed give what the plain ones do.

use serde_json::Value;

use crate::support::*;

on_each_sandbox!(print_is_the_usual_one, a_long_text_arrives_whole);

fn print_is_the_usual_one(world: &World) {
    let mut agent = world.agent(&[]);
    let kinds = "import os
class Loud:
    def __str__(self):
        os.write(1, b'!')
        return 'loud'
class Logger:
    log = print
print()
print((1, 2))
print('%s', 1.5, None, True)
print('a', Loud())
print('b', 'c', sep='-', end='.')
Logger().log('d')";
    assert_eq!(agent.ok(kinds), "\n(1, 2)\n%s 1.5 None True\na !loud\nb-c.d");
    let elsewhere = "import contextlib, io, pickle
with contextlib.redirect_stdout(io.StringIO()) as caught: print('e')
caught.getvalue(), pickle.loads(pickle.dumps(print)) is print, print";
    assert_eq!(agent.ok(elsewhere), "('e\\n', True, <built-in function print>)");
    agent.error("print('last', 'words')\nos._exit(1)").has("last words");
    agent.error("print(1, colour='red')").has("TypeError").lacks("sandbook_kernel");
}

fn a_long_text_arrives_whole(world: &World) {
    let code = r#"text = '"é\\\n\0😀' * 100_000
mcp_mock.reply({'result': {'content': [{'type': 'text', 'text': text}]}}) == text"#;
    assert_eq!(world.with_mock().agent(&[]).ok(code), "True");
}

#[test]
fn a_long_text_is_recorded_without_its_secrets_and_replays() {
    let world = World::new();
    let mut server = world.mock(&[]);
    server["env"]["API_TOKEN"] = "tok-4f9a\"7c1e-long-text".into();
    world.set_servers(serde_json::json!({"mock": server}));
    let code = r#"text = 'é\n' * 200_000 + '-'.join(['tok', '4f9a"7c1e', 'long', 'text'])
mcp_mock.reply({'result': {'content': [{'type': 'text', 'text': text}]}}).count('é\n')"#;
    assert_eq!(world.agent(&[]).ok(code), "200000");
    let journal = files_under(&world.state()).into_iter().find(|file| file.ends_with("journal.jsonl")).unwrap();
    let ended = legible(journal).lines().find(|line| line.starts_with(r#"{"call_ended""#)).unwrap().to_owned();
    let answer = &serde_json::from_str::<Value>(&ended).unwrap()["call_ended"]["answer"];
    assert!(answer["text"].as_str().unwrap().ends_with("é\n[secret]"));
}

#[test]
fn a_stored_long_text_answers_a_replay() {
    let world = World::new();
    crate::formats::store_journal(&world, "3/long-text.jsonl");
    world.sandbook(&["export", "--output", "session.ipynb"]).exits(0);
    world.sandbook(&["replay", "session.ipynb"]).exits(0);
}
