//! The command line, variables and small text inputs: any of them may name a definition.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use unstale_store::handle;
use unstale_store::record::{Input, Tracking};
use unstale_store::stamp::{Kind, Stamp};
use unstale_trace::Seen;

use super::build::Builder;

/// Inputs up to this size are read for words, until this much has been read in all.
const SMALL_TEXT: u64 = 256 << 10;
const MOST_TEXT: u64 = 4 << 20;

impl Builder<'_> {
    pub(super) fn texts(&self, seen: &Seen, inputs: &[Input]) -> Vec<String> {
        let arguments =
            self.launch.argv.iter().chain(seen.joined.iter().flatten()).filter(|word| !word.ends_with(".py"));
        let mut texts: Vec<String> = arguments.chain(seen.variables.values().flatten()).cloned().collect();
        let (mut named, mut inside) = (BTreeSet::new(), BTreeSet::new());
        for input in inputs.iter().filter(|input| input.by == Tracking::Content) {
            let path = self.project.paths.resolve(&input.path);
            if input.declared && path.is_dir() {
                let read = seen.files.iter().filter(|(_, used)| used.read.is_some());
                inside.extend(read.map(|(file, _)| Path::new(file)).filter(|file| file.starts_with(&path)));
            } else {
                named.insert(path);
            }
        }
        named.retain(|file| !inside.contains(&**file));
        let mut left = MOST_TEXT;
        for file in named.iter().map(PathBuf::as_path).chain(inside) {
            if let Some(stamp) = Stamp::of(file).filter(|it| it.kind == Kind::File && it.size <= SMALL_TEXT.min(left)) {
                left = left.saturating_sub(stamp.size.max(4096));
                texts.extend(handle::read(file, &stamp).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
            }
        }
        texts
    }
}
