//! Makes the modules that a version calls a part of it.
//!
//! `link` follows each call to a package that `packages` gets, and says which copy it is to run.
//! `store` then makes the copies and the override files match the lock.

mod link;
mod packages;
pub mod store;

use std::collections::BTreeSet;

use self::link::Linker;
use self::packages::Packages;
use super::{Draft, Locking, Options};
use crate::fetch::{Fetcher, Request, Want};
use crate::interface::{
    Callee, Module, ModuleCall, Program, Surface, is_override, is_terraform_file,
};
use crate::manifest::lock::{Lock, LockedCall};
use crate::model::files::MemoryFiles;
use crate::model::generated::{LATE_REDIRECTION, REDIRECTION, is_generated};
use crate::model::settings::NestedModules;
use crate::model::{Diagnostic, Files, RelPath, Result, Severity};

/// Makes sure of the trees of some vendored folders, and gives the folders for which that changed
/// a file.
pub fn vendor(
    draft: &mut Draft<'_>,
    dirs: &[RelPath],
    options: Options,
) -> Result<BTreeSet<RelPath>> {
    // What is locked comes first, since a new tree may take a copy of it.
    let mut touched = store::remove_strays(draft, dirs, options.force)?;
    touched.extend(store::install(
        draft,
        dirs,
        &store::Fresh::new(),
        options.force,
    )?);
    // A rollback or a comparison must not wait for the network.
    if options.locking != Locking::PreferCache {
        let open: Vec<&RelPath> = dirs.iter().filter(|dir| lacks_tree(draft, dir)).collect();
        let linked = Linker::new(draft, options.locking).link_all(&open)?;
        let dirs: Vec<RelPath> = linked.calls.keys().cloned().collect();
        for (dir, calls) in linked.calls {
            draft
                .lock
                .targets
                .entry(dir)
                .and_modify(|locked| locked.calls = calls);
        }
        for (dir, module) in linked.modules {
            draft.lock.modules.entry(dir).or_insert(module);
        }
        touched.extend(store::install(draft, &dirs, &linked.fresh, options.force)?);
    }
    store::remove_unused(draft, options.force)?;
    if !touched.is_empty() {
        for (_, problem) in draft.lock.ignored_parts(draft.snapshot.project)? {
            draft.notice(problem.with_severity(Severity::Warning));
        }
    }
    Ok(touched)
}

/// Whether a folder is a version whose calls are yet to be followed.
fn lacks_tree(draft: &Draft<'_>, dir: &RelPath) -> bool {
    let Some(locked) = draft.lock.targets.get(dir) else {
        return false;
    };
    let is_asked_for = draft.snapshot.project.settings.nested_modules == NestedModules::Vendor
        || !inherited_calls(draft, dir).is_empty();
    is_asked_for && locked.version.is_some() && locked.calls.is_empty()
}

/// A patched version runs the same nested modules as the patched versions before it and its plain version, pruned or not,
/// unless a patch changes the call.
fn inherited_calls(draft: &Draft<'_>, dir: &RelPath) -> Vec<LockedCall> {
    let lock = &draft.lock;
    let Some((locked, (family, version))) = lock
        .targets
        .get(dir)
        .and_then(|locked| Some((locked, locked.member(dir)?)))
    else {
        return Vec::new();
    };
    let provenance = lock.provenance(&locked.component);
    let plain = provenance.plain(&version);
    let mut calls = Vec::new();
    for other in provenance
        .patched_versions_of(plain)
        .into_iter()
        .rev()
        .chain([plain])
    {
        let dir = family.folder(other);
        calls.extend(
            lock.targets
                .get(&dir)
                .into_iter()
                .flat_map(|locked| locked.calls.clone()),
        );
        calls.extend(
            lock.pruned
                .get(&dir)
                .into_iter()
                .flat_map(|pruned| pruned.calls.clone()),
        );
    }
    calls
}

/// Says why a version's calls stay as they are, if a tool runs it from a copy.
fn unreachable_from_copy(draft: &Draft<'_>, dir: &RelPath) -> Option<Diagnostic> {
    let component = &draft.lock.targets.get(dir)?.component;
    let instance = draft
        .snapshot
        .stacks
        .of(component)
        .find(|instance| instance.runs_from_copy)?;
    Some(
        Diagnostic::warning(format!(
            "the nested modules of {component} are not vendored"
        ))
        .or_at(instance.location())
        .detail(format!(
            "{} runs from a copy of its folder, which would not reach them",
            instance.id
        ))
        .hint("to vendor them, call it from a `module` block, or run it without a workdir"),
    )
}

/// The interface of the module that a remote call runs, if it can be fetched and read.
pub fn surface_of(fetcher: &Fetcher<'_>, call: &ModuleCall) -> Option<Surface> {
    let mut packages = Packages::default();
    packages.source_of(call).ok()?;
    packages.supply(fetcher, &Lock::default());
    let source = packages.source_of(call).ok()??;
    let fetched = fetcher
        .fetch(&Request::whole(&source.package(), Want::Cached))
        .ok()?;
    let files = MemoryFiles(fetched.files);
    if !is_module(&files, &source.subdir) {
        return None;
    }
    Surface::read(&files, &source.subdir).ok()
}

/// Folders whose code no caller of the package runs.
const NOT_RUN: [&str; 5] = ["example", "examples", "fixtures", "test", "tests"];

/// A call of a module that is not in the caller's package.
pub struct Outgoing {
    pub call: ModuleCall,
    /// The override file that would point it elsewhere, from the package's top.
    pub file: RelPath,
    /// Whether Terraform and OpenTofu read it differently, so that no one file could.
    pub depends_on_program: bool,
}

/// The calls that leave the package at `top`, from some of its folders and all that those call.
pub fn outgoing(files: &dyn Files, top: &RelPath, starts: &[RelPath]) -> Result<Vec<Outgoing>> {
    let mut scan = PackageScan {
        files,
        top,
        seen: BTreeSet::new(),
        trail: Vec::new(),
        found: Vec::new(),
    };
    for start in starts {
        scan.folder(start)?;
    }
    scan.found
        .sort_by(|a, b| (&a.file, &a.call.name).cmp(&(&b.file, &b.call.name)));
    Ok(scan.found)
}

pub fn is_module(files: &dyn Files, dir: &RelPath) -> bool {
    files
        .walk(dir, &|_| false)
        .is_ok_and(|found| found.iter().any(is_terraform_file))
}

/// The folder itself if it is a module, and otherwise the modules that it collects.
pub fn modules_in(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    if is_module(files, dir) {
        return Ok(vec![dir.clone()]);
    }
    let found = files.walk(dir, &|below| {
        !NOT_RUN.contains(&below.name()) && !is_generated(below.name())
    })?;
    let mut dirs: Vec<RelPath> = found
        .iter()
        .filter(|file| is_terraform_file(file))
        .map(RelPath::parent)
        .collect();
    dirs.dedup();
    Ok(dirs)
}

/// One pass over a package's folders.
struct PackageScan<'a> {
    files: &'a dyn Files,
    top: &'a RelPath,
    seen: BTreeSet<RelPath>,
    /// The folders whose calls are being followed.
    trail: Vec<RelPath>,
    found: Vec<Outgoing>,
}

impl PackageScan<'_> {
    fn folder(&mut self, dir: &RelPath) -> Result<()> {
        if !self.seen.insert(dir.clone()) {
            return Ok(());
        }
        let module = Module::read(self.files, dir)?.as_published();
        let calls = module.calls();
        let for_terraform = if module
            .files
            .iter()
            .any(|(file, _)| file.name().contains(".tofu"))
        {
            Module::read_as(self.files, dir, Program::Terraform)?
                .as_published()
                .calls()
        } else {
            calls.clone()
        };
        let only_for_terraform = for_terraform
            .iter()
            .filter(|call| calls.iter().all(|other| other.name != call.name));
        self.trail.push(dir.clone());
        for call in calls.iter().chain(only_for_terraform) {
            let is_among = |calls: &[ModuleCall]| {
                calls
                    .iter()
                    .any(|other| other.name == call.name && other.label() == call.label())
            };
            match &call.callee {
                Callee::Folder(callee) if self.trail.contains(callee) => {
                    return cycle(call, &self.trail).fail();
                }
                Callee::Folder(callee) if callee.is_within(self.top) => self.folder(callee)?,
                _ => {
                    let name = if call.files.iter().any(is_override) {
                        LATE_REDIRECTION
                    } else {
                        REDIRECTION
                    };
                    self.found.push(Outgoing {
                        call: call.clone(),
                        file: dir.seen_from(self.top).join(name),
                        depends_on_program: !is_among(&calls) || !is_among(&for_terraform),
                    });
                }
            }
        }
        self.trail.pop();
        Ok(())
    }
}

pub fn cycle(call: &ModuleCall, trail: &[impl ToString]) -> Diagnostic {
    Diagnostic::error(format!(
        "module `{}` closes a cycle of calls, which Terraform could not run",
        call.name
    ))
    .at(call.location.clone())
    .details(
        trail
            .iter()
            .map(|step| format!("through {}", step.to_string())),
    )
    .hint("take a version without it, or tell the module's owner")
}
