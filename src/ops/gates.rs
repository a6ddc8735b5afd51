//! Runs a stage's gates on promotions that are about to be written.

use super::Project;
use super::moves::{Direction, Moved, Outcome};
use crate::gate::{Scratch, command};
use crate::model::text::count;
use crate::model::{ChangeSet, Diagnostic, Result, Version};
use crate::workspace::Disk;

pub fn pass(project: &Project<'_>, outcomes: &[Outcome], changes: &ChangeSet) -> Result<()> {
    let Some(first) = outcomes
        .iter()
        .find(|outcome| outcome.kind == Direction::Promote && !outcome.moves.is_empty())
    else {
        return Ok(());
    };
    let Some(gates) = project
        .settings
        .stage(&first.stage)
        .map(|stage| &stage.gates)
        .filter(|gates| !gates.is_empty())
    else {
        return Ok(());
    };
    if project.workspace.is_dry_run() {
        project.observer.notice(Diagnostic::note(format!(
            "{} would run first",
            count(gates.len(), "gate")
        )));
        return Ok(());
    }
    // A view of its own, so that the files which are only copied do not count as the command's
    // inputs.
    let scratch = Scratch::of(&changes.over(&Disk::new(&project.env.root)))?;
    for outcome in outcomes.iter().filter(|outcome| !outcome.moves.is_empty()) {
        let words = |word: fn(&Moved) -> &str| {
            outcome
                .moves
                .iter()
                .map(word)
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect::<Vec<_>>()
                .join(" ")
        };
        let variables = [
            ("VEND_COMPONENT", outcome.component.clone()),
            ("VEND_STAGE", outcome.stage.to_string()),
            (
                "VEND_FROM",
                words(|moved| moved.from.as_ref().map_or("", Version::as_str)),
            ),
            ("VEND_TO", words(|moved| moved.to.as_str())),
            ("VEND_STACKS", words(|moved| &moved.id.stack)),
            ("VEND_INSTANCES", words(|moved| &moved.id.name)),
            ("VEND_PROJECT", project.env.root.display().to_string()),
        ];
        gates
            .iter()
            .try_for_each(|gate| command::run(gate, &scratch, &variables, project.observer))?;
    }
    Ok(())
}
