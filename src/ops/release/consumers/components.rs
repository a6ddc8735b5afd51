//! Plans the instances of a consumer's components that are the module, or that call it.

use std::collections::BTreeMap;

use super::{Candidate, Consumer};
use crate::interface::Module;
use crate::manifest::target::Target;
use crate::model::address::identity;
use crate::model::generated::is_redirection;
use crate::model::{ChangeSet, ComponentId, Diagnostic, RelPath, Result, Source};
use crate::project::Snapshot;
use crate::promotion::plan::{self, Repinned};
use crate::stacks::terraform::calls_in;
use crate::stacks::{Code, Instance};
use crate::vendoring::{self, Locking, build};

/// Takes the instances whose stack or folder is in or below `start`.
pub fn plan(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    start: &RelPath,
) -> Result<Vec<Consumer>> {
    let project = snapshot.project;
    let mut by_folder: BTreeMap<(&RelPath, &ComponentId), Vec<&Instance>> = BTreeMap::new();
    for instance in snapshot
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.is_applied_alone() && instance.enabled)
    {
        if !instance.stack_path().is_within(start)
            && !instance.dir().is_some_and(|dir| dir.is_within(start))
        {
            continue;
        }
        if matches!(&instance.code, Code::Remote { address, .. } if candidate.is_at(address)) {
            return Diagnostic::error(format!(
                "{} fetches the module when it runs, so it cannot be planned with unreleased code",
                instance.id
            ))
            .or_at(instance.location())
            .hint("name a stack that vendors it, or plan this one once the release is tagged")
            .fail();
        }
        if let Some(key) = instance.dir().zip(instance.component.as_ref()) {
            by_folder.entry(key).or_default().push(instance);
        }
    }
    let mut changes = ChangeSet::default();
    let mut instances = Vec::new();
    for ((dir, component), own) in by_folder {
        if let Some(edits) = with_candidate(candidate, snapshot, dir, component)? {
            snapshot.require_every_instance(component)?;
            changes.extend(edits);
            instances.extend(own);
        }
    }
    for (file, content) in candidate.files()? {
        changes.create(file, content);
    }
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let plans = plan::all(
        project,
        &changes,
        &Repinned::all(instances, &snapshot.stacks),
        &snapshot.stacks,
        &terraform,
    )?;
    let consumers = plans
        .all_made()?
        .into_iter()
        .map(|planned| Consumer::new(planned.id.to_string(), planned.summary, project.observer));
    Ok(consumers.collect())
}

/// The changes that make a folder run the candidate. None if it has nothing to do with it.
fn with_candidate(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    dir: &RelPath,
    component: &ComponentId,
) -> Result<Option<ChangeSet>> {
    let files = snapshot.files;
    let target = match snapshot.lock.targets.get(dir) {
        Some(locked) => Some(locked.target(dir, &snapshot.declared_parts(locked))?),
        None if snapshot.is_declared(component) => {
            vendoring::declared_targets(snapshot, &[component])?
                .pop()
                .map(|target| Target {
                    path: dir.clone(),
                    ..target
                })
        }
        None => None,
    };
    let mut changes = match target {
        Some(target) if candidate.is_at(&identity(&target.parts[0].source.to_string())) => {
            revendored(candidate, snapshot, target)?
        }
        _ => {
            let calls = calls_in(files, &Module::read(files, dir)?.as_published())?;
            let edits = candidate.redirect(files, snapshot.project.env, dir, &calls)?;
            if edits.is_empty() {
                return Ok(None);
            }
            edits
        }
    };
    // They would lead to the nested modules of the version that is there now.
    for file in files
        .walk(dir, &|below| !below.name().starts_with('.'))?
        .iter()
        .filter(|file| is_redirection(file))
    {
        changes.put(files, file, None)?;
    }
    Ok(Some(changes))
}

/// Vendors the candidate in place of the target's first source, with the same filters and mixins.
fn revendored(
    candidate: &Candidate<'_>,
    snapshot: &Snapshot<'_>,
    old: Target,
) -> Result<ChangeSet> {
    let mut new = old.clone();
    new.parts[0].source = Source::local(&candidate.project.env.absolute(candidate.dir));
    let mut changes = ChangeSet::default();
    let built = build::all(snapshot, Locking::PreferCache, &[&old, &new], &[])?;
    for (file, _) in built[0].contents().placed(&old.path) {
        changes.put(snapshot.files, &file, None)?;
    }
    for (file, content) in built[1].contents().placed(&old.path) {
        changes.put(snapshot.files, &file, Some(content))?;
    }
    Ok(changes)
}
