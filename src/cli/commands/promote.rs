//! `vend promote`.

use std::collections::BTreeMap;

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::MoveFlags;
use crate::cli::render::{PLAIN, Page, YELLOW, moves};
use crate::model::text::list;
use crate::model::{Cause, Result, Spec, Stage};
use crate::ops::promote::{self, AllPromoted, Request};
use crate::project::Selector;
use crate::promotion::{MadeMove, MoveOptions};

/// Move a stage's pins one version up
#[derive(Args)]
#[command(after_help = "Examples:
  vend promote vpc --to dev                       Take the newest vendored version
  vend promote vpc --to staging                   Take the oldest version owed
  vend promote vpc --to prod --stack prod-ue1     One stack first
  vend promote --all --to staging                 One step for every component
  vend promote vpc@1.4.1 --to prod --hotfix --reason \"Open security group\"")]
pub struct PromoteArgs {
    /// The component, and the version if not the next one owed
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present = "all")]
    spec: Option<String>,
    /// Take one owed step for every component, as one change
    #[arg(long, requires = "to", conflicts_with_all = ["spec", "from", "hotfix"])]
    all: bool,
    /// The stage that takes the version
    #[arg(
        long,
        visible_alias = "stage",
        value_name = "STAGE",
        required_unless_present = "from"
    )]
    to: Option<String>,
    /// The previous stage; without --to, promote to the stage after this one
    #[arg(long, value_name = "STAGE")]
    from: Option<String>,
    /// Plan first, and refuse if anything would be replaced or deleted
    #[arg(long)]
    plan: bool,
    /// Let replacements and deletes pass; the history keeps them with the reason
    #[arg(long, requires = "reason")]
    allow_destroy: bool,
    /// Let a plan pass that finds no state, as for a first deployment
    #[arg(long)]
    allow_empty_state: bool,

    #[command(flatten)]
    flags: MoveFlags,
}

impl PromoteArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let flags = &self.flags;
        let options = MoveOptions {
            plan: self.plan,
            allow_destroy: self.allow_destroy,
            allow_empty_state: self.allow_empty_state,
            ..flags.options()
        };
        let Some(spec) = &self.spec else {
            return promote_all(context, &self.to.unwrap_or_default(), flags, &options);
        };
        let request = Request {
            spec: Spec::parse(spec),
            to: self.to,
            from: self.from,
            selector: flags.selector(context),
            options,
        };
        let MadeMove { moved, changes } =
            context.in_project(flags.writing.intent(), flags.network(), |project| {
                promote::run(project, &request)
            })?;
        let dry_run = flags.writing.dry_run;
        context
            .console
            .answer_written(&moved, &changes, dry_run, |page| {
                moves::write_with_advice(&moved, dry_run, page);
            });
        Ok(())
    }
}

fn promote_all(
    context: &Context,
    stage: &str,
    flags: &MoveFlags,
    options: &MoveOptions,
) -> Result<()> {
    let all = context.in_project(flags.writing.intent(), flags.network(), |project| {
        promote::all(project, stage, &flags.selector(context), options)
    })?;
    // Exit with "waiting" only if nothing moved. A job that made progress has succeeded.
    if all.promotions.is_empty() {
        for stayed in all.stayed.iter().filter(|stayed| {
            stayed.waiting || stayed.why.iter().any(|why| why.cause == Cause::ApplyFailed)
        }) {
            context.console.count(&stayed.why);
        }
    }
    let dry_run = flags.writing.dry_run;
    context
        .console
        .answer_written(&all, &all.changes, dry_run, |page| {
            write_all(&all, &flags.selector(context), dry_run, page);
        });
    Ok(())
}

fn write_all(all: &AllPromoted, selector: &Selector, dry_run: bool, page: &mut Page) {
    for moved in &all.promotions {
        moves::write(moved, dry_run, page);
    }
    for why in all.stayed.iter().flat_map(|stayed| &stayed.why) {
        page.put(YELLOW.bold(), "Not promoted: ")
            .line(PLAIN, &why.message);
        page.explain(why);
    }
    if all.promotions.is_empty() && all.stayed.is_empty() {
        write_standstill(all, selector, page);
    }
    if !all.promotions.is_empty() && !dry_run {
        page.line(
            PLAIN,
            "Commit and apply this; `vend status` shows what comes next.",
        );
    }
}

fn write_standstill(all: &AllPromoted, selector: &Selector, page: &mut Page) {
    let is_narrowed = *selector != Selector::default();
    let subject = if is_narrowed {
        format!("what you selected in {}", all.stage)
    } else {
        all.stage.to_string()
    };
    let mut by_stage: BTreeMap<&Stage, Vec<String>> = BTreeMap::new();
    for awaited in &all.awaited {
        let version = format!("{} {}", awaited.component, awaited.version);
        by_stage.entry(&awaited.stage).or_default().push(version);
    }
    let waits: Vec<String> = by_stage
        .iter()
        .map(|(stage, versions)| format!("for {stage} to pass {}", list(versions)))
        .collect();
    let state = if waits.is_empty() {
        "up to date".to_owned()
    } else {
        format!("waiting {}", waits.join(", and "))
    };
    page.line(PLAIN, format!("Nothing to do: {subject} is {state}."));
}
