//! Finds the calls that leave a package.

use std::collections::BTreeSet;

use crate::interface::{Callee, Module, ModuleCall, Program, is_override, is_terraform_file};
use crate::model::generated::{LATE_REDIRECTION, REDIRECTION, is_generated};
use crate::model::{Diagnostic, Files, RelPath, Result};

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
