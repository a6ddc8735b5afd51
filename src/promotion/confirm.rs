//! Cross-checks vend's reading of the stacks against the installed Atmos or Terragrunt. The tool is
//! asked to describe each instance in a scratch copy of the project.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::gate::{InScratch, Scratch, side_by_side};
use crate::model::backend::State;
use crate::model::observer::Tally;
use crate::model::{Cause, ChangeSet, Diagnostic, Error, InstanceId, Result};
use crate::project::Project;
use crate::stacks::confirm::{self, ToolDescription};
use crate::stacks::{Instance, Stacks};

const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The descriptions that Atmos or Terragrunt gave, and the instances about which they disagree with
/// vend.
#[derive(Default)]
pub struct ToolAnswers<'s> {
    described: BTreeMap<&'s InstanceId, ToolDescription>,
    /// The instances that a tool describes differently from vend, or fails on.
    pub disagreements: Vec<(&'s Instance, Diagnostic)>,
}

/// A copy of the project for the tools to look at.
pub struct ToolCheck<'a> {
    project: &'a Project<'a>,
    stacks: &'a Stacks,
    scratch: Scratch,
}

impl<'a> ToolCheck<'a> {
    /// Makes a scratch copy of the project with `changes` applied. `stacks` are the stacks after
    /// those changes.
    pub fn new(project: &'a Project<'a>, changes: &ChangeSet, stacks: &'a Stacks) -> Result<Self> {
        let disk = project.workspace.fresh_files()?;
        let scratch = Scratch::for_stacks(&changes.over(&disk), project.env, stacks)?;
        Ok(Self {
            project,
            stacks,
            scratch,
        })
    }

    fn programs(&self) -> InScratch<'_> {
        InScratch {
            scratch: &self.scratch,
            variables: &self.project.env.variables,
            observer: self.project.observer,
            timeout: TIMEOUT,
        }
    }

    /// Asks the tools about every instance. Fails if a tool is not installed.
    pub fn ask(&self) -> Result<ToolAnswers<'a>> {
        let inputs = self.project.inputs(self.project.files());
        let instances = &self.stacks.instances;
        let tally = Tally::new(
            self.project.observer,
            "Asking about instances",
            instances.len(),
        );
        let answers = side_by_side(instances, |instance| {
            tally.one(confirm::describe(inputs, instance, &self.programs()))
        });
        let mut testimony = ToolAnswers::default();
        for (instance, answer) in instances.iter().zip(answers) {
            let problems = match answer {
                Ok(Some(description)) => {
                    let problems = description.disagreements(instance);
                    testimony.described.insert(&instance.id, description);
                    problems
                }
                Ok(None) => Vec::new(),
                Err(error) if error.has_cause(Cause::Unreachable) => return Err(error),
                Err(error) => error.or_at(instance.location()).diagnostics,
            };
            testimony
                .disagreements
                .extend(problems.into_iter().map(|problem| (instance, problem)));
        }
        Ok(testimony)
    }
}

impl ToolAnswers<'_> {
    /// How many instances a tool described.
    pub fn count(&self) -> usize {
        self.described.len()
    }

    fn require_agreement(&self, when: &str) -> Result<()> {
        Error::unless_empty(self.disagreements.iter().map(|(_, problem)| {
            problem.clone().detail(format!(
                "that was {when} the change, so nothing was written"
            ))
        }))
    }
}

/// Confirms a change with the real tools, and returns the number of instances that they described.
/// Fails unless the tools agree with vend before and after the change, report the same state
/// addresses, and accept the stacks as valid.
pub fn change<'a>(
    project: &'a Project<'a>,
    before: &'a Stacks,
    changes: &ChangeSet,
    after: &'a Stacks,
) -> Result<usize> {
    let old = ToolCheck::new(project, &ChangeSet::default(), before)?.ask()?;
    old.require_agreement("before")?;
    let tool = ToolCheck::new(project, changes, after)?;
    let new = tool.ask()?;
    new.require_agreement("after")?;
    Error::unless_empty(
        old.described
            .iter()
            .filter_map(|(id, was)| moved_state(id, was, new.described.get(id)?)),
    )?;
    confirm::validate(project.inputs(project.files()), after, &tool.programs())?;
    Ok(new.count())
}

/// Reports an instance whose state address changed, according to the tool. This also covers
/// addresses that vend itself can resolve only in part.
fn moved_state(id: &InstanceId, was: &ToolDescription, is: &ToolDescription) -> Option<Diagnostic> {
    let place = |description: &ToolDescription| match &description.state {
        Some(State::Elsewhere { address, .. }) => address.clone(),
        _ => format!(
            "the workspace {}",
            description.workspace.as_deref().unwrap_or("default")
        ),
    };
    (place(was) != place(is)).then(|| {
        Diagnostic::error(format!(
            "{} says that the change would move the state of {id}",
            was.tool
        ))
        .details([
            format!("now:   {}", place(was)),
            format!("after: {}", place(is)),
        ])
        .hint("write today's address into the stack as literal text, and run this again")
    })
}
