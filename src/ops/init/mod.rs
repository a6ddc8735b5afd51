//! `init`: writes `vend.yaml` from what the stacks show, and says what is not yet safe to promote.

pub mod ci;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::ci::Ci;
use crate::model::settings::{SETTINGS_FILE, StageSettings};
use crate::model::stage::StageNames;
use crate::model::{ChangeSet, ComponentId, Diagnostic, RelPath, Result, Severity, Stage};
use crate::project::{Project, Snapshot};
use crate::stacks::{Instance, Stacks, state};
use crate::syntax::yaml::edit::spell;

/// Stage names whose place in an order is plain from the name.
const USUAL_ORDER: [&str; 12] = [
    "dev",
    "test",
    "testing",
    "qa",
    "int",
    "integration",
    "uat",
    "staging",
    "nonprod",
    "nonproduction",
    "preprod",
    "prod",
];

/// A component that is not yet safe to promote.
#[derive(Serialize)]
pub struct UnsafeComponent {
    pub component: ComponentId,
    pub reasons: BTreeSet<&'static str>,
}

/// What `init` found and wrote.
#[derive(Serialize)]
pub struct Outcome {
    pub atmos: Option<RelPath>,
    pub stages: Vec<Stage>,
    pub unordered: Vec<Stage>,
    #[serde(rename = "unsafe")]
    pub not_safe: Vec<UnsafeComponent>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

/// An ordered stage, with the stacks that must be listed since they do not say where they belong.
struct FoundStage<'s> {
    name: Stage,
    stacks: BTreeSet<&'s str>,
}

pub fn run(project: &Project<'_>, ci: Option<Ci>, force: bool) -> Result<Outcome> {
    let snapshot = project.snapshot()?;
    for problem in &snapshot.stacks.problems {
        let at_most_a_warning = problem.severity.max(Severity::Warning);
        project
            .observer
            .notice(problem.clone().with_severity(at_most_a_warning));
    }
    let file = RelPath::new(SETTINGS_FILE);
    let mut changes = ChangeSet::default();
    let mut stages = project.pipeline.stages().to_vec();
    if (force && ci.is_none()) || !snapshot.files.is_file(&file) {
        let found = find_stages(&snapshot.stacks);
        stages = found.iter().map(|stage| stage.name.clone()).collect();
        changes.write(snapshot.files, &file, &settings_text(project, &found))?;
    } else {
        project.observer.notice(
            Diagnostic::note(format!("{SETTINGS_FILE} exists, and stays as it is"))
                .hint("`vend init --force` writes it anew"),
        );
    }
    if let Some(ci) = ci {
        changes.extend(ci::write(project, ci, force)?);
    }
    project.commit(&changes)?;

    let unordered: BTreeSet<&Stage> = snapshot
        .stacks
        .stages()
        .filter(|stage| !stages.contains(stage))
        .collect();
    Ok(Outcome {
        atmos: project.atmos.file.clone(),
        unordered: unordered.into_iter().cloned().collect(),
        stages,
        not_safe: unsafe_components(&snapshot)?,
        changes,
    })
}

fn unsafe_components(snapshot: &Snapshot<'_>) -> Result<Vec<UnsafeComponent>> {
    let mut reasons: BTreeMap<ComponentId, BTreeSet<&'static str>> = BTreeMap::new();
    for (instance, risk) in state::risks(snapshot.inputs(), &snapshot.stacks)? {
        let component = instance.component.clone().unwrap_or_default();
        reasons.entry(component).or_default().insert(risk.summary());
    }
    Ok(reasons
        .into_iter()
        .map(|(component, reasons)| UnsafeComponent { component, reasons })
        .collect())
}

fn find_stages(stacks: &Stacks) -> Vec<FoundStage<'_>> {
    let usual = StageNames(USUAL_ORDER.map(Stage::new).into());
    let declared = |instance: &Instance| usual.recognise(instance.stage.as_ref()?.as_str());
    // Where no stack names a stage, `vars.stage` means something else, such as a region.
    let any_declares = stacks
        .instances
        .iter()
        .any(|instance| declared(instance).is_some());
    let mut listed: BTreeMap<&Stage, BTreeSet<&str>> = BTreeMap::new();
    for instance in &stacks.instances {
        if let Some(stage) = declared(instance) {
            listed.entry(stage).or_default();
        } else if (!any_declares || instance.stage.is_none())
            && let Some(stage) = mentioned(&usual, instance)
        {
            listed.entry(stage).or_default().insert(&instance.id.stack);
        }
    }
    if listed.is_empty() {
        return StageSettings::defaults()
            .into_iter()
            .map(|stage| FoundStage {
                name: stage.name,
                stacks: BTreeSet::new(),
            })
            .collect();
    }
    usual
        .0
        .iter()
        .filter_map(|name| {
            Some(FoundStage {
                name: name.clone(),
                stacks: listed.remove(name)?,
            })
        })
        .collect()
}

/// The first stage that a word of the instance's file, or else of its stack's name, spells.
fn mentioned<'u>(usual: &'u StageNames, instance: &Instance) -> Option<&'u Stage> {
    let mut words: Vec<&str> = instance
        .pins
        .iter()
        .flat_map(|pin| pin.home.as_str().split(['/', '.']))
        .collect();
    if !instance.id.stack.contains("non-prod") {
        words.extend(instance.id.stack.split(['-', '/', '_']));
    }
    words.into_iter().find_map(|word| usual.recognise(word))
}

fn settings_text(project: &Project<'_>, stages: &[FoundStage<'_>]) -> String {
    let mut lines = vec!["# Settings for vend. Every key is optional.".to_owned()];
    if let (Some(file), Some(top)) = (&project.atmos.file, &project.env.git_top)
        && !file.parent().is_root()
        && (file.is_within(top) || !file.is_outside())
    {
        lines.push(format!(
            "\n# Where Atmos's configuration is.\natmos: {}",
            spell(file.as_str())
        ));
    }
    lines.push(
        "\n# The stages that a version goes through, first to last. Any other stage can be pinned \
         freely.\nstages:"
            .to_owned(),
    );
    for FoundStage { name, stacks } in stages {
        let name = spell(name.as_str());
        let stacks: Vec<String> = stacks.iter().map(|stack| spell(stack)).collect();
        lines.push(if stacks.is_empty() {
            format!("  - {name}")
        } else {
            format!("  - name: {name}\n    stacks: [{}]", stacks.join(", "))
        });
    }
    lines.push(
        "\n# Each stage takes every version in order. `previous-stage` lets it skip.\nlockstep: \
         every-version\n"
            .to_owned(),
    );
    lines.join("\n")
}
