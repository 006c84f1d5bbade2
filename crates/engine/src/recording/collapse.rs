//! Lets one folder and a pattern stand for many files, so that a record stays small.

use std::collections::{BTreeMap, BTreeSet};

use crate::paths;

/// A folder stands for its files when there are more than this many.
const MANY: usize = 100;
/// A folder with no more subfolders than this is covered one subfolder at a time.
const FEW_FOLDERS: usize = 8;

pub struct Group<'a> {
    pub folder: String,
    pub pattern: String,
    pub paths: Vec<&'a str>,
}

/// Splits portable paths into groups, and those left single.
pub fn collapse<'a>(all: impl IntoIterator<Item = &'a str>) -> (Vec<Group<'a>>, Vec<&'a str>) {
    let mut found = Default::default();
    cover(0, all.into_iter().collect(), &mut found);
    found
}

/// All the paths share their first `shared` bytes, which end in a `/` if there are any.
fn cover<'a>(shared: usize, all: Vec<&'a str>, found: &mut (Vec<Group<'a>>, Vec<&'a str>)) {
    if all.len() <= MANY {
        return found.1.extend(all);
    }
    let folder = match &all[0][..shared] {
        "" => ".",
        "/" => "/",
        prefix => prefix.trim_end_matches('/'),
    };
    let (mut direct, mut deeper) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
    for &path in &all {
        match path[shared..].find('/') {
            Some(end) => deeper.entry(&path[..=shared + end]).or_default().push(path),
            None => direct.push(path),
        }
    }
    let is_vast = matches!(folder, "." | "/" | "~") || folder.ends_with("..");
    if deeper.len() > FEW_FOLDERS && !is_vast {
        return found.0.push(Group {
            folder: folder.into(),
            pattern: paths::join("**", &by_endings(&all)),
            paths: all,
        });
    }
    if direct.len() > MANY {
        found.0.push(Group { folder: folder.into(), pattern: by_endings(&direct), paths: direct });
    } else {
        found.1.extend(direct);
    }
    deeper.into_iter().for_each(|(prefix, inside)| cover(prefix.len(), inside, found));
}

impl Group<'_> {
    /// A pattern that also holds how all the files' names begin and end.
    pub fn narrower_pattern(&self) -> String {
        let names = || self.paths.iter().map(|path| path.rsplit('/').next().unwrap_or(path).as_bytes());
        let first = names().next().unwrap_or_default();
        let is_plain = |byte: u8| byte.is_ascii_alphabetic() || b"._-".contains(&byte);
        let shortest = names().map(<[u8]>::len).min().unwrap_or(0);
        let start =
            (0..shortest).take_while(|&at| is_plain(first[at]) && names().all(|it| it[at] == first[at])).count();
        let from_end = |name: &[u8], back: usize| name[name.len() - 1 - back];
        let is_shared = |&back: &usize| {
            is_plain(from_end(first, back)) && names().all(|it| from_end(it, back) == from_end(first, back))
        };
        let end = first.len() - (0..shortest - start).take_while(is_shared).count();
        let depth = if self.pattern.starts_with("**") { "**/" } else { "" };
        format!("{depth}{}*{}", String::from_utf8_lossy(&first[..start]), String::from_utf8_lossy(&first[end..]))
    }
}

fn by_endings(all: &[&str]) -> String {
    let ending = |path: &'_ &str| {
        Some(path.rsplit_once('.')?.1.to_owned()).filter(|end| end.chars().all(|c| c.is_ascii_alphanumeric()))
    };
    match all.iter().map(ending).collect::<Option<BTreeSet<String>>>().map(Vec::from_iter).as_deref() {
        Some([only]) => format!("*.{only}"),
        Some(several) if several.len() <= 8 => format!("*.{{{}}}", several.join(",")),
        _ => "*".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_images_is_one_group_and_a_config_stays_single() {
        let mut paths: Vec<String> = (0..1000).map(|n| format!("data/images/{}/{n}.jpg", n % 20)).collect();
        paths.extend(["data/labels.csv".into(), "conf.yaml".into()]);
        let (groups, single) = collapse(paths.iter().map(String::as_str));
        let groups: Vec<_> = groups.iter().map(|group| (&*group.folder, &*group.pattern, group.paths.len())).collect();
        assert_eq!((groups, single), (vec![("data/images", "**/*.jpg", 1000)], vec!["conf.yaml", "data/labels.csv"]));
    }
}
