//! The facts that lockstep goes by: what is kept, passed, owed and held.
//!
//! An instance *keeps* each version that it has run, until it goes below it. A stage has *passed* a
//! version that all its instances keep, once it has soaked and unless it is rejected. An instance
//! *owes* each version above its pin that the stage before has passed. A version that a stage went
//! back from is *held* there.
//!
//! ```text
//! staging/a  ran 1, 2, 3, 4, then went back to 3    keeps 1 2 3; 4 is held
//! staging/b  ran 1, 2                               keeps 1 2
//! prod/a     ran 1                                  owes 2; 3 waits for staging/b
//! ```

pub mod admission;
pub mod applying;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use super::admission::Violation;
use super::instance_history::InstanceHistory;
use super::order::Order;
use super::patches::{has_dropped_patch, lost};
use crate::history::Apply;
use crate::history::receipt::Receipt;
use crate::history::{ApplyState, EventKind, Ledger, Record, Step};
use crate::model::pipeline::ReceiptRule;
use crate::model::settings::LockstepMode;
use crate::model::{
    ComponentId, InstanceId, MoveArgs, Pipeline, Stage, Suggestion, Version, VersionArg,
};

/// The versions that are available to a stage, besides those that have been pinned.
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    pub available: Vec<Version>,
    /// The manifest's version.
    pub declared: Option<Version>,
    /// A version that the command names, available or not.
    pub named: Option<Version>,
}

/// The reason why a stage has not passed a version.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocked {
    Rejected,
    NeverRan,
    RolledBack,
    /// These instances have not taken the version yet.
    Lagging(Vec<InstanceId>),
    /// These instances are on a newer version, and either skipped this one or rolled back from it.
    Skipped(Vec<InstanceId>),
    /// These instances are pinned to the version, and have no receipt for it.
    Unapplied(Vec<InstanceId>),
    /// The last apply of the version failed in these instances.
    Failed(Vec<Receipt>),
    /// The version soaks until this time. None means that the soak has not begun, because the pin
    /// is not on the default branch yet.
    Soaking(Option<Timestamp>),
}

impl Blocked {
    /// Whether only a soak or an apply is missing, so that waiting is enough.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Soaking(_) | Self::Unapplied(_))
    }

    /// Whether the stage has started on the version, and may still pass it.
    pub fn is_under_way(&self) -> bool {
        self.is_temporary() || matches!(self, Self::Lagging(_) | Self::Failed(_))
    }
}

/// Whether a stage has passed one version, and if not, why.
#[derive(Clone)]
pub struct Verdict<'a> {
    pub version: &'a Version,
    pub passed: Result<(), Blocked>,
}

/// A stage's verdict on each version that it keeps, oldest first.
type Verdicts<'a> = Rc<[Verdict<'a>]>;

/// One component's history in one pipeline, prepared so that it can answer which version may move
/// where.
///
/// This is the central type of the rules. It borrows a [`Ledger`], puts the component's versions in
/// one [`Order`], and works out what each instance keeps. It never reads a file or a clock, so the
/// same history always gives the same answers. `promote`, `rollback`, `check` and rollouts all
/// decide through [`Lockstep::admit`].
pub struct Lockstep<'a> {
    pub ledger: &'a Ledger,
    pub pipeline: &'a Pipeline,
    pub order: Order,
    pub candidates: Candidates,
    pub now: Timestamp,
    instances: BTreeMap<&'a Stage, Vec<InstanceHistory<'a>>>,
    /// The verdicts, cached by stage and instance name, since thousands of instances may ask the
    /// same question.
    verdicts: Answers<Arc<str>, Verdicts<'a>>,
    stage_violations: Answers<Version, Rc<[Violation]>>,
}

/// A cache of answers, by a stage and one more key.
type Answers<Key, Answer> = RefCell<HashMap<(Stage, Key), Answer>>;

impl<'a> Lockstep<'a> {
    /// Prepares a ledger for the rules. Commands should get their `Lockstep` from `project`, which
    /// checks first that the ledger is complete.
    pub fn new(
        ledger: &'a Ledger,
        pipeline: &'a Pipeline,
        candidates: Candidates,
        now: Timestamp,
    ) -> Self {
        let others = ledger
            .rejection_bounds()
            .chain(&candidates.available)
            .chain(&candidates.named);
        let order = Order::new(ledger, pipeline, &others.cloned().collect::<Vec<_>>());
        Self {
            candidates,
            ..Self::with_order(ledger, pipeline, order, now)
        }
    }

    /// Like `new`, with a given order of versions. `check --base` uses this to judge the base and
    /// today by the same order.
    pub(super) fn with_order(
        ledger: &'a Ledger,
        pipeline: &'a Pipeline,
        order: Order,
        now: Timestamp,
    ) -> Self {
        let mut instances: BTreeMap<&Stage, Vec<InstanceHistory<'_>>> = BTreeMap::new();
        for timeline in &ledger.timelines {
            instances
                .entry(&timeline.stage)
                .or_default()
                .push(InstanceHistory::new(timeline, &order));
        }
        Self {
            ledger,
            pipeline,
            order,
            candidates: Candidates::default(),
            now,
            instances,
            verdicts: RefCell::default(),
            stage_violations: RefCell::default(),
        }
    }

    pub fn component(&self) -> &'a ComponentId {
        &self.ledger.component
    }

    /// The instances that a stage has or had.
    fn all(&self, stage: &Stage) -> &[InstanceHistory<'a>] {
        self.instances.get(stage).map_or(&[], Vec::as_slice)
    }

    /// The instances that a stage has today.
    pub fn present(
        &self,
        stage: &Stage,
    ) -> impl Iterator<Item = &InstanceHistory<'a>> + Clone + use<'_, 'a> {
        self.all(stage)
            .iter()
            .filter(|instance| instance.is_present())
    }

    pub fn is_in(&self, stage: &Stage) -> bool {
        self.present(stage).next().is_some()
    }

    /// Whether a stage has an enabled instance of the component. A stage without one is left out of
    /// the order.
    pub fn runs_in(&self, stage: &Stage) -> bool {
        self.present(stage).any(InstanceHistory::is_enabled)
    }

    /// The versions that a stage is on, oldest first.
    pub fn pins(&self, stage: &Stage) -> Vec<&'a Version> {
        self.order
            .sorted(self.present(stage).filter_map(InstanceHistory::pin))
    }

    /// The stages that have the component, in order.
    pub fn stages(&self) -> Vec<Stage> {
        self.pipeline.arrange(
            self.instances
                .keys()
                .copied()
                .filter(|stage| self.is_in(stage)),
        )
    }

    /// The nearest earlier stage that runs the component.
    pub fn previous(&self, stage: &Stage) -> Option<&'a Stage> {
        self.pipeline
            .before(stage)
            .iter()
            .rfind(|earlier| self.runs_in(earlier))
    }

    /// The nearest later stage that has the component.
    pub fn next(&self, stage: &Stage) -> Option<&'a Stage> {
        self.pipeline
            .after(stage)
            .iter()
            .find(|later| self.is_in(later))
    }

    /// Whether the instance is on an older version than `version`, or has no version.
    pub fn is_below(&self, instance: &InstanceHistory<'_>, version: &Version) -> bool {
        instance
            .pin()
            .is_none_or(|pin| self.order.is_newer(version, pin))
    }

    pub(super) fn keeps_patches(&self, instance: &InstanceHistory<'_>, version: &Version) -> bool {
        instance
            .pin()
            .is_none_or(|pin| lost(&self.ledger.provenance, pin, version).is_empty())
    }

    /// The record that rejects a version, unless a later one lifts that.
    pub fn rejection(&self, version: &Version) -> Option<&'a Record> {
        let mut records = self.ledger.rejections.iter().map(|stored| &stored.record);
        let latest = records.rfind(|record| {
            record
                .range()
                .is_some_and(|range| self.order.is_within(version, range))
        })?;
        (latest.kind() == EventKind::Reject).then_some(latest)
    }

    pub fn is_rejected(&self, version: &Version) -> bool {
        self.rejection(version).is_some()
    }

    pub fn keeps(&self, stage: &Stage, version: &Version) -> bool {
        self.all(stage)
            .iter()
            .any(|instance| instance.took(version).is_some())
    }

    /// The versions that any instance of the stage has run without rolling back from them, oldest
    /// first.
    pub fn kept(&self, stage: &Stage) -> Vec<&'a Version> {
        self.order
            .sorted(self.all(stage).iter().flat_map(InstanceHistory::kept))
    }

    /// The versions that a stage keeps, up to its newest pin. Newer versions are left out, because
    /// only a removed instance can keep one, and no later stage should count as behind it.
    pub(super) fn current(&self, stage: &Stage) -> Vec<&'a Version> {
        let mut versions = self.kept(stage);
        versions.retain(self.is_up_to_newest_pin(stage));
        versions
    }

    fn is_up_to_newest_pin(&self, stage: &Stage) -> impl Fn(&&Version) -> bool {
        let newest = self.pins(stage).pop();
        move |version| newest.is_none_or(|newest| !self.order.is_newer(version, newest))
    }

    /// Whether an instance of the stage rolled back from `version`, and none has moved up to it
    /// since.
    pub fn is_held(&self, stage: &Stage, version: &Version) -> bool {
        let Some(dropped) = self.last_drop(stage, version).map(|step| step.sequence) else {
            return false;
        };
        let mut moves = self
            .all(stage)
            .iter()
            .flat_map(|instance| instance.timeline.moves());
        !moves.any(|(from, step)| {
            step.sequence > dropped
                && step.to.running() == Some(version)
                && from
                    .version()
                    .is_some_and(|from| self.order.is_newer(version, from))
        })
    }

    /// The stage's most recent rollback from `version`.
    pub(super) fn last_drop(&self, stage: &Stage, version: &Version) -> Option<&'a Step> {
        self.all(stage)
            .iter()
            .flat_map(|instance| instance.drops_of(version))
            .max_by_key(|step| step.sequence)
    }

    /// The versions that the previous stage has passed, and that an instance does not owe only because
    /// they lack its patches. Oldest first.
    pub(super) fn passed_without_patches(
        &self,
        instance: &InstanceHistory<'_>,
    ) -> Vec<&'a Version> {
        let mut versions = self
            .previous(instance.stage())
            .map(|previous| self.kept(previous))
            .unwrap_or_default();
        versions.retain(|version| {
            self.is_below(instance, version)
                && !self.keeps_patches(instance, version)
                && self.offered(instance, version).is_ok()
        });
        versions
    }

    /// The arguments for a suggested command that moves a stage of this pipeline.
    pub fn move_args<'s>(
        &'s self,
        version: impl Into<VersionArg<'s>>,
        stage: &'s Stage,
    ) -> MoveArgs<'s> {
        MoveArgs::new(
            self.component(),
            version,
            stage,
            self.ledger.pipeline.as_ref(),
        )
    }

    pub fn promote_command<'s>(
        &'s self,
        version: impl Into<VersionArg<'s>>,
        stage: &'s Stage,
    ) -> String {
        Suggestion::Promote(self.move_args(version, stage)).to_string()
    }

    pub fn rollback_command<'s>(
        &'s self,
        version: impl Into<VersionArg<'s>>,
        stage: &'s Stage,
    ) -> String {
        Suggestion::Rollback(self.move_args(version, stage)).to_string()
    }

    /// Whether any instance of the stage ever went from one version to another.
    pub fn has_moved(&self, stage: &Stage) -> bool {
        let mut moves = self
            .all(stage)
            .iter()
            .flat_map(|instance| instance.timeline.moves());
        moves.any(|(from, step)| {
            from.version()
                .zip(step.to.version())
                .is_some_and(|(from, to)| from != to)
        })
    }

    /// The instances of `stage` that an instance called `name` in the next stage must wait for.
    /// Those are the instances with the same name, or all instances if none has that name.
    fn peers(&self, stage: &Stage, name: &Arc<str>) -> Vec<&InstanceHistory<'a>> {
        let mut peers: Vec<_> = self.all(stage).iter().collect();
        if self
            .present(stage)
            .any(|instance| instance.is_enabled() && instance.id().name == *name)
        {
            peers.retain(|instance| instance.id().name == *name);
        }
        peers
    }

    fn verdicts(&self, stage: &Stage, name: &Arc<str>) -> Verdicts<'a> {
        let mut known = self.verdicts.borrow_mut();
        let verdicts = known
            .entry((stage.clone(), name.clone()))
            .or_insert_with(|| {
                let peers = self.peers(stage, name);
                let kept = self
                    .order
                    .sorted(peers.iter().flat_map(|instance| instance.kept()));
                kept.into_iter()
                    .filter(self.is_up_to_newest_pin(stage))
                    .map(|version| Verdict {
                        version,
                        passed: self.ask(stage, &peers, version),
                    })
                    .collect()
            });
        verdicts.clone()
    }

    /// Whether `stage` has passed `version`, as far as the next stage's instances called `name` are
    /// concerned.
    pub fn passed(&self, stage: &Stage, name: &Arc<str>, version: &Version) -> Result<(), Blocked> {
        match self
            .verdicts(stage, name)
            .iter()
            .find(|verdict| verdict.version == version)
        {
            Some(verdict) => verdict.passed.clone(),
            None => self.ask(stage, &self.peers(stage, name), version),
        }
    }

    /// Whether the given instances of a stage have together passed a version. This is where the
    /// definition of "passed" is applied.
    fn ask(
        &self,
        stage: &Stage,
        peers: &[&InstanceHistory<'a>],
        version: &Version,
    ) -> Result<(), Blocked> {
        if self.is_rejected(version) {
            return Err(Blocked::Rejected);
        }
        let takers: Vec<&InstanceHistory<'a>> = peers
            .iter()
            .copied()
            .filter(|instance| instance.took(version).is_some())
            .collect();
        if takers.is_empty() {
            let ran = peers
                .iter()
                .any(|instance| instance.drops_of(version).next().is_some());
            return Err(if ran {
                Blocked::RolledBack
            } else {
                Blocked::NeverRan
            });
        }

        let rank = self.order.rank(version);
        let mut ahead = Vec::new();
        let mut behind = Vec::new();
        for instance in peers {
            if !instance.is_enabled()
                || instance.took(version).is_some()
                || instance.began_above(rank)
            {
                continue;
            }
            if self.went_past(instance, version) {
                ahead.push(instance.id().clone());
            } else {
                behind.push(instance.id().clone());
            }
        }
        require_no_failure(&takers, version)?;
        if !ahead.is_empty() {
            return Err(Blocked::Skipped(ahead));
        }
        if !behind.is_empty() {
            return Err(Blocked::Lagging(behind));
        }
        let mut since: Vec<Option<Timestamp>> = takers
            .iter()
            .map(|instance| instance.took(version)?.soaks_since())
            .collect();
        let rule = self.pipeline.receipt_rule(stage);
        if rule != ReceiptRule::Ignored {
            since.extend(require_receipts(&takers, version, rule)?.map(Some));
        }
        self.soaked(stage, since)
    }

    /// Whether an instance went from below a version to above it, so that its stage cannot pass it.
    pub fn went_past(&self, instance: &InstanceHistory<'_>, version: &Version) -> bool {
        instance.is_enabled()
            && instance
                .pin()
                .is_some_and(|pin| self.order.is_newer(pin, version))
            && instance.took(version).is_none()
            && !instance.began_above(self.order.rank(version))
    }

    /// Checks that a stage's soak is over. The soak counts from the latest of `times`, and has not
    /// begun if any of them is None.
    fn soaked(&self, stage: &Stage, times: Vec<Option<Timestamp>>) -> Result<(), Blocked> {
        if self.pipeline.soak(stage).is_none() {
            return Ok(());
        }
        let times: Option<Vec<Timestamp>> = times.into_iter().collect();
        let Some(since) = times.and_then(|times| times.into_iter().max()) else {
            return Err(Blocked::Soaking(None));
        };
        let until = ends(self.pipeline, stage, since);
        if until <= self.now {
            Ok(())
        } else {
            Err(Blocked::Soaking(Some(until)))
        }
    }

    /// The previous stage's verdict on each version that is newer than the instance's pin, oldest
    /// first.
    pub fn ahead_of(&self, instance: &InstanceHistory<'_>) -> Vec<Verdict<'a>> {
        let Some(previous) = self.previous(instance.stage()) else {
            return Vec::new();
        };
        // An instance without a version joins its stage where that stands.
        if instance.pin().is_none()
            && let Some(&version) = self.pins(instance.stage()).last()
            && !self.is_rejected(version)
        {
            return vec![Verdict {
                version,
                passed: Ok(()),
            }];
        }
        let verdicts = self.verdicts(previous, &instance.id().name);
        // One that has left its versions does not start again from the oldest.
        let last_run = match instance.pin() {
            None => instance.kept().next_back(),
            Some(_) => None,
        };
        let mut ahead: Vec<Verdict<'a>> = verdicts
            .iter()
            .filter(|verdict| {
                self.is_below(instance, verdict.version)
                    && last_run.is_none_or(|last| !self.order.is_newer(last, verdict.version))
                    && self.keeps_patches(instance, verdict.version)
            })
            .cloned()
            .collect();
        // No version gets past one that failed, until that is rejected.
        if self.pipeline.mode == LockstepMode::EveryVersion
            && let Some(failed) = ahead
                .iter()
                .position(|verdict| matches!(verdict.passed, Err(Blocked::Failed(_))))
        {
            ahead.truncate(failed + 1);
        }
        ahead
    }

    /// The versions that an instance owes, oldest first: those newer than its pin that the previous
    /// stage has passed.
    pub fn owed(&self, instance: &InstanceHistory<'_>) -> Vec<&'a Version> {
        let passed = self
            .ahead_of(instance)
            .into_iter()
            .filter(|verdict| verdict.passed.is_ok());
        passed.map(|verdict| verdict.version).collect()
    }

    /// The version that the first stage takes if none is named: the newest available version that
    /// is not rejected.
    pub fn newest(&self) -> Option<&Version> {
        let provenance = &self.ledger.provenance;
        let is_usable = |version: &&Version| {
            !self.is_rejected(version) && !has_dropped_patch(provenance, version)
        };
        // A commit that was once tried does not hide which of the numbered versions at hand is the newest.
        if self.order.all_numbered
            || provenance
                .sort(&self.candidates.available)
                .is_some_and(|sorted| !sorted.is_empty())
        {
            self.order.newest(
                self.candidates
                    .available
                    .iter()
                    .filter(is_usable)
                    .filter(|version| self.order.is_numbered(version)),
            )
        } else {
            let declared = self.candidates.declared.as_ref()?;
            std::iter::once(declared)
                .chain(provenance.patched_versions_of(declared))
                .rfind(is_usable)
        }
    }

    /// Whether the previous stage has passed `version` for this instance. For the first stage, any
    /// version that is not rejected counts as passed.
    pub(super) fn offered(
        &self,
        instance: &InstanceHistory<'_>,
        version: &Version,
    ) -> Result<(), Blocked> {
        match self.previous(instance.stage()) {
            Some(previous) => self.passed(previous, &instance.id().name, version),
            None if self.is_rejected(version) => Err(Blocked::Rejected),
            None => Ok(()),
        }
    }
}

/// Fails if an instance that took the version failed to apply it. An instance that is removed or
/// disabled does not count, since it could never clear its failure.
pub fn require_no_failure(
    takers: &[&InstanceHistory<'_>],
    version: &Version,
) -> Result<(), Blocked> {
    let mut failures = Vec::new();
    for instance in takers.iter().filter(|instance| instance.is_enabled()) {
        if let ApplyState::Failed(receipt) = instance.state_of(version) {
            failures.push(Receipt {
                id: instance.id().clone(),
                ..receipt.clone()
            });
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Blocked::Failed(failures))
    }
}

/// Checks that the instances which took a version have applied it, and returns the time of the last
/// such apply. None if all of them left the version before they had receipts.
fn require_receipts(
    takers: &[&InstanceHistory<'_>],
    version: &Version,
    rule: ReceiptRule,
) -> Result<Option<Timestamp>, Blocked> {
    let mut last = None;
    let mut has_run = false;
    let mut awaited = Vec::new();
    let mut skipped = Vec::new();
    for instance in takers {
        match evidence(instance, version, rule) {
            ApplyEvidence::Ran(time) => {
                has_run = true;
                last = last.max(time);
            }
            ApplyEvidence::NotNeeded => {}
            ApplyEvidence::Awaited => awaited.push(instance.id().clone()),
            ApplyEvidence::Skipped => skipped.push(instance.id().clone()),
        }
    }
    if !skipped.is_empty() {
        Err(Blocked::Skipped(skipped))
    } else if !awaited.is_empty() {
        Err(Blocked::Unapplied(awaited))
    } else if has_run {
        Ok(last)
    } else {
        Err(Blocked::NeverRan)
    }
}

/// What one instance's receipts show about a version that it took.
enum ApplyEvidence {
    /// The instance applied the version at this time. None means that it ran the version before it
    /// had receipts.
    Ran(Option<Timestamp>),
    NotNeeded,
    Awaited,
    /// The instance moved on to a newer version without applying this one.
    Skipped,
}

fn evidence(instance: &InstanceHistory<'_>, version: &Version, rule: ReceiptRule) -> ApplyEvidence {
    let has_left_it = instance.pin() != Some(version);
    let is_overwritten = !has_left_it && instance.timeline.is_pin_overwritten();
    let is_success = |apply: &&Apply| {
        apply.step.is_some() && apply.receipt.is_success() && apply.receipt.version == *version
    };
    let of_other_code = instance
        .timeline
        .applies
        .iter()
        .rfind(is_success)
        .is_some_and(|last| last.is_of_other_code);
    if let ApplyState::Applied(receipt) = instance.state_of(version)
        && !is_overwritten
        && !of_other_code
    {
        return ApplyEvidence::Ran(Some(receipt.run.time));
    }
    let has_receipts = instance
        .timeline
        .applies
        .iter()
        .any(|apply| apply.step.is_some());
    if (has_left_it && instance.left_before_receipts(version))
        || (!has_receipts && (!instance.is_enabled() || rule == ReceiptRule::OnceRecorded))
    {
        ApplyEvidence::Ran(None)
    } else if !instance.is_enabled() {
        ApplyEvidence::NotNeeded
    } else if has_left_it && has_receipts {
        ApplyEvidence::Skipped
    } else {
        // With no receipt at all, they may only not have been fetched.
        ApplyEvidence::Awaited
    }
}

/// When the soak ends for a version that reached `stage` at `since`. Without a soak that is at
/// once.
pub fn ends(pipeline: &Pipeline, stage: &Stage, since: Timestamp) -> Timestamp {
    let soak = pipeline.soak(stage).unwrap_or_default();
    since.checked_add(soak).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::{Story, words};

    #[test]
    fn what_prod_owes() {
        for (story, expected) in [
            ("staging/a: 1 2 3; prod/a: 1", "2 3"),
            ("staging/a: 1 2 3 4 3; staging/b: 1 2; prod/a: 1", "2"),
            ("staging/a: 1 2 3; prod/a: 1; rejected: 2", "3"),
            ("staging/a: 1 2 3; staging/b: 1 3; prod/a: 1", "3"),
            // One that began later, or is gone, is not waited for.
            ("staging/a: 1 2 3; staging/b: 3; prod/a: 1", "2 3"),
            ("staging/a: 1 2; staging/b: 1 -; prod/a: 1", "2"),
            // A stage without the component is left out.
            ("dev/a: 1 2; prod/a: 1", "2"),
            ("staging/a: 1 2 3; prod/a: ?; prod/b: 2", "2"),
            ("staging/a: 1 2; prod/a: 1; soak: 1d", "2"),
            ("staging/a: 1 2; prod/a: 1; soak: 30d", ""),
        ] {
            let story_told = Story::new(story);
            let lockstep = story_told.lockstep();
            let prod = lockstep.present(&Stage::new("prod")).next().unwrap();
            assert_eq!(words(lockstep.owed(prod)), expected, "{story}");
        }
    }

    #[test]
    fn a_version_is_held_until_it_is_taken_again() {
        for (story, expected) in [
            ("dev/a: 1 2", false),
            ("dev/a: 1 2 1", true),
            ("dev/a: 1 2 1 2", false),
            ("dev/a: 1 2 1 3", true),
            ("dev/a: 1 2 1; dev/b: 1 1 1 2", false),
        ] {
            let is_held = Story::new(story)
                .lockstep()
                .is_held(&Stage::new("dev"), &Version::new("2"));
            assert_eq!(is_held, expected, "{story}");
        }
    }
}
