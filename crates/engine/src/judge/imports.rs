//! Imports that would now load something else.

use rustc_hash::FxHashMap;
use unstale_footprint::finder::{self, Found};
use unstale_footprint::{Footprint, INIT, known};
use unstale_store::record::Code;
use unstale_syntax::Hash;
use unstale_syntax::summary::{Sym, is_standard, may_be_missing};

use crate::code::MAIN;
use crate::sources::Sources;
use crate::verdict::{Cause, Reason};

pub type Shadows<'r> = FxHashMap<(&'r [String], &'r str, Option<&'r str>), Option<Reason>>;

/// Imports that would now load another file, although no recorded file need have changed.
pub fn shadowed<'r>(sources: &Sources, code: &'r Code, known: &mut Shadows<'r>) -> Vec<Reason> {
    let search = &code.search[..];
    let reason = |name: &str, found: Found| {
        let by = found.file()?;
        Some(Reason::new(name, Cause::Shadowed { by: by.to_owned() }).hashes(None, sources.raw(by)))
    };
    let mut reasons = Vec::new();
    for (path, file) in code.files.iter().filter(|(_, file)| !matches!(file.module.as_deref(), Some("" | MAIN))) {
        let check = || {
            let name = file.module.clone().or_else(|| finder::module_name(search, path))?;
            reason(
                &name,
                finder::find_dotted(sources, search, &name)
                    .filter(|found| found.file() != Some(path) && sources.raw(path).is_some())?,
            )
        };
        reasons.extend(known.entry((search, path, file.module.as_deref())).or_insert_with(check).clone());
    }
    for name in code.imports.iter().filter(|name| !name.ends_with(INIT)) {
        let check = || {
            let found = match name.rsplit_once('/') {
                Some((folder, inner)) => finder::find(sources, &[folder], Sym::of(inner)),
                None => name.match_indices('.').map(|(at, _)| &name[..at]).chain([&**name]).find_map(|start| {
                    finder::find_dotted(sources, search, start).filter(|found| found.file().is_some())
                }),
            };
            reason(&name.replace('/', "."), found.filter(|found| matches!(found, Found::Source(_)))?)
        };
        reasons.extend(known.entry((search, name, Some(""))).or_insert_with(check).clone());
    }
    reasons
}

/// Whether a bare folder that the run imported from has become a package, which may run code of its own.
pub fn gains_init(sources: &Sources, code: &Code) -> bool {
    code.imports.iter().any(|name| name.ends_with(INIT) && sources.raw(&format!("{name}.py")).is_some())
}

/// Importing an installed package may do anything, and so may ceasing to.
pub fn import_reasons(code: &Code, now: &Footprint) -> Vec<Reason> {
    let may_act = |top: &str| (!is_standard(top) || may_be_missing(top)) && !known::is_inert(top);
    let is_installed = |name: &&String| !name.contains('/') && may_act(name.split('.').next().unwrap_or(name));
    let reason = |name| Reason::new(format!("import {name}"), Cause::Code { name: None, note: None });
    let added =
        now.imports.difference(&code.imports).filter(is_installed).map(|name| reason(name).hashes(None, Some(Hash(1))));
    let removed =
        code.imports.difference(&now.imports).filter(is_installed).map(|name| reason(name).hashes(Some(Hash(1)), None));
    added.chain(removed).collect()
}
