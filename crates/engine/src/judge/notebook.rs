//! Runs of one notebook rest on different cells of it, so each is judged against its own text.

use unstale_store::record::Record;

use super::Judge;
use crate::notebook;
use crate::sources::Sources;
use crate::verdict::{Cause, Reason};

impl Judge<'_> {
    pub(super) fn sources_of(&self, record: &Record) -> Sources<'_> {
        let snapshot = notebook::today(self.project, record).and_then(|(path, text)| Some((path.into(), text.ok()?)));
        Sources::new(self.project, &self.parsed, snapshot.into_iter().collect())
    }

    /// `None` unless the run has a notebook that `sources` do not hold as a script.
    pub(super) fn notebook_reasons(&self, sources: &Sources, record: &Record) -> Option<Vec<Reason>> {
        let unread = record
            .code
            .files
            .iter()
            .any(|(path, file)| file.through.is_some() && !sources.snapshots().contains_key(path));
        let (path, text) = unread.then(|| notebook::today(self.project, record))??;
        Some(match text {
            Ok(text) => {
                let own = Sources::new(self.project, &self.parsed, [(path.to_owned(), text)].into_iter().collect());
                self.all_code_reasons(&own, &[record]).concat()
            }
            Err(message) => {
                let now = sources.raw(path);
                vec![
                    Reason::new(path, Cause::Unparsable { line: 1, message })
                        .hashes(Some(record.code.files[path].raw), now),
                ]
            }
        })
    }
}
