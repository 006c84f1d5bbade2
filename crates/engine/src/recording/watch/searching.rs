//! Looking for files: probes, listings and patterns.

use std::path::{Component, Path, PathBuf};

use unstale_store::folder;
use unstale_store::record::Tracking;
use unstale_trace::{Event, Listing};

use crate::recording::session::Session;
use crate::{files, paths, secrets};

use super::{Caller, MOST_PATHS};

impl Session {
    /// Whether it counts that this path is missing. Libraries also try URLs, tokens and whole documents as paths.
    fn is_missed(&self, path: &Path, by_user: bool) -> bool {
        let text = path.strip_prefix(self.project.root()).unwrap_or(path).to_string_lossy();
        (self.system.is_near(path) || by_user && !self.system.is_temporary(path))
            && text.len() < 1024
            && !text.contains(['\n', '{', '"', '<'])
            && !text.contains(":/")
            && secrets::scrub_text(&text) == text
    }

    pub(super) fn missing(&mut self, path: &Path, sought: bool, by_user: bool) {
        if self.recent.len() <= MOST_PATHS && self.is_missed(path, by_user) {
            self.observe_read(Event::Probed(path.as_os_str().into(), false));
            if sought {
                self.observe(Event::Sought(path.as_os_str().into()));
            }
        }
    }

    /// Someone asked whether the path exists. That it does counts only if `by_user` says so.
    pub fn probe(&mut self, path: &Path, by_user: bool) {
        match self.fresh_path(path, ("probe", by_user)) {
            Some(path) if !path.exists() => self.missing(&path, by_user, by_user),
            Some(path) if by_user && self.recent.len() <= MOST_PATHS => {
                self.observe_read(Event::Probed(path.as_os_str().into(), true))
            }
            _ => {}
        }
    }

    pub fn ask(&mut self, path: &Path, fact: Tracking) {
        if let Some(path) = self.fresh_path(path, fact).filter(|_| self.recent.len() <= MOST_PATHS) {
            self.observe_read(Event::Asked(path.as_os_str().into(), fact));
        }
    }

    /// That a folder far from the project is missing counts only if `by_user` says so.
    pub fn list(&mut self, folder: &Path, pattern: Option<&str>, by_user: bool) {
        let Some(folder) = self.fresh_path(folder, ("list", pattern)) else { return };
        let found = folder::walk(&folder, &files::pattern(Tracking::Names, pattern), false).ok();
        if found.is_some() || self.is_missed(&folder, by_user) {
            let found = found.map(|found| found.into_iter().map(|it| (it.below, it.is_folder)).collect());
            self.observe_read(Event::Listed(Listing {
                folder: folder.as_os_str().into(),
                pattern: pattern.map(str::to_owned),
                found,
            }));
            self.through_links(&folder).iter().for_each(|folder| self.list(folder, pattern, by_user));
        }
    }

    /// Python's `glob`, whose `**` crosses folders only if `recursive`.
    pub fn glob(&mut self, pattern: &Path, recursive: bool, by_user: bool) {
        match split_glob(pattern) {
            Some((folder, glob)) => {
                self.list(&folder, Some(&if recursive { glob } else { glob.replace("**", "*") }), by_user)
            }
            None => self.probe(pattern, by_user || pattern.is_relative()),
        }
    }

    /// `pathlib`'s, where wildcards in the folder's own name are plain characters.
    pub fn glob_in(&mut self, folder: &Path, pattern: &Path, any_case: bool, by_user: bool) {
        match split_glob(pattern) {
            _ if any_case => {
                let any_name = |part: Component| if part.as_os_str() == "**" { "**" } else { "*" };
                self.list(folder, Some(&Vec::from_iter(pattern.components().map(any_name)).join("/")), by_user)
            }
            Some((plain, glob)) => self.list(&folder.join(plain), Some(&glob), by_user),
            None => self.probe(&folder.join(pattern), by_user || folder.is_relative()),
        }
    }

    /// A library was given this, which may be a file, a folder or a pattern.
    pub fn read_all(&mut self, path: &Path) {
        let path = self.absolute(path);
        let (folder, glob) =
            split_glob(&path).filter(|_| !path.exists()).map_or((path, None), |(folder, glob)| (folder, Some(glob)));
        if glob.is_none() && !folder.is_dir() {
            return self.read(&folder, Caller::Anyone);
        }
        let glob = glob.unwrap_or_else(|| "**".into());
        self.list(&folder, Some(&glob), true);
        for found in folder::walk(&folder, &folder::Pattern::new(&glob), false).unwrap_or_default() {
            self.read(&folder.join(found.below), Caller::Anyone);
        }
    }
}

/// The folder above a pattern's first wildcard, and the rest in the form that records use.
pub fn split_glob(pattern: &Path) -> Option<(PathBuf, String)> {
    let is_wild = |part: Component| part.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte));
    let plain = pattern.components().position(is_wild)?;
    let rest = paths::escape(&pattern.components().skip(plain).collect::<PathBuf>());
    let folder: PathBuf = [Component::CurDir].into_iter().chain(pattern.components().take(plain)).collect();
    Some((folder, rest.replace('{', "[{]").replace('}', "[}]")))
}
