//! Everything that is known of one component's past.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::git_history::{GitHistory, Pinned};
use super::store::{Records, Stored};
use super::timeline::{Evidence, Presence, Timeline, WORKING_TREE};
use crate::model::family::Families;
use crate::model::{ComponentId, InstanceId, Stage, Version};
use crate::stacks::{Stacks, names};

/// The timelines of a component's instances, and its rejections.
#[derive(Clone, Default)]
pub struct Ledger {
    pub component: ComponentId,
    /// Removed instances too.
    pub timelines: Vec<Timeline>,
    /// Rejections and their undoing, oldest first.
    pub rejections: Vec<Arc<Stored>>,
}

/// A ledger for every component that is pinned, was pinned, or has a record.
pub type Ledgers = BTreeMap<ComponentId, Ledger>;

/// An instance has a timeline in each stage that it has been in.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TimelineKey {
    stage: Stage,
    id: InstanceId,
}

impl TimelineKey {
    fn new(stage: &Stage, id: &InstanceId) -> Self {
        Self {
            stage: stage.clone(),
            id: id.clone(),
        }
    }
}

/// What git and today's pins show of one component.
#[derive(Default)]
struct Observed {
    in_git: HashMap<TimelineKey, Evidence>,
    today: HashMap<TimelineKey, Presence>,
}

impl Ledger {
    /// The ledger of a component that was never pinned.
    pub fn empty(component: &ComponentId) -> Self {
        Self {
            component: component.clone(),
            ..Self::default()
        }
    }

    pub fn all(
        stacks: &Stacks,
        families: &Families,
        records: &Records,
        git: &GitHistory,
    ) -> Ledgers {
        let mut observed = observe_git(stacks, families, git);
        for component in records.components() {
            observed.entry(component.clone()).or_default();
        }
        for instance in &stacks.instances {
            let Some(component) = &instance.component else {
                continue;
            };
            let today = &mut observed.entry(component.clone()).or_default().today;
            if let Some(stage) = &instance.stage {
                today.insert(
                    TimelineKey::new(stage, &instance.id),
                    Presence::of(instance.version.as_ref()),
                );
            }
        }
        let mut renamed = HashMap::new();
        for track in &git.tracks {
            for former in &track.former_ids {
                renamed.insert(TimelineKey::new(&track.stage, former), &track.id);
            }
        }

        let ledgers = observed.into_par_iter().map(|(component, observed)| {
            let records = records.of(&component);
            let rejections = records
                .iter()
                .filter(|stored| stored.record.range().is_some());
            let ledger = Self {
                component: component.clone(),
                timelines: observed.into_timelines(records, &renamed, git),
                rejections: rejections.cloned().collect(),
            };
            (component, ledger)
        });
        ledgers.collect()
    }

    /// Every version that was ever pinned.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        let steps = self.timelines.iter().flat_map(|timeline| &timeline.steps);
        steps.filter_map(|step| step.to.version())
    }

    pub fn has_run(&self, version: &Version) -> bool {
        self.versions().any(|pinned| pinned == version)
    }

    /// The first and last version of each rejection.
    pub fn rejection_bounds(&self) -> impl Iterator<Item = &Version> {
        let ranges = self
            .rejections
            .iter()
            .filter_map(|stored| stored.record.range());
        ranges.flat_map(|range| [&range.from, &range.to])
    }
}

/// Sorts git's tracks by component. An instance that changed component is absent from one while it
/// is of the other.
fn observe_git(
    stacks: &Stacks,
    families: &Families,
    git: &GitHistory,
) -> BTreeMap<ComponentId, Observed> {
    let pins: Vec<_> = git
        .pins
        .iter()
        .map(|pin| classify(pin, stacks, families))
        .collect();
    let mut observed: BTreeMap<ComponentId, Observed> = BTreeMap::new();
    for track in &git.tracks {
        let changes = track
            .changes
            .iter()
            .map(|(position, pin)| (*position, pin.and_then(|pin| pins.get(pin))));
        let components: BTreeSet<&ComponentId> = changes
            .clone()
            .filter_map(|(_, pin)| pin)
            .map(|(component, _)| component)
            .collect();
        for component in components {
            let in_git = &mut observed.entry(component.clone()).or_default().in_git;
            let evidence = in_git
                .entry(TimelineKey::new(&track.stage, &track.id))
                .or_default();
            for (position, pin) in changes.clone() {
                let presence = match pin {
                    Some((of, version)) if of == component => Presence::of(version.as_ref()),
                    _ => Presence::Absent,
                };
                evidence.see(position, presence);
            }
        }
    }
    observed
}

/// The component and version that a past pin stands for, going by today's folders.
fn classify(pin: &Pinned, stacks: &Stacks, families: &Families) -> (ComponentId, Option<Version>) {
    match pin {
        Pinned::Remote { component, version } => (component.clone(), version.clone()),
        Pinned::Module { address, version } => (
            names::of_module(address, &stacks.ambiguous),
            version.clone(),
        ),
        Pinned::Folder { base, dir } => {
            let named = names::of_folder(base, dir, families, &stacks.ambiguous);
            (named.component, named.member.map(|(_, version)| version))
        }
    }
}

impl Observed {
    fn into_timelines(
        mut self,
        records: &[Arc<Stored>],
        renamed: &HashMap<TimelineKey, &InstanceId>,
        git: &GitHistory,
    ) -> Vec<Timeline> {
        for (place, stored) in records.iter().enumerate() {
            let Some(stage) = stored.record.stage() else {
                continue;
            };
            for id in stored.record.instances() {
                let mut key = TimelineKey::new(stage, id);
                if let Some(now) = renamed.get(&key)
                    && !self.in_git.contains_key(&key)
                    && !self.today.contains_key(&key)
                {
                    key.id = (*now).clone();
                }
                self.in_git
                    .entry(key)
                    .or_default()
                    .records
                    .push((place, stored.clone()));
            }
        }
        for key in self.today.keys() {
            self.in_git.entry(key.clone()).or_default();
        }

        let mut timelines = Vec::new();
        for (key, mut evidence) in self.in_git {
            evidence.see(
                WORKING_TREE,
                self.today.remove(&key).unwrap_or(Presence::Absent),
            );
            timelines.push(Timeline {
                id: key.id,
                stage: key.stage,
                steps: evidence.into_steps(git),
            });
        }
        timelines.sort_by(|a, b| a.id.cmp(&b.id).then_with(|| a.stage.cmp(&b.stage)));
        timelines
    }
}
