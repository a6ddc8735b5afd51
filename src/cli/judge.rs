//! `vend diff`, `plan` and `moved`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW, or_dash, plain};
use super::{Context, Writing, diff_text, network};
use crate::fetch::Network;
use crate::interface::change::Bump;
use crate::interface::moved;
use crate::model::period::Period;
use crate::model::text::list;
use crate::model::{Diagnostic, Observer, Result};
use crate::ops::Spec;
use crate::ops::diff::{self, Comparison};
use crate::ops::plan::{self, Planned};
use crate::sys::fs::AtPath;
use crate::workspace::Intent;

/// Compare two versions' interfaces, and say which stacks each change touches
#[derive(Args)]
#[command(
    override_usage = "vend diff [OPTIONS] <COMPONENT> <FROM> <TO>\n       vend diff [OPTIONS] \
                      <FOLDER> <FOLDER>",
    after_help = "Examples:
  vend diff vpc 1.2.0 1.3.0
  vend diff vpc prod staging --files"
)]
pub struct Diff {
    /// A component and two versions or stages; or two folders
    #[arg(num_args = 2..=3, required = true)]
    what: Vec<String>,
    /// Also show the file diff
    #[arg(long)]
    files: bool,
    /// Use only the cache
    #[arg(long)]
    offline: bool,
}

impl Diff {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let (comparison, changes) = match self.what.as_slice() {
            [component, from, to] => {
                context.in_project(Intent::Read, network(self.offline), |project| {
                    diff::versions(project, component, from, to)
                })?
            }
            folders => diff::folders(
                &context.dir.join(&folders[0]),
                &context.dir.join(&folders[1]),
            )?,
        };
        let files = self.files.then(|| diff_text::unified(&changes));
        let document = json!({"from": comparison.from, "to": comparison.to, "bump": comparison.bump, "changes": comparison.changes, "diff": files});
        context.console.answer(&document, |page| {
            interface(&comparison, page);
            files
                .iter()
                .for_each(|files| diff_text::paint(files, page.blank()));
        });
        Ok(())
    }
}

pub fn interface(comparison: &Comparison, page: &mut Page) {
    let verdict = if comparison.changes.is_empty() {
        "patch, with the same interface"
    } else {
        comparison.bump.name()
    };
    page.put(
        PLAIN,
        &format!("{} -> {}: ", comparison.from, comparison.to),
    )
    .line(BOLD, verdict);
    for change in &comparison.changes {
        page.put(
            [DIM, YELLOW, RED][change.bump as usize],
            &format!("  {}  ", change.bump.name()),
        )
        .line(PLAIN, &change.message);
        if !change.effects.is_empty() {
            page.line(
                if change.bump == Bump::Major {
                    YELLOW
                } else {
                    DIM
                },
                &format!("         {}", list(&change.effects)),
            );
        }
    }
}

/// Run real plans for a version against the real state, without changing anything
#[derive(Args)]
#[command(after_help = "Examples:
  vend plan vpc@1.4.0 --all-stages
  vend plan vpc --stage prod --expect-no-changes     Prove that the pins are applied")]
pub struct Plan {
    /// The component, and the version if not the next one owed
    #[arg(value_name = "COMPONENT[@VERSION]")]
    spec: String,
    /// The same as @VERSION
    #[arg(long)]
    version: Option<String>,
    /// The stage to plan
    #[arg(long, visible_alias = "env", required_unless_present = "all_stages")]
    stage: Option<String>,
    /// Plan every stage; by default the newest version
    #[arg(long, conflicts_with = "stage")]
    all_stages: bool,
    /// Only this stack; may be repeated
    #[arg(short, long)]
    stack: Vec<String>,
    /// Plan today's pins, and fail on any change
    #[arg(long)]
    expect_no_changes: bool,
    /// Let replacements and deletes pass
    #[arg(long, requires = "reason")]
    allow_destroy: bool,
    /// Why they may
    #[arg(long, value_name = "TEXT", value_parser = super::moves::reason)]
    reason: Option<String>,
    /// Take only this share of the instances
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = shard)]
    shard: (usize, usize),
    /// For each Terraform command
    #[arg(long, default_value = "30m", value_parser = |text: &str| Period::try_from(text.to_owned()))]
    timeout: Period,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("write it as 1/4, counting from 1")
}

impl Plan {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::new(&self.spec, self.version.as_deref())?;
        let request = plan::Request {
            spec,
            stage: self.stage,
            stacks: self.stack,
            expect_no_changes: self.expect_no_changes,
            allow_destroy: self.allow_destroy,
            shard: self.shard,
            timeout: self.timeout.0.unsigned_abs(),
        };
        let planned = context.in_project(Intent::Read, Network::Online, |project| {
            plan::run(project, &request)
        })?;
        context.console.answer(&json!({"plans": planned}), |page| {
            if planned.is_empty() {
                _ = page.line(PLAIN, "There is no Terraform instance to plan.")
            } else {
                plans(&planned, page)
            }
        });
        Ok(())
    }
}

pub fn plans(planned: &[Planned], page: &mut Page) {
    let row = |Planned {
                   id,
                   version,
                   summary,
                   ..
               }: &Planned| {
        let counts = [
            summary.create,
            summary.update,
            summary.replace.len(),
            summary.delete.len(),
        ]
        .map(|count| (if count == 0 { DIM } else { BOLD }, count.to_string()));
        [plain(&id.stack), plain(&id.name), or_dash(version.as_ref())]
            .into_iter()
            .chain(counts)
            .collect()
    };
    page.table(
        0,
        &[
            "STACK", "INSTANCE", "VERSION", "CREATE", "UPDATE", "REPLACE", "DELETE",
        ],
        planned.iter().map(row),
    );
}

/// Print the `moved` blocks for a refactor, from its plan
#[derive(Args)]
#[command(
    after_help = "Example:\n  terraform plan -out=plan && terraform show -json plan > plan.json\n  vend moved plan.json --output moved.tf"
)]
pub struct Moved {
    /// The output of `terraform show -json`
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Write them to this file instead
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

impl Moved {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let path = context.dir.join(&self.plan);
        let not_a_plan = |_| {
            Diagnostic::error(format!("{} is not a plan in JSON", self.plan.display()))
                .hint("make it with `terraform show -json PLANFILE`")
        };
        let pairing = moved::pair(
            &serde_json::from_slice(&std::fs::read(&path).at("read", &path)?)
                .map_err(not_a_plan)?,
        );
        let blocks = pairing
            .moved
            .iter()
            .map(|pair| moved::block(&pair.from, &pair.to))
            .collect::<Vec<_>>()
            .join("\n");
        for open in &pairing.ambiguous {
            let problem = Diagnostic::error(format!("it is ambiguous where {} goes", open.from))
                .detail(format!("it could be: {}", list(&open.candidates)));
            context
                .console
                .notice(problem.hint("write its `moved` block by hand, if it moves at all"));
        }
        pairing.deleted.iter().for_each(|address| {
            context.console.notice(Diagnostic::warning(format!(
                "{address} is deleted, and nothing of its type is created"
            )))
        });
        let file = self
            .output
            .map(|file| context.dir.join(file))
            .filter(|_| !self.writing.dry_run && !blocks.is_empty());
        if let Some(file) = &file {
            if file.exists() && !self.writing.force {
                return Diagnostic::error(format!("{} exists", file.display()))
                    .hint("choose another `--output`; `--force` overwrites it")
                    .fail();
            }
            crate::workspace::write_output(file, blocks.as_bytes(), &context.console)?;
        }
        context.console.answer(&pairing, |page| {
            blocks
                .lines()
                .filter(|_| file.is_none())
                .for_each(|line| _ = page.line(PLAIN, line))
        });
        Ok(())
    }
}
