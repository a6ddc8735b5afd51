//! Gives a root that serves all stages a variable for a module version, so that each stage can have its own.

use std::collections::BTreeSet;

use super::pin::StageVariable;
use super::providers::program_that_locked;
use super::roots::Roots;
use super::{Folder, installed_version};
use crate::interface::Program;
use crate::model::constraint::{Constrained, Requirement};
use crate::model::version::Number;
use crate::model::{ChangeSet, Diagnostic, Files, Location, RelPath, Result, Site};
use crate::stacks::{Edits, Inputs, Instance, Syntax};

/// The highest minor or patch number to try when testing whether a constraint admits a recent enough
/// program.
const LAST_MINOR: u64 = 99;

/// A new variable that replaces a literal version, with the file changes that introduce it.
pub struct Introduced {
    pub name: String,
    pub changes: ChangeSet,
    /// A warning if the root's `required_version` also admits versions that cannot use a variable
    /// in a module source.
    pub warning: Option<Diagnostic>,
}

/// Replaces the literal version at `site` with a variable that each stage sets. `sharers` are the
/// instances of one root that use the literal as their pin.
pub fn introduce(inputs: Inputs<'_>, site: &Site, sharers: &[&Instance]) -> Result<Introduced> {
    let refuse = |why: String, hint: &str| {
        Diagnostic::error(format!(
            "cannot give each stage a version of its own: {why}"
        ))
        .at(site.location())
        .hint(hint)
        .fail()
    };
    let (Some(span), Some(first)) = (&site.span, sharers.first()) else {
        return refuse(
            "the version is not literal text".to_owned(),
            "write it as literal text",
        );
    };
    if site.file.name().contains(".json") || site.file.name().contains(".tfvars") {
        return refuse(
            "the literal is not in a `.tf` file".to_owned(),
            "move the value into each stage's var file by hand",
        );
    }
    let roots = Roots::new(inputs)?;
    let (folder, _) = roots.run_of(first)?;
    let program = program_of(inputs.files, &folder);
    let warning = check_required_version(inputs, &folder, program)?;
    let name = free_name(&folder, &first.id.name);

    let text = inputs.files.text(&site.file)?.unwrap_or_default();
    let mut edits = Edits::default();
    let mut var_files = BTreeSet::new();
    for instance in sharers {
        let Some(file) = roots.run_of(instance)?.1.var_files.pop() else {
            return refuse(
                format!("{} has no var file", instance.id.stack),
                "give each stage one, or look the version up by `terraform.workspace`",
            );
        };
        var_files.insert(instance.stack_path().join(&file));
    }
    for file in var_files {
        StageVariable {
            name: name.clone(),
            file,
        }
        .set(inputs.files, &text[span.clone()], &mut edits)?;
    }
    if text[..span.start].ends_with('"') && text[span.end..].starts_with('"') {
        edits.replace(
            &site.file,
            span.start - 1..span.end + 1,
            format!("var.{name}"),
            Syntax::Verbatim,
        );
    } else {
        edits.replace(
            &site.file,
            span.clone(),
            format!("${{var.{name}}}"),
            Syntax::Verbatim,
        );
    }
    edits.replace(
        &site.file,
        text.len()..text.len(),
        declaration(&name, program, &text),
        Syntax::Verbatim,
    );
    Ok(Introduced {
        name,
        changes: edits.apply(inputs.files)?,
        warning,
    })
}

/// Whether the root's `required_version` lets each of its stages have a version of its own.
pub fn are_possible(inputs: Inputs<'_>, root: &RelPath) -> bool {
    Folder::read(inputs.files, inputs.env, root, inputs.program).is_ok_and(|folder| {
        check_required_version(inputs, &folder, program_of(inputs.files, &folder)).is_ok()
    })
}

fn program_of(files: &dyn Files, folder: &Folder) -> Program {
    let has_tofu_files = folder
        .module
        .files
        .iter()
        .any(|(file, _): &(RelPath, _)| file.name().contains(".tofu"));
    let by_files = if has_tofu_files {
        Program::OpenTofu
    } else {
        Program::Terraform
    };
    folder
        .program
        .or_else(|| program_that_locked(files, &folder.module.dir))
        .unwrap_or(by_files)
}

/// Fails if the root's `required_version` excludes every release that supports a variable in a
/// module source.
fn check_required_version(
    inputs: Inputs<'_>,
    folder: &Folder,
    program: Program,
) -> Result<Option<Diagnostic>> {
    let (name, since) = match program {
        Program::Terraform => ("Terraform", 15),
        Program::OpenTofu => ("OpenTofu", 8),
    };
    let mut blocks = folder.module.blocks("terraform");
    let required =
        blocks.find_map(|(file, block)| Some((file, block.attribute("required_version")?)));
    let requirement =
        required.and_then(|(_, written)| Requirement::parse(written.text()?, Constrained::Module));
    let admits = |minor: u64| {
        (0..=LAST_MINOR).any(|patch| {
            requirement.as_ref().is_none_or(|requirement| {
                requirement.admits(&Number {
                    parts: vec![1, minor, patch],
                    ..Number::default()
                })
            })
        })
    };
    let message = format!("a variable in a module's source needs {name} 1.{since} or later");
    let place = required.map_or(Location::from(&folder.module.dir), |(file, written)| {
        Location::line(file, written.line)
    });
    let top = inputs.env.git_top.clone().unwrap_or_default();
    if let Some((file, installed)) = installed_version::named_for(
        inputs.files,
        &top,
        &folder.module.dir,
        installed_version::Managed::of(program),
    ) && (installed.part(0), installed.part(1)) < (1, since)
    {
        return Diagnostic::error(format!(
            "{message}, and this project uses {}.{}",
            installed.part(0),
            installed.part(1)
        ))
        .at(&file)
        .hint("raise it, or order the applies with `vend ready`, which needs no variable")
        .fail();
    }
    if !(since..=LAST_MINOR).any(admits) {
        return Diagnostic::error(format!("{message}, which `required_version` excludes"))
            .at(place)
            .hint("raise it, or name the program that you run as `terraform` in vend.yaml")
            .fail();
    }
    Ok((0..since).any(admits).then(|| {
        Diagnostic::warning(message)
            .at(place)
            .hint(format!("set `required_version` to `>= 1.{since}`"))
    }))
}

fn free_name(folder: &Folder, call: &str) -> String {
    let mut name = format!("{}_version", call.replace('-', "_"));
    while folder
        .module
        .blocks("variable")
        .any(|(_, variable)| variable.label() == name)
    {
        name.insert_str(0, "module_");
    }
    name
}

/// Returns the text of the `variable` block. Terraform requires `const = true`, and OpenTofu
/// rejects it.
fn declaration(name: &str, program: Program, file: &str) -> String {
    let body = match program {
        Program::Terraform => "  type  = string\n  const = true\n",
        Program::OpenTofu => "  type = string\n",
    };
    let gap = if file.ends_with('\n') { "\n" } else { "\n\n" };
    let block = format!("{gap}variable \"{name}\" {{\n{body}}}\n");
    if file.contains("\r\n") {
        block.replace('\n', "\r\n")
    } else {
        block
    }
}
