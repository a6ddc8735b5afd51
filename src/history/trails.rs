//! Follows each instance from one moment to the next, through renames.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;

use super::git_history::{InstanceTrail, Pinned, Position, Sighting, TrailChange};
use crate::model::address::normalised;
use crate::model::{InstanceId, RelPath, Stage, Version, family};
use crate::stacks::Instance;
use crate::stacks::identity::{self, Likeness, MatchStrictness};

/// Builds the instances' trails commit by commit. Its indices make each commit cost only as much as
/// the stacks that it touches.
#[derive(Default)]
pub struct TrailBuilder {
    pub pins: IndexSet<Pinned>,
    pub trails: Vec<InstanceTrail>,
    /// For each instance id, the index of the trail that last had that id.
    by_id: HashMap<InstanceId, usize>,
    /// For each stack path, the trails of the instances that it has now.
    by_stack_path: HashMap<RelPath, BTreeSet<usize>>,
    /// How many instances each stage has now.
    sizes: HashMap<Stage, usize>,
}

impl TrailBuilder {
    pub fn new(pins: IndexSet<Pinned>, trails: Vec<InstanceTrail>) -> Self {
        let mut builder = Self {
            pins,
            trails,
            ..Self::default()
        };
        let mut lasts = Vec::new();
        for (index, trail) in builder.trails.iter().enumerate() {
            let last = trail
                .changes
                .iter()
                .rev()
                .find_map(|change| Some((change.position, &change.sighting.as_ref()?.id)));
            lasts.extend(
                last.map(|(position, id)| (trail.now().is_some(), position, id.clone(), index)),
            );
        }
        lasts.sort_by_key(|(is_there, position, ..)| (*is_there, *position));
        for (.., id, index) in lasts {
            builder.by_id.insert(id, index);
            builder.enter(index);
        }
        builder
    }

    /// The stack paths that have instances now.
    pub fn stack_paths(&self) -> impl Iterator<Item = &RelPath> {
        self.by_stack_path.keys()
    }

    /// Updates the trails with the `instances` that a commit has in some stacks, and returns
    /// whether anything changed. `settled` lists the stacks that were read in full, so any other
    /// instance that those stacks had counts as removed.
    pub fn observe<'i>(
        &mut self,
        position: Position,
        instances: impl IntoIterator<Item = &'i Instance>,
        settled: &BTreeSet<RelPath>,
    ) -> bool {
        let mut gone: BTreeSet<usize> = settled
            .iter()
            .filter_map(|stack_path| self.by_stack_path.get(stack_path))
            .flatten()
            .copied()
            .collect();
        let mut known = Vec::new();
        let mut came: Vec<&Instance> = Vec::new();
        let mut new_ids = HashSet::new();
        for instance in instances
            .into_iter()
            .filter(|instance| instance.stage.is_some())
        {
            match self.by_id.get(&instance.id) {
                Some(index) if self.trails[*index].now().is_some() => {
                    gone.remove(index);
                    known.push((*index, instance));
                }
                _ if new_ids.insert(&instance.id) => came.push(instance),
                _ => {}
            }
        }

        let mut gone: Vec<Option<usize>> = gone.into_iter().map(Some).collect();
        let mut renamed = vec![None; came.len()];
        for pair in self.renames(&gone, &came) {
            renamed[pair.came] = gone[pair.gone].take();
        }
        for (instance, renamed) in came.into_iter().zip(renamed) {
            // One that comes back under its old name goes on where it left off.
            let index = renamed
                .or_else(|| self.by_id.get(&instance.id).copied())
                .unwrap_or_else(|| {
                    self.trails.push(InstanceTrail::default());
                    self.trails.len() - 1
                });
            known.push((index, instance));
        }

        let mut differs = false;
        for index in gone.into_iter().flatten() {
            self.leave(index);
            self.trails[index].changes.push(TrailChange {
                position,
                sighting: None,
            });
            differs = true;
        }
        for (index, instance) in known {
            differs |= self.see(index, position, instance);
        }
        differs
    }

    fn renames(&self, gone: &[Option<usize>], came: &[&Instance]) -> Vec<identity::Pair> {
        if gone.is_empty() || came.is_empty() {
            return Vec::new();
        }
        let old: Vec<Likeness<'_>> = gone
            .iter()
            .flatten()
            .filter_map(|index| {
                let trail = &self.trails[*index];
                let now = trail.now()?;
                let (component, version) = likeness(&self.pins[now.pin]);
                Some(Likeness {
                    id: &now.id,
                    stage: Some(&now.stage),
                    stack_path: &trail.stack_path,
                    state: trail.state.as_deref(),
                    former_names: &[],
                    component,
                    version,
                })
            })
            .collect();
        let new: Vec<Likeness<'_>> = came
            .iter()
            .map(|instance| {
                let (component, version) = likeness(&Pinned::of(instance));
                Likeness {
                    id: &instance.id,
                    stage: instance.stage.as_ref(),
                    stack_path: instance.stack_path(),
                    state: instance.remote_state(),
                    former_names: &instance.former_names,
                    component,
                    version,
                }
            })
            .collect();
        identity::pair(&old, &new, MatchStrictness::Same, &|stage| {
            self.sizes.get(stage).is_none_or(|size| *size == 0)
        })
    }

    fn see(&mut self, index: usize, position: Position, instance: &Instance) -> bool {
        let Some(stage) = instance.stage.clone() else {
            return false;
        };
        let sighting = Sighting {
            id: instance.id.clone(),
            stage,
            pin: self.pins.insert_full(Pinned::of(instance)).0,
            is_enabled: instance.enabled,
            is_tracked: instance.is_tracked(),
        };
        let trail = &mut self.trails[index];
        if trail.state.as_deref() != instance.remote_state() {
            trail.state = instance.remote_state().map(str::to_owned);
        }
        trail.pipeline.clone_from(&instance.pipeline);
        let differs = trail.now() != Some(&sighting);
        if !differs && trail.stack_path == *instance.stack_path() {
            return false;
        }
        if let Some(old) = trail.now()
            && old.id != sighting.id
        {
            self.by_id.remove(&old.id);
        }
        self.leave(index);
        self.by_id.insert(sighting.id.clone(), index);
        let trail = &mut self.trails[index];
        trail.stack_path = instance.stack_path().clone();
        if differs {
            trail.changes.push(TrailChange {
                position,
                sighting: Some(sighting),
            });
        }
        self.enter(index);
        differs
    }

    fn enter(&mut self, index: usize) {
        let trail = &self.trails[index];
        let Some(now) = trail.now() else { return };
        self.by_stack_path
            .entry(trail.stack_path.clone())
            .or_default()
            .insert(index);
        *self.sizes.entry(now.stage.clone()).or_default() += 1;
    }

    fn leave(&mut self, index: usize) {
        let trail = &self.trails[index];
        let Some(now) = trail.now() else { return };
        self.by_stack_path
            .entry(trail.stack_path.clone())
            .or_default()
            .remove(&index);
        self.sizes
            .entry(now.stage.clone())
            .and_modify(|size| *size -= 1);
    }
}

/// A pin's component name and version, as far as they can be told without the lock. Rename
/// detection compares these.
fn likeness(pin: &Pinned) -> (String, Option<Version>) {
    match pin {
        Pinned::Folder { dir, .. } => match family::by_name(dir) {
            Some((family, version)) => (family.stem().name().to_owned(), Some(version)),
            None => (dir.name().to_owned(), None),
        },
        Pinned::Remote { component, version } => (component.to_string(), version.clone()),
        Pinned::Module {
            address, version, ..
        } => (normalised(address), version.clone()),
        Pinned::Unknown => (String::new(), None),
    }
}
