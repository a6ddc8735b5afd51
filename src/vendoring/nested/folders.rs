//! The folders of the project that local calls lead to: which folder a path means, whether that folder is
//! safe to copy, and which files the copy gets.

use std::collections::BTreeSet;

use super::scan::{CallBlocks, Scan, not_literal};
use crate::interface::{LoadedModule, is_module};
use crate::manifest::drift::placed;
use crate::model::files::{IgnoreRules, MemoryFiles};
use crate::model::generated::COPIES_DIR;
use crate::model::{ComponentId, Content, Diagnostic, Error, RelPath, Result, Suggestion};
use crate::policy::{copying, own_files, patches};
use crate::vendoring::{Draft, recover};

/// Finds the module that a local `source` refers to, from `dir` in the vendored folder `top`.
///
/// Upstream wrote the path for folders without versions. If the path does not exist as written, it
/// is resolved as if the version level were absent. A component that has only version folders then
/// gives its current version.
pub fn find(
    draft: &Draft<'_>,
    top: &RelPath,
    dir: &RelPath,
    source: &str,
    is_running: bool,
) -> Option<RelPath> {
    let mut places = vec![dir.join(source)];
    if let Some((family, _)) = draft
        .lock
        .targets
        .get(top)
        .and_then(|locked| locked.member(top))
    {
        places.push(family.stem().join(dir.seen_from(top).as_str()).join(source));
    }
    let in_versions: Vec<RelPath> = places
        .iter()
        .filter_map(|place| in_current_version(draft, place))
        .collect();
    let found = places
        .into_iter()
        .chain(in_versions)
        .find(|place| is_module(&draft.files(), place))?;
    // A version that is already vendored keeps the module that it has been running.
    if is_running {
        return Some(found);
    }
    with_patches(draft, found)
}

/// The vendored folder that holds a module.
pub fn vendored_around(draft: &Draft<'_>, module: &RelPath) -> Option<RelPath> {
    module
        .with_ancestors()
        .find(|dir| draft.lock.targets.contains_key(dir))
}

/// Finds the patched version to use instead of a folder without versions, which cannot hold patches
/// itself. Returns `None` if that patched version is not vendored.
fn with_patches(draft: &Draft<'_>, module: RelPath) -> Option<RelPath> {
    let Some(shared) = vendored_around(draft, &module) else {
        return Some(module);
    };
    let locked = &draft.lock.targets[&shared];
    let provenance = draft.lock.provenance(&locked.component);
    let plain = match (&locked.version, &locked.sources[0].version) {
        (None, Some(plain)) if !patches::needed(provenance, plain).is_empty() => plain,
        _ => return Some(module),
    };
    let patched = patches::as_needed(provenance, plain);
    let (dir, _) = draft
        .lock
        .versions_of(&locked.component)
        .into_iter()
        .find(|(_, version)| *version == patched && patched != plain)?;
    Some(dir.join(module.seen_from(&shared).as_str()))
}

fn in_current_version(draft: &Draft<'_>, place: &RelPath) -> Option<RelPath> {
    let (component, rest) = draft.lock.targets.iter().find_map(|(dir, locked)| {
        let (family, _) = locked.member(dir)?;
        Some((&locked.component, place.below(&family.stem())?))
    })?;
    Some(current_folder(draft, component)?.join(rest))
}

/// The folder of the version that the manifest names, or else of the newest version. If that version needs a
/// patch, this is the patched version's folder.
fn current_folder(draft: &Draft<'_>, component: &ComponentId) -> Option<RelPath> {
    let provenance = draft.lock.provenance(component);
    let folders = draft.lock.versions_of(component);
    let declared = draft
        .snapshot
        .packages_of(component)
        .rev()
        .find_map(|declared| {
            let target = declared.package.sample_target().ok()?;
            Some(folders.iter().find(|(dir, _)| **dir == target)?.1.clone())
        });
    let version = match declared {
        Some(version) => version,
        None => provenance
            .sort(folders.iter().map(|(_, version)| *version))?
            .pop()?,
    };
    let version = patches::as_needed(provenance, provenance.plain(&version));
    Some(folders.iter().find(|(_, own)| *own == version)?.0.clone())
}

/// Fails unless a folder, and every folder that it calls, can be copied. A relative path that was
/// left unchanged would point somewhere else from inside the copy.
pub fn require_safe_to_copy(draft: &Draft<'_>, folder: &RelPath, module: &RelPath) -> Result<()> {
    let files = draft.files();
    let mut pending = vec![(folder.clone(), module.clone())];
    let mut seen = BTreeSet::from([module.clone()]);
    while let Some((folder, module)) = pending.pop() {
        if folder.is_root() {
            return Diagnostic::error("it calls the whole project")
                .hint("move that module into a folder of its own")
                .fail();
        }
        let locked = draft.lock.targets.get(&folder);
        let scan = Scan::of(
            &files,
            &folder,
            vec![module],
            &locked
                .map(|locked| locked.nested.clone())
                .unwrap_or_default(),
        )?;
        let is_vendored = |file: &RelPath| draft.lock.owner(file).is_some();
        for LoadedModule {
            dir, unreadable, ..
        } in &scan.modules
        {
            Error::unless_empty(
                unreadable
                    .iter()
                    .cloned()
                    .chain(copying::read_outside(&files, dir, &folder)?),
            )?;
            Error::unless_empty(copying::ignored_reads(
                draft.snapshot.project,
                &files,
                dir,
                &folder,
                &is_vendored,
            )?)?;
        }
        let mut blocks = CallBlocks::default();
        for open in &scan.open {
            if let Some(callee) = open
                .call
                .folder()
                .filter(|callee| is_module(&files, callee))
            {
                if open.is_ambiguous
                    || blocks
                        .links(
                            &files,
                            &folder,
                            &open.dir,
                            &open.call.name,
                            &RelPath::new(COPIES_DIR),
                        )
                        .is_none()
                {
                    return not_literal()
                        .prefixed(&format!(
                            "it calls module `{}` in turn, and ",
                            open.call.name
                        ))
                        .at(open.call.location.clone())
                        .fail();
                }
                if seen.insert(callee.clone()) {
                    pending.push((
                        vendored_around(draft, callee).unwrap_or_else(|| callee.clone()),
                        callee.clone(),
                    ));
                }
            }
        }
    }
    Ok(())
}

/// Fails if a clone could not rebuild the copy. When git ignores the version's folder, the copy is
/// rebuilt from a commit of the original, so the original's own files must be committed.
pub fn require_restorable(
    draft: &Draft<'_>,
    version: &RelPath,
    original: &RelPath,
    copy: &MemoryFiles,
) -> Result<()> {
    let project = draft.snapshot.project;
    let Some(head) = project.head_files()? else {
        return Ok(());
    };
    let is_committed = |(file, content): &(RelPath, Content)| {
        draft.lock.owner(file).is_some()
            || draft
                .lock
                .read_published(&head, file)
                .is_ok_and(|old| old.is_some_and(|old| old.bytes == content.bytes))
    };
    let Some((file, _)) = copy.placed(original).find(|file| !is_committed(file)) else {
        return Ok(());
    };
    let locked = &draft.lock.targets[version];
    let ignored = project.ignored(&Vec::from_iter(
        placed(version, &locked.files).map(|(file, _)| file),
    ))?;
    if !locked.is_ignored_whole(version, &|file| ignored.contains(file)) {
        return Ok(());
    }
    Diagnostic::error(format!(
        "git ignores {version}, and no commit has {file} as it is now, so no clone could rebuild \
         the copy"
    ))
    .hint("commit that file, and run `vend pull` again")
    .fail()
}

/// A folder of the project as Terraform would run it, with the user's own files and without vend's edits.
pub fn read_folder(draft: &Draft<'_>, dir: &RelPath) -> Result<MemoryFiles> {
    let files = draft.files();
    let mut contents = recover::target(draft, dir)?;
    let locked = draft.lock.targets.get(dir);
    if let Some(locked) = locked {
        let drift = locked.drift(&files, dir)?;
        if !drift.changed.is_empty() {
            return Diagnostic::error(format!("{dir} has been edited, so it is not copied"))
                .details(drift.lines())
                .hint(format!(
                    "restore it with `{}`",
                    Suggestion::PullByForce(&locked.component, locked.version.as_ref().into())
                ))
                .fail();
        }
    }
    let mut others = own_files::list_of_called(draft.snapshot.project, &files, &draft.lock, dir)?;
    for (inner, locked) in draft
        .lock
        .targets
        .iter()
        .filter(|(inner, _)| inner.is_within(dir) && *inner != dir)
    {
        if !inner
            .with_ancestors()
            .any(|outer| outer != *dir && draft.lock.is_version_folder(&outer))
        {
            others.extend(locked.files.keys().map(|name| inner.join(name.as_str())));
        }
    }
    for file in &others {
        contents.0.extend(
            draft
                .lock
                .read_published(&files, file)?
                .map(|content| (file.seen_from(dir), content)),
        );
    }
    Ok(contents)
}
