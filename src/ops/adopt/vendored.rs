//! What the manifests put into the folders that are being adopted, whether or not it has been
//! pulled.

use std::collections::BTreeMap;

use super::Converted;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::manifest::lock::LockedTarget;
use crate::manifest::target::Target;
use crate::model::files::MemoryFiles;
use crate::model::{
    ChangeSet, ComponentId, Content, Diagnostic, RelPath, Result, Severity, Suggestion, Version,
    VersionArg,
};
use crate::project::{DeclaredPackage, Snapshot};
use crate::vendoring::patches::{self, VersionFolder};
use crate::vendoring::{self, Draft, Locking, build, recover};

/// The unversioned folders that the manifests declare.
#[derive(Default)]
pub struct Vendored {
    /// The lock entries of those folders, or the entries that they would get from a pull.
    pub locked: BTreeMap<RelPath, LockedTarget>,
    /// The files of those folders that are not on disk.
    pub absent: ChangeSet,
}

impl Vendored {
    /// Fetches the missing files of the `adopted` folders, and of other declared folders that have
    /// no code on disk.
    pub fn fetch(snapshot: &Snapshot<'_>, adopted: &[&RelPath]) -> Result<Self> {
        let mut own = Vec::new();
        let mut unpulled = Vec::new();
        for DeclaredPackage {
            package, component, ..
        } in snapshot.packages()
        {
            let target = package.sample_target()?;
            if adopted.iter().any(|dir| target.is_within(dir)) {
                own.push(component);
            } else if snapshot
                .files
                .list(&target)
                .is_ok_and(|entries| entries.iter().all(|entry| !entry.name.ends_with(".tf")))
            {
                unpulled.push(component);
            }
        }
        let mut vendored = Self::default();
        vendored.add(snapshot, &own)?;
        // Other components may call into these, and that shows only in their code.
        if let Err(error) = vendored.add(snapshot, &unpulled) {
            let message = "some vendored code is missing, so vend could not check whether it \
                           refers to the adopted folders";
            snapshot.project.observer.notice(
                Diagnostic::warning(message)
                    .detail(error.message())
                    .hint("run `vend pull` first to be sure"),
            );
        }
        Ok(vendored)
    }

    fn add(&mut self, snapshot: &Snapshot<'_>, components: &[&ComponentId]) -> Result<()> {
        if components.is_empty() {
            return Ok(());
        }
        let targets = vendoring::declared_targets(snapshot, components)?;
        let mut to_fetch: Vec<&Target> = Vec::new();
        for target in targets.iter().filter(|target| target.member.is_none()) {
            if let Some(locked) = snapshot.lock.targets.get(&target.path)
                && locked.is_for(target)
                && locked
                    .drift(snapshot.files, &target.path)?
                    .missing
                    .is_empty()
            {
                self.locked.insert(target.path.clone(), locked.clone());
            } else {
                to_fetch.push(target);
            }
        }
        for built in build::all(snapshot, Locking::Extend, &to_fetch, &[])? {
            let dir = &built.target.path;
            for (name, file) in &built.files {
                let path = dir.join(name.as_str());
                if !snapshot.files.is_file(&path) {
                    self.absent.create(path, file.content.clone());
                }
            }
            self.locked.insert(dir.clone(), built.locked());
        }
        Ok(())
    }
}

/// Takes out of `wanted`, with a warning, each component whose source cannot supply it. It fails if that
/// leaves nothing to adopt.
pub fn keep_reachable(
    snapshot: &Snapshot<'_>,
    wanted: &mut BTreeMap<ComponentId, Option<Version>>,
) -> Result<()> {
    let needs_fetch = |component: &&ComponentId| {
        snapshot.is_declared(component)
            && snapshot
                .stacks
                .of(component)
                .any(|instance| instance.version.is_none())
    };
    let declared: Vec<ComponentId> = wanted.keys().filter(needs_fetch).cloned().collect();
    let fetch = |components: &[&ComponentId]| Vendored::default().add(snapshot, components);
    let Err(all_errors) = fetch(&Vec::from_iter(&declared)) else {
        return Ok(());
    };
    let failed: Vec<_> = declared
        .iter()
        .filter_map(|component| Some((component, fetch(&[component]).err()?)))
        .collect();
    if failed.len() == wanted.len() {
        return Err(all_errors);
    }
    for (component, error) in failed {
        wanted.remove(component);
        let adopt = Suggestion::Adopt(component, VersionArg::Omitted);
        snapshot.project.observer.notice_all(error.map(|problem| {
            problem
                .with_severity(Severity::Warning)
                .prefixed(&format!("{component} is not adopted: "))
                .hint(format!("then run `{adopt}`"))
        }));
    }
    Ok(())
}

const REASON: &str = "Local edits from before the adoption";

/// Turns the local edits of an adopted folder into a patch. If no patch can be made, the first
/// version keeps the edits, with a warning.
pub fn keep_edits(draft: &mut Draft<'_>, converted: &mut Converted) {
    if converted.edited.is_empty() {
        return;
    }
    let mut attempt = Draft {
        snapshot: draft.snapshot,
        lock: draft.lock.clone(),
        changes: draft.changes.clone(),
    };
    match make_patched_version(&mut attempt, converted) {
        Ok(()) => *draft = attempt,
        Err(why) => {
            let Converted {
                component,
                version,
                edited,
                ..
            } = converted;
            draft.notice(
                Diagnostic::warning(format!(
                    "{component} has local edits to vendored files; {version} keeps them, but \
                     later versions will not have them"
                ))
                .details(edited.iter().map(|file| format!("edited: {file}")))
                .detail(format!("no patch was made: {}", why.message()))
                .hint(
                    "move each edit into an `_override.tf` file, which vend copies into every new \
                     version",
                ),
            );
        }
    }
}

/// Puts upstream's files into the adopted folder, and makes its patched version the version to pin.
fn make_patched_version(draft: &mut Draft<'_>, converted: &mut Converted) -> Result<()> {
    let dir = converted.folder.clone();
    let folder = VersionFolder {
        component: converted.component.clone(),
        version: converted.version.clone(),
        dir: dir.clone(),
    };
    folder.require_one_target(draft)?;
    let edited = recover::target(draft, &dir)?;
    let (Some(locked), Some(published)) = (
        draft.lock.targets.get_mut(&dir),
        converted.published.clone(),
    ) else {
        return Diagnostic::error("the files were locked with those edits").fail();
    };
    locked.files = published;
    locked.edited.clear();
    let plain = recover::target(draft, &dir)?;
    if without_returns(&plain) == without_returns(&edited) {
        return Diagnostic::error("only their line ends differ").fail();
    }
    for (file, content) in plain.placed(&dir) {
        draft.put(&file, Some(content))?;
    }
    let patched = patches::make(draft, &folder, plain, edited, REASON)?;
    // Git may ignore a file in the new folders that it has in the old one.
    let moved: Vec<_> = draft
        .changes
        .iter()
        .filter_map(|(file, change)| Some((file.below(&dir)?.to_owned(), change.after.clone()?)))
        .collect();
    for (name, content) in moved {
        if draft.lock.owner(&dir.join(&name)).is_none()
            && !COMPONENT_MANIFESTS.contains(&name.as_str())
        {
            draft.put(&patched.target.join(&name), Some(content))?;
        }
    }
    for file in &mut converted.edited {
        *file = patched.target.join(file.seen_from(&dir).as_str());
    }
    converted.patch = Some(patched.patch);
    converted.version = patched.version;
    converted.folder = patched.target;
    Ok(())
}

fn without_returns(files: &MemoryFiles) -> Vec<Vec<u8>> {
    files.0.values().map(Content::without_returns).collect()
}
