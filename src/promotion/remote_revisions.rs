//! Locks the remote modules and providers that a move takes.
//!
//! The commit or digest of a remote version is locked when a stage first takes the version, and is
//! checked before the next stage takes it. A provider is locked by running Terraform in an empty
//! folder. Only that provider's entry is copied into the root's lock file, so no other provider can
//! move.

use std::collections::{BTreeMap, BTreeSet};

use super::plan;
use crate::fetch::{Request, Shape, Want};
use crate::gate::Scratch;
use crate::gate::terraform::WorkingDir;
use crate::manifest::lock::Lock;
use crate::model::address::long_name;
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, RelPath, Result, Severity, Source, Version};
use crate::policy::destination::{moved_tag, nothing_to_compare};
use crate::policy::sources::SourceCheck;
use crate::project::{Project, Snapshot};
use crate::stacks::terraform::provider_pin;
use crate::stacks::terraform::providers::{self, LOCK_FILE};
use crate::stacks::{Code, Instance, Repin};
use crate::syntax::hcl;
use crate::vendoring::upstream::remote_source;

/// When to ask a source which commit or digest a version points to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    Always,
    /// Ask only if the pin itself holds a commit or digest, and the new value is not yet known.
    OnlyForEdits,
    /// Ask, but carry on if the source does not answer. A tag that has moved gives only a warning,
    /// because a rollback must not be stopped.
    IfPossible,
}

/// Finds the commit or digest of each repin's version, and adds new ones to the lock.
pub fn lock_remote_revisions(
    snapshot: &Snapshot<'_>,
    repins: &mut [Repin<'_>],
    lock: &mut Lock,
    asking: Asking,
) -> Result<()> {
    let mut asked: BTreeMap<(&String, Version), String> = BTreeMap::new();
    let mut warned = BTreeSet::new();
    let mut compared = BTreeSet::new();
    let mut elsewhere = BTreeMap::new();
    for repin in repins {
        let instance = repin.instance;
        let (Code::Remote { address, .. }, Some(module)) =
            (&instance.code, instance.remote_module())
        else {
            continue;
        };
        let version = repin.version.clone();
        let locked = lock.remote(address, &version).cloned();
        repin.revision = locked.or_else(|| {
            elsewhere
                .entry((address, version.clone()))
                .or_insert_with(|| pinned_elsewhere(snapshot, instance, &version))
                .clone()
        });
        if asking != Asking::OnlyForEdits
            && compared.insert((address, &instance.pipeline, version.clone()))
        {
            require_code_that_ran(snapshot, instance, &version, asking)?;
        }
        if asking == Asking::OnlyForEdits && (module.revision.is_none() || repin.revision.is_some())
        {
            continue;
        }
        if asking == Asking::IfPossible && (module.revision.is_none() || repin.revision.is_some()) {
            if warned.insert((address, version.clone())) {
                snapshot
                    .project
                    .observer
                    .notice_all(warning_for_rollback(snapshot, repin, address));
            }
            continue;
        }

        let Some(source) = source_to_ask(snapshot, instance, address, &version) else {
            continue;
        };
        let current = match asked.get(&(address, version.clone())) {
            Some(current) => current.clone(),
            None => ask(snapshot, instance, &source)?,
        };
        if let Some(known) = &repin.revision
            && !current.starts_with(known)
        {
            return moved_tag(address, &version, known, &current)
                .or_at(instance.location())
                .fail();
        }
        if repin.revision.is_none()
            && let Some(component) = &instance.component
            && let Some(ledger) = snapshot.ledgers()?.get(component)
        {
            snapshot.project.observer.notice_all(nothing_to_compare(
                ledger,
                &snapshot.project.pipeline,
                instance,
                &version,
            ));
        }
        asked.insert((address, version.clone()), current.clone());
        lock.remotes
            .entry(address.clone())
            .or_default()
            .insert(version, current.clone());
        repin.revision = Some(current);
    }
    Ok(())
}

/// Checks that a version has the same code as in the stage that ran it from another address. A
/// difference stops a promotion, and gives only a warning in a rollback.
fn require_code_that_ran(
    snapshot: &Snapshot<'_>,
    instance: &Instance,
    version: &Version,
    asking: Asking,
) -> Result<()> {
    let Snapshot {
        project,
        stacks,
        lock,
        ..
    } = snapshot;
    let check = SourceCheck {
        stacks,
        lock,
        pipeline: &project.pipeline,
        sources: project.fetcher(),
    };
    let ledgers = snapshot.ledgers()?;
    let ledger = instance
        .component
        .as_ref()
        .and_then(|component| ledgers.get(component));
    match ledger.and_then(|ledger| check.of(ledger, instance, version)) {
        Some(problem) if problem.is_error() && asking == Asking::Always => problem.fail(),
        doubt => {
            project
                .observer
                .notice_all(doubt.map(|problem| problem.with_severity(Severity::Warning)));
            Ok(())
        }
    }
}

/// Returns a warning if the version's tag has moved, or if that could not be checked.
fn warning_for_rollback(
    snapshot: &Snapshot<'_>,
    repin: &Repin<'_>,
    address: &str,
) -> Option<Diagnostic> {
    let Repin {
        instance,
        version,
        revision,
        ..
    } = repin;
    let source = source_to_ask(snapshot, instance, address, version)?;
    let current = match ask(snapshot, instance, &source) {
        Ok(current) => current,
        Err(error) => {
            return Some(
                Diagnostic::warning(format!(
                    "{} {version} was not checked against its source",
                    long_name(address)
                ))
                .detail(error.message())
                .details(error.into_iter().flat_map(|problem| problem.details))
                .hint("`terraform init` will need that source"),
            );
        }
    };
    let known = revision
        .as_ref()
        .filter(|known| !current.starts_with(*known))?;
    let hint = if instance.remote_module()?.revision.is_some() {
        "the pin names the commit that ran, so it is not affected".to_owned()
    } else {
        format!("to run what ran before, put its commit in place of the tag: `?ref={known}`")
    };
    Some(
        Diagnostic::warning(format!(
            "the tag {version} of {address} has moved since the stages took it"
        ))
        .or_at(instance.location())
        .details([format!("locked: {known}"), format!("now:    {current}")])
        .hint(hint),
    )
}

/// The commit or digest by which another instance pins the same module at that version.
fn pinned_elsewhere(
    snapshot: &Snapshot<'_>,
    instance: &Instance,
    version: &Version,
) -> Option<String> {
    let mut peers = snapshot
        .stacks
        .instances
        .iter()
        .filter(|other| other.code == instance.code && other.version.as_ref() == Some(version));
    peers.find_map(|other| other.remote_module()?.revision.clone())
}

/// Returns the source of a version, or reports a warning and returns `None` if the source cannot be
/// asked.
fn source_to_ask(
    snapshot: &Snapshot<'_>,
    instance: &Instance,
    address: &str,
    version: &Version,
) -> Option<Source> {
    let project = snapshot.project;
    let why = if !project.fetcher().is_online() {
        "this command is offline"
    } else if let Some(source) = remote_source(instance, version) {
        return Some(source);
    } else {
        "its address cannot be evaluated"
    };
    project.observer.notice(Diagnostic::warning(format!(
        "{} {version} was not checked against its source: {why}",
        long_name(address)
    )));
    None
}

fn ask(snapshot: &Snapshot<'_>, instance: &Instance, source: &Source) -> Result<String> {
    let request = Request {
        shape: Shape::Presence,
        ..Request::whole(source, Want::Latest)
    };
    match snapshot.project.fetcher().fetch(&request) {
        Ok(fetched) => Ok(fetched.revision.to_string()),
        Err(error) => Err(error
            .or_at(instance.location())
            .map(|problem| problem.hint("`--offline` moves the pin without asking the source"))),
    }
}

/// Computes the new `.terraform.lock.hcl` entry for each repin of a provider. Terraform runs once
/// for each provider and version.
pub fn lock_providers(project: &Project<'_>, repins: &mut [Repin<'_>]) -> Result<()> {
    let mut known: BTreeMap<(String, Version), hcl::Block> = BTreeMap::new();
    for repin in repins {
        let Some(locked) = repin.instance.locked_provider(project.files())? else {
            continue;
        };
        if locked.platforms > project.settings.platforms.len().max(1) {
            let message = format!(
                "this lock file has hashes for {} platforms, and some would be lost",
                locked.platforms
            );
            return Diagnostic::error(message)
                .at(locked.location)
                .hint("list them all under `platforms` in vend.yaml")
                .fail();
        }
        let path = &locked.location.file;
        let text = project.files().text(path)?.unwrap_or_default();
        let old = provider_pin::lock_entry(path, &text, &locked.address)?;
        let key = (old.label().to_owned(), repin.version.clone());
        if !known.contains_key(&key) {
            known.insert(key.clone(), lock_alone(project, &key.0, &key.1)?);
        }
        repin.lock_entry = Some(known[&key].clone());
    }
    Ok(())
}

fn lock_alone(project: &Project<'_>, source: &str, version: &Version) -> Result<hcl::Block> {
    let name = source.rsplit('/').next().unwrap_or(source);
    let providers = serde_json::json!({name: {"source": source, "version": version}});
    let code = serde_json::json!({"terraform": {"required_providers": providers}});
    let scratch = Scratch::of(&MemoryFiles::default())?;
    scratch.write(&RelPath::new("main.tf.json"), code.to_string().as_bytes())?;
    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let text = project.observer.during(&format!("Locking {source}"), || {
        WorkingDir::new(&terraform, &scratch, &RelPath::root())?.lock(&project.settings.platforms)
    })?;
    provider_pin::lock_entry(&RelPath::new(LOCK_FILE), &text, &providers::address(source))
}
