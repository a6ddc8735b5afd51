//! The words for where a stage stands, in the terminal and on the HTML page.

use crate::model::Version;
use crate::model::text::list;
use crate::policy::standing::{StageStanding, Standing};

pub fn pins(stage: &StageStanding) -> String {
    let mut pins: Vec<&str> = stage.versions.iter().map(Version::as_str).collect();
    if stage.unversioned > 0 {
        pins.push("unversioned");
    }
    list(pins)
}

/// What there is to say about a stage's pins. A stage that is up to date has no notes.
pub fn notes(component: &Standing, stage: &StageStanding) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(next) = stage.owed.first() {
        let is_first = component
            .stages
            .first()
            .is_some_and(|first| first.stage == stage.stage);
        notes.push(if stage.held.first() == Some(next) {
            format!("{next} held")
        } else if is_first {
            format!("{next} ready")
        } else {
            format!("owes {}", stage.owed.len())
        });
    }
    if stage.behind > stage.owed.len() {
        notes.push(format!("{} behind", stage.behind));
    }
    if stage.failed > 0 {
        notes.push("apply failed".to_owned());
    }
    if stage.unapplied > 0 {
        notes.push("not applied".to_owned());
    }
    if stage.ahead {
        notes.push("ahead".to_owned());
    }
    if stage.hotfix {
        notes.push("hotfix".to_owned());
    }
    if is_on_rejected(component, stage) {
        notes.push("rejected".to_owned());
    }
    notes
}

pub fn is_on_rejected(component: &Standing, stage: &StageStanding) -> bool {
    stage
        .versions
        .iter()
        .any(|version| component.rejected.contains(version))
}
