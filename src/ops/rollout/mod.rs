//! `rollout`: takes versions through the stages by pull request.
//!
//! A run keeps no state. It clones the default branch (`checkout`), finds what is due there
//! (`schedule`, with `releases` for new trains), and lets the scheduler in `policy` lay that out as
//! waves. `pull_request` then opens, updates or closes the pull request of each queue, and
//! `promotion::describe` writes its text. One named component and whole release trains take the same path.

mod checkout;

mod pull_request;
mod releases;
pub mod rollback;
mod schedule;

use std::collections::BTreeMap;

use serde::Serialize;

use self::checkout::Checkout;
pub use self::pull_request::Progress;
use self::schedule::{NewReleases, RolloutSchedule, TrainSchedule};
use crate::fetch::Network;
use crate::model::Severity;
use crate::model::observer::OnlyCounts;
use crate::model::{
    ComponentId, Diagnostic, Error, Observer, PipelineName, Result, Spec, Stage, Version,
};
use crate::policy::trains::waves::{Schedule, Wave};
use crate::project::Project;
use crate::stacks::terraform::providers;
use crate::workspace::Intent;

/// One component or provider that is to be rolled out.
#[derive(Clone, PartialEq)]
pub struct RolloutRequest {
    pub spec: Spec,
    /// Only the pins on this version move.
    pub from: Option<String>,
    /// The pipeline to roll out in. If this is None, each pipeline gets a rollout of its own.
    pub pipeline: Option<String>,
}

impl RolloutRequest {
    /// Makes a provider a component for this run, and gives its rollout.
    pub fn provider(control: &mut Project<'_>, source: &str, version: &Version) -> Result<Self> {
        if !version
            .number()
            .is_some_and(|number| number.series.is_empty() && number.parts.len() == 3)
        {
            return Diagnostic::error(format!("{version} is not a provider's version"))
                .hint("write it as MAJOR.MINOR.PATCH")
                .fail();
        }
        let address = ComponentId::new(&providers::address(source));
        control.declare_provider(&address);
        Ok(Self {
            spec: Spec::new(&address, Some(version)),
            from: None,
            pipeline: None,
        })
    }
}

/// Where a rollout stands in one pipeline of one project.
#[derive(Serialize)]
pub struct RolloutStep {
    /// The project's repository. None for the working tree.
    pub repository: Option<String>,
    pub component: ComponentId,
    pub version: Version,
    pub pipeline: Option<PipelineName>,
    pub waves: Vec<Wave>,
    /// What the run did. None in a preview.
    #[serde(flatten)]
    pub progress: Option<Progress>,
}

impl RolloutStep {
    fn new(
        planned: &RolloutSchedule,
        checkout: Option<&Checkout<'_>>,
        progress: Option<Progress>,
    ) -> Self {
        Self {
            repository: checkout.map(|checkout| checkout.name.clone()),
            component: planned.component.clone(),
            version: planned.rollout.to.clone(),
            pipeline: planned.queue().pipeline.clone(),
            waves: placed(planned.schedule.waves.clone(), checkout),
            progress,
        }
    }

    fn is_under_way(&self) -> bool {
        !matches!(self.progress, Some(Progress::Complete))
    }
}

/// What a run did about one stage's pull request.
#[derive(Serialize)]
pub struct StageStep {
    pub repository: String,
    pub pipeline: Option<PipelineName>,
    pub stage: Stage,
    #[serde(flatten)]
    pub progress: Progress,
}

/// The trains of all projects, and what a run did about them.
#[derive(Default, Serialize)]
pub struct Trains {
    #[serde(flatten)]
    pub schedule: Schedule,
    pub steps: Vec<StageStep>,
}

impl Trains {
    fn add(&mut self, schedule: Schedule, checkout: Option<&Checkout<'_>>) {
        self.schedule.waves.extend(placed(schedule.waves, checkout));
        self.schedule.excluded.extend(schedule.excluded);
    }
}

fn placed(mut waves: Vec<Wave>, checkout: Option<&Checkout<'_>>) -> Vec<Wave> {
    for wave in &mut waves {
        wave.repository = checkout.map(|checkout| checkout.name.clone());
    }
    waves
}

/// In a preview, a reason to stop is an error, and a reason to wait is only a note.
fn report_obstacles(schedule: &Schedule, observer: &dyn Observer) {
    for queue in &schedule.queues {
        observer.notice_all(queue.stops.clone());
        observer.notice_all(
            queue
                .waits
                .iter()
                .map(|wait| wait.clone().with_severity(Severity::Note)),
        );
    }
}

/// The waves in each project that the settings list, or without a list in the working tree.
pub fn preview(control: &Project<'_>, target: &RolloutRequest) -> Result<Vec<RolloutStep>> {
    let steps = |project: &Project<'_>, checkout: Option<&Checkout<'_>>| {
        let mut steps = Vec::new();
        for planned in schedule::rollouts(project, target)? {
            report_obstacles(&planned.schedule, control.observer);
            steps.push(RolloutStep::new(&planned, checkout, None));
        }
        Ok(steps)
    };
    if control.settings.rollout.projects.is_empty() {
        return steps(control, None);
    }
    let checkouts = Checkout::all(control)?;
    let each = checkouts
        .iter()
        .map(|checkout| checkout.in_project(|project| steps(project, Some(checkout))));
    Ok(Error::collect(each)?.into_iter().flatten().collect())
}

/// Takes the next step that is due.
pub fn open(control: &Project<'_>, target: &RolloutRequest) -> Result<Vec<RolloutStep>> {
    advance(&Checkout::all(control)?, target)
}

/// Takes the next step in several projects. The canaries of all projects go first, and then the
/// projects go one after another.
fn advance(checkouts: &[Checkout<'_>], target: &RolloutRequest) -> Result<Vec<RolloutStep>> {
    let projects = Error::collect(checkouts.iter().map(|checkout| {
        checkout.reset()?;
        checkout.read_statuses(|project| {
            Ok(schedule::rollouts(project, target)?
                .into_iter()
                .map(|planned| planned.schedule)
                .collect())
        })?;
        Ok((
            checkout,
            checkout.in_project(|project| schedule::rollouts(project, target))?,
        ))
    }))?;
    let all = || {
        projects
            .iter()
            .flat_map(|(checkout, own)| own.iter().map(move |planned| (*checkout, planned)))
    };
    let step = |checkout: &Checkout<'_>, planned: &RolloutSchedule| {
        // A rollout that has stopped in one project goes on in no other.
        let queue = planned.queue();
        let stops = all()
            .map(|(_, other)| other.queue())
            .filter(|other| other.pipeline == queue.pipeline)
            .flat_map(|other| other.stops.clone());
        let progress =
            Error::unless_empty(stops).and_then(|()| pull_request::for_rollout(checkout, planned));
        RolloutStep::new(
            planned,
            Some(checkout),
            Some(progress.unwrap_or_else(|error| Progress::ended_by(error, checkout))),
        )
    };
    if checkouts.len() > 1 {
        let canaries: Vec<RolloutStep> = all()
            .filter(|(_, planned)| planned.awaits_its_canary())
            .map(|(checkout, planned)| step(checkout, planned))
            .collect();
        if !canaries.is_empty() {
            return Ok(canaries);
        }
    }
    let mut steps = Vec::new();
    for (checkout, own) in &projects {
        steps.extend(own.iter().map(|planned| step(checkout, planned)));
        if steps.iter().any(RolloutStep::is_under_way) {
            break;
        }
    }
    Ok(steps)
}

/// Advances the latest rollout of each component, unless it was given up, and each rollout that has
/// an open pull request.
pub fn resume(control: &Project<'_>) -> Result<Vec<RolloutStep>> {
    let checkouts = Checkout::all(control)?;
    let mut recorded = Vec::new();
    for checkout in &checkouts {
        recorded.extend(checkout.in_project(schedule::latest_rollouts)?);
    }
    recorded.sort_by_key(|latest| (latest.time, latest.is_given_up));
    let mut targets = BTreeMap::new();
    for latest in &recorded {
        let is_given_up = recorded
            .iter()
            .any(|other| other.is_given_up && other.target.spec == latest.target.spec);
        targets.insert(
            (&latest.target.spec.name, &latest.target.pipeline),
            (!is_given_up).then_some(&latest.target),
        );
    }
    let mut targets = Vec::from_iter(targets.into_values().flatten().cloned());
    for checkout in &checkouts {
        match pull_request::tidy_rollouts(checkout) {
            Ok(mut proposed) => {
                proposed.retain(|target| !targets.contains(target));
                targets.extend(proposed);
            }
            Err(error) => control.observer.notice_all(error),
        }
    }
    let mut steps = Vec::new();
    for target in &targets {
        // One rollout's trouble must not hold up the others.
        match advance(&checkouts, target) {
            Ok(taken) => steps.extend(taken.into_iter().filter(RolloutStep::is_under_way)),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(steps)
}

/// The trains of each project that the settings list, or without a list of the working tree.
pub fn preview_trains(control: &Project<'_>, pipeline: Option<&str>) -> Result<Trains> {
    let observer = control.observer;
    let mut trains = Trains::default();
    let mut add = |planned: TrainSchedule, checkout: Option<&Checkout<'_>>| {
        observer.notice_all(planned.problems);
        report_obstacles(&planned.schedule, observer);
        trains.add(planned.schedule, checkout);
    };
    if control.settings.rollout.projects.is_empty() {
        // What it would vendor is of no interest yet.
        let counts = OnlyCounts(observer);
        let project = Project::open(control.env, &counts, Intent::Read, Network::Online)?;
        add(
            observer.during("Looking for releases", || {
                schedule::trains(&project, pipeline, NewReleases::Select)
            })?,
            None,
        );
    } else {
        for checkout in Checkout::all(control)? {
            add(trains_of(&checkout, pipeline)?, Some(&checkout));
        }
    }
    Ok(trains)
}

fn trains_of(checkout: &Checkout<'_>, pipeline: Option<&str>) -> Result<TrainSchedule> {
    let read =
        || checkout.in_silence(|project| schedule::trains(project, pipeline, NewReleases::Select));
    checkout
        .control
        .observer
        .during("Looking for releases", read)
}

/// Takes the step that is due in each stage of each pipeline. Trouble in one holds up no other.
pub fn open_trains(control: &Project<'_>, pipeline: Option<&str>) -> Result<Trains> {
    let mut trains = Trains::default();
    let checkouts = Checkout::all(control)?;
    for checkout in &checkouts {
        match advance_trains(checkout, pipeline, &mut trains) {
            Ok(()) => {}
            Err(error) if checkouts.len() == 1 => return Err(error),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(trains)
}

fn advance_trains(
    checkout: &Checkout<'_>,
    pipeline: Option<&str>,
    trains: &mut Trains,
) -> Result<()> {
    checkout.read_statuses(|project| {
        Ok(vec![
            schedule::trains(project, pipeline, NewReleases::Skip)?.schedule,
        ])
    })?;
    let mut planned = trains_of(checkout, pipeline)?;
    checkout
        .control
        .observer
        .notice_all(planned.problems.clone());
    let mut excluded = Vec::new();
    for queue in &planned.schedule.queues {
        let progress = pull_request::for_stage(checkout, &planned, queue, &mut excluded)
            .unwrap_or_else(|error| Some(Progress::ended_by(error, checkout)));
        trains.steps.extend(progress.map(|progress| StageStep {
            repository: checkout.name.clone(),
            pipeline: queue.pipeline.clone(),
            stage: queue.stage.clone(),
            progress,
        }));
    }
    planned.schedule.exclude(excluded);
    trains.add(planned.schedule, Some(checkout));
    Ok(())
}
