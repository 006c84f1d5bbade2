//! Finds the objects that are not yet patched, and patches them.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::calls::{Call, FUNCTIONS};
use super::elf::{self, Generation, Import, Object};
use super::{note_miss, thunk};

struct Progress {
    /// When every object was last known to be patched.
    finished: Option<Generation>,
    /// Valid until the next unload, after which an id can belong to another object.
    patched: BTreeSet<usize>,
    unloads: u64,
}

/// Also held over each walk of the loader's list and over `fork`, so that no child inherits either lock from us.
static PROGRESS: Mutex<Progress> = Mutex::new(Progress { finished: None, patched: BTreeSet::new(), unloads: 0 });

thread_local! {
    static HELD_OVER_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, Progress>>>> = const { Cell::new(None) };
}

fn progress() -> MutexGuard<'static, Progress> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    HELD_OVER_FORK.set(Some(ManuallyDrop::new(progress())));
}

extern "C" fn after_fork() {
    drop(HELD_OVER_FORK.take().map(ManuallyDrop::into_inner));
}

pub struct Scanner {
    /// Each function's kind, and the address that the loader would bind it to: an interposer's, if there is one.
    functions: BTreeMap<&'static CStr, (Call, usize)>,
    /// An address inside each object that is left alone.
    exempt: [usize; 5],
}

impl Scanner {
    pub fn new() -> Self {
        let names = FUNCTIONS.iter().flat_map(|&(call, names)| names.iter().map(move |&name| (name, call)));
        let functions = names.map(|(name, call)| (name, (call, address_of(name)))).collect();
        // SAFETY: these calls have no preconditions, and the fork handlers live as long as the library.
        let exempt = unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork));
            [
                libc::gnu_get_libc_version() as usize,
                libc::getauxval(libc::AT_BASE) as usize,
                libc::getauxval(libc::AT_ENTRY) as usize,
                address_of(c"Py_IsInitialized"),
                &raw const PROGRESS as usize,
            ]
        };
        Self { functions, exempt }
    }

    pub fn patch_new_objects(&self) {
        while let Some((generation, new)) = list_new_objects() {
            // Patching an object that is still being relocated would corrupt it. No lock of ours may be held here:
            // the loading thread may need it, from a constructor.
            elf::wait_for_loads();
            if self.patch_listed(generation, &new) {
                return;
            }
        }
    }

    /// Returns `false`, having done nothing, if an unload has voided the list.
    fn patch_listed(&self, listed_at: Generation, listed: &BTreeSet<usize>) -> bool {
        let mut progress = progress();
        let mut is_valid = true;
        elf::each_object(|object| {
            is_valid = object.generation().unloads == listed_at.unloads;
            if is_valid && listed.contains(&object.id()) && progress.patched.insert(object.id()) {
                self.patch(&object);
            }
            if is_valid { Continue(()) } else { Break(()) }
        });
        progress.finished = is_valid.then_some(listed_at);
        is_valid
    }

    fn patch(&self, object: &Object) {
        if self.exempt.iter().any(|&address| object.contains(address)) {
            return;
        }
        for import in object.imports() {
            let Some(&(call, default)) = self.functions.get(import.name) else { continue };
            let Some(target) = real_target(object, &import, default) else { continue };
            // SAFETY: the object has finished loading, and a thunk passes its arguments on to `target` untouched.
            if thunk::leading_to(call, target).is_none_or(|thunk| unsafe { object.redirect(&import, thunk) }.is_err()) {
                note_miss();
            }
        }
    }
}

/// Where a call through `import` ends up today, or `None` if it is to be left as it is.
fn real_target(object: &Object, import: &Import, default: usize) -> Option<usize> {
    let target = match import.target() {
        reassigned if import.is_variable && reassigned != default => return None,
        // Not bound yet. The lazy binder would overwrite our thunk, so it must not run.
        stub if object.contains(stub) => default,
        bound => bound,
    };
    (target != 0 && !thunk::is_thunk(target)).then_some(target)
}

/// `None` if nothing has been loaded or unloaded since the last scan.
fn list_new_objects() -> Option<(Generation, BTreeSet<usize>)> {
    let mut progress = progress();
    let mut listed_at = None;
    let mut new = BTreeSet::new();
    elf::each_object(|object| {
        let generation = object.generation();
        if progress.finished == Some(generation) {
            return Break(());
        }
        if std::mem::replace(&mut progress.unloads, generation.unloads) != generation.unloads {
            progress.patched.clear();
        }
        if !progress.patched.contains(&object.id()) {
            new.insert(object.id());
        }
        listed_at = Some(generation);
        Continue(())
    });
    Some((listed_at?, new))
}

/// Zero if no object defines `name`.
fn address_of(name: &CStr) -> usize {
    // SAFETY: a lookup, and then the removal of the error that a failed one leaves.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        address as usize
    }
}
