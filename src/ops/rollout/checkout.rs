//! A throwaway clone of the default branch, so that the user's working tree plays no part.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::fetch::{self, Network};
use crate::forge::Forge;
use crate::history::receipt::BRANCH;
use crate::model::generated::is_redirection;
use crate::model::observer::OnlyCounts;
use crate::model::secret::without_logins;
use crate::model::{Diagnostic, Observer, RelPath, Result};
use crate::project::Project;
use crate::receipts;
use crate::receipts::statuses::{self, Landed};
use crate::sys::fs::ScratchDir;
use crate::sys::git::Git;
use crate::workspace::{self, Intent};

/// Whether this run pushed a wave's branch, or found it there.
#[derive(Clone, Copy, PartialEq)]
pub enum Pushed {
    Now,
    Earlier,
}

/// A clone of one project's repository, and its forge.
pub struct Checkout<'a> {
    /// Its settings alone say where the token goes.
    pub control: &'a Project<'a>,
    dir: ScratchDir,
    pub project_dir: RelPath,
    pub forge: Forge<'a>,
    pub name: String,
    /// The names of the statuses that the forge has shown, by commit.
    seen: RefCell<BTreeMap<String, Vec<String>>>,
}

impl<'a> Checkout<'a> {
    /// The control project's own repository, or those that its settings list.
    pub fn all(control: &'a Project<'a>) -> Result<Vec<Self>> {
        let listed = &control.settings.rollout.projects;
        if !listed.is_empty() {
            return listed
                .iter()
                .map(|project| Self::of(control, &project.repository, project.path.clone()))
                .collect();
        }
        let origin = control.require_repo("a rollout")?.remote()?.url;
        Ok(vec![Self::of(control, &origin, control.env.prefix())?])
    }

    fn of(control: &'a Project<'a>, url: &str, project_dir: RelPath) -> Result<Self> {
        let forge = receipts::forge_of(control, url)?;
        let checkout = Self {
            control,
            dir: ScratchDir::new()?,
            project_dir,
            forge,
            name: without_logins(url),
            seen: RefCell::default(),
        };
        // Git would prefer a login in the address, such as a runner's job token, which may not push.
        let url = if checkout.forge.0.git_login().is_some() {
            &checkout.name
        } else {
            url
        };
        let clone = || {
            checkout.git(&[
                "clone",
                "--progress",
                "--single-branch",
                "--no-tags",
                "--",
                url,
                ".",
            ])
        };
        control
            .observer
            .during(&format!("Fetching {}", checkout.name), clone)?;
        for (key, fallback) in [("user.name", "vend"), ("user.email", "vend@localhost")] {
            checkout.git(&[
                "config",
                key,
                &control
                    .require_repo("a rollout")?
                    .run(&["config", "--default", fallback, key])?,
            ])?;
        }
        checkout.in_silence(|project| {
            receipts::remote_with_token(project, Some(&checkout.forge))?.fetch(&[BRANCH], &[])
        })?;
        Ok(checkout)
    }

    /// Opens the project as the clone has it now.
    pub fn in_project<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        self.open(self.control.observer, work)
    }

    /// The same, for work whose findings a later look repeats.
    pub fn in_silence<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        self.open(&OnlyCounts(self.control.observer), work)
    }

    fn open<T>(
        &self,
        observer: &dyn Observer,
        work: impl FnOnce(&Project<'_>) -> Result<T>,
    ) -> Result<T> {
        let env = workspace::locate(
            &self.project_dir.under(self.dir.path()),
            self.control.env.variables.clone(),
        )?;
        let mut project = Project::open(&env, observer, Intent::Write, Network::Online)?;
        project.known_as = format!("{} {}", self.name, self.project_dir);
        work(&project)
    }

    pub(super) fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Git::new(self.dir.path(), &self.control.env.variables);
        if let Some((origin, login)) = self.forge.0.git_login() {
            git = git.login(&origin, &login);
        }
        let problem = Diagnostic::error(format!("`git {}` failed for {}", arguments[0], self.name))
            .hint(
                "check the address, and that the token or your git set-up may read and push there",
            );
        git.ask(arguments, "", 4 * fetch::timeout(self.control.env), problem)
    }

    /// Makes receipts of the statuses of some moves. They stay in this clone.
    pub fn take_in_statuses(&self, project: &Project<'_>, moves: &[Landed]) -> Result<()> {
        let reading = statuses::read(&self.forge, &self.control.settings.rollout, moves)?;
        self.seen.borrow_mut().extend(reading.seen);
        receipts::record(project, &reading.receipts, None).map(drop)
    }

    pub fn statuses_seen(&self, commit: &str) -> Vec<String> {
        self.seen.borrow().get(commit).cloned().unwrap_or_default()
    }

    /// Stages all that changed. A version that git takes in needs its override files, ignored or not.
    pub fn stage_all(&self) -> Result<()> {
        self.git(&["add", "--all"])?;
        let ignored = self.git(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
        ])?;
        for file in ignored.split('\0').map(RelPath::new).filter(is_redirection) {
            if !self
                .git(&[
                    "--literal-pathspecs",
                    "ls-files",
                    "--",
                    &file.parent().to_string(),
                ])?
                .is_empty()
            {
                self.git(&["--literal-pathspecs", "add", "--force", "--", file.as_str()])?;
            }
        }
        Ok(())
    }

    /// Undoes all that has been changed in the clone.
    pub fn reset(&self) -> Result<()> {
        self.git(&["reset", "--quiet", "--hard"])?;
        self.git(&["clean", "--quiet", "--force", "-d", "-x"])
            .map(drop)
    }

    pub fn default_branch(&self) -> Result<String> {
        self.git(&["symbolic-ref", "--short", "HEAD"])
    }

    /// Commits what changed to a new branch. One that a crashed or simultaneous run has pushed is
    /// taken as it is.
    pub fn publish(&self, branch: &str, message: &str) -> Result<Pushed> {
        let full = format!("refs/heads/{branch}");
        self.stage_all()?;
        self.git(&["commit", "--quiet", "--no-verify", "--message", message])?;
        // An empty lease lets the push create the branch, and nothing else.
        let (lease, refspec) = (
            format!("--force-with-lease={full}:"),
            format!("HEAD:{full}"),
        );
        let refusal = match self.git(&[
            "push",
            "--progress",
            "--porcelain",
            &lease,
            "origin",
            &refspec,
        ]) {
            Ok(report) if report.lines().any(|line| line.starts_with('*')) => {
                return Ok(Pushed::Now);
            }
            Ok(_) => return Ok(Pushed::Earlier),
            Err(refusal) => refusal,
        };
        self.git(&["fetch", "--progress", "origin", &full])
            .map_err(|_| refusal)?;
        let files = |tip: &str| -> Result<BTreeSet<String>> {
            Ok(self
                .git(&["diff", "--name-only", &format!("HEAD^...{tip}")])?
                .lines()
                .map(str::to_owned)
                .collect())
        };
        if files("HEAD")? == files("FETCH_HEAD")? {
            return Ok(Pushed::Earlier);
        }
        Diagnostic::error(format!(
            "the branch {branch} exists, with other changes than this wave's"
        ))
        .hint("open its pull request yourself, or delete the branch and run this again")
        .fail()
    }
}
