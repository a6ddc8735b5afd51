//! The order in which a version reaches the instances of a component.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blocked, Lockstep, Runner};
use crate::model::settings::LockstepMode as Mode;
use crate::model::{Diagnostic, Result, Stage, Version};

impl<'a> Lockstep<'a> {
    /// Each version that each instance takes on the way to `target`, oldest version first and then
    /// stage by stage.
    pub fn steps_to<'s>(
        &'s self,
        target: &'s Version,
    ) -> Vec<(&'s Version, Stage, Vec<&'s Runner<'a>>)> {
        let mut steps = Vec::new();
        // What the stage before has, or will have by then.
        let mut offered: Vec<&Version> = Vec::new();
        for stage in self
            .stages()
            .into_iter()
            .filter(|stage| self.pipeline.position(stage).is_some())
        {
            let mut taken = Vec::new();
            let on_the_way = |version: &&Version| {
                self.settings.lockstep == Mode::EveryVersion
                    && self.order.is_newer(target, version)
                    && self.rejection(version).is_none()
            };
            let moves = self
                .present(&stage)
                .flat_map(|runner| runner.timeline.moves());
            let begun = moves
                .filter_map(|(from, step)| from.version().and(step.to.version()))
                .filter(|version| self.keeps(&stage, version));
            for version in self.sorted(offered.into_iter().chain(begun).filter(on_the_way)) {
                let is_behind = |runner: &&Runner<'a>| {
                    runner
                        .pin()
                        .is_some_and(|pin| self.order.is_newer(version, pin))
                };
                let runners: Vec<_> = self.present(&stage).filter(is_behind).collect();
                if !runners.is_empty() {
                    taken.push(version);
                    steps.push((version, stage.clone(), runners));
                }
            }
            steps.push((target, stage.clone(), self.present(&stage).collect()));
            let passes = |version: &&Version| {
                self.present(&stage).any(|runner| {
                    matches!(
                        self.passed(&stage, &runner.id().name, version),
                        Ok(()) | Err(Blocked::Soaking(_))
                    )
                })
            };
            offered = self
                .kept(&stage)
                .into_iter()
                .filter(passes)
                .chain(taken)
                .collect();
        }
        steps.sort_by_key(|(version, ..)| self.order.rank(version));
        steps
    }
}

/// For each member, how many members must be applied one after another before it. Others pass a
/// need on.
pub fn depths<'n, N: Ord + std::fmt::Display>(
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
