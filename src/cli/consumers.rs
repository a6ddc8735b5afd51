//! `vend consumers`.

use std::path::PathBuf;

use clap::Args;

use super::Context;
use super::page::{BOLD, DIM, PLAIN, YELLOW, plain};
use crate::model::Result;
use crate::model::text::count;
use crate::ops::Spec;
use crate::ops::consumers::{self, Adopts};

/// Group a module's callers by pin, and say who would get a release unasked
#[derive(Args)]
#[command(after_help = "Example:\n  vend consumers vpc ~/src/infra ~/src/payments --version 2.1.0")]
pub struct Consumers {
    /// The module's short name, path, or source without the pin
    module: String,
    /// Checkouts to search; by default this project
    dirs: Vec<PathBuf>,
    /// The release to judge
    #[arg(long)]
    version: Option<String>,
}

impl Consumers {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let spec = Spec::new(&self.module, self.version.as_deref())?;
        let mut dirs: Vec<_> = self
            .dirs
            .into_iter()
            .map(|dir| (context.dir.join(&dir), dir))
            .collect();
        if dirs.is_empty() {
            dirs.push((
                crate::workspace::locate(&context.dir, context.environment.clone())?.root,
                PathBuf::new(),
            ));
        }
        let found = consumers::run(
            &spec.component,
            &dirs,
            spec.checked_version()?,
            &context.console,
        )?;
        context.console.answer(&found, |page| {
            page.line(BOLD, &found.module);
            for group in &found.groups {
                let (style, verdict) = match group.adopts {
                    None => (PLAIN, ""),
                    Some(Adopts::Nobody) => (DIM, ": nobody here gets it unasked"),
                    Some(Adopts::OnUpgrade) => (YELLOW, ": gets it on the next `init -upgrade`"),
                    Some(Adopts::Everyone) => (YELLOW, ": everyone here gets it"),
                    Some(Adopts::Unknown) => (YELLOW, ": cannot be told"),
                };
                page.blank()
                    .put(BOLD, &group.pin)
                    .put(
                        PLAIN,
                        &format!(" ({})", count(group.callers.len(), "caller")),
                    )
                    .line(style, verdict);
                page.table(
                    2,
                    &[],
                    group.callers.iter().map(|caller| {
                        vec![
                            plain(format!("{}:{}", caller.file, caller.line)),
                            (DIM, caller.name.clone()),
                        ]
                    }),
                );
            }
        });
        Ok(())
    }
}
