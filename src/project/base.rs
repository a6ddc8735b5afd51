//! The project at the base of a change, read from git.

use git2::Oid;

use super::snapshot::Snapshot;
use super::{Project, git_history};
use crate::history::Ledger;
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::{Diagnostic, Files, Result};
use crate::policy::rules::{Base, lacks_history};
use crate::stacks::atmos::Config;
use crate::stacks::{Inputs, Stacks};
use crate::workspace::{CommitFiles, Commits};

/// The commit that a change starts from.
pub struct BaseCommit {
    commits: Commits,
    id: Oid,
}

impl BaseCommit {
    /// Where HEAD and `revision` parted.
    pub fn find(project: &Project<'_>, revision: &str) -> Result<Self> {
        let Some(commits) = Commits::open(project.env)? else {
            return Diagnostic::error("`--base` needs a git repository")
                .hint("run it in a clone")
                .fail();
        };
        let named = commits.find(revision);
        let merging = commits.find("MERGE_HEAD");
        // In the middle of a merge the files already hold the other side.
        let found = named.zip(commits.find("HEAD")).and_then(|(named, head)| {
            if merging == Some(named) {
                merging
            } else {
                commits.merge_base(named, head)
            }
        });
        let Some(id) = found else {
            if commits.is_shallow() {
                return lacks_history(&format!("the change since {revision}")).fail();
            }
            return Diagnostic::error(format!(
                "`{revision}` is no commit that shares history with HEAD"
            ))
            .hint("name a branch, tag or commit, and fetch it if it is remote")
            .fail();
        };
        if found != named {
            let message = format!(
                "{revision} has moved on, so this judges the change since the branches parted"
            );
            project
                .observer
                .notice(Diagnostic::warning(message).hint(format!(
                    "two changes that each pass can fail together: merge {revision} and check \
                     again"
                )));
        }
        Ok(Self { commits, id })
    }

    pub fn files(&self) -> Result<CommitFiles<'_>> {
        self.commits.files(self.id)
    }

    /// Reads the commit's `files` with today's settings, and today's knowledge of which folders are
    /// versions.
    pub fn read<'f>(&self, files: &'f dyn Files, today: &Snapshot<'_>) -> Result<Base<'f>> {
        let project = today.project;
        // The change may be the one that repairs any of these three.
        let config = Config::load(files, project.env, &project.config_files);
        let lock = Lock::load(files, Conflicts::KeepBoth).unwrap_or_default();
        let records = project.records(files).unwrap_or_default();

        let mut families = today.families.clone();
        families.extend(Manifests::default().families(&lock));
        let inputs = Inputs {
            atmos: config.as_ref().unwrap_or(&project.atmos),
            ..project.inputs(files)
        };
        let stacks = Stacks::resolve(inputs, &families)?;
        let git = git_history::read(project, &self.commits, self.id)?;
        let ledgers = Ledger::all(&stacks, &families, &records, &git);
        Ok(Base {
            files,
            stacks,
            lock,
            records,
            ledgers,
        })
    }
}
