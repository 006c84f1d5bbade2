//! Parsing within stated limits, on a stack that is always deep enough.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal};
use ruff_python_ast::{AnyNodeRef, PySourceType, Stmt};
use ruff_python_parser::{Mode, lexer, parse_unchecked_source};
use ruff_text_size::{Ranged, TextSize};
use serde::{Deserialize, Serialize};

use crate::source::{decode, normalise};

const MAX_BYTES: usize = 64 << 20;
/// Levels in the syntax tree.
const MAX_DEPTH: usize = 10_000;
/// Operators and brackets on one path through an expression. It bounds the depth before there is a tree.
const MAX_CHAIN: usize = 1 << 16;

const BASE_STACK: usize = 256 << 10;
/// Stack for one level of the tree, to drop it and to visit it.
const DROP_FRAME: usize = 512;
const VISIT_FRAME: usize = 8 << 10;

/// Why a file has no syntax tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SyntaxError {
    pub line: u32,
    pub message: String,
}

impl SyntaxError {
    pub(crate) fn at(source: &[u8], offset: usize, message: impl Into<String>) -> Self {
        let breaks = memchr::memchr_iter(b'\n', &source[..offset.min(source.len())]).count();
        Self { line: breaks as u32 + 1, message: message.into() }
    }
}

/// Parses a Python file and hands its text and statements to `read`, which may recurse freely.
pub fn with_tree<T: Send>(bytes: &[u8], read: impl FnOnce(&str, &[Stmt]) -> T + Send) -> Result<T, SyntaxError> {
    if bytes.len() > MAX_BYTES {
        return Err(SyntaxError::at(bytes, 0, format!("the file is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let bytes = normalise(bytes);
    let source = &*decode(&bytes)?;
    let fail = |at: TextSize, message: String| Err(SyntaxError::at(source.as_bytes(), at.into(), message));
    if source.len() > MAX_CHAIN && has_long_chain(source) {
        return fail(0.into(), format!("an expression chains more than {MAX_CHAIN} operators and brackets"));
    }
    with_stack(source.len().min(MAX_CHAIN) * DROP_FRAME, || {
        let parsed = parse_unchecked_source(source, PySourceType::Python);
        if let Some(error) = parsed.errors().first() {
            return fail(error.location.start(), error.error.to_string());
        }
        let mut depth = Depth::default();
        depth.visit_body(parsed.suite());
        match depth.too_deep {
            Some(at) => fail(at, format!("the code is nested more than {MAX_DEPTH} levels deep")),
            None => Ok(with_stack(depth.most * VISIT_FRAME, || read(source, parsed.suite()))),
        }
    })
}

/// Runs `work` in place if that much stack is left, and on a new one if not. Untouched pages cost nothing.
fn with_stack<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(BASE_STACK + bytes, BASE_STACK + bytes, work)
}

#[derive(Default)]
struct Depth {
    now: usize,
    most: usize,
    too_deep: Option<TextSize>,
}

impl<'a> SourceOrderVisitor<'a> for Depth {
    fn enter_node(&mut self, node: AnyNodeRef<'a>) -> TraversalSignal {
        self.now += 1;
        self.most = self.most.max(self.now);
        if self.now <= MAX_DEPTH {
            return TraversalSignal::Traverse;
        }
        self.too_deep.get_or_insert(node.start());
        TraversalSignal::Skip
    }

    fn leave_node(&mut self, _: AnyNodeRef<'a>) {
        self.now -= 1;
    }
}

/// What is known of the chains between one pair of brackets.
#[derive(Default)]
struct Bracket {
    /// Operators in the present item, and the longest chain in a bracket inside it.
    operators: usize,
    inner: usize,
    /// The longest chain in any item so far.
    longest: usize,
    /// A comma between `lambda` and its colon ends no item.
    open_lambdas: usize,
}

fn has_long_chain(source: &str) -> bool {
    let mut tokens = lexer::lex(source, Mode::Module);
    let (mut outer, mut this) = (Vec::new(), Bracket::default());
    loop {
        match tokens.next_token() {
            TokenKind::EndOfFile if outer.is_empty() => return false,
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => outer.push(std::mem::take(&mut this)),
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace | TokenKind::EndOfFile => {
                let longest = this.longest;
                this = outer.pop().unwrap_or(this);
                this.inner = this.inner.max(longest);
                this.operators += 1;
            }
            TokenKind::Newline | TokenKind::Comma if this.open_lambdas == 0 => (this.operators, this.inner) = (0, 0),
            TokenKind::Lambda => this.open_lambdas += 1,
            kind if kind.is_operator() || kind.is_non_soft_keyword() => {
                this.open_lambdas = this.open_lambdas.saturating_sub(usize::from(kind == TokenKind::Colon));
                this.operators += 1;
            }
            _ => {}
        }
        this.longest = this.longest.max(this.operators + this.inner + this.open_lambdas);
        if this.longest + outer.len() > MAX_CHAIN {
            return true;
        }
    }
}
