//! `vend adopt`.

use clap::Args;

use crate::cli::Context;
use crate::cli::flags::{Writing, network};
use crate::cli::render::{GREEN, PLAIN, Page};
use crate::model::text::{count, list};
use crate::model::{RelPath, Result, Spec};
use crate::ops::adopt::{self, Converted, NewVariable, Outcome, Request};

/// Make a component safe to promote, without moving any state
#[derive(Args)]
#[command(after_help = "Examples:
  vend adopt vpc --dry-run
  vend adopt app@0.1.0      For code written here: freeze today's folder as this version
  vend adopt --all")]
pub struct AdoptArgs {
    /// The components; add @VERSION to name the first version of code that has none
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present = "all")]
    specs: Vec<String>,
    /// Every component that a stack uses
    #[arg(long, conflicts_with = "specs")]
    all: bool,
    /// Have the installed Atmos or Terragrunt confirm each state address, before and after
    #[arg(long)]
    confirm: bool,
    /// Use only the cache
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    writing: Writing,
}

impl AdoptArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let specs = Spec::parse_all(&self.specs);
        let Writing { dry_run, force } = self.writing;
        let outcome =
            context.in_project(self.writing.intent(), network(self.offline), |project| {
                adopt::run(
                    project,
                    &Request {
                        specs: &specs,
                        force,
                        confirm: self.confirm,
                    },
                )
            })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, dry_run, |page| {
                write(&outcome, dry_run, page);
            });
        Ok(())
    }
}

fn write(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    if outcome.changes.is_empty() {
        page.line(PLAIN, "Nothing to do: no folder here needs adopting.");
        return;
    }
    for converted in &outcome.adopted {
        write_converted(converted, dry_run, page);
    }
    for NewVariable {
        component,
        root,
        variable,
    } in &outcome.variables
    {
        page.line(
            PLAIN,
            format!(
                "In {root}, each stage's var file has its version of {component} as `{variable}`."
            ),
        );
    }
    if outcome.instances == 0 {
        return;
    }
    let instances = count(outcome.instances, "instance");
    page.line(
        PLAIN,
        format!(
            "By vend's reading of the stacks, the state addresses of {instances} are the same as \
             before, and no longer depend on the folder."
        ),
    );
    match outcome.confirmed {
        Some(0) => page.line(
            PLAIN,
            "Nothing was confirmed, because no instance is run by Atmos or Terragrunt.",
        ),
        Some(confirmed) => page.line(
            PLAIN,
            format!(
                "The installed tool described {} with no disagreement, before and after.",
                count(confirmed, "instance")
            ),
        ),
        None if outcome.has_atmos => page.line(
            PLAIN,
            "To have Atmos itself confirm them, run `vend check --confirm`.",
        ),
        None => {}
    };
    page.line(
        PLAIN,
        "Review and commit this, and see that a plan shows no changes. Then `vend pull \
         COMPONENT@VERSION` adds a version to promote.",
    );
}

fn write_converted(converted: &Converted, dry_run: bool, page: &mut Page) {
    page.put(
        GREEN.bold(),
        if dry_run { "Would adopt" } else { "Adopted" },
    );
    page.line(
        PLAIN,
        format!(" {} as {}", converted.component, converted.version),
    );
    page.line(
        PLAIN,
        format!("  {}: {}", converted.folder, converted.layout),
    );
    if !converted.copies.is_empty() {
        let copies = list(converted.copies.iter().map(RelPath::name));
        page.line(
            PLAIN,
            format!("  It has its own copies of the modules that it calls: {copies}"),
        );
    }
    if let Some(patch) = &converted.patch {
        page.line(
            PLAIN,
            format!("  Its local edits are now {patch}, which vend also applies to newer versions"),
        );
    }
    if let Some(why) = &converted.kept {
        page.line(PLAIN, format!("  {} stays: {why}", converted.from));
    }
}
