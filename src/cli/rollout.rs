//! `vend rollout`.

use clap::{Args, ValueEnum};
use serde_json::json;

use super::Context;
use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW, plain};
use crate::fetch::Network;
use crate::model::text::list;
use crate::model::{Diagnostic, Result, Version};
use crate::ops::Spec;
use crate::ops::rollout::{self, Preview, Progress, State, Stepped, Subject, Wave};
use crate::workspace::Intent;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Mode {
    /// Show the waves, and change nothing
    Preview,
    /// Take the next step
    Apply,
}

/// Roll a version out by pull request, one wave at a time
#[derive(Args)]
#[command(after_help = "Examples:
  vend rollout vpc 1.4.0                  Show the waves
  vend rollout vpc 1.4.0 --mode apply     Open the next pull request, if it is due
  vend rollout --resume --mode apply      The same for every rollout under way")]
pub struct Rollout {
    /// The component
    #[arg(required_unless_present_any = ["resume", "provider"])]
    component: Option<String>,
    /// By default the newest published one
    version: Option<String>,
    /// Move only the pins that are on this version
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// Move a provider in each root's lock file instead
    #[arg(long, num_args = 2, value_names = ["SOURCE", "VERSION"], conflicts_with_all = ["component", "from", "resume"])]
    provider: Vec<String>,
    /// Whether to act
    #[arg(long, value_enum, default_value = "preview")]
    mode: Mode,
    /// Advance every rollout under way
    #[arg(long, conflicts_with_all = ["component", "from"])]
    resume: bool,
}

impl Rollout {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let spec = self
            .component
            .map(|component| Spec::new(&component, self.version.as_deref()))
            .transpose()?;
        let subject = match self.provider.as_slice() {
            [.., source, version] => Some(Subject::Provider {
                source: source.clone(),
                version: Version::checked(version)?,
            }),
            _ => spec.map(|spec| Subject::Component {
                spec,
                from: self.from,
            }),
        };
        context.in_project(Intent::Read, Network::Online, |project| {
            match (self.mode, &subject) {
                (Mode::Preview, Some(subject)) => {
                    previewed(&rollout::preview(project, subject)?, context)
                }
                (Mode::Apply, Some(subject)) => {
                    stepped(&rollout::apply(project, subject)?, context)
                }
                (Mode::Apply, None) => stepped(&rollout::resume(project)?, context),
                (Mode::Preview, None) => {
                    return Diagnostic::error("`--resume` has no preview")
                        .hint("add `--mode apply`")
                        .caused_by(crate::model::Cause::Usage)
                        .fail();
                }
            }
            Ok(())
        })
    }
}

fn previewed(previews: &[(Option<String>, Preview)], context: &Context) {
    let each = previews.iter().flat_map(|(repository, preview)| {
        preview
            .waves
            .iter()
            .enumerate()
            .map(move |(at, wave)| (at, repository, wave))
    });
    let mut waves: Vec<_> = each.collect();
    waves.sort_by_key(|(at, _, wave)| !(*at == 0 && wave.canary));
    let as_json = |(_, repository, wave): &(usize, &Option<String>, &Wave)| {
        let mut wave = json!(wave);
        wave["repository"] = json!(repository);
        wave
    };
    let first = previews.first().map(|(_, preview)| preview);
    let document = json!({
        "component": first.map(|preview| &preview.component),
        "version": first.map(|preview| &preview.version),
        "waves": waves.iter().map(as_json).collect::<Vec<_>>(),
    });
    context.console.answer(&document, |page| {
        for (repository, preview) in previews {
            repository
                .iter()
                .for_each(|repository| _ = page.line(BOLD, repository));
            table(preview, page);
        }
    });
}

fn stepped(steps: &[Stepped], context: &Context) {
    context.console.answer(&json!({"steps": steps}), |page| {
        for Stepped {
            repository,
            preview,
            progress,
        } in steps
        {
            page.line(
                BOLD,
                &format!("{} {} in {repository}", preview.component, preview.version),
            );
            table(preview, page);
            match progress {
                Progress::Opened { pull_request } => {
                    page.line(BOLD, &format!("Opened {pull_request}"))
                }
                Progress::Waiting { why } => page.line(YELLOW, &format!("Waiting for {why}")),
                Progress::Stopped => page.line(RED, "Stopped."),
                Progress::Complete => page.line(PLAIN, "Complete."),
            };
        }
        if steps.is_empty() {
            page.line(PLAIN, "No rollout is under way.");
        }
    });
    let any = |is: fn(&Progress) -> bool| steps.iter().any(|step| is(&step.progress));
    if any(|progress| matches!(progress, Progress::Waiting { .. }))
        && !any(|progress| matches!(progress, Progress::Opened { .. }))
    {
        context.console.count([
            &Diagnostic::error("the rollout waits").caused_by(crate::model::Cause::Waiting)
        ]);
    }
}

fn table(preview: &Preview, page: &mut Page) {
    let row = |(wave, number): (&Wave, usize)| {
        let (style, state) = match wave.state {
            State::Done => (DIM, "done"),
            State::Ready => (BOLD, "ready"),
            State::Waiting => (YELLOW, "waiting"),
            State::Stopped => (RED, "stopped"),
            State::Pending => (PLAIN, "pending"),
        };
        let stage = format!(
            "{}{}",
            wave.stage,
            if wave.canary { " (canary)" } else { "" }
        );
        vec![
            plain(number),
            plain(&wave.version),
            plain(stage),
            (style, state.to_owned()),
            plain(list(&wave.stacks)),
        ]
    };
    page.table(
        0,
        &["WAVE", "VERSION", "STAGE", "STATE", "STACKS"],
        preview.waves.iter().zip(1..).map(row),
    );
}
