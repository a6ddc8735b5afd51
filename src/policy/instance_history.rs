//! The versions that one instance keeps, and those that it went back from.

use super::order::Order;
use crate::history::record::Exception;
use crate::history::{ApplyState, EventKind, Presence, Record, Step, Timeline};
use crate::model::{InstanceId, Stage, Version};

/// A version, with the step that took it or dropped it.
#[derive(Clone, Copy)]
struct Mark<'a> {
    version: &'a Version,
    step: &'a Step,
    /// The step's place in the timeline.
    index: usize,
}

/// One instance, present or removed, with the versions that it keeps.
pub struct InstanceHistory<'a> {
    pub timeline: &'a Timeline,
    /// Oldest first.
    kept: Vec<Mark<'a>>,
    /// The versions that it went below.
    dropped: Vec<Mark<'a>>,
    /// The rank of the oldest version that it ever ran.
    lowest: Option<usize>,
}

impl<'a> InstanceHistory<'a> {
    pub(super) fn new(timeline: &'a Timeline, order: &Order) -> Self {
        let mut history = Self {
            timeline,
            kept: Vec::new(),
            dropped: Vec::new(),
            lowest: None,
        };
        for (index, step) in timeline.steps.iter().enumerate() {
            // One that comes back, or is turned on again, was not there for the versions in
            // between.
            if !step.to.is_enabled() {
                history.lowest = None;
            }
            let Some(version) = step.to.running() else {
                continue;
            };
            let rank = order.rank(version);
            let above = history
                .kept
                .partition_point(|kept| order.rank(kept.version) <= rank);
            for kept in history.kept.drain(above..) {
                // A hand-written history may run ahead of the pins without anyone having rolled
                // back.
                if kept.step.kind() != Some(EventKind::Import)
                    || step.kind() == Some(EventKind::Rollback)
                {
                    history.dropped.push(Mark {
                        version: kept.version,
                        step,
                        index,
                    });
                }
            }
            if history.kept.last().is_none_or(|top| top.version != version) {
                history.kept.push(Mark {
                    version,
                    step,
                    index,
                });
            }
            history.lowest = Some(history.lowest.map_or(rank, |lowest| lowest.min(rank)));
        }
        history
    }

    pub fn id(&self) -> &'a InstanceId {
        &self.timeline.id
    }

    pub fn stage(&self) -> &'a Stage {
        &self.timeline.stage
    }

    pub fn is_present(&self) -> bool {
        *self.timeline.now() != Presence::Absent
    }

    /// Whether it is there and is not turned off.
    pub fn is_enabled(&self) -> bool {
        self.timeline.now().is_enabled()
    }

    pub fn is_disabled(&self) -> bool {
        matches!(self.timeline.now(), Presence::Disabled(_))
    }

    /// Today's version, if it has one.
    pub fn pin(&self) -> Option<&'a Version> {
        self.timeline.now().version()
    }

    /// Oldest first.
    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &'a Version> {
        self.kept.iter().map(|kept| kept.version)
    }

    /// The step that took `version`, if it is kept.
    pub fn took(&self, version: &Version) -> Option<&'a Step> {
        let kept = self.kept.iter().rfind(|kept| kept.version == version)?;
        Some(kept.step)
    }

    /// What the receipts say of a version that it keeps, from the move that took it on.
    pub fn state_of(&self, version: &Version) -> ApplyState<'a> {
        match self.kept.iter().rfind(|kept| kept.version == version) {
            Some(kept) => ApplyState::of(self.timeline.receipts_for(kept.version, kept.index..)),
            None => ApplyState::Missing,
        }
    }

    /// Whether it had left a version before its first receipt, so that none can be expected.
    pub(super) fn left_before_receipts(&self, version: &Version) -> bool {
        let taken = self.kept.iter().rfind(|kept| kept.version == version);
        let first = self.timeline.applies.iter().find_map(|apply| apply.step);
        taken
            .zip(first)
            .is_some_and(|(taken, first)| taken.index < first)
    }

    /// The steps that went below `version` after it had been run.
    pub(super) fn drops_of(&self, version: &Version) -> impl Iterator<Item = &'a Step> {
        let drops = self
            .dropped
            .iter()
            .filter(move |dropped| dropped.version == version);
        drops.map(|dropped| dropped.step)
    }

    /// Whether it has run only versions above this rank.
    pub(super) fn began_above(&self, rank: usize) -> bool {
        self.lowest.is_some_and(|lowest| lowest > rank)
    }

    /// The record of the hotfix that put it on today's version.
    pub fn hotfix(&self) -> Option<&'a Record> {
        let record = self.timeline.steps.last()?.record()?;
        (record.exception() == Some(Exception::Hotfix)).then_some(record)
    }
}
