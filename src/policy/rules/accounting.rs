//! Matches the project before a change with the project after it, instance by instance, stage by
//! stage and component by component.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::CheckSettings;
use crate::history::{Completeness, Ledger, Ledgers, Records};
use crate::manifest::lock::Lock;
use crate::model::settings::StageSettings;
use crate::model::{ComponentId, Files, InstanceId, Pipeline, Stage};
use crate::stacks::identity::{self, Departure, Likeness, MatchStrictness, successor};
use crate::stacks::names::{ComponentKey, Identity};
use crate::stacks::{Instance, Stacks};

/// The project at the base of a change, with its own settings. All history before it is accepted.
pub struct Base<'a> {
    pub files: &'a dyn Files,
    pub stacks: Stacks,
    pub lock: Lock,
    pub records: Records,
    /// The ids of all records that its history has had, including those that a revert took out.
    pub past_records: HashSet<String>,
    pub ledgers: Ledgers,
    pub completeness: Completeness,
    pub pipeline: Pipeline,
    pub stages: Vec<StageSettings>,
    pub ignore: Vec<String>,
    /// Descriptions of how the change loosens `layout`, `pipeline`, `pins` and `providers`.
    pub undeclared: Vec<String>,
    pub settings: CheckSettings,
}

/// An instance at the base, and the same instance after the change, perhaps under a new name.
#[derive(Clone, Copy)]
pub struct Matched<'a> {
    pub old: &'a Instance,
    pub new: &'a Instance,
}

/// Every instance of the base and of today, each in exactly one of the three lists.
pub struct Accounting<'a> {
    pub base: &'a Base<'a>,
    pub matched: Vec<Matched<'a>>,
    pub removed: Vec<&'a Instance>,
    pub added: Vec<&'a Instance>,
    renamed_stages: HashMap<&'a Stage, &'a Stage>,
    /// What each of the base's components is called today, if it is still there.
    components: HashMap<&'a ComponentId, &'a ComponentId>,
}

impl<'a> Accounting<'a> {
    /// Matches the instances of `base` with those of today's `stacks`.
    pub fn new(base: &'a Base<'a>, stacks: &'a Stacks, pipeline: &Pipeline) -> Self {
        let mut matched = Vec::new();
        let mut gone = Vec::new();
        for old in &base.stacks.instances {
            match stacks.get(&old.id) {
                Some(new) => matched.push(Matched { old, new }),
                None => gone.push(old),
            }
        }
        // What cannot be read today, or is ignored now, is reported as that.
        let ignored: HashSet<&InstanceId> =
            stacks.ignored.iter().map(|instance| &instance.id).collect();
        gone.retain(|old| !ignored.contains(&old.id) && !stacks.unreadable_at(old.stack_path()));
        let came: Vec<&Instance> = stacks
            .instances
            .iter()
            .filter(|new| base.stacks.get(&new.id).is_none())
            .collect();
        let is_new = |stage: &Stage| pipeline.contains(stage) && !base.pipeline.contains(stage);
        let pairs = identity::pair(
            &likenesses(&gone),
            &likenesses(&came),
            MatchStrictness::Replacement,
            &is_new,
        );
        matched.extend(pairs.iter().map(|pair| Matched {
            old: gone[pair.gone],
            new: came[pair.came],
        }));
        let removed = without(gone, pairs.iter().map(|pair| pair.gone).collect());
        let added = without(came, pairs.iter().map(|pair| pair.came).collect());

        let mut accounting = Accounting {
            base,
            matched,
            removed,
            added,
            renamed_stages: HashMap::new(),
            components: HashMap::new(),
        };
        accounting.follow_stages(stacks, pipeline);
        accounting.follow_components(stacks);
        accounting
    }
}

fn without(instances: Vec<&Instance>, paired: HashSet<usize>) -> Vec<&Instance> {
    instances
        .into_iter()
        .enumerate()
        .filter(|(index, _)| !paired.contains(index))
        .map(|(_, instance)| instance)
        .collect()
}

fn key(instance: &Instance) -> Option<ComponentKey> {
    Some(Identity::of(instance)?.key)
}

fn likenesses<'a>(instances: &[&'a Instance]) -> Vec<Likeness<'a>> {
    instances
        .iter()
        .map(|instance| Likeness {
            id: &instance.id,
            stage: instance.stage.as_ref(),
            stack_path: instance.stack_path(),
            state: instance.remote_state(),
            former_names: &instance.former_names,
            component: key(instance)
                .map(|key| key.as_str().to_owned())
                .unwrap_or_default(),
            version: instance.version.clone(),
        })
        .collect()
}

impl<'a> Accounting<'a> {
    /// Finds the stages that the change renames. A stage counts as renamed only if its old name
    /// leaves the settings, and its new name is an ordered stage.
    fn follow_stages(&mut self, stacks: &Stacks, pipeline: &Pipeline) {
        let mut left: BTreeMap<&Stage, Vec<Departure<Option<&Stage>>>> = BTreeMap::new();
        for Matched { old, new } in &self.matched {
            if let Some(stage) = old.stage.as_ref().filter(|stage| !pipeline.contains(stage)) {
                left.entry(stage).or_default().push(Departure {
                    to: new.stage.as_ref(),
                    keeps_version: true,
                });
            }
        }
        for (old, departures) in left {
            let has_stayers = stacks.stages().any(|stage| stage == old);
            let new = successor(&departures, has_stayers, |to| {
                self.base.stacks.stages().any(|stage| Some(stage) == to)
            })
            .flatten();
            self.renamed_stages.extend(
                new.filter(|new| pipeline.contains(new))
                    .map(|new| (old, new)),
            );
        }
    }

    /// Finds today's name for each component of the base, by its folder or source, or else by where
    /// its instances went.
    fn follow_components(&mut self, today: &'a Stacks) {
        let keys = |stacks: &'a Stacks| -> HashMap<ComponentKey, &'a ComponentId> {
            stacks
                .instances
                .iter()
                .filter_map(|instance| key(instance).zip(instance.component.as_ref()))
                .collect()
        };
        let before = keys(&self.base.stacks);
        let now = keys(today);
        for (key, old) in &before {
            self.components.extend(now.get(key).map(|new| (*old, *new)));
        }
        let staying: HashSet<&ComponentId> = self.components.values().copied().collect();
        let mut left: BTreeMap<&ComponentId, Vec<Departure<Option<&ComponentId>>>> =
            BTreeMap::new();
        for Matched { old, new } in &self.matched {
            if let Some(component) = old
                .component
                .as_ref()
                .filter(|component| !self.components.contains_key(component))
            {
                left.entry(component).or_default().push(Departure {
                    to: new.component.as_ref(),
                    keeps_version: old.version == new.version,
                });
            }
        }
        for (old, departures) in left {
            let new = successor(&departures, false, |to| {
                to.is_some_and(|to| staying.contains(to))
            })
            .flatten();
            let new = self.at_new_address(old).or(new);
            self.components.extend(new.map(|new| (old, new)));
        }
    }

    /// The component that a remote module has become, where its last instances moved to its new address.
    fn at_new_address(&self, component: &ComponentId) -> Option<&'a ComponentId> {
        let mut own = self
            .matched
            .iter()
            .filter(|matched| matched.old.is_of(component));
        own.find_map(|Matched { old, new }| {
            new.component.as_ref().filter(|_| {
                Identity::of(old)
                    .zip(Identity::of(new))
                    .is_some_and(|(was, is)| was.is_same_module(&is))
            })
        })
    }

    /// What one of the base's components is called today, if it is still there.
    pub fn component(&self, old: &ComponentId) -> Option<&'a ComponentId> {
        self.components.get(old).copied()
    }

    /// What one of the base's stages is called today.
    pub fn stage<'s>(&'s self, old: &'s Stage) -> &'s Stage {
        self.renamed_stages.get(old).copied().unwrap_or(old)
    }

    pub fn is_same_component(&self, Matched { old, new }: Matched<'_>) -> bool {
        old.component
            .as_ref()
            .and_then(|component| self.components.get(component).copied())
            == new.component.as_ref()
    }

    /// The base's stages, under today's names.
    pub fn stages(&self) -> Vec<StageSettings> {
        self.base
            .stages
            .iter()
            .map(|stage| StageSettings {
                name: self.stage(&stage.name).clone(),
                ..stage.clone()
            })
            .collect()
    }

    /// The base's ledgers, under today's names for components, stages and instances, and in the spelling
    /// that versions have in `today`'s ledgers.
    pub fn ledgers(&self, today: &Ledgers) -> Ledgers {
        let ids: HashMap<&InstanceId, &Instance> = self
            .matched
            .iter()
            .filter(|Matched { old, new }| old.id != new.id || old.pipeline != new.pipeline)
            .map(|matched| (&matched.old.id, matched.new))
            .collect();
        let taken: HashSet<&ComponentId> = self.components.values().copied().collect();
        let mut ledgers = Ledgers::new();
        for (old, ledger) in &self.base.ledgers {
            let component = match self.components.get(old) {
                Some(new) => *new,
                // One that had no instance left may be coming back.
                None if !taken.contains(old) && self.base.stacks.of(old).next().is_none() => old,
                None => continue,
            };
            let renamed = ledgers
                .entry(component.clone())
                .or_insert_with(|| Ledger::empty(component));
            for mut timeline in ledger.timelines.iter().cloned() {
                timeline.stage = self.stage(&timeline.stage).clone();
                if let Some(today) = today.get(component) {
                    today.spelling.timeline(&mut timeline);
                }
                if let Some(new) = ids.get(&timeline.id) {
                    timeline.id = new.id.clone();
                    timeline.pipeline.clone_from(&new.pipeline);
                }
                renamed.timelines.push(timeline);
            }
        }
        ledgers
    }
}
