//! Compares two texts by their lines, as git splits them.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag};

const CONTEXT_LINES: usize = 3;
const TIME_FOR_A_TEXT: Duration = Duration::from_millis(200);

pub struct LineDiff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    operations: Vec<DiffOp>,
}

/// The hunks of a unified diff, for a reader.
pub fn between(old: &str, new: &str) -> String {
    let diff = LineDiff::new(old.as_bytes(), new.as_bytes(), Instant::now() + TIME_FOR_A_TEXT);
    String::from_utf8_lossy(&diff.hunks()).into_owned()
}

impl<'a> LineDiff<'a> {
    /// Past the `deadline`, the result is right but not the shortest.
    pub fn new(old: &'a [u8], new: &'a [u8], deadline: Instant) -> Self {
        let lines = |text: &'a [u8]| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>();
        let old = lines(old);
        let new = lines(new);
        // Choosing the algorithm at run time would compile all six of them.
        let mut found = Compact::new(Replace::new(Capture::new()), &old, &new);
        let Ok(()) = myers::diff_deadline(&mut found, &old, 0..old.len(), &new, 0..new.len(), Some(deadline));
        let operations = found.into_inner().into_inner().into_ops();
        Self { old, new, operations }
    }

    /// How many lines were added, and how many removed.
    pub fn counts(&self) -> (usize, usize) {
        let changes = self.operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
        let count = |range: fn(&DiffOp) -> Range<usize>| changes.clone().map(|it| range(it).len()).sum();
        (count(DiffOp::new_range), count(DiffOp::old_range))
    }

    /// What follows the `+++` line of a unified diff.
    pub fn hunks(self) -> Vec<u8> {
        let mut text = Vec::new();
        // Counted here, since an operation does not always know its place on the side that it does not touch.
        let mut shift = 0;
        for group in similar::group_diff_ops(self.operations, CONTEXT_LINES) {
            let old_count: usize = group.iter().map(|operation| operation.old_range().len()).sum();
            let new_count: usize = group.iter().map(|operation| operation.new_range().len()).sum();
            let old_start =
                group.iter().map(|it| it.old_range()).find(|range| !range.is_empty()).map_or(0, |it| it.start);
            let new_start = old_start.saturating_add_signed(shift);
            shift += new_count as isize - old_count as isize;
            let span = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
            text.extend(format!("@@ -{} +{} @@\n", span(old_start, old_count), span(new_start, new_count)).bytes());
            for operation in group {
                if operation.tag() == DiffTag::Equal {
                    add_marked(&mut text, b' ', &self.old[operation.old_range()]);
                } else {
                    add_marked(&mut text, b'-', &self.old[operation.old_range()]);
                    add_marked(&mut text, b'+', &self.new[operation.new_range()]);
                }
            }
        }
        text
    }
}

fn add_marked(text: &mut Vec<u8>, mark: u8, lines: &[&[u8]]) {
    for line in lines {
        text.push(mark);
        text.extend(*line);
        if !line.ends_with(b"\n") {
            text.extend(b"\n\\ No newline at end of file\n");
        }
    }
}
