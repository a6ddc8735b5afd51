//! The commands that hints and advice offer.

use std::collections::BTreeSet;
use std::fmt;

use super::text::shell_word;
use super::{ComponentId, PipelineName, RelPath, Stage, Version};

/// A command for the user to run. It prints as one line that is ready for a shell.
///
/// Every command that names a component, a stage or a stack is built here, so that names are always
/// quoted. A test in `cli` parses each variant with the real flags.
#[derive(Clone, strum::EnumCount)]
pub enum Suggestion<'a> {
    Adopt(&'a ComponentId, VersionArg<'a>),
    /// Records an apply of a component in these stacks.
    Applied(&'a ComponentId, BTreeSet<&'a str>),
    AppliedStage(&'a Stage),
    DiffFiles(&'a ComponentId, &'a Version, &'a Version),
    DropPatch(&'a ComponentId, &'a Version),
    InitWithAtmos(&'a RelPath),
    Outdated(&'a ComponentId),
    Patch(&'a ComponentId, VersionArg<'a>),
    PlanAllStages(&'a ComponentId),
    Promote(MoveArgs<'a>),
    /// Promotes, and shows the plan first.
    PromoteWithPlan(MoveArgs<'a>),
    Pull(&'a ComponentId, VersionArg<'a>),
    PullByForce(&'a ComponentId, VersionArg<'a>),
    PullWithoutPatches(&'a ComponentId, &'a Version),
    Ready(&'a str),
    Reject(&'a ComponentId, &'a Version),
    Rollback(MoveArgs<'a>),
    Rollout(&'a ComponentId, VersionArg<'a>, Option<&'a PipelineName>),
    Status(&'a ComponentId),
    StatusOfStacks(&'a ComponentId),
    Unreject(&'a ComponentId, &'a Version),
}

/// What follows a component's name in a command.
#[derive(Clone, Copy)]
pub enum VersionArg<'a> {
    /// Nothing follows, so the command chooses.
    Omitted,
    Given(&'a Version),
    /// `@VERSION`, for the user to fill in.
    Placeholder,
}

impl<'a> From<&'a Version> for VersionArg<'a> {
    fn from(version: &'a Version) -> Self {
        Self::Given(version)
    }
}

impl<'a> From<Option<&'a Version>> for VersionArg<'a> {
    fn from(version: Option<&'a Version>) -> Self {
        version.map_or(Self::Omitted, Self::Given)
    }
}

#[derive(Clone)]
pub struct MoveArgs<'a> {
    pub component: &'a ComponentId,
    pub version: VersionArg<'a>,
    pub stage: &'a Stage,
    pub pipeline: Option<&'a PipelineName>,
    pub stacks: BTreeSet<&'a str>,
    pub instances: BTreeSet<&'a str>,
    pub is_hotfix: bool,
}

impl<'a> MoveArgs<'a> {
    /// A move of a whole stage.
    pub fn new(
        component: &'a ComponentId,
        version: impl Into<VersionArg<'a>>,
        stage: &'a Stage,
        pipeline: Option<&'a PipelineName>,
    ) -> Self {
        Self {
            component,
            version: version.into(),
            stage,
            pipeline,
            stacks: BTreeSet::new(),
            instances: BTreeSet::new(),
            is_hotfix: false,
        }
    }

    pub fn hotfix(self) -> Self {
        Self {
            is_hotfix: true,
            ..self
        }
    }

    fn words(&self, stage_flag: &str) -> String {
        let hotfix = self.is_hotfix.then_some(" --hotfix --reason TEXT");
        target(self.component, self.version)
            + &flags(stage_flag, [self.stage.as_str()])
            + &flags("pipeline", self.pipeline.map(PipelineName::as_str))
            + &flags("stack", self.stacks.iter().copied())
            + &flags("instance", self.instances.iter().copied())
            + hotfix.unwrap_or_default()
    }
}

fn target<'a>(component: &ComponentId, version: impl Into<VersionArg<'a>>) -> String {
    match version.into() {
        VersionArg::Omitted => component.argument(),
        VersionArg::Given(version) => component.argument_at(version),
        VersionArg::Placeholder => format!("{}@VERSION", component.argument()),
    }
}

/// Formats a repeated flag, as ` --name VALUE` for each value.
fn flags<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    values
        .into_iter()
        .map(|value| format!(" --{name} {}", shell_word(value)))
        .collect()
}

impl fmt::Display for Suggestion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (command, subject, options) = match *self {
            Self::Adopt(name, version) => ("adopt", target(name, version), ""),
            Self::Applied(name, ref stacks) => (
                "applied",
                name.argument() + &flags("stack", stacks.iter().copied()),
                " --push",
            ),
            Self::AppliedStage(stage) => ("applied --stage", shell_word(stage.as_str()), " --push"),
            Self::DiffFiles(name, from, to) => {
                let words = [name.as_str(), from.as_str(), to.as_str()].map(shell_word);
                ("diff", words.join(" "), " --files")
            }
            Self::DropPatch(name, version) => ("patch", target(name, version), " --drop"),
            Self::InitWithAtmos(file) => ("init --atmos", shell_word(file.as_str()), ""),
            Self::Outdated(name) => ("outdated", name.argument(), ""),
            Self::Patch(name, version) => ("patch", target(name, version), " --reason TEXT"),
            Self::PlanAllStages(name) => {
                ("plan", name.argument(), " --all-stages --expect-no-changes")
            }
            Self::Promote(ref arguments) => ("promote", arguments.words("to"), ""),
            Self::PromoteWithPlan(ref arguments) => ("promote", arguments.words("to"), " --plan"),
            Self::Pull(name, version) => ("pull", target(name, version), ""),
            Self::PullByForce(name, version) => ("pull", target(name, version), " --force"),
            Self::PullWithoutPatches(name, plain) => ("pull", target(name, plain), " --no-patch"),
            Self::Ready(stack) => ("ready --stack", shell_word(stack), ""),
            Self::Reject(name, version) => ("reject", target(name, version), " --reason TEXT"),
            Self::Rollback(ref arguments) => ("rollback", arguments.words("stage"), ""),
            Self::Rollout(name, version, pipeline) => {
                let pipeline = flags("pipeline", pipeline.map(PipelineName::as_str));
                ("rollout", target(name, version) + &pipeline, " --open")
            }
            Self::Status(name) => ("status", name.argument(), ""),
            Self::StatusOfStacks(name) => ("status", name.argument(), " --stacks"),
            Self::Unreject(name, version) => ("reject", target(name, version), " --undo"),
        };
        write!(f, "vend {command} {subject}{options}")
    }
}
