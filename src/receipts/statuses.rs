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
/// What pipelines usually call an apply, the most telling first.
const USUAL_STATUSES: [&str; 4] = [
    "atmos/apply/{stack}/{instance}",
    "apply ({stack})",
    "apply ({stage})",
    "apply",
];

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
    /// Later commits that changed its stack and left its pin, newest first.
    pub later: Vec<String>,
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
            later: Vec::new(),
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
    pub fn status_names(&self, settings: &RolloutSettings) -> Vec<String> {
        self.filled(&patterns(settings))
    }

    /// Those that name its stack, and so tell of it on any commit.
    fn own_status_names(&self, settings: &RolloutSettings) -> Vec<String> {
        let mut patterns = patterns(settings);
        patterns.retain(|pattern| pattern.contains("{stack}"));
        self.filled(&patterns)
    }

    fn filled(&self, patterns: &[&str]) -> Vec<String> {
        patterns
            .iter()
            .map(|pattern| {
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
            .collect()
    }
}

fn patterns(settings: &RolloutSettings) -> Vec<&str> {
    match settings.status.as_deref() {
        None => std::iter::once(OWN_STATUS).chain(USUAL_STATUSES).collect(),
        Some(chosen) if chosen.contains("{stack}") => vec![chosen, OWN_STATUS],
        Some(chosen) => vec![OWN_STATUS, chosen],
    }
}

/// Gitea and Forgejo call a job's status `WORKFLOW / JOB (EVENT)`.
fn job_in(status: &str) -> Option<&str> {
    let (_, rest) = status.split_once(" / ")?;
    let (job, event) = rest.rsplit_once(" (")?;
    ["push)", "workflow_dispatch)"]
        .contains(&event)
        .then_some(job)
}

/// What a forge's statuses say of some moves.
#[derive(Default)]
pub struct Reading {
    /// One for each move whose apply has ended. They have no digest.
    pub receipts: Vec<Receipt>,
    /// The names of all statuses, by commit.
    pub seen: BTreeMap<String, Vec<String>>,
}

pub fn read(forge: &Forge<'_>, settings: &RolloutSettings, moves: &[Landed]) -> Result<Reading> {
    let mut asker = Asker {
        forge,
        statuses: HashMap::new(),
        heads: HashMap::new(),
    };
    let mut receipts = Vec::new();
    for landed in moves {
        let mut found = asker.find(&landed.commit, &landed.status_names(settings))?;
        // A later commit may have mended what failed.
        for commit in &landed.later {
            if found
                .as_ref()
                .is_none_or(|status| status.state != CommitStatus::Success)
                && let Some(later) = asker.on(commit, &landed.own_status_names(settings))?
            {
                found = Some(later);
                break;
            }
        }
        let Some(status) = found else {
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
    let seen = asker
        .statuses
        .into_iter()
        .map(|(commit, statuses)| (commit, statuses.into_keys().collect()));
    Ok(Reading {
        receipts,
        seen: seen.collect(),
    })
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
        let statuses = &self.statuses[commit];
        let named = |name: &String| {
            let jobs = statuses
                .values()
                .filter(|status| job_in(&status.name) == Some(name));
            statuses
                .get(name)
                .or(jobs.max_by_key(|status| (status.time, status.state)))
        };
        Ok(names.iter().find_map(named).cloned())
    }
}
