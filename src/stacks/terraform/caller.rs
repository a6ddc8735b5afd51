//! Reads a `module` block's arguments, or a Terragrunt unit's `inputs`, as a caller.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rayon::prelude::*;

use super::folder::Folder;
use super::roots::Roots;
use super::terragrunt;
use super::terragrunt::{FileScope, UnitConfig, UnitReading};
use crate::interface::{Module, MovedAddress, is_override};
use crate::model::generated::is_rollback_file;
use crate::model::{Location, RelPath};
use crate::stacks::caller::{Argument, Caller, CallerForm, Callers, Spelling};
use crate::stacks::caller_edits::merged_parts;
use crate::stacks::{Inputs, Instance};
use crate::syntax::hcl::evaluate::{Scope, evaluate};
use crate::syntax::hcl::value::Value;
use crate::syntax::hcl::{Block, Expr, Form};

/// The arguments of a `module` block that are Terraform's own.
const META_ARGUMENTS: [&str; 6] = [
    "source",
    "version",
    "count",
    "for_each",
    "providers",
    "depends_on",
];
/// A call with more copies than this gets no `moved` block for each.
const MAX_KEYS: i64 = 1000;

pub fn all(inputs: Inputs<'_>, instances: &[&Instance]) -> Callers {
    let Ok(roots) = Roots::new(inputs) else {
        return Callers::new();
    };
    let mut by_stack: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
    for instance in instances {
        by_stack
            .entry(&instance.id.stack)
            .or_default()
            .push(instance);
    }
    by_stack
        .par_iter()
        .flat_map_iter(|(_, own)| of_stack(inputs, &roots, own).unwrap_or_default())
        .collect()
}

fn of_stack(inputs: Inputs<'_>, roots: &Roots<'_>, instances: &[&Instance]) -> Option<Callers> {
    let (mut folder, given) = roots.run_of(instances[0]).ok()?;
    // A var file may be encrypted. The values that it gives are then compared by their expressions.
    _ = folder.give(inputs.files, &given);
    let objects = Arc::new(objects(&folder.module));
    let references = module_references(&folder.module);
    let read = |instance: &&Instance| {
        let caller = match instance.module_address() {
            Some(address) => {
                let name: &str = &instance.id.name;
                let own = references.get(name).map_or(&[][..], Vec::as_slice);
                of_module(&folder.module, name, &address, &objects, own)
            }
            None => of_unit(inputs, &folder),
        };
        Some((instance.id.clone(), caller?))
    };
    Some(instances.iter().filter_map(read).collect())
}

fn objects(root: &Module) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (kind, prefix) in [
        ("variable", "var."),
        ("module", "module."),
        ("data", "data."),
        ("resource", ""),
    ] {
        found.extend(
            root.blocks(kind)
                .map(|(_, block)| format!("{prefix}{}", block.labels.join("."))),
        );
    }
    let locals = root
        .blocks("locals")
        .flat_map(|(_, block)| &block.attributes);
    found.extend(locals.map(|(name, _)| format!("local.{name}")));
    found
}

/// Finds the references that Terraform must resolve, such as `module.vpc[0].id`, by the name of the
/// call. A reference is given as its steps after that name.
fn module_references(root: &Module) -> BTreeMap<&str, Vec<&[Expr]>> {
    // The addresses in these blocks look like references, but name resources.
    let names_resources = |block: &Block| ["moved", "removed", "import"].contains(&&*block.kind);
    // An override file comes after the other files, and may replace any reference in its block.
    let mut top: Vec<&Block> = Vec::new();
    for (path, file) in &root.files {
        if is_override(path) {
            let is_alike = |a: &Block, b: &Block| a.kind == b.kind && a.labels == b.labels;
            top.retain(|earlier| file.blocks.iter().all(|block| !is_alike(block, earlier)));
        }
        top.extend(file.blocks.iter().filter(|block| !names_resources(block)));
    }
    let mut blocks = VecDeque::from(top);
    let mut exprs = VecDeque::new();
    while let Some(block) = blocks.pop_front() {
        blocks.extend(&block.blocks);
        exprs.extend(block.attributes.iter().map(|(_, expr)| expr));
    }
    let mut found: BTreeMap<&str, Vec<&[Expr]>> = BTreeMap::new();
    while let Some(expr) = exprs.pop_front() {
        exprs.extend(expr.unguarded_parts());
        if let Form::Path(start, steps) = &expr.form
            && matches!(&start.form, Form::Word(word) if word == "module")
            && let [name, rest @ ..] = steps.as_slice()
            && let Some(name) = name.text()
        {
            found.entry(name).or_default().push(rest);
        }
    }
    found
}

fn needed_outputs(call: &Block, references: &[&[Expr]]) -> BTreeMap<String, Location> {
    let has_keys = call.attribute("count").is_some() || call.attribute("for_each").is_some();
    let mut found = BTreeMap::new();
    for step in references
        .iter()
        .filter_map(|steps| steps.get(usize::from(has_keys)))
    {
        if let Some(output) = step.text() {
            found
                .entry(output.to_owned())
                .or_insert_with(|| Location::line(&step.file.path, step.line));
        }
    }
    found
}

fn of_module(
    root: &Module,
    name: &str,
    address: &str,
    objects: &Arc<BTreeSet<String>>,
    references: &[&[Expr]],
) -> Option<Caller> {
    let (file, _) = root
        .blocks("module")
        .find(|(_, block)| block.label() == name)?;
    let block = root
        .merged("module")
        .into_iter()
        .find(|block| block.label() == name)?;
    let scope = root.scope();
    let mut inputs = arguments(&block.attributes, &scope, file);
    inputs.retain(|name, _| !META_ARGUMENTS.contains(&name.as_str()));
    Some(Caller {
        inputs,
        is_complete: true,
        file: file.clone(),
        form: CallerForm::Module {
            name: name.to_owned(),
            keys: keys(&block, &scope),
            needed_outputs: needed_outputs(&block, references),
        },
        moves: moves(root, &|block| block.reaches_into(address)),
        objects: objects.clone(),
    })
}

fn keys(call: &Block, scope: &dyn Scope) -> Option<Vec<String>> {
    if let Some(count) = call.attribute("count") {
        let Value::Number(count @ ..=MAX_KEYS) = evaluate(count, scope) else {
            return None;
        };
        return Some((0..count).map(|index| format!("[{index}]")).collect());
    }
    let Some(each) = call.attribute("for_each") else {
        return Some(vec![String::new()]);
    };
    let each = match &each.form {
        Form::Call(function, arguments) if function == "toset" => arguments.first()?,
        _ => each,
    };
    let names: BTreeSet<String> = match evaluate(each, scope) {
        Value::Map(entries) => entries.keys().cloned().collect(),
        Value::List(items) => items.iter().map(Value::known_text).collect::<Option<_>>()?,
        _ => return None,
    };
    Some(
        names
            .iter()
            .map(|name| format!("[{}]", spelled(&Value::text(name))))
            .collect(),
    )
}

fn moves(
    root: &Module,
    concerns: &dyn Fn(&MovedAddress) -> bool,
) -> BTreeMap<MovedAddress, String> {
    let written = root
        .blocks("moved")
        .filter(|(file, _)| !is_rollback_file(file.name()));
    written
        .filter_map(|(file, block)| {
            Some((
                MovedAddress::of_block(block).filter(concerns)?,
                file.name().to_owned(),
            ))
        })
        .collect()
}

fn arguments(
    entries: &[(String, Expr)],
    scope: &dyn Scope,
    own_file: &RelPath,
) -> BTreeMap<String, Argument> {
    let mut found = BTreeMap::new();
    let mut follows = None;
    for (name, expr) in entries {
        let value = evaluate(expr, scope);
        let is_own = expr.file.path == *own_file;
        // Locals and path functions belong to the file that they are written in.
        let can_be_copied = is_own
            || !(expr.source().contains("local.")
                || expr.source().contains("path_")
                || expr.source().contains("_dir("));
        let text = if can_be_copied {
            Some(expr.source().trim_end().to_owned())
        } else {
            value.is_known().then(|| spelled(&value))
        };
        let argument = Argument {
            expression: expr.canonical(),
            value: if value.is_known() {
                value.to_string()
            } else {
                expr.canonical()
            },
            location: Some(Location::line(&expr.file.path, expr.line)),
            is_own,
            spelling: text.map_or(Spelling::Impossible, |text| Spelling::Hcl {
                text,
                follows: follows.clone(),
            }),
        };
        found.insert(name.clone(), argument);
        follows = Some(name.clone());
    }
    found
}

/// A known value as HCL.
fn spelled(value: &Value) -> String {
    match value {
        Value::Text(text) => serde_json::Value::from(text.to_string())
            .to_string()
            .replace("${", "$${")
            .replace("%{", "%%{"),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(spelled)).join(", ")),
        Value::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| format!("{} = {}", spelled(&Value::text(key)), spelled(value)));
            format!("{{ {} }}", Vec::from_iter(entries).join(", "))
        }
        other => other.to_string(),
    }
}

fn of_unit(inputs: Inputs<'_>, folder: &Folder) -> Option<Caller> {
    let dir = &folder.module.dir;
    let file = terragrunt::unit_file(inputs.files, dir)?;
    let reading = UnitReading::new(inputs.files, inputs.env, dir);
    let config = UnitConfig::load(&reading, &file).ok()??;
    let has_var_file = inputs
        .files
        .list(dir)
        .ok()?
        .iter()
        .any(|entry| entry.name.contains(".tfvars"));
    let mut caller = Caller {
        inputs: BTreeMap::new(),
        is_complete: config.missing.is_empty() && !has_var_file,
        file,
        form: CallerForm::TerragruntUnit,
        moves: moves(&folder.module, &|_| true),
        objects: Arc::default(),
    };
    for scope in Vec::from_iter(config.merged()).iter().rev() {
        add_inputs(&mut caller, scope);
    }
    Some(caller)
}

/// Adds the `inputs` of one Terragrunt file, overriding those of the files that it includes.
fn add_inputs(caller: &mut Caller, scope: &FileScope<'_>) {
    let body = &scope.layer.body;
    let passes_more = |block: &Block| {
        ["var_file", "-var", "TF_VAR_", ".tfvars"]
            .iter()
            .any(|word| block.canonical().contains(word))
    };
    caller.is_complete &= !body
        .blocks("terraform")
        .chain(body.blocks("generate"))
        .any(passes_more);
    for part in merged_parts(body.attribute("inputs")) {
        match (&part.form, evaluate(part, scope)) {
            (Form::Object(entries), _) => {
                caller
                    .inputs
                    .extend(arguments(entries, scope, &caller.file));
            }
            (_, Value::Map(entries)) => {
                let inherited = |value: &Value| Argument {
                    expression: value.to_string(),
                    value: value.to_string(),
                    location: Some(Location::line(&part.file.path, part.line)),
                    is_own: false,
                    spelling: if value.is_known() {
                        Spelling::Hcl {
                            text: spelled(value),
                            follows: None,
                        }
                    } else {
                        Spelling::Impossible
                    },
                };
                caller.inputs.extend(
                    entries
                        .iter()
                        .map(|(name, value)| (name.clone(), inherited(value))),
                );
            }
            _ => caller.is_complete = false,
        }
    }
}
