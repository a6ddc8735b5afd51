//! `vend rollout`.

use clap::Args;
use serde_json::json;

use crate::cli::Context;
use crate::cli::console::Console;
use crate::cli::render::trains::{state, write_progress};
use crate::cli::render::{self, BOLD, PLAIN, Page, Table, or_dash, plain};
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, Result, Spec, Version};
use crate::ops::rollout::{self, Progress, RolloutRequest, RolloutStep};
use crate::policy::trains::waves::Wave;
use crate::workspace::Intent;

/// Roll a version out by pull request, one wave at a time
#[derive(Args)]
#[command(after_help = "Examples:
  vend rollout vpc@1.4.0           Show the waves
  vend rollout vpc@1.4.0 --open    Open the next pull request, if it is due
  vend rollout --resume --open     The same for every rollout under way
  vend rollout --all --open        The next step of each release train")]
pub struct RolloutArgs {
    /// The component, and the version if not the newest published one
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present_any = ["resume", "provider", "all"])]
    component: Option<String>,
    /// Push a branch and open the pull request that is due; never merges or applies
    #[arg(long)]
    open: bool,
    /// Move only the pins that are on this version
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// Only this pipeline
    #[arg(long, value_name = "NAME", conflicts_with_all = ["provider", "resume"])]
    pipeline: Option<String>,
    /// Move a provider in each root's lock file instead
    #[arg(long,  value_name = "SOURCE@VERSION", conflicts_with_all = ["component", "from", "resume"])]
    provider: Option<String>,

    /// Advance every rollout under way
    #[arg(long, conflicts_with_all = ["component", "from"])]
    resume: bool,
    /// Run release trains: every safe release, in one pull request for each stage
    #[arg(long, conflicts_with_all = ["component", "from", "provider", "resume"])]
    all: bool,
}

impl RolloutArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        let provider = self.provider()?;
        if self.resume && !self.open {
            return Diagnostic::error("`--resume` has no preview")
                .hint("add `--open`")
                .caused_by(Cause::Usage)
                .fail();
        }
        context.in_project(Intent::Read, Network::Online, |project| {
            let target = match (&provider, &self.component) {
                (Some((source, version)), _) => {
                    Some(RolloutRequest::provider(project, source, version)?)
                }
                (None, component) => component.as_deref().map(|component| RolloutRequest {
                    spec: Spec::parse(component),
                    from: self.from.clone(),
                    pipeline: self.pipeline.clone(),
                }),
            };
            match target {
                Some(target) if self.open => show_steps(&rollout::open(project, &target)?, console),
                Some(target) => show_previews(&rollout::preview(project, &target)?, console),
                None if self.resume => show_steps(&rollout::resume(project)?, console),
                None => {
                    let run = if self.open {
                        rollout::open_trains
                    } else {
                        rollout::preview_trains
                    };
                    let trains = run(project, self.pipeline.as_deref())?;
                    console.answer(&trains, |page| render::trains::write(&trains, page));
                    count_waiting(trains.steps.iter().map(|step| &step.progress), console);
                }
            }
            Ok(())
        })
    }

    fn provider(&self) -> Result<Option<(String, Version)>> {
        let Some(spec) = self.provider.as_deref().map(Spec::parse) else {
            return Ok(None);
        };
        match spec.checked_version()? {
            Some(version) => Ok(Some((spec.name, version))),
            None => Diagnostic::error("the provider has no version")
                .hint(format!("write `--provider {}@VERSION`", spec.name))
                .caused_by(Cause::Usage)
                .fail(),
        }
    }
}

fn show_previews(steps: &[RolloutStep], console: &Console) {
    // The canaries of all projects come first, and then the rest of each project's waves.
    let mut waves: Vec<(usize, &Wave)> = steps
        .iter()
        .flat_map(|step| step.waves.iter().enumerate())
        .collect();
    waves.sort_by_key(|(index, wave)| *index > 0 || !wave.canary);
    let document = json!({
        "component": steps.first().map(|step| &step.component),
        "version": steps.first().map(|step| &step.version),
        "waves": Vec::from_iter(waves.into_iter().map(|(_, wave)| wave)),
    });
    console.answer(&document, |page| {
        for step in steps {
            if let Some(repository) = &step.repository {
                page.line(BOLD, repository);
            }
            write_waves(step, page);
        }
    });
}

fn show_steps(steps: &[RolloutStep], console: &Console) {
    console.answer(&json!({"steps": steps}), |page| {
        if steps.is_empty() {
            page.line(PLAIN, "No rollout is under way.");
        }
        for step in steps {
            write_step(step, page);
        }
    });
    count_waiting(
        steps.iter().filter_map(|step| step.progress.as_ref()),
        console,
    );
}

/// Makes the command exit with "waiting" if some step waits and no step acted. A job that made
/// progress has succeeded.
fn count_waiting<'p>(mut steps: impl Iterator<Item = &'p Progress> + Clone, console: &Console) {
    let any_waits = steps
        .clone()
        .any(|step| matches!(step, Progress::Waiting { .. }));
    let any_acted = steps.any(|step| {
        matches!(
            step,
            Progress::Opened { .. } | Progress::Updated { .. } | Progress::Closed { .. }
        )
    });
    if any_waits && !any_acted {
        console.count([&Diagnostic::error("the rollout waits").caused_by(Cause::Waiting)]);
    }
}

fn write_step(step: &RolloutStep, page: &mut Page) {
    page.line(
        BOLD,
        format!(
            "{} {} in {}",
            step.component,
            step.version,
            step.repository.as_deref().unwrap_or_default()
        ),
    );
    write_waves(step, page);
    if let Some(progress) = &step.progress {
        write_progress(progress, page);
    }
}

fn write_waves(step: &RolloutStep, page: &mut Page) {
    if let Some(pipeline) = &step.pipeline {
        page.line(BOLD, format!("Pipeline {pipeline}"));
    }
    let mut table = Table::with_header(["WAVE", "VERSION", "STAGE", "STATE", "STACKS"]);
    for (index, wave) in step.waves.iter().enumerate() {
        let canary = if wave.canary { " (canary)" } else { "" };
        table.row([
            plain(index + 1),
            or_dash(wave.version.as_ref()),
            plain(format!("{}{canary}", wave.stage)),
            state(wave.state),
            plain(list(&wave.stacks)),
        ]);
    }
    table.write(page);
}
