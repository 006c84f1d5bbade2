//! Source files as a process loaded them, and the cache's copies of those texts.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use unstale_store::cache::{Cache, Fact};
use unstale_store::content;
use unstale_store::stamp::Stamp;
use unstale_syntax::Hash;
use unstale_trace::{Module, Text};

use crate::Project;

const SHELF: &str = "sources";
/// Stands for a text that is no longer anywhere. It does not parse and matches no file, so the run is stale.
const LOST: &[u8] = b"\0";

#[derive(Clone)]
pub struct Snapshot {
    pub raw: Hash,
    pub text: Text,
}

impl Snapshot {
    pub fn new(text: impl Into<Text>) -> Self {
        let text = text.into();
        Self { raw: content::source_text(&text), text }
    }

    /// A file as it is now, without reading it if the cache has a copy.
    pub fn of_file(project: &Arc<Project>, path: &Path, stamp: &Stamp) -> Self {
        let cache = &project.store.cache;
        let known = cache.recall(Fact::Source, path, stamp.key());
        let Some(raw) = known.filter(|raw| cache.has(SHELF, &raw.to_string())) else {
            let is_settled = !stamp.is_young();
            let read = fs::read(path).map(Self::new);
            if let Some(read) = read.as_ref().ok().filter(|_| is_settled) {
                cache.remember(Fact::Source, path, stamp.key(), read.raw);
            }
            return read.unwrap_or_else(|_| Self::new(LOST));
        };
        let (project, path) = (project.clone(), path.to_owned());
        let unchanged = move || fs::read(path).ok().filter(|text| content::source_text(text) == raw);
        let fetch = move || kept(&project.store.cache, raw).or_else(unchanged).unwrap_or_else(|| LOST.into());
        Self { raw, text: Text::on_demand(fetch) }
    }

    pub fn keep(&self, cache: &Cache) {
        let name = self.raw.to_string();
        if !cache.has(SHELF, &name) && *self.text != *LOST {
            cache.put(SHELF, &name, &self.text);
        }
    }
}

impl From<&Module> for Snapshot {
    fn from(module: &Module) -> Self {
        Self { raw: module.raw, text: module.text.clone() }
    }
}

/// The text that a file had when it bore this raw hash, if the cache has it.
pub fn kept(cache: &Cache, raw: Hash) -> Option<Vec<u8>> {
    cache.get(SHELF, &raw.to_string())
}
