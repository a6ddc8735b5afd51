//! `rollout --all`: one pull request for each stage, with every component that is due there.
//!
//! `boarding` picks the releases for new trains, `schedule` lays all trains out as waves, and `step`
//! keeps each stage's pull request as its next wave asks.

mod boarding;
mod branch;
mod candidates;
mod change;
mod schedule;
mod step;
mod timetable;

use serde::Serialize;

use self::schedule::Boarding;
pub use self::timetable::{Timetable, TrainWave};
use super::Progress;
use super::checkout::Checkout;
use crate::fetch::Network;
use crate::model::observer::OnlyCounts;
use crate::model::{PipelineName, Result, Stage};
use crate::project::Project;
use crate::workspace::Intent;

/// What a run did about one stage's pull request.
#[derive(Serialize)]
pub struct StageProgress {
    pub repository: String,
    pub pipeline: Option<PipelineName>,
    pub stage: Stage,
    #[serde(flatten)]
    pub progress: Progress,
}

/// The trains of all projects, and what a run did about them.
#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub timetable: Timetable,
    pub steps: Vec<StageProgress>,
}

/// For the projects that the settings list, or without a list for the working tree.
pub fn preview(control: &Project<'_>, pipeline: Option<&str>) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let observer = control.observer;
    if control.settings.rollout.projects.is_empty() {
        // What it would vendor is of no interest yet.
        let counts = OnlyCounts(observer);
        let project = Project::open(control.env, &counts, Intent::Read, Network::Online)?;
        outcome.timetable = observer.during("Looking for releases", || {
            schedule::all(&project, pipeline, Boarding::Open)
        })?;
    } else {
        for checkout in Checkout::all(control)? {
            outcome
                .timetable
                .add(timetable_of(&checkout, pipeline)?, &checkout.name);
        }
    }
    observer.notice_all(outcome.timetable.problems.clone());
    observer.notice_all(
        outcome
            .timetable
            .queues
            .iter()
            .flat_map(|queue| queue.obstacles.clone())
            .map(timetable::as_shown),
    );
    Ok(outcome)
}

fn timetable_of(checkout: &Checkout<'_>, pipeline: Option<&str>) -> Result<Timetable> {
    let read = || checkout.in_silence(|project| schedule::all(project, pipeline, Boarding::Open));
    checkout
        .control
        .observer
        .during("Looking for releases", read)
}

/// Takes the step that is due in each stage of each pipeline. One's trouble holds up no other.
pub fn apply(control: &Project<'_>, pipeline: Option<&str>) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let checkouts = Checkout::all(control)?;
    for checkout in &checkouts {
        match advance(checkout, pipeline, &mut outcome) {
            Ok(()) => {}
            Err(error) if checkouts.len() == 1 => return Err(error),
            Err(error) => control.observer.notice_all(error),
        }
    }
    Ok(outcome)
}

fn advance(checkout: &Checkout<'_>, pipeline: Option<&str>, outcome: &mut Outcome) -> Result<()> {
    checkout.in_silence(|project| {
        let under_way = schedule::all(project, pipeline, Boarding::Closed)?;
        checkout.take_in_statuses(project, &under_way.moves_to_ask_about())
    })?;
    let mut timetable = timetable_of(checkout, pipeline)?;
    checkout
        .control
        .observer
        .notice_all(timetable.problems.clone());
    let mut refused = Vec::new();
    for queue in &timetable.queues {
        let progress = step::take(checkout, &timetable, queue, &mut refused)
            .unwrap_or_else(|error| Some(Progress::ended_by(error, checkout)));
        outcome.steps.extend(progress.map(|progress| StageProgress {
            repository: checkout.name.clone(),
            pipeline: queue.pipeline.clone(),
            stage: queue.stage.clone(),
            progress,
        }));
    }
    timetable.leave_off(refused);
    outcome.timetable.add(timetable, &checkout.name);
    Ok(())
}
