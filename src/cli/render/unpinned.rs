//! The table of `status` for code that has no pins.

use super::page::{GREEN, Page, RED, YELLOW};
use super::table::{Table, or_dash, plain, styled};
use crate::model::text::{after, count};
use crate::receipts::unpinned::{CodeStanding, StageApplies};

pub fn write(standings: &[CodeStanding], page: &mut Page) {
    if standings.is_empty() {
        return;
    }
    let short = |commit: &String| format!("{commit:.7}");
    let mut table = Table::with_header(["FOLDER", "STAGE", "APPLIED", "STATE", "MAY APPLY"]);
    for standing in standings {
        let title = format!(
            "{}{}",
            standing.folder,
            after(" in ", standing.pipeline.as_ref())
        );
        for stage in &standing.stages {
            let state = match stage {
                StageApplies { failed: true, .. } => styled(RED, "apply failed"),
                StageApplies { applied: None, .. } => styled(YELLOW, "no receipt"),
                StageApplies {
                    changes: Some(0), ..
                } => styled(GREEN, "up to date"),
                StageApplies {
                    changes: Some(changes),
                    ..
                } => styled(YELLOW, format!("{} to take", count(*changes, "change"))),
                StageApplies { changes: None, .. } => styled(YELLOW, "runs other code"),
            };
            let (applied, allowed) = (
                stage.applied.as_ref().map(short),
                stage.may_apply.as_ref().map(short),
            );
            table.row([
                plain(&title),
                plain(&stage.stage),
                or_dash(applied),
                state,
                or_dash(allowed),
            ]);
        }
    }
    page.heading("Code without pins");
    table.write(page);
}
