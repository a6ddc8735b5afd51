//! `rollout`: one pull request for each wave. Progress follows from the default branch and the
//! forge alone.

mod checkout;
mod describe;
mod preview;
mod provider;
mod step;

use std::collections::BTreeMap;

use checkout::Checkout;
pub use preview::{Preview, State, Wave};
use step::Step;
pub use step::{Progress, Stepped};

use super::{Project, Spec};
use crate::history::record::{Kind, Rollout};
use crate::model::{Error, Result, Version};
use crate::policy::Lockstep;

pub enum Subject {
    Component { spec: Spec, from: Option<String> },
    Provider { source: String, version: Version },
}

impl Subject {
    fn preview(&self, project: &Project<'_>) -> Result<Preview> {
        match self {
            Self::Component { spec, from } => preview::preview(project, spec, from.as_deref()),
            Self::Provider { source, version } => provider::preview(project, source, version),
        }
    }
}

/// One for each listed project, by its repository; without a list, one for the working tree.
pub fn preview(control: &Project<'_>, subject: &Subject) -> Result<Vec<(Option<String>, Preview)>> {
    if control.settings.rollout.projects.is_empty() {
        return Ok(vec![(None, subject.preview(control)?)]);
    }
    let checkouts = Checkout::all(control)?;
    Ok(checkouts
        .iter()
        .map(|checkout| Some(checkout.name.clone()))
        .zip(previews(control, &checkouts, subject)?)
        .collect())
}

fn previews(
    control: &Project<'_>,
    checkouts: &[Checkout<'_>],
    subject: &Subject,
) -> Result<Vec<Preview>> {
    Error::collect(
        checkouts.iter().map(|checkout| {
            Step { control, checkout }.in_project(|project| subject.preview(project))
        }),
    )
}

pub fn apply(control: &Project<'_>, subject: &Subject) -> Result<Vec<Stepped>> {
    let checkouts = Checkout::all(control)?;
    let previews = previews(control, &checkouts, subject)?;
    let is_stopped = previews
        .iter()
        .flat_map(|preview| &preview.waves)
        .any(|wave| wave.state == State::Stopped);
    let projects = || checkouts.iter().zip(&previews);
    let take = |(checkout, preview): (&Checkout<'_>, &Preview), waves| Stepped {
        repository: checkout.name.clone(),
        progress: if is_stopped {
            Progress::Stopped
        } else {
            Step { control, checkout }.take(preview, waves)
        },
        preview: preview.clone(),
    };
    let is_open = |stepped: &Stepped| !matches!(stepped.progress, Progress::Complete);
    // The canaries of all projects go together, ahead of the rest.
    let leads = |(_, preview): &(_, &Preview)| {
        checkouts.len() > 1
            && preview.waves[0].canary
            && preview
                .waves
                .iter()
                .skip(1)
                .all(|wave| wave.state != State::Done)
    };
    let canaries: Vec<Stepped> = projects()
        .filter(leads)
        .map(|project| take(project, 1))
        .filter(is_open)
        .collect();
    if !canaries.is_empty() {
        return Ok(canaries);
    }
    let mut steps = Vec::new();
    for project in projects() {
        steps.push(take(project, usize::MAX));
        if steps.iter().any(is_open) {
            break;
        }
    }
    Ok(steps)
}

/// Advances the latest rollout of each component, unless it was given up.
pub fn resume(control: &Project<'_>) -> Result<Vec<Stepped>> {
    let mut begun = BTreeMap::new();
    let checkouts = Checkout::all(control)?;
    for checkout in &checkouts {
        let records =
            Step { control, checkout }.in_project(|project| project.records(project.files()))?;
        for component in records.components() {
            begun
                .entry(component.to_owned())
                .or_insert_with(Vec::new)
                .extend_from_slice(records.of(component));
        }
    }
    let mut steps = Vec::new();
    for (component, mut records) in begun {
        records.sort_by_key(|stored| stored.record.time);
        let Some(Rollout { to, from }) = records
            .iter()
            .rev()
            .find_map(|stored| stored.record.rollout.as_ref())
        else {
            continue;
        };
        let rejects = |checkout| {
            Step { control, checkout }.in_project(|project| is_rejected(project, &component, to))
        };
        // A project that cannot be read says so below.
        if checkouts
            .iter()
            .any(|checkout| rejects(checkout).unwrap_or(false))
        {
            continue;
        }
        // One rollout's trouble must not hold up the others.
        match apply(
            control,
            &Subject::Component {
                spec: Spec {
                    component,
                    version: Some(to.to_string()),
                },
                from: from.clone(),
            },
        ) {
            Ok(taken) => steps.extend(
                taken
                    .into_iter()
                    .filter(|stepped| !matches!(stepped.progress, Progress::Complete)),
            ),
            Err(error) => error
                .diagnostics
                .into_iter()
                .for_each(|problem| control.observer.notice(problem)),
        }
    }
    Ok(steps)
}

fn is_rejected(project: &Project<'_>, component: &str, version: &Version) -> Result<bool> {
    let records = project.records(project.files())?;
    if records
        .of(component)
        .iter()
        .all(|stored| stored.record.kind != Kind::Reject)
    {
        return Ok(false);
    }
    let survey = project.survey()?;
    let ledger = project.ledger(&survey, &records, component);
    let lockstep = Lockstep::new(
        &ledger,
        &project.settings,
        survey.supply(component, Some(version)),
        project.now,
    );
    Ok(lockstep.rejection(version).is_some())
}
