//! Fetches and pushes the branch of receipts. It is never forced: whoever loses a race puts its
//! lines on top of the winner's.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::fetch;
use crate::forge::{Api, Forge};
use crate::git::receipt_branch::{Lines, ReceiptBranch};
use crate::git::{Pushed, Remote};
use crate::history::receipt::BRANCH;
use crate::model::{Diagnostic, Result, Severity};
use crate::project::Project;
use crate::sys::http::Client;

/// How long a job goes on while others keep getting there first.
const PATIENCE: Duration = Duration::from_secs(600);
/// How many pushes in a row may fail though nobody else's landed.
const MAX_FAILURES: u32 = 5;
const PAUSE_STEP: Duration = Duration::from_millis(150);
const MAX_PAUSE_STEPS: u32 = 20;

/// The forge of a repository, as a project's settings have it.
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
pub(super) fn pause(attempt: u32) {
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

/// Says whether there was anything to push.
pub(super) fn push(
    project: &Project<'_>,
    remote: &Remote<'_>,
    branch: ReceiptBranch<'_>,
) -> Result<bool> {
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
                problem.prefixed(&format!("cannot push the branch {BRANCH}: ")).hint("the receipts are on the local branch, and `vend applied --push` sends them")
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
