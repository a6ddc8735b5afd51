//! The facts that lockstep is judged by: what is kept, passed, owed and held.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use super::Order;
use crate::history::record::{Exception, Kind};
use crate::history::{Ledger, Presence, Record, Step, Timeline};
use crate::model::stage::Pipeline;
use crate::model::{InstanceId, Settings, Stage, Version};

/// The versions that a stage could be given.
#[derive(Clone, Debug, Default)]
pub struct Supply {
    pub available: Vec<Version>,
    /// The manifest's version.
    pub declared: Option<Version>,
    /// A version that the command names, available or not.
    pub named: Option<Version>,
}

/// One instance, present or removed, with the versions that it keeps.
pub struct Runner<'a> {
    pub timeline: &'a Timeline,
    /// Oldest first, each with the step that took it.
    kept: Vec<(&'a Version, &'a Step)>,
    /// The rank of the oldest version that it ever ran.
    lowest: Option<usize>,
    /// The versions that it went below, each with the step that did.
    dropped: Vec<(&'a Version, &'a Step)>,
}

impl<'a> Runner<'a> {
    fn new(timeline: &'a Timeline, order: &Order) -> Self {
        let mut runner = Self {
            timeline,
            kept: Vec::new(),
            lowest: None,
            dropped: Vec::new(),
        };
        for step in &timeline.steps {
            let Some(version) = step.to.version() else {
                continue;
            };
            let rank = order.rank(version);
            let above = runner
                .kept
                .partition_point(|(kept, _)| order.rank(kept) <= rank);
            // A hand-written history may run ahead of the pins without anyone having rolled back.
            let dropped = runner.kept.drain(above..).filter(|(_, took)| {
                took.kind() != Some(Kind::Import) || step.kind() == Some(Kind::Rollback)
            });
            runner.dropped.extend(
                dropped
                    .map(|(version, _)| (version, step))
                    .collect::<Vec<_>>(),
            );
            if runner.kept.last().is_none_or(|(top, _)| *top != version) {
                runner.kept.push((version, step));
            }
            runner.lowest = Some(runner.lowest.map_or(rank, |lowest| lowest.min(rank)));
        }
        runner
    }

    pub fn id(&self) -> &'a InstanceId {
        &self.timeline.id
    }

    pub fn is_present(&self) -> bool {
        *self.timeline.now() != Presence::Absent
    }

    pub fn pin(&self) -> Option<&'a Version> {
        self.timeline.now().version()
    }

    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &'a Version> {
        self.kept.iter().map(|(version, _)| *version)
    }

    /// The step that took `version`, if it is kept.
    pub fn took(&self, version: &Version) -> Option<&'a Step> {
        self.kept
            .iter()
            .rev()
            .find(|(kept, _)| *kept == version)
            .map(|(_, step)| *step)
    }

    /// The record of the hotfix that put it on today's version.
    pub fn hotfix(&self) -> Option<&'a Record> {
        let record = &self.timeline.steps.last()?.record.as_ref()?.record;
        (record.exception == Some(Exception::Hotfix)).then_some(record)
    }
}

/// Why a stage has not passed a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocked {
    Rejected,
    NeverRan,
    RolledBack,
    /// These instances have yet to take it.
    Lagging(Vec<InstanceId>),
    /// These instances went past it without running it, or below it and on.
    Skipped(Vec<InstanceId>),
    /// Until this time, or for an unknown one since nothing shows when it was pinned.
    Soaking(Option<Timestamp>),
}

/// What a stage says of each version that it keeps, oldest first.
pub type Verdicts<'a> = Rc<Vec<(&'a Version, Result<(), Blocked>)>>;

pub struct Lockstep<'a> {
    pub ledger: &'a Ledger,
    pub order: Order,
    pub settings: &'a Settings,
    pub pipeline: Pipeline,
    pub supply: Supply,
    pub now: Timestamp,
    runners: BTreeMap<&'a Stage, Vec<Runner<'a>>>,
    verdicts: RefCell<HashMap<(Stage, Arc<str>), Verdicts<'a>>>,
}

impl<'a> Lockstep<'a> {
    pub fn new(ledger: &'a Ledger, settings: &'a Settings, supply: Supply, now: Timestamp) -> Self {
        let pipeline = settings.pipeline();
        let barred = ledger
            .rejections
            .iter()
            .flat_map(|stored| [&stored.record.from, &stored.record.to])
            .flatten();
        let others: Vec<Version> = barred
            .chain(&supply.available)
            .chain(&supply.named)
            .cloned()
            .collect();
        let order = Order::new(ledger, &pipeline, &others);
        Self::with_order(ledger, settings, supply, now, order)
    }

    /// For judging two moments by one order.
    pub fn with_order(
        ledger: &'a Ledger,
        settings: &'a Settings,
        supply: Supply,
        now: Timestamp,
        order: Order,
    ) -> Self {
        let mut runners: BTreeMap<&Stage, Vec<Runner<'_>>> = BTreeMap::new();
        for timeline in &ledger.timelines {
            runners
                .entry(&timeline.stage)
                .or_default()
                .push(Runner::new(timeline, &order));
        }
        Self {
            ledger,
            order,
            settings,
            pipeline: settings.pipeline(),
            supply,
            now,
            runners,
            verdicts: RefCell::default(),
        }
    }

    pub fn component(&self) -> &'a str {
        &self.ledger.component
    }

    fn all(&self, stage: &Stage) -> &[Runner<'a>] {
        self.runners.get(stage).map_or(&[], Vec::as_slice)
    }

    pub fn present(
        &self,
        stage: &Stage,
    ) -> impl Iterator<Item = &Runner<'a>> + Clone + use<'_, 'a> {
        self.all(stage).iter().filter(|runner| runner.is_present())
    }

    /// The stages that have the component, in order.
    pub fn stages(&self) -> Vec<Stage> {
        self.pipeline.arrange(
            self.runners
                .keys()
                .copied()
                .filter(|stage| self.present(stage).next().is_some()),
        )
    }

    /// The nearest earlier stage that has the component.
    pub fn previous(&self, stage: &Stage) -> Option<&Stage> {
        self.pipeline
            .before(stage)
            .iter()
            .rev()
            .find(|earlier| self.present(earlier).next().is_some())
    }

    pub fn next(&self, stage: &Stage) -> Option<&Stage> {
        self.pipeline
            .after(stage)
            .iter()
            .find(|later| self.present(later).next().is_some())
    }

    pub fn rejection(&self, version: &Version) -> Option<&'a Record> {
        let covers = |record: &&Record| {
            let (Some(from), Some(to)) = (&record.from, &record.to) else {
                return false;
            };
            (self.order.rank(from)..=self.order.rank(to)).contains(&self.order.rank(version))
        };
        self.ledger
            .rejections
            .iter()
            .rev()
            .map(|stored| &stored.record)
            .find(covers)
            .filter(|record| record.kind == Kind::Reject)
    }

    pub fn keeps(&self, stage: &Stage, version: &Version) -> bool {
        self.all(stage)
            .iter()
            .any(|runner| runner.took(version).is_some())
    }

    /// The versions that any instance of the stage keeps, oldest first.
    pub fn kept(&self, stage: &Stage) -> Vec<&'a Version> {
        self.sorted(self.all(stage).iter().flat_map(Runner::kept))
    }

    pub fn sorted<'v>(&self, versions: impl IntoIterator<Item = &'v Version>) -> Vec<&'v Version> {
        let by_rank: BTreeMap<usize, &Version> = versions
            .into_iter()
            .map(|version| (self.order.rank(version), version))
            .collect();
        by_rank.into_values().collect()
    }

    /// Whether an instance of the stage rolled back from `version`, and none has taken it since.
    pub fn is_held(&self, stage: &Stage, version: &Version) -> bool {
        let drops = self
            .all(stage)
            .iter()
            .flat_map(|runner| &runner.dropped)
            .filter(|(dropped, _)| *dropped == version);
        drops
            .map(|(_, step)| step.sequence)
            .max()
            .is_some_and(|dropped| {
                let takes = self
                    .all(stage)
                    .iter()
                    .flat_map(|runner| runner.timeline.moves());
                let is_up = |from: &Presence| {
                    from.version()
                        .is_some_and(|from| self.order.is_newer(version, from))
                };
                !takes.into_iter().any(|(from, step)| {
                    step.to.version() == Some(version) && step.sequence > dropped && is_up(from)
                })
            })
    }

    pub fn has_moved(&self, stage: &Stage) -> bool {
        let mut moves = self
            .all(stage)
            .iter()
            .flat_map(|runner| runner.timeline.moves());
        moves.any(|(from, step)| {
            from.version()
                .zip(step.to.version())
                .is_some_and(|(from, to)| from != to)
        })
    }

    /// The instances of a stage that speak for those called `name` in the next.
    fn witnesses(&self, stage: &Stage, name: &str) -> Vec<&Runner<'a>> {
        let namesakes = self.present(stage).any(|runner| &*runner.id().name == name);
        self.all(stage)
            .iter()
            .filter(|runner| !namesakes || &*runner.id().name == name)
            .collect()
    }

    pub fn verdicts(&self, stage: &Stage, name: &Arc<str>) -> Verdicts<'a> {
        let judge = || {
            let witnesses = self.witnesses(stage, name);
            let kept = self.sorted(witnesses.iter().flat_map(|runner| runner.kept()));
            Rc::new(
                kept.into_iter()
                    .map(|version| (version, self.judge(stage, &witnesses, version)))
                    .collect(),
            )
        };
        self.verdicts
            .borrow_mut()
            .entry((stage.clone(), name.clone()))
            .or_insert_with(judge)
            .clone()
    }

    /// Whether `stage` has passed `version` for instances called `name`.
    pub fn passed(&self, stage: &Stage, name: &Arc<str>, version: &Version) -> Result<(), Blocked> {
        let known = self
            .verdicts(stage, name)
            .iter()
            .find(|(kept, _)| *kept == version)
            .map(|(_, verdict)| verdict.clone());
        known.unwrap_or_else(|| self.judge(stage, &self.witnesses(stage, name), version))
    }

    fn judge(
        &self,
        stage: &Stage,
        witnesses: &[&Runner<'a>],
        version: &Version,
    ) -> Result<(), Blocked> {
        if self.rejection(version).is_some() {
            return Err(Blocked::Rejected);
        }
        let takings: Vec<&Step> = witnesses
            .iter()
            .filter_map(|runner| runner.took(version))
            .collect();
        if takings.is_empty() {
            let ran = witnesses.iter().any(|runner| {
                runner
                    .dropped
                    .iter()
                    .any(|(dropped, _)| *dropped == version)
            });
            return Err(if ran {
                Blocked::RolledBack
            } else {
                Blocked::NeverRan
            });
        }
        let rank = self.order.rank(version);
        let awaited = witnesses.iter().filter(|runner| {
            runner.is_present()
                && runner.took(version).is_none()
                && runner.lowest.is_none_or(|lowest| lowest <= rank)
        });
        let (ahead, behind): (Vec<&&Runner<'_>>, Vec<_>) = awaited.partition(|runner| {
            runner
                .pin()
                .is_some_and(|pin| self.order.is_newer(pin, version))
        });
        let ids = |runners: Vec<&&Runner<'_>>| {
            runners
                .into_iter()
                .map(|runner| runner.id().clone())
                .collect()
        };
        if !ahead.is_empty() {
            return Err(Blocked::Skipped(ids(ahead)));
        }
        if !behind.is_empty() {
            return Err(Blocked::Lagging(ids(behind)));
        }
        let Some(soak) = self
            .settings
            .stage(stage)
            .and_then(|stage| stage.soak)
            .filter(|soak| !soak.0.is_zero())
        else {
            return Ok(());
        };
        let times: Option<Vec<Timestamp>> = takings.iter().map(|step| step.since()).collect();
        let until = times
            .and_then(|times| times.into_iter().max())
            .map(|since| since.checked_add(soak.0).unwrap_or(Timestamp::MAX));
        if until.is_some_and(|until| until <= self.now) {
            Ok(())
        } else {
            Err(Blocked::Soaking(until))
        }
    }

    /// What the previous stage says of each version newer than the instance's pin, oldest first.
    pub fn ahead_of(&self, runner: &Runner<'a>) -> Vec<(&'a Version, Result<(), Blocked>)> {
        let stage = &runner.timeline.stage;
        let Some(previous) = self.previous(stage) else {
            return Vec::new();
        };
        let verdicts = self.verdicts(previous, &runner.id().name);
        match runner.pin() {
            Some(pin) => verdicts
                .iter()
                .filter(|(version, _)| self.order.is_newer(version, pin))
                .cloned()
                .collect(),
            // An instance without a version joins its stage where that stands.
            None => {
                let joins = self
                    .present(stage)
                    .filter_map(Runner::pin)
                    .max_by_key(|pin| self.order.rank(pin))
                    .filter(|pin| self.rejection(pin).is_none());
                joins.map_or_else(|| verdicts.to_vec(), |pin| vec![(pin, Ok(()))])
            }
        }
    }

    /// The versions that an instance must take, oldest first.
    pub fn owed(&self, runner: &Runner<'a>) -> Vec<&'a Version> {
        self.ahead_of(runner)
            .into_iter()
            .filter(|(_, verdict)| verdict.is_ok())
            .map(|(version, _)| version)
            .collect()
    }

    /// What a stage with none before it takes by default.
    pub fn newest(&self) -> Option<&Version> {
        let usable = |version: &&Version| self.rejection(version).is_none();
        match self.order.all_numbered {
            true => self
                .supply
                .available
                .iter()
                .filter(usable)
                .max_by_key(|version| self.order.rank(version)),
            false => self.supply.declared.as_ref().filter(usable),
        }
    }

    /// Whether a rollback or a new instance may use `version`.
    pub fn may_join(&self, stage: &Stage, name: &Arc<str>, version: &Version) -> bool {
        self.keeps(stage, version)
            || match self.previous(stage) {
                Some(previous) => self.passed(previous, name, version).is_ok(),
                None => self.rejection(version).is_none(),
            }
    }
}
