//! The program's state as each run begins and ends, from which the engine tells what one run carries to the next.

mod fingerprint;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use unstale_engine::recording::trace::{Event, File};
use unstale_engine::recording::{Boundary, ENVIRONMENT, Root, SETTINGS, Stream};
use unstale_engine::syntax::summary::Sym;

use crate::tracer::{Frame, Place, names_any, place, session};
use fingerprint::{Knowledge, Walk};

/// Looking stops for good once it has taken this long, and over a fifth of the program's time.
const PATIENCE: Duration = Duration::from_secs(3);
/// Values that go into caches are looked at as they are returned, up to this many between boundaries.
const MOST_RETURNS: usize = 64;

struct Watcher {
    known: Knowledge,
    streams: BTreeMap<String, Watched>,
    returns: usize,
    began: Instant,
    spent: Duration,
}

struct Watched {
    state: Py<PyAny>,
    setters: Vec<Py<PyAny>>,
    /// Its fingerprint at the last boundary.
    was: u64,
    since: Stream,
}

/// Python code runs while this is held, so nobody waits for it: a thread that finds it taken does without.
static WATCHER: LazyLock<Mutex<Watcher>> = LazyLock::new(|| {
    Mutex::new(Watcher {
        known: Knowledge::default(),
        streams: BTreeMap::new(),
        returns: 0,
        began: Instant::now(),
        spent: Duration::ZERO,
    })
});

pub fn boundary(py: Python) -> Boundary {
    let Ok(mut watcher) = WATCHER.try_lock() else { return Boundary::default() };
    if watcher.spent > PATIENCE.max(watcher.began.elapsed() / 5) {
        let note = "the program's state was too large to follow, so the code of all earlier runs in the process counts";
        session(|session| session.observe(Event::Note(note.into())));
        return Boundary::default();
    }
    let started = Instant::now();
    let boundary = stacker::maybe_grow(1 << 20, 4 << 20, || watcher.look(py)).unwrap_or_default();
    watcher.spent += started.elapsed();
    boundary
}

impl Watcher {
    fn look(&mut self, py: Python) -> PyResult<Boundary> {
        let mut boundary = Boundary { streams: self.streams(py)?, complete: true, ..Boundary::default() };
        let mut walk = Walk::new(py, &mut self.known)?;
        for frame in Frame::stack(py) {
            if let Place::FirstParty(file) = frame.place() {
                let locals = roots(&mut walk, &frame.0.getattr("f_locals")?)?;
                boundary.handed = boundary.handed.rotate_left(5) ^ handed(&frame, &locals)?;
                boundary.frames.push((file, frame.line(), locals));
            }
            boundary.in_thread = frame.place().is_any(&["threading"]);
        }
        let loaded: Vec<(File, Option<String>)> =
            session(|session| session.lasting().modules.iter().map(|it| (it.file.clone(), it.name.clone())).collect());
        let modules = py.import("sys")?.getattr("modules")?;
        for (file, name) in loaded {
            let globals =
                modules.get_item(name.as_deref().unwrap_or("__main__")).and_then(|module| module.getattr("__dict__"));
            let is_of_file = |globals: &Bound<PyAny>| matches!(globals.get_item("__file__").and_then(|it| place(&it)), Ok(Place::FirstParty(of)) if of == file);
            if let Some(globals) = globals.ok().filter(is_of_file) {
                boundary.modules.insert(file, roots(&mut walk, &globals)?);
            }
        }
        // Read without going through the class that reports reads.
        let environment = py.import("os")?.getattr("environ")?.getattr("_data")?;
        boundary.modules.insert(OsStr::new(ENVIRONMENT).into(), roots(&mut walk, &environment)?);
        let settings = py.import("unstale._state")?.call_method0("settings")?;
        for (library, values) in settings.cast::<PyDict>()? {
            boundary.modules.insert(OsStr::new(&format!("{SETTINGS}{library}")).into(), roots(&mut walk, &values)?);
        }
        (boundary.hits, self.returns) = (walk.hits, 0);
        Ok(boundary)
    }

    /// What has happened to each stream since the last boundary.
    fn streams(&mut self, py: Python) -> PyResult<BTreeMap<String, Stream>> {
        let mut news = BTreeMap::new();
        for (name, found) in py.import("unstale._state")?.call_method0("streams")?.cast::<PyDict>()? {
            let (name, (state, setters)): (String, (Py<PyAny>, Vec<Py<PyAny>>)) = (name.extract()?, found.extract()?);
            let now = stream_print(&mut self.known, state.bind(py))?;
            let earlier =
                self.streams.insert(name.clone(), Watched { state, setters, was: now, since: Stream::default() });
            // One that has only just been imported may have been seeded, and drawn from, unseen.
            let unseen = Stream { continued: true, seeded: false };
            news.insert(
                name,
                earlier.map_or(unseen, |it| Stream {
                    continued: it.since.continued || !it.since.seeded && it.was != now,
                    ..it.since
                }),
            );
        }
        Ok(news)
    }
}

/// A hash of the frame's arguments, if code that the slices cannot follow chose them; else 0.
fn handed(frame: &Frame, locals: &[Root]) -> PyResult<u64> {
    let Some(caller) = frame.back() else { return Ok(0) };
    let is_unseen = match caller.place() {
        Place::FirstParty(_) => names_any(&caller.code(), |name| matches!(name, "reduce" | "accumulate"))?,
        // What a worker process is given is in its parent's journal.
        place @ Place::Installed(..) => place.package() != Some("joblib"),
        place => place.is_any(&["threading", "concurrent.futures.thread", "asyncio"]),
    };
    if !is_unseen {
        return Ok(0);
    }
    let code = frame.code();
    let count =
        code.getattr("co_argcount")?.extract::<usize>()? + code.getattr("co_kwonlyargcount")?.extract::<usize>()?;
    let names: Vec<Sym> =
        code.getattr("co_varnames")?.extract::<Vec<String>>()?.iter().take(count).map(|name| Sym::of(name)).collect();
    let arguments = locals.iter().filter(|root| names.contains(&root.name));
    Ok(arguments.fold(0, |hash: u64, root| (hash.rotate_left(9) ^ root.fingerprint).wrapping_add(root.identity as u64)))
}

fn stream_print(known: &mut Knowledge, state: &Bound<PyAny>) -> PyResult<u64> {
    Ok(Walk::new(state.py(), known)?.root(&state.call0()?).hash)
}

fn roots<'py>(walk: &mut Walk<'_, 'py>, scope: &Bound<'py, PyAny>) -> PyResult<Vec<Root>> {
    let items: Vec<(Bound<PyAny>, Bound<PyAny>)> = match scope.cast_exact::<PyDict>() {
        Ok(scope) => scope.iter().collect(),
        Err(_) => scope.call_method0("items")?.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>()?,
    };
    let mut roots = Vec::with_capacity(items.len());
    for (name, value) in items {
        let text = name
            .cast::<PyBytes>()
            .map_or_else(|_| name.extract::<&str>().ok(), |it| str::from_utf8(it.as_bytes()).ok());
        if let Some(name) = text.filter(|name| !(name.starts_with("__") && name.ends_with("__"))) {
            let print = walk.root(&value);
            roots.push(Root {
                name: Sym::of(name),
                identity: value.as_ptr() as usize,
                fingerprint: print.hash,
                opaque: print.opaque,
                mutable: walk.is_data(&value),
            });
        }
    }
    Ok(roots)
}

pub fn is_seeding_name(name: &str) -> bool {
    ["seed", "manual_seed", "setstate", "set_state", "set_rng_state"].contains(&name)
}

/// Something is about to be called. Whether it sets the state of a shared random stream.
pub fn calling(callable: &Bound<PyAny>) -> PyResult<bool> {
    let Ok(mut watcher) = WATCHER.try_lock() else { return Ok(true) };
    let Watcher { known, streams, .. } = &mut *watcher;
    let Some(stream) = streams.values_mut().find(|stream| stream.setters.iter().any(|setter| callable.is(setter)))
    else {
        return Ok(false);
    };
    if !stream.since.seeded {
        stream.since =
            Stream { continued: stream_print(known, stream.state.bind(callable.py()))? != stream.was, seeded: true };
    }
    Ok(true)
}

/// A cached function is returning this, which may be changed before the next boundary.
pub fn cached(value: &Bound<PyAny>) -> PyResult<()> {
    let Ok(mut watcher) = WATCHER.try_lock() else { return Ok(()) };
    watcher.returns += 1;
    let address = value.as_ptr() as usize;
    watcher.known.cached.remove(&address);
    if watcher.returns <= MOST_RETURNS {
        let print = stacker::maybe_grow(1 << 20, 4 << 20, || {
            Walk::new(value.py(), &mut watcher.known).map(|mut walk| walk.root(value))
        })?;
        watcher.known.cached.insert(address, print.hash);
    }
    Ok(())
}
