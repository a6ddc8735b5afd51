//! Rules about what could not be read, and about pins that vend sees and cannot manage.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{Facts, Finding, Level, Rule};
use crate::interface::is_terraform_file;
use crate::model::address::short_name;
use crate::model::generated::is_marked_as_generated;
use crate::model::{Cause, ComponentId, Diagnostic, Files, Location, RelPath, Result, Severity};
use crate::stacks::terraform::{Call, nested};
use crate::stacks::{Code, Inputs, Instance, Stacks};

/// The rules whose findings come only from working out the coverage.
const RULES: [Rule; 4] = [
    Rule::NestedPin,
    Rule::NoStage,
    Rule::MissingModule,
    Rule::GeneratedPin,
];

/// How many pins vend manages. A folder without a version is no pin.
#[derive(Serialize)]
pub struct Coverage {
    pub managed: usize,
    pub total: usize,
    /// False where something that may hold more pins could not be read.
    pub complete: bool,
    /// One for each instance or call whose pin is not managed.
    #[serde(skip)]
    pub immovable: Vec<Finding>,
}

impl Coverage {
    /// The coverage of one component, or of the whole project if `only` is None.
    pub fn of(inputs: Inputs<'_>, stacks: &Stacks, only: Option<&ComponentId>) -> Result<Self> {
        let mut generated = GeneratedFiles {
            files: inputs.files,
            known: HashMap::new(),
        };
        // One literal is one pin, however many stacks read it. It is managed if all of them can move.
        let mut written: HashMap<(Option<Location>, Option<usize>, &str), bool> = HashMap::new();
        let mut immovable = Vec::new();
        for instance in stacks
            .instances
            .iter()
            .filter(|instance| is_pin(instance) && only.is_none_or(|only| instance.is_of(only)))
        {
            let finding = Finding::of_obstacle(instance)
                .or_else(|| not_literal(instance))
                .or_else(|| stageless(instance))
                .or_else(|| generated.finding(instance));
            let site = instance.site();
            let offset = site.and_then(|site| Some(site.span.as_ref()?.start));
            let name = if site.is_some() {
                ""
            } else {
                &instance.id.name
            };
            *written
                .entry((instance.location(), offset, name))
                .or_insert(true) &= finding.is_none();
            immovable.extend(finding);
        }
        let nested = nested::find(inputs, stacks)?;
        let mut others: Vec<Finding> = nested
            .calls
            .iter()
            .map(|(dir, call)| nested_pin(dir, call))
            .collect();
        others.extend(
            stacks
                .missing_code
                .iter()
                .map(|problem| Finding::new(Rule::MissingModule, problem.clone())),
        );
        others.extend(
            stacks
                .generated_calls
                .iter()
                .map(|problem| Finding::new(Rule::GeneratedPin, problem.clone())),
        );
        others.retain(|finding| only.is_none() || finding.component.as_ref() == only);
        others.sort();
        others.dedup();
        let total = written.len() + others.len();
        immovable.extend(others);
        Ok(Self {
            managed: written.values().filter(|is_managed| **is_managed).count(),
            total,
            complete: stacks.open_doubts().next().is_none() && nested.unreadable.is_empty(),
            immovable,
        })
    }
}

/// The findings about pins that vend cannot manage. This reads every module, so it runs only if the
/// settings turn one of these rules on.
pub fn unmanaged(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    if RULES
        .iter()
        .all(|rule| facts.settings.level(*rule) == Level::Off)
    {
        return Ok(Vec::new());
    }
    let mut findings = Coverage::of(facts.inputs, facts.stacks, None)?.immovable;
    findings.retain(|finding| RULES.contains(&finding.rule));
    Ok(findings)
}

fn is_pin(instance: &Instance) -> bool {
    instance.version.is_some() || instance.dir().is_none()
}

fn not_literal(instance: &Instance) -> Option<Finding> {
    let hint = match instance.code {
        Code::Remote { .. } if !instance.is_literal() && instance.version.is_none() => {
            "vendor it into version folders, or call it by a git, OCI or registry address"
        }
        Code::Unknown { .. } => "write the folder or version as literal text",
        _ if !instance.is_literal() => "write the version as literal text",
        _ => return None,
    };
    let problem = Diagnostic::warning(format!(
        "the version of {} is not written as plain text in one place",
        instance.id
    ))
    .hint(hint);
    Some(Finding::new(Rule::ComputedPin, problem).on(instance))
}

fn stageless(instance: &Instance) -> Option<Finding> {
    if instance.stage.is_some() {
        return None;
    }
    let problem = Diagnostic::warning(format!("{} is in no stage", instance.id)).hint(format!(
        "give {} a stage with `stages` or `layout` in vend.yaml, or split it by stage",
        instance.id.stack
    ));
    Some(Finding::new(Rule::NoStage, problem).on(instance))
}

fn nested_pin(dir: &RelPath, call: &Call) -> Finding {
    let problem = Diagnostic::warning(format!(
        "module `{}` is pinned inside the local module {dir}",
        call.name
    ))
    .at(call.site.location())
    .hint(
        "call it from each stage's root, or freeze the local module into version folders with \
         `vend adopt`",
    );
    Finding::new(Rule::NestedPin, problem)
        .on_call(call)
        .of(&ComponentId::new(short_name(&call.address)))
        .in_folder(dir)
}

/// Which files are marked as generated, each read once.
struct GeneratedFiles<'a> {
    files: &'a dyn Files,
    known: HashMap<&'a RelPath, bool>,
}

impl<'a> GeneratedFiles<'a> {
    fn finding(&mut self, instance: &'a Instance) -> Option<Finding> {
        let file = instance.file_to_edit()?;
        let is_generated = *self.known.entry(file).or_insert_with(
            || matches!(self.files.text(file), Ok(Some(text)) if is_marked_as_generated(&text)),
        );
        is_generated.then(|| {
            let problem =
                Diagnostic::warning(format!("the pin of {} is in a generated file", instance.id))
                    .hint(
                        "declare the version that it is generated from under `pins` in vend.yaml",
                    );
            Finding::new(Rule::GeneratedPin, problem).on(instance)
        })
    }
}

pub fn problems(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for problem in facts.stacks.problems.iter().chain(facts.manifest_warnings) {
        if problem.cause == Cause::IgnoredVersion {
            findings.push(Finding::new(
                Rule::UnpinnedModule,
                problem.clone().with_severity(Severity::Error),
            ));
            continue;
        }
        let rule = if problem.is_error() {
            Rule::Unreadable
        } else if problem.cause == Cause::NotSeen {
            Rule::NotSeen
        } else {
            Rule::IgnoredSetting
        };
        findings.push(Finding::new(rule, problem.clone()));
    }
    Ok(findings)
}

/// Finds files that stacks read and that git ignores. Such a file differs from clone to clone, and
/// no change to it can be checked.
pub fn not_committed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let staged = facts
        .stacks
        .instances
        .iter()
        .filter(|instance| instance.stage.is_some());
    let with_pins: BTreeSet<&RelPath> = staged
        .flat_map(|instance| &instance.pins)
        .filter_map(|pin| Some(&pin.site.as_ref()?.file))
        .collect();
    let matters = |file: &&RelPath| {
        !file.is_outside()
            && (with_pins.contains(file) || !is_terraform_file(file))
            && facts.inputs.files.is_file(file)
    };
    let read: BTreeSet<RelPath> = facts
        .stacks
        .reads
        .iter()
        .filter(matters)
        .map(|file| facts.inputs.files.real_path(file))
        .collect();
    let mut findings = Vec::new();
    for file in facts.git.ignored(&Vec::from_iter(read))? {
        let problem = Diagnostic::error(
            "stacks read this file, and git ignores it, so no change to it is seen",
        )
        .at(&file)
        .hint("commit it; until then, earlier commits are read with today's copy");
        findings.push(Finding::new(Rule::NotSeen, problem));
    }
    Ok(findings)
}
