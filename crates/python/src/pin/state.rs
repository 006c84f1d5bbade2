//! State: data that the code changes as it runs, such as a memo table.
//!
//! Its value would move the digest with use, so the source that sets it up counts instead. A table that is filled
//! at import, by code that no call of the entry runs, is not state and counts by value.

use std::collections::BTreeSet;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyModule, PyTuple, PyType};
use rustc_hash::{FxHashMap, FxHashSet};
use unstale_engine::syntax::reach::{Code, Function, MethodCall, Outline, Path, Root, Step, Write, WriteKind};

use super::classes::{class_attribute, class_dict, instance_dict};
use super::names::{Slot, Space};
use super::values::{entries_of, is_constant, is_container};
use super::walk::{Edge, Walk};
use super::{Dict, Object, helper, id};

const CONSTRUCTORS: &[&str] = &[
    "__init__",
    "__new__",
    "__post_init__",
    "__attrs_post_init__",
    "__init_subclass__",
    "__set_name__",
    "__setstate__",
];

/// What one pass of a walk learns for the next.
#[derive(Default)]
pub struct Knowledge {
    /// Slots that are assigned, and their namespaces.
    pub slots: FxHashSet<Slot>,
    pub owners: FxHashSet<usize>,
    /// Objects that are changed in place.
    pub objects: FxHashSet<usize>,
    pub mentions: FxHashSet<String>,
    /// Private methods whose names do not count.
    pub anonymous: FxHashSet<String>,
    /// The entry can run code that reads the registry through its class.
    pub reads_registry: bool,
    /// The code of the shared path, whose mentions count for every entry.
    pub codes: Vec<Arc<Code>>,
    /// Also of the shared path: its short strings, whether it can look entries up, and `Walk::twins`.
    pub strings: BTreeSet<String>,
    pub holds_entries: bool,
    pub twins: Arc<FxHashMap<usize, (Py<PyAny>, usize)>>,
    /// Keeps the addresses above from being used again.
    held: Vec<Py<PyAny>>,
}

impl Knowledge {
    pub fn size(&self) -> usize {
        self.slots.len()
            + self.objects.len()
            + self.mentions.len()
            + self.anonymous.len()
            + usize::from(self.reads_registry)
    }

    pub fn extend(&mut self, py: Python<'_>, other: &Self) {
        self.slots.extend(other.slots.iter().cloned());
        self.owners.extend(&other.owners);
        self.objects.extend(&other.objects);
        self.mentions.extend(other.mentions.iter().cloned());
        self.reads_registry |= other.reads_registry;
        (self.holds_entries, self.twins) = (other.holds_entries, other.twins.clone());
        self.held.extend(other.held.iter().map(|object| object.clone_ref(py)));
    }
}

/// How surely a function runs after import.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    #[default]
    Idle,
    /// Callers outside the graph may run it, or it may be one that ran at import. Only its memos are state.
    Exposed,
    Called,
}

#[derive(Default)]
struct Spread<'a> {
    /// In the shared path, a function that dispatches is the evaluator, which surely runs.
    is_shared: bool,
    /// Of each node.
    levels: Vec<Activity>,
    /// A method is as active as code that calls it, exposed if code mentions its name, and at least as `any_method`.
    mentioned: FxHashMap<&'a str, Activity>,
    any_method: Activity,
    /// Nodes that active code names itself. If one is a class, its constructors may run.
    named: FxHashSet<usize>,
}

impl<'a> Spread<'a> {
    fn pass_on(&mut self, at: usize, edges: &[(Edge, usize)], function: Option<&'a Function>, calls: &[&'a str]) {
        if self.is_shared && self.levels[at] == Activity::Exposed && function.is_some_and(|it| it.code.dispatches) {
            self.levels[at] = Activity::Called;
        }
        let level = self.levels[at];
        if level == Activity::Idle {
            return;
        }
        if let Some(function) = function.filter(|function| !CONSTRUCTORS.contains(&function.name.as_str())) {
            if function.code.reflects {
                self.any_method = Activity::Exposed;
            }
            let mentions = function.code.mentions.iter().map(|name| (name.as_str(), Activity::Exposed));
            for (name, level) in mentions.chain(calls.iter().map(|&name| (name, level))) {
                let known = self.mentioned.entry(name).or_default();
                *known = level.max(*known);
            }
        }
        for (edge, to) in edges {
            if *edge == Edge::Use && (at == 0 || function.is_some()) {
                self.named.insert(*to);
            }
            self.levels[*to] = self.levels[*to].max(self.limit(at, edge).min(level));
        }
    }

    fn limit(&self, from: usize, edge: &Edge) -> Activity {
        match edge {
            Edge::Member(name) if CONSTRUCTORS.contains(&name.as_str()) => {
                if self.named.contains(&from) {
                    Activity::Exposed
                } else {
                    Activity::Idle
                }
            }
            Edge::Member(name) if !name.starts_with("__") || name == "__setitem__" => {
                self.mentioned.get(name.as_str()).copied().unwrap_or_default().max(self.any_method)
            }
            Edge::Member(_) | Edge::Use => Activity::Called,
            Edge::Maybe => Activity::Exposed,
            Edge::Setup => Activity::Idle,
        }
    }
}

/// The items of a list or a tuple, or the values of a dict.
fn each<'py>(value: &Object<'py>) -> Vec<Object<'py>> {
    match value.cast::<PyDict>() {
        Ok(dict) => dict.values().into_iter().collect(),
        Err(_) if value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() => {
            value.extract().unwrap_or_default()
        }
        Err(_) => Vec::new(),
    }
}

/// The slot that a step names in `value`, and what reading it gives.
fn descend<'py>(value: &Object<'py>, step: &Step) -> PyResult<Option<(Slot, Option<Object<'py>>)>> {
    let name = step.name();
    let item = |dict: &Dict<'py>| Ok(((id(dict), name.to_owned()), dict.get_item(name)?));
    let (class, found): (_, PyResult<_>) = match step {
        Step::Each => return Ok(Some((Slot::default(), each(value).into_iter().next()))),
        Step::Key(_) => return value.cast::<PyDict>().ok().map(item).transpose(),
        _ if name == "__class__" => return Ok(Some((Slot::default(), Some(value.get_type().into_any())))),
        _ if name == "__dict__" => return Ok(Some((Slot::default(), instance_dict(value).map(Bound::into_any)))),
        _ if let Ok(class) = value.cast::<PyType>() => (class.clone(), item(&class_dict(class)?)),
        _ if let Some(dict) = instance_dict(value) => (value.get_type(), item(&dict)),
        _ => (value.get_type(), Ok(((id(value), name.to_owned()), None))),
    };
    let (slot, own) = found?;
    let inherited = class_attribute(&class, name)?;
    let is_slot =
        inherited.as_ref().is_some_and(|it| it.get_type().name().is_ok_and(|name| name == "member_descriptor"));
    Ok(Some((slot, if is_slot { value.getattr(name).ok() } else { own.or(inherited) })))
}

impl<'py> Walk<'py, '_> {
    pub fn source_of(&self, at: usize) -> Option<(&Outline, &Function)> {
        self.nodes[at].space.as_ref()?.function.as_ref()?.1.source()
    }

    /// The methods that a function calls on its own object or on a global one. `np.add(a, b)` and `seen.add(x)` run
    /// no first-party `add`.
    fn methods_called(&self, at: usize) -> Vec<&str> {
        let (Some(space), Some((_, function))) = (&self.nodes[at].space, self.source_of(at)) else { return Vec::new() };
        let counts = |call: &&MethodCall| match &call.receiver.root {
            Root::Parameter(name) => function.class.is_some() && function.parameters.first() == Some(name),
            root => match self.peek(root, space).and_then(|start| trace(start, &call.receiver.steps)) {
                Ok(Some((_, Some(object)))) if !call.inside => self.instances.iter().any(|it| it.is(&object)),
                _ => true,
            },
        };
        function.code.method_calls.iter().filter(counts).map(|call| call.name.as_str()).collect()
    }

    /// Spreads activity from the root until it settles.
    fn activity(&self, shared: &Knowledge) -> Vec<Activity> {
        let calls: Vec<_> = (0..self.nodes.len()).map(|at| self.methods_called(at)).collect();
        let is_object = self.nodes[0].edges.first().is_some_and(|&(_, entry)| self.nodes[entry].space.is_none());
        let mut spread =
            Spread { levels: vec![Activity::Idle; self.nodes.len()], is_shared: self.is_shared, ..Spread::default() };
        spread.levels[0] = if self.is_shared { Activity::Exposed } else { Activity::Called };
        spread.any_method = if self.is_shared || is_object { Activity::Exposed } else { Activity::Idle };
        // The evaluator calls methods of the entry that it is given or looks up.
        let is_on_entry =
            |it: &&MethodCall| it.inside || matches!(&it.receiver.root, Root::Parameter(name) if name != "self");
        let called = shared.codes.iter().filter(|_| is_object).flat_map(|code| &code.method_calls).filter(is_on_entry);
        spread.mentioned.extend(called.map(|call| (call.name.as_str(), Activity::Called)));
        loop {
            let before = (spread.levels.clone(), spread.any_method, spread.named.len());
            for (at, node) in self.nodes.iter().enumerate() {
                spread.pass_on(at, &node.edges, self.source_of(at).map(|(_, function)| function), &calls[at]);
            }
            if before == (spread.levels.clone(), spread.any_method, spread.named.len()) {
                return spread.levels;
            }
        }
    }

    /// What this pass shows to be state or to be mentioned.
    pub fn learn(&mut self, shared: &Knowledge) -> PyResult<Knowledge> {
        let codes = || self.codes.iter().chain(&shared.codes);
        let is_a_string = |name| self.strings.short.contains(name) || shared.strings.contains(name);
        let mentions = self.skipped.iter().filter(|&name| {
            codes().any(|code| code.mentions(name)) || is_a_string(name) && codes().any(|code| code.reflects)
        });
        let mut learned = Knowledge {
            mentions: mentions.cloned().collect(),
            anonymous: self.anonymous_methods(),
            reads_registry: self.reads_registry(),
            ..Knowledge::default()
        };
        if self.codes.iter().all(|code| code.writes.is_empty() && !code.writes_files) {
            return Ok(learned);
        }
        let levels = self.activity(shared);
        let called = (0..levels.len()).filter(|&at| levels[at] == Activity::Called).filter_map(|at| self.source_of(at));
        let called: FxHashSet<*const Function> = called.map(|(_, function)| std::ptr::from_ref(function)).collect();
        for (at, level) in levels.into_iter().enumerate().filter(|&(_, level)| level > Activity::Idle) {
            let Some(space) = self.nodes[at].space.clone() else { continue };
            let Some((outline, function)) = space.function.as_ref().and_then(|(_, compiled)| compiled.source()) else {
                continue;
            };
            self.files.are_written |= function.code.writes_files && level == Activity::Called;
            for write in function.code.writes.iter().cloned().chain(self.passed_writes(function, &space)?) {
                let counts = level == Activity::Called || write.kind == WriteKind::Memo;
                if counts && !has_idle_setter(outline, function, &write.path, &called) {
                    self.mask(&write, function, &space, &mut learned)?;
                }
            }
        }
        Ok(learned)
    }

    /// The writes that the functions it calls make to its arguments.
    fn passed_writes(&mut self, function: &Function, space: &Space<'py>) -> PyResult<Vec<Write>> {
        let mut writes = Vec::new();
        for pass in &function.code.passes {
            let Some((_, Some(callee))) = trace(self.peek(&pass.callee.root, space)?, &pass.callee.steps)? else {
                continue;
            };
            let Some(compiled) = self.compiled(&callee)? else { continue };
            let Some((_, callee)) = compiled.source() else { continue };
            let name =
                pass.keyword.as_ref().or(callee.parameters.get(pass.position + usize::from(callee.class.is_some())));
            let own = callee
                .code
                .writes
                .iter()
                .filter(|it| matches!(&it.path.root, Root::Parameter(root) if Some(root) == name));
            writes.extend(own.map(|write| {
                let steps = [&pass.argument.steps[..], &write.path.steps].concat();
                Write { path: Path { root: pass.argument.root.clone(), steps }, ..*write }
            }));
        }
        Ok(writes)
    }

    fn mask(
        &mut self,
        write: &Write,
        function: &Function,
        space: &Space<'py>,
        learned: &mut Knowledge,
    ) -> PyResult<()> {
        let mut starts = match &write.path.root {
            Root::Parameter(name) => self
                .arguments(name, write, function, space)?
                .into_iter()
                .map(|it| (Slot::default(), Some(it)))
                .collect(),
            root => Vec::from_iter(self.peek(root, space)?),
        };
        let mut stretches = write.path.steps.split(|step| *step == Step::Each);
        let last = stretches.next_back().unwrap_or_default();
        for steps in stretches {
            let looped = starts.into_iter().filter_map(|start| trace(Some(start), steps).ok()??.1);
            starts = looped.flat_map(|it| each(&it)).map(|item| (Slot::default(), Some(item))).collect();
        }
        for start in starts {
            learned.held.extend(start.1.clone().map(Bound::unbind));
            match trace(Some(start), last)? {
                Some((slot, _)) if !write.inside => {
                    learned.owners.insert(slot.0);
                    learned.slots.insert(slot);
                }
                Some((_, Some(object))) if self.can_be_filled(&object)? => {
                    learned.objects.insert(id(&object));
                    learned.held.push(object.unbind());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `np.add(a, b)` changes no module, and a first-party object's own methods say what they change.
    fn can_be_filled(&mut self, object: &Object<'py>) -> PyResult<bool> {
        let is_data = !object.is_callable() && !object.is_instance_of::<PyModule>() && !is_constant(object);
        let is_entries = object.is(&self.session.entries) || entries_of(object)?.is_some();
        Ok(!is_entries && (is_container(object) || is_data && !self.is_first_party_class(&object.get_type())?))
    }

    /// The objects in the graph that a parameter can be: a method's instances, or a default.
    fn arguments(
        &self,
        name: &str,
        write: &Write,
        function: &Function,
        space: &Space<'py>,
    ) -> PyResult<Vec<Object<'py>>> {
        let is_first = function.parameters.first().is_some_and(|first| first == name);
        let Some(owner) = function.class.as_deref().filter(|_| is_first) else {
            let Some((live, _)) = &space.function else { return Ok(Vec::new()) };
            return helper(self.py, "default_of")?.call1((live, name))?.extract();
        };
        let is_owner =
            |base: Object<'py>| base.cast::<PyType>().is_ok_and(|base| base.qualname().is_ok_and(|it| it == owner));
        let fits = |object: &&Object<'py>| match object.cast::<PyType>() {
            Ok(class) => class.mro().into_iter().any(is_owner),
            Err(_) => object.get_type().mro().into_iter().any(is_owner),
        };
        // Instances that the code makes as it runs share what their class holds.
        let is_shared = |object: &&Object<'py>| name == "cls" || !object.is_instance_of::<PyType>() || write.inside;
        if CONSTRUCTORS.contains(&function.name.as_str()) {
            return Ok(Vec::new());
        }
        Ok(self.instances.iter().filter(fits).filter(is_shared).cloned().collect())
    }
}

/// Follows `steps` from a slot and its value.
pub fn trace<'py>(
    start: Option<(Slot, Option<Object<'py>>)>,
    steps: &[Step],
) -> PyResult<Option<(Slot, Option<Object<'py>>)>> {
    steps
        .iter()
        .try_fold(start, |at, step| at.and_then(|(_, value)| value).map_or(Ok(None), |value| descend(&value, step)))
}

/// Whether a function that the entry does not call stores data of its own at the same path. The value may then have
/// been set from anywhere, so it must count.
fn has_idle_setter(outline: &Outline, writer: &Function, path: &Path, called: &FxHashSet<*const Function>) -> bool {
    let is_near =
        |other: &Function| path.outer_name().is_some() || other.class.is_some() && other.class == writer.class;
    let is_idle =
        |other: &Function| !called.contains(&std::ptr::from_ref(other)) && !CONSTRUCTORS.contains(&other.name.as_str());
    let others = outline.functions.iter().filter(|other| other.parent.is_none() || other.parent != writer.parent);
    let mut writes = others.filter(|other| is_near(other) && is_idle(other)).flat_map(|other| &other.code.writes);
    writes.any(|write| matches!(write.kind, WriteKind::Setter | WriteKind::Computed) && write.path == *path)
}
