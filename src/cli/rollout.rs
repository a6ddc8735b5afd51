//! `vend rollout`.

use clap::Args;

use super::Context;
use super::page::{BOLD, DIM, PLAIN, RED, YELLOW, plain};
use crate::fetch::Network;
use crate::model::Result;
use crate::model::words::list;
use crate::ops::Spec;
use crate::ops::rollout::{self, State, Wave};
use crate::workspace::Intent;

/// Show the waves in which a version would reach every stage
#[derive(Args)]
#[command(after_help = "Example:\n  vend rollout vpc 1.4.0")]
pub struct Rollout {
    /// The component
    component: String,
    /// By default the newest published one
    version: Option<String>,
    /// Move only the pins that are on this version
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
}

impl Rollout {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::new(&self.component, self.version.as_deref())?;
        let preview = context.in_project(Intent::Read, Network::Online, |project| {
            rollout::preview(project, &spec, self.from.as_deref())
        })?;
        let row = |(wave, number): (&Wave, usize)| {
            let (style, state) = match wave.state {
                State::Done => (DIM, "done"),
                State::Ready => (BOLD, "ready"),
                State::Waiting => (YELLOW, "waiting"),
                State::Stopped => (RED, "stopped"),
                State::Pending => (PLAIN, "pending"),
            };
            let stage = format!("{}{}", wave.stage, if wave.canary { " (canary)" } else { "" });
            vec![
                plain(number),
                plain(&wave.version),
                plain(stage),
                (style, state.to_owned()),
                plain(list(&wave.stacks)),
            ]
        };
        context.console.answer(&preview, |page| {
            page.table(0, &["WAVE", "VERSION", "STAGE", "STATE", "STACKS"], preview.waves.iter().zip(1..).map(row));
        });
        Ok(())
    }
}
