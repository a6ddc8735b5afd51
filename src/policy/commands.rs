//! The commands that hints offer, ready for a shell.

use crate::model::text::shell_word;
use crate::model::{ComponentId, Stage, Version};

pub fn promote(component: &ComponentId, version: Option<&Version>, stage: &Stage) -> String {
    format!(
        "vend promote {} --to {}",
        component.argument_at(version),
        shell_word(stage.as_str())
    )
}

pub fn rollback(component: &ComponentId, version: Option<&Version>, stage: &Stage) -> String {
    let command = format!(
        "vend rollback {} --stage {}",
        component.argument(),
        shell_word(stage.as_str())
    );
    match version {
        Some(version) => format!("{command} --version {}", shell_word(version.as_str())),
        None => command,
    }
}

pub fn reject(component: &ComponentId, version: &Version) -> String {
    format!(
        "vend reject {} --reason TEXT",
        component.argument_at(version)
    )
}
