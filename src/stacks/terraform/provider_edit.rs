//! Moves one provider in a root's code and lock file, and nothing else in them.

use super::providers::{self, Locked, Provider};
use crate::interface::Module;
use crate::model::requirement::{Constrained, Requirement};
use crate::model::{ChangeSet, Diagnostic, Files, RelPath, Result, Version};
use crate::syntax::hcl;

fn parse(constraint: &str) -> Option<Requirement> {
    Requirement::parse(constraint, Constrained::Provider)
}

fn is_exact(constraint: &str) -> bool {
    parse(constraint).is_some_and(|requirement| requirement.is_exact())
}

fn admits(constraint: &str, version: &Version) -> bool {
    parse(constraint)
        .zip(version.number())
        .is_some_and(|(requirement, number)| requirement.admits(&number))
}

/// Moves a provider's constraints, version and hashes. Without a `fresh` entry the hashes stay,
/// which is enough to see where the edit goes.
pub fn move_to(
    files: &dyn Files,
    locked: &Locked,
    version: &Version,
    fresh: Option<&hcl::Block>,
) -> Result<ChangeSet> {
    let path = &locked.location.file;
    let mut changes = move_constraints(files, &path.parent(), locked, version)?;
    let mut text = changes.over(files).text(path)?.unwrap_or_default();
    if let Some(fresh) = fresh {
        text = with_version_of(path, text, &locked.address, fresh)?;
    } else if let Some(old) = lock_entry(path, &text, &locked.address)?.attribute("version") {
        text.replace_range(old.span.clone(), &format!("\"{version}\""));
    }
    changes.write(files, path, &text)?;
    Ok(changes)
}

/// Moves the root's exact constraint, in its code and its lock file. Fails if another one shuts the
/// version out.
pub fn move_constraints(
    files: &dyn Files,
    root: &RelPath,
    locked: &Locked,
    version: &Version,
) -> Result<ChangeSet> {
    let moved =
        |constraint: &str| constraint.replacen(locked.version.as_str(), version.as_str(), 1);
    let module = Module::read(files, root)?;
    let required = providers::required(&module);
    let own = required.iter().find(|own| own.address == locked.address);
    let mut changes = ChangeSet::default();
    let children = providers::required_by_children(files, &module)?;
    // The lock's own `constraints` line is only a note, which may be stale.
    let mut binding: Vec<&Provider> = children
        .iter()
        .filter(|child| child.address == locked.address)
        .collect();
    if let Some(
        own @ Provider {
            constraint: Some(constraint),
            ..
        },
    ) = own
    {
        if is_exact(constraint) {
            let text = replace_constraint(files, own, constraint, &moved(constraint))?;
            changes.write(files, &own.location.file, &text)?;
        }
        if changes.is_empty() {
            binding.push(own);
        }
    }

    let path = &locked.location.file;
    let mut text = files.text(path)?.unwrap_or_default();
    if let Some(all) = lock_entry(path, &text, &locked.address)?.attribute("constraints") {
        let written = all.text().unwrap_or_default().split(',').map(str::trim);
        let mut each: Vec<String> = written
            .map(|term| {
                if is_exact(term) && !changes.is_empty() {
                    moved(term)
                } else {
                    term.to_owned()
                }
            })
            .collect();
        each.retain(|term| admits(term, version));
        if each.is_empty() {
            each.push(version.to_string());
        }
        text.replace_range(all.span.clone(), &format!("\"{}\"", each.join(", ")));
    }
    let mut constraints = binding
        .iter()
        .filter_map(|provider| Some((provider.constraint.as_ref()?, &provider.location)));
    if let Some((term, place)) = constraints.find(|(term, _)| !admits(term, version)) {
        return Diagnostic::error(format!(
            "{root} holds {} to `{term}`, which shuts out {version}",
            locked.address
        ))
        .at(place.clone())
        .hint("widen that constraint, here or in the module that sets it, and run `terraform init`")
        .fail();
    }
    changes.write(files, path, &text)?;
    Ok(changes)
}

/// The provider's file with another constraint, if that stands once on its line.
fn replace_constraint(
    files: &dyn Files,
    provider: &Provider,
    old: &str,
    new: &str,
) -> Result<String> {
    let old = format!("\"{old}\"");
    let new = format!("\"{new}\"");
    let text = files.text(&provider.location.file)?.unwrap_or_default();
    let mut edited = String::new();
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if Some(number) == provider.location.line && line.matches(&old).count() == 1 {
            edited.push_str(&line.replace(&old, &new));
        } else {
            edited.push_str(line);
        }
    }
    Ok(edited)
}

/// A provider's block in the text of a lock file.
pub fn lock_entry(path: &RelPath, text: &str, address: &str) -> Result<hcl::Block> {
    let mut blocks = hcl::parse(path, text)?.blocks.into_iter();
    blocks
        .find(|block| providers::address(block.label()) == address)
        .ok_or_else(|| {
            Diagnostic::error(format!("{address} is not locked"))
                .at(path)
                .hint("run `terraform init`")
                .into()
        })
}

/// The text of a lock file with the version and hashes of the `fresh` block for one provider.
fn with_version_of(
    path: &RelPath,
    mut text: String,
    address: &str,
    fresh: &hcl::Block,
) -> Result<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    for key in ["version", "hashes"] {
        let entry = lock_entry(path, &text, address)?;
        let (Some(old), Some(new)) = (entry.attribute(key), fresh.attribute(key)) else {
            return Diagnostic::error(format!("{address} is locked with no `{key}`"))
                .at(path)
                .hint("run `terraform providers lock`")
                .fail();
        };
        text.replace_range(old.span.clone(), &new.source().replace('\n', line_end));
    }
    Ok(text)
}
