//! The words for where a stage stands, in the terminal and on the HTML page.

use crate::model::Version;
use crate::model::text::{count, list};
use crate::policy::standing::{StageStanding, Standing};

/// Up to this many components are listed by name in one table. With more, those that need attention
/// are listed first.
pub const MOST_IN_ONE_LIST: usize = 25;

/// How much a stage needs attention. The most urgent variant sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Broken,
    OutOfOrder,
    Due,
    Calm,
}

pub fn urgency(component: &Standing, stage: &StageStanding) -> Urgency {
    if stage.failed > 0 || is_on_rejected(component, stage) {
        Urgency::Broken
    } else if stage.hotfix || stage.ahead || !stage.held.is_empty() {
        Urgency::OutOfOrder
    } else if stage.waiting.is_some() || !notes(component, stage).is_empty() {
        Urgency::Due
    } else {
        Urgency::Calm
    }
}

pub fn worst_urgency(component: &Standing) -> Urgency {
    let of_stages = component
        .stages
        .iter()
        .map(|stage| urgency(component, stage));
    let of_advice = (!component.next.is_empty()).then_some(Urgency::Due);
    of_stages.chain(of_advice).min().unwrap_or(Urgency::Calm)
}

pub fn pins(stage: &StageStanding) -> String {
    let mut pins: Vec<&str> = stage.versions.iter().map(Version::as_str).collect();
    if stage.unversioned > 0 {
        pins.push("unversioned");
    }
    list(pins)
}

/// One state that a stage is in.
pub struct Note {
    /// A word or two, for the stage's cell in a table.
    pub label: String,
    /// The state as a full phrase, for a line below the table.
    pub explanation: String,
}

/// The states that a stage is in, with the most pressing first. A stage that is up to date has none.
pub fn notes(component: &Standing, stage: &StageStanding) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut note = |label: &str, explanation: &str| {
        notes.push(Note {
            label: label.to_owned(),
            explanation: explanation.to_owned(),
        });
    };
    if stage.failed > 0 {
        note("apply failed", "an apply failed");
    }
    if is_on_rejected(component, stage) {
        note("rejected", "runs a rejected version");
    }
    if stage.hotfix {
        note("hotfix", "runs a hotfix");
    }
    if stage.unapplied > 0 {
        note("not applied", "has not applied its pin yet");
    }
    if stage.ahead {
        note("ahead", "runs a newer version than the previous stage");
    }
    if let Some(next) = stage.owed.first() {
        let is_first = component
            .stages
            .first()
            .is_some_and(|first| first.stage == stage.stage);
        if stage.held.first() == Some(next) {
            note(
                &format!("{next} held"),
                &format!("rolled back from {next}, which is now held"),
            );
        } else if is_first {
            note(&format!("{next} ready"), &format!("can take {next}"));
        } else {
            note(
                &format!("owes {}", stage.owed.len()),
                &format!("owes {}", list(&stage.owed)),
            );
        }
    }
    if stage.behind > stage.owed.len() {
        note(
            &format!("{} behind", stage.behind),
            &format!(
                "is {} behind the first stage",
                count(stage.behind, "version")
            ),
        );
    }
    notes
}

fn is_on_rejected(component: &Standing, stage: &StageStanding) -> bool {
    stage
        .versions
        .iter()
        .any(|version| component.rejected.contains(version))
}
