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
    /// Its pin is a range or an expression.
    Untracked,
    At(Version),
    /// It has a pin, and runs nothing.
    Disabled(Option<Version>),
}

impl Presence {
    /// The version that it is pinned to.
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::At(version) | Self::Disabled(Some(version)) => Some(version),
            _ => None,
        }
    }

    /// The version that it runs.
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

/// When a step happened among those of its stage: by commit, and within one by its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    pub position: Position,
    pub origin: StepOrigin,
}

/// What shows that a step happened. Within one commit, what is recorded comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepOrigin {
    /// The record at this place among its component's.
    Recorded {
        place: usize,
        side: Side,
    },
    Unrecorded,
}

/// A record names the version that it leaves, and the one that it takes.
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
    /// Whether only its record tells of it, so that the record's time is all there is.
    pub is_by_record: bool,
    /// Whether it was made on a branch that has not landed.
    pub awaits_landing: bool,
}

impl Step {
    /// When the pin took effect: when it landed, if it has, else when it was recorded.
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

    /// When its soak began. A branch's own steps start when they land.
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

/// One instance's steps, oldest first.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub id: InstanceId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub steps: Vec<Step>,
    /// The records of moves that no commit shows. They count for nothing.
    pub unconfirmed: Vec<Arc<Stored>>,
    /// Oldest first.
    pub former_names: Vec<FormerNames>,
    /// Oldest first.
    pub applies: Arc<[Apply]>,
    /// Each version of a remote module that it has run, with the source that it had then.
    pub sources: Vec<(Version, ModuleSource)>,
}

/// Where a remote module was fetched from.
#[derive(Clone, Debug)]
pub struct ModuleSource {
    pub address: Arc<str>,
    /// None if the source could not be evaluated.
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

/// A receipt, with the index of the step that it tells of.
#[derive(Clone, Debug)]
pub struct Apply {
    pub receipt: Arc<Receipt>,
    /// None where it tells of a version that was not pinned.
    pub step: Option<usize>,
    /// Whether it is a success with other code than its version has now. The next stage must not go by it.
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

/// What some receipts come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApplyState<'a> {
    Missing,
    /// With the first success that no failure follows.
    Applied(&'a Receipt),
    /// With the last failure, which no success follows.
    Failed(&'a Receipt),
}

impl<'a> ApplyState<'a> {
    /// `receipts` are oldest first.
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

    /// The receipts that tell of some of its steps, for one version.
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

    /// The last apply that succeeded.
    pub fn last_applied(&self) -> Option<&Receipt> {
        self.applies
            .iter()
            .map(|apply| apply.receipt.as_ref())
            .rfind(|receipt| receipt.is_success())
    }

    /// The names at a commit, unless they are today's.
    pub fn names_at(&self, position: Position) -> Option<&Names> {
        Some(
            &self
                .former_names
                .iter()
                .find(|former| position < former.until)?
                .names,
        )
    }

    /// The names at a time, unless they are today's.
    pub fn names_on(&self, time: Timestamp) -> Option<&Names> {
        Some(
            &self
                .former_names
                .iter()
                .find(|former| former.until_time.is_none_or(|until| time < until))?
                .names,
        )
    }

    /// Each step with what it left.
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
    /// Where they changed.
    pub until: Position,
    /// None if that is not committed.
    pub until_time: Option<Timestamp>,
}
