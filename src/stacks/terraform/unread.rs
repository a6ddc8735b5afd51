//! Detects files that can hold pins but that vend cannot read, so that those pins are reported
//! instead of being missed.

use crate::model::{Diagnostic, Files, RelPath};
use crate::stacks::{DoubtScope, Unit};

/// Where Terragrunt kept a unit before 0.19. Most files of this name are plain var files.
const OLD_TERRAGRUNT_UNIT: &str = "terraform.tfvars";

const ENDINGS: [&str; 10] = [
    ".tfstack.hcl",
    ".tfcomponent.hcl",
    ".tm.hcl",
    ".tm",
    "cdktf.json",
    ".tf.j2",
    ".tf.jinja",
    ".tf.tmpl",
    ".tf.tpl",
    ".tf.erb",
];

pub fn is_unread(path: &RelPath) -> bool {
    path.name() == OLD_TERRAGRUNT_UNIT || ENDINGS.iter().any(|ending| path.name().ends_with(ending))
}

/// Makes a unit with no instances for such a file. The unit gets a doubt if the file may contain a
/// pin.
pub fn unit(files: &dyn Files, file: &RelPath) -> Unit {
    let reads = [file.clone()].into();
    if matches!(files.text(file), Ok(Some(text)) if !may_hold_pins(file, &text)) {
        return Unit {
            stack_path: file.clone(),
            reads,
            ..Unit::default()
        };
    }
    let problem = Diagnostic::warning(format!(
        "vend does not read {}, so the pins in it were not seen",
        file.name()
    ))
    .hint("to go on without them, list the file under `ignore` in vend.yaml");
    Unit {
        reads,
        ..Unit::unseen(file, DoubtScope::WhatItNames, problem)
    }
}

fn may_hold_pins(file: &RelPath, text: &str) -> bool {
    if file.name() == OLD_TERRAGRUNT_UNIT && !text.lines().any(opens_terragrunt_settings) {
        return false;
    }
    text.contains("source")
}

fn opens_terragrunt_settings(line: &str) -> bool {
    let name = line.split(['=', '{']).next();
    name.is_some_and(|name| name.trim() == "terragrunt")
}
