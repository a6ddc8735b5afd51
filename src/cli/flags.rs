//! Flags that several commands have.

use super::Context;
use clap::Args;

use crate::fetch::Network;
use crate::project::Selector;
use crate::promotion::MoveOptions;
use crate::workspace::Intent;

#[derive(Args, Clone, Copy)]
pub struct Writing {
    /// Print the diff, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Overwrite files that were written or edited by hand
    #[arg(long)]
    pub force: bool,
}

impl Writing {
    pub fn intent(self) -> Intent {
        if self.dry_run {
            Intent::DryRun
        } else {
            Intent::Write
        }
    }
}

/// The flags of `promote` and `rollback`.
#[derive(Args)]
pub struct MoveFlags {
    /// Only this stack, by its name or folder; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Only this instance; may be repeated, or a glob
    #[arg(long)]
    instance: Vec<String>,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", value_parser = reason, allow_hyphen_values = true)]
    reason: Option<String>,
    /// Skip the lockstep rules; the history keeps the move as an exception
    #[arg(long, requires = "reason")]
    hotfix: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    pub writing: Writing,
}

impl MoveFlags {
    pub fn selector(&self, context: &Context) -> Selector {
        Selector {
            stacks: context.stack_names(&self.stack),
            instances: self.instance.clone(),
            pipeline: self.pipeline.clone(),
            ..Selector::default()
        }
    }

    pub fn options(&self) -> MoveOptions {
        MoveOptions {
            reason: self.reason.clone(),
            hotfix: self.hotfix,
            force: self.writing.force,
            ..MoveOptions::default()
        }
    }

    pub fn network(&self) -> Network {
        network(self.offline)
    }
}

pub fn network(offline: bool) -> Network {
    if offline {
        Network::Offline
    } else {
        Network::Online
    }
}

/// Parses the value of `--reason`. A reason may start with a dash, but a value that looks like a
/// flag means that the user forgot the reason.
pub fn reason(text: &str) -> Result<String, &'static str> {
    let is_long_flag = text
        .strip_prefix("--")
        .is_some_and(|name| name.starts_with(char::is_alphabetic));
    let is_short_flag = text.strip_prefix('-').is_some_and(|letters| {
        letters.starts_with('C')
            || (!letters.is_empty() && letters.chars().all(|letter| "hqv".contains(letter)))
    });
    if text.trim().is_empty() || ((is_long_flag || is_short_flag) && !text.contains(' ')) {
        return Err("say why in a few words");
    }
    Ok(text.to_owned())
}

/// The flags with which `ready` and `applied` select what a job applies.
#[derive(Args)]
pub struct ApplyFlags {
    /// Only this component
    component: Option<String>,
    /// Only this stack, by its name or folder; may be repeated, or a glob
    #[arg(short, long)]
    stack: Vec<String>,
    /// Only this stage
    #[arg(long)]
    stage: Option<String>,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Only this instance; may be repeated, or a glob
    #[arg(long)]
    instance: Vec<String>,
}

impl ApplyFlags {
    pub fn selector(self, context: &Context) -> Selector {
        Selector {
            component: self.component,
            stage: self.stage,
            pipeline: self.pipeline,
            stacks: context.stack_names(&self.stack),
            instances: self.instance,
        }
    }
}
