//! Copies of the files that a command is about to overwrite, and putting them back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use unstale_store::folder::{self, Pattern};
use unstale_store::record::Output;
use unstale_store::stamp::Stamp;

use crate::Project;

struct Saved {
    copy: PathBuf,
    modified: SystemTime,
    stamp: Stamp,
}

pub struct Backup<'a> {
    project: &'a Project,
    outputs: Vec<&'a Output>,
    saved: BTreeMap<PathBuf, Saved>,
}

impl<'a> Backup<'a> {
    /// The copies go in `folder`, with a list of where each belongs, should we be killed before they are back.
    pub fn take(project: &'a Project, outputs: Vec<&'a Output>, folder: &Path) -> io::Result<Self> {
        let mut backup = Self { project, outputs, saved: BTreeMap::new() };
        let mut list = String::new();
        for (number, file) in backup.files()?.into_iter().enumerate() {
            let (copy, meta) = (folder.join(number.to_string()), fs::metadata(&file)?);
            fs::copy(&file, &copy)?;
            list += &format!("{number}\t{}\n", project.paths.portable(&file));
            backup.saved.insert(file, Saved { copy, modified: meta.modified()?, stamp: Stamp::from(&meta) });
        }
        fs::write(folder.join("list.txt"), list)?;
        Ok(backup)
    }

    /// The regular files that the outputs stand for now.
    fn files(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        for output in &self.outputs {
            let path = self.project.paths.resolve(&output.path);
            if path.is_dir() {
                let pattern = output.pattern.as_deref().map_or(Pattern::EVERYTHING, Pattern::new);
                files.extend(folder::walk(&path, &pattern, false)?.into_iter().map(|found| path.join(found.below)));
            }
            files.insert(path);
        }
        files.retain(|path| path.is_file());
        Ok(files)
    }

    /// Puts each file back with its modification time, and removes those of the outputs that were not there before.
    pub fn restore(&self) -> io::Result<()> {
        for (file, saved) in &self.saved {
            if Stamp::of(file) == Some(saved.stamp) && !saved.stamp.is_young() {
                continue;
            }
            file.parent().map(fs::create_dir_all).transpose()?;
            // In place, so that links to the file stay links to it. A read-only file has to go first.
            let mut target = File::create(file).or_else(|_| fs::remove_file(file).and_then(|()| File::create(file)))?;
            io::copy(&mut File::open(&saved.copy)?, &mut target)?;
            target.set_modified(saved.modified)?;
            target.set_permissions(fs::metadata(&saved.copy)?.permissions())?;
        }
        self.files()?.iter().filter(|file| !self.saved.contains_key(*file)).try_for_each(fs::remove_file)
    }
}
