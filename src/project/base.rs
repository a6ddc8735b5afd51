//! The project at the base of a change, read from git with the settings that it had then.

use git2::Oid;

use super::git_history::{self, HistoryReader};
use super::snapshot::{self, Snapshot};
use super::{Project, Settings, receipts};
use crate::git::{CommitFiles, Mainline, Repo};
use crate::history::{GitHistory, Ledger, Records, Sources};
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::{Cause, Diagnostic, Files, Pipeline, Result};
use crate::policy::rules::{Base, lacks_history};
use crate::stacks::atmos::{Config, discover};
use crate::stacks::{Inputs, Stacks};
use crate::syntax::glob::Glob;

/// Where HEAD and `revision` parted.
pub(super) fn find(project: &Project<'_>, repo: &Repo, revision: &str) -> Result<Oid> {
    let named = repo.find_commit(revision)?;
    let mut found = match named.zip(repo.head()?) {
        Some((named, head)) => repo.merge_base(named, head)?,
        None => None,
    };
    // In the middle of a merge the files already hold the other side.
    if found != named && repo.find_commit("MERGE_HEAD")? == named {
        found = named;
    }
    let Some(id) = found else {
        if repo.is_shallow()? {
            return lacks_history(&format!("the change since {revision}")).fail();
        }
        return Diagnostic::error(format!(
            "`{revision}` is no commit that shares history with HEAD"
        ))
        .hint("name a branch, tag or commit, and fetch it if it is remote")
        .fail();
    };
    if found != named {
        let message =
            format!("{revision} has moved on, so this checks the change since the branches parted");
        project
            .observer
            .notice(Diagnostic::warning(message).hint(format!(
                "two changes that each pass can fail together: merge {revision} and check again"
            )));
    }
    Ok(id)
}

impl Snapshot<'_> {
    /// HEAD, with the stacks as it has them. None where nothing is committed.
    pub fn committed(&self) -> Result<Option<(Oid, Stacks)>> {
        let Some(repo) = self.project.repo() else {
            return Ok(None);
        };
        let Some(head) = repo.head()? else {
            return Ok(None);
        };
        let reads = repo.guard_reads()?;
        let files = repo.files_before_today(head)?;
        let lent = git_history::lent_files(self.project, &self.stacks, &files)?;
        let stacks = PastProject::read(&lent.over(&files), self)?.stacks;
        // A sparse, blobless checkout lacks other stacks' files, and still has the stack that it applied.
        if !repo.may_be_sparse()? {
            reads.require_complete()?;
        }
        Ok(Some((head, stacks)))
    }
}

/// What a commit's own files say, before its history is read.
pub(super) struct PastProject {
    settings: Settings,
    pub stacks: Stacks,
    lock: Lock,
    records: Records,
}

impl PastProject {
    /// Fails where the commit cannot be read as a whole. Which folders are versions also goes by
    /// what is known today.
    pub fn read(files: &dyn Files, today: &Snapshot<'_>) -> Result<Self> {
        let project = today.project;
        let settings = Settings::load(files)?;
        let lock = Lock::load(files, Conflicts::KeepBoth)?;
        let records = project.records(files)?;
        let config_files = discover::config_files(files, project.env, settings.atmos.as_ref())
            .unwrap_or(project.config_files.clone());
        let config = Config::load(files, project.env, &config_files)?;
        let mut families = today.stacks.families.clone();
        families.extend(snapshot::families(files, &Manifests::default(), &lock));
        let inputs = Inputs {
            ignore: &settings.ignore,
            roots: &settings.roots,
            layout_at_base: Some(&settings.layout),
            ..project.past_inputs(files, &config, &settings.stages)
        };
        let stacks = Stacks::resolve(inputs, &families)?;
        Ok(Self {
            settings,
            stacks,
            lock,
            records,
        })
    }

    /// `files` are the commit's with those that are lent, and `committed` its own.
    pub fn into_base<'f, 'r>(
        self,
        files: &'f dyn Files,
        reader: &HistoryReader<'r>,
        commit: Oid,
        committed: CommitFiles<'r>,
        today: &Snapshot<'_>,
    ) -> Result<Base<'f>> {
        let Self {
            settings,
            stacks,
            lock,
            records,
        } = self;
        let todays_settings = &reader.project.settings;
        let line = Mainline::to(
            reader.repo,
            commit,
            todays_settings.history.branch.as_deref(),
        )?;
        // This comes before today's history, which then goes on from it.
        let git = match reader.read(&line, commit, committed) {
            // The rules say where they needed the history that a partial clone lacks.
            Err(error) if error.has_cause(Cause::Unreachable) => GitHistory::default(),
            read => read?,
        };
        let undeclared = settings
            .declarations()
            .loosened_by(todays_settings.declarations());
        // Stages go by today's spelling, as the stacks and records do.
        let mut stages = settings.stages;
        for stage in &mut stages {
            stage.name = reader.project.stage_names().stage(stage.name.as_str());
        }
        let pipeline = Pipeline::new(&stages, settings.lockstep);
        let mut ledgers = Ledger::all(Sources {
            stacks: &stacks,
            records: &records,
            provenance: &lock.components,
            git: &git,
            pipeline: &pipeline,
            ignore: &Glob::all(&settings.ignore)?,
        });
        receipts::attach(reader.project, &mut ledgers, today.receipts(), &git)?;
        Ok(Base {
            files,
            stacks,
            lock,
            records,
            past_records: git.arrivals.into_keys().collect(),
            ledgers,
            pipeline,
            stages,
            ignore: settings.ignore,
            undeclared,
            settings: settings.check,
            completeness: git.completeness,
        })
    }
}
