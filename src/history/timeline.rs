//! One instance's versions in order. `evidence` makes them from commits and records.

use std::ops::RangeBounds;
use std::sync::Arc;

use jiff::Timestamp;

use super::git_history::{Commit, Position};
use super::receipt::Receipt;
use super::record::{EventKind, Record};
use super::store::Stored;
use crate::history::git_history::Pinned;
use crate::model::address::with_version;
use crate::model::{ComponentId, InstanceId, PipelineName, Source, Stage, Version};

/// Whether an instance exists, and at which version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Unversioned,
    /// The pin is a range or an expression, so the instance has no single version.
    Untracked,
    At(Version),
    /// The instance is disabled. It may have a pin, and it runs nothing.
    Disabled(Option<Version>),
}

impl Presence {
    /// The version that the instance is pinned to, even if the instance is disabled.
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::At(version) | Self::Disabled(Some(version)) => Some(version),
            _ => None,
        }
    }

    /// The version that the instance runs. None if it is disabled.
    pub fn running(&self) -> Option<&Version> {
        match self {
            Self::At(version) => Some(version),
            _ => None,
        }
    }

    pub fn is_enabled(&self) -> bool {
        !matches!(self, Self::Absent | Self::Disabled(_))
    }
}

/// Orders the steps of a stage: first by commit, and within one commit by the order of the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    pub position: Position,
    pub origin: StepOrigin,
}

/// Whether a step comes from a record, or only from a changed pin. Within one commit, recorded
/// steps sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepOrigin {
    /// The step comes from the record at this index among its component's records.
    Recorded {
        place: usize,
        side: Side,
    },
    Unrecorded,
}

/// Which end of a record a step comes from: the version that the record leaves, or the version that
/// it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    From,
    To,
}

/// One change of an instance's pin.
#[derive(Clone, Debug)]
pub struct Step {
    pub to: Presence,
    pub sequence: Sequence,
    pub stored: Option<Arc<Stored>>,
    pub commit: Option<Arc<Commit>>,
    /// Whether the step is known only from its record, so that the record's time is the only time
    /// there is.
    pub is_by_record: bool,
    /// Whether the step was made on a branch that has not been merged into the default branch.
    pub awaits_landing: bool,
}

impl Step {
    /// When the pin took effect. That is the time of its commit, or the time of its record if no
    /// commit shows it.
    pub fn since(&self) -> Option<Timestamp> {
        match (self.record(), &self.commit) {
            // These were written down late, with the time of what they tell.
            (Some(record), _)
                if self.is_by_record
                    && (record.commit().is_some() || record.kind() == EventKind::Import) =>
            {
                Some(record.time)
            }
            (_, Some(commit)) => Some(commit.time),
            (record, None) => record.map(|record| record.time),
        }
    }

    /// When the step's soak began. None for a step on a branch that has not been merged.
    pub fn soaks_since(&self) -> Option<Timestamp> {
        if self.awaits_landing {
            None
        } else {
            self.since()
        }
    }

    pub fn record(&self) -> Option<&Record> {
        self.stored.as_ref().map(|stored| &stored.record)
    }

    pub fn kind(&self) -> Option<EventKind> {
        self.record().map(Record::kind)
    }
}

/// Everything that one instance has been pinned to, oldest first, with its applies.
///
/// For example, the steps 1.0.0, 1.1.0, 1.2.0, 1.1.0 say that the instance rolled back from 1.2.0.
/// The last step is the instance as it is in the working tree, and may be its removal.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub id: InstanceId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub steps: Vec<Step>,
    /// The records of moves that no commit shows. The rules ignore them.
    pub unconfirmed: Vec<Arc<Stored>>,
    /// The names that the instance had before its renames, oldest first.
    pub former_names: Vec<FormerNames>,
    /// The instance's receipts, oldest first.
    pub applies: Arc<[Apply]>,
    /// For a remote module, each version that the instance has run, with the source that it came
    /// from then.
    pub sources: Vec<(Version, ModuleSource)>,
}

/// Where a remote module was fetched from.
#[derive(Clone, Debug)]
pub struct ModuleSource {
    pub address: Arc<str>,
    /// The source as the stack wrote it, or `None` if the source could not be evaluated.
    written: Option<Arc<str>>,
}

impl ModuleSource {
    pub(super) fn of(pin: &Pinned) -> Option<Self> {
        let Pinned::Module {
            address, source, ..
        } = pin
        else {
            return None;
        };
        Some(Self {
            address: address.as_str().into(),
            written: source.clone(),
        })
    }

    pub fn at(&self, version: &Version) -> Option<Source> {
        Source::parse(&with_version(self.written.as_ref()?, version.as_str())).ok()
    }
}

/// A receipt, with the index of the step that it confirms.
#[derive(Clone, Debug)]
pub struct Apply {
    pub receipt: Arc<Receipt>,
    /// The index of the step that was applied, or `None` if the receipt is for a version that the instance was not pinned to at the time.
    pub step: Option<usize>,
    /// Whether the apply succeeded with other code than its version has now. The next stage must
    /// not rely on such a receipt.
    pub is_of_other_code: bool,
}

impl Apply {
    pub fn new(receipt: &Arc<Receipt>, step: Option<usize>) -> Self {
        Self {
            receipt: receipt.clone(),
            step,
            is_of_other_code: false,
        }
    }
}

/// The overall result of a series of receipts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApplyState<'a> {
    Missing,
    /// The version is applied. This holds the first success after the last failure.
    Applied(&'a Receipt),
    /// The last apply failed. This holds that failure.
    Failed(&'a Receipt),
}

impl<'a> ApplyState<'a> {
    /// Sums up receipts, which must be in order from oldest to newest.
    pub fn of(receipts: impl IntoIterator<Item = &'a Receipt>) -> Self {
        let mut state = Self::Missing;
        for receipt in receipts {
            if !receipt.is_success() {
                state = Self::Failed(receipt);
            } else if !matches!(state, Self::Applied(_)) {
                state = Self::Applied(receipt);
            }
        }
        state
    }
}

impl Timeline {
    pub fn now(&self) -> &Presence {
        self.steps.last().map_or(&Presence::Absent, |step| &step.to)
    }

    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.steps.iter().filter_map(|step| step.to.version())
    }

    /// The receipts for `version` that belong to the given steps.
    pub fn receipts_for(
        &self,
        version: &Version,
        steps: impl RangeBounds<usize>,
    ) -> impl Iterator<Item = &Receipt> {
        let own = self.applies.iter().filter(move |apply| {
            apply.receipt.version == *version
                && apply.step.is_some_and(|step| steps.contains(&step))
        });
        own.map(|apply| apply.receipt.as_ref())
    }

    /// Whether today's pin has been applied since it was last set.
    pub fn state_of_pin(&self) -> ApplyState<'_> {
        if self.is_pin_overwritten() {
            ApplyState::Missing
        } else {
            self.state_since_pinned()
        }
    }

    /// Whether today's pin was applied, and a late job then applied an older commit over it.
    pub fn is_pin_overwritten(&self) -> bool {
        matches!(self.state_since_pinned(), ApplyState::Applied(_))
            && self.last_applied().map(|last| &last.version) != self.now().running()
    }

    fn state_since_pinned(&self) -> ApplyState<'_> {
        let Some(version) = self.now().running() else {
            return ApplyState::Missing;
        };
        let first = self
            .steps
            .iter()
            .rposition(|step| step.to.running() != Some(version))
            .map_or(0, |other| other + 1);
        ApplyState::of(self.receipts_for(version, first..))
    }

    /// The last apply that succeeded up to some time.
    pub fn applied_by(&self, time: Timestamp) -> Option<&Receipt> {
        self.applies
            .iter()
            .map(|apply| apply.receipt.as_ref())
            .rfind(|receipt| receipt.is_success() && receipt.run.time <= time)
    }

    /// The last apply up to some time, if that apply failed.
    pub fn failed_by(&self, time: Timestamp) -> Option<&Receipt> {
        let mut receipts = self.applies.iter().map(|apply| apply.receipt.as_ref());
        receipts
            .rfind(|receipt| receipt.run.time <= time)
            .filter(|receipt| !receipt.is_success())
    }

    /// The last apply that succeeded.
    pub fn last_applied(&self) -> Option<&Receipt> {
        self.applies
            .iter()
            .map(|apply| apply.receipt.as_ref())
            .rfind(|receipt| receipt.is_success())
    }

    /// What the instance, its stage and its component were called at a commit. None if they had
    /// today's names.
    pub fn names_at(&self, position: Position) -> Option<&Names> {
        Some(
            &self
                .former_names
                .iter()
                .find(|former| position < former.until)?
                .names,
        )
    }

    /// What the instance, its stage and its component were called at a time. None if they had
    /// today's names.
    pub fn names_on(&self, time: Timestamp) -> Option<&Names> {
        Some(
            &self
                .former_names
                .iter()
                .find(|former| former.until_time.is_none_or(|until| time < until))?
                .names,
        )
    }

    /// Each step, together with the instance's state before that step.
    pub fn moves(&self) -> impl Iterator<Item = (&Presence, &Step)> {
        std::iter::once(&Presence::Absent)
            .chain(self.steps.iter().map(|step| &step.to))
            .zip(&self.steps)
    }
}

/// What an instance, its stage and its component were called.
#[derive(Clone, Debug, PartialEq)]
pub struct Names {
    pub id: InstanceId,
    pub stage: Stage,
    pub component: ComponentId,
}

/// Names that an instance no longer has.
#[derive(Clone, Debug)]
pub struct FormerNames {
    pub names: Names,
    /// The position of the commit that changed these names.
    pub until: Position,
    /// When the names changed. None if the rename is not committed yet.
    pub until_time: Option<Timestamp>,
}
