//! Judges an instance's net move between two moments, however it was made.

use super::{Blocked, Lockstep, Runner, promote_command, rollback_command};
use crate::model::rule::Rule;
use crate::model::{Diagnostic, Version};

/// One component at the base of a change and now, under one order and today's rejections.
pub struct Change<'c, 'a> {
    pub base: &'c Lockstep<'a>,
    pub now: &'c Lockstep<'a>,
}

pub type Fault = (Rule, Diagnostic);

impl<'a> Change<'_, 'a> {
    /// What is wrong with how `runner` got to its pin, if anything. `earlier` is the same instance
    /// at the base.
    pub fn judge(&self, earlier: Option<&Runner<'a>>, runner: &Runner<'a>) -> Option<Fault> {
        let to = runner.pin()?;
        match earlier.zip(earlier.and_then(Runner::pin)) {
            Some((_, from)) if from == to => None,
            Some((earlier, from)) if self.now.order.is_newer(to, from) => {
                self.up(earlier, from, runner, to)
            }
            Some(_) => self.joining(runner, to, rollback_command),
            None => self.joining(runner, to, promote_command),
        }
    }

    fn fault(&self, runner: &Runner<'a>, version: &Version, blocked: &Blocked) -> Option<Fault> {
        let stage = &runner.timeline.stage;
        let rule = match blocked {
            Blocked::Rejected => Rule::RejectedVersion,
            Blocked::RolledBack => Rule::AbandonedVersion,
            Blocked::Soaking(_) => Rule::Soak,
            Blocked::NeverRan | Blocked::Lagging(_) | Blocked::Skipped(_) => Rule::SkippedStage,
        };
        let refusal = self
            .now
            .refusal(
                stage,
                self.now.previous(stage).unwrap_or(stage),
                version,
                blocked,
            )
            .diagnostics
            .pop()?;
        let hints = std::iter::once("put the pin back".to_owned())
            .chain(refusal.hints)
            .collect();
        Some((
            rule,
            Diagnostic {
                message: format!("{} takes {version}, but {}", runner.id(), refusal.message),
                hints,
                ..refusal
            },
        ))
    }

    fn up(
        &self,
        earlier: &Runner<'a>,
        from: &Version,
        runner: &Runner<'a>,
        to: &Version,
    ) -> Option<Fault> {
        let (id, stage, order) = (runner.id(), &runner.timeline.stage, &self.now.order);
        if self.now.rejection(to).is_some() {
            return self.fault(runner, to, &Blocked::Rejected);
        }
        let step_by_step = |first: &Version| {
            format!(
                "take one version in each change, starting with `{}`",
                promote_command(self.now.component(), Some(first), stage)
            )
        };
        if let Some(between) = runner
            .kept()
            .find(|kept| order.is_newer(kept, from) && order.is_newer(to, kept))
        {
            let message = format!("{id} is promoted twice in this change, so {between} never ran");
            return Some((
                Rule::SkippedVersion,
                Diagnostic::error(message).hint(step_by_step(between)),
            ));
        }
        let previous = self.now.previous(stage).or(self.base.previous(stage))?;
        let passes_now = |version| self.now.passed(previous, &id.name, version);
        let at_base = self
            .base
            .passed(self.base.previous(stage).unwrap_or(previous), &id.name, to);
        let left_out = self.base.skipped(earlier, to).find(|owed| {
            !matches!(
                passes_now(owed),
                Err(Blocked::RolledBack | Blocked::Rejected)
            )
        });
        if let Some(first) = left_out.filter(|_| passes_now(to).is_ok()) {
            return Some((
                Rule::SkippedVersion,
                Diagnostic::error(format!("{id} takes {to}, but owes {first} first"))
                    .hint(step_by_step(first)),
            ));
        }
        match (at_base, passes_now(to)) {
            (Ok(()), Ok(())) => None,
            (
                Err(Blocked::NeverRan | Blocked::Lagging(_) | Blocked::RolledBack),
                Ok(()) | Err(Blocked::Soaking(_)),
            ) => {
                let message = format!("{id} takes {to} in the same change as {previous}");
                Some((
                    Rule::SeveralStages,
                    Diagnostic::error(message).hint(format!(
                        "merge and apply {previous} first, then promote {stage} in a change of \
                         its own"
                    )),
                ))
            }
            (_, Err(blocked)) | (Err(blocked), _) => self.fault(runner, to, &blocked),
        }
    }

    /// A move down, or an instance's first version.
    fn joining(
        &self,
        runner: &Runner<'a>,
        to: &Version,
        command: fn(&str, Option<&Version>, &crate::model::Stage) -> String,
    ) -> Option<Fault> {
        let stage = &runner.timeline.stage;
        if self.base.keeps(stage, to) {
            return None;
        }
        let blocked = match self.now.previous(stage) {
            Some(previous) => self.now.passed(previous, &runner.id().name, to).err(),
            None => self.now.rejection(to).map(|_| Blocked::Rejected),
        };
        // A stage's very first version has nothing to wait for.
        let blocked = blocked.filter(|blocked| {
            !matches!(blocked, Blocked::Soaking(_)) || !self.base.kept(stage).is_empty()
        })?;
        let (rule, mut diagnostic) = self.fault(runner, to, &blocked)?;
        diagnostic.hints = vec![format!(
            "use a version that {stage} has run, or put the pin back and run `{} --hotfix \
             --reason TEXT`",
            command(self.now.component(), Some(to), stage)
        )];
        Some((rule, diagnostic))
    }
}
