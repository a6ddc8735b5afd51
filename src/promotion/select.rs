//! Which instances move, and to what.

use std::collections::BTreeSet;

use super::{Direction, Mover, Terms};
use crate::history::Completeness;
use crate::history::record::Exception;
use crate::model::text::{did_you_mean, list, unknown};
use crate::model::{Cause, Diagnostic, Error, InstanceId, Result, Severity, Version};
use crate::policy::rules::{Rule, lacks_history};
use crate::policy::{Decision, Lockstep, MoveRequest};
use crate::stacks::{Instance, Obstacle};
use crate::syntax::glob;

impl Terms {
    /// Whether their stacks and instances include this one.
    pub fn names(&self, id: &InstanceId) -> bool {
        glob::selects(&self.stacks, &id.stack) && glob::selects(&self.instances, &id.name)
    }
}

impl Mover<'_, '_> {
    /// Asks the rules, once it is clear that the selected pins can move at all.
    pub fn decide(&self, version: Option<&Version>) -> Result<Decision> {
        let selected = self.select()?;
        if self.direction == Direction::Promote && !self.terms.hotfix {
            self.snapshot.require_readable_history()?;
        }
        Error::unless_empty(
            selected
                .iter()
                .filter_map(|instance| instance.obstacle())
                .map(cannot_move),
        )?;
        let available = &self.lockstep.candidates.available;
        if let Some(version) = version {
            let is_known = available.contains(version) || self.lockstep.ledger.has_run(version);
            if !is_known
                && selected
                    .iter()
                    .any(|instance| instance.dir().is_some() && !instance.is_on_track())
            {
                return self.not_vendored(version).fail();
            }
        } else if available.is_empty()
            && selected.iter().all(|instance| instance.version.is_none())
            && let Some(first) = selected.first()
        {
            return self.no_versions(first).fail();
        }

        let ids: BTreeSet<&InstanceId> = selected.iter().map(|instance| &instance.id).collect();
        let request = MoveRequest {
            stage: self.stage,
            version,
            selects: &|id| ids.contains(id),
            hotfix: self.terms.hotfix,
        };
        let mut outcomes = Vec::new();
        for part in self.component.by_pipeline() {
            if part.instances().any(|instance| ids.contains(&instance.id)) {
                let lockstep = part.lockstep(version);
                outcomes.push(match self.direction {
                    Direction::Promote => lockstep.promote(request),
                    Direction::Rollback => self.roll_back(&lockstep, request),
                });
            }
        }
        // Where the rules choose, one pipeline does not wait for another.
        let may_leave_some = version.is_none() && self.direction == Direction::Promote;
        combine(outcomes, may_leave_some)
    }

    /// Where history is missing, a stage may have run more than is known, and the answer says so.
    fn roll_back(&self, lockstep: &Lockstep<'_>, request: MoveRequest<'_>) -> Result<Decision> {
        let mut outcome = lockstep.rollback(request);
        if let Ok(decision) = &mut outcome {
            decision
                .notices
                .extend(lockstep.patches_left_behind(decision));
        }
        if self.snapshot.git_history().completeness == Completeness::Whole {
            return outcome;
        }
        let doubt = lacks_history(&format!("what {} ran before", self.stage));
        match &mut outcome {
            Ok(decision) if decision.exception == Some(Exception::FirstRollback) => {
                decision.notices.push(
                    doubt
                        .with_severity(Severity::Warning)
                        .detail("so this is only the next lower version at hand"),
                );
            }
            Ok(_) => {}
            Err(error) => error.diagnostics.push(doubt),
        }
        outcome
    }

    /// The instances of the stage that the terms name. A name that matches none is an error.
    pub fn select(&self) -> Result<Vec<&Instance>> {
        let mut selected: Vec<&Instance> = self
            .component
            .instances()
            .filter(|instance| instance.is_in(self.stage))
            .collect();
        if selected.is_empty() {
            return self.not_in_stage().fail();
        }
        self.narrow(&mut selected, "stack", &self.terms.stacks, |id| &id.stack)?;
        self.narrow(&mut selected, "instance", &self.terms.instances, |id| {
            &id.name
        })?;
        if let Some(only) = &self.terms.only {
            selected.retain(|instance| only.contains(&instance.id));
        }
        Ok(selected)
    }

    /// Whether the terms name any instance of the stage. A pattern may be meant for another
    /// component.
    pub fn selects_any(&self) -> bool {
        self.component
            .instances()
            .any(|instance| instance.is_in(self.stage) && self.terms.names(&instance.id))
    }

    /// Keeps the instances whose `noun` matches one of the patterns, if there are any.
    fn narrow(
        &self,
        selected: &mut Vec<&Instance>,
        noun: &str,
        patterns: &[String],
        name_of: fn(&InstanceId) -> &str,
    ) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let matches = |pattern: &str, instance: &Instance| {
            glob::is_or_matches(pattern, name_of(&instance.id))
        };
        for pattern in patterns {
            if !self.terms.is_for_all && !selected.iter().any(|instance| matches(pattern, instance))
            {
                let names = selected.iter().map(|instance| name_of(&instance.id));
                return unknown(noun, pattern, names.clone())
                    .hints(glob::hint_about_slashes(pattern, names))
                    .detail(format!(
                        "among those of {} that have {}",
                        self.stage,
                        self.component.id()
                    ))
                    .fail();
            }
        }
        selected.retain(|instance| patterns.iter().any(|pattern| matches(pattern, instance)));
        Ok(())
    }

    fn not_in_stage(&self) -> Diagnostic {
        let component = self.component.id();
        let stage = self.stage;
        let mut problem = Diagnostic::error(format!("{stage} has no instance of {component}"));
        let stages = self.lockstep.stages();
        if !stages.is_empty() {
            problem = problem.detail(format!("it is in: {}", list(stages)));
        }
        if let Some(unplaced) = self
            .component
            .instances()
            .find(|instance| instance.stage.is_none())
        {
            problem = problem.hint(format!(
                "stack {} has no stage; list it under one in vend.yaml",
                unplaced.id.stack
            ));
        }
        problem.hint(format!(
            "add {component} to a stack of {stage} first, or name another stage"
        ))
    }

    fn no_versions(&self, instance: &Instance) -> Diagnostic {
        let component = self.component.id();
        let argument = component.argument();
        let hint = if instance.dir().is_some() {
            format!("run `vend adopt {argument}` to turn its folder into the first version")
        } else {
            format!("name one: `{argument}@VERSION`")
        };
        Diagnostic::error(format!("{component} has no versions yet"))
            .or_at(instance.location())
            .hint(hint)
    }

    pub(super) fn not_vendored(&self, version: &Version) -> Diagnostic {
        let component = self.component.id();
        let available = &self.lockstep.candidates.available;
        let others = self
            .lockstep
            .order
            .sorted(available.iter().filter(|other| *other != version));
        let mut problem = Diagnostic::error(format!("{component} {version} is not vendored"))
            .hint(format!(
                "run `vend pull {}`",
                component.argument_at(version)
            ))
            .caused_by(Cause::NotVendored);
        if !others.is_empty() {
            problem = problem.detail(format!("vendored: {}", list(&others)));
        }
        if !available.contains(version) {
            problem = problem.hints(did_you_mean(
                version.as_str(),
                others.into_iter().rev().map(Version::as_str),
            ));
        }
        problem
    }
}

fn cannot_move(obstacle: &Obstacle) -> Diagnostic {
    let rule = Rule::from(obstacle.kind);
    obstacle
        .diagnostic
        .clone()
        .detail(format!("so it cannot be moved ({})", rule.name()))
}

/// One decision from those of several pipelines.
fn combine(outcomes: Vec<Result<Decision>>, may_leave_some: bool) -> Result<Decision> {
    let mut all = Decision::default();
    let mut refusals = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(decision) => {
                all.moves.extend(decision.moves);
                all.exception = all.exception.or(decision.exception);
                all.standstill = all.standstill.max(decision.standstill);
                all.notices.extend(decision.notices);
                let known = all.remaining.clone();
                all.remaining.extend(
                    decision
                        .remaining
                        .into_iter()
                        .filter(|version| !known.contains(version)),
                );
            }
            Err(error) => refusals.extend(error),
        }
    }
    if !all.moves.is_empty() {
        all.standstill = None;
    }
    if all.moves.is_empty() || !may_leave_some {
        Error::unless_empty(refusals)?;
    } else {
        all.notices.extend(refusals.into_iter().map(|problem| {
            problem
                .with_severity(Severity::Warning)
                .caused_by(Cause::Other)
        }));
    }
    Ok(all)
}
