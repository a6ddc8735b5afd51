//! The names and functions that Terragrunt adds to HCL. What it takes from the environment, a
//! command or a cloud is unknown.

use super::{FileScope, Layer, UnitConfig};
use crate::model::RelPath;
use crate::stacks::terraform::terragrunt::{UNIT_FILE, unit_file};
use crate::syntax::hcl::data;
use crate::syntax::hcl::evaluate::{NoNames, Scope, evaluate_block};
use crate::syntax::hcl::value::{Evaluated, Failure, Value};

/// What `read_terragrunt_config` and an exposed include give of a file.
const SECTIONS: [&str; 5] = ["locals", "inputs", "terraform", "remote_state", "generate"];

impl Scope for FileScope<'_> {
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated> {
        match root {
            "local" => Some(self.local(name)),
            "include" if self.is_own() => self.exposed(name).map(Ok),
            "values" => {
                let reading = self.config.reading;
                if let Some(values) = &reading.values {
                    return Some(values.get(name).ok_or(Failure));
                }
                let values = reading
                    .noting(reading.parse(&self.config.dir().join("terragrunt.values.hcl")))??;
                Some(evaluate_block(&values, &NoNames).get(name).ok_or(Failure))
            }
            _ => None,
        }
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Option<Evaluated> {
        let reading = self.config.reading;
        let dir = self.config.dir();
        let first = match arguments.first() {
            Some(value) => Some(value.known_text()?),
            None => None,
        };
        let beside = |path: &str| reading.env.path(&self.layer.file.parent(), path);
        let text = match (function, first.as_deref()) {
            ("get_terragrunt_dir", None) => reading.env.absolute(&dir),
            ("get_original_terragrunt_dir", None) => reading.env.absolute(reading.unit),
            ("get_repo_root", None) => reading.env.absolute(&self.top()),
            ("get_path_to_repo_root", None) => self.way(&dir, &self.top()),
            ("get_path_from_repo_root", None) => self.way(&self.top(), &dir),
            ("get_parent_terragrunt_dir", label) => reading.env.absolute(&self.parent_dir(label)?),
            ("path_relative_to_include", label) => self.way(&self.parent_dir(label)?, &dir),
            ("path_relative_from_include", label) => self.way(&dir, &self.parent_dir(label)?),
            ("abspath", Some(path)) if path.starts_with('/') => reading.env.absolute(&beside(path)),
            ("find_in_parent_folders", name) => {
                return Some(
                    self.find_above(name)
                        .or(arguments.get(1).cloned())
                        .ok_or(Failure),
                );
            }
            ("fileexists", Some(path)) => {
                return Some(Ok(Value::Bool(reading.exists(&beside(path)))));
            }
            ("file", Some(path)) => {
                let file = beside(path);
                return Some(
                    reading
                        .noting(reading.text(&file))?
                        .map(|text| data::file(&file, text))
                        .ok_or(Failure),
                );
            }

            ("read_terragrunt_config", Some(path)) => {
                return self.read_config(path, arguments.get(1));
            }
            _ => return None,
        };
        Some(Ok(Value::text(text)))
    }
}

impl FileScope<'_> {
    fn is_own(&self) -> bool {
        std::ptr::eq(self.layer, &self.config.own)
    }

    fn top(&self) -> RelPath {
        self.config.reading.env.git_top.clone().unwrap_or_default()
    }

    fn way(&self, from: &RelPath, to: &RelPath) -> String {
        let whole = |path| RelPath::new(&self.config.reading.env.absolute(path));
        whole(to).seen_from(&whole(from)).to_string()
    }

    /// The folder of the include that a path function means: the file that calls it, else the only
    /// or the named one.
    fn parent_dir(&self, label: Option<&str>) -> Option<RelPath> {
        let layer = match self.config.includes.as_slice() {
            _ if !self.is_own() => self.layer,
            _ if !self.config.missing.is_empty() => return None,
            [] => self.layer,
            [only] => only,
            several => several
                .iter()
                .find(|include| Some(include.label.as_str()) == label)?,
        };
        Some(layer.file.parent())
    }

    /// Looks no further up than the top of the repository.
    fn find_above(&self, name: Option<&str>) -> Option<Value> {
        let reading = self.config.reading;
        let top = self.top();
        let mut dir = self.config.dir();
        while dir != top && reading.env.absolute(&dir) != "/" {
            dir = dir.parent();
            let path = dir.join(name.unwrap_or(UNIT_FILE));
            if reading.exists(&path) {
                return Some(Value::text(reading.env.absolute(&path)));
            }
        }
        None
    }

    /// An include without a label is exposed without one.
    fn exposed(&self, name: &str) -> Option<Value> {
        let scope = |layer| FileScope {
            config: self.config,
            layer,
        };
        match self.config.includes.as_slice() {
            [only @ Layer { label, .. }] if label.is_empty() => scope(only).section(name),
            includes => {
                let layer = includes.iter().find(|include| include.label == name)?;
                Some(sections(&[scope(layer)]))
            }
        }
    }

    fn read_config(&self, path: &str, default: Option<&Value>) -> Option<Evaluated> {
        let reading = self.config.reading;
        let path = reading.env.path(&self.config.dir(), path);
        let file = unit_file(reading.files, &path).unwrap_or(path);
        Some(match reading.noting(UnitConfig::load(reading, &file))? {
            Some(config) if config.missing.is_empty() => {
                Ok(sections(&config.merged().collect::<Vec<_>>()))
            }
            Some(_) => return None,
            None => default.cloned().ok_or(Failure),
        })
    }
}

/// Locals are each file's own. Where several files have another section, how they merge is left
/// unknown.
fn sections(files: &[FileScope<'_>]) -> Value {
    Value::map(SECTIONS.iter().filter_map(|name| {
        let mut found = files.iter().filter_map(|file| file.section(name));
        let strongest = found.next()?;
        let is_settled = ["locals", "remote_state"].contains(name) || found.next().is_none();
        Some((
            (*name).to_owned(),
            if is_settled {
                strongest
            } else {
                Value::unknown(name)
            },
        ))
    }))
}
