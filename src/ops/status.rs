//! `status`: where every component stands, and what to run next.

use std::collections::{BTreeSet, HashMap};

use crate::history::{Completeness, Presence};
use crate::model::settings::SETTINGS_FILE;
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, InstanceId, MoveArgs, RelPath, Result, Stage,
    Suggestion, Version,
};
use crate::policy::rules::Coverage;
use crate::policy::standing::{Advice, StageStanding, Standing};
use crate::project::{Component, Project, Snapshot};
use crate::promotion::advice;
use crate::receipts::unpinned::{self, CodeStanding};
use crate::stacks::Instance;
use crate::stacks::state::Moment;
use crate::vendoring::working_folder::{self, WorkingFolder};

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
    /// The code without pins whose applies are recorded.
    pub unpinned: Vec<CodeStanding>,
}

/// Which state addresses to report. Finding those that are really in effect takes reading each
/// component's code, so only the JSON output does that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum States {
    AsConfigured,
    InEffect,
}

/// Works out where each component stands. A broken manifest, lock or history is reported as a
/// problem, and everything else is still shown.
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
    let mut components = advice::standings(&snapshot, &shown);
    let unpinned = unpinned::standings(&snapshot, only.as_ref())?;
    advise_on_working_folders(&snapshot, &mut components)?;

    let is_troubling = |problem: &Diagnostic| problem.is_error() || problem.cause == Cause::NotSeen;
    let has_seen_all = snapshot.damage.is_empty()
        && snapshot.require_readable_history().is_ok()
        && !snapshot.stacks.problems.iter().any(is_troubling)
        && snapshot.git_history().completeness == Completeness::Whole;
    let mut adoptable: BTreeSet<ComponentId> = shown
        .iter()
        .map(|component| component.id().clone())
        .collect();
    adoptable.retain(|component| {
        snapshot.can_be_given_versions(component)
            && WorkingFolder::of(&snapshot, component).is_none()
            && unpinned.iter().all(|code| code.component != *component)
    });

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
        unpinned,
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

/// Advises freezing what no version holds, and then the way back onto a version for a stage that is trying
/// the working folder.
fn advise_on_working_folders(snapshot: &Snapshot<'_>, standings: &mut [Standing]) -> Result<()> {
    let shown: BTreeSet<ComponentId> = standings
        .iter()
        .map(|standing| standing.component.clone())
        .collect();
    let mut unfrozen = working_folder::unfrozen(snapshot, &shown)?;
    for standing in standings
        .iter_mut()
        .filter(|standing| WorkingFolder::of(snapshot, &standing.component).is_some())
    {
        let component = &standing.component;
        let mut advice = Vec::new();
        for found in unfrozen.extract_if(.., |found| found.component == *component) {
            advice.push(Advice {
                command: found.command(),
                why: found.summary(),
                moves: None,
            });
        }
        for StageStanding { stage, .. } in standing
            .stages
            .iter()
            .filter(|stage| stage.unversioned > 0 && stage.owed.is_empty())
        {
            let command = Suggestion::Promote(MoveArgs::new(
                component,
                None,
                stage,
                standing.pipeline.as_ref(),
            ))
            .to_string();
            advice.push(Advice {
                command,
                why: format!("{stage} runs the working folder; this puts it back on a version"),
                moves: None,
            });
        }
        standing.next.splice(..0, advice);
    }
    Ok(())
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
