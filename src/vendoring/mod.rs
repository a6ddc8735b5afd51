//! Makes the version folders and the lock match what the manifests declare and what the pins need.
//!
//! `jobs` picks the targets, `sync` finds those that are stale, `build` fetches them, and `install`
//! compares each file with the lock and the disk. `patches` then adds patched versions, `nested`
//! copies in the modules that versions call, and `committing` makes sure that git keeps every file.
//! Each step adds to a [`Draft`].
//!
//! The result is a change set, and nothing in this module writes to disk. A locked version's files change
//! only with `--force`, or with `--refresh` for a branch, and only if `policy::retention` allows that. A
//! user's edit is overwritten only with `--force`.

pub mod build;
pub mod carry;
pub mod committing;
pub mod compare;
mod install;
mod jobs;
pub mod nested;
pub mod outlines;
pub mod patches;
pub mod ranges;
pub mod recover;
pub mod remote_pins;
pub mod shared;
mod sync;
pub mod typed_version;
pub mod upstream;
mod versions;
pub mod working_folder;

use std::collections::BTreeSet;

use serde::Serialize;

use self::remote_pins::LockedPin;
use crate::manifest::drift::digest_of_providers;
use crate::manifest::lock::Lock;
use crate::manifest::target::Target;
use crate::model::change::Overlay;
use crate::model::generated::PROVIDER_LOCK;
use crate::model::{
    ChangeSet, ComponentId, Content, Diagnostic, Files, RelPath, Result, Severity, Spec, Version,
};
use crate::project::{Selector, Snapshot};

/// Narrows a pull. Every part that is given must match.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub specs: Vec<Spec>,
    /// Manifest tags, of which a source must have at least one.
    pub tags: Vec<String>,
    /// Only the components that these instances use.
    pub selector: Selector,
    /// `terraform`, `helmfile` or `packer`.
    pub kind: Option<String>,
}

/// How strictly a pull follows the lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locking {
    /// What is locked stays; what is new is added.
    #[default]
    Extend,
    /// Nothing may differ from the lock.
    Frozen,
    /// Ranges and branches are resolved again.
    Refresh,
    /// What is not locked yet may come from the cache without asking the remote.
    PreferCache,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub locking: Locking,
    /// Whether edited files are overwritten.
    pub force: bool,
    /// Whether to skip building patched versions.
    pub plain_only: bool,
    /// Whether to also check git's ignore and attribute rules for folders that are up to date. That
    /// check starts a git process.
    pub checks_git_rules: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Vendored,
    Updated,
    Restored,
    /// The files were there already, and are now locked.
    TakenOver,
    Unchanged,
}

#[derive(Serialize)]
pub struct PulledFolder {
    pub component: ComponentId,
    pub version: Option<Version>,
    pub target: RelPath,
    pub action: Action,
    pub files: usize,
}

/// A pull that is worked out, and not yet written.
#[derive(Serialize)]
pub struct Pulled {
    pub targets: Vec<PulledFolder>,
    /// The folders of the new copies of nested modules.
    pub modules: Vec<RelPath>,
    /// The remote versions that were pinned by hand, and are locked now.
    pub pins: Vec<LockedPin>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

/// A target folder that a pull must check or install.
#[derive(Clone)]
struct Job {
    target: Target,
    /// Whether a manifest asks for it today, rather than the lock or a pin.
    declared: bool,
}

pub fn pull(snapshot: &Snapshot<'_>, selection: &Selection, options: Options) -> Result<Pulled> {
    let observer = snapshot.project.observer;
    observer.notice_all(snapshot.manifests.warnings.iter().cloned());
    if selection.specs.iter().all(|spec| spec.version.is_none()) {
        for problem in &snapshot.stacks.unreadable() {
            let warning = problem.clone().with_severity(Severity::Warning);
            observer
                .notice(warning.detail("versions that only this stack pins may not be restored"));
        }
    }
    let remote = remote_pins::select(snapshot, selection)?;
    let jobs = jobs::select(snapshot, selection, options, !remote.is_empty())?;
    let mut draft = Draft::new(snapshot);
    let pins = if options.locking == Locking::Frozen {
        Vec::new()
    } else {
        remote_pins::lock(&mut draft, &remote)
    };
    let checks_git_rules = options.force
        || !selection.specs.is_empty()
        || (snapshot.lock.is_in_older_format() && options.locking != Locking::Frozen);
    Ok(Pulled {
        pins,
        ..sync::run(
            draft,
            &jobs,
            Options {
                checks_git_rules,
                ..options
            },
        )?
    })
}

/// The targets that the manifests declare for some components.
pub fn declared_targets(
    snapshot: &Snapshot<'_>,
    components: &[&ComponentId],
) -> Result<Vec<Target>> {
    let specs = components
        .iter()
        .map(|component| Spec::new(component, None))
        .collect();
    let jobs = jobs::select(
        snapshot,
        &Selection {
            specs,
            ..Selection::default()
        },
        Options::default(),
        false,
    )?;
    Ok(jobs
        .into_iter()
        .filter(|job| job.declared)
        .map(|job| job.target)
        .collect())
}

/// Returns the changes that bring only these folders in line with the manifests.
pub fn pull_folders(
    snapshot: &Snapshot<'_>,
    dirs: &BTreeSet<&RelPath>,
    locking: Locking,
) -> Result<ChangeSet> {
    let options = Options {
        locking,
        ..Options::default()
    };
    let components: BTreeSet<&ComponentId> = snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.dir().is_some_and(|dir| dirs.contains(dir)))
        .filter_map(|instance| instance.component.as_ref())
        .collect();
    let mut targets = declared_targets(snapshot, &Vec::from_iter(components))?;
    targets.retain(|target| dirs.iter().any(|dir| target.path.is_within(dir)));
    let jobs: Vec<Job> = targets
        .into_iter()
        .map(|target| Job {
            target,
            declared: true,
        })
        .collect();
    Ok(sync::run(Draft::new(snapshot), &jobs, options)?.changes)
}

/// Returns the changes that restore or vendor some versions, without creating new patched versions.
pub fn restore(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    wanted: &BTreeSet<&Version>,
    locking: Locking,
) -> Result<ChangeSet> {
    let mut jobs = Vec::new();
    for version in wanted {
        jobs.extend(versions::jobs_for(snapshot, component, version)?);
    }
    let options = Options {
        locking,
        plain_only: true,
        ..Options::default()
    };
    Ok(sync::run(Draft::new(snapshot), &jobs, options)?.changes)
}

/// A pull in progress: the file changes and the new lock so far, on top of a snapshot.
pub struct Draft<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub lock: Lock,
    pub changes: ChangeSet,
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            lock: snapshot.lock.clone(),
            changes: ChangeSet::default(),
        }
    }

    pub fn files(&self) -> Overlay<'_> {
        self.changes.over(self.snapshot.files)
    }

    pub fn put(&mut self, path: &RelPath, content: Option<Content>) -> Result<()> {
        self.changes.put(self.snapshot.files, path, content)
    }

    pub fn notice(&self, diagnostic: Diagnostic) {
        self.snapshot.project.observer.notice(diagnostic);
    }

    /// Runs the last steps for vendored folders: copies in their nested modules, and makes sure
    /// that git keeps their files. `written` lists the folders that have just received files.
    /// Returns the folders whose nested modules changed.
    pub fn complete(
        &mut self,
        dirs: &[RelPath],
        mut written: BTreeSet<RelPath>,
        options: Options,
    ) -> Result<BTreeSet<RelPath>> {
        let completed = nested::vendor(self, dirs, options)?;
        for dir in dirs {
            self.note_provider_locks(dir)?;
        }
        written.extend(
            completed
                .iter()
                .chain(dirs.iter().filter(|_| options.checks_git_rules))
                .cloned(),
        );
        committing::keep_ignore_files(self)?;
        committing::keep_locked_files(self, &written)?;
        if options.locking != Locking::Frozen {
            committing::mark_as_generated(self)?;
        }
        Ok(completed)
    }

    /// Locks what each provider lock file selects, while the file is still as it was published.
    fn note_provider_locks(&mut self, dir: &RelPath) -> Result<()> {
        let files = self.changes.over(self.snapshot.files);
        let Some(locked) = self.lock.targets.get_mut(dir) else {
            return Ok(());
        };
        for (name, digest) in locked
            .files
            .iter()
            .filter(|(name, _)| name.name() == PROVIDER_LOCK)
        {
            if let Some(content) = files
                .read(&dir.join(name.as_str()))?
                .filter(|content| content.digest() == *digest)
            {
                locked.provider_locks.extend(
                    digest_of_providers(name, &content).map(|selected| (name.clone(), selected)),
                );
            }
        }
        Ok(())
    }

    /// The changes, with the lock among them if it differs.
    pub fn finish(mut self) -> Result<ChangeSet> {
        if self.lock != self.snapshot.lock {
            self.lock.write(self.snapshot.files, &mut self.changes)?;
        }
        Ok(self.changes)
    }
}
