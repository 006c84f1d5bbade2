//! Carried: what an earlier run in the process executed, when that run's state reaches this one.

use unstale_syntax::summary::Sym;
use unstale_trace::{Function, Seen};

use super::RunId;

#[derive(Default)]
pub struct Boundary {}

pub struct Root {}

#[derive(Default)]
pub struct Carrier {
    past: Seen,
}

impl Carrier {
    pub fn begin(&mut self, _: RunId, _: Boundary, _: &Seen) {}

    pub fn end(&mut self, _: RunId, seen: &Seen, _: Boundary, _: &dyn Fn(&Function) -> Vec<Sym>) -> Seen {
        self.past.inherit(seen);
        self.past.clone()
    }

    pub fn add_earlier(&self, _: &mut Seen) {}
}
