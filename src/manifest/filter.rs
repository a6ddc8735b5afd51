//! Which of a source's files are vendored. Atmos has two algorithms, one for each kind of manifest.

use serde::{Deserialize, Serialize};

use crate::model::{RelPath, Result};
use crate::syntax::glob::{Glob, any_match};

/// How includes and excludes act together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// As in `vendor.yaml`: an included path may name a folder, and can select files inside an
    /// excluded folder.
    #[default]
    Vendor,
    /// As in `component.yaml`: an included path names files, and an excluded folder is never
    /// entered.
    Component,
}

/// `included_paths` and `excluded_paths`, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub algorithm: Algorithm,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn compile(&self) -> Result<Matcher> {
        let clean = |pattern: &String| match RelPath::new(pattern) {
            cleaned if self.algorithm == Algorithm::Component && pattern.starts_with('/') => {
                format!("/{cleaned}")
            }
            cleaned if cleaned.is_root() => "**".to_owned(),
            cleaned => cleaned.to_string(),
        };
        let include = self.include.iter().map(|pattern| {
            Ok(IncludePattern {
                glob: Glob::new(&clean(pattern))?,
                takes_folders: !pattern.ends_with("/*"),
            })
        });
        let exclude = match self.algorithm {
            Algorithm::Vendor => Glob::all(&self.exclude)?,
            Algorithm::Component => Glob::all(self.exclude.iter().map(clean))?,
        };
        Ok(Matcher {
            algorithm: self.algorithm,
            include: include.collect::<Result<_>>()?,
            exclude,
        })
    }
}

pub struct Matcher {
    algorithm: Algorithm,
    include: Vec<IncludePattern>,
    exclude: Vec<Glob>,
}

/// One pattern of `included_paths`.
struct IncludePattern {
    glob: Glob,
    /// Whether the pattern selects everything in a folder that it matches.
    takes_folders: bool,
}

/// Which entries of a folder are selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// Every entry that is not excluded.
    All,
    /// Only the entries that `included_paths` matches.
    Included,
}

impl Matcher {
    pub fn at_root(&self) -> Take {
        if self.include.is_empty() {
            Take::All
        } else {
            Take::Included
        }
    }

    /// Whether the exclusion at `index` matches a file or folder.
    pub fn excludes(&self, index: usize, path: &str) -> bool {
        self.exclude
            .get(index)
            .is_some_and(|glob| glob.matches(path) || glob.matches(&format!("{path}/")))
    }

    pub fn takes_file(&self, path: &str, within: Take) -> bool {
        !any_match(&self.exclude, path)
            && (within == Take::All
                || self
                    .include
                    .iter()
                    .any(|include| include.glob.matches(path)))
    }

    /// Whether a walk from the root would take the file.
    pub fn reaches(&self, file: &RelPath) -> bool {
        let mut folders = file.ancestors().filter(|dir| !dir.is_root());
        let within = folders.try_fold(self.at_root(), |within, dir| {
            self.enter(dir.as_str(), within)
        });
        within.is_some_and(|within| self.takes_file(file.as_str(), within))
    }

    /// Which entries to select inside the folder at `path`. None if the whole folder is skipped.
    pub fn enter(&self, path: &str, within: Take) -> Option<Take> {
        let excluded = any_match(&self.exclude, path)
            || (self.algorithm == Algorithm::Vendor
                && any_match(&self.exclude, &format!("{path}/")));
        match self.algorithm {
            Algorithm::Component => (!excluded).then_some(within),
            Algorithm::Vendor if excluded => (!self.include.is_empty()).then_some(Take::Included),
            Algorithm::Vendor
                if self
                    .include
                    .iter()
                    .any(|include| include.takes_folders && include.glob.matches(path)) =>
            {
                Some(Take::All)
            }
            Algorithm::Vendor => Some(within),
        }
    }
}
