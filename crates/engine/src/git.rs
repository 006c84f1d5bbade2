//! The only place that starts git. Git is optional: without it, or outside a repository, these find nothing.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use ignore::gitignore::Gitignore;

use crate::paths::{Paths, ancestors};

/// How far back a file's history is searched.
const MOST_COMMITS: &str = "--max-count=300";

/// What git printed, if it succeeded.
fn git(folder: &Path, args: &[&str], input: &str) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.arg("--literal-pathspecs").args(args).current_dir(folder);
    // Git sets these for its hooks, relative to a folder that may not be ours.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let mut stdin = child.stdin.take()?;
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().ok()
    })?;
    output.status.success().then_some(output.stdout)
}

fn text(folder: &Path, args: &[&str]) -> Option<String> {
    Some(String::from_utf8_lossy(&git(folder, args, "")?).trim().to_owned())
}

/// Whether one of the project's `.gitignore` files covers a portable path. It does not start git.
pub fn ignores(paths: &Paths, path: &str) -> bool {
    ancestors(path).any(|(folder, below)| {
        let rules = Gitignore::new(paths.resolve(folder).join(".gitignore")).0;
        [false, true].into_iter().any(|is_folder| rules.matched_path_or_any_parents(below, is_folder).is_ignore())
    })
}

pub fn user(folder: &Path) -> Option<String> {
    text(folder, &["config", "user.name"]).filter(|name| !name.is_empty())
}

/// The id of the commit that `revision` names.
pub fn commit(folder: &Path, revision: &str) -> Option<String> {
    text(folder, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
}

/// The content of each object, such as `HEAD:./a.py`, or `None` where there is none.
pub fn blobs(folder: &Path, names: &[String]) -> Vec<Option<Vec<u8>>> {
    let input: String = names.iter().map(|name| name.replace('\n', " ") + "\n").collect();
    let output = git(folder, &["cat-file", "--batch"], &input).unwrap_or_default();
    let mut rest = output.as_slice();
    let mut next = || {
        let (header, body) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
        rest = body;
        let size: usize = str::from_utf8(header).ok()?.trim_end().rsplit(' ').next()?.parse().ok()?;
        rest = body.get(size + 1..)?;
        Some(body[..size].to_vec())
    };
    names.iter().map(|_| next()).collect()
}

/// The name and content of each file directly in the folder `below` at a commit, some hundreds at a time.
pub fn files_at(root: &Path, commit: &str, below: &str) -> impl Iterator<Item = Vec<(String, Vec<u8>)>> {
    let listing = text(root, &["ls-tree", "-z", commit, "--", &format!("{below}/")]).unwrap_or_default();
    let entries = listing.split('\0').filter_map(|entry| {
        let (fields, name) = entry.split_once('\t')?;
        Some((name.to_owned(), fields.split_once(" blob ")?.1.to_owned()))
    });
    let mut entries = Vec::from_iter(entries).into_iter();
    std::iter::from_fn(move || {
        let (names, ids): (Vec<_>, Vec<_>) = entries.by_ref().take(500).unzip();
        let files = names.into_iter().zip((!ids.is_empty()).then(|| blobs(root, &ids))?);
        Some(files.filter_map(|(name, blob)| Some((name, blob?))).collect())
    })
}

/// A past version of `file` that is `wanted`: from `commit`, the index or any branch.
pub fn find_version(file: &Path, commit: Option<&str>, wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let folder = file.ancestors().skip(1).find(|folder| folder.is_dir())?;
    let name = file.strip_prefix(folder).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
    let among = |names: &[String]| blobs(folder, names).into_iter().flatten().find(|blob| wanted(blob));
    let likely: Vec<String> = commit.into_iter().chain(["HEAD", ""]).map(|at| format!("{at}:./{name}")).collect();
    among(&likely).or_else(|| {
        let options = ["log", "--all", "--reflog", "--full-history", "-m", "--format=", "--raw", "--no-abbrev"];
        let log = text(folder, &[&options[..], &[MOST_COMMITS, "--", &name]].concat())?;
        let ids: Vec<String> = log.lines().filter_map(|line| Some(line.split(' ').nth(3)?.to_owned())).collect();
        ids.chunks(32).find_map(among)
    })
}

/// Tells git that a file's conflict is resolved, if it has one.
pub fn mark_resolved(root: &Path, file: &str) -> bool {
    text(root, &["ls-files", "--unmerged", "--", file]).is_some_and(|stages| !stages.is_empty())
        && git(root, &["add", "--", file], "").is_some()
}
