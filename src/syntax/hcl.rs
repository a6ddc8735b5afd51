//! HCL, read for values and their bytes. It is never reprinted, since that does not round-trip.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::Body;
use hcl_edit::template::Element;

use crate::model::{Diagnostic, Location, RelPath, Result};

/// A block, or a whole file.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub line: u32,
    pub span: Range<usize>,
    pub attributes: Vec<(String, Expr)>,
    pub blocks: Vec<Block>,
}

/// An expression, and where it is written.
#[derive(Clone, Debug)]
pub struct Expr {
    pub value: Value,
    /// As written.
    pub source: String,
    pub span: Range<usize>,
    pub line: u32,
}

/// What an expression is, as far as that shows without evaluating it.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    /// A number, a boolean, `null` or a bare name.
    Word(String),
    List(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    Call(String, Vec<Expr>),
    /// A quoted string with interpolations, piece by piece.
    Template(Vec<Expr>),
    /// Anything that needs evaluating.
    Other,
}

impl Block {
    pub fn attribute(&self, name: &str) -> Option<&Expr> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.attribute(name)?.text()
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// What the block says, whatever its layout, comments and order of attributes.
    pub fn canonical(&self) -> String {
        let attributes: BTreeMap<_, _> = self
            .attributes
            .iter()
            .map(|(name, value)| (name, value.canonical()))
            .collect();
        format!(
            "{} {:?} {attributes:?} {:?}",
            self.kind,
            self.labels,
            self.blocks.iter().map(Self::canonical).collect::<Vec<_>>()
        )
    }

    pub fn label(&self) -> &str {
        self.labels.first().map_or("", String::as_str)
    }
}

impl Expr {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The expression on one line, the same however it is laid out.
    pub fn canonical(&self) -> String {
        let each = |items: &[Expr]| {
            items
                .iter()
                .map(Self::canonical)
                .collect::<Vec<_>>()
                .join(", ")
        };
        match &self.value {
            Value::Text(text) => format!("{text:?}"),
            Value::Word(word) => word
                .parse::<f64>()
                .map_or_else(|_| word.clone(), |number| number.to_string()),
            Value::List(items) => format!("[{}]", each(items)),
            Value::Object(entries) => {
                let sorted: BTreeSet<String> = entries
                    .iter()
                    .map(|(key, value)| format!("{key} = {}", value.canonical()))
                    .collect();
                format!("{{{}}}", sorted.into_iter().collect::<Vec<_>>().join(", "))
            }
            Value::Call(function, arguments) => format!("{function}({})", each(arguments)),
            Value::Template(_) => self.source.clone(),
            Value::Other => self.source.split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }

    pub fn entries(&self) -> &[(String, Expr)] {
        match &self.value {
            Value::Object(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Expr] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Expr> {
        self.entries()
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }
}

pub fn parse(path: &RelPath, text: &str) -> Result<Block> {
    let invalid = |line: usize, reason: &str| {
        let hint = if reason.contains("depth") {
            "move part of it into a local"
        } else {
            "check the quotes and brackets at and above this line"
        };
        Diagnostic::error(format!("invalid HCL: {reason}"))
            .at(Location::line(path, line as u32))
            .hint(hint)
    };

    let body = hcl_edit::parser::parse_body(text)
        .map_err(|error| invalid(error.location().line(), error.message()))?;
    let lowering = BodyReader {
        text,
        line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        open_quote: Cell::default(),
    };
    let file = lowering.body(
        &body,
        Block {
            line: 1,
            span: 0..text.len(),
            ..Block::default()
        },
    );
    match lowering.open_quote.get() {
        Some(line) => invalid(line as usize, "a quoted string does not end on its line").fail(),
        None => Ok(file),
    }
}

/// Turns the parser's tree into blocks and expressions.
struct BodyReader<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    /// The parser lets a string run over lines, as Terraform does not. A pin in one would take
    /// other code for its own.
    open_quote: Cell<Option<u32>>,
}

impl BodyReader<'_> {
    fn line(&self, at: usize) -> u32 {
        self.line_ends.partition_point(|end| *end < at) as u32 + 1
    }

    fn literal(&self, text: &str, span: &Range<usize>) -> Value {
        if self
            .text
            .get(span.clone())
            .is_some_and(|written| written.contains('\n'))
        {
            self.open_quote
                .set(self.open_quote.get().or(Some(self.line(span.start))));
        }
        Value::Text(text.to_owned())
    }

    fn body(&self, body: &Body, mut block: Block) -> Block {
        block.attributes = body
            .attributes()
            .map(|attribute| {
                (
                    attribute.key.as_str().to_owned(),
                    self.expr(&attribute.value),
                )
            })
            .collect();
        for inner in body.blocks() {
            let span = inner.span().unwrap_or_default();
            let labels = inner
                .labels
                .iter()
                .map(|label| label.as_str().to_owned())
                .collect();
            block.blocks.push(self.body(
                &inner.body,
                Block {
                    kind: inner.ident.as_str().to_owned(),
                    labels,
                    line: self.line(span.start),
                    span,
                    ..Block::default()
                },
            ));
        }
        block
    }

    fn expr(&self, expression: &Expression) -> Expr {
        let span = expression.span().unwrap_or_default();
        let source = self.text.get(span.clone()).unwrap_or_default().to_owned();
        let value = match expression {
            Expression::String(text) => self.literal(text, &span),
            Expression::Null(_)
            | Expression::Bool(_)
            | Expression::Number(_)
            | Expression::Variable(_) => Value::Word(source.trim().to_owned()),
            Expression::Array(items) => {
                Value::List(items.iter().map(|item| self.expr(item)).collect())
            }
            Expression::Object(object) => Value::Object(
                object
                    .iter()
                    .map(|(key, value)| (self.key(key), self.expr(value.expr())))
                    .collect(),
            ),
            Expression::FuncCall(call) => Value::Call(
                call.name.name.as_str().to_owned(),
                call.args
                    .iter()
                    .map(|argument| self.expr(argument))
                    .collect(),
            ),
            Expression::StringTemplate(template) => Value::Template(
                template
                    .iter()
                    .map(|element| self.element(element))
                    .collect(),
            ),
            Expression::Parenthesis(inner) => return self.expr(inner.inner()),
            _ => Value::Other,
        };
        Expr {
            value,
            source,
            line: self.line(span.start),
            span,
        }
    }

    fn element(&self, element: &Element) -> Expr {
        match element {
            Element::Interpolation(interpolation) => self.expr(&interpolation.expr),
            other => {
                let span = other.span().unwrap_or_default();
                let value = other
                    .as_literal()
                    .map_or(Value::Other, |text| self.literal(text, &span));
                Expr {
                    value,
                    source: self.text.get(span.clone()).unwrap_or_default().to_owned(),
                    line: self.line(span.start),
                    span,
                }
            }
        }
    }

    fn key(&self, key: &ObjectKey) -> String {
        match key {
            ObjectKey::Ident(name) => name.as_str().to_owned(),
            ObjectKey::Expression(expression) => expression
                .as_str()
                .map_or_else(|| self.expr(expression).source, str::to_owned),
        }
    }
}

/// One expression by itself.
pub fn expression(text: &str) -> Option<Expr> {
    parse(&RelPath::root(), &format!("x = {text}\n"))
        .ok()?
        .attributes
        .pop()
        .map(|(_, value)| value)
}
