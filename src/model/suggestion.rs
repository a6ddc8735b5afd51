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
    Promote(MoveArgs<'a>),
    /// Promotes, and shows the plan first.
    PromoteWithPlan(MoveArgs<'a>),
    Pull(&'a ComponentId, VersionArg<'a>),
    PullByForce(&'a ComponentId, VersionArg<'a>),
    PullWithoutPatches(&'a ComponentId, &'a Version),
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
        [
            target(self.component, self.version),
            flags(stage_flag, [self.stage.as_str()]),
            flags("pipeline", self.pipeline.map(PipelineName::as_str)),
            flags("stack", self.stacks.iter().copied()),
            flags("instance", self.instances.iter().copied()),
            if self.is_hotfix {
                " --hotfix --reason TEXT".to_owned()
            } else {
                String::new()
            },
        ]
        .concat()
    }
}

fn target<'a>(component: &ComponentId, version: impl Into<VersionArg<'a>>) -> String {
    match version.into() {
        VersionArg::Omitted => component.argument(),
        VersionArg::Given(version) => component.argument_at(version),
        VersionArg::Placeholder => format!("{}@VERSION", component.argument()),
    }
}

/// ` --name VALUE` for each value.
fn flags<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    values
        .into_iter()
        .map(|value| format!(" --{name} {}", shell_word(value)))
        .collect()
}

impl fmt::Display for Suggestion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("vend ")?;
        match *self {
            Self::Adopt(component, version) => write!(f, "adopt {}", target(component, version)),
            Self::Applied(component, ref stacks) => write!(
                f,
                "applied {}{} --push",
                component.argument(),
                flags("stack", stacks.iter().copied())
            ),
            Self::AppliedStage(stage) => {
                write!(f, "applied{} --push", flags("stage", [stage.as_str()]))
            }
            Self::DiffFiles(component, from, to) => write!(
                f,
                "diff {} {} {} --files",
                component.argument(),
                shell_word(from.as_str()),
                shell_word(to.as_str())
            ),
            Self::DropPatch(component, version) => {
                write!(f, "patch {} --drop", target(component, version))
            }
            Self::InitWithAtmos(file) => write!(f, "init{}", flags("atmos", [file.as_str()])),
            Self::Outdated(component) => write!(f, "outdated {}", component.argument()),
            Self::Patch(component, version) => {
                write!(f, "patch {} --reason TEXT", target(component, version))
            }
            Self::Promote(ref arguments) => write!(f, "promote {}", arguments.words("to")),
            Self::PromoteWithPlan(ref arguments) => {
                write!(f, "promote {} --plan", arguments.words("to"))
            }
            Self::Pull(component, version) => write!(f, "pull {}", target(component, version)),
            Self::PullByForce(component, version) => {
                write!(f, "pull {} --force", target(component, version))
            }
            Self::PullWithoutPatches(component, version) => {
                write!(f, "pull {} --no-patch", target(component, version))
            }
            Self::Reject(component, version) => {
                write!(f, "reject {} --reason TEXT", target(component, version))
            }
            Self::Rollback(ref arguments) => write!(f, "rollback {}", arguments.words("stage")),
            Self::Rollout(component, version, pipeline) => write!(
                f,
                "rollout {}{} --open",
                target(component, version),
                flags("pipeline", pipeline.map(PipelineName::as_str))
            ),
            Self::Status(component) => write!(f, "status {}", component.argument()),
            Self::StatusOfStacks(component) => {
                write!(f, "status {} --stacks", component.argument())
            }
            Self::Unreject(component, version) => {
                write!(f, "reject {} --undo", target(component, version))
            }
        }
    }
}
