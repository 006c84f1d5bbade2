//! Carried: what an earlier run in the process executed, when that run's state reaches this one.
//!
//! State travels in variables, which a slice of the code around the run follows; in objects and module globals, whose
//! fingerprints are taken as each run begins and ends; and in the random streams that libraries share.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use rustc_hash::{FxHashMap, FxHashSet};
use unstale_store::stamp;
use unstale_syntax::Hash;
use unstale_syntax::flow::{self, Names, Question, Slice};
use unstale_syntax::summary::Sym;
use unstale_trace::{File, Function, How, Seen};

use super::{Hits, RunId};

/// Stand for a module whose globals are the environment's variables, and begin the name of a library's settings.
pub const ENVIRONMENT: &str = "<environment>";
pub const SETTINGS: &str = "<settings>";

/// The stream that stands for pyplot's open figures. What is drawn in them shows only in a run that saves one.
const FIGURES: &str = "figures";

/// The program's state as a run begins or ends.
#[derive(Default)]
pub struct Boundary {
    /// The first-party frames, innermost first: the file and line of each, and its local variables.
    pub frames: Vec<(File, u32, Vec<Root>)>,
    /// The globals of each first-party module; also [`ENVIRONMENT`], and under [`SETTINGS`] each library's settings.
    pub modules: FxHashMap<File, Vec<Root>>,
    pub streams: BTreeMap<String, Stream>,
    pub hits: Hits,
    /// A hash of the arguments that a library or another thread gave to any of the frames; 0 if there are none.
    pub handed: u64,
    /// It is not the main thread, so the script's own frame is missing.
    pub in_thread: bool,
    /// Without a full picture, every earlier run is taken to reach every later one.
    pub complete: bool,
}

/// A variable, and a fingerprint of all that can be reached from it.
#[derive(Clone, Copy)]
pub struct Root {
    pub name: Sym,
    pub identity: usize,
    pub fingerprint: u64,
    /// It holds something whose state cannot be seen, such as an iterator, so any use may change it.
    pub opaque: bool,
    /// It holds something that can be changed in place, such as a list or an array.
    pub mutable: bool,
}

/// What has happened to a shared random stream since the last boundary.
#[derive(Clone, Copy, Default)]
pub struct Stream {
    /// Numbers were drawn from the state that it had then.
    pub continued: bool,
    pub seeded: bool,
}

/// The names that some code mentions: globals of its own file, and whatever could be another file's.
#[derive(Default)]
pub struct Mentions {
    pub own: FxHashSet<(File, Sym)>,
    pub foreign: Names,
    /// The files in which it can leave state behind.
    pub stateful: FxHashSet<File>,
}

type Site = (File, u32);

#[derive(Default)]
pub struct Carrier {
    open: FxHashMap<RunId, Boundary>,
    first_end: Option<i64>,
    last_end: Option<Boundary>,
    /// Functions that have started outside every run since one ended.
    between: FxHashSet<Function>,
    /// For each line at which runs began: what they depended on, and the variables whose objects they changed.
    sites: BTreeMap<Site, (Seen, Names)>,
    /// The functions that each of those lines called.
    callees: FxHashMap<Site, FxHashSet<Site>>,
    /// For each global and each random stream: what the runs that changed it depended on.
    globals: FxHashMap<(File, Sym), Seen>,
    streams: BTreeMap<String, Seen>,
    /// For each mutable object that runs have named, by its identity: the functions that those runs executed.
    shared: FxHashMap<usize, FxHashSet<Function>>,
    changed_between: FxHashSet<(File, Sym)>,
    /// What every later run carries, since code outside the runs has read it.
    leaked: Seen,
    all: Seen,
    slices: FxHashMap<(Site, Hash), Option<Slice>>,
}

/// The variables that were changed in place, or with `rebound` in any way.
fn changed<'a>(before: &'a [Root], after: &'a [Root], rebound: bool) -> impl Iterator<Item = Sym> + 'a {
    // Most modules are as they were, name for name.
    let same = before
        .iter()
        .zip(after)
        .take_while(|(was, now)| (was.name, was.fingerprint) == (now.name, now.fingerprint))
        .count();
    let (before, after) = (&before[same..], &after[same..]);
    let known: FxHashMap<Sym, &Root> = before.iter().map(|root| (root.name, root)).collect();
    let differs = move |now: &&Root| match known.get(&now.name) {
        Some(was) => was.fingerprint != now.fingerprint && (rebound || was.identity == now.identity),
        None => rebound,
    };
    after.iter().filter(differs).map(|root| root.name)
}

impl Mentions {
    fn has(&self, (file, name): &(File, Sym), script: Option<&File>) -> bool {
        let is_setting = file.as_encoded_bytes().starts_with(SETTINGS.as_bytes());
        is_setting || self.own.contains(&(file.clone(), *name)) || Some(file) != script && self.foreign.contains(name)
    }
}

impl Carrier {
    pub fn ran_outside(&mut self, function: &Function) {
        if self.last_end.is_some() {
            self.between.insert(function.clone());
        }
    }

    pub fn begin(
        &mut self,
        run: RunId,
        now: Boundary,
        mentions: &dyn Fn(&mut dyn Iterator<Item = &Function>) -> Mentions,
    ) {
        if let Some(last) = self.last_end.take() {
            let scopes = now
                .modules
                .iter()
                .filter_map(|(file, roots)| Some((file, last.modules.get(file)?, roots, !now.runs_in(file))));
            let frames = now
                .frames
                .iter()
                .rev()
                .zip(last.frames.iter().rev())
                .map(|((file, _, roots), (_, _, was))| (file, was, roots, false));
            for (file, was, roots, rebound) in scopes.chain(frames) {
                self.changed_between.extend(changed(was, roots, rebound).map(|name| (file.clone(), name)));
            }
            // As when an optimiser picks each trial from the results so far.
            if now.handed != 0 && now.handed != last.handed {
                self.leaked.inherit(&self.all);
            }
            let outside = mentions(&mut self.between.iter());
            self.globals
                .iter()
                .filter(|(global, _)| outside.has(global, now.script()))
                .for_each(|(_, past)| self.leaked.inherit(past));
            self.between.clear();
        }
        for (name, stream) in &now.streams {
            let past = self.streams.get(name).filter(|_| stream.continued && name != FIGURES);
            past.into_iter().for_each(|past| self.leaked.inherit(past));
            if stream.seeded {
                self.streams.remove(name);
            }
        }
        self.open.insert(run, now);
    }

    /// What the run carries from earlier ones. `seen` is what it did itself, and `used` what that code mentions.
    pub fn end(&mut self, run: RunId, seen: &Seen, mut used: Mentions, now: Boundary, loaded: &Seen) -> Seen {
        let start = self.open.remove(&run).unwrap_or_default();
        let lines = |boundary: &Boundary| {
            boundary.frames.iter().map(|(file, line, _)| (file.clone(), *line)).collect::<Vec<Site>>()
        };
        // As with a plain `with` block, and no other run open beside it.
        let mut regular = start.complete && now.complete && !start.frames.is_empty() && lines(&start) == lines(&now);
        used.own.extend(seen.variables.keys().map(|name| (OsStr::new(ENVIRONMENT).into(), Sym::of(name))));
        let mut carried = self.leaked.clone();
        // Code between the runs may have put any of their results in a file that this one read.
        let is_handed_on =
            |file| loaded.files.get(file).and_then(|it| it.wrote).is_some_and(|it| self.is_since_a_run(it.at));
        let mut leaky = seen.files.iter().any(|(file, it)| it.read.is_some() && is_handed_on(file));
        let (draws, mut named) = (now.streams.values().any(|stream| stream.continued), Names::default());
        for _ in 0..2 {
            let mut callee = None;
            for site in lines(&start) {
                let Some(slice) = self.slice(&site, leaky, draws, loaded) else {
                    regular = false;
                    continue;
                };
                // `test(fit())`: one line has led to a run in another function.
                let callees = self.callees.entry(site.clone()).or_default();
                callees.extend(callee.replace((site.0.clone(), slice.scope)));
                let own_line =
                    (slice.chains_calls && callees.len() > 1 && self.sites.contains_key(&site)).then_some(&site.1);
                slice
                    .sources
                    .iter()
                    .chain(own_line)
                    .for_each(|&line| carried.inherit(&self.sites[&(site.0.clone(), line)].0));
                used.own.extend(slice.outer.iter().map(|&name| (site.0.clone(), name)));
                used.foreign.extend(slice.attributes);
                named.extend(slice.names);
            }
            let is_other_modules = |global: &&(File, Sym)| !start.runs_in(&global.0);
            leaky = self.changed_between.iter().filter(is_other_modules).any(|global| used.has(global, start.script()));
            // The code that changed it is in no frame of this thread's.
            regular &= !(leaky && start.in_thread);
            if !leaky {
                break;
            }
        }
        self.globals
            .iter()
            .filter(|(global, _)| used.has(global, start.script()))
            .for_each(|(_, past)| carried.inherit(past));
        let saves_figure = seen.files.values().any(|it| it.wrote.is_some_and(|it| it.figure));
        let continued = now.streams.iter().filter(|(name, it)| it.continued && (*name != FIGURES || saves_figure));
        continued.filter_map(|(name, _)| self.streams.get(name)).for_each(|past| carried.inherit(past));
        if !regular {
            carried.inherit(&self.all);
        }

        let mut past = carried.clone();
        past.inherit(seen);
        self.all.inherit(&past);
        if regular {
            self.leave(&start, &now, &used, &past, loaded);
        } else {
            self.leaked.inherit(&past);
        }
        self.share(&start, &used, &named, seen, &mut carried);
        self.last_end = Some(now);
        self.first_end.get_or_insert_with(stamp::now);
        carried
    }

    fn is_since_a_run(&self, time: i64) -> bool {
        self.first_end.is_some_and(|end| end < time)
    }

    /// Adds the functions of earlier runs that named the same objects as this one, and notes this one's.
    fn share(&mut self, start: &Boundary, used: &Mentions, named: &Names, seen: &Seen, carried: &mut Seen) {
        let locals = || start.frames.iter().flat_map(|(.., roots)| roots);
        let globals = || start.modules.iter().flat_map(|(file, roots)| roots.iter().map(move |root| (file, root)));
        let alive: FxHashSet<usize> =
            locals().chain(globals().map(|it| it.1)).filter(|root| root.mutable).map(|root| root.identity).collect();
        self.shared.retain(|identity, _| alive.contains(identity));
        let mentioned =
            globals().filter(|(file, root)| root.mutable && used.has(&((*file).clone(), root.name), start.script()));
        let own = locals().filter(|root| root.mutable && named.contains(&root.name));
        let (mut beside, ran) =
            (FxHashSet::default(), || seen.code.iter().filter(|it| it.1 == How::Ran).map(|it| &it.0));
        for identity in FxHashSet::from_iter(own.chain(mentioned.map(|it| it.1)).map(|root| root.identity)) {
            let earlier = self.shared.entry(identity).or_default();
            beside.extend(earlier.iter().cloned());
            earlier.extend(ran().cloned());
        }
        ran().for_each(|function| _ = beside.remove(function));
        carried.code.extend(beside.into_iter().map(|function| (function, How::Beside)));
    }

    /// Notes where a run has left state, and that all of `past` went into it.
    fn leave(&mut self, start: &Boundary, now: &Boundary, used: &Mentions, past: &Seen, loaded: &Seen) {
        for ((file, line, was), (_, _, roots)) in start.frames.iter().zip(&now.frames) {
            let named = self.slice(&(file.clone(), *line), false, false, loaded).unwrap_or_default().names;
            let (seen, names) = self.sites.entry((file.clone(), *line)).or_default();
            seen.inherit(past);
            names.extend(changed(was, roots, false));
            names.extend(roots.iter().filter(|root| root.opaque && named.contains(&root.name)).map(|root| root.name));
        }
        for (file, roots) in &now.modules {
            let is_used = |root: &&Root| used.has(&(file.clone(), root.name), start.script());
            let names: Vec<Sym> = match start.modules.get(file) {
                Some(was) => changed(was, roots, true)
                    .chain(roots.iter().filter(|root| root.opaque).filter(is_used).map(|root| root.name))
                    .collect(),
                // It was imported during the run, so there is nothing to compare with.
                None => roots
                    .iter()
                    .filter(|_| used.stateful.contains(file))
                    .filter(is_used)
                    .map(|root| root.name)
                    .collect(),
            };
            names.into_iter().for_each(|name| self.globals.entry((file.clone(), name)).or_default().inherit(past));
        }
        // A run that drew nothing counts too, since an edit could make it draw.
        for (name, stream) in &now.streams {
            if stream.seeded {
                self.streams.remove(name);
            }
            self.streams.entry(name.clone()).or_default().inherit(past);
        }
    }

    fn slice(&mut self, site @ (file, line): &Site, leaky: bool, draws: bool, loaded: &Seen) -> Option<Slice> {
        let in_file = self.sites.range((file.clone(), 0)..=(file.clone(), u32::MAX));
        let sites: Vec<(u32, Names)> = in_file.map(|((_, line), (_, names))| (*line, names.clone())).collect();
        let changed_between: Names =
            self.changed_between.iter().filter(|(of, _)| of == file).map(|(_, name)| *name).collect();
        // Each of these only ever grows, so their sizes tell one question from another.
        let sizes = sites.iter().map(|(_, names)| names.len() + 1).sum::<usize>();
        let version = Hash(((sizes + changed_between.len()) as u64) << 2 | u64::from(draws) << 1 | u64::from(leaky));
        let question = Question { line: *line, sites: &sites, changed_between: &changed_between, leaky, draws };
        self.slices
            .entry((site.clone(), version))
            .or_insert_with(|| flow::slice(&loaded.loads(file).last()?.text, &question))
            .clone()
    }

    /// A cached function that an earlier run executed may answer this one without starting.
    pub fn earlier(&self) -> impl Iterator<Item = &Function> {
        self.all.code.iter().filter(|(_, how)| *how == How::Ran).map(|(function, _)| function)
    }
}

impl Boundary {
    /// The outermost frame's file. No other module reads its globals.
    fn script(&self) -> Option<&File> {
        self.frames.last().filter(|_| !self.in_thread).map(|(file, ..)| file)
    }

    fn runs_in(&self, file: &File) -> bool {
        self.script() == Some(file)
    }
}
