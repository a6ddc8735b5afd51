//! The waves in which a version would travel through the stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::awaited::Awaited;
use super::describe::branch_word;
use crate::history::receipt::Receipt;
use crate::model::Digest;
use crate::model::text::list;
use crate::model::{ComponentId, InstanceId, PipelineName, RelPath, Stage, Version};
use crate::policy::applied;
use crate::policy::waves::{Trial, WaveState};
use crate::project::Project;
use crate::receipts::statuses::Landed;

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

impl Wave {
    pub(super) fn summary(&self) -> String {
        format!("{} to {}: {}", self.version, self.stage, list(&self.stacks))
    }
}

/// What a rollout's pull requests change.
#[derive(Clone)]
pub enum Moving {
    /// A component's pins, or with `from` only those on that version.
    Pins { from: Option<String> },
    /// A provider's entry in lock files.
    Provider,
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
    pub(super) trials: Vec<Trial>,
    /// What must be applied before the next wave.
    #[serde(skip)]
    pub(super) awaited: Vec<Awaited>,
    /// The other moves whose applies the rules may ask about.
    #[serde(skip)]
    pub(super) needing_receipts: Vec<Landed>,
    /// What the next wave waits for, apart from those.
    #[serde(skip)]
    pub(super) wait: Option<String>,
}

impl Preview {
    /// How a later run finds the wave's pull request. It goes by what has landed, so a new stack cannot
    /// hide a closed one.
    pub(super) fn branch(&self, wave: &Wave) -> String {
        let component = &self.component;
        let landed: BTreeSet<&String> = self
            .awaited
            .iter()
            .map(|awaited| &awaited.landed.commit)
            .collect();
        let pipeline = self.pipeline.as_ref().map_or("", PipelineName::as_str);
        let identity = Digest::of(
            serde_json::json!([component, wave.version, wave.stage, landed]).to_string() + pipeline,
        );
        format!(
            "vend/{}-{}-{}",
            branch_word(&format!("rollout-{component}-{}", wave.version)),
            branch_word(wave.stage.as_str()),
            identity.short()
        )
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.waves
            .iter()
            .any(|wave| matches!(wave.state, WaveState::Stopped | WaveState::Failed))
    }

    /// Marks the waves whose applies failed, and stops those after them.
    pub(super) fn noting_failures(mut self, project: &Project<'_>) -> Self {
        let failures: Vec<Receipt> = self
            .awaited
            .iter()
            .filter_map(|awaited| awaited.failure.clone())
            .collect();
        if failures.is_empty() {
            return self;
        }
        let way_back = match self.moving {
            Moving::Provider => "or revert that commit",
            Moving::Pins { .. } => {
                "or go back with `vend rollback`, and give the version up with `vend reject`"
            }
        };
        // The rules have said it already of a wave that they stopped.
        if !self.is_stopped() {
            project.observer.notice(
                applied::failure(&failures, None)
                    .hint("where statuses tell of applies, post the success on that same commit")
                    .hint(way_back),
            );
        }
        for wave in &mut self.waves {
            if failures.iter().any(|receipt| {
                receipt.version == wave.version && wave.instances.contains(&receipt.id)
            }) {
                wave.state = WaveState::Failed;
            } else if matches!(wave.state, WaveState::Ready | WaveState::Waiting) {
                wave.state = WaveState::Stopped;
            }
        }
        self
    }
}

/// Whether the wave after these would be the next to go.
pub fn are_done(waves: &[Wave]) -> bool {
    waves.iter().all(|wave| wave.state == WaveState::Done)
}
