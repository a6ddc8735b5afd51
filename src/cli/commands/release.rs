//! `vend release`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use crate::cli::Context;
use crate::cli::render::{BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW, interface};
use crate::fetch::Network;
use crate::model::text::shell_word;
use crate::model::{Cause, Diagnostic, RelPath, Result, Version};
use crate::ops::release::{self, Assessment, Request};
use crate::project::Project;
use crate::sys::fs::AtPath;
use crate::workspace::{self, Intent};

/// Check a module's release, and tag it
#[derive(Args)]
#[command(after_help = "Example:\n  vend release check modules/vpc@1.4.0")]
pub struct ReleaseArgs {
    #[command(subcommand)]
    command: ReleaseCommand,
}

#[derive(Subcommand)]
enum ReleaseCommand {
    /// Run every check, and report them all
    #[command(
        after_help = "Example:\n  vend release check modules/vpc@1.4.0 --consumer \
                      ../infra/stages/dev"
    )]
    Check(ModuleArgs),
    /// Run the checks, make a signed tag, and print the release notes
    #[command(after_help = "Example:\n  vend release tag modules/vpc@1.4.0 --push")]
    Tag {
        #[command(flatten)]
        module: ModuleArgs,
        #[command(flatten)]
        tagging: Tagging,
    },
}

#[derive(Args)]
struct ModuleArgs {
    /// The module's folder, and the version to release
    #[arg(value_name = "MODULE_DIR@VERSION")]
    module_dir: PathBuf,
    /// The text before the version in this module's tags; by default the same as in earlier tags
    #[arg(long, value_name = "PREFIX")]
    tag_prefix: Option<String>,
    /// An address that consumers call the module by, if not its git remote's; may be repeated
    #[arg(long, value_name = "ADDRESS", requires = "consumer")]
    source: Vec<String>,
    /// A root or checkout to plan with the new code; may be repeated
    #[arg(long, value_name = "DIR")]
    consumer: Vec<PathBuf>,
    /// Also run tests that create real resources
    #[arg(long)]
    allow_apply: bool,
}

/// The flags that only `tag` has.
#[derive(Args, Clone, Copy)]
struct Tagging {
    /// Push the tag to the remote
    #[arg(long)]
    push: bool,
    /// Print the notes, and make no tag
    #[arg(long)]
    dry_run: bool,
}

impl ReleaseArgs {
    pub fn run(self, context: &Context) -> Result<()> {
        match self.command {
            ReleaseCommand::Check(module) => module.run(context, None),
            ReleaseCommand::Tag { module, tagging } => module.run(context, Some(tagging)),
        }
    }
}

impl ModuleArgs {
    fn dir_and_version(&self) -> Result<(&Path, &str)> {
        match self
            .module_dir
            .to_str()
            .and_then(|text| text.rsplit_once('@'))
        {
            Some((dir, version)) => Ok((Path::new(dir), version)),
            None => Diagnostic::error("no version is given")
                .hint(format!("write `{}@VERSION`", self.module_dir.display()))
                .caused_by(Cause::Usage)
                .fail(),
        }
    }

    fn run(self, context: &Context, tagging: Option<Tagging>) -> Result<()> {
        let console = &context.console;
        let (dir, version) = self.dir_and_version()?;
        let module = context.dir.join(dir);
        let module = module.canonicalize().at("read", &module)?;
        let env = workspace::locate(&module, context.environment.clone())?;
        let project = Project::open(&env, console, Intent::Read, Network::Online)?;
        let request = Request {
            dir: RelPath::between(&env.root, &module),
            version: Version::checked(version)?,
            prefix: self.tag_prefix,
            consumers: self
                .consumer
                .iter()
                .map(|dir| context.dir.join(dir))
                .collect(),
            sources: self.source.clone(),
            allow_apply: self.allow_apply,
            push: tagging.is_some_and(|tagging| tagging.push),
        };
        let assessment = release::check(&project, &request)?;
        if let Some(tagging) = tagging
            && assessment.passed()
        {
            if !tagging.dry_run {
                release::tag(&project, &assessment, tagging.push)?;
            }
            let remote = project.require_repo("a release")?.remote_if_any()?;
            let remote = remote.map_or("origin".to_owned(), |remote| shell_word(&remote.name));
            let write = |page: &mut Page| write_tagged(&assessment, tagging, &remote, page);
            console.answer(&assessment, write);
        } else {
            console.count(assessment.checks.iter().flat_map(|check| &check.problems));
            console.answer(&assessment, |page| write_checks(&assessment, page));
        }
        Ok(())
    }
}

fn write_tagged(assessment: &Assessment, tagging: Tagging, remote: &str, page: &mut Page) {
    page.paragraph(&assessment.notes());
    page.newline();
    if tagging.dry_run {
        page.line(DIM, "Dry run: no tag was made.");
    } else if tagging.push {
        page.line(DIM, "Signed, verified and pushed.");
    } else {
        let push = format!("git push {remote} {}", assessment.tag);
        page.line(
            DIM,
            format!("Signed and verified. Publish it with `{push}`."),
        );
    }
}

fn write_checks(assessment: &Assessment, page: &mut Page) {
    if let Some(comparison) = &assessment.interface {
        interface::write(comparison, page);
    }
    match &assessment.previous {
        Some(tag) => page.line(BOLD, format!("Commits since {tag}")),
        None => page.line(BOLD, "Commits"),
    }
    for commit in &assessment.commits {
        page.line(PLAIN, format!("  {commit}"));
    }
    if assessment.changelog.is_some() && assessment.unmentioned.is_none() {
        page.line(
            DIM,
            "  The changelog refers to none by id, number or subject, so compare them yourself.",
        );
    }
    for consumer in &assessment.consumers {
        page.line(
            PLAIN,
            format!("Plan of {}: {}", consumer.root, consumer.plan),
        );
    }
    page.newline();
    for check in &assessment.checks {
        if let Some(why) = check.skipped {
            page.put(YELLOW, "skip  ")
                .line(PLAIN, format!("{}: {why}", check.name));
        } else if check.passed {
            page.put(GREEN, "ok    ").line(PLAIN, check.name);
        }
        for problem in &check.problems {
            page.put(RED.bold(), "FAIL  ")
                .line(PLAIN, format!("{}: {}", check.name, problem.message));
            page.explain(problem);
        }
    }
}
