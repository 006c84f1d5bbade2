//! The encoding of `match` patterns.

use ruff_python_ast::{self as ast, Pattern, Singleton};

use super::Encoder;

impl Encoder<'_> {
    pub(super) fn pattern(&mut self, pattern: &Pattern) -> &mut Self {
        match pattern {
            Pattern::MatchValue(ast::PatternMatchValue { value, range: _, node_index: _ }) => {
                self.tag(0x60).expr(value)
            }
            Pattern::MatchSingleton(ast::PatternMatchSingleton { value, range: _, node_index: _ }) => {
                self.tag(0x61).tag(match value {
                    Singleton::False => 0,
                    Singleton::True => 1,
                    Singleton::None => 2,
                })
            }
            Pattern::MatchSequence(ast::PatternMatchSequence { patterns, range: _, node_index: _ }) => {
                self.tag(0x62).list(patterns, Self::pattern)
            }
            Pattern::MatchMapping(ast::PatternMatchMapping { keys, patterns, rest, range: _, node_index: _ }) => {
                self.tag(0x63).exprs(keys).list(patterns, Self::pattern).maybe_name(rest.as_ref())
            }
            Pattern::MatchClass(ast::PatternMatchClass { cls, arguments, range: _, node_index: _ }) => {
                let ast::PatternArguments { patterns, keywords, range: _, node_index: _ } = arguments;
                self.tag(0x64).expr(cls).list(patterns, Self::pattern);
                self.list(keywords, |to, ast::PatternKeyword { attr, pattern, range: _, node_index: _ }| {
                    to.text(attr).pattern(pattern)
                })
            }
            Pattern::MatchStar(ast::PatternMatchStar { name, range: _, node_index: _ }) => {
                self.tag(0x65).maybe_name(name.as_ref())
            }
            Pattern::MatchAs(ast::PatternMatchAs { pattern, name, range: _, node_index: _ }) => {
                self.tag(0x66).maybe(pattern.as_deref(), Self::pattern).maybe_name(name.as_ref())
            }
            Pattern::MatchOr(ast::PatternMatchOr { patterns, range: _, node_index: _ }) => {
                self.tag(0x67).list(patterns, Self::pattern)
            }
        }
    }
}
