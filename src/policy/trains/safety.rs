//! Whether a release may board a train, which nobody has chosen it for.

use crate::interface::Comparison;
use crate::interface::change::{Bump, Difference, DifferenceKind};
use crate::model::text::list;

/// The changes that may break a stack. One to an input breaks none if it touches none, which can be
/// told only where every stack's inputs are known. A validation touches all, since it holds for the
/// default too.
pub fn dangers(comparison: &Comparison, are_inputs_known: bool) -> Vec<String> {
    let is_harmless = |change: &Difference| {
        use DifferenceKind::{DefaultChanged, InputRemoved, InputRequired, TypeTightened};
        let is_of_input = matches!(
            change.kind,
            InputRemoved | InputRequired | DefaultChanged | TypeTightened
        );
        change.bump < Bump::Major || (is_of_input && are_inputs_known && change.effects.is_empty())
    };
    let dangers = comparison
        .changes
        .iter()
        .filter(|change| !is_harmless(change));
    dangers
        .map(|change| match change.effects.as_slice() {
            [] => change.message.clone(),
            effects => format!("{} ({})", change.message, list(effects)),
        })
        .collect()
}

/// A nested module, at any depth, that changed and could not be read.
pub fn unread_module(changes: &[Difference]) -> Option<&Difference> {
    changes.iter().find_map(|change| {
        if change.is_unread {
            Some(change)
        } else {
            unread_module(&change.nested)
        }
    })
}
