//! The moves of one or several components in one stage, as one change. The stacks are edited,
//! resolved and planned for all of them together.

use super::interface_changes::interface_changes;
use super::plan::{self, Planned, Repinned};
use super::prepare::Part;
use super::{Direction, Mover, PreparedMove, gates, tracks, verify};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::{ChangeSet, Diagnostic, Error, Result};
use crate::policy::Decision;
use crate::policy::plans::PlanTerms;
use crate::project::{Project, Snapshot};
use crate::stacks::{Callers, Repin, Stacks};

/// Moves that are worked out and verified together.
#[derive(Default)]
pub struct Batch {
    pub moves: Vec<PreparedMove>,
    pub changes: ChangeSet,
}

impl Batch {
    /// The movers differ only in their component. Nothing is written.
    pub fn prepare(decisions: Vec<(Mover<'_, '_>, Decision)>) -> Result<Self> {
        let Some((lead, _)) = decisions.first() else {
            return Ok(Self::default());
        };
        let lead = *lead;
        let mut parts = Vec::new();
        // A refusal says all that there is to say, so these wait until none has come.
        let mut notices = Vec::new();
        for (mover, mut decision) in decisions {
            notices.append(&mut decision.notices);
            parts.push(Part::new(mover, decision));
        }
        let mut changes = ChangeSet::default();
        if parts.iter().any(|part| !part.repins.is_empty()) {
            changes = carry_out(&lead, &mut parts, &mut notices)?;
        }
        lead.snapshot.project.observer.notice_all(notices);
        Ok(Self {
            moves: parts.into_iter().map(|part| part.moved).collect(),
            changes,
        })
    }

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
    lead: &Mover<'_, '_>,
    parts: &mut [Part<'_, '_>],
    notices: &mut Vec<Diagnostic>,
) -> Result<ChangeSet> {
    let snapshot = lead.snapshot;
    let project = snapshot.project;
    let force = lead.terms.force;

    let mut changes = bring_folders(lead, parts)?;
    let lock = lock_destinations(snapshot, parts, &mut changes, notices)?;
    let repins = all_repins(parts);
    let after = verify::edit(snapshot, &repins, force, &mut changes, &lock, notices)?;

    let edited = changes.over(snapshot.files);
    let instances = || repins.iter().map(|repin| repin.instance);
    let callers = Callers::new(project.inputs(&edited), instances().collect());
    for part in parts.iter_mut() {
        part.moved.interface =
            interface_changes(&part.mover, &edited, &part.repins, &callers, notices)?;
    }
    let repinned = Repinned::all(instances(), &after);
    let plans = plan_gate(lead, &changes, &repinned, &after, notices)?;

    let mut records = Vec::new();
    for part in parts {
        part.take_outcome(&after, &plans);
        records.extend(part.records()?);
        notices.extend(part.warnings_about_edited_files());
    }
    changes.extend(project.write_history(snapshot.files, &records, force)?);
    Ok(changes)
}

/// The changes that vendor what the moves lack. Each step adds to the lock that the last one left.
fn bring_folders(lead: &Mover<'_, '_>, parts: &[Part<'_, '_>]) -> Result<ChangeSet> {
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
    for Part { mover, repins, .. } in parts {
        if !mover.missing_versions(repins).is_empty() {
            add(&|onto| mover.restore(onto, repins))?;
        }
    }
    let mut on_tracks = all_repins(parts);
    on_tracks.retain(|repin| repin.instance.is_on_track());
    if !on_tracks.is_empty() {
        add(&|onto| tracks::vendor(onto, &on_tracks, lead.direction))?;
    }
    Ok(changes)
}

fn all_repins<'a>(parts: &[Part<'a, '_>]) -> Vec<Repin<'a>> {
    parts.iter().flat_map(|part| part.repins.clone()).collect()
}

/// Checks what the pins are to lead to, and gives the lock that then holds.
fn lock_destinations(
    snapshot: &Snapshot<'_>,
    parts: &mut [Part<'_, '_>],
    changes: &mut ChangeSet,
    notices: &mut Vec<Diagnostic>,
) -> Result<Lock> {
    let files = changes.over(snapshot.files);
    let mut lock = if changes.is_empty() {
        snapshot.lock.clone()
    } else {
        Lock::load(&files, Conflicts::Refuse)?
    };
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
    lead: &Mover<'_, '_>,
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
    if !lead.terms.plan && (is_rollback || !stage_asks) {
        return Ok(Vec::new());
    }
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let plans = plan::all(project, changes, repinned, after, &terraform)?;
    let terms = PlanTerms {
        // A rollback shows what it would destroy, and leaves the choice to whoever applies it.
        allow_destroy: lead.terms.allow_destroy || is_rollback,
        allow_empty_state: lead.terms.allow_empty_state || is_rollback,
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
