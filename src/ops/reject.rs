//! `reject`: bars versions from further stages.

use serde::Serialize;

use super::{Project, Spec};
use crate::history::record::Kind;
use crate::model::text::{list, unknown};
use crate::model::{ChangeSet, Diagnostic, Result, Version};
use crate::policy::{self, Lockstep};

pub struct Request {
    pub spec: Spec,
    pub reason: Option<String>,
    pub undo: bool,
    pub force: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    pub component: String,
    pub rejected: bool,
    /// The known versions whose standing changed.
    pub versions: Vec<Version>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let Some(written) = &request.spec.version else {
        return Diagnostic::error("no version is given")
            .hint(format!(
                "write `{}@VERSION`, or `@FROM..TO` for a run of them",
                request.spec.component
            ))
            .caused_by(crate::model::Cause::Usage)
            .fail();
    };
    let (from, to) = written.split_once("..").unwrap_or((written, written));
    let (from, to) = (Version::checked(from)?, Version::checked(to)?);
    let survey = project.survey()?;
    let component = survey.component(&request.spec.component)?;
    let records = project.records(survey.files)?;
    let ledger = project.ledger(&survey, &records, &component);
    let mut supply = survey.supply(&component, None);
    // A remote version is at hand without being vendored, so it can be barred before any stage
    // takes it.
    if survey.is_remote(&component) {
        supply.available.extend(
            [&from, &to]
                .into_iter()
                .filter(|version| version.number().is_some())
                .cloned(),
        );
    }
    let lockstep = Lockstep::new(&ledger, &project.settings, supply, project.now);
    let order = &lockstep.order;
    if let Some(stranger) = [&from, &to]
        .into_iter()
        .find(|version| !order.knows(version))
    {
        let pull = format!(
            "to reject one that is not vendored yet, first run `vend pull {}`",
            policy::spec(&component, Some(stranger))
        );
        return unknown(
            "version",
            stranger.as_str(),
            order.versions().rev().map(Version::as_str),
        )
        .hint(pull)
        .fail();
    }
    if order.is_newer(&from, &to) {
        return Diagnostic::error(format!("{from} is newer than {to}"))
            .hint(format!("write the run as `{component}@{to}..{from}`"))
            .fail();
    }

    let in_run = order
        .versions()
        .filter(|version| (order.rank(&from)..=order.rank(&to)).contains(&order.rank(version)));
    let versions: Vec<Version> = in_run
        .filter(|version| lockstep.rejection(version).is_some() == request.undo)
        .cloned()
        .collect();
    let mut changes = ChangeSet::default();
    if !versions.is_empty() {
        let mut record = project.record(
            if request.undo {
                Kind::Unreject
            } else {
                Kind::Reject
            },
            &component,
            request.reason.as_deref(),
        );
        (record.from, record.to) = (Some(from), Some(to));
        changes = project.write_history(survey.files, &[record], request.force)?;
    }
    project.workspace.commit(&changes)?;
    for stage in lockstep.stages().iter().filter(|_| !request.undo) {
        let pinned = lockstep.sorted(
            lockstep
                .present(stage)
                .filter_map(|runner| runner.pin())
                .filter(|pin| versions.contains(pin)),
        );
        if !pinned.is_empty() {
            let hint = format!(
                "promote a newer version, or run `{}`",
                policy::rollback_command(&component, None, stage)
            );
            project.observer.notice(
                Diagnostic::warning(format!("{stage} is still on {component} {}", list(pinned)))
                    .hint(hint),
            );
        }
    }
    Ok(Outcome {
        component,
        rejected: !request.undo,
        versions,
        changes,
    })
}
