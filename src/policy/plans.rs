//! Whether a plan lets a move go ahead.

use crate::interface::plan::Summary;
use crate::model::{Diagnostic, InstanceId};

/// What a plan may do.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanTerms {
    pub allow_destroy: bool,
    pub expect_no_changes: bool,
}

impl PlanTerms {
    /// An error if the plan does more than it may, or a warning if it needs a second look.
    pub fn verdict(self, id: &InstanceId, plan: &Summary) -> Option<Diagnostic> {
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
                Diagnostic::warning(format!("{id} destroys resources, as allowed"))
                    .details(plan.destruction()),
            );
        }
        if plan.destroys() {
            let hint = "if that is meant, add `--allow-destroy --reason TEXT`; after a rename, \
                        `vend moved` writes the blocks";
            return Some(
                Diagnostic::error(format!("{id} would replace or delete resources"))
                    .details(plan.destruction())
                    .hint(hint),
            );
        }
        if plan.only_creates() {
            return Some(
                Diagnostic::warning(format!(
                    "the plan of {id} only creates, as if it had no state"
                ))
                .hint(
                    "if it is deployed, check its backend and workspace: this plan proves nothing",
                ),
            );
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Severity;
    use crate::policy::fixture::id;

    #[test]
    fn verdicts() {
        let nothing = Summary::default();
        let updates = Summary {
            update: 1,
            ..Summary::default()
        };
        let creates = Summary {
            create: 1,
            ..Summary::default()
        };
        let deletes = Summary {
            delete: vec!["a.b".to_owned()],
            ..Summary::default()
        };
        let usual = PlanTerms::default();
        let lenient = PlanTerms {
            allow_destroy: true,
            ..usual
        };
        let strict = PlanTerms {
            expect_no_changes: true,
            ..lenient
        };
        for (terms, plan, expected) in [
            (usual, &updates, None),
            (usual, &creates, Some(Severity::Warning)),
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
