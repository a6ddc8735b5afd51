//! Compares the stages that the proposed settings give with the names of the stacks. This finds the
//! stacks that must be listed by hand, those that are in no stage, and those that `init` is unsure
//! of.

use std::collections::{BTreeMap, BTreeSet};

use super::stages::{self, StageEvidence};
use crate::interface::is_terraform_file;
use crate::model::settings::{SETTINGS_FILE, StageSettings};
use crate::model::text::{count, list};
use crate::model::{Diagnostic, RelPath, Stage};
use crate::stacks::{Inputs, Stacks};

/// A stack, with the text by which `stacks` in the settings would name it.
struct Placed<'a> {
    name: &'a str,
    listed_as: &'a str,
    stage: Option<&'a Stage>,
}

fn all(stacks: &Stacks) -> Vec<Placed<'_>> {
    let mut by_name = BTreeMap::new();
    for instance in &stacks.instances {
        let name = &*instance.id.stack;
        by_name.insert(
            name,
            Placed {
                name,
                listed_as: name,
                stage: instance.stage.as_ref(),
            },
        );
    }
    for stack in &stacks.root_stacks {
        let name = &*stack.name;
        by_name.insert(
            name,
            Placed {
                name,
                listed_as: &stack.listed_as,
                stage: stack.stage.as_ref(),
            },
        );
    }
    by_name.into_values().collect()
}

/// The globs that put each root in the stage of its most specific name, where no pattern does.
///
/// `dev2` beside `prod` is in dev. So is `dev` inside `data-production`.
pub fn corrections(stacks: &Stacks, evidence: &StageEvidence) -> BTreeMap<Stage, BTreeSet<String>> {
    let meant: Vec<_> = stacks
        .root_stacks
        .iter()
        .filter_map(|stack| Some((stack, evidence.most_specific(&stack.dir)?)))
        .collect();
    let mut globs: BTreeMap<Stage, BTreeSet<String>> = BTreeMap::new();
    for (stack, (folder, stage)) in meant
        .iter()
        .filter(|(stack, (_, stage))| stack.stage.as_ref() != Some(stage))
    {
        let is_all_one_stage = meant
            .iter()
            .all(|(other, (_, theirs))| !other.dir.is_within(folder) || theirs == stage);
        let glob = if stack.dir != **folder && is_all_one_stage {
            format!("{folder}/**")
        } else {
            stack.dir.to_string()
        };
        globs.entry((*stage).clone()).or_default().insert(glob);
    }
    globs
}

/// The stacks that are in no stage.
pub fn unplaced(stacks: &Stacks) -> Vec<String> {
    let stageless = all(stacks)
        .into_iter()
        .filter(|stack| stack.stage.is_none());
    stageless.map(|stack| stack.name.to_owned()).collect()
}

/// Names the stacks that are in no stage, with the lines that would place them.
pub fn warn_of_unplaced(inputs: Inputs<'_>, stacks: &Stacks) -> Option<Diagnostic> {
    let in_use: BTreeSet<&Stage> = stacks.placements().filter_map(|(_, stage)| stage).collect();
    let mut by_guess: BTreeMap<Option<Stage>, Vec<String>> = BTreeMap::new();
    for stack in all(stacks)
        .into_iter()
        .filter(|stack| stack.stage.is_none())
    {
        let guess = stages::named_in(&RelPath::new(stack.listed_as))
            .into_iter()
            .rfind(|stage| in_use.contains(stage));
        by_guess
            .entry(guess)
            .or_default()
            .push(serde_json::Value::from(stack.listed_as).to_string());
    }
    let names = unplaced(stacks);
    let line = |(stage, stacks): (&Option<Stage>, &Vec<String>)| {
        format!(
            "- {{name: {}, stacks: [{}]}}",
            stage.as_ref().map_or("STAGE", Stage::as_str),
            stacks.join(", ")
        )
    };
    (!names.is_empty()).then(|| {
        let message = format!(
            "vend found no stage for {}: {}",
            count(names.len(), "stack"),
            list(&names)
        );
        let how =
            format!("to bring a stack into lockstep, list it under `stages` in {SETTINGS_FILE}:");
        Diagnostic::warning(message)
            .detail(how)
            .details(by_guess.iter().rev().map(line))
            .hints(root_for_all_stages(inputs, stacks))
            .hint("a stack in no stage, such as one for the state bucket, can stay as it is")
    })
}

/// The entry for the roots in no stage that seem to take their stage from a workspace or from the environment.
fn root_for_all_stages(inputs: Inputs<'_>, stacks: &Stacks) -> Option<String> {
    const WORKSPACE: &str = "terraform.workspace";
    const SIGNS: [&str; 5] = [
        WORKSPACE,
        "get_env(",
        "variable \"env\"",
        "variable \"environment\"",
        "variable \"stage\"",
    ];
    let mut roots = Vec::new();
    let mut has_workspaces = true;
    for stack in stacks
        .root_stacks
        .iter()
        .filter(|stack| stack.stage.is_none() && *stack.name == *stack.dir.to_string())
    {
        let own = inputs
            .files
            .walk(&stack.dir, &|_| false)
            .unwrap_or_default();
        let code = own
            .iter()
            .filter(|file| is_terraform_file(file) || file.name().ends_with(".hcl"));
        let text: String = code
            .filter_map(|file| inputs.files.text(file).ok()?)
            .collect();
        // A Terragrunt unit usually reads the environment in a file that it includes.
        if SIGNS.iter().any(|sign| text.contains(sign)) || text.contains("find_in_parent_folders") {
            has_workspaces &= text.contains(WORKSPACE);
            roots.push(serde_json::Value::from(&*stack.name).to_string());
        }
    }
    let stages: Vec<&str> = inputs
        .stages
        .iter()
        .filter(|stage| stage.ordered)
        .map(|stage| stage.name.as_str())
        .collect();
    let workspace = if has_workspaces {
        ", workspace: \"{stage}\""
    } else {
        ""
    };
    (!roots.is_empty()).then(|| {
        let entry = format!(
            "{{stacks: [{}], stages: [{}]{workspace}}}",
            roots.join(", "),
            stages.join(", ")
        );
        format!(
            "if a workspace or an environment variable picks a root's stage, list its stages \
             instead: `roots: [{entry}]`"
        )
    })
}

/// Names the stacks whose stage is a guess, such as those whose path has the names of two stages.
pub fn warn_of_doubtful(stacks: &Stacks, settings: &[StageSettings]) -> Option<Diagnostic> {
    let is_known = |stage: &Stage| settings.iter().any(|known| known.name == *stage);
    let evidence = stages::find(&stacks.roots);
    let mut doubtful = Vec::new();
    for stack in &stacks.root_stacks {
        let named = stages::named_in(&RelPath::new(&stack.listed_as));
        let Some(stage) = stack.stage.as_ref().filter(|stage| named.contains(stage)) else {
            continue;
        };
        let deciding = evidence.most_specific(&stack.dir);
        if named.iter().any(|other| other != stage && is_known(other)) {
            doubtful.push(format!(
                "{} is in {stage}, but its path names more than one stage",
                stack.name
            ));
        } else if deciding.is_some_and(|(name, _)| evidence.guesses.contains(name)) {
            doubtful.push(format!(
                "{} is in {stage}, but no other stage has a stack that is named like it",
                stack.name
            ));
        }
    }
    (!doubtful.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "vend is unsure of the stage of {}",
            count(doubtful.len(), "stack")
        ))
        .details(doubtful)
        .hint(format!(
            "if one of these is wrong, correct `stacks` under the stages in {SETTINGS_FILE}"
        ))
    })
}
