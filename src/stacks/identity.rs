//! Detects renames between two moments of a project: of instances, of stages and of components.
//!
//! [`pair`] pairs each removed instance with an added one. [`successor`] then tells from those pairs
//! whether a whole stage or component was renamed. The history and `check --base` both use them, so
//! they agree on what a change renamed.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{InstanceId, RelPath, Stage, Version};

/// The properties of an instance that are compared to detect a rename.
pub struct Likeness<'a> {
    pub id: &'a InstanceId,
    pub stage: Option<&'a Stage>,
    pub stack_path: &'a RelPath,
    /// The state address, if it is known and is not a local file.
    pub state: Option<&'a str>,
    /// The instance's earlier names, according to `moved` blocks.
    pub former_names: &'a [String],
    /// A key that all instances of one component share.
    pub component: String,
    pub version: Option<Version>,
}

/// How much two instances must have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MatchStrictness {
    /// Enough in common to be the same instance under a new name.
    Same,
    /// Enough in common for one instance to replace the other, even with a different state.
    Replacement,
}

/// A removed instance and the added instance that continues it, as indexes into their lists.
#[derive(Debug, PartialEq, Eq)]
pub struct Pair {
    pub gone: usize,
    pub came: usize,
}

/// One kind of evidence that two instances are the same, listed from strongest to weakest.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clue {
    StateAndName,
    State,
    Home,
    FileName,
    Name,
    Stage,
    RenamedStage,
    NoStage,
}

const CLUES: [Clue; 8] = [
    Clue::StateAndName,
    Clue::State,
    Clue::Home,
    Clue::FileName,
    Clue::Name,
    Clue::Stage,
    Clue::RenamedStage,
    Clue::NoStage,
];

impl Clue {
    /// Returns the key that two instances must share to match on this clue, or `None` if the clue
    /// does not apply to the instance.
    fn key<'a>(self, of: &'a Likeness<'_>, bar: MatchStrictness) -> Option<Vec<&'a str>> {
        let name = &*of.id.name;
        let component = of.component.as_str();
        let version = of.version.as_ref().map_or("", Version::as_str);
        let needed_version = if bar == MatchStrictness::Same {
            version
        } else {
            ""
        };
        let stage = of.stage.map_or("", Stage::as_str);
        Some(match self {
            Self::StateAndName => vec![of.state?, name],
            Self::State => vec![of.state?, component],
            Self::Home => vec![of.stack_path.as_str(), of.id.kind.as_str(), name],
            Self::FileName => vec![stage, component, name, of.stack_path.name()],
            Self::Name => vec![stage, component, name, needed_version],
            Self::Stage => vec![stage, component, needed_version],
            Self::RenamedStage => vec![component, name, version],
            Self::NoStage => vec![component, name],
        })
    }
}

/// Pairs removed instances (`gone`) with added ones (`came`), trying the strongest clues first.
/// Each instance is in at most one pair. `is_new` says whether a stage is new, and so may be an old
/// stage under another name.
pub fn pair(
    gone: &[Likeness<'_>],
    came: &[Likeness<'_>],
    bar: MatchStrictness,
    is_new: &dyn Fn(&Stage) -> bool,
) -> Vec<Pair> {
    let mut pairs: Vec<Pair> = Vec::new();
    let mut open_gone: Vec<usize> = (0..gone.len()).collect();
    let mut is_taken = vec![false; came.len()];
    for clue in CLUES {
        if open_gone.is_empty() {
            break;
        }
        let mut waiting: BTreeMap<Vec<&str>, VecDeque<usize>> = BTreeMap::new();
        for (index, new) in came.iter().enumerate() {
            let applies = match clue {
                Clue::RenamedStage => new.stage.is_some_and(is_new),
                Clue::NoStage => new.stage.is_none(),
                _ => true,
            };
            if is_taken[index] || !applies {
                continue;
            }
            if let Some(key) = clue.key(new, bar) {
                waiting.entry(key).or_default().push_back(index);
            }
            if clue == Clue::Home {
                for name in new.former_names {
                    waiting
                        .entry(vec![new.stack_path.as_str(), new.id.kind.as_str(), name])
                        .or_default()
                        .push_back(index);
                }
            }
        }
        open_gone.retain(|index| {
            let old = &gone[*index];
            let fits = |new: &usize| {
                let may_differ = match clue {
                    Clue::Home | Clue::RenamedStage => true,
                    Clue::NoStage => false,
                    _ => bar == MatchStrictness::Replacement,
                };
                !is_taken[*new]
                    && (may_differ
                        || old
                            .state
                            .zip(came[*new].state)
                            .is_none_or(|(was, is)| was == is))
            };
            let found = clue.key(old, bar).and_then(|key| {
                let alike = waiting.get_mut(&key)?;
                alike.remove(alike.iter().position(fits)?)
            });
            if let Some(new) = found {
                is_taken[new] = true;
                pairs.push(Pair {
                    gone: *index,
                    came: new,
                });
            }
            found.is_none()
        });
    }
    pairs
}

/// Where one instance went when it left its stage or its component.
pub struct Departure<T> {
    pub to: T,
    /// Whether the instance kept its version. This is always true when the question is whether a
    /// stage was renamed.
    pub keeps_version: bool,
}

/// What a stage or a component was renamed to, going by where its instances went.
///
/// It is a rename only if all of these hold:
///
/// - no instance stays behind under the old name;
/// - all instances went to one name, which had no instance before;
/// - at least one instance kept its version.
///
/// Moving every stack of `staging` to a new `uat` is a rename. Moving them to `prod` is not.
pub fn successor<T: PartialEq + Copy>(
    departures: &[Departure<T>],
    has_stayers: bool,
    had_instances: impl FnOnce(T) -> bool,
) -> Option<T> {
    let to = departures.first()?.to;
    let go_together = departures.iter().all(|departure| departure.to == to)
        && departures.iter().any(|departure| departure.keeps_version);
    (go_together && !has_stayers && !had_instances(to)).then_some(to)
}
