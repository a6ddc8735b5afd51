//! `vend check`.

use clap::Args;
use serde_json::json;

use crate::cli::console::Format;
use crate::cli::context::Context;
use crate::cli::render::findings;
use crate::fetch::Network;
use crate::model::{Observer, RelPath, Result};
use crate::ops::check;
use crate::project::Project;
use crate::workspace::{self, Intent};

/// Check pins, the lock and the history: the CI gate
#[derive(Args)]
#[command(after_help = "Examples:
  vend check
  vend check --base origin/main --format github")]
pub struct CheckArgs {
    /// Also check the change since this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also ask the installed Atmos or Terragrunt for each instance's code and state address
    #[arg(long)]
    confirm: bool,
}

impl CheckArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let console = &context.console;
        let request = check::Request {
            base: self.base.as_deref(),
            confirm: self.confirm,
        };
        if matches!(console.format, Format::Sarif | Format::Github) {
            write_for_forge(context, &request);
            return Ok(());
        }
        context.in_project(Intent::Read, Network::Offline, |project| {
            let found = check::run(project, &request)?;
            console.count(found.iter().map(|finding| &finding.diagnostic));
            console.answer(&json!({"findings": found}), |page| {
                findings::write(&found, project.files(), page);
            });
            Ok(())
        })
    }
}

/// A forge gets its findings even where the project cannot be opened.
fn write_for_forge(context: &Context, request: &check::Request<'_>) {
    let console = &context.console;
    let mut prefix = RelPath::root();
    let checked = workspace::locate(&context.dir, context.environment.clone()).and_then(|env| {
        prefix = env.prefix();
        check::run(
            &Project::open(&env, console, Intent::Read, Network::Offline)?,
            request,
        )
    });
    let found = checked.unwrap_or_else(|error| {
        for problem in &error.diagnostics {
            console.notice(problem.clone());
        }
        check::unreadable(error)
    });
    console.count(found.iter().map(|finding| &finding.diagnostic));
    if console.format == Format::Sarif {
        console.raw(format!("{:#}\n", findings::sarif(&found, &prefix)));
    } else {
        console.raw(findings::annotations(&found, &prefix));
    }
}
