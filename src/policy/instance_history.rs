//! Works out which versions one instance keeps, and which it has rolled back from. An instance
//! keeps each version that it has run, until it goes below that version.

use super::order::Order;
use crate::history::record::Exception;
use crate::history::{ApplyState, EventKind, Presence, Record, Step, Timeline};
use crate::model::{InstanceId, Stage, Version};

/// A version, with the step that took it or dropped it.
#[derive(Clone, Copy)]
struct Mark<'a> {
    version: &'a Version,
    step: &'a Step,
    /// The index of the step in the timeline.
    index: usize,
}

/// One instance, present or removed, with the versions that it keeps.
pub struct InstanceHistory<'a> {
    pub timeline: &'a Timeline,
    /// The versions that the instance has run and has not rolled back from, oldest first.
    kept: Vec<Mark<'a>>,
    /// The versions that the instance has rolled back from.
    dropped: Vec<Mark<'a>>,
    /// The rank of the oldest version that the instance has run since it was last added or enabled.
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

    /// Whether the instance exists and is not disabled.
    pub fn is_enabled(&self) -> bool {
        self.timeline.now().is_enabled()
    }

    pub fn is_disabled(&self) -> bool {
        matches!(self.timeline.now(), Presence::Disabled(_))
    }

    /// The instance's version today, if it has one.
    pub fn pin(&self) -> Option<&'a Version> {
        self.timeline.now().version()
    }

    /// The versions that the instance has run and has not rolled back from, oldest first.
    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &'a Version> {
        self.kept.iter().map(|kept| kept.version)
    }

    /// The step in which the instance took `version`. None if it never did, or has rolled back from
    /// that version.
    pub fn took(&self, version: &Version) -> Option<&'a Step> {
        let kept = self.kept.iter().rfind(|kept| kept.version == version)?;
        Some(kept.step)
    }

    /// What the receipts say about a version that the instance keeps, counting from the move that
    /// took the version.
    pub fn state_of(&self, version: &Version) -> ApplyState<'a> {
        match self.kept.iter().rfind(|kept| kept.version == version) {
            Some(kept) => ApplyState::of(self.timeline.receipts_for(kept.version, kept.index..)),
            None => ApplyState::Missing,
        }
    }

    /// Whether the instance had already left `version` before its first receipt, so that no receipt
    /// for that version can be expected.
    pub(super) fn left_before_receipts(&self, version: &Version) -> bool {
        let taken = self.kept.iter().rfind(|kept| kept.version == version);
        let first = self.timeline.applies.iter().find_map(|apply| apply.step);
        taken
            .zip(first)
            .is_some_and(|(taken, first)| taken.index < first)
    }

    /// The steps in which the instance rolled back from `version`.
    pub(super) fn drops_of(&self, version: &Version) -> impl Iterator<Item = &'a Step> {
        let drops = self
            .dropped
            .iter()
            .filter(move |dropped| dropped.version == version);
        drops.map(|dropped| dropped.step)
    }

    /// Whether the instance has only ever run versions that are newer than this rank.
    pub(super) fn began_above(&self, rank: usize) -> bool {
        self.lowest.is_some_and(|lowest| lowest > rank)
    }

    /// The record of the hotfix that put the instance on today's version, if a hotfix did.
    pub fn hotfix(&self) -> Option<&'a Record> {
        let record = self.timeline.steps.last()?.record()?;
        (record.exception() == Some(Exception::Hotfix)).then_some(record)
    }
}
