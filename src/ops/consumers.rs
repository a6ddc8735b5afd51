//! `consumers`: who calls a module, across checkouts, and who would get a release without being
//! asked.

/// The files that mark a project below a folder that is searched.
const MARKERS: [&str; 5] = [
    "vend.yaml",
    "atmos.yaml",
    "atmos.yml",
    "vendor.yaml",
    "vendor.yml",
];

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::address::{is_named, short_name};
use crate::model::constraint::{Constrained, Requirement};
use crate::model::text::{list, unknown};
use crate::model::{
    Diagnostic, Environment, Files, Observer, ProjectEnv, RelPath, Result, Version, family,
};
use crate::project::{CallerPin, Project};
use crate::stacks::terraform::CallVersion;
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;
use crate::workspace;

pub struct SearchDir {
    pub path: PathBuf,
    /// The folder as the user wrote it.
    pub shown: PathBuf,
}

/// Whether the callers with some pin would get a new release without editing that pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Adopts {
    /// They get it at once, because they call a branch, no version or a shared folder.
    Everyone,
    /// They get it on the next upgrade, because their range allows the version.
    OnUpgrade,
    Unknown,
    Nobody,
}

/// One `module` block, Terragrunt unit, Atmos instance or entry of a vendor manifest.
#[derive(Serialize)]
pub struct ListedCaller {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// The callers that have one pin.
#[derive(Serialize)]
pub struct PinGroup {
    pub pin: String,
    /// Whether these callers would get the release. None unless the user named a release.
    pub adopts: Option<Adopts>,
    pub callers: Vec<ListedCaller>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub module: String,
    pub version: Option<Version>,
    pub groups: Vec<PinGroup>,
}

struct ModuleUse {
    module: String,
    caller: ListedCaller,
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
        uses.extend(uses_below(dir, version.as_ref(), variables, observer)?);
    }
    let module = find_module(name, &uses)?;
    let mut groups: BTreeMap<(Adopts, String), Vec<ListedCaller>> = BTreeMap::new();
    for ModuleUse {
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

/// The projects in or around a folder, by their roots as seen from it. The innermost come first.
fn projects_at(top: &Path, variables: &Environment) -> Result<Vec<(RelPath, ProjectEnv)>> {
    let files = Disk::new(top).walk(&RelPath::root(), &|below| {
        !below.name().starts_with('.') && below.name() != "node_modules"
    })?;
    let mut starts: BTreeSet<RelPath> = files.iter().flat_map(RelPath::ancestors).collect();
    starts.retain(|dir| dir.under(top).join(".git").exists());
    starts.extend(
        files
            .iter()
            .filter(|file| MARKERS.contains(&file.name()))
            .map(RelPath::parent)
            .chain([RelPath::root()]),
    );
    let mut projects = BTreeMap::new();
    for start in starts {
        let env = workspace::locate(&start.under(top), variables.clone())?;
        projects.insert(
            Reverse(env.root.clone()),
            (RelPath::between(top, &env.root), env),
        );
    }
    Ok(projects.into_values().collect())
}

/// The callers in the projects below a folder. A project that cannot be read is reported, and
/// skipped.
fn uses_below(
    dir: &SearchDir,
    release: Option<&Version>,
    variables: &Environment,
    observer: &dyn Observer,
) -> Result<Vec<ModuleUse>> {
    let top = dir.path.canonicalize().at("search", &dir.path)?;
    let mut uses = Vec::new();
    let mut inner: Vec<RelPath> = Vec::new();
    for (root, env) in projects_at(&top, variables)? {
        let from_top = |path: &RelPath| RelPath::between(&top, Path::new(&env.absolute(path)));
        let mut read = || -> Result<()> {
            // A project inside this one has answered for itself.
            let answered = inner
                .iter()
                .map(|other| RelPath::between(&env.root, &other.under(&top)));
            let project = Project::open_around(&env, observer, answered.collect())?;
            for found in project.snapshot()?.callers()? {
                if from_top(&found.stack_path).is_outside() {
                    continue;
                }
                let (adopts, pin) = classify(&found.pin, release);
                let file = from_top(&found.location.file)
                    .under(&dir.shown)
                    .display()
                    .to_string();
                uses.push(ModuleUse {
                    module: found.module,
                    caller: ListedCaller {
                        name: found.name,
                        file,
                        line: found.location.line.unwrap_or(1),
                    },
                    pin,
                    adopts,
                });
            }
            Ok(())
        };
        if let Err(error) = read() {
            observer.notice_all(
                error.map(|problem| {
                    problem.detail(format!("in {}", root.under(&dir.shown).display()))
                }),
            );
        }
        inner.push(root);
    }
    Ok(uses)
}

fn find_module(name: &str, calls: &[ModuleUse]) -> Result<String> {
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
fn classify(pin: &CallerPin, release: Option<&Version>) -> (Adopts, String) {
    let number = release.and_then(Version::number);
    let by_range = |admits: bool, range: &str| {
        (
            if admits {
                Adopts::OnUpgrade
            } else {
                Adopts::Nobody
            },
            range.to_owned(),
        )
    };
    let selector = match pin {
        CallerPin::Call(selector) => selector,
        CallerPin::ManifestRange(range) => {
            return by_range(
                number.is_some_and(|number| range.admits(&number)),
                range.as_str(),
            );
        }
    };
    match selector {
        CallVersion::Exact(version) => (Adopts::Nobody, version.to_string()),
        CallVersion::Range(range) => {
            let requirement = Requirement::parse(range, Constrained::Module);
            by_range(
                requirement
                    .zip(number)
                    .is_some_and(|(requirement, number)| requirement.admits(&number)),
                range,
            )
        }
        CallVersion::Branch(branch) => (Adopts::Everyone, format!("branch {branch}")),
        CallVersion::Missing(_) => (Adopts::Everyone, "no version".to_owned()),
        CallVersion::Local(dir) => match family::by_name(dir) {
            Some((_, version)) => (Adopts::Nobody, version.to_string()),
            None => (Adopts::Everyone, "local path".to_owned()),
        },
        CallVersion::Computed { written, .. } => (Adopts::Unknown, written.clone()),
        CallVersion::Twofold { in_source, .. } => (Adopts::Unknown, in_source.clone()),
        CallVersion::Address => (Adopts::Unknown, "address".to_owned()),
    }
}
