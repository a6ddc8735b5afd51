//! `applied`: records receipts, either for the apply that has just run or from the forge's
//! statuses.

use std::collections::HashSet;

use crate::forge::Forge;
use crate::git::Remote;
use crate::history::Completeness;
use crate::history::applies::LandedMove;
use crate::history::receipt::{Receipt, ReceiptSource, RunResult};
use crate::model::{Cause, Diagnostic, InstanceId, Result, Severity};
use crate::policy::rules::lacks_history;
use crate::project::{Project, Selector, Snapshot};
use crate::receipts::statuses;
use crate::receipts::statuses::StatusReader;
use crate::receipts::{self, Recorded};
use crate::stacks::Instance;

pub struct Request {
    pub selector: Selector,
    pub result: RunResult,
    /// Whether to take the results from the forge's statuses.
    pub from_forge: bool,
    pub push: bool,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Recorded> {
    let forge = request
        .from_forge
        .then(|| {
            receipts::forge_of(
                project,
                &project.require_repo("`--from-forge`")?.remote()?.url,
            )
        })
        .transpose()?;
    let origin = request
        .push
        .then(|| receipts::remote_with_token(project, forge.as_ref()))
        .transpose()?;
    if forge.is_none() && request.selector == Selector::default() {
        return only_push(project, request, origin.as_ref());
    }
    let snapshot = match forge {
        Some(_) => project.snapshot()?,
        None => project.snapshot_to_record(&request.selector)?,
    };
    project.observer.notice_all(
        snapshot
            .stacks
            .unreadable()
            .into_iter()
            .map(|problem| problem.with_severity(Severity::Warning)),
    );
    let selected = snapshot.select_for_apply(&request.selector)?;
    if let Some((folder, _)) = selected.folders.first().filter(|_| forge.is_some()) {
        let message = format!(
            "`--from-forge` records no receipt for code without a pin, such as {}",
            folder.first().dir
        );
        project.observer.notice(
            Diagnostic::note(message)
                .hint("if you use `vend ready`, run `vend applied` in the job that applies"),
        );
    }
    let made = match &forge {
        Some(forge) => from_forge(&snapshot, forge, &selected.instances)?,
        None => receipts::for_head(&snapshot, &selected, request.result, ReceiptSource::Apply)?,
    };
    receipts::record(project, &made, origin.as_ref())
}

/// Handles `vend applied` without a selection, which only pushes earlier receipts. It never means
/// that everything was applied.
fn only_push(
    project: &Project<'_>,
    request: &Request,
    origin: Option<&Remote<'_>>,
) -> Result<Recorded> {
    if request.result == RunResult::Success && origin.is_some() {
        return receipts::record(project, &[], origin);
    }
    Diagnostic::error("`vend applied` needs to know what was applied")
        .hint("name a component, or add `--stack`, `--stage` or `--instance`")
        .caused_by(Cause::Usage)
        .fail()
}

fn from_forge(
    snapshot: &Snapshot<'_>,
    forge: &Forge<'_>,
    selected: &[&Instance],
) -> Result<Vec<Receipt>> {
    if snapshot.git_history().completeness != Completeness::Whole {
        return lacks_history("which commit moved each pin").fail();
    }
    let ids: HashSet<&InstanceId> = selected.iter().map(|instance| &instance.id).collect();
    let mut moves = Vec::new();
    for (component, ledger) in snapshot.ledgers()? {
        for timeline in ledger
            .timelines
            .iter()
            .filter(|timeline| ids.contains(&timeline.id) && timeline.now().is_enabled())
        {
            moves.extend(LandedMove::since_last_receipt(component, timeline));
        }
    }
    let project = snapshot.project;
    let mut reader = StatusReader::default();
    reader.read(project, forge, &project.settings.rollout, &moves)?;
    statuses::add_digests(snapshot, &mut reader.receipts)?;
    Ok(reader.receipts)
}
