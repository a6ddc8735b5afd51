//! Terraform's type constraints, and which values each accepts.

use std::collections::BTreeMap;

use crate::syntax::hcl::{Expr, Form};

/// A variable's `type`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Any,
    Primitive(String),
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Attribute>),
}

/// One attribute of an object type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    kind: Type,
    /// Set for an optional attribute.
    default: Option<String>,
}

impl Type {
    pub fn parse(expr: &Expr) -> Self {
        let named = |name: &str, argument: Option<&Expr>| {
            let element = || Box::new(argument.map_or(Self::Any, Self::parse));
            match (name, argument) {
                ("string" | "number" | "bool", _) => Self::Primitive(name.to_owned()),
                ("list", _) => Self::List(element()),
                ("set", _) => Self::Set(element()),
                ("map", _) => Self::Map(element()),
                ("tuple", Some(items)) => {
                    Self::Tuple(items.items().iter().map(Self::parse).collect())
                }
                ("object", Some(fields)) => Self::Object(
                    fields
                        .entries()
                        .iter()
                        .map(|(name, field)| (name.clone(), Attribute::parse(field)))
                        .collect(),
                ),
                _ => Self::Any,
            }
        };
        match &expr.form {
            // JSON, and Terraform before 0.12, write a type as a string.
            Form::Text(text) => crate::syntax::hcl::expression(text)
                .filter(|inner| inner.text().is_none())
                .map_or(Self::Any, |inner| Self::parse(&inner)),
            Form::Word(name) => named(name, None),
            Form::Call(name, arguments) => named(name, arguments.first()),
            _ => Self::Any,
        }
    }

    /// Whether every value of `old` is still accepted, and still means the same.
    pub fn accepts(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Any, _) => true,
            (Self::Primitive(new), Self::Primitive(old)) => new == old || new == "string",
            (Self::List(new), Self::List(old) | Self::Set(old))
            | (Self::Set(new), Self::Set(old))
            | (Self::Map(new), Self::Map(old)) => new.accepts(old),
            (Self::List(new), Self::Tuple(old)) => old.iter().all(|old| new.accepts(old)),
            (Self::Map(new), Self::Object(old)) => old.values().all(|old| new.accepts(&old.kind)),
            (Self::Tuple(new), Self::Tuple(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| new.accepts(old))
            }
            (Self::Object(new), Self::Object(old)) => {
                let keeps = |(name, old): (&String, &Attribute)| {
                    new.get(name).is_some_and(|new| {
                        new.kind.accepts(&old.kind)
                            && (old.default.is_none() || new.default == old.default)
                    })
                };
                old.iter().all(keeps)
                    && new
                        .iter()
                        .all(|(name, new)| new.default.is_some() || old.contains_key(name))
            }
            _ => false,
        }
    }

    /// The broad kind of value, for comparing outputs.
    pub fn shape(&self) -> Option<&str> {
        match self {
            Self::Any => None,
            Self::Primitive(name) => Some(name),
            Self::List(_) | Self::Tuple(_) => Some("list"),
            Self::Set(_) => Some("set"),
            Self::Map(_) | Self::Object(_) => Some("map"),
        }
    }
}

impl Attribute {
    fn parse(expr: &Expr) -> Self {
        match &expr.form {
            Form::Call(name, arguments) if name == "optional" => Self {
                kind: arguments.first().map_or(Type::Any, Type::parse),
                default: Some(
                    arguments
                        .get(1)
                        .map_or_else(|| "null".to_owned(), Expr::canonical),
                ),
            },
            _ => Self {
                kind: Type::parse(expr),
                default: None,
            },
        }
    }
}
