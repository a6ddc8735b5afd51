//! Whether a plan lets a move go ahead.

use crate::interface::plan::Summary;
use crate::model::{Cause, Diagnostic, InstanceId};

#[derive(Clone, Copy, Debug, Default)]
pub struct PlanLimits {
    pub allow_destroy: bool,
    pub allow_empty_state: bool,
    pub expect_no_changes: bool,
}

impl PlanLimits {
    /// An error if the plan does more than it may, or a warning if it needs a second look.
    pub fn verdict(self, id: &InstanceId, plan: &Summary) -> Option<Diagnostic> {
        if !plan.saw_state && !self.allow_empty_state {
            return Some(
                Diagnostic::error(format!(
                    "the plan of {id} saw no state, so it proves nothing"
                ))
                .detail(plan.to_string())
                .hint(
                    "if the stack is deployed, check its backend and workspace; a root takes them \
                     from `roots` in vend.yaml",
                )
                .hint(
                    "if the stack is not deployed yet, add `--allow-empty-state`, or list the \
                     stack under `not_deployed` in vend.yaml",
                ),
            );
        }
        if self.expect_no_changes && !plan.is_empty() {
            let mut problem =
                Diagnostic::error(format!("{id} has changes: {plan}")).details(plan.destruction());
            if plan.outputs > 0 {
                problem = problem.detail(format!("outputs that change: {}", plan.outputs));
            }
            return Some(problem.hint("apply the pinned version, then run this again"));
        }
        if plan.destroys() && self.allow_destroy {
            return Some(
                Diagnostic::warning(format!("the next apply of {id} destroys resources"))
                    .details(plan.destruction()),
            );
        }
        if plan.destroys() {
            let hint = "if you intend that, add `--allow-destroy --reason TEXT`; after a rename, \
                        `vend moved` writes the blocks";
            return Some(
                Diagnostic::error(format!("{id} would replace or delete resources"))
                    .details(plan.destruction())
                    .hint(hint)
                    .caused_by(Cause::Destructive),
            );
        }
        (!plan.saw_state)
            .then(|| Diagnostic::warning(format!("the plan of {id} saw no state, as allowed")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Severity;
    use crate::policy::fixture::id;

    #[test]
    fn verdicts() {
        let nothing = Summary {
            saw_state: true,
            ..Summary::default()
        };
        let imports = Summary {
            import: 1,
            ..nothing.clone()
        };
        let updates = Summary {
            update: 1,
            ..nothing.clone()
        };
        let creates = Summary {
            create: 1,
            ..Summary::default()
        };
        let deletes = Summary {
            delete: vec!["a.b".to_owned()],
            ..nothing.clone()
        };
        let usual = PlanLimits::default();
        let lenient = PlanLimits {
            allow_destroy: true,
            allow_empty_state: true,
            ..usual
        };
        let strict = PlanLimits {
            expect_no_changes: true,
            ..lenient
        };
        for (terms, plan, expected) in [
            (usual, &updates, None),
            (usual, &creates, Some(Severity::Error)),
            (lenient, &creates, Some(Severity::Warning)),
            (usual, &imports, None),
            (strict, &imports, Some(Severity::Error)),
            (usual, &deletes, Some(Severity::Error)),
            (lenient, &deletes, Some(Severity::Warning)),
            (strict, &nothing, None),
            (strict, &updates, Some(Severity::Error)),
            (strict, &deletes, Some(Severity::Error)),
        ] {
            let severity = terms
                .verdict(&id("dev/a"), plan)
                .map(|verdict| verdict.severity);
            assert_eq!(severity, expected, "{terms:?} {plan}");
        }
    }
}
