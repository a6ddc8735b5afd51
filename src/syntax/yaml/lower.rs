//! Converts a YAML syntax tree into values, resolving aliases and `<<` merges.

use std::collections::HashMap;
use std::sync::Arc;

use super::cst::{self, Cst, CstKind};
use super::node::Place;
use super::{Document, Map, Node, Value};
use crate::model::{Diagnostic, Location, RelPath, Result};
use crate::syntax::yaml::Extent;

impl Node {
    pub fn parse(path: &RelPath, text: &str) -> Result<Self> {
        Self::of(Document {
            path: path.clone(),
            text: text.to_owned(),
            template: None,
        })
    }

    pub fn of(document: Document) -> Result<Self> {
        let document = Arc::new(document);
        let Some(root) = cst::parse(&document.path, &document.text)? else {
            return Ok(Self::null());
        };
        let mut lowering = Lowering {
            document: &document,
            anchors: HashMap::new(),
            aliased: Extent::default(),
        };
        lowering.lower(&root)
    }
}

/// Makes nodes from one document, remembering its anchors.
struct Lowering<'d> {
    document: &'d Arc<Document>,
    anchors: HashMap<usize, Node>,
    /// The total size of the aliases so far, which is limited.
    aliased: Extent,
}

impl Lowering<'_> {
    fn invalid<T>(&self, at: &Cst<'_>, reason: String, hint: &str) -> Result<T> {
        Diagnostic::error(format!("invalid YAML: {reason}"))
            .at(Location::line(&self.document.path, at.line))
            .hint(hint)
            .fail()
    }

    fn lower(&mut self, cst: &Cst<'_>) -> Result<Node> {
        let value = match &cst.shape {
            CstKind::Alias { anchor } => return self.alias(cst, *anchor),
            CstKind::Scalar { text, plain: true }
                if cst.tag.as_ref().is_none_or(|tag| tag == "!!null")
                    && matches!(&**text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                Value::Null
            }
            CstKind::Scalar { text, plain } => Value::Scalar {
                text: (&**text).into(),
                plain: *plain && cst.tag.as_deref() != Some("!!str"),
            },
            CstKind::List(items) => Value::List(
                items
                    .iter()
                    .map(|item| self.lower(item))
                    .collect::<Result<_>>()?,
            ),
            CstKind::Map { entries, .. } => Value::Map(self.map(entries)?),
        };
        let place = Place {
            document: self.document.clone(),
            span: cst.span.clone(),
            line: cst.line,
            computed: false,
        };
        let tag = cst
            .tag
            .as_deref()
            .filter(|tag| !tag.starts_with("!!"))
            .map(Into::into);
        let node = Node::new(value, tag, Some(place));
        self.limit(cst, node.extent())?;
        if cst.anchor != 0 {
            self.anchors.insert(cst.anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, cst: &Cst<'_>, anchor: usize) -> Result<Node> {
        let Some(node) = self.anchors.get(&anchor) else {
            return self.invalid(
                cst,
                "an alias refers to the value that holds it".into(),
                "point it at an earlier value",
            );
        };
        self.aliased = self.aliased.beside(node.extent());
        self.limit(cst, self.aliased).map(|()| node.clone())
    }

    fn limit(&self, cst: &Cst<'_>, extent: Extent) -> Result<()> {
        extent.excess().map_or(Ok(()), |limit| {
            self.invalid(
                cst,
                format!("values and aliases expand to more than {limit}"),
                "nest fewer aliases in one another",
            )
        })
    }

    fn map(&mut self, entries: &[(Cst<'_>, Cst<'_>)]) -> Result<Map> {
        let mut map = Map::with_capacity_and_hasher(entries.len(), Default::default());
        let mut merged = Vec::new();
        for (key, value) in entries {
            let name: Arc<str> = match (&key.shape, key.anchor) {
                (CstKind::Scalar { text, .. }, 0) => (&**text).into(),
                _ => match self.lower(key)?.as_str() {
                    Some(text) => text.into(),
                    None => {
                        return self.invalid(
                            key,
                            "a key is not text".into(),
                            "put a value that starts with `{{` in quotes",
                        );
                    }
                },
            };
            let value = self.lower(value)?;
            if &*name == "<<" {
                let sources = if value.as_map().is_some() {
                    std::slice::from_ref(&value)
                } else {
                    value.items()
                };
                if sources.is_empty() || sources.iter().any(|source| source.as_map().is_none()) {
                    return self.invalid(
                        key,
                        "`<<` merges only maps".into(),
                        "point it at a map or a list of maps",
                    );
                }
                merged.extend_from_slice(sources);
            } else if map.insert(name.clone(), value).is_some() {
                return self.invalid(
                    key,
                    format!("key `{name}` is given twice"),
                    "keep one of them",
                );
            }
        }
        for (name, value) in merged.iter().flat_map(Node::entries) {
            map.entry(name.clone()).or_insert_with(|| value.clone());
        }
        Ok(map)
    }
}
