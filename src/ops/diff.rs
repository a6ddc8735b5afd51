//! `diff`: what a version changes in its interface, and for whom.

use std::collections::BTreeSet;
use std::path::Path;

use crate::fetch::{Fetcher, Network};
use crate::interface::Comparison;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, RelPath, Result, Version};
use crate::policy::patches;
use crate::project::{Project, Snapshot};
use crate::stacks::caller::inputs_set;
use crate::stacks::{Instance, callers};
use crate::sys::disk::Disk;
use crate::sys::fs::AtPath;
use crate::vendoring::compare::VersionCode;
use crate::vendoring::typed_version::Purpose;
use crate::vendoring::working_folder::WorkingFolder;
use crate::vendoring::{compare, typed_version, upstream};

/// The word for upstream's newest release.
const LATEST: &str = "latest";

/// The word for the working folder of an in-house component.
const WORKING: &str = "working";

/// Compares two versions of a component. `from` and `to` are each a version, a stage or `latest`,
/// and `to` may also be `working`.
pub fn versions(project: &Project<'_>, name: &str, from: &str, to: &str) -> Result<Comparison> {
    let snapshot = project.snapshot()?;
    let component = snapshot.find_component(name)?;
    let from = version_named(&snapshot, &component, from)?;
    let working = WorkingFolder::of(&snapshot, &component).filter(|_| to == WORKING);
    let to = version_named(&snapshot, &component, to)?;
    let provenance = snapshot.lock.provenance(&component);
    for patch in patches::lost(provenance, &from, &to) {
        project.observer.notice(
            Diagnostic::note(format!(
                "{to} lacks {}, so this diff shows that change as removed",
                patches::describe(provenance, patch)
            ))
            .hint("a promotion would take a patched version, which has the change"),
        );
    }
    let mut old = VersionCode::of(&snapshot, &component, &from)?;
    let mut new = match &working {
        Some(folder) => folder.beside(&snapshot, &mut old)?,
        None => VersionCode::of(&snapshot, &component, &to)?,
    };
    let mut comparison = compare::versions(
        &snapshot,
        &project.fetcher().quietly(Network::Impatient),
        &component,
        old.named(from.as_str()),
        new.named(to.as_str()),
    );

    let instances: Vec<&Instance> = snapshot.stacks.of(&component).collect();
    comparison.add_effects(&inputs_set(
        &callers(snapshot.inputs(), &instances),
        &instances,
    ));
    Ok(comparison)
}

/// The version that an argument of `diff` means. A stage's name means the version that the stage is
/// on, which must be a single version.
fn version_named(snapshot: &Snapshot<'_>, component: &ComponentId, text: &str) -> Result<Version> {
    let Ok(stage) = snapshot.find_stage(text) else {
        let is_a_folder = snapshot
            .version_folders(component)
            .values()
            .any(|version| version.as_str() == text);
        return if text == LATEST && !is_a_folder {
            Ok(patches::as_needed(
                snapshot.lock.provenance(component),
                &latest(snapshot, component)?,
            )
            .clone())
        } else {
            typed_version::find(
                snapshot,
                component,
                Version::checked(text)?,
                Purpose::Inspect,
            )
        };
    };
    let instances = snapshot
        .stacks
        .of(component)
        .filter(|instance| instance.is_in(&stage));
    let pins: BTreeSet<&Version> = instances
        .filter_map(|instance| instance.version.as_ref())
        .collect();
    let problem = Diagnostic::error(format!("{stage} is not on one version of {component}"))
        .hint("name a version instead");
    match Vec::from_iter(pins).as_slice() {
        [only] => Ok((*only).clone()),
        [] => problem.fail(),
        several => problem
            .detail(format!("the stage runs: {}", list(several)))
            .fail(),
    }
}

/// Upstream's newest release or, for code that has no upstream, the newest version here.
fn latest(snapshot: &Snapshot<'_>, component: &ComponentId) -> Result<Version> {
    let published = upstream::newest(snapshot, component)?;
    let here = || {
        snapshot
            .lock
            .provenance(component)
            .sort(snapshot.version_folders(component).values())?
            .pop()
    };
    published.or_else(here).ok_or_else(|| {
        Diagnostic::error(format!(
            "cannot tell which version of {component} is the latest"
        ))
        .hint("name a version instead")
        .into()
    })
}

pub fn folders(fetcher: &Fetcher<'_>, from: &Path, to: &Path) -> Result<Comparison> {
    let read = |dir: &Path| {
        std::fs::read_dir(dir).at("read", dir)?;
        VersionCode::in_folder(&Disk::new(dir), &RelPath::root())
    };
    let mut old = read(from)?;
    let mut new = read(to)?;
    Ok(compare::code(
        fetcher,
        old.named(&from.to_string_lossy()),
        new.named(&to.to_string_lossy()),
    ))
}
