//! What plans would do, one row for each instance.

use super::page::{BOLD, DIM, Page};
use super::table::{Cell, Table, or_dash, plain, styled};
use crate::promotion::plan::Planned;

pub fn write(plans: &[Planned], page: &mut Page) {
    let mut header = vec![
        "STACK", "INSTANCE", "VERSION", "CREATE", "UPDATE", "REPLACE", "DELETE",
    ];
    let has_rare_steps = plans
        .iter()
        .any(|planned| planned.summary.import + planned.summary.forget > 0);
    if has_rare_steps {
        header.extend(["IMPORT", "FORGET"]);
    }
    let mut table = Table::with_header(header);
    for planned in plans {
        let summary = &planned.summary;
        let mut row = vec![
            plain(&planned.id.stack),
            plain(&planned.id.name),
            or_dash(planned.version.as_ref()),
        ];
        row.extend(
            [
                summary.create,
                summary.update,
                summary.replace.len(),
                summary.delete.len(),
            ]
            .map(number),
        );
        if has_rare_steps {
            row.extend([summary.import, summary.forget].map(number));
        }
        table.row(row);
    }
    table.write(page);
}

fn number(resources: usize) -> Cell {
    styled(if resources == 0 { DIM } else { BOLD }, resources)
}
