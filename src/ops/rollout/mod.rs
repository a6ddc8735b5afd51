//! `rollout`: one pull request for each wave. Progress follows from the default branch and the
//! forge alone.

mod advance;
mod awaited;
mod checkout;
mod component;
mod describe;
mod preview;
mod provider;
pub mod train;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::advance::Reach;
pub use self::advance::{Advanced, Progress};
use self::checkout::Checkout;
pub use self::describe::Off;
pub use self::preview::{Preview, Wave};
use crate::history::record::Rollout;
use crate::history::{EventKind, Stored};
use crate::model::{ComponentId, Error, PipelineName, Result, Spec, Version};
use crate::policy::waves::WaveState;
use crate::project::Project;
use crate::receipts::statuses::Landed;
use crate::stacks::Instance;
use crate::stacks::terraform::providers::address;

/// What is to be rolled out.
#[derive(Clone)]
pub enum Request {
    Component {
        spec: Spec,
        /// Only the pins on this version move.
        from: Option<String>,
        /// With none, each pipeline has a rollout of its own.
        pipeline: Option<String>,
    },
    Provider {
        source: String,
        version: Version,
    },
}

impl Request {
    /// A provider that the control project lists is a component.
    fn as_listed(&self, control: &Project<'_>) -> Self {
        match self {
            Self::Provider { source, version }
                if control
                    .settings
                    .providers
                    .iter()
                    .any(|listed| address(listed) == address(source)) =>
            {
                Self::Component {
                    spec: Spec::new(&ComponentId::new(&address(source)), Some(version)),
                    from: None,
                    pipeline: None,
                }
            }
            _ => self.clone(),
        }
    }

    /// One request for each pipeline of the control project.
    fn split(&self, control: &Project<'_>) -> Result<Vec<Self>> {
        let request = self.as_listed(control);
        match &request {
            Self::Component {
                spec,
                from,
                pipeline: None,
            } if control.settings.declarations().has_pipelines()
                && control.settings.rollout.projects.is_empty() =>
            {
                let snapshot = control.snapshot()?;
                let is_ordered = |instance: &&Instance| {
                    instance
                        .stage
                        .as_ref()
                        .is_some_and(|stage| control.pipeline.contains(stage))
                };
                let instances = snapshot
                    .stacks
                    .of(&snapshot.find_component(&spec.name)?)
                    .filter(is_ordered);
                let mut pipelines: BTreeSet<_> = instances
                    .map(|instance| instance.pipeline.as_ref().map(ToString::to_string))
                    .collect();
                if pipelines.is_empty() {
                    pipelines.insert(None);
                }
                Ok(pipelines
                    .into_iter()
                    .map(|pipeline| Self::Component {
                        spec: spec.clone(),
                        from: from.clone(),
                        pipeline,
                    })
                    .collect())
            }
            _ => Ok(vec![request]),
        }
    }

    fn preview(&self, project: &Project<'_>) -> Result<Preview> {
        match self {
            Self::Component {
                spec,
                from,
                pipeline,
            } => component::preview(project, spec, from.as_deref(), pipeline.as_deref()),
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
    let each = request
        .split(control)?
        .into_iter()
        .map(|request| preview_one(control, &request));
    Ok(Error::collect(each)?.into_iter().flatten().collect())
}

fn preview_one(control: &Project<'_>, request: &Request) -> Result<Vec<ProjectPreview>> {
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
    let requests = request.split(control)?;
    if let [only] = requests.as_slice() {
        return apply_one(control, only);
    }
    let mut steps = Vec::new();
    for request in &requests {
        // One pipeline's trouble must not hold up the others.
        match apply_one(control, request) {
            Ok(taken) => steps.extend(taken),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(steps)
}

/// Makes receipts of the statuses that bear on the next wave. They stay in the throwaway clone.
fn take_in_statuses(checkout: &Checkout<'_>, request: &Request) -> Result<()> {
    checkout.in_silence(|project| {
        let preview = request.preview(project)?;
        let moves: Vec<Landed> = preview
            .awaited
            .into_iter()
            .map(|awaited| awaited.landed)
            .chain(preview.needing_receipts)
            .collect();
        checkout.take_in_statuses(project, &moves)
    })
}

fn apply_one(control: &Project<'_>, request: &Request) -> Result<Vec<Advanced>> {
    let checkouts = Checkout::all(control)?;
    Error::collect(
        checkouts
            .iter()
            .map(|checkout| take_in_statuses(checkout, request)),
    )?;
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
    for ((component, pipeline), Rollout { to, from }) in latest_rollouts(&checkouts)? {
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
                pipeline: pipeline.as_ref().map(ToString::to_string),
            },
        ) {
            Ok(taken) => steps.extend(taken.into_iter().filter(Advanced::is_under_way)),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(steps)
}

/// A component, in one of its pipelines if it has any.
type Subject = (ComponentId, Option<PipelineName>);

fn latest_rollouts(checkouts: &[Checkout<'_>]) -> Result<BTreeMap<Subject, Rollout>> {
    let mut all = Vec::new();
    for checkout in checkouts {
        all.extend(checkout.in_project(recorded_rollouts)?);
    }
    all.sort_by_key(|(time, ..)| *time);
    Ok(all
        .into_iter()
        .map(|(_, subject, rollout)| (subject, rollout))
        .collect())
}

fn recorded_rollouts(project: &Project<'_>) -> Result<Vec<(Timestamp, Subject, Rollout)>> {
    let records = project.records(project.files())?;
    let snapshot = project
        .settings
        .declarations()
        .has_pipelines()
        .then(|| project.snapshot())
        .transpose()?;
    let mut found = Vec::new();
    for Stored { record, .. } in records
        .components()
        .flat_map(|component| records.of(component))
        .map(AsRef::as_ref)
    {
        let Some(rollout) = record.as_move().and_then(|moved| moved.rollout.clone()) else {
            continue;
        };
        let pipeline = record
            .instances()
            .iter()
            .find_map(|id| snapshot.as_ref()?.stacks.get(id)?.pipeline.clone());
        if pipeline.is_some() || snapshot.is_none() {
            found.push((record.time, (record.component.clone(), pipeline), rollout));
        }
    }
    Ok(found)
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
