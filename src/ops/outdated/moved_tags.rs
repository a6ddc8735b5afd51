//! Locked releases whose tags now stand for something else.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::fetch::{Request, Shape, Want, tag_in};
use crate::manifest::lock::{LOCK_FILE, Revision};
use crate::model::{Diagnostic, RelPath, Source, Version};
use crate::project::{ComponentFilter, Snapshot};
use crate::stacks::Code;
use crate::vendoring::upstream::remote_source;

/// A tag that is no longer what was locked.
#[derive(Serialize)]
pub struct MovedTag {
    pub source: String,
    pub locked: String,
    pub now: String,
}

/// Warns of each, and of those that could not be asked about.
pub fn find(snapshot: &Snapshot<'_>, only: &ComponentFilter) -> Vec<MovedTag> {
    let mut locked = locked_tags(snapshot, only);
    locked.retain(|_, (source, _)| {
        tag_in(source).is_some_and(|tag| Version::new(tag).number().is_some())
    });
    let requests: Vec<Request<'_>> = locked
        .values()
        .map(|(source, revision)| Request {
            shape: Shape::Presence,
            is_release: true,
            ..Request::whole(source, Want::Refreshed(revision.clone()))
        })
        .collect();
    let observer = snapshot.project.observer;
    let answers = snapshot.project.fetcher().fetch_all(&requests);
    let mut moved = Vec::new();
    let mut unknown = Vec::new();
    for ((source, revision), answer) in locked.values().zip(answers) {
        match answer {
            Ok(fetched) => moved.extend(fetched.moved_to.map(|now| MovedTag {
                source: source.to_string(),
                locked: revision.to_string(),
                now: now.to_string(),
            })),
            Err(error) => unknown.push(format!("{source}: {}", error.message())),
        }
    }
    for MovedTag {
        source,
        locked,
        now,
    } in &moved
    {
        observer.notice(
            Diagnostic::warning(format!("the tag of {source} has moved since it was locked"))
                .at(&RelPath::new(LOCK_FILE))
                .details([format!("locked: {locked}"), format!("now:    {now}")])
                .hint("ask the source's owner why; new content needs a new version"),
        );
    }
    if !unknown.is_empty() {
        observer.notice(
            Diagnostic::warning("cannot tell whether some locked tags have moved")
                .details(unknown)
                .hint("check the network, and that their sources still have them"),
        );
    }
    moved
}

/// Each by its address and revision, so that it is asked about once.
fn locked_tags(
    snapshot: &Snapshot<'_>,
    only: &ComponentFilter,
) -> BTreeMap<String, (Source, Revision)> {
    let lock = &snapshot.lock;
    let mut tags = BTreeMap::new();
    let mut add = |source: Source, revision: Revision| {
        tags.insert(format!("{source} {revision}"), (source, revision))
    };
    for locked in lock
        .targets
        .values()
        .filter(|locked| only.takes(&locked.component))
    {
        let declared = snapshot.declared_parts(locked);
        let nested = lock
            .modules_below(&locked.calls)
            .into_iter()
            .flat_map(|dir| &lock.modules[dir].sources);
        for source in locked.sources.iter().chain(nested) {
            if let (Ok(part), Some(revision)) = (source.part(0, &declared), source.revision()) {
                add(part.source, revision);
            }
        }
    }
    for instance in &snapshot.stacks.instances {
        if let (Code::Remote { address, .. }, Some(component), Some(version)) =
            (&instance.code, &instance.component, &instance.version)
            && only.takes(component)
            && let (Some(source), Some(revision)) = (
                remote_source(instance, version),
                lock.remote(address, version),
            )
        {
            add(
                source,
                revision
                    .parse()
                    .map_or(Revision::Commit(revision.clone()), Revision::Digest),
            );
        }
    }
    tags
}
