//! `report`: gathers what the HTML page shows.

use jiff::Timestamp;

use super::history::{self, HistoryEntry};
use crate::model::{Result, Stage};
use crate::policy::rules::Finding;
use crate::policy::standing::Standing;
use crate::project::Project;
use crate::promotion::advice;

/// What `status`, `history` and `check` say of one moment.
pub struct Overview {
    /// That of the project's folder.
    pub name: String,
    pub time: Timestamp,
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    /// Newest first.
    pub history: Vec<HistoryEntry>,
    pub findings: Vec<Finding>,
    pub has_receipts: bool,
}

pub fn run(project: &Project<'_>) -> Result<Overview> {
    let snapshot = project.snapshot()?;
    Ok(Overview {
        name: project.env.name(),
        time: project.now,
        stages: project.pipeline.arrange(snapshot.stacks.stages()),
        components: advice::standings(&snapshot, &snapshot.components_as_seen()?),
        history: history::newest_first(project, snapshot.ledgers()?.values(), None),
        findings: snapshot.with_baseline(snapshot.check()?),
        has_receipts: !snapshot.receipts().is_empty(),
    })
}
