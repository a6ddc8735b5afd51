//! The moves of one or several components in one stage, as one change. The stacks are edited,
//! resolved and planned for all of them together.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::callers::CallerReader;
use super::interface_changes::VersionReader;
use super::plan::{Planned, Repinned};
use super::remote_revisions::{Asking, lock_providers, lock_remote_revisions};
use super::{MovedPin, Mover, PreparedMove, callers, gates, not_vendored, plan, verify};
use crate::fetch::{Fetcher, Network};
use crate::history::record::{Fingerprint, Move, MoveKind, Start};
use crate::history::{Record, starts};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::generated::is_rollback_file;
use crate::model::{
    ChangeSet, Diagnostic, Error, Files, InstanceId, RelPath, Result, Stage, Version,
};
use crate::policy::callers::way_back;
use crate::policy::destination::{Inspector, understated};
use crate::policy::plans::PlanLimits;
use crate::policy::{Decision, Direction, InstanceMove};
use crate::project::{Component, Project, Snapshot};
use crate::stacks;
use crate::stacks::needs::Applied;
use crate::stacks::{Instance, Repin, Stacks};
use crate::vendoring;
use crate::vendoring::Locking;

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
        // These notices are held back until every check has passed, because they would only
        // distract from a refusal.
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

    /// Checks whether a move would be refused, without fetching anything or running any program.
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
        let after = verify::edit(
            snapshot,
            &part.repins,
            self.options.force,
            &mut changes,
            &lock,
            &mut Vec::new(),
        )?;
        if self.direction == Direction::Promote {
            // `status` must not wait for downloads, so remote versions are compared only if they are cached.
            let cached = snapshot.project.fetcher().quietly(Network::Offline);
            let callers = CallerReader::new(snapshot, [component.id()]);
            part.edit_callers(
                &cached,
                &callers,
                &after,
                &lock,
                &mut changes,
                &mut Vec::new(),
            )?;
        }
        Error::unless_empty(part.moved.missing)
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
            && self.moves.iter().all(|moved| moved.missing.is_empty())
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
    let mut after = verify::edit(snapshot, &repins, force, &mut changes, &lock, notices)?;
    let callers = CallerReader::new(snapshot, parts.iter().map(|part| part.component.id()));
    for part in parts.iter_mut() {
        part.edit_callers(
            project.fetcher(),
            &callers,
            &after,
            &lock,
            &mut changes,
            notices,
        )?;
    }
    let missing: Vec<Diagnostic> = parts
        .iter()
        .flat_map(|part| part.moved.missing.clone())
        .collect();
    // A pull request is the only place where a person can add what is missing.
    if !lead.options.is_proposed() {
        Error::unless_empty(missing.clone())?;
    }
    if parts.iter().any(|part| !part.moved.edits.is_empty()) {
        after = verify::prove(snapshot, &repins, &changes, &lock)?;
    }
    let repinned = Repinned::all(repins.iter().map(|repin| repin.instance), &after);
    let plans = if missing.is_empty() {
        plan_gate(lead, &changes, &repinned, &after, notices)?
    } else {
        Vec::new()
    };
    let mut records = Vec::new();
    for part in parts {
        part.take_outcome(&after, &plans);
        // A provider that vend.yaml does not list has no history to add to.
        if project.provider_of_this_run.as_ref() != Some(part.component.id()) {
            records.extend(part.records(!missing.is_empty())?);
        }
        notices.extend(part.warnings_about_edited_files());
    }
    changes.extend(project.write_history(snapshot.files, &records, snapshot.ledgers()?, force)?);
    Ok(changes)
}

/// Returns the file changes that vendor the folders which the moves need and the project lacks.
/// Each step builds on the lock that the previous step produced.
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
        add(&|onto| vendor(onto, &on_tracks, lead.direction))?;
    }
    Ok(changes)
}

fn all_repins<'a>(parts: &[ComponentMove<'a>]) -> Vec<Repin<'a>> {
    parts.iter().flat_map(|part| part.repins.clone()).collect()
}

/// Checks the folders and remote versions that the pins will point to, and returns the lock as it
/// will be after the move.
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

/// Runs `terraform plan` for the moving instances, if the command or the stage asks for plans.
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

/// One component's move, while the move is being prepared.
pub(super) struct ComponentMove<'a> {
    pub mover: Mover<'a>,
    pub component: &'a Component<'a>,
    pub repins: Vec<Repin<'a>>,
    pub moved: PreparedMove,
    retakes_held: bool,
    fingerprints: BTreeMap<Version, Fingerprint>,
}

/// Returns the `vend promote` command to suggest after this move, or `None` if there is no next
/// promotion, the move spans several pipelines, or the next stage's pins cannot be edited.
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
            exception: if repins.is_empty() {
                None
            } else {
                decision.exception
            },
            remaining: decision.remaining,
            standstill: decision.standstill,
            next,
            ..PreparedMove::new(mover.direction, component.id(), mover.stage)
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
            pipeline: &self.mover.snapshot.project.pipeline,
            git: self.mover.snapshot.project,
            past: self.mover.snapshot.project,
            base: None,
            files,
            lock,
            direction: self.mover.direction,
            warnings,
        };
        self.fingerprints = inspector.inspect(&self.repins)?;
        Ok(())
    }

    /// Handles a version folder that is missing from the checkout. A rollback restores the folder
    /// by itself, and a promotion fails and asks for `vend pull`.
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

    /// Checks the folders that the component moves to, and adds its remote versions and providers
    /// to the lock.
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

    /// Fills in the result of the move: where each pin stands in the stacks `after` the edit, and
    /// which of the `plans` belong to its stacks.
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

    /// Edits the inputs and `moved` blocks that go with the pins, and compares the versions. `changes` has the pins'
    /// edits, which lead to the stacks `after`.
    fn edit_callers(
        &mut self,
        fetcher: &Fetcher<'_>,
        caller_reader: &CallerReader<'_>,
        after: &Stacks,
        lock: &Lock,
        changes: &mut ChangeSet,
        notices: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let Mover {
            snapshot,
            direction,
            options,
            ..
        } = self.mover;
        // A manual move does not use the network for details that only inform, such as a changelog.
        let network = if options.is_proposed() {
            Network::Impatient
        } else {
            Network::Offline
        };
        let edited = changes.over(snapshot.files);
        let reader = VersionReader {
            snapshot,
            fetcher,
            before: (snapshot.files, &snapshot.lock),
            after: (&edited, lock),
        };
        let mut pairs = reader.pairs(&self.repins, network);
        let made = callers::make(
            &self.mover,
            caller_reader,
            self.component,
            &pairs,
            after,
            changes,
        )?;
        let own: BTreeSet<&RelPath> = made
            .edits
            .iter()
            .map(|edit| &edit.file)
            .filter(|file| !is_rollback_file(file.name()))
            .collect();
        let mut edits = ChangeSet::default();
        for (file, change) in changes.iter().filter(|(file, _)| own.contains(file)) {
            edits.put(snapshot.files, file, change.after.clone())?;
        }
        verify::require_editable(snapshot, &edits, options.force)?;
        for pair in &mut pairs {
            // Another stage's rollback may have written the blocks already.
            let has_reverse_blocks = |old: &&Instance| {
                after
                    .get(&old.id)
                    .and_then(|new| way_back::file_of(new, made.callers.get(&old.id)))
                    .is_some_and(|file| changes.over(snapshot.files).is_file(&file))
            };
            if direction == Direction::Rollback && pair.instances.iter().any(has_reverse_blocks) {
                pair.note_reverse_blocks();
            }
            let Some(mut comparison) =
                pair.compare(snapshot, &fetcher.quietly(network), &made.callers)
            else {
                notices.push(pair.unread(direction));
                continue;
            };
            notices.extend(understated(pair.from, pair.to, comparison.bump));
            if direction == Direction::Rollback {
                comparison.notes.clear();
            }
            self.moved.interface.push(comparison);
        }
        let (missing, remarks): (Vec<_>, Vec<_>) =
            made.problems.into_iter().partition(Diagnostic::is_error);
        notices.extend(remarks.clone());
        (self.moved.edits, self.moved.missing, self.moved.remarks) = (made.edits, missing, remarks);
        Ok(())
    }

    /// Makes one history record for each pair of old and new version. `is_draft` means that the
    /// stage's plans and gates could not run.
    pub fn records(&self, is_draft: bool) -> Result<Vec<Record>> {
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
                is_draft,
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

    /// Lists the starting versions that the history has not recorded yet. All pipelines are
    /// included, because they share one history page.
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

/// Returns the changes to the track folders and to the lock. The edit to the manifest is made
/// elsewhere.
pub fn vendor(
    snapshot: &Snapshot<'_>,
    repins: &[Repin<'_>],
    direction: Direction,
) -> Result<ChangeSet> {
    let on_tracks = repins.iter().filter(|repin| repin.instance.is_on_track());
    let dirs: BTreeSet<_> = on_tracks.filter_map(|repin| repin.instance.dir()).collect();
    if dirs.is_empty() {
        return Ok(ChangeSet::default());
    }
    let edits = stacks::repin(snapshot.inputs(), &snapshot.stacks, repins)?;
    let edited = edits.over(snapshot.files);
    let locking = match direction {
        Direction::Promote => Locking::Extend,
        Direction::Rollback => Locking::PreferCache,
    };
    vendoring::pull_folders(
        &snapshot.project.snapshot_of(&edited, Conflicts::Refuse)?,
        &dirs,
        locking,
    )
}
