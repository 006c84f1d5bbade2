//! Where the paths in records really lead, so that a file written under one name is tied to its reader under another.

use rustc_hash::FxHashMap;
use unstale_store::Stored;

use crate::paths::{self, Paths};
use crate::project::real;

/// For each path that was looked at, its portable form with links resolved, if that is another.
#[derive(Default)]
pub struct Links<'r>(FxHashMap<&'r str, Option<String>>);

impl<'r> Links<'r> {
    pub fn of(disk: &Paths, records: &'r [Stored]) -> Self {
        let inputs = || records.iter().flat_map(|it| &it.record.inputs).map(|input| input.path.as_str());
        let outputs = || records.iter().flat_map(|it| &it.record.outputs).map(|output| output.path.as_str());
        let mut links = Self::default();
        if records.len() > 1 && inputs().next().is_some() && outputs().next().is_some() {
            inputs().chain(outputs()).for_each(|path| links.resolve(disk, path));
        }
        links
    }

    /// Costs one `lstat` for each name on the way that is new.
    fn resolve(&mut self, disk: &Paths, path: &'r str) {
        if self.0.contains_key(path) {
            return;
        }
        let on_disk = disk.resolve(path);
        let other = if on_disk.is_symlink() {
            Some(disk.portable(&real(&on_disk)))
        } else {
            paths::ancestors(path).next().and_then(|(folder, name)| {
                self.resolve(disk, folder);
                Some(paths::join(self.0[folder].as_deref()?, name))
            })
        };
        self.0.insert(path, other);
    }

    pub fn real<'a>(&'a self, path: &'a str) -> &'a str {
        self.0.get(path).and_then(Option::as_deref).unwrap_or(path)
    }
}
