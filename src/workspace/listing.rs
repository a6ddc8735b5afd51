//! The entries of one git tree. History reads many of these, so each takes only two allocations.

use std::ops::Range;

use git2::Oid;

use crate::model::encoding::printable;

const ID_BYTES: usize = 20;

/// An entry of a git tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    /// A folder, or a submodule that is here.
    Tree(Oid),
    Blob(Oid),
    Link(Oid),
    /// A submodule whose commit is not here.
    Missing,
}

/// A tree's entries, sorted by name.
#[derive(Default)]
pub(super) struct Listing {
    names: String,
    entries: Vec<Entry>,
}

/// One object, and where its name is in the listing's text.
struct Entry {
    name: Range<usize>,
    object: Object,
}

/// A name under which two trees have different things.
pub(super) struct Unlike<'a> {
    pub name: &'a str,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Listing {
    /// Reads git's own format: for each entry a mode, a space, a name, a zero and an id. Unlike
    /// libgit2, and like git, it takes a tree that has a name twice.
    pub fn parse(mut bytes: &[u8], submodule: &dyn Fn(Oid) -> Object) -> Option<Self> {
        let mut names = String::with_capacity(bytes.len());
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let space = bytes.iter().position(|byte| *byte == b' ')?;
            let zero = bytes.iter().position(|byte| *byte == 0)?;
            let (id, rest) = bytes[zero + 1..].split_at_checked(ID_BYTES)?;
            let id = Oid::from_bytes(id).ok()?;
            let object = match &bytes[..space] {
                b"40000" | b"040000" => Object::Tree(id),
                b"120000" => Object::Link(id),
                b"160000" => submodule(id),
                _ => Object::Blob(id),
            };
            let start = names.len();
            names.push_str(&printable(bytes.get(space + 1..zero)?));
            entries.push(Entry {
                name: start..names.len(),
                object,
            });
            bytes = rest;
        }
        entries.sort_by_key(|entry| &names[entry.name.clone()]);
        entries.dedup_by_key(|entry| &names[entry.name.clone()]);
        Some(Self { names, entries })
    }

    fn name(&self, entry: &Entry) -> &str {
        &self.names[entry.name.clone()]
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, name: &str) -> Option<Object> {
        let found = self
            .entries
            .binary_search_by_key(&name, |entry| self.name(entry));
        Some(self.entries[found.ok()?].object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Object)> {
        self.entries
            .iter()
            .map(|entry| (self.name(entry), entry.object))
    }

    pub fn unlike<'a>(&'a self, newer: &'a Self) -> Vec<Unlike<'a>> {
        let mut olds = self.iter().peekable();
        let mut news = newer.iter().peekable();
        let mut found = Vec::new();
        loop {
            let name = match (olds.peek(), news.peek()) {
                (Some((old, _)), Some((new, _))) if old > new => *new,
                (Some((name, _)), _) | (None, Some((name, _))) => *name,
                (None, None) => return found,
            };
            let old = olds
                .next_if(|(own, _)| *own == name)
                .map(|(_, object)| object);
            let new = news
                .next_if(|(own, _)| *own == name)
                .map(|(_, object)| object);
            if old != new {
                found.push(Unlike { name, old, new });
            }
        }
    }
}
