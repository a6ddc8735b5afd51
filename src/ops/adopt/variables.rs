//! Gives each stage its own version in a root that serves several stages. The literal version
//! becomes a variable, which each stage's var file sets.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Request;
use crate::manifest::lock::Conflicts;
use crate::model::{ChangeSet, ComponentId, InstanceId, RelPath, Result, Severity};
use crate::project::Snapshot;
use crate::promotion::verify::{Verifier, require_editable};
use crate::stacks::terraform::stage_variables;
use crate::stacks::{Instance, ObstacleKind, Stacks};

/// A variable that now holds a component's version in a root.
#[derive(Serialize)]
pub struct NewVariable {
    pub component: ComponentId,
    pub root: RelPath,
    pub variable: String,
}

pub fn needs_one(instance: &Instance) -> bool {
    instance.module_address().is_some()
        && instance
            .obstacle()
            .is_some_and(|obstacle| obstacle.kind == ObstacleKind::Shared)
}

/// Turns shared literals into variables one at a time, and adds the edits to `changes`. If the user
/// named no component, a root that cannot take a variable is only a warning.
pub fn introduce(
    snapshot: &Snapshot<'_>,
    wanted: &dyn Fn(&ComponentId) -> bool,
    changes: &mut ChangeSet,
    request: &Request,
) -> Result<Vec<NewVariable>> {
    let project = snapshot.project;
    let mut introduced = Vec::new();
    let mut tried: BTreeSet<InstanceId> = BTreeSet::new();
    // A local call has no pin until `adopt` writes one, so it may need a variable afterwards.
    let may_need_one = |instance: &Instance| {
        needs_one(instance)
            || (instance.module_address().is_some()
                && *instance.id.stack != *instance.stack_path().to_string())
    };
    if !snapshot.stacks.instances.iter().any(may_need_one) {
        return Ok(introduced);
    }
    loop {
        let edited = changes.over(snapshot.files);
        let now = project.snapshot_of(&edited, Conflicts::Refuse)?;
        let is_next = |instance: &&Instance| {
            needs_one(instance)
                && !tried.contains(&instance.id)
                && instance.component.as_ref().is_some_and(wanted)
        };
        let Some(first) = now.stacks.instances.iter().find(is_next) else {
            return Ok(introduced);
        };
        let sharers: Vec<&Instance> = now
            .stacks
            .instances
            .iter()
            .filter(|other| other.site() == first.site())
            .collect();
        tried.extend(sharers.iter().map(|instance| instance.id.clone()));
        match in_one_root(&now, &sharers, request.force) {
            Ok((variable, edits)) => {
                introduced.push(NewVariable {
                    component: first.component.clone().unwrap_or_default(),
                    root: first.stack_path().clone(),
                    variable,
                });
                drop(now);
                changes.extend(edits);
            }
            Err(error) if request.specs.is_empty() => project
                .observer
                .notice_all(error.map(|problem| problem.with_severity(Severity::Warning))),
            Err(error) => return Err(error),
        }
    }
}

/// Turns one root's literal into a variable, and checks that no version changes. Returns the
/// variable's name and the edits.
fn in_one_root(
    now: &Snapshot<'_>,
    sharers: &[&Instance],
    force: bool,
) -> Result<(String, ChangeSet)> {
    let first = sharers[0];
    let stages: BTreeSet<_> = sharers.iter().map(|instance| &instance.stage).collect();
    let is_one_root = stages.len() > 1
        && sharers
            .iter()
            .all(|other| other.stack_path() == first.stack_path());
    let (Some(site), Some(obstacle)) = (first.site(), first.obstacle()) else {
        return Ok(Default::default());
    };
    if !is_one_root {
        return obstacle.diagnostic.clone().fail();
    }
    let introduced = stage_variables::introduce(now.inputs(), site, sharers)?;
    require_editable(now, &introduced.changes, force)?;
    let edited = introduced.changes.over(now.files);
    let after = Stacks::resolve(now.project.inputs(&edited), &now.stacks.families)?;
    Verifier::new(now, &edited, &after).only_these_moved(&[])?;
    now.project.observer.notice_all(introduced.warning);
    Ok((introduced.name, introduced.changes))
}
