//! YAML values that remember where they were written. Cloning one is cheap.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::{Diagnostic, Location, RelPath, Result, Site};

/// Entries in the order in which they are written.
pub type Map = IndexMap<Arc<str>, Node, foldhash::fast::RandomState>;

/// The text that nodes were read from.
pub struct Document {
    pub path: RelPath,
    pub text: String,
    /// The file's real content, if `text` was rendered from a template.
    pub template: Option<String>,
}

impl Document {
    /// Maps a range of the rendered text back to the file. That works only if the whole line
    /// appears unchanged in the template.
    fn in_file(&self, span: &Range<usize>, line: u32) -> (u32, Option<Range<usize>>) {
        let Some(template) = &self.template else {
            return (line, Some(span.clone()));
        };
        let line_start = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let wanted = self.text[line_start..].lines().next().unwrap_or("");
        let rendered = lines_like(wanted, &self.text);
        let written = lines_like(wanted, template);
        if rendered.len() == written.len()
            && span.end <= line_start + wanted.len()
            && let Some(index) = rendered
                .iter()
                .position(|patched| patched.start == line_start)
        {
            let LineSpan { start, number } = written[index];
            return (
                number,
                Some(start + span.start - line_start..start + span.end - line_start),
            );
        }
        (line.min(template.lines().count() as u32), None)
    }
}

/// Where a line of a text is.
struct LineSpan {
    start: usize,
    number: u32,
}

fn lines_like(wanted: &str, text: &str) -> Vec<LineSpan> {
    let mut found = Vec::new();
    let mut start = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if line.trim_end_matches(['\r', '\n']) == wanted {
            found.push(LineSpan { start, number });
        }
        start += line.len();
    }
    found
}

/// What a node holds.
#[derive(Clone)]
pub enum Value {
    Null,
    /// Text as spelled; only plain text can be a number or a boolean.
    Scalar {
        text: Arc<str>,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Map),
}

/// Where in a document a node is.
#[derive(Clone)]
pub(super) struct Place {
    pub document: Arc<Document>,
    pub span: Range<usize>,
    pub line: u32,
    pub computed: bool,
}

/// The data that all clones of a node share.
struct Inner {
    value: Value,
    tag: Option<Box<str>>,
    place: Option<Place>,
    extent: Extent,
    /// The value that a template copied this node from, if there is exactly one.
    made_from: Option<Node>,
}

/// A YAML value with its position in a file. Cloning is cheap, and an alias is the same node as its
/// anchor.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self::new(value, None, None)
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Value::Scalar {
            text: text.into(),
            plain: false,
        }
        .into()
    }
}

impl From<Map> for Node {
    fn from(map: Map) -> Self {
        Value::Map(map).into()
    }
}

/// Two nodes are equal if their values and tags are equal, wherever they are written.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.is(other)
            || self.tag() == other.tag()
                && match (self.value(), other.value()) {
                    (Value::Null, Value::Null) => true,
                    (Value::Scalar { text: a, .. }, Value::Scalar { text: b, .. }) => a == b,
                    (Value::List(a), Value::List(b)) => a == b,
                    (Value::Map(a), Value::Map(b)) => a == b,
                    _ => false,
                }
    }
}

impl Node {
    pub(super) fn new(value: Value, tag: Option<Box<str>>, place: Option<Place>) -> Self {
        let extent = match &value {
            Value::Null => Extent::of_text(""),
            Value::Scalar { text, .. } => Extent::of_text(text),
            Value::List(items) => Extent::around(items.iter().map(Self::extent)),
            Value::Map(map) => Extent::around(map.values().map(Self::extent)),
        };
        Self(Arc::new(Inner {
            value,
            tag,
            place,
            extent,
            made_from: None,
        }))
    }

    pub fn extent(&self) -> Extent {
        self.0.extent
    }

    pub fn null() -> Self {
        Value::Null.into()
    }

    pub fn empty_map() -> Self {
        Map::default().into()
    }

    /// Returns a node with a different value and no tag, at this node's position.
    pub fn with_value(&self, value: Value) -> Self {
        Self::new(value, None, self.0.place.clone())
    }

    /// Returns a node that was computed from this one. It keeps the position for messages, but
    /// cannot be edited there.
    pub fn computed(&self, value: Value, tag: Option<&str>) -> Self {
        let place = self.0.place.clone().map(|place| Place {
            computed: true,
            ..place
        });
        Self::new(value, tag.map(Into::into), place)
    }

    /// Returns the same value, with a note of the node that a template copied it from.
    pub fn made_from(&self, source: &Self) -> Self {
        let Inner {
            value,
            tag,
            place,
            extent,
            ..
        } = &*self.0;
        Self(Arc::new(Inner {
            value: value.clone(),
            tag: tag.clone(),
            place: place.clone(),
            extent: *extent,
            made_from: Some(source.clone()),
        }))
    }

    /// Follows the chain of templates back to the original node, or returns this node if there is
    /// no chain.
    pub fn origin(&self) -> &Self {
        self.0.made_from.as_ref().map_or(self, Self::origin)
    }

    /// A copy with `value` at `path`, making maps on the way.
    pub fn with(&self, path: &[&str], value: Node) -> Self {
        let Some((key, rest)) = path.split_first() else {
            return value;
        };
        if let (Value::List(items), Ok(index)) = (self.value(), key.parse::<usize>()) {
            let replaced = items.iter().enumerate().map(|(at, item)| {
                if at == index {
                    item.with(rest, value.clone())
                } else {
                    item.clone()
                }
            });
            return self.with_value(Value::List(replaced.collect()));
        }
        let mut map = self.as_map().cloned().unwrap_or_default();
        let child = map
            .get(*key)
            .cloned()
            .unwrap_or_else(Self::null)
            .with(rest, value);
        map.insert((*key).into(), child);
        self.with_value(Value::Map(map))
    }

    /// A copy with each child passed through `change`. Unchanged collections are shared.
    pub fn map_children(&self, mut change: impl FnMut(&Node) -> Result<Node>) -> Result<Self> {
        let changed: Vec<Node> = self.children().map(&mut change).collect::<Result<_>>()?;
        if changed
            .iter()
            .zip(self.children())
            .all(|(new, old)| new.is(old))
        {
            return Ok(self.clone());
        }
        let value = match self.value() {
            Value::Map(map) => Value::Map(map.keys().cloned().zip(changed).collect()),
            _ => Value::List(changed),
        };
        Ok(Self::new(value, self.0.tag.clone(), self.0.place.clone()))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn value(&self) -> &Value {
        &self.0.value
    }

    /// A custom tag, with its `!`.
    pub fn tag(&self) -> Option<&str> {
        self.0.tag.as_deref()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value(), Value::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.value() {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.value() {
            Value::Scalar { text, plain: true } if matches!(&**text, "true" | "True" | "TRUE") => {
                Some(true)
            }
            Value::Scalar { text, plain: true }
                if matches!(&**text, "false" | "False" | "FALSE") =>
            {
                Some(false)
            }
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match self.value() {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    /// The value under a key of a map, or at an index of a list.
    pub fn child(&self, key: &str) -> Option<&Node> {
        self.get(key)
            .or_else(|| self.items().get(key.parse::<usize>().ok()?))
    }

    /// The value at `path`, unless it is null.
    pub fn at(&self, path: &[&str]) -> Option<&Node> {
        path.iter()
            .try_fold(self, |node, key| node.get(key))
            .filter(|node| !node.is_null())
    }

    /// The text at `path`, unless it is empty.
    pub fn str_at(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Arc<str>, &Node)> {
        self.as_map().into_iter().flatten()
    }

    pub fn items(&self) -> &[Node] {
        match self.value() {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.items()
            .iter()
            .chain(self.entries().map(|(_, child)| child))
    }

    /// Whether this value or any within it passes `test`.
    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    pub fn site(&self) -> Option<Site> {
        let place = self.0.place.as_ref()?;
        let (line, span) = place.document.in_file(&place.span, place.line);
        let is_editable = !place.computed && self.tag().is_none();
        Some(Site {
            file: place.document.path.clone(),
            line,
            span: if is_editable { span } else { None },
        })
    }

    pub fn location(&self) -> Option<Location> {
        self.site().map(|site| site.location())
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).or_at(self.location())
    }

    /// The list under `key`, which may be absent.
    pub fn list(&self, key: &str) -> Result<&[Node]> {
        match self.at(&[key]) {
            Some(node) if !matches!(node.value(), Value::List(_)) => node
                .error(format!("`{key}` must be a list"))
                .hint("start each item with `- `")
                .fail(),
            found => Ok(found.map_or(&[], Node::items)),
        }
    }

    /// Returns the value as text, or an error that calls the value `what`.
    pub fn text(&self, what: &str) -> Result<&str> {
        self.as_str().ok_or_else(|| {
            self.error(format!("{what} must be text"))
                .hint("put the value in quotes, especially if it starts with `{{`")
                .into()
        })
    }

    pub fn texts(&self, key: &str) -> Result<Vec<String>> {
        self.list(key)?
            .iter()
            .map(|item| {
                item.text(&format!("each item of `{key}`"))
                    .map(str::to_owned)
            })
            .collect()
    }
}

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

/// Deep-merges `later` over `earlier`. Unchanged parts are shared, not copied.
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

/// A list of values to merge, from lowest precedence to highest. Most lookups need only one key, so
/// the whole merge is seldom built.
#[derive(Clone)]
pub struct Layers<'a> {
    nodes: Vec<&'a Node>,
    lists: ListStrategy,
}

impl<'a> Layers<'a> {
    /// Collects the layers. A null layer is an absent section, and is skipped.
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
                // A value that is not a map replaces the earlier layers. A tagged value may
                // evaluate to a map, so it counts as the answer for every key.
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

pub const MAX_NESTING: usize = 100;

/// The size that a value would have with all of its aliases expanded.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    values: u32,
    text_bytes: u32,
    depth: u32,
}

impl Extent {
    pub fn of_text(text: &str) -> Self {
        Self {
            values: 1,
            text_bytes: u32::try_from(text.len()).unwrap_or(u32::MAX),
            depth: 0,
        }
    }

    pub fn beside(self, other: Self) -> Self {
        Self {
            values: self.values.saturating_add(other.values),
            text_bytes: self.text_bytes.saturating_add(other.text_bytes),
            depth: self.depth.max(other.depth),
        }
    }

    pub fn around(children: impl Iterator<Item = Self>) -> Self {
        let all = children.fold(Self::of_text(""), Self::beside);
        Self {
            depth: all.depth + 1,
            ..all
        }
    }

    /// Describes the limit that this size exceeds, if any.
    pub fn excess(self) -> Option<String> {
        if self.values > MAX_VALUES {
            Some(format!("{MAX_VALUES} values"))
        } else if self.text_bytes > MAX_TEXT_BYTES {
            Some(format!("{} MiB of text", MAX_TEXT_BYTES >> 20))
        } else {
            (self.depth as usize > MAX_NESTING + 1).then(|| format!("{MAX_NESTING} levels"))
        }
    }
}

const MAX_VALUES: u32 = 2_000_000;

const MAX_TEXT_BYTES: u32 = 256 << 20;
