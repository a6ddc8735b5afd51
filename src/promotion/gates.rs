//! Runs a stage's gates on promotions that are about to be written.

use indexmap::IndexSet;

use super::{MovedPin, PreparedMove};
use crate::gate::{self, Scratch};
use crate::model::text::count;
use crate::model::{ChangeSet, Diagnostic, Result, Stage, Version};
use crate::project::Project;

/// Runs each gate once for each promotion, in a copy of the project that has all of the `changes`.
/// Fails if a gate fails.
pub fn pass(
    project: &Project<'_>,
    stage: &Stage,
    promotions: &[PreparedMove],
    changes: &ChangeSet,
) -> Result<()> {
    let gates = project
        .settings
        .stage(stage)
        .map_or(&[][..], |stage| &stage.gates);
    if gates.is_empty()
        || promotions
            .iter()
            .all(|promotion| promotion.moves.is_empty())
    {
        return Ok(());
    }
    if project.workspace.is_dry_run() {
        project.observer.notice(Diagnostic::note(format!(
            "{} would run first",
            count(gates.len(), "gate")
        )));
        return Ok(());
    }

    let scratch = Scratch::of(&changes.over(&project.workspace.fresh_files()?))?;
    for promotion in promotions {
        let variables = variables(project, promotion);
        for gate in gates {
            gate::run(gate, &scratch, &variables, project.observer).map_err(|error| {
                if promotions.len() == 1 {
                    return error;
                }
                error.map(|problem| problem.prefixed(&format!("{}: ", promotion.component)))
            })?;
        }
    }
    Ok(())
}

fn variables(project: &Project<'_>, promotion: &PreparedMove) -> [(&'static str, String); 7] {
    let words = |word: fn(&MovedPin) -> &str| {
        let distinct: IndexSet<&str> = promotion.moves.iter().map(word).collect();
        Vec::from_iter(distinct).join(" ")
    };
    [
        ("VEND_COMPONENT", promotion.component.to_string()),
        ("VEND_STAGE", promotion.stage.to_string()),
        (
            "VEND_FROM",
            words(|moved| moved.from.as_ref().map_or("", Version::as_str)),
        ),
        ("VEND_TO", words(|moved| moved.to.as_str())),
        ("VEND_STACKS", words(|moved| &moved.id.stack)),
        ("VEND_INSTANCES", words(|moved| &moved.id.name)),
        ("VEND_PROJECT", project.env.root.display().to_string()),
    ]
}
