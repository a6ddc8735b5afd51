//! Opens a project and reads it, so that commands have one consistent view to work from.
//!
//! A command opens the [`Project`], takes a [`Snapshot`] of it, and asks the snapshot for a
//! [`Component`]. The component gives the `Lockstep` that decides what may move.
//!
//! An open project is locked against commands that write. Anything that could not be read is carried
//! along with the snapshot. `Snapshot::component` and the `require_*` methods fail if the missing part
//! could change their answer, and the other accessors leave that check to the caller.

mod applied;
mod applied_code;
mod apply_job;
mod callers;
mod checking;
mod component;
mod git_history;
mod receipts;
mod scan;
mod selector;
mod settings;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use jiff::Timestamp;

use crate::fetch::{self, Fetcher, Imports, Network, Want};
use crate::git::{CommitFiles, Repo};
use crate::history::Ledgers;
use crate::history::markdown::{self, Detail};
use crate::history::receipt::Receipt;
use crate::history::{Event, Record, Records, store};
use crate::interface::Program;
use crate::manifest::Layout;
use crate::manifest::target::Renderer;
use crate::model::files::{IgnoreRule, IgnoreRules, Past, PastCommit};
use crate::model::settings::StageNames;
use crate::model::text::unknown;
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Files, Observer, Pipeline, ProjectEnv, RelPath,
    Result, Stage,
};
use crate::stacks::Inputs;
use crate::stacks::atmos::{Config, discover};
use crate::stacks::terraform::providers;
use crate::sys::clock;
use crate::workspace::{Intent, Workspace};

pub use self::applied::{AppliedHistory, ApplySelection, CommittedCode, UnpinnedFolder};
pub use self::callers::{Caller, CallerPin};
pub use self::component::Component;
pub use self::selector::{ComponentFilter, Selector};
pub use self::settings::Settings;
pub use self::snapshot::{DeclaredPackage, Snapshot};

/// An open project: its settings, its files, its git repository and the cache.
///
/// Opening a project locks it for the duration of one command, and reads `vend.yaml` and
/// `atmos.yaml`. Nothing else is read until a command takes a [`Snapshot`]. All writes go through
/// [`Project::commit`], which writes every file of a change or none.
pub struct Project<'a> {
    pub env: &'a ProjectEnv,
    pub observer: &'a dyn Observer,
    pub workspace: Workspace,
    pub settings: Settings,
    pub pipeline: Pipeline,
    pub atmos: Config,
    /// The time at which the command began. Records get this time, unless a move's options set another.
    pub now: Timestamp,
    /// The name under which the project's history is cached. This is the project's folder, or the
    /// URL of its origin for a throwaway clone.
    pub known_as: String,
    /// Receipts that count for this command alone, such as those that a rollout makes from statuses.
    pub unsaved_receipts: Vec<Receipt>,
    /// A provider that counts as a component for this command, although the settings do not list it.
    pub provider_of_this_run: Option<ComponentId>,
    /// The files that `atmos` was merged from, weakest first.
    config_files: Vec<RelPath>,
    imports: Imports<'a>,
    author: OnceLock<String>,
}

impl<'a> Project<'a> {
    pub fn open(
        env: &'a ProjectEnv,
        observer: &'a dyn Observer,
        intent: Intent,
        network: Network,
    ) -> Result<Self> {
        Self::in_workspace(
            Workspace::open(env, intent, observer)?,
            env,
            observer,
            network,
        )
    }

    /// Opens a project for reading, without the `inner` folders that are projects of their own.
    pub fn open_around(
        env: &'a ProjectEnv,
        observer: &'a dyn Observer,
        inner: Vec<RelPath>,
    ) -> Result<Self> {
        let mut workspace = Workspace::open(env, Intent::Read, observer)?;
        workspace.files.left_out = inner;
        Self::in_workspace(workspace, env, observer, Network::Online)
    }

    fn in_workspace(
        workspace: Workspace,
        env: &'a ProjectEnv,
        observer: &'a dyn Observer,
        network: Network,
    ) -> Result<Self> {
        let settings = Settings::load(&workspace.files)?;
        let config_files = discover::config_files(&workspace.files, env, settings.atmos.as_ref())?;
        let atmos = Config::load(&workspace.files, env, &config_files)?;
        let config_name = atmos.file.as_ref().map_or("none", RelPath::as_str);
        observer.trace(&format!(
            "project {}, Atmos configuration {config_name}",
            env.root.display()
        ));
        let mut fetcher = Fetcher::new(env, observer, network);
        fetcher.signers.clone_from(&settings.signatures);
        if let Some(program) = settings
            .program()
            .or_else(|| Program::named(atmos.terraform.command.as_deref()?))
        {
            fetcher.default_registry = program.registry();
        }
        Ok(Self {
            env,
            observer,
            workspace,
            pipeline: Pipeline::new(&settings.stages, settings.lockstep),
            settings,
            atmos,
            now: clock::now(),
            known_as: env.root.display().to_string(),
            unsaved_receipts: Vec::new(),
            provider_of_this_run: None,
            config_files,
            imports: Imports::new(fetcher),
            author: OnceLock::new(),
        })
    }

    pub fn files(&self) -> &dyn Files {
        &self.workspace.files
    }

    pub fn fetcher(&self) -> &Fetcher<'a> {
        &self.imports.fetcher
    }

    /// Returns the git repository, or `None` if the project is not in one.
    pub fn repo(&self) -> Option<&Repo> {
        self.workspace.repo.as_deref()
    }

    /// The repository, for a command that cannot work without one. `what` names the command's work.
    pub fn require_repo(&self, what: &str) -> Result<&Repo> {
        self.repo().ok_or_else(|| {
            Diagnostic::error(format!("{what} needs a git repository"))
                .hint("run this in a clone")
                .into()
        })
    }

    /// Returns the files of the last commit, or `None` if nothing is committed or vend cannot read
    /// the commits.
    pub fn head_files(&self) -> Result<Option<CommitFiles<'_>>> {
        match self.repo().map(Repo::head_files) {
            Some(Err(error)) if error.has_cause(Cause::Unreachable) => Ok(None),
            files => files.unwrap_or(Ok(None)),
        }
    }

    /// Makes stacks' remote imports come from their remotes, rather than from the cache.
    pub fn refresh_imports(&mut self) {
        self.imports.want = Want::Latest;
    }

    /// Makes a provider a component until the command ends, unless the settings list it already.
    pub fn declare_provider(&mut self, address: &ComponentId) {
        if !self
            .settings
            .providers
            .iter()
            .any(|listed| providers::address(listed) == address.as_str())
        {
            self.settings.providers.push(address.to_string());
            self.provider_of_this_run = Some(address.clone());
        }
    }

    /// Writes all of the changes or none. In a dry run it only checks that they could be written.
    pub fn commit(&self, changes: &ChangeSet) -> Result<()> {
        self.workspace.commit(changes, self.observer)
    }

    /// Collects everything that is needed to resolve the stacks in `files`.
    pub fn inputs<'f>(&'f self, files: &'f dyn Files) -> Inputs<'f> {
        Inputs {
            files,
            env: self.env,
            stages: &self.settings.stages,
            todays_stages: None,
            scope: None,
            layout_at_base: None,
            roots_at_base: None,
            ignore: &self.settings.ignore,
            atmos: &self.atmos,
            program: self.settings.program(),
            roots: &self.settings.roots,
            declared: self.settings.declarations(),
            remote: &self.imports,
            observer: self.observer,
        }
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            env: self.env,
            base: &self.atmos.base,
            vendor_path: self.atmos.vendor_path.as_ref(),
            component_bases: self.atmos.vendored_bases(),
        }
    }

    pub fn renderer<'f>(&'f self, files: &'f dyn Files) -> Renderer<'f> {
        Renderer {
            files,
            layout: self.layout(),
            require_supported: fetch::require_supported,
        }
    }

    fn stage_names(&self) -> StageNames {
        StageNames::of(&self.settings.stages)
    }

    /// Finds the stage that a name on the command line refers to. The stage may be listed in the
    /// settings, or only be used by some stack.
    pub fn find_stage<'s>(
        &self,
        name: &str,
        in_use: impl Iterator<Item = &'s Stage>,
    ) -> Result<Stage> {
        let mut known = self.stage_names();
        known.0.extend(self.pipeline.arrange(in_use));
        match known.recognise(name) {
            Some(stage) => Ok(stage.clone()),
            None => unknown("stage", name, known.0.iter().map(Stage::as_str)).fail(),
        }
    }
}

impl IgnoreRules for Project<'_> {
    fn ignored_by(&self, paths: &[RelPath]) -> Result<BTreeMap<RelPath, IgnoreRule>> {
        self.repo()
            .map_or(Ok(BTreeMap::new()), |repo| repo.ignored(paths))
    }
}

impl Past for Project<'_> {
    fn files_at(&self, commit: PastCommit<'_>) -> Result<Option<Box<dyn Files + '_>>> {
        let Some(repo) = self.repo() else {
            return Ok(None);
        };
        let commit = match commit {
            PastCommit::Head => repo.head()?,
            PastCommit::At(commit) => commit.parse().ok(),
            PastCommit::Before(commit) => commit
                .parse()
                .map_or(Ok(None), |commit| repo.parent(commit))?,
        };
        commit
            .map(|commit| Ok(Box::new(repo.files_before_today(commit)?) as Box<dyn Files>))
            .transpose()
    }

    fn changes_to(&self, path: &RelPath) -> Result<Vec<String>> {
        match self.repo() {
            Some(repo) if repo.head()?.is_some() => repo.changes_to(path),
            _ => Ok(Vec::new()),
        }
    }
}

impl Project<'_> {
    pub fn records(&self, files: &dyn Files) -> Result<Records> {
        Records::load(files, &self.stage_names())
    }

    /// Makes a history record for something that this command does, with the command's time and
    /// author.
    pub fn record(&self, component: &ComponentId, event: Event, reason: Option<&str>) -> Record {
        let author = self.author.get_or_init(|| crate::git::author(self.env));
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        Record {
            component: component.clone(),
            time: self.now,
            author: author.clone(),
            reason: reason.map(str::to_owned),
            event,
        }
    }

    /// Returns the file changes that append records to the history, without updating the Markdown
    /// pages.
    pub fn append_records(&self, files: &dyn Files, records: &[Record]) -> Result<ChangeSet> {
        store::append(files, &self.stage_names(), records)
    }

    /// Returns the file changes that append records to the history, and that regenerate the
    /// Markdown pages of their components.
    pub fn write_history(
        &self,
        files: &dyn Files,
        records: &[Record],
        ledgers: &Ledgers,
        force: bool,
    ) -> Result<ChangeSet> {
        let mut changes = self.append_records(files, records)?;
        let components: BTreeSet<&ComponentId> =
            records.iter().map(|record| &record.component).collect();
        changes.extend(self.write_pages(&changes.over(files), components, ledgers, force)?);
        Ok(changes)
    }

    /// Returns the file changes that regenerate the history pages of some components. Without
    /// `force`, a page that a person has edited is refused.
    pub fn write_pages<'c>(
        &self,
        files: &dyn Files,
        components: impl IntoIterator<Item = &'c ComponentId>,
        ledgers: &Ledgers,
        force: bool,
    ) -> Result<ChangeSet> {
        let mut changes = ChangeSet::default();
        let Some(dir) = self.settings.history.markdown.dir() else {
            return Ok(changes);
        };
        let records = self.records(files)?;
        for component in components {
            let path = markdown::path(&dir, component);
            let old = files.generated_text(&path);
            let mut left_out = markdown::left_out(old.as_deref().unwrap_or_default());
            if let Some(ledger) = ledgers.get(component) {
                left_out.extend(
                    ledger
                        .timelines
                        .iter()
                        .flat_map(|timeline| &timeline.unconfirmed)
                        .map(|stored| stored.id.clone()),
                );
                ledger.forget_confirmed(&mut left_out);
            }
            let mut page = markdown::render(
                &self.pipeline,
                component,
                records.of(component),
                &left_out,
                Detail::Whole,
            );
            if !force {
                markdown::require_generated(&path, &old.clone()?, &page)?;
            }
            if old.is_ok_and(|old| old.contains("\r\n")) {
                page = page.replace('\n', "\r\n");
            }
            changes.write(files, &path, &page)?;
        }
        Ok(changes)
    }
}
