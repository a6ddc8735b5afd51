//! Turns the local edits of an adopted folder into a patch, so that newer versions keep them.

use super::Converted;
use crate::manifest::COMPONENT_MANIFESTS;
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, Result};
use crate::vendoring::patches::{self, VersionFolder};
use crate::vendoring::{Draft, recover};

const REASON: &str = "Local edits from before the adoption";

/// Where no patch can be made, the version keeps its edits, with a warning.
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
                Diagnostic::warning(format!("{component} has local edits to vendored files; {version} keeps them, but later versions will not have them"))
                    .details(edited.iter().map(|file| format!("edited: {file}")))
                    .detail(format!("no patch was made: {}", why.message()))
                    .hint("move each edit into an `_override.tf` file, which follows into every version"),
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
        return Diagnostic::error("they were locked as they are").fail();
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
    files
        .0
        .values()
        .map(|content| {
            content
                .bytes
                .iter()
                .copied()
                .filter(|byte| *byte != b'\r')
                .collect()
        })
        .collect()
}
