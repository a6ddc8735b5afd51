//! `vend.yaml`. Every key is optional.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::rule::{Level, Rule};
use super::stage::{DEFAULT_STAGES, Pipeline};
use super::words::list;
use super::{Diagnostic, Instance, RelPath, Stage};

pub const SETTINGS_FILE: &str = "vend.yaml";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The `atmos.yaml` to read, or its folder.
    pub atmos: Option<RelPath>,
    #[serde(deserialize_with = "stages")]
    pub stages: Vec<StageSettings>,
    pub lockstep: Lockstep,
    /// Globs of stack files to leave out.
    pub ignore: Vec<String>,
    /// What each provider lock file must have hashes for, such as `linux_amd64`.
    pub platforms: Vec<String>,
    pub history: HistorySettings,
    pub check: CheckSettings,
    /// The program that plans and tests: `terraform`, `tofu` or a path.
    pub terraform: Option<String>,
    pub signatures: Vec<Signers>,
    pub release: ReleaseSettings,
    pub rollout: RolloutSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            atmos: None,
            stages: DEFAULT_STAGES.iter().map(|spellings| spellings[0].into()).collect(),
            lockstep: Lockstep::default(),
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
        Pipeline(self.stages.iter().filter(|stage| stage.ordered).map(|stage| stage.name.clone()).collect())
    }

    pub fn stage(&self, stage: &Stage) -> Option<&StageSettings> {
        self.stages.iter().find(|settings| settings.name == *stage)
    }

    /// A misspelt stage drops the real one out of the order, and its gates with it.
    pub fn misspelt_stages(&self, instances: &[Instance]) -> Vec<Diagnostic> {
        let found: BTreeSet<&Stage> = instances.iter().filter_map(|instance| instance.stage.as_ref()).collect();
        let is_unlisted = |instance: &&Instance| instance.stage.as_ref().and_then(|stage| self.stage(stage)).is_none();
        let unlisted: BTreeSet<_> = instances.iter().filter(is_unlisted).map(|instance| &instance.id.stack).collect();
        let is_default = |stage: &Stage| Self::default().stage(stage).is_some();
        let empty = self.pipeline().0.into_iter().filter(|stage| !found.contains(stage) && !is_default(stage));
        let warning = |stage| {
            Diagnostic::warning(format!(
                "no stack is in stage `{stage}`, while these are outside the order: {}",
                list(&unlisted)
            ))
            .at(&RelPath::new(SETTINGS_FILE))
            .hint("correct the name, or give those stacks a stage with `ordered: false`")
        };
        empty.filter(|_| !unlisted.is_empty()).map(warning).collect()
    }
}

#[derive(Clone, Debug, Deserialize)]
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
        Self { name: Stage::new(name), stacks: Vec::new(), ordered: true, soak: None, gates: Vec::new(), plan: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lockstep {
    #[default]
    EveryVersion,
    PreviousStage,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistorySettings {
    /// The folder for the generated Markdown pages.
    pub markdown: RelPath,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { markdown: RelPath::new("docs/version-history") }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub run: String,
    #[serde(default = "ten_minutes")]
    pub timeout: Period,
}

fn ten_minutes() -> Period {
    Period(SignedDuration::from_mins(10))
}

impl From<&str> for Gate {
    fn from(run: &str) -> Self {
        Self { run: run.to_owned(), timeout: ten_minutes() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    pub rules: BTreeMap<Rule, Level>,
    pub exceptions: Vec<CheckException>,
    pub max_versions_behind: Option<usize>,
    pub max_days_behind: Option<usize>,
}

/// Lets a rule's findings pass where every glob that is given matches.
#[derive(Clone, Debug, Deserialize)]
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
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signers {
    pub source: String,
    /// An SSH allowed-signers file. Without one, the user's own git set-up decides whom to trust.
    pub allowed_signers: Option<RelPath>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReleaseSettings {
    pub allow_apply: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSettings {
    /// Globs of the stacks that go first in their stage.
    pub canaries: Vec<String>,
    pub forge: Option<ForgeKind>,
    /// The forge's REST address, where it does not follow from the remote's.
    pub api: Option<String>,
    pub token_env: Option<String>,
    /// The status that counts for a stack with no `apply/<stack>`.
    pub status: Option<String>,
    /// Other repositories to roll out in, instead of this one.
    pub projects: Vec<RemoteProject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitlab,
    #[serde(alias = "forgejo")]
    Gitea,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoteProject {
    pub repository: String,
    #[serde(default)]
    pub path: RelPath,
}

/// A length of time such as `90s`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub SignedDuration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = if text == "0" { Ok(jiff::Span::new()) } else { text.parse::<jiff::Span>() };
        let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let duration = duration.ok().filter(|duration| !duration.is_negative());
        duration.map(Self).ok_or_else(|| format!("`{text}` is not a length of time such as `90s`, `1h30m` or `2d`"))
    }
}

/// A value written as a map, or as just the text of its main key.
struct TextOrMap<T>(T);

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

fn texts_or_maps<'de, D: Deserializer<'de>, T: Deserialize<'de> + for<'a> From<&'a str>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<TextOrMap<T>>::deserialize(deserializer)?.into_iter().map(|item| item.0).collect())
}

fn stages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<StageSettings>, D::Error> {
    let stages: Vec<StageSettings> = texts_or_maps(deserializer)?;
    if stages.is_empty() || stages.iter().any(|stage| stage.name.as_str().trim().is_empty()) {
        return Err(de::Error::custom("`stages` needs at least one stage, each with a name"));
    }
    for (index, stage) in stages.iter().enumerate() {
        if stages[..index].iter().any(|earlier| earlier.name.as_str().eq_ignore_ascii_case(stage.name.as_str())) {
            return Err(de::Error::custom(format!("stage `{}` is listed twice", stage.name)));
        }
    }
    Ok(stages)
}
