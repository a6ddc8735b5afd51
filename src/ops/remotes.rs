//! A remote version is not vendored: its commit or digest is locked when a stage first takes it,
//! and checked before the next.

use std::collections::BTreeMap;

use super::Project;
use super::survey::Survey;
use crate::fetch::{Request, Want};
use crate::manifest::lock::Lock;
use crate::model::instance::Code;
use crate::model::{Diagnostic, Instance, Result, Source, Version};
use crate::stacks::edit::{Repin, with_query};

/// The instance's source at another version, unless it cannot be evaluated.
pub fn source_at(instance: &Instance, version: &Version) -> Option<Source> {
    let written = instance.hcl_pin()?.source.as_ref()?.expose();
    let written = if version.as_str().starts_with("sha256:") {
        written.to_owned()
    } else {
        written.replace("digest=", "tag=")
    };
    Source::parse(
        &["ref", "version", "tag", "digest"]
            .iter()
            .fold(written, |source, key| {
                with_query(&source, key, version.as_str())
            }),
    )
    .ok()
    .filter(|source| crate::fetch::require_supported(source).is_ok())
}

/// Gives each repin its revision, and locks those that are new. Without `verify`, a source is asked
/// only for what an edit needs.
pub fn settle(
    project: &Project<'_>,
    survey: &Survey<'_>,
    repins: &mut [Repin<'_>],
    lock: &mut Lock,
    verify: bool,
) -> Result<()> {
    let mut asked: BTreeMap<(String, Version), String> = BTreeMap::new();
    for repin in repins {
        let (Code::Remote { address, .. }, Some(pin)) =
            (&repin.instance.code, repin.instance.hcl_pin())
        else {
            continue;
        };
        let version = repin.version.clone();
        let peers = survey.stacks.instances.iter().filter(|other| {
            other.code == repin.instance.code && other.version.as_ref() == Some(&version)
        });
        let known = lock
            .remotes
            .get(address)
            .and_then(|versions| versions.get(&version))
            .cloned()
            .or_else(|| {
                peers
                    .filter_map(|other| other.hcl_pin()?.revision.clone())
                    .next()
            });
        repin.revision.clone_from(&known);
        if !verify && (pin.revision.is_none() || known.is_some()) {
            continue;
        }
        let Some(source) =
            source_at(repin.instance, &version).filter(|_| project.fetcher().is_online())
        else {
            let why = if project.fetcher().is_online() {
                "its address cannot be evaluated"
            } else {
                "this command is offline"
            };
            project.observer.notice(Diagnostic::warning(format!(
                "{address} {version} was not checked against its source: {why}"
            )));
            continue;
        };
        let current = match asked.get(&(address.clone(), version.clone())) {
            Some(current) => current.clone(),
            None => {
                let fetched = project.fetcher().fetch(&Request {
                    shape: crate::fetch::Shape::Presence,
                    ..Request::whole(&source, Want::Latest)
                });
                let unchecked = |problem: Diagnostic| {
                    problem
                        .or_at(repin.instance.location())
                        .hint("`--offline` moves the pin without asking the source")
                };
                fetched
                    .map_err(|error| error.map(unchecked))?
                    .revision
                    .to_string()
            }
        };
        if let Some(known) = known.filter(|known| !current.starts_with(known.as_str())) {
            return Diagnostic::error(format!(
                "TAG MOVED: {address} {version} is no longer what the earlier stages took"
            ))
            .or_at(repin.instance.location())
            .details([format!("locked: {known}"), format!("now:    {current}")])
            .hint("ask the source's owner to move it back; new content needs a new version")
            .fail();
        }
        asked.insert((address.clone(), version.clone()), current.clone());
        lock.remotes
            .entry(address.clone())
            .or_default()
            .insert(version, current.clone());
        repin.revision = Some(current);
    }
    Ok(())
}
