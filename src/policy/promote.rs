//! Which instances a promotion moves, and to what.

use super::{Blocked, Decision, InstanceHistory, InstanceMove, Lockstep, MoveRequest};
use crate::history::record::Exception;
use crate::model::text::list;
use crate::model::{Diagnostic, Result, Stage, Suggestion, Version, VersionArg};
use crate::policy::admission::Grounds;

impl<'a> Lockstep<'a> {
    pub fn promote(&self, request: MoveRequest<'_>) -> Result<Decision> {
        let stage = request.stage;
        let selected: Vec<&InstanceHistory<'a>> = self
            .present(stage)
            .filter(|instance| (request.selects)(instance.id()))
            .collect();
        let mut decision = Decision {
            notices: self.gaps_before(stage),
            ..Decision::default()
        };
        let version = match request.version {
            Some(named) => Some(named),
            None => self.default_version(request, &selected)?,
        };
        let Some(version) = version else {
            decision.notices.extend(self.newer_but_rejected(&selected));
            decision.standstill = Some(self.standstill(request));
            return Ok(decision);
        };

        let movers = self.movers(request, &selected, version)?;
        let grounds = match request.version {
            _ if request.hotfix => Grounds::Hotfix,
            Some(_) => Grounds::Named,
            None => Grounds::Routine,
        };
        self.admit_all(&movers, version, grounds)
            .map_err(|refusal| *refusal)?;
        decision.exception = request.hotfix.then_some(Exception::Hotfix);
        decision.retakes_held = grounds == Grounds::Named && self.is_held(stage, version);
        if movers.is_empty() {
            decision.standstill = Some(self.standstill(request));
        } else {
            decision.notices.extend(self.cautions(&movers, version));
        }
        let mut still_owed = self
            .order
            .sorted(selected.iter().flat_map(|instance| self.owed(instance)));
        still_owed.retain(|owed| self.order.is_newer(owed, version));
        // What a hotfix replaces is not what comes next.
        if request.hotfix {
            still_owed.retain(|owed| !self.is_held(stage, owed));
        }
        decision.remaining = still_owed.into_iter().cloned().collect();
        decision.moves = movers
            .iter()
            .map(|instance| InstanceMove {
                id: instance.id().clone(),
                from: instance.pin().cloned(),
                to: version.clone(),
            })
            .collect();
        Ok(decision)
    }

    /// Those of the selected instances that go up to `version`.
    fn movers<'s>(
        &self,
        request: MoveRequest<'_>,
        selected: &[&'s InstanceHistory<'a>],
        version: &Version,
    ) -> Result<Vec<&'s InstanceHistory<'a>>> {
        let stage = request.stage;
        let mut movers = selected.to_vec();
        // A stray has no place in the order, so any other version that is named is a way up from
        // it.
        let leaves_a_stray = |pin: &Version| {
            request.version.is_some() && pin != version && !self.order.is_numbered(pin)
        };
        movers.retain(|instance| {
            self.is_below(instance, version) || instance.pin().is_some_and(leaves_a_stray)
        });
        // Where only some instances owe the version, the others have versions of their own to take.
        let owes_it = |instance: &&InstanceHistory<'a>| self.owed(instance).contains(&version);
        if request.version.is_none() && !request.hotfix && movers.iter().any(owes_it) {
            movers.retain(owes_it);
        }
        let mut pins = selected.iter().filter_map(|instance| instance.pin());
        if movers.is_empty()
            && request.version.is_some()
            && let Some(pin) = pins.find(|pin| self.order.is_newer(pin, version))
        {
            let rollback = self.rollback_command(Some(version), stage);
            return Diagnostic::error(format!(
                "{version} is older than {pin}, which {stage} is on, and `promote` never moves \
                 down"
            ))
            .hint(format!("to go back, run `{rollback}`"))
            .fail();
        }
        Ok(movers)
    }

    /// The version to take when none is named. None if there is nothing to take.
    fn default_version(
        &self,
        request: MoveRequest<'_>,
        selected: &[&InstanceHistory<'a>],
    ) -> Result<Option<&Version>> {
        let stage = request.stage;
        let version = if self.previous(stage).is_some() {
            self.oldest_owed(selected)
        } else {
            self.newest_for(stage, selected)?
        };
        if version.is_none() && request.hotfix {
            let command =
                Suggestion::Promote(self.move_args(VersionArg::Placeholder, stage).hotfix());
            return Diagnostic::error("a hotfix needs a version")
                .hint(format!("name it: `{command}`"))
                .fail();
        }
        Ok(version)
    }

    /// The default of a stage with none before it.
    fn newest_for(
        &self,
        stage: &Stage,
        selected: &[&InstanceHistory<'a>],
    ) -> Result<Option<&Version>> {
        let component = self.component();
        let newest = self.newest();
        if newest.is_none() && !self.order.all_numbered {
            return Diagnostic::error(format!(
                "the versions of {component} have no numbers to tell the newest by"
            ))
            .detail(format!("at hand: {}", list(&self.candidates.available)))
            .hint(format!(
                "name one: `{}`",
                self.promote_command(VersionArg::Placeholder, stage)
            ))
            .fail();
        }
        Ok(newest.filter(|newest| {
            selected
                .iter()
                .any(|instance| self.is_below(instance, newest))
        }))
    }

    /// The default of a later stage. With nothing owed, it is a version that is on its way or that
    /// lacks a patch, so that the rule book says why the stage cannot have that version yet.
    fn oldest_owed(&self, selected: &[&InstanceHistory<'a>]) -> Option<&'a Version> {
        let mut ahead: Vec<_> = selected
            .iter()
            .flat_map(|instance| self.ahead_of(instance))
            .collect();
        ahead.sort_by_key(|verdict| self.order.rank(verdict.version));
        let owed = ahead.iter().find(|verdict| verdict.passed.is_ok());
        let coming = || {
            ahead
                .iter()
                .find(|verdict| verdict.passed.as_ref().is_err_and(Blocked::is_under_way))
        };
        let unpatched = || {
            selected
                .iter()
                .find_map(|instance| self.passed_without_patches(instance).pop())
        };
        owed.or_else(coming)
            .map(|verdict| verdict.version)
            .or_else(unpatched)
    }

    fn newer_but_rejected(&self, selected: &[&InstanceHistory<'a>]) -> Option<Diagnostic> {
        let pins = self
            .order
            .sorted(selected.iter().filter_map(|instance| instance.pin()));
        let oldest = pins.first()?;
        let rejected: Vec<&Version> = self
            .order
            .versions()
            .filter(|version| self.order.is_newer(version, oldest) && self.is_rejected(version))
            .collect();
        if rejected.is_empty() {
            return None;
        }
        Some(Diagnostic::note(format!(
            "newer, but rejected: {}",
            list(rejected)
        )))
    }
}

#[cfg(test)]
mod tests {
    use crate::policy::fixture::Story;

    /// Each case is a story, a request and either the moves or the start of the refusal.
    #[test]
    fn promotions() {
        for (story, request, expected) in [
            ("dev/a: 1; vendored: 1 2 3", "dev", "dev/a 3"),
            ("dev/a: 1; vendored: 1 2 3; rejected: 3", "dev", "dev/a 2"),
            (
                "dev/a: 1; vendored: 1 2 3; rejected: 3",
                "dev 3",
                "vpc 3 is rejected",
            ),
            ("dev/a: 2; vendored: 1 2", "dev", ""),
            ("dev/a: 2; vendored: 1 2", "dev 1", "1 is older than 2"),
            (
                "dev/a: main; vendored: main next",
                "dev",
                "the versions of vpc have no numbers",
            ),
            ("dev/a: 1 2 1; vendored: 1 2", "dev", "vpc 2 is held"),
            ("dev/a: 1 2 1; vendored: 1 2", "dev 2", "dev/a 2"),
            ("dev/a: 1 2 3; prod/a: 1; prod/b: 2", "prod", "prod/a 2"),
            ("dev/a: 1 2 3; prod/a: 1", "prod 3", "vpc 2 comes first"),
            (
                "dev/a: 1 2 3; prod/a: 1; lockstep: previous-stage",
                "prod 3",
                "prod/a 3",
            ),
            ("dev/a: 1 2 3; prod/a: 1; rejected: 2", "prod 3", "prod/a 3"),
            (
                "dev/a: 1; prod/a: 1; vendored: 2",
                "prod 2",
                "dev has not run vpc 2",
            ),
            (
                "dev/a: 1; prod/a: 1; vendored: 2",
                "prod 2 hotfix",
                "prod/a 2",
            ),
            (
                "dev/a: 1; prod/a: 1",
                "prod - hotfix",
                "a hotfix needs a version",
            ),
            (
                "dev/a: 1 2 1; prod/a: 1",
                "prod 2",
                "dev rolled back from vpc 2",
            ),
            (
                "dev/a: 1 2; dev/b: 1; prod/a: 1",
                "prod",
                "dev is part way through vpc 2",
            ),
            (
                "dev/a: 1 2 3; dev/b: 1 3; prod/a: 1",
                "prod 2",
                "dev has not passed vpc 2: dev/b went past it",
            ),
            (
                "dev/a: 1 2; prod/a: 1; soak: 30d",
                "prod",
                "vpc 2 soaks in dev until",
            ),
            ("dev/a: 1 3; prod/a: 1 2; prod/b: ?", "prod 2", "prod/b 2"),
            ("dev/a: 1 2 3; prod/a: 1 2 ?", "prod", "prod/a 2"),
        ] {
            Story::new(story).expect(
                |lockstep, request| lockstep.promote(request),
                request,
                expected,
            );
        }
    }
}
