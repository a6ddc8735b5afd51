//! The table of rules. A row makes a rule's name, level, schema and line in the manual, and
//! registers its check. A rule's name never changes.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Facts, Finding};
use crate::model::Result;

/// How a rule's findings count.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(description = "")]
pub enum Level {
    Error,
    Warning,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// The change since the base.
    Change,
    /// What a stage runs, where its state is, or whether that can be told.
    Safety,
    /// How modules and providers are pinned. A baseline holds only these.
    Practice,
}

/// Finds what breaks one rule, or several that need the same work.
type Check = fn(&Facts<'_>) -> Result<Vec<Finding>>;

macro_rules! rules {
    ($($rule:ident $name:literal $level:ident $topic:ident $(by $file:ident::$check:ident)? $summary:literal,)*) => {
        /// A rule of `vend check`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[schemars(description = "")]
        pub enum Rule { $(#[doc = $summary] #[serde(rename = $name)] $rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub fn default_level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }

            pub fn topic(self) -> Topic {
                match self { $(Self::$rule => Topic::$topic,)* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }
        }

        pub(super) const CHECKS: &[Check] = &[$($(super::$file::$check,)?)*];
    };
}

// `by` names the function that finds the rule. One that finds several is named at the first.
rules! {
    Unreadable "unreadable" Error Safety by coverage::problems
        "A stack, manifest, lock or history cannot be read",
    NotSeen "not-seen" Warning Safety by coverage::not_committed
        "Something that may hold pins was not read, or is not in git",
    MissingFolder "missing-folder" Error Safety by folders::missing
        "A pin names a folder that is not there",
    LockDrift "lock-drift" Error Safety by folders::drift
        "A vendored folder differs from the lock",
    StaleTrack "stale-track" Error Safety by folders::stale_tracks
        "A release track is not vendored at the version that its manifest names",
    VersionChanged "version-changed" Error Safety by versions::changed
        "A version no longer has the files, the called modules or the commit that it had",
    RollbackFile "rollback-file" Error Safety by callers::rollback_files
        "The file in which a rollback keeps its `moved` blocks has other code",
    UnstableState "unstable-state" Error Safety by states::unstable
        "The next move would change a state address, or leave local state behind",
    SharedState "shared-state" Error Safety by states::shared
        "Two stacks, or two Atmos instances, have one state address",
    UndeclaredState "undeclared-state" Warning Safety by states::undeclared "A root is applied for several stages, and `vend.yaml` does not say how their states differ",
    SharedDownload "shared-download" Error Safety by modules::shared_downloads
        "Atmos fetches two versions of a `source` into one folder",
    UnwrittenBackend "unwritten-backend" Warning Safety by states::unwritten
        "A stack's backend is not the one that its runs use",
    ToolDisagrees "tool-disagrees" Error Safety
        "Atmos or Terragrunt gives an instance other code or another state than vend does",
    StalePage "stale-page" Error Safety by history::stale_pages
        "A Markdown history disagrees with the record",
    UnconfirmedRecord "unconfirmed-record" Warning Safety by history::unconfirmed
        "A record tells of a move that no commit shows, or belongs to no component",
    Divergence "divergence" Error Safety by stages::standing
        "A stage is further behind the first than the settings allow. With `--base`, only a change that makes this worse fails",
    ShallowClone "shallow-clone" Error Safety
        "Git's history is needed, and the clone lacks it",
    RejectedPin "rejected-pin" Warning Safety
        "A rejected version is still pinned",
    StageAhead "stage-ahead" Warning Safety
        "A stage is on a newer version than the one before it",
    Hotfix "hotfix" Warning Safety
        "A stage is on a hotfix",
    LiteralWorkspace "literal-workspace" Warning Practice "An Atmos stack file has its workspace as literal text, so a copy of that file would share its state",
    IgnoredSetting "ignored-setting" Warning Practice
        "A stack sets something that has no effect",
    UnpinnedModule "unpinned-module" Error Practice by modules::loose_pins
        "A remote module has no version",
    BranchPin "branch-pin" Error Practice
        "A remote module follows a branch",
    ModuleRange "module-range" Warning Practice
        "A module is pinned to a range, which cannot be promoted",
    FloatingCall "floating-call" Warning Practice by nested::floating
        "A component calls a module whose code can change while its own version does not",
    UnreachableModules "unreachable-modules" Error Safety by nested::out_of_reach
        "An instance runs from a copy of its folder, which does not reach the version's copies of its modules",
    IgnoredModules "ignored-modules" Error Safety by folders::ignored "Git takes a vendored folder in, and ignores some of its locked files",
    ComputedPin "computed-pin" Warning Practice
        "A module takes its version from the environment or from several parts, which cannot be promoted",
    MixedVersions "mixed-versions" Warning Practice
        "A root pins one module at two versions, which cannot be promoted",
    SharedPin "shared-pin" Warning Practice
        "One literal pins several stages or components, so that none can be promoted",
    NestedPin "nested-pin" Off Practice by coverage::unmanaged
        "A remote module is pinned inside a local one, where no stage can have a version of its own",
    NoStage "no-stage" Off Practice
        "A pin is in no stage",
    MissingModule "missing-module" Off Practice
        "A root calls a folder that is not there, which may hide pins",
    GeneratedPin "generated-pin" Off Practice
        "A pin is in a file that is marked as generated",
    SharedModule "shared-module" Warning Practice by modules::shared "Several stages call one unversioned local module, and no receipt shows that `vend ready` orders their applies",
    UnfrozenChanges "unfrozen-changes" Warning Safety "The working folder of an in-house component has changes that no version holds",
    UnconstrainedProvider "unconstrained-provider" Error Practice by providers::in_roots
        "A root uses a provider with no valid constraint",
    UnboundedProvider "unbounded-provider" Error Practice
        "A root's provider constraint has no upper bound",
    NoRequiredVersion "no-required-version" Warning Practice
        "A root has no `required_version`",
    ProviderLockMissing "provider-lock-missing" Error Practice
        "A root that uses providers has no lock file",
    ProviderLockIgnored "provider-lock-ignored" Error Practice
        "Git ignores a root's provider lock file",
    ProviderLockStale "provider-lock-stale" Error Practice
        "A provider lock file lacks a provider, or is outside its constraint",
    ProviderLockPlatforms "provider-lock-platforms" Error Practice
        "A locked provider has fewer `h1:` hashes than there are `platforms`",
    MixedProviderUpgrade "mixed-provider-upgrade" Error Change by providers::mixed_upgrades
        "The change moves a locked provider along with other Terraform edits. It is a warning unless `providers` lists that provider",
    SkippedStage "skipped-stage" Error Change by moves::lockstep
        "The change takes a version that the previous stage has not passed",
    SkippedVersion "skipped-version" Error Change
        "The change leaves out a version that is owed, or promotes one instance twice",
    RejectedVersion "rejected-version" Error Change
        "The change takes a rejected version",
    AbandonedVersion "abandoned-version" Error Change
        "The change takes a version that the previous stage rolled back from",
    HeldVersion "held-version" Error Change
        "The change takes a version that this stage rolled back from, and `vend promote` did not name it",
    RiskyMove "risky-move" Warning Change by versions::destinations
        "The change makes a move that `vend promote` or `vend rollback` would warn of",
    InvalidInputs "invalid-inputs" Error Change by callers::of_moves
        "The change takes a version that requires an input which the stack lacks, or that drops a module argument which the stack sets",
    DoubtfulInputs "doubtful-inputs" Warning Change
        "The change takes a version that ignores an Atmos var or a Terragrunt input of the stack, or goes back to a version that its inputs do not fit",
    MovedBlocks "moved-blocks" Warning Change
        "The change goes back across a `moved` block without the reverse block, or goes up and keeps that block",
    StaleDefault "stale-default" Warning Change
        "The change adds an instance that inherits a version which its stage has left",
    UnplannedMove "unplanned-move" Warning Change
        "The change moves a stage up that has `plan: true` or gates, and no record shows that they ran",
    SeveralStages "several-stages" Error Change
        "The change moves a stage and the one before it to a new version at once",
    Soak "soak" Error Change
        "The change takes a version that is still soaking",
    NotApplied "not-applied" Error Change
        "The change takes a version that was not applied or that failed, or leaves one that was not applied",
    LostPatch "lost-patch" Error Change
        "The change takes a version that lacks a patch which the instance had",
    LeftLockstep "left-lockstep" Error Change by instances::departures
        "The change takes an instance off its versions or its source, or out of its stage",
    UnguardedStack "unguarded-stack" Warning Change by unguarded::stacks "The change leaves a stack with no earlier stage to try its versions",
    StateChanged "state-changed" Error Change by states::changed
        "The change gives an instance another state address",
    RemovedInstance "removed-instance" Warning Change by instances::removed
        "The change removes an instance, and leaves its state behind",
    LoosenedSettings "loosened-settings" Warning Change by settings::loosened
        "The change loosens stages, soaks, rules, `ignore` or the baseline",
    HistoryRewritten "history-rewritten" Error Change by history::rewritten
        "The change alters or removes history, other than by reverting a move",
}

impl Rule {
    /// Whether it tells of something that could not be seen.
    pub fn is_doubt(self) -> bool {
        matches!(self, Self::NotSeen | Self::Unreadable | Self::ShallowClone)
    }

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
}
