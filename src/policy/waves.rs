//! The order in which a version reaches the instances of a component, and whether the next wave may
//! go.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use jiff::SignedDuration;
use serde::Serialize;

use super::{Blocked, InstanceHistory, Lockstep, MoveRequest, commands};
use crate::history::ApplyState;
use crate::history::{Step, Timeline};
use crate::model::ComponentId;
use crate::model::settings::LockstepMode;
use crate::model::{Diagnostic, InstanceId, Result, Stage, Version};
use crate::stacks::needs::{Applied, Needs};
use crate::syntax::glob::{Glob, any_match};

/// How far a wave has come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WaveState {
    Done,
    Ready,
    /// For a soak time or a receipt.
    Waiting,
    /// Lockstep refuses it, or one of its pins cannot move.
    Stopped,
    /// It has moved, and an apply of it failed.
    Failed,
    /// An earlier wave comes first.
    Pending,
}

impl WaveState {
    /// Only a wave that is next, and could go, is put to the rules with `ask`.
    pub fn of(progress: WaveProgress, ask: impl FnOnce() -> Self) -> Self {
        if progress.has_moved {
            Self::Done
        } else if progress.has_obstacle {
            Self::Stopped
        } else if progress.is_next {
            ask()
        } else {
            Self::Pending
        }
    }
}

/// What the pins show of a wave.
pub struct WaveProgress {
    pub has_moved: bool,
    pub has_obstacle: bool,
    /// Whether all earlier waves are done.
    pub is_next: bool,
}

/// A stack that has taken a version.
#[derive(Clone)]
pub struct Trial {
    pub component: ComponentId,
    pub version: Version,
    pub stage: Stage,
    pub stack: Arc<str>,
    /// None without a receipt.
    pub applied_for: Option<SignedDuration>,
}

/// One version's way into one stage.
pub struct Leg<'s> {
    pub version: &'s Version,
    pub stage: Stage,
    pub instances: Vec<&'s InstanceId>,
}

impl<'a> Lockstep<'a> {
    /// Each version that each instance takes on the way to `target`, oldest version first and then
    /// stage by stage.
    pub fn legs_to<'s>(&'s self, target: &'s Version) -> Vec<Leg<'s>> {
        let mut legs = Vec::new();
        // What the stage before has, or will have by then.
        let mut offered: Vec<&Version> = Vec::new();
        for stage in self
            .pipeline
            .stages()
            .iter()
            .filter(|stage| self.is_in(stage))
        {
            let mut taken = Vec::new();
            for version in self.on_the_way(stage, &offered, target) {
                let behind = self.present(stage).filter(|instance| {
                    instance.pin().is_some() && self.is_below(instance, version)
                });
                let instances: Vec<&InstanceId> = behind.map(InstanceHistory::id).collect();
                if !instances.is_empty() {
                    taken.push(version);
                    legs.push(Leg {
                        version,
                        stage: stage.clone(),
                        instances,
                    });
                }
            }
            legs.push(Leg {
                version: target,
                stage: stage.clone(),
                instances: self.present(stage).map(InstanceHistory::id).collect(),
            });
            offered = self.kept(stage);
            offered.retain(|version| self.will_pass(stage, version));
            offered.extend(taken);
        }
        legs.sort_by_key(|leg| self.order.rank(leg.version));
        legs
    }

    /// The versions that a stage must take before `target`: those that it is offered, and those
    /// that it has begun.
    fn on_the_way<'s>(
        &'s self,
        stage: &Stage,
        offered: &[&'s Version],
        target: &Version,
    ) -> Vec<&'s Version> {
        if self.pipeline.mode != LockstepMode::EveryVersion {
            return Vec::new();
        }
        let moves = self
            .present(stage)
            .flat_map(|instance| instance.timeline.moves());
        let begun = moves
            .filter_map(|(from, step)| from.version().and(step.to.version()))
            .filter(|version| self.keeps(stage, version));
        let mut versions = self.order.sorted(offered.iter().copied().chain(begun));
        versions
            .retain(|version| self.order.is_newer(target, version) && !self.is_rejected(version));
        versions
    }

    /// Whether a stage has passed a version, or only waits for its apply or its soak.
    fn will_pass(&self, stage: &Stage, version: &Version) -> bool {
        self.present(stage).any(|instance| {
            matches!(
                self.passed(stage, &instance.id().name, version),
                Ok(()) | Err(Blocked::Soaking(_) | Blocked::Unapplied(_))
            )
        })
    }

    /// Whether the selected instances may take `version` as a wave. `promote` lets a person take a
    /// held version by naming it, but a rollout must not undo a rollback.
    pub fn admit_wave(
        &self,
        stage: &Stage,
        version: &Version,
        selects: &dyn Fn(&InstanceId) -> bool,
    ) -> Result<()> {
        self.promote(MoveRequest {
            stage,
            version: Some(version),
            selects,
            hotfix: false,
        })?;
        if !self.is_held(stage, version) {
            return Ok(());
        }
        let again = commands::promote(self.ledger, Some(version), stage);
        Diagnostic::error(format!("{stage} rolled back from {version}"))
            .hint(format!(
                "reject it and roll out a newer version, or take it again with `{again}`"
            ))
            .fail()
    }

    /// The instances of `stage` and of all stages before it.
    fn up_to<'s>(&'s self, stage: &'s Stage) -> impl Iterator<Item = &'s InstanceHistory<'a>> {
        self.pipeline
            .before(stage)
            .iter()
            .chain([stage])
            .flat_map(|stage| self.present(stage))
    }

    /// Where `version` has been so far, up to `stage`.
    pub fn trials(&self, stage: &Stage, version: &Version) -> Vec<Trial> {
        let mut trials = Vec::new();
        for instance in self
            .up_to(stage)
            .filter(|instance| instance.took(version).is_some())
        {
            let applied = match instance.state_of(version) {
                ApplyState::Applied(receipt) => Some(receipt.run.time),
                ApplyState::Missing | ApplyState::Failed(_) => None,
            };
            let successes = instance
                .timeline
                .applies
                .iter()
                .map(|apply| &apply.receipt)
                .filter(|receipt| receipt.is_success());
            let replaced = successes
                .filter(|receipt| receipt.version != *version)
                .map(|receipt| receipt.run.time)
                .find(|time| Some(*time) > applied);
            trials.push(Trial {
                component: self.component().clone(),
                version: version.clone(),
                stage: instance.stage().clone(),
                stack: instance.id().stack.clone(),
                applied_for: applied
                    .map(|since| replaced.unwrap_or(self.now).duration_since(since)),
            });
        }
        trials
    }

    /// The steps that must have been applied before `stage` goes on with `version`: each that moved
    /// an instance to it, or past it.
    pub fn steps_to_await(
        &self,
        stage: &Stage,
        version: &Version,
    ) -> Vec<(&'a Timeline, &'a Step)> {
        let mut steps = Vec::new();
        for instance in self.up_to(stage) {
            let moves = instance.timeline.moves();
            // An instance that began on a version never moved to it, so no commit's apply speaks
            // for it.
            let awaited = if instance.took(version).is_some() {
                moves
                    .filter(|(from, step)| {
                        from.version().is_some() && step.to.version() == Some(version)
                    })
                    .last()
            } else if instance
                .pin()
                .is_some_and(|pin| self.order.is_newer(pin, version))
            {
                moves.last().filter(|(from, _)| from.version().is_some())
            } else {
                None
            };
            steps.extend(awaited.map(|(_, step)| (instance.timeline, step)));
        }
        steps
    }
}

/// Members of a stage that can be applied side by side.
pub struct Group<T> {
    pub canary: bool,
    pub members: Vec<T>,
}

/// One stage's members in waves: the canaries first, and each member after those that it needs.
pub fn groups<T>(
    members: Vec<(Applied, T)>,
    canaries: &[String],
    needs: &Needs,
) -> Result<Vec<Group<T>>> {
    let canaries = Glob::all(canaries)?;
    let all = members.iter().map(|(applied, _)| applied.clone()).collect();
    let depths = depths(&all, needs)?;
    let mut groups = BTreeMap::new();
    for (applied, member) in members {
        let canary = any_match(&canaries, &applied.stack);
        let group = groups
            .entry((!canary, depths[&applied]))
            .or_insert_with(|| Group {
                canary,
                members: Vec::new(),
            });
        group.members.push(member);
    }
    Ok(groups.into_values().collect())
}

/// For each member, how many members must be applied one after another before it. Others pass a
/// need on.
fn depths<'n, N: Ord + Display>(
    members: &'n BTreeSet<N>,
    needs: &'n BTreeMap<N, BTreeSet<N>>,
) -> Result<BTreeMap<&'n N, usize>> {
    let mut depths: BTreeMap<&N, usize> = BTreeMap::new();
    let needed = |node: &N| needs.get(node).into_iter().flatten();
    for member in members {
        let mut path = vec![member];
        while let Some(&node) = path.last() {
            let Some(open) = needed(node).find(|need| !depths.contains_key(need)) else {
                let after =
                    needed(node).map(|need| depths[need] + usize::from(members.contains(need)));
                depths.insert(node, after.max().unwrap_or(0));
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|earlier| *earlier == open) {
                let cycle: Vec<String> = path[start..]
                    .iter()
                    .chain([&open])
                    .map(ToString::to_string)
                    .collect();
                return Diagnostic::error("the dependencies form a cycle")
                    .detail(cycle.join(" -> "))
                    .hint("remove one of these dependencies")
                    .fail();
            }
            path.push(open);
        }
    }
    Ok(depths)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RelPath;
    use crate::policy::fixture::{Story, words};

    #[test]
    fn owed_versions_travel_ahead_of_the_target() {
        for (story, expected) in [
            ("dev/a: 1; prod/a: 1", "dev@3 prod@3"),
            ("dev/a: 1 2; prod/a: 1", "prod@2 dev@3 prod@3"),
            (
                "dev/a: 1 2; dev/b: 1; prod/a: 1",
                "dev@2 prod@2 dev@3 prod@3",
            ),
            ("dev/a: 1 2; prod/a: 1; rejected: 2", "dev@3 prod@3"),
            (
                "dev/a: 1 2; prod/a: 1; lockstep: previous-stage",
                "dev@3 prod@3",
            ),
            ("dev/a: 1; sandbox/a: 1", "dev@3"),
        ] {
            let story_told = Story::new(&format!("{story}; vendored: 3"));
            let lockstep = story_told.lockstep();
            let target = Version::new("3");
            let legs = lockstep
                .legs_to(&target)
                .into_iter()
                .map(|leg| format!("{}@{}", leg.stage, leg.version));
            assert_eq!(words(legs), expected, "{story}");
        }
    }

    #[test]
    fn only_the_next_wave_is_put_to_the_rules() {
        for (has_moved, has_obstacle, is_next, expected) in [
            (true, true, false, "done"),
            (false, true, false, "stopped"),
            (false, false, false, "pending"),
            (false, false, true, "ready"),
        ] {
            let progress = WaveProgress {
                has_moved,
                has_obstacle,
                is_next,
            };
            assert_eq!(
                WaveState::of(progress, || WaveState::Ready).to_string(),
                expected
            );
        }
    }

    /// The members are a, b and c, and `b>a` says that b needs a.
    #[test]
    fn canaries_go_first_and_needs_before_those_who_have_them() {
        let applied = |name: &str| Applied::root(&RelPath::new(name));
        for (canary, needed, expected) in [
            ("", "", "abc"),
            ("c", "", "c ab"),
            ("", "b>a c>b", "a b c"),
            ("", "a>x x>c", "bc a"),
            ("", "a>b b>a", "the dependencies form a cycle"),
        ] {
            let mut needs = Needs::new();
            for (later, earlier) in needed.split(' ').filter_map(|pair| pair.split_once('>')) {
                needs
                    .entry(applied(later))
                    .or_default()
                    .insert(applied(earlier));
            }
            let members = ["a", "b", "c"].map(|name| (applied(name), name)).into();
            let found = match groups(members, &[canary.to_owned()], &needs) {
                Ok(groups) => words(groups.iter().map(|group| group.members.concat())),
                Err(error) => error.message().to_owned(),
            };
            assert_eq!(found, expected, "{needed}");
        }
    }
}
