//! The waves of all trains, and what each stage is to do next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::model::text::{count, list};
use crate::model::{
    Cause, ComponentId, Diagnostic, Error, InstanceId, PipelineName, RelPath, Stage, Version,
};
use crate::ops::rollout::Off;
use crate::ops::rollout::awaited::Awaited;
use crate::policy::Lockstep;
use crate::policy::waves::{Trial, WaveState};
use crate::receipts::statuses::Landed;

/// One component's part in a wave.
#[derive(Clone, Serialize)]
pub struct Member {
    pub component: ComponentId,
    /// The oldest version that it leaves.
    pub from: Option<Version>,
    pub to: Version,
    #[serde(skip)]
    pub instances: Vec<InstanceId>,
}

/// The part of a train that one pull request brings into one stage.
#[derive(Clone, Serialize)]
pub struct TrainWave {
    pub repository: Option<String>,
    pub pipeline: Option<PipelineName>,
    pub train: String,
    pub stage: Stage,
    pub canary: bool,
    pub components: Vec<Member>,
    /// The members that are rejected or held.
    pub dropped: Vec<Off>,
    pub stacks: BTreeSet<Arc<str>>,
    pub instances: Vec<InstanceId>,
    pub files: BTreeSet<RelPath>,
    pub state: WaveState,
    /// Whether no stage has taken any of its train yet, so that a member may still be left off.
    #[serde(skip)]
    pub is_boarding: bool,
    /// The train's members that no stage has taken yet.
    #[serde(skip)]
    pub untaken: BTreeMap<ComponentId, Version>,
    #[serde(skip)]
    pub trials: Vec<Trial>,
}

/// A stage of a pipeline, which has one pull request at a time.
pub struct StageQueue {
    pub pipeline: Option<PipelineName>,
    pub stage: Stage,
    /// How many trains' pull requests it has merged.
    pub merged: usize,
    /// The places among the waves of those that could go now: one, or several that are boarding.
    pub next: Vec<usize>,
    /// Whether any wave is still to come.
    pub has_waves: bool,
    pub awaited: Vec<Awaited>,
    /// Why the next wave may not go, apart from those.
    pub obstacles: Vec<Diagnostic>,
}

/// All trains of a project.
#[derive(Default, Serialize)]
pub struct Timetable {
    pub waves: Vec<TrainWave>,
    pub off: Vec<Off>,
    #[serde(skip)]
    pub queues: Vec<StageQueue>,
    /// What could not be read or asked.
    #[serde(skip)]
    pub problems: Vec<Diagnostic>,
    /// The first stages for which some release could not be listed or checked.
    #[serde(skip)]
    unchecked: BTreeSet<(Option<PipelineName>, Stage)>,
    /// The other moves whose applies the rules may ask about.
    #[serde(skip)]
    pub needing_receipts: Vec<Landed>,
}

impl TrainWave {
    /// `vpc 1.2.0`, or for several `20 components`.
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

impl Timetable {
    pub fn add(&mut self, other: Self, repository: &str) {
        self.waves
            .extend(other.waves.into_iter().map(|wave| TrainWave {
                repository: Some(repository.to_owned()),
                ..wave
            }));
        self.off.extend(other.off);
        self.queues.extend(other.queues);
        self.problems.extend(other.problems);
    }

    pub fn could_not_check(&mut self, lockstep: &Lockstep<'_>, stage: &Stage, error: Error) {
        self.unchecked
            .insert((lockstep.ledger.pipeline.clone(), stage.clone()));
        self.problems.extend(error);
    }

    /// Whether what boards in a stage may lack something only because it could not be checked.
    pub fn is_unsure_of(&self, queue: &StageQueue) -> bool {
        self.unchecked
            .contains(&(queue.pipeline.clone(), queue.stage.clone()))
    }

    pub fn moves_to_ask_about(&self) -> Vec<Landed> {
        let awaited = self
            .queues
            .iter()
            .flat_map(|queue| &queue.awaited)
            .map(|awaited| &awaited.landed);
        awaited.chain(&self.needing_receipts).cloned().collect()
    }

    /// Takes out the members that turned out not to be safe.
    pub fn leave_off(&mut self, refused: Vec<Off>) {
        for wave in self.waves.iter_mut().filter(|wave| wave.is_boarding) {
            let pipeline = wave.pipeline.clone();
            wave.components.retain(|member| {
                refused
                    .iter()
                    .all(|off| off.component != member.component || off.pipeline != pipeline)
            });
        }
        self.waves.retain(|wave| !wave.components.is_empty());
        self.off.extend(refused);
    }
}

/// In a preview, a reason to wait is no fault.
pub fn as_shown(obstacle: Diagnostic) -> Diagnostic {
    match obstacle.cause {
        Cause::Waiting | Cause::Unapplied => Diagnostic::note(obstacle.message),
        _ => obstacle,
    }
}
