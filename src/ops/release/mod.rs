//! `release`: every check that a module's version should pass before it is published, and its
//! signed tag.

mod changelog;
mod consumers;
mod module_tests;

mod tags;

use std::path::PathBuf;

use serde::Serialize;

use self::changelog::Changelog;
use self::consumers::Consumer;
use self::tags::Tags;
pub use self::tags::tag;
use crate::fetch::Network;
use crate::git::Repo;
use crate::interface::change::Bump;
use crate::interface::{Comparison, Surface, is_terraform_file};
use crate::model::files::MemoryFiles;
use crate::model::{Diagnostic, RelPath, Result, Version};
use crate::policy::releases;
use crate::project::Project;
use crate::sys::process::last_lines;
use crate::vendoring::compare;

/// A version of a module that someone means to release.
pub struct Request {
    pub dir: RelPath,
    pub version: Version,
    /// What stands before the version in the module's tags.
    pub prefix: Option<String>,
    /// Roots or checkouts to plan with the new code.
    pub consumers: Vec<PathBuf>,
    /// The addresses that consumers call the module by, besides those that follow from its remote.
    pub sources: Vec<String>,
    pub allow_apply: bool,
    pub push: bool,
}

#[derive(Serialize)]
pub struct Checked {
    pub name: &'static str,
    pub passed: bool,
    pub problems: Vec<Diagnostic>,
    /// The reason why the check had nothing to look at. A skipped check does not fail.
    pub skipped: Option<&'static str>,
}

impl Checked {
    fn new(name: &'static str, result: Result<()>) -> Self {
        Self {
            name,
            passed: result.is_ok(),
            problems: result
                .err()
                .map(|error| error.diagnostics)
                .unwrap_or_default(),
            skipped: None,
        }
    }

    /// Marks a passed check as skipped, if `why` gives a reason why it had nothing to look at.
    fn unless(mut self, why: Option<&'static str>) -> Self {
        if self.passed {
            self.skipped = why;
        }
        self
    }
}

/// All that is known of a release before it is tagged.
#[derive(Serialize)]
pub struct Assessment {
    pub tag: String,
    pub previous: Option<String>,
    /// The smallest version bump that the changes allow.
    pub bump: Bump,
    pub interface: Option<Comparison>,
    pub commits: Vec<String>,
    pub changelog: Option<String>,
    /// The commits that the changelog's entry does not mention. None if that cannot be told.
    pub unmentioned: Option<Vec<String>>,
    pub consumers: Vec<Consumer>,
    pub checks: Vec<Checked>,
    #[serde(skip)]
    awaits_push: bool,
}

impl Assessment {
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    /// The message of the tag.
    pub fn notes(&self) -> String {
        let changes = self
            .interface
            .iter()
            .flat_map(|interface| &interface.changes);
        let changes: Vec<String> = changes
            .map(|change| format!("- {}: {}", change.bump, change.message))
            .collect();
        let consumers: Vec<String> = self
            .consumers
            .iter()
            .map(|consumer| format!("- {}: {}", consumer.root, consumer.plan))
            .collect();
        let mut sections = vec![format!("{}: a {} release\n", self.tag, self.bump)];
        for (title, text) in [
            ("Changes", self.changelog.clone().unwrap_or_default()),
            ("Interface", changes.join("\n")),
            ("Consumers to tell", consumers.join("\n")),
        ] {
            if !text.is_empty() {
                sections.push(format!("## {title}\n\n{}\n", text.trim()));
            }
        }
        sections.join("\n")
    }
}

/// Runs every check, so that one run shows all that is wrong.
pub fn check(project: &Project<'_>, request: &Request) -> Result<Assessment> {
    let Request { dir, version, .. } = request;
    let repo = project.require_repo("a release")?;
    let code = module_files(project, dir)?;

    let tags = Tags::read(repo, request)?;
    project.observer.notice_all(tags.warnings());

    let mut interface = None;
    let mut range = "HEAD".to_owned();
    if let Some(previous) = &tags.previous
        && let Some(commit) = repo.find_commit(&format!("refs/tags/{}", previous.tag))?
    {
        let mut old = Surface::read(&repo.files(commit)?, dir)?;
        let mut new = Surface::read(project.files(), dir)?;
        compare::read_changed_modules(
            &project.fetcher().quietly(Network::Impatient),
            &mut old,
            &mut new,
        );
        interface = Some(Comparison::new(&previous.tag, &old, &tags.new, &new));
        range = format!("{commit}..HEAD");
    }
    let log = repo.run(&["log", "--format=%h %s", &range, "--", &dir.to_string()])?;
    let claimed = tags
        .previous
        .as_ref()
        .and_then(|previous| Bump::claimed(&previous.version, version));
    let is_declared_break = claimed == Some(Bump::Major)
        && interface
            .as_ref()
            .is_some_and(|interface| interface.bump == Bump::Major);
    let (planned, unproven) = consumers::assess(project, request, &code, is_declared_break);
    let consumers = planned.clone().unwrap_or_default();
    let mut breaks: Vec<String> = consumers.iter().flat_map(Consumer::destruction).collect();
    breaks.extend(tags.reverted_major(repo, &range, dir)?);
    let (bump, reasons) = least_bump(interface.as_ref(), breaks);
    let changelog = Changelog::read(project.files(), dir, version, &tags.new);

    let unmentioned = unmentioned(project, &changelog, &range, dir)?;
    let checks = vec![
        Checked::new("clean tree", require_clean(repo)),
        match tags.maintained() {
            Some(previous) => Checked::new(
                "maintenance branch",
                require_maintenance_branch(repo, previous),
            ),
            None => Checked::new("default branch", require_default_branch(project, repo)),
        },
        Checked::new("version", tags.require_next(version)),
        Checked::new(
            "bump",
            releases::require_honest(version, tags.previous.as_ref(), bump, reasons),
        )
        .unless(why_no_bump(&tags, version, interface.as_ref())),
        Checked::new("changelog", changelog.require_complete(bump)),
        Checked::new(
            "tests",
            module_tests::pass(project, request, interface.as_ref()),
        ),
        Checked::new("consumers", planned.map(drop)).unless(unproven),
        Checked::new("earlier tags", tags.require_intact()).unless(tags.why_not_compared()),
    ];
    Ok(Assessment {
        previous: tags.previous.map(|previous| previous.tag),
        tag: tags.new,
        bump,
        interface,
        commits: log.lines().map(str::to_owned).collect(),
        changelog: changelog.entry(),
        unmentioned,
        consumers,
        checks,
        awaits_push: tags.awaits_push,
    })
}

/// The smallest version bump that the release needs, with the reasons. `breaks` lists what breaks
/// callers without showing in the interface, such as a consumer's plan that destroys.
fn least_bump(interface: Option<&Comparison>, breaks: Vec<String>) -> (Bump, Vec<String>) {
    let by_interface = interface.map_or(Bump::Patch, |interface| interface.bump);
    let bump = if breaks.is_empty() {
        by_interface
    } else {
        Bump::Major
    };
    let changes = interface
        .iter()
        .flat_map(|interface| &interface.changes)
        .filter(|change| change.bump > Bump::Patch);
    (
        bump,
        changes
            .map(|change| change.message.clone())
            .chain(breaks)
            .collect(),
    )
}

/// The reason why the version number could not be checked against the changes. None if it was
/// checked.
fn why_no_bump(
    tags: &Tags,
    version: &Version,
    interface: Option<&Comparison>,
) -> Option<&'static str> {
    match &tags.previous {
        None => Some("there is no earlier release to compare with"),
        Some(_) if interface.is_none() => Some("the previous release is not in this clone"),
        Some(previous) if Bump::claimed(&previous.version, version).is_none() => {
            Some("the number is not higher than the previous release's")
        }
        Some(_) => None,
    }
}

fn module_files(project: &Project<'_>, dir: &RelPath) -> Result<MemoryFiles> {
    let code = compare::of_folder(project.files(), dir)?;
    if code
        .0
        .keys()
        .any(|file| file.parent().is_root() && is_terraform_file(file))
    {
        return Ok(code);
    }
    Diagnostic::error("this folder holds no Terraform module")
        .at(dir)
        .hint("name the module's folder")
        .fail()
}

/// The commits that the changelog's entry leaves out, where that can be told. It warns of them.
fn unmentioned(
    project: &Project<'_>,
    changelog: &Changelog,
    range: &str,
    dir: &RelPath,
) -> Result<Option<Vec<String>>> {
    let others = ":(exclude,glob)**/CHANGELOG.md";
    let log = project.require_repo("a release")?.run(&[
        "log",
        "--no-merges",
        "--format=%h %s",
        range,
        "--",
        &dir.to_string(),
        others,
    ])?;
    let left_out = changelog.leaves_out(&log.lines().collect::<Vec<_>>());
    project.observer.notice_all(
        left_out
            .as_deref()
            .and_then(|commits| changelog.warning(commits)),
    );
    Ok(left_out)
}

fn require_clean(repo: &Repo) -> Result<()> {
    let status = repo.run(&["status", "--porcelain"])?;
    if status.is_empty() {
        return Ok(());
    }
    Diagnostic::error("the working tree is not clean")
        .details(last_lines(&status, 10))
        .hint("commit or stash these changes")
        .fail()
}

/// A release of an older line must build on the `previous` tag, and be on a branch that others can see.
fn require_maintenance_branch(repo: &Repo, previous: &str) -> Result<()> {
    let commits = repo
        .find_commit(&format!("refs/tags/{previous}"))?
        .zip(repo.head()?);
    if !commits.map_or(Ok(false), |(tagged, head)| repo.contains(head, tagged))? {
        return Diagnostic::error(format!("this commit does not build on {previous}"))
            .hint(format!(
                "make the release on a branch that starts from {previous}"
            ))
            .fail();
    }
    if repo.remote_if_any()?.is_some()
        && repo
            .run(&[
                "for-each-ref",
                "--count=1",
                "--contains=HEAD",
                "refs/remotes",
            ])?
            .is_empty()
    {
        return Diagnostic::error("this commit is on no branch of the remote")
            .hint("push the maintenance branch first")
            .fail();
    }
    Ok(())
}

/// The commit must be on the remote's copy of the default branch, or on the local branch where the
/// clone has no such copy.
fn require_default_branch(project: &Project<'_>, repo: &Repo) -> Result<()> {
    let Some(branch) = repo.default_branch(project.settings.history.branch.as_deref())? else {
        return Diagnostic::error("cannot tell which branch is the default")
            .hint("name it as `history.branch` in vend.yaml")
            .fail();
    };
    if let Some((tip, head)) = branch.remote_tip.or(branch.local_tip).zip(repo.head()?)
        && repo.contains(tip, head)?
    {
        return Ok(());
    }
    let name = match branch.remote.filter(|_| branch.remote_tip.is_some()) {
        Some(remote) => format!("{remote}/{}", branch.name),
        None => branch.name,
    };
    Diagnostic::error(format!("this commit is not on {name}"))
        .hint("merge and push it first, then `git fetch`")
        .fail()
}
