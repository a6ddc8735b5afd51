//! One file for each command: its flags, the call into `ops`, and its text.

mod adopt;
mod applied;
mod cache;
mod check;
mod completions;
mod consumers;
mod diff;
mod history;
mod init;
mod moved;
mod outdated;
mod patch;
mod plan;
mod promote;
mod prune;
mod pull;
mod ready;
mod reject;
mod release;
mod report;
mod rollback;
mod rollout;
mod status;
mod update;
mod verify;

use clap::Subcommand;

use super::Context;
use super::console::Format;
use crate::model::Result;

#[derive(Subcommand)]
pub enum Command {
    Pull(pull::PullArgs),
    Status(status::StatusArgs),
    Promote(promote::PromoteArgs),
    Rollback(rollback::RollbackArgs),
    Reject(reject::RejectArgs),
    Ready(ready::ReadyArgs),
    Applied(applied::AppliedArgs),
    History(history::HistoryArgs),
    Check(check::CheckArgs),
    Report(report::ReportArgs),
    Init(init::InitArgs),
    Adopt(adopt::AdoptArgs),
    Verify(verify::VerifyArgs),
    Outdated(outdated::OutdatedArgs),
    Update(update::UpdateArgs),
    Patch(patch::PatchArgs),
    Prune(prune::PruneArgs),
    Diff(diff::DiffArgs),
    Plan(plan::PlanArgs),
    Moved(moved::MovedArgs),
    Release(release::ReleaseArgs),
    Rollout(rollout::RolloutArgs),
    Consumers(consumers::ConsumersArgs),
    Cache(cache::CacheArgs),
    Completions(completions::CompletionsArgs),
}

impl Command {
    /// The formats that the command offers besides text and JSON.
    fn formats(&self) -> &'static [Format] {
        match self {
            Self::History(_) => &[Format::Csv, Format::Markdown],
            Self::Check(_) => &[Format::Sarif, Format::Github, Format::Markdown],
            Self::Diff(_) => &[Format::Markdown],
            _ => &[],
        }
    }

    pub fn run(self, context: &Context) -> Result<()> {
        context.console.require_format(self.formats())?;
        match self {
            Self::Pull(command) => command.run(context),
            Self::Status(command) => command.run(context),
            Self::Promote(command) => command.run(context),
            Self::Rollback(command) => command.run(context),
            Self::Reject(command) => command.run(context),
            Self::Ready(command) => command.run(context),
            Self::Applied(command) => command.run(context),
            Self::History(command) => command.run(context),
            Self::Check(command) => command.run(context),
            Self::Report(command) => command.run(context),
            Self::Init(command) => command.run(context),
            Self::Adopt(command) => command.run(context),
            Self::Verify(command) => command.run(context),
            Self::Outdated(command) => command.run(context),
            Self::Update(command) => command.run(context),
            Self::Patch(command) => command.run(context),
            Self::Prune(command) => command.run(context),
            Self::Diff(command) => command.run(context),
            Self::Plan(command) => command.run(context),
            Self::Moved(command) => command.run(context),
            Self::Rollout(command) => command.run(context),
            Self::Release(command) => command.run(context),
            Self::Consumers(command) => command.run(context),
            Self::Cache(command) => command.run(context),
            Self::Completions(command) => command.run(context),
        }
    }
}
