//! Questions about a path that open nothing, and so raise no audit event.

use pyo3::prelude::*;
use unstale_engine::recording::Caller;
use unstale_engine::store::record::Tracking;

use super::audit::{MACHINERY, path, reading};
use super::frames::{self, Frame, Place};
use super::{guarded, session};

/// The names by which code gets at each fact.
const FACTS: [(&[&str], Tracking); 3] = [
    (&["getmtime", "st_mtime", "st_mtime_ns", "ST_MTIME"], Tracking::ModifiedOrder),
    (&["getctime", "st_ctime", "st_ctime_ns", "ST_CTIME"], Tracking::ChangedOrder),
    (&["access", "st_mode", "ST_MODE"], Tracking::Permissions),
];

pub fn probed(object: &Bound<PyAny>) -> PyResult<()> {
    let Some(path) = path(object) else { return Ok(()) };
    let (who, through) = frames::caller(object.py());
    let asked = through
        .iter()
        .rfind(|(place, _)| !place.is_any(&["_fallback"]))
        .map_or("stat".into(), |(_, frame)| frame.name());
    let is_noise = |(place, frame): &(Place, Frame)| {
        place.is_any(&MACHINERY)
            || place.is_any(&["glob", "tempfile", "inspect"])
            || place.is_any(&["shutil"]) && asked != "which"
            || ["makedirs", "mkdir", "resolve", "realpath"].contains(&&*frame.name())
    };
    // pytest asks of every name that it meets whether it is an environment.
    let seeks_environment =
        who.package() == Some("_pytest") && ["pyvenv.cfg", "history"].iter().any(|it| path.ends_with(it));
    if who.is_any(&MACHINERY) || seeks_environment || through.iter().any(is_noise) {
        return Ok(());
    }
    let by_user = matches!(who, Place::FirstParty(_));
    if !(by_user && ["stat", "lstat", "getsize", "getmtime", "getctime"].contains(&&*asked)) {
        let counts = by_user && ["exists", "lexists", "isfile", "isdir", "is_file", "is_dir"].contains(&&*asked);
        reading(object.py(), |session| session.probe(&path, counts));
        return Ok(());
    }
    let asker = Frame::stack(object.py()).nth(through.len()).filter(|_| asked.ends_with("stat"));
    let names = |frame: &Frame, wanted: &[&str]| frames::names_any(&frame.code(), |name| wanted.contains(&name));
    let is_asked =
        |wanted| asker.as_ref().map_or(<[_]>::contains(wanted, &&*asked), |it| names(it, wanted).unwrap_or(true));
    let facts = FACTS.map(|(wanted, fact)| is_asked(wanted).then_some(fact));
    reading(object.py(), |session| {
        session.probe(&path, true);
        session.read(&path, Caller::SourceReader);
        facts.into_iter().flatten().for_each(|fact| session.ask(&path, fact));
    });
    Ok(())
}

pub fn link_resolved(object: &Bound<PyAny>) -> PyResult<()> {
    let Some(link) = path(object) else { return Ok(()) };
    session(|session| session.resolved_link(&link));
    let (who, through) = frames::caller(object.py());
    let is_direct = through.iter().all(|(place, frame)| place.is_any(&["_fallback"]) || frame.name() == "readlink");
    if is_direct && matches!(who, Place::FirstParty(_)) {
        reading(object.py(), |session| session.ask(&link, Tracking::Link));
    }
    Ok(())
}

#[pyfunction]
pub fn path_probed(path: &Bound<PyAny>, function: &str) {
    guarded(path.py(), || if function == "readlink" { link_resolved(path) } else { probed(path) });
}
