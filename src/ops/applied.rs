//! `applied`: records that pins were applied, on a pipeline's word or by its statuses.

use std::collections::HashSet;

use crate::forge::Forge;
use crate::git::Remote;
use crate::history::Completeness;
use crate::history::receipt::{Receipt, RunResult, Witness};
use crate::model::{Cause, Diagnostic, InstanceId, RelPath, Result, Severity};
use crate::policy::rules::lacks_history;
use crate::project::{Project, Snapshot};
use crate::receipts::statuses::{self, Landed};
use crate::receipts::{self, CodeOnDisk, Recorded};
use crate::stacks::Instance;
use crate::syntax::glob;

/// Which instances are meant. Each part narrows them.
#[derive(Default, PartialEq)]
pub struct Selection {
    pub component: Option<String>,
    pub stage: Option<String>,
    pub pipeline: Option<String>,
    pub stacks: Vec<String>,
    pub instances: Vec<String>,
}

/// What to record.
pub struct Request {
    pub selection: Selection,
    pub result: RunResult,
    /// Whether the forge's statuses tell the result instead.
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
    if forge.is_none() && request.selection == Selection::default() {
        return only_push(project, request, origin.as_ref());
    }
    let snapshot = project.snapshot()?;
    project.observer.notice_all(
        snapshot
            .stacks
            .unreadable()
            .into_iter()
            .map(|problem| problem.with_severity(Severity::Warning)),
    );
    let selected = select(&snapshot, &request.selection)?;
    let made = match &forge {
        Some(forge) => from_forge(&snapshot, forge, &selected)?,
        None => receipts::for_head(&snapshot, &selected, request.result, Witness::Apply)?,
    };
    receipts::record(project, &made, origin.as_ref())
}

/// To say that everything was applied takes more than leaving the selection out.
fn only_push(
    project: &Project<'_>,
    request: &Request,
    origin: Option<&Remote<'_>>,
) -> Result<Recorded> {
    if request.result == RunResult::Success && origin.is_some() {
        return receipts::record(project, &[], origin);
    }
    Diagnostic::error("nothing says what was applied")
        .hint("name a component, or add `--stack`, `--stage` or `--instance`")
        .caused_by(Cause::Usage)
        .fail()
}

fn select<'s>(snapshot: &'s Snapshot<'_>, selection: &Selection) -> Result<Vec<&'s Instance>> {
    // A pipeline runs the same line in a root that pins nothing.
    let mut stacks = selection.stacks.clone();
    stacks.retain(|stack| !snapshot.stacks.roots.contains(&RelPath::new(stack)));
    snapshot.require_known("stack", &stacks, |id| &id.stack)?;
    snapshot.require_known("instance", &selection.instances, |id| &id.name)?;
    let component = selection
        .component
        .as_deref()
        .map(|name| snapshot.find_component(name))
        .transpose()?;
    let stage = selection
        .stage
        .as_deref()
        .map(|name| snapshot.find_stage(name))
        .transpose()?;
    let pipeline = selection
        .pipeline
        .as_deref()
        .map(|name| snapshot.find_pipeline(name))
        .transpose()?;

    let is_meant = |instance: &&Instance| {
        glob::selects(&selection.stacks, &instance.id.stack)
            && glob::selects(&selection.instances, &instance.id.name)
            && (component.is_none() || instance.component == component)
            && (stage.is_none() || instance.stage == stage)
            && (pipeline.is_none() || instance.pipeline == pipeline)
    };
    let selected: Vec<&Instance> = snapshot.stacks.instances.iter().filter(is_meant).collect();
    if selected.is_empty() && !names_only_empty_roots(snapshot, selection) {
        return Diagnostic::error("no instance fits all of that")
            .hint("`vend status --stacks` lists them")
            .fail();
    }
    Ok(selected)
}

fn names_only_empty_roots(snapshot: &Snapshot<'_>, selection: &Selection) -> bool {
    let stacks = &snapshot.stacks;
    let is_empty_root = |root: RelPath| {
        stacks.roots.contains(&root)
            && stacks
                .instances
                .iter()
                .all(|instance| *instance.home() != root)
    };
    !selection.stacks.is_empty()
        && selection
            .stacks
            .iter()
            .map(|stack| RelPath::new(stack))
            .all(is_empty_root)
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
            moves.extend(Landed::since_last_receipt(component, timeline));
        }
    }
    let mut made = statuses::read(forge, &snapshot.project.settings.rollout, &moves)?.receipts;
    let mut code = CodeOnDisk::new(snapshot);
    for receipt in &mut made {
        if let Some(instance) = snapshot.stacks.get(&receipt.id)
            && instance.version.as_ref() == Some(&receipt.version)
        {
            receipt.digest = code.digest(instance)?;
        }
    }
    Ok(made)
}
