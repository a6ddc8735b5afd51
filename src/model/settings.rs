//! The sections of `vend.yaml`. `project::Settings` puts them together.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::{RelPath, Stage};
use crate::model::{Diagnostic, Result};

pub const SETTINGS_FILE: &str = "vend.yaml";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct StageSettings {
    /// The stage's name. If a stage has no other keys, you can write just its name.
    pub name: Stage,
    /// Globs of the stack names or files that belong to this stage, whatever their variables say.
    #[serde(default)]
    pub stacks: Vec<String>,
    /// Whether the stage is in the order of stages. A stage with `false`, such as a sandbox, may take any version.
    #[serde(default = "yes")]
    pub ordered: bool,
    /// How long a version must stay in this stage before the next stage may take it.
    #[serde(default)]
    pub soak: Option<Period>,
    /// Commands that must pass before this stage takes a version.
    #[serde(default, deserialize_with = "texts_or_maps")]
    #[schemars(with = "Vec<TextOrMap<Gate>>")]
    pub gates: Vec<Gate>,
    /// Whether every promotion into this stage is planned first.
    #[serde(default)]
    pub plan: bool,
    /// With `true`, a version counts as having run here only once a receipt says that it was
    /// applied. With `false`, the next stage does not wait for receipts. By default, it waits for
    /// each instance that has any receipt.
    #[serde(default)]
    pub require_applied: Option<bool>,
}

impl StageSettings {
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
            require_applied: None,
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
    /// A stage may skip to any version that the previous stage has passed.
    PreviousStage,
}

/// What becomes of the modules that a version calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(description = "")]
pub enum NestedModules {
    /// A version gets a copy of each local folder, range and branch that it calls.
    #[default]
    Fixed,
    /// A version also gets a copy of each exact remote version that it calls.
    Vendor,
    /// No call is changed, so upstream's files stay as Atmos would write them.
    Remote,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct HistorySettings {
    /// The folder for the generated Markdown pages, or `false` for no pages; `docs/version-history` by default.
    pub markdown: HistoryPages,
    /// The default branch, whose pins count as the facts. By default it is the remote's default
    /// branch, or else main or master.
    pub branch: Option<String>,
}

/// Where the history's pages go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a folder, or `false`")]
#[schemars(description = "", inline)]
pub enum HistoryPages {
    Switched(bool),
    Folder(RelPath),
}

impl Default for HistoryPages {
    fn default() -> Self {
        Self::Switched(true)
    }
}

impl HistoryPages {
    /// Returns the folder of the history's pages, or `None` if the pages are turned off.
    pub fn dir(&self) -> Option<RelPath> {
        match self {
            Self::Switched(is_on) => is_on.then(|| RelPath::new("docs/version-history")),
            Self::Folder(dir) => Some(dir.clone()),
        }
    }
}

/// A command that must pass before a stage takes a version.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Gate {
    /// A shell command, which runs in a copy of the project that has the edit. If a gate has no
    /// timeout, you can write just its command.
    pub run: String,
    /// How long the command may run; 10m by default.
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
/// root's stage, and `{name}` for what follows the colon in a stack's name, such as `prod-eu` in `app:prod-eu`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct RootSettings {
    /// Globs of the roots' folders.
    pub stacks: Vec<String>,
    /// The stages that each of these roots serves, where a workspace or an environment variable picks the stage.
    #[serde(default)]
    pub stages: Vec<Stage>,
    /// Values for `-backend-config`. Each is a file, relative to the root's folder, or a
    /// `key=value`.
    #[serde(default)]
    pub backend_config: Vec<String>,
    /// Files for `-var-file`, relative to the root's folder.
    #[serde(default)]
    pub var_files: Vec<String>,
    /// The workspace to select.
    pub workspace: Option<String>,
}

impl RootSettings {
    /// Refuses unknown placeholders. A misspelt placeholder would be taken as literal text, and
    /// would give all stacks the same state.
    pub fn validate(&self) -> Result<()> {
        let with_name = self
            .backend_config
            .iter()
            .chain(&self.workspace)
            .map(|text| (text, text.replace("{name}", "")));
        let mut all = with_name.chain(self.var_files.iter().map(|text| (text, text.clone())));
        let is_placeholder = |rest: &str| {
            rest.split_once('}')
                .is_some_and(|(word, _)| word != "stage" && word.chars().all(char::is_alphabetic))
        };
        match all.find(|(_, rest)| rest.split('{').skip(1).any(is_placeholder)) {
            Some((text, _)) => {
                Diagnostic::error(format!("`{text}` under `roots` has an unknown placeholder"))
                    .hint("use `{stage}`; `workspace` and `backend_config` may also have `{name}`")
                    .fail()
            }
            None => Ok(()),
        }
    }
}

/// One entry of `pins`: a version in a file that no tool's reader knows.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct DeclaredPin {
    /// The component's name, for use in commands.
    pub component: String,
    /// The file that holds the version in each stage. The path must contain `{stage}`, and may contain `{pipeline}` or `*`.
    pub file: String,
    /// A regular expression whose one group is the version.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// The dotted key of the version in a YAML, JSON, HCL or tfvars file. Use this instead of `match`.
    pub key: Option<String>,
    /// The repository or registry where the component's versions are published.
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct ReleaseSettings {
    /// Whether tests that create resources may run.
    pub allow_apply: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct RolloutSettings {
    /// Globs of the stacks that go first in their stage.
    pub canaries: Vec<String>,
    /// The kind of forge. It is needed unless the remote is on github.com, `*.ghe.com`, gitlab.com,
    /// gitea.com or codeberg.org.
    pub forge: Option<ForgeKind>,
    /// The address of the forge's REST API, if it cannot be worked out from the remote's address.
    pub api: Option<String>,
    /// The environment variable that holds the forge's token; by default `GITHUB_TOKEN`,
    /// `GITLAB_TOKEN` or `GITEA_TOKEN`.
    pub token_env: Option<String>,
    /// The name of an apply's commit status; `apply` by default. It may hold `{stack}`,
    /// `{instance}`, `{component}`, `{stage}` and `{pipeline}`.
    pub status: Option<String>,
    /// Other repositories to roll out in, instead of this one.
    pub projects: Vec<RemoteProject>,
    /// How old a release must be before a train takes it.
    pub min_age: Option<Period>,
    /// Globs of the components that no train takes.
    pub exclude: Vec<String>,
    /// Groups of components that get a train of their own.
    pub trains: Vec<TrainSettings>,
    /// Labels for pull requests.
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub struct Labels {
    /// The labels of a pull request in which every stack was planned, and no plan changes anything.
    pub empty_plans: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct TrainSettings {
    /// The train's name.
    pub name: String,
    /// Globs of the train's components. A component goes with the first train that matches it.
    pub components: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
    Forgejo,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct RemoteProject {
    /// The repository's git address.
    pub repository: String,
    /// The project's folder, if the project is not at the top of that repository.
    #[serde(default)]
    pub path: RelPath,
}

/// A length of time such as `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrZero")]
pub struct Period(pub SignedDuration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = if text == "0" {
            Ok(jiff::Span::new())
        } else {
            text.parse::<jiff::Span>()
        };
        let duration =
            span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let duration = duration.ok().filter(|duration| !duration.is_negative());
        duration.map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time such as `90s`, `1h30m` or `2d`")
        })
    }
}

/// Reads a duration that may be the bare `0`, which YAML parses as a number and not as text.
#[derive(JsonSchema)]
#[schemars(inline, extend("type" = ["string", "integer"], "pattern" = "^[+0-9Pp]"))]
#[schemars(extend("minimum" = 0, "maximum" = 0))]
struct TextOrZero;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backoff {
    Constant,
    Linear,
    Exponential { multiplier: f64 },
}

/// How often to try, and how long to wait in between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub max_attempts: u32,
    pub initial_delay: Duration,
    pub max_delay: Duration,
    pub max_elapsed: Duration,
    pub backoff: Backoff,
    /// The share of a delay, from 0 to 1, by which it may vary.
    pub jitter: f64,
}

impl Retry {
    pub fn once() -> Self {
        Self {
            max_attempts: 1,
            ..Self::default()
        }
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            initial_delay: Duration::from_millis(250),
            max_delay: Duration::from_secs(60),
            max_elapsed: Duration::from_secs(600),
            backoff: Backoff::Exponential { multiplier: 2.0 },
            jitter: 0.0,
        }
    }
}

impl Retry {
    /// The wait after failed attempt number `attempt`, or none when it is time to give up. `chance`
    /// is from -1 to 1.
    pub fn delay(&self, attempt: u32, elapsed: Duration, chance: f64) -> Option<Duration> {
        let factor = match self.backoff {
            Backoff::Constant => 1.0,
            Backoff::Linear => f64::from(attempt),
            Backoff::Exponential { multiplier } => multiplier.powf(f64::from(attempt - 1)),
        };
        let seconds = self.initial_delay.as_secs_f64() * factor * (1.0 + self.jitter * chance);
        let delay = Duration::try_from_secs_f64(seconds)
            .unwrap_or(self.max_delay)
            .min(self.max_delay);
        (attempt < self.max_attempts && elapsed.saturating_add(delay) < self.max_elapsed)
            .then_some(delay)
    }
}

/// A value written as a map, or as just the text of its main key.
pub struct TextOrMap<T>(T);

impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Deserialize<'de> for TextOrMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or a map")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                Ok(text.into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for TextOrMap<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("TextOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}

pub fn texts_or_maps<'de, D: Deserializer<'de>, T: Deserialize<'de> + for<'a> From<&'a str>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<TextOrMap<T>>::deserialize(deserializer)?
        .into_iter()
        .map(|item| item.0)
        .collect())
}

/// The default stages, each with its other spellings.
pub const DEFAULT_STAGES: [&[&str]; 3] = [
    &["dev", "development"],
    &["staging", "stage", "stg"],
    &["prod", "production", "prd"],
];

/// A stage's own name, and then its other spellings.
pub fn spellings_of(stage: &Stage) -> impl Iterator<Item = &str> {
    let others = DEFAULT_STAGES
        .into_iter()
        .filter(|spellings| spellings.contains(&stage.as_str()));
    std::iter::once(stage.as_str()).chain(others.flatten().copied())
}

/// The stages that a project knows, to recognise their other spellings by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StageNames(pub Vec<Stage>);

impl StageNames {
    /// The known stage that `name` is a spelling of, such as prod for `Production`.
    pub fn recognise(&self, name: &str) -> Option<&Stage> {
        let spelled = |spellings: &[&str], name: &str| {
            spellings
                .iter()
                .any(|spelling| spelling.eq_ignore_ascii_case(name))
        };
        self.0
            .iter()
            .find(|stage| stage.as_str().eq_ignore_ascii_case(name))
            .or_else(|| {
                let spellings = DEFAULT_STAGES
                    .into_iter()
                    .find(|spellings| spelled(spellings, name))?;
                self.0
                    .iter()
                    .find(|stage| spelled(spellings, stage.as_str()))
            })
    }

    /// The known stage that `name` is a spelling of, or else a new stage with that name.
    pub fn stage(&self, name: &str) -> Stage {
        self.recognise(name)
            .cloned()
            .unwrap_or_else(|| Stage::new(name))
    }
}
