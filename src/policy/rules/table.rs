//! The table of rules. A row makes a rule's name, level, schema and line in the manual, and
//! registers its check. A rule's name never changes.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Facts, Finding};
use crate::model::Result;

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
    /// The rule is about the change since the base.
    Change,
    /// The rule is about what a stage runs, where its state is, or whether vend can tell.
    Safety,
    /// The rule is about how modules and providers are pinned. Only such findings can go into a
    /// baseline.
    Practice,
}

/// A function that finds the violations of one rule, or of several rules that need the same work.
type Check = fn(&Facts<'_>) -> Result<Vec<Finding>>;

macro_rules! rules {
    ($($rule:ident $name:literal $level:ident $topic:ident $(by $file:ident::$check:ident)? $summary:literal $example:literal,)*) => {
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

            /// A situation in which the rule reports a finding.
            pub fn example(self) -> &'static str {
                match self { $(Self::$rule => $example,)* }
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
        "A stack, manifest, lock or history cannot be read"
        "`envs/prod/main.tf` lacks a closing brace",
    NotSeen "not-seen" Warning Safety by coverage::not_committed
        "Something that may hold pins was not read, or is not in git"
        "A submodule is not cloned",
    MissingFolder "missing-folder" Error Safety by folders::missing
        "A pin names a folder that is not there, or the change takes a tag that its source lacks"
        "Prod is pinned to `vpc/1.3.0`, which nobody has pulled",
    LockDrift "lock-drift" Error Safety by folders::drift
        "A vendored folder differs from the lock"
        "Someone edited `vpc/1.2.0/main.tf`",
    StaleTrack "stale-track" Error Safety by folders::stale_tracks
        "A release track is not vendored at the version that its manifest names"
        "The manifest says 1.3.0 for `vpc/prod`, and the folder still has 1.2.0",
    VersionChanged "version-changed" Error Safety by versions::changed
        "A version no longer has the files, the called modules or the commit that it had"
        "The tag `v1.2.0` was moved after staging took it",
    RollbackFile "rollback-file" Error Safety by callers::rollback_files
        "The file that `vend rollback` wrote holds more than `moved` blocks"
        "Someone added a resource to `vend_rollback.tf`",
    UnstableState "unstable-state" Error Safety by states::unstable
        "The next move would change a state address, or leave local state behind"
        "An Atmos instance runs `vpc/1.2.0`, and its state key is made from that folder",
    SharedState "shared-state" Error Safety by states::shared
        "Two stacks, or two Atmos instances, have one state address"
        "`envs/prod-ew1` is a copy of `envs/prod` with the same backend `key`",
    UndeclaredState "undeclared-state" Warning Safety by states::undeclared
        "A root is applied for several stages, and `vend.yaml` does not say how their states differ"
        "`app` has `dev.tfvars` and `prod.tfvars`, and no entry under `roots`",
    SharedDownload "shared-download" Error Safety by modules::shared_downloads
        "Atmos fetches two versions of a `source` into one folder"
        "Dev's `source` is on 1.3.0 and prod's on 1.2.0, without `provision.workdir`",
    UnwrittenBackend "unwritten-backend" Warning Safety by states::unwritten
        "An Atmos stack declares a backend that its runs do not use"
        "The stack has an `s3` backend, and `auto_generate_backend_file` is off",
    ToolDisagrees "tool-disagrees" Error Safety
        "With `--confirm`, Atmos or Terragrunt gives an instance other code or another state than vend does"
        "`atmos describe component` shows another workspace",
    StalePage "stale-page" Error Safety by history::stale_pages
        "A Markdown history page disagrees with the history's records"
        "Someone edited `docs/version-history/vpc.md`",
    UnconfirmedRecord "unconfirmed-record" Warning Safety by history::unconfirmed
        "The history has a record of a move that no commit shows, or of a component that does not exist"
        "Two promotions were squashed into one commit",
    Divergence "divergence" Error Safety by stages::standing
        "A stage is further behind the first than the settings allow. With `--base`, only a change that makes this worse fails"
        "Prod is 4 versions behind dev, with `max_versions_behind: 3`",
    ShallowClone "shallow-clone" Error Safety
        "Git's history is needed, and the clone lacks it"
        "A job with `fetch-depth: 1` checks a pin that was edited by hand",
    RejectedPin "rejected-pin" Warning Safety
        "A rejected version is still pinned"
        "You rejected 1.2.0, and staging still runs it",
    StageAhead "stage-ahead" Warning Safety
        "A stage is on a newer version than the previous stage"
        "Staging rolled back from 1.2.0, and prod still runs it",
    Hotfix "hotfix" Warning Safety
        "A stage is on a hotfix"
        "Prod took 1.1.1 with `--hotfix`, and staging has not passed it yet",
    LiteralWorkspace "literal-workspace" Warning Practice
        "An Atmos stack file has its workspace as literal text, so a copy of that file would share its state"
        "`terraform_workspace: prod-ue1`",
    IgnoredSetting "ignored-setting" Warning Practice
        "A stack sets something that has no effect"
        "`settings.workspace_key_prefix`, which Atmos never reads",
    UnpinnedModule "unpinned-module" Error Practice by modules::loose_pins
        "A remote module has no version"
        "A git `source` without `?ref=`",
    BranchPin "branch-pin" Error Practice
        "A remote module follows a branch"
        "`?ref=main`",
    ModuleRange "module-range" Warning Practice
        "A module is pinned to a range, which cannot be promoted"
        "`version = \"~> 5.0\"`",
    FloatingCall "floating-call" Warning Practice by nested::floating
        "A component calls a module whose code can change while its own version does not"
        "`web-1.0.0` calls `../disk`, and has no copy of it",
    UnreachableModules "unreachable-modules" Error Safety by nested::out_of_reach
        "Terragrunt or Atmos copies only a part of a version folder, and that part lacks the modules that it calls"
        "A unit runs a subfolder of `vpc-1.0.0` that calls a copy in `_vend_modules`",
    IgnoredModules "ignored-modules" Error Safety by folders::ignored
        "Git ignores some locked files of a committed version folder"
        "`.gitignore` has `*.zip`, and the version has `handler.zip`",
    ComputedPin "computed-pin" Warning Practice
        "A module takes its version from the environment or from several parts, which cannot be promoted"
        "`?ref=${get_env(\"TAG\")}`",
    MixedVersions "mixed-versions" Warning Practice
        "A root pins one module at two versions, which cannot be promoted"
        "`envs/prod` calls `vpc` at v1.1.0 and at v1.2.0",
    SharedPin "shared-pin" Warning Practice
        "One version is written once for several stages or components, so none of them can move alone"
        "One root serves dev and prod, and has a single `?ref=`",
    NestedPin "nested-pin" Off Practice by coverage::unmanaged
        "A remote module is pinned inside a local one, where no stage can have a version of its own"
        "`modules/stack/main.tf` has `?ref=v1.2.0`",
    NoStage "no-stage" Off Practice
        "A pin is in no stage"
        "The root `bootstrap` calls a pinned module",
    MissingModule "missing-module" Off Practice
        "A root calls a folder that is not there, which may hide pins"
        "A script clones `../modules` before each apply",
    GeneratedPin "generated-pin" Off Practice
        "A pin is in a file that is marked as generated"
        "The file starts with `# DO NOT EDIT`",
    SharedModule "shared-module" Warning Practice by modules::shared
        "Several stages call one unversioned local module, and no receipt shows that `vend ready` orders their applies"
        "`envs/dev` and `envs/prod` both call `../../modules/app`",
    UnfrozenChanges "unfrozen-changes" Warning Safety
        "The working folder of an in-house component has changes that no version holds"
        "A fix was merged into `modules/web`, and nobody ran `vend pull web@1.1.0`",
    UnconstrainedProvider "unconstrained-provider" Error Practice by providers::in_roots
        "A root uses a provider with no valid constraint"
        "`required_providers` names `aws` without a `version`",
    UnboundedProvider "unbounded-provider" Error Practice
        "A root's provider constraint has no upper bound"
        "`version = \">= 5.0\"`",
    NoRequiredVersion "no-required-version" Warning Practice
        "A root has no `required_version`"
        "The root's `terraform` block has only a backend",
    ProviderLockMissing "provider-lock-missing" Error Practice
        "A root that uses providers has no lock file"
        "Nobody committed `.terraform.lock.hcl`",
    ProviderLockIgnored "provider-lock-ignored" Error Practice
        "Git ignores a root's provider lock file"
        "`.gitignore` has `.terraform*`",
    ProviderLockStale "provider-lock-stale" Error Practice
        "A provider lock file lacks a provider, or is outside its constraint"
        "The root asks for `~> 6.0`, and the lock file has 5.9.0",
    ProviderLockPlatforms "provider-lock-platforms" Error Practice
        "A locked provider has fewer `h1:` hashes than there are `platforms`"
        "`platforms` lists two platforms, and the lock file has one hash",
    MixedProviderUpgrade "mixed-provider-upgrade" Error Change by providers::mixed_upgrades
        "The change moves a locked provider along with other Terraform edits. It is a warning unless `providers` lists that provider"
        "One pull request upgrades `aws` and adds a bucket",
    SkippedStage "skipped-stage" Error Change by moves::lockstep
        "The change takes a version that the previous stage has not passed"
        "Prod takes 1.2.0 while staging is on 1.1.0",
    SkippedVersion "skipped-version" Error Change
        "The change leaves out a version that is owed, or promotes one instance twice"
        "Prod goes from 1.0.0 to 1.2.0, although staging also passed 1.1.0",
    RejectedVersion "rejected-version" Error Change
        "The change takes a rejected version"
        "A bot raises dev to 1.2.0 after `vend reject vpc@1.2.0`",
    AbandonedVersion "abandoned-version" Error Change
        "The change takes a version that the previous stage rolled back from"
        "Prod takes 1.2.0 after staging went from 1.2.0 back to 1.1.0",
    HeldVersion "held-version" Error Change
        "The change takes a version that this stage rolled back from, and `vend promote` did not name it"
        "A bot raises prod to 1.2.0 the day after prod rolled back from it",
    RiskyMove "risky-move" Warning Change by versions::destinations
        "The change makes a move that `vend promote` or `vend rollback` would warn of"
        "Prod leaves a hotfix for a version that may lack the fix",
    InvalidInputs "invalid-inputs" Error Change by callers::of_moves
        "The change takes a version that requires an input which the stack lacks, or that drops a module argument or an output which the root uses"
        "2.0.0 requires `cidr_block`, and the stack still sets `cidr`",
    DoubtfulInputs "doubtful-inputs" Warning Change by shared_inputs::findings
        "The change takes a version that ignores an Atmos var or a Terragrunt input of the stack, or goes back to a version that its inputs do not fit"
        "A stack sets the var `legacy`, which 2.0.0 no longer declares",
    MovedBlocks "moved-blocks" Warning Change
        "The change goes back across a `moved` block without the reverse block, or goes up and keeps that block"
        "Someone lowers the pin by hand, from a version that renamed a resource",
    StaleDefault "stale-default" Warning Change
        "The change adds an instance that inherits a version which its stage has left"
        "A new prod region inherits 1.0.0 from the catalog, while prod runs 1.2.0",
    UnplannedMove "unplanned-move" Warning Change
        "The change moves a stage up that has `plan: true` or gates, and no record shows that they ran"
        "Someone edits prod's pin by hand, and prod has `plan: true`",
    SeveralStages "several-stages" Error Change
        "The change moves a stage and the previous stage to a new version at once"
        "One pull request raises dev and staging to 1.3.0",
    Soak "soak" Error Change
        "The change takes a version that is still soaking"
        "Staging has `soak: 2d`, and took 1.2.0 yesterday",
    NotApplied "not-applied" Error Change
        "The change takes a version whose apply is missing or has failed. With `require_applied: true`, it also finds a stage that moves on before its own apply"
        "Prod takes 1.2.0, and staging's last receipt is for 1.1.0",
    LostPatch "lost-patch" Error Change
        "The change takes a version that lacks a patch which the instance had"
        "Prod goes from `1.2.0+p1` to the plain 1.3.0",
    LeftLockstep "left-lockstep" Error Change by instances::departures
        "The change takes an instance out of its stage, or points it at code that the previous stage does not run"
        "Prod's `source` changes from `app-1.0.0` to the working folder `app`",
    UnguardedStack "unguarded-stack" Warning Change by unguarded::stacks
        "The change leaves a stack with no earlier stage to try its versions"
        "A new team adds only `payments-prod`",
    StateChanged "state-changed" Error Change by states::changed
        "The change gives an instance another state address"
        "Prod's backend `key` changes",
    RemovedInstance "removed-instance" Warning Change by instances::removed
        "The change removes an instance, and leaves its state behind"
        "The `vpc` entry is deleted from prod's stack file",
    LoosenedSettings "loosened-settings" Warning Change by settings::loosened
        "The change loosens stages, soaks, rules, `ignore` or the baseline"
        "Staging's `soak` goes from `2d` to `1h`",
    HistoryRewritten "history-rewritten" Error Change by history::rewritten
        "The change alters or removes history, other than by reverting a move"
        "A hotfix's line is deleted from `.vend/history`",
}

impl Rule {
    /// Whether the rule reports something that could not be read, so that other findings may be
    /// missing.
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
