//! Fetches the sources of each target folder, and merges their files.

use std::collections::{BTreeMap, BTreeSet};

use super::Locking;
use crate::fetch::{Fetched, Request, Shape, Want};
use crate::manifest::lock::{Lock, LockedSource, LockedTarget};
use crate::manifest::target::{Part, Target};
use crate::model::files::MemoryFiles;
use crate::model::{Content, Diagnostic, Error, RelPath, Result};
use crate::project::Snapshot;

/// A target with its sources fetched.
pub struct Built<'a> {
    pub target: &'a Target,
    pub files: BTreeMap<RelPath, BuiltFile>,
    sources: Vec<LockedSource>,
}

pub struct BuiltFile {
    pub content: Content,
    /// The position in the manifests of the source that supplied the file.
    pub rank: usize,
}

impl Built<'_> {
    pub fn contents(&self) -> MemoryFiles {
        self.files
            .iter()
            .map(|(name, file)| (name.clone(), file.content.clone()))
            .collect()
    }

    pub fn replace_contents(&mut self, files: MemoryFiles) {
        self.files = files
            .0
            .into_iter()
            .map(|(name, content)| (name, BuiltFile { content, rank: 0 }))
            .collect();
    }

    /// Returns the entry that the lock would have for this target.
    pub fn locked(&self) -> LockedTarget {
        let files = self
            .files
            .iter()
            .map(|(name, file)| (name.clone(), file.content.digest()))
            .collect();
        LockedTarget::new(
            &self.target.component,
            self.target.version().cloned(),
            self.sources.clone(),
            files,
        )
    }
}

/// Builds the fetch request for one source of a target. `outputs` are the target folders, which a
/// local source must not include.
pub(super) fn request<'r>(
    lock: &Lock,
    locking: Locking,
    target: &Target,
    part: &'r Part,
    outputs: &'r [RelPath],
) -> Request<'r> {
    let sources = match lock.targets.get(&target.path) {
        Some(locked) => locked.sources.as_slice(),
        None => lock
            .pruned
            .get(&target.path)
            .map_or(&[][..], |pruned| &pruned.sources),
    };
    let locked = sources
        .iter()
        .find(|locked| locked.names(&part.source))
        .and_then(LockedSource::revision);
    let want = match (locked, locking) {
        (Some(revision), Locking::Refresh) => Want::Refreshed(revision),
        (Some(revision), _) => Want::Locked(revision),
        (None, Locking::PreferCache) => Want::Cached,
        (None, _) => Want::Latest,
    };
    Request {
        source: &part.source,
        filter: &part.filter,
        shape: part.filename.as_ref().map_or(Shape::Folder, Shape::File),
        want,
        is_release: part.is_release(),
        retry: part.retry,
        outputs,
    }
}

pub fn all<'t>(
    snapshot: &Snapshot<'_>,
    locking: Locking,
    targets: &[&'t Target],
    outputs: &[RelPath],
) -> Result<Vec<Built<'t>>> {
    let mut requests = Vec::new();
    for target in targets {
        requests.extend(
            target
                .parts
                .iter()
                .map(|part| request(&snapshot.lock, locking, target, part, outputs)),
        );
    }
    let parts = targets.iter().flat_map(|target| &target.parts);
    let mut reported = BTreeSet::new();
    let mut results = Vec::new();
    for (result, part) in snapshot
        .project
        .fetcher()
        .fetch_all(&requests)
        .into_iter()
        .zip(parts)
    {
        // One unreachable remote is one problem, however many targets use it.
        if let Err(error) = &result
            && !reported.insert(error.diagnostics.clone())
        {
            continue;
        }
        results.push(result.map_err(|error| error.or_at(part.location.clone())));
    }

    let mut fetched = Error::collect(results)?.into_iter();
    let mut all = Vec::new();
    for target in targets {
        let mut built = Built {
            target,
            files: BTreeMap::new(),
            sources: Vec::new(),
        };
        for (part, fetched) in target.parts.iter().zip(&mut fetched) {
            snapshot
                .project
                .observer
                .notice_all(moved_tag(target, part, &fetched));
            built
                .sources
                .push(LockedSource::new(part, fetched.revision));
            for (name, content) in fetched.files {
                built.files.insert(
                    name,
                    BuiltFile {
                        content,
                        rank: part.rank,
                    },
                );
            }
        }
        all.push(built);
    }
    Ok(all)
}

fn moved_tag(target: &Target, part: &Part, fetched: &Fetched) -> Option<Diagnostic> {
    let now = fetched.moved_to.as_ref()?;
    let message = format!(
        "the tag has moved: {} is no longer what was locked for {}",
        part.source,
        target.label()
    );
    Some(
        Diagnostic::warning(message)
            .or_at(part.location.clone())
            .detail(format!("locked: {} (kept)", fetched.revision))
            .detail(format!("now:    {now} (not installed)"))
            .hint("ask the source's owner why; new content needs a new version"),
    )
}
