//! `init`: writes `vend.yaml` from what the stacks show, and says what is not yet safe to promote.

pub mod ci;
mod placement;
mod proposal;
mod stages;
mod var_files;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::ci::Ci;
use self::proposal::Proposal;
use crate::model::settings::{SETTINGS_FILE, StageSettings};
use crate::model::text::list;
use crate::model::{ChangeSet, ComponentId, Diagnostic, RelPath, Result, Severity, Stage};
use crate::policy::rules::Coverage;
use crate::project::{Project, Snapshot, UnpinnedFolder};
use crate::stacks::terraform::stage_variables;
use crate::stacks::unpinned::{self, UnpinnedCode};
use crate::stacks::{Inputs, Instance, Risk, Stacks, is_run_by_atmos};
use crate::vendoring::remote_pins;

pub use self::proposal::Offer;

/// A component that is not yet safe to promote.
#[derive(Serialize)]
pub struct UnsafeComponent {
    pub component: ComponentId,
    pub reasons: BTreeSet<&'static str>,
    /// Whether `adopt` would make the component safe to promote.
    pub adoptable: bool,
    /// Whether it is the team's own code and has no versions, so that `ready` can order its applies as it is.
    #[serde(skip)]
    pub is_own_code: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    pub atmos: Option<RelPath>,
    /// The ordered stages that hold a stack.
    pub stages: Vec<Stage>,
    pub unordered: Vec<Stage>,
    /// The stacks that are in no stage.
    pub unplaced: Vec<String>,
    #[serde(rename = "unsafe")]
    pub not_safe: Vec<UnsafeComponent>,
    pub layout: Vec<String>,
    pub coverage: Coverage,
    /// The entries that an existing `vend.yaml` lacks.
    pub offer: Offer,
    /// Whether there are stacks whose names Atmos would choose.
    #[serde(skip)]
    pub has_atmos_stacks: bool,
    #[serde(skip)]
    pub has_stacks: bool,
    /// A stack of the last stage that shares the team's own unpinned code with another stage.
    #[serde(skip)]
    pub shares_own_code: Option<String>,
    /// Whether a remote module is pinned to a tag whose commit the lock lacks.
    #[serde(skip)]
    pub has_unlocked_tags: bool,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, ci: Option<Ci>, force: bool) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    snapshot.stacks.require_some()?;
    let file = RelPath::new(SETTINGS_FILE);
    let mut changes = ChangeSet::default();
    let mut proposal = None;
    let mut offer = Offer::default();
    if (force && ci.is_none()) || !snapshot.files.is_file(&file) {
        let found = proposal.insert(Proposal::of(&snapshot)?);
        changes.write(snapshot.files, &file, &found.text(project))?;
    } else {
        offer = Offer::of(&snapshot)?;
    }
    if let Some(ci) = ci {
        changes.extend(ci::write(project, ci, force)?);
    }

    // What follows tells of the project with the settings that it has from now on.
    let inputs = proposal.as_ref().map_or(snapshot.inputs(), |proposal| {
        proposal.inputs(snapshot.inputs())
    });
    let stacks = Stacks::resolve(inputs, &snapshot.stacks.families)?;
    for problem in &stacks.problems {
        let at_most_a_warning = problem.severity.max(Severity::Warning);
        project
            .observer
            .notice(problem.clone().with_severity(at_most_a_warning));
    }
    project
        .observer
        .notice_all(free_accounts(&stacks, inputs.stages));
    if offer.lines.is_empty() {
        project
            .observer
            .notice_all(placement::warn_of_unplaced(inputs, &stacks));
    }
    project
        .observer
        .notice_all(placement::warn_of_doubtful(&stacks, inputs.stages));
    let mut unordered: BTreeSet<&Stage> =
        stacks.placements().filter_map(|(_, stage)| stage).collect();
    let ordered = inputs
        .stages
        .iter()
        .filter(|stage| stage.ordered && unordered.remove(&stage.name));
    let stages: Vec<Stage> = ordered.map(|stage| stage.name.clone()).collect();
    let outcome = Outcome {
        atmos: project.atmos.file.clone(),
        unordered: unordered.into_iter().cloned().collect(),
        stages,
        unplaced: placement::unplaced(&stacks),
        not_safe: unsafe_components(&snapshot, inputs, &stacks)?,
        offer,
        has_atmos_stacks: stacks.instances.iter().any(is_run_by_atmos),
        shares_own_code: shares_own_code(&snapshot, inputs, &stacks)?,
        has_stacks: !stacks.instances.is_empty() || !stacks.roots.is_empty(),
        has_unlocked_tags: !remote_pins::unlocked(&snapshot, &stacks.instances).is_empty(),
        layout: inputs.declared.layout.to_vec(),
        coverage: Coverage::of(inputs, &stacks, None)?,
        changes,
    };
    project.commit(&outcome.changes)?;
    Ok(outcome)
}

/// A warning about accounts such as `root` and `audit`. They are production, but are in no ordered
/// stage, so they could take any version.
fn free_accounts(stacks: &Stacks, stages: &[StageSettings]) -> Option<Diagnostic> {
    let accounts = proposal::accounts(stacks, stages);
    let account = *accounts.first()?;
    let mut instances = stacks.instances.iter();
    let stack = &instances.find(|instance| instance.is_in(account))?.id.stack;
    Some(
        Diagnostic::warning(format!(
            "these stacks are in no ordered stage, so they could take any version: {}",
            list(accounts)
        ))
        .at(&RelPath::new(SETTINGS_FILE))
        .hint(format!(
            "list the production stacks under prod, as in `{{name: prod, stacks: [{stack}]}}`, \
             and the others as `{{name: {account}, ordered: false}}`"
        )),
    )
}

fn shares_own_code(
    snapshot: &Snapshot<'_>,
    inputs: Inputs<'_>,
    stacks: &Stacks,
) -> Result<Option<String>> {
    let place = |code: &UnpinnedCode| {
        inputs
            .stages
            .iter()
            .position(|stage| stage.ordered && stage.name == code.stage)
    };
    let folders = UnpinnedFolder::all(unpinned::all(inputs, stacks)?);
    let is_shared = |folder: &&UnpinnedFolder| {
        folder
            .users()
            .iter()
            .filter_map(place)
            .collect::<BTreeSet<_>>()
            .len()
            > 1
    };
    let own = folders
        .iter()
        .filter(is_shared)
        .filter(|folder| !snapshot.is_declared(&folder.first().component));
    Ok(own
        .flat_map(UnpinnedFolder::users)
        .max_by_key(|code| place(code))
        .map(|code| code.id.stack.to_string()))
}

fn unsafe_components(
    snapshot: &Snapshot<'_>,
    inputs: Inputs<'_>,
    stacks: &Stacks,
) -> Result<Vec<UnsafeComponent>> {
    let mut risks: BTreeMap<ComponentId, Vec<(&Instance, Risk)>> = BTreeMap::new();
    for (instance, risk) in crate::stacks::risks(inputs, stacks)? {
        let component = instance.component.clone().unwrap_or_default();
        risks.entry(component).or_default().push((instance, risk));
    }
    let mut found = Vec::new();
    for (component, risks) in risks {
        let mut reasons: BTreeSet<_> = risks.iter().map(|(_, risk)| risk.summary()).collect();
        let mut adoptable = !risks
            .iter()
            .any(|(_, risk)| matches!(risk, Risk::LocalState { .. }));
        if risks.iter().any(|(instance, _)| instance.version.is_none())
            && !snapshot.can_be_given_versions(&component)
        {
            reasons.insert("its code is not in the project, or not all of its stacks can be read");
            adoptable = false;
        }
        if !risks
            .iter()
            .any(|(instance, _)| can_have_its_own_version(inputs, instance))
        {
            reasons.insert("the stages share one pin, so none can have a version of its own");
            adoptable = false;
        }
        let is_unversioned = risks.iter().all(|(instance, _)| instance.version.is_none());
        found.push(UnsafeComponent {
            is_own_code: is_unversioned && !snapshot.is_declared(&component),
            component,
            reasons,
            adoptable,
        });
    }
    Ok(found)
}

/// Whether an instance could get a version of its own. That is false for a stack in no stage. It is
/// also false for a root that serves several stages, if its Terraform is too old for a variable in
/// a module's source.
fn can_have_its_own_version(inputs: Inputs<'_>, instance: &Instance) -> bool {
    let root = instance.stack_path();
    let shares_its_root =
        instance.module_address().is_some() && *instance.id.stack != *root.to_string();
    instance.stage.is_some() && (!shares_its_root || stage_variables::are_possible(inputs, root))
}
