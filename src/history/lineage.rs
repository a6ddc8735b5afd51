//! Maps the components and stages of past commits to today's, so that history survives a rename.
//!
//! A component continues under another folder or source if one change moves its instances there. A
//! stage continues under another name if all of its stacks move to a stage that had none. Two
//! modules that only share a name stay separate.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use super::git_history::{InstanceTrail, Pinned, Position, Sighting};
use super::timeline::Presence;
use crate::history::spelling::Spelling;
use crate::history::timeline::ModuleSource;
use crate::model::address::is_in_registry;
use crate::model::{ComponentId, InstanceId, Pipeline, Stage, Version};
use crate::stacks::Stacks;
use crate::stacks::identity::{Departure, successor};
use crate::stacks::names::{self, ComponentKey, Identity};

/// A stretch of commits in which nothing changed about an instance.
pub struct Stretch<'a> {
    pub start: Position,
    /// The position of the instance's next change. None if the stretch lasts until today.
    pub end: Option<Position>,
    pub id: &'a InstanceId,
    pub stage: &'a Stage,
    /// The index of the [`Identity`] of the code that the instance ran.
    pub code: usize,
    pub presence: Presence,
    /// The address and the source of a remote module.
    pub source: Option<ModuleSource>,
}

impl Stretch<'_> {
    fn is_there_before(&self, position: Position) -> bool {
        self.start < position && self.end.is_none_or(|end| end >= position)
    }
}

/// One of the folders or sources that instances have run.
struct PastCode {
    identity: Identity,
    component: ComponentId,
    /// The first and the last position at which some instance ran this code.
    first: Position,
    last: Position,
}

/// The past of every instance, with its components and stages translated into today's names.
pub struct Lineage<'a> {
    /// The stretches of each instance, in the same order as the trails of the git history.
    pub stretches: Vec<Vec<Stretch<'a>>>,
    codes: Vec<PastCode>,
    renamed_stages: HashMap<&'a Stage, &'a Stage>,
    /// How each remote module's versions are spelled today.
    pub spellings: HashMap<ComponentId, Arc<Spelling>>,
}

impl<'a> Lineage<'a> {
    pub fn new<'p>(
        pins: impl Iterator<Item = &'p Pinned>,
        trails: &'a [InstanceTrail],
        stacks: &Stacks,
        pipeline: &Pipeline,
    ) -> Self {
        let mut identities: IndexMap<ComponentKey, Identity> = IndexMap::new();
        let mut classified = Vec::new();
        let mut sources = Vec::new();
        for pin in pins {
            classified.push(classify(pin, stacks).map(|(identity, version)| {
                let entry = identities.entry(identity.key.clone());
                let code = entry.index();
                entry.or_insert(identity);
                (code, version)
            }));
            sources.push(ModuleSource::of(pin));
        }
        let stretches: Vec<Vec<Stretch<'a>>> = trails
            .iter()
            .map(|trail| stretches_of(trail, &classified, &sources))
            .collect();
        let mut codes: Vec<PastCode> = identities
            .into_values()
            .map(|identity| PastCode {
                component: identity.short.clone(),
                identity,
                first: Position::WorkingTree,
                last: Position::FIRST,
            })
            .collect();
        for stretch in stretches.iter().flatten() {
            let code = &mut codes[stretch.code];
            code.first = code.first.min(stretch.start);
            code.last = code.last.max(stretch.end.unwrap_or(Position::WorkingTree));
        }
        let mut lineage = Self {
            stretches,
            codes,
            renamed_stages: HashMap::new(),
            spellings: HashMap::new(),
        };
        lineage.name_components(stacks);
        lineage.respell_versions(stacks);
        lineage.find_renamed_stages(pipeline);
        lineage
    }

    pub fn component(&self, stretch: &Stretch<'_>) -> &ComponentId {
        &self.codes[stretch.code].component
    }

    /// What a stretch's component was called at the time.
    pub fn name_then(&self, stretch: &Stretch<'_>) -> &ComponentId {
        let PastCode {
            identity,
            component,
            ..
        } = &self.codes[stretch.code];
        if identity.answers_to(component) {
            component
        } else {
            &identity.short
        }
    }

    /// Whether `name` can mean a stretch's component. A module that is moving to a new address also
    /// answers to the name of its other address.
    pub fn answers_to(&self, stretch: &Stretch<'_>, name: &ComponentId) -> bool {
        let own = &self.codes[stretch.code];
        own.identity.answers_to(name)
            || self.codes.iter().any(|code| {
                code.component == own.component
                    && code.identity.answers_to(name)
                    && code.identity.is_same_module(&own.identity)
            })
    }

    pub fn stage<'s>(&'s self, then: &'s Stage) -> &'s Stage {
        let mut stage = then;
        for _ in 0..self.renamed_stages.len() {
            stage = self.renamed_stages.get(stage).copied().unwrap_or(stage);
        }
        stage
    }

    /// Today's components that `name` meant at a commit. If that is ambiguous, the result has every
    /// component that the name could have meant.
    pub fn meant_by(&self, name: &ComponentId, position: Position) -> BTreeSet<&ComponentId> {
        let named = || {
            self.codes
                .iter()
                .filter(|code| code.identity.answers_to(name) && code.first <= code.last)
        };
        let tests: [&dyn Fn(&PastCode) -> bool; 4] = [
            &|code| code.first < position && position <= code.last,
            &|code| code.first == position,
            &|code| code.first < position,
            &|_| true,
        ];
        for test in tests {
            let found: BTreeSet<&ComponentId> = named()
                .filter(|code| test(code))
                .map(|code| &code.component)
                .collect();
            if !found.is_empty() {
                return found;
            }
        }
        BTreeSet::new()
    }

    /// Every change of an instance, as the pair of stretches before and after the change.
    fn changes(&self) -> impl Iterator<Item = (&Stretch<'a>, &Stretch<'a>)> {
        self.stretches
            .iter()
            .flat_map(|trail| trail.iter().zip(trail.iter().skip(1)))
            .filter(|(old, new)| old.end == Some(new.start))
    }

    fn name_components(&mut self, stacks: &Stacks) {
        let mut today: HashMap<ComponentKey, &ComponentId> = HashMap::new();
        for component in stacks.components() {
            let mut last = None;
            for instance in stacks.of(component) {
                if last.replace(&instance.code) != Some(&instance.code)
                    && let Some(identity) = Identity::of(instance)
                {
                    today.insert(identity.key, component);
                }
            }
        }
        let mut taken: BTreeSet<ComponentId> = today
            .values()
            .map(|component| (*component).clone())
            .collect();
        let mut successors = BTreeMap::new();
        let mut newest_first: Vec<usize> = (0..self.codes.len()).collect();
        newest_first.sort_by_key(|code| std::cmp::Reverse(self.codes[*code].last));
        for index in newest_first.iter().copied() {
            let identity = &self.codes[index].identity;
            self.codes[index].component = if let Some(component) = today.get(&identity.key) {
                (*component).clone()
            } else if let Some(successor) = self.carried_over_to(index) {
                successors.insert(index, successor);
                continue;
            } else if taken.insert(identity.short.clone()) {
                identity.short.clone()
            } else {
                identity.long.clone()
            };
        }
        // A successor was run later than what it succeeds, so it has its name by now.
        for index in newest_first {
            if let Some(successor) = successors.get(&index) {
                self.codes[index].component = self.codes[*successor].component.clone();
            }
        }
    }

    fn respell_versions(&mut self, stacks: &Stacks) {
        let mut addresses: HashMap<&ComponentId, Vec<&String>> = HashMap::new();
        for code in &self.codes {
            if let ComponentKey::Module(address) = &code.identity.key {
                addresses.entry(&code.component).or_default().push(address);
            }
        }
        for (component, addresses) in addresses {
            let in_registry = addresses
                .iter()
                .filter(|address| is_in_registry(address))
                .count();
            let mut pins = stacks
                .of(component)
                .filter_map(|instance| instance.version.as_ref());
            let spelling = Spelling {
                tags: stacks.families.tags.of_modules(&addresses),
                has_v: (0 < in_registry && in_registry < addresses.len())
                    .then(|| pins.any(Version::has_v)),
            };
            self.spellings.insert(component.clone(), Arc::new(spelling));
        }
        for stretch in self.stretches.iter_mut().flatten() {
            if let Some(spelling) = self.spellings.get(&self.codes[stretch.code].component) {
                spelling.respell(&mut stretch.presence);
            }
        }
    }

    /// The code that replaced `code` when its last instances left it. This is how a renamed
    /// component is recognised.
    fn carried_over_to(&self, code: usize) -> Option<usize> {
        let end = self.codes[code].last;
        let leavers = self
            .changes()
            .filter(|(old, new)| old.code == code && new.code != code && new.start == end);
        let departures: Vec<_> = leavers
            .map(|(old, new)| Departure {
                to: new.code,
                keeps_version: old.presence.version() == new.presence.version(),
            })
            .collect();
        // The last stage of a module that moved stage by stage joins the others at the new address.
        let own = &self.codes[code].identity;
        if let Some(moved) = departures
            .iter()
            .find(|departure| self.codes[departure.to].identity.is_same_module(own))
        {
            return Some(moved.to);
        }
        let all = || self.stretches.iter().flatten();
        successor(
            &departures,
            all().any(|stretch| stretch.code == code && stretch.end.is_none()),
            |to| all().any(|stretch| stretch.code == to && stretch.is_there_before(end)),
        )
    }

    fn find_renamed_stages(&mut self, pipeline: &Pipeline) {
        let mut left: BTreeMap<&'a Stage, (Position, Vec<Departure<&'a Stage>>)> = BTreeMap::new();
        for (old, new) in self
            .changes()
            .filter(|(old, new)| old.stage != new.stage && !pipeline.contains(old.stage))
        {
            let (first, departures) = left.entry(old.stage).or_insert((new.start, Vec::new()));
            *first = new.start.min(*first);
            departures.push(Departure {
                to: new.stage,
                keeps_version: true,
            });
        }
        for (old, (position, departures)) in left {
            let all = || self.stretches.iter().flatten();
            let has_stayers = all().any(|stretch| stretch.stage == old && stretch.end.is_none());
            let new = successor(&departures, has_stayers, |to| {
                all().any(|stretch| stretch.stage == to && stretch.is_there_before(position))
            });
            self.renamed_stages.extend(new.map(|new| (old, new)));
        }
    }
}

/// The code and version that a pin stands for, going by today's folders.
fn classify(pin: &Pinned, stacks: &Stacks) -> Option<(Identity, Option<Version>)> {
    Some(match pin {
        Pinned::Remote { component, version } => (Identity::named(component), version.clone()),
        Pinned::Module {
            address, version, ..
        } => (Identity::of_module(address), version.clone()),
        Pinned::Folder { base, dir } => {
            let named = names::of_folder(base, dir, &stacks.families, &BTreeSet::new());
            (
                Identity::of_folder(base, &named.stem),
                named.member.map(|(_, version)| version),
            )
        }
        Pinned::Unknown => return None,
    })
}

fn stretches_of<'a>(
    trail: &'a InstanceTrail,
    classified: &[Option<(usize, Option<Version>)>],
    sources: &[Option<ModuleSource>],
) -> Vec<Stretch<'a>> {
    let mut stretches: Vec<Stretch<'a>> = Vec::new();
    for change in &trail.changes {
        let mut earlier_code = None;
        if let Some(last) = stretches.last_mut()
            && last.end.is_none()
        {
            last.end = Some(change.position);
            earlier_code = Some(last.code);
        }
        let Some(Sighting {
            id,
            stage,
            pin,
            is_enabled,
            is_tracked,
        }) = &change.sighting
        else {
            continue;
        };
        let own = classified[*pin].as_ref();
        let own_code = own.map(|(code, _)| *code);
        // A pin that became an expression is taken to be of the component that it was.
        let Some(code) = (if *is_tracked {
            own_code
        } else {
            earlier_code.or(own_code)
        }) else {
            continue;
        };
        let presence = match own.and_then(|(_, version)| version.clone()) {
            version if !is_enabled => Presence::Disabled(version),
            Some(version) => Presence::At(version),
            None if *is_tracked => Presence::Unversioned,
            None => Presence::Untracked,
        };
        stretches.push(Stretch {
            start: change.position,
            end: None,
            id,
            stage,
            code,
            presence,
            source: sources[*pin].clone(),
        });
    }
    stretches
}
