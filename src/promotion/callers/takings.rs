//! Reads from git how callers changed in the commits in which they took a version.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::reader::{CallerReader, Tree};
use crate::history::git_history::Position;
use crate::history::{Step, Timeline};
use crate::model::files::{Past, PastCommit};
use crate::model::{InstanceId, Result, Version};
use crate::policy::callers::inputs::{Taking, climb};
use crate::policy::{Direction, Order};
use crate::project::{Component, Snapshot};
use crate::promotion::Mover;
use crate::promotion::interface_changes::VersionPair;
use crate::stacks::Instance;
use crate::stacks::caller::Callers;

/// How many stacks of each stage a promotion learns from. One stack may not set an input that the others set.
const STACKS_PER_STAGE: usize = 3;

/// For each instance of a move, the commits in which a stack went up between the move's two versions.
pub(super) struct Takings(HashMap<InstanceId, Rc<Vec<Taking>>>);

impl Takings {
    pub fn of(&self, instance: &Instance) -> &[Taking] {
        self.0.get(&instance.id).map_or(&[], |takings| takings)
    }

    pub fn read(
        mover: &Mover<'_>,
        reader: &CallerReader<'_>,
        component: &Component<'_>,
        pairs: &[VersionPair<'_>],
    ) -> Result<Self> {
        let mut all = HashMap::new();
        let timelines = || {
            component
                .ledger()
                .timelines
                .iter()
                .filter(|timeline| timeline.now().is_enabled())
        };
        for VersionPair {
            from,
            to,
            instances,
            ..
        } in pairs
        {
            let order = component.lockstep(Some(to)).order;
            if mover.direction == Direction::Rollback {
                let moving: HashSet<&InstanceId> =
                    instances.iter().map(|instance| &instance.id).collect();
                let own = timelines().filter(|timeline| moving.contains(&timeline.id));
                let mut by_id: HashMap<InstanceId, Vec<Taking>> = HashMap::new();
                for taking in read(
                    mover.snapshot,
                    reader,
                    own.map(|timeline| (timeline, climb(timeline, &order, to, from))),
                )? {
                    by_id.entry(taking.id.clone()).or_default().push(taking);
                }
                all.extend(
                    by_id
                        .into_iter()
                        .map(|(id, takings)| (id, Rc::new(takings))),
                );
            }
            // A stack that was added on the newer version never went up, so its rollback also learns from others.
            let (older, newer) = match mover.direction {
                Direction::Promote => (from, to),
                Direction::Rollback => (to, from),
            };
            let mut alike: BTreeMap<_, Vec<&Instance>> = BTreeMap::new();
            for instance in instances.iter().filter(|each| !all.contains_key(&each.id)) {
                alike
                    .entry((&instance.pipeline, &instance.id.kind, &instance.id.name))
                    .or_default()
                    .push(instance);
            }
            for group in alike.into_values() {
                let examples = examples(mover, timelines(), group[0], (&order, older, newer));
                let takings = Rc::new(read(mover.snapshot, reader, examples)?);
                all.extend(
                    group
                        .iter()
                        .map(|instance| (instance.id.clone(), takings.clone())),
                );
            }
        }
        Ok(Self(all))
    }
}

/// Lists the stacks that have already made this move. Stacks of the previous stage come first, then
/// those of earlier stages, and last those of this stage. Within a stage, instances with the same
/// name come first.
fn examples<'t>(
    mover: &Mover<'_>,
    timelines: impl Iterator<Item = &'t Timeline> + Clone,
    instance: &Instance,
    (order, from, to): (&Order, &Version, &Version),
) -> Vec<(&'t Timeline, Vec<&'t Step>)> {
    let mut found = Vec::new();
    for stage in mover
        .snapshot
        .project
        .pipeline
        .before(mover.stage)
        .iter()
        .rev()
        .chain([mover.stage])
    {
        let mut own =
            Vec::from_iter(timelines.clone().filter(|timeline| {
                timeline.stage == *stage && timeline.pipeline == instance.pipeline
            }));
        own.sort_by_key(|timeline| {
            (
                timeline.id != instance.id,
                timeline.id.name != instance.id.name,
            )
        });
        let climbs = own
            .into_iter()
            .map(|timeline| (timeline, climb(timeline, order, from, to)));
        found.extend(
            climbs
                .filter(|(_, steps)| !steps.is_empty())
                .take(STACKS_PER_STAGE),
        );
    }
    found
}

/// Reads how the caller changed in the commit of each step. A step whose commit this clone lacks
/// gives no result.
fn read<'t>(
    snapshot: &Snapshot<'_>,
    reader: &CallerReader<'_>,
    climbs: impl IntoIterator<Item = (&'t Timeline, Vec<&'t Step>)>,
) -> Result<Vec<Taking>> {
    let project = snapshot.project;
    let mut steps = Vec::new();
    let mut by_commit: BTreeMap<Option<&str>, Vec<Instance>> = BTreeMap::new();
    for (timeline, climbed) in climbs {
        let Some(instance) = snapshot.stacks.get(&timeline.id) else {
            continue;
        };
        for step in climbed
            .into_iter()
            .filter(|step| step.commit.is_some() || step.sequence.position == Position::WorkingTree)
        {
            let commit = step.commit.as_ref().map(|commit| commit.id.as_str());
            // The call may have had another name in that commit.
            let mut then = instance.clone();
            if let Some(names) = timeline.names_at(step.sequence.position) {
                then.id.name = names.id.name.clone();
            }
            steps.push((commit, &instance.id, then.id.clone()));
            by_commit.entry(commit).or_default().push(then);
        }
    }
    steps.dedup();
    let mut callers = HashMap::new();
    for (commit, instances) in &by_commit {
        let instances = Vec::from_iter(instances);
        let step = commit.map(str::to_owned);
        let (before, after) = (Tree::BeforeStep(step.clone()), Tree::AtStep(step));
        let at = |tree, commit| -> Result<Callers> {
            Ok(project
                .files_at(commit)?
                .map(|files| reader.read(tree, &*files, &instances))
                .unwrap_or_default())
        };
        let both = match commit {
            Some(commit) => (
                at(before, PastCommit::Before(commit))?,
                at(after, PastCommit::At(commit))?,
            ),
            None => (
                at(before, PastCommit::Head)?,
                reader.read(after, snapshot.files, &instances),
            ),
        };
        callers.insert(commit, both);
    }
    let taking = |(commit, id, then): &(Option<&str>, &InstanceId, InstanceId)| {
        let (before, after) = &callers[commit];
        Some(Taking {
            id: (*id).clone(),
            before: before.get(then)?.clone(),
            after: after.get(then)?.clone(),
        })
    };
    Ok(steps.iter().filter_map(taking).collect())
}
