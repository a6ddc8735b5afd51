//! What plans would do, one row for each instance.

use super::page::{BOLD, DIM, Page};
use super::table::{Cell, Table, or_dash, plain, styled};
use crate::promotion::plan::Planned;

pub fn write(plans: &[Planned], page: &mut Page) {
    let mut table = Table::with_header([
        "STACK", "INSTANCE", "VERSION", "CREATE", "UPDATE", "REPLACE", "DELETE",
    ]);
    for planned in plans {
        let summary = &planned.summary;
        table.row([
            plain(&planned.id.stack),
            plain(&planned.id.name),
            or_dash(planned.version.as_ref()),
            number(summary.create),
            number(summary.update),
            number(summary.replace.len()),
            number(summary.delete.len()),
        ]);
    }
    table.write(page);
}

fn number(resources: usize) -> Cell {
    styled(if resources == 0 { DIM } else { BOLD }, resources)
}
