//! The breadth-first walk from an entry to all that it reaches, and the digest of the graph that it finds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use unstale_engine::Hash;
use unstale_engine::origin::Distribution;
use unstale_engine::pin::Digest;
use unstale_engine::syntax::Encoder;
use unstale_engine::syntax::reach::Code;

use super::files::Files;
use super::names::{Slot, Space};
use super::origins::{self, Owner};
use super::settings::Settings;
use super::sources::Sources;
use super::state::Knowledge;
use super::strings::Strings;
use super::values::Description;
use super::watch::Watch;
use super::{Dict, Object, id};

/// Objects in one graph. It stops a walk through objects that make more objects when asked for their parts.
const MAX_NODES: usize = 2_000_000;

/// What the walks of one call share.
pub struct Session<'py> {
    pub py: Python<'py>,
    /// The registry's own entries.
    pub entries: Object<'py>,
    /// The globals of the module that made the registry.
    pub origin: Dict<'py>,
    pub function_type: Object<'py>,
    pub sources: Sources,
    /// The globals of the loaded first-party modules, once they are needed.
    pub project: Option<Vec<Dict<'py>>>,
    /// By address; each holds its object.
    pub descriptions: FxHashMap<usize, Rc<Description<'py>>>,
    pub first_party_classes: FxHashMap<usize, (Object<'py>, bool)>,
    /// By the address of a module's globals.
    pub own_settings: FxHashMap<usize, (Dict<'py>, Settings<'py>)>,
    pub imported_settings: FxHashMap<usize, Settings<'py>>,
}

/// Where a value was found: its name for reports, and the source that sets it up.
#[derive(Clone, Default)]
pub struct Home<'py> {
    pub label: String,
    /// A module's globals, and a name in them.
    pub binding: Option<(Dict<'py>, String)>,
    pub codes: Vec<(Arc<Code>, Dict<'py>)>,
    /// A registry entry that the value is part of.
    pub entry: Option<(String, Object<'py>)>,
}

impl<'py> Home<'py> {
    /// The same source under another name.
    pub fn named(&self, label: String) -> Rc<Self> {
        Rc::new(Self { label, ..self.clone() })
    }
}

pub enum Task<'py> {
    Value(Object<'py>),
    /// A mapping whose order does not matter.
    Table(Object<'py>),
    /// The names of a module that start so.
    Module(Dict<'py>, String),
    Code(Arc<Code>, Dict<'py>),
    /// Something installed, by name.
    Foreign(String),
}

#[derive(Clone, PartialEq)]
pub enum Edge {
    Use,
    /// To something that a computed name may pick.
    Maybe,
    /// To code that ran at import.
    Setup,
    /// From a class to the attribute of this name.
    Member(String),
}

pub struct Node<'py> {
    pub home: Rc<Home<'py>>,
    hash: Hash,
    pub edges: Vec<(Edge, usize)>,
    /// For a function: where it looks names up.
    pub space: Option<Rc<Space<'py>>>,
}

pub struct Walk<'py, 's> {
    pub py: Python<'py>,
    pub session: &'s mut Session<'py>,
    pub knowledge: &'s Knowledge,
    /// Whether this is the shared path, which must not depend on the entries.
    pub is_shared: bool,
    pub nodes: Vec<Node<'py>>,
    queue: VecDeque<Task<'py>>,
    /// Nodes by address and variant. `held` keeps the addresses from being used again.
    seen: FxHashMap<(usize, String), usize>,
    held: Vec<Object<'py>>,

    /// The node being made, and its own bytes.
    pub at: usize,
    pub out: Encoder<'static>,
    pub edge: Edge,

    pub codes: Vec<Arc<Code>>,
    pub modules: Vec<Dict<'py>>,
    pub instances: Vec<Object<'py>>,
    /// Slots that were read or written, and those whose value is left out, numbered.
    pub slots: FxHashSet<Slot>,
    pub state_numbers: FxHashMap<Slot, usize>,
    /// Private methods found, and whether a library may call each; and numbers for those whose names do not count.
    pub private_methods: FxHashMap<String, bool>,
    pub method_numbers: FxHashMap<String, usize>,
    /// Attributes left out since no code mentions them.
    pub skipped: FxHashSet<String>,
    /// Tables of the shared path that have a row for each entry.
    pub companions: Vec<(String, Dict<'py>)>,
    pub holds_entries: bool,
    /// The class attributes that are the registry, and the nodes of the class methods that name it.
    pub registry_names: Vec<String>,
    pub registry_readers: Vec<usize>,
    pub strings: Strings,
    /// Objects that count although nothing names them.
    pub leftovers: Vec<(Object<'py>, Rc<Home<'py>>)>,
    /// Nodes whose object code may tell from a like one by identity.
    pub identities: Vec<(usize, Object<'py>)>,
    pub libraries: FxHashSet<String>,
    pub packages: BTreeSet<Distribution>,
    pub files: Files,
    pub has_imported: bool,
    pub fallbacks: BTreeSet<String>,
    pub watches: Vec<Watch>,
}

impl<'py, 's> Walk<'py, 's> {
    /// Node 0 is the root; the caller writes it and then calls [`Walk::drain`].
    pub fn new(session: &'s mut Session<'py>, knowledge: &'s Knowledge, home: Home<'py>) -> Self {
        let mut files = Files::default();
        files.add_module(&session.origin);
        Self {
            py: session.py,
            session,
            knowledge,
            is_shared: home.entry.is_none(),
            nodes: vec![Node { home: Rc::new(home), hash: Hash::default(), edges: Vec::new(), space: None }],
            queue: VecDeque::new(),
            seen: FxHashMap::default(),
            held: Vec::new(),
            at: 0,
            out: Encoder::new(""),
            edge: Edge::Use,
            codes: Vec::new(),
            modules: Vec::new(),
            instances: Vec::new(),
            slots: FxHashSet::default(),
            state_numbers: FxHashMap::default(),
            private_methods: FxHashMap::default(),
            method_numbers: FxHashMap::default(),
            skipped: FxHashSet::default(),
            companions: Vec::new(),
            holds_entries: false,
            registry_names: Vec::new(),
            registry_readers: Vec::new(),
            strings: Strings::default(),
            leftovers: Vec::new(),
            identities: Vec::new(),
            libraries: FxHashSet::default(),
            packages: BTreeSet::new(),
            files,
            has_imported: false,
            fallbacks: BTreeSet::new(),
            watches: Vec::new(),
        }
    }

    pub fn home(&self) -> Rc<Home<'py>> {
        self.nodes[self.at].home.clone()
    }

    pub fn rename(&mut self, label: String) {
        self.nodes[self.at].home = self.home().named(label);
    }

    pub fn fall_back(&mut self, how: &str) {
        self.fallbacks.insert(format!("{} {how}", self.home().label));
    }

    pub fn has_seen(&self, object: &Object<'py>) -> bool {
        self.seen.contains_key(&(id(object), String::new()))
    }

    /// Adds an edge from the present node. Equal constants may or may not be one object, so each gets a node.
    pub fn link(&mut self, task: Task<'py>, home: &Rc<Home<'py>>) {
        let key = match &task {
            Task::Value(value) if super::values::is_constant(value) => None,
            Task::Value(value) => Some((id(value), String::new())),
            Task::Table(table) => Some((id(table), "[]".into())),
            Task::Module(globals, prefix) => Some((id(globals), format!("{prefix}*"))),
            Task::Code(code, _) => Some((Arc::as_ptr(code) as usize, String::new())),
            Task::Foreign(name) => Some((0, name.clone())),
        };
        let next = self.nodes.len();
        let to = key.map_or(next, |key| *self.seen.entry(key).or_insert(next));
        if to == next {
            if let Task::Value(object) | Task::Table(object) = &task {
                self.held.push(object.clone());
            }
            self.nodes.push(Node { home: home.clone(), hash: Hash::default(), edges: Vec::new(), space: None });
            self.queue.push_back(task);
        }
        self.out.tag(b'>');
        self.nodes[self.at].edges.push((self.edge.clone(), to));
    }

    /// Runs `add` with edges of this kind.
    pub fn along<T>(&mut self, edge: Edge, add: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.edge, edge);
        let added = add(self);
        self.edge = before;
        added
    }

    pub fn depend_on(&mut self, module: &str, owner: &Owner) {
        self.libraries.insert(origins::package(module).to_owned());
        if let Owner::Installed(distributions) = owner {
            self.packages.extend(distributions.iter().cloned());
        }
    }

    /// Makes every node that is waiting, and returns to the root.
    pub fn drain(&mut self) -> PyResult<()> {
        let root = std::mem::replace(&mut self.out, Encoder::new(""));
        while let Some(task) = self.queue.pop_front() {
            self.at = self.nodes.len() - self.queue.len() - 1;
            self.edge = Edge::Use;
            if self.at > MAX_NODES {
                self.fallbacks.insert(format!("only the first {MAX_NODES} objects that it reaches are covered"));
            } else if let Err(error) = self.visit(task) {
                self.recover(error)?;
            }
            self.nodes[self.at].hash = std::mem::replace(&mut self.out, Encoder::new("")).finish();
        }
        (self.at, self.out, self.edge) = (0, root, Edge::Use);
        Ok(())
    }

    /// An object that raises when it is looked at is covered by the source that sets it up.
    fn recover(&mut self, error: PyErr) -> PyResult<()> {
        if error.is_instance_of::<PyKeyboardInterrupt>(self.py) {
            return Err(error);
        }
        let kind = error.get_type(self.py).name()?;
        self.fall_back(&format!("cannot be read ({kind}), and is pinned by the source that sets it up"));
        self.setup(&self.home())
    }

    fn visit(&mut self, task: Task<'py>) -> PyResult<()> {
        match task {
            Task::Value(value) => self.value(&value, true),
            Task::Table(table) => self.value(&table, false),
            Task::Module(globals, prefix) => self.module(&globals, &prefix),
            Task::Code(code, globals) => self.code(&code, &Space::of_module(globals)),
            Task::Foreign(name) => {
                self.out.tag(b'x').text(&name);
                self.rename(name);
                Ok(())
            }
        }
    }

    /// Numbers the objects that hash like an earlier one, such as two empty exception classes. An entry's digest
    /// must say which of them it reaches.
    pub fn twins(&self) -> FxHashMap<usize, (Py<PyAny>, usize)> {
        fn deep(nodes: &[Node], at: usize, depth: u8) -> Hash {
            let edges = nodes[at].edges.iter().take(if depth > 0 { 16 } else { 0 });
            Hash::chain([nodes[at].hash].into_iter().chain(edges.map(|&(_, to)| deep(nodes, to, depth - 1))))
        }
        let mut counts = FxHashMap::<Hash, usize>::default();
        let numbered = self.identities.iter().filter_map(|(at, object)| {
            let count = counts.entry(deep(&self.nodes, *at, 2)).or_default();
            *count += 1;
            (*count > 1).then(|| (id(object), (object.clone().unbind(), *count)))
        });
        numbered.collect()
    }

    /// Edges count by the number of the node that they lead to, never by its name.
    pub fn finish(mut self) -> (Digest, Vec<Watch>) {
        self.nodes[0].hash = self.out.finish();
        let (mut all, mut parts) = (Encoder::new(""), BTreeMap::<&str, BTreeSet<Hash>>::new());
        for node in &self.nodes {
            all.hash(node.hash).number(node.edges.len() as u64);
            node.edges.iter().for_each(|&(_, to)| _ = all.number(to as u64));
        }
        for (at, node) in self.nodes.iter().enumerate() {
            // Two functions that swap places in a table change the table.
            let names = node.edges.iter().map(|&(_, to)| &self.nodes[to].home.label);
            let names = names.filter(|label| at > 0 && node.space.is_none() && **label != node.home.label);
            let names = names.map(|label| Hash::of(label.as_bytes()));
            parts.entry(&node.home.label).or_default().insert(Hash::chain([node.hash].into_iter().chain(names)));
        }
        let mut parts: BTreeMap<_, _> =
            parts.into_iter().map(|(label, all)| (label.into(), Hash::chain(all))).collect();
        let packages = self.packages.iter().map(|it| (format!("package {}", it.name), Hash::of(it.version.as_bytes())));
        for (name, hash) in packages.chain(self.files.hashes) {
            all.text(&name).hash(hash);
            parts.insert(name, hash);
        }
        (Digest { hash: Some(all.finish()), parts, fallbacks: self.fallbacks.into_iter().collect() }, self.watches)
    }
}
