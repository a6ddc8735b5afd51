//! `vend consumers`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::Context;
use crate::cli::render::{BOLD, DIM, PLAIN, Page, Table, YELLOW, plain, styled};
use crate::model::text::count;
use crate::model::{Result, Spec};
use crate::ops::consumers::{self, Adopts, PinGroup, SearchDir};
use crate::workspace;

/// List a module's callers, and which of them would get a release without editing a pin
#[derive(Args)]
#[command(after_help = "Example:\n  vend consumers vpc@2.1.0 ~/src/infra ~/src/payments")]
pub struct ConsumersArgs {
    /// The module's short name, path, or source without the pin; and the release to check
    #[arg(value_name = "MODULE[@VERSION]")]
    module: String,
    /// Checkouts to search; by default this project
    dirs: Vec<PathBuf>,
}

impl ConsumersArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::parse(&self.module);
        let mut dirs = Vec::new();
        for shown in self.dirs {
            dirs.push(SearchDir {
                path: context.dir.join(&shown),
                shown,
            });
        }
        if dirs.is_empty() {
            let env = workspace::locate(&context.dir, context.environment.clone())?;
            dirs.push(SearchDir {
                path: env.root,
                shown: PathBuf::new(),
            });
        }
        let found = consumers::run(
            &spec.name,
            &dirs,
            spec.checked_version()?,
            &context.environment,
            &context.console,
        )?;
        context.console.answer(&found, |page| {
            page.line(BOLD, &found.module);
            for group in &found.groups {
                page.newline();
                write_group(group, page);
            }
        });
        Ok(())
    }
}

fn write_group(group: &PinGroup, page: &mut Page) {
    page.put(BOLD, &group.pin).put(
        PLAIN,
        format!(" ({})", count(group.callers.len(), "caller")),
    );
    match group.adopts {
        None => page.newline(),
        Some(Adopts::Nobody) => page.line(
            DIM,
            ": these get the release only when someone edits the pin",
        ),
        Some(Adopts::OnUpgrade) => page.line(
            YELLOW,
            ": these get the release on the next `init -upgrade`",
        ),
        Some(Adopts::Everyone) => page.line(YELLOW, ": these get the release at once"),
        Some(Adopts::Unknown) => {
            page.line(YELLOW, ": vend cannot tell whether these get the release");
        }
    }
    let mut table = Table::indented();
    for caller in &group.callers {
        table.row([
            plain(format!("{}:{}", caller.file, caller.line)),
            styled(DIM, &caller.name),
        ]);
    }
    table.write(page);
}
