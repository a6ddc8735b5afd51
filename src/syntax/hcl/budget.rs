//! The one limit on how much work and memory the evaluation of expressions may take.
//!
//! A few kilobytes of locals can describe gigabytes of text, because each local may use the previous
//! local twice. The evaluator therefore pays for every step and for every byte that it copies. All
//! the expressions of one module, or of one Terragrunt unit, pay from the same [`Budget`].

use std::cell::Cell;

use crate::model::{Diagnostic, RelPath, Result};

const BUDGET_BYTES: usize = 64 << 20;

/// What one step of evaluation costs, and what a value costs besides its text.
pub(super) const STEP_BYTES: usize = 32;

/// How many expressions may wait for each other's values. A longer chain would overflow the stack.
const MAX_DEPTH: usize = 150;

thread_local! {
    /// The state of the evaluation that this thread is running. An expression may lead into another
    /// file's scope, and that work counts against the budget of the expression that started it.
    static LEFT: Cell<usize> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The bytes that the expressions of one module or unit may still spend.
pub struct Budget(Cell<usize>);

impl Default for Budget {
    fn default() -> Self {
        Self(Cell::new(BUDGET_BYTES))
    }
}

impl Budget {
    /// Fails if the budget ran out, since some values were then left unknown. `place` is the module's or
    /// the unit's folder.
    pub fn require_left(&self, place: &RelPath) -> Result<()> {
        if self.0.get() > 0 {
            return Ok(());
        }
        let limit = BUDGET_BYTES >> 20;
        Diagnostic::error(format!(
            "evaluating the expressions here takes more than the limit of {limit} MiB, or goes \
             more than {MAX_DEPTH} expressions deep"
        ))
        .at(place)
        .hint(
            "look for locals that repeat each other's values, and write the sources and versions \
             more directly",
        )
        .fail()
    }
}

/// Runs one step of an evaluation. Returns None without running it if the budget is spent, or if too
/// many steps are already waiting. A scope without a budget gets a new one for each expression.
pub(super) fn step<T>(budget: Option<&Budget>, work: impl FnOnce() -> T) -> Option<T> {
    let depth = DEPTH.get();
    if depth == 0 {
        LEFT.set(budget.map_or(BUDGET_BYTES, |budget| budget.0.get()));
    }
    DEPTH.set(depth + 1);
    let cost = if depth < MAX_DEPTH {
        STEP_BYTES
    } else {
        BUDGET_BYTES
    };
    let outcome = spend(cost).then(work);
    DEPTH.set(depth);
    if let Some(budget) = budget.filter(|_| depth == 0) {
        budget.0.set(LEFT.get());
    }
    outcome
}

/// Takes bytes from the running evaluation's budget, and says whether any are left.
pub(super) fn spend(bytes: usize) -> bool {
    LEFT.set(LEFT.get().saturating_sub(bytes));
    LEFT.get() > 0
}

/// Whether the running step is the expression that the evaluator's caller asked for.
pub(super) fn is_outermost() -> bool {
    DEPTH.get() == 1
}

/// Runs work whose result is kept for other units, so that the result does not depend on what the first
/// unit has already spent.
pub(super) fn apart<T>(work: impl FnOnce() -> T) -> T {
    let (left, depth) = (LEFT.get(), DEPTH.replace(0));
    let outcome = work();
    LEFT.set(left);
    DEPTH.set(depth);
    outcome
}
