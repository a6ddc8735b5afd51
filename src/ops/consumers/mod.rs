//! `consumers`: who calls a module, across checkouts, and who would get a release without being
//! asked.

mod components;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use crate::model::address::{is_named, short_name};
use crate::model::requirement::{Constrained, Requirement};
use crate::model::text::{list, unknown};
use crate::model::{Diagnostic, Environment, Observer, ProjectEnv, Result, Version, family};
use crate::stacks::terraform::{self, Call, Folder, Selector};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;

/// A folder to search.
pub struct SearchDir {
    pub path: PathBuf,
    /// As the user wrote it.
    pub shown: PathBuf,
}

/// Who of a group gets a new release without asking for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Adopts {
    /// A branch, no version, or a shared folder.
    Everyone,
    /// A range that admits the version.
    OnUpgrade,
    Unknown,
    Nobody,
}

/// One `module` block, Terragrunt unit, Atmos instance or entry of a vendor manifest.
#[derive(Serialize)]
pub struct Caller {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// The callers that have one pin.
#[derive(Serialize)]
pub struct PinGroup {
    pub pin: String,
    /// Set when a release is asked about.
    pub adopts: Option<Adopts>,
    pub callers: Vec<Caller>,
}

/// All that `consumers` shows.
#[derive(Serialize)]
pub struct Outcome {
    pub module: String,
    pub version: Option<Version>,
    pub groups: Vec<PinGroup>,
}

/// One use of a module.
struct Use {
    module: String,
    caller: Caller,
    pin: String,
    adopts: Adopts,
}

pub fn run(
    name: &str,
    dirs: &[SearchDir],
    version: Option<Version>,
    variables: &Environment,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let mut uses = Vec::new();
    for dir in dirs {
        uses.extend(calls_below(dir, version.as_ref(), observer)?);
        uses.extend(components::below(
            dir,
            version.as_ref(),
            variables,
            observer,
        )?);
    }
    let module = find_module(name, &uses)?;
    let mut groups: BTreeMap<(Adopts, String), Vec<Caller>> = BTreeMap::new();
    for Use {
        caller,
        pin,
        adopts,
        ..
    } in uses.into_iter().filter(|found| found.module == module)
    {
        groups.entry((adopts, pin)).or_default().push(caller);
    }
    let groups = groups.into_iter().map(|((adopts, pin), callers)| PinGroup {
        pin,
        adopts: version.is_some().then_some(adopts),
        callers,
    });
    Ok(Outcome {
        module,
        groups: groups.collect(),
        version,
    })
}

fn calls_below(
    dir: &SearchDir,
    release: Option<&Version>,
    observer: &dyn Observer,
) -> Result<Vec<Use>> {
    std::fs::read_dir(&dir.path).at("search", &dir.path)?;
    let disk = Disk::new(&dir.path);
    let folders: Vec<_> = terraform::folders(&disk, &[])?
        .par_iter()
        .map(|folder| Folder::read(&disk, &ProjectEnv::at(&dir.path), folder, None))
        .collect();
    let mut calls = Vec::new();
    for folder in folders {
        match folder {
            Ok(folder) => calls.extend(folder.calls.into_iter().map(|call| {
                let (adopts, pin) = classify(&call.selector, release);
                let file = call.site.file.under(&dir.shown).display().to_string();
                Use {
                    module: module_of(&call),
                    caller: Caller {
                        name: call.name,
                        file,
                        line: call.site.line,
                    },
                    pin,
                    adopts,
                }
            })),
            Err(error) => observer.notice_all(
                error.map(|problem| problem.detail(format!("in {}", dir.shown.display()))),
            ),
        }
    }
    Ok(calls)
}

/// The address of a remote module, or the folder of a local one without its version.
fn module_of(call: &Call) -> String {
    match &call.selector {
        Selector::Local(dir) => family::by_name(dir)
            .map_or_else(|| dir.clone(), |(family, _)| family.stem())
            .to_string(),
        _ => call.address.clone(),
    }
}

fn find_module(name: &str, calls: &[Use]) -> Result<String> {
    let modules = calls.iter().map(|found| found.module.as_str());
    let matching: BTreeSet<&str> = modules
        .clone()
        .filter(|module| is_named(module, name))
        .collect();
    match Vec::from_iter(matching).as_slice() {
        [only] => Ok((*only).to_owned()),
        [] => unknown("module", name, modules.map(short_name)).fail(),
        several => Diagnostic::error(format!("`{name}` could mean several modules"))
            .hint(format!("choose from: {}", list(several)))
            .fail(),
    }
}

/// Who gets `release` with this pin, and how to show the pin.
fn classify(selector: &Selector, release: Option<&Version>) -> (Adopts, String) {
    match selector {
        Selector::Exact(version) => (Adopts::Nobody, version.to_string()),
        Selector::Range(range) => {
            let requirement = Requirement::parse(range, Constrained::Module);
            let admits = requirement
                .zip(release.and_then(Version::number))
                .is_some_and(|(requirement, number)| requirement.admits(&number));
            (
                if admits {
                    Adopts::OnUpgrade
                } else {
                    Adopts::Nobody
                },
                range.clone(),
            )
        }
        Selector::Branch(branch) => (Adopts::Everyone, format!("branch {branch}")),
        Selector::Missing(_) => (Adopts::Everyone, "no version".to_owned()),
        Selector::Local(dir) => match family::by_name(dir) {
            Some((_, version)) => (Adopts::Nobody, version.to_string()),
            None => (Adopts::Everyone, "local path".to_owned()),
        },
        Selector::Computed { written, .. } => (Adopts::Unknown, written.clone()),
        Selector::Twofold { in_source, .. } => (Adopts::Unknown, in_source.clone()),
        Selector::Address => (Adopts::Unknown, "address".to_owned()),
    }
}
