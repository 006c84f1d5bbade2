//! Finds a project's papers, for `init`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use unstale_engine::paths::Paths;
use unstale_engine::store::{StoreError, atomic};
use unstale_engine::{Error, Project, config};

use crate::{Document, Language, scan};

const DEEPEST: usize = 3;
/// A folder with more names than this holds data.
const MOST_NAMES: usize = 2000;
const NOT_OURS: [&str; 8] =
    ["node_modules", "target", "build", "dist", "site-packages", "vendor", "third_party", "_site"];

/// Adds the papers that it finds to a config that says nothing of papers, and gives their paths.
pub fn register(project: &Project) -> Result<Vec<String>, Error> {
    let path = project.root().join(config::FILE_NAME);
    let mut text = fs::read_to_string(&path).map_err(StoreError::io("read", &path))?;
    if !project.config.paper.is_empty() || starting(&text, "paper").next().is_some() {
        return Ok(Vec::new());
    }
    let (mains, line_end) = (discover(&project.paths), if text.contains("\r\n") { "\r\n" } else { "\n" });
    for main in &mains {
        text += &format!("\n[[paper]]\nmain = {}\n", serde_json::json!(main)).replace('\n', line_end);
    }
    if !mains.is_empty() {
        let real = fs::canonicalize(&path).unwrap_or(path);
        atomic::write(&real, text.as_bytes()).map_err(StoreError::io("write", &real))?;
    }
    Ok(mains)
}

/// The portable paths of the documents near the root that no other one includes.
fn discover(paths: &Paths) -> Vec<String> {
    let mut files = Vec::new();
    walk(paths.root(), 0, &mut files);
    let scanned =
        files.iter().filter_map(|path| scan::scan(paths, path, Language::of(path)?, &scan::read_from_disk).ok());
    let documents: Vec<Document> = scanned.filter(is_paper).collect();
    let included: BTreeSet<&Path> =
        documents.iter().flat_map(|document| &document.sources[1..]).map(|source| source.path.as_path()).collect();
    let mains = documents.iter().map(|document| &document.sources[0]).filter(|main| !included.contains(&*main.path));
    mains.map(|main| main.name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_NAMES);
    for entry in entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(Language::of(&path).map(|_| path));
        } else if depth < DEEPEST
            && !NOT_OURS.iter().any(|name| entry.file_name() == *name)
            && !["pyvenv.cfg", "conda-meta", "unstale.toml"].iter().any(|marker| path.join(marker).exists())
        {
            walk(&path, depth + 1, files);
        }
    }
}

/// A Markdown file counts once it cites something.
fn is_paper(document: &Document) -> bool {
    let main = &document.sources[0];
    let starting = |start| starting(&main.text, start);
    let is_part = starting("\\documentclass").any(|line| line.contains("{standalone}") || line.contains("{subfiles}"));
    match document.language {
        Language::Latex => {
            !is_part && starting("\\begin{document}").chain(starting("\\documentclass")).next().is_some()
        }
        _ if main.path.ends_with(crate::generate::TYPST_FILE) => false,
        Language::Typst => {
            !document.citations.is_empty() || document.sources.len() > 1 || starting("= ").next().is_some()
        }
        Language::Markdown => !document.citations.is_empty() || main.path.extension().is_some_and(|end| end == "qmd"),
    }
}

fn starting<'t>(text: &'t str, start: &str) -> impl Iterator<Item = &'t str> {
    text.lines()
        .map(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']))
        .filter(move |line| line.starts_with(start))
}
