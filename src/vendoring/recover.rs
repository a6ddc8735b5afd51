//! Gets the files that the lock names, from wherever they still are.

use std::collections::BTreeMap;

use super::Draft;
use crate::fetch::{Request, Shape, Want};
use crate::manifest::lock::LockedSource;
use crate::manifest::target::Part;
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, Digest, Error, Files, RelPath, Result};

/// A locked folder to get.
pub struct Wanted<'a> {
    pub dir: &'a RelPath,
    /// Another folder that may have the same files.
    pub original: Option<&'a RelPath>,
    pub files: &'a BTreeMap<RelPath, Digest>,
    pub sources: &'a [LockedSource],
    /// The manifests' parts, which lend their credentials.
    pub declared: &'a [Part],
}

impl Wanted<'_> {
    /// Takes from a folder what is still lacking, and is as it was locked.
    fn take(&self, found: &mut MemoryFiles, files: &dyn Files, dir: &RelPath) {
        for (name, digest) in self.files {
            if !found.0.contains_key(name)
                && let Ok(Some(content)) = files.read(&dir.join(name.as_str()))
                && content.digest() == *digest
            {
                found.0.insert(name.clone(), content);
            }
        }
    }

    fn is_met_by(&self, found: &MemoryFiles) -> bool {
        found.0.len() == self.files.len()
    }

    fn lost(&self, found: &MemoryFiles) -> Diagnostic {
        let lacking = self
            .files
            .keys()
            .filter(|name| !found.0.contains_key(*name));
        Diagnostic::error("some locked files are neither here nor in their source")
            .at(self.dir)
            .details(lacking.map(|name| format!("lacking: {name}")))
            .hint("restore the folder from git")
    }
}

/// Looks on disk, then in the last commit, and only then in the sources.
pub fn all(draft: &Draft<'_>, wanted: &[Wanted<'_>]) -> Result<Vec<MemoryFiles>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let project = draft.snapshot.project;
    let head = project.head_files()?;
    let mut found = vec![MemoryFiles::default(); wanted.len()];
    let mut parts = Vec::new();
    for (index, (wanted, found)) in wanted.iter().zip(&mut found).enumerate() {
        for dir in std::iter::once(wanted.dir).chain(wanted.original) {
            wanted.take(found, &draft.files(), dir);
            if let Some(head) = &head {
                wanted.take(found, head, dir);
            }
        }
        if !wanted.is_met_by(found) {
            for (rank, source) in wanted.sources.iter().enumerate() {
                let want = source.revision().map_or(Want::Cached, Want::Locked);
                parts.push((index, source.part(rank, wanted.declared)?, want));
            }
        }
    }
    let requests: Vec<Request<'_>> = parts
        .iter()
        .map(|(_, part, want)| request(part, want))
        .collect();
    let fetched = Error::collect(project.fetcher().fetch_all(&requests))?;
    for ((index, ..), fetched) in parts.iter().zip(fetched) {
        wanted[*index].take(
            &mut found[*index],
            &MemoryFiles(fetched.files),
            &RelPath::root(),
        );
    }
    let lost = wanted
        .iter()
        .zip(&found)
        .filter(|(wanted, found)| !wanted.is_met_by(found));
    Error::unless_empty(lost.map(|(wanted, found)| wanted.lost(found)))?;
    Ok(found)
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
        dir,
        original: None,
        files: &locked.files,
        sources: &locked.sources,
        declared: &draft.snapshot.declared_parts(locked),
    };
    Ok(all(draft, &[wanted])?.swap_remove(0))
}
