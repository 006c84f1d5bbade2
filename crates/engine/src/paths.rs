//! The portable form in which records name files.
//!
//! Inside or beside the project a path is relative to the root; under the home folder it starts with `~/`; otherwise
//! it is absolute. Links are left as written. A byte that is not UTF-8 is `%XX`.

use std::env;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

pub use unstale_footprint::finder::join;

use crate::project::real;

pub struct Paths {
    root: PathBuf,
    home: Option<PathBuf>,
}

impl Paths {
    pub fn new(root: PathBuf) -> Self {
        Self { root, home: env::home_dir().filter(|home| home.parent().is_some()) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// A relative `path` is taken from the working folder.
    pub fn portable(&self, path: &Path) -> String {
        if let Some(plain) = self.plainly_inside(path) {
            return plain.to_owned();
        }
        let written = std::path::absolute(path).unwrap_or_else(|_| self.root.clone());
        let path = tidy(&written);
        if let Some(inside) = self.inside(&path) {
            let text = escape(inside);
            return if text.starts_with('~') { format!("./{text}") } else { text };
        }
        let Some((up, shared)) = self.root.ancestors().enumerate().find(|(_, at)| path.starts_with(at)) else {
            return escape(&path);
        };
        let from_home = self.home().and_then(|home| path.strip_prefix(home).ok());
        let names_home = from_home.is_some() && self.home().is_some_and(|home| !shared.starts_with(home));
        let near = up == 1 && shared.parent().is_some() || written.starts_with(&self.root);
        match from_home {
            _ if near && !names_home => {
                escape(&Path::new(&"../".repeat(up)).join(path.strip_prefix(shared).unwrap_or(&path)))
            }
            Some(below) => format!("~/{}", escape(below)),
            None => escape(&path),
        }
    }

    /// The part below the root, if nothing in it needs tidying or escaping. Most paths are like that.
    fn plainly_inside<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let below = path.to_str()?.strip_prefix(self.root.to_str()?)?.strip_prefix('/')?;
        let is_plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['%', '~', '\\']);
        below.split('/').all(is_plain).then_some(below)
    }

    /// The part below the root, also when the root itself was reached through a link.
    fn inside<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.root).ok().or_else(|| {
            let link = path.ancestors().filter(|at| at.is_symlink()).last()?;
            let alias = path.ancestors().take_while(|at| at.starts_with(link)).find(|at| real(at) == self.root)?;
            path.strip_prefix(alias).ok()
        })
    }

    pub fn resolve(&self, portable: &str) -> PathBuf {
        match (portable.strip_prefix("~/"), self.home()) {
            (Some(below), Some(home)) => home.join(unescape(below)),
            _ if portable == "." => self.root.clone(),
            _ => self.root.join(unescape(portable)),
        }
    }
}

pub fn is_inside(portable: &str) -> bool {
    !(portable == ".." || portable.starts_with("../") || portable.starts_with("~/") || Path::new(portable).has_root())
}

/// The folders that hold a portable path, nearest first, each with the rest of the path.
pub fn ancestors(portable: &str) -> impl Iterator<Item = (&str, &str)> {
    let folders =
        portable.rmatch_indices('/').filter(|(at, _)| *at > 0).map(|(at, _)| (&portable[..at], &portable[at + 1..]));
    folders.chain((is_inside(portable) && portable != ".").then_some((".", portable)))
}

/// Drops `.`, and `x/..` where `x` is not a link.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() && !tidy.is_symlink() => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

pub fn escape(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for (at, c) in chunk.valid().char_indices() {
            match c {
                '%' if escaped_byte(&chunk.valid().as_bytes()[at..]).is_some() => text.push_str("%25"),
                '\\' if cfg!(windows) => text.push('/'),
                _ => text.push(c),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    if text.len() > 1 && text.ends_with('/') {
        text.pop();
    }
    if text.is_empty() { ".".into() } else { text }
}

pub fn unescape(text: &str) -> PathBuf {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while let Some(&first) = rest.first() {
        let (byte, used) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 3));
        bytes.push(byte);
        rest = &rest[used..];
    }
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&bytes).into();
    #[cfg(not(unix))]
    return OsStr::new(&*String::from_utf8_lossy(&bytes)).into();
}

fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digits = str::from_utf8(text.strip_prefix(b"%")?.get(..2)?).ok()?;
    u8::from_str_radix(digits, 16).ok().filter(|&byte| byte == b'%' || byte >= 0x80)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::ffi::OsStrExt;

    #[test]
    fn names_no_home_folder_and_round_trips() {
        let paths = Paths { root: "/home/ann/work/paper".into(), home: Some("/home/ann".into()) };
        for (path, portable) in [
            (&b"/home/ann/work/paper/a/b.csv"[..], "a/b.csv"),
            (b"/home/ann/work/paper", "."),
            (b"/home/ann/work/paper/~/x", "./~/x"),
            (b"/home/ann/work/tools/x.py", "../tools/x.py"),
            (b"/home/ann/data/x", "~/data/x"),
            (b"/mnt/caf\xe9 %E9 %20", "/mnt/caf%E9 %25E9 %20"),
        ] {
            let path = Path::new(OsStr::from_bytes(path));
            assert_eq!(paths.portable(path), portable);
            assert_eq!(tidy(&paths.resolve(portable)), path);
        }
        let paths = Paths { root: "/home/paper".into(), home: Some("/home/ann".into()) };
        assert_eq!(paths.portable(Path::new("/home/paper/../ann/x")), "~/x");
    }
}
