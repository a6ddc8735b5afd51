//! The version of Terraform or OpenTofu that a project has its version manager install.

use regex::Regex;

use crate::interface::Program;
use crate::model::version::Number;
use crate::model::{Files, RelPath};

/// The version that the nearest file in or above `root` names, with that file. A file that names no exact
/// version, such as `latest`, says nothing.
pub(super) fn named_for(
    files: &dyn Files,
    top: &RelPath,
    root: &RelPath,
    program: Program,
) -> Option<(RelPath, Number)> {
    let (own_files, tool) = match program {
        Program::Terraform => ([".terraform-version", ".tfswitchrc"], "terraform"),
        Program::OpenTofu => ([".opentofu-version", ".tofu-version"], "opentofu"),
    };
    let alone = Regex::new(r"^\s*v?(\d+\.\d+[\w.-]*)\s*$").ok()?;
    let in_list = Regex::new(&format!(r#"(?m)^\s*{tool}[\s="']+v?(\d+\.\d+[\w.-]*)"#)).ok()?;
    let kinds = own_files
        .map(|name| (name, &alone))
        .into_iter()
        .chain([".tool-versions", "mise.toml", ".mise.toml"].map(|name| (name, &in_list)));
    let mut dirs: Vec<RelPath> = root.with_ancestors().collect();
    dirs.sort_by_key(|dir| std::cmp::Reverse(dir.segments().count()));
    dirs.into_iter()
        .chain([RelPath::root(), top.clone()])
        .find_map(|dir| {
            kinds.clone().find_map(|(name, pattern)| {
                let file = dir.join(name);
                let number = Number::parse(&pattern.captures(&files.text(&file).ok()??)?[1])?;
                Some((file, number))
            })
        })
}
