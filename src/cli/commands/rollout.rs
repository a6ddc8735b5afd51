//! `vend rollout`.

use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::context::Context;
use crate::cli::render::trains::{state, write_progress};
use crate::cli::render::{self, BOLD, PLAIN, Page, Table, plain};
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Cause, Diagnostic, PipelineName, Result, Spec};
use crate::ops::rollout::{
    self, Advanced, Preview, Progress, ProjectPreview, Request, Wave, train,
};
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
        let request = self.request()?;

        context.in_project(Intent::Read, Network::Online, |project| {
            if self.all {
                let run = if self.open {
                    train::apply
                } else {
                    train::preview
                };
                let outcome = run(project, self.pipeline.as_deref())?;
                console.answer(&outcome, |page| render::trains::write(&outcome, page));
                count_waiting(outcome.steps.iter().map(|step| &step.progress), console);
                return Ok(());
            }
            match (self.open, &request) {
                (false, Some(request)) => {
                    show_previews(&rollout::preview(project, request)?, console);
                }
                (true, Some(request)) => {
                    show_steps(&rollout::apply(project, request)?, console);
                }
                (true, None) => show_steps(&rollout::resume(project)?, console),
                (false, None) => {
                    return Diagnostic::error("`--resume` has no preview")
                        .hint("add `--open`")
                        .caused_by(Cause::Usage)
                        .fail();
                }
            }
            Ok(())
        })
    }

    /// None with `--resume`.
    fn request(&self) -> Result<Option<Request>> {
        if let Some(spec) = self.provider.as_deref().map(Spec::parse) {
            let Some(version) = spec.checked_version()? else {
                return Diagnostic::error("the provider has no version")
                    .hint(format!("write `--provider {}@VERSION`", spec.name))
                    .caused_by(Cause::Usage)
                    .fail();
            };
            return Ok(Some(Request::Provider {
                source: spec.name,
                version,
            }));
        }
        let Some(component) = &self.component else {
            return Ok(None);
        };
        Ok(Some(Request::Component {
            spec: Spec::parse(component),
            from: self.from.clone(),
            pipeline: self.pipeline.clone(),
        }))
    }
}

/// A wave as the JSON of a preview has it.
#[derive(Serialize)]
struct ProjectWave<'a> {
    #[serde(flatten)]
    wave: &'a Wave,
    repository: Option<&'a str>,
    pipeline: Option<&'a PipelineName>,
}

/// The canaries of all projects, and then the rest of each project's waves.
fn in_order(projects: &[ProjectPreview]) -> Vec<ProjectWave<'_>> {
    let mut waves = Vec::new();
    let mut later = Vec::new();
    for project in projects {
        for (index, wave) in project.preview.waves.iter().enumerate() {
            let list = if index == 0 && wave.canary {
                &mut waves
            } else {
                &mut later
            };
            list.push(ProjectWave {
                wave,
                repository: project.repository.as_deref(),
                pipeline: project.preview.pipeline.as_ref(),
            });
        }
    }
    waves.append(&mut later);
    waves
}

fn show_previews(projects: &[ProjectPreview], console: &Console) {
    let first = projects.first().map(|project| &project.preview);
    let document = json!({
        "component": first.map(|preview| &preview.component),
        "version": first.map(|preview| &preview.version),
        "waves": in_order(projects),
    });
    console.answer(&document, |page| {
        for project in projects {
            if let Some(repository) = &project.repository {
                page.line(BOLD, repository);
            }
            write_waves(&project.preview, page);
        }
    });
}

fn show_steps(steps: &[Advanced], console: &Console) {
    console.answer(&json!({"steps": steps}), |page| {
        if steps.is_empty() {
            page.line(PLAIN, "No rollout is under way.");
        }
        for step in steps {
            write_step(step, page);
        }
    });
    count_waiting(steps.iter().map(|step| &step.progress), console);
}

/// A job is told to come back only when waiting is all that it did.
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

fn write_step(step: &Advanced, page: &mut Page) {
    let Preview {
        component, version, ..
    } = &step.preview;
    page.line(
        BOLD,
        format!("{component} {version} in {}", step.repository),
    );
    write_waves(&step.preview, page);
    write_progress(&step.progress, page);
}

fn write_waves(preview: &Preview, page: &mut Page) {
    if let Some(pipeline) = &preview.pipeline {
        page.line(BOLD, format!("Pipeline {pipeline}"));
    }
    let mut table = Table::with_header(["WAVE", "VERSION", "STAGE", "STATE", "STACKS"]);
    for (index, wave) in preview.waves.iter().enumerate() {
        let canary = if wave.canary { " (canary)" } else { "" };
        table.row([
            plain(index + 1),
            plain(&wave.version),
            plain(format!("{}{canary}", wave.stage)),
            state(wave.state),
            plain(list(&wave.stacks)),
        ]);
    }
    table.write(page);
}
