//! Makes receipts, and appends them to their branch.

mod code;
mod remote;
pub mod statuses;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::git::Remote;
use crate::git::receipt_branch::{Lines, ReceiptBranch};
use crate::history::receipt::{self, BRANCH, Receipt, ReceiptSource, Run, RunResult};
use crate::model::{Cause, Diagnostic, Environment, Result};
use crate::project::{Project, Snapshot};
use crate::stacks::Instance;
use crate::workspace::Intent;

pub use self::code::CodeOnDisk;
pub use self::remote::{forge_of, remote_with_token};

/// How often the local branch is tried, while others move it or hold its lock.
const LOCAL_ATTEMPTS: u32 = 100;

/// What became of some receipts.
#[derive(Default, Serialize)]
pub struct Recorded {
    pub receipts: Vec<Receipt>,
    /// How many only repeated their instance's latest.
    pub repeated: usize,
    /// Whether `origin` has got anything new.
    pub pushed: bool,
}

/// A receipt for each instance that runs a version. One whose pin is not committed is reported, and
/// gets none.
pub fn for_head(
    snapshot: &Snapshot<'_>,
    instances: &[&Instance],
    result: RunResult,
    source: ReceiptSource,
) -> Result<Vec<Receipt>> {
    let project = snapshot.project;
    let Some((head, committed)) = snapshot.committed()? else {
        return Diagnostic::error("a receipt names a commit, and there is none here")
            .hint("commit the pins first")
            .fail();
    };
    let variables = &project.env.variables;
    let run = Arc::new(Run {
        time: project.now,
        commit: head.to_string(),
        result,
        source,
        author: actor(project),
        url: run_url(variables),
    });
    let mut code = CodeOnDisk::new(snapshot);
    let mut receipts = Vec::new();
    for instance in instances.iter().filter(|instance| instance.enabled) {
        let (Some(component), Some(version)) = (&instance.component, &instance.version) else {
            continue;
        };
        if committed.get(&instance.id).is_none_or(|known| {
            known.version != instance.version || known.code != instance.code || !known.enabled
        }) {
            project.observer.notice(
                Diagnostic::error(format!(
                    "the pin of {} is not committed, so it gets no receipt",
                    instance.id
                ))
                .or_at(instance.location())
                .hint("commit it, and run this again"),
            );
            continue;
        }
        if result == RunResult::Success
            && let Some(dir) = instance.dir()
            && code.differs_from_lock(dir)?
        {
            project.observer.notice(
                Diagnostic::error(format!(
                    "{component} {version} differs from the lock, so {} gets no receipt for it",
                    instance.id
                ))
                .at(dir)
                .hint("`vend verify` shows how"),
            );
            continue;
        }
        receipts.push(Receipt {
            id: instance.id.clone(),
            component: component.clone(),
            version: version.clone(),
            digest: code.digest(instance)?,
            run: run.clone(),
        });
    }
    Ok(receipts)
}

/// Who started the pipeline, or else who git would credit.
fn actor(project: &Project<'_>) -> String {
    let variables = &project.env.variables;
    let atlantis = variables.get("PULL_URL").and(variables.get("USER_NAME"));
    match variables
        .first_of(&["GITHUB_ACTOR", "GITLAB_USER_LOGIN"])
        .or(atlantis)
    {
        Some(name) => name.to_owned(),
        None => crate::git::author(project.env),
    }
}

fn run_url(variables: &Environment) -> Option<String> {
    let of_actions = || {
        Some(format!(
            "{}/{}/actions/runs/{}",
            variables.get("GITHUB_SERVER_URL")?,
            variables.get("GITHUB_REPOSITORY")?,
            variables.get("GITHUB_RUN_ID")?
        ))
    };
    let whole = variables.first_of(&[
        "CI_JOB_URL",
        "CI_PIPELINE_URL",
        "BUILDKITE_BUILD_URL",
        "CIRCLE_BUILD_URL",
        "BUILD_URL",
        "PULL_URL",
    ]);
    public_url(&of_actions().or(whole.map(str::to_owned))?)
}

/// An address without the parts that may hold a secret.
fn public_url(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    url.scheme().starts_with("http").then(|| {
        format!(
            "{}{}",
            url.origin().ascii_serialization(),
            url.path().split(';').next().unwrap_or_default()
        )
    })
}

/// Appends what is new to the local branch, and with a `remote` pushes that branch. If the push
/// fails, the receipts stay for the next push.
pub fn record(
    project: &Project<'_>,
    receipts: &[Receipt],
    remote: Option<&Remote<'_>>,
) -> Result<Recorded> {
    let branch = ReceiptBranch(project.require_repo("recording a receipt")?);
    let Some(remote) = remote.filter(|_| project.workspace.intent() != Intent::DryRun) else {
        return append(project, branch, receipts, View::Unasked);
    };
    // Without the network they are written all the same, and the push says why it fails.
    let view = if remote.fetch(&[BRANCH], &[]).is_ok() {
        View::Fresh
    } else {
        View::Stale
    };
    let mut recorded = match append(project, branch, receipts, view) {
        // A partial clone has the branch's commits without their files.
        Err(error)
            if error.has_cause(Cause::Unreachable)
                && remote.fetch(&[BRANCH], &["--refetch"]).is_ok() =>
        {
            append(project, branch, receipts, view)?
        }
        other => other?,
    };
    recorded.pushed = remote::push(project, remote, branch)?;
    Ok(recorded)
}

/// How well this clone knows what origin has.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Fresh,
    Stale,
    Unasked,
}

fn append(
    project: &Project<'_>,
    branch: ReceiptBranch<'_>,
    receipts: &[Receipt],
    view: View,
) -> Result<Recorded> {
    let folder = receipt::folder(&project.env.prefix());
    let files: BTreeSet<String> = receipts
        .iter()
        .map(|receipt| receipt::file_name(&receipt.id.stack))
        .collect();
    for attempt in 1..=LOCAL_ATTEMPTS {
        let tips = branch.tips()?;
        let known = branch.read(std::slice::from_ref(&folder), &|name| files.contains(name))?;
        let is_all_pushed = view == View::Unasked
            && receipts.iter().any(|new| !new.is_success())
            && branch.is_all_pushed(tips)?;
        let is_known = |new: &Receipt| {
            // What looks like a repeat may follow another job's receipt that this clone lacks.
            let may_be_news = view == View::Stale || (is_all_pushed && !new.is_success());
            known.has_read(new) || (!may_be_news && known.ends_with(new))
        };
        let mut new = receipts.to_vec();
        new.retain(|receipt| !is_known(receipt));
        let mut lines = Lines::new();
        for (file, line) in receipt::lines(&new) {
            lines
                .entry(folder.join(&file))
                .or_default()
                .push(line.into_bytes());
        }
        if project.workspace.intent() == Intent::DryRun || branch.append(tips, &lines)? {
            return Ok(Recorded {
                repeated: receipts.len() - new.len(),
                receipts: new,
                pushed: false,
            });
        }
        remote::pause(attempt.min(2));
    }
    Diagnostic::error(format!("the local branch {BRANCH} stays locked"))
        .hint(format!(
            "if no git or vend is running, delete refs/heads/{BRANCH}.lock in the git folder"
        ))
        .fail()
}
