//! A wave's branch and pull request.

use std::collections::BTreeSet;

use super::preview::{Preview, Wave};
use crate::forge::Draft;
use crate::history::markdown::escape;
use crate::interface::Comparison;
use crate::model::text::inert;
use crate::model::{Digest, PipelineName, Version};
use crate::policy::waves::WaveState;
use crate::promotion::{MovedPin, PreparedMove};

/// How a later run finds the wave's pull request. It goes by what has landed, so a new stack cannot
/// hide a closed one.
pub fn branch(preview: &Preview, wave: &Wave) -> String {
    let component = &preview.component;
    let landed: BTreeSet<&String> = preview
        .awaited
        .iter()
        .map(|awaited| &awaited.landed.commit)
        .collect();
    let pipeline = preview.pipeline.as_ref().map_or("", PipelineName::as_str);
    let identity = Digest::of(
        serde_json::json!([component, wave.version, wave.stage, landed]).to_string() + pipeline,
    );
    let safe = |text: &str| {
        text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
            .replace("..", "-")
    };
    format!(
        "vend/{}-{}-{}",
        safe(&format!("rollout-{component}-{}", wave.version)),
        safe(wave.stage.as_str()),
        identity.short()
    )
}

/// `moved` is the wave's promotion, which a provider has none of.
pub fn draft(preview: &Preview, wave: &Wave, moved: Option<&PreparedMove>, base: String) -> Draft {
    let component = &preview.component;
    let moves = moved
        .iter()
        .flat_map(|moved| &moved.moves)
        .map(describe_move);
    let interface = moved
        .iter()
        .flat_map(|moved| &moved.interface)
        .flat_map(describe_changes);
    let remaining = preview
        .waves
        .iter()
        .filter(|other| other.state == WaveState::Pending)
        .map(describe_wave);
    let sections = [
        section(
            "What moves",
            moves,
            &escape(&format!("{component} {}", describe_wave(wave))),
        ),
        section(
            "Where it has run",
            preview.has_run.iter().map(ToString::to_string),
            "Nowhere yet.",
        ),
        section("Interface", interface, "It could not be compared."),
        section("Waves that remain", remaining, "None: this is the last."),
    ];
    let pipeline = preview
        .pipeline
        .as_ref()
        .map(|name| format!(" of {name}"))
        .unwrap_or_default();
    let canary = if wave.canary { " (canary)" } else { "" };
    Draft {
        branch: branch(preview, wave),
        base,
        title: inert(&format!(
            "Promote {component} {} to {}{pipeline}{canary}",
            wave.version, wave.stage
        )),
        body: sections.join("\n"),
    }
}

fn describe_wave(wave: &Wave) -> String {
    let stacks: Vec<&str> = wave.stacks.iter().map(AsRef::as_ref).collect();
    format!("{} to {}: {}", wave.version, wave.stage, stacks.join(", "))
}

fn describe_move(moved: &MovedPin) -> String {
    let from = moved.from.as_ref().map_or("no version", Version::as_str);
    format!("{}: {from} to {}", moved.id, moved.to)
}

fn describe_changes(comparison: &Comparison) -> Vec<String> {
    if comparison.changes.is_empty() {
        return vec![format!("the same as in {}", comparison.from)];
    }
    let mut lines = Vec::new();
    for change in &comparison.changes {
        let mut parts = vec![format!("{}: {}", change.bump, change.message)];
        parts.extend_from_slice(&change.effects);
        lines.push(parts.join("; "));
    }
    lines
}

fn section(title: &str, items: impl Iterator<Item = String>, otherwise: &str) -> String {
    let items: Vec<String> = items.map(|item| format!("- {}", escape(&item))).collect();
    let text = if items.is_empty() {
        otherwise.to_owned()
    } else {
        items.join("\n")
    };
    format!("## {title}\n\n{text}\n")
}
