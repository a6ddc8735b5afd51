//! Matches a version that a user has typed against the versions that exist. Every command that takes a
//! version asks here.

use std::collections::BTreeSet;

use super::upstream::{self, Upstreams};
use crate::fetch::Network;
use crate::model::address::short_name;
use crate::model::text::{did_you_mean, list};
use crate::model::version::Number;
use crate::model::{Cause, ComponentId, Diagnostic, Result, Spec, Version};
use crate::policy::sources::RemoteSources;
use crate::project::{ComponentFilter, Snapshot};
use crate::stacks::Code;

/// How many of the newest versions a refusal offers.
const OFFERED: usize = 5;

/// What a command will do with the version. A remote module's source is asked in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The command acts on a version that is vendored, or that a stage has run.
    Use,
    /// The command reads the version, from the project or else from its source.
    Inspect,
    /// The command schedules the version and fetches it later, so the version must be in the
    /// source's list if there is one.
    RollOut,
    /// The command vendors the version. If the source has no list of versions, the version is
    /// created as typed.
    Vendor,
}

/// Like [`find`], for the version of a `COMPONENT@VERSION` argument, if it has one.
pub fn in_spec(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    spec: &Spec,
    purpose: Purpose,
) -> Result<Option<Version>> {
    spec.checked_version()?
        .map(|typed| find(snapshot, component, typed, purpose))
        .transpose()
}

/// The version that `typed` means: `1.1.0` finds `v1.1.0` or `vpc/v1.1.0`.
///
/// The project's own versions come first, so a rollback needs no network. If the source cannot be asked,
/// the text is taken as typed.
pub fn find(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    typed: Version,
    purpose: Purpose,
) -> Result<Version> {
    // While a module moves to a registry, its versions go by the names of its tags.
    let typed = snapshot
        .stacks
        .of(component)
        .fold(typed, |typed, instance| instance.version_of_release(&typed));
    let here = versions_here(snapshot, component, purpose)?;
    if let Some(known) = here.get(&typed) {
        return Ok(known.clone());
    }
    if let Some(tag) = tag_of_commit(snapshot, component, &typed) {
        return Ok(taken_to_mean(snapshot, component, &typed, &tag));
    }
    if purpose != Purpose::Vendor
        && let Some(meant) = meant(snapshot, component, &typed, &here)?
    {
        return Ok(meant);
    }
    let is_remote = snapshot.is_remote(component);
    let lead = |version: &Version| Some((version.number()?.series, version.has_v()));
    // The fetch itself will say if a version that is spelled like the others is missing.
    let is_left_to_fetch = purpose == Purpose::Use
        || (purpose != Purpose::RollOut && here.iter().any(|known| lead(known) == lead(&typed)));
    if typed.is_revision() || typed.number().is_none() || (!is_remote && is_left_to_fetch) {
        return Ok(typed);
    }
    let answer = is_remote
        .then(|| is_at_source(snapshot, component, &typed))
        .flatten();
    let is_missing = matches!(&answer, Some(Err(error)) if error.has_cause(Cause::NotFound));
    if answer.is_some() && !is_missing {
        return Ok(typed);
    }
    let upstreams = Upstreams::ask(snapshot, &ComponentFilter(vec![component.clone()]))?;
    let Some(mut published) = upstreams.tags(component) else {
        return Ok(typed);
    };
    if published.contains(&typed) {
        return Ok(typed);
    }
    // In a repository of several modules, `db/v1.1.0` is no version of vpc.
    let series: BTreeSet<String> = here
        .iter()
        .filter_map(|known| Some(known.number()?.series))
        .collect();
    let is_own = |number: Number| series.is_empty() || series.contains(&number.series);
    published.retain(|tag| tag.number().is_some_and(is_own));
    if let Some(meant) = meant(snapshot, component, &typed, &published)? {
        return Ok(meant);
    }
    let is_unlisted = purpose == Purpose::RollOut
        && !published.is_empty()
        && !published.contains(&typed.before_patches());
    if is_missing || is_unlisted {
        return unknown(component, &typed, &published).fail();
    }
    Ok(typed)
}

/// The versions that are vendored or pinned, and those that ever were.
fn versions_here(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    purpose: Purpose,
) -> Result<BTreeSet<Version>> {
    let mut here: BTreeSet<Version> = snapshot.version_folders(component).into_values().collect();
    for version in snapshot
        .stacks
        .of(component)
        .filter_map(|instance| instance.version.as_ref())
    {
        here.insert(version.clone());
    }
    // A pull does not read the history.
    if purpose != Purpose::Vendor
        && let Some(ledger) = snapshot.ledgers()?.get(component)
    {
        for version in ledger.versions() {
            here.insert(version.clone());
        }
    }
    Ok(here)
}

/// The tag that is on a commit of a remote module, by the lock or else by the source.
fn tag_of_commit(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    commit: &Version,
) -> Option<Version> {
    let mut instances = snapshot
        .stacks
        .of(component)
        .filter(|_| commit.is_revision());
    let (instance, address) = instances.find_map(|instance| match &instance.code {
        Code::Remote {
            address,
            folder: None,
        } => Some((instance, address)),
        _ => None,
    })?;
    let locked = snapshot
        .stacks
        .families
        .tags
        .tag_of(address, commit)
        .cloned();
    locked.or_else(|| {
        snapshot.project.fetcher().tag_of(
            &upstream::remote_source(instance, commit)?,
            short_name(address),
            commit,
        )
    })
}

fn taken_to_mean(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    typed: &Version,
    meant: &Version,
) -> Version {
    snapshot.project.observer.notice(Diagnostic::note(format!(
        "taking {typed} to mean {component} {meant}"
    )));
    meant.clone()
}

/// The one version among `known` that `typed` may mean. Several are an error.
fn meant(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    typed: &Version,
    known: &BTreeSet<Version>,
) -> Result<Option<Version>> {
    let fitting: Vec<&Version> = known.iter().filter(|known| typed.may_mean(known)).collect();
    match fitting.as_slice() {
        [] => Ok(None),
        [only] => Ok(Some(taken_to_mean(snapshot, component, typed, only))),
        several => Diagnostic::error(format!(
            "{typed} could mean several versions of {component}"
        ))
        .hint(format!("choose from: {}", list(several)))
        .fail(),
    }
}

/// Asks a remote module's source for the version as typed, which may also be a branch such as `release-1.2`.
/// None if the component has no source that can be asked.
fn is_at_source(
    snapshot: &Snapshot<'_>,
    component: &ComponentId,
    typed: &Version,
) -> Option<Result<()>> {
    let source = snapshot
        .stacks
        .of(component)
        .find_map(|instance| upstream::remote_source(instance, typed))?;
    let fetcher = snapshot.project.fetcher().quietly(Network::Impatient);
    Some(fetcher.current_revisions(&[&source]).pop()?.map(drop))
}

fn unknown(component: &ComponentId, typed: &Version, published: &BTreeSet<Version>) -> Diagnostic {
    let mut numbered: Vec<(Number, &Version)> = published
        .iter()
        .filter_map(|tag| Some((tag.number()?, tag)))
        .collect();
    numbered.sort_by(|a, b| b.0.order(&a.0));
    let newest_first = || numbered.iter().map(|(_, tag)| tag.as_str());
    Diagnostic::error(format!("the source of {component} has no version {typed}"))
        .hints(did_you_mean(typed.as_str(), newest_first()))
        .hint(match list(newest_first().take(OFFERED)) {
            none if none.is_empty() => {
                "check the source's address, since it has no releases".to_owned()
            }
            newest => format!("its newest versions are: {newest}"),
        })
}
