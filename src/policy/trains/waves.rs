//! The output of the scheduler: the waves, and the next action for each queue of waves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;
use serde::Serialize;

use crate::history::applies::LandedMove;
use crate::history::receipt::Receipt;
use crate::history::record::TrainId;
use crate::history::{ApplyState, Ledger, Step, Timeline};
use crate::model::text::{count, list};
use crate::model::{ComponentId, Diagnostic, InstanceId, PipelineName, RelPath, Stage, Version};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WaveState {
    Done,
    Ready,
    /// The wave waits for a soak time or a receipt.
    Waiting,
    /// Lockstep refuses the wave, or one of its pins cannot be edited.
    Stopped,
    /// The wave's pins have moved, and one of its applies failed.
    Failed,
    /// An earlier wave comes first.
    Pending,
}

/// The instances of one stage that one pull request moves.
#[derive(Clone, Serialize)]
pub struct Wave {
    pub repository: Option<String>,
    pub pipeline: Option<PipelineName>,
    pub train: TrainId,
    pub stage: Stage,
    pub canary: bool,
    /// The version that the wave brings, if the wave moves only one component.
    pub version: Option<Version>,
    pub components: Vec<WaveMove>,
    /// The train's members that have been rejected or are held.
    pub dropped: Vec<Excluded>,
    pub stacks: BTreeSet<Arc<str>>,
    pub instances: Vec<InstanceId>,
    /// The files that hold the pins which the wave edits.
    pub files: BTreeSet<RelPath>,
    pub state: WaveState,
    /// Whether no stage has taken any member of the wave's train yet. A member can still be left
    /// out of such a train.
    #[serde(skip)]
    pub is_new: bool,
    /// The train's members that no stage has taken yet.
    #[serde(skip)]
    pub untaken: BTreeMap<ComponentId, Version>,
    #[serde(skip)]
    pub trials: Vec<Trial>,
    /// The problems that prevent editing some of the wave's pins.
    #[serde(skip)]
    pub(super) stuck: Vec<Diagnostic>,
}

/// One component's part in a wave.
#[derive(Clone, Serialize)]
pub struct WaveMove {
    /// The index of the component among the scheduler's members.
    #[serde(skip)]
    pub(super) member: usize,
    pub component: ComponentId,
    /// The oldest version that the instances run before the move.
    pub from: Option<Version>,
    pub to: Version,
    #[serde(skip)]
    pub instances: Vec<InstanceId>,
}

impl Wave {
    /// Names what the wave moves: `vpc 1.2.0` for one component, or `20 components` for several.
    pub fn what(&self) -> String {
        match self.components.as_slice() {
            [only] => format!("{} {}", only.component, only.to),
            several => count(several.len(), "component"),
        }
    }

    pub fn summary(&self) -> String {
        format!("{} to {}: {}", self.what(), self.stage, list(&self.stacks))
    }
}

/// A release that a train does not take.
#[derive(Clone, Serialize)]
pub struct Excluded {
    pub component: ComponentId,
    pub version: Option<Version>,
    pub pipeline: Option<PipelineName>,
    pub why: String,
    /// The command that would let the release go further.
    pub command: Option<String>,
}

impl Excluded {
    pub fn new(
        ledger: &Ledger,
        version: Option<&Version>,
        why: String,
        command: Option<String>,
    ) -> Self {
        Self {
            component: ledger.component.clone(),
            version: version.cloned(),
            pipeline: ledger.pipeline.clone(),
            why,
            command,
        }
    }

    pub fn label(&self) -> String {
        self.version.as_ref().map_or_else(
            || self.component.to_string(),
            |version| format!("{} {version}", self.component),
        )
    }
}

/// A stack that has taken a version.
#[derive(Clone)]
pub struct Trial {
    pub component: ComponentId,
    pub version: Version,
    pub stage: Stage,
    pub stack: Arc<str>,
    /// How long ago the stack applied the version, or `None` if there is no receipt.
    pub applied_for: Option<SignedDuration>,
}

/// A sequence of waves that has one open pull request at a time. With trains, each stage has its
/// own queue. A rollout has a single queue for all stages.
pub struct Queue {
    pub pipeline: Option<PipelineName>,
    pub stage: Stage,
    /// How many pull requests of trains the stage has merged.
    pub merged: usize,
    /// The indexes of the waves that could go now. There are several only if all of them are new
    /// trains, because a new train may turn out to be empty.
    pub next: Vec<usize>,
    /// Whether any wave is still to come.
    pub has_waves: bool,
    /// The moves that must be applied before the next wave.
    pub awaited: Vec<AwaitedApply>,
    /// The problems that a person must resolve before the next wave can go.
    pub stops: Vec<Diagnostic>,
    /// The soaks and receipts that the rules make the next wave wait for.
    pub waits: Vec<Diagnostic>,
}

/// A move that must be applied, with what the receipts say of it.
#[derive(Clone)]
pub struct AwaitedApply {
    pub landed: LandedMove,
    pub is_applied: bool,
    pub(super) failure: Option<Receipt>,
}

impl AwaitedApply {
    /// Describes the apply that a step needs. The step also counts as applied once a later move of
    /// the instance is applied, since the earlier version can no longer be applied.
    pub(super) fn of(component: &ComponentId, timeline: &Timeline, step: &Step) -> Option<Self> {
        let index = timeline
            .steps
            .iter()
            .rposition(|own| own.sequence == step.sequence)?;
        let landed = LandedMove::of(component, timeline, index)?;
        let (is_applied, failure) =
            match ApplyState::of(timeline.receipts_for(&landed.version, index..)) {
                ApplyState::Applied(_) => (true, None),
                ApplyState::Failed(receipt) => (false, Some(receipt.clone())),
                ApplyState::Missing => (
                    timeline
                        .applies
                        .iter()
                        .any(|apply| apply.step > Some(index) && apply.receipt.is_success()),
                    None,
                ),
            };
        Some(Self {
            landed,
            is_applied,
            failure,
        })
    }
}

/// The waves of one or more pipelines, and what each queue is to do next.
#[derive(Default, Serialize)]
pub struct Schedule {
    pub waves: Vec<Wave>,
    #[serde(rename = "off")]
    pub excluded: Vec<Excluded>,
    #[serde(skip)]
    pub queues: Vec<Queue>,
    /// The recent moves of the instances whose receipts decide what the next stage may take.
    #[serde(skip)]
    pub(super) needing_receipts: Vec<LandedMove>,
}

impl Schedule {
    /// Lists the moves whose applies decide what happens next. The caller asks the forge for the
    /// commit statuses of these moves.
    pub fn moves_to_ask_about(&self) -> impl Iterator<Item = &LandedMove> {
        self.queues
            .iter()
            .flat_map(|queue| &queue.awaited)
            .map(|awaited| &awaited.landed)
            .chain(&self.needing_receipts)
    }

    /// Removes members from trains that no stage has taken yet, after those members turned out not
    /// to be safe.
    pub fn exclude(&mut self, excluded: Vec<Excluded>) {
        for wave in self.waves.iter_mut().filter(|wave| wave.is_new) {
            wave.components.retain(|member| {
                excluded
                    .iter()
                    .all(|out| out.component != member.component || out.pipeline != wave.pipeline)
            });
        }
        self.waves.retain(|wave| !wave.components.is_empty());
        self.excluded.extend(excluded);
    }
}
