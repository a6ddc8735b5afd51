//! Files and folders on this machine.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::select::{Item, MAX_BYTES, SelectedFiles, Tree, select, too_large};
use super::{Fetched, Fetcher, Request, Shape, SourceKind};
use crate::manifest::lock::Revision;
use crate::model::generated::is_left_by_a_run;
use crate::model::source::{LocalPath, Origin};
use crate::model::{Content, Diagnostic, Digest, RelPath, Result, Source};
use crate::sys::fs::AtPath;

pub fn recognise(source: &Source) -> Option<&dyn SourceKind> {
    match &source.origin {
        Origin::Local(path) => Some(path),
        _ => None,
    }
}

impl SourceKind for LocalPath {
    fn fetch(&self, fetcher: &Fetcher<'_>, request: &Request<'_>) -> Result<Fetched> {
        fetch(fetcher, &self.0, request)
    }
}

fn fetch(fetcher: &Fetcher<'_>, written: &str, request: &Request<'_>) -> Result<Fetched> {
    let project = &fetcher.env.root;
    let path = project.join(written);
    let Some(root) = path.canonicalize().if_present("read", &path)? else {
        let hint = "correct the path, which starts at the manifest's folder; a git source on \
                    another host starts with `git::https://`";
        return Diagnostic::error(format!("the local source `{written}` does not exist"))
            .hint(hint)
            .fail();
    };
    if let (Shape::File(name), Some(content)) = (request.shape, read(&root)?) {
        return Ok(fetched(
            fetcher,
            SelectedFiles {
                files: [(name.clone(), content)].into(),
                warnings: Vec::new(),
            },
        ));
    }
    let outputs = request
        .outputs
        .iter()
        .map(|output| output.under(project))
        .filter(|output| output.starts_with(&root) && *output != root)
        .collect();
    let bounds = [
        Some(root.clone()),
        Some(project.clone()),
        crate::sys::git::top(&root),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut tree = LocalTree {
        root,
        bounds,
        outputs,
        takes_state: false,
    };
    // A source that still gives what was locked needs no child process. A lock of format 1 or 2 may list state.
    for takes_state in [false, true]
        .into_iter()
        .filter(|_| request.want.locked().is_some())
    {
        if let Ok(selection) = select(
            &LocalTree {
                takes_state,
                ..tree.clone()
            },
            request,
        ) && Some(&revision_of(&selection)) == request.want.locked()
        {
            return Ok(fetched(fetcher, selection));
        }
    }
    if tree.root.is_dir() {
        let ignored = crate::sys::git::ignored_below(&tree.root, &fetcher.env.variables)?;
        tree.outputs
            .extend(ignored.iter().map(|path| path.under(&tree.root)));
    }
    Ok(fetched(fetcher, select(&tree, request)?))
}

fn read(path: &Path) -> Result<Option<Content>> {
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_BYTES as u64) {
        return too_large(&path.to_string_lossy()).fail();
    }
    crate::sys::fs::read(path)
}

fn fetched(fetcher: &Fetcher<'_>, selection: SelectedFiles) -> Fetched {
    let revision = revision_of(&selection);
    selection.into_fetched(fetcher, revision)
}

/// The revision of a local source, which is the digest of its selected files.
fn revision_of(selection: &SelectedFiles) -> Revision {
    let digests: BTreeMap<_, _> = selection
        .files
        .iter()
        .map(|(path, content)| (path.clone(), content.digest()))
        .collect();
    Revision::Digest(Digest::of_tree(&digests))
}

#[derive(Clone)]
struct LocalTree {
    root: PathBuf,
    /// Symlinks are followed only if they stay within these folders.
    bounds: Vec<PathBuf>,
    /// The paths to leave out, besides state and caches: the targets that are vendored from this
    /// source, and files that git ignores.
    outputs: HashSet<PathBuf>,
    takes_state: bool,
}

impl LocalTree {
    fn leaves_out(&self, path: &Path) -> bool {
        let is_state = |path: &Path| {
            !self.takes_state
                && path
                    .file_name()
                    .is_some_and(|name| is_left_by_a_run(&name.to_string_lossy()))
        };
        self.outputs.contains(path) || is_state(path)
    }
    /// Says whether a path is a file, a folder or a link. A symlink that may be followed counts as
    /// whatever it leads to.
    fn classify(&self, path: &Path, kind: fs::FileType) -> Option<Item> {
        if !kind.is_symlink() {
            return kind
                .is_dir()
                .then_some(Item::Dir)
                .or(kind.is_file().then_some(Item::File));
        }
        let loops = |real: &PathBuf| {
            path.ancestors()
                .skip(1)
                .any(|dir| dir.canonicalize().is_ok_and(|dir| dir.starts_with(real)))
        };
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| self.bounds.iter().any(|bound| real.starts_with(bound)) && !loops(real));
        let real = real.filter(|real| real.components().all(|name| name.as_os_str() != ".git"));
        real.and_then(|real| self.classify(&real, real.metadata().ok()?.file_type()))
            .or(Some(Item::Link))
    }
}

impl Tree for LocalTree {
    fn item(&self, path: &RelPath) -> Result<Option<Item>> {
        let path = path.under(&self.root);
        Ok(fs::symlink_metadata(&path)
            .if_present("read", &path)?
            .and_then(|metadata| self.classify(&path, metadata.file_type())))
    }

    fn list(&self, dir: &RelPath) -> Result<Vec<(String, Item)>> {
        let dir = dir.under(&self.root);
        let mut items = Vec::new();
        for entry in fs::read_dir(&dir).at("list", &dir)? {
            let entry = entry.at("list", &dir)?;
            let kind = entry.file_type().at("read", &entry.path())?;
            // A link would bring the content of what it leads to.
            let real = kind
                .is_symlink()
                .then(|| entry.path().canonicalize().ok())
                .flatten();
            let leads_to_what_is_left_out = real.is_some_and(|real| {
                real.ancestors()
                    .take_while(|place| !self.root.starts_with(place))
                    .any(|place| self.leaves_out(place))
            });
            if !self.leaves_out(&entry.path())
                && !leads_to_what_is_left_out
                && let Some(item) = self.classify(&entry.path(), kind)
            {
                items.push((entry.file_name().to_string_lossy().into_owned(), item));
            }
        }
        Ok(items)
    }

    /// Reads a file. A symlink that may not be followed reads as a link to nowhere.
    fn read(&self, path: &RelPath) -> Result<Content> {
        if self.item(path)? == Some(Item::Link) {
            return Ok(Content::plain(""));
        }
        let path = path.under(&self.root);
        read(&path)?.ok_or_else(|| {
            Diagnostic::error(format!("cannot read {}", path.display()))
                .hint("give the file a UTF-8 name, or exclude it")
                .into()
        })
    }
}
