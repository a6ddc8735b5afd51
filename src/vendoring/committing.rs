//! Makes sure that git commits a vendored folder as it is locked, so that every clone has the same bytes.
//!
//! The project's or upstream's `.gitignore` may cover a locked file, and a `.gitattributes` may convert its
//! line ends. The deepest rule wins in git, so vend adds a line for each such file to the deepest of those
//! rule files inside the vendored folder. A folder that needs no such line gets none.

use std::collections::{BTreeMap, BTreeSet};

use super::Draft;
use crate::git::{Conversions, Repo, RulePreview};
use crate::manifest::git_rules;
use crate::manifest::git_rules::{ATTRIBUTES_FILE, IGNORE_FILE, is_git_rules};
use crate::manifest::lock::LockedTarget;
use crate::model::files::{FileKind, IgnoreRules, MemoryFiles};
use crate::model::generated::{is_generated, is_left_by_a_run};
use crate::model::{Files, RelPath, Result, Source, Version};
use crate::project::Snapshot;
use crate::sys::process::is_installed;

/// One folder whose files git must keep.
struct Kept<'a> {
    dir: RelPath,
    files: BTreeSet<RelPath>,
    /// The folder's lock entry, or `None` for a folder of patch files.
    locked: Option<&'a LockedTarget>,
    /// Names that git ignores in the component's other folders, and that must be ignored here too.
    ignored_elsewhere: BTreeMap<RelPath, FileKind>,
}

/// Adds the rules that the vendored folders `dirs` and their patch files need.
pub(super) fn keep_locked_files(draft: &mut Draft<'_>, dirs: &BTreeSet<RelPath>) -> Result<()> {
    let project = draft.snapshot.project;
    // Where git is not installed, nothing is committed either.
    let Some(repo) = project
        .repo()
        .filter(|_| !dirs.is_empty() && is_installed(&project.env.variables, "git"))
    else {
        return Ok(());
    };
    let mut folders = Vec::new();
    let mut patches: BTreeMap<RelPath, BTreeSet<RelPath>> = BTreeMap::new();
    let targets: Vec<_> = dirs
        .iter()
        .filter_map(|dir| Some((dir, draft.lock.targets.get(dir)?.clone())))
        .collect();
    for (dir, locked) in targets.iter().map(|(dir, locked)| (*dir, locked)) {
        let files = draft
            .lock
            .tree(dir, locked)
            .into_keys()
            .filter(|file| file.is_within(dir))
            .collect();
        folders.push(Kept {
            dir: dir.clone(),
            files,
            locked: Some(locked),
            ignored_elsewhere: ignored_elsewhere(draft, dir, locked)?,
        });
        for file in draft.lock.patch_files(locked).into_keys() {
            patches.entry(file.parent()).or_default().insert(file);
        }
    }
    let patches = patches.into_iter().map(|(dir, files)| Kept {
        dir,
        files,
        locked: None,
        ignored_elsewhere: BTreeMap::new(),
    });

    folders.extend(patches);
    let all: BTreeSet<RelPath> = folders
        .iter()
        .flat_map(|folder| folder.files.clone())
        .collect();
    let rules = rule_files(draft, repo, &all)?;
    let preview = RulePreview::new(repo, &rules)?;
    let (ignored, converted) = rayon::join(
        || preview.ignored(&all, &BTreeSet::new()),
        || converted(draft, &preview, &rules, &all),
    );
    let (ignored, converted) = (ignored?, converted?);
    for folder in &mut folders {
        let locked = folder.locked;
        if locked.is_some_and(|locked| {
            locked.is_ignored_whole(&folder.dir, &|file| ignored.contains(file))
        }) {
            continue;
        }
        if let Some(locked) = locked.filter(|_| !folder.files.is_disjoint(&ignored)) {
            let private = private_files(draft, &folder.dir, locked, &ignored)?;
            folder.files.retain(|file| !private.contains(file));
        }
        // A patch file records its own line ends.
        let as_they_are = folder
            .files
            .intersection(&converted)
            .filter(|_| locked.is_some());
        let attributes = folder.add_lines(
            draft,
            ATTRIBUTES_FILE,
            as_they_are.map(|file| (file, "{} -text -ident !working-tree-encoding")),
        )?;
        if !attributes.is_empty()
            || !folder.files.is_disjoint(&ignored)
            || !folder.ignored_elsewhere.is_empty()
        {
            folder.files.extend(attributes);
            folder.stop_ignoring(draft, &preview)?;
        }
    }
    Ok(())
}

impl Kept<'_> {
    /// Adds `.gitignore` lines that make git track the locked files. If a whole folder is ignored,
    /// the folder is un-ignored and its contents are ignored instead, so that files which are not
    /// locked stay ignored.
    fn stop_ignoring(&self, draft: &mut Draft<'_>, preview: &RulePreview<'_>) -> Result<()> {
        let own_rules = self.dir.join(IGNORE_FILE);
        let mut files = self.files.clone();
        let mut dirs: BTreeSet<RelPath> = files
            .iter()
            .flat_map(RelPath::ancestors)
            .filter(|dir| dir.is_within(&self.dir) && *dir != self.dir)
            .collect();
        files.insert(own_rules.clone());
        for (path, kind) in &self.ignored_elsewhere {
            if *kind == FileKind::Dir {
                &mut dirs
            } else {
                &mut files
            }
            .insert(path.clone());
        }
        let ignored = preview.ignored(&files, &dirs)?;
        let mut lines = Vec::new();
        for path in ignored
            .iter()
            .filter(|path| !self.ignored_elsewhere.contains_key(path))
        {
            if dirs.contains(path) {
                lines.extend([(path, "!{}/"), (path, "{}/*")]);
            } else {
                lines.push((path, "!{}"));
            }
        }
        lines.extend(
            self.ignored_elsewhere
                .keys()
                .filter(|path| !ignored.contains(path))
                .map(|path| (path, "{}")),
        );
        if self.files.contains(&own_rules) || lines.iter().any(|(path, _)| **path != own_rules) {
            self.add_lines(draft, IGNORE_FILE, lines.into_iter())?;
        }
        Ok(())
    }

    /// Appends rules to the files called `name`. Each rule concerns one path, whose pattern
    /// replaces `{}`. Returns the rule files that changed.
    fn add_lines<'p>(
        &self,
        draft: &mut Draft<'_>,
        name: &str,
        lines: impl Iterator<Item = (&'p RelPath, &'p str)>,
    ) -> Result<Vec<RelPath>> {
        let mut by_file: BTreeMap<RelPath, Vec<String>> = BTreeMap::new();
        for (path, line) in lines {
            let has_rules =
                |dir: &RelPath| dir.is_within(&self.dir) && draft.files().is_file(&dir.join(name));
            let deepest = path
                .ancestors()
                .rfind(has_rules)
                .unwrap_or_else(|| self.dir.clone());
            by_file
                .entry(deepest.join(name))
                .or_default()
                .push(line.replace("{}", &git_rules::pattern(&path.seen_from(&deepest))));
        }
        for (file, lines) in &by_file {
            let content = git_rules::with_added(draft.files().read(file)?.as_ref(), lines);
            draft.put(file, Some(content))?;
        }
        Ok(by_file.into_keys().collect())
    }
}

/// The rule files that bear on some files, from the top of the repository down, as the draft has them.
fn rule_files(draft: &Draft<'_>, repo: &Repo, files: &BTreeSet<RelPath>) -> Result<MemoryFiles> {
    let prefix = repo.prefix();
    let parents: BTreeSet<RelPath> = files.iter().map(RelPath::parent).collect();
    let dirs: BTreeSet<RelPath> = parents
        .iter()
        .flat_map(|dir| {
            prefix
                .join(dir.as_str())
                .with_ancestors()
                .collect::<Vec<_>>()
        })
        .chain([RelPath::root()])
        .collect();
    let written = draft.changes.iter().filter(|(file, _)| is_git_rules(file));
    let mut rules: MemoryFiles = written
        .filter_map(|(file, change)| Some((file.clone(), change.after.clone()?)))
        .collect();
    // Most of these folders are new, and so need no look at the disk.
    let mut on_disk = BTreeSet::new();
    for dir in dirs {
        let place = dir.seen_from(prefix);
        if (dir.is_root() || on_disk.contains(&dir.parent())) && draft.snapshot.files.is_dir(&place)
        {
            for file in [IGNORE_FILE, ATTRIBUTES_FILE].map(|name| place.join(name)) {
                rules
                    .0
                    .extend(draft.files().read(&file)?.map(|content| (file, content)));
            }
            on_disk.insert(dir);
        }
    }
    Ok(rules)
}

/// Finds the files whose bytes git would change on commit or checkout, such as by converting line
/// endings.
fn converted(
    draft: &Draft<'_>,
    preview: &RulePreview<'_>,
    rules: &MemoryFiles,
    all: &BTreeSet<RelPath>,
) -> Result<BTreeSet<RelPath>> {
    let holds = |file: &RelPath, bytes: &[u8]| {
        draft
            .files()
            .read(file)
            .ok()
            .flatten()
            .is_some_and(|content| memchr::memmem::find(&content.bytes, bytes).is_some())
    };
    // With no attributes, only `core.autocrlf` is left, and that changes only a file with CRLF.
    let has_attributes = rules.0.keys().any(|file| file.name() == ATTRIBUTES_FILE);
    let candidates: BTreeSet<RelPath> = all
        .iter()
        .filter(|file| has_attributes || holds(file, b"\r\n"))
        .cloned()
        .collect();
    if candidates.is_empty() {
        return Ok(candidates);
    }
    let mut found = preview.conversions(&candidates)?;
    let changes_line_ends = |file: &RelPath, how: &Conversions| {
        ((how.to_lf && holds(file, b"\r\n")) || (how.to_crlf && holds(file, b"\n")))
            && !(how.spares_binary && holds(file, b"\0"))
    };
    found.retain(|file, how| {
        changes_line_ends(file, how) || (how.ident && holds(file, b"$Id")) || how.encoding
    });
    Ok(found.into_keys().collect())
}

/// The `ignored` files of a folder that may have come from someone's disk and not from a commit. They may
/// hold secrets, so git is left to ignore them.
fn private_files(
    draft: &Draft<'_>,
    dir: &RelPath,
    locked: &LockedTarget,
    ignored: &BTreeSet<RelPath>,
) -> Result<BTreeSet<RelPath>> {
    let project = draft.snapshot.project;
    let mut private: BTreeSet<RelPath> = locked
        .edited
        .iter()
        .map(|name| dir.join(name.as_str()))
        .collect();
    for source in locked
        .sources
        .iter()
        .filter(|source| Source::parse(&source.source).is_ok_and(|source| source.is_local()))
    {
        let origin = RelPath::between(&project.env.root, &project.env.root.join(&source.source));
        let is_in_repository = !project.env.prefix().join(origin.as_str()).is_outside();
        let names = locked
            .files
            .keys()
            .filter(|name| ignored.contains(&dir.join(name.as_str())));
        let originals: Vec<_> = names
            .map(|name| {
                (
                    name,
                    if draft.files().is_file(&origin) {
                        origin.clone()
                    } else {
                        origin.join(name.as_str())
                    },
                )
            })
            .collect();
        let ignored_there = project.ignored(&Vec::from_iter(
            originals.iter().map(|(_, original)| original.clone()),
        ))?;
        let is_private = |(name, original): &&(&RelPath, RelPath)| {
            !is_in_repository
                || ignored_there.contains(original)
                || name.segments().any(is_left_by_a_run)
        };
        private.extend(
            originals
                .iter()
                .filter(is_private)
                .map(|(name, _)| dir.join(name.as_str())),
        );
    }
    Ok(private)
}

/// A rule such as `modules/app/*.tfvars` does not reach `modules/app-1.0.0`. So a new version folder ignores
/// whatever git ignores at the top of the component's other folders.
fn ignored_elsewhere(
    draft: &Draft<'_>,
    dir: &RelPath,
    locked: &LockedTarget,
) -> Result<BTreeMap<RelPath, FileKind>> {
    let snapshot = draft.snapshot;
    let Some((family, _)) = locked
        .member(dir)
        .filter(|_| !snapshot.lock.targets.contains_key(dir))
    else {
        return Ok(BTreeMap::new());
    };
    let mut entries = BTreeMap::new();
    for other in snapshot
        .lock
        .versions_of(&locked.component)
        .into_iter()
        .map(|(other, _)| other.clone())
        .chain([family.stem()])
    {
        for entry in snapshot.files.list(&other)? {
            let (there, here) = (other.join(&entry.name), dir.join(&entry.name));
            let is_free = is_generated(&entry.name) || draft.files().kind(&here).is_none();
            if is_free
                && snapshot.lock.owner(&there).is_none()
                && draft.lock.owner(&here).is_none()
                && !is_git_rules(&there)
                && !snapshot.lock.targets.contains_key(&there)
            {
                entries.insert(there, (here, entry.kind));
            }
        }
    }
    let ignored = snapshot
        .project
        .ignored(&Vec::from_iter(entries.keys().cloned()))?;
    Ok(ignored
        .iter()
        .filter_map(|there| entries.remove(there))
        .collect())
}

/// Has forges fold version folders away in a pull request, where they would bury the real change.
///
/// The project's `.gitattributes` gets one line for each component, when a version is added. The lines are added for
/// all components at once, so two branches that each add a version add the same lines.
pub(super) fn mark_as_generated(draft: &mut Draft<'_>) -> Result<()> {
    let Snapshot {
        project,
        files,
        lock,
        ..
    } = draft.snapshot;
    if project.repo().is_none()
        || draft
            .lock
            .targets
            .iter()
            .all(|(dir, locked)| lock.targets.contains_key(dir) || locked.member(dir).is_none())
    {
        return Ok(());
    }
    let file = RelPath::new(ATTRIBUTES_FILE);
    let text = draft.files().text(&file)?.unwrap_or_default();
    let mut patterns = BTreeSet::new();
    for (family, version) in draft
        .lock
        .targets
        .iter()
        .filter(|(dir, _)| !dir.is_outside())
        .filter_map(|(dir, locked)| locked.member(dir))
    {
        // `web-*` would also hide the module `web-app`.
        let lead = version
            .as_str()
            .split(|c: char| c.is_ascii_digit())
            .next()
            .unwrap_or_default();
        let is_numbered = version.as_str()[lead.len()..].contains('.');
        let sample = if is_numbered {
            Version::new(&format!("{lead}NUMBER"))
        } else {
            version.clone()
        };
        patterns.insert(
            git_rules::pattern(&family.folder(&sample)).replace("NUMBER", "[0-9]*.*") + "/**",
        );
    }
    for pattern in patterns.iter().filter(|pattern| !text.contains(*pattern)) {
        draft.changes.append_line(
            *files,
            &file,
            &format!("{pattern} linguist-generated=true gitlab-generated"),
        )?;
    }
    Ok(())
}

/// Takes the rule files that hold only vend's lines out of a folder that is no longer vendored.
pub fn remove_added_rules(draft: &mut Draft<'_>, dir: &RelPath) -> Result<()> {
    let files = draft.snapshot.files;
    for file in files.walk(dir, &|below| {
        !is_generated(below.name()) && !draft.lock.targets.contains_key(below)
    })? {
        if is_git_rules(&file) && draft.lock.read_published(files, &file)?.is_none() {
            draft.put(&file, None)?;
        }
    }
    Ok(())
}

/// Keeps each `.gitignore` that the draft would delete while it still hides something. Otherwise the next
/// `git add --all` would commit those files.
pub fn keep_ignore_files(draft: &mut Draft<'_>) -> Result<()> {
    let deleted = draft
        .changes
        .iter()
        .filter(|(file, change)| file.name() == IGNORE_FILE && change.after.is_none());
    let deleted: Vec<_> = deleted
        .map(|(file, change)| (file.clone(), change.before.clone()))
        .collect();
    for (file, content) in deleted {
        let mut left = Vec::new();
        let mut pending = vec![file.parent()];
        while let Some(dir) = pending.pop() {
            for entry in draft.files().list(&dir)? {
                let path = dir.join(&entry.name);
                if entry.kind == FileKind::Dir && !entry.linked && !is_generated(&entry.name) {
                    pending.push(path);
                } else if draft.snapshot.files.kind(&path).is_some() {
                    left.push(path);
                }
            }
        }
        let rules = draft.snapshot.project.ignored_by(&left)?;
        if rules
            .values()
            .any(|rule| rule.place.contains(file.as_str()))
        {
            draft.put(&file, content)?;
        }
    }
    Ok(())
}
