//! The pins that cannot move, and how many can.

use super::{DIM, PLAIN, Page, Table, YELLOW, or_dash, plain, styled};
use crate::model::text::count;
use crate::policy::rules::{Coverage, Finding};

/// How many places are shown for one rule.
const MAX_PLACES: usize = 10;

pub fn write_immovable(findings: &[Finding], page: &mut Page) {
    let mut places: Vec<&Finding> = findings.iter().collect();
    places.sort_by_key(|finding| (finding.rule, &finding.diagnostic.location));
    places.dedup_by_key(|finding| (finding.rule, &finding.diagnostic.location));
    let mut table = Table::indented();
    for of_rule in places.chunk_by(|a, b| a.rule == b.rule) {
        let rule = of_rule[0].rule.name();
        for Finding { diagnostic, .. } in of_rule.iter().take(MAX_PLACES) {
            table.row([
                or_dash(diagnostic.location.as_ref()),
                styled(YELLOW, rule),
                plain(diagnostic.hints.join("; ")),
            ]);
        }
        if of_rule.len() > MAX_PLACES {
            table.row([
                plain(format!("and {} more", of_rule.len() - MAX_PLACES)),
                styled(YELLOW, rule),
                styled(DIM, "`--format json` lists them all"),
            ]);
        }
    }
    if !table.is_empty() {
        page.heading("Pins that cannot move");
        table.write(page);
    }
}

pub fn write_count(coverage: &Coverage, page: &mut Page) {
    let doubt = if coverage.complete {
        ""
    } else {
        ", in the files that could be read"
    };
    page.newline();
    match coverage.total {
        0 => page.line(PLAIN, format!("No stack pins a version{doubt}.")),
        total => page.line(
            PLAIN,
            format!(
                "vend manages {} of {}{doubt}.",
                coverage.managed,
                count(total, "pin")
            ),
        ),
    }
}
