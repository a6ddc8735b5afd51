//! Reads the project's files from a commit, even if the project's folder had another path in that
//! commit.

use sha1::{Digest, Sha1};
use std::collections::BTreeSet;

use git2::Oid;

use super::objects::{Object, Objects};
use super::repo::Repo;
use crate::model::files::{Changed, DirEntry, FileKind, Gap, ParseSlot, PathChange};
use crate::model::text::printable;
use crate::model::{Content, Files, RelPath, Result};

const MAX_LINK_HOPS: usize = 16;
/// The files and folders that mark a folder as a project. They identify the project when its folder
/// has been moved.
const MARKERS: [&str; 6] = [
    "vend.yaml",
    "vend.lock",
    ".vend",
    "atmos.yaml",
    "vendor.yaml",
    "stacks",
];

#[derive(Clone)]
pub struct CommitFiles<'a> {
    repo: &'a Repo,
    objects: &'a Objects,
    root: Oid,
    /// The project's root in this commit, seen from the top of the repository.
    prefix: RelPath,
}

impl Repo {
    /// The parse cache's slot for a file with this path and content. A working-tree file gets the
    /// same slot as an identical committed file, so it is parsed only once.
    pub fn parse_slot(&self, path: &RelPath, content: &Content) -> ParseSlot {
        let header = format!("blob {}\0", content.bytes.len());
        let id = Sha1::new()
            .chain_update(header)
            .chain_update(&content.bytes)
            .finalize();
        Oid::from_bytes(&id)
            .map(|id| self.parsed.get_or_default((path.clone(), id)))
            .unwrap_or_default()
    }

    /// The files of the last commit. None before the first commit.
    pub fn head_files(&self) -> Result<Option<CommitFiles<'_>>> {
        self.head()?.map(|head| self.files(head)).transpose()
    }

    /// The files of a commit, in the folder that the project has today.
    pub fn files(&self, commit: Oid) -> Result<CommitFiles<'_>> {
        Ok(CommitFiles {
            repo: self,
            objects: self.objects()?,
            root: self.commit(commit)?.tree,
            prefix: self.prefix.clone(),
        })
    }

    /// Reads one text file of a commit, which is empty if the file is missing. In a partial clone,
    /// git fetches the file first.
    pub fn text_at(&self, commit: Oid, path: &RelPath) -> Result<String> {
        let read = || self.files(commit)?.generated_text(path);
        read().or_else(|_| {
            self.run(&["cat-file", "-e", &format!("{commit}:./{path}")])?;
            read()
        })
    }

    /// The files of a commit that the working tree descends from. If the project's folder has been
    /// moved since that commit, they come from its old place.
    pub fn files_before_today(&self, commit: Oid) -> Result<CommitFiles<'_>> {
        let files = self.files(commit)?;
        if files.is_marked()
            || !MARKERS
                .iter()
                .any(|name| self.disk.kind(&RelPath::new(name)).is_some())
        {
            return Ok(files);
        }
        let mut gone = Vec::new();
        self.compare(
            &RelPath::root(),
            Some(Object::Tree(files.root)),
            None,
            &mut gone,
        )?;
        gone.retain(|changed| {
            marked_folder(&changed.path).is_some()
                && self
                    .disk
                    .kind(&changed.path.seen_from(&self.prefix))
                    .is_none()
        });
        Ok(files.in_former_folder(&gone, &self.disk))
    }

    /// Adds the files and links that differ between two objects at a path.
    fn compare(
        &self,
        path: &RelPath,
        old: Option<Object>,
        new: Option<Object>,
        changed: &mut Vec<Changed>,
    ) -> Result<()> {
        self.objects()?
            .compare(path, old, new, &mut |path, old, new| {
                let how = match (old, new) {
                    (Some(Object::Link(_) | Object::Missing), _)
                    | (_, Some(Object::Link(_) | Object::Missing)) => PathChange::Relinked,
                    (Some(Object::Blob(_)), Some(Object::Blob(_))) => PathChange::Edited,
                    (Some(Object::Blob(_)), _) | (_, Some(Object::Blob(_))) => {
                        PathChange::CameOrWent
                    }
                    _ => return,
                };
                changed.push(Changed {
                    path: path.clone(),
                    how,
                });
            })
    }
}

/// The project folder that a path marks. For example, `infra/vend.yaml` marks `infra`. None if the
/// path has no marker.
fn marked_folder(path: &RelPath) -> Option<RelPath> {
    path.with_ancestors()
        .find(|place| MARKERS.contains(&place.name()))
        .map(|marker| marker.parent())
}

impl CommitFiles<'_> {
    /// The files of an earlier commit. If the project's folder was moved in between, they come from
    /// its old place.
    pub fn earlier(&self, commit: Oid) -> Result<Self> {
        let earlier = Self {
            prefix: self.prefix.clone(),
            ..self.repo.files(commit)?
        };
        if earlier.is_marked() || !self.is_marked() {
            return Ok(earlier);
        }
        let mut gone = Vec::new();
        self.repo.compare(
            &RelPath::root(),
            Some(Object::Tree(earlier.root)),
            Some(Object::Tree(self.root)),
            &mut gone,
        )?;
        gone.retain(|changed| {
            changed.how == PathChange::CameOrWent
                && matches!(earlier.object(&changed.path, 0), Ok(Some(_)))
        });
        Ok(earlier.in_former_folder(&gone, self))
    }

    /// The project's root in this commit, seen from the top of the repository.
    pub fn prefix(&self) -> &RelPath {
        &self.prefix
    }

    fn is_marked(&self) -> bool {
        MARKERS
            .iter()
            .any(|name| self.kind(&RelPath::new(name)).is_some())
    }

    /// Finds where the project was before its folder moved: the folder with a project's marker, most of
    /// whose files are `gone` and have turned up in the `later` project.
    fn in_former_folder(self, gone: &[Changed], later: &dyn Files) -> Self {
        let folders: BTreeSet<RelPath> = gone
            .iter()
            .filter_map(|changed| marked_folder(&changed.path))
            .collect();
        let carried = |folder: &RelPath| {
            gone.iter()
                .filter_map(|changed| changed.path.below(folder))
                .filter(|rest| later.is_file(&RelPath::new(rest)))
                .count()
        };
        match folders
            .into_iter()
            .filter(|folder| carried(folder) > 0)
            .max_by_key(carried)
        {
            Some(prefix) => Self { prefix, ..self },
            None => self,
        }
    }

    pub fn changed_since(&self, earlier: Option<&Self>) -> Result<Vec<Changed>> {
        let mut changed = Vec::new();
        let root = RelPath::root();
        if let Some(earlier) = earlier
            && earlier.prefix != self.prefix
        {
            self.repo
                .compare(&root, earlier.find(&root)?, self.find(&root)?, &mut changed)?;
            // Paths that lead out of the folder lead elsewhere now.
            changed.push(Changed {
                path: root,
                how: PathChange::Relinked,
            });
            return Ok(changed);
        }
        self.repo.compare(
            &root,
            earlier.map(|earlier| Object::Tree(earlier.root)),
            Some(Object::Tree(self.root)),
            &mut changed,
        )?;
        if !self.prefix.is_root() {
            for Changed { path, .. } in &mut changed {
                *path = path.seen_from(&self.prefix);
            }
        }
        // A new link to a file opens no way to any other path.
        for Changed { path, how } in &mut changed {
            let is_new =
                |earlier: &Self| earlier.kind(path).is_none() && earlier.link(path).is_none();
            if *how == PathChange::Relinked && self.is_file(path) && earlier.is_some_and(is_new) {
                *how = PathChange::CameOrWent;
            }
        }
        Ok(changed)
    }

    /// Drops a file's parsed form from the cache. The history reader calls this once a later commit
    /// has replaced the file.
    pub fn forget(&self, path: &RelPath) {
        if let Ok(Some(Object::Blob(id))) = self.find(path) {
            self.repo.parsed.remove(&(path.clone(), id));
        }
    }

    fn is_outside(&self, path: &RelPath) -> bool {
        path.is_outside() && self.prefix.join(path.as_str()).is_outside()
    }

    /// The object at a path from the top of the repository, through any links.
    fn object(&self, path: &RelPath, hops: usize) -> Result<Option<Object>> {
        let mut object = Object::Tree(self.root);
        let mut names = path.segments().enumerate();
        while let Some((depth, name)) = names.next() {
            let Object::Tree(id) = object else {
                return Ok(None);
            };
            object = match self.objects.listing(id)?.get(name) {
                Some(Object::Link(id)) if hops < MAX_LINK_HOPS => {
                    let mut target: Vec<String> =
                        path.segments().take(depth).map(str::to_owned).collect();
                    target.push(printable(&self.objects.blob(id)?.bytes));
                    target.extend(names.map(|(_, name)| name.to_owned()));
                    return self.object(&RelPath::new(&target.join("/")), hops + 1);
                }
                Some(Object::Link(_)) | None => return Ok(None),
                Some(found) => found,
            };
        }
        Ok(Some(object))
    }

    fn find(&self, path: &RelPath) -> Result<Option<Object>> {
        self.object(&self.prefix.join(path.as_str()), 0)
    }
}

impl Files for CommitFiles<'_> {
    fn kind(&self, path: &RelPath) -> Option<FileKind> {
        if self.is_outside(path) {
            return self.repo.disk.kind(path);
        }
        match self.find(path).ok()?? {
            Object::Tree(_) | Object::Missing => Some(FileKind::Dir),
            Object::Blob(_) | Object::Link(_) => Some(FileKind::File),
        }
    }

    fn read(&self, path: &RelPath) -> Result<Option<Content>> {
        if self.is_outside(path) {
            return self.repo.disk.read(path);
        }
        match self.find(path)? {
            Some(Object::Blob(id)) => self.objects.blob(id).map(Some),
            _ => Ok(None),
        }
    }

    fn parse_slot(&self, path: &RelPath) -> Option<ParseSlot> {
        let Object::Blob(id) = self.find(path).ok()?? else {
            return None;
        };
        Some(self.repo.parsed.get_or_default((path.clone(), id)))
    }

    fn link(&self, path: &RelPath) -> Option<RelPath> {
        let Object::Tree(dir) = self.find(&path.parent()).ok()?? else {
            return None;
        };
        let Object::Link(id) = self.objects.listing(dir).ok()?.get(path.name())? else {
            return None;
        };
        Some(
            path.parent()
                .join(&printable(&self.objects.blob(id).ok()?.bytes)),
        )
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<DirEntry>> {
        if self.is_outside(dir) {
            return self.repo.disk.list(dir);
        }
        let Some(Object::Tree(id)) = self.find(dir)? else {
            return Ok(Vec::new());
        };
        let mut entries = Vec::new();
        for (name, object) in self.objects.listing(id)?.iter() {
            let (kind, gap) = match object {
                Object::Tree(_) => (FileKind::Dir, None),
                Object::Blob(_) => (FileKind::File, None),
                Object::Missing => (FileKind::Dir, Some(Gap::Submodule)),
                Object::Link(_) => match self.kind(&dir.join(&name)) {
                    Some(kind) => (kind, None),
                    None => (FileKind::File, Some(Gap::BrokenLink)),
                },
            };
            entries.push(DirEntry {
                name,
                kind,
                linked: matches!(object, Object::Link(_)),
                gap,
            });
        }
        Ok(entries)
    }
}
