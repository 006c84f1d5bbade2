//! The encoding of expressions.

use ruff_python_ast::{self as ast, Comprehension, Expr, Parameters};
use ruff_text_size::Ranged;

use super::Encoder;

impl Encoder<'_> {
    pub fn expr(&mut self, expr: &Expr) -> &mut Self {
        if !self.holes.is_empty()
            && matches!(expr, Expr::Name(_) | Expr::Attribute(_) | Expr::Subscript(_))
            && let Some(&hole) = self.holes.get(&expr.range())
        {
            return self.tag(0x3f).number(hole.into());
        }
        match expr {
            Expr::Name(ast::ExprName { id, ctx: _, range: _, node_index: _ }) => self.tag(0x20).text(id),
            Expr::Attribute(ast::ExprAttribute { value, attr, ctx: _, range: _, node_index: _ }) => {
                self.tag(0x21).expr(value).name(attr)
            }
            Expr::Subscript(ast::ExprSubscript { value, slice, ctx: _, range: _, node_index: _ }) => {
                self.tag(0x22).expr(value).expr(slice)
            }
            Expr::Slice(ast::ExprSlice { lower, upper, step, range: _, node_index: _ }) => {
                self.tag(0x23).maybe_expr(lower.as_deref()).maybe_expr(upper.as_deref()).maybe_expr(step.as_deref())
            }
            Expr::Starred(ast::ExprStarred { value, ctx: _, range: _, node_index: _ }) => self.tag(0x24).expr(value),
            Expr::Call(ast::ExprCall { func, arguments, range_start: _, node_index: _ }) => {
                self.tag(0x25).expr(func).arguments(arguments)
            }
            Expr::BoolOp(ast::ExprBoolOp { op, values, range: _, node_index: _ }) => {
                self.tag(0x26).text(op.as_str()).exprs(values)
            }
            Expr::BinOp(ast::ExprBinOp { left, op, right, range: _, node_index: _ }) => {
                self.tag(0x27).text(op.as_str()).expr(left).expr(right)
            }
            Expr::UnaryOp(ast::ExprUnaryOp { op, operand, range: _, node_index: _ }) => {
                self.tag(0x28).text(op.as_str()).expr(operand)
            }
            Expr::Compare(ast::ExprCompare { left, ops, comparators, range: _, node_index: _ }) => {
                self.tag(0x29).expr(left).list(ops, |to, op| to.text(op.as_str())).exprs(comparators)
            }
            Expr::Named(ast::ExprNamed { target, value, range: _, node_index: _ }) => {
                self.tag(0x2a).expr(target).expr(value)
            }
            Expr::Lambda(ast::ExprLambda { parameters, body, range: _, node_index: _ }) => {
                self.tag(0x2b).parameters(parameters.as_deref().unwrap_or(&Parameters::default())).expr(body)
            }
            Expr::If(ast::ExprIf { test, body, orelse, range: _, node_index: _ }) => {
                self.tag(0x2c).expr(test).expr(body).expr(orelse)
            }
            Expr::List(ast::ExprList { elts, ctx: _, range: _, node_index: _ }) => self.tag(0x2d).exprs(elts),
            Expr::Tuple(ast::ExprTuple { elts, ctx: _, parenthesized: _, range: _, node_index: _ }) => {
                self.tag(0x2e).exprs(elts)
            }
            Expr::Set(ast::ExprSet { elts, range: _, node_index: _ }) => self.tag(0x2f).exprs(elts),
            Expr::Dict(ast::ExprDict { items, range: _, node_index: _ }) => {
                self.tag(0x30).list(items, |to, ast::DictItem { key, value }| to.maybe_expr(key.as_ref()).expr(value))
            }
            Expr::ListComp(ast::ExprListComp { elt, generators, range: _, node_index: _ }) => {
                self.tag(0x31).expr(elt).clauses(generators)
            }
            Expr::SetComp(ast::ExprSetComp { elt, generators, range: _, node_index: _ }) => {
                self.tag(0x32).expr(elt).clauses(generators)
            }
            Expr::DictComp(ast::ExprDictComp { key, value, generators, range: _, node_index: _ }) => {
                self.tag(0x33).maybe_expr(key.as_deref()).expr(value).clauses(generators)
            }
            Expr::Generator(ast::ExprGenerator { elt, generators, parenthesized: _, range: _, node_index: _ }) => {
                self.tag(0x34).expr(elt).clauses(generators)
            }
            Expr::Await(ast::ExprAwait { value, range: _, node_index: _ }) => self.tag(0x35).expr(value),
            Expr::Yield(ast::ExprYield { value, range: _, node_index: _ }) => {
                self.tag(0x36).maybe_expr(value.as_deref())
            }
            Expr::YieldFrom(ast::ExprYieldFrom { value, range: _, node_index: _ }) => self.tag(0x37).expr(value),
            Expr::NoneLiteral(_) => self.tag(0x40),
            Expr::EllipsisLiteral(_) => self.tag(0x41),
            Expr::BooleanLiteral(ast::ExprBooleanLiteral { value, range: _, node_index: _ }) => {
                self.tag(0x42).flag(*value)
            }
            Expr::NumberLiteral(ast::ExprNumberLiteral { value, range: _, node_index: _ }) => {
                self.number_literal(value)
            }
            Expr::StringLiteral(ast::ExprStringLiteral { value, range: _, node_index: _ }) => self.string(value),
            Expr::BytesLiteral(ast::ExprBytesLiteral { value, range: _, node_index: _ }) => {
                self.tag(0x48).blob(&Vec::from_iter(value.bytes()))
            }
            Expr::FString(ast::ExprFString { value, range: _, node_index: _ }) => self.f_string(value),
            Expr::TString(ast::ExprTString { value, range: _, node_index: _ }) => self.t_string(value),
            // Notebook escapes do not parse in a module.
            Expr::IpyEscapeCommand(_) => self,
        }
    }

    fn clauses(&mut self, clauses: &[Comprehension]) -> &mut Self {
        self.list(clauses, |to, Comprehension { target, iter, ifs, is_async, range: _, node_index: _ }| {
            to.flag(*is_async).expr(target).expr(iter).exprs(ifs)
        })
    }
}
