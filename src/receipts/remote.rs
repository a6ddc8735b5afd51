//! Fetches and pushes the branch of receipts. It is never forced: whoever loses a race puts its
//! lines on top of the winner's.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::fetch;
use crate::forge::{Api, Forge};
use crate::history::receipt::BRANCH;
use crate::model::secret::Login;
use crate::model::{Diagnostic, Result, Severity};
use crate::project::Project;
use crate::sys::git::Git;
use crate::sys::http::Client;
use crate::sys::repo;
use crate::workspace::receipt_branch::{FETCHED, LOCAL, Lines, ReceiptBranch};

/// How long a job goes on while others keep getting there first.
const PATIENCE: Duration = Duration::from_secs(600);
/// How many pushes in a row may fail though nobody else's landed.
const MAX_FAILURES: u32 = 5;
const PAUSE_STEP: Duration = Duration::from_millis(150);
const MAX_PAUSE_STEPS: u32 = 20;

/// The project's remote.
pub struct Origin<'a> {
    project: &'a Project<'a>,
    login: Option<(String, Login)>,
}

pub fn origin_url(project: &Project<'_>) -> Result<String> {
    let url = repo::setting(
        &project.env.root,
        &project.env.variables,
        "remote.origin.url",
    );
    url.ok_or_else(|| {
        Diagnostic::error("this project has no remote called origin")
            .hint("add it with `git remote add origin URL`")
            .into()
    })
}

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

impl<'a> Origin<'a> {
    /// Git's own set-up logs in, unless there is a `forge` whose token can.
    pub fn new(project: &'a Project<'a>, forge: Option<&Forge<'_>>) -> Self {
        Self {
            project,
            login: forge.and_then(|forge| forge.0.git_login()),
        }
    }

    /// The same, with the token that the settings name if it is set.
    pub fn with_token(project: &'a Project<'a>, forge: Option<&Forge<'_>>) -> Result<Self> {
        let url = origin_url(project)?;
        let named = project
            .settings
            .rollout
            .token_env
            .as_ref()
            .and_then(|_| forge_of(project, &url).ok());
        Ok(Self::new(project, forge.or(named.as_ref())))
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let env = self.project.env;
        let mut git = Git::new(&env.root, &env.variables).config("maintenance.auto", "false");
        if let Some((origin, login)) = &self.login {
            git = git.login_only(&origin_url(self.project)?, origin, login);
        }
        let problem = Diagnostic::error(format!("cannot {} the branch {BRANCH}", arguments[0]))
            .hint("check the network, and that this job may write that branch");
        git.ask(arguments, "", fetch::timeout(env), problem)
    }

    pub fn fetch(&self) -> Result<()> {
        self.fetch_with(&[])
    }

    /// A partial clone has the branch's commits without their files.
    pub(super) fn fetch_all_objects(&self) -> Result<()> {
        self.fetch_with(&["--refetch"])
    }

    fn fetch_with(&self, more: &[&str]) -> Result<()> {
        // A pattern that matches nothing is no error, and the branch may not exist yet.
        let refspec = format!("+{LOCAL}*:{FETCHED}*");
        let quietly = [
            "--no-tags",
            "--no-prune",
            "--no-filter",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ];
        self.git(
            &[
                &["fetch", "--progress"],
                &quietly[..],
                more,
                &["origin", &refspec],
            ]
            .concat(),
        )
        .map(drop)
    }

    /// Says whether there was anything to push.
    pub(super) fn push(&self, branch: &ReceiptBranch) -> Result<bool> {
        let start = Instant::now();
        let mut failures = 0;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let before = branch.tips()?.fetched;
            let error = match self.push_once(branch) {
                Ok(pushed) => return Ok(pushed),
                Err(error) => error,
            };
            pause(attempt);
            let has_lost_a_race = self.fetch().is_ok() && branch.tips()?.fetched != before;
            failures = if has_lost_a_race { 0 } else { failures + 1 };
            if failures >= MAX_FAILURES || start.elapsed() > PATIENCE {
                return Err(error.map(|problem| {
                    problem.hint(
                        "the receipts are on the local branch, and `vend applied --push` sends \
                         them",
                    )
                }));
            }
        }
    }

    fn push_once(&self, branch: &ReceiptBranch) -> Result<bool> {
        if !branch.append(branch.tips()?, &Lines::new())? {
            return Diagnostic::error(format!(
                "another process keeps moving the local branch {BRANCH}"
            ))
            .fail();
        }
        let tips = branch.tips()?;
        let Some(local) = tips.local else {
            return Ok(false);
        };
        if let Some(fetched) = tips.fetched {
            self.project.observer.notice_all(
                self.project
                    .lost_receipts(branch, fetched)?
                    .map(|loss| loss.with_severity(Severity::Warning)),
            );
        }
        let refspec = format!("{local}:{LOCAL}");
        let report = self.git(&[
            "push",
            "--progress",
            "--porcelain",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "origin",
            &refspec,
        ])?;
        // Git does this itself only in a clone that fetches every branch.
        branch.move_ref(FETCHED, tips.fetched, local)?;
        Ok(!report.lines().any(|line| line.starts_with('=')))
    }
}
