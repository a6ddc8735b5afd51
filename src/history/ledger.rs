//! Everything that is known of one component's past.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::evidence::{Evidence, PlacedRecord};
use super::git_history::{GitHistory, Position};
use super::lineage::{Lineage, Stretch};
use super::store::{Records, Stored};
use super::timeline::{Names, Presence, Timeline};
use super::trails::TrailBuilder;
use crate::history::Step;
use crate::history::spelling::Spelling;
use crate::model::provenance::Provenance;
use crate::model::{ComponentId, InstanceId, Pipeline, PipelineName, RelPath, Stage, Version};
use crate::stacks::Stacks;
use crate::syntax::glob::{Glob, any_match};

/// One component's whole past: a timeline for each of its instances, and its rejections.
///
/// A ledger is all that the rules of lockstep know about the past. It is built from git's history,
/// the records and today's stacks, and the receipts are attached afterwards. Each timeline ends
/// with the instance as it is in the working tree.
#[derive(Clone, Default)]
pub struct Ledger {
    pub component: ComponentId,
    /// Set if this ledger has only the timelines of one pipeline.
    pub pipeline: Option<PipelineName>,
    /// One timeline for each instance, including instances that have been removed.
    pub timelines: Vec<Timeline>,
    /// Rejections and their undoing, oldest first.
    pub rejections: Vec<Arc<Stored>>,
    pub provenance: Arc<Provenance>,
    /// The git remote that has the receipts, if this clone tracks one. Hints use it to say what to
    /// fetch.
    pub remote: Option<String>,
    pub spelling: Arc<Spelling>,
}

/// A ledger for every component that is pinned, was pinned, or has a record.
pub type Ledgers = BTreeMap<ComponentId, Ledger>;

/// What ledgers are made from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    /// The stacks as of the moment that the ledgers are for. That moment comes after every commit
    /// in `git`.
    pub stacks: &'a Stacks,
    pub records: &'a Records,
    pub provenance: &'a BTreeMap<ComponentId, Provenance>,
    pub git: &'a GitHistory,
    pub pipeline: &'a Pipeline,
    /// The globs under `ignore`. A stack that matches is left out, with its whole past.
    pub ignore: &'a [Glob],
}

impl Ledger {
    /// The ledger of a component that was never pinned.
    pub fn empty(component: &ComponentId) -> Self {
        Self {
            component: component.clone(),
            ..Self::default()
        }
    }

    /// Takes in the rejections, and their undoing, that another commit has.
    pub fn add_rejections(&mut self, mut new: Vec<Stored>) {
        new.retain(|stored| self.rejections.iter().all(|own| own.id != stored.id));
        if !new.is_empty() {
            self.rejections.extend(new.into_iter().map(Arc::new));
            self.rejections.sort_by_key(|stored| stored.record.time);
        }
    }

    pub fn all(sources: Sources<'_>) -> Ledgers {
        let Sources {
            stacks,
            records,
            provenance,
            git,
            pipeline,
            ignore,
        } = sources;
        let mut builder = TrailBuilder::new(git.pins.clone(), git.trails.clone());
        let settled: BTreeSet<RelPath> = builder
            .stack_paths()
            .filter(|stack_path| !stacks.is_in_doubt(stack_path))
            .cloned()
            .collect();
        builder.observe(
            Position::WorkingTree,
            stacks.instances.iter().chain(&stacks.ignored),
            &settled,
        );
        let lineage = Lineage::new(builder.pins.iter(), &builder.trails, stacks, pipeline);
        let is_ignored: Vec<bool> = builder
            .trails
            .iter()
            .map(|trail| any_match(ignore, trail.stack_path.as_str()))
            .collect();

        let mut sorter = Sorter {
            lineage: &lineage,
            pipeline,
            git,
            is_ignored: &is_ignored,
            evidence: HashMap::new(),
            rejections: BTreeMap::new(),
        };
        sorter.add_trails();
        sorter.add_records(records);

        let mut ledgers: Ledgers = stacks
            .components()
            .map(|component| (component.clone(), Self::empty(component)))
            .collect();
        let timelines: Vec<_> = sorter
            .evidence
            .into_par_iter()
            .map(|(key, evidence)| {
                let pipeline = pipeline_of(&key.owner, &builder, stacks);
                let timeline = evidence.into_timeline(key.stage, git);
                (
                    key.component,
                    timeline.map(|timeline| Timeline {
                        pipeline,
                        ..timeline
                    }),
                )
            })
            .collect();
        for (component, timeline) in timelines {
            Self::entry(&mut ledgers, component)
                .timelines
                .extend(timeline);
        }
        for (component, rejections) in sorter.rejections {
            Self::entry(&mut ledgers, component).rejections = rejections;
        }
        for ledger in ledgers.values_mut() {
            ledger.provenance = Arc::new(
                provenance
                    .get(&ledger.component)
                    .cloned()
                    .unwrap_or_default(),
            );
            ledger.spelling = lineage
                .spellings
                .get(&ledger.component)
                .cloned()
                .unwrap_or_default();
            ledger.sort_timelines();
        }
        ledgers
    }

    fn entry(ledgers: &mut Ledgers, component: ComponentId) -> &mut Self {
        ledgers.entry(component).or_insert_with_key(Self::empty)
    }

    fn sort_timelines(&mut self) {
        self.timelines.sort_by_cached_key(|timeline| {
            (
                timeline.id.clone(),
                timeline.stage.clone(),
                timeline.steps.last().map(|step| step.sequence),
            )
        });
    }

    /// Groups the timelines by pipeline once, for a caller that needs the parts of many pipelines.
    pub fn parts(&self) -> PipelineParts<'_> {
        let mut timelines: BTreeMap<&PipelineName, Vec<&Timeline>> = BTreeMap::new();
        for timeline in &self.timelines {
            if let Some(pipeline) = &timeline.pipeline {
                timelines.entry(pipeline).or_default().push(timeline);
            }
        }
        PipelineParts {
            whole: self,
            timelines,
        }
    }

    /// A part for each pipeline that has the component today, or the whole ledger if there are no pipelines.
    pub fn by_pipeline(&self) -> Vec<Cow<'_, Self>> {
        let parts = self.parts();
        let in_use = parts.timelines.iter().filter(|(_, timelines)| {
            timelines
                .iter()
                .any(|timeline| *timeline.now() != Presence::Absent)
        });
        let all: Vec<_> = in_use
            .map(|(pipeline, _)| parts.of(Some(pipeline)))
            .collect();
        if all.is_empty() {
            vec![Cow::Borrowed(self)]
        } else {
            all
        }
    }

    /// Every version that was ever pinned.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.timelines.iter().flat_map(Timeline::versions)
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

    /// The steps of every instance.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.timelines.iter().flat_map(|timeline| &timeline.steps)
    }

    /// Takes the records whose move some commit shows out of a set of record ids.
    pub fn forget_confirmed(&self, ids: &mut BTreeSet<String>) {
        for stored in self
            .steps()
            .filter(|step| !step.is_by_record)
            .filter_map(|step| step.stored.as_ref())
        {
            ids.remove(&stored.id);
        }
    }

    /// The record of each step that has one. A record that moved several instances appears once for
    /// each.
    pub fn move_records(&self) -> impl Iterator<Item = &Arc<Stored>> {
        self.steps().filter_map(|step| step.stored.as_ref())
    }
}

/// A ledger whose timelines are grouped by pipeline.
pub struct PipelineParts<'a> {
    whole: &'a Ledger,
    timelines: BTreeMap<&'a PipelineName, Vec<&'a Timeline>>,
}

impl<'a> PipelineParts<'a> {
    /// One pipeline's timelines with all the rejections, since a rejection holds in every pipeline. With no
    /// pipeline, the result is the whole ledger.
    pub fn of(&self, pipeline: Option<&PipelineName>) -> Cow<'a, Ledger> {
        let whole = self.whole;
        let Some(pipeline) = pipeline else {
            return Cow::Borrowed(whole);
        };
        Cow::Owned(Ledger {
            component: whole.component.clone(),
            pipeline: Some(pipeline.clone()),
            timelines: self
                .timelines
                .get(pipeline)
                .into_iter()
                .flatten()
                .copied()
                .cloned()
                .collect(),
            rejections: whole.rejections.clone(),
            provenance: whole.provenance.clone(),
            remote: whole.remote.clone(),
            spelling: whole.spelling.clone(),
        })
    }
}

fn pipeline_of(owner: &Owner, builder: &TrailBuilder, stacks: &Stacks) -> Option<PipelineName> {
    match owner {
        Owner::Trail(trail) => builder.trails[*trail].pipeline.clone(),
        Owner::Recorded(id) => stacks.get(id)?.pipeline.clone(),
    }
}

/// Identifies the instance that a timeline belongs to.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Trail(usize),
    /// An instance that only records mention, and that no commit shows.
    Recorded(InstanceId),
}

/// Identifies a timeline. An instance has a separate timeline for each component and each stage
/// that it has been in.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TimelineKey {
    owner: Owner,
    component: ComponentId,
    stage: Stage,
}

/// Sorts what git shows, and the records, into timelines.
struct Sorter<'a> {
    lineage: &'a Lineage<'a>,
    pipeline: &'a Pipeline,
    git: &'a GitHistory,
    is_ignored: &'a [bool],
    evidence: HashMap<TimelineKey, Evidence>,
    rejections: BTreeMap<ComponentId, Vec<Arc<Stored>>>,
}

/// For each instance id, the periods in which some instance had that id, each with the index of
/// that instance's trail.
type Bearers<'a> = HashMap<&'a InstanceId, Vec<(usize, &'a Stretch<'a>)>>;

impl<'a> Sorter<'a> {
    fn key(&self, trail: usize, stretch: &Stretch<'_>) -> TimelineKey {
        TimelineKey {
            owner: Owner::Trail(trail),
            component: self.lineage.component(stretch).clone(),
            stage: self.lineage.stage(stretch.stage).clone(),
        }
    }

    fn add_trails(&mut self) {
        for (trail, stretches) in self
            .lineage
            .stretches
            .iter()
            .enumerate()
            .filter(|(trail, _)| !self.is_ignored[*trail])
        {
            for (index, stretch) in stretches.iter().enumerate() {
                let key = self.key(trail, stretch);
                let goes_on = stretches.get(index + 1).is_some_and(|next| {
                    Some(next.start) == stretch.end && self.key(trail, next) == key
                });
                let evidence = self.evidence.entry(key).or_default();
                evidence.name(
                    stretch.start,
                    Names {
                        id: stretch.id.clone(),
                        stage: stretch.stage.clone(),
                        component: self.lineage.name_then(stretch).clone(),
                    },
                );
                evidence.see(stretch.start, stretch.presence.clone());
                evidence.sources.extend(
                    stretch
                        .presence
                        .running()
                        .cloned()
                        .zip(stretch.source.clone()),
                );
                if !goes_on && let Some(end) = stretch.end {
                    evidence.see(end, Presence::Absent);
                }
            }
        }
    }

    fn add_records(&mut self, records: &Records) {
        let mut bearers = Bearers::new();
        if records.components().next().is_some() {
            for (trail, stretches) in self.lineage.stretches.iter().enumerate() {
                for stretch in stretches {
                    bearers
                        .entry(stretch.id)
                        .or_default()
                        .push((trail, stretch));
                }
            }
        }
        for name in records.components() {
            let mut moved_components = BTreeSet::new();
            for (place, stored) in records.of(name).iter().enumerate() {
                let Some(stage) = stored.record.stage() else {
                    continue;
                };
                let arrival = self.arrival(stored);
                for id in stored.record.instances() {
                    let key = self.key_of_record(&bearers, stored, stage, id);
                    moved_components.insert(key.component.clone());
                    if matches!(key.owner, Owner::Trail(trail) if self.is_ignored[trail]) {
                        continue;
                    }
                    let stored = self.respelled(&key.component, stored);
                    let evidence = self.evidence.entry(key).or_default();
                    evidence.name_if_unknown(|| Names {
                        id: id.clone(),
                        stage: stage.clone(),
                        component: name.clone(),
                    });
                    evidence.records.push(PlacedRecord {
                        place,
                        arrival,
                        stored,
                    });
                }
            }
            for stored in records
                .of(name)
                .iter()
                .filter(|stored| stored.record.range().is_some())
            {
                let mut owners: BTreeSet<&ComponentId> =
                    self.lineage.meant_by(name, self.arrival(stored));
                // Git may not go back as far as that name, and then the moves under it tell whose
                // it was.
                if owners.is_empty() {
                    owners.extend(&moved_components);
                }
                if owners.is_empty() {
                    owners.insert(name);
                }
                for owner in owners {
                    let stored = self.respelled(owner, stored);
                    self.rejections
                        .entry(owner.clone())
                        .or_default()
                        .push(stored);
                }
            }
        }
        // Only one file's lines have an order of their own.
        for rejections in self.rejections.values_mut() {
            if rejections
                .iter()
                .any(|stored| stored.location.file != rejections[0].location.file)
            {
                rejections.sort_by_key(|stored| stored.record.time);
            }
        }
    }

    fn arrival(&self, stored: &Stored) -> Position {
        self.git
            .arrivals
            .get(&stored.id)
            .copied()
            .unwrap_or(Position::WorkingTree)
    }

    fn respelled(&self, component: &ComponentId, stored: &Arc<Stored>) -> Arc<Stored> {
        let spelling = self.lineage.spellings.get(component);
        spelling.map_or_else(|| stored.clone(), |spelling| spelling.record(stored))
    }

    /// Finds the timeline that a record belongs to. The record's names are read as they were meant
    /// in the commit that added the record.
    fn key_of_record(
        &self,
        bearers: &Bearers<'a>,
        stored: &Stored,
        stage: &Stage,
        id: &InstanceId,
    ) -> TimelineKey {
        let name = &stored.record.component;
        let arrival = self.arrival(stored);
        let stage = self.lineage.stage(stage);
        let meant = self.lineage.meant_by(name, arrival);
        // A stack that was outside the order takes its past along into the stage that lists it now.
        let was_unordered = !self.pipeline.contains(stage);
        let fits = |stretch: &Stretch<'_>| {
            (was_unordered || self.lineage.stage(stretch.stage) == stage)
                && (meant.is_empty() || self.lineage.answers_to(stretch, name))
        };
        let candidates = bearers
            .get(id)
            .into_iter()
            .flatten()
            .filter(|(_, stretch)| fits(stretch));
        match candidates
            .max_by_key(|(_, stretch)| (stretch.start <= arrival).then_some(stretch.start))
        {
            Some((trail, stretch)) => self.key(*trail, stretch),
            None => TimelineKey {
                owner: Owner::Recorded(id.clone()),
                component: meant.first().map_or(name, |meant| meant).clone(),
                stage: stage.clone(),
            },
        }
    }
}
