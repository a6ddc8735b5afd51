//! Makes the stored modules and the override files match the lock.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifest::drift::{Drift, placed};
use crate::manifest::lock::redirections;
use crate::model::files::MemoryFiles;
use crate::model::generated::is_redirection;
use crate::model::{Content, Diagnostic, Files, RelPath, Result};
use crate::vendoring::Draft;
use crate::vendoring::recover::{self, Wanted};

/// The files of modules that have just been fetched, by the folder for each.
pub type Fresh = BTreeMap<RelPath, MemoryFiles>;

/// Removes the override files that the lock does not know, which vend wrote. Code that was added to
/// a stored module goes only with `force`. Gives the folders whose trees had either.
pub(super) fn remove_strays(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    force: bool,
) -> Result<BTreeSet<RelPath>> {
    let mut touched = BTreeSet::new();
    for dir in dirs {
        let Some(locked) = draft.lock.targets.get(dir) else {
            continue;
        };
        let strays = draft.lock.strays(&draft.files(), dir, locked)?;
        let mut drift = Drift::default();
        drift
            .changed
            .extend(strays.iter().filter(|file| !is_redirection(file)).cloned());
        if !drift.is_clean() && !force {
            return edited(&drift).fail();
        }
        for file in strays {
            draft.put(&file, None)?;
            touched.insert(dir.clone());
        }
    }
    Ok(touched)
}

/// Writes what the trees of some folders lack, and gives the folders whose trees lacked anything.
pub(super) fn install(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    fresh: &Fresh,
    force: bool,
) -> Result<BTreeSet<RelPath>> {
    let lock = &draft.lock;
    let callers: Vec<_> = dirs
        .iter()
        .filter_map(|dir| Some((dir, &lock.targets.get(dir)?.calls)))
        .collect();
    let mut wanted: BTreeMap<RelPath, Content> = BTreeMap::new();
    let mut damaged = Vec::new();
    for (dir, calls) in &callers {
        wanted.extend(redirections(dir, calls));
    }
    for dir in lock.modules_below(callers.iter().flat_map(|(_, calls)| *calls)) {
        let module = &lock.modules[dir];
        wanted.extend(redirections(dir, &module.calls));
        if let Some(files) = fresh.get(dir) {
            wanted.extend(files.placed(dir));
        } else if !Drift::of(&draft.files(), placed(dir, &module.files))?.is_clean() {
            damaged.push(Wanted {
                dir,
                original: module.copy_of.as_ref(),
                files: &module.files,
                sources: &module.sources,
                declared: &[],
            });
        }
    }
    for (module, files) in damaged.iter().zip(recover::all(draft, &damaged)?) {
        wanted.extend(files.placed(module.dir));
    }
    let drift = Drift::of(
        &draft.files(),
        wanted
            .iter()
            .map(|(file, content)| (file.clone(), content.digest())),
    )?;
    if !drift.changed.is_empty() && !force {
        return edited(&drift).fail();
    }
    let written: Vec<RelPath> = [drift.changed, drift.missing].concat();
    let mut touched = BTreeSet::new();
    for (dir, calls) in callers.into_iter().filter(|(_, calls)| !calls.is_empty()) {
        let stack_paths = lock.modules_below(calls);
        if written.iter().any(|file| {
            file.ancestors()
                .any(|stack_path| stack_path == *dir || stack_paths.contains(&stack_path))
        }) {
            touched.insert(dir.clone());
        }
    }
    for file in written {
        draft.put(&file, wanted.remove(&file))?;
    }
    Ok(touched)
}

fn edited(drift: &Drift) -> Diagnostic {
    Diagnostic::error("vendored files of nested modules have been edited")
        .at(&drift.changed[0])
        .details(drift.changed.iter().map(|file| format!("changed: {file}")))
        .hints(drift.hint())
        .hint("`vend pull --force` restores them; to run other code, change the call with `vend patch`")
}

/// Removes the override files and the modules that the lock had in use, and no longer has. A file
/// that was edited stays, unless `force` is given. Gives the modules' folders.
pub fn remove_unused(draft: &mut Draft<'_>, force: bool) -> Result<Vec<RelPath>> {
    let before = &draft.snapshot.lock;
    let in_use = draft.lock.modules_in_use();
    let unused: Vec<RelPath> = before
        .modules_in_use()
        .difference(&in_use)
        .map(|dir| (*dir).clone())
        .collect();
    let mut overrides = BTreeMap::new();
    let mut stale = BTreeMap::new();
    for (dir, locked) in &before.targets {
        overrides.extend(redirections(dir, &locked.calls));
    }
    overrides.retain(|file, _| draft.lock.owner(file).is_none());
    for dir in &unused {
        stale.extend(placed(dir, &before.modules[dir].files));
        overrides.extend(redirections(dir, &before.modules[dir].calls));
    }
    stale.extend(
        overrides
            .into_iter()
            .map(|(file, content)| (file, content.digest())),
    );
    for (file, digest) in stale {
        let on_disk = draft.files().digest(&file)?;
        if force || on_disk.is_none_or(|on_disk| on_disk == digest) {
            draft.put(&file, None)?;
        } else {
            draft.notice(
                Diagnostic::warning("nothing needs this file, but it has been edited, so it stays")
                    .at(&file)
                    .hint("delete it once you have what you need of it"),
            );
        }
    }
    let lock = &draft.lock;
    let calls = lock
        .targets
        .values()
        .flat_map(|locked| &locked.calls)
        .chain(lock.pruned.values().flat_map(|pruned| &pruned.calls));
    let remembered: BTreeSet<RelPath> = lock.modules_below(calls).into_iter().cloned().collect();
    draft.lock.modules.retain(|dir, _| remembered.contains(dir));
    Ok(unused)
}
