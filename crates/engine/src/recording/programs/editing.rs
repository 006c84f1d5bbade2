//! Files that a program reads and then writes over.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use unstale_store::folder::Pattern;
use unstale_store::stamp::Stamp;
use unstale_syntax::among;
use unstale_trace::{Event, File};

use super::{CHATTER, Examiner, HOUSEKEEPING, file_name, is_shell};
use crate::Project;
use crate::recording::hasher;

/// Programs that edit the files that they are given: always, or with `-i`.
const EDITORS: &str = "dos2unix unix2dos mogrify patch ncatted strip";
const EDITORS_BY_OPTION: &str = "sed gsed perl ruby awk gawk yq";

#[derive(Default)]
pub struct Editing {
    files: Vec<PathBuf>,
    /// Some command so far may have written any file.
    has_worked: bool,
    has_editor: bool,
}

impl Examiner<'_> {
    /// A file may be replaced before this command reads it, if it is named earlier or another program comes first.
    pub(super) fn edits(&mut self, argv: &[String]) {
        let is_in_place = |option: &str| {
            let letters = option.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            option.starts_with("-in-place") || letters.len() <= 3 && letters.contains('i')
        };
        let is_editor = |at: usize| {
            let (program, mut options) =
                (file_name(&argv[at]), argv[at + 1..].iter().map_while(|it| it.strip_prefix('-')));
            at == 0 && among(EDITORS, program) || among(EDITORS_BY_OPTION, program) && options.any(is_in_place)
        };
        let (program, edits_all) = (file_name(&argv[0]), is_editor(0));
        self.editing.has_editor |= (0..argv.len()).any(is_editor);
        let is_first = !self.editing.has_worked;
        self.editing.has_worked |=
            !(edits_all || is_shell(program) || among(HOUSEKEEPING, program) || among(CHATTER, program));
        if !is_first {
            return;
        }
        let mut earlier = BTreeSet::new();
        for word in argv[1..].iter().filter(|&word| !earlier.insert(word) || edits_all) {
            let path: PathBuf = self.folder.join(word).components().collect();
            let is_named = |event: &Event| matches!(event, Event::Named(file, ..) if Path::new(file) == path);
            if path.is_file() && !self.events.iter().any(is_named) {
                self.editing.files.push(path);
            }
        }
    }

    /// As with `find data -exec sed -i`, any file in a folder may be edited.
    pub(super) fn name_what_editors_may_reach(&mut self) {
        if self.editing.has_editor {
            let inside = self.named_since(0, &Pattern::EVERYTHING);
            inside.into_iter().filter(|it| it.is_file()).for_each(|file| self.named(file));
        }
    }

    /// What each edited file holds now, if it is older than the run.
    pub(super) fn read_before_editing(&self, project: &Project, since: i64) -> Vec<Event> {
        let read = |path: &PathBuf| {
            let stamp = Stamp::of(path).filter(|it| it.changed < since && !self.system.owns(path))?;
            let (file, reading) = (File::from(path.as_os_str()), hasher::reading(path, stamp, false));
            let hash = hasher::hash_if_unchanged(project, path, &reading)?;
            Some([Event::Read(file.clone(), reading), Event::Hashed(file, stamp, hash)])
        };
        self.editing.files.iter().filter_map(read).flatten().collect()
    }
}
