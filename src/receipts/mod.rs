//! Records that an apply succeeded or failed, and shares those receipts through the `vend-applied`
//! branch.
//!
//! [`for_head`] makes the receipts for the commit that was applied. [`record`] appends them to the
//! local branch and pushes it. [`statuses`] makes receipts from a forge's commit statuses instead.
//!
//! A receipt is made only for committed code, and the branch only ever grows. A push is never
//! forced: a job that loses a race puts its lines on top of the winner's lines, and pushes again.

mod fetched;
pub mod status_names;
pub mod statuses;
pub mod unpinned;

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use git2::Oid;
use serde::Serialize;

use crate::fetch;
use crate::forge::{Api, Forge};
use crate::git::receipt_branch::{Lines, ReceiptBranch};
use crate::git::{Pushed, Remote};
use crate::history::as_applied::name_of_code;
use crate::history::receipt::{self, BRANCH, Receipt, ReceiptSource, Run, RunResult};
use crate::interface::is_module;
use crate::model::{Cause, Diagnostic, Environment, InstanceId, RelPath, Result, Severity};
use crate::project::{ApplySelection, CommittedCode, Project, Snapshot};
use crate::stacks::unpinned::UnpinnedCode;
use crate::stacks::{Code, Instance, Stacks};
use crate::sys::http::Client;
use crate::workspace::Intent;

/// How many times to try updating the local branch while other processes move it or hold its lock.
const LOCAL_ATTEMPTS: u32 = 100;

#[derive(Default, Serialize)]
pub struct Recorded {
    pub receipts: Vec<Receipt>,
    /// How many receipts were skipped because they only repeat the latest receipt of their
    /// instance.
    pub repeated: usize,
    /// Whether anything new was pushed to `origin`.
    pub pushed: bool,
}

/// Describes the apply of the last commit: its result, its time, and who or what ran it.
fn run_of_head(
    project: &Project<'_>,
    head: Oid,
    result: RunResult,
    source: ReceiptSource,
) -> Result<Run> {
    Ok(Run {
        time: project.now,
        commit: head.to_string(),
        result,
        source,
        author: actor(project),
        url: run_url(&project.env.variables),
        hotfix: None,
        committed: Some(
            project
                .require_repo("recording a receipt")?
                .commit(head)?
                .time,
        ),
    })
}

/// Makes a receipt for each selected pin and each use of unpinned code. Code that is not committed
/// gets no receipt, and is reported.
pub fn for_head(
    snapshot: &Snapshot<'_>,
    selection: &ApplySelection<'_>,
    result: RunResult,
    source: ReceiptSource,
) -> Result<Vec<Receipt>> {
    let project = snapshot.project;
    let Some((head, committed)) = snapshot.committed()? else {
        return Diagnostic::error("a receipt names a commit, and there is none here")
            .hint("commit the pins first")
            .fail();
    };
    let run = Arc::new(run_of_head(project, head, result, source)?);
    let no_receipt = |id: &InstanceId, problem: Diagnostic| {
        project
            .observer
            .notice(problem.detail(format!("so {id} gets no receipt")));
    };
    let mut code = CodeOnDisk::new(snapshot);
    let mut receipts = Vec::new();
    for instance in selection
        .instances
        .iter()
        .filter(|instance| instance.enabled)
    {
        let (Some(component), Some(version)) = (&instance.component, &instance.version) else {
            continue;
        };
        let edited = if result == RunResult::Success {
            code.unlike_lock(instance)?
        } else {
            None
        };
        if let Some(problem) = uncommitted_pin(instance, &committed).or(edited) {
            no_receipt(&instance.id, problem);
            continue;
        }
        let digest = code
            .digest(instance)?
            .or_else(|| fetched_commit(snapshot, instance));
        receipts.push(Receipt {
            id: instance.id.clone(),
            component: component.clone(),
            version: version.clone(),
            digest,
            run: run.clone(),
        });
    }
    let uncommitted = if selection.folders.is_empty() {
        Vec::new()
    } else {
        project
            .require_repo("recording a receipt")?
            .uncommitted_paths()?
    };
    for (folder, selected) in &selection.folders {
        let files = folder.committed(snapshot).and_then(|files| {
            code.require_committed(&files, &folder.first().dir, &uncommitted)
                .map(|()| files)
        });
        for UnpinnedCode { id, component, .. } in selected {
            match &files {
                Ok(files) => receipts.push(Receipt {
                    id: id.clone(),
                    component: component.clone(),
                    version: name_of_code(&run.commit),
                    digest: Some(files.digest()),
                    run: run.clone(),
                }),
                Err(error) => {
                    for problem in error.clone() {
                        no_receipt(id, problem);
                    }
                }
            }
        }
    }
    mark_hotfixes(project, head, &mut receipts);
    Ok(receipts)
}

/// Adds the reason that `vend ready --hotfix` was given to the receipts of its stacks.
fn mark_hotfixes(project: &Project<'_>, head: Oid, receipts: &mut [Receipt]) {
    receipts.sort_by(|a, b| a.id.stack.cmp(&b.id.stack));
    for of_stack in receipts.chunk_by_mut(|a, b| a.id.stack == b.id.stack) {
        let note =
            project
                .fetcher()
                .cache()
                .note(&hotfix_key(project, head, &of_stack[0].id.stack));
        if let Some(reason) = note.filter(|reason| !reason.is_empty()) {
            let run = Arc::new(Run {
                hotfix: Some(reason),
                ..Run::clone(&of_stack[0].run)
            });
            for receipt in of_stack {
                receipt.run = run.clone();
            }
        }
    }
}

fn hotfix_key(project: &Project<'_>, commit: Oid, stack: &str) -> String {
    format!("hotfix of {stack} at {commit} in {}", project.known_as)
}

/// Saves the reason for a hotfix in the cache, so that `vend applied` can add it to the receipts
/// for the same commit. With no reason, this removes a saved hotfix that turned out not to be
/// needed.
pub fn announce_hotfix(
    project: &Project<'_>,
    commit: Oid,
    stacks: &BTreeSet<String>,
    reason: Option<&str>,
) -> Result<()> {
    let cache = project.fetcher().cache();
    for key in stacks
        .iter()
        .map(|stack| hotfix_key(project, commit, stack))
    {
        if reason.is_some() || cache.note(&key).is_some() {
            cache.keep_note(&key, reason.unwrap_or_default().trim())?;
        }
    }
    Ok(())
}

/// Reports an instance whose pin differs from its pin in the last commit. `committed` holds the
/// stacks of that commit.
pub fn uncommitted_pin(instance: &Instance, committed: &Stacks) -> Option<Diagnostic> {
    let is_same = |known: &Instance| {
        known.version == instance.version && known.code == instance.code && known.enabled
    };
    (!committed.get(&instance.id).is_some_and(is_same)).then(|| {
        Diagnostic::error(format!("the pin of {} is not committed", instance.id))
            .or_at(instance.location())
            .hint("commit it, and run this again")
    })
}

/// The commit that Terraform fetched for a tag, with a warning if the lock has another.
fn fetched_commit(snapshot: &Snapshot<'_>, instance: &Instance) -> Option<String> {
    let (Code::Remote { address, .. }, Some(version)) = (&instance.code, &instance.version) else {
        return None;
    };
    let env = snapshot.project.env;
    let commit = fetched::commit(snapshot.files, &env.variables, &env.root, instance)?;
    if snapshot
        .lock
        .remote(address, version)
        .is_some_and(|locked| *locked != commit)
    {
        snapshot.project.observer.notice(
            Diagnostic::warning(format!(
                "{} ran commit {commit}, which is not the commit that is locked for {version}",
                instance.id
            ))
            .or_at(instance.location())
            .hint(
                "the tag has moved; ask the source's owner to move it back, then run `terraform \
                 init -upgrade` and apply again",
            ),
        );
    }
    Some(commit)
}

/// Returns the user who started the CI pipeline, or else git's author.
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

/// Strips a URL of the parts that may hold a secret, such as the password and the query.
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

/// Appends new receipts to the local branch, and pushes the branch if a `remote` is given. If the
/// push fails, the receipts stay on the local branch for the next push.
pub fn record(
    project: &Project<'_>,
    receipts: &[Receipt],
    remote: Option<&Remote<'_>>,
) -> Result<Recorded> {
    let branch = ReceiptBranch(project.require_repo("recording a receipt")?);
    let Some(remote) = remote.filter(|_| project.workspace.intent() != Intent::DryRun) else {
        return append(project, branch, receipts, View::Unasked);
    };
    // Without the network the receipts are still written locally, and the push reports why it
    // fails.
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
    recorded.pushed = push(project, remote, branch)?;
    Ok(recorded)
}

/// Whether this clone's copy of the receipts branch is known to match the branch on origin.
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
        pause(attempt.min(2));
    }
    Diagnostic::error(format!("the local branch {BRANCH} stays locked"))
        .hint(format!(
            "if no git or vend is running, delete refs/heads/{BRANCH}.lock in the git folder"
        ))
        .fail()
}

/// Computes the digests of code folders. Each folder is read once, however many instances run it.
pub struct CodeOnDisk<'a> {
    snapshot: &'a Snapshot<'a>,
    digests: HashMap<&'a RelPath, Option<String>>,
    differs: HashMap<&'a RelPath, bool>,
}

impl<'a> CodeOnDisk<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            digests: HashMap::new(),
            differs: HashMap::new(),
        }
    }

    /// Reports a version folder whose files differ from the lock.
    pub fn unlike_lock(&mut self, instance: &'a Instance) -> Result<Option<Diagnostic>> {
        let (Some(component), Some(version), Some(dir)) =
            (&instance.component, &instance.version, instance.dir())
        else {
            return Ok(None);
        };
        let problem = Diagnostic::error(format!("{component} {version} differs from the lock"))
            .at(dir)
            .hint("`vend verify` lists the differences");
        Ok(self.differs_from_lock(dir)?.then_some(problem))
    }

    /// Fails if unpinned code on disk differs from the last commit. Git cannot see an edit in a
    /// vendored folder that it ignores, so such a folder is compared with the lock.
    pub fn require_committed(
        &mut self,
        code: &CommittedCode,
        dir: &'a RelPath,
        uncommitted: &[RelPath],
    ) -> Result<()> {
        code.require_clean(self.snapshot.files, dir, uncommitted)?;
        let is_in_git = self
            .snapshot
            .project
            .head_files()?
            .is_some_and(|head| is_module(&head, dir));
        if !is_in_git && self.differs_from_lock(dir)? {
            return Diagnostic::error(format!("{dir} differs from the lock"))
                .at(dir)
                .hint("`vend verify` lists the differences")
                .fail();
        }
        Ok(())
    }

    pub fn differs_from_lock(&mut self, dir: &'a RelPath) -> Result<bool> {
        if let Some(known) = self.differs.get(dir) {
            return Ok(*known);
        }
        let differs = match self.snapshot.lock.targets.get(dir) {
            Some(locked) => !self
                .snapshot
                .lock
                .drift(self.snapshot.files, dir, locked)?
                .changed
                .is_empty(),
            None => false,
        };
        self.differs.insert(dir, differs);
        Ok(differs)
    }

    /// Returns the digest of the code in the instance's folder, or the commit or digest that a
    /// remote pin names.
    pub fn digest(&mut self, instance: &'a Instance) -> Result<Option<String>> {
        let Snapshot {
            project,
            files,
            lock,
            ..
        } = self.snapshot;
        let Some(dir) = instance.dir() else {
            return Ok(instance
                .remote_module()
                .and_then(|module| module.revision.clone()));
        };
        if let Some(known) = self.digests.get(dir) {
            return Ok(known.clone());
        }
        let digest = Some(project.code_digest(*files, lock, dir)?.to_string());
        self.digests.insert(dir, digest.clone());
        Ok(digest)
    }
}

/// How long a job keeps retrying while other jobs keep pushing first.
const PATIENCE: Duration = Duration::from_secs(600);
/// How many pushes in a row may fail for reasons other than a lost race.
const MAX_FAILURES: u32 = 5;
const PAUSE_STEP: Duration = Duration::from_millis(150);
const MAX_PAUSE_STEPS: u32 = 20;

/// Connects to the forge that hosts a repository, using the project's rollout settings.
pub fn forge_of<'a>(project: &Project<'a>, url: &str) -> Result<Forge<'a>> {
    let client = Client::new(fetch::timeout(project.env), project.observer);
    Ok(Forge(Api::new(
        url,
        &project.settings.rollout,
        &project.env.variables,
        client,
    )?))
}

/// Waits for a random time that grows with the attempts, so that rivals spread out.
fn pause(attempt: u32) {
    let share = (RandomState::new().hash_one(attempt) % 1000) as f64 / 1000.0;
    std::thread::sleep((PAUSE_STEP * attempt.min(MAX_PAUSE_STEPS)).mul_f64(share));
}

/// The project's remote. It logs in with the token of `forge`, or else with the token that the
/// settings name if that is set, or else as git is set up to.
pub fn remote_with_token<'a>(
    project: &'a Project<'_>,
    forge: Option<&Forge<'_>>,
) -> Result<Remote<'a>> {
    let mut remote = project.require_repo("pushing receipts")?.remote()?;
    let named = project
        .settings
        .rollout
        .token_env
        .as_ref()
        .and_then(|_| forge_of(project, &remote.url).ok());
    remote.login = forge
        .or(named.as_ref())
        .and_then(|forge| forge.0.git_login());
    Ok(remote)
}

/// Pushes the receipts branch, and retries after losing a race. Returns whether there was anything
/// to push.
fn push(project: &Project<'_>, remote: &Remote<'_>, branch: ReceiptBranch<'_>) -> Result<bool> {
    let start = Instant::now();
    let mut failures = 0;
    let mut attempt = 0;
    loop {
        attempt += 1;
        let before = branch.tips()?.fetched;
        let error = match push_once(project, remote, branch) {
            Ok(pushed) => return Ok(pushed),
            Err(error) => error,
        };
        pause(attempt);
        let has_lost_a_race =
            remote.fetch(&[BRANCH], &[]).is_ok() && branch.tips()?.fetched != before;
        failures = if has_lost_a_race { 0 } else { failures + 1 };
        if failures >= MAX_FAILURES || start.elapsed() > PATIENCE {
            return Err(error.map(|problem| {
                problem
                    .prefixed(&format!("cannot push the branch {BRANCH}: "))
                    .hint(
                        "the receipts are on the local branch, and `vend applied --push` sends \
                         them",
                    )
            }));
        }
    }
}

fn push_once(
    project: &Project<'_>,
    remote: &Remote<'_>,
    branch: ReceiptBranch<'_>,
) -> Result<bool> {
    if !branch.append(branch.tips()?, &Lines::new())? {
        return Diagnostic::error("another process keeps moving the local branch").fail();
    }
    let tips = branch.tips()?;
    let Some(local) = tips.local else {
        return Ok(false);
    };
    if let Some(fetched) = tips.fetched {
        project.observer.notice_all(
            project
                .lost_receipts(branch, fetched)?
                .map(|loss| loss.with_severity(Severity::Warning)),
        );
    }
    Ok(branch.push(remote, local)? != Pushed::Nothing)
}
