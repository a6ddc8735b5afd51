//! The text of each forge's job files.

use super::Ci;
use super::template::Blanks;
use crate::model::RelPath;
use crate::model::text::shell_word;
use crate::syntax::yaml::edit::spell;

/// Forges keep secrets from having the names of their own tokens.
const DEFAULT_SECRET: &str = "VEND_TOKEN";

/// The program that the train job installs.
#[derive(Clone, Copy)]
pub enum Planner {
    Terraform,
    OpenTofu,
}

/// What the jobs need to know of a project.
pub struct Jobs<'a> {
    pub ci: Ci,
    /// From the top of the repository.
    pub project_dir: &'a RelPath,
    /// The variable that vend reads its token from.
    pub token: &'a str,
    pub planner: Option<Planner>,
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

    pub fn for_gitlab(&self, stage: &str) -> String {
        let mut blanks = self.blanks(include_str!("templates/gitlab-terraform.yml"));
        blanks.word("STAGE", spell(stage));
        // GitLab caches only what is in the checkout.
        blanks.word("CACHE", "$CI_PROJECT_DIR/.vend-ci");
        blanks.part("BY_HAND", include_str!("templates/gitlab-by-hand.yml"));
        blanks.fill(include_str!("templates/gitlab.yml"))
    }

    /// Two files, since only GitHub tells a job which of several schedules started it.
    pub fn for_actions(&self) -> Vec<(RelPath, String)> {
        let mut blanks = self.blanks(include_str!("templates/actions-terraform.yml"));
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

    /// Those that all forges share.
    fn blanks(&self, terraform_step: &'static str) -> Blanks {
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
            "TERRAFORM_STEP",
            self.planner.map_or("", |_| terraform_step),
        );
        match self.planner {
            Some(Planner::Terraform) => {
                blanks.word("TERRAFORM", "terraform");
                blanks.word("TERRAFORM_VERSION", "1.11.4");
                blanks.word(
                    "TERRAFORM_RELEASES",
                    "https://releases.hashicorp.com/terraform",
                );
                blanks.word("TERRAFORM_TAG", "$version");
            }
            Some(Planner::OpenTofu) => {
                blanks.word("TERRAFORM", "tofu");
                blanks.word("TERRAFORM_VERSION", "1.11.5");
                blanks.word(
                    "TERRAFORM_RELEASES",
                    "https://github.com/opentofu/opentofu/releases/download",
                );
                blanks.word("TERRAFORM_TAG", "v$version");
            }
            None => {}
        }
        blanks
    }
}
