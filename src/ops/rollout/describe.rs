//! A wave's branch and pull request.

use std::collections::BTreeSet;

use super::preview::{Preview, State, Wave};
use crate::forge::Draft;
use crate::history::markdown::escape;
use crate::model::Digest;
use crate::model::text::inert;
use crate::ops::moves::Outcome;

/// How a later run finds the wave's pull request. It goes by what has landed, so a new stack cannot
/// hide a closed one.
pub fn branch(preview: &Preview, wave: &Wave) -> String {
    let (component, landed): (_, BTreeSet<_>) = (
        &preview.component,
        preview.landed.iter().map(|(_, commit)| commit).collect(),
    );
    let safe = |text: &str| {
        text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
            .replace("..", "-")
    };
    let identity =
        Digest::of(serde_json::json!([component, wave.version, wave.stage, landed]).to_string());
    format!(
        "vend/{}-{}-{}",
        safe(&format!("rollout-{component}-{}", wave.version)),
        safe(wave.stage.as_str()),
        identity.short()
    )
}

pub fn draft(preview: &Preview, wave: &Wave, outcome: Option<&Outcome>, base: String) -> Draft {
    let named = |wave: &Wave| {
        let stacks: Vec<&str> = wave.stacks.iter().map(|stack| &**stack).collect();
        format!("{} to {}: {}", wave.version, wave.stage, stacks.join(", "))
    };
    let moves = outcome
        .iter()
        .flat_map(|outcome| &outcome.moves)
        .map(|moved| {
            format!(
                "{}: {} to {}",
                moved.id,
                moved
                    .from
                    .as_ref()
                    .map_or("no version", |from| from.as_str()),
                moved.to
            )
        });
    let interface = outcome
        .iter()
        .flat_map(|outcome| &outcome.interface)
        .flat_map(|comparison| {
            let changes = comparison.changes.iter().map(|change| {
                let effects: String = change
                    .effects
                    .iter()
                    .map(|effect| format!("; {effect}"))
                    .collect();
                format!("{}: {}{effects}", change.bump.name(), change.message)
            });
            changes.chain(
                comparison
                    .changes
                    .is_empty()
                    .then(|| format!("the same as in {}", comparison.from)),
            )
        });
    let remaining = preview
        .waves
        .iter()
        .filter(|other| other.state == State::Pending)
        .map(named);
    let body = [
        section(
            "What moves",
            moves,
            &escape(&format!("{} {}", preview.component, named(wave))),
        ),
        section(
            "Where it has run",
            preview.has_run.iter().map(ToString::to_string),
            "Nowhere yet.",
        ),
        section("Interface", interface, "It could not be compared."),
        section("Waves that remain", remaining, "None: this is the last."),
    ];
    Draft {
        branch: branch(preview, wave),
        base,
        title: inert(&format!(
            "Promote {} {} to {}{}",
            preview.component,
            wave.version,
            wave.stage,
            if wave.canary { " (canary)" } else { "" }
        )),
        body: body.join("\n"),
    }
}

fn section(title: &str, items: impl Iterator<Item = String>, otherwise: &str) -> String {
    let items: Vec<String> = items.map(|item| format!("- {}", escape(&item))).collect();
    format!(
        "## {title}\n\n{}\n",
        if items.is_empty() {
            otherwise.to_owned()
        } else {
            items.join("\n")
        }
    )
}
