//! The waves in which a version would travel through the stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::model::{ComponentId, InstanceId, PipelineName, RelPath, Stage, Version};
use crate::policy::waves::WaveState;

/// The instances that take one version in one pull request.
#[derive(Clone, Serialize)]
pub struct Wave {
    pub version: Version,
    pub stage: Stage,
    pub canary: bool,
    pub stacks: BTreeSet<Arc<str>>,
    pub instances: Vec<InstanceId>,
    /// Those that hold its pins.
    pub files: BTreeSet<RelPath>,
    pub state: WaveState,
}

/// What a rollout's pull requests change.
#[derive(Clone)]
pub enum Moving {
    /// A component's pins, or with `from` only those on that version.
    Pins { from: Option<String> },
    /// A provider's entry in lock files.
    Provider,
}

/// A stack, with the commit that moved it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Landed {
    pub stack: Arc<str>,
    pub commit: String,
}

/// A rollout in one project, as its default branch shows it. There is at least one wave.
#[derive(Clone, Serialize)]
pub struct Preview {
    /// A provider goes by its address.
    pub component: ComponentId,
    pub version: Version,
    pub pipeline: Option<PipelineName>,
    pub waves: Vec<Wave>,
    #[serde(skip)]
    pub(super) moving: Moving,
    /// The stacks that have taken the next wave's version.
    #[serde(skip)]
    pub(super) has_run: BTreeSet<Arc<str>>,
    /// What must be applied before the next wave.
    #[serde(skip)]
    pub(super) landed: BTreeSet<Landed>,
}

impl Preview {
    pub(super) fn is_stopped(&self) -> bool {
        self.waves
            .iter()
            .any(|wave| wave.state == WaveState::Stopped)
    }
}

/// Whether the wave after these would be the next to go.
pub fn are_done(waves: &[Wave]) -> bool {
    waves.iter().all(|wave| wave.state == WaveState::Done)
}
