//! One component's part in a change: from its decision to its folders, its pins and its records.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Planned;
use super::provider_locks::lock_providers;
use super::remote_revisions::{Asking, lock_remote_revisions};
use super::{MovedPin, Mover, PreparedMove};
use crate::history::record::{Fingerprint, Move, MoveKind, Start};
use crate::history::{Record, starts};
use crate::manifest::lock::Lock;
use crate::model::{ChangeSet, Diagnostic, Files, InstanceId, RelPath, Result, Stage, Version};
use crate::policy::destination::Inspector;
use crate::policy::{Decision, Direction, InstanceMove};
use crate::project::{Component, Snapshot};
use crate::promotion::select::not_vendored;
use crate::stacks::needs::Applied;
use crate::stacks::{Instance, Repin, Stacks};
use crate::vendoring::{self, Locking};

/// A move while it is being worked out.
pub(super) struct ComponentMove<'a> {
    pub mover: Mover<'a>,
    pub component: &'a Component<'a>,
    pub repins: Vec<Repin<'a>>,
    pub moved: PreparedMove,
    retakes_held: bool,
    fingerprints: BTreeMap<Version, Fingerprint>,
}

/// The promotion that goes on from a decision, unless a pin there cannot move.
fn next_command(component: &Component<'_>, stage: &Stage, decision: &Decision) -> Option<String> {
    let mut parts = component.by_pipeline();
    let moving: BTreeSet<&InstanceId> = decision.moves.iter().map(|each| &each.id).collect();
    parts.retain(|part| {
        part.instances()
            .any(|instance| moving.contains(&instance.id))
    });
    let [part] = parts.as_slice() else {
        return None;
    };
    let next = part
        .lockstep(decision.moves.first().map(|planned| &planned.to))
        .next_promotion(stage, decision)?;
    let is_stuck = part
        .instances()
        .any(|instance| instance.is_in(&next.stage) && instance.obstacle().is_some());
    (!is_stuck).then_some(next.command)
}

impl<'a> ComponentMove<'a> {
    pub fn new(mover: Mover<'a>, component: &'a Component<'a>, decision: Decision) -> Self {
        let snapshot = mover.snapshot;
        let repin = |planned: &InstanceMove| {
            Some(snapshot.repin(snapshot.stacks.get(&planned.id)?, &planned.to))
        };
        let repins: Vec<Repin<'a>> = decision.moves.iter().filter_map(repin).collect();
        let next = match mover.direction {
            Direction::Promote => next_command(component, mover.stage, &decision),
            Direction::Rollback => None,
        };
        let moved = PreparedMove {
            kind: mover.direction,
            component: component.id().clone(),
            stage: mover.stage.clone(),
            moves: Vec::new(),
            exception: if repins.is_empty() {
                None
            } else {
                decision.exception
            },
            remaining: decision.remaining,
            standstill: decision.standstill,
            interface: Vec::new(),
            plans: Vec::new(),
            next,
        };
        Self {
            mover,
            component,
            repins,
            moved,
            retakes_held: decision.retakes_held,
            fingerprints: BTreeMap::new(),
        }
    }

    pub fn inspect(
        &mut self,
        files: &dyn Files,
        lock: &Lock,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let mut inspector = Inspector {
            ledger: self.component.ledger(),
            git: self.mover.snapshot.project,
            files,
            lock,
            direction: self.mover.direction,
            warnings,
        };
        self.fingerprints = inspector.inspect(&self.repins)?;
        Ok(())
    }

    /// A rollback brings a missing folder back by itself; a promotion asks for a pull.
    pub fn restore(&self, onto: &Snapshot<'_>) -> Result<ChangeSet> {
        let missing = self.missing_versions();
        let Some(first) = missing.first() else {
            return Ok(ChangeSet::default());
        };
        if self.mover.direction == Direction::Promote {
            return not_vendored(self.component, first).fail();
        }
        vendoring::restore(onto, self.component.id(), &missing, Locking::PreferCache).map_err(
            |mut error| {
                error
                    .diagnostics
                    .insert(0, not_vendored(self.component, first));
                error
            },
        )
    }

    pub fn missing_versions(&self) -> BTreeSet<&Version> {
        let snapshot = self.mover.snapshot;
        let is_on_disk = |dir: &RelPath| match snapshot.lock.targets.get(dir) {
            Some(locked) => locked
                .files
                .keys()
                .any(|file| snapshot.files.is_file(&dir.join(file.as_str()))),
            None => snapshot.has_code(dir),
        };
        let in_folders = self
            .repins
            .iter()
            .filter(|repin| !repin.instance.is_on_track());
        let folders: BTreeMap<&RelPath, &Version> = in_folders
            .filter_map(|repin| Some((repin.dir.as_ref()?, &repin.version)))
            .collect();
        folders
            .into_iter()
            .filter(|(dir, _)| !is_on_disk(dir))
            .map(|(_, version)| version)
            .collect()
    }

    /// Checks the folders that it moves to, and locks the remote versions and providers.
    pub fn lock_destination(
        &mut self,
        files: &dyn Files,
        lock: &mut Lock,
        notices: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let snapshot = self.mover.snapshot;
        self.inspect(files, lock, notices)?;
        let asking = match self.mover.direction {
            Direction::Promote => Asking::Always,
            Direction::Rollback => Asking::IfPossible,
        };
        lock_remote_revisions(snapshot, &mut self.repins, lock, asking)?;
        lock_providers(snapshot.project, &mut self.repins)
    }

    /// Notes where its pins stand `after` the edit, and which of the `plans` are of its stacks.
    pub fn take_outcome(&mut self, after: &Stacks, plans: &[Planned]) {
        let mut unplanned: BTreeMap<Applied, &Repin<'_>> = BTreeMap::new();
        for repin in &self.repins {
            let id = &repin.instance.id;
            self.moved.moves.push(MovedPin {
                id: id.clone(),
                from: repin.instance.version.clone(),
                to: repin.version.clone(),
                pin: after.get(id).and_then(Instance::location),
            });
            unplanned
                .entry(Applied::of(repin.instance))
                .or_insert(repin);
        }
        for planned in plans {
            if let Some(repin) = unplanned.remove(&planned.applied) {
                self.moved.plans.push(Planned {
                    id: repin.instance.id.clone(),
                    version: Some(repin.version.clone()),
                    ..planned.clone()
                });
            }
        }
    }

    /// One record for each pair of versions.
    pub fn records(&self) -> Result<Vec<Record>> {
        let Self { mover, moved, .. } = self;
        let mut starts = self.unrecorded_starts()?;
        let mut by_versions: BTreeMap<_, Vec<InstanceId>> = BTreeMap::new();
        for pin in &moved.moves {
            by_versions
                .entry((&pin.from, &pin.to))
                .or_default()
                .push(pin.id.clone());
        }
        let kind = match mover.direction {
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
                fingerprint: self.fingerprints.get(to).copied().unwrap_or_default(),
                exception: moved.exception,
                destroys,
                retakes_held: self.retakes_held,
                rollout: mover.options.rollout.clone(),
                train: mover.options.train.clone(),
                changed: self.what_changes(from.as_ref(), to),
                starts: std::mem::take(&mut starts),
                ..Move::new(kind, mover.stage.clone(), to.clone())
            };
            let record = mover.snapshot.project.record(
                self.component.id(),
                event.into(),
                mover.options.reason.as_deref(),
            );
            records.push(Record {
                time: mover.options.time.unwrap_or(record.time),
                ..record
            });
        }
        Ok(records)
    }

    /// Those of every pipeline, since they share the page.
    fn unrecorded_starts(&self) -> Result<Vec<Start>> {
        let snapshot = self.mover.snapshot;
        let id = self.component.id();
        Ok(starts::unrecorded(
            snapshot.component_as_seen(id)?.ledger(),
            snapshot.records()?.of(id),
            snapshot.git_history().completeness,
        ))
    }

    fn what_changes(&self, from: Option<&Version>, to: &Version) -> Option<String> {
        if self.mover.direction == Direction::Rollback {
            return None;
        }
        let from = from?;
        let mut comparisons = self.moved.interface.iter();
        comparisons
            .find(|compared| compared.from == from.as_str() && compared.to == to.as_str())?
            .headline()
    }

    pub fn warnings_about_edited_files(&self) -> Vec<Diagnostic> {
        let mut files = BTreeSet::new();
        for pin in self.repins.iter().flat_map(|repin| &repin.instance.pins) {
            files.insert(&pin.stack_path);
            files.extend(pin.site.as_ref().map(|site| &site.file));
        }
        let warnings = self
            .mover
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
