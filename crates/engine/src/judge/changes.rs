//! How a file's entries differ between a record and today's footprint.

use std::collections::BTreeMap;

use unstale_footprint::{Entry, MODULE, Why, World, fold, known};
use unstale_store::record::{Code, CodeFile};
use unstale_syntax::Hash;

use crate::code::{self};
use crate::verdict::{Cause, Reason};

const FOLDED: &str = "a constant, import or class that the run uses";

pub struct Change<'s> {
    key: String,
    pub was: Option<Hash>,
    now: Option<Hash>,
    /// Why today's entry is in the footprint.
    pub why: Option<Why<'s>>,
}

pub fn differences<'s>(file: &CodeFile, entries: &[Entry<'s>], folded: bool) -> Vec<Change<'s>> {
    let listed = entries.iter().filter(|entry| !folded || entry.why == Why::Ran);
    let mut now: BTreeMap<String, &Entry> = listed.map(|entry| (entry.key(), entry)).collect();
    let change =
        |key, was, now: Option<&Entry<'s>>| Change { key, was, now: now.map(|it| it.hash), why: now.map(|it| it.why) };
    let mut changes = Vec::new();
    for (key, &was) in file.ran.iter().chain(&file.uses) {
        match now.remove(key) {
            Some(entry) if entry.hash == was => {}
            None if key.contains("::the order of") => {
                changes.push(Change { why: Some(Why::Order), ..change(key.clone(), Some(was), None) })
            }
            entry => changes.push(change(key.clone(), Some(was), entry)),
        }
    }
    changes.extend(now.into_iter().map(|(key, entry)| change(key, None, Some(entry))));
    let rest = fold(code::rest(entries));
    if folded && rest != file.rest {
        let (was, now) = (Some(file.rest.unwrap_or_default()), Some(rest.unwrap_or_default()));
        changes.push(Change { key: format!("{MODULE}::{FOLDED}"), was, now, why: None });
    }
    changes
}

impl Change<'_> {
    pub fn into_reason(self, path: &str, code: &Code, world: &mut World) -> Reason {
        let (unit, name) =
            self.key.split_once("::").map_or((&*self.key, None), |(unit, name)| (unit, Some(name.to_owned())));
        let overridden = (self.was.is_none() && name.is_none()).then(|| world.overridden(path, unit)).flatten();
        let whole = || code.whole_files.get(path).or(code.whole_run.first()).map(|why| format!("tracked whole: {why}"));
        let note = overridden.map(|hidden| format!("overriding {hidden}")).or_else(|| match self.why? {
            Why::Consumed(reader) => Some(known::consumed_by(reader)),
            Why::Whole => whole(),
            Why::Effect if unit != MODULE => Some("defining it has an effect".into()),
            Why::Reflected => Some("read by reflection".into()),
            Why::Beside => Some("an earlier run gave it the same data".into()),
            Why::Broken => Some("it would now fail".into()),
            _ => None,
        });
        Reason::new(format!("{path}::{unit}"), Cause::Code { name, note }).hashes(self.was, self.now)
    }
}
