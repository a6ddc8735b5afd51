//! A throwaway clone of the default branch, so that the user's working tree plays no part, and the
//! branches that vend pushes from it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use crate::fetch::Network;
use crate::forge::Forge;
use crate::git::{Pushed, Remote, Repo};
use crate::history::store::HISTORY_DIR;
use crate::history::{Record, receipt};
use crate::model::Cause;
use crate::model::files::Changed;
use crate::model::observer::OnlyCounts;
use crate::model::secret::without_logins;
use crate::model::settings::RemoteProject;
use crate::model::text::list;
use crate::model::{Diagnostic, Files, Observer, RelPath, Result};
use crate::policy::trains::waves::{AwaitedApply, Queue, Schedule};
use crate::project::Project;
use crate::receipts::status_names;
use crate::receipts::statuses;
use crate::receipts::statuses::StatusReader;
use crate::receipts::{self};
use crate::sys::fs::ScratchDir;
use crate::workspace::{self, Intent};

/// What the name of every branch of vend's pull requests starts with.
pub const BRANCH_PREFIX: &str = "vend/";

/// The trailer that ends the message of vend's commits. It names the commit's tree, so that vend
/// notices if someone has amended the commit.
const TRAILER: &str = "Vend-Tree: ";

/// A clone of one project's repository, and its forge.
pub struct Checkout<'a> {
    /// The project that the command was run in. Its settings alone say where the token goes.
    pub control: &'a Project<'a>,
    dir: ScratchDir,
    repo: Repo,
    pub project_dir: RelPath,
    pub forge: Forge<'a>,
    pub name: String,
    /// What the forge's statuses have shown so far.
    statuses: RefCell<StatusReader>,
    is_edited: Cell<bool>,
}

impl<'a> Checkout<'a> {
    /// The control project's own repository, or the repositories that its settings list.
    pub fn all(control: &'a Project<'a>) -> Result<Vec<Self>> {
        let listed = &control.settings.rollout.projects;
        if listed.is_empty() {
            return Ok(vec![Self::own(control)?]);
        }
        let clone = |project: &RemoteProject| {
            let checkout = Self::of(control, &project.repository, project.path.clone(), None)?;
            match checkout.in_silence(|project| Ok(project.settings.history.branch.clone()))? {
                Some(branch) if branch != checkout.base_branch()? => Self::of(
                    control,
                    &project.repository,
                    project.path.clone(),
                    Some(&branch),
                ),
                _ => Ok(checkout),
            }
        };
        listed.iter().map(clone).collect()
    }

    /// The repository that the command was run in.
    pub fn own(control: &'a Project<'a>) -> Result<Self> {
        let url = control.require_repo("a pull request")?.remote()?.url;
        Self::of(
            control,
            &url,
            control.env.prefix(),
            control.settings.history.branch.as_deref(),
        )
    }

    /// The newest commit of the default branch.
    pub fn head(&self) -> Result<Option<Oid>> {
        self.repo.head()
    }

    fn of(
        control: &'a Project<'a>,
        url: &str,
        project_dir: RelPath,
        branch: Option<&str>,
    ) -> Result<Self> {
        let forge = receipts::forge_of(control, url)?;
        let dir = ScratchDir::new()?;
        let name = without_logins(url);
        let clone = || {
            Repo::clone_into(
                dir.path(),
                &control.env.variables,
                url,
                branch,
                forge.0.git_login().as_ref(),
            )
        };
        let repo = control
            .observer
            .during(&format!("Fetching {name}"), clone)?;
        let checkout = Self {
            control,
            dir,
            repo,
            project_dir,
            forge,
            name,
            statuses: RefCell::default(),
            is_edited: Cell::new(false),
        };
        checkout.remote()?.fetch(&[receipt::BRANCH], &[])?;
        Ok(checkout)
    }

    fn remote(&self) -> Result<Remote<'_>> {
        let mut remote = self.repo.remote()?;
        remote.login = self.forge.0.git_login();
        Ok(remote)
    }

    /// Opens the project as the clone has it now.
    pub fn in_project<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        self.open(self.control.observer, work)
    }

    /// Like `in_project`, but without warnings. This is for a first look whose warnings a later
    /// look will repeat.
    pub fn in_silence<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        self.open(&OnlyCounts(self.control.observer), work)
    }

    /// Like `in_project`, for work that changes files.
    pub fn edit<T>(&self, work: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        self.is_edited.set(true);
        self.in_project(work)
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
        project
            .unsaved_receipts
            .clone_from(&self.statuses.borrow().receipts);
        if let Some(provider) = &self.control.provider_of_this_run {
            project.declare_provider(provider);
        }
        work(&project)
    }

    /// Discards every edit in the clone.
    pub fn reset(&self) -> Result<()> {
        if self.is_edited.replace(false) {
            self.repo.run(&["reset", "--quiet", "--hard"])?;
            self.repo
                .run(&["clean", "--quiet", "--force", "-d", "-x"])?;
        }
        Ok(())
    }

    /// Asks the forge about the applies that some schedules depend on. From now on its statuses count as receipts in
    /// this clone. They may change the schedules, so those are made again until nothing more is learnt.
    pub fn read_statuses(
        &self,
        schedules: impl Fn(&Project<'_>) -> Result<Vec<Schedule>>,
    ) -> Result<()> {
        let learns = |project: &Project<'_>| {
            let schedules = schedules(project)?;
            let moves = schedules.iter().flat_map(Schedule::moves_to_ask_about);
            let mut reader = self.statuses.borrow_mut();
            let known = reader.receipts.len();
            reader.read(project, &self.forge, &self.control.settings.rollout, moves)?;
            let new = &mut reader.receipts[known..];
            if !new.is_empty() {
                statuses::add_digests(&project.snapshot()?, new)?;
            }
            Ok(!new.is_empty())
        };
        while self.in_silence(learns)? {}
        Ok(())
    }

    /// Describes the statuses that a queue waits for, together with the statuses that the commits
    /// do have. None if every awaited move has been applied.
    pub fn missing_statuses(&self, queue: &Queue) -> Option<String> {
        let known = self.statuses.borrow();
        let mut wanted = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for AwaitedApply { landed, .. } in
            queue.awaited.iter().filter(|awaited| !awaited.is_applied)
        {
            wanted.insert(format!(
                "`{}` on {:.7}",
                status_names::configured(&self.control.settings.rollout, landed)[0].text,
                landed.commit
            ));
            seen.extend(
                known
                    .names_on(&landed.commit)
                    .map(|name| format!("`{name}`")),
            );
        }
        let seen = if seen.is_empty() {
            "the commit has no status".to_owned()
        } else {
            format!("the commit has {}", list(seen))
        };
        // `vend applied` knows only the providers that vend.yaml lists.
        let or_else = if self.control.provider_of_this_run.is_some() {
            ""
        } else {
            ", or a receipt"
        };
        (!wanted.is_empty()).then(|| format!("the status {}{or_else}; {seen}", list(wanted)))
    }

    /// The branch that pull requests are to be merged into.
    pub fn base_branch(&self) -> Result<String> {
        self.repo.current_branch()?.ok_or_else(|| {
            Diagnostic::error(format!("{} has no default branch with a commit", self.name))
                .hint("push the project there first")
                .into()
        })
    }

    /// Vend's branches as the remote has them now, by name.
    pub fn fetch_branches(&self) -> Result<BTreeMap<String, Oid>> {
        let remote = self.remote()?;
        remote.fetch(&[BRANCH_PREFIX], &["--prune"])?;
        remote.fetched(BRANCH_PREFIX)
    }

    /// The state of the branch called `name`, which may be absent from `branches`.
    pub fn branch(&self, name: &str, branches: &BTreeMap<String, Oid>) -> Result<Branch> {
        let mut branch = Branch {
            name: name.to_owned(),
            tip: branches.get(name).copied(),
            state: BranchState::Absent,
            files: BTreeSet::new(),
            records: Vec::new(),
        };
        let (Some(tip), Some(head)) = (branch.tip, self.repo.head()?) else {
            return Ok(branch);
        };
        branch.state = BranchState::Taken;
        let Some(fork) = self.repo.merge_base(head, tip)? else {
            return Ok(branch);
        };
        let commit = self.repo.commit(tip)?;
        if commit.parents == [fork]
            && commit
                .message
                .trim_end()
                .ends_with(&format!("{TRAILER}{}", commit.tree))
        {
            branch.state = if fork == head {
                BranchState::Current
            } else {
                BranchState::Behind
            };
        }
        let (before, after) = (self.repo.files(fork)?, self.repo.files(tip)?);
        for Changed { path, .. } in after.changed_since(Some(&before))? {
            if path.is_within(&self.project_dir.join(HISTORY_DIR)) {
                let old = before.generated_text(&path)?;
                let known: BTreeSet<&str> = old.lines().collect();
                let new = after.generated_text(&path)?;
                branch.records.extend(
                    new.lines()
                        .filter(|line| !known.contains(line))
                        .filter_map(|line| Record::parse(line).ok()),
                );
            }
            branch.files.insert(path.seen_from(&self.project_dir));
        }
        Ok(branch)
    }

    /// Stages all that changed, and gives the tree.
    fn write_tree(&self) -> Result<String> {
        self.repo.run(&["add", "--all"])?;
        self.repo.run(&["write-tree"])
    }

    /// Commits everything that has changed in the clone, and pushes it as the branch's only commit.
    /// The push fails if the branch has moved since it was looked at.
    pub fn publish(&self, branch: &Branch, title: &str) -> Result<Publisher> {
        let tree = self.write_tree()?;
        if let Some(tip) = branch.tip {
            if branch.state == BranchState::Taken {
                return Diagnostic::error(format!(
                    "the branch {} has commits that vend did not make",
                    branch.name
                ))
                .hint("open its pull request yourself, or delete the branch and run this again")
                .fail();
            }
            if branch.state == BranchState::Current
                && self.repo.commit(tip)?.tree.to_string() == tree
            {
                return Ok(Publisher::AnotherRun);
            }
        }
        let message = format!("{title}\n\n{TRAILER}{tree}\n");
        let commit = self.repo.commit_tree(
            &tree,
            self.repo.head()?,
            &message,
            self.control.repo().unwrap_or(&self.repo),
        )?;
        let full = format!("refs/heads/{}", branch.name);
        // An empty lease lets the push create the branch, and nothing else.
        let lease = format!(
            "--force-with-lease={full}:{}",
            branch.tip.map(|tip| tip.to_string()).unwrap_or_default()
        );
        match self
            .remote()?
            .push(&format!("{commit}:{full}"), &["--no-verify", &lease])
        {
            Ok(Pushed::Created | Pushed::Moved) if branch.state != BranchState::Current => {
                Ok(Publisher::ThisRun)
            }
            Ok(_) => Ok(Publisher::AnotherRun),
            Err(refusal)
                if refusal
                    .diagnostics
                    .iter()
                    .flat_map(|problem| &problem.details)
                    .any(|line| line.contains("merge queue")) =>
            {
                Diagnostic::error(format!("the branch {} is in the merge queue", branch.name))
                    .caused_by(Cause::Waiting)
                    .fail()
            }
            Err(refusal) => match self
                .fetch_branches()
                .and_then(|branches| self.branch(&branch.name, &branches))
            {
                Ok(now) if now.tip != branch.tip && now.state == BranchState::Current => {
                    Ok(Publisher::AnotherRun)
                }
                _ => Err(refusal),
            },
        }
    }
}

/// Which run put a branch on top of today's default branch.
#[derive(Clone, Copy, PartialEq)]
pub enum Publisher {
    ThisRun,
    /// Another run pushed the branch. That run may have crashed, or may be about to open the pull
    /// request.
    AnotherRun,
}

/// A branch on the remote, as it was when it was looked at.
pub struct Branch {
    pub name: String,
    tip: Option<Oid>,
    pub state: BranchState,
    /// The project's files that the branch changes.
    pub files: BTreeSet<RelPath>,
    /// The records that the branch adds to the history.
    pub records: Vec<Record>,
}

/// What is on one of vend's branches. vend replaces a branch only if it has nothing but vend's own
/// commit.
#[derive(Clone, Copy, PartialEq)]
pub enum BranchState {
    Absent,
    /// One commit of vend's, on the newest commit of the default branch.
    Current,
    /// One commit of vend's, on an older commit.
    Behind,
    /// Someone else may have committed to the branch, so vend leaves it alone.
    Taken,
}
