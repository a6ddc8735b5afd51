//! `update`: moves the manifests' versions to the newest that their constraints allow, and pulls.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::outdated::{self, Upstream, newer_than};
use super::pull::{self, Locking, Options, Pulled, Selection};
use super::survey::Survey;
use super::{Project, Spec};
use crate::manifest::lock::Conflicts;
use crate::manifest::package::Role;
use crate::model::{ChangeSet, Diagnostic, Error, Location, Result, Version};
use crate::stacks::edit::Edits;

#[derive(Serialize)]
pub struct Updated {
    pub component: String,
    pub from: Option<Version>,
    pub to: Version,
    pub manifest: Option<Location>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub updates: Vec<Updated>,
    pub targets: Vec<Pulled>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, specs: &[Spec], force: bool) -> Result<Outcome> {
    let survey = project.survey()?;
    let names: Vec<String> = specs.iter().map(|spec| spec.component.clone()).collect();
    let mut named = BTreeMap::new();
    for spec in specs {
        named.insert(survey.component(&spec.component)?, spec.checked_version()?);
    }
    let upstreams = Error::collect(outdated::upstreams(project, &survey, &names)?)?;
    if let Some(component) = named.keys().find(|component| {
        upstreams
            .iter()
            .all(|upstream| survey.package_components[upstream.index] != **component)
    }) {
        return Diagnostic::error(format!(
            "{component} has no source with a list of versions to update from"
        ))
        .hint(survey.remote_hint(component).unwrap_or_else(|| {
            "only git, OCI and registry sources that use `{{.Version}}` have one; edit `version` \
             by hand"
                .into()
        }))
        .fail();
    }

    let mut outcome = Outcome::default();
    let (mut edits, mut selection, mut locking) =
        (Edits::default(), Selection::default(), Locking::Extend);
    let mut moved = BTreeMap::new();
    for upstream in leading(&survey, &upstreams) {
        let (package, component) = (upstream.package, &survey.package_components[upstream.index]);
        let Some(to) = choose(
            upstream,
            component,
            named.get(component).and_then(Option::as_ref),
        )?
        else {
            continue;
        };
        let site = package.version.as_ref().and_then(|version| version.site());
        let mut version = None;
        match (
            &package.role,
            site.as_ref()
                .and_then(|site| Some((&site.file, site.span.clone()?))),
        ) {
            _ if package.range().is_some() => locking = Locking::Refresh,
            // A version folder keeps its own component.yaml, so the new version gets a new one.
            (Role::Component, _) if package.family().is_some() => version = Some(to.to_string()),
            (_, Some((file, span))) => edits.splice(file, span, to.to_string()),
            (_, None) => continue,
        }
        if package.family().is_none() && survey.stacks.of(component).next().is_some() {
            project.observer.notice(
                Diagnostic::warning(format!(
                    "{component} has no version folders, so every stage gets {to} at once"
                ))
                .hint(format!(
                    "`vend adopt {component}` lets it go stage by stage"
                )),
            );
        }
        moved.insert(upstream.index, to.clone());
        let site = site.filter(|_| version.is_none() && package.range().is_none());
        selection.specs.push(Spec {
            component: component.clone(),
            version,
        });
        outcome.updates.push(Updated {
            component: component.clone(),
            from: upstream.current.clone(),
            to,
            manifest: site.map(|site| site.location()),
        });
    }
    if outcome.updates.is_empty() {
        return Ok(outcome);
    }

    let mut changes = edits.apply(survey.files)?;
    let edited = changes.over(survey.files);
    let after = Survey::take(project, &edited, Conflicts::Refuse)?;
    let updated: BTreeSet<&String> = moved
        .keys()
        .map(|index| &survey.package_components[*index])
        .collect();
    for (index, (old, new)) in survey
        .manifests
        .packages
        .iter()
        .zip(&after.manifests.packages)
        .enumerate()
    {
        let component = &survey.package_components[index];
        let as_planned = moved.get(&index).map_or_else(
            || updated.contains(component),
            |to| to.as_str() == new.written_version(),
        );
        if old.written_version() != new.written_version() && !as_planned {
            return Diagnostic::error(format!(
                "{component} shares this version through an anchor, and would move too"
            ))
            .or_at(old.version.as_ref().and_then(|version| version.location()))
            .hint("give each source its own `version`")
            .fail();
        }
    }
    let pulled = pull::prepare(project, &after, &selection, Options { locking, force })?;
    drop(after);
    changes.extend(pulled.changes);
    project.workspace.commit(&changes)?;
    Ok(Outcome {
        targets: pulled.targets,
        changes,
        ..outcome
    })
}

/// Where a component is listed at several versions, only its newest moves: the others are there on
/// purpose.
fn leading<'u, 's>(survey: &Survey<'_>, upstreams: &'u [Upstream<'s>]) -> Vec<&'u Upstream<'s>> {
    let lag = |upstream: &Upstream<'_>| {
        upstream
            .current
            .as_ref()
            .and_then(|current| newer_than(&upstream.published, current))
    };
    let is_passed_over = |upstream: &Upstream<'_>| {
        let kin = upstreams.iter().filter(|other| {
            survey.package_components[other.index] == survey.package_components[upstream.index]
                && other.published == upstream.published
        });
        kin.filter_map(lag)
            .min()
            .zip(lag(upstream))
            .is_some_and(|(least, own)| own > least)
    };
    // An unversioned folder beside version folders is one that other code refers into, in every
    // stage at once.
    let is_kept = |upstream: &Upstream<'_>| {
        upstream.package.family().is_none()
            && survey
                .packages(&survey.package_components[upstream.index])
                .any(|(_, other)| other.family().is_some())
    };
    upstreams
        .iter()
        .filter(|upstream| !is_passed_over(upstream) && !is_kept(upstream))
        .collect()
}

fn choose(
    upstream: &Upstream<'_>,
    component: &str,
    named: Option<&Version>,
) -> Result<Option<Version>> {
    let Some(named) = named else {
        // A branch or a commit is a choice that a number should not replace unasked.
        let is_behind = |allowed: &Version| match &upstream.current {
            Some(current) => newer_than(std::slice::from_ref(allowed), current) == Some(1),
            None => upstream.package.range().is_some(),
        };
        return Ok(upstream.allowed.clone().filter(is_behind));
    };
    let constraints = &upstream.package.constraints;
    let is_free = constraints.range.is_none()
        && constraints.excluded.is_empty()
        && !constraints.no_prereleases;
    if upstream.package.range().is_some() || !(is_free || constraints.admits(named)) {
        let hint = format!(
            "change the manifest's range or constraints, or add it beside the others with `vend \
             pull {component}@{named}`"
        );
        return Diagnostic::error(format!(
            "the manifest does not let {component} be set to {named}"
        ))
        .or_at(upstream.package.location())
        .hint(hint)
        .fail();
    }
    Ok(Some(named.clone()).filter(|named| upstream.current.as_ref() != Some(named)))
}
