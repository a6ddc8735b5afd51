//! Receipts from the statuses that a pipeline posts on its forge.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::public_url;
use crate::forge::{CommitStatus, Forge, Status};
use crate::history::applies::LandedMove;
use crate::history::receipt::{Receipt, ReceiptSource, Run, RunResult};
use crate::model::settings::RolloutSettings;
use crate::model::{PipelineName, Result};

const OWN_STATUS: &str = "apply/{stack}";
/// What pipelines usually call an apply, the most telling first.
const USUAL_STATUSES: [&str; 4] = [
    "atmos/apply/{stack}/{instance}",
    "apply ({stack})",
    "apply ({stage})",
    "apply",
];

impl LandedMove {
    /// The statuses that may tell of its apply, the most telling first.
    pub fn status_names(&self, settings: &RolloutSettings) -> Vec<String> {
        self.filled(&patterns(settings))
    }

    /// Those that tell of it on a later commit to its stack.
    fn later_status_names(&self, settings: &RolloutSettings) -> Vec<String> {
        let mut patterns = patterns(settings);
        patterns.retain(|pattern| self.is_applied_with_stack || pattern.contains("{stack}"));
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
fn workflow_of<'s>(status: &'s Status, job: &str) -> Option<&'s str> {
    let (workflow, rest) = status.name.split_once(" / ")?;
    let event = rest.strip_prefix(job)?;
    [" (push)", " (workflow_dispatch)"]
        .contains(&event)
        .then_some(workflow)
}

/// The status of that name. Of the workflows that have such a job, each counts by its newest run,
/// and the worst decides.
fn named<'s>(statuses: &'s BTreeMap<String, Status>, name: &str) -> Option<&'s Status> {
    if let Some(exact) = statuses.get(name) {
        return Some(exact);
    }
    let mut oldest_first: Vec<&Status> = statuses.values().collect();
    oldest_first.sort_by_key(|status| (status.has_run, status.time, status.state));
    let mut by_workflow = BTreeMap::new();
    for status in oldest_first {
        if let Some(workflow) = workflow_of(status, name) {
            by_workflow.insert(workflow, status);
        }
    }
    by_workflow
        .into_values()
        .max_by_key(|status| (status.has_run, status.state))
}

/// What a forge's statuses say of some moves.
#[derive(Default)]
pub struct StatusReceipts {
    /// One for each move whose apply has ended. They have no digest.
    pub receipts: Vec<Receipt>,
    /// The names of all statuses, by commit.
    pub seen: BTreeMap<String, Vec<String>>,
}

pub fn read(
    forge: &Forge<'_>,
    settings: &RolloutSettings,
    moves: &[LandedMove],
) -> Result<StatusReceipts> {
    let mut asker = Asker {
        forge,
        statuses: HashMap::new(),
        heads: HashMap::new(),
    };
    let mut receipts = Vec::new();
    for landed in moves {
        let mut found = asker.find(&landed.commit, &landed.status_names(settings))?;
        // A later commit may have fixed what failed.
        for commit in &landed.later {
            if found
                .as_ref()
                .is_none_or(|status| status.state != CommitStatus::Success)
                && let Some(later) = asker.on(commit, &landed.later_status_names(settings))?
                && later.has_run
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
            hotfix: None,
            committed: None,
            // An apply before the merge counts from the merge.
            time: status.time.unwrap_or(landed.time).max(landed.time),
            commit: landed.commit.clone(),
            result,
            source: ReceiptSource::Forge,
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
    Ok(StatusReceipts {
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
    /// On the commit, or else on the head of the pull request that it merged. Where a job was
    /// skipped, no status with a less telling name stands in for it.
    fn find(&mut self, commit: &str, names: &[String]) -> Result<Option<Status>> {
        let statuses = self.statuses(commit)?;
        let mut telling = Vec::new();
        for name in names {
            telling.push(name.clone());
            match named(statuses, name) {
                Some(own) if own.has_run => return Ok(Some(own.clone())),
                Some(_) => break,
                None => {}
            }
        }
        if !self.heads.contains_key(commit) {
            self.heads
                .insert(commit.to_owned(), self.forge.merged_head(commit)?);
        }
        match self.heads[commit].clone() {
            Some(head) => self.on(&head, &telling),
            None => Ok(None),
        }
    }

    fn on(&mut self, commit: &str, names: &[String]) -> Result<Option<Status>> {
        let statuses = self.statuses(commit)?;
        Ok(names.iter().find_map(|name| named(statuses, name)).cloned())
    }

    fn statuses(&mut self, commit: &str) -> Result<&BTreeMap<String, Status>> {
        if !self.statuses.contains_key(commit) {
            self.statuses
                .insert(commit.to_owned(), self.forge.statuses(commit)?);
        }
        Ok(&self.statuses[commit])
    }
}
