//! Which instances a promotion moves and to what, why it may have nothing to do, and which
//! promotion comes next.

use std::collections::BTreeMap;

use serde::Serialize;

use super::admission::Grounds;
use super::{Blocked, Decision, InstanceHistory, InstanceMove, Lockstep, MoveRequest};
use crate::history::git_history::Position;
use crate::history::record::Exception;
use crate::history::timeline::{Sequence, StepOrigin};
use crate::history::{Ledger, Presence, Step};
use crate::model::text::list;
use crate::model::{Diagnostic, InstanceId, Result, Stage, Suggestion, Version, VersionArg};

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
        self.admit_all(&movers, version, request.grounds())
            .map_err(|refusal| *refusal)?;
        decision.exception = request.hotfix.then_some(Exception::Hotfix);
        decision.retakes_held = request.grounds() == Grounds::Named && self.is_held(stage, version);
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

    /// Returns the selected instances that move up to `version`.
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

    /// The version that a promotion takes if the user names none. None if there is nothing to take.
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

    /// The version that the first stage takes by default.
    fn newest_for(
        &self,
        stage: &Stage,
        selected: &[&InstanceHistory<'a>],
    ) -> Result<Option<&Version>> {
        let component = self.component();
        let newest = self.newest();
        if newest.is_none() && !self.order.all_numbered {
            return Diagnostic::error(format!(
                "the versions of {component} have no numbers, so vend cannot tell which is the \
                 newest"
            ))
            .detail(format!("available: {}", list(&self.candidates.available)))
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

    /// The version that a later stage takes by default, which is the oldest that it owes. If it
    /// owes nothing, this is a version that is still on its way or lacks a patch, so that the
    /// refusal can say why the stage cannot have it yet.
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

/// The promotion to suggest after a move.
pub struct NextPromotion {
    pub stage: Stage,
    pub command: String,
}

impl Lockstep<'_> {
    /// The oldest version that the selected instances of a stage owe. For a first stage, or for all
    /// stages at once, it is the newest there is.
    pub fn next_version(
        &self,
        stage: Option<&Stage>,
        selects: &dyn Fn(&InstanceId) -> bool,
    ) -> Option<&Version> {
        match stage {
            Some(stage) if self.previous(stage).is_some() => {
                let selected = self
                    .present(stage)
                    .filter(|instance| selects(instance.id()));
                let owed = selected.flat_map(|instance| self.owed(instance));
                self.order.sorted(owed).first().copied()
            }
            _ => self.newest(),
        }
    }

    /// The promotion to suggest after `decision`, if the rules would allow it or only make it wait.
    pub fn next_promotion(&self, stage: &Stage, decision: &Decision) -> Option<NextPromotion> {
        let to = &decision.moves.first()?.to;
        let ledger = self.ledger_after(stage, decision);
        let after = Lockstep::new(&ledger, self.pipeline, self.candidates.clone(), self.now);
        // After a canary the rest of its stage comes first. A hotfix is no step that others may
        // follow.
        let rest_owes = decision.exception.is_none()
            && after
                .present(stage)
                .any(|instance| after.is_below(instance, to));
        let mut options = Vec::new();
        if rest_owes || !decision.remaining.is_empty() {
            // Unless it is named, a first stage takes the newest version, which the canary may not
            // have.
            options.push((stage, self.previous(stage).is_none().then_some(to)));
        }
        if let Some(next) = after.next(stage)
            && after
                .present(next)
                .any(|instance| after.is_below(instance, to))
        {
            options.push((next, None));
        }
        let (stage, version) = options.into_iter().find(|(stage, version)| {
            match after.promote(MoveRequest {
                stage,
                version: *version,
                selects: &|_| true,
                hotfix: false,
            }) {
                Ok(decision) => !decision.moves.is_empty(),
                Err(error) => error.is_waiting(),
            }
        })?;
        Some(NextPromotion {
            stage: stage.clone(),
            command: self.promote_command(version, stage),
        })
    }

    fn ledger_after(&self, stage: &Stage, decision: &Decision) -> Ledger {
        let moves: BTreeMap<&InstanceId, &Version> = decision
            .moves
            .iter()
            .map(|planned| (&planned.id, &planned.to))
            .collect();
        let mut ledger = self.ledger.clone();
        for timeline in ledger
            .timelines
            .iter_mut()
            .filter(|timeline| timeline.stage == *stage && *timeline.now() != Presence::Absent)
        {
            let Some(&to) = moves.get(&timeline.id) else {
                continue;
            };
            let to = if timeline.now().is_enabled() {
                Presence::At(to.clone())
            } else {
                Presence::Disabled(Some(to.clone()))
            };
            timeline.steps.push(Step {
                to,
                sequence: Sequence {
                    position: Position::WorkingTree,
                    origin: StepOrigin::Unrecorded,
                },
                stored: None,
                commit: None,
                is_by_record: false,
                awaits_landing: true,
            });
        }
        ledger
    }
}

/// Why a promotion has nothing to do. If pipelines have different reasons, the one that is listed
/// last is shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Standstill {
    UpToDate,
    /// The first stage has the newest version that is in the repository. Upstream may have a newer
    /// one.
    NewestAtHand,
    /// The selected instances are up to date. The stage's other instances may not be.
    SelectionUpToDate,
    AlreadyOn {
        version: Version,
    },
    /// An earlier stage has yet to pass a newer version.
    Waiting {
        stage: Stage,
        version: Version,
    },
}

impl Lockstep<'_> {
    /// Works out why a request moves no instance.
    pub(super) fn standstill(&self, request: MoveRequest<'_>) -> Standstill {
        if let Some(version) = request.version {
            return Standstill::AlreadyOn {
                version: version.clone(),
            };
        }
        let (selected, others): (Vec<_>, Vec<_>) = self
            .present(request.stage)
            .partition(|instance| (request.selects)(instance.id()));
        let pins = selected.into_iter().filter_map(InstanceHistory::pin);
        if let Some(oldest) = self.order.sorted(pins).first()
            && let Some((stage, version)) = self.awaited(request.stage, oldest)
        {
            return Standstill::Waiting {
                stage: stage.clone(),
                version: version.clone(),
            };
        }
        if !others.is_empty() {
            Standstill::SelectionUpToDate
        } else if self.previous(request.stage).is_none() {
            Standstill::NewestAtHand
        } else {
            Standstill::UpToDate
        }
    }

    /// The version newer than `pin` that has come closest to `stage`, with the stage that has yet
    /// to pass it.
    fn awaited(&self, stage: &Stage, pin: &Version) -> Option<(&Stage, &Version)> {
        let is_coming =
            |version: &&Version| self.order.is_newer(version, pin) && !self.is_rejected(version);
        let mut stuck_at = self.previous(stage)?;
        let mut earlier = Some(stuck_at);
        while let Some(stage) = earlier {
            if let Some(version) = self.current(stage).into_iter().find(is_coming) {
                return Some((stuck_at, version));
            }
            stuck_at = stage;
            earlier = self.previous(stage);
        }
        Some((stuck_at, self.newest().filter(is_coming)?))
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::policy::Direction;
    use crate::policy::fixture::{Story, expect, words};
    #[test]
    #[rustfmt::skip]
    fn promotions() {
        expect(Direction::Promote, &[
            ("dev/a: 1; vendored: 1 2 3", "dev", "dev/a 3"),
            ("dev/a: 1; vendored: 1 2 3; rejected: 3", "dev", "dev/a 2"),
            ("dev/a: 1; vendored: 1 2 3; rejected: 3", "dev 3", "vpc 3 is rejected"),
            ("dev/a: 2; vendored: 1 2", "dev", ""),
            ("dev/a: 2; vendored: 1 2", "dev 1", "1 is older than 2"),
            ("dev/a: main; vendored: main next", "dev", "the versions of vpc have no numbers"),
            ("dev/a: 1 2 1; vendored: 1 2", "dev", "vpc 2 is held"),
            ("dev/a: 1 2 1; vendored: 1 2", "dev 2", "dev/a 2"),
            ("dev/a: 1 2 3; prod/a: 1; prod/b: 2", "prod", "prod/a 2"),
            ("dev/a: 1 2 3; prod/a: 1", "prod 3", "vpc 2 comes first"),
            ("dev/a: 1 2 3; prod/a: 1; lockstep: previous-stage", "prod 3", "prod/a 3"),
            ("dev/a: 1 2 3; prod/a: 1; rejected: 2", "prod 3", "prod/a 3"),
            ("dev/a: 1; prod/a: 1; vendored: 2", "prod 2", "dev has not run vpc 2"),
            ("dev/a: 1; prod/a: 1; vendored: 2", "prod 2 hotfix", "prod/a 2"),
            ("dev/a: 1; prod/a: 1", "prod - hotfix", "a hotfix needs a version"),
            ("dev/a: 1 2 1; prod/a: 1", "prod 2", "dev rolled back from vpc 2"),
            ("dev/a: 1 2; dev/b: 1; prod/a: 1", "prod", "dev is part way through vpc 2"),
            ("dev/a: 1 2 3; dev/b: 1 3; prod/a: 1", "prod 2", "dev has not passed vpc 2: dev/b skipped it"),
            ("dev/a: 1 2; prod/a: 1; soak: 30d", "prod", "vpc 2 soaks in dev until"),
            ("dev/a: 1 3; prod/a: 1 2; prod/b: ?", "prod 2", "prod/b 2"),
            ("dev/a: 1 2 3; prod/a: 1 2 ?", "prod", "prod/a 2"),
        ]);
    }

    #[test]
    fn the_next_version_is_the_oldest_owed_or_else_the_newest() {
        let story = Story::new("dev/a: 1 2 3; staging/a: 1; prod/a: 1; vendored: 1 2 3 4");
        for (stage, expected) in [
            (Some("dev"), "4"),
            (Some("staging"), "2"),
            (Some("prod"), ""),
            (None, "4"),
        ] {
            let stage = stage.map(Stage::new);
            assert_eq!(
                words(story.lockstep().next_version(stage.as_ref(), &|_| true)),
                expected,
                "{stage:?}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn prod_is_up_to_date_only_when_nothing_is_on_its_way() {
        let waiting = |stage: &str, version: &str| Standstill::Waiting {
            stage: Stage::new(stage),
            version: Version::new(version),
        };
        for (story, expected) in [
            ("dev/a: 1 2; staging/a: 1 2; prod/a: 1 2", Standstill::UpToDate),
            ("dev/a: 1 2 3; staging/a: 1; prod/a: 1", waiting("staging", "2")),
            ("dev/a: 1; staging/a: 1; prod/a: 1; vendored: 1 2", waiting("dev", "2")),
            ("dev/a: 1 2; staging/a: 1; prod/a: 1; rejected: 2", Standstill::UpToDate),
            ("dev/a: 1 2; staging/a: 1 2 1; prod/a: 1", waiting("staging", "2")),
        ] {
            let request = MoveRequest {
                stage: &Stage::new("prod"),
                version: None,
                selects: &|_| true,
                hotfix: false,
            };
            let decision = Story::new(story).lockstep().promote(request).unwrap();
            assert_eq!(decision.standstill, Some(expected), "{story}");
        }
    }
}
