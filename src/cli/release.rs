//! `vend release`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Context;
use super::page::{BOLD, DIM, GREEN, PLAIN, Page, RED};
use crate::fetch::Network;
use crate::model::{RelPath, Result, Version};
use crate::ops::release::{self, Request};
use crate::sys::fs::AtPath;
use crate::workspace::Intent;

/// For module authors: check a release, and tag it
#[derive(Args)]
#[command(after_help = "Example:\n  vend release check modules/vpc 1.4.0")]
pub struct Release {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Run every check, and report them all
    #[command(
        after_help = "Example:\n  vend release check modules/vpc 1.4.0 --consumer \
                      ../infra/stages/dev"
    )]
    Check(Candidate),
    /// Run the checks, make a signed tag, and print the release notes
    #[command(after_help = "Example:\n  vend release tag modules/vpc 1.4.0 --push")]
    Tag {
        #[command(flatten)]
        candidate: Candidate,
        /// Push the tag to origin
        #[arg(long)]
        push: bool,
        /// Print the notes, and make no tag
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
struct Candidate {
    /// The module's folder
    module_dir: PathBuf,
    /// The version to release
    version: String,
    /// What stands before the version in this module's tags; by default what earlier tags have
    #[arg(long, visible_alias = "prefix", value_name = "PREFIX")]
    tag_prefix: Option<String>,
    /// A root or checkout to plan with the new code; may be repeated
    #[arg(long, value_name = "DIR")]
    consumer: Vec<PathBuf>,
    /// Also run tests that create real resources
    #[arg(long)]
    allow_apply: bool,
}

impl Release {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let (candidate, tagging) = match self.action {
            Action::Check(candidate) => (candidate, None),
            Action::Tag {
                candidate,
                push,
                dry_run,
            } => (candidate, Some((push, dry_run))),
        };
        let module = context.dir.join(&candidate.module_dir);
        let module = module.canonicalize().at("read", &module)?;
        let env = crate::workspace::locate(&module, context.environment.clone())?;
        let project =
            crate::ops::Project::open(&env, &context.console, Intent::Read, Network::Online)?;
        let consumers = candidate
            .consumer
            .iter()
            .map(|dir| context.dir.join(dir))
            .collect();
        let request = Request {
            dir: RelPath::between(&env.root, &module),
            version: Version::checked(&candidate.version)?,
            prefix: candidate.tag_prefix,
            consumers,
            allow_apply: candidate.allow_apply,
            push: tagging.is_some_and(|(push, _)| push),
        };
        let found = release::check(&project, &request)?;
        match tagging {
            _ if !found.passed() => context
                .console
                .count(found.checks.iter().flat_map(|check| &check.problems)),
            Some((push, false)) => release::tag(&project, &found, push)?,
            _ => {}
        }
        context
            .console
            .answer(&found, |page| match tagging.filter(|_| found.passed()) {
                Some((push, dry_run)) => {
                    found
                        .notes()
                        .lines()
                        .for_each(|line| _ = page.line(PLAIN, line));
                    let done = if dry_run {
                        "Dry run: no tag was made.".to_owned()
                    } else if push {
                        "Signed, verified and pushed.".to_owned()
                    } else {
                        format!(
                            "Signed and verified. Publish it with `git push origin {}`.",
                            found.tag
                        )
                    };
                    page.blank().line(DIM, &done);
                }
                None => checks(&found, page),
            });
        Ok(())
    }
}

fn checks(found: &release::Release, page: &mut Page) {
    found
        .interface
        .iter()
        .for_each(|interface| super::judge::interface(interface, page));
    page.line(
        BOLD,
        &found.previous.as_ref().map_or_else(
            || "Commits".to_owned(),
            |tag| format!("Commits since {tag}"),
        ),
    );
    found
        .commits
        .iter()
        .for_each(|commit| _ = page.line(PLAIN, &format!("  {commit}")));
    found.consumers.iter().for_each(|consumer| {
        _ = page.line(
            PLAIN,
            &format!("Plan of {}: {}", consumer.root, consumer.plan),
        )
    });
    page.blank();
    for check in &found.checks {
        if check.passed {
            page.put(GREEN, "ok    ").line(PLAIN, check.name);
        }
        for problem in &check.problems {
            page.put(RED.bold(), "FAIL  ")
                .line(PLAIN, &format!("{}: {}", check.name, problem.message))
                .context(problem);
        }
    }
}
