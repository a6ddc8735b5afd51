//! Which instances a promotion moves, and to what.

use super::{
    Blocked, Decision, Lockstep, Move, Runner, Wish, promote_command, rollback_command, spec,
};
use crate::history::record::Exception;
use crate::model::settings::LockstepMode as Mode;
use crate::model::text::list;
use crate::model::{Diagnostic, Error, Result, Stage, Version};

impl<'a> Lockstep<'a> {
    pub fn promote(&self, wish: Wish<'_>) -> Result<Decision> {
        let stage = wish.stage;
        let selected: Vec<&Runner<'a>> = self
            .present(stage)
            .filter(|runner| (wish.selects)(runner.id()))
            .collect();
        let mut decision = Decision::default();
        if self.previous(stage).is_none() && !self.pipeline.before(stage).is_empty() {
            decision.notices.push(Diagnostic::note(format!(
                "no stage before {stage} has {}, so {stage} takes its versions untried",
                self.component()
            )));
        }
        let Some(version) = wish.version.map_or_else(
            || self.default_version(wish, &selected),
            |version| Ok(Some(version.clone())),
        )?
        else {
            let is_new = |version: &&Version| {
                selected
                    .iter()
                    .filter_map(|runner| runner.pin())
                    .any(|pin| self.order.is_newer(version, pin))
            };
            let barred: Vec<&Version> = self
                .order
                .versions()
                .filter(is_new)
                .filter(|version| self.rejection(version).is_some())
                .collect();
            decision.notices.extend(
                (!barred.is_empty())
                    .then(|| Diagnostic::note(format!("newer, but rejected: {}", list(barred)))),
            );
            return Ok(decision);
        };

        let mut movers: Vec<&Runner<'a>> = selected
            .iter()
            .copied()
            .filter(|runner| {
                runner
                    .pin()
                    .is_none_or(|pin| self.order.is_newer(&version, pin))
            })
            .collect();
        if wish.version.is_none() && self.previous(stage).is_some() && !wish.hotfix {
            movers.retain(|runner| self.owed(runner).contains(&&version));
        }
        let above = selected
            .iter()
            .filter_map(|runner| runner.pin())
            .find(|pin| self.order.is_newer(pin, &version));
        if let (Some(pin), true) = (above, movers.is_empty() && wish.version.is_some()) {
            return Diagnostic::error(format!(
                "{version} is older than {pin}, which {stage} is on, and `promote` never moves \
                 down"
            ))
            .hint(format!(
                "to go back, run `{}`",
                rollback_command(self.component(), Some(&version), stage)
            ))
            .fail();
        }
        if wish.hotfix {
            decision.exception = Some(Exception::Hotfix);
        } else {
            movers
                .iter()
                .try_for_each(|runner| self.admit(runner, &version))?;
        }

        decision
            .notices
            .extend(self.promotion_warnings(stage, &movers, &version));
        let still_owed = selected
            .iter()
            .flat_map(|runner| self.owed(runner))
            .filter(|owed| self.order.is_newer(owed, &version));
        decision.remaining = self.sorted(still_owed).into_iter().cloned().collect();
        decision.moves = movers
            .iter()
            .map(|runner| Move {
                id: runner.id().clone(),
                from: runner.pin().cloned(),
                to: version.clone(),
            })
            .collect();
        Ok(decision)
    }

    fn default_version(&self, wish: Wish<'_>, selected: &[&Runner<'a>]) -> Result<Option<Version>> {
        let (component, stage) = (self.component(), wish.stage);
        let version = match self.previous(stage) {
            None if self.newest().is_none() && !self.order.all_numbered => {
                return Diagnostic::error(format!(
                    "the versions of {component} have no numbers to tell the newest by"
                ))
                .detail(format!("at hand: {}", list(&self.supply.available)))
                .hint(format!(
                    "name one: `vend promote {}@VERSION --to {stage}`",
                    spec(component, None)
                ))
                .fail();
            }
            None => self.newest().filter(|newest| {
                selected.iter().any(|runner| {
                    runner
                        .pin()
                        .is_none_or(|pin| self.order.is_newer(newest, pin))
                })
            }),
            Some(previous) => {
                let ahead: Vec<_> = selected
                    .iter()
                    .flat_map(|runner| self.ahead_of(runner))
                    .collect();
                let oldest = |wanted: fn(&Result<(), Blocked>) -> bool| {
                    ahead
                        .iter()
                        .filter(|(_, verdict)| wanted(verdict))
                        .min_by_key(|(version, _)| self.order.rank(version))
                };
                let pending = || {
                    oldest(|verdict| {
                        matches!(verdict, Err(Blocked::Lagging(_) | Blocked::Soaking(_)))
                    })
                };
                match oldest(Result::is_ok).or_else(pending) {
                    Some((version, Err(blocked))) if !wish.hotfix => {
                        return Err(self.refusal(stage, previous, version, blocked));
                    }
                    found => found.map(|(version, _)| *version),
                }
            }
        };
        match version {
            Some(version) if self.is_held(stage, version) && !wish.hotfix => Diagnostic::error(
                format!("{component} {version} is held: {stage} rolled back from it"),
            )
            .hint(format!(
                "to take it again, name it: `{}`",
                promote_command(component, Some(version), stage)
            ))
            .hint(format!(
                "to give it up: `vend reject {} --reason TEXT`",
                spec(component, Some(version))
            ))
            .fail(),
            None if wish.hotfix => Diagnostic::error("a hotfix needs a version")
                .hint(format!(
                    "name it: `vend promote {}@VERSION --to {stage} --hotfix --reason TEXT`",
                    spec(component, None)
                ))
                .fail(),
            version => Ok(version.cloned()),
        }
    }

    /// Whether the rules let one instance move up to `version`.
    pub(super) fn admit(&self, runner: &Runner<'a>, version: &Version) -> Result<()> {
        let (component, stage) = (self.component(), &runner.timeline.stage);
        if self.rejection(version).is_some() {
            return Err(self.refusal(stage, stage, version, &Blocked::Rejected));
        }
        let Some(previous) = self
            .previous(stage)
            .filter(|_| runner.pin().is_some() || !self.keeps(stage, version))
        else {
            return Ok(());
        };
        self.passed(previous, &runner.id().name, version)
            .map_err(|blocked| self.refusal(stage, previous, version, &blocked))?;
        match self.skipped(runner, version).next() {
            Some(first) => Diagnostic::error(format!(
                "{component} {first} comes first: {stage} takes each version that {previous} has \
                 passed, in order"
            ))
            .hint(format!(
                "run `{}`",
                promote_command(
                    component,
                    self.is_held(stage, first).then_some(first),
                    stage
                )
            ))
            .hint(format!(
                "if it must not go further: `vend reject {} --reason TEXT`",
                spec(component, Some(first))
            ))
            .fail(),
            None => Ok(()),
        }
    }

    /// The owed versions that a move to `version` would leave out, oldest first.
    pub(super) fn skipped(
        &self,
        runner: &Runner<'a>,
        version: &Version,
    ) -> impl Iterator<Item = &'a Version> {
        let strict = self.settings.lockstep == Mode::EveryVersion && runner.pin().is_some();
        self.owed(runner)
            .into_iter()
            .filter(move |owed| strict && self.order.is_newer(version, owed))
    }

    /// Words why `stage` cannot have a version that `previous` has not passed.
    pub(super) fn refusal(
        &self,
        stage: &Stage,
        previous: &Stage,
        version: &Version,
        blocked: &Blocked,
    ) -> Error {
        let component = self.component();
        let hotfix = format!(
            "in an emergency: `{} --hotfix --reason TEXT`",
            promote_command(component, Some(version), stage)
        );
        let stacks = |ids: &[crate::model::InstanceId]| list(ids.iter().map(|id| &id.stack));
        let problem = match blocked {
            Blocked::Rejected => {
                let reason = self.rejection(version).and_then(|record| {
                    Some(format!("{}: {}", record.author, record.reason.as_ref()?))
                });
                Diagnostic::error(format!("{component} {version} is rejected"))
                    .details(reason)
                    .hint(format!(
                        "take a newer version, or run `vend reject {} --undo`",
                        spec(component, Some(version))
                    ))
            }
            Blocked::NeverRan
                if self
                    .present(previous)
                    .filter_map(Runner::pin)
                    .all(|pin| self.order.is_newer(pin, version)) =>
            {
                Diagnostic::error(format!(
                    "{previous} has not run {component} {version}, and is past it"
                ))
                .hint(format!(
                    "run `{}` for the next version owed",
                    promote_command(component, None, stage)
                ))
            }
            Blocked::NeverRan => {
                Diagnostic::error(format!("{previous} has not run {component} {version}")).hint(
                    format!("run `{}` first", self.way_forward(previous, version)),
                )
            }
            Blocked::RolledBack => {
                Diagnostic::error(format!("{previous} rolled back from {component} {version}"))
                    .hint(format!(
                        "take a newer version, or run `{}` first",
                        self.way_forward(previous, version)
                    ))
            }
            Blocked::Lagging(ids) => Diagnostic::error(format!(
                "{previous} is part way through {component} {version}: still waiting for {}",
                stacks(ids)
            ))
            .hint(format!(
                "run `{}` first",
                self.way_forward(previous, version)
            )),
            Blocked::Skipped(ids) => Diagnostic::error(format!(
                "{previous} has not passed {component} {version}: {} went past it",
                stacks(ids)
            ))
            .hint(format!(
                "run `{}` for the next version owed",
                promote_command(component, None, stage)
            )),
            Blocked::Soaking(until) => {
                let waiting = match until {
                    Some(until) => Diagnostic::error(format!(
                        "{component} {version} soaks in {previous} until {}",
                        until.strftime("%Y-%m-%d %H:%M:%S UTC")
                    ))
                    .hint("run this again then"),
                    None => Diagnostic::error(format!(
                        "{component} {version} must soak in {previous}, and nothing shows when it \
                         got there"
                    ))
                    .hint("commit that pin, which starts the clock"),
                };
                return waiting
                    .hint(hotfix)
                    .caused_by(crate::model::Cause::Waiting)
                    .into();
            }
        };
        problem.hint(hotfix).into()
    }

    /// The next promotion on the way to getting `version` into `stage`.
    fn way_forward(&self, stage: &Stage, version: &Version) -> String {
        let mut behind = self.present(stage).filter(|runner| {
            runner
                .pin()
                .is_none_or(|pin| self.order.is_newer(version, pin))
        });
        match (self.previous(stage), behind.next()) {
            (Some(previous), Some(runner))
                if self.passed(previous, &runner.id().name, version).is_err()
                    && !self.keeps(stage, version) =>
            {
                self.way_forward(previous, version)
            }
            (_, Some(runner)) => promote_command(
                self.component(),
                Some(self.skipped(runner, version).next().unwrap_or(version)),
                stage,
            ),
            _ => promote_command(self.component(), Some(version), stage),
        }
    }

    fn promotion_warnings(
        &self,
        stage: &Stage,
        movers: &[&Runner<'a>],
        version: &Version,
    ) -> Vec<Diagnostic> {
        let component = self.component();
        let doubters = self
            .pipeline
            .before(stage)
            .iter()
            .filter(|earlier| !movers.is_empty() && self.is_held(earlier, version));
        let mut warnings: Vec<_> = doubters
            .map(|earlier| {
                Diagnostic::warning(format!(
                    "{earlier} has rolled back from {component} {version}"
                ))
                .hint("find out why before you apply this")
            })
            .collect();
        let is_lower = |pin: &&Version| {
            pin.number()
                .zip(version.number())
                .is_some_and(|(pin, new)| pin.series == new.series && new.compare(&pin).is_lt())
        };
        if let Some(pin) = movers
            .iter()
            .filter_map(|runner| runner.pin())
            .find(is_lower)
        {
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
        let untried = |fix: &&Version| {
            self.previous(stage)
                .is_some_and(|previous| !self.keeps(previous, fix))
        };
        for fix in self.sorted(
            movers
                .iter()
                .filter(|runner| runner.hotfix().is_some())
                .filter_map(|runner| runner.pin())
                .filter(untried),
        ) {
            warnings.push(
                Diagnostic::warning(format!(
                    "{stage} is on hotfix {fix}, whose fix may be lost with {version}"
                ))
                .hint(format!(
                    "check that {version} has it: `vend diff {} {fix} {version} --files`",
                    spec(component, None)
                )),
            );
        }
        warnings
    }
}
