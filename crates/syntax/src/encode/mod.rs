//! The byte encoding of syntax that every code hash is taken over. `docs/hashing.md` specifies it.
//!
//! Every node is destructured in full, so this stops compiling when the parser gains a field.

mod expr;
mod literal;
mod pattern;
mod stmt;

use ruff_python_ast::{
    Arguments, Decorator, Expr, Identifier, Keyword, Parameter, ParameterWithDefault, Parameters, StmtClassDef,
    TypeParam, TypeParamParamSpec, TypeParamTypeVar, TypeParamTypeVarTuple, TypeParams,
};

use ruff_text_size::TextRange;
use rustc_hash::FxHashMap;

use crate::Hash;

/// Closes a sequence whose length is not written first.
const END: u8 = 0;

/// Collects the encoding of some nodes of one source text, and hashes it.
pub struct Encoder<'a> {
    source: &'a str,
    bytes: Vec<u8>,
    /// Whether a definition is written as its name alone.
    shallow: bool,
    holes: FxHashMap<TextRange, u32>,
}

impl<'a> Encoder<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, bytes: Vec::with_capacity(512), shallow: false, holes: FxHashMap::default() }
    }

    /// Writes each expression or name at one of these places as its number, and an `import` or `global` there as nothing.
    /// The caller hashes what they stand for, so their names do not count.
    pub(crate) fn with_holes(source: &'a str, holes: FxHashMap<TextRange, u32>) -> Self {
        Self { holes, ..Self::new(source) }
    }

    pub fn finish(self) -> Hash {
        Hash::of(&self.bytes)
    }

    pub fn tag(&mut self, tag: u8) -> &mut Self {
        self.bytes.push(tag);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.blob(text.as_bytes())
    }

    pub fn blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).bytes.extend_from_slice(bytes);
        self
    }

    pub fn hash(&mut self, hash: Hash) -> &mut Self {
        self.bytes.extend(hash.0.to_be_bytes());
        self
    }

    /// An unsigned LEB128 number.
    pub fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.tag(number as u8 | 0x80);
            number >>= 7;
        }
        self.tag(number as u8)
    }

    pub fn decorators(&mut self, decorators: &[Decorator]) -> &mut Self {
        self.list(decorators, |to, Decorator { expression, range: _, node_index: _ }| to.expr(expression))
    }

    pub fn parameters(&mut self, parameters: &Parameters) -> &mut Self {
        let Parameters { posonlyargs, args, vararg, kwonlyargs, kwarg, range: _, node_index: _ } = parameters;
        self.list(posonlyargs, Self::parameter_with_default)
            .list(args, Self::parameter_with_default)
            .maybe(vararg.as_deref(), Self::parameter)
            .list(kwonlyargs, Self::parameter_with_default)
            .maybe(kwarg.as_deref(), Self::parameter)
    }

    /// A class without its body: name, decorators, type parameters, bases and keywords.
    pub fn class_header(&mut self, class: &StmtClassDef) -> &mut Self {
        let StmtClassDef { name, decorator_list, type_params, arguments, body: _, range: _, node_index: _ } = class;
        self.tag(0x02).text(name).decorators(decorator_list).type_params(type_params.as_deref());
        match arguments {
            Some(arguments) => self.arguments(arguments),
            None => self.number(0).number(0),
        }
    }

    /// A name that a hole can replace. No name is empty, so the two cannot be confused.
    fn name(&mut self, name: &Identifier) -> &mut Self {
        match self.holes.get(&name.range) {
            Some(&hole) => self.text("").number(hole.into()),
            None => self.text(name),
        }
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        self.tag(flag.into())
    }

    fn list<T>(&mut self, items: &[T], each: impl for<'e> Fn(&'e mut Self, &T) -> &'e mut Self) -> &mut Self {
        items.iter().fold(self.number(items.len() as u64), each)
    }

    fn maybe<T>(&mut self, item: Option<&T>, write: impl for<'e> Fn(&'e mut Self, &T) -> &'e mut Self) -> &mut Self {
        self.list(item.map_or(&[], std::slice::from_ref), write)
    }

    fn exprs(&mut self, exprs: &[Expr]) -> &mut Self {
        self.list(exprs, Self::expr)
    }

    fn maybe_expr(&mut self, expr: Option<&Expr>) -> &mut Self {
        self.maybe(expr, Self::expr)
    }

    fn maybe_name(&mut self, name: Option<&Identifier>) -> &mut Self {
        self.maybe(name, |to, name| to.text(name))
    }

    fn parameter(&mut self, Parameter { name, annotation, range: _, node_index: _ }: &Parameter) -> &mut Self {
        self.text(name).maybe_expr(annotation.as_deref())
    }

    fn parameter_with_default(&mut self, parameter: &ParameterWithDefault) -> &mut Self {
        let ParameterWithDefault { parameter, default, range: _, node_index: _ } = parameter;
        self.parameter(parameter).maybe_expr(default.as_deref())
    }

    fn arguments(&mut self, Arguments { args, keywords, range: _, node_index: _ }: &Arguments) -> &mut Self {
        self.exprs(args).list(keywords, |to, Keyword { arg, value, range: _, node_index: _ }| {
            to.maybe_name(arg.as_ref()).expr(value)
        })
    }

    fn type_params(&mut self, params: Option<&TypeParams>) -> &mut Self {
        self.list(params.map_or(&[], |params| &params.type_params), |to, param| match param {
            TypeParam::TypeVar(TypeParamTypeVar { name, bound, default, range: _, node_index: _ }) => {
                to.tag(0x70).text(name).maybe_expr(bound.as_deref()).maybe_expr(default.as_deref())
            }
            TypeParam::TypeVarTuple(TypeParamTypeVarTuple { name, default, range: _, node_index: _ }) => {
                to.tag(0x71).text(name).maybe_expr(default.as_deref())
            }
            TypeParam::ParamSpec(TypeParamParamSpec { name, default, range: _, node_index: _ }) => {
                to.tag(0x72).text(name).maybe_expr(default.as_deref())
            }
        })
    }
}
