//! Locks the commits of remote modules that were pinned by hand, so that a moved tag shows later.

use std::collections::BTreeMap;

use serde::Serialize;

use super::upstream::remote_source;
use super::{Draft, Selection};
use crate::model::address::long_name;
use crate::model::text::list;
use crate::model::{ComponentId, Diagnostic, Result, Source, Version};
use crate::project::Snapshot;
use crate::stacks::{Code, Instance};
use crate::vendoring::upstream::tags_of_commits;

/// A remote version that a pull has locked.
#[derive(Serialize)]
pub struct LockedPin {
    pub component: ComponentId,
    pub version: Version,
    /// The commit or digest that the version was locked to.
    pub revision: String,
}

/// The selected instances that fetch a module when they run.
pub(super) fn select<'s>(
    snapshot: &'s Snapshot<'_>,
    selection: &Selection,
) -> Result<Vec<&'s Instance>> {
    if !selection.tags.is_empty() || selection.kind.is_some() {
        return Ok(Vec::new());
    }
    let names = selection.specs.iter().filter(|spec| spec.version.is_none());
    let components: Vec<ComponentId> = names
        .filter_map(|spec| snapshot.find_component(&spec.name).ok())
        .collect();
    let mut instances = snapshot.select(&selection.selector)?;
    instances.retain(|instance| {
        instance.remote_module().is_some()
            && (selection.specs.is_empty()
                || components.iter().any(|component| instance.is_of(component)))
    });
    Ok(instances)
}

/// The tags and registry versions that instances pin and the lock lacks, by address and version.
pub fn unlocked<'i>(
    snapshot: &Snapshot<'_>,
    instances: impl IntoIterator<Item = &'i Instance>,
) -> BTreeMap<(&'i String, &'i Version), (&'i ComponentId, Source)> {
    let mut by_tag = BTreeMap::new();
    for instance in instances {
        if let (Code::Remote { address, .. }, Some(component), Some(version)) =
            (&instance.code, &instance.component, &instance.version)
            && instance
                .remote_module()
                .is_some_and(|module| module.revision.is_none())
        {
            by_tag
                .entry((address, version))
                .or_insert((component, instance));
        }
    }
    by_tag.retain(|(address, version), _| snapshot.lock.remote(address, version).is_none());
    by_tag
        .into_iter()
        .filter_map(|(key, (component, instance))| {
            Some((key, (component, remote_source(instance, key.1)?)))
        })
        .collect()
}

/// Locks the commit of each remote pin. A source that cannot be reached gives a warning, and a
/// later pull tries again.
pub(super) fn lock(draft: &mut Draft<'_>, instances: &[&Instance]) -> Vec<LockedPin> {
    let wanted = unlocked(draft.snapshot, instances.iter().copied());
    let answers = draft
        .snapshot
        .project
        .fetcher()
        .current_revisions(&Vec::from_iter(wanted.values().map(|(_, source)| source)));
    let mut locked = Vec::new();
    let mut failures: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (((address, version), (component, _)), answer) in wanted.into_iter().zip(answers) {
        match answer {
            Ok(revision) => {
                draft
                    .lock
                    .remotes
                    .entry(address.clone())
                    .or_default()
                    .insert(version.clone(), revision.clone());
                locked.push(LockedPin {
                    component: component.clone(),
                    version: version.clone(),
                    revision,
                });
            }
            Err(error) => failures
                .entry(error.message().to_owned())
                .or_default()
                .push(format!("{} {version}", long_name(address))),
        }
    }
    locked.extend(lock_tags_of_commits(draft, instances));
    for (why, pins) in failures {
        draft.notice(
            Diagnostic::warning(format!("no commit was locked for {}", list(pins)))
                .detail(why)
                .hint(
                    "run `vend pull` again where the source can be reached; until then vend \
                     cannot notice a moved tag",
                ),
        );
    }
    locked
}

/// Locks the tag of each bare commit that has one. From then on the commit counts as that version.
fn lock_tags_of_commits(draft: &mut Draft<'_>, instances: &[&Instance]) -> Vec<LockedPin> {
    let mut locked = Vec::new();
    for ((address, pinned), (version, revision)) in
        tags_of_commits(draft.snapshot, instances.iter().copied())
    {
        let is_it = |instance: &&&Instance| matches!(&instance.code, Code::Remote { address: own, .. } if own == address);
        if let Some(component) = instances
            .iter()
            .find(is_it)
            .and_then(|instance| instance.component.clone())
            && [pinned, &version]
                .iter()
                .all(|version| draft.lock.remote(address, version).is_none())
        {
            draft
                .lock
                .remotes
                .entry(address.clone())
                .or_default()
                .insert(version.clone(), revision.clone());
            locked.push(LockedPin {
                component,
                version,
                revision,
            });
        }
    }
    locked
}
