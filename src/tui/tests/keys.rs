//! What keys do.

use serde_json::{Map, Value, json};

use super::stage::{AGENT, Stage, parsed};
use crate::protocol::{Event, Notice, PERSON, Report, Subject};

const NOTHING: [&str; 0] = [];

fn approval(call: &str) -> Subject {
    Subject::Approval {
        call: call.into(),
        arguments: "{}".into(),
        reason: "an --ask rule matches it".into(),
        grant: None,
    }
}

#[test]
fn a_question_takes_no_answer_until_it_has_been_in_sight_for_a_second() {
    let mut stage = Stage::new(80, 24);
    stage.asked(approval("a.first")).asked(approval("a.second"));
    assert_eq!(stage.press_blindly("Alt+Y").wait(999).press("Alt+Y Alt+A Alt+N Alt+X").sent(), NOTHING);
    assert_eq!(stage.wait(1).press("Alt+Y").sent(), ["Decide { question: 1, decision: Allowed }"]);

    stage.wait(5000).handle_notice(Notice::Settled(1));
    assert_eq!(stage.press_blindly("Alt+Y").press("Alt+Y").shows("a.second").sent(), NOTHING);
    assert_eq!(stage.wait(1000).press("Alt+N").sent(), ["Refuse { question: Some(2), reason: None }"]);
}

#[test]
fn one_question_or_all_are_refused_with_a_reason() {
    let mut stage = Stage::new(80, 24);
    stage.asked(approval("a.first")).asked(approval("a.second")).wait(1000);
    assert_eq!(stage.press("Alt+R n o Alt+Y Enter").sent(), [r#"Refuse { question: Some(1), reason: Some("no") }"#]);
    assert_eq!(stage.press("Alt+X Enter").sent(), ["Refuse { question: None, reason: None }"]);
}

#[test]
fn the_pager_of_a_question_goes_with_it() {
    let mut stage = Stage::new(80, 24);
    stage.asked(approval("a.first")).asked(approval("a.second")).wait(1000).press("Alt+W");
    stage.handle_notice(Notice::Settled(1)).hides("a.first").shows("a.second");
}

#[test]
fn a_click_goes_to_what_is_on_top() {
    let mut stage = Stage::new(200, 50);
    stage.click("tickets").shows(" TOOLS ").click(" Access ").shows(" ACCESS ").click("a add").shows("Deny calls");
    stage.click(" Notebook ").shows(" ACCESS ").click("Deny calls").shows("Which tools?");
    stage.click("Agents").hides("Which tools?").shows(" ACCESS ").click(" Notebook ").shows(" EDIT ");
    stage.click("Ctrl+P commands").click("Variables ─").hides("Type to narrow").shows(" EDIT ").sent();

    stage.asked(approval("a.b"));
    assert_eq!(stage.click("Alt+Y allow").wait(1000).click("no arguments").shows("/ search").sent(), NOTHING);
    assert_eq!(stage.click("Alt+Y allow").sent(), ["Decide { question: 1, decision: Allowed }"]);
}

#[test]
fn a_window_takes_a_key_that_comes_before_its_first_frame() {
    let mut stage = Stage::new(80, 24);
    stage.with_cells().press("Esc k l").press_blindly("End").shows("1,002 of 1,002");
}

#[test]
fn nothing_hides_in_a_difference() {
    let mut stage = Stage::new(80, 24);
    let cell = stage.ran(AGENT, "a = 'x\u{200b}'", "");
    stage.start(Some(cell), PERSON, "a = 'x'");
    stage.finish(cell, None).press("Esc k h").shows(r"-a = 'x\u200b'");
}

#[test]
fn a_paused_agents_cell_is_edited_before_it_runs() {
    let mut stage = Stage::new(80, 24);
    assert_eq!(stage.press("F4").sent(), [r#"Pause { agent: "an-agent", is_paused: true }"#]);
    stage.asked(Subject::Cell { author: AGENT.into(), source: "x = 1".into() }).wait(1000);
    assert_eq!(stage.press("Alt+A Alt+E 0 Alt+Y Ctrl+R").sent(), [r#"Amend { question: 1, source: "x = 10" }"#]);
}

#[test]
fn a_first_question_and_a_long_cell_ring_the_bell() {
    let mut stage = Stage::new(80, 24);
    stage.ran(AGENT, "quick", "");
    let cell = stage.start(None, AGENT, "slow");
    stage.asked(approval("a.first")).asked(approval("a.second"));
    stage.tell(Event::Finished { cell, micros: 12_000_000, failure: None, reply_bytes: 0 });
    assert_eq!(stage.notified(), ["Allow a.first?", "Cell 2 ended after 12.0 s"]);
}

#[test]
fn search_failures_and_filters_find_their_cells() {
    let mut stage = Stage::new(80, 40);
    stage.with_cells().ran(PERSON, "mine", "Printed");
    stage.press("Esc /").paste("OVERCAST").press("Enter").shows("this cell's calls").shows("▌╭ [2]");
    stage.press("/").paste("printed").press("Enter").shows("this cell's output").shows("▌╭ [3]");
    stage.press("]").shows("▌╭ [1]").press("]").shows("▌╭ [2]").press("[").shows("▌╭ [1]");
    stage.press("f").paste("call weather").press("Enter").hides("[1]").hides("[3]").press("k k").shows("▌╭ [2]");
    stage.press("f").paste("by you").press("Enter").hides("[2]").shows("[3]").press("Esc").shows("[2]");
}

#[test]
fn a_call_a_table_and_a_reply_are_copied() {
    let mut stage = Stage::new(80, 24);
    let call = r#"await runtime.call_tool("weather", "get_weather", {"city": "Oslo", "metric": True})"#;
    assert_eq!(stage.with_cells().press("Esc k l Enter Y Esc Esc").copied(), [call]);
    assert_eq!(stage.press("Y").copied()[0].lines().count(), 1002);
    assert_eq!(stage.press("T c Esc").copied(), ["city\ttemp\nOslo\t3\n東京\t14\n"]);
    assert!(stage.press("k w c").copied()[0].starts_with("10%\r100% \x1b[32mgreen\n"));
}

#[test]
fn a_table_scrolls_both_ways_and_says_what_a_frame_left_out() {
    let mut stage = Stage::new(80, 24);
    let record =
        |row| (0..30).map(|column| (format!("col{column}"), json!(format!("r{row}c{column}")))).collect::<Map<_, _>>();
    let cell = stage.start(None, AGENT, "frame");
    stage.shown(cell, "…\n\n[5000 rows x 29 columns]", Some(Value::from_iter((0..200).map(record)))).finish(cell, None);
    stage.shows("4,988 more rows").press("Esc k T").shows("the start of 5,000 × 29").hides("r0c29").press("G");
    stage.press(&["l"; 40].join(" ")).shows("r199c0").shows("r199c29").shows("col29").hides("r199c1 ");
}

#[test]
fn a_string_opens_as_text_and_printed_json_as_a_tree() {
    let mut stage = Stage::new(80, 24);
    stage.ran(AGENT, "print(text)", "{\"deep\": {\"er\": 1}}\n");
    let cell = stage.start(None, AGENT, "text");
    stage.shown(cell, r"'one\ntwo'", None).finish(cell, None);
    stage.press("Esc k t").shows("│ one ").shows("│ two ").press("Esc k t").shows("▾ deep");
}

#[test]
fn staleness_spreads_downwards_and_ends_with_a_rerun() {
    let mut stage = Stage::new(100, 40);
    let [first, second, third, fourth] =
        ["a = 1", "b = a", "c = b", "a = a + 1"].map(|source| stage.ran(AGENT, source, ""));
    stage.touched(first, &[], &["a"]).touched(second, &["a"], &["b"]).touched(third, &["b"], &["c"]);
    stage.touched(fourth, &["a"], &["a"]).hides("stale");
    stage.start(Some(first), PERSON, "a = 2");
    stage
        .touched(first, &[], &["a"])
        .finish(first, None)
        .shows("stale: [5] changed a")
        .shows("stale: b comes from [2]");
    stage.start(Some(second), PERSON, "b = a");
    stage.touched(second, &["a"], &["b"]).finish(second, None).shows("stale: [6] changed b").hides("comes from");
}

#[test]
fn a_changed_tool_is_trusted_in_the_form_that_was_shown() {
    let mut stage = Stage::new(80, 24);
    let change = json!({"server": "s", "tool": "t", "held": true, "difference": "+new", "version": "v2"});
    let report = Report { changed: vec![parsed(change)], ..Report::default() };
    stage.handle_notice(Notice::Servers(report)).press("Ctrl+T").shows("+new").press("Enter").shows("Trust s.t").sent();
    assert!(matches!(&stage.press("y").sent()[..], [op] if op.starts_with("Explore(Trust(") && op.contains("v2")));
}

#[test]
fn an_idle_screen_asks_for_no_frame() {
    let mut stage = Stage::new(80, 24);
    assert_eq!(stage.with_cells().asked(approval("a.b")).wait(1000).app.next_change(), None);
    stage.start(None, AGENT, "slow");
    assert!(stage.app.next_change().is_some());
}
