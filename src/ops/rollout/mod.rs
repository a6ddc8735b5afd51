//! `rollout`: one pull request for each wave. Progress follows from the default branch and the
//! forge alone.

mod advance;
mod checkout;
mod component;
mod describe;
mod preview;
mod provider;

use std::collections::BTreeMap;

use self::advance::Reach;
pub use self::advance::{Advanced, Progress};
use self::checkout::Checkout;
pub use self::preview::{Preview, Wave};
use crate::history::EventKind;
use crate::history::record::Rollout;
use crate::model::{ComponentId, Error, Result, Spec, Version};
use crate::policy::waves::WaveState;
use crate::project::Project;

/// What is to be rolled out.
pub enum Request {
    Component {
        spec: Spec,
        /// Only the pins on this version move.
        from: Option<String>,
    },
    Provider {
        source: String,
        version: Version,
    },
}

impl Request {
    fn preview(&self, project: &Project<'_>) -> Result<Preview> {
        match self {
            Self::Component { spec, from } => component::preview(project, spec, from.as_deref()),
            Self::Provider { source, version } => provider::preview(project, source, version),
        }
    }
}

/// The waves in one project.
pub struct ProjectPreview {
    /// None for the working tree.
    pub repository: Option<String>,
    pub preview: Preview,
}

/// One for each project that the settings list, or without a list one for the working tree.
pub fn preview(control: &Project<'_>, request: &Request) -> Result<Vec<ProjectPreview>> {
    if control.settings.rollout.projects.is_empty() {
        return Ok(vec![ProjectPreview {
            repository: None,
            preview: request.preview(control)?,
        }]);
    }
    let checkouts = Checkout::all(control)?;
    let previews = previews(&checkouts, request)?;
    Ok(checkouts
        .iter()
        .zip(previews)
        .map(|(checkout, preview)| ProjectPreview {
            repository: Some(checkout.name.clone()),
            preview,
        })
        .collect())
}

fn previews(checkouts: &[Checkout<'_>], request: &Request) -> Result<Vec<Preview>> {
    Error::collect(
        checkouts
            .iter()
            .map(|checkout| checkout.in_project(|project| request.preview(project))),
    )
}

/// Takes the next step that is due. Projects go one after another, apart from their canaries.
pub fn apply(control: &Project<'_>, request: &Request) -> Result<Vec<Advanced>> {
    let checkouts = Checkout::all(control)?;
    let previews = previews(&checkouts, request)?;
    let is_stopped = previews.iter().any(Preview::is_stopped);
    let advance = |checkout: &Checkout<'_>, preview: &Preview, reach| Advanced {
        repository: checkout.name.clone(),
        preview: preview.clone(),
        progress: if is_stopped {
            Progress::Stopped
        } else {
            advance::take_step(checkout, preview, reach)
        },
    };

    // The canaries of all projects go together, ahead of the rest.
    let mut steps = Vec::new();
    for (checkout, preview) in checkouts.iter().zip(&previews) {
        let is_at_canary = preview.waves[0].canary
            && preview.waves[1..]
                .iter()
                .all(|wave| wave.state != WaveState::Done);
        if checkouts.len() > 1 && is_at_canary {
            steps.push(advance(checkout, preview, Reach::FirstWave));
        }
    }
    steps.retain(Advanced::is_under_way);
    if !steps.is_empty() {
        return Ok(steps);
    }

    for (checkout, preview) in checkouts.iter().zip(&previews) {
        steps.push(advance(checkout, preview, Reach::AllWaves));
        if steps.iter().any(Advanced::is_under_way) {
            break;
        }
    }
    Ok(steps)
}

/// Advances the latest rollout of each component, unless it was given up.
pub fn resume(control: &Project<'_>) -> Result<Vec<Advanced>> {
    let checkouts = Checkout::all(control)?;
    let mut steps = Vec::new();
    for (component, Rollout { to, from }) in latest_rollouts(&checkouts)? {
        // A project that cannot be read says so below.
        let rejects = |checkout: &Checkout<'_>| {
            checkout
                .in_project(|project| is_rejected(project, &component, &to))
                .unwrap_or(false)
        };
        if checkouts.iter().any(rejects) {
            continue;
        }
        // One rollout's trouble must not hold up the others.
        match apply(
            control,
            &Request::Component {
                spec: Spec::new(&component, Some(&to)),
                from,
            },
        ) {
            Ok(taken) => steps.extend(taken.into_iter().filter(Advanced::is_under_way)),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(steps)
}

fn latest_rollouts(checkouts: &[Checkout<'_>]) -> Result<BTreeMap<ComponentId, Rollout>> {
    let mut all = Vec::new();
    for checkout in checkouts {
        let records = checkout.in_project(|project| project.records(project.files()))?;
        all.extend(
            records
                .components()
                .flat_map(|component| records.of(component))
                .cloned(),
        );
    }
    all.sort_by_key(|stored| stored.record.time);
    let mut latest = BTreeMap::new();
    for stored in all {
        if let Some(rollout) = stored
            .record
            .as_move()
            .and_then(|moved| moved.rollout.clone())
        {
            latest.insert(stored.record.component.clone(), rollout);
        }
    }
    Ok(latest)
}

fn is_rejected(project: &Project<'_>, component: &ComponentId, version: &Version) -> Result<bool> {
    // Most components have no rejection, and then their history need not be read.
    if project
        .records(project.files())?
        .of(component)
        .iter()
        .all(|stored| stored.record.kind() != EventKind::Reject)
    {
        return Ok(false);
    }
    let snapshot = project.snapshot()?;
    let component = snapshot.component_as_seen(component)?;
    Ok(component.lockstep(Some(version)).is_rejected(version))
}
