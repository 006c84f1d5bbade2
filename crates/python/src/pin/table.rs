//! A registry's digests, kept until something that they were made from changes.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use rustc_hash::FxHashMap;
use unstale_engine::pin::{self, Digest, Entries};
use unstale_engine::recording::Caller;
use unstale_engine::store::parallel::lock;

use super::sources::Sources;
use super::state::Knowledge;
use super::walk::{Home, Session, Task, Walk};
use super::watch::Watch;
use super::{Dict, Object, Pin, helper};

/// Each pass learns which data is state, and the next leaves it out. Two are nearly always enough.
const MAX_PASSES: usize = 8;

/// An entry as the Python side describes it: key, object (`None` if missing), output names (`None` if unknown), inputs.
type Request<'py> = (String, Option<(Object<'py>,)>, Option<Vec<String>>, Vec<PathBuf>);

struct Walked {
    digest: Arc<Digest>,
    watches: Vec<Watch>,
    knowledge: Knowledge,
    companions: Vec<(String, Py<PyDict>)>,
}

impl Walked {
    fn holds(&self, py: Python<'_>) -> bool {
        // The tracer was told of each function as it was first read, and that lasts. A file counts run by run.
        for watch in &self.watches {
            if let Watch::File(path, _) = watch {
                crate::tracer::session(|session| session.read(path, Caller::SourceReader));
            }
        }
        crate::tracer::unobserved(|| self.watches.iter().all(|watch| watch.holds(py)))
    }
}

struct Entry {
    walked: Walked,
    object: Py<PyAny>,
    outputs: Option<Vec<String>>,
    inputs: Vec<PathBuf>,
    shared: Arc<Walked>,
}

#[derive(Default)]
struct Kept {
    shared: Option<Arc<Walked>>,
    entries: FxHashMap<String, Arc<Entry>>,
}

#[pyclass(frozen, module = "unstale._native")]
pub struct Table {
    kind: String,
    entries: Py<PyAny>,
    shared: Vec<Py<PyAny>>,
    inputs: Vec<PathBuf>,
    origin: Py<PyDict>,
    kept: Mutex<Kept>,
}

pub fn fallbacks(kind: &str, evaluator: &Digest, entries: &Entries) -> Vec<String> {
    let all = entries.iter().map(|(name, digest)| (format!("{kind}:{name}"), &**digest));
    let all = all.chain([("evaluator".to_owned(), evaluator)]);
    all.flat_map(|(subject, digest)| digest.fallbacks.iter().map(move |how| format!("{subject}: {how}"))).collect()
}

#[pymethods]
impl Table {
    #[new]
    fn new(kind: String, entries: Py<PyAny>, shared: Vec<Py<PyAny>>, inputs: Vec<PathBuf>, origin: Dict<'_>) -> Self {
        Self { kind, entries, shared, inputs, origin: origin.unbind(), kept: Mutex::default() }
    }

    fn pin(&self, py: Python<'_>, version_id: String, requests: Vec<Request<'_>>) -> PyResult<Pin> {
        let (evaluator, entries) = self.digests(py, requests)?;
        Ok(Pin(pin::Pin::new(self.kind.clone(), version_id, evaluator, entries)))
    }

    fn forget(&self) {
        let _dropped_unlocked = std::mem::take(&mut *self.kept());
    }
}

impl Table {
    /// Never held while Python code runs, which dropping an object can cause.
    fn kept(&self) -> MutexGuard<'_, Kept> {
        lock(&self.kept)
    }

    fn session<'a, 'py>(&self, py: Python<'py>, slot: &'a mut Option<Session<'py>>) -> PyResult<&'a mut Session<'py>> {
        let session = match slot.take() {
            Some(session) => session,
            None => Session {
                py,
                entries: self.entries.bind(py).clone(),
                origin: self.origin.bind(py).clone(),
                function_type: helper(py, "FunctionType")?,
                sources: Sources::default(),
                project: None,
                descriptions: FxHashMap::default(),
                first_party_classes: FxHashMap::default(),
                own_settings: FxHashMap::default(),
                imported_settings: FxHashMap::default(),
            },
        };
        Ok(slot.insert(session))
    }

    fn digests<'py>(&self, py: Python<'py>, requests: Vec<Request<'py>>) -> PyResult<(Arc<Digest>, Entries)> {
        let mut session = None;
        let kept = self.kept().shared.clone();
        let shared = match kept.filter(|shared| shared.holds(py)) {
            Some(shared) => shared,
            None => self.walk_shared(self.session(py, &mut session)?)?,
        };
        let mut entries = Entries::new();
        for (key, object, outputs, inputs) in requests {
            let Some((object,)) = object else {
                let fallbacks = vec!["is missing from the registry".to_owned()];
                entries.insert(key, Arc::new(Digest { fallbacks, ..Digest::default() }));
                continue;
            };
            let kept = self.kept().entries.get(&key).cloned();
            let is_same = |it: &Arc<Entry>| {
                object.is(&it.object)
                    && it.outputs == outputs
                    && it.inputs == inputs
                    && Arc::ptr_eq(&it.shared, &shared)
            };
            let entry = match kept.filter(|entry| is_same(entry) && entry.walked.holds(py)) {
                Some(entry) => entry,
                None => {
                    let walked = walk_entry(
                        self.session(py, &mut session)?,
                        &shared,
                        &key,
                        &object,
                        outputs.as_deref(),
                        &inputs,
                    )?;
                    let entry =
                        Arc::new(Entry { walked, object: object.unbind(), outputs, inputs, shared: shared.clone() });
                    let _dropped_unlocked = self.kept().entries.insert(key.clone(), entry.clone());
                    entry
                }
            };
            entries.insert(key, entry.walked.digest.clone());
        }
        Ok((shared.digest.clone(), entries))
    }

    fn walk_shared(&self, session: &mut Session<'_>) -> PyResult<Arc<Walked>> {
        let shared: Vec<_> = self.shared.iter().map(|object| object.bind(session.py).clone()).collect();
        let home = Home { label: "the list of shared definitions".into(), ..Home::default() };
        let walked = Arc::new(settle(session, &Knowledge::default(), home, &self.inputs, |walk| walk.shared(&shared))?);
        let _dropped_unlocked = self.kept().shared.replace(walked.clone());
        Ok(walked)
    }
}

fn walk_entry<'py>(
    session: &mut Session<'py>,
    shared: &Walked,
    key: &str,
    object: &Object<'py>,
    outputs: Option<&[String]>,
    inputs: &[PathBuf],
) -> PyResult<Walked> {
    let py = session.py;
    let home = Home { label: "outputs".into(), entry: Some((key.to_owned(), object.clone())), ..Home::default() };
    settle(session, &shared.knowledge, home, inputs, |walk| {
        walk.out.text(key);
        match outputs {
            Some(names) => _ = names.iter().fold(walk.out.number(names.len() as u64), |out, name| out.text(name)),
            None => {
                walk.out.tag(0xff);
                walk.fallbacks.insert("its outputs are unknown, and count as ?".into());
            }
        }
        walk.link(Task::Value(object.clone()), &walk.home().named(format!("entry {key}")));
        for (label, table) in &shared.companions {
            let row = table.bind(py).get_item(PyString::new(py, key))?.unwrap_or_else(|| py.None().into_bound(py));
            walk.link(Task::Value(row), &Rc::new(Home { label: format!("{label}[{key:?}]"), ..Home::default() }));
        }
        Ok(())
    })
}

/// Walks until a pass learns nothing new.
fn settle<'py>(
    session: &mut Session<'py>,
    given: &Knowledge,
    home: Home<'py>,
    inputs: &[PathBuf],
    start: impl Fn(&mut Walk<'py, '_>) -> PyResult<()>,
) -> PyResult<Walked> {
    let py = session.py;
    let mut knowledge = Knowledge::default();
    knowledge.extend(py, given);
    let mut passes = 0;
    loop {
        let mut walk = Walk::new(session, &knowledge, home.clone());
        start(&mut walk)?;
        walk.drain()?;
        walk.leftovers()?;
        walk.settings()?;
        walk.leftovers()?;
        let mut learned = walk.learn(given)?;
        learned.extend(py, &knowledge);
        passes += 1;
        if learned.size() == knowledge.size() && !walk.has_imported || passes == MAX_PASSES {
            walk.inputs(inputs);
            if walk.is_shared {
                (learned.codes, learned.holds_entries) = (walk.codes.clone(), walk.holds_entries);
                (learned.twins, learned.strings) = (walk.twins().into(), std::mem::take(&mut walk.strings.short));
            }
            let companions = walk.companions.drain(..).map(|(label, table)| (label, table.unbind())).collect();
            let (digest, watches) = walk.finish();
            return Ok(Walked { digest: Arc::new(digest), watches, knowledge: learned, companions });
        }
        knowledge = learned;
    }
}
