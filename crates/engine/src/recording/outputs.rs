//! A record's outputs: the files that the run wrote, singly or by pattern.

use std::path::Path;

use rustc_hash::FxHashSet;
use unstale_store::folder::{self, Found, Pattern};
use unstale_store::parallel;
use unstale_store::record::Output;
use unstale_store::stamp::Kind;
use unstale_trace::Listing;

use super::collapse::{Group, collapse};
use super::data::{Data, MOST_LISTED, Touched};
use crate::paths;

impl Data<'_> {
    pub fn outputs(&self) -> Vec<Output> {
        let written = || self.files.iter().filter(|(_, it)| it.is_written());
        let is_artifact = |it: &Touched| it.used.artifact || it.used.wrote.is_some_and(|it| it.figure);
        let (groups, mut single) = collapse(written().filter(|(_, it)| !it.used.artifact).map(|(path, _)| &**path));
        single.extend(written().filter(|(_, it)| it.used.artifact).map(|(path, _)| &**path));
        let output = |&path: &&str| {
            let it = &self.files[path];
            let hashed = it.used.artifact
                || !it.is_log() && it.now.is_some_and(|now| now.kind == Kind::File && now.size <= self.largest());
            let hash = hashed.then(|| folder::content(&self.project.store.cache, &it.path).ok()).flatten();
            let sought = it.used.sought && hash.is_some() && !it.used.appended;
            Output { path: path.into(), hash, sought, declared: is_artifact(it), ..Output::default() }
        };
        let mut patterns = Vec::new();
        for group in groups {
            match [group.pattern.clone(), group.narrower_pattern()]
                .into_iter()
                .find(|it| self.spares_inputs(&group, it))
            {
                Some(pattern) => {
                    patterns.push(Output { path: group.folder, pattern: Some(pattern), ..Output::default() })
                }
                None => single.extend(group.paths),
            }
        }
        let mut outputs = parallel::map(&single, 16, output);
        outputs.extend(patterns);
        outputs
    }

    /// A file that was there before the run's first execution, and that a program changed, may have been read too.
    pub fn watch_edited(&self, outputs: &mut [Output], previous: &[Output]) {
        let made: FxHashSet<&str> = previous.iter().filter(|it| !it.sought).map(|it| &*it.path).collect();
        for output in outputs.iter_mut().filter(|it| it.hash.is_some() && !made.contains(&*it.path)) {
            output.sought |= self.files.get(&output.path).is_some_and(Touched::may_be_edited);
        }
    }

    /// All that an output's pattern matches is taken for the run's own, so it must match no input.
    fn spares_inputs(&self, group: &Group, pattern: &str) -> bool {
        let holders = || paths::ancestors(&group.folder).map(|(folder, _)| folder).chain([&*group.folder]);
        let on_disk = self.project.paths.resolve(&group.folder);
        let is_listed = |listing: &Listing| {
            let folder = Path::new(&listing.folder);
            folder.starts_with(&on_disk) || on_disk.starts_with(folder) && listing.pattern.is_some()
        };
        let all_count = holders().any(|folder| self.files.get(folder).is_some_and(|it| it.used.input.is_some()))
            || self.seen.many.keys().any(|(folder, _)| Path::new(folder).starts_with(&on_disk))
            || self.seen.listings.values().any(is_listed);
        let is_input = |found: Found| {
            let it = self.files.get(&paths::join(&group.folder, &paths::escape(&found.below)));
            !found.is_folder
                && !it.is_some_and(Touched::is_written)
                && (all_count || it.is_some_and(|it| it.used.read.is_some()))
        };
        // A file that someone adds later would be read too.
        (!all_count || group.paths.len() > MOST_LISTED)
            && !folder::walk(&on_disk, &Pattern::new(pattern), false).unwrap_or_default().into_iter().any(is_input)
    }
}
