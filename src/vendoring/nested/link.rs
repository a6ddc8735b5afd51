//! Follows calls to any depth, and says which copy each is to run.
//!
//! A round goes as far as the packages at hand allow, and the next has what it lacked.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::packages::{self, ModulePackage, Packages};
use super::store::Fresh;
use super::{Outgoing, inherited_calls, unreachable_from_copy};
use crate::fetch;
use crate::interface::{Callee, ModuleCall};
use crate::manifest::lock::{LockedCall, LockedModule};
use crate::model::generated::is_redirection;
use crate::model::{Cause, Diagnostic, Error, RelPath, Result, Severity};
use crate::syntax::glob::Glob;
use crate::vendoring::{Draft, Locking};

const MAX_DEPTH: usize = 32;
const MAX_PACKAGES: usize = 1000;

/// What the lock gains.
#[derive(Default)]
pub struct Linked {
    /// By version folder.
    pub calls: BTreeMap<RelPath, Vec<LockedCall>>,
    pub modules: BTreeMap<RelPath, LockedModule>,
    pub fresh: Fresh,
}

/// Whose calls are being followed.
#[derive(Clone, Copy)]
enum CallingFolder<'a> {
    Version(&'a RelPath),
    Package(&'a ModulePackage),
}

/// What becomes of one call.
enum Link {
    To {
        module: RelPath,
        subdir: RelPath,
    },
    /// It stays as it is written.
    Left,
    /// The next round will tell.
    Waiting,
}

/// Follows the calls of some versions.
pub struct Linker<'a> {
    draft: &'a Draft<'a>,
    locking: Locking,
    packages: Packages,
    linked: Linked,
    /// The folder of each module that is done, by its name.
    stored: BTreeMap<String, RelPath>,
    /// The modules that this round cannot finish.
    waiting: BTreeSet<String>,
    /// The modules whose calls are being followed.
    trail: Vec<String>,
    warnings: BTreeSet<Diagnostic>,
}

impl<'a> Linker<'a> {
    pub fn new(draft: &'a Draft<'a>, locking: Locking) -> Self {
        Self {
            draft,
            locking,
            packages: Packages::default(),
            linked: Linked::default(),
            stored: BTreeMap::new(),
            waiting: BTreeSet::new(),
            trail: Vec::new(),
            warnings: BTreeSet::new(),
        }
    }

    pub fn link_all(mut self, dirs: &[&RelPath]) -> Result<Linked> {
        let project = self.draft.snapshot.project;
        let mut open = Vec::new();
        for dir in dirs {
            match self.calls_of_version(dir) {
                Ok(calls) => open.push((*dir, calls)),
                Err(error) => self.postpone(dir, error),
            }
        }
        while !open.is_empty() {
            let mut problems = Vec::new();
            for (dir, calls) in std::mem::take(&mut open) {
                self.trail.clear();
                match self.link_each(CallingFolder::Version(dir), &calls) {
                    Ok(None) => open.push((dir, calls)),
                    Ok(Some(calls)) if calls.is_empty() => {}
                    Ok(Some(calls)) => _ = self.linked.calls.insert(dir.clone(), calls),
                    Err(error) if error.has_cause(Cause::NotVendored) => self.postpone(dir, error),
                    Err(error) => problems.extend(error),
                }
            }
            Error::unless_empty(problems)?;
            let new = self
                .linked
                .calls
                .keys()
                .chain(open.iter().map(|(dir, _)| *dir));
            if self.locking == Locking::Frozen {
                Error::unless_empty(new.map(not_in_lock))?;
            }
            self.waiting.clear();
            self.packages.supply(project.fetcher(), &self.draft.lock);
        }
        project.observer.notice_all(self.warnings);
        Ok(self.linked)
    }

    /// A tree is locked whole or not at all, so that it need never change.
    fn postpone(&mut self, dir: &RelPath, why: Error) {
        self.warnings.extend(why.map(|problem| {
            problem
                .with_severity(Severity::Warning)
                .caused_by(Cause::Other)
                .detail(format!("so the nested modules of {dir} are not vendored"))
        }));
    }

    fn calls_of_version(&mut self, dir: &RelPath) -> Result<Vec<Outgoing>> {
        let files = self.draft.files();
        let mut starts = super::modules_in(&files, dir)?;
        let pinned = self.draft.snapshot.stacks.pinned_folders();
        starts.extend(
            pinned
                .into_iter()
                .filter(|pinned| pinned.is_within(dir))
                .cloned(),
        );
        let calls = super::outgoing(&files, dir, &starts)?;
        if !calls.is_empty()
            && let Some(warning) = unreachable_from_copy(self.draft, dir)
        {
            self.warnings.insert(warning);
            return Ok(Vec::new());
        }
        Ok(calls)
    }

    /// None while a package is lacking.
    fn link_each(
        &mut self,
        caller: CallingFolder<'_>,
        calls: &[Outgoing],
    ) -> Result<Option<Vec<LockedCall>>> {
        let mut locked = Vec::new();
        let mut is_waiting = false;
        for outgoing in calls {
            let ModuleCall {
                name,
                source,
                version,
                ..
            } = &outgoing.call;
            match self
                .link(caller, outgoing)
                .map_err(|error| error.map(|problem| placed(problem, caller, &outgoing.call)))?
            {
                Link::To { module, subdir } => locked.push(LockedCall {
                    file: outgoing.file.clone(),
                    name: name.clone(),
                    source: source.clone(),
                    version: version.clone(),
                    module,
                    subdir,
                }),
                Link::Left => {}
                Link::Waiting => is_waiting = true,
            }
        }
        Ok((!is_waiting).then_some(locked))
    }

    fn link(&mut self, caller: CallingFolder<'_>, outgoing: &Outgoing) -> Result<Link> {
        let call = &outgoing.call;
        if let Some(warning) = self.obstacle(caller, outgoing) {
            self.warnings.insert(placed(warning, caller, call));
            return Ok(Link::Left);
        }
        let known = match caller {
            CallingFolder::Version(dir) => inherited_calls(self.draft, dir),
            CallingFolder::Package(package) => package.calls.clone(),
        };
        let is_same = |known: &&LockedCall| {
            known.file == outgoing.file
                && known.name == call.name
                && known.source == call.source
                && known.version == call.version
        };
        if let Some(LockedCall { module, subdir, .. }) = known.iter().find(is_same).cloned() {
            return Ok(Link::To { module, subdir });
        }
        if matches!(call.callee, Callee::Folder(_)) {
            return self.link_to_folder(caller, outgoing);
        }
        let Some(source) = self.packages.source_of(call)? else {
            return Ok(Link::Waiting);
        };
        let package = self.packages.remote(&source)?;
        if self.packages.count() > MAX_PACKAGES {
            return runaway(&format!("{MAX_PACKAGES} modules")).fail();
        }
        match package {
            Some(package) => self.store(&package, &source.subdir, call),
            None => Ok(Link::Waiting),
        }
    }

    /// Why a call can never be pointed at a copy, if it cannot.
    fn obstacle(&self, caller: CallingFolder<'_>, outgoing: &Outgoing) -> Option<Diagnostic> {
        let call = &outgoing.call;
        let is_own = |file: &RelPath| self.draft.lock.owner(file).is_none();
        let (why, hint) = match &call.callee {
            _ if matches!(caller, CallingFolder::Version(_)) && call.files.iter().any(is_own) => (
                "a file of your own calls it",
                "add that file to the manifest as a mixin or a local source, so that it is part of the next version",
            ),
            _ if outgoing.depends_on_program => (
                "Terraform and OpenTofu read the call differently",
                "leave the other program's file out with `excluded_paths`",
            ),
            Callee::Unknown => (
                "its source cannot be worked out",
                "have its source and version written as literal text",
            ),
            Callee::Remote(source) if fetch::require_supported(source).is_err() => (
                "vend cannot fetch that kind of source",
                "have it published in git, OCI, a registry or an archive",
            ),
            _ => return None,
        };
        Some(
            Diagnostic::warning(format!("module `{}` is not vendored: {why}", call.name))
                .hint(hint),
        )
    }

    fn link_to_folder(&mut self, caller: CallingFolder<'_>, outgoing: &Outgoing) -> Result<Link> {
        let call = &outgoing.call;
        let top = match caller {
            CallingFolder::Version(dir)
            | CallingFolder::Package(ModulePackage {
                copy_of: Some(dir), ..
            }) => dir,
            CallingFolder::Package(_) => {
                return Diagnostic::error(format!(
                    "module `{}` leads out of its package, which Terraform refuses too",
                    call.name
                ))
                .hint("take a version without it, or tell the module's owner")
                .fail();
            }
        };
        let dir = top.join(outgoing.file.parent().as_str());
        let Some(callee) = packages::find(self.draft, top, &dir, &call.source) else {
            return Diagnostic::error(format!(
                "the module path `{}` leads to no module",
                call.source
            ))
            .hint("vendor what it calls, with the patched version if that has patches, and run `vend pull`")
            .caused_by(Cause::NotVendored)
            .fail();
        };
        let package_dir = match packages::vendored_around(self.draft, &callee) {
            Some(vendored) => vendored,
            // Code that is written here is no part of upstream's version.
            None if matches!(caller, CallingFolder::Version(_))
                && matches!(&call.callee, Callee::Folder(written) if *written == callee) =>
            {
                return Ok(Link::Left);
            }
            None => callee.clone(),
        };
        let package = self.packages.local(self.draft, &package_dir)?;
        self.store(&package, &callee.seen_from(&package_dir), call)
    }

    /// Links one module of a package, and names the folder for it.
    fn store(
        &mut self,
        package: &Rc<ModulePackage>,
        subdir: &RelPath,
        call: &ModuleCall,
    ) -> Result<Link> {
        let subdir = module_in(package, subdir)?;
        let id = if subdir.is_root() {
            package.id.clone()
        } else {
            format!("{subdir} of {}", package.id)
        };
        if let Some(module) = self.stored.get(&id).cloned() {
            return Ok(Link::To { module, subdir });
        }
        if self.trail.contains(&id) {
            return Err(Diagnostic {
                location: None,
                ..super::cycle(call, &self.trail)
            }
            .into());
        }
        if self.trail.len() >= MAX_DEPTH {
            return runaway(&format!("{MAX_DEPTH} levels")).fail();
        }
        if self.waiting.contains(&id) {
            return Ok(Link::Waiting);
        }
        let calls = super::outgoing(
            &package.files,
            &RelPath::root(),
            std::slice::from_ref(&subdir),
        )
        .map_err(|error| error.map(|problem| out_of(package, problem)))?;
        self.trail.push(id.clone());
        let calls = self.link_each(CallingFolder::Package(package), &calls)?;
        self.trail.pop();
        let Some(calls) = calls else {
            self.waiting.insert(id);
            return Ok(Link::Waiting);
        };
        let locked = LockedModule {
            sources: package.sources.clone(),
            copy_of: package.copy_of.clone(),
            calls,
            files: package.files.digests(),
        };
        let module = locked.folder(&package.name);
        self.linked.modules.insert(module.clone(), locked);
        self.linked
            .fresh
            .insert(module.clone(), package.files.clone());
        self.stored.insert(id, module.clone());
        Ok(Link::To { module, subdir })
    }
}

/// The folder of a package that a source's subfolder means. An archive's may be a glob.
fn module_in(package: &ModulePackage, subdir: &RelPath) -> Result<RelPath> {
    if package.files.0.keys().any(is_redirection) {
        return Diagnostic::error(format!(
            "{} holds override files that vend wrote for another project",
            package.id
        ))
        .hint("call the module's own source instead")
        .fail();
    }
    if super::is_module(&package.files, subdir) {
        return Ok(subdir.clone());
    }
    let glob = Glob::new(subdir.as_str())?;
    let dirs = package.files.0.keys().flat_map(RelPath::ancestors);
    let matching: BTreeSet<RelPath> = dirs.filter(|dir| glob.matches(dir.as_str())).collect();
    match Vec::from_iter(matching).as_slice() {
        [only] if super::is_module(&package.files, only) => Ok(only.clone()),
        _ => Diagnostic::error(format!(
            "there is no module at `{subdir}` in {}",
            package.id
        ))
        .hint("take a version whose call can be met, or tell the module's owner")
        .fail(),
    }
}

/// Ties a problem to a call. Only one in the project has a place that the user can open.
fn placed(problem: Diagnostic, caller: CallingFolder<'_>, call: &ModuleCall) -> Diagnostic {
    match caller {
        CallingFolder::Version(_) => problem.or_at(Some(call.location.clone())),
        CallingFolder::Package(package) => problem.detail(format!(
            "by way of module `{}` at {} in {}",
            call.name, call.location, package.id
        )),
    }
}

/// Turns a place in a package, which is no file of the project, into a detail.
fn out_of(package: &ModulePackage, mut problem: Diagnostic) -> Diagnostic {
    let place = problem.location.take();
    problem.details(place.map(|place| format!("at {place} in {}", package.id)))
}

fn runaway(limit: &str) -> Diagnostic {
    Diagnostic::error(format!("the nested modules are past the limit of {limit}"))
        .hint("look for a module that calls ever more versions of itself")
}

fn not_in_lock(dir: &RelPath) -> Diagnostic {
    Diagnostic::error("the lock does not have the nested modules of this version")
        .at(dir)
        .hint("run `vend pull` without `--frozen`, and commit the lock")
}
