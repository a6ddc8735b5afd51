//! Finds the version of Terraform, OpenTofu or Terragrunt that a project pins for its version
//! manager, such as in `.terraform-version`.

use regex::Regex;

use crate::interface::Program;
use crate::model::version::Number;
use crate::model::{Files, RelPath};

/// The names by which version managers know a program.
#[derive(Clone, Copy)]
pub struct Managed {
    /// The files that contain only this program's version.
    own_files: [&'static str; 2],
    /// The program's name in a list such as `.tool-versions`.
    pub tool: &'static str,
}

impl Managed {
    pub const TERRAGRUNT: Self = Self {
        own_files: [".terragrunt-version", ".tgswitchrc"],
        tool: "terragrunt",
    };

    pub const fn of(program: Program) -> Self {
        match program {
            Program::Terraform => Self {
                own_files: [".terraform-version", ".tfswitchrc"],
                tool: "terraform",
            },
            Program::OpenTofu => Self {
                own_files: [".opentofu-version", ".tofu-version"],
                tool: "opentofu",
            },
        }
    }
}

/// Returns the version in the nearest version file in or above `root`, together with that file. A
/// value that is not an exact version, such as `latest`, is ignored.
pub fn named_for(
    files: &dyn Files,
    top: &RelPath,
    root: &RelPath,
    Managed { own_files, tool }: Managed,
) -> Option<(RelPath, Number)> {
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
