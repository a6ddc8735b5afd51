//! Which instances a promotion moves, and to what.

use super::{Blocked, Decision, InstanceHistory, InstanceMove, Lockstep, MoveRequest, commands};
use crate::history::Presence;
use crate::history::record::Exception;
use crate::model::settings::LockstepMode;
use crate::model::text::list;
use crate::model::{Diagnostic, Error, Result, Stage, Version};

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
        let pins = movers.iter().filter_map(|instance| instance.pin());
        Error::unless_empty(pins.filter_map(|pin| self.patch_loss(pin, version)))?;
        if request.hotfix {
            decision.exception = Some(Exception::Hotfix);
        } else {
            for instance in &movers {
                self.admit(instance, version)?;
            }
            if !movers.is_empty() {
                Error::unless_empty(
                    self.failure_within(stage, version)
                        .or_else(|| self.unapplied_pins(&movers)),
                )?;
            }
        }
        if movers.is_empty() {
            decision.standstill = Some(self.standstill(request));
        } else {
            decision
                .notices
                .extend(self.promotion_warnings(stage, &movers, version));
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

    /// Says where the stages before this one try less than they seem to.
    fn gaps_before(&self, stage: &Stage) -> Vec<Diagnostic> {
        let component = self.component();
        let mut notices = Vec::new();
        if self.previous(stage).is_none() && !self.pipeline.before(stage).is_empty() {
            notices.push(Diagnostic::note(format!(
                "no stage before {stage} has {component}, so {stage} takes its versions untried"
            )));
        }
        for earlier in self
            .pipeline
            .before(stage)
            .iter()
            .rev()
            .take_while(|earlier| !self.runs_in(earlier))
            .filter(|earlier| self.is_in(earlier))
        {
            notices.push(
                Diagnostic::warning(format!(
                    "{earlier} is left out, since its instances of {component} are disabled"
                ))
                .hint(format!(
                    "enable one if {earlier} is to try each version first"
                )),
            );
        }
        if let Some(previous) = self.previous(stage)
            && let Some(untracked) = self
                .present(previous)
                .find(|instance| *instance.timeline.now() == Presence::Untracked)
        {
            notices.push(
                Diagnostic::warning(format!(
                    "cannot tell what {} runs, so {previous} passes no new version",
                    untracked.id()
                ))
                .hint("write its version as literal text"),
            );
        }
        notices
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
        if request.version.is_none() && self.previous(stage).is_some() && !request.hotfix {
            movers.retain(|instance| self.owed(instance).contains(&version));
        }
        let mut pins = selected.iter().filter_map(|instance| instance.pin());
        if movers.is_empty()
            && request.version.is_some()
            && let Some(pin) = pins.find(|pin| self.order.is_newer(pin, version))
        {
            let rollback = commands::rollback(self.ledger, Some(version), stage);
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
        let component = self.component();
        let stage = request.stage;
        let version = if self.previous(stage).is_some() {
            self.oldest_owed(request, selected)?
        } else {
            self.newest_for(stage, selected)?
        };
        match version {
            Some(version) if self.is_held(stage, version) && !request.hotfix => Diagnostic::error(
                format!("{component} {version} is held: {stage} rolled back from it"),
            )
            .hint(format!(
                "to take it again, name it: `{}`",
                commands::promote(self.ledger, Some(version), stage)
            ))
            .hint(format!(
                "to give it up: `{}`",
                commands::reject(component, version)
            ))
            .fail(),
            None if request.hotfix => Diagnostic::error("a hotfix needs a version")
                .hint(format!(
                    "name it: `vend promote {}@VERSION --to {stage} --hotfix --reason TEXT`",
                    component.argument()
                ))
                .fail(),
            version => Ok(version),
        }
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
                "name one: `vend promote {}@VERSION --to {stage}`",
                component.argument()
            ))
            .fail();
        }
        Ok(newest.filter(|newest| {
            selected
                .iter()
                .any(|instance| self.is_below(instance, newest))
        }))
    }

    /// The default of a later stage. With nothing owed, a version that is on its way is a reason to
    /// refuse.
    fn oldest_owed(
        &self,
        request: MoveRequest<'_>,
        selected: &[&InstanceHistory<'a>],
    ) -> Result<Option<&Version>> {
        let mut ahead: Vec<_> = selected
            .iter()
            .flat_map(|instance| self.ahead_of(instance))
            .collect();
        ahead.sort_by_key(|verdict| self.order.rank(verdict.version));
        if let Some(owed) = ahead.iter().find(|verdict| verdict.passed.is_ok()) {
            return Ok(Some(owed.version));
        }
        for verdict in ahead {
            if let Err(
                blocked @ (Blocked::Lagging(_)
                | Blocked::Unapplied(_)
                | Blocked::Failed(_)
                | Blocked::Soaking(_)),
            ) = &verdict.passed
            {
                if request.hotfix {
                    return Ok(Some(verdict.version));
                }
                return self.refusal(request.stage, verdict.version, blocked).fail();
            }
        }
        Error::unless_empty(selected.iter().filter_map(|instance| {
            self.patch_loss(
                instance.pin()?,
                self.passed_without_patches(instance).pop()?,
            )
        }))?;
        Ok(None)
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

    /// Whether the rules let one instance move up to `version`.
    fn admit(&self, instance: &InstanceHistory<'a>, version: &Version) -> Result<()> {
        let component = self.component();
        let stage = instance.stage();
        if self.is_rejected(version) {
            return self.refusal(stage, version, &Blocked::Rejected).fail();
        }
        let Some(previous) = self.previous(stage) else {
            return Ok(());
        };
        if instance.pin().is_none() && self.keeps(stage, version) {
            return Ok(());
        }
        Error::unless_empty(self.failure_in_the_way(instance, version))?;
        if let Err(blocked) = self.offered(instance, version) {
            return self.refusal(stage, version, &blocked).fail();
        }
        let Some(&first) = self.skipped(instance, version).first() else {
            return Ok(());
        };
        let named = self.is_held(stage, first).then_some(first);
        Diagnostic::error(format!(
            "{component} {first} comes first: {stage} takes each version that {previous} has \
             passed, in order"
        ))
        .hint(format!(
            "run `{}`",
            commands::promote(self.ledger, named, stage)
        ))
        .hint(format!(
            "if it must not go further: `{}`",
            commands::reject(component, first)
        ))
        .fail()
    }

    /// The owed versions that a move to `version` would leave out, oldest first.
    pub(super) fn skipped(
        &self,
        instance: &InstanceHistory<'a>,
        version: &Version,
    ) -> Vec<&'a Version> {
        if self.pipeline.mode != LockstepMode::EveryVersion || instance.pin().is_none() {
            return Vec::new();
        }
        let mut skipped = self.owed(instance);
        skipped.retain(|owed| self.order.is_newer(version, owed));
        skipped
    }

    fn promotion_warnings(
        &self,
        stage: &Stage,
        movers: &[&InstanceHistory<'a>],
        version: &Version,
    ) -> Vec<Diagnostic> {
        let component = self.component();
        let mut warnings = Vec::new();
        for earlier in self.pipeline.before(stage) {
            if self.is_held(earlier, version) {
                warnings.push(
                    Diagnostic::warning(format!(
                        "{earlier} has rolled back from {component} {version}"
                    ))
                    .hint("find out why before you apply this"),
                );
            }
        }

        let mut pins = movers.iter().filter_map(|instance| instance.pin());
        if let Some(pin) = pins.find(|pin| {
            has_lower_number(version, pin) && !self.ledger.provenance.is_older(pin, version)
        }) {
            let why = format!(
                "not all versions of {component} have numbers, so they go by when each was first \
                 pinned"
            );
            warnings.push(
                Diagnostic::warning(format!("{version} has a lower number than {pin}"))
                    .detail(why)
                    .hint("check that this is the version you mean"),
            );
        }

        let on_hotfix = movers.iter().filter(|instance| instance.hotfix().is_some());
        for fix in self
            .order
            .sorted(on_hotfix.filter_map(|instance| instance.pin()))
        {
            // A patch is known to be kept.
            if !self.ledger.provenance.twins.contains_key(fix)
                && self
                    .previous(stage)
                    .is_some_and(|previous| !self.keeps(previous, fix))
            {
                let diff = format!("vend diff {} {fix} {version} --files", component.argument());
                warnings.push(
                    Diagnostic::warning(format!(
                        "{stage} is on hotfix {fix}, whose fix may be lost with {version}"
                    ))
                    .hint(format!("check that {version} has it: `{diff}`")),
                );
            }
        }
        warnings
    }
}

fn has_lower_number(version: &Version, than: &Version) -> bool {
    version
        .number()
        .zip(than.number())
        .is_some_and(|(own, other)| own.series == other.series && own.order(&other).is_lt())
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
