//! The receipts that a command has recorded.

use super::{GREEN, PLAIN, Page, RED, Table, plain, styled};
use crate::history::receipt::BRANCH;
use crate::model::text::count;
use crate::receipts::Recorded;

pub fn write(recorded: &Recorded, dry_run: bool, page: &mut Page) {
    let receipts = count(recorded.receipts.len(), "receipt");
    let summary = match (recorded.receipts.len(), recorded.repeated) {
        (0, 0) => "Nothing to record.".to_owned(),
        (0, _) => "Nothing to record: the latest receipts say the same.".to_owned(),
        _ if dry_run => format!("Would record {receipts} on {BRANCH}"),
        _ => format!("Recorded {receipts} on {BRANCH}"),
    };
    page.line(PLAIN, summary);
    let mut table = Table::indented();
    for receipt in &recorded.receipts {
        let result = if receipt.is_success() {
            styled(GREEN, "applied")
        } else {
            styled(RED, "failed")
        };
        table.row([
            plain(&receipt.id.stack),
            plain(&receipt.id.name),
            plain(&receipt.version),
            result,
        ]);
    }
    table.write(page);
    if recorded.pushed {
        page.line(PLAIN, "Pushed to the remote.");
    } else if !recorded.receipts.is_empty() && !dry_run {
        page.line(PLAIN, "Others see this after `vend applied --push`.");
    }
}
