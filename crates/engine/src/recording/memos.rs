//! What a cached function did to fill its cache. A later run that the cache answers rests on all of it: the files
//! that it read, and the callbacks that it ran.

use rustc_hash::FxHashMap;
use unstale_syntax::summary::Sym;
use unstale_trace::{Event, Function, Seen};

use super::carried::Mentions;

/// After this many calls in one run, a function is no longer followed, and all the rest of the run counts as its work.
const MOST_CALLS: u32 = 10_000;

/// How often each `functools` cache that can be found has answered and has missed, by the function that it wraps.
pub type Hits = FxHashMap<Function, (u64, u64)>;

#[derive(Default)]
pub struct Memos {
    /// The cached functions that have started since the last run boundary, by the address of their code.
    started: FxHashMap<usize, Started>,
    /// Those of them that have not returned.
    filling: Vec<usize>,
    work: FxHashMap<Function, Seen>,
    hits: Hits,
    had_children: bool,
    /// What the caches that answered stand for, since the first of the open runs began.
    answered: Seen,
    /// The same for answers outside every run, which any later run may have been handed.
    leaked: Seen,
}

struct Started {
    function: Function,
    depth: u32,
    calls: u32,
}

impl Memos {
    pub fn is_known(&self, code: usize, function: &Function) -> bool {
        self.started.contains_key(&code) || self.hits.contains_key(function)
    }

    /// Whether to be told of its next start too.
    pub fn enter(&mut self, code: usize, function: &Function) -> bool {
        let started =
            self.started.entry(code).or_insert_with(|| Started { function: function.clone(), depth: 0, calls: 0 });
        self.filling.extend((started.depth == 0).then_some(code));
        (started.depth, started.calls) = (started.depth + 1, started.calls + 1);
        started.calls < MOST_CALLS
    }

    pub fn leave(&mut self, code: usize) {
        if let Some(started) = self.started.get_mut(&code).filter(|it| it.calls < MOST_CALLS && it.depth > 0) {
            started.depth -= 1;
            self.filling.retain(|&it| it != code || started.depth > 0);
        }
    }

    /// What was reported outside a cached function is news again inside it.
    pub fn innermost(&self) -> Option<usize> {
        self.filling.last().copied()
    }

    pub fn note(&mut self, event: &Event) {
        credit(&mut self.work, self.filling.iter().map(|code| &self.started[code]), event);
    }

    /// A child's events arrive late, so any cached function that has started may have asked for that work.
    pub fn note_from_child(&mut self, event: &Event) {
        self.had_children = true;
        credit(&mut self.work, self.started.values(), event);
    }

    /// A run begins or ends, and `in_run` if one was open until now.
    pub fn boundary(&mut self, hits: Hits, in_run: bool) {
        let mut answered = Seen::default();
        for (function, work) in &self.work {
            let was = self.hits.get(function).copied().unwrap_or_default();
            // Clearing a cache clears its counts, and a forked child counts for itself.
            if hits.get(function).is_some_and(|now| now.0 != was.0 || now.1 < was.1 || self.had_children) {
                answered.inherit(work);
            }
        }
        // One cache may have been filled from another.
        for (_, started) in self.started.drain() {
            self.work.entry(started.function).or_default().inherit(&answered);
        }
        if in_run {
            self.answered.inherit(&answered);
        } else {
            self.leaked.inherit(&answered);
            self.answered = Seen::default();
        }
        self.filling.clear();
        (self.hits, self.had_children) = (hits, false);
    }

    /// For a run that has just ended. A cache that counts no hits is taken to have answered code that names it.
    pub fn carried(&self, used: &Mentions) -> Seen {
        let mut carried = self.leaked.clone();
        carried.inherit(&self.answered);
        for (function, work) in self.work.iter().filter(|(function, _)| !self.hits.contains_key(*function)) {
            let name = Sym::of(function.qualified.rsplit('.').next().unwrap_or_default());
            if used.foreign.contains(&name) || used.own.iter().any(|(_, own)| *own == name) {
                carried.inherit(work);
            }
        }
        carried
    }
}

fn credit<'s>(work: &mut FxHashMap<Function, Seen>, to: impl Iterator<Item = &'s Started>, event: &Event) {
    for started in to.filter(|_| !event.is_lasting()) {
        work.entry(started.function.clone()).or_default().apply(event.clone());
    }
}
