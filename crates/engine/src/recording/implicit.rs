//! What belongs to a script's implicit run, and whether that is worth a record.

use std::path::Path;

use unstale_store::stamp::Stamp;
use unstale_trace::{File, FileUse, Seen, Writing};

use super::data::is_named_as_log;
use super::session::Session;

impl Session {
    /// As a run begins.
    pub(super) fn settle(&mut self) {
        if self.runs == 0 {
            let written = self.outside.files.iter().filter(|(_, it)| it.wrote.is_some());
            let stamped = written.filter_map(|(file, _)| Some((file.clone(), Stamp::of(Path::new(file))?)));
            self.settled = stamped.filter(|(_, stamp)| stamp.size > 0).collect();
        }
    }

    pub(super) fn has_implicit_run(&self) -> bool {
        // A kernel stores its own as each cell ends.
        !self.is_worker && self.wrapper.is_none() && self.launch.executed.is_none()
    }

    /// Whether code outside the runs has been writing a file since they began, as a table of their results is written.
    /// It is the implicit run's, which rests on them all.
    pub(super) fn is_late(&self, file: &File, it: &FileUse) -> bool {
        let path = Path::new(file);
        // A database is opened for writing just to be read.
        let is_changed = |wrote: Writing| Stamp::of(path) != self.settled.get(file).copied().or(wrote.before);
        !is_named_as_log(path) && it.wrote.is_some_and(is_changed)
    }

    /// Whether the process has done something outside its named runs that a reader could take for a result.
    pub(super) fn has_implicit_results(&self) -> bool {
        let Seen { values, params, reads, .. } = &self.outside;
        let is_result = |(file, it): (&File, &FileUse)| {
            let is_kept = || {
                let path = Path::new(file);
                path.exists()
                    && !self.system.is_temporary(path)
                    && !self.project.config.files.exclude.matches(&self.project.paths.portable(path))
            };
            let is_drawn = it.wrote.is_some_and(|it| it.figure);
            it.artifact
                || self.runs == 0 && it.input.is_some()
                || (is_drawn || self.runs > 0 || !reads.is_empty()) && self.is_late(file, it) && is_kept()
        };
        !values.is_empty() || self.runs == 0 && !params.is_empty() || self.outside.files.iter().any(is_result)
    }
}
