//! From a decision to a verified change set.

use std::collections::{BTreeMap, BTreeSet};

use super::destination::Inspector;
use super::interface_changes::interface_changes;
use super::plan::{self, Planned, Repinned};
use super::provider_locks::lock_providers;
use super::remote_revisions::{Asking, lock_remote_revisions};
use super::verify::{Verifier, require_editable};
use super::{Direction, MovedPin, Mover, PreparedMove, tracks};
use crate::history::Record;
use crate::history::record::{Fingerprint, Move, MoveKind};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::{ChangeSet, Diagnostic, Error, InstanceId, RelPath, Result, Version};
use crate::policy::Decision;
use crate::policy::plans::PlanTerms;
use crate::stacks::{self, Instance, Repin, Stacks};
use crate::vendoring::{self, Locking};

impl Mover<'_, '_> {
    /// Works out every change for a decision, and verifies it. Nothing is written.
    pub fn prepare(&self, decision: Decision) -> Result<PreparedMove> {
        let next = match self.direction {
            Direction::Promote => self.next_command(&decision),
            Direction::Rollback => None,
        };
        let repins = self.repins(&decision);
        let mut moved = PreparedMove {
            kind: self.direction,
            component: self.component.id().clone(),
            stage: self.stage.clone(),
            moves: Vec::new(),
            exception: None,
            remaining: decision.remaining,
            interface: Vec::new(),
            plans: Vec::new(),
            next,
            changes: ChangeSet::default(),
        };
        // A refusal says all that there is to say, so these wait until none has come.
        let mut notices = decision.notices;
        if !repins.is_empty() {
            moved.exception = decision.exception;
            self.carry_out(repins, &mut moved, &mut notices)?;
        }
        self.snapshot.project.observer.notice_all(notices);
        Ok(moved)
    }

    /// The promotion that goes on from a decision, unless a pin there cannot move.
    fn next_command(&self, decision: &Decision) -> Option<String> {
        let mut parts = self.component.by_pipeline();
        parts.retain(|part| {
            part.instances().any(|instance| {
                decision
                    .moves
                    .iter()
                    .any(|planned| planned.id == instance.id)
            })
        });
        let [part] = parts.as_slice() else {
            return None;
        };
        let next = part
            .lockstep(decision.moves.first().map(|planned| &planned.to))
            .next_promotion(self.stage, decision)?;
        let is_stuck = part
            .instances()
            .any(|instance| instance.is_in(&next.stage) && instance.obstacle().is_some());
        (!is_stuck).then_some(next.command)
    }

    /// Goes through a decision as far as that needs no network and runs nothing, to see whether it
    /// would be refused.
    pub(super) fn rehearse(&self, decision: &Decision) -> Result<()> {
        let snapshot = self.snapshot;
        let mut repins = self.repins(decision);
        self.restore(&repins)?;
        let mut inspector = Inspector {
            component: self.component,
            git: snapshot.project,
            files: snapshot.files,
            lock: &snapshot.lock,
            direction: self.direction,
            warnings: &mut Vec::new(),
        };
        // A track has its new files only once the move has fetched them.
        if !repins.iter().any(|repin| repin.instance.is_on_track()) {
            inspector.inspect(&repins)?;
        }
        // Any commit will do to see where the edit goes.
        for repin in &mut repins {
            repin.revision = Some("a".repeat(40));
        }
        self.edit(
            &repins,
            &mut ChangeSet::default(),
            &snapshot.lock,
            &mut Vec::new(),
        )?;
        Ok(())
    }

    fn repins(&self, decision: &Decision) -> Vec<Repin<'_>> {
        decision
            .moves
            .iter()
            .filter_map(|planned| {
                Some(
                    self.snapshot
                        .repin(self.snapshot.stacks.get(&planned.id)?, &planned.to),
                )
            })
            .collect()
    }

    /// Adds the pins' edits to `changes`, verifies them, and gives the stacks as they will be.
    fn edit(
        &self,
        repins: &[Repin<'_>],
        changes: &mut ChangeSet,
        lock: &Lock,
        notices: &mut Vec<Diagnostic>,
    ) -> Result<Stacks> {
        let snapshot = self.snapshot;
        let edits = stacks::repin(snapshot.files, &snapshot.stacks, repins)?;
        require_editable(snapshot, &edits, self.terms.force)?;
        changes.extend(edits);
        let edited = changes.over(snapshot.files);
        let mut families = snapshot.manifests.families(lock);
        families.extend(snapshot.stacks.families.clone());
        let after = Stacks::resolve(snapshot.project.inputs(&edited), &families)?;
        let mut verifier = Verifier::new(snapshot, &edited, &after);
        verifier.only_these_moved(repins)?;
        for (from, to) in repins
            .iter()
            .filter_map(Repin::folders)
            .collect::<BTreeSet<_>>()
        {
            notices.extend(verifier.module_paths(from, to)?);
        }
        Ok(after)
    }

    fn carry_out(
        &self,
        mut repins: Vec<Repin<'_>>,
        moved: &mut PreparedMove,
        notices: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let snapshot = self.snapshot;
        let project = snapshot.project;
        let mut changes = self.restore(&repins)?;
        changes.extend(tracks::vendor(snapshot, &repins, self.direction)?);
        let restored = changes.over(snapshot.files);
        let mut lock = if changes.is_empty() {
            snapshot.lock.clone()
        } else {
            Lock::load(&restored, Conflicts::Refuse)?
        };
        let mut inspector = Inspector {
            component: self.component,
            git: project,
            files: &restored,
            lock: &lock,
            direction: self.direction,
            warnings: notices,
        };
        let fingerprints = inspector.inspect(&repins)?;
        let asking = match self.direction {
            Direction::Promote => Asking::Always,
            Direction::Rollback => Asking::IfPossible,
        };
        lock_remote_revisions(snapshot, &mut repins, &mut lock, asking)?;
        lock_providers(project, &mut repins)?;
        if lock.remotes != snapshot.lock.remotes {
            lock.write(snapshot.files, &mut changes)?;
        }
        let after = self.edit(&repins, &mut changes, &lock, notices)?;
        let edited = changes.over(snapshot.files);
        moved.interface = interface_changes(self, &edited, &repins, notices)?;
        let repinned = Repinned::all(repins.iter().map(|repin| repin.instance), &after);
        moved.plans = self.plan(&changes, &repinned, &after, notices)?;

        for Repin {
            instance, version, ..
        } in &repins
        {
            moved.moves.push(MovedPin {
                id: instance.id.clone(),
                from: instance.version.clone(),
                to: version.clone(),
                pin: after.get(&instance.id).and_then(Instance::location),
            });
        }
        changes.extend(project.write_history(
            snapshot.files,
            &self.records(moved, &fingerprints),
            self.terms.force,
        )?);
        moved.changes = changes;
        notices.extend(self.warnings_about_edited_files(&repins));
        Ok(())
    }

    /// A rollback brings a missing folder back by itself; a promotion asks for a pull.
    fn restore(&self, repins: &[Repin<'_>]) -> Result<ChangeSet> {
        let absent = repins.iter().filter(|repin| {
            !repin.instance.is_on_track()
                && repin.dir.as_ref().is_some_and(|dir| !self.is_on_disk(dir))
        });
        let missing: BTreeSet<&Version> = absent.map(|repin| &repin.version).collect();
        let Some(first) = missing.first() else {
            return Ok(ChangeSet::default());
        };
        if self.direction == Direction::Promote {
            return self.not_vendored(first).fail();
        }
        vendoring::restore(
            self.snapshot,
            self.component.id(),
            &missing,
            Locking::PreferCache,
        )
        .map_err(|mut error| {
            error.diagnostics.insert(0, self.not_vendored(first));
            error
        })
    }

    fn is_on_disk(&self, dir: &RelPath) -> bool {
        match self.snapshot.lock.targets.get(dir) {
            Some(locked) => locked
                .files
                .keys()
                .any(|file| self.snapshot.files.is_file(&dir.join(file.as_str()))),
            None => self.snapshot.has_code(dir),
        }
    }

    /// The plan gate, where the command or the stage asks for it.
    fn plan(
        &self,
        changes: &ChangeSet,
        repinned: &[Repinned<'_>],
        after: &Stacks,
        notices: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Planned>> {
        let project = self.snapshot.project;
        let stage_asks = project
            .settings
            .stage(self.stage)
            .is_some_and(|stage| stage.plan)
            && !project.workspace.is_dry_run();
        let is_rollback = self.direction == Direction::Rollback;
        if !self.terms.plan && (is_rollback || !stage_asks) {
            return Ok(Vec::new());
        }
        let plans = plan::all(
            project,
            changes,
            repinned,
            after,
            &plan::terraform(project, plan::DEFAULT_TIMEOUT),
        )?;
        let terms = PlanTerms {
            // A rollback shows what it would destroy, and leaves the choice to whoever applies it.
            allow_destroy: self.terms.allow_destroy || is_rollback,
            allow_empty_state: self.terms.allow_empty_state || is_rollback,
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

    /// One record for each pair of versions.
    fn records(
        &self,
        moved: &PreparedMove,
        fingerprints: &BTreeMap<Version, Fingerprint>,
    ) -> Vec<Record> {
        let mut by_versions: BTreeMap<_, Vec<InstanceId>> = BTreeMap::new();
        for pin in &moved.moves {
            by_versions
                .entry((&pin.from, &pin.to))
                .or_default()
                .push(pin.id.clone());
        }
        let kind = match self.direction {
            Direction::Promote => MoveKind::Promote,
            Direction::Rollback => MoveKind::Rollback,
        };
        let mut records = Vec::new();
        for ((from, to), instances) in by_versions {
            let mut destroys = Vec::new();
            for Planned { id, summary, .. } in &moved.plans {
                if instances.iter().any(|own| own.stack == id.stack) {
                    destroys.extend(
                        summary
                            .destruction()
                            .map(|what| format!("{} {what}", id.stack)),
                    );
                }
            }
            let event = Move {
                instances,
                from: from.clone(),
                fingerprint: fingerprints.get(to).copied().unwrap_or_default(),
                exception: moved.exception,
                destroys,
                rollout: self.terms.rollout.clone(),
                train: self.terms.train.clone(),
                ..Move::new(kind, self.stage.clone(), to.clone())
            };
            records.push(self.snapshot.project.record(
                self.component.id(),
                event.into(),
                self.terms.reason.as_deref(),
            ));
        }
        records
    }

    fn warnings_about_edited_files(&self, repins: &[Repin<'_>]) -> Vec<Diagnostic> {
        let mut files = BTreeSet::new();
        for pin in repins.iter().flat_map(|repin| &repin.instance.pins) {
            files.insert(&pin.home);
            files.extend(pin.site.as_ref().map(|site| &site.file));
        }
        let warnings = self
            .snapshot
            .stacks
            .problems
            .iter()
            .filter(|problem| !problem.is_error());
        warnings
            .filter(|warning| {
                warning
                    .location
                    .as_ref()
                    .is_some_and(|place| files.contains(&place.file))
            })
            .cloned()
            .collect()
    }
}
