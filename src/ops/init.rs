//! `init`: writes `vend.yaml` from what the stacks show, and says what is not yet safe to promote.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::Serialize;

use super::Project;
use super::adopt::{self, Risk};
use super::ci::{self, Ci};
use super::survey::Survey;
use crate::model::settings::SETTINGS_FILE;
use crate::model::stage::{DEFAULT_STAGES, Pipeline};
use crate::model::{ChangeSet, Diagnostic, Instance, RelPath, Result, Stage};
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

#[derive(Serialize)]
pub struct Unsafe {
    pub component: String,
    pub reasons: BTreeSet<&'static str>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub atmos: Option<RelPath>,
    pub stages: Vec<Stage>,
    pub unordered: Vec<Stage>,
    #[serde(rename = "unsafe")]
    pub not_safe: Vec<Unsafe>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, ci: Option<Ci>, force: bool) -> Result<Outcome> {
    let survey = project.survey()?;
    survey.stacks.problems.iter().for_each(|problem| {
        project.observer.notice(
            problem.clone().with_severity(
                problem
                    .severity
                    .max(crate::model::diagnostic::Severity::Warning),
            ),
        )
    });
    let file = RelPath::new(SETTINGS_FILE);
    let (mut changes, mut stages) = (ChangeSet::default(), project.settings.pipeline().0);
    if (force && ci.is_none()) || !survey.files.is_file(&file) {
        let members = stages_of(&survey);
        stages = members.iter().map(|(stage, _)| stage.clone()).collect();
        changes.write(survey.files, &file, &settings(project, &members))?;
    } else {
        project.observer.notice(
            Diagnostic::note(format!("{SETTINGS_FILE} exists, and stays as it is"))
                .hint("`vend init --force` writes it anew"),
        );
    }
    changes.extend(
        ci.map(|ci| ci::write(project, ci, force))
            .transpose()?
            .unwrap_or_default(),
    );
    project.workspace.commit(&changes)?;

    let mut reasons: BTreeMap<&str, BTreeSet<&'static str>> = BTreeMap::new();
    for (id, risks) in adopt::risks(project, &survey)? {
        let component = survey
            .stacks
            .get(id)
            .and_then(|instance| instance.component.as_deref())
            .unwrap_or_default();
        reasons
            .entry(component)
            .or_default()
            .extend(risks.iter().map(Risk::summary));
    }
    Ok(Outcome {
        atmos: project.atmos.file.clone(),
        unordered: Pipeline(Vec::new())
            .arrange(survey.stages().filter(|stage| !stages.contains(stage))),
        stages,
        not_safe: reasons
            .into_iter()
            .map(|(component, reasons)| Unsafe {
                component: component.to_owned(),
                reasons,
            })
            .collect(),
        changes,
    })
}

/// The ordered stages, each with the stacks that must be listed since they do not say where they
/// belong.
fn stages_of<'s>(survey: &'s Survey<'_>) -> Vec<(Stage, BTreeSet<&'s str>)> {
    let usual = Pipeline(USUAL_ORDER.map(Stage::new).into());
    let declared = |instance: &Instance| usual.recognise(instance.stage.as_ref()?.as_str());
    let says_stages = survey
        .stacks
        .instances
        .iter()
        .any(|instance| declared(instance).is_some());
    let mut members: BTreeMap<&Stage, BTreeSet<&str>> = BTreeMap::new();
    for instance in &survey.stacks.instances {
        // Where no stack names a stage, `vars.stage` means something else, such as a region.
        let words = instance
            .pins
            .iter()
            .flat_map(|pin| pin.home.as_str().split(['/', '.']))
            .chain(
                instance
                    .id
                    .stack
                    .split(['-', '/', '_'])
                    .filter(|_| !instance.id.stack.contains("non-prod")),
            );
        match (
            declared(instance),
            words.into_iter().find_map(|word| usual.recognise(word)),
        ) {
            (Some(stage), _) => _ = members.entry(stage).or_default(),
            (None, Some(stage)) if !says_stages || instance.stage.is_none() => {
                _ = members.entry(stage).or_default().insert(&instance.id.stack)
            }
            (None, _) => {}
        }
    }
    if members.is_empty() {
        return DEFAULT_STAGES
            .iter()
            .map(|spellings| (Stage::new(spellings[0]), BTreeSet::new()))
            .collect();
    }
    usual
        .0
        .iter()
        .filter_map(|stage| Some((stage.clone(), members.get(stage)?.clone())))
        .collect()
}

fn settings(project: &Project<'_>, stages: &[(Stage, BTreeSet<&str>)]) -> String {
    let mut text = "# Settings for vend. Every key is optional.\n".to_owned();
    if let Some(file) = project.atmos.file.as_ref().filter(|file| {
        !file.parent().is_root()
            && project
                .env
                .git_top
                .as_ref()
                .is_some_and(|top| file.is_within(top) || !file.is_outside())
    }) {
        let _ = write!(
            text,
            "\n# Where Atmos's configuration is.\natmos: {}\n",
            spell(file.as_str())
        );
    }
    text += "\n# The stages that a version goes through, first to last. Any other stage can be \
             pinned freely.\nstages:\n";
    for (stage, stacks) in stages {
        let _ = match stacks.is_empty() {
            true => writeln!(text, "  - {}", spell(stage.as_str())),
            false => writeln!(
                text,
                "  - name: {}\n    stacks: [{}]",
                spell(stage.as_str()),
                stacks
                    .iter()
                    .map(|stack| spell(stack))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        };
    }
    text + "\n# Each stage takes every version in order. `previous-stage` lets it skip.\nlockstep: \
            every-version\n"
}
