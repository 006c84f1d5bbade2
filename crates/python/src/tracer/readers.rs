//! Why a function's code object is being read: to compile or ship it, or only to look at its signature.

use pyo3::prelude::*;
use unstale_engine::footprint::known::{self, SOURCE};
use unstale_engine::recording::trace::{Event, How};

use super::frames::{self, Frame, Place, names_any, place_of_code};
use super::{monitor, session};

/// The parts of a code object that say how to call it or where it is, and not what it does.
const OUTSIDE: &str = "co_argcount co_posonlyargcount co_kwonlyargcount co_varnames co_flags co_name co_qualname \
    co_filename co_firstlineno";

pub fn attribute_read(owner: &Bound<PyAny>, name: &str) -> PyResult<()> {
    let py = owner.py();
    let Ok(code) = owner.getattr(pyo3::intern!(py, "__code__")) else { return Ok(()) };
    let Ok(Place::FirstParty(file)) = place_of_code(&code) else { return Ok(()) };
    let in_cell = super::notebook::is_cells(&file);
    let Some(how) = (if name == "__code__" { purpose(py, in_cell)? } else { defaults_read(py)? }) else {
        return Ok(());
    };
    let function = frames::function(file, &code)?;
    // A compiler keeps what it has read, so that holds for later runs too.
    let lasting = matches!(how, How::Read(_)) || monitor::is_importing(py);
    session(|session| {
        if session.is_news((&function, &how)) {
            session.observe(Event::Code { function, how, lasting });
        }
    });
    Ok(())
}

/// A wrapper that copies the defaults calls the function to use them, and `inspect` looks through it.
fn defaults_read(py: Python) -> PyResult<Option<How>> {
    let own = Frame::current(py).filter(|frame| matches!(frame.place(), Place::FirstParty(_)));
    let wraps = |frame: Frame| names_any(&frame.code(), |name| name == "__wrapped__");
    Ok((!own.map_or(Ok(false), wraps)?).then_some(How::Inspected))
}

fn purpose(py: Python, in_cell: bool) -> PyResult<Option<How>> {
    let (who, through) = frames::caller(py);
    let reader = || How::Read(who.package().unwrap_or("the project's own code").into());
    if who.package().is_some_and(known::only_locates) {
        return Ok(Some(How::Inspected));
    }
    let as_text = through.iter().any(|(_, frame)| frame.name() == "findsource");
    if as_text && who.package().is_none() {
        return Ok(Some(How::Read(SOURCE.into())));
    }
    if as_text || through.iter().any(|(place, _)| place.is_any(&["dis"])) {
        return Ok(Some(reader()));
    }
    let Some(frame) = Frame::current(py).filter(|_| through.is_empty()) else {
        let asks_kind = through
            .first()
            .is_some_and(|(_, frame)| ["_has_code_flag", "getfile", "overload"].contains(&&*frame.name()));
        return Ok((!asks_kind).then_some(How::Inspected));
    };
    // joblib ships functions to workers that are observed themselves, but they cannot place the code of a cell.
    let is_loky = |frame: Frame| {
        frame.global("__name__").and_then(|name| name.extract::<String>()).is_ok_and(|name| name.contains("loky"))
    };
    if !in_cell
        && matches!(&who, Place::Installed(_, stem) if stem.starts_with("cloudpickle"))
        && Frame::stack(py).any(is_loky)
    {
        return Ok(None);
    }
    let is_outside = |name: &str| unstale_engine::syntax::among(OUTSIDE, name);
    // A copy made with `FunctionType` starts like the original.
    let glances =
        names_any(&frame.code(), |name| is_outside(name) || name == "FunctionType" && who.package().is_none())?
            && !names_any(&frame.code(), |name| name.starts_with("co_") && !is_outside(name))?;
    Ok(Some(if glances { How::Inspected } else { reader() }))
}
