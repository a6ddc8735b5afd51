//! The blocks of one folder of Terraform files.

use std::borrow::Cow;
use std::sync::Arc;

use super::BackendConfig;
use crate::model::{Diagnostic, Error, Files, RelPath, Result};
use crate::syntax::hcl::budget::Budget;
use crate::syntax::hcl::evaluate::{Locals, NoNames, Scope, evaluate, evaluate_block};
use crate::syntax::hcl::value::{Evaluated, Value};
use crate::syntax::hcl::{self, Block, Expr, types};

/// The file that Atmos writes a stack's backend to.
pub const GENERATED_BACKEND: &str = "backend.tf.json";

pub type ParsedFile = (RelPath, Arc<Block>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Terraform,
    OpenTofu,
}

impl Program {
    /// Recognises Terraform or OpenTofu from a command's name, such as `/usr/bin/tofu`.
    pub fn named(command: &str) -> Option<Self> {
        let name = command.rsplit('/').next().unwrap_or(command);
        if name.contains("tofu") {
            Some(Self::OpenTofu)
        } else {
            name.starts_with("terraform").then_some(Self::Terraform)
        }
    }

    pub fn registry(self) -> &'static str {
        match self {
            Self::Terraform => "registry.terraform.io",
            Self::OpenTofu => "registry.opentofu.org",
        }
    }
}

pub fn is_override(file: &RelPath) -> bool {
    let name = file.name().trim_end_matches(".json");
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem == "override" || stem.ends_with("_override")
}

pub fn is_terraform_file(path: &RelPath) -> bool {
    [".tf", ".tofu", ".tf.json", ".tofu.json"]
        .iter()
        .any(|extension| path.name().ends_with(extension))
        && !path.name().starts_with('.')
}

/// Each file of a folder, parsed, with override files last. OpenTofu reads `x.tofu` instead of
/// `x.tf`, and Terraform never does.
fn parse_all(
    files: &dyn Files,
    dir: &RelPath,
    program: Program,
    wanted: &dyn Fn(&RelPath) -> bool,
) -> Result<Vec<Result<ParsedFile>>> {
    let paths = files.walk(dir, &|_| false)?;
    let has_tofu_files = paths.iter().any(|path| path.name().contains(".tofu"));
    let has_tofu_twin = |path: &RelPath| {
        path.name()
            .rsplit_once(".tf")
            .is_some_and(|(stem, rest)| paths.contains(&dir.join(&format!("{stem}.tofu{rest}"))))
    };
    let mut read: Vec<&RelPath> = paths
        .iter()
        .filter(|path| is_terraform_file(path))
        .collect();
    read.retain(|path| match program {
        Program::Terraform => !path.name().trim_end_matches(".json").ends_with(".tofu"),
        Program::OpenTofu => !(has_tofu_files && has_tofu_twin(path)),
    });
    read.retain(|path| wanted(path));
    read.sort_by_key(|path| is_override(path));
    Ok(read
        .into_iter()
        .map(|path| Ok((path.clone(), hcl::read(files, path)?.unwrap_or_default())))
        .collect())
}

#[derive(Clone, Default)]
pub struct Module {
    pub dir: RelPath,
    pub files: Vec<ParsedFile>,
    /// The values of a root's variables. None for a child module, whose variables are set by its
    /// caller.
    pub given: Option<RootValues>,
}

/// The var files and the workspace of one run of a root.
#[derive(Clone, Default)]
pub struct RootValues {
    /// The var files, in which a later file overrides an earlier one.
    pub var_files: Vec<Arc<Block>>,
    pub workspace: Option<String>,
}

impl Module {
    /// Reads a folder as OpenTofu does, which includes `.tofu` files.
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        Self::read_as(files, dir, Program::OpenTofu)
    }

    pub fn read_as(files: &dyn Files, dir: &RelPath, program: Program) -> Result<Self> {
        Ok(Self {
            dir: dir.clone(),
            files: Error::collect(parse_all(files, dir, program, &|_| true)?)?,
            given: None,
        })
    }

    /// Reads the files of a folder that parse, and skips the others. This suits checks that
    /// Terraform itself will repeat.
    pub fn read_leniently(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        Ok(Self::read_some(files, dir, Program::OpenTofu, &|_| true)?.0)
    }

    /// The `wanted` files of a folder that parse, and the problems with the wanted files that do not.
    pub(super) fn read_some(
        files: &dyn Files,
        dir: &RelPath,
        program: Program,
        wanted: &dyn Fn(&RelPath) -> bool,
    ) -> Result<(Self, Vec<Diagnostic>)> {
        let mut module = Self {
            dir: dir.clone(),
            ..Self::default()
        };
        let mut problems = Vec::new();
        for parsed in parse_all(files, dir, program, wanted)? {
            match parsed {
                Ok(file) => module.files.push(file),
                Err(error) => problems.extend(error),
            }
        }
        Ok((module, problems))
    }

    /// The blocks of a kind, with what override files change merged in, attribute by attribute.
    pub fn merged<'a>(&'a self, kind: &'a str) -> Vec<Cow<'a, Block>> {
        let mut merged: Vec<Cow<'a, Block>> = Vec::new();
        for (file, block) in self.blocks(kind) {
            let original = if is_override(file) {
                merged.iter_mut().find(|known| known.labels == block.labels)
            } else {
                None
            };
            let Some(original) = original else {
                merged.push(Cow::Borrowed(block));
                continue;
            };
            let original = original.to_mut();
            original
                .attributes
                .retain(|(name, _)| block.attribute(name).is_none());
            original.attributes.extend(block.attributes.iter().cloned());
            original
                .blocks
                .retain(|inner| block.blocks(&inner.kind).next().is_none());
            original.blocks.extend(block.blocks.iter().cloned());
        }
        merged
    }

    /// One setting of a `variable` block, as the last override file has it.
    fn of_variable(&self, variable: &str, setting: &str) -> Option<&Expr> {
        let blocks = self.files.iter().flat_map(|(_, file)| &file.blocks);
        blocks
            .filter(|block| block.kind == "variable" && block.label() == variable)
            .filter_map(|block| block.attribute(setting))
            .next_back()
    }

    /// Adds a file, in place of any of the same name.
    pub fn put(&mut self, path: &RelPath, body: &Arc<Block>) {
        self.files
            .retain(|(earlier, _)| earlier.name() != path.name());
        self.files.push((path.clone(), body.clone()));
    }

    pub fn scope(&self) -> ModuleScope<'_> {
        ModuleScope {
            module: self,
            locals: Locals::default(),
            budget: Budget::default(),
        }
    }

    /// The `wanted` top-level blocks in a normalised form, so that two folders can be compared
    /// however their blocks are spread over files.
    pub fn outline(&self, wanted: &dyn Fn(&Block) -> bool) -> std::collections::BTreeSet<String> {
        self.files
            .iter()
            .flat_map(|(_, file)| &file.blocks)
            .filter(|block| wanted(block))
            .map(Block::canonical)
            .collect()
    }

    /// The top-level blocks of a kind, each with its file.
    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a RelPath, &'a Block)> {
        self.files
            .iter()
            .flat_map(move |(path, file)| file.blocks(kind).map(move |block| (path, block)))
    }

    /// The backend that the folder itself declares.
    pub fn backend(&self) -> Option<BackendConfig> {
        self.backend_in(&|_| true)
    }

    pub fn backend_in(&self, counts: &dyn Fn(&RelPath) -> bool) -> Option<BackendConfig> {
        let inner = self
            .blocks("terraform")
            .filter(|(file, _)| counts(file))
            .flat_map(|(file, terraform)| terraform.blocks.iter().map(move |block| (file, block)));
        let (_, block) = inner
            .filter(|(_, block)| matches!(block.kind.as_str(), "backend" | "cloud"))
            .max_by_key(|(file, _)| is_override(file))?;
        let kind = if block.kind == "cloud" {
            "cloud"
        } else {
            block.label()
        };
        Some(BackendConfig::new(
            Value::text(kind),
            evaluate_block(block, &self.scope()),
        ))
    }
}

/// What a module's expressions can refer to before it runs.
pub struct ModuleScope<'a> {
    module: &'a Module,
    locals: Locals,
    pub budget: Budget,
}

impl ModuleScope<'_> {
    /// A root's variable as its expressions see it, which is after conversion to its declared type.
    fn input(&self, name: &str) -> Option<Value> {
        let var_files = &self.module.given.as_ref()?.var_files;
        let declared = |setting| self.module.of_variable(name, setting);
        let is_nullable = declared("nullable").is_none_or(|flag| flag.source() != "false");
        let given = var_files.iter().rev().find_map(|file| file.attribute(name));
        let value = match given.map(|given| evaluate(given, &NoNames)) {
            Some(value) if is_nullable || !matches!(value, Value::Null) => value,
            _ => evaluate(declared("default")?, &NoNames),
        };
        Some(match declared("type") {
            Some(declared) => {
                types::convert(value, declared, |default| evaluate(default, &NoNames))
            }
            None => value,
        })
    }
}

impl Scope for ModuleScope<'_> {
    fn budget(&self) -> Option<&Budget> {
        Some(&self.budget)
    }
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated> {
        match (root, name) {
            ("local", _) => Some(self.locals.get(name, self, || {
                self.module
                    .blocks("locals")
                    .filter_map(|(_, locals)| locals.attribute(name))
                    .last()
            })),
            ("var", _) => self.input(name).map(Ok),
            ("terraform", "workspace") => Some(Ok(Value::text(
                self.module.given.as_ref()?.workspace.clone()?,
            ))),
            ("path", "module" | "root") => Some(Ok(Value::text("."))),
            _ => None,
        }
    }
}
