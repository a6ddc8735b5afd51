//! The stages that versions travel through.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::Stage;
use super::settings::{LockstepMode, StageSettings};

/// The ordered stages from first to last, with the soaks and receipt rules that govern a version's
/// way from one stage to the next.
#[derive(Clone, Debug)]
pub struct Pipeline {
    stages: Vec<Stage>,
    soaks: BTreeMap<Stage, SignedDuration>,
    receipt_rules: BTreeMap<Stage, ReceiptRule>,
    pub mode: LockstepMode,
}

/// How far a stage's receipts decide what has run there. Later variants are stricter. A failed apply stops its version
/// under each of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReceiptRule {
    /// The next stage does not wait for receipts. This is `require_applied: false`.
    Ignored,
    /// The receipts of each instance that has any decide what the next stage may take.
    OnceRecorded,
    /// Every instance needs a receipt before the next stage, or the instance itself, may move on.
    /// This is `require_applied: true`.
    Required,
}

impl ReceiptRule {
    pub fn of(stage: &StageSettings) -> Self {
        match stage.require_applied {
            Some(false) => Self::Ignored,
            None => Self::OnceRecorded,
            Some(true) => Self::Required,
        }
    }
}

impl Pipeline {
    /// Builds the order from the settings. Stages with `ordered: false` are not part of the order.
    pub fn new(settings: &[StageSettings], mode: LockstepMode) -> Self {
        let mut pipeline = Self {
            stages: Vec::new(),
            soaks: BTreeMap::new(),
            receipt_rules: settings
                .iter()
                .map(|stage| (stage.name.clone(), ReceiptRule::of(stage)))
                .collect(),
            mode,
        };
        for stage in settings.iter().filter(|stage| stage.ordered) {
            pipeline.stages.push(stage.name.clone());
            if let Some(soak) = stage.soak
                && !soak.0.is_zero()
            {
                pipeline.soaks.insert(stage.name.clone(), soak.0);
            }
        }
        pipeline
    }

    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The same stages, where a version counts in each only once a receipt says that it was applied.
    pub fn requiring_every_apply(&self) -> Self {
        Self {
            receipt_rules: self
                .stages
                .iter()
                .map(|stage| (stage.clone(), ReceiptRule::Required))
                .collect(),
            ..self.clone()
        }
    }

    /// How long a version stays in a stage before the next may take it, if it must wait at all.
    pub fn soak(&self, stage: &Stage) -> Option<SignedDuration> {
        self.soaks.get(stage).copied()
    }

    pub fn requires_applied(&self, stage: &Stage) -> bool {
        self.receipt_rule(stage) == ReceiptRule::Required
    }

    pub fn receipt_rule(&self, stage: &Stage) -> ReceiptRule {
        self.receipt_rules
            .get(stage)
            .copied()
            .unwrap_or(ReceiptRule::OnceRecorded)
    }

    pub fn position(&self, stage: &Stage) -> Option<usize> {
        self.stages.iter().position(|known| known == stage)
    }

    pub fn contains(&self, stage: &Stage) -> bool {
        self.stages.contains(stage)
    }

    /// The stages before `stage`, first to last. A stage outside the order has none.
    pub fn before(&self, stage: &Stage) -> &[Stage] {
        &self.stages[..self.position(stage).unwrap_or(0)]
    }

    /// The ordered stages before `stage`, and then `stage` itself.
    pub fn up_to<'s>(&'s self, stage: &'s Stage) -> impl DoubleEndedIterator<Item = &'s Stage> {
        self.before(stage).iter().chain([stage])
    }

    pub fn after(&self, stage: &Stage) -> &[Stage] {
        self.position(stage)
            .map_or(&[], |position| &self.stages[position + 1..])
    }

    /// Sorts the ordered stages in order, and all others after them.
    pub fn sort_key(&self, stage: &Stage) -> usize {
        self.position(stage).unwrap_or(self.stages.len())
    }

    /// The given stages once each: the ordered ones in order, then the others by name.
    pub fn arrange<'a>(&self, stages: impl IntoIterator<Item = &'a Stage>) -> Vec<Stage> {
        let distinct: BTreeSet<&Stage> = stages.into_iter().collect();
        let mut stages: Vec<Stage> = distinct.into_iter().cloned().collect();
        stages.sort_by_key(|stage| self.sort_key(stage));
        stages
    }
}
