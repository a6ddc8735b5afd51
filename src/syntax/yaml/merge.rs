//! Deep merging, done at once or only along the path that is asked for.

use super::{Node, Value};

/// What merging does with two lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ListStrategy {
    #[default]
    Replace,
    Append,
    Merge,
}

impl ListStrategy {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "replace" => Some(Self::Replace),
            "append" => Some(Self::Append),
            "merge" => Some(Self::Merge),
            _ => None,
        }
    }
}

/// `later` laid over `earlier`. Untouched parts are shared, not copied.
pub fn merge(earlier: &Node, later: &Node, lists: ListStrategy) -> Node {
    match (earlier.value(), later.value()) {
        (Value::Map(_), Value::Map(new)) if new.is_empty() => earlier.clone(),
        (Value::Map(old), Value::Map(new))
            if !(old.is_empty() || earlier.is(later) && lists == ListStrategy::Replace) =>
        {
            let mut map = old.clone();
            for (key, value) in new {
                map.entry(key.clone())
                    .and_modify(|held| *held = merge(held, value, lists))
                    .or_insert_with(|| value.clone());
            }
            later.with_value(Value::Map(map))
        }
        (Value::List(old), Value::List(new))
            if lists == ListStrategy::Append || later.tag() == Some("!append") =>
        {
            later.with_value(Value::List([old.as_slice(), new].concat()))
        }
        (Value::List(old), Value::List(new)) if lists == ListStrategy::Merge => {
            let paired = old
                .iter()
                .enumerate()
                .map(|(index, held)| match new.get(index) {
                    Some(value) if held.as_map().is_some() && value.as_map().is_some() => {
                        merge(held, value, lists)
                    }
                    _ => held.clone(),
                });
            later.with_value(Value::List(
                paired.chain(new.iter().skip(old.len()).cloned()).collect(),
            ))
        }
        _ => later.clone(),
    }
}

/// Values to be merged, weakest first. Most questions need one key, so the whole is seldom built.
#[derive(Clone)]
pub struct Layers<'a> {
    nodes: Vec<&'a Node>,
    lists: ListStrategy,
}

impl<'a> Layers<'a> {
    /// Null layers are absent sections, and count for nothing.
    pub fn new(nodes: impl IntoIterator<Item = &'a Node>, lists: ListStrategy) -> Self {
        Self {
            nodes: nodes.into_iter().filter(|node| !node.is_null()).collect(),
            lists,
        }
    }

    /// The merged value at `path`, if any layer has one.
    pub fn get(&self, path: &[&str]) -> Option<Node> {
        let mut found: Option<Node> = None;
        for layer in &self.nodes {
            let mut node = Some(*layer);
            for key in path {
                // Anything but a map replaces what lay below it. A tag may yield a map, so it
                // stands for every key.
                if let Some(other) = node.filter(|node| node.as_map().is_none()) {
                    found = other.tag().map(|_| other.clone());
                }
                node = node.and_then(|node| node.get(key));
            }
            if let Some(node) = node {
                found = Some(
                    found.map_or_else(|| node.clone(), |earlier| merge(&earlier, node, self.lists)),
                );
            }
        }
        found
    }
}
