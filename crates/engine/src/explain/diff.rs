//! Line diffs that keep the files' own line numbers.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

const CONTEXT: usize = 3;
/// After this the diff is still right, but may be longer than need be.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Line {
    /// `-`, `+` or a space.
    pub sign: char,
    /// In the old file for `-`, and otherwise in the new.
    pub number: u32,
    pub text: String,
}

pub type Hunk = Vec<Line>;

/// Each side is some of a file's lines, with their numbers.
pub fn hunks(old: &[(u32, &str)], new: &[(u32, &str)]) -> Vec<Hunk> {
    let [was, now] = [old, new].map(|lines| lines.iter().map(|line| line.1).collect::<Vec<_>>());
    let edits = capture_diff_slices_deadline(Algorithm::Patience, &was, &now, Some(Instant::now() + PATIENCE));
    let line = |change: similar::Change<&str>| {
        let (sign, side, at) = match change.tag() {
            ChangeTag::Delete => ('-', old, change.old_index()),
            ChangeTag::Insert => ('+', new, change.new_index()),
            ChangeTag::Equal => (' ', new, change.new_index()),
        };
        let (number, text) = side[at?];
        Some(Line { sign, number, text: text.to_owned() })
    };
    let groups = group_diff_ops(edits, CONTEXT).into_iter();
    groups.map(|group| group.iter().flat_map(|edit| edit.iter_changes(&was, &now)).filter_map(line).collect()).collect()
}
