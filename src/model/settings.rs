//! The sections of `vend.yaml`. `project::Settings` puts them together.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::period::Period;
use super::stage::{DEFAULT_STAGES, StageNames};
use super::text_or_map::{TextOrMap, texts_or_maps};
use super::{RelPath, Stage};

pub const SETTINGS_FILE: &str = "vend.yaml";

/// One entry of `stages`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct StageSettings {
    /// The stage's name. An entry may be just that.
    pub name: Stage,
    /// Globs of the stack names or files that belong to this stage, whatever their variables say.
    #[serde(default)]
    pub stacks: Vec<String>,
    /// False for a stage outside the order.
    #[serde(default = "yes")]
    pub ordered: bool,
    /// How long a version stays here before the next stage may take it.
    #[serde(default)]
    pub soak: Option<Period>,
    /// Commands that must pass before this stage takes a version.
    #[serde(default, deserialize_with = "texts_or_maps")]
    #[schemars(with = "Vec<TextOrMap<Gate>>")]
    pub gates: Vec<Gate>,
    /// Whether every promotion into this stage is planned first.
    #[serde(default)]
    pub plan: bool,
    /// Whether a version counts here only once a receipt says that it was applied.
    #[serde(default)]
    pub require_applied: bool,
}

impl StageSettings {
    /// Dev, staging and prod.
    pub fn defaults() -> Vec<Self> {
        DEFAULT_STAGES
            .iter()
            .map(|spellings| spellings[0].into())
            .collect()
    }
}

impl StageNames {
    /// Every stage that the settings name, ordered or not.
    pub fn of(stages: &[StageSettings]) -> Self {
        Self(stages.iter().map(|stage| stage.name.clone()).collect())
    }
}

fn yes() -> bool {
    true
}

impl From<&str> for StageSettings {
    fn from(name: &str) -> Self {
        Self {
            name: Stage::new(name),
            stacks: Vec::new(),
            ordered: true,
            soak: None,
            gates: Vec::new(),
            plan: false,
            require_applied: false,
        }
    }
}

/// Whether a stage may skip versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Lockstep")]
#[schemars(description = "")]
pub enum LockstepMode {
    #[default]
    /// A stage takes each version in turn.
    EveryVersion,
    /// A stage may skip to the version that the one before it runs.
    PreviousStage,
}

/// What becomes of the modules that a version calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(description = "")]
pub enum NestedModules {
    #[default]
    /// Terraform fetches them whenever it is initialised.
    Remote,
    /// They are locked and stored in the project, as part of the version.
    Vendor,
}

/// The `history` section.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct HistorySettings {
    /// The folder for the generated Markdown pages; `docs/version-history` by default.
    pub markdown: RelPath,
    /// The branch whose pins are the facts; by default origin's own, or else main or master.
    pub branch: Option<String>,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            markdown: RelPath::new("docs/version-history"),
            branch: None,
        }
    }
}

/// A command that must pass before a stage takes a version.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Gate {
    /// A shell command, run in a copy of the project that has the edit. An entry may be just that.
    pub run: String,
    /// How long it may run; 10m by default.
    #[serde(default = "ten_minutes")]
    pub timeout: Period,
}

fn ten_minutes() -> Period {
    Period(SignedDuration::from_mins(10))
}

impl From<&str> for Gate {
    fn from(run: &str) -> Self {
        Self {
            run: run.to_owned(),
            timeout: ten_minutes(),
        }
    }
}

/// One entry of `roots`: what a pipeline gives Terraform in some roots. `{stage}` stands for the
/// root's stage.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct RootSettings {
    /// Globs of the roots' folders.
    pub stacks: Vec<String>,
    /// Each as for `-backend-config`: a file, from the root's folder, or `key=value`.
    #[serde(default)]
    pub backend_config: Vec<String>,
    /// Each as for `-var-file`.
    #[serde(default)]
    pub var_files: Vec<String>,
    /// The workspace to select.
    pub workspace: Option<String>,
}

/// One entry of `pins`: a version in a file that no tool's reader knows.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct DeclaredPin {
    /// The name that commands know it by.
    pub component: String,
    /// A path with `{stage}`, and perhaps `{pipeline}` or `*`.
    pub file: String,
    /// A regular expression whose one group is the version.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// Instead of `match`: a dotted key in YAML, JSON, HCL or tfvars.
    pub key: Option<String>,
    /// Where its versions are published.
    pub source: Option<String>,
}

/// Demands signed tags of the git sources that a glob matches.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signers {
    /// A glob of git sources, such as `github.com/acme/**`.
    pub source: String,
    /// An SSH allowed-signers file. Without one, the user's own git set-up decides whom to trust.
    pub allowed_signers: Option<RelPath>,
}

/// The `release` section.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct ReleaseSettings {
    /// Whether tests that create resources may run.
    pub allow_apply: bool,
}

/// The `rollout` section.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct RolloutSettings {
    /// Globs of the stacks that go first in their stage.
    pub canaries: Vec<String>,
    /// Needed unless the remote is on github.com, `*.ghe.com`, gitlab.com, gitea.com or codeberg.org.
    pub forge: Option<ForgeKind>,
    /// The forge's REST address, where it does not follow from the remote's.
    pub api: Option<String>,
    /// The environment variable that holds the forge's token; by default `GITHUB_TOKEN`,
    /// `GITLAB_TOKEN` or `GITEA_TOKEN`.
    pub token_env: Option<String>,
    /// The status of an apply; `apply` by default. It may hold `{stack}`, `{instance}`,
    /// `{component}`, `{stage}` and `{pipeline}`.
    pub status: Option<String>,
    /// Other repositories to roll out in, instead of this one.
    pub projects: Vec<RemoteProject>,
    /// How old a release must be to board a train.
    pub min_age: Option<Period>,
    /// Globs of the components that no train takes.
    pub exclude: Vec<String>,
    /// Components that travel apart from the rest.
    pub trains: Vec<TrainSettings>,
}

/// One entry of `rollout.trains`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct TrainSettings {
    /// The train's name.
    pub name: String,
    /// Globs. The first train that matches a component takes it.
    pub components: Vec<String>,
}

/// The forges that vend can talk to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
    Forgejo,
}

/// One entry of `rollout.projects`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct RemoteProject {
    /// Its git address.
    pub repository: String,
    /// The project's folder, if it is not the top.
    #[serde(default)]
    pub path: RelPath,
}
