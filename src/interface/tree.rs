//! Follows `module` calls from folder to folder, as Terraform does when it loads a configuration.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

use super::calls::{Callee, ModuleCall};
use super::module::{Module, Program, is_terraform_file};
use crate::model::generated::{COPIES_DIR, is_generated};
use crate::model::{Diagnostic, Files, RelPath, Result};

/// The names of the folders that hold examples and tests, which no caller of a package runs.
pub const NOT_RUN: [&str; 5] = ["example", "examples", "fixtures", "test", "tests"];

/// Matches the start of a `module` block in either syntax. Most files have none, and need no parsing.
static MODULE_BLOCK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"module(?:"\s*:|[ \t]*(?:"|/\*)|[ \t]+[\w-]+[ \t]*[{/])"#).ok());

/// One folder that Terraform loads, with the calls that it makes.
pub struct LoadedModule {
    pub dir: RelPath,
    /// The calls that Terraform or OpenTofu would make, both local and remote.
    pub calls: Vec<ModuleCall>,
    /// The names of the calls that the two programs read differently, because of a `.tofu` file.
    pub ambiguous: BTreeSet<String>,
    /// The files that may hold more calls, and cannot be parsed.
    pub unreadable: Vec<Diagnostic>,
}

impl LoadedModule {
    pub fn read(files: &dyn Files, dir: &RelPath) -> Result<Self> {
        let (mut calls, unreadable) = calls_for(files, dir, Program::OpenTofu)?;
        let mut ambiguous = BTreeSet::new();
        if files
            .list(dir)?
            .iter()
            .any(|entry| entry.name.contains(".tofu"))
        {
            let (for_terraform, _) = calls_for(files, dir, Program::Terraform)?;
            let key = |call: &ModuleCall| (call.name.clone(), call.label());
            let [tofu, terraform] = [&calls, &for_terraform]
                .map(|calls| calls.iter().map(key).collect::<BTreeSet<_>>());
            ambiguous.extend((&tofu ^ &terraform).into_iter().map(|(name, _)| name));
            calls.extend(
                for_terraform
                    .into_iter()
                    .filter(|call| !tofu.contains(&key(call))),
            );
        }
        Ok(Self {
            dir: dir.clone(),
            calls,
            ambiguous,
            unreadable,
        })
    }

    /// The calls of local modules, each with the folder that it calls.
    pub fn local_calls(&self) -> impl Iterator<Item = (&ModuleCall, &RelPath)> {
        self.calls
            .iter()
            .filter_map(|call| Some((call, call.folder()?)))
    }
}

fn calls_for(
    files: &dyn Files,
    dir: &RelPath,
    program: Program,
) -> Result<(Vec<ModuleCall>, Vec<Diagnostic>)> {
    let may_call = |file: &RelPath| match (files.text(file), &*MODULE_BLOCK) {
        (Ok(Some(text)), Some(pattern)) => pattern.is_match(&text),
        _ => true,
    };
    let (module, unreadable) = Module::read_some(files, dir, program, &may_call)?;
    let calls = module.calls();
    // A source may refer to a local value, which any file can set.
    if calls.iter().any(|call| call.callee == Callee::Unknown) {
        return Ok((
            Module::read_some(files, dir, program, &|_| true)?.0.calls(),
            unreadable,
        ));
    }
    Ok((calls, unreadable))
}

/// The folders at `starts`, and every folder that they call, to any depth. Each folder comes once, and
/// callers come before the folders that they call first. A call is followed only if `follows`
/// accepts it; it gets the calling folder, the call and the called folder.
///
/// A called folder that does not exist is in the result too, with no calls.
pub fn load_tree(
    files: &dyn Files,
    starts: impl IntoIterator<Item = RelPath>,
    follows: &dyn Fn(&RelPath, &ModuleCall, &RelPath) -> bool,
) -> Result<Vec<LoadedModule>> {
    let mut pending: VecDeque<RelPath> = starts.into_iter().collect();
    let mut seen = BTreeSet::new();
    let mut loaded = Vec::new();
    while let Some(dir) = pending.pop_front() {
        if seen.insert(files.real_path(&dir)) {
            let module = LoadedModule::read(files, &dir)?;
            let followed = module
                .local_calls()
                .filter(|(call, callee)| follows(&dir, call, callee));
            pending.extend(followed.map(|(_, callee)| callee.clone()));
            loaded.push(module);
        }
    }
    Ok(loaded)
}

pub fn is_module(files: &dyn Files, dir: &RelPath) -> bool {
    files
        .walk(dir, &|_| false)
        .is_ok_and(|found| found.iter().any(is_terraform_file))
}

/// The modules in a folder. That is the folder itself if it has Terraform files, and otherwise the
/// modules below it, apart from examples and tests.
pub fn modules_in(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    if is_module(files, dir) {
        return Ok(vec![dir.clone()]);
    }
    let found = files.walk(dir, &|below| {
        !NOT_RUN.contains(&below.name())
            && !is_generated(below.name())
            && below.name() != COPIES_DIR
    })?;
    let mut dirs: Vec<RelPath> = found
        .iter()
        .filter(|file| is_terraform_file(file))
        .map(RelPath::parent)
        .collect();
    dirs.dedup();
    Ok(dirs)
}
