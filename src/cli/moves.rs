//! `vend promote` and `vend rollback`.

use clap::Args;

use super::page::{BOLD, DIM, GREEN, PLAIN, Page, YELLOW, or_dash, plain};
use super::{Context, Writing, network};
use crate::model::Result;
use crate::model::text::{count, list};
use crate::ops::moves::{self, Direction, Outcome, Request, Terms};
use crate::ops::{Spec, promote_all};

/// Move a stage's pins one version up
#[derive(Args)]
#[command(after_help = "Examples:
  vend promote vpc --to dev                       Take the newest vendored version
  vend promote vpc --to staging                   Take the oldest version owed
  vend promote vpc --to prod --stack prod-ue1     One stack first
  vend promote --all --to staging                 One step for every component
  vend promote vpc@1.4.1 --to prod --hotfix --reason \"Open security group\"")]
pub struct Promote {
    /// The component, and the version if not the next one owed
    #[arg(value_name = "COMPONENT[@VERSION]", required_unless_present = "all")]
    spec: Option<String>,
    /// Take one owed step for every component, as one change
    #[arg(long, requires = "to", conflicts_with_all = ["spec", "from", "version", "hotfix"])]
    all: bool,
    /// The stage that takes the version
    #[arg(long, value_name = "STAGE", required_unless_present = "from")]
    to: Option<String>,
    /// The stage before it; alone, it implies --to
    #[arg(long, value_name = "STAGE")]
    from: Option<String>,
    /// Plan first, and refuse if anything would be replaced or deleted
    #[arg(long)]
    plan: bool,
    /// Let replacements and deletes pass; the history keeps them with the reason
    #[arg(long, requires = "reason")]
    allow_destroy: bool,
    #[command(flatten)]
    common: Common,
}

/// Return a stage to its previous version
#[derive(Args)]
#[command(after_help = "Examples:
  vend rollback vpc --stage prod --reason \"NAT gateways flap\"
  vend rollback vpc --stage prod --version 1.2.0")]
pub struct Rollback {
    /// The component, and the version if not the previous one
    #[arg(value_name = "COMPONENT[@VERSION]")]
    spec: String,
    /// The stage that goes back
    #[arg(long, visible_alias = "env")]
    stage: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// The same as @VERSION
    #[arg(long)]
    version: Option<String>,
    /// Only this stack; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only this instance; may be repeated, or a glob
    #[arg(long)]
    instance: Vec<String>,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", value_parser = reason, allow_hyphen_values = true)]
    reason: Option<String>,
    /// Pass the lockstep rules; recorded as an exception for good
    #[arg(long, requires = "reason")]
    hotfix: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    writing: Writing,
}

/// A reason may start with a dash, but a flag in its place means that it was forgotten.
pub fn reason(text: &str) -> Result<String, String> {
    let is_flag = text.starts_with("--")
        && !text.contains(' ')
        && ["--dry-run", "--hotfix", "--force", "--undo"].contains(&text);
    if text.trim().is_empty() || is_flag {
        Err("say why in a few words".into())
    } else {
        Ok(text.to_owned())
    }
}

impl Common {
    fn terms(&self) -> Terms {
        Terms {
            stacks: self.stack.clone(),
            instances: self.instance.clone(),
            reason: self.reason.clone(),
            hotfix: self.hotfix,
            force: self.writing.force,
            ..Terms::default()
        }
    }

    fn run(
        &self,
        context: &Context,
        direction: Direction,
        spec: &str,
        to: Option<String>,
        from: Option<String>,
        terms: Terms,
    ) -> Result<()> {
        let request = Request {
            direction,
            spec: Spec::new(spec, self.version.as_deref())?,
            to,
            from,
            terms,
        };
        let outcome =
            context.in_project(self.writing.intent(), network(self.offline), |project| {
                moves::run(project, &request)
            })?;
        context
            .console
            .answer_written(&outcome, &outcome.changes, self.writing.dry_run, |page| {
                summary(&outcome, self.writing.dry_run, page)
            });
        Ok(())
    }
}

impl Promote {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let terms = Terms {
            plan: self.plan,
            allow_destroy: self.allow_destroy,
            ..self.common.terms()
        };
        if let Some(spec) = &self.spec {
            return self
                .common
                .run(context, Direction::Promote, spec, self.to, self.from, terms);
        }
        let (writing, stage) = (self.common.writing, self.to.unwrap_or_default());
        let all =
            context.in_project(writing.intent(), network(self.common.offline), |project| {
                promote_all::run(project, &stage, &terms)
            })?;
        if all.promotions.is_empty() && all.stayed.iter().any(|stayed| stayed.soaking) {
            context.console.count(
                all.stayed
                    .iter()
                    .filter(|stayed| stayed.soaking)
                    .flat_map(|stayed| &stayed.why),
            );
        }
        context
            .console
            .answer_written(&all, &all.changes, writing.dry_run, |page| {
                all.promotions
                    .iter()
                    .for_each(|outcome| moved(outcome, writing.dry_run, page));
                for why in all.stayed.iter().flat_map(|stayed| &stayed.why) {
                    page.put(YELLOW.bold(), "Not promoted: ")
                        .line(PLAIN, &why.message)
                        .context(why);
                }
                match all.promotions.is_empty() {
                    true if all.stayed.is_empty() => {
                        _ = page.line(
                            PLAIN,
                            &format!("Nothing to do: {} is up to date.", all.stage),
                        )
                    }
                    false if !writing.dry_run => {
                        _ = page.line(
                            PLAIN,
                            "Commit and apply this; `vend status` shows what comes next.",
                        )
                    }
                    _ => {}
                }
            });
        Ok(())
    }
}

impl Rollback {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        self.common.run(
            context,
            Direction::Rollback,
            &self.spec,
            Some(self.stage),
            None,
            self.common.terms(),
        )
    }
}

fn summary(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    let Outcome {
        component,
        stage,
        moves,
        ..
    } = outcome;
    if moves.is_empty() {
        page.line(
            PLAIN,
            &format!("Nothing to do: {stage} is up to date on {component}."),
        );
        return;
    }
    moved(outcome, dry_run, page);
    match (&outcome.next, outcome.kind) {
        (_, Direction::Rollback) => page.line(
            BOLD,
            "The infrastructure changes only when this is committed and applied.",
        ),
        (Some(next), _) if !dry_run => page
            .put(PLAIN, "Commit and apply this, then: ")
            .line(BOLD, next),
        _ if !dry_run => page.line(PLAIN, "Commit and apply this."),
        _ => page,
    };
}

fn moved(outcome: &Outcome, dry_run: bool, page: &mut Page) {
    let Outcome {
        component,
        stage,
        moves,
        ..
    } = outcome;
    let verb = match (outcome.kind, dry_run) {
        (Direction::Promote, false) => "Promoted",
        (Direction::Promote, true) => "Would promote",
        (Direction::Rollback, false) => "Rolled back",
        (Direction::Rollback, true) => "Would roll back",
    };
    let exception = outcome
        .exception
        .map(|exception| format!(", as an exception ({})", exception.name()))
        .unwrap_or_default();
    page.put(GREEN.bold(), verb).line(
        PLAIN,
        &format!(
            " {component} to {} in {stage}{exception}",
            list(moves.iter().map(|moved| &moved.to))
        ),
    );
    let rows = moves.iter().map(|moved| {
        let change = format!(
            "{} -> {}",
            moved
                .from
                .as_ref()
                .map_or("unversioned", |from| from.as_str()),
            moved.to
        );
        vec![
            plain(&moved.id.stack),
            plain(&moved.id.name),
            plain(change),
            (DIM, or_dash(moved.pin.as_ref()).1),
        ]
    });
    page.table(2, &[], rows);
    outcome
        .interface
        .iter()
        .filter(|interface| outcome.kind == Direction::Promote || !interface.changes.is_empty())
        .for_each(|interface| super::judge::interface(interface, page));
    if !outcome.plans.is_empty() {
        super::judge::plans(&outcome.plans, page);
    }
    if !outcome.remaining.is_empty() {
        page.line(
            PLAIN,
            &format!(
                "{} owed: {}",
                count(outcome.remaining.len(), "more version"),
                list(&outcome.remaining)
            ),
        );
    }
}
