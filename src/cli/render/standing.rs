//! The words for where a stage stands, in the terminal and on the HTML page.

use crate::model::Version;
use crate::model::text::list;
use crate::policy::standing::{StageStanding, Standing};

/// So many components can be taken in at a glance, and are best found by name.
pub const MOST_IN_ONE_LIST: usize = 25;

/// How much a stage needs attention. The most comes first.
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

fn is_on_rejected(component: &Standing, stage: &StageStanding) -> bool {
    stage
        .versions
        .iter()
        .any(|version| component.rejected.contains(version))
}
