//! Gets the files that the lock names, as their authors wrote them, from wherever they still are.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::Draft;
use crate::fetch::{Request, Shape, Want};
use crate::git::Repo;
use crate::manifest::lock::{Conflicts, Lock, LockedModule, LockedSource};
use crate::manifest::target::Part;
use crate::model::files::{MemoryFiles, Past, PastCommit};
use crate::model::{Diagnostic, Digest, Error, Files, RelPath, Result};

/// A locked folder to get, with the files that have been found so far.
struct Wanted<'a> {
    /// The folders that may contain the files, the most likely first.
    places: Vec<RelPath>,
    files: &'a BTreeMap<RelPath, Digest>,
    sources: &'a [LockedSource],
    /// The sources in the manifests, which supply credentials for fetching.
    declared: Vec<Part>,
    found: MemoryFiles,
}

impl Wanted<'_> {
    /// Takes the missing files from a folder, if their digests match the lock. Returns the names of
    /// the files that were found.
    fn take(&mut self, draft: &Draft<'_>, files: &dyn Files, dir: &RelPath) -> Vec<RelPath> {
        let mut taken = Vec::new();
        for (name, digest) in self.files {
            let file = dir.join(name.as_str());
            if !self.found.0.contains_key(name)
                && let Ok(Some(content)) = files.read(&file)
                && let Some(content) = std::iter::once(content.clone())
                    .chain(
                        [&draft.lock, &draft.snapshot.lock]
                            .into_iter()
                            .filter_map(|lock| lock.published(&file, content.clone())),
                    )
                    .find(|content| content.digest() == *digest)
            {
                self.found.0.insert(name.clone(), content);
                taken.push(name.clone());
            }
        }
        taken
    }

    /// Takes the missing files from a commit. A commit that this clone cannot read is skipped.
    fn take_from_commit(&mut self, draft: &Draft<'_>, commit: &str, dir: &RelPath) -> Result<()> {
        let project = draft.snapshot.project;
        let (false, Some(repo), Ok(Some(files))) = (
            self.is_met(),
            project.repo(),
            project.files_at(PastCommit::At(commit)),
        ) else {
            return Ok(());
        };
        let taken = self.take(draft, &*files, dir);
        if !taken.is_empty() {
            let executables = repo.executables(commit, dir)?;
            for name in taken {
                self.found
                    .0
                    .entry(name.clone())
                    .and_modify(|content| content.executable = executables.contains(&name));
            }
        }
        Ok(())
    }

    fn is_met(&self) -> bool {
        self.found.0.len() == self.files.len()
    }

    fn lost(&self) -> Diagnostic {
        let lacking = self
            .files
            .keys()
            .filter(|name| !self.found.0.contains_key(*name));
        Diagnostic::error(
            "some locked files are missing, and neither a commit nor their source has them",
        )
        .or_at(self.places.first().map(Into::into))
        .details(lacking.map(|name| format!("lacking: {name}")))
        .hint(
            "if this clone is shallow, run `git fetch --unshallow`; otherwise restore the folder \
             from a clone that has it",
        )
    }
}

/// Looks on disk, then in the last commit, then in the sources, and last in the commits before.
fn all(draft: &Draft<'_>, mut all: Vec<Wanted<'_>>) -> Result<Vec<MemoryFiles>> {
    let project = draft.snapshot.project;
    let mut parts = Vec::new();
    for (index, wanted) in all.iter_mut().enumerate() {
        for dir in wanted.places.clone() {
            wanted.take(draft, &draft.files(), &dir);
        }
        if !wanted.is_met()
            && let Some(Ok(Some(head))) = project.repo().map(Repo::head)
        {
            for dir in wanted.places.clone() {
                wanted.take_from_commit(draft, &head.to_string(), &dir)?;
            }
        }
        if !wanted.is_met() {
            for (rank, source) in wanted.sources.iter().enumerate() {
                parts.push((
                    index,
                    source.part(rank, &wanted.declared)?,
                    source.revision().map_or(Want::Cached, Want::Locked),
                ));
            }
        }
    }
    let requests: Vec<Request<'_>> = parts
        .iter()
        .map(|(_, part, want)| request(part, want))
        .collect();
    let mut failures = Vec::new();
    for ((index, ..), fetched) in parts.iter().zip(project.fetcher().fetch_all(&requests)) {
        match fetched {
            Ok(fetched) => {
                _ = all[*index].take(draft, &MemoryFiles(fetched.files), &RelPath::root());
            }
            Err(error) => failures.push((*index, error)),
        }
    }
    for wanted in all.iter_mut().filter(|wanted| !wanted.is_met()) {
        for dir in wanted.places.clone().iter().filter(|dir| !dir.is_outside()) {
            for commit in project.changes_to(dir)? {
                wanted.take_from_commit(draft, &commit, dir)?;
            }
        }
    }
    Error::unless_empty(
        failures
            .into_iter()
            .filter(|(index, _)| !all[*index].is_met())
            .flat_map(|(_, error)| error),
    )?;
    Error::unless_empty(
        all.iter()
            .filter(|wanted| !wanted.is_met())
            .map(Wanted::lost),
    )?;
    Ok(all.into_iter().map(|wanted| wanted.found).collect())
}

fn request<'r>(part: &'r Part, want: &Want) -> Request<'r> {
    Request {
        filter: &part.filter,
        shape: part.filename.as_ref().map_or(Shape::Folder, Shape::File),
        is_release: part.is_release(),
        retry: part.retry,
        ..Request::whole(&part.source, want.clone())
    }
}

/// The files of a vendored folder as they were locked, whatever has been edited since.
pub fn target(draft: &Draft<'_>, dir: &RelPath) -> Result<MemoryFiles> {
    let Some(locked) = draft.lock.targets.get(dir) else {
        return Ok(MemoryFiles::default());
    };
    let wanted = Wanted {
        places: vec![dir.clone()],
        files: &locked.files,
        sources: &locked.sources,
        declared: draft.snapshot.declared_parts(locked),
        found: MemoryFiles::default(),
    };
    Ok(all(draft, vec![wanted])?.swap_remove(0))
}

/// Recovers a pruned version from the last commit that had it. The lock keeps only one digest for a pruned version, so
/// the list of its files comes from that commit's lock. Returns `None` if no commit of this clone has those files.
pub fn pruned(draft: &Draft<'_>, dir: &RelPath) -> Result<Option<MemoryFiles>> {
    let project = draft.snapshot.project;
    let (Some(pruned), Some(repo)) = (draft.lock.pruned.get(dir), project.repo()) else {
        return Ok(None);
    };
    for commit in project.changes_to(dir)? {
        let Ok(Some(files)) = project.files_at(PastCommit::At(&commit)) else {
            continue;
        };
        let Ok(lock) = Lock::load(&*files, Conflicts::Refuse) else {
            continue;
        };
        let Some(locked) = lock.targets.get(dir) else {
            continue;
        };
        let executables = repo.executables(&commit, dir)?;
        let mut found = MemoryFiles::default();
        for name in locked.files.keys() {
            if let Some(mut content) = lock.read_published(&*files, &dir.join(name.as_str()))? {
                content.executable = executables.contains(name);
                found.0.insert(name.clone(), content);
            }
        }
        if Digest::of_tree(&found.digests()) == pruned.digest {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Recovers the files of some nested modules, from any version's copy or from the original folder.
pub fn modules(draft: &Draft<'_>, modules: &[&LockedModule]) -> Result<Vec<MemoryFiles>> {
    if modules.is_empty() {
        return Ok(Vec::new());
    }
    let mut places: BTreeMap<Digest, IndexSet<RelPath>> = BTreeMap::new();
    for lock in [&draft.snapshot.lock, &draft.lock] {
        for (place, module) in lock
            .targets
            .iter()
            .flat_map(|(dir, locked)| lock.copies_of(dir, locked))
        {
            places
                .entry(Digest::of_tree(&module.files))
                .or_default()
                .insert(place);
        }
    }
    let wanted = modules.iter().map(|module| Wanted {
        places: places
            .get(&Digest::of_tree(&module.files))
            .into_iter()
            .flatten()
            .chain(&module.copy_of)
            .cloned()
            .collect(),
        files: &module.files,
        sources: &module.sources,
        declared: Vec::new(),
        found: MemoryFiles::default(),
    });
    all(draft, wanted.collect())
}
