//! Rules about folders, the lock and state addresses.

use std::collections::{BTreeSet, HashMap};

use super::Subject;
use crate::model::rule::{Finding, Rule};
use crate::model::state::{Certainty, State};
use crate::model::{Diagnostic, RelPath, Result};
use crate::ops::adopt::{self, Risk};
use crate::policy;
use crate::sys::repo;

pub fn pins(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let (survey, env) = (subject.survey, subject.project.env);
    let missing: BTreeSet<&RelPath> = survey
        .pinned_folders()
        .into_iter()
        .filter(|dir| !survey.has_code(dir))
        .collect();
    // A locked folder that git ignores is not meant to be there until a pull.
    let probes: Vec<RelPath> = missing
        .iter()
        .filter_map(|dir| {
            Some(dir.join(survey.lock.targets.get(dir)?.files.keys().next()?.as_str()))
        })
        .collect();
    let ignored = repo::ignored(&env.root, &env.variables, &probes)?;
    let findings = survey.stacks.instances.iter().filter_map(|instance| {
        let dir = instance.dir().filter(|dir| {
            missing.contains(dir) && !ignored.iter().any(|probe| probe.is_within(dir))
        })?;
        let pull = format!(
            "correct the pin, or run `vend pull {}` and commit the result",
            policy::spec(
                instance.component.as_deref()?,
                Some(instance.version.as_ref()?)
            )
        );
        Some(
            Rule::MissingFolder
                .finds(
                    Diagnostic::error(format!(
                        "{} is pinned to {dir}, which is missing",
                        instance.id
                    ))
                    .hint(pull),
                )
                .on(instance),
        )
    });
    Ok(findings.collect())
}

pub fn lock(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (dir, entry) in &subject.survey.lock.targets {
        let spec = policy::spec(&entry.component, entry.version.as_ref());
        let drift = entry.drift(subject.survey.files, dir)?;
        if let Some(first) = drift
            .changed
            .first()
            .or(drift.missing.first())
            .filter(|_| drift.missing.len() < entry.files.len())
        {
            let problem = Diagnostic::error(format!("{dir} differs from the lock"))
                .at(first)
                .details(drift.lines())
                .hints(drift.hint());
            findings.push(
                Rule::LockDrift
                    .finds(problem.hint(format!(
                        "restore it with `vend pull {spec} --force`; a change belongs in a new \
                         version"
                    )))
                    .of(&entry.component),
            );
        }
        let mut records = subject
            .records
            .of(&entry.component)
            .iter()
            .filter(|stored| stored.record.to == entry.version && stored.record.vendored.is_some());
        let is_single = subject
            .survey
            .lock
            .targets
            .values()
            .filter(|other| {
                (&other.component, &other.version) == (&entry.component, &entry.version)
            })
            .count()
            == 1;
        if let Some(stored) = records
            .next_back()
            .filter(|stored| is_single && stored.record.vendored != Some(entry.digest()))
        {
            let problem = Diagnostic::error(format!(
                "{spec} is locked with other files than it had when it was pinned"
            ))
            .at(stored.location.clone());
            findings.push(
                Rule::VersionChanged
                    .finds(problem.hint(
                        "restore the folder and its lock entry from git, and publish the change \
                         as a new version",
                    ))
                    .of(&entry.component),
            );
        }
    }
    Ok(findings)
}

pub fn state(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (id, risks) in adopt::risks(subject.project, subject.survey)? {
        let Some(instance) = subject
            .survey
            .stacks
            .get(id)
            .filter(|instance| instance.version.is_some())
        else {
            continue;
        };
        findings.extend(risks.into_iter().filter_map(|risk| {
            let problem = match risk {
                Risk::Unversioned => return None,
                Risk::AddressFollowsFolder { now, after } => Diagnostic::error(format!(
                    "the next move would change the state address of {id}"
                ))
                .details([format!("now:   {now}"), format!("after: {after}")])
                .hint(format!(
                    "run `vend adopt {}`",
                    policy::spec(instance.component.as_deref()?, None)
                )),
                Risk::LocalState { file } => Diagnostic::error(format!(
                    "the next move would leave the local state of {id} behind"
                ))
                .detail(file)
                .hint("move the state to a remote backend, or out of the folder"),
            };
            Some(Rule::UnstableState.finds(problem).on(instance))
        }));
    }
    Ok(findings)
}

/// An heir inherits a workspace that was written out for its base, and with it the base's state.
pub fn shared_state(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let mut owners = HashMap::new();
    let atmos = subject
        .survey
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.hcl_pin().is_none());
    let findings = atmos.filter_map(|instance| {
        let State::Elsewhere {
            address,
            certainty: Certainty::Known,
        } = instance.state.as_ref()?
        else {
            return None;
        };
        let first = owners.insert(address, &instance.id)?;
        let problem = Diagnostic::error(format!(
            "{} has the same state as {first}, so applying one would undo the other",
            instance.id
        ))
        .detail(address);
        Some(
            Rule::SharedState
                .finds(problem.hint(
                    "give the newer one a workspace of its own, with the \
                     `metadata.terraform_workspace…` key that it inherits",
                ))
                .on(instance),
        )
    });
    Ok(findings.collect())
}
