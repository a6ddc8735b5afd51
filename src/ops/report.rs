//! `report`: gathers what the HTML page shows.

use jiff::Timestamp;

use super::history::{self, HistoryEntry};
use crate::history::journey::{self, Journey};
use crate::model::{Result, Stage, Version};
use crate::policy::Order;
use crate::policy::rules::Finding;
use crate::policy::standing::Standing;
use crate::project::Selector;
use crate::project::{Component, Project};
use crate::promotion::advice;

/// What `status`, `history` and `check` say of one moment.
pub struct Overview {
    /// The name of the project's folder.
    pub name: String,
    pub time: Timestamp,
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    /// The chart data for each entry of `components`, in the same order.
    pub journeys: Vec<Journey>,
    /// Every step of the history, newest first.
    pub history: Vec<HistoryEntry>,
    pub findings: Vec<Finding>,
    pub has_receipts: bool,
}

pub fn run(project: &Project<'_>) -> Result<Overview> {
    let snapshot = project.snapshot()?;
    snapshot.stacks.require_some()?;
    let components = snapshot.components_as_seen()?;
    let mut journeys = Vec::new();
    for part in components.iter().flat_map(Component::by_pipeline) {
        let order = Order::new(part.ledger(), &project.pipeline, &[]);
        let is_newer = |a: &Version, b: &Version| order.is_newer(a, b);
        journeys.push(journey::of(part.ledger(), &is_newer, project.now));
    }
    let mut standings = advice::standings(&snapshot, &components);
    let unpinned = snapshot.applied_unpinned()?;
    for (_, history) in &unpinned {
        let lockstep = history.lockstep(None);
        // The row of a folder's applies takes the place of the row that only says "unversioned".
        let is_bare = |row: &Standing| {
            row.component == history.ledger.component
                && row.pipeline == history.ledger.pipeline
                && row.stages.iter().all(|stage| stage.versions.is_empty())
        };
        if let Some(place) = standings.iter().position(is_bare) {
            standings.remove(place);
            journeys.remove(place);
        }
        journeys.push(journey::of(
            &history.ledger,
            &|a, b| lockstep.order.is_newer(a, b),
            project.now,
        ));
        standings.push(Standing {
            next: Vec::new(),
            ..lockstep.standing(&[])
        });
    }
    let former = snapshot.formerly_unpinned()?;
    let ledgers = snapshot
        .ledgers()?
        .values()
        .chain(&former)
        .chain(unpinned.iter().map(|(_, history)| &history.ledger));
    Ok(Overview {
        name: project.env.name(),
        time: project.now,
        stages: project.pipeline.arrange(snapshot.stacks.stages()),
        components: standings,
        journeys,
        history: history::newest_first(project, ledgers, None, &Selector::default()),
        findings: snapshot.with_baseline(snapshot.check()?),
        has_receipts: !snapshot.receipts().is_empty(),
    })
}
