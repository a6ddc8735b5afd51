//! A Terragrunt unit's source, with just enough evaluation to tell which module it is.

use super::call::{Call, Written};
use crate::model::{Files, RelPath, Result};
use crate::syntax::hcl::{self, Block, Expr, Value};

pub const UNIT_FILE: &str = "terragrunt.hcl";
const MAX_DEPTH: usize = 8;

struct TerragruntUnit<'a> {
    files: &'a dyn Files,
    dir: &'a RelPath,
    /// Each include by its label, with its file.
    includes: Vec<(String, RelPath, Block)>,
}

/// The unit's call, if it has a source, and the files that it includes. None for a folder that is
/// no unit.
pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Option<(Option<Call>, Vec<RelPath>)>> {
    let file = dir.join(UNIT_FILE);
    let Some(own) = parse(files, &file)? else {
        return Ok(None);
    };
    let unit = TerragruntUnit::new(files, dir, &own)?;
    let holders = std::iter::once((&file, &own)).chain(
        unit.includes
            .iter()
            .rev()
            .map(|(_, file, block)| (file, block)),
    );
    let source = holders.into_iter().find_map(|(file, block)| {
        Some((
            Written {
                file,
                expr: block
                    .blocks("terraform")
                    .find_map(|terraform| terraform.attribute("source"))?,
            },
            block,
        ))
    });
    let call = source.map(|(source, block)| {
        Call::new(
            files,
            dir,
            if dir.is_root() { "unit" } else { dir.name() },
            source,
            unit.evaluate(source.expr, block, 0).as_deref(),
            None,
        )
    });
    let mut call = call.transpose()?;
    let inputs: Vec<&Expr> = unit
        .includes
        .iter()
        .map(|(.., block)| block)
        .chain([&own])
        .filter_map(|block| block.attribute("inputs"))
        .collect();
    if let Some(call) = call.as_mut().filter(|_| {
        inputs
            .iter()
            .all(|inputs| matches!(inputs.value, Value::Object(_)))
    }) {
        call.pin.inputs = Some(
            inputs
                .iter()
                .flat_map(|inputs| inputs.entries())
                .map(|(name, _)| name.clone())
                .collect(),
        );
    }
    Ok(Some((
        call,
        unit.includes.into_iter().map(|(_, path, _)| path).collect(),
    )))
}

/// The folders that the unit or its includes name as dependencies.
pub fn dependencies(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let Some(own) = parse(files, &dir.join(UNIT_FILE))? else {
        return Ok(Vec::new());
    };
    let unit = TerragruntUnit::new(files, dir, &own)?;
    let mut found = Vec::new();
    for file in unit.includes.iter().map(|(.., block)| block).chain([&own]) {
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
        };
        for include in own.blocks("include") {
            let Some(path) = include
                .attribute("path")
                .and_then(|path| unit.evaluate(path, own, 0))
                .map(|path| dir.join(&path))
            else {
                continue;
            };
            let included =
                parse(files, &path)?.map(|block| (include.label().to_owned(), path, block));
            unit.includes.extend(included);
        }
        Ok(unit)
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
                    Some(relative(&self.includes.first()?.1.parent()))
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
                        self.files
                            .kind(&dir.join(&name))
                            .map(|_| relative(&dir.join(&name)))
                    })
                }
                _ => None,
            },
            _ => match expr.source.trim().split('.').collect::<Vec<_>>().as_slice() {
                ["local", name] => local(file, name),
                ["include", label, "locals", name] => local(
                    &self.includes.iter().find(|(own, ..)| own == label)?.2,
                    name,
                ),
                _ => None,
            },
        }
    }
}
