//! The values that HCL expressions evaluate to. A part that cannot be evaluated is kept as the text
//! of its expression.

use std::fmt;
use std::ops::Deref;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Expr;
use super::budget::STEP_BYTES;
use crate::model::{Digest, Site};

/// A value, of which any part may be unknown.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Number(i64),
    Text(Text),
    List(Arc<Collection<Vec<Value>>>),
    Map(Arc<Collection<IndexMap<String, Value>>>),
    /// The expression, with whatever is known of its parts filled in.
    Unknown(Arc<str>),
}

/// The items of a list or a map. Their [`Value::size`] is added up once, because many units may look one
/// item up in the same large collection.
#[derive(Debug)]
pub struct Collection<T> {
    items: T,
    size: usize,
}

impl<T> Deref for Collection<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.items
    }
}

/// A string, piece by piece.
#[derive(Clone, Debug, Default)]
pub struct Text(pub Vec<Piece>);

/// Part of a string, and where it comes from.
#[derive(Clone, Debug)]
pub struct Piece {
    pub text: String,
    pub origin: PieceOrigin,
}

/// Where a piece of a string comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum PieceOrigin {
    /// The piece is exactly these bytes of a file, and so can be edited.
    Literal(Site),
    Computed,
    /// The piece is a `${…}` expression that could not be evaluated.
    Unknown,
}

impl Text {
    pub fn computed(text: impl Into<String>) -> Self {
        Self(vec![Piece {
            text: text.into(),
            origin: PieceOrigin::Computed,
        }])
    }

    /// The text that `expr` spells, in quotes or as part of a template.
    pub fn written(text: &str, expr: &Expr) -> Self {
        Self::at(
            text,
            Site {
                file: expr.file.path.clone(),
                line: expr.line,
                span: Some(expr.span.clone()),
            },
            &expr.file.text,
        )
    }

    /// Builds a text from a site. The text counts as a literal if the site's bytes in `file` equal
    /// it, with or without quotes.
    pub fn at(text: &str, site: Site, file: &str) -> Self {
        let span = site.span.clone().unwrap_or_default();
        let quote = usize::from(span.len() == text.len() + 2);
        let inner = span.start + quote..span.end - quote;
        if file.get(inner.clone()) != Some(text) || site.file.is_root() {
            return Self::computed(text);
        }
        Self(vec![Piece {
            text: text.to_owned(),
            origin: PieceOrigin::Literal(Site {
                span: Some(inner),
                ..site
            }),
        }])
    }

    pub fn is_known(&self) -> bool {
        self.0
            .iter()
            .all(|piece| piece.origin != PieceOrigin::Unknown)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|piece| piece.text.len()).sum()
    }

    /// Returns a substring, in which each piece keeps its origin.
    pub fn part(&self, part: Range<usize>) -> Self {
        let mut pieces = Vec::new();
        let mut start = 0;
        for Piece { text, origin } in &self.0 {
            let own =
                part.start.saturating_sub(start)..part.end.saturating_sub(start).min(text.len());
            start += text.len();
            let Some(kept) = text.get(own.clone()).filter(|kept| !kept.is_empty()) else {
                continue;
            };
            let mut origin = origin.clone();
            if let PieceOrigin::Literal(Site {
                span: Some(span), ..
            }) = &mut origin
            {
                *span = span.start + own.start..span.start + own.end;
            }
            pieces.push(Piece {
                text: kept.to_owned(),
                origin,
            });
        }
        Self(pieces)
    }

    /// Returns the place where the string is written, if all of it is one literal.
    pub fn site(&self) -> Option<&Site> {
        match self.0.as_slice() {
            [
                Piece {
                    origin: PieceOrigin::Literal(site),
                    ..
                },
            ] => Some(site),
            _ => None,
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for piece in &self.0 {
            f.write_str(&piece.text)?;
        }
        Ok(())
    }
}

impl Value {
    pub fn unknown(expression: impl fmt::Display) -> Self {
        Self::Unknown(expression.to_string().into())
    }

    /// Builds an unknown value that the function `what` computes from other values. Those values
    /// may be secrets, so only their digest is kept.
    pub fn derived(what: &str, from: &[Self]) -> Self {
        if from.is_empty() {
            return Self::unknown(format_args!("{what}()"));
        }
        Self::unknown(format_args!(
            "{what}(…{})",
            Digest::of(joined(from)).short()
        ))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text::computed(text))
    }

    pub fn map(entries: impl IntoIterator<Item = (String, Self)>) -> Self {
        let items: IndexMap<String, Self> = entries.into_iter().collect();
        let size = total_size(items.values()).saturating_add(items.keys().map(String::len).sum());
        Self::Map(Arc::new(Collection { items, size }))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<Self> = items.into_iter().collect();
        let size = total_size(&items);
        Self::List(Arc::new(Collection { items, size }))
    }

    /// Converts the value to the text that it would have inside a template.
    pub fn to_text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            Self::Bool(_) | Self::Number(_) => Text::computed(self.to_string()),
            Self::List(_) | Self::Map(_) => {
                Self::derived("tostring", std::slice::from_ref(self)).to_text()
            }
            _ => Text(vec![Piece {
                text: format!("${{{self}}}"),
                origin: PieceOrigin::Unknown,
            }]),
        }
    }

    /// A string, or what converts to one, if all of it is known.
    pub fn known_text(&self) -> Option<String> {
        match self {
            Self::Text(text) => text.is_known().then(|| text.to_string()),
            Self::Bool(_) | Self::Number(_) => Some(self.to_string()),
            _ => None,
        }
    }

    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown(_) => false,
            Self::Text(text) => text.is_known(),
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(entries) => entries.values().all(Self::is_known),
            _ => true,
        }
    }

    pub fn is_true(&self) -> bool {
        self.known_text().is_some_and(|text| text == "true")
    }

    /// Looks up an attribute or an element. Returns `None` only if it certainly does not exist.
    pub fn get(&self, key: &str) -> Option<Self> {
        match self {
            Self::Map(entries) => entries.get(key).cloned(),
            Self::List(items) => items.get(key.parse::<usize>().ok()?).cloned(),
            Self::Unknown(expression) => Some(Self::unknown(format_args!("{expression}.{key}"))),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// Roughly how many bytes the value takes when it is written out in full.
    pub fn size(&self) -> usize {
        STEP_BYTES.saturating_add(match self {
            Self::Text(text) => text.len() + text.0.len() * size_of::<Piece>(),
            Self::Unknown(expression) => expression.len(),
            Self::List(items) => items.size,
            Self::Map(entries) => entries.size,
            Self::Null | Self::Bool(_) | Self::Number(_) => 0,
        })
    }
}

pub(super) fn total_size<'v>(values: impl IntoIterator<Item = &'v Value>) -> usize {
    values
        .into_iter()
        .map(Value::size)
        .fold(0, usize::saturating_add)
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Map(entries) => {
                f.write_str("{")?;
                for (key, value) in entries.iter() {
                    write!(f, "{key} = {value}, ")?;
                }
                f.write_str("}")
            }
            Self::Unknown(expression) => f.write_str(expression),
        }
    }
}

fn joined(values: &[Value]) -> String {
    values
        .iter()
        .map(Value::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// Whether Terraform leaves a string as it is. It composes `e` and a combining accent into `é`.
pub(super) fn is_normal(text: &str) -> bool {
    text.is_ascii() || icu_normalizer::ComposingNormalizerBorrowed::new_nfc().is_normalized(text)
}

/// The error of an expression that fails, such as on a missing key. `try` moves on to its next
/// argument after a failure, but not after an unknown value.
#[derive(Clone)]
pub struct Failure;

/// What an expression gives.
pub type Evaluated = Result<Value, Failure>;
