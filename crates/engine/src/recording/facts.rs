//! The inputs for what a run asked about files beyond their content: their ages, permissions and links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use unstale_store::record::{Input, Tracking};

use super::data::Data;
use crate::files::{self, Own};
use crate::paths;

/// A pattern spells out up to this many names.
const MOST_NAMES: usize = 100;

impl Data<'_> {
    pub(super) fn facts(&self, own: &Own) -> Vec<Input> {
        let asked = self.seen.asked.iter().map(|(file, by)| (self.project.paths.portable(Path::new(file)), *by));
        let asked = Vec::from_iter(asked.filter(|(path, _)| !self.project.config.files.exclude.matches(path)));
        let (mut wanted, mut alike, mut times_own_output) = (Vec::new(), BTreeMap::<_, Vec<&str>>::new(), false);
        for (path, by) in &asked {
            let is_time = matches!(by, Tracking::ModifiedOrder | Tracking::ChangedOrder);
            if own.covers("", path, false) || self.files.get(path).is_some_and(|it| it.used.made_folder) {
                times_own_output |= is_time;
            } else if is_time {
                alike.entry((*by, self.likeness(path))).or_default().push(path);
            } else {
                wanted.push((path.clone(), None, *by));
            }
        }
        for ((by, _), group) in alike.into_iter().filter(|(_, group)| group.len() > 1) {
            // Sources are compared with what was made from them, as `make` does, and then all are read or none.
            if !times_own_output || self.picks_among(&group) {
                let (folder, pattern) = covering(&group);
                wanted.push((folder, Some(pattern), by));
            }
        }
        let input = |(path, pattern, by): (String, Option<String>, Tracking)| {
            let hash = files::hash(self.project, (&path, pattern.as_deref(), by), own, |_, _| None).ok()??;
            Some(Input { path, pattern, by, hash: Some(hash), declared: false })
        };
        wanted.into_iter().filter_map(input).collect()
    }

    /// Only paths of one depth and ending are rivals. Outside the project they must also lie close together.
    fn likeness<'p>(&self, path: &'p str) -> (usize, Option<&'p str>, Option<&'p str>) {
        let ending = path.rsplit_once('.').map(|it| it.1).filter(|_| !self.project.paths.resolve(path).is_dir());
        let place = path.rsplitn(3, '/').last().filter(|_| !paths::is_inside(path));
        (
            path.split('/').count(),
            ending.filter(|it| it.starts_with(char::is_alphabetic) && it.chars().all(char::is_alphanumeric)),
            place,
        )
    }

    fn picks_among(&self, group: &[&str]) -> bool {
        let is_opened =
            |path: &&&str| self.files.get(**path).and_then(|it| it.used.read).is_some_and(|it| !it.as_source);
        (1..group.len()).contains(&group.iter().filter(is_opened).count())
    }
}

/// A folder and a pattern that match these different paths of one depth.
fn covering(group: &[&str]) -> (String, String) {
    let names_at = |at| BTreeSet::from_iter(group.iter().filter_map(|path| path.split('/').nth(at)));
    let levels = Vec::from_iter((0..group[0].split('/').count()).map(names_at));
    let shared = levels.iter().take_while(|names| names.len() == 1).count();
    let spelt = |names: &BTreeSet<&str>| {
        let is_plain = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || " ._-=+:".contains(c));
        match Vec::from_iter(names.iter().copied()) {
            names if names.len() > MOST_NAMES || !names.iter().all(is_plain) => "*".into(),
            names if names.len() == 1 => names[0].into(),
            names => format!("{{{}}}", names.join(",")),
        }
    };
    let folder = match Vec::from_iter(group[0].split('/').take(shared))[..] {
        [] => ".".into(),
        [""] => "/".into(),
        ref parts => parts.join("/"),
    };
    (folder, Vec::<String>::from_iter(levels[shared..].iter().map(spelt)).join("/"))
}
