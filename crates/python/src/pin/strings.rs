//! What an entry reaches through a string: another entry by its key, code by its dotted name, a variable in a query.

use std::collections::BTreeSet;

use pyo3::prelude::*;
use unstale_engine::syntax::reach::is_dotted_name;
use unstale_engine::syntax::summary::words;

use super::names::global_home;
use super::origins::{self, Owner};
use super::walk::{Home, Task, Walk};
use super::watch::Watch;
use super::{Object, helper};

/// Functions that load what a dotted name names.
const LOADERS: &[&str] = &["get_class", "get_method", "get_object", "import_string", "instantiate", "locate"];
const PARAMETER_READERS: &[&str] = &["co_varnames", "getfullargspec", "signature"];

/// The strings among the values that a walk has met, as far as they could name something.
#[derive(Default)]
pub struct Strings {
    /// Short ones that are no key of a table.
    pub short: BTreeSet<String>,
    /// The variables that queries name after an `@`.
    queried: BTreeSet<String>,
    followed: BTreeSet<(Meaning, String)>,
}

/// What a string was taken to name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Entry,
    Code,
    Variable,
}

impl Strings {
    pub fn note(&mut self, text: &str) {
        if text.len() < 256 && !self.short.contains(text) {
            self.short.insert(text.to_owned());
        }
        self.queried.extend(text.split('@').skip(1).filter_map(|rest| words(rest).next()).map(str::to_owned));
    }
}

impl<'py> Walk<'py, '_> {
    /// Links from the root to what was found on the way and is not in the graph yet, until nothing is left.
    pub fn leftovers(&mut self) -> PyResult<()> {
        loop {
            self.entries_by_key()?;
            self.code_by_name()?;
            self.queried_variables()?;
            if self.leftovers.is_empty() {
                return Ok(());
            }
            for (value, home) in std::mem::take(&mut self.leftovers) {
                if !self.has_seen(&value) {
                    self.link(Task::Value(value), &home);
                }
            }
            self.drain()?;
        }
    }

    fn all_strings(&self) -> impl Iterator<Item = &String> {
        self.codes.iter().flat_map(|code| &code.strings).chain(&self.strings.short)
    }

    pub fn mentions_any(&self, names: &[&str]) -> bool {
        self.codes.iter().any(|code| names.iter().any(|name| code.mentions(name)))
    }

    /// The shared path can run one entry for another.
    fn entries_by_key(&mut self) -> PyResult<()> {
        if !(self.holds_entries || self.knowledge.holds_entries) {
            return Ok(());
        }
        // A string in the shared path is more often a column or a default than a key.
        let mut keys = match self.is_shared {
            true => BTreeSet::from_iter(self.codes.iter().flat_map(|code| &code.keys).cloned()),
            false => BTreeSet::from_iter(self.all_strings().cloned()),
        };
        for start in Vec::from_iter(keys.iter().filter_map(|key| key.strip_suffix("_*")).map(|it| format!("{it}_"))) {
            let all = self.session.entries.try_iter()?.filter_map(|key| key.ok()?.extract::<String>().ok());
            keys.extend(all.filter(|key| key.starts_with(&start)));
            self.watches.extend(self.session.entries.cast().ok().map(Watch::dict));
        }
        if !self.is_shared && self.is_wanted(PARAMETER_READERS) {
            let functions = self.nodes.iter().filter_map(|it| it.space.as_ref()?.function.as_ref());
            let entries = self.entry_addresses()?;
            let sources = functions.filter(|it| entries.contains(&super::id(&it.0))).filter_map(|it| it.1.source());
            keys.extend(sources.flat_map(|(_, function)| &function.parameters).cloned());
        }
        let entries = self.session.entries.clone();
        for key in keys {
            if entries.contains(&key)? && self.strings.followed.insert((Meaning::Entry, key.clone())) {
                let entry = entries.get_item(&key)?;
                if let Ok(table) = entries.cast() {
                    self.watches.push(Watch::item(table, &key, Some(&entry)));
                }
                let home = Home { label: format!("entry {key}"), entry: Some((key, entry.clone())), ..Home::default() };
                self.leftovers.push((entry, home.into()));
            }
        }
        Ok(())
    }

    fn code_by_name(&mut self) -> PyResult<()> {
        if !self.mentions_any(LOADERS) {
            return Ok(());
        }
        for name in BTreeSet::from_iter(self.all_strings().filter(|text| is_dotted_name(text)).cloned()) {
            let top = name.split(['.', ':']).next().unwrap_or_default();
            if self.strings.followed.insert((Meaning::Code, name.clone()))
                && origins::of_name(self.py, top)? == Owner::FirstParty
            {
                let found: Vec<Object<'py>> = helper(self.py, "named_object")?.call1((&name,))?.extract()?;
                let home = self.home().named(name);
                self.leftovers.extend(found.into_iter().map(|it| (it, home.clone())));
            }
        }
        Ok(())
    }

    fn queried_variables(&mut self) -> PyResult<()> {
        if self.strings.queried.is_empty() || !self.mentions_any(&["eval", "query"]) {
            return Ok(());
        }
        for name in self.strings.queried.clone() {
            if !self.strings.followed.insert((Meaning::Variable, name.clone())) {
                continue;
            }
            for globals in self.modules.clone() {
                let value = globals.get_item(&name)?;
                self.watches.push(Watch::item(&globals, &name, value.as_ref()));
                self.leftovers.extend(value.map(|it| (it, global_home(&globals, &name))));
            }
        }
        Ok(())
    }
}
