//! Copies the modules that versions call into those versions, and points the calls at the copies.
//!
//! The work goes in rounds. Each round scans the versions for open calls, and fixes every call whose module
//! is at hand. The modules that the round lacked are then fetched side by side. A new copy may have open
//! calls of its own, which the next round finds.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rayon::prelude::*;

use super::packages::{self, ModulePackage, Packages};
use super::precedents::Precedents;
use super::scan::{CallBlocks, OpenCall, Scan, not_literal};
use super::store;
use crate::fetch;
use crate::interface::{Callee, modules_in};
use crate::manifest::lock::{Link, LockedTarget, Nested, copy_around};
use crate::model::generated::COPIES_DIR;
use crate::model::settings::NestedModules;
use crate::model::source::Origin;
use crate::model::text::list;
use crate::model::{
    Cause, Diagnostic, Error, Files, RelPath, Result, Severity, Source, Suggestion,
};
use crate::policy::copying;
use crate::vendoring::{Draft, Locking, Options};

const MAX_DEPTH: usize = 32;
const MAX_PACKAGES: usize = 1000;

/// What becomes of one open call.
enum Decision {
    /// Point the call at this subfolder of a copy of this package.
    Copy(Rc<ModulePackage>, RelPath),
    /// Leave the call unchanged, as the settings ask.
    Leave,
    /// Wait until the next round, when the module will have been fetched.
    Wait,
}

/// One version while its calls are being fixed.
struct OpenVersion {
    dir: RelPath,
    precedents: Precedents,
    /// How many calls deep each new copy lies.
    depths: BTreeMap<RelPath, usize>,
    /// Why calls stay open, as of the last round.
    warnings: Vec<Diagnostic>,
    /// The modules that it loads, as of the last round.
    scan: Option<Scan>,
    is_done: bool,
}

pub struct Linker {
    options: Options,
    packages: Packages,
}

impl Linker {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            packages: Packages::default(),
        }
    }

    /// Copies the called modules into each of the folders, and returns the folders that changed. A
    /// call that cannot be rewritten stays as it is, with a warning.
    pub fn link_all(
        mut self,
        draft: &mut Draft<'_>,
        dirs: &[RelPath],
    ) -> Result<BTreeSet<RelPath>> {
        let mut versions = Vec::new();
        let mut before = Vec::new();
        for dir in BTreeSet::from_iter(dirs) {
            let precedents = Precedents::for_version(&draft.lock, dir);
            let is_asked_for = draft.snapshot.project.settings.nested_modules
                != NestedModules::Remote
                || !precedents.is_empty();
            if let Some(locked) = draft
                .lock
                .targets
                .get(dir)
                .filter(|locked| locked.version.is_some() && is_asked_for)
            {
                let (digest, had_calls) = (locked.digest(), !locked.calls.is_empty());
                if !had_calls
                    || (self.options.locking != Locking::Frozen
                        && store::leave_format_2(draft, dir)?)
                {
                    before.push(digest);
                    versions.push(OpenVersion {
                        dir: dir.clone(),
                        precedents,
                        depths: BTreeMap::new(),
                        warnings: Vec::new(),
                        scan: None,
                        is_done: false,
                    });
                }
            }
        }
        while versions.iter().any(|version| !version.is_done) {
            self.round(draft, &mut versions)?;
        }
        let mut changed = BTreeSet::new();
        for (version, before) in versions.into_iter().zip(before) {
            let lock = &draft.snapshot.lock;
            let was_locked =
                lock.targets.contains_key(&version.dir) || lock.pruned.contains_key(&version.dir);
            if let Some(locked) = draft
                .lock
                .targets
                .get_mut(&version.dir)
                .filter(|locked| locked.digest() != before)
            {
                if was_locked && before != locked.files_digest() {
                    locked.nested.earlier.push(before);
                }
                changed.insert(version.dir.clone());
            }
            if !self.options.force {
                store::require_nothing_overwritten(draft, &version.dir, version.depths.keys())?;
            }
            let observer = draft.snapshot.project.observer;
            observer.notice_all(version.path_arguments(draft, was_locked)?);
            observer.notice_all(version.newly_fixed(draft));
            if !was_locked {
                observer.notice_all(version.older_siblings(draft));
            }
            observer.notice_all(version.warnings);
        }
        Ok(changed)
    }

    fn round(&mut self, draft: &mut Draft<'_>, versions: &mut [OpenVersion]) -> Result<()> {
        let mut open: Vec<&mut OpenVersion> = versions
            .iter_mut()
            .filter(|version| !version.is_done)
            .collect();
        let pinned = draft.snapshot.stacks.pinned_folders();
        let scan = |dir: &RelPath| {
            let files = draft.files();
            let mut starts = modules_in(&files, dir)?;
            starts.extend(
                pinned
                    .range::<&RelPath, _>(&dir..)
                    .take_while(|pinned| pinned.as_str().starts_with(dir.as_str()))
                    .filter(|pinned| pinned.is_within(dir))
                    .map(|pinned| (*pinned).clone()),
            );
            Scan::of(&files, dir, starts, &draft.lock.targets[dir].nested)
        };
        let scans: Vec<Result<Scan>> = open
            .iter()
            .map(|version| &version.dir)
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(scan)
            .collect();
        for (version, scan) in open.iter_mut().zip(Error::collect(scans)?) {
            version.is_done = true;
            version.warnings = scan
                .modules
                .iter()
                .flat_map(|module| &module.unreadable)
                .map(|problem| {
                    as_warning(problem.clone().prefixed("cannot tell what this calls: "))
                })
                .collect();
            match scan.cycle() {
                Some(cycle)
                    if draft.snapshot.project.settings.nested_modules == NestedModules::Vendor =>
                {
                    return cycle.fail();
                }
                cycle => version.warnings.extend(cycle.map(as_warning)),
            }
            let mut blocks = CallBlocks::default();
            let mut links = BTreeSet::new();
            for call in &scan.open {
                match self.decide(draft, version, call) {
                    Ok(Decision::Leave) => {}
                    Ok(Decision::Wait) => version.is_done = false,
                    Ok(Decision::Copy(package, subdir)) => {
                        links.extend(version.copy(draft, &mut blocks, call, &package, &subdir)?);
                    }
                    Err(_)
                        if self.options.locking == Locking::Frozen
                            && draft.snapshot.project.settings.nested_modules
                                == NestedModules::Vendor
                            && obstacle(draft, &version.dir, call).is_none()
                            && call.call.folder().is_none() =>
                    {
                        return not_in_lock().at(&version.dir).fail();
                    }
                    Err(why) => version
                        .warnings
                        .extend(why.into_iter().map(|why| left_open(call, why))),
                }
            }
            version.point_at_copies(draft, links)?;
            version.scan = Some(scan);
        }
        if self.packages.count() > MAX_PACKAGES {
            return runaway(&format!("{MAX_PACKAGES} modules")).fail();
        }
        self.packages
            .supply(draft.snapshot.project.fetcher(), &draft.lock);
        Ok(())
    }

    /// Decides what to do with one call. An error explains why the call must stay as it is.
    fn decide(
        &mut self,
        draft: &Draft<'_>,
        version: &OpenVersion,
        open: &OpenCall,
    ) -> Result<Decision> {
        let OpenCall { dir, call, .. } = open;
        let place = copy_around(&dir.seen_from(&version.dir));
        let caller = place
            .as_ref()
            .and_then(|place| draft.lock.targets[&version.dir].nested.copies.get(place));
        let in_package = dir.seen_from(&version.dir.join(place.unwrap_or_default().as_str()));
        let precedent = version.precedents.find(caller, &in_package, call);
        let is_left = match draft.snapshot.project.settings.nested_modules {
            NestedModules::Remote => true,
            NestedModules::Fixed => call.is_exact(),
            NestedModules::Vendor => false,
        };
        // A rollback must not wait for the network.
        if precedent.is_none() && (is_left || self.options.locking == Locking::PreferCache) {
            return Ok(Decision::Leave);
        }
        if let Some(obstacle) = obstacle(draft, &version.dir, open) {
            return obstacle.fail();
        }
        if self.options.locking == Locking::Frozen {
            return not_in_lock().fail();
        }
        if let Some(precedent) = precedent {
            return Ok(Decision::Copy(
                self.packages.locked(draft, &precedent.module)?,
                precedent.subdir.clone(),
            ));
        }
        if call.folder().is_some() {
            let top = match caller.map(|key| &draft.lock.modules[key].copy_of) {
                None => &version.dir,
                Some(Some(original)) => original,
                Some(None) => {
                    return Diagnostic::error(
                        "the path leads out of the module's package, or to no module, and \
                         Terraform would refuse it too",
                    )
                    .hint("take a version without that call, or tell the module's owner")
                    .fail();
                }
            };
            let (package, subdir) = self.packages.called_from(
                draft,
                &version.dir,
                top,
                &top.join(in_package.as_str()),
                &call.source,
            )?;
            return Ok(Decision::Copy(package, subdir));
        }
        let Some(source) = self.packages.source_of(call)? else {
            return Ok(Decision::Wait);
        };
        let Some(package) = self.packages.remote(&source)? else {
            return Ok(Decision::Wait);
        };
        let subdir = packages::module_in(&package, &source.subdir)?;
        Ok(Decision::Copy(package, subdir))
    }
}

impl OpenVersion {
    /// Gives the version a copy of the package unless it has one, and returns the links that point
    /// the call at that copy.
    fn copy(
        &mut self,
        draft: &mut Draft<'_>,
        blocks: &mut CallBlocks,
        open: &OpenCall,
        package: &ModulePackage,
        subdir: &RelPath,
    ) -> Result<Vec<Link>> {
        let nested = &draft.lock.targets[&self.dir].nested;
        let known = nested
            .copies
            .iter()
            .find(|(_, key)| **key == package.key)
            .map(|(place, _)| place.clone());
        let place = known
            .clone()
            .unwrap_or_else(|| free_place(draft, &self.dir, package));
        let Some(links) = blocks.links(
            &draft.files(),
            &self.dir,
            &open.dir,
            &open.call.name,
            &place.join(subdir.as_str()),
        ) else {
            self.warnings.push(left_open(open, not_literal()));
            return Ok(Vec::new());
        };
        if known.is_none() {
            let depth = copy_around(&open.dir.seen_from(&self.dir))
                .and_then(|caller| self.depths.get(&caller))
                .map_or(1, |depth| depth + 1);
            if depth > MAX_DEPTH {
                return runaway(&format!("{MAX_DEPTH} levels")).fail();
            }
            self.depths.insert(place.clone(), depth);
            if let Some(original) = &package.module.copy_of {
                self.precedents
                    .add(&draft.lock, original, Some(&package.key));
            }
            draft
                .lock
                .modules
                .entry(package.key.clone())
                .or_insert_with(|| package.module.clone());
            for (file, content) in package.files.placed(&self.dir.join(place.as_str())) {
                draft.put(&file, Some(content))?;
            }
        }
        if let Some(locked) = draft.lock.targets.get_mut(&self.dir) {
            locked.nested.copies.insert(place, package.key.clone());
        }
        self.is_done = false;
        Ok(links)
    }

    /// Makes the edits of the links, one file at a time, and adds the links to the lock.
    fn point_at_copies(&self, draft: &mut Draft<'_>, links: BTreeSet<Link>) -> Result<()> {
        let new = Nested {
            links,
            ..Nested::default()
        };
        let calls = BTreeSet::from_iter(new.links.iter().map(|link| (&link.file, &link.name)));
        for name in BTreeSet::from_iter(new.links.iter().map(|link| &link.file)) {
            let file = self.dir.join(name.as_str());
            let content = draft.files().read(&file)?;
            let content = content.map(|content| new.linked(name, content));
            if let Some(locked) = draft.lock.targets.get_mut(&self.dir)
                && let Some(content) = &content
                && locked.owns(name)
            {
                let rewritten = &mut locked.nested.rewritten;
                rewritten.insert(name.clone(), content.digest());
            }
            draft.put(&file, content)?;
        }
        if let Some(locked) = draft.lock.targets.get_mut(&self.dir) {
            // One of the user's own files may have called something else under the same name before.
            let links = &mut locked.nested.links;
            links.retain(|old| !calls.contains(&(&old.file, &old.name)));
            links.extend(new.links.iter().cloned());
        }
        Ok(())
    }

    /// Warns when an existing version's calls are replaced by copies for the first time. A range or
    /// a branch may have moved since a stage last applied the version.
    fn newly_fixed(&self, draft: &Draft<'_>) -> Option<Diagnostic> {
        let (old, new) = (
            draft.snapshot.lock.targets.get(&self.dir)?,
            &draft.lock.targets[&self.dir],
        );
        let before = draft.snapshot.lock.copies_of(&self.dir, old);
        let modules = self
            .depths
            .keys()
            .map(|place| (place, &draft.lock.modules[&new.nested.copies[place]]));
        let remote = modules.filter(|(_, module)| {
            module.copy_of.is_none() && before.values().all(|known| known.sources != module.sources)
        });
        let fixed: Vec<String> = remote
            .filter_map(|(place, module)| {
                Some(format!("{} at {}", place.name(), module.revision()?))
            })
            .collect();
        (!fixed.is_empty() && draft.snapshot.stacks.pinned_folders().contains(&self.dir)).then(
            || {
                Diagnostic::note(format!(
                    "{} now runs {}, which may be newer than what its stacks last applied",
                    self.dir,
                    list(fixed)
                ))
                .hint(format!(
                    "see whether a plan differs: `{}`",
                    Suggestion::PlanAllStages(&new.component)
                ))
            },
        )
    }

    /// Mentions each new copy of a component that is vendored from the same repository at an older
    /// release. Upstream tested the version with the sibling of its own release.
    fn older_siblings(&self, draft: &Draft<'_>) -> impl Iterator<Item = Diagnostic> {
        let release_of = |locked: &LockedTarget| {
            let lead = locked.sources.first()?;
            let Origin::Git { remote, .. } = Source::parse(&lead.source).ok()?.origin else {
                return None;
            };
            Some((remote, lead.version.clone()?))
        };
        let own = &draft.lock.targets[&self.dir];
        self.depths.keys().filter_map(move |place| {
            let original = draft.lock.modules[&own.nested.copies[place]]
                .copy_of
                .as_ref()?;
            let sibling = draft.lock.targets.get(original)?;
            let ((remote, version), (their_remote, theirs)) =
                (release_of(own)?, release_of(sibling)?);
            let is_older = draft
                .lock
                .provenance(&own.component)
                .is_older(&theirs, &version);
            (remote == their_remote && is_older).then(|| {
                Diagnostic::note(format!(
                    "{} {version} gets a copy of {} {theirs}, and keeps that copy for good",
                    own.component, sibling.component
                ))
                .hint(format!(
                    "to take the {} of the same release, discard these changes and update both \
                     components in one command",
                    sibling.component
                ))
            })
        })
    }

    /// Mentions the resources that hold a path which this pull changes, or which a move to this new version will.
    fn path_arguments(&self, draft: &Draft<'_>, was_locked: bool) -> Result<Vec<Diagnostic>> {
        let stacks = &draft.snapshot.stacks;
        let mut instances = stacks
            .of(&draft.lock.targets[&self.dir].component)
            .peekable();
        // `adopt` refuses such code for a component that has no versions yet.
        let is_in_use = instances
            .peek()
            .is_some_and(|instance| instance.version.is_some());
        let is_new_module =
            !was_locked && instances.any(|instance| instance.module_address().is_some());
        let Some(scan) = self
            .scan
            .as_ref()
            .filter(|_| is_in_use && (is_new_module || (was_locked && !self.depths.is_empty())))
        else {
            return Ok(Vec::new());
        };
        let changes = |dir: &RelPath| {
            is_new_module
                || copy_around(&dir.seen_from(&self.dir))
                    .is_some_and(|place| self.depths.contains_key(&place))
        };
        Ok(
            copying::path_arguments(&draft.files(), &scan.modules, &changes)?
                .into_iter()
                .map(as_warning)
                .collect(),
        )
    }
}

/// Chooses the folder for a copy. The folder is named after the module alone if that name is free,
/// so the path stays the same from version to version.
fn free_place(draft: &Draft<'_>, dir: &RelPath, package: &ModulePackage) -> RelPath {
    let locked = &draft.lock.targets[dir];
    let plain = RelPath::new(COPIES_DIR).join(&package.name);
    let is_taken = locked
        .nested
        .copies
        .keys()
        .any(|place| place.as_str().eq_ignore_ascii_case(plain.as_str()))
        || locked.files.keys().any(|name| name.is_within(&plain));
    if is_taken {
        RelPath::new(COPIES_DIR).join(package.key.as_str())
    } else {
        plain
    }
}

/// Why a call can never be pointed at a copy, if that shows before anything is fetched.
fn obstacle(draft: &Draft<'_>, version: &RelPath, open: &OpenCall) -> Option<Diagnostic> {
    let stacks = &draft.snapshot.stacks;
    let in_subfolder = stacks
        .of(&draft.lock.targets[version].component)
        .find(|instance| {
            instance.runs_from_copy
                && instance
                    .dir()
                    .is_some_and(|dir| dir != version && dir.is_within(version))
        });
    let (why, hint) = match &open.call.callee {
        _ if open.is_ambiguous => (
            "Terraform and OpenTofu read the call differently",
            "leave the other program's file out with `excluded_paths`",
        ),
        _ if in_subfolder.is_some() => (
            "a stack runs a subfolder of the version from a copy, which would not reach the \
             version's other folders",
            "vendor that subfolder as a component of its own",
        ),
        Callee::Unknown => return Some(not_literal()),
        Callee::Remote(source) if fetch::require_supported(source).is_err() => (
            "vend cannot fetch that kind of source",
            "have it published in git, OCI, a registry or an archive",
        ),
        _ => return None,
    };
    Some(Diagnostic::error(why).hint(hint))
}

fn as_warning(problem: Diagnostic) -> Diagnostic {
    problem
        .with_severity(Severity::Warning)
        .caused_by(Cause::Other)
}

fn left_open(open: &OpenCall, mut why: Diagnostic) -> Diagnostic {
    let place = why
        .location
        .take()
        .filter(|place| *place != open.call.location);
    as_warning(why.prefixed(&format!(
        "module `{}` is not copied into its version: ",
        open.call.name
    )))
    .details(place.map(|place| format!("see {place}")))
    .at(open.call.location.clone())
}

fn runaway(limit: &str) -> Diagnostic {
    Diagnostic::error(format!("the nested modules are past the limit of {limit}"))
        .hint("look for a module that calls ever more versions of itself")
}

fn not_in_lock() -> Diagnostic {
    Diagnostic::error("the lock does not have the nested modules of this version")
        .hint("run `vend pull` without `--frozen`, and commit the result")
}
