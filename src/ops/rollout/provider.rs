//! A provider's rollout. Providers have no record, so lock files and git are all that it goes by.

use std::sync::Arc;

use jiff::Timestamp;

use super::awaited::Awaited;
use super::preview::{Moving, Preview, Wave, are_done};
use crate::history::ApplyState;
use crate::model::instance::InstanceKind;
use crate::model::{
    ChangeSet, ComponentId, Diagnostic, Files, InstanceId, RelPath, Result, Stage, Version,
};
use crate::policy::soak;
use crate::policy::waves::{self, Group, Trial, WaveProgress, WaveState};
use crate::project::Project;
use crate::promotion::provider_locks::Locker;
use crate::receipts::statuses::Landed;
use crate::stacks;
use crate::stacks::needs::Applied;
use crate::stacks::terraform::providers::{self, LOCK_FILE, Locked};
use crate::stacks::terraform::{self, provider_edit};
use crate::sys::git::Git;

fn locked(files: &dyn Files, root: &RelPath, address: &str) -> Result<Option<Locked>> {
    Ok(providers::locked(files, root)?
        .into_iter()
        .flatten()
        .find(|locked| locked.address == address))
}

fn has_reached(locked: &Locked, version: &Version) -> bool {
    locked
        .version
        .number()
        .zip(version.number())
        .is_some_and(|(now, wanted)| now.compare(&wanted).is_ge())
}

fn root_of(locked: &Locked) -> RelPath {
    locked.location.file.parent()
}

pub fn preview(project: &Project<'_>, source: &str, version: &Version) -> Result<Preview> {
    let snapshot = project.snapshot()?;
    snapshot.require_every_stack()?;
    snapshot.require_readable_history()?;
    if !version
        .number()
        .is_some_and(|number| number.series.is_empty() && number.parts.len() == 3)
    {
        return Diagnostic::error(format!("{version} is not a provider's version"))
            .hint("write it as MAJOR.MINOR.PATCH")
            .fail();
    }
    let address = providers::address(source);
    let needs = stacks::needs(snapshot.inputs(), &snapshot.stacks)?;
    let mut schedule = Schedule {
        project,
        version,
        waves: Vec::new(),
        landed: Vec::new(),
        soak_ends: None,
    };
    for stage in project.pipeline.stages() {
        let mut members = Vec::new();
        for root in terraform::roots_in(snapshot.inputs(), &snapshot.stacks, stage)? {
            members.extend(
                locked(snapshot.files, root, &address)?.map(|locked| (Applied::root(root), locked)),
            );
        }
        let is_soaking = schedule.soak_ends.is_some_and(|end| end > project.now);
        for group in waves::groups(members, &project.settings.rollout.canaries, &needs)? {
            schedule.add(stage, &group, is_soaking);
        }
    }

    let Schedule { waves, landed, .. } = schedule;
    if waves.is_empty() {
        return Diagnostic::error(format!(
            "no root of an ordered stage has {address} in its {LOCK_FILE}"
        ))
        .hint("commit the lock files first; `vend check` lists the roots that lack one")
        .fail();
    }
    let mut trials = Vec::new();
    for wave in waves.iter().filter(|wave| wave.state == WaveState::Done) {
        trials.extend(wave.stacks.iter().map(|stack| Trial {
            component: ComponentId::new(&address),
            version: version.clone(),
            stage: wave.stage.clone(),
            stack: stack.clone(),
            applied_for: None,
        }));
    }
    // It has no timeline, so a receipt must be of the very commit.
    let awaited = |landed: &Landed| {
        let receipts = snapshot
            .receipts()
            .of(&landed.id)
            .filter(|receipt| receipt.run.commit == landed.commit);
        Awaited::new(landed.clone(), ApplyState::of(receipts.map(AsRef::as_ref)))
    };
    Ok(Preview {
        component: ComponentId::new(&address),
        version: version.clone(),
        pipeline: None,
        waves,
        moving: Moving::Provider,
        trials,
        awaited: landed.iter().map(awaited).collect(),
        needing_receipts: Vec::new(),
        wait: None,
    }
    .noting_failures(project))
}

/// The waves so far, with what those that are done ask of the next.
struct Schedule<'a> {
    project: &'a Project<'a>,
    version: &'a Version,
    waves: Vec<Wave>,
    landed: Vec<Landed>,
    soak_ends: Option<Timestamp>,
}

impl Schedule<'_> {
    fn add(&mut self, stage: &Stage, group: &Group<Locked>, is_soaking: bool) {
        let project = self.project;
        let is_next = are_done(&self.waves);
        let mut instances = Vec::new();
        let mut is_done = true;
        let mut is_stopped = false;
        for locked in &group.members {
            let root = root_of(locked);
            let stack: Arc<str> = root.to_string().into();
            let id = InstanceId {
                stack,
                kind: InstanceKind::new("provider"),
                name: locked.address.as_str().into(),
            };
            instances.push(id.clone());
            if !has_reached(locked, self.version) {
                is_done = false;
                if let Err(error) =
                    provider_edit::move_constraints(project.files(), &root, locked, self.version)
                {
                    project.observer.notice_all(error);
                    is_stopped = true;
                }
            } else if is_next && let Some((commit, time)) = landing(project, locked) {
                self.soak_ends =
                    self.soak_ends
                        .max(Some(soak::ends(&project.pipeline, stage, time)));
                self.landed.push(Landed {
                    id: id.clone(),
                    component: ComponentId::new(&locked.address),
                    stage: stage.clone(),
                    pipeline: None,
                    version: locked.version.clone(),
                    commit,
                    time,
                    later: Vec::new(),
                    is_applied_with_stack: true,
                });
            }
        }
        let progress = WaveProgress {
            has_moved: is_done,
            has_obstacle: is_stopped,
            is_next,
        };
        let state = WaveState::of(progress, || {
            if is_soaking {
                WaveState::Waiting
            } else {
                WaveState::Ready
            }
        });
        self.waves.push(Wave {
            version: self.version.clone(),
            stage: stage.clone(),
            canary: group.canary,
            stacks: instances.iter().map(|id| id.stack.clone()).collect(),
            instances,
            files: group
                .members
                .iter()
                .map(|locked| locked.location.file.clone())
                .collect(),
            state,
        });
    }
}

/// The commit that moved a lock file to the version it has, and its time.
fn landing(project: &Project<'_>, locked: &Locked) -> Option<(String, Timestamp)> {
    let search = format!("-S\"{}\"", locked.version);
    let file = locked.location.file.to_string();
    let arguments = [
        "log",
        "-1",
        "--first-parent",
        "--follow",
        "--diff-filter=M",
        "--no-patch",
        "--format=%H %cI",
        &search,
        "--",
        &file,
    ];
    let log = Git::new(&project.env.root, &project.env.variables)
        .local(&arguments, b"")
        .ok()?
        .text();
    let (commit, time) = log.trim().split_once(' ')?;
    Some((commit.to_owned(), time.parse().ok()?))
}

pub fn move_wave(project: &Project<'_>, address: &str, wave: &Wave) -> Result<()> {
    let files = project.files();
    let mut changes = ChangeSet::default();
    let mut locker = Locker::new(project);
    for root in wave.files.iter().map(RelPath::parent) {
        let Some(locked) =
            locked(files, &root, address)?.filter(|locked| !has_reached(locked, &wave.version))
        else {
            continue;
        };
        let fresh = locker.entry(&locked, &wave.version)?;
        changes.extend(provider_edit::move_to(
            files,
            &locked,
            &wave.version,
            Some(&fresh),
        )?);
    }
    project.commit(&changes)
}
