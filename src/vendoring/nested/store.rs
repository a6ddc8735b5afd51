//! Makes a version's copies and rewritten calls on disk match the lock.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::scan::{CallBlocks, not_literal};
use crate::manifest::drift::Drift;
use crate::manifest::lock::{LockedModule, redirections};
use crate::model::generated::is_redirection;
use crate::model::{Content, Diagnostic, Error, Files, RelPath, Result, Severity};
use crate::vendoring::{Draft, recover};

/// Removes override files that vend wrote and that the lock no longer lists. Code that a user added
/// to a copy is removed only with `force`. Returns the folders that had either kind of file.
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

/// Writes the copies and the edits that some folders lack, and gives the folders that lacked any.
pub(super) fn install(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    force: bool,
) -> Result<BTreeSet<RelPath>> {
    let (lock, files) = (&draft.lock, draft.files());
    let versions: Vec<_> = dirs
        .iter()
        .filter_map(|dir| lock.targets.get_key_value(dir))
        .filter(|(_, locked)| locked.has_copies())
        .collect();
    let drifts: Vec<_> = versions
        .par_iter()
        .map(|(dir, locked)| {
            let mut tree = lock.tree(dir, locked);
            tree.retain(|file, _| {
                !locked.files.contains_key(&file.seen_from(dir))
                    || locked.nested.rewritten.contains_key(&file.seen_from(dir))
            });
            let mut drift = Drift::of(&files, tree)?;
            drift.changed.extend(locked.unlinked_files(&files, dir));
            Ok(drift)
        })
        .collect();
    let mut wanted: BTreeMap<RelPath, Content> = BTreeMap::new();
    let mut damaged = Vec::new();
    let mut edits = Drift::default();
    let mut touched = BTreeSet::new();
    for ((dir, locked), drift) in versions
        .into_iter()
        .zip(Error::collect(drifts)?)
        .filter(|(_, drift)| !drift.is_clean())
    {
        touched.insert(dir.clone());
        let stale: BTreeSet<&RelPath> = drift.changed.iter().chain(&drift.missing).collect();
        wanted.extend(redirections(dir, &locked.calls));
        for (place, module) in lock
            .copies_of(dir, locked)
            .into_iter()
            .filter(|(place, _)| stale.iter().any(|file| file.is_within(place)))
        {
            wanted.extend(redirections(&place, &module.calls));
            damaged.push((dir, locked, place, module));
        }
        for file in &drift.changed {
            let name = file.seen_from(dir);
            // A file that has just been restored from its source is as it was published, and so is a file
            // of the user's own that has been copied over the rewritten one.
            match files.read(file)?.filter(|content| {
                !locked.owns(&name) || locked.files.get(&name) == Some(&content.digest())
            }) {
                Some(published) => {
                    _ = wanted.insert(file.clone(), locked.nested.linked(&name, published));
                }
                None => edits.changed.push(file.clone()),
            }
        }
    }
    if !edits.is_clean() && !force {
        return edited(&edits).fail();
    }
    let modules: Vec<&LockedModule> = damaged.iter().map(|(.., module)| *module).collect();
    for ((dir, locked, place, _), published) in
        damaged.iter().zip(recover::modules(draft, &modules)?)
    {
        wanted.extend(published.placed(place).map(|(file, content)| {
            (
                file.clone(),
                locked.nested.linked(&file.seen_from(dir), content),
            )
        }));
    }
    for (file, content) in wanted {
        if draft.files().digest(&file)? != Some(content.digest()) {
            draft.put(&file, Some(content))?;
        }
    }
    Ok(touched)
}

/// Removes a version's override files from lock format 2, so that its calls can be rewritten to
/// point at copies. Does nothing and returns false if one of the calls cannot be rewritten.
pub(super) fn leave_format_2(draft: &mut Draft<'_>, dir: &RelPath) -> Result<bool> {
    let locked = &draft.lock.targets[dir];
    let copies = draft.lock.copies_of(dir, locked);
    let mut blocks = CallBlocks::default();
    for (top, calls) in copies
        .iter()
        .map(|(place, module)| (place, &module.calls))
        .chain([(dir, &locked.calls)])
    {
        for call in calls {
            if blocks
                .links(
                    &draft.files(),
                    top,
                    &top.join(call.file.parent().as_str()),
                    &call.name,
                    &call.module,
                )
                .is_none()
            {
                let why = not_literal().prefixed(&format!(
                    "{dir} keeps its override files, since module `{}` cannot be rewritten: ",
                    call.name
                ));
                draft.notice(why.at(dir).with_severity(Severity::Warning));
                return Ok(false);
            }
        }
    }
    for file in redirections(dir, &locked.calls).into_keys() {
        draft.put(&file, None)?;
    }
    draft
        .lock
        .targets
        .entry(dir.clone())
        .and_modify(|locked| locked.calls.clear());
    Ok(true)
}

/// Fails if a new copy would overwrite files that the lock does not list, such as files that `git
/// restore` brought back.
pub(super) fn require_nothing_overwritten<'p>(
    draft: &Draft<'_>,
    dir: &RelPath,
    places: impl Iterator<Item = &'p RelPath>,
) -> Result<()> {
    let mut edits = Drift::default();
    for place in places
        .map(|place| dir.join(place.as_str()))
        .filter(|place| draft.snapshot.files.is_dir(place))
    {
        let known = draft
            .snapshot
            .lock
            .targets
            .get(dir)
            .map(|old| draft.snapshot.lock.tree(dir, old))
            .unwrap_or_default();
        let replaced = draft.changes.iter().filter(|(file, change)| {
            file.is_within(&place) && change.before.is_some() && !known.contains_key(file)
        });
        edits.changed.extend(replaced.map(|(file, _)| file.clone()));
    }
    if edits.is_clean() {
        Ok(())
    } else {
        edited(&edits).fail()
    }
}

fn edited(drift: &Drift) -> Diagnostic {
    Diagnostic::error("a version's copies of the modules that it calls have been edited")
        .at(&drift.changed[0])
        .details(drift.changed.iter().map(|file| format!("changed: {file}")))
        .hints(drift.hint())
        .hint(
            "`vend pull --force` restores them; to run other code, make a new version, or change \
             the call with `vend patch`",
        )
}

/// Removes the copies and override files that the lock had in use, and no longer has. A file that was
/// edited stays, unless `force` is given. Gives the folders of those copies.
pub fn remove_unused(draft: &mut Draft<'_>, force: bool) -> Result<Vec<RelPath>> {
    let before = &draft.snapshot.lock;
    let mut stale = BTreeMap::new();
    for (dir, old) in before.targets.iter().filter(|(_, old)| old.has_copies()) {
        let new = draft.lock.targets.get(dir);
        if new.is_some_and(|new| new.calls == old.calls && new.nested == old.nested) {
            continue;
        }
        stale.extend(
            before
                .tree(dir, old)
                .into_iter()
                .filter(|(file, _)| !old.files.contains_key(&file.seen_from(dir))),
        );
        // A version that is made anew leaves calls behind in the user's own files.
        if new.is_some_and(|new| new.nested.links.is_empty()) {
            for file in old
                .nested
                .links
                .iter()
                .filter(|link| !old.owns(&link.file))
                .map(|link| dir.join(link.file.as_str()))
            {
                draft.put(&file, before.read_published(&draft.files(), &file)?)?;
            }
        }
    }
    if stale.is_empty() {
        return Ok(Vec::new());
    }
    for (dir, locked) in draft
        .lock
        .targets
        .iter()
        .filter(|(_, locked)| locked.has_copies())
    {
        for file in draft.lock.tree(dir, locked).keys() {
            stale.remove(file);
        }
    }
    for (file, digest) in stale {
        let on_disk = draft.files().digest(&file)?;
        if force || on_disk.is_none_or(|on_disk| on_disk == digest) {
            draft.put(&file, None)?;
        } else {
            draft.notice(
                Diagnostic::warning("nothing needs this file, but it has been edited, so it stays")
                    .at(&file)
                    .hint("copy out what you need, and delete the file"),
            );
        }
    }
    Ok(Vec::from_iter(
        &before.copy_folders() - &draft.lock.copy_folders(),
    ))
}
