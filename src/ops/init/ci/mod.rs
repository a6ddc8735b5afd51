//! `init --ci`: the check, divergence and train jobs for a forge.

use std::collections::BTreeMap;

use crate::forge;
use crate::model::settings::{ForgeKind, SETTINGS_FILE};
use crate::model::text::{list, shell_word};
use crate::model::{ChangeSet, Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::project::Project;
use crate::syntax::yaml::Node;
use crate::syntax::yaml::edit::spell;
use crate::workspace::{Intent, Workspace};

mod programs;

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

/// Makes the job files, and returns the changes. If the project is below the top of its repository,
/// the jobs lie outside the project, so they are written at once instead.
pub fn write(project: &Project<'_>, ci: Ci, force: bool) -> Result<ChangeSet> {
    let above = open_top(project)?;
    let top = &above.as_ref().unwrap_or(&project.workspace).files;
    let jobs = Jobs {
        ci,
        project_dir: &project_dir(project)?,
        token: token_variable(project, ci)?,
        installs: programs::needed(project)?,
    };
    let mut notices = vec![what_to_set_up(project, &jobs)];
    let files = if ci == Ci::Gitlab {
        let place = place(top)?;
        notices.extend(place.notices);
        vec![(place.file, jobs.for_gitlab(&place.stage, place.pipelines))]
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

/// The project's folder, for use in a job. A name with a line break or `${{` is refused, because
/// shell quotes cannot protect those in a workflow file.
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
        .hint(
            "VEND_URL and VEND_SHA256, the address and checksum of a vend binary; or VEND_GIT_URL \
             to build one",
        )
        .hint(format!(
            "the secret {}, a token that may push and open pull requests, for trains to run",
            jobs.secret()
        ));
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

/// The values for the placeholders in the job templates.
#[derive(Default)]
pub struct Blanks {
    /// Whole templates, each for a placeholder that has a line to itself.
    parts: BTreeMap<String, &'static str>,
    /// Plain text for the other placeholders.
    words: BTreeMap<String, String>,
}

impl Blanks {
    pub fn part(&mut self, name: &str, template: &'static str) {
        self.parts.insert(name.to_owned(), template);
    }

    pub fn word(&mut self, name: &str, text: impl Into<String>) {
        self.words.insert(name.to_owned(), text.into());
    }

    pub fn fill(&self, template: &str) -> String {
        let mut text = String::new();
        for line in template.lines() {
            if let Some(part) = self.part_for(line) {
                let indent = &line[..line.len() - line.trim_start().len()];
                for inner in self.fill(part).lines() {
                    text.extend([indent, inner, "\n"]);
                }
            } else {
                text += &self.with_words(line);
                text.push('\n');
            }
        }
        text
    }

    fn with_words(&self, line: &str) -> String {
        let mut text = String::new();
        let mut rest = line;
        while let Some((before, after)) = rest.split_once('@') {
            let blank = after
                .split_once('@')
                .and_then(|(name, later)| Some((self.words.get(name)?.as_str(), later)));
            let (word, later) = blank.unwrap_or(("@", after));
            text.extend([before, word]);
            rest = later;
        }
        text + rest
    }

    fn part_for(&self, line: &str) -> Option<&'static str> {
        let name = line.trim().strip_prefix('@')?.strip_suffix('@')?;
        self.parts.get(name).copied()
    }
}

const PIPELINE_FILE: &str = ".gitlab-ci.yml";
const INCLUDED_FILE: &str = ".gitlab/vend.yml";
/// The GitLab stage that every pipeline has, unless it lists its own stages.
const DEFAULT_STAGE: &str = "test";

/// The kind of pipeline that must pass before a merge request is merged. Where a request has both kinds, GitLab heeds
/// only the merge request pipeline. So vend's job must not add one to a project whose own jobs run on branches.
#[derive(Clone, Copy)]
pub enum GuardingPipelines {
    MergeRequest,
    Branch,
}

impl GuardingPipelines {
    /// The condition under which a job joins such a pipeline.
    fn rule(self) -> &'static str {
        match self {
            Self::MergeRequest => "$CI_PIPELINE_SOURCE == \"merge_request_event\"",
            Self::Branch => {
                "$CI_PIPELINE_SOURCE == \"push\" && $CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != \
                 $CI_DEFAULT_BRANCH"
            }
        }
    }
}

/// The file and the stage of vend's jobs.
pub struct JobsPlace {
    pub file: RelPath,
    pub stage: String,
    pub pipelines: GuardingPipelines,
    /// What the team must still do in its own pipeline file.
    pub notices: Vec<Diagnostic>,
}

pub fn place(top: &dyn Files) -> Result<JobsPlace> {
    let own_file = RelPath::new(PIPELINE_FILE);
    let own = top.text(&own_file)?;
    let Some(own) = own.filter(|text| !text.starts_with("# Written by `vend init")) else {
        return Ok(JobsPlace {
            file: own_file,
            stage: DEFAULT_STAGE.to_owned(),
            pipelines: GuardingPipelines::MergeRequest,
            notices: Vec::new(),
        });
    };
    let mut notices = vec![
        Diagnostic::note(format!("{PIPELINE_FILE} stays as it is"))
            .hint(format!("add `include: [{{local: {INCLUDED_FILE}}}]` to it")),
        Diagnostic::warning("a schedule starts every job that has no `rules`, yours too")
            .at(&own_file)
            .hint(
                "before you add one, keep your own jobs from running where `$CI_PIPELINE_SOURCE \
                 == \"schedule\"`",
            ),
    ];
    let stage = stage_in(&own_file, &own).unwrap_or_else(|| {
        notices.push(
            Diagnostic::warning(format!(
                "cannot tell whether the pipeline has the stage `{DEFAULT_STAGE}`"
            ))
            .at(&own_file)
            .hint(format!(
                "if not, change `stage` in {INCLUDED_FILE}: GitLab refuses the whole pipeline \
                 otherwise"
            )),
        );
        DEFAULT_STAGE.to_owned()
    });
    let code = Vec::from_iter(
        own.lines()
            .filter(|line| !line.trim_start().starts_with('#')),
    )
    .join("\n");
    let pipelines = if code
        .to_lowercase()
        .replace("mergerequest", "merge_request")
        .contains("merge_request")
    {
        GuardingPipelines::MergeRequest
    } else {
        GuardingPipelines::Branch
    };
    if code.lines().any(|line| {
        line.starts_with("workflow:")
            || (line.starts_with("include:") && !line.contains(INCLUDED_FILE))
    }) {
        let kind = match pipelines {
            GuardingPipelines::MergeRequest => "merge request",
            GuardingPipelines::Branch => "branch",
        };
        notices.push(
            Diagnostic::warning(format!(
                "vend-check runs in {kind} pipelines, and vend cannot tell whether those guard \
                 your merges"
            ))
            .at(&own_file)
            .hint(format!(
                "check that `workflow:rules` admits such pipelines and schedules; if your own \
                 jobs run in the other kind, change `rules` in {INCLUDED_FILE}"
            )),
        );
    }
    Ok(JobsPlace {
        file: RelPath::new(INCLUDED_FILE),
        stage,
        pipelines,
        notices,
    })
}

/// A GitLab stage that the pipeline has, for vend's jobs to run in. None if an included file may
/// define the stages.
fn stage_in(file: &RelPath, text: &str) -> Option<String> {
    let pipeline = Node::parse(file, text).ok()?;
    let Some(stages) = pipeline.get("stages") else {
        return pipeline
            .get("include")
            .is_none()
            .then(|| DEFAULT_STAGE.to_owned());
    };
    // A pipeline with jobs only in `.pre` and `.post` does not run.
    let names = stages
        .items()
        .iter()
        .filter_map(Node::as_str)
        .filter(|name| !name.starts_with('.'));
    names
        .min_by_key(|name| *name != DEFAULT_STAGE)
        .map(str::to_owned)
}

/// The name of the secret that holds the token. Forges do not allow a secret to be named like their
/// own token, such as `GITHUB_TOKEN`.
const DEFAULT_SECRET: &str = "VEND_TOKEN";

/// What the jobs need to know of a project.
pub struct Jobs<'a> {
    pub ci: Ci,
    /// The project's folder, from the top of the repository.
    pub project_dir: &'a RelPath,
    /// The variable that vend reads its token from.
    pub token: &'a str,
    pub installs: programs::Installs,
}

impl Jobs<'_> {
    /// The name under which the forge keeps the token.
    pub fn secret(&self) -> &str {
        let is_reserved = ["GITHUB_", "GITEA_", "FORGEJO_"]
            .iter()
            .any(|start| self.token.starts_with(start));
        if is_reserved && self.ci != Ci::Gitlab {
            DEFAULT_SECRET
        } else {
            self.token
        }
    }

    pub fn for_gitlab(&self, stage: &str, pipelines: GuardingPipelines) -> String {
        let mut blanks = self.blanks(
            include_str!("templates/gitlab-terraform.yml"),
            include_str!("templates/gitlab-terragrunt.yml"),
        );
        blanks.word("CHECK_RULE", pipelines.rule());
        blanks.word("STAGE", spell(stage));
        // GitLab caches only what is in the checkout.
        blanks.word("CACHE", "$CI_PROJECT_DIR/.vend-ci");
        blanks.part("BY_HAND", include_str!("templates/gitlab-by-hand.yml"));
        blanks.fill(include_str!("templates/gitlab.yml"))
    }

    /// The workflow files for GitHub, Gitea and Forgejo. There are two files, since only GitHub can
    /// tell a job which of several schedules started it.
    pub fn for_actions(&self) -> Vec<(RelPath, String)> {
        let mut blanks = self.blanks(
            include_str!("templates/actions-terraform.yml"),
            include_str!("templates/actions-terragrunt.yml"),
        );
        blanks.word("FORGE", self.ci.name());
        blanks.word("SECRET", self.secret());
        blanks.word("CACHE", "$RUNNER_TEMP/vend");
        blanks.part("SET_UP", include_str!("templates/actions-set-up.yml"));
        if self.ci == Ci::Github {
            blanks.part("RUNNER", include_str!("templates/github-runner.yml"));
            blanks.part("CHECK", include_str!("templates/github-check.yml"));
            blanks.part("MERGE_QUEUE", "merge_group:");
            blanks.word("FORMAT", " --format github");
        } else {
            blanks.part("RUNNER", include_str!("templates/gitea-runner.yml"));
            blanks.part("CHECK", include_str!("templates/gitea-check.yml"));
            blanks.part("MERGE_QUEUE", "");
            blanks.word("FORMAT", "");
            blanks.word(
                "RUNNER_LABEL",
                if self.ci == Ci::Gitea {
                    "ubuntu-latest"
                } else {
                    "docker"
                },
            );
        }
        let dir = RelPath::new(&format!(".{}/workflows", self.ci.name()));
        vec![
            (
                dir.join("vend.yml"),
                blanks.fill(include_str!("templates/actions.yml")),
            ),
            (
                dir.join("vend-train.yml"),
                blanks.fill(include_str!("templates/actions-train.yml")),
            ),
        ]
    }

    /// The placeholder values that are the same for all forges.
    fn blanks(&self, terraform_step: &'static str, terragrunt_step: &'static str) -> Blanks {
        let mut blanks = Blanks::default();
        if self.project_dir.is_root() {
            blanks.word("VEND", "vend");
        } else {
            blanks.word(
                "VEND",
                format!("vend -C {}", shell_word(self.project_dir.as_str())),
            );
        }
        blanks.word("VERSION", env!("CARGO_PKG_VERSION"));
        blanks.word("TOKEN", self.token);
        blanks.part("INSTALL_VEND", include_str!("templates/install-vend.sh"));
        blanks.part(
            "INSTALL_TERRAFORM",
            include_str!("templates/install-terraform.sh"),
        );
        blanks.part("CHECK_MERGED", include_str!("templates/check-merged.sh"));
        blanks.part("TRAIN", include_str!("templates/train.sh"));
        blanks.part(
            "INSTALL_TERRAGRUNT",
            include_str!("templates/install-terragrunt.sh"),
        );
        for (name, step, install) in [
            ("TERRAFORM", terraform_step, &self.installs.terraform),
            ("TERRAGRUNT", terragrunt_step, &self.installs.terragrunt),
        ] {
            blanks.part(
                &format!("{name}_STEP"),
                install.as_ref().map_or("", |_| step),
            );
            if let Some(programs::Install { download, version }) = install {
                blanks.word(name, download.program);
                blanks.word(&format!("{name}_VERSION"), version);
                blanks.word(&format!("{name}_RELEASES"), download.releases);
                blanks.word(&format!("{name}_TAG"), download.tag);
            }
        }
        blanks
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn parts_are_indented_and_words_stay_as_they_are() {
        let mut blanks = Blanks::default();
        blanks.part("STEPS", "- @NAME@\n- b\n");
        blanks.part("NOTHING", "");
        blanks.word("NAME", "@STEPS@ $1");
        assert_eq!(
            blanks.fill("a:\n  @STEPS@\n  @NOTHING@\n"),
            "a:\n  - @STEPS@ $1\n  - b\n"
        );
    }

    #[test]
    fn the_stage_is_one_that_the_pipeline_has() {
        for (text, stage) in [
            ("job: {script: x}", Some("test")),
            ("stages: [build, test]", Some("test")),
            ("stages: [.pre, plan, apply]", Some("plan")),
            (
                "stages: [plan]\njob: {script: !reference [.a, script]}",
                Some("plan"),
            ),
            ("include: other.yml", None),
            ("stages: [", None),
        ] {
            assert_eq!(
                stage_in(&RelPath::new(PIPELINE_FILE), text).as_deref(),
                stage,
                "{text}"
            );
        }
    }
}
