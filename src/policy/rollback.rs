//! Which instances a rollback moves, and to what.

use super::{Decision, Lockstep, Move, Runner, Wish, promote_command, rollback_command, spec};
use crate::history::record::Exception;
use crate::model::text::list;
use crate::model::{Diagnostic, Result, Stage, Version};

impl<'a> Lockstep<'a> {
    pub fn rollback(&self, wish: Wish<'_>) -> Result<Decision> {
        let (component, stage) = (self.component(), wish.stage);
        let selected: Vec<(&Runner<'a>, &Version)> = self
            .present(stage)
            .filter(|runner| (wish.selects)(runner.id()))
            .filter_map(|runner| Some((runner, runner.pin()?)))
            .collect();
        let Some(newest) = selected
            .iter()
            .map(|(_, pin)| *pin)
            .max_by_key(|pin| self.order.rank(pin))
        else {
            return Diagnostic::error(format!(
                "{component} has no version in {stage} to roll back from"
            ))
            .hint(format!(
                "run `vend adopt {}` to give it one",
                spec(component, None)
            ))
            .fail();
        };
        if let Some(version) = wish
            .version
            .filter(|version| self.order.is_newer(version, newest))
        {
            return Diagnostic::error(format!(
                "{version} is newer than {newest}, which {stage} is on, and `rollback` never \
                 moves up"
            ))
            .hint(format!(
                "run `{}`",
                promote_command(component, Some(version), stage)
            ))
            .fail();
        }

        let mut decision = Decision {
            exception: wish.hotfix.then_some(Exception::Hotfix),
            ..Decision::default()
        };
        for (runner, pin) in selected {
            let (to, untried) = match wish.version {
                None if pin != newest => continue,
                None => self
                    .rollback_target(runner)
                    .ok_or_else(|| self.nowhere_to_go(stage, pin))?,
                Some(version) if !self.order.is_newer(pin, version) => continue,
                Some(version)
                    if wish.hotfix || self.may_join(stage, &runner.id().name, version) =>
                {
                    (version, false)
                }
                Some(version) if self.first_rollback(stage, pin) == Some(version) => {
                    (version, true)
                }
                Some(version) => return self.never_ran(stage, pin, version).fail(),
            };
            if untried && decision.exception.is_none() {
                decision.exception = Some(Exception::FirstRollback);
                decision.notices.push(Diagnostic::warning(format!(
                    "{stage} has no record of running {to}, so this is recorded as an exception"
                )));
            }
            decision.moves.push(Move {
                id: runner.id().clone(),
                from: Some(pin.clone()),
                to: to.clone(),
            });
        }
        decision
            .notices
            .extend(self.rollback_warnings(stage, &decision.moves));
        Ok(decision)
    }

    /// Where an instance goes by default, and whether its stage never ran that.
    pub fn rollback_target(&self, runner: &Runner<'a>) -> Option<(&Version, bool)> {
        let (stage, pin) = (&runner.timeline.stage, runner.pin()?);
        let older = |version: &&Version| self.order.is_newer(pin, version);
        let kept = runner
            .kept()
            .rfind(older)
            .or_else(|| self.kept(stage).into_iter().rfind(older));
        kept.map(|version| (version, false))
            .or_else(|| Some((self.first_rollback(stage, pin)?, true)))
    }

    fn first_rollback(&self, stage: &Stage, pin: &Version) -> Option<&Version> {
        let lower = self.supply.available.iter().filter(|version| {
            self.order.is_newer(pin, version) && self.rejection(version).is_none()
        });
        lower
            .max_by_key(|version| self.order.rank(version))
            .filter(|_| !self.has_moved(stage))
    }

    fn nowhere_to_go(&self, stage: &Stage, pin: &Version) -> Diagnostic {
        let component = spec(self.component(), None);
        Diagnostic::error(format!(
            "{stage} has run no version of {} older than {pin}",
            self.component()
        ))
        .hint(format!(
            "to go to one anyway, vendor it and run `vend rollback {component} --stage {stage} \
             --version VERSION --hotfix --reason TEXT`"
        ))
    }

    fn never_ran(&self, stage: &Stage, pin: &Version, version: &Version) -> Diagnostic {
        let choices: Vec<&Version> = self
            .kept(stage)
            .into_iter()
            .filter(|kept| self.order.is_newer(pin, kept))
            .chain(self.first_rollback(stage, pin))
            .collect();
        Diagnostic::error(format!(
            "{stage} has not run {} {version}, and no stage before it has passed it",
            self.component()
        ))
        .details(
            (!choices.is_empty()).then(|| format!("{stage} can go back to: {}", list(choices))),
        )
        .hint(format!(
            "to go there anyway: `{} --hotfix --reason TEXT`",
            rollback_command(self.component(), Some(version), stage)
        ))
    }

    fn rollback_warnings(&self, stage: &Stage, moves: &[Move]) -> Vec<Diagnostic> {
        let component = self.component();
        let mut warnings = Vec::new();
        let targets = self.sorted(moves.iter().map(|planned| &planned.to));
        for later in self.pipeline.after(stage) {
            let ahead = self.sorted(
                self.present(later)
                    .filter_map(Runner::pin)
                    .filter(|pin| targets.iter().any(|to| self.order.is_newer(pin, to))),
            );
            if !ahead.is_empty() {
                warnings.push(
                    Diagnostic::warning(format!(
                        "{later} is ahead of {stage}, on {component} {}",
                        list(ahead)
                    ))
                    .hint(format!(
                        "if it has the same fault: `{}`",
                        rollback_command(component, None, later)
                    )),
                );
            }
        }
        for to in targets
            .into_iter()
            .filter(|to| self.rejection(to).is_some())
        {
            warnings.push(
                Diagnostic::warning(format!("{component} {to} is rejected")).hint(format!(
                    "to go further back, run `{}` again",
                    rollback_command(component, None, stage)
                )),
            );
        }
        warnings
    }
}
