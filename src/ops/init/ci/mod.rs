//! `init --ci`: the check, divergence and train jobs for a forge.

mod gitlab;
mod jobs;
mod template;

use self::jobs::{Jobs, Planner};
use crate::forge;
use crate::model::settings::{ForgeKind, SETTINGS_FILE};
use crate::model::text::list;
use crate::model::{ChangeSet, Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::project::Project;
use crate::workspace::{Intent, Workspace};

/// The forges that vend writes jobs for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
    Forgejo,
    Gitea,
}

impl Ci {
    fn name(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Gitlab => "gitlab",
            Self::Forgejo => "forgejo",
            Self::Gitea => "gitea",
        }
    }

    fn forge(self) -> ForgeKind {
        match self {
            Self::Github => ForgeKind::Github,
            Self::Gitlab => ForgeKind::Gitlab,
            Self::Forgejo => ForgeKind::Forgejo,
            Self::Gitea => ForgeKind::Gitea,
        }
    }
}

/// The changes within the project. A project below the top of its repository gets its jobs written
/// there at once.
pub fn write(project: &Project<'_>, ci: Ci, force: bool) -> Result<ChangeSet> {
    let above = open_top(project)?;
    let top = &above.as_ref().unwrap_or(&project.workspace).files;
    let jobs = Jobs {
        ci,
        project_dir: &project_dir(project)?,
        token: token_variable(project, ci)?,
        planner: planner(project),
    };
    let mut notices = vec![what_to_set_up(project, &jobs)];
    let files = if ci == Ci::Gitlab {
        let place = gitlab::place(top)?;
        notices.extend(place.notices);
        vec![(place.file, jobs.for_gitlab(&place.stage))]
    } else {
        jobs.for_actions()
    };
    let mut changes = ChangeSet::default();
    for (file, text) in files {
        if !force && top.text(&file)?.is_some_and(|old| old != text) {
            return Diagnostic::error("a CI file is there already")
                .at(&file)
                .hint("`--force` overwrites it")
                .fail();
        }
        changes.write(top, &file, &text)?;
    }
    project.observer.notice_all(notices);
    let Some(above) = above else {
        return Ok(changes);
    };
    above.commit(&changes, project.observer)?;
    let files = list(changes.iter().map(|(file, _)| file));
    project.observer.notice(Diagnostic::note(format!(
        "the jobs go to the top of the repository: {files}"
    )));
    Ok(ChangeSet::default())
}

fn token_variable<'a>(project: &'a Project<'_>, ci: Ci) -> Result<&'a str> {
    let Some(name) = project.settings.rollout.token_env.as_deref() else {
        return Ok(forge::token_variable(ci.forge()));
    };
    if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        return Diagnostic::error("`rollout.token_env` is not a variable's name")
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("use letters, digits and `_`")
            .fail();
    }
    Ok(name)
}

/// Quotes hold in the shell, but a line break ends the YAML block and a forge expands `${{` before
/// the shell runs.
fn project_dir(project: &Project<'_>) -> Result<RelPath> {
    let dir = project.env.prefix();
    if dir.as_str().contains(char::is_control) || dir.as_str().contains("${{") {
        return Diagnostic::error(format!(
            "the project's folder {:?} cannot be named in a CI job",
            dir.as_str()
        ))
        .hint("rename the folder")
        .fail();
    }
    Ok(dir)
}

/// None unless a train would plan a stage or lock a provider.
fn planner(project: &Project<'_>) -> Option<Planner> {
    let settings = &project.settings;
    if settings.providers.is_empty() && !settings.stages.iter().any(|stage| stage.plan) {
        return None;
    }
    let program = settings
        .terraform
        .as_deref()
        .or(project.atmos.terraform.command.as_deref());
    Some(
        if program.is_some_and(|program| program.ends_with("tofu")) {
            Planner::OpenTofu
        } else {
            Planner::Terraform
        },
    )
}

/// The top of the repository, where the project lies below it.
fn open_top(project: &Project<'_>) -> Result<Option<Workspace>> {
    let Some(top) = project.env.git_top.as_ref().filter(|top| !top.is_root()) else {
        return Ok(None);
    };
    let env = ProjectEnv {
        root: top.under(&project.env.root),
        ..project.env.clone()
    };
    let intent = if project.workspace.is_dry_run() {
        Intent::DryRun
    } else {
        Intent::Write
    };
    Workspace::open(&env, intent, project.observer).map(Some)
}

fn what_to_set_up(project: &Project<'_>, jobs: &Jobs<'_>) -> Diagnostic {
    let mut note = Diagnostic::note("the jobs need these set on the forge")
        .hint("VEND_URL and VEND_SHA256, the address and checksum of a vend binary; or VEND_GIT_URL to build one")
        .hint(format!("the secret {}, a token that may push and open pull requests, for trains to run", jobs.secret()));
    if jobs.ci == Ci::Gitlab {
        note = note.hint("a pipeline schedule, for the divergence and train jobs");
    }
    if project.settings.rollout.forge.is_none() {
        note = note.hint(format!(
            "on a forge that you host, trains also need `rollout.forge: {}` in {SETTINGS_FILE}",
            jobs.ci.name()
        ));
    }
    note
}
