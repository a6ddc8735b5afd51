//! A Terragrunt unit's source, with just enough evaluation to tell which module it is.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::call::{Call, Written};
use crate::model::{Cause, Diagnostic, Files, Location, RelPath, Result};
use crate::stacks::plan::Wrapper;
use crate::syntax::hcl::{self, Block, Expr, Value};

pub const UNIT_FILE: &str = "terragrunt.hcl";
/// The type of a unit's instance.
pub const KIND: &str = "terragrunt";
pub static WRAPPER: Wrapper = Wrapper {
    program: "terragrunt",
    terraform_variable: "TG_TF_PATH",
    variables: &[
        ("TG_NON_INTERACTIVE", "true"),
        ("TG_TF_FORWARD_STDOUT", "true"),
    ],
};

const MAX_DEPTH: usize = 8;

/// A unit with the files that it includes.
struct TerragruntUnit<'a> {
    files: &'a dyn Files,
    dir: &'a RelPath,
    includes: Vec<Include>,
    /// The includes that are not among those, each with why.
    missing: Vec<Diagnostic>,
    /// Each path that was looked for.
    probes: RefCell<BTreeSet<RelPath>>,
}

/// An `include` block, with the file that it names.
struct Include {
    label: String,
    file: RelPath,
    body: Block,
}

/// What a unit calls, and the files that it includes.
#[derive(Default)]
pub struct UnitSource {
    pub call: Option<Call>,
    pub includes: Includes,
}

/// What became of a unit's `include` blocks.
#[derive(Default)]
pub struct Includes {
    pub files: Vec<RelPath>,
    pub missing: Vec<Diagnostic>,
    /// Each path that was looked for.
    pub probes: BTreeSet<RelPath>,
}

/// None for a folder that is no unit.
pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Option<UnitSource>> {
    let file = dir.join(UNIT_FILE);
    let Some(own) = parse(files, &file)? else {
        return Ok(None);
    };
    let unit = TerragruntUnit::new(files, dir, &own)?;
    let strongest_first = std::iter::once((&file, &own)).chain(
        unit.includes
            .iter()
            .rev()
            .map(|include| (&include.file, &include.body)),
    );
    let mut call = None;
    for (file, body) in strongest_first {
        let Some(expr) = body
            .blocks("terraform")
            .find_map(|terraform| terraform.attribute("source"))
        else {
            continue;
        };
        let name = if dir.is_root() { "unit" } else { dir.name() };
        let evaluated = unit.evaluate(expr, body, 0);
        let found = Call::new(
            files,
            dir,
            name,
            Written { file, expr },
            evaluated.as_deref(),
            None,
        )?;
        call = Some(Call {
            inputs: unit.inputs(&own),
            enabled: !unit.bodies(&own).any(is_skipped),
            ..found
        });
        break;
    }
    let includes = Includes {
        files: unit
            .includes
            .into_iter()
            .map(|include| include.file)
            .collect(),
        missing: unit.missing,
        probes: unit.probes.into_inner(),
    };
    Ok(Some(UnitSource { call, includes }))
}

/// The state that a unit with no backend keeps in Terragrunt's cache.
pub fn cached_state(files: &dyn Files, unit: &RelPath) -> Option<RelPath> {
    let cached = files
        .walk(&unit.join(".terragrunt-cache"), &|dir| {
            !dir.name().starts_with('.')
        })
        .ok()?;
    cached
        .into_iter()
        .find(|file| file.name() == "terraform.tfstate")
}

/// The folders that the unit or its includes name as dependencies.
pub fn dependencies(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let Some(own) = parse(files, &dir.join(UNIT_FILE))? else {
        return Ok(Vec::new());
    };
    let unit = TerragruntUnit::new(files, dir, &own)?;
    let mut found = Vec::new();
    for file in unit.bodies(&own) {
        let single = file
            .blocks("dependency")
            .filter_map(|block| block.attribute("config_path"));
        let listed = file
            .blocks("dependencies")
            .filter_map(|block| block.attribute("paths"))
            .flat_map(Expr::items);
        found.extend(
            single
                .chain(listed)
                .filter_map(|path| Some(dir.join(&unit.evaluate(path, file, 0)?))),
        );
    }
    Ok(found)
}

/// Whether a file keeps its unit from being applied.
fn is_skipped(body: &Block) -> bool {
    let is_true = |block: &Block, name| {
        block
            .attribute(name)
            .is_some_and(|flag| flag.canonical() == "true")
    };
    let excludes_apply = |exclude: &Block| {
        is_true(exclude, "if")
            && exclude
                .attribute("actions")
                .map_or(&[][..], Expr::items)
                .iter()
                .any(|action| matches!(action.text(), Some("apply" | "all" | "all_except_output")))
    };
    is_true(body, "skip") || body.blocks("exclude").any(excludes_apply)
}

fn parse(files: &dyn Files, path: &RelPath) -> Result<Option<Block>> {
    files
        .text(path)?
        .map(|text| hcl::parse(path, &text))
        .transpose()
}

impl<'a> TerragruntUnit<'a> {
    fn new(files: &'a dyn Files, dir: &'a RelPath, own: &Block) -> Result<Self> {
        let mut unit = Self {
            files,
            dir,
            includes: Vec::new(),
            missing: Vec::new(),
            probes: RefCell::default(),
        };
        for include in own.blocks("include") {
            let place = Location::line(&dir.join(UNIT_FILE), include.line);
            let written = include.attribute("path");
            let Some(path) = written.and_then(|path| unit.evaluate(path, own, 0)) else {
                let message = format!(
                    "cannot tell which file `{}` names, so the include was not seen",
                    written.map_or("", |path| path.source.trim())
                );
                unit.missing.push(
                    Diagnostic::warning(message)
                        .at(place)
                        .hint(
                            "name a file that exists, with literal text, locals and path functions",
                        )
                        .caused_by(Cause::NotSeen),
                );
                continue;
            };
            let file = dir.join(&path);
            unit.probes.get_mut().insert(file.clone());
            match parse(files, &file)? {
                Some(body) => unit.includes.push(Include {
                    label: include.label().to_owned(),
                    file,
                    body,
                }),
                None => unit.missing.push(
                    Diagnostic::error(format!("the included file {file} does not exist"))
                        .at(place)
                        .hint("correct the path"),
                ),
            }
        }
        Ok(unit)
    }

    /// The included files and then the unit's own.
    fn bodies<'b>(&'b self, own: &'b Block) -> impl Iterator<Item = &'b Block> {
        self.includes
            .iter()
            .map(|include| &include.body)
            .chain([own])
    }

    /// The names of its inputs, unless some are computed.
    fn inputs(&self, own: &Block) -> Option<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for inputs in self.bodies(own).filter_map(|body| body.attribute("inputs")) {
            let Value::Object(entries) = &inputs.value else {
                return None;
            };
            names.extend(entries.iter().map(|(name, _)| name.clone()));
        }
        Some(names)
    }

    /// Text, where the expression is literals, locals and path functions. Paths are relative to the
    /// unit.
    fn evaluate(&self, expr: &Expr, file: &Block, depth: usize) -> Option<String> {
        let next = |expr: &Expr, file: &Block| self.evaluate(expr, file, depth + 1);
        let local = |file: &Block, name: &str| {
            next(
                file.blocks("locals")
                    .find_map(|locals| locals.attribute(name))?,
                file,
            )
        };
        let relative = |path: &RelPath| format!("./{}", path.seen_from(self.dir).as_str());
        match &expr.value {
            _ if depth > MAX_DEPTH => None,
            Value::Text(text) => Some(text.clone()),
            Value::Template(parts) => parts.iter().map(|part| next(part, file)).collect(),
            Value::Call(function, arguments) => match (function.as_str(), arguments.first()) {
                ("get_terragrunt_dir" | "get_original_terragrunt_dir", None) => Some(".".into()),
                ("get_repo_root" | "get_path_to_repo_root", None) => {
                    Some(relative(&RelPath::root()))
                }
                ("get_parent_terragrunt_dir", _) => {
                    Some(relative(&self.includes.first()?.file.parent()))
                }
                ("dirname", Some(path)) => {
                    Some(relative(&self.dir.join(&next(path, file)?).parent()))
                }
                ("find_in_parent_folders", name) => {
                    let name = name.map_or(Some(UNIT_FILE.to_owned()), |name| next(name, file))?;
                    let mut above = self
                        .dir
                        .ancestors()
                        .rev()
                        .chain((!self.dir.is_root()).then(RelPath::root));
                    above.find_map(|dir| {
                        let path = dir.join(&name);
                        self.probes.borrow_mut().insert(path.clone());
                        self.files.kind(&path).map(|_| relative(&path))
                    })
                }
                _ => None,
            },
            _ => match expr.source.trim().split('.').collect::<Vec<_>>().as_slice() {
                ["local", name] => local(file, name),
                ["include", label, "locals", name] => local(
                    &self
                        .includes
                        .iter()
                        .find(|include| include.label == *label)?
                        .body,
                    name,
                ),
                _ => None,
            },
        }
    }
}
