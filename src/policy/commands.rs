//! The commands that hints offer, ready for a shell.

use std::collections::BTreeSet;

use crate::history::Ledger;
use crate::model::text::shell_word;
use crate::model::{ComponentId, InstanceId, Stage, Version};

pub fn promote(ledger: &Ledger, version: Option<&Version>, stage: &Stage) -> String {
    format!(
        "vend promote {} --to {}{}",
        ledger.component.argument_at(version),
        shell_word(stage.as_str()),
        in_pipeline(ledger)
    )
}

fn in_pipeline(ledger: &Ledger) -> String {
    ledger
        .pipeline
        .as_ref()
        .map(|name| format!(" --pipeline {}", shell_word(name.as_str())))
        .unwrap_or_default()
}

pub fn rollback(ledger: &Ledger, version: Option<&Version>, stage: &Stage) -> String {
    format!(
        "vend rollback {} --stage {}{}",
        ledger.component.argument_at(version),
        shell_word(stage.as_str()),
        in_pipeline(ledger)
    )
}

pub fn reject(component: &ComponentId, version: &Version) -> String {
    format!(
        "vend reject {} --reason TEXT",
        component.argument_at(version)
    )
}

/// The command that records an apply of these instances.
pub fn applied(component: &ComponentId, ids: &[InstanceId]) -> String {
    let stacks: BTreeSet<&str> = ids.iter().map(|id| &*id.stack).collect();
    let flags: Vec<String> = stacks
        .into_iter()
        .map(|stack| format!("--stack {}", shell_word(stack)))
        .collect();
    format!(
        "vend applied {} {} --push",
        component.argument(),
        flags.join(" ")
    )
}

/// The command that rolls one version out by itself.
pub fn rollout(ledger: &Ledger, version: &Version) -> String {
    format!(
        "vend rollout {}{} --open",
        ledger.component.argument_at(version),
        in_pipeline(ledger)
    )
}
