//! `diff`: what a version changes in its interface, and for whom.

use std::collections::BTreeSet;
use std::path::Path;

use crate::interface::{Comparison, Surface};
use crate::model::files::MemoryFiles;
use crate::model::text::list;
use crate::model::{ChangeSet, ComponentId, Diagnostic, RelPath, Result, Version};
use crate::project::{Project, Snapshot};
use crate::stacks::{self, Instance};
use crate::sys::fs::AtPath;
use crate::vendoring::version_files;
use crate::workspace::Disk;

/// How two versions differ.
pub struct Outcome {
    pub interface: Comparison,
    /// What turns the one's files into the other's.
    pub files: ChangeSet,
}

impl Outcome {
    fn new(from: &str, old: &MemoryFiles, to: &str, new: &MemoryFiles) -> Result<Self> {
        let surface = |files| Surface::read(files, &RelPath::root());
        Ok(Self {
            interface: Comparison::new(from, &surface(old)?, to, &surface(new)?),
            files: ChangeSet::between(&old.0, &new.0),
        })
    }
}

/// `from` and `to` are each a version or a stage.
pub fn versions(project: &Project<'_>, name: &str, from: &str, to: &str) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    let component = snapshot.find_component(name)?;
    let from = version_named(&snapshot, &component, from)?;
    let to = version_named(&snapshot, &component, to)?;
    let old = version_files::of_version(&snapshot, &component, &from)?;
    let new = version_files::of_version(&snapshot, &component, &to)?;
    let mut outcome = Outcome::new(from.as_str(), &old, to.as_str(), &new)?;
    let instances: Vec<&Instance> = snapshot.stacks.of(&component).collect();
    outcome
        .interface
        .add_effects(&stacks::inputs_set(snapshot.inputs(), &instances)?);
    Ok(outcome)
}

/// The name of a stage stands for the one version that it is on.
fn version_named(snapshot: &Snapshot<'_>, component: &ComponentId, text: &str) -> Result<Version> {
    let Ok(stage) = snapshot.find_stage(text) else {
        return Version::checked(text);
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
        several => problem.detail(format!("it has: {}", list(several))).fail(),
    }
}

pub fn folders(from: &Path, to: &Path) -> Result<Outcome> {
    let read = |dir: &Path| {
        std::fs::read_dir(dir).at("read", dir)?;
        version_files::of_folder(&Disk::new(dir), &RelPath::root())
    };
    Outcome::new(
        &from.to_string_lossy(),
        &read(from)?,
        &to.to_string_lossy(),
        &read(to)?,
    )
}
