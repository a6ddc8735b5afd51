//! A Terragrunt configuration: one file, the files that it includes, and the functions that Terragrunt
//! adds to HCL. A value that comes from the environment, a command or a cloud is unknown.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;

use super::{UNIT_FILE, unit_file};
use crate::model::{Cause, Diagnostic, Files, Location, ProjectEnv, RelPath, Result};
use crate::syntax::hcl::budget::Budget;
use crate::syntax::hcl::evaluate::constant_locals;
use crate::syntax::hcl::evaluate::{Locals, NoNames, Scope, evaluate, evaluate_block};
use crate::syntax::hcl::value::{Evaluated, Failure, Value};
use crate::syntax::hcl::{self, Block, Expr, functions};

/// How many files one unit may read.
const MAX_READS: usize = 500;

const AUTOINCLUDE_FILE: &str = "terragrunt.autoinclude.hcl";

/// The state that is shared while all the files of one Terragrunt unit are evaluated.
pub struct UnitReading<'a> {
    pub files: &'a dyn Files,
    pub env: &'a ProjectEnv,
    pub unit: &'a RelPath,
    pub reads: RefCell<BTreeSet<RelPath>>,
    /// Every path whose existence was checked, because creating that file could change the result.
    pub probes: RefCell<BTreeSet<RelPath>>,
    /// Why files that a function asked for could not be read.
    pub failures: RefCell<Vec<Diagnostic>>,
    /// The `values` that a stack file passes to the unit, if the unit is one of its templates.
    pub values: Option<Value>,
    /// Each folder that a stack generates, with the template that it is a copy of. The innermost comes last.
    pub copies: Vec<(RelPath, RelPath)>,
    pub budget: Budget,
    /// What `read_terragrunt_config` gave for each file, so that a file which many others read is evaluated once.
    configs: RefCell<HashMap<RelPath, ConfigState>>,
}

/// How far a file that `read_terragrunt_config` names has been evaluated.
#[derive(Clone)]
enum ConfigState {
    /// To meet the file again in this state means that files read each other in a circle.
    Evaluating,
    Missing,
    /// Some of its includes could not be read.
    Incomplete,
    Evaluated(Value),
}

impl<'a> UnitReading<'a> {
    pub fn new(files: &'a dyn Files, env: &'a ProjectEnv, unit: &'a RelPath) -> Self {
        Self {
            files,
            env,
            unit,
            reads: RefCell::default(),
            probes: RefCell::default(),
            failures: RefCell::default(),
            values: None,
            copies: Vec::new(),
            budget: Budget::default(),
            configs: RefCell::default(),
        }
    }

    /// Maps a path to the real file in the project. A path inside a generated folder maps to the
    /// folder's template.
    pub fn in_project(&self, path: &RelPath) -> RelPath {
        let copied = self
            .copies
            .iter()
            .rev()
            .find_map(|(copy, template)| Some(template.join(path.below(copy)?)));
        copied.unwrap_or_else(|| path.clone())
    }

    pub fn exists(&self, path: &RelPath) -> bool {
        let path = self.in_project(path);
        let exists = self.files.kind(&path).is_some();
        self.probes.borrow_mut().insert(path);
        exists
    }

    /// Reads a file and records the read. Returns `None` if there is no such file.
    pub fn text(&self, path: &RelPath) -> Result<Option<String>> {
        if self.note_read(path)? {
            self.files.text(&self.in_project(path))
        } else {
            Ok(None)
        }
    }

    /// Records that a file is read, and returns whether it exists. Fails if the unit reads too many
    /// files.
    fn note_read(&self, path: &RelPath) -> Result<bool> {
        if !self.exists(path) {
            return Ok(false);
        }
        let mut reads = self.reads.borrow_mut();
        reads.insert(self.in_project(path));
        if reads.len() > MAX_READS {
            return Diagnostic::error(format!(
                "the unit reads more than the limit of {MAX_READS} files"
            ))
            .at(self.unit)
            .hint("put the values that the unit needs into fewer files")
            .fail();
        }
        Ok(true)
    }

    /// Evaluates a file for `read_terragrunt_config`, unless this unit has done so already.
    fn config(&self, file: &RelPath) -> Result<ConfigState> {
        let known = self.configs.borrow().get(file).cloned();
        match known {
            Some(ConfigState::Evaluating) => {
                return Diagnostic::error(
                    "this file reads itself through `read_terragrunt_config`",
                )
                .at(&self.in_project(file))
                .hint("move the values that the files share into a file that reads none of them")
                .fail();
            }
            Some(known) => return Ok(known),
            None => self
                .configs
                .borrow_mut()
                .insert(file.clone(), ConfigState::Evaluating),
        };
        let state = UnitConfig::load(self, file).map(|config| match config {
            Some(config) if config.missing.is_empty() => {
                ConfigState::Evaluated(sections(&config.merged().collect::<Vec<_>>()))
            }
            Some(_) => ConfigState::Incomplete,
            None => ConfigState::Missing,
        });
        self.configs.borrow_mut().insert(
            file.clone(),
            state.clone().unwrap_or(ConfigState::Incomplete),
        );
        state
    }

    /// Saves an error to report later, in a place where the expression can only continue with an
    /// unknown value.
    pub fn noting<T>(&self, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.failures.borrow_mut().extend(error))
            .ok()
    }

    pub fn parse(&self, path: &RelPath) -> Result<Option<Arc<Block>>> {
        if self.note_read(path)? {
            hcl::read(self.files, &self.in_project(path))
        } else {
            Ok(None)
        }
    }
}

/// One file of a configuration.
pub struct Layer {
    pub file: RelPath,
    pub body: Arc<Block>,
    pub locals: Locals,
    pub label: String,
    is_merged: bool,
}

impl Layer {
    fn new(file: RelPath, body: Arc<Block>) -> Self {
        Self {
            file,
            body,
            locals: Locals::default(),
            label: String::new(),
            is_merged: true,
        }
    }
}

/// A file with its includes.
pub struct UnitConfig<'a> {
    pub reading: &'a UnitReading<'a>,
    pub own: Layer,
    pub includes: Vec<Layer>,
    /// The file that Terragrunt merges over a unit's own.
    pub autoinclude: Option<Layer>,
    /// The includes that could not be read, each with the reason.
    pub missing: Vec<Diagnostic>,
}

/// The scope in which the expressions of one Terragrunt file are evaluated.
#[derive(Clone, Copy)]
pub struct FileScope<'a> {
    pub config: &'a UnitConfig<'a>,
    pub layer: &'a Layer,
}

impl<'a> UnitConfig<'a> {
    /// Loads a Terragrunt file with its includes, or returns `None` if there is no such file.
    pub fn load(reading: &'a UnitReading<'a>, file: &RelPath) -> Result<Option<Self>> {
        let Some(body) = reading.parse(file)? else {
            return Ok(None);
        };
        let mut config = Self {
            reading,
            own: Layer::new(file.clone(), body),
            includes: Vec::new(),
            autoinclude: None,
            missing: Vec::new(),
        };
        let mut includes = Vec::new();
        let mut missing = Vec::new();
        let scope = FileScope {
            config: &config,
            layer: &config.own,
        };
        for include in config.own.body.blocks("include") {
            let place = Location::line(&reading.in_project(file), include.line);
            let written = include.attribute("path");
            let Some(path) = written.and_then(|path| evaluate(path, &scope).known_text()) else {
                let message = format!(
                    "cannot tell which file `{}` names, so the include was not seen",
                    written.map_or("", Expr::source)
                );
                missing.push(
                    Diagnostic::warning(message)
                        .at(place)
                        .hint(
                            "name a file that exists, with literal text, locals and path functions",
                        )
                        .caused_by(Cause::NotSeen),
                );
                continue;
            };
            let included = reading.env.path(&file.parent(), &path);
            match reading.parse(&included)? {
                Some(body) => includes.push(Layer {
                    label: include.label().to_owned(),
                    is_merged: scope
                        .attribute(include, "merge_strategy")
                        .and_then(|strategy| strategy.known_text())
                        .as_deref()
                        != Some("no_merge"),
                    ..Layer::new(included, body)
                }),
                None => missing.push(
                    Diagnostic::error(format!("the included file {included} does not exist"))
                        .at(place)
                        .hint("correct the path"),
                ),
            }
        }
        // The locals that were evaluated so far could not see the includes.
        config.own.locals = Locals::default();
        let beside = file.parent().join(AUTOINCLUDE_FILE);
        let autoinclude = if file.name() == UNIT_FILE {
            reading.parse(&beside)?
        } else {
            None
        };
        Ok(Some(Self {
            autoinclude: autoinclude.map(|body| Layer::new(beside, body)),
            includes,
            missing,
            ..config
        }))
    }

    pub fn dir(&self) -> RelPath {
        self.own.file.parent()
    }

    /// Returns a section from the file with the highest precedence that has it, without merging.
    pub fn strongest(&self, section: &str) -> Option<Value> {
        self.merged().find_map(|scope| scope.section(section))
    }

    /// Lists the files that are merged, from highest precedence to lowest.
    pub fn merged(&self) -> impl Iterator<Item = FileScope<'_>> {
        let included = self.includes.iter().rev().filter(|layer| layer.is_merged);
        self.autoinclude
            .iter()
            .chain([&self.own])
            .chain(included)
            .map(|layer| FileScope {
                config: self,
                layer,
            })
    }
}

impl<'a> FileScope<'a> {
    pub fn attribute(&self, block: &Block, name: &str) -> Option<Value> {
        Some(evaluate(block.attribute(name)?, self))
    }

    pub fn source(&self) -> Option<&'a Expr> {
        self.layer
            .body
            .blocks("terraform")
            .find_map(|terraform| terraform.attribute("source"))
    }

    /// Evaluates one section of the file, such as `inputs`. A section may be a block or an
    /// attribute.
    pub fn section(&self, name: &str) -> Option<Value> {
        let body = &self.layer.body;
        match name {
            "locals" => {
                let count: usize = body
                    .blocks(name)
                    .map(|locals| locals.attributes.len())
                    .sum();
                if let Some(all @ Value::Map(constants)) = self.constant_locals()
                    && constants.len() == count
                {
                    return Some(all.clone());
                }
                let names = body
                    .blocks(name)
                    .flat_map(|locals| &locals.attributes)
                    .map(|(name, _)| name);
                Some(Value::map(names.map(|name| {
                    (name.clone(), self.local(name).unwrap_or(Value::Null))
                })))
            }
            "generate" if body.attribute(name).is_none() => {
                Some(Value::map(body.blocks(name).map(|block| {
                    (block.label().to_owned(), evaluate_block(block, self))
                })))
            }
            _ => self
                .attribute(body, name)
                .or_else(|| Some(evaluate_block(body.blocks(name).next()?, self))),
        }
    }

    /// Returns the file's constant locals, which are cached. Returns `None` for a file in the
    /// unit's own folder, since no other unit is likely to read that file.
    fn constant_locals(&self) -> Option<&'a Value> {
        let is_shared = self.layer.file.parent() != *self.config.reading.unit;
        is_shared.then(|| constant_locals(&self.layer.body))?
    }

    pub fn local(&self, name: &str) -> Evaluated {
        if let Some(value) = self
            .constant_locals()
            .and_then(|constants| constants.get(name))
        {
            return Ok(value);
        }
        self.layer.locals.get(name, self, || {
            self.layer
                .body
                .blocks("locals")
                .find_map(|locals| locals.attribute(name))
        })
    }
}

/// What `read_terragrunt_config` and an exposed include give of a file.
const SECTIONS: [&str; 5] = ["locals", "inputs", "terraform", "remote_state", "generate"];

impl Scope for FileScope<'_> {
    fn budget(&self) -> Option<&Budget> {
        Some(&self.config.reading.budget)
    }

    fn decode_file(&self, path: &str) -> Option<Evaluated> {
        let reading = self.config.reading;
        let file = reading.env.path(&self.layer.file.parent(), path);
        // A plain `file` call reports whatever goes wrong here.
        reading.note_read(&file).ok()?.then_some(())?;
        functions::decode_file(reading.files, &reading.in_project(&file))
            .ok()?
            .map(Ok)
    }
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated> {
        match root {
            "local" => Some(self.local(name)),
            "include" if self.is_own() => self.exposed(name).map(Ok),
            "feature" => self.feature(name).map(Ok),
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
                        .map(|text| functions::file(&reading.in_project(&file), text))
                        .ok_or(Failure),
                );
            }

            ("mark_as_read", Some(_)) => return arguments.first().cloned().map(Ok),
            ("read_tfvars_file", Some(path)) => {
                let body = reading.noting(reading.parse(&reading.env.path(&dir, path)))?;
                return Some(
                    body.map(|body| evaluate_block(&body, &NoNames))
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

    /// A feature flag at its default, which the unit's own file may override.
    fn feature(&self, name: &str) -> Option<Value> {
        let value = self.config.merged().find_map(|scope| {
            let flag = scope
                .layer
                .body
                .blocks("feature")
                .find(|flag| flag.label() == name)?;
            scope.attribute(flag, "default")
        })?;
        Some(Value::map([("value".to_owned(), value)]))
    }

    fn top(&self) -> RelPath {
        self.config.reading.env.git_top.clone().unwrap_or_default()
    }

    fn way(&self, from: &RelPath, to: &RelPath) -> String {
        let whole = |path| RelPath::new(&self.config.reading.env.absolute(path));
        whole(to).seen_from(&whole(from)).to_string()
    }

    /// Returns the folder of the included file that a function such as `get_parent_terragrunt_dir`
    /// refers to. That is the calling file if it is an include, and otherwise the only include or
    /// the one that is named.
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

    /// Implements `find_in_parent_folders`. The search stops at the top of the repository.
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

    /// Evaluates `include.NAME`. If the include has no label, its sections are exposed directly
    /// under `include`.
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
        match reading.noting(reading.config(&file))? {
            ConfigState::Evaluated(sections) => Some(Ok(sections)),
            ConfigState::Missing => Some(default.cloned().ok_or(Failure)),
            ConfigState::Incomplete | ConfigState::Evaluating => None,
        }
    }
}

/// Builds the map that `read_terragrunt_config` returns. Locals belong to each file. If several
/// files define another section, the merged result is left unknown.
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
