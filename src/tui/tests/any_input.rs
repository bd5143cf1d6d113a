//! Random sizes, keys, clicks and output.

use crossterm::event::{Event as Input, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::stage::{AGENT, Stage};
use crate::protocol::{Event, Notice, Subject};
use crate::tui::commands;

fn any_keys() -> impl Strategy<Value = &'static str> {
    let bound = commands::TABLE.iter().flat_map(|group| group.2).flat_map(|entry| entry.keys).copied();
    proptest::sample::select(bound.chain(["Esc k", "Esc k T", "Esc k t", "Backspace", "."]).collect::<Vec<_>>())
}

fn any_area() -> impl Strategy<Value = Rect> {
    prop_oneof![(0..12u16, 0..8u16), (20..130u16, 8..30u16)].prop_map(|(columns, rows)| Rect::new(0, 0, columns, rows))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::util::seeded() })]

    #[test]
    fn nothing_puts_a_control_character_on_screen_or_past_its_edge(
        area in any_area(),
        text in "(\\PC|漢|❤️|👨‍👩‍👧|👍🏽|[\x00-\x1f\u{80}-\u{9f}]|\x1b\\[[0-9;?]{0,6}[a-zA-Z]|\x1b\\]){0,60}",
        steps in prop::collection::vec((any_keys(), any_area(), 0..12), 0..25),
    ) {
        let mut stage = Stage::new(area.width, area.height);
        stage.with_cells().ran(&text, &text, &text);
        let cell = stage.start(None, AGENT, &text);
        stage.shown(cell, &text, Some(serde_json::json!([{&text: text}]))).begin_call(cell, 1, &text, 0);
        for (keys, other, extra) in steps {
            stage.press(keys);
            let mouse = |kind| Input::Mouse(MouseEvent { kind, column: other.width, row: other.height, modifiers: KeyModifiers::NONE });
            let arguments = serde_json::json!({&text: [text]}).to_string();
            match extra {
                0 | 1 => stage.app.input(mouse(MouseEventKind::Down(MouseButton::Left))),
                2 => stage.app.input(mouse(MouseEventKind::ScrollUp)),
                3 => _ = stage.paste(&text),
                4 => stage.tell(Event::Output { cell, text: text.clone() }).area = other,
                5 => _ = stage.asked(Subject::Approval { call: text.clone(), arguments, reason: text.clone(), grant: None }).wait(1000),
                6 => _ = stage.asked(Subject::Cell { author: text.clone(), source: text.clone() }).wait(1000),
                7 => _ = stage.handle_notice(Notice::Settled(1)),
                _ => {}
            }
            let buffer = stage.draw(true);
            for place in buffer.area.positions() {
                let symbol = buffer[place].symbol();
                prop_assert!(!symbol.contains(char::is_control) && !symbol.contains(['\u{200d}', '\u{fe0f}']), "{symbol:?}");
                prop_assert!(usize::from(place.x) + symbol.width() <= buffer.area.width.into(), "{symbol:?} at {place}");
            }
        }
    }
}
