//! The working folder of an in-house component, from which `vend pull` freezes its versions.

use super::compare::{self, VersionCode};
use crate::fetch::Network;
use crate::interface::change::Bump;
use crate::manifest::lock::copy_around;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Suggestion, Version};
use crate::policy::code::WholeCode;
use crate::project::Snapshot;

pub struct WorkingFolder {
    pub dir: RelPath,
    /// The newest version that was frozen from the working folder.
    pub newest: Version,
    newest_dir: RelPath,
}

/// A working folder with changes that no version holds, so that no stage can get them.
pub struct Unfrozen {
    pub component: ComponentId,
    pub folder: WorkingFolder,
    pub files: Vec<RelPath>,
    /// The next version number that the changes call for, or `None` if the versions are not
    /// numbered.
    pub next: Option<Version>,
}

impl WorkingFolder {
    /// Finds a component's working folder. Returns `None` if the component has a manifest, or has
    /// no frozen version.
    pub fn of(snapshot: &Snapshot<'_>, component: &ComponentId) -> Option<Self> {
        let provenance = snapshot.lock.provenance(component);
        let mut frozen = snapshot.lock.versions_of(component);
        frozen.retain(|(_, version)| !provenance.patched_versions.contains_key(version));
        let newest = provenance
            .sort(frozen.iter().map(|(_, version)| *version))?
            .pop()?;
        let (newest_dir, _) = frozen
            .into_iter()
            .find(|(_, version)| **version == newest)?;
        let source = &snapshot.lock.targets[newest_dir].sources.first()?.source;
        let dir = RelPath::new(source);
        let is_working =
            source.starts_with("./") && !snapshot.is_declared(component) && snapshot.has_code(&dir);
        is_working.then(|| Self {
            dir,
            newest,
            newest_dir: newest_dir.clone(),
        })
    }

    /// Reads the working folder's code for comparison with `version`. The copies of nested modules
    /// are removed from `version`, because the working folder has none.
    pub fn beside(
        &self,
        snapshot: &Snapshot<'_>,
        version: &mut VersionCode,
    ) -> Result<VersionCode> {
        version
            .files
            .0
            .retain(|name, _| copy_around(name).is_none());
        VersionCode::in_project(snapshot.files, &snapshot.lock, &self.dir)
    }

    fn next_version(&self, snapshot: &Snapshot<'_>) -> Result<Option<Version>> {
        let mut old = VersionCode::in_project(snapshot.files, &snapshot.lock, &self.newest_dir)?;
        let mut new = self.beside(snapshot, &mut old)?;
        let fetcher = snapshot.project.fetcher().quietly(Network::Offline);
        let bump: Bump = compare::code(
            &fetcher,
            old.named(self.newest.as_str()),
            new.named("working"),
        )
        .bump;
        Ok(bump.after(&self.newest))
    }
}

/// The working folders that have changes which their newest version lacks. This also finds two branches that each froze a version, where the higher one lacks the other's fix.
pub fn unfrozen<'c>(
    snapshot: &Snapshot<'_>,
    components: impl IntoIterator<Item = &'c ComponentId>,
) -> Result<Vec<Unfrozen>> {
    let Snapshot {
        project,
        files,
        lock,
        ..
    } = snapshot;
    let mut found = Vec::new();
    for component in components {
        let Some(folder) = WorkingFolder::of(snapshot, component)
            .filter(|folder| snapshot.has_code(&folder.newest_dir))
        else {
            continue;
        };
        let frozen = WholeCode::read(*files, lock, &folder.newest_dir)?;
        let changed =
            WholeCode::read(*files, lock, &folder.dir)?.not_frozen_in(*project, &frozen)?;
        if !changed.is_empty() {
            found.push(Unfrozen {
                component: component.clone(),
                next: folder.next_version(snapshot)?,
                folder,
                files: changed,
            });
        }
    }
    Ok(found)
}

impl Unfrozen {
    pub fn command(&self) -> String {
        let version = self
            .next
            .as_ref()
            .map_or(crate::model::VersionArg::Placeholder, Into::into);
        Suggestion::Pull(&self.component, version).to_string()
    }

    pub fn summary(&self) -> String {
        format!(
            "{} has changes that {} {} does not hold",
            self.folder.dir, self.component, self.folder.newest
        )
    }

    pub fn diagnostic(&self) -> Diagnostic {
        Diagnostic::error(format!("{}, so no stage can get them", self.summary()))
            .at(&self.folder.dir)
            .detail(format!("changed: {}", list(&self.files)))
            .hint(format!("freeze them with `{}`", self.command()))
    }
}

/// Refuses to freeze the working folder under a number below the newest version, because the folder
/// also contains all later work.
pub(super) fn require_newest(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    version: &Version,
) -> Result<()> {
    let provenance = snapshot.lock.provenance(component);
    let Some(folder) = WorkingFolder::of(snapshot, component)
        .filter(|folder| provenance.is_older(version, &folder.newest))
    else {
        return Ok(());
    };
    let versions = snapshot.lock.versions_of(component);
    let older = provenance.sort(
        versions
            .iter()
            .map(|(_, own)| *own)
            .filter(|own| provenance.is_older(own, version)),
    );
    let to_fix = older.and_then(|mut older| older.pop());
    let patch = Suggestion::Patch(
        component,
        to_fix
            .as_ref()
            .map_or(crate::model::VersionArg::Placeholder, Into::into),
    );
    Diagnostic::error(format!(
        "cannot freeze {component} {version}: the working folder already has the changes of {}",
        folder.newest
    ))
    .at(&folder.dir)
    .hint(format!(
        "to fix only an older version, edit the file in that version's folder, and run `{patch}`"
    ))
    .hint(format!(
        "to release the working folder, take a number above {}",
        folder.newest
    ))
    .fail()
}
