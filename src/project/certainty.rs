//! How much must have been seen before a command may act. Doubt stops only what it could affect.

use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::history::{Completeness, Presence};
use crate::model::address::short_name;
use crate::model::{Cause, ComponentId, Diagnostic, Error, Result, Severity};
use crate::policy::rules::lacks_history;
use crate::stacks::{Code, Doubt, DoubtScope, Instance};

const LEAVE_OUT: &str = "to leave a stack out for now, list its file under `ignore` in vend.yaml";

impl Snapshot<'_> {
    /// Fails if any instance may be missing.
    pub fn require_every_stack(&self) -> Result<()> {
        Error::unless_empty(self.stacks.unreadable())
    }

    /// Fails if git failed while the history was read, or if a receipt may be missing. What was not
    /// read could tell of a rollback or of a failed apply.
    pub fn require_readable_history(&self) -> Result<()> {
        Error::unless_empty(self.unreadable_history().cloned())
    }

    pub fn unreadable_history(&self) -> impl Iterator<Item = &Diagnostic> {
        self.git_history()
            .failures
            .iter()
            .chain(&self.receipts().unreadable)
    }

    /// Fails unless every instance that might be of `component` is known.
    pub fn require_every_instance(&self, component: &ComponentId) -> Result<()> {
        Error::unless_empty(self.doubts_about(component))
    }

    /// Why an instance of `component` may be missing, or its stage be unknown.
    pub(super) fn doubts_about(&self, component: &ComponentId) -> Vec<Diagnostic> {
        let stacks = &self.stacks;
        let mut problems = Vec::new();
        for doubt in stacks
            .open_doubts()
            .filter(|doubt| self.may_hide(doubt, component))
        {
            problems.extend(as_errors(doubt).map(|problem| {
                if problem.cause == Cause::NotSeen {
                    problem
                } else {
                    problem.hint(LEAVE_OUT)
                }
            }));
        }
        if stacks.problems.is_empty() {
            return problems;
        }

        let mut names: BTreeSet<&str> = stacks
            .of(component)
            .map(|instance| &*instance.id.name)
            .collect();
        names.insert(component.as_str());
        let may_be_one = |instance: &&Instance| match &instance.code {
            Code::Unknown { expression } => {
                names.contains(&*instance.id.name) || expression.contains(component.as_str())
            }
            _ => false,
        };
        let doubtful: BTreeSet<_> = stacks
            .instances
            .iter()
            .filter(may_be_one)
            .filter_map(Instance::location)
            .collect();
        let stageless: BTreeSet<_> = stacks
            .of(component)
            .filter(|instance| instance.stage.is_none())
            .map(Instance::stack_path)
            .collect();
        let unreadable = stacks.unreadable();
        for problem in stacks
            .problems
            .iter()
            .filter(|problem| !unreadable.contains(problem))
        {
            let Some(place) = &problem.location else {
                continue;
            };
            let hides_a_stage = problem.cause == Cause::NotSeen && stageless.contains(&place.file);
            if hides_a_stage
                || (problem.is_error() && (!stageless.is_empty() || doubtful.contains(place)))
            {
                problems.push(problem.clone().with_severity(Severity::Error));
            }
        }
        problems
    }

    fn may_hide(&self, doubt: &Doubt, component: &ComponentId) -> bool {
        doubt.may_hide(self.files, &[short_name(component.as_str())])
    }

    /// Fails unless it is known which folders of `component` are pinned and which ever were, as
    /// deleting or replacing one needs.
    pub fn require_all_pins(&self, component: &ComponentId) -> Result<()> {
        let mut problems = self.doubts_about(component);
        let has_lost_one = self.ledgers()?.get(component).is_some_and(|ledger| {
            ledger
                .timelines
                .iter()
                .any(|timeline| *timeline.now() == Presence::Absent)
        });
        let is_unpinned =
            self.stacks.of(component).next().is_none() && self.ledgers()?.contains_key(component);
        for doubt in &self.stacks.doubts {
            // An ignored one counts if it names the component, or takes from files that might.
            let may_pin = if doubt.is_ignored {
                doubt.is_from_this_machine()
                    || doubt.names(
                        self.files,
                        &[short_name(component.as_str()), "import:", "include"],
                    )
            } else {
                doubt.reach == DoubtScope::Unlikely && (has_lost_one || is_unpinned)
            };
            if may_pin {
                problems.extend(
                    as_errors(doubt).map(|problem| {
                        problem.detail(format!("it may pin a version of {component}"))
                    }),
                );
            }
        }
        let mut all = self.stacks.instances.iter().chain(&self.stacks.ignored);
        if let Some(unknown) = all.find(|instance| instance.has_unknown_folder()) {
            problems.push(
                Diagnostic::error(format!("cannot tell which folder {} runs from", unknown.id))
                    .or_at(unknown.location())
                    .hint("write the folder or version as literal text"),
            );
        }
        if self.git_history().completeness == Completeness::Partial {
            problems.push(lacks_history("which versions are still needed"));
        }
        Error::unless_empty(problems)
    }
}

fn as_errors(doubt: &Doubt) -> impl Iterator<Item = Diagnostic> {
    doubt
        .problems
        .iter()
        .map(|problem| problem.clone().with_severity(Severity::Error))
}
