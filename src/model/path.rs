//! Paths relative to the project's root.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A normalised, slash-separated path. It starts with `..` when it lies outside the root.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "String", into = "String")]
#[schemars(inline, description = "A path from the project's root.")]
pub struct RelPath(Arc<str>);

impl RelPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(text: &str) -> Self {
        Self::root().join(text)
    }

    /// The relative path from the absolute folder `root` to the absolute `path`.
    pub fn between(root: &Path, path: &Path) -> Self {
        let flatten = |path: &Path| {
            let names = path
                .components()
                .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
            names.fold(Self::root(), |flat, name| {
                flat.join(&name.as_os_str().to_string_lossy())
            })
        };
        flatten(path).seen_from(&flatten(root))
    }

    /// Appends `tail`, resolving `.` and `..`. A leading slash counts for nothing.
    pub fn join(&self, tail: &str) -> Self {
        // Most tails need no resolving, and paths are joined by the million.
        if tail.split('/').all(|part| !matches!(part, "" | "." | "..")) {
            let separator = if self.is_root() { "" } else { "/" };
            return Self([self.as_str(), separator, tail].concat().into());
        }
        let mut parts: Vec<&str> = self.segments().collect();
        for part in tail.split('/') {
            match part {
                "" | "." => {}
                ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        Self(parts.join("/").into())
    }

    /// This path as one would write it in the folder `dir`.
    pub fn seen_from(&self, dir: &Self) -> Self {
        let shared = self
            .segments()
            .zip(dir.segments())
            .take_while(|(a, b)| a == b)
            .count();
        let up = dir.segments().skip(shared).map(|_| "..");
        Self(
            up.chain(self.segments().skip(shared))
                .collect::<Vec<_>>()
                .join("/")
                .into(),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|part| !part.is_empty())
    }

    pub fn name(&self) -> &str {
        self.segments().next_back().unwrap_or("")
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    /// The folders that hold this path, outermost first, without the root.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.0
            .match_indices('/')
            .map(|(end, _)| Self(self.0[..end].into()))
    }

    /// The folders that hold this path, outermost first, and then the path itself.
    pub fn with_ancestors(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.ancestors().chain([self.clone()])
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_outside(&self) -> bool {
        self.segments().next() == Some("..")
    }

    /// The rest of this path below `dir`, which is empty for `dir` itself.
    pub fn below(&self, dir: &Self) -> Option<&str> {
        let rest = match self.0.strip_prefix(dir.as_str())? {
            rest if dir.is_root() || rest.is_empty() => rest,
            rest => rest.strip_prefix('/')?,
        };
        (rest != ".." && !rest.starts_with("../")).then_some(rest)
    }

    pub fn is_within(&self, dir: &Self) -> bool {
        self.below(dir).is_some()
    }

    pub fn under(&self, root: &Path) -> PathBuf {
        root.join(self.as_str())
    }
}

impl From<String> for RelPath {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<RelPath> for String {
    fn from(path: RelPath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { "." } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_resolve_and_escapes_show() {
        assert_eq!(RelPath::new("/a/./b//../c/").as_str(), "a/c");
        assert!(RelPath::new("a/../../b").is_outside());
        assert!(!RelPath::new("..a").is_outside());
    }

    #[test]
    fn below_respects_segment_boundaries() {
        let dir = RelPath::new("a/b");
        assert_eq!(RelPath::new("a/b/c").below(&dir), Some("c"));
        assert_eq!(RelPath::new("a/bc").below(&dir), None);
        assert_eq!(RelPath::new("../x").below(&RelPath::root()), None);
    }

    #[test]
    fn between_climbs_out_of_the_root() {
        assert_eq!(
            RelPath::between(Path::new("/a/b"), Path::new("/a/c/d")).as_str(),
            "../c/d"
        );
    }
}
