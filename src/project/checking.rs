//! Runs the rules of `vend check` on a snapshot. For `--base`, this module also reads the base
//! commit from git, with the settings that the project had in that commit.

use std::collections::BTreeSet;

use git2::Oid;

use super::applied_code::CodeAt;
use super::git_history::HistoryReader;
use super::snapshot::Snapshot;
use super::{Project, Settings, git_history, receipts, snapshot};
use crate::fetch::{Fetcher, Network, Request, Want};
use crate::git::{CommitFiles, Mainline, Repo};
use crate::history::{GitHistory, Ledger, Records, Sources};
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock, Revision};
use crate::model::files::MemoryFiles;
use crate::model::settings::Retry;
use crate::model::text::count;
use crate::model::{Cause, Diagnostic, Error, Files, Pipeline, Result, Source, Version};
use crate::policy::rules::baseline::Baseline;
use crate::policy::rules::{Base, Facts, Finding, Rule, lacks_history};
use crate::policy::sources::RemoteSources;
use crate::policy::{releases, rules};
use crate::stacks::atmos::{Config, discover};
use crate::stacks::{Inputs, Stacks, unpinned};
use crate::syntax::glob::Glob;

/// How many commits to search back for one that can be read, when the base itself cannot be read.
const MAX_UNREADABLE_COMMITS: usize = 200;

impl Snapshot<'_> {
    /// Runs the rules that look only at the current files.
    pub fn check(&self) -> Result<Vec<Finding>> {
        self.check_against(None, self.project.fetcher())
    }

    /// Runs all rules, including those that judge the change since `revision`.
    ///
    /// `network` says whether sources may be asked about the tags that the change takes. `look` is
    /// called with the base, so that the caller can use the base without the cost of reading it
    /// again.
    pub fn check_since(
        &self,
        revision: &str,
        network: Network,
        look: &dyn Fn(&Base<'_>, &Fetcher<'_>),
    ) -> Result<Vec<Finding>> {
        let repo = self.project.require_repo("`--base`")?;
        // Before the first commit everything is new, and nothing has moved.
        if revision == "HEAD" && repo.head()?.is_none() {
            return self.check();
        }
        let commit = find(self.project, repo, revision)?;
        let head = repo.files_before_today(repo.head()?.unwrap_or(commit))?;
        let lent = git_history::lent_files(self.project, &self.stacks, &head)?;
        let comparer = Comparer {
            today: self,
            look,
            sources: &Fetcher::new(self.project.env, self.project.observer, network),
            reader: HistoryReader {
                project: self.project,
                repo,
                lent: &lent,
            },
        };
        let mut findings = comparer.since(commit)?;
        findings.sort();
        findings.dedup();
        Ok(findings)
    }

    /// Marks the findings that the project's baseline lists as excused, so that they do not fail
    /// the check.
    pub fn with_baseline(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        match Baseline::load(self.files) {
            Ok(baseline) => {
                let unused = baseline.excuse(&mut findings).size();
                // A finding may only seem fixed because part of the project could not be read.
                if unused > 0 && findings.iter().all(|finding| !finding.rule.is_doubt()) {
                    self.project.observer.notice(no_longer_found(unused));
                }
            }
            Err(error) => findings.extend(
                error
                    .into_iter()
                    .map(|problem| Finding::new(Rule::Unreadable, problem)),
            ),
        }
        findings.sort();
        findings
    }

    fn records_applies_of(&self, finding: &Finding) -> bool {
        finding
            .stack
            .as_deref()
            .zip(finding.name.as_deref())
            .is_some_and(|(stack, name)| {
                self.receipts()
                    .of(&unpinned::id(stack, name))
                    .next()
                    .is_some()
            })
    }

    fn check_against(
        &self,
        base: Option<&Base<'_>>,
        sources: &Fetcher<'_>,
    ) -> Result<Vec<Finding>> {
        let project = self.project;
        let for_change = base.map(|base| project.settings.check.for_change_since(&base.settings));
        let mut findings = rules::check(&Facts {
            inputs: self.inputs(),
            git: project,
            past: project,
            sources,
            stacks: &self.stacks,
            lock: &self.lock,
            manifest_warnings: &self.manifests.warnings,
            records: self.records()?,
            ledgers: self.ledgers()?,
            completeness: self.git_history().completeness,
            pipeline: &project.pipeline,
            settings: for_change.as_ref().unwrap_or(&project.settings.check),
            platforms: &project.settings.platforms,
            supplied_inputs: &project.settings.supplied_inputs,
            nested_modules: project.settings.nested_modules,
            pages_dir: project.settings.history.markdown.dir(),
            now: project.now,
            base,
            accounting: base
                .map(|base| rules::Accounting::new(base, &self.stacks, &project.pipeline)),
        })?;
        // A stack that records applies of the shared code has chosen `vend ready` over version folders.
        findings.retain(|finding| {
            finding.rule != Rule::SharedModule || !self.records_applies_of(finding)
        });
        // No setting excuses this, since what was not read may tell of a failure or a rollback.
        findings.extend(
            self.unreadable_history()
                .map(|problem| Finding::new(Rule::Unreadable, problem.clone())),
        );
        Ok(findings)
    }
}

fn no_longer_found(number: usize) -> Diagnostic {
    Diagnostic::note(format!(
        "the baseline still has {} that you have fixed",
        count(number, "finding")
    ))
    .hint("once the check passes, `vend check --write-baseline` takes those out")
}

impl RemoteSources for Fetcher<'_> {
    fn tag_of(&self, source: &Source, module: &str, commit: &Version) -> Option<Version> {
        self.require_asking().ok()?;
        let tags = self
            .quietly(Network::Impatient)
            .tagged_commits(&[source])
            .pop()?
            .ok()??;
        releases::of_commit(&tags, module, commit).cloned()
    }
    fn revisions(&self, sources: &[&Source]) -> Vec<Result<String>> {
        self.current_revisions(sources)
    }

    fn files(&self, source: &Source, locked: Option<&String>) -> Result<MemoryFiles> {
        // Without a network, only the cache's copy of a locked commit is known to be the version.
        if locked.is_none() {
            self.require_asking()?;
        }
        let want = locked.map_or(Want::Latest, |locked| {
            Want::Locked(Revision::from(locked.as_str()))
        });
        let request = Request {
            retry: Retry::once(),
            ..Request::whole(source, want)
        };
        Ok(MemoryFiles(self.fetch(&request)?.files))
    }
}

/// Compares the current snapshot with past commits.
struct Comparer<'a> {
    today: &'a Snapshot<'a>,
    look: &'a dyn Fn(&Base<'_>, &Fetcher<'_>),
    sources: &'a Fetcher<'a>,
    reader: HistoryReader<'a>,
}

impl Comparer<'_> {
    fn read(&self, commit: Oid) -> Result<PastProject> {
        let reads = self.reader.repo.guard_reads()?;
        let committed = self.reader.repo.files_before_today(commit)?;
        let past = PastProject::read(&self.reader.lent.over(&committed), self.today);
        reads.require_complete().and(past)
    }

    fn against(&self, commit: Oid, past: PastProject) -> Result<Vec<Finding>> {
        let committed = self.reader.repo.files_before_today(commit)?;
        let files = self.reader.lent.over(&committed);
        let base = past.into_base(&files, &self.reader, commit, committed.clone(), self.today)?;
        let findings = self.today.check_against(Some(&base), self.sources)?;
        (self.look)(&base, self.sources);
        Ok(findings)
    }

    /// Checks the change since `commit`. If some stacks cannot be read in that commit and the
    /// change repairs them, those stacks are compared with the last commit in which they could be
    /// read.
    fn since(&self, commit: Oid) -> Result<Vec<Finding>> {
        let past = match self.read(commit) {
            Ok(past) => past,
            Err(error) if error.has_cause(Cause::Unreachable) => return self.cannot_read(error),
            Err(error) => {
                let Some((ancestor, past)) = self.last_readable(commit, &|_| true)? else {
                    return self.cannot_read(error);
                };
                let mut findings = self.against(ancestor, past)?;
                findings.push(stands_in(ancestor, "the base", &error.diagnostics));
                return Ok(findings);
            }
        };
        let today = &self.today.stacks;
        let mut fixed = BTreeSet::new();
        let mut causes = Vec::new();
        let mut unreachable = Vec::new();
        for doubt in past.stacks.open_doubts().filter(|doubt| {
            doubt.problems.iter().any(Diagnostic::is_error) && !today.is_in_doubt(&doubt.stack_path)
        }) {
            if doubt.is_from_this_machine() {
                unreachable.extend(doubt.problems.clone());
            } else {
                fixed.insert(doubt.stack_path.clone());
                causes.extend(doubt.problems.clone());
            }
        }
        if !unreachable.is_empty() {
            return self.cannot_read(Error {
                diagnostics: unreachable,
            });
        }
        let mut findings = self.against(commit, past)?;
        if fixed.is_empty() {
            return Ok(findings);
        }

        let Some((ancestor, past)) = self.last_readable(commit, &|stacks| {
            fixed
                .iter()
                .all(|stack_path| !stacks.is_in_doubt(stack_path))
        })?
        else {
            // These stacks have never been readable, so their instances count as new.
            if self.reader.repo.is_shallow()?
                || self.ancestors(commit)?.len() == MAX_UNREADABLE_COMMITS
            {
                return self.cannot_read(Error {
                    diagnostics: causes,
                });
            }
            return Ok(findings);
        };
        let both = today.instances.iter().chain(&past.stacks.instances);
        let stacks: BTreeSet<String> = both
            .filter(|instance| {
                fixed
                    .iter()
                    .any(|stack_path| instance.stack_path().is_within(stack_path))
            })
            .map(|instance| instance.id.stack.to_string())
            .collect();
        let is_of_fixed = |finding: &Finding| {
            finding
                .stack
                .as_ref()
                .is_some_and(|stack| stacks.contains(stack))
        };
        findings.retain(|finding| !is_of_fixed(finding));
        findings.extend(
            self.against(ancestor, past)?
                .into_iter()
                .filter(is_of_fixed),
        );
        findings.push(stands_in(ancestor, "part of the base", &causes));
        Ok(findings)
    }

    /// The first parents of a commit, newest first, up to the limit.
    fn ancestors(&self, mut commit: Oid) -> Result<Vec<Oid>> {
        let mut ancestors = Vec::new();
        while ancestors.len() < MAX_UNREADABLE_COMMITS
            && let Some(parent) = self.reader.repo.parent(commit)?
        {
            ancestors.push(parent);
            commit = parent;
        }
        Ok(ancestors)
    }

    fn last_readable(
        &self,
        commit: Oid,
        is_readable: &dyn Fn(&Stacks) -> bool,
    ) -> Result<Option<(Oid, PastProject)>> {
        for ancestor in self.ancestors(commit)? {
            match self.read(ancestor) {
                Ok(past) if is_readable(&past.stacks) => return Ok(Some((ancestor, past))),
                Err(error) if error.has_cause(Cause::Unreachable) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Reports that the base cannot be read. No setting can excuse this finding, because the rules
    /// about the change have not run.
    fn cannot_read(&self, error: Error) -> Result<Vec<Finding>> {
        let mut findings = self.today.check()?;
        findings.extend(error.into_iter().map(|problem| {
            Finding::new(
                Rule::Unreadable,
                problem.prefixed("the base cannot be read: "),
            )
        }));
        Ok(findings)
    }
}

fn stands_in(ancestor: Oid, what: &str, causes: &[Diagnostic]) -> Finding {
    let message = format!(
        "{what} cannot be read, so the change is checked against {:.7}, the last commit that can \
         be read",
        ancestor.to_string()
    );
    let problem = Diagnostic::warning(message)
        .or_at(causes.first().and_then(|cause| cause.location.clone()))
        .details(causes.iter().map(|cause| cause.message.clone()));
    Finding::new(
        Rule::NotSeen,
        problem.hint("you need do nothing: this change makes the project readable again"),
    )
}

/// Finds the merge base of HEAD and `revision`.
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
            "`{revision}` is not a commit that shares history with HEAD"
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
    /// Returns the HEAD commit and the stacks in that commit, or `None` if nothing is committed
    /// yet.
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

/// The settings, stacks, lock and records of a past commit, before its git history is read.
pub(super) struct PastProject {
    settings: Settings,
    pub stacks: Stacks,
    lock: Lock,
    records: Records,
}

impl PastProject {
    /// Reads a commit's files, and fails if the commit cannot be read at all. Today's snapshot
    /// helps to decide which folders are version folders.
    pub fn read(files: &dyn Files, today: &Snapshot<'_>) -> Result<Self> {
        let project = today.project;
        let settings = Settings::load(files)?;
        let lock = Lock::load(files, Conflicts::KeepBoth)?;
        let records = project.records(files)?;
        let config_files = discover::config_files(files, project.env, settings.atmos.as_ref())
            .unwrap_or(project.config_files.clone());
        let config = Config::load(files, project.env, &config_files)?;
        let mut families = today.stacks.families.clone();
        families.extend(snapshot::families(files, &Manifests::default(), &lock)?);
        let pins = project.settings.pins_with_former(&settings);
        let inputs = Inputs {
            scope: today.scope.as_ref(),
            ignore: &settings.ignore,
            roots_at_base: Some(&settings.roots),
            layout_at_base: Some(&settings.layout),
            ..project.past_inputs(files, &config, &settings.stages, &pins)
        };
        let stacks = Stacks::resolve(inputs, &families)?;
        Ok(Self {
            settings,
            stacks,
            lock,
            records,
        })
    }

    /// Adds the commit's history to make a [`Base`]. `committed` has only the commit's files, and
    /// `files` also has today's copies of files that are never committed.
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
        // The base's history is read before today's history, which then continues from the cached
        // result.
        let git = match reader.read(&line, commit, committed) {
            // The rules say where they needed the history that a partial clone lacks.
            Err(error) if error.has_cause(Cause::Unreachable) => GitHistory::default(),
            read => read?,
        };
        let undeclared = settings
            .declarations()
            .loosened_by(todays_settings.declarations());
        // Stages use today's spelling of their names, as the stacks and records do.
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
        receipts::attach(
            reader.project,
            &mut ledgers,
            today.receipts(),
            &git,
            CodeAt {
                files,
                lock: &lock,
                stacks: &stacks,
            },
        )?;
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
