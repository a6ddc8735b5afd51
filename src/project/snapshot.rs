//! The project at one moment: its lock, manifests, stacks and history, with what could not be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::applied_code::CodeAt;
use super::{Project, git_history, receipts};
use crate::history::receipt::Receipts;
use crate::history::store::HISTORY_DIR;
use crate::history::{GitHistory, Ledger, Ledgers, Records, Sources};
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock, LockedTarget};
use crate::manifest::package::Package;
use crate::manifest::target::{Part, Renderer};
use crate::model::family::{Families, Family};
use crate::model::memo::Memo;
use crate::model::{
    ComponentId, Diagnostic, Files, MoveArgs, RelPath, Result, Stage, Suggestion, Version,
    VersionArg,
};
use crate::policy::Candidates;
use crate::stacks::Scope;
use crate::stacks::{Inputs, Instance, Repin, Stacks};
use crate::syntax::glob::Glob;

/// One consistent reading of a project: the lock, the manifests, the stacks and the history.
///
/// A snapshot reads from any set of files, so it can also show the project as it would be after
/// edits that are not written yet. The history and the receipts are read only when they are first
/// asked for, because `pull` seldom needs them.
pub struct Snapshot<'a> {
    pub project: &'a Project<'a>,
    pub files: &'a dyn Files,
    pub lock: Lock,
    pub manifests: Manifests,

    pub stacks: Stacks,
    pub renderer: Renderer<'a>,
    /// The errors in the lock, the manifests or the records that made
    /// [`Project::snapshot_despite_damage`] treat those files as empty.
    pub damage: Vec<Diagnostic>,
    /// Set if `stacks` has only a part of the project's stacks. See `project::apply_job`.
    pub(super) scope: Option<Scope>,
    /// The component that each package vendors.
    package_components: Vec<ComponentId>,
    component_families: BTreeMap<ComponentId, BTreeSet<Family>>,
    /// Every pipeline has the same candidates, so they are found once for each component.
    pub(super) candidates: Memo<ComponentId, Candidates>,
    records: OnceLock<Records>,
    git_history: OnceLock<GitHistory>,
    receipts: OnceLock<Receipts>,
    ledgers: OnceLock<Ledgers>,
}

/// A package of the manifests, with the component that it vendors.
#[derive(Clone, Copy)]
pub struct DeclaredPackage<'s> {
    /// The package's position in the manifests.
    pub index: usize,
    pub package: &'s Package,
    pub component: &'s ComponentId,
}

impl Project<'_> {
    /// Takes a snapshot of the project as it is on disk.
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        let snapshot = self.snapshot_of(self.files(), Conflicts::Refuse)?;
        self.warn_of_misspellings(&snapshot.stacks);
        Ok(snapshot)
    }

    fn warn_of_misspellings(&self, stacks: &Stacks) {
        self.observer
            .notice_all(self.settings.misspelt_stages(stacks));
        if self.provider_of_this_run.is_none() {
            self.observer
                .notice_all(self.settings.unused_declarations(stacks));
        }
    }

    /// The project as `files` show it, such as with edits laid over it.
    pub fn snapshot_of<'f>(
        &'f self,
        files: &'f dyn Files,
        conflicts: Conflicts,
    ) -> Result<Snapshot<'f>> {
        self.snapshot_within(files, conflicts, None)
    }

    pub(super) fn snapshot_within<'f>(
        &'f self,
        files: &'f dyn Files,
        conflicts: Conflicts,
        scope: Option<Scope>,
    ) -> Result<Snapshot<'f>> {
        let lock = Lock::load(files, conflicts)?;
        let manifests = Manifests::load(files, &self.layout(), &lock)?;
        Snapshot::new(self, files, lock, manifests, scope)
    }

    /// Takes a snapshot for a command that only displays things. A broken lock, manifest or record
    /// counts as empty, and its error is kept in [`Snapshot::damage`].
    pub fn snapshot_despite_damage(&self) -> Result<Snapshot<'_>> {
        let files = self.files();
        let mut damage = Vec::new();
        let lock = or_empty(Lock::load(files, Conflicts::Refuse), &mut damage);
        let manifests = or_empty(Manifests::load(files, &self.layout(), &lock), &mut damage);
        let records = or_empty(self.records(files), &mut damage);
        let snapshot = Snapshot {
            damage,
            records: records.into(),
            ..Snapshot::new(self, files, lock, manifests, None)?
        };
        self.warn_of_misspellings(&snapshot.stacks);
        Ok(snapshot)
    }
}

/// Works out which folders are version folders, from the manifests, the lock and the names of the
/// history's folders.
pub(super) fn families(files: &dyn Files, manifests: &Manifests, lock: &Lock) -> Result<Families> {
    let mut families = manifests.families(lock);
    for (address, locked) in &lock.remotes {
        families.tags.declare(address, locked);
    }
    let history = RelPath::new(HISTORY_DIR);
    if files.is_dir(&history) {
        for entry in files.list(&history)? {
            families.declare_recorded(entry.name);
        }
    }
    Ok(families)
}

fn or_empty<T: Default>(result: Result<T>, damage: &mut Vec<Diagnostic>) -> T {
    result.unwrap_or_else(|error| {
        damage.extend(error);
        T::default()
    })
}

/// Initialises a cell without locking it during the work. Reading history uses the thread pool, and
/// another task in the pool may ask for the same cell, which would deadlock.
fn once<T>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(known) = cell.get() {
        return Ok(known);
    }
    let value = read()?;
    Ok(cell.get_or_init(|| value))
}

impl<'a> Snapshot<'a> {
    fn new(
        project: &'a Project<'a>,
        files: &'a dyn Files,
        lock: Lock,
        manifests: Manifests,
        scope: Option<Scope>,
    ) -> Result<Self> {
        let families = families(files, &manifests, &lock)?;
        let stacks = Stacks::resolve(
            Inputs {
                scope: scope.as_ref(),
                ..project.inputs(files)
            },
            &families,
        )?;
        let renderer = project.renderer(files);
        let mut component_families: BTreeMap<ComponentId, BTreeSet<Family>> = BTreeMap::new();
        let mut note = |component: &ComponentId, family: Option<&Family>| {
            let known = component_families.entry(component.clone()).or_default();
            if let Some(family) = family
                && !known.contains(family)
            {
                known.insert(family.clone());
            }
        };
        // A track is listed under its component, and not under its own folder.
        let on_tracks = stacks
            .instances
            .iter()
            .filter(|instance| instance.is_on_track());
        let tracks: BTreeMap<RelPath, &ComponentId> = on_tracks
            .filter_map(|instance| instance.stem().zip(instance.component.as_ref()))
            .collect();
        let of_track = |dir: &RelPath| tracks.get(&dir.parent()).copied();
        let mut package_components = Vec::new();
        for package in &manifests.packages {
            let target = package.sample_target()?;
            let family = package
                .family()
                .or_else(|| Some(stacks.families.classify(&target)?.0));
            let component = of_track(&target)
                .cloned()
                .unwrap_or_else(|| renderer.component(package, &target, family.as_ref()));
            note(&component, family.as_ref());
            package_components.push(component);
        }
        for (dir, locked) in &lock.targets {
            note(
                of_track(dir).unwrap_or(&locked.component),
                locked.member(dir).map(|(family, _)| family).as_ref(),
            );
        }
        for instance in &stacks.instances {
            if let Some(component) = &instance.component {
                note(component, instance.family());
            }
        }
        Ok(Self {
            project,
            files,
            lock,
            manifests,
            stacks,
            renderer,
            scope,
            damage: Vec::new(),
            package_components,
            candidates: Memo::default(),
            component_families,
            records: OnceLock::new(),
            git_history: OnceLock::new(),
            receipts: OnceLock::new(),
            ledgers: OnceLock::new(),
        })
    }

    pub fn inputs(&self) -> Inputs<'a> {
        self.project.inputs(self.files)
    }

    pub fn records(&self) -> Result<&Records> {
        once(&self.records, || self.project.records(self.files))
    }

    /// Returns the history of the pins in git. If git's history cannot be read, the result is a
    /// warning and an empty history that is marked as partial.
    pub fn git_history(&self) -> &GitHistory {
        if let Some(known) = self.git_history.get() {
            return known;
        }
        let history = git_history::of_head(self.project, &self.stacks);
        self.git_history.get_or_init(|| history)
    }

    pub fn receipts(&self) -> &Receipts {
        if let Some(known) = self.receipts.get() {
            return known;
        }
        let receipts = receipts::read(self.project, self.git_history(), &|stack| {
            self.may_have_had(stack)
        });
        self.receipts.get_or_init(|| receipts)
    }

    /// This snapshot with an empty past, so that its ledgers have only today's pins and the receipts.
    pub(super) fn without_history(self) -> Self {
        let git = GitHistory {
            is_left_unread: true,
            ..GitHistory::default()
        };
        Self {
            records: Records::default().into(),
            git_history: git.into(),
            ..self.with_history()
        }
    }

    /// This snapshot, ready to read its past when that is first asked for.
    pub(super) fn with_history(self) -> Self {
        Self {
            records: OnceLock::new(),
            git_history: OnceLock::new(),
            receipts: OnceLock::new(),
            ledgers: OnceLock::new(),
            ..self
        }
    }

    pub fn ledgers(&self) -> Result<&Ledgers> {
        once(&self.ledgers, || self.ledgers_with(self.records()?))
    }

    /// The ledgers as they would be with other records.
    pub fn ledgers_with(&self, records: &Records) -> Result<Ledgers> {
        let mut ledgers = Ledger::all(Sources {
            stacks: &self.stacks,
            records,
            provenance: &self.lock.components,
            git: self.git_history(),
            pipeline: &self.project.pipeline,
            ignore: &Glob::all(&self.project.settings.ignore)?,
        });
        receipts::attach(
            self.project,
            &mut ledgers,
            self.receipts(),
            self.git_history(),
            CodeAt {
                files: self.files,
                lock: &self.lock,
                stacks: &self.stacks,
            },
        )?;
        Ok(ledgers)
    }

    pub fn find_stage(&self, name: &str) -> Result<Stage> {
        self.project.find_stage(name, self.stacks.stages())
    }

    /// Every component that a manifest, the lock or a stack has.
    pub fn component_ids(&self) -> impl Iterator<Item = &ComponentId> {
        self.component_families.keys()
    }

    pub fn packages(&self) -> impl DoubleEndedIterator<Item = DeclaredPackage<'_>> {
        self.manifests
            .packages
            .iter()
            .enumerate()
            .map(|(index, package)| DeclaredPackage {
                index,
                package,
                component: &self.package_components[index],
            })
    }

    pub fn packages_of<'s>(
        &'s self,
        component: &'s ComponentId,
    ) -> impl DoubleEndedIterator<Item = DeclaredPackage<'s>> {
        self.packages()
            .filter(move |declared| declared.component == component)
    }

    /// Lists the sources that the manifests now declare for the versions in a locked folder.
    pub fn declared_parts(&self, locked: &LockedTarget) -> Vec<Part> {
        let versions: BTreeSet<&str> = locked
            .sources
            .iter()
            .map(|source| source.version.as_ref().map_or("", Version::as_str))
            .collect();
        let mut parts = Vec::new();
        for DeclaredPackage { index, package, .. } in self.packages_of(&locked.component) {
            for version in &versions {
                if let Ok(target) = self.renderer.render(package, index, version) {
                    parts.extend(target.parts);
                }
            }
        }
        parts
    }

    /// Whether a manifest has a source for the component. A component that the team writes in this
    /// repository has no source.
    pub fn is_declared(&self, component: &ComponentId) -> bool {
        self.package_components.contains(component)
    }

    pub fn families_of(&self, component: &ComponentId) -> impl Iterator<Item = &Family> + use<'_> {
        self.component_families.get(component).into_iter().flatten()
    }

    /// Whether a folder holds real code, as opposed to only files that Terraform or a prune left
    /// behind.
    pub fn has_code(&self, dir: &RelPath) -> bool {
        self.lock.has_code(self.files, dir)
    }

    /// The component's version folders, on disk or in the lock.
    pub fn version_folders(&self, component: &ComponentId) -> BTreeMap<RelPath, Version> {
        let mut folders = BTreeMap::new();
        for (dir, locked) in &self.lock.targets {
            if let Some(version) = &locked.version
                && locked.component == *component
            {
                folders.insert(dir.clone(), version.clone());
            }
        }
        for family in self.families_of(component) {
            let below = family.suffix.split_once('/').map_or("", |(_, below)| below);
            for entry in self.files.list(&family.parent()).unwrap_or_default() {
                let dir = family.parent().join(&entry.name).join(below);
                if !dir.as_str().starts_with(&family.prefix) || folders.contains_key(&dir) {
                    continue;
                }
                if let Some((found, version)) = self.stacks.families.classify(&dir)
                    && found == *family
                    && self.has_code(&dir)
                {
                    folders.insert(dir, version);
                }
            }
        }
        folders
    }

    /// Whether a component is pinned where it is published, and so is never vendored.
    pub fn is_remote(&self, component: &ComponentId) -> bool {
        let mut instances = self.stacks.of(component).peekable();
        instances.peek().is_some()
            && instances.all(|instance| instance.dir().is_none() || instance.is_on_track())
    }

    /// Whether a component runs from folders without a version, of which `adopt` could make one.
    pub fn can_be_given_versions(&self, component: &ComponentId) -> bool {
        let unversioned: BTreeSet<&RelPath> = self
            .stacks
            .of(component)
            .filter(|instance| instance.version.is_none())
            .filter_map(Instance::dir)
            .collect();
        !unversioned.is_empty()
            && unversioned
                .iter()
                .all(|dir| !dir.is_outside() && (self.is_declared(component) || self.has_code(dir)))
            && self.require_every_instance(component).is_ok()
    }

    /// Returns a hint on how to get a new version of a component that is pinned remotely, or `None`
    /// for any other component.
    pub fn remote_hint(&self, component: &ComponentId) -> Option<String> {
        if !self.is_remote(component) {
            return None;
        }
        let stage = Stage::new("STAGE");
        let promote = Suggestion::Promote(MoveArgs::new(
            component,
            VersionArg::Placeholder,
            &stage,
            None,
        ));
        Some(format!(
            "name the version for the first stage: `{promote}`; `vend outdated` shows the newest"
        ))
    }

    /// Returns the folder from which an instance would run `version`, or `None` if the instance
    /// fetches its code at run time.
    pub fn folder_for(&self, instance: &Instance, version: &Version) -> Option<RelPath> {
        if instance.is_on_track() {
            return instance.dir().cloned();
        }
        let stem = instance.stem()?;
        let usual = [Family::nested(&stem), Family::siblings(&stem)];
        let others = self
            .families_of(instance.component.as_ref()?)
            .filter(|family| family.stem() == stem);
        let candidates: Vec<RelPath> = instance
            .family()
            .into_iter()
            .chain(others)
            .chain(&usual)
            .map(|family| family.folder(version))
            .collect();
        let existing = candidates
            .iter()
            .find(|dir| self.lock.targets.contains_key(dir) || self.has_code(dir));
        existing.or(candidates.first()).cloned()
    }

    /// Builds the request to change an instance's pin to `version`.
    pub fn repin<'i>(&self, instance: &'i Instance, version: &Version) -> Repin<'i> {
        Repin::new(instance, version, self.folder_for(instance, version))
    }
}
