//! `vend.yaml`. Every key is optional.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::period::Period;
use super::rule::{Level, Rule};
use super::stage::{DEFAULT_STAGES, Pipeline};
use super::text::list;
use super::text_or_map::{TextOrMap, texts_or_maps};
use super::{Diagnostic, Instance, RelPath, Stage};

pub const SETTINGS_FILE: &str = "vend.yaml";

/// The settings of a vend project. Every key is optional.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "vend.yaml")]
pub struct Settings {
    /// The `atmos.yaml` to read, or its folder.
    pub atmos: Option<RelPath>,
    /// From first to last; dev, staging and prod by default.
    #[serde(deserialize_with = "stages")]
    #[schemars(with = "Vec<TextOrMap<StageSettings>>", length(min = 1))]
    pub stages: Vec<StageSettings>,
    /// Whether a stage must take every version that the one before it passed.
    pub lockstep: LockstepMode,
    /// Globs of stack files to leave out.
    pub ignore: Vec<String>,
    /// What each provider lock file must have hashes for, such as `linux_amd64`.
    pub platforms: Vec<String>,
    /// Where the history is shown.
    pub history: HistorySettings,
    /// The rules of `vend check`.
    pub check: CheckSettings,
    /// The program that plans and tests: `terraform`, `tofu` or a path.
    pub terraform: Option<String>,
    /// Git sources whose tags must be signed.
    pub signatures: Vec<Signers>,
    /// What `vend release` may do.
    pub release: ReleaseSettings,
    /// How `vend rollout` opens pull requests.
    pub rollout: RolloutSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            atmos: None,
            stages: DEFAULT_STAGES
                .iter()
                .map(|spellings| spellings[0].into())
                .collect(),
            lockstep: LockstepMode::default(),
            ignore: Vec::new(),
            platforms: Vec::new(),
            history: HistorySettings::default(),
            check: CheckSettings::default(),
            terraform: None,
            signatures: Vec::new(),
            release: ReleaseSettings::default(),
            rollout: RolloutSettings::default(),
        }
    }
}

impl Settings {
    pub fn pipeline(&self) -> Pipeline {
        Pipeline(
            self.stages
                .iter()
                .filter(|stage| stage.ordered)
                .map(|stage| stage.name.clone())
                .collect(),
        )
    }

    /// Every stage that is named here, ordered or not, to recognise spellings by.
    pub fn named_stages(&self) -> Pipeline {
        Pipeline(self.stages.iter().map(|stage| stage.name.clone()).collect())
    }

    pub fn stage(&self, stage: &Stage) -> Option<&StageSettings> {
        self.stages.iter().find(|settings| settings.name == *stage)
    }

    /// A misspelt stage drops the real one out of the order, and its gates with it.
    pub fn misspelt_stages(&self, instances: &[Instance]) -> Vec<Diagnostic> {
        let found: BTreeSet<&Stage> = instances
            .iter()
            .filter_map(|instance| instance.stage.as_ref())
            .collect();
        let is_unlisted = |instance: &&Instance| {
            instance
                .stage
                .as_ref()
                .and_then(|stage| self.stage(stage))
                .is_none()
        };
        let unlisted: BTreeSet<_> = instances
            .iter()
            .filter(is_unlisted)
            .map(|instance| &instance.id.stack)
            .collect();
        let is_default = |stage: &Stage| Self::default().stage(stage).is_some();
        let empty = self
            .pipeline()
            .0
            .into_iter()
            .filter(|stage| !found.contains(stage) && !is_default(stage));
        let warning = |stage| {
            Diagnostic::warning(format!(
                "no stack is in stage `{stage}`, while these are outside the order: {}",
                list(&unlisted)
            ))
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("correct the name, or give those stacks a stage with `ordered: false`")
        };
        empty
            .filter(|_| !unlisted.is_empty())
            .map(warning)
            .collect()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StageSettings {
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
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Lockstep")]
pub enum LockstepMode {
    #[default]
    /// A stage takes each version in turn.
    EveryVersion,
    /// A stage may skip to the version that the one before it runs.
    PreviousStage,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HistorySettings {
    /// The folder for the generated Markdown pages.
    pub markdown: RelPath,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            markdown: RelPath::new("docs/version-history"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    /// A shell command, run in a copy of the project that has the edit.
    pub run: String,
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    /// Levels in place of the rules' own.
    #[schemars(schema_with = "Rule::levels_schema")]
    pub rules: BTreeMap<Rule, Level>,
    pub exceptions: Vec<CheckException>,
    /// How many versions a stage may trail the first.
    pub max_versions_behind: Option<usize>,
    /// How many days a stage may trail the first.
    pub max_days_behind: Option<usize>,
}

/// Lets a rule's findings pass where every glob that is given matches.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckException {
    pub rule: Rule,
    pub component: Option<String>,
    pub stack: Option<String>,
    pub file: Option<String>,
    #[serde(deserialize_with = "reason")]
    pub reason: String,
}

fn reason<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::<String>::deserialize(deserializer)?
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| de::Error::custom("an exception needs a `reason`"))
}

/// Demands signed tags of the git sources that a glob matches.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signers {
    pub source: String,
    /// An SSH allowed-signers file. Without one, the user's own git set-up decides whom to trust.
    pub allowed_signers: Option<RelPath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReleaseSettings {
    /// Whether tests that create resources may run.
    pub allow_apply: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSettings {
    /// Globs of the stacks that go first in their stage.
    pub canaries: Vec<String>,
    /// Needed unless the remote is on github.com, gitlab.com or codeberg.org.
    pub forge: Option<ForgeKind>,
    /// The forge's REST address, where it does not follow from the remote's.
    pub api: Option<String>,
    /// The environment variable that holds the forge's token.
    pub token_env: Option<String>,
    /// The status that counts for a stack with no `apply/<stack>`.
    pub status: Option<String>,
    /// Other repositories to roll out in, instead of this one.
    pub projects: Vec<RemoteProject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
    Forgejo,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoteProject {
    pub repository: String,
    #[serde(default)]
    pub path: RelPath,
}

fn stages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<StageSettings>, D::Error> {
    let stages: Vec<StageSettings> = texts_or_maps(deserializer)?;
    if stages.is_empty()
        || stages
            .iter()
            .any(|stage| stage.name.as_str().trim().is_empty())
    {
        return Err(de::Error::custom(
            "`stages` needs at least one stage, each with a name",
        ));
    }
    for (index, stage) in stages.iter().enumerate() {
        if stages[..index].iter().any(|earlier| {
            earlier
                .name
                .as_str()
                .eq_ignore_ascii_case(stage.name.as_str())
        }) {
            return Err(de::Error::custom(format!(
                "stage `{}` is listed twice",
                stage.name
            )));
        }
    }
    Ok(stages)
}
