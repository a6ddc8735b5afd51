//! How two versions' interfaces differ.

use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW};
use crate::interface::Comparison;
use crate::interface::change::Bump;
use crate::model::text::list;

pub fn write(comparison: &Comparison, page: &mut Page) {
    page.put(PLAIN, format!("{} -> {}: ", comparison.from, comparison.to));
    if comparison.changes.is_empty() {
        page.line(BOLD, "patch, with the same interface");
    } else {
        page.line(BOLD, comparison.bump);
    }
    for change in &comparison.changes {
        let colour = match change.bump {
            Bump::Patch => DIM,
            Bump::Minor => YELLOW,
            Bump::Major => RED,
        };
        page.put(colour, format!("  {}  ", change.bump))
            .line(PLAIN, &change.message);
        if !change.effects.is_empty() {
            let colour = if change.bump == Bump::Major {
                YELLOW
            } else {
                DIM
            };
            page.line(colour, format!("         {}", list(&change.effects)));
        }
    }
}
