//! The moves of one or several components in one stage, as one change. The stacks are edited,
//! resolved and planned for all of them together.

use std::borrow::Cow;

use super::interface_changes::interface_changes;
use super::plan::{self, Planned, Repinned};
use super::prepare::ComponentMove;
use super::{Mover, PreparedMove, gates, tracks, verify};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::{ChangeSet, Diagnostic, Error, Result};
use crate::policy::plans::PlanLimits;
use crate::policy::{Decision, Direction};
use crate::project::{Component, Project, Snapshot};
use crate::stacks::{CallerInputs, Repin, Stacks};

/// Moves that are worked out and verified together.
#[derive(Default)]
pub struct Batch {
    pub moves: Vec<PreparedMove>,
    pub changes: ChangeSet,
}

impl<'a> Mover<'a> {
    /// Works out moves that the rules have allowed. Nothing is written.
    pub fn prepare(&self, decisions: Vec<(&'a Component<'a>, Decision)>) -> Result<Batch> {
        let mut parts = Vec::new();
        // A refusal says all that there is to say, so these wait until none has come.
        let mut notices = Vec::new();
        for (component, mut decision) in decisions {
            notices.append(&mut decision.notices);
            parts.push(ComponentMove::new(*self, component, decision));
        }
        let mut changes = ChangeSet::default();
        if parts.iter().any(|part| !part.repins.is_empty()) {
            changes = carry_out(self, &mut parts, &mut notices)?;
        }
        self.snapshot.project.observer.notice_all(notices);
        Ok(Batch {
            moves: parts.into_iter().map(|part| part.moved).collect(),
            changes,
        })
    }

    /// Goes through a decision as far as that fetches no track and runs nothing, to see whether the
    /// move would be refused.
    pub(super) fn rehearse(&self, component: &'a Component<'a>, decision: Decision) -> Result<()> {
        let snapshot = self.snapshot;
        let mut part = ComponentMove::new(*self, component, decision);
        let mut changes = part.restore(snapshot)?;
        let lock = lock_after(snapshot, &changes)?;
        // A track has its new files only once the move has fetched them.
        if !part.repins.iter().any(|repin| repin.instance.is_on_track()) {
            part.inspect(&changes.over(snapshot.files), &lock, &mut Vec::new())?;
        }
        // The commit that is pinned today does as well as the new one to show where the edit goes.
        for repin in &mut part.repins {
            repin.revision = repin
                .instance
                .remote_module()
                .and_then(|module| module.revision.clone());
        }
        verify::edit(
            snapshot,
            &part.repins,
            self.options.force,
            &mut changes,
            &lock,
            &mut Vec::new(),
        )
        .map(drop)
    }
}

fn lock_after<'s>(snapshot: &'s Snapshot<'_>, changes: &ChangeSet) -> Result<Cow<'s, Lock>> {
    if changes.is_empty() {
        return Ok(Cow::Borrowed(&snapshot.lock));
    }
    Lock::load(&changes.over(snapshot.files), Conflicts::Refuse).map(Cow::Owned)
}

impl Batch {
    /// Runs the gates of promotions, and writes the change.
    pub fn commit(&self, project: &Project<'_>) -> Result<()> {
        if let Some(first) = self.moves.first()
            && first.kind == Direction::Promote
        {
            gates::pass(project, &first.stage, &self.moves, &self.changes)?;
        }
        project.commit(&self.changes)
    }
}

fn carry_out(
    lead: &Mover<'_>,
    parts: &mut [ComponentMove<'_>],
    notices: &mut Vec<Diagnostic>,
) -> Result<ChangeSet> {
    let snapshot = lead.snapshot;
    let project = snapshot.project;
    let force = lead.options.force;

    let mut changes = bring_folders(lead, parts)?;
    let lock = lock_destinations(snapshot, parts, &mut changes, notices)?;
    let repins = all_repins(parts);
    let after = verify::edit(snapshot, &repins, force, &mut changes, &lock, notices)?;

    let edited = changes.over(snapshot.files);
    let instances = || repins.iter().map(|repin| repin.instance);
    let callers = CallerInputs::new(project.inputs(&edited), instances().collect());
    for part in parts.iter_mut() {
        part.moved.interface =
            interface_changes(&part.mover, &edited, &part.repins, &callers, notices)?;
    }
    let repinned = Repinned::all(instances(), &after);
    let plans = plan_gate(lead, &changes, &repinned, &after, notices)?;

    let mut records = Vec::new();
    for part in parts {
        part.take_outcome(&after, &plans);
        // A provider that vend.yaml does not list has no history to add to.
        if project.provider_of_this_run.as_ref() != Some(part.component.id()) {
            records.extend(part.records()?);
        }
        notices.extend(part.warnings_about_edited_files());
    }
    changes.extend(project.write_history(snapshot.files, &records, force)?);
    Ok(changes)
}

/// The changes that vendor what the moves lack. Each step adds to the lock that the last one left.
fn bring_folders(lead: &Mover<'_>, parts: &[ComponentMove<'_>]) -> Result<ChangeSet> {
    let snapshot = lead.snapshot;
    let mut changes = ChangeSet::default();
    let mut add = |step: &dyn Fn(&Snapshot<'_>) -> Result<ChangeSet>| -> Result<()> {
        let brought = if changes.is_empty() {
            step(snapshot)?
        } else {
            let so_far = changes.over(snapshot.files);
            step(&snapshot.project.snapshot_of(&so_far, Conflicts::Refuse)?)?
        };
        changes.extend(brought);
        Ok(())
    };
    for part in parts {
        if !part.missing_versions().is_empty() {
            add(&|onto| part.restore(onto))?;
        }
    }
    let mut on_tracks = all_repins(parts);
    on_tracks.retain(|repin| repin.instance.is_on_track());
    if !on_tracks.is_empty() {
        add(&|onto| tracks::vendor(onto, &on_tracks, lead.direction))?;
    }
    Ok(changes)
}

fn all_repins<'a>(parts: &[ComponentMove<'a>]) -> Vec<Repin<'a>> {
    parts.iter().flat_map(|part| part.repins.clone()).collect()
}

/// Checks what the pins are to lead to, and gives the lock that then holds.
fn lock_destinations(
    snapshot: &Snapshot<'_>,
    parts: &mut [ComponentMove<'_>],
    changes: &mut ChangeSet,
    notices: &mut Vec<Diagnostic>,
) -> Result<Lock> {
    let files = changes.over(snapshot.files);
    let mut lock = lock_after(snapshot, changes)?.into_owned();
    for part in parts {
        part.lock_destination(&files, &mut lock, notices)?;
    }
    if lock.remotes != snapshot.lock.remotes {
        lock.write(snapshot.files, changes)?;
    }
    Ok(lock)
}

/// The plans, where the command or the stage asks for them.
fn plan_gate(
    lead: &Mover<'_>,
    changes: &ChangeSet,
    repinned: &[Repinned<'_>],
    after: &Stacks,
    notices: &mut Vec<Diagnostic>,
) -> Result<Vec<Planned>> {
    let project = lead.snapshot.project;
    let stage_asks = project
        .settings
        .stage(lead.stage)
        .is_some_and(|stage| stage.plan)
        && !project.workspace.is_dry_run();
    let is_rollback = lead.direction == Direction::Rollback;
    if !lead.options.plan && (is_rollback || !stage_asks) {
        return Ok(Vec::new());
    }
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let plans = plan::all(project, changes, repinned, after, &terraform)?;
    let terms = PlanLimits {
        // A rollback shows what it would destroy, and leaves the choice to whoever applies it.
        allow_destroy: lead.options.allow_destroy || is_rollback,
        allow_empty_state: lead.options.allow_empty_state || is_rollback,
        expect_no_changes: false,
    };
    let (errors, warnings): (Vec<_>, Vec<_>) = plans
        .verdicts(terms)
        .into_iter()
        .partition(Diagnostic::is_error);
    notices.extend(warnings);
    Error::unless_empty(errors)?;
    Ok(plans.made)
}
