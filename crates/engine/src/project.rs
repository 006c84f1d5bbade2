//! Finding the project.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use unstale_store::Store;

use crate::Error;
use crate::config::{self, Config};
use crate::paths::Paths;

pub struct Project {
    pub paths: Paths,
    pub config: Config,
    pub store: Store,
}

impl Project {
    /// `UNSTALE_ROOT`; else the nearest `unstale.toml` above the script, then above the working folder; else the
    /// git root; else the nearest store; else the working folder.
    pub fn find_root(script: Option<&Path>) -> PathBuf {
        let here = env::current_dir().unwrap_or_default();
        if let Some(root) = env::var_os("UNSTALE_ROOT").filter(|root| !root.is_empty()) {
            return real(&here.join(root));
        }
        let script = script.map(|script| real(&here.join(script)));
        let starts = [script.as_deref().and_then(Path::parent), Some(&here)];
        let holding =
            |name: &str| starts.into_iter().flatten().flat_map(Path::ancestors).find(|at| at.join(name).exists());
        real([config::FILE_NAME, ".git", ".unstale"].into_iter().find_map(holding).unwrap_or(&here))
    }

    /// The project around the working folder.
    pub fn find() -> Result<Self, Error> {
        Self::open(Self::find_root(None))
    }

    pub fn open(root: PathBuf) -> Result<Self, Error> {
        if !root.is_dir() {
            return Err(Error::BadFile {
                path: root,
                cause: "the project's root is not a folder; check UNSTALE_ROOT".into(),
            });
        }
        let config = Config::load(&root.join(config::FILE_NAME))?;
        Ok(Self::with_config(root, config))
    }

    pub fn with_config(root: PathBuf, config: Config) -> Self {
        Self { store: Store::new(&root), paths: Paths::new(root), config }
    }

    pub fn root(&self) -> &Path {
        self.paths.root()
    }
}

/// With links resolved, and on Windows without the `\\?\` that Python's paths lack.
pub(crate) fn real(path: &Path) -> PathBuf {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let plain = real.to_str().and_then(|text| text.strip_prefix(r"\\?\")).filter(|rest| !rest.starts_with("UNC"));
    plain.map_or_else(|| real.clone(), PathBuf::from)
}
