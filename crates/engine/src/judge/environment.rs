//! The Python version and package versions of the present environment, read from its folders.

use std::cell::OnceCell;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use unstale_store::parallel::lock;
use unstale_store::record::Python;

use super::Judge;
use crate::origin;
use crate::project::real;
use crate::verdict::{Cause, Reason};

#[derive(Clone, Default)]
pub struct Environment {
    /// Major and minor; `None` when no environment was found.
    version: Option<String>,
    sites: Vec<PathBuf>,
    installed: OnceCell<FxHashMap<String, Installed>>,
}

/// A distribution's metadata folder, and its version once read.
type Installed = (PathBuf, OnceCell<Option<String>>);

impl Environment {
    pub fn new(version: String, sites: Vec<PathBuf>) -> Self {
        Self { version: Some(version), sites, installed: OnceCell::new() }
    }

    /// The project's own environment if the run used one, else that of this executable, else the active one.
    fn find(recorded: Option<PathBuf>) -> Self {
        let prefix_of = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
        let is_tool =
            |prefix: &PathBuf| ["pipx_metadata.json", "uv-receipt.toml"].iter().any(|mark| prefix.join(mark).exists());
        let own = || {
            env::current_exe().ok().map(|program| real(&program)).and_then(prefix_of).filter(|prefix| !is_tool(prefix))
        };
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path =
            env::split_paths(&path).map(|folder| folder.join("python3")).filter(|it| it.exists()).filter_map(prefix_of);
        let mut prefixes = recorded.into_iter().chain(std::iter::once_with(own).flatten()).chain(active).chain(on_path);
        prefixes.find_map(|prefix| Self::at(&prefix)).unwrap_or_default()
    }

    fn at(prefix: &Path) -> Option<Self> {
        let minor = |version: &str| version.split('.').take(2).collect::<Vec<_>>().join(".");
        let config = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        let setting = |name: &str| {
            config
                .lines()
                .filter_map(|line| line.split_once('='))
                .find(|(key, _)| key.trim() == name)
                .map(|(_, value)| value.trim())
        };
        let mut found = Self { version: setting("version").or(setting("version_info")).map(minor), ..Self::default() };
        found.sites.extend(Some(prefix.join("Lib/site-packages")).filter(|site| cfg!(windows) && site.is_dir()));
        for library in fs::read_dir(prefix.join("lib"))
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
        {
            let name = library.file_name();
            let Some(version) =
                name.to_str().and_then(|name| name.strip_prefix("python")).filter(|rest| rest.starts_with("3."))
            else {
                continue;
            };
            let sites = ["site-packages", "dist-packages"].map(|site| library.path().join(site));
            found.sites.extend(sites.into_iter().filter(|site| site.is_dir()));
            found.version.get_or_insert_with(|| version.trim_end_matches('t').to_owned());
        }
        (!found.sites.is_empty()).then_some(found)
    }

    fn version_of(&self, name: &str) -> Option<String> {
        let installed = self.installed.get_or_init(|| {
            let folders = self.sites.iter().rev().flat_map(|site| origin::metadata_folders(site));
            folders.map(|folder| (origin::folder_name(&folder), (folder, OnceCell::new()))).collect()
        });
        let (folder, version) = installed.get(name)?;
        version.get_or_init(|| origin::read_metadata(folder).map(|it| it.version)).clone()
    }
}

impl Judge<'_> {
    pub(super) fn version_reasons(&self, python: &Python) -> Vec<Reason> {
        let resolve = |path: &String| self.project.paths.resolve(path);
        let mut environments = lock(&self.environments);
        let environment = &*environments
            .entry(python.prefix.clone())
            .or_insert_with(|| Environment::find(python.prefix.as_ref().map(resolve)));
        let elsewhere = Environment { sites: python.sites.iter().map(resolve).collect(), ..Environment::default() };
        let packages = python
            .packages
            .iter()
            .map(|(name, was)| (&**name, was, elsewhere.version_of(name).or_else(|| environment.version_of(name))));
        let versions =
            environment.version.iter().map(|now| ("Python", &python.version, Some(now.clone()))).chain(packages);
        let moved = versions.filter(|(_, was, now)| now.as_ref() != Some(was));
        moved
            .map(|(name, was, installed)| Reason::new(name, Cause::Version { recorded: was.clone(), installed }))
            .collect()
    }
}
