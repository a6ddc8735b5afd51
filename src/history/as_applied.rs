//! Makes a ledger from receipts, in which each step is an apply and not a change of a pin.
//!
//! The rules of lockstep then answer questions about applies just as they do about pins. For example, "has
//! staging passed this code?" means that every stack of staging has applied it, and has not gone back since.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::git_history::{Commit, Position};
use super::receipt::{BRANCH, Receipt};
use super::record::{Exception, Move, MoveKind};
use super::timeline::{Apply, Sequence, StepOrigin};
use super::{Ledger, Presence, Record, Step, Stored, Timeline};
use crate::model::{InstanceId, Pipeline, PipelineName, RelPath, Stage, Version};

/// The position of the first step that is made from an apply. It is so large that applies sort
/// after every step that git shows.
const FIRST_APPLY: usize = usize::MAX / 2;

/// An instance that exists today, with its receipts.
pub struct Applier {
    pub id: InstanceId,
    pub stage: Stage,
    pub pipeline: Option<PipelineName>,
    pub receipts: Vec<Arc<Receipt>>,
    /// The steps to versions that the instance had already left before its first receipt. Those
    /// versions count as having run.
    pub earlier_steps: Vec<Step>,
    /// Whether the instance's stack has been applied without this instance since its last receipt,
    /// as after a revert that removed the call.
    pub is_dropped: bool,
}

/// The version name for unpinned code, such as `commit:3f9a1c2`, from a commit that has that code.
pub fn name_of_code(commit: &str) -> Version {
    Version::new(&format!("commit:{commit:.7}"))
}

/// Gives all the receipts for the same unpinned code one version, named for the commit at which the code was
/// first applied. The result has that version for each digest.
pub fn name_by_first_apply(appliers: &mut [Applier]) -> HashMap<String, Version> {
    let mut receipts: Vec<&mut Arc<Receipt>> = appliers
        .iter_mut()
        .flat_map(|applier| &mut applier.receipts)
        .collect();
    receipts.sort_by_key(|receipt| receipt.run.time);
    let mut names = HashMap::new();
    for receipt in receipts {
        let digest = receipt.digest.clone().unwrap_or_default();
        let name = names
            .entry(digest)
            .or_insert_with(|| name_of_code(&receipt.run.commit));
        Arc::make_mut(receipt).version = name.clone();
    }
    names
}

/// Builds a timeline from each applier's receipts. The result keeps the name and the rejections of `base`.
pub fn ledger(base: Ledger, appliers: Vec<Applier>, pipeline: &Pipeline) -> Ledger {
    let mut applies = Vec::new();
    let mut timelines = Vec::new();
    let dropped: Vec<bool> = appliers.iter().map(|applier| applier.is_dropped).collect();
    for (index, applier) in appliers.into_iter().enumerate() {
        applies.extend(applier.receipts.into_iter().map(|receipt| (index, receipt)));
        timelines.push(Timeline {
            id: applier.id,
            stage: applier.stage,
            pipeline: applier.pipeline,
            // An instance with no receipt is there all the same, and must be waited for.
            steps: std::iter::once(start())
                .chain(applier.earlier_steps)
                .collect(),
            unconfirmed: Vec::new(),
            former_names: Vec::new(),
            applies: Arc::default(),
            sources: Vec::new(),
        });
    }
    applies.sort_by_key(|(_, receipt)| receipt.run.time);

    let stages: HashSet<Stage> = timelines
        .iter()
        .map(|timeline| timeline.stage.clone())
        .collect();
    let mut succeeded: HashSet<(Stage, Version)> = HashSet::new();
    let mut attached: Vec<Vec<Apply>> = vec![Vec::new(); timelines.len()];
    for (place, (index, receipt)) in applies.into_iter().enumerate() {
        let timeline = &mut timelines[index];
        if timeline.now().version() != Some(&receipt.version) {
            let previous = pipeline
                .before(&timeline.stage)
                .iter()
                .rfind(|stage| stages.contains(stage));
            let has_run =
                |stage: &Stage| succeeded.contains(&(stage.clone(), receipt.version.clone()));
            // A stack's first receipt only says what it runs today.
            let is_out_of_order = !attached[index].is_empty()
                && !has_run(&timeline.stage)
                && !previous.is_none_or(has_run);
            let is_return = timeline
                .versions()
                .any(|earlier| *earlier == receipt.version)
                || pipeline.after(&timeline.stage).iter().any(has_run);
            let kind = match timeline.now().version() {
                None => MoveKind::Add,
                Some(_) if is_return => MoveKind::Rollback,
                Some(_) => MoveKind::Promote,
            };
            timeline
                .steps
                .push(step(timeline, &receipt, place, kind, is_out_of_order));
        }
        if receipt.is_success() {
            succeeded.insert((timeline.stage.clone(), receipt.version.clone()));
        }
        attached[index].push(Apply::new(&receipt, Some(timeline.steps.len() - 1)));
    }
    for ((timeline, applies), is_dropped) in timelines.iter_mut().zip(attached).zip(dropped) {
        if is_dropped {
            let sequence = Sequence {
                position: Position::WorkingTree,
                origin: StepOrigin::Unrecorded,
            };
            timeline.steps.push(Step {
                sequence,
                ..start()
            });
        }
        timeline.applies = applies.into();
    }
    Ledger { timelines, ..base }
}

fn start() -> Step {
    Step {
        to: Presence::Unversioned,
        sequence: Sequence {
            position: Position::FIRST,
            origin: StepOrigin::Unrecorded,
        },
        stored: None,
        commit: None,
        is_by_record: false,
        awaits_landing: false,
    }
}

/// The step that an apply makes, with a record that says who ran it. That record is never stored.
fn step(
    timeline: &Timeline,
    receipt: &Receipt,
    place: usize,
    kind: MoveKind,
    is_out_of_order: bool,
) -> Step {
    let run = &receipt.run;
    let from = timeline.now().version().cloned();
    let moved = Move {
        instances: vec![timeline.id.clone()],
        from,
        exception: run
            .hotfix
            .as_ref()
            .map(|_| Exception::Hotfix)
            .or(is_out_of_order.then_some(Exception::OutOfOrder)),
        ..Move::new(kind, timeline.stage.clone(), receipt.version.clone())
    };
    let record = Record {
        component: receipt.component.clone(),
        time: run.time,
        author: run.author.clone(),
        reason: run.hotfix.clone(),
        event: moved.into(),
    };
    let commit = Commit {
        id: run.commit.clone(),
        time: run.time,
        author: run.author.clone(),
        subject: String::new(),
        has_landed: true,
        pull_request: None,
        reverted_records: Vec::new(),
    };
    Step {
        to: Presence::At(receipt.version.clone()),
        sequence: Sequence {
            position: Position::Commit(FIRST_APPLY + place),
            origin: StepOrigin::Unrecorded,
        },
        stored: Some(Arc::new(Stored {
            record,
            id: format!("apply {place}"),
            location: (&RelPath::new(BRANCH)).into(),
        })),
        commit: Some(Arc::new(commit)),
        ..start()
    }
}
