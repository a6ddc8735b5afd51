//! `status`: where every component stands, and what to run next.

use std::collections::{BTreeSet, HashMap};

use crate::history::{Completeness, Presence};
use crate::model::settings::SETTINGS_FILE;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, InstanceId, RelPath, Result, Stage, Version,
};
use crate::policy::rules::Coverage;
use crate::policy::standing::Standing;
use crate::project::{Component, Project};
use crate::promotion::advice;
use crate::stacks::Instance;
use crate::stacks::state::Moment;

pub struct StatusReport {
    /// The columns: the ordered stages, then the others.
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    pub instances: Vec<Instance>,
    pub problems: Vec<Diagnostic>,
    /// The version of each instance's last apply that succeeded.
    pub applied: HashMap<InstanceId, Version>,
    pub coverage: Coverage,
    pub has_settings: bool,
    pub has_roots: bool,
    /// Whether every stack and all of the history could be read.
    pub has_seen_all: bool,
    /// The components without version folders that `adopt` could give some.
    pub adoptable: BTreeSet<ComponentId>,
}

/// Which state addresses the instances have. Those in effect take reading each component's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum States {
    AsConfigured,
    InEffect,
}

/// A broken manifest, lock or history is reported, and the rest still shows.
pub fn run(project: &Project<'_>, name: Option<&str>, states: States) -> Result<StatusReport> {
    let snapshot = project.snapshot_despite_damage()?;
    let only = name.map(|name| snapshot.find_component(name)).transpose()?;
    let shown: Vec<&ComponentId> = match &only {
        Some(only) => vec![only],
        None => snapshot.component_ids().collect(),
    };
    let shown = shown
        .into_iter()
        .map(|id| snapshot.component_as_seen(id))
        .collect::<Result<Vec<Component<'_>>>>()?;
    let components = advice::standings(&snapshot, &shown);

    let is_troubling = |problem: &Diagnostic| problem.is_error() || problem.cause == Cause::NotSeen;
    let has_seen_all = snapshot.damage.is_empty()
        && snapshot.require_readable_history().is_ok()
        && !snapshot.stacks.problems.iter().any(is_troubling)
        && snapshot.git_history().completeness == Completeness::Whole;
    let mut adoptable: BTreeSet<ComponentId> = shown
        .iter()
        .map(|component| component.id().clone())
        .collect();
    adoptable.retain(|component| snapshot.can_be_given_versions(component));

    let mut in_effect = Vec::new();
    if states == States::InEffect {
        let mut moment = Moment::new(snapshot.files, &snapshot.stacks);
        in_effect = Error::collect(
            snapshot
                .stacks
                .instances
                .iter()
                .map(|instance| moment.state_of(instance)),
        )?;
    }
    let coverage = Coverage::of(snapshot.inputs(), &snapshot.stacks, only.as_ref())?;
    let applied = applied_versions(&shown);
    let unreadable_receipts = snapshot.unreadable_history().cloned().collect();
    let mut instances = snapshot.stacks.instances;
    for (instance, state) in instances.iter_mut().zip(in_effect) {
        instance.state = state;
    }
    if let Some(only) = &only {
        instances.retain(|instance| instance.is_of(only));
    }
    Ok(StatusReport {
        stages: project.pipeline.arrange(
            instances
                .iter()
                .filter_map(|instance| instance.stage.as_ref()),
        ),
        components,
        instances,
        has_seen_all,
        has_roots: !snapshot.stacks.roots.is_empty(),
        adoptable,
        applied,
        coverage,
        has_settings: project.files().is_file(&RelPath::new(SETTINGS_FILE)),
        problems: [
            snapshot.damage,
            unreadable_receipts,
            snapshot.stacks.problems,
        ]
        .concat(),
    })
}

fn applied_versions(components: &[Component<'_>]) -> HashMap<InstanceId, Version> {
    let timelines = components
        .iter()
        .flat_map(|component| &component.ledger().timelines);
    let present = timelines.filter(|timeline| *timeline.now() != Presence::Absent);
    present
        .filter_map(|timeline| {
            Some((
                timeline.id.clone(),
                timeline.last_applied()?.version.clone(),
            ))
        })
        .collect()
}
