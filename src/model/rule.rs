//! The rules of `vend check`, and what they find. A rule's name never changes.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Diagnostic, Instance};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Off,
}

macro_rules! rules {
    ($($rule:ident $name:literal $level:ident $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum Rule {
            $(#[doc = $summary] #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub fn default_level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }
        }
    };
}

rules! {
    Unreadable "unreadable" Error "A stack, manifest, lock or history cannot be read",
    MissingFolder "missing-folder" Error "A pin names a folder that is not there",
    LockDrift "lock-drift" Error "A vendored folder differs from the lock",
    VersionChanged "version-changed" Error "A locked version no longer has the files that it had",
    UnstableState "unstable-state" Error "The next move would change a state address, or leave local state behind",
    SharedState "shared-state" Error "Two instances have one state address",
    StalePage "stale-page" Error "A Markdown history disagrees with the record",
    Divergence "divergence" Error "A stage is further behind the first than the settings allow",
    ShallowClone "shallow-clone" Error "Git's history is needed, and the clone lacks it",
    RejectedPin "rejected-pin" Warning "A rejected version is still pinned",
    StageAhead "stage-ahead" Warning "A stage is on a newer version than the one before it",
    Hotfix "hotfix" Warning "A stage is on a hotfix",
    IgnoredSetting "ignored-setting" Warning "A stack sets something that has no effect",
    UnpinnedModule "unpinned-module" Error "A remote module has no version",
    BranchPin "branch-pin" Error "A remote module follows a branch",
    ModuleRange "module-range" Warning "A module is pinned to a range, which cannot be promoted",
    ComputedPin "computed-pin" Warning "A module takes its version from a variable or local, which cannot be promoted",
    MixedVersions "mixed-versions" Warning "A root pins one module at two versions, which cannot be promoted",
    SharedModule "shared-module" Warning "Several stages call one unversioned local module",
    UnconstrainedProvider "unconstrained-provider" Error "A root uses a provider with no valid constraint",
    UnboundedProvider "unbounded-provider" Error "A root's provider constraint has no upper bound",
    NoRequiredVersion "no-required-version" Warning "A root has no `required_version`",
    ProviderLockMissing "provider-lock-missing" Error "A root that uses providers has no lock file",
    ProviderLockIgnored "provider-lock-ignored" Error "Git ignores a root's provider lock file",
    ProviderLockStale "provider-lock-stale" Error "A provider lock file lacks a provider, or is outside its constraint",
    ProviderLockPlatforms "provider-lock-platforms" Error "A locked provider has fewer `h1:` hashes than there are `platforms`",
    MixedProviderUpgrade "mixed-provider-upgrade" Error "The change moves a locked provider along with other Terraform edits",
    SkippedStage "skipped-stage" Error "The change takes a version that the previous stage has not passed",
    SkippedVersion "skipped-version" Error "The change leaves out a version that is owed, or promotes one instance twice",
    RejectedVersion "rejected-version" Error "The change takes a rejected version",
    AbandonedVersion "abandoned-version" Error "The change takes a version that the previous stage rolled back from",
    SeveralStages "several-stages" Error "The change moves a stage and the one before it to a new version at once",
    Soak "soak" Error "The change takes a version that is still soaking",
    LeftLockstep "left-lockstep" Error "The change takes an instance off its versions, or out of its stage",
    StateChanged "state-changed" Error "The change gives an instance another state address",
    HistoryRewritten "history-rewritten" Error "The change alters or removes history, other than by reverting a move",
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    pub rule: Rule,
    pub component: Option<String>,
    pub stack: Option<String>,
    /// The reason of the exception that covers it.
    pub excepted: Option<String>,
}

impl Rule {
    /// A map with every rule as a key, which editors can complete.
    pub fn levels_schema(generator: &mut SchemaGenerator) -> Schema {
        let level = generator.subschema_for::<Level>();
        let key = |rule: &Self| {
            (
                rule.name().to_owned(),
                json!({"description": rule.summary(), "allOf": [level]}),
            )
        };
        let keys: serde_json::Map<_, _> = Self::ALL.iter().map(key).collect();
        json_schema!({"type": "object", "properties": keys, "additionalProperties": false})
    }

    pub fn finds(self, diagnostic: Diagnostic) -> Finding {
        // A finding is a verdict, even on a move that only had to wait.
        Finding {
            diagnostic: diagnostic.caused_by(super::Cause::Other),
            rule: self,
            component: None,
            stack: None,
            excepted: None,
        }
    }
}

impl Finding {
    pub fn of(self, component: &str) -> Self {
        Self {
            component: Some(component.to_owned()),
            ..self
        }
    }

    /// Ties the finding to an instance, and to its pin unless it has a place already.
    pub fn on(self, instance: &Instance) -> Self {
        let component = instance.component.as_deref().map(str::to_owned);
        Self {
            diagnostic: self.diagnostic.or_at(instance.location()),
            component,
            stack: Some(instance.id.stack.to_string()),
            ..self
        }
    }
}
