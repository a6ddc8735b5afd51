//! Reads and validates `vend.yaml`. The doc comments on the fields become the descriptions in the
//! JSON schema.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::de::Deserializer;
use serde::{Deserialize, de};

use crate::interface::Program;
use crate::model::settings::{
    DeclaredPin, HistorySettings, LockstepMode, NestedModules, ReleaseSettings, RolloutSettings,
    RootSettings, SETTINGS_FILE, Signers, StageNames, StageSettings, TextOrMap, texts_or_maps,
};
use crate::model::text::{list, unknown};
use crate::model::{ComponentId, Diagnostic, Error, Files, PipelineName, RelPath, Result, Stage};
use crate::policy::rules::CheckSettings;
use crate::stacks::terraform::providers;
use crate::stacks::{Declarations, Stacks};
use crate::syntax::yaml::{Node, typed};

/// The settings of a vend project. Every key is optional.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "vend.yaml")]
pub struct Settings {
    /// The `atmos.yaml` to read, or its folder, where there are several.
    pub atmos: Option<RelPath>,
    /// From first to last; dev, staging and prod by default.
    #[serde(deserialize_with = "stages")]
    #[schemars(with = "Vec<TextOrMap<StageSettings>>", length(min = 1))]
    pub stages: Vec<StageSettings>,
    /// Which versions a stage must take. By default it takes every version that the previous stage passed, in order. With
    /// `previous-stage` it may skip to any of those versions.
    pub lockstep: LockstepMode,
    /// Which of the modules that a version calls are copied into it; `fixed` by default.
    pub nested_modules: NestedModules,
    /// Paths that name a stack's stage or pipeline, such as `namespaces/{pipeline}-{stage}`.
    pub layout: Vec<String>,
    /// The value that names an Atmos stack's pipeline, such as `vars.tenant`.
    pub pipeline: Option<String>,
    /// Versions that are pinned in other files, such as a Helm chart's version in a YAML file.
    pub pins: Vec<DeclaredPin>,
    /// Providers that are components, each pinned by the lock file of every root.
    pub providers: Vec<String>,
    /// Globs of stack files or root folders to leave out.
    pub ignore: Vec<String>,
    /// The platforms that each provider lock file must have hashes for, such as `linux_amd64`.
    pub platforms: Vec<String>,
    /// Where the Markdown pages of the history are written.
    pub history: HistorySettings,
    /// The rules of `vend check`.
    pub check: CheckSettings,
    /// The program that plans and tests where a stack names none. By default `terraform`, or `tofu`
    /// if only that is installed.
    pub terraform: Option<String>,
    /// The arguments that your pipeline passes to Terraform roots. `{stage}` stands for a stack's
    /// stage, and `{name}` for the part of its name after the colon.
    pub roots: Vec<RootSettings>,
    /// Globs of the inputs that your pipeline supplies to Atmos components and Terragrunt units, as with `TF_VAR_`.
    pub supplied_inputs: Vec<String>,
    /// Globs of the stacks that have no state yet, so that a plan may start from none.
    pub not_deployed: Vec<String>,
    /// Git sources whose tags must be signed.
    pub signatures: Vec<Signers>,
    /// The limits on the releases that `vend release` may tag.
    pub release: ReleaseSettings,
    /// How `vend rollout` opens pull requests.
    pub rollout: RolloutSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            atmos: None,
            stages: StageSettings::defaults(),
            lockstep: LockstepMode::default(),
            nested_modules: NestedModules::default(),
            layout: Vec::new(),
            pipeline: None,
            pins: Vec::new(),
            providers: Vec::new(),
            ignore: Vec::new(),
            platforms: Vec::new(),
            history: HistorySettings::default(),
            check: CheckSettings::default(),
            terraform: None,
            roots: Vec::new(),
            supplied_inputs: Vec::new(),
            not_deployed: Vec::new(),
            signatures: Vec::new(),
            release: ReleaseSettings::default(),
            rollout: RolloutSettings::default(),
        }
    }
}

impl Settings {
    pub fn load(files: &dyn Files) -> Result<Self> {
        let path = RelPath::new(SETTINGS_FILE);
        let misnamed = RelPath::new("vend.yml");
        if !files.is_file(&path) && files.is_file(&misnamed) {
            return Diagnostic::error("vend reads its settings only from vend.yaml")
                .at(&misnamed)
                .hint("rename the file")
                .fail();
        }
        let text = files.text(&path)?.unwrap_or_default();
        // This parse has the limits on nesting and aliases, and the better messages.
        if Node::parse(&path, &text)?.is_null() {
            return Ok(Self::default());
        }
        let settings: Self = typed::parse(&path, &text).map_err(|error| {
            error.map(|problem| problem.hint("docs/reference/settings.md lists every setting"))
        })?;
        let markdown = settings.history.markdown.dir().unwrap_or_default();
        if markdown.is_outside() || markdown.segments().any(|name| name == ".git") {
            return Diagnostic::error(format!(
                "`history.markdown` is `{markdown}`, which is not inside the project"
            ))
            .at(&path)
            .hint("name a folder inside it")
            .fail();
        }
        settings
            .declarations()
            .validate()
            .and_then(|()| Error::collect(settings.roots.iter().map(RootSettings::validate)))
            .map_err(|error| error.or_at(Some((&path).into())))?;
        let names = StageNames::of(&settings.stages);
        if let Some(stranger) = settings
            .roots
            .iter()
            .flat_map(|root| &root.stages)
            .find(|stage| names.recognise(stage.as_str()).is_none())
        {
            return unknown(
                "stage",
                stranger.as_str(),
                names.0.iter().map(Stage::as_str),
            )
            .at(&path)
            .hint("a stage under `roots` must be one of `stages`")
            .fail();
        }
        Ok(settings)
    }

    pub fn declarations(&self) -> Declarations<'_> {
        Declarations {
            layout: &self.layout,
            pipeline: self.pipeline.as_deref(),
            pins: &self.pins,
            providers: &self.providers,
        }
    }

    /// Returns the declared pins with which to read a past commit. These are today's pins, plus the
    /// files that the same components had in the `former` settings. A pin therefore keeps its
    /// history when its file is renamed.
    pub(super) fn pins_with_former(&self, former: &Self) -> Vec<DeclaredPin> {
        let was_renamed = |old: &&DeclaredPin| {
            let mut today = self
                .pins
                .iter()
                .filter(|pin| pin.component == old.component)
                .peekable();
            today.peek().is_some() && today.all(|pin| pin.file != old.file)
        };
        self.pins
            .iter()
            .chain(former.pins.iter().filter(was_renamed))
            .cloned()
            .collect()
    }

    pub fn program(&self) -> Option<Program> {
        Program::named(self.terraform.as_deref()?)
    }

    pub fn stage(&self, stage: &Stage) -> Option<&StageSettings> {
        self.stages.iter().find(|settings| settings.name == *stage)
    }

    /// Warns about a pipeline key or a provider that matches nothing. A misspelling would otherwise
    /// leave pins out of lockstep without any message.
    pub(super) fn unused_declarations(&self, stacks: &Stacks) -> Vec<Diagnostic> {
        let mut unused = Vec::new();
        if let Some(key) = &self.pipeline
            && stacks.instances.iter().all(|instance| {
                instance
                    .pipeline
                    .as_ref()
                    .is_none_or(PipelineName::is_default)
            })
        {
            unused.push(format!("no stack sets `{key}`, so all are in one pipeline"));
        }
        for provider in self.providers.iter().filter(|provider| {
            stacks
                .of(&ComponentId::new(&providers::address(provider)))
                .next()
                .is_none()
        }) {
            unused.push(format!("no lock file has the provider {provider}"));
        }
        unused
            .into_iter()
            .map(|message| {
                Diagnostic::warning(message)
                    .at(&RelPath::new(SETTINGS_FILE))
                    .hint("correct the name")
            })
            .collect()
    }

    /// Warns about a stage name that looks misspelt. A misspelling would drop the real stage, and
    /// its gates, out of the order.
    pub(super) fn misspelt_stages(&self, stacks: &Stacks) -> Vec<Diagnostic> {
        let is_listed = |stage: &Stage| self.stage(stage).is_some();
        let unlisted: BTreeSet<_> = stacks
            .instances
            .iter()
            .filter(|instance| !instance.stage.as_ref().is_some_and(is_listed))
            .map(|instance| &instance.id.stack)
            .collect();
        if unlisted.is_empty() {
            return Vec::new();
        }
        let in_use: BTreeSet<&Stage> = stacks.stages().collect();
        let defaults = Self::default();
        let mut warnings = Vec::new();
        for StageSettings { name, ordered, .. } in &self.stages {
            let has_root = || {
                stacks.roots.iter().any(|root| {
                    root.as_str()
                        .split(['/', '-', '_'])
                        .any(|word| word == name.as_str())
                })
            };
            if *ordered && !in_use.contains(name) && defaults.stage(name).is_none() && !has_root() {
                let message = format!(
                    "no stack is in stage `{name}`, while these stages are not in vend.yaml: {}",
                    list(&unlisted)
                );
                warnings.push(
                    Diagnostic::warning(message)
                        .at(&RelPath::new(SETTINGS_FILE))
                        .hint(
                            "correct the name, or give those stacks a stage with `ordered: false`",
                        ),
                );
            }
        }
        warnings
    }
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
