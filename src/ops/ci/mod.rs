//! `init --ci`: the jobs that run `vend check` for a forge.

use super::Project;
use crate::model::words::shell_word;
use crate::model::{ChangeSet, Diagnostic, Files, RelPath, Result, Surroundings};
use crate::workspace::{Intent, Workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
    #[value(alias = "gitea")]
    Forgejo,
}

const GITLAB_FILE: &str = ".gitlab-ci.yml";

/// The job file, from the top of the repository, and its text.
fn job(ci: Ci, top: &dyn Files, project_dir: &RelPath) -> (RelPath, String) {
    let has_own_pipeline = top
        .text(&RelPath::new(GITLAB_FILE))
        .ok()
        .flatten()
        .is_some_and(|text| !text.starts_with("# Written by `vend init"));
    let (file, template) = match ci {
        Ci::Github => (".github/workflows/vend.yml", include_str!("github.yml")),
        Ci::Forgejo => (".forgejo/workflows/vend.yml", include_str!("forgejo.yml")),
        Ci::Gitlab => (if has_own_pipeline { ".gitlab/vend.yml" } else { GITLAB_FILE }, include_str!("gitlab.yml")),
    };
    let vend =
        if project_dir.is_root() { "vend".to_owned() } else { format!("vend -C {}", shell_word(project_dir.as_str())) };
    (RelPath::new(file), template.replace("@VEND@", &vend))
}

/// The changes within the project. A project below the top of its repository gets its job written there at once.
pub fn write(project: &Project<'_>, ci: Ci, force: bool) -> Result<ChangeSet> {
    let prefix = project.surroundings.prefix();
    let above = project.surroundings.git_top.as_ref().filter(|top| !top.is_root()).map(|top| {
        let surroundings = Surroundings { root: top.under(&project.surroundings.root), ..project.surroundings.clone() };
        Workspace::open(
            &surroundings,
            if project.workspace.is_dry_run() { Intent::DryRun } else { Intent::Write },
            project.observer,
        )
    });
    let above = above.transpose()?;
    let top = &above.as_ref().unwrap_or(&project.workspace).disk;
    let (file, text) = job(ci, top, &prefix);
    if !force && top.text(&file)?.is_some_and(|old| old != text) {
        return Diagnostic::error("a CI file is there already").at(&file).hint("`--force` overwrites it").fail();
    }
    let mut note = Diagnostic::note(format!("{file} installs vend from git"))
        .hint("set the CI variable VEND_GIT_URL to the address of vend's repository");
    if ci == Ci::Gitlab {
        note = note.hint("add a pipeline schedule for the divergence job").hints(
            (file.as_str() != GITLAB_FILE).then(|| format!("add `include: [{{local: {file}}}]` to {GITLAB_FILE}")),
        );
    }
    project.observer.notice(note);
    let mut changes = ChangeSet::default();
    changes.write(top, &file, &text)?;
    above.map_or(Ok(changes.clone()), |above| above.commit(&changes).map(|()| ChangeSet::default()))
}
