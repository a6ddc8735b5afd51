//! `init --ci`: the jobs that run `vend check` for a forge.

use crate::model::settings::SETTINGS_FILE;
use crate::model::text::shell_word;
use crate::model::{ChangeSet, Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::project::Project;
use crate::workspace::{Intent, Workspace};

/// The forges that vend writes jobs for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
    #[value(alias = "gitea")]
    Forgejo,
}

const GITLAB_FILE: &str = ".gitlab-ci.yml";

/// The job file, from the top of the repository, and its text.
fn job(ci: Ci, top: &dyn Files, project_dir: &RelPath, token: Option<&str>) -> (RelPath, String) {
    let has_own_pipeline = top
        .text(&RelPath::new(GITLAB_FILE))
        .ok()
        .flatten()
        .is_some_and(|text| !text.starts_with("# Written by `vend init"));
    let (file, template) = match ci {
        Ci::Github => (".github/workflows/vend.yml", include_str!("github.yml")),
        Ci::Forgejo => (".forgejo/workflows/vend.yml", include_str!("forgejo.yml")),
        Ci::Gitlab => (
            if has_own_pipeline {
                ".gitlab/vend.yml"
            } else {
                GITLAB_FILE
            },
            include_str!("gitlab.yml"),
        ),
    };
    let vend = if project_dir.is_root() {
        "vend".to_owned()
    } else {
        format!("vend -C {}", shell_word(project_dir.as_str()))
    };
    let text = token.map_or_else(
        || template.to_owned(),
        |token| with_rollout(ci, template).replace("@TOKEN@", token),
    );
    (RelPath::new(file), text.replace("@VEND@", &vend))
}

fn with_rollout(ci: Ci, template: &str) -> String {
    if ci == Ci::Gitlab {
        return format!("{template}{}", include_str!("rollout-gitlab.yml"));
    }
    // The same runner and set-up as the check, on a schedule of its own.
    let runner = template
        .lines()
        .skip_while(|line| *line != "  check:")
        .skip(1)
        .take_while(|line| !line.trim().starts_with('#'));
    let job = include_str!("rollout-actions.yml")
        .replace("@RUNNER@", &runner.collect::<Vec<_>>().join("\n"));
    template
        .replace(
            "  schedule:\n",
            "  schedule:\n    - cron: \"*/15 * * * *\"\n",
        )
        .replace(
            "  check:\n",
            "  check:\n    if: github.event.schedule != '*/15 * * * *'\n",
        )
        + &job
}

/// The changes within the project. A project below the top of its repository gets its job written
/// there at once.
pub fn write(project: &Project<'_>, ci: Ci, force: bool) -> Result<ChangeSet> {
    let prefix = project.env.prefix();
    let above = open_top(project)?;
    let top = &above.as_ref().unwrap_or(&project.workspace).files;
    let token = project.settings.rollout.token_env.as_deref();
    if token.is_some_and(|name| {
        name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
    }) {
        return Diagnostic::error("`rollout.token_env` is not a variable's name")
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("use letters, digits and `_`")
            .fail();
    }
    // Quotes hold in the shell, but a line break ends the YAML block and a forge expands `${{`
    // before the shell runs.
    if prefix.as_str().contains(char::is_control) || prefix.as_str().contains("${{") {
        return Diagnostic::error(format!(
            "the project's folder {:?} cannot be named in a CI job",
            prefix.as_str()
        ))
        .hint("rename the folder")
        .fail();
    }
    let (file, text) = job(ci, top, &prefix, token);
    if !force && top.text(&file)?.is_some_and(|old| old != text) {
        return Diagnostic::error("a CI file is there already")
            .at(&file)
            .hint("`--force` overwrites it")
            .fail();
    }
    project.observer.notice(what_to_set_up(ci, &file));
    let mut changes = ChangeSet::default();
    changes.write(top, &file, &text)?;
    let Some(above) = above else {
        return Ok(changes);
    };
    above.commit(&changes)?;
    Ok(ChangeSet::default())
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

fn what_to_set_up(ci: Ci, file: &RelPath) -> Diagnostic {
    let mut note = Diagnostic::note(format!("{file} installs vend from git"))
        .hint("set the CI variable VEND_GIT_URL to the address of vend's repository");
    if ci == Ci::Gitlab {
        note = note.hint("add a pipeline schedule for the divergence job");
        if file.as_str() != GITLAB_FILE {
            note = note.hint(format!(
                "add `include: [{{local: {file}}}]` to {GITLAB_FILE}"
            ));
        }
    }
    note
}
