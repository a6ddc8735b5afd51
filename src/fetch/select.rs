//! Selects the files to take from a source. Every kind of source goes through this module, which
//! applies the subfolder, the filters and the limits, follows links, and refuses unsafe names.

use std::collections::BTreeMap;

use super::{Request, Shape, Want};
use crate::manifest::filter::{Matcher, Take};
use crate::manifest::lock::Revision;
use crate::model::files::paths_below;
use crate::model::text::{did_you_mean, list, printable};
use crate::model::{Cause, Content, Diagnostic, RelPath, Result};
use crate::syntax::glob::{Glob, is_pattern};

pub const MAX_FILES: usize = 100_000;
pub const MAX_BYTES: usize = 512 << 20;
pub const MAX_DEPTH: usize = 100;
const MAX_LINK_HOPS: usize = 40;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// What stands at a path of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    File,
    Dir,
    Link,
}

/// Read access to a source's files. The paths that callers pass contain no symlinks.
pub trait Tree {
    fn item(&self, path: &RelPath) -> Result<Option<Item>>;

    fn list(&self, dir: &RelPath) -> Result<Vec<(String, Item)>>;

    /// A file's content, or the path that a link holds.
    fn read(&self, path: &RelPath) -> Result<Content>;

    /// An id of a file's content, which is equal for two files only if their content is equal.
    fn outline(&self, path: &RelPath) -> Result<Content> {
        self.read(path)
    }
}

/// The selected files, by their path in the target, with any warnings about the selection.
#[derive(Default)]
pub struct SelectedFiles {
    pub files: BTreeMap<RelPath, Content>,
    pub warnings: Vec<Diagnostic>,
}

pub fn too_large(what: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{what} is past the limit of {MAX_FILES} files, {} MiB or {MAX_DEPTH} folder levels",
        MAX_BYTES >> 20
    ))
    .hint("vendor a smaller source, or a subfolder of it")
}

pub fn select(tree: &dyn Tree, request: &Request<'_>) -> Result<SelectedFiles> {
    let mut walk = Walk {
        tree,
        request,
        matcher: request.filter.compile()?,
        selection: SelectedFiles::default(),
        entries: 0,
        bytes: 0,
        trail: Vec::new(),
        seen: Vec::new(),
    };
    let source = request.source;
    match request.shape {
        Shape::Presence => return walk.subdir().map(|_| walk.selection),
        Shape::Manifests => {
            for path in walk.manifests()? {
                walk.take(&path, &path)?;
            }
        }
        Shape::File(name) => {
            let file = walk.only_file()?;
            walk.take(&file, name)?;
        }
        Shape::Folder | Shape::Outline => match walk.subdir()? {
            (dir, Item::Dir) => walk.folder(&dir, &RelPath::root(), walk.matcher.at_root())?,
            (file, _) => {
                let hint = format!(
                    "name its folder after `//`, and select it with `included_paths: [\"{}\"]`",
                    file.name()
                );
                return Diagnostic::error(format!(
                    "`{}` in {source} is a file, not a folder",
                    source.subdir
                ))
                .hint(hint)
                .fail();
            }
        },
    }
    if request.shape == Shape::Outline {
        walk.selection.warnings.clear();
    }
    // What is locked has been through this before.
    if request.shape == Shape::Folder && request.want == Want::Latest {
        walk.warn_of_idle_exclusions();
    }
    if walk.selection.files.is_empty() {
        let hint = if request.filter.is_empty() {
            "check the source's address"
        } else {
            "correct `included_paths` and `excluded_paths`: they are relative to the part after \
             `//`"
        };
        return Diagnostic::error(format!(
            "nothing to vendor: no file of {source} is selected"
        ))
        .details(
            walk.selection
                .warnings
                .into_iter()
                .map(|warning| warning.message),
        )
        .hint(hint)
        .fail();
    }
    Ok(walk.selection)
}

/// One pass over a source, counting towards the limits.
struct Walk<'a> {
    tree: &'a dyn Tree,
    request: &'a Request<'a>,
    matcher: Matcher,
    selection: SelectedFiles,
    entries: usize,
    bytes: usize,
    /// The folders being walked, to notice a link back into one.
    trail: Vec<RelPath>,
    /// Every file and folder that the filter was asked about, if it has exclusions.
    seen: Vec<RelPath>,
}

impl Walk<'_> {
    fn warn_of_idle_exclusions(&mut self) {
        let source = self.request.source;
        let arrived = |dir: &RelPath| {
            paths_below(&self.selection.files, dir)
                .next()
                .map(|(rest, _)| dir.join(rest))
        };
        let mut unmatched = Vec::new();
        for (index, written) in self.request.filter.exclude.iter().enumerate() {
            let mut matched = self
                .seen
                .iter()
                .filter(|path| self.matcher.excludes(index, path.as_str()))
                .peekable();
            if matched.peek().is_none() {
                unmatched.push(format!("`{written}`"));
            } else if let Some(file) = matched.find_map(arrived) {
                self.selection.warnings.push(
                    Diagnostic::warning(format!(
                        "the exclusion `{written}` does not exclude {file} of {source}, because \
                         an included path also matches that file"
                    ))
                    .hint(format!(
                        "write `{}/**` to exclude the files too",
                        written.trim_end_matches('/')
                    )),
                );
            }
        }
        if !unmatched.is_empty() {
            self.selection.warnings.push(
                Diagnostic::warning(format!(
                    "these exclusions match nothing in {source}: {}",
                    list(unmatched)
                ))
                .hint(
                    "correct or remove them; a pattern starts at the part after `//`, and `**/` \
                     matches at any depth",
                ),
            );
        }
    }
    /// Where `path` leads from the real folder `dir`, unless it leaves the source or leads nowhere.
    fn follow(
        &self,
        dir: &RelPath,
        path: &str,
        hops: &mut usize,
    ) -> Result<Option<(RelPath, Item)>> {
        let mut here = (dir.clone(), Item::Dir);
        if path.starts_with('/') {
            return Ok(None);
        }
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let next = here.0.join(name);
            if next.is_outside() || here.1 != Item::Dir || name.eq_ignore_ascii_case(".git") {
                return Ok(None);
            }
            let found = match self.tree.item(&next)? {
                Some(Item::Link) if *hops < MAX_LINK_HOPS => {
                    *hops += 1;
                    let target = self.tree.read(&next)?.bytes;
                    if target.is_empty() {
                        None
                    } else {
                        self.follow(&here.0, &printable(&target), hops)?
                    }
                }
                Some(Item::Link) | None => None,
                Some(item) => Some((next, item)),
            };
            let Some(found) = found else { return Ok(None) };
            here = found;
        }
        Ok(Some(here))
    }

    /// The paths that match a glob, each with its symlinks resolved.
    fn matches(&self, pattern: &RelPath) -> Result<Vec<(RelPath, Item)>> {
        let mut found = vec![(RelPath::root(), Item::Dir)];
        for segment in pattern.segments() {
            let mut next = Vec::new();
            for (dir, _) in found.iter().filter(|(_, item)| *item == Item::Dir) {
                let mut names = vec![segment.to_owned()];
                if is_pattern(segment) && self.tree.item(&dir.join(segment))?.is_none() {
                    let glob = Glob::new(segment)?;
                    names = self
                        .tree
                        .list(dir)?
                        .into_iter()
                        .map(|(name, _)| name)
                        .filter(|name| glob.matches(name))
                        .collect();
                }
                for name in names {
                    next.extend(self.follow(dir, &name, &mut 0)?);
                }
            }
            found = next;
        }
        Ok(found)
    }

    fn subdir(&self) -> Result<(RelPath, Item)> {
        let source = self.request.source;
        let mut found = self.matches(&source.subdir)?;
        if found.len() > 1 {
            let message = format!(
                "`{}` matches several paths in {source}: {}",
                source.subdir,
                list(found.iter().map(|(path, _)| path))
            );
            return Diagnostic::error(message)
                .hint("name one of them after `//`")
                .fail();
        }
        found.pop().ok_or_else(|| self.missing().into())
    }

    fn missing(&self) -> Diagnostic {
        let source = self.request.source;
        let beside = self
            .matches(&source.subdir.parent().join("*"))
            .unwrap_or_default();
        Diagnostic::error(format!("there is no `{}` in {source}", source.subdir))
            .hints(did_you_mean(
                source.subdir.as_str(),
                beside.iter().map(|(path, _)| path.as_str()),
            ))
            .hint("check the path after `//`, and that this version has it")
            .caused_by(Cause::NotFound)
    }

    fn only_file(&self) -> Result<RelPath> {
        let (path, item) = self.subdir()?;
        let inside = if item == Item::Dir {
            self.tree.list(&path)?
        } else {
            return Ok(path);
        };
        match inside.as_slice() {
            [(name, Item::File)] => Ok(path.join(name)),
            _ => Diagnostic::error(format!("{} is not one file", self.request.source))
                .hint("name the file after `//`")
                .fail(),
        }
    }

    fn manifests(&self) -> Result<Vec<RelPath>> {
        let subdir = &self.request.source.subdir;
        if let Some(file) = subdir.is_root().then(|| self.only_file().ok()).flatten() {
            return Ok(vec![file]);
        }
        for extension in ["", ".yaml", ".yml", ".yaml.tmpl", ".yml.tmpl", "/*"] {
            let found = self
                .matches(&RelPath::new(&format!("{subdir}{extension}")))?
                .into_iter();
            let found: Vec<_> = found
                .filter(|(path, item)| {
                    *item == Item::File
                        && (path.name().contains(".yaml") || path.name().contains(".yml"))
                })
                .map(|(path, _)| path)
                .collect();
            if !found.is_empty() {
                return Ok(found);
            }
        }
        self.missing().fail()
    }

    /// Selects the files of one folder. `dir` is the folder's path with symlinks resolved, and
    /// `shown` is its path in the target.
    fn folder(&mut self, dir: &RelPath, shown: &RelPath, within: Take) -> Result<()> {
        self.trail.push(dir.clone());
        for (name, item) in self.tree.list(dir)? {
            if name.eq_ignore_ascii_case(".git") {
                continue;
            }
            if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\0']) {
                return Diagnostic::error(format!(
                    "{} holds the unsafe name {name:?}",
                    self.request.source
                ))
                .hint("tell the source's owner")
                .fail();
            }
            self.entries += 1;
            if self.entries > MAX_FILES * 10 || self.trail.len() > MAX_DEPTH {
                return too_large(&self.request.source.to_string()).fail();
            }
            let shown = shown.join(&name);
            if !self.request.filter.exclude.is_empty() {
                self.seen.push(shown.clone());
            }
            let found = if item == Item::Link {
                self.follow(dir, &name, &mut 0)?
            } else {
                Some((dir.join(&name), item))
            };
            match found.filter(|(path, _)| !self.trail.iter().any(|walked| walked.is_within(path)))
            {
                Some((path, Item::Dir)) => {
                    if let Some(take) = self.matcher.enter(shown.as_str(), within) {
                        self.folder(&path, &shown, take)?;
                    }
                }
                _ if !self.matcher.takes_file(shown.as_str(), within) => {}
                Some((path, _)) => self.take(&path, &shown)?,
                None => {
                    let message = format!(
                        "skipped the symlink `{shown}` in {}: it leaves the source, loops or \
                         leads nowhere",
                        self.request.source
                    );
                    self.selection.warnings.push(
                        Diagnostic::warning(message)
                            .hint("add it to `excluded_paths` to silence this"),
                    );
                }
            }
        }
        self.trail.pop();
        Ok(())
    }

    fn take(&mut self, path: &RelPath, shown: &RelPath) -> Result<()> {
        let content = if self.request.shape == Shape::Outline {
            self.tree.outline(path)?
        } else {
            self.tree.read(path)?
        };
        self.bytes += content.bytes.len();
        if self.bytes > MAX_BYTES || self.selection.files.len() >= MAX_FILES {
            return too_large(&self.request.source.to_string()).fail();
        }
        if content.bytes.starts_with(LFS_POINTER) && content.bytes.len() < 1024 {
            let message = format!(
                "`{shown}` in {} is a Git LFS pointer, not the file itself",
                self.request.source
            );
            return Diagnostic::error(message)
                .hint("add it to `excluded_paths`, or vendor from a release archive that holds it")
                .fail();
        }
        self.selection.files.insert(shown.clone(), content);
        Ok(())
    }
}

impl SelectedFiles {
    pub fn into_fetched(self, fetcher: &super::Fetcher<'_>, revision: Revision) -> super::Fetched {
        for warning in self.warnings {
            fetcher.observer.notice(warning);
        }
        super::Fetched {
            files: self.files,
            revision,
            moved_to: None,
            published: None,
        }
    }
}
