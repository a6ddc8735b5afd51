//! Which instances move, and to what.

use std::collections::BTreeSet;

use super::{Direction, Mover};
use crate::model::text::{did_you_mean, list, unknown};
use crate::model::{Diagnostic, Error, Instance, InstanceId, Result, Version};
use crate::policy::{self, Decision, Wish};
use crate::syntax::glob::Glob;

impl Mover<'_> {
    pub fn decide(&self, version: Option<&Version>) -> Result<Decision> {
        let selected = self.select()?;
        let obstacles = selected.iter().filter_map(|instance| instance.obstacle());
        Error::unless_empty(obstacles.map(|obstacle| {
            obstacle
                .diagnostic
                .clone()
                .detail(format!("so it cannot be moved ({})", obstacle.rule.name()))
        }))?;
        if let Some(version) = version {
            let is_known = self.lockstep.supply.available.contains(version)
                || self
                    .lockstep
                    .ledger
                    .versions()
                    .any(|pinned| pinned == version);
            if !is_known && selected.iter().any(|instance| instance.dir().is_some()) {
                return self.not_vendored(version).fail();
            }
        }
        if version.is_none()
            && selected.iter().all(|instance| instance.version.is_none())
            && self.lockstep.supply.available.is_empty()
        {
            let spec = policy::spec(self.component(), None);
            let hint = if selected[0].dir().is_some() {
                format!("run `vend adopt {spec}` to turn its folder into the first version")
            } else {
                format!("name one: `{spec}@VERSION`")
            };
            return Diagnostic::error(format!("{} has no versions yet", self.component()))
                .or_at(selected[0].location())
                .hint(hint)
                .fail();
        }
        let ids: BTreeSet<&InstanceId> = selected.iter().map(|instance| &instance.id).collect();
        let wish = Wish {
            stage: self.stage,
            version,
            selects: &|id| ids.contains(id),
            hotfix: self.terms.hotfix,
        };
        match self.direction {
            Direction::Promote => self.lockstep.promote(wish),
            Direction::Rollback => self.lockstep.rollback(wish),
        }
    }

    pub fn select(&self) -> Result<Vec<&Instance>> {
        let (component, stage) = (self.component(), self.stage);
        let mut selected: Vec<&Instance> = self
            .survey
            .stacks
            .of(component)
            .filter(|instance| instance.stage.as_ref() == Some(stage))
            .collect();
        if selected.is_empty() {
            let stages = self.lockstep.stages();
            let unplaced = self
                .survey
                .stacks
                .of(component)
                .find(|instance| instance.stage.is_none());
            return Diagnostic::error(format!("{stage} has no instance of {component}"))
                .details((!stages.is_empty()).then(|| format!("it is in: {}", list(stages))))
                .hints(unplaced.map(|instance| {
                    format!(
                        "stack {} has no stage; set `vars.stage`, or list it under a stage in \
                         vend.yaml",
                        instance.id.stack
                    )
                }))
                .hint(format!(
                    "add {component} to a stack of {stage} first, or name another stage"
                ))
                .fail();
        }
        type NameOf = fn(&Instance) -> &str;
        let filters: [(&str, &[String], NameOf); 2] = [
            ("stack", &self.terms.stacks, |instance| &instance.id.stack),
            ("instance", &self.terms.instances, |instance| {
                &instance.id.name
            }),
        ];
        for (noun, names, name_of) in filters
            .into_iter()
            .filter(|(_, names, _)| !names.is_empty())
        {
            let matches = |name: &str, instance: &Instance| {
                name == name_of(instance)
                    || Glob::new(name).is_ok_and(|glob| glob.matches(name_of(instance)))
            };
            if let Some(name) = names
                .iter()
                .find(|name| !selected.iter().any(|instance| matches(name, instance)))
            {
                return unknown(
                    noun,
                    name,
                    selected.iter().map(|instance| name_of(instance)),
                )
                .detail(format!("among those of {stage} that have {component}"))
                .fail();
            }
            selected.retain(|instance| names.iter().any(|name| matches(name, instance)));
        }
        selected.retain(|instance| {
            self.terms
                .only
                .as_ref()
                .is_none_or(|only| only.contains(&instance.id))
        });
        Ok(selected)
    }

    pub(super) fn not_vendored(&self, version: &Version) -> Diagnostic {
        let (component, available) = (self.component(), &self.lockstep.supply.available);
        let others = || available.iter().filter(|other| *other != version);
        Diagnostic::error(format!("{component} {version} is not vendored"))
            .details(
                others()
                    .next()
                    .map(|_| format!("vendored: {}", list(self.lockstep.sorted(others())))),
            )
            .hint(format!(
                "run `vend pull {}`",
                policy::spec(component, Some(version))
            ))
            .hints(
                did_you_mean(
                    version.as_str(),
                    self.lockstep
                        .sorted(others())
                        .into_iter()
                        .rev()
                        .map(Version::as_str),
                )
                .filter(|_| !available.contains(version)),
            )
    }
}
