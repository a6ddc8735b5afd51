//! `release`: every check that a module's version should pass before it is published, and its
//! signed tag.

mod changelog;
mod consumers;
mod numbering;
mod tagging;
mod tests;

use std::path::PathBuf;

pub use consumers::Consumer;
use serde::Serialize;
pub use tagging::tag;

use super::Project;
use super::diff::{Code, Comparison};
use crate::interface::Surface;
use crate::interface::change::Bump;
use crate::model::{Diagnostic, Error, RelPath, Result, Version};
use crate::sys::git::Git;
use crate::sys::process::last_lines;
use crate::workspace::Commits;

pub struct Request {
    pub dir: RelPath,
    pub version: Version,
    pub prefix: Option<String>,
    pub consumers: Vec<PathBuf>,
    pub allow_apply: bool,
    pub push: bool,
}

#[derive(Serialize)]
pub struct Checked {
    pub name: &'static str,
    pub passed: bool,
    pub problems: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct Release {
    pub tag: String,
    pub previous: Option<String>,
    /// The least honest one.
    pub bump: Bump,
    pub interface: Option<Comparison>,
    pub commits: Vec<String>,
    pub changelog: Option<String>,
    pub consumers: Vec<Consumer>,
    pub checks: Vec<Checked>,
    #[serde(skip)]
    awaits_push: bool,
}

impl Release {
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    pub fn notes(&self) -> String {
        let changes: String = self
            .interface
            .iter()
            .flat_map(|interface| &interface.changes)
            .map(|change| format!("- {}: {}\n", change.bump.name(), change.message))
            .collect();
        let consumers: String = self
            .consumers
            .iter()
            .map(|consumer| format!("- {}: {}\n", consumer.root, consumer.plan))
            .collect();
        let sections = [
            ("Changes", self.changelog.clone().unwrap_or_default()),
            ("Interface", changes),
            ("Consumers to tell", consumers),
        ];
        let sections: String = sections
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(title, text)| format!("\n## {title}\n\n{}\n", text.trim()))
            .collect();
        format!("{}: a {} release\n{sections}", self.tag, self.bump.name())
    }
}

/// The repository that is being released from.
struct Repository<'a>(&'a Project<'a>);

impl Repository<'_> {
    fn git(&self, arguments: &[&str], input: &str) -> Result<String> {
        let env = self.0.env;
        let problem = Diagnostic::error(format!("`git {}` failed", arguments[0]))
            .hint("mend what git reports, and run this again");
        Git::new(&env.root, &env.variables).ask(
            arguments,
            input,
            4 * crate::fetch::timeout(env),
            problem,
        )
    }

    fn is_clean(&self) -> Result<()> {
        let status = self.git(&["status", "--porcelain"], "")?;
        if status.is_empty() {
            Ok(())
        } else {
            Diagnostic::error("the working tree is not clean")
                .details(last_lines(&status, 10))
                .hint("commit or stash these")
                .fail()
        }
    }

    fn is_on_default_branch(&self) -> Result<()> {
        let exists = |name: &&str| {
            self.git(&["rev-parse", "--verify", "--quiet", name], "")
                .is_ok()
        };
        let branch = [
            "origin/HEAD",
            "origin/main",
            "origin/master",
            "main",
            "master",
        ]
        .into_iter()
        .find(exists)
        .unwrap_or("main");
        let off = |_| {
            Diagnostic::error(format!("this commit is not on {branch}"))
                .hint("merge and push it first, then `git fetch`")
                .into()
        };
        self.git(&["merge-base", "--is-ancestor", "HEAD", branch], "")
            .map(drop)
            .map_err(off)
    }
}

pub fn check(project: &Project<'_>, request: &Request) -> Result<Release> {
    let commits = Commits::open(project.env)?.ok_or_else(|| {
        Diagnostic::error("a release needs a git repository").hint("run this in the module's clone")
    })?;
    let (repository, dir) = (Repository(project), &request.dir);
    let code = Code::of_folder(project.files(), dir)?;
    if !code
        .0
        .keys()
        .any(|file| file.parent().is_root() && crate::interface::is_terraform_file(file))
    {
        return Diagnostic::error("this folder holds no Terraform module")
            .at(dir)
            .hint("name the module's folder")
            .fail();
    }
    let tags = numbering::Tags::read(&repository, request)?;
    if tags.awaits_push {
        project.observer.notice(
            Diagnostic::warning(format!(
                "an earlier run signed {}, and did not get to push it",
                tags.new
            ))
            .hint(format!(
                "it is taken as it is; `git show {}` has its notes",
                tags.new
            )),
        );
    }
    let earlier = tags
        .previous
        .as_ref()
        .and_then(|(tag, _)| Some((tag, commits.find(&format!("refs/tags/{tag}"))?)));
    let interface = earlier
        .map(|(tag, commit)| {
            Ok::<_, Error>(Comparison::new(
                tag,
                &Surface::read(&commits.files(commit)?, dir)?,
                &tags.new,
                &Surface::read(project.files(), dir)?,
            ))
        })
        .transpose()?;
    if tags.previous.is_none() {
        project.observer.notice(
            Diagnostic::warning(format!(
                "{} is the first release under its prefix, so it is compared with nothing",
                tags.new
            ))
            .hint("if there are earlier ones, use their prefix, or `--tag-prefix ''` for none"),
        );
    }
    let range = earlier.map_or_else(
        || "HEAD".to_owned(),
        |(_, commit)| format!("{commit}..HEAD"),
    );
    let log = repository.git(
        &["log", "--format=%h %s", &range, "--", &dir.to_string()],
        "",
    )?;
    let planned = consumers::plan(project, request, &code);
    let consumers = planned.clone().unwrap_or_default();

    let mut reasons: Vec<String> = interface
        .iter()
        .flat_map(|interface| &interface.changes)
        .filter(|change| change.bump > Bump::Patch)
        .map(|change| change.message.clone())
        .collect();
    let mut forced: Vec<String> = consumers
        .iter()
        .flat_map(|consumer| {
            consumer
                .plan
                .destruction()
                .map(|what| format!("the plan of {} {what}", consumer.root))
        })
        .collect();
    forced.extend(tags.reverted_major(&repository, &range, dir));
    let bump = if forced.is_empty() {
        interface
            .as_ref()
            .map_or(Bump::Patch, |interface| interface.bump)
    } else {
        Bump::Major
    };
    reasons.extend(forced);
    let (changelog, entry) =
        changelog::entry(project.files(), dir, &request.version, &tags.new, bump);
    let results = [
        ("clean tree", repository.is_clean()),
        ("default branch", repository.is_on_default_branch()),
        ("version", tags.is_next(&request.version)),
        ("bump", tags.is_honest(&request.version, bump, reasons)),
        ("changelog", changelog),
        ("tests", tests::pass(project, request, interface.as_ref())),
        ("consumers", planned.map(drop)),
        ("earlier tags", tags.are_intact()),
    ];
    let checks = results
        .into_iter()
        .map(|(name, result)| Checked {
            name,
            passed: result.is_ok(),
            problems: result
                .err()
                .map(|error| error.diagnostics)
                .unwrap_or_default(),
        })
        .collect();
    Ok(Release {
        previous: tags.previous.map(|(tag, _)| tag),
        tag: tags.new,
        bump,
        interface,
        commits: log.lines().map(str::to_owned).collect(),
        changelog: entry,
        consumers,
        checks,
        awaits_push: tags.awaits_push,
    })
}
