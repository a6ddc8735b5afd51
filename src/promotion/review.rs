//! Finds the moves in a change, whether vend made them or a person did. `check --base` uses the
//! result to describe the change and to list the applies that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::callers::CallerEdit;
use super::interface_changes::VersionReader;
use super::{MovedPin, PreparedMove};
use crate::fetch::{Fetcher, Network};
use crate::model::{ComponentId, PipelineName, RelPath, Result, Stage};
use crate::policy::Direction;
use crate::policy::callers::inputs::Taking;
use crate::policy::callers::way_back;
use crate::policy::rules::Base;
use crate::policy::trains::waves::Trial;
use crate::project::Snapshot;
use crate::stacks::needs::Applied;
use crate::stacks::{self, Instance, Repin};

/// One apply that a change makes necessary. A CI pipeline can start one job for each.
#[derive(Serialize)]
pub struct DueApply {
    pub stack: Arc<str>,
    /// The instance, for tools such as Atmos that apply each instance separately.
    pub instance: Option<Arc<str>>,
    /// The folder of a Terraform root or a Terragrunt unit.
    pub folder: Option<RelPath>,
    pub stage: Option<Stage>,
    pub pipeline: Option<PipelineName>,
    pub components: BTreeSet<ComponentId>,
}

#[derive(Default)]
pub struct Review {
    pub moves: Vec<PreparedMove>,
    pub trials: Vec<Trial>,
}

/// Lists the applies for instances that are new since `base`, or that have changed version, in
/// stage order.
pub fn due_applies(snapshot: &Snapshot<'_>, base: &Base<'_>) -> Vec<DueApply> {
    let is_due = |now: &&Instance| {
        now.enabled
            && base.stacks.get(&now.id).is_none_or(|old| {
                !old.enabled || old.version != now.version || old.dir() != now.dir()
            })
    };
    let mut runs = BTreeMap::new();
    for instance in snapshot.stacks.instances.iter().filter(is_due) {
        let run = Applied::of(instance);
        let place = instance
            .stage
            .as_ref()
            .map(|stage| snapshot.project.pipeline.before(stage).len());
        let folder =
            Some(instance.stack_path().clone()).filter(|path| snapshot.stacks.roots.contains(path));
        let new = DueApply {
            stack: run.stack.clone(),
            instance: run.instance.clone(),
            folder,
            stage: instance.stage.clone(),
            pipeline: instance.pipeline.clone(),
            components: BTreeSet::new(),
        };
        runs.entry((place, run))
            .or_insert(new)
            .components
            .extend(instance.component.clone());
    }
    runs.into_values().collect()
}

impl Review {
    /// Builds one move for each component and stage in which a pin differs from the pin at `base`.
    pub fn since(snapshot: &Snapshot<'_>, base: &Base<'_>, fetcher: &Fetcher<'_>) -> Result<Self> {
        let mut groups: BTreeMap<(&ComponentId, &Stage), Vec<Repin<'_>>> = BTreeMap::new();
        for now in &snapshot.stacks.instances {
            if let (Some(component), Some(stage), Some(version)) =
                (&now.component, &now.stage, &now.version)
                && let Some(old) = base
                    .stacks
                    .get(&now.id)
                    .filter(|old| old.version != now.version)
            {
                groups
                    .entry((component, stage))
                    .or_default()
                    .push(Repin::new(old, version, now.dir().cloned()));
            }
        }
        let reader = VersionReader {
            snapshot,
            fetcher,
            before: (base.files, &base.lock),
            after: (snapshot.files, &snapshot.lock),
        };
        let mut review = Self::default();
        for ((component, stage), repins) in groups {
            let whole = snapshot.component_as_seen(component)?;
            let Repin {
                instance, version, ..
            } = &repins[0];
            let part = whole
                .by_pipeline()
                .into_iter()
                .find(|part| part.ledger().pipeline == instance.pipeline);
            let lockstep = part.as_ref().unwrap_or(&whole).lockstep(None);
            let is_down = instance
                .version
                .as_ref()
                .is_some_and(|from| lockstep.order.is_newer(from, version));
            let direction = if is_down {
                Direction::Rollback
            } else {
                Direction::Promote
            };
            let mut moved = PreparedMove::new(direction, component, stage);
            fill(&mut moved, reader, &repins)?;
            review.trials.extend(lockstep.trials(stage, version));
            review.moves.push(moved);
        }
        // A stack that takes the version only with this change has not tried it.
        let mut movers = BTreeSet::new();
        for moved in &review.moves {
            let pins = moved.moves.iter();
            movers.extend(pins.map(|pin| (&moved.component, &pin.to, &*pin.id.stack)));
        }
        review.trials.retain(|trial| {
            trial.applied_for.is_some()
                || !movers.contains(&(&trial.component, &trial.version, &*trial.stack))
        });
        Ok(review)
    }
}

/// Adds the version comparisons to a move. The instances in `repins` are as they were at the base.
fn fill(moved: &mut PreparedMove, reader: VersionReader<'_>, repins: &[Repin<'_>]) -> Result<()> {
    let VersionReader {
        snapshot,
        fetcher,
        before: (old_files, _),
        ..
    } = reader;
    let old: Vec<&Instance> = repins.iter().map(|repin| repin.instance).collect();
    let new: Vec<&Instance> = old
        .iter()
        .filter_map(|instance| snapshot.stacks.get(&instance.id))
        .collect();
    let before = stacks::callers(snapshot.project.inputs(old_files), &old);
    let after = stacks::callers(snapshot.inputs(), &new);
    let has_reverse_blocks = |now: &&Instance| {
        way_back::file_of(now, after.get(&now.id)).is_some_and(|file| snapshot.files.is_file(&file))
    };
    for mut pair in reader.pairs(repins, Network::Impatient) {
        if moved.kind == Direction::Rollback && new.iter().all(has_reverse_blocks) {
            pair.note_reverse_blocks();
        }
        moved.interface.extend(pair.compare(
            snapshot,
            &fetcher.quietly(Network::Impatient),
            &after,
        ));
    }
    for (repin, now) in repins.iter().zip(new) {
        let id = &now.id;
        moved.moves.push(MovedPin {
            id: id.clone(),
            from: repin.instance.version.clone(),
            to: repin.version.clone(),
            pin: now.location(),
        });
        let Some((before, after)) = before.get(id).zip(after.get(id)) else {
            continue;
        };
        let mut edits = Taking {
            id: id.clone(),
            before: before.clone(),
            after: after.clone(),
        }
        .summary();
        if let Some(file) = way_back::file_of(now, Some(after)) {
            let added = &way_back::blocks_in(snapshot.files, &file)?
                - &way_back::blocks_in(old_files, &file)?;
            edits.extend(
                added
                    .iter()
                    .map(|block| format!("a `moved` block leads from {block}")),
            );
        }
        moved.edits.extend(edits.into_iter().map(|what| CallerEdit {
            id: id.clone(),
            file: after.file.clone(),
            what,
        }));
    }
    Ok(())
}
