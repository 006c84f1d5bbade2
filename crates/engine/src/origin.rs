//! Whose code a file is: the user's, the standard library's, or an installed distribution's.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_syntax::Hash;

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    FirstParty,
    Standard,
    /// `top` is the name of the package's folder or file in `site`.
    Installed {
        site: PathBuf,
        top: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distribution {
    /// In lower case, with `-` between words.
    pub name: String,
    pub version: String,
}

/// Answers for one interpreter, remembering what it has seen of the disk.
#[derive(Default)]
pub struct Origins {
    standard: Vec<PathBuf>,
    /// For each folder, the metadata folders in it.
    sites: FxHashMap<PathBuf, Vec<PathBuf>>,
    /// For each metadata folder, the top-level names that it installed.
    tops: FxHashMap<PathBuf, Vec<String>>,
    /// The folders of packages whose files are first-party.
    own_packages: FxHashSet<OsString>,
}

impl Origins {
    /// `standard` holds the folders of the standard library, and any others whose code never counts.
    pub fn new(standard: Vec<PathBuf>) -> Self {
        Self { standard, ..Self::default() }
    }

    /// `file` is absolute.
    pub fn of(&mut self, file: &Path) -> Origin {
        let parent = file.parent().unwrap_or(file);
        if self.own_packages.contains(parent.as_os_str()) {
            return Origin::FirstParty;
        }
        let standard =
            self.standard.iter().filter(|folder| file.starts_with(folder)).max_by_key(|f| f.as_os_str().len()).cloned();
        let site = file.ancestors().skip(1).find(|at| at.file_name().is_some_and(is_site_name));
        match (standard, site) {
            (Some(standard), site) if site.is_none_or(|site| standard.starts_with(site)) => Origin::Standard,
            // A file that someone copied into the environment has no version to track it by.
            (_, Some(site)) => self.installed(site, file, true).unwrap_or(Origin::FirstParty),
            // `pip install --target`, or a folder of vendored wheels.
            _ => {
                let mut folders = file.ancestors().skip(1);
                let site = folders.find(|folder| !folder.join("__init__.py").exists());
                site.and_then(|site| self.installed(site, file, false)).unwrap_or_else(|| {
                    self.own_packages.extend((site != Some(parent)).then(|| parent.into()));
                    Origin::FirstParty
                })
            }
        }
    }

    fn installed(&mut self, site: &Path, file: &Path, is_environment: bool) -> Option<Origin> {
        let top = file.strip_prefix(site).ok()?.iter().next()?.to_str()?.to_owned();
        // What installers and the system's package manager put there is not the user's either. This is asked first,
        // as finding no owner means reading every distribution's list of files.
        let unowned = is_environment && (top.starts_with('_') || site.starts_with("/usr/lib"));
        // A source checkout has an `.egg-info` folder too, but never a `.dist-info` one.
        let is_fixed = |owner: &PathBuf| is_environment || owner.extension().is_some_and(|end| end == "dist-info");
        (unowned || self.owners(site, &top).iter().any(is_fixed))
            .then(|| Origin::Installed { site: site.to_owned(), top })
    }

    /// The distributions that installed `top` in `site`: several, for a namespace package.
    pub fn distributions(&mut self, site: &Path, top: &str) -> Vec<Distribution> {
        self.owners(site, top).iter().filter_map(|folder| read_metadata(folder)).collect()
    }

    fn owners(&mut self, site: &Path, top: &str) -> Vec<PathBuf> {
        let all = self.sites.entry(site.to_owned()).or_insert_with(|| metadata_folders(site));
        let stem = top.split('.').next().unwrap_or(top);
        let mut owns = |folder: &&PathBuf| {
            self.tops
                .entry((*folder).clone())
                .or_insert_with(|| installed_names(folder))
                .iter()
                .any(|name| name == stem)
        };
        // Most distributions are named after their package, which saves reading every file list.
        let wanted = canonical(stem);
        let named: Vec<PathBuf> =
            all.iter().filter(|folder| folder_name(folder) == wanted).filter(&mut owns).cloned().collect();
        if named.is_empty() { all.iter().filter(owns).cloned().collect() } else { named }
    }
}

pub fn is_site_name(name: &OsStr) -> bool {
    name == "site-packages" || name == "dist-packages"
}

pub fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
}

pub fn metadata_folders(site: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(site).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "dist-info" || end == "egg-info")).collect()
}

/// The distribution's name, as its metadata folder spells it.
pub fn folder_name(folder: &Path) -> String {
    canonical(folder.file_stem().unwrap_or_default().to_string_lossy().split('-').next().unwrap_or_default())
}

fn canonical(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

pub fn read_metadata(folder: &Path) -> Option<Distribution> {
    let file = [folder.join("METADATA"), folder.join("PKG-INFO"), folder.to_owned()]
        .into_iter()
        .find_map(|at| File::open(at).ok())?;
    let version = BufReader::new(file)
        .lines()
        .map_while(Result::ok)
        .find_map(|line| Some(line.strip_prefix("Version:")?.trim().to_owned()))?;
    let version = source_hash(folder).map_or_else(|| version.clone(), |hash| format!("{version} ({hash})"));
    Some(Distribution { name: folder_name(folder), version })
}

/// What was built from a folder or a repository changes without its version doing so. The installer's list has a hash
/// of each file; those that differ from build to build are left out.
fn source_hash(folder: &Path) -> Option<Hash> {
    let origin: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("direct_url.json")).ok()?).ok()?;
    origin.get("vcs_info").or(origin.get("dir_info")).filter(|info| info["editable"] != true)?;
    let list = fs::read_to_string(folder.join("RECORD")).ok()?;
    let varies = |line: &str| {
        line.starts_with("..") || [".dist-info/", ".pyc,", ".so,", ".pyd,"].iter().any(|it| line.contains(it))
    };
    let files: BTreeSet<&str> = list.lines().filter(|line| !varies(line)).collect();
    Some(Hash::chain(files.into_iter().map(|line| Hash::of(line.as_bytes()))))
}

fn installed_names(folder: &Path) -> Vec<String> {
    let list = fs::read_to_string(folder.join("RECORD")).or_else(|_| fs::read_to_string(folder.join("top_level.txt")));
    let list = list.unwrap_or_default();
    let mut names: Vec<&str> = list
        .lines()
        .filter(|line| !line.contains(".pth,"))
        .filter_map(|line| line.split(['/', '.', ',']).next())
        .collect();
    names.dedup();
    names.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fixed_distribution_is_installed() {
        let scratch = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = scratch.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            path
        };
        write("lib/site-packages/PyYAML-6.dist-info/RECORD", "yaml/__init__.py,,\n");
        write("lib/site-packages/PyYAML-6.dist-info/METADATA", "Name: PyYAML\nVersion: 6.0\n");
        write("vendor/six-1.dist-info/RECORD", "six.py,,\n");
        write("src/mine.egg-info/top_level.txt", "mine\n");
        let mut origins = Origins::new(vec![scratch.path().join("lib")]);
        assert_eq!(origins.of(&write("lib/os.py", "")), Origin::Standard);
        assert_eq!(origins.of(&write("lib/site-packages/copied.py", "")), Origin::FirstParty);
        assert_eq!(origins.of(&write("src/mine/__init__.py", "")), Origin::FirstParty);
        assert!(matches!(origins.of(&write("vendor/six.py", "")), Origin::Installed { .. }));
        let Origin::Installed { site, top } = origins.of(&write("lib/site-packages/yaml/__init__.py", "")) else {
            panic!()
        };
        assert_eq!(origins.distributions(&site, &top), [Distribution { name: "pyyaml".into(), version: "6.0".into() }]);
    }
}
