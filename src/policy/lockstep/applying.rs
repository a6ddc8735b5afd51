//! Whether a stack may apply its code now. This is the question of `vend ready`.
//!
//! The lockstep here is made from receipts (see `history::as_applied`), so "passed" means "applied". A version
//! is a pin, or the digest of unpinned code.

use std::collections::BTreeSet;

use super::admission::{Violation, failure, stacks};
use super::{Blocked, Lockstep};
use crate::history::EventKind;
use crate::history::receipt::Receipt;
use crate::model::settings::LockstepMode;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, InstanceId, Stage, Suggestion, Version};
use crate::policy::InstanceHistory;

/// What is about to be applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeKind {
    Pinned,
    /// Code without a pin. A stage may skip revisions of such code, because pipelines drop the jobs
    /// of commits that have been overtaken.
    Unpinned,
}

fn wait(message: String) -> Diagnostic {
    Diagnostic::error(message).caused_by(Cause::Unapplied)
}

impl<'a> Lockstep<'a> {
    /// The rule that keeps `instance` from applying `version`, if one does.
    ///
    /// Code that the instance has applied before always passes, and so does an older pin, since nothing may
    /// hold up a rollback.
    pub fn admit_apply(
        &self,
        instance: &InstanceHistory<'a>,
        version: &Version,
        kind: CodeKind,
    ) -> Result<(), Violation> {
        let applied = || {
            instance
                .timeline
                .applies
                .iter()
                .filter(|apply| apply.receipt.is_success())
        };
        let running = instance
            .timeline
            .last_applied()
            .map(|receipt| &receipt.version)
            .filter(|_| kind == CodeKind::Pinned);
        if applied().any(|apply| apply.receipt.version == *version)
            || running.is_some_and(|running| self.order.is_newer(running, version))
        {
            return Ok(());
        }
        if kind == CodeKind::Unpinned && self.was_given_up(instance, version) {
            return Err(Blocked::RolledBack.into());
        }
        self.offered(instance, version)?;
        let (Some(running), Some(previous), LockstepMode::EveryVersion) =
            (running, self.previous(instance.stage()), self.pipeline.mode)
        else {
            return Ok(());
        };
        let mut jumped = self.kept(previous);
        jumped.retain(|between| {
            self.order.is_newer(between, running)
                && self.order.is_newer(version, between)
                && self.keeps_patches(instance, between)
                && self.offered(instance, between).is_ok()
        });
        if jumped.is_empty() {
            Ok(())
        } else {
            Err(Violation::Skips(jumped.into_iter().cloned().collect()))
        }
    }

    /// Whether a stack of the previous stage has applied the code, and has then returned to earlier code or
    /// removed the call. Unpinned code has no numbers to tell that by.
    fn was_given_up(&self, instance: &InstanceHistory<'a>, version: &Version) -> bool {
        let earlier = self
            .previous(instance.stage())
            .into_iter()
            .flat_map(|previous| self.present(previous));
        earlier.map(|earlier| &earlier.timeline.steps).any(|steps| {
            let last = steps
                .iter()
                .rposition(|step| step.to.version() == Some(version));
            last.is_some_and(|last| {
                steps[last + 1..].iter().any(|step| {
                    step.to.version().is_none() || step.kind() == Some(EventKind::Rollback)
                })
            })
        })
    }

    /// The newest apply in the previous stage whose code `instance` may apply. None if there is no such apply, or no
    /// previous stage.
    pub fn newest_allowed(&self, instance: &InstanceHistory<'a>) -> Option<&'a Receipt> {
        let applies = self
            .present(self.previous(instance.stage())?)
            .flat_map(|earlier| earlier.timeline.applies.iter());
        let receipts = applies
            .map(|apply| apply.receipt.as_ref())
            .filter(|receipt| receipt.is_success());
        receipts
            .filter(|receipt| {
                self.offered(instance, &receipt.version).is_ok()
                    && !self.was_given_up(instance, &receipt.version)
            })
            .max_by_key(|receipt| receipt.run.time)
    }

    /// The message for a violation that [`Self::admit_apply`] gave. `what` names the code, as in `vpc v1.2.0`.
    pub fn explain_apply(
        &self,
        instance: &InstanceHistory<'a>,
        (version, what): (&Version, &str),
        violation: &Violation,
    ) -> Diagnostic {
        let stack = &instance.id().stack;
        let previous = self.previous(instance.stage()).unwrap_or(instance.stage());
        let everyone: Vec<InstanceId> = self
            .present(previous)
            .map(|earlier| earlier.id().clone())
            .collect();
        let awaited = match violation {
            Violation::NotPassed(Blocked::Failed(receipts)) => {
                let mut problem =
                    failure(receipts, None).prefixed(&format!("{stack} may not apply {what}: "));
                problem.hints = vec![format!(
                    "apply it again in {previous}, or merge a fix or a revert"
                )];
                return problem;
            }
            Violation::NotPassed(Blocked::Soaking(Some(until))) => {
                let until = until.strftime("%Y-%m-%d %H:%M:%S UTC");
                return wait(format!("{what} soaks in {previous} until {until}"))
                    .hint("run this again after that time");
            }
            Violation::NotPassed(Blocked::RolledBack) => {
                return wait(format!(
                    "{previous} has applied the code of {what}, and has since returned to older \
                     code"
                ))
                .details(self.last_applies(previous, &everyone))
                .hint(format!(
                    "if this is the newest commit, wait until {previous} has applied it; \
                     otherwise apply the newest commit in {stack}"
                ));
            }
            Violation::Skips(jumped) => {
                return wait(format!(
                    "{stack} would jump to {what} over {}, which {previous} has applied",
                    list(jumped)
                ))
                .hint(format!(
                    "to skip that version: `{}`",
                    Suggestion::Reject(self.component(), &jumped[0])
                ))
                .hint(format!(
                    "if that commit can no longer be applied, run `{}`, merge and apply that \
                     change, and then promote {version} again",
                    self.rollback_command(&jumped[0], instance.stage())
                ));
            }
            Violation::Rejected => {
                let mut problem = self.explain(&[instance], version, violation);
                problem.hints = vec![format!(
                    "put the pin back with `{}`, or take a newer version",
                    self.rollback_command(None, instance.stage())
                )];
                return problem;
            }
            Violation::NotPassed(
                Blocked::Lagging(ids) | Blocked::Skipped(ids) | Blocked::Unapplied(ids),
            ) => ids,
            Violation::NotPassed(Blocked::NeverRan) => &everyone,
            other => return self.explain(&[instance], version, other),
        };
        self.explain_wait(instance, what, awaited)
    }

    fn explain_wait(
        &self,
        instance: &InstanceHistory<'a>,
        what: &str,
        awaited: &[InstanceId],
    ) -> Diagnostic {
        let stack = &instance.id().stack;
        let previous = self.previous(instance.stage()).unwrap_or(instance.stage());
        let has_no_receipts = |stage: &&Stage| {
            self.present(stage)
                .all(|own| own.timeline.applies.is_empty())
        };
        let unrecorded = [previous, instance.stage()]
            .into_iter()
            .filter(has_no_receipts)
            .map(|stage| {
                let record = Suggestion::AppliedStage(stage);
                format!(
                    "{stage} has no receipts yet for {}; if it runs that module already, check \
                     out the commit that it runs, and record that with `{record}`",
                    self.component()
                )
            });
        wait(format!(
            "{stack} waits for {} to apply {what}",
            stacks(awaited)
        ))
        .details(self.last_applies(previous, awaited))
        .hints(unrecorded)
        .hint(format!(
            "run this again after that apply; if {previous} has moved on to a newer commit, apply \
             that commit instead"
        ))
    }

    fn last_applies(&self, stage: &Stage, ids: &[InstanceId]) -> BTreeSet<String> {
        let timelines = self
            .present(stage)
            .filter(|instance| ids.contains(instance.id()))
            .map(|instance| instance.timeline);
        let last =
            timelines.filter_map(|timeline| Some((&timeline.id.stack, timeline.last_applied()?)));
        last.map(|(stack, receipt)| {
            format!("{stack} last applied commit {:.7}", receipt.run.commit)
        })
        .collect()
    }
}
