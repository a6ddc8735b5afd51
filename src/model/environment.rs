//! The project's place on disk and the process's environment variables, held as plain values.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::RelPath;

/// A project's surroundings: its folder, its git repository and the environment variables.
#[derive(Clone)]
pub struct ProjectEnv {
    /// The project's root, absolute.
    pub root: PathBuf,
    /// The top of the git work tree, seen from the root.
    pub git_top: Option<RelPath>,
    pub variables: Environment,
}

impl ProjectEnv {
    /// The environment of a bare folder, with no repository and no variables.
    pub fn at(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            git_top: None,
            variables: Environment::default(),
        }
    }

    /// The name of the project's folder.
    pub fn name(&self) -> String {
        self.root
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// The project's root, seen from the top of the git work tree.
    pub fn prefix(&self) -> RelPath {
        self.git_top
            .as_ref()
            .map(|top| RelPath::between(&top.under(&self.root), &self.root))
            .unwrap_or_default()
    }

    pub fn absolute(&self, path: &RelPath) -> String {
        format!(
            "/{}",
            RelPath::new(&self.root.to_string_lossy())
                .join(path.as_str())
                .as_str()
        )
    }

    /// A path from a file or variable: absolute, or relative to `dir`.
    pub fn path(&self, dir: &RelPath, text: &str) -> RelPath {
        if Path::new(text).is_absolute() {
            RelPath::between(&self.root, Path::new(text))
        } else {
            self.tidy(&dir.join(text))
        }
    }

    /// Shortens a path that leaves the root and comes back into it.
    fn tidy(&self, path: &RelPath) -> RelPath {
        if path.is_outside() {
            RelPath::between(&self.root, &path.under(&self.root))
        } else {
            path.clone()
        }
    }
}

/// The environment variables, read once at the start.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// The value of a variable. None if it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// A path below the folder that a variable names.
    pub fn path_below(&self, name: &str, path: &str) -> Option<PathBuf> {
        Some(Path::new(self.get(name)?).join(path))
    }

    pub fn first_of(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}
