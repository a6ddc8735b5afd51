//! Everything that is known of one component's git.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::git_history::{GitHistory, Pinned};
use super::record::{Kind, Records, Stored};
use super::timeline::{Evidence, Presence, Timeline, WORKING_TREE};
use crate::model::{Instance, InstanceId, Stage, Version};

#[derive(Clone, Default)]
pub struct Ledger {
    pub component: String,
    /// Removed instances too.
    pub timelines: Vec<Timeline>,
    /// Rejections and their undoing, oldest first.
    pub rejections: Vec<Arc<Stored>>,
}

type Key = (Stage, InstanceId);

/// Says which component and version a past pin stands for.
pub type Classify<'a> = &'a dyn Fn(&Pinned) -> (Arc<str>, Option<Version>);

impl Ledger {
    /// A ledger for every component that is pinned, was pinned, or has a record.
    pub fn all(
        instances: &[Instance],
        records: &Records,
        git: &GitHistory,
        classify: Classify<'_>,
    ) -> BTreeMap<String, Self> {
        let pins: Vec<_> = git.pins.iter().map(classify).collect();
        let mut evidence: BTreeMap<&str, HashMap<Key, Evidence>> = records
            .components()
            .map(|component| (component, HashMap::new()))
            .collect();
        let mut renamed: HashMap<Key, &InstanceId> = HashMap::new();
        for track in &git.tracks {
            let key = (track.stage.clone(), track.id.clone());
            renamed.extend(
                track
                    .former_ids
                    .iter()
                    .map(|former| ((track.stage.clone(), former.clone()), &track.id)),
            );
            let changes = || {
                track
                    .changes
                    .iter()
                    .map(|(position, pin)| (*position, pin.and_then(|pin| pins.get(pin))))
            };
            let mut components: Vec<&str> =
                changes().filter_map(|(_, pin)| Some(&*pin?.0)).collect();
            components.sort_unstable();
            components.dedup();
            for component in components {
                let known = evidence
                    .entry(component)
                    .or_default()
                    .entry(key.clone())
                    .or_default();
                for (position, pin) in changes() {
                    known.see(
                        position,
                        pin.filter(|(of, _)| &**of == component)
                            .map_or(Presence::Absent, |(_, version)| {
                                Presence::of(version.as_ref())
                            }),
                    );
                }
            }
        }
        let mut today: HashMap<&str, HashMap<Key, Presence>> = HashMap::new();
        for instance in instances {
            let Some(component) = instance.component.as_deref() else {
                continue;
            };
            evidence.entry(component).or_default();
            let pins = today.entry(component).or_default();
            pins.extend(instance.stage.clone().map(|stage| {
                (
                    (stage, instance.id.clone()),
                    Presence::of(instance.version.as_ref()),
                )
            }));
        }
        let each: Vec<_> = evidence
            .into_iter()
            .map(|(component, evidence)| {
                (
                    component,
                    evidence,
                    today.remove(component).unwrap_or_default(),
                )
            })
            .collect();
        let ledgers = each.into_par_iter().map(|(component, evidence, today)| {
            Self::new(
                component,
                evidence,
                today,
                records.of(component),
                &renamed,
                git,
            )
        });
        ledgers
            .map(|ledger| (ledger.component.clone(), ledger))
            .collect()
    }

    fn new(
        component: &str,
        mut evidence: HashMap<Key, Evidence>,
        mut today: HashMap<Key, Presence>,
        records: &[Arc<Stored>],
        renamed: &HashMap<Key, &InstanceId>,
        git: &GitHistory,
    ) -> Self {
        for (place, stored) in records.iter().enumerate() {
            let Some(stage) = &stored.record.stage else {
                continue;
            };
            for id in &stored.record.instances {
                let mut key = (stage.clone(), id.clone());
                if let Some(now) = renamed
                    .get(&key)
                    .filter(|_| !evidence.contains_key(&key) && !today.contains_key(&key))
                {
                    key.1 = (*now).clone();
                }
                evidence
                    .entry(key)
                    .or_default()
                    .records
                    .push((place, stored.clone()));
            }
        }
        for key in today.keys() {
            evidence.entry(key.clone()).or_default();
        }
        let timelines = evidence.into_iter().map(|(key, mut known)| {
            known.see(WORKING_TREE, today.remove(&key).unwrap_or(Presence::Absent));
            Timeline {
                stage: key.0,
                id: key.1,
                steps: known.into_steps(git),
            }
        });
        let mut timelines: Vec<Timeline> = timelines.collect();
        timelines.sort_by(|a, b| a.id.cmp(&b.id).then_with(|| a.stage.cmp(&b.stage)));
        let rejections = records
            .iter()
            .filter(|stored| matches!(stored.record.kind, Kind::Reject | Kind::Unreject))
            .cloned()
            .collect();
        Self {
            component: component.to_owned(),
            timelines,
            rejections,
        }
    }

    /// Every version that was ever pinned.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.timelines
            .iter()
            .flat_map(|timeline| &timeline.steps)
            .filter_map(|step| step.to.version())
    }
}
