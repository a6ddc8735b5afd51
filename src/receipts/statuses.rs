//! Receipts from the statuses that a pipeline posts on its forge.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::public_url;
use crate::forge::{CommitStatus, Forge, Status};
use crate::history::receipt::{Receipt, Run, RunResult, Witness};
use crate::history::{Step, Timeline};
use crate::model::settings::RolloutSettings;
use crate::model::{ComponentId, InstanceId, PipelineName, Result, Stage, Version};

/// How many of an instance's latest moves the forge is asked about.
const MOVES_ASKED: usize = 10;

const OWN_STATUS: &str = "apply/{stack}";
const COMMON_STATUS: &str = "apply";

/// A move whose commit may have the status of an apply.
#[derive(Clone)]
pub struct Landed {
    pub id: InstanceId,
    pub component: ComponentId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub version: Version,
    pub commit: String,
    pub time: Timestamp,
}

impl Landed {
    /// None for a step that runs nothing, or is not on the default branch.
    pub fn of(component: &ComponentId, timeline: &Timeline, step: &Step) -> Option<Self> {
        let commit = step.commit.as_ref().filter(|commit| commit.has_landed)?;
        let then = timeline.names_at(step.sequence.position);
        Some(Self {
            id: then.map_or(&timeline.id, |names| &names.id).clone(),
            component: component.clone(),
            stage: then.map_or(&timeline.stage, |names| &names.stage).clone(),
            pipeline: timeline.pipeline.clone(),
            version: step.to.running()?.clone(),
            commit: commit.id.clone(),
            time: commit.time,
        })
    }

    /// From the step of its last receipt on, whose status may have changed.
    pub fn since_last_receipt(component: &ComponentId, timeline: &Timeline) -> Vec<Self> {
        let last_told = timeline.applies.iter().filter_map(|apply| apply.step).max();
        let first = last_told
            .unwrap_or(0)
            .max(timeline.steps.len().saturating_sub(MOVES_ASKED));
        timeline.steps[first..]
            .iter()
            .filter_map(|step| Self::of(component, timeline, step))
            .collect()
    }

    /// The statuses that may tell of its apply, the most telling first.
    pub fn status_names(&self, settings: &RolloutSettings) -> [String; 2] {
        let chosen = settings.status.as_deref().unwrap_or(COMMON_STATUS);
        let patterns = if chosen.contains("{stack}") {
            [chosen, OWN_STATUS]
        } else {
            [OWN_STATUS, chosen]
        };
        patterns.map(|pattern| {
            pattern
                .replace("{stage}", self.stage.as_str())
                .replace(
                    "{pipeline}",
                    self.pipeline.as_ref().map_or("", PipelineName::as_str),
                )
                .replace("{component}", self.component.as_str())
                .replace("{instance}", &self.id.name)
                .replace("{stack}", &self.id.stack)
        })
    }
}

/// A receipt for each move whose apply has ended. They have no digest.
pub fn read(
    forge: &Forge<'_>,
    settings: &RolloutSettings,
    moves: &[Landed],
) -> Result<Vec<Receipt>> {
    let mut asker = Asker {
        forge,
        statuses: HashMap::new(),
        heads: HashMap::new(),
    };
    let mut receipts = Vec::new();
    for landed in moves {
        let Some(status) = asker.find(&landed.commit, &landed.status_names(settings))? else {
            continue;
        };
        let result = match status.state {
            CommitStatus::Success => RunResult::Success,
            CommitStatus::Failure => RunResult::Failure,
            CommitStatus::Pending => continue,
        };
        let run = Run {
            // An apply before the merge counts from the merge.
            time: status.time.unwrap_or(landed.time).max(landed.time),
            commit: landed.commit.clone(),
            result,
            source: Witness::Forge,
            author: format!("the status {}", status.name),
            url: status.url.as_deref().and_then(public_url),
        };
        receipts.push(Receipt {
            id: landed.id.clone(),
            component: landed.component.clone(),
            version: landed.version.clone(),
            digest: None,
            run: Arc::new(run),
        });
    }
    Ok(receipts)
}

/// Asks the forge each question once.
struct Asker<'a> {
    forge: &'a Forge<'a>,
    statuses: HashMap<String, BTreeMap<String, Status>>,
    heads: HashMap<String, Option<String>>,
}

impl Asker<'_> {
    /// On the commit, or else on the head of the pull request that it merged.
    fn find(&mut self, commit: &str, names: &[String]) -> Result<Option<Status>> {
        if let Some(own) = self.on(commit, names)? {
            return Ok(Some(own));
        }
        if !self.heads.contains_key(commit) {
            self.heads
                .insert(commit.to_owned(), self.forge.merged_head(commit)?);
        }
        match self.heads[commit].clone() {
            Some(head) => self.on(&head, names),
            None => Ok(None),
        }
    }

    fn on(&mut self, commit: &str, names: &[String]) -> Result<Option<Status>> {
        if !self.statuses.contains_key(commit) {
            self.statuses
                .insert(commit.to_owned(), self.forge.statuses(commit)?);
        }
        Ok(names
            .iter()
            .find_map(|name| self.statuses[commit].get(name))
            .cloned())
    }
}
