//! Finds the parts of an Atmos state address that depend on the component's folder, and the
//! settings that would keep those parts fixed. Writing those settings is called *anchoring*.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::backend::{self, Setting};
use super::config::{Config, Naming};
use super::outline::Footprint;
use super::scope::{Scope, ValueText};
use super::{Resolver, generate, naming, stack_paths};
use crate::model::backend::{Certainty, State};
use crate::model::observer::Tally;
use crate::model::{Diagnostic, InstanceId, RelPath, Result, Site};
use crate::stacks::plan::state_files;
use crate::stacks::state::Moment;
use crate::stacks::{Backend, Inputs, Instance, Stacks};
use crate::syntax::template;
use crate::syntax::yaml::Node;

pub const WORKSPACE_TEMPLATE: &str = "terraform_workspace_template";
const WORKSPACE_PATTERN: &str = "terraform_workspace_pattern";
pub const WORKSPACE_NAME: &str = "terraform_workspace";
/// A made-up folder. vend pretends to pin an instance to it, to see which parts of the state
/// address change.
const OTHER_FOLDER: &str = "another/folder";

/// A state's location, with the workspace and backend settings that determine it.
pub struct Address {
    pub state: State,
    workspace: ValueText,
    settings: Vec<Setting>,
}

impl Address {
    pub fn workspace(&self) -> &str {
        &self.workspace.text
    }

    fn of(mut scope: Scope<'_>, stack: &ValueText) -> Result<Self> {
        scope.stack = Some(stack.clone());
        scope.is_probing = true;
        let workspace = naming::workspace(&scope, stack)?;
        scope.workspace = Some(workspace.clone());
        let (state, settings) = match generate::state(&scope) {
            Some(generated) => (generated, Vec::new()),
            None => backend::state(&scope)?,
        };
        Ok(Self {
            state,
            workspace,
            settings,
        })
    }

    fn setting(&self, keys: &[String]) -> Option<&ValueText> {
        let found = self.settings.iter().find(|setting| setting.keys == keys)?;
        Some(&found.value)
    }
}

/// An instance's address today, and the one that a pin to another folder would give.
pub struct Addresses {
    pub now: Address,
    pub repinned: Address,
}

impl Addresses {
    /// Whether a part of the address equals `wanted`, both in today's folder and in any other
    /// folder.
    fn hold<'a>(
        &'a self,
        wanted: &ValueText,
        part: impl Fn(&'a Address) -> Option<&'a ValueText>,
    ) -> bool {
        wanted.certainty != Certainty::FollowsFolder
            && part(&self.now) == Some(wanted)
            && part(&self.repinned) == Some(wanted)
    }
}

/// Formats an address from [`Addresses::repinned`] for a message, with `NEW-FOLDER` in place of the
/// made-up folder.
pub fn with_placeholder(address: &str) -> String {
    address
        .replace(&OTHER_FOLDER.replace('/', "-"), "NEW-FOLDER")
        .replace(OTHER_FOLDER, "NEW-FOLDER")
}

/// Everything that determines the state address of one instance in one stack file.
pub struct Addressing {
    pub id: InstanceId,
    pub stack_path: RelPath,
    /// The addresses, or `None` if the instance is not a Terraform component.
    pub addresses: Option<Addresses>,

    pub reads: Arc<BTreeSet<RelPath>>,
    /// The instances that this instance inherits from.
    pub bases: Vec<String>,
    /// The `metadata` key under which to write a workspace. `terraform_workspace_pattern` takes
    /// precedence over `terraform_workspace`.
    workspace_key: &'static str,
    /// The instance's `terraform_workspace_template`. It takes precedence over both other keys, but
    /// Atmos's schema does not accept it.
    workspace_template: Option<Node>,
    /// The place of a literal workspace in the stack's own file, if a pattern would give the same
    /// workspace.
    pub literal_workspace: Option<Site>,
}

/// Works out the addressing of every instance in the stack files of these instances. An instance
/// that cannot be resolved is left out.
pub fn addressing<'a>(
    inputs: Inputs<'_>,
    instances: impl IntoIterator<Item = &'a Instance>,
) -> Vec<Addressing> {
    let resolver = Resolver::new(inputs);
    let stack_paths = stack_paths(instances);
    let tally = Tally::new(
        inputs.observer,
        "Reading state addresses",
        stack_paths.len(),
    );
    stack_paths
        .par_iter()
        .flat_map_iter(|stack_path| tally.one(in_file(&resolver, stack_path)))
        .collect()
}

fn in_file(resolver: &Resolver<'_>, stack_path: &RelPath) -> Vec<Addressing> {
    let mut footprint = Footprint::default();
    let found = resolver.visit(stack_path, &mut footprint, |scope| {
        Addressing::of(scope, stack_path)
    });
    let reads = Arc::new(footprint.reads);
    found
        .into_iter()
        .flatten()
        .map(|addressing| Addressing {
            reads: reads.clone(),
            ..addressing
        })
        .collect()
}

/// A value to write, with the path of keys that leads to it from the instance.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyValue {
    pub keys: Vec<String>,
    pub value: String,
}

impl KeyValue {
    fn new(keys: &[impl AsRef<str>], value: String) -> Self {
        Self {
            keys: keys.iter().map(|key| key.as_ref().to_owned()).collect(),
            value,
        }
    }
}

/// A setting that must be written to keep an instance's state address fixed.
pub struct Need<'a> {
    pub of: &'a Addressing,
    pub in_own_stack: KeyValue,
    /// A form of the setting that works for many stacks at once, if there is one.
    pub shared: Option<KeyValue>,
}

impl<'a> Need<'a> {
    pub fn new(of: &'a Addressing, keys: &[impl AsRef<str>], value: String) -> Self {
        let setting = KeyValue::new(keys, value);
        Self {
            of,
            shared: Some(setting.clone()),
            in_own_stack: setting,
        }
    }
}

impl Addressing {
    fn of(scope: Scope<'_>, stack_path: &RelPath) -> Result<Self> {
        let stack = naming::stack_name(&scope)?;
        let repinned = scope
            .own
            .with(&["metadata", "component"], OTHER_FOLDER.into());
        let other = scope.with_own(&repinned)?;
        let has_pattern = scope.get(&["metadata", WORKSPACE_PATTERN]).is_some();
        let mut addressing = Self {
            id: scope.id(&stack),
            stack_path: stack_path.clone(),
            addresses: None,

            reads: Arc::default(),
            bases: scope
                .lineage
                .bases
                .iter()
                .map(|(name, _)| (*name).to_owned())
                .collect(),
            workspace_key: if has_pattern {
                WORKSPACE_PATTERN
            } else {
                WORKSPACE_NAME
            },
            workspace_template: scope.get(&["metadata", WORKSPACE_TEMPLATE]),
            literal_workspace: literal_workspace(&scope, &stack, stack_path),
        };
        if scope.is_terraform() {
            addressing.addresses = Some(Addresses {
                now: Address::of(scope, &stack)?,
                repinned: Address::of(other, &stack)?,
            });
        }
        Ok(addressing)
    }

    /// Lists the settings that would give this instance the `wanted` address, both in its current
    /// folder and in any other folder.
    pub fn needs(&self, wanted: &Address, config: &Config) -> Result<Vec<Need<'_>>> {
        let mut needs = Vec::new();
        let Some(addresses) = &self.addresses else {
            return Ok(needs);
        };
        for Setting { keys, value } in &wanted.settings {
            if !addresses.hold(value, |address| address.setting(keys)) {
                needs.push(Need::new(self, keys, self.literal(&keys.join("."), value)?));
            }
        }
        // Without `atmos.yaml` the stack's name is only a guess, and a workspace is never written
        // from a guess.
        if !addresses.hold(&wanted.workspace, |address| Some(&address.workspace))
            && !config.is_guess()
        {
            let workspace = self.literal("workspace", &wanted.workspace)?;
            let shared = workspace_rule(config, &self.id.stack, &workspace, self.workspace_key);
            needs.push(Need {
                of: self,
                in_own_stack: KeyValue::new(&["metadata", self.workspace_key], workspace),
                shared,
            });
        }
        Ok(needs)
    }

    /// Returns the instance's workspace template if adoption must remove it. That is the case if
    /// the template depends on the folder, or only repeats a name that can be written under a key
    /// that Atmos accepts.
    pub fn template_to_remove(&self, config: &Config) -> Option<&Node> {
        let template = self.workspace_template.as_ref()?;
        let addresses = self.addresses.as_ref()?;
        let is_stacks_name = matches!(&config.naming, Naming::Template(name) if name == template);
        let is_literal = !template::has_actions(template.as_str()?);
        let follows = addresses.now.workspace != addresses.repinned.workspace
            || template.as_str()?.contains(".component");
        (addresses.now.workspace.known().is_some() && (is_stacks_name || is_literal || follows))
            .then_some(template)
    }

    /// Returns the text to write for one part of the address. Fails unless that part is fully
    /// known.
    fn literal(&self, part: &str, value: &ValueText) -> Result<String> {
        if let Some(text) = value.known() {
            return Ok(text.to_owned());
        }
        let message = format!(
            "the {part} of {} depends on the folder, and today's value cannot be worked out from \
             `{}`",
            self.id, value.text
        );
        Diagnostic::error(message)
            .at(&self.stack_path)
            .hint("write today's value there as literal text")
            .fail()
    }
}

/// Finds a pattern or template that produces `workspace` from the stack's variables, as Atmos does
/// by default. With such a rule, a copy of the stack file for another region gets its own state.
///
/// For the stack `prod-ue1` the rule is `{stage}-{environment}` under `name_pattern`, and the text
/// of `name_template` otherwise. `key` is the `metadata` key that decides the workspace today.
fn workspace_rule(config: &Config, stack: &str, workspace: &str, key: &str) -> Option<KeyValue> {
    let suffix = workspace
        .strip_prefix(stack)
        .filter(|suffix| suffix.is_empty() || suffix.starts_with('-'))?;
    match &config.naming {
        Naming::Pattern(pattern) => {
            let tokens: Vec<String> = naming::tokens(pattern)
                .map(|token| format!("{{{token}}}"))
                .collect();
            Some(KeyValue::new(
                &["metadata", WORKSPACE_PATTERN],
                tokens.join("-") + suffix,
            ))
        }
        // Atmos renders a template in a stack only if templates are on, and with their delimiters.
        Naming::Template(name)
            if config.templates.enabled && config.templates.delimiters.is_none() =>
        {
            let name = name.as_str().filter(|name| !name.contains(['\n', '/']))?;
            Some(KeyValue::new(&["metadata", key], format!("{name}{suffix}")))
        }
        Naming::Template(_) | Naming::ManifestId => None,
    }
}

fn literal_workspace(scope: &Scope<'_>, stack: &ValueText, stack_path: &RelPath) -> Option<Site> {
    let written = scope.own.at(&["metadata", WORKSPACE_NAME])?;
    let site = written
        .site()
        .filter(|site| site.file == *stack_path && !site.file.name().ends_with(".tmpl"))?;
    let rule = workspace_rule(
        scope.inputs.atmos,
        stack.known()?,
        written.as_str()?,
        WORKSPACE_NAME,
    )?;
    let own = scope
        .own
        .with(&["metadata", &rule.keys[1]], rule.value.as_str().into());
    let by_rule = naming::workspace(&scope.with_own(&own).ok()?, stack).ok()?;
    let today = naming::workspace(scope, stack).ok()?;
    (by_rule == today && by_rule.known() == written.as_str()).then_some(site)
}

/// Why an instance is not safe to promote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Risk {
    Unversioned,
    AddressFollowsFolder {
        now: String,
        after: String,
    },
    LocalState {
        file: RelPath,
    },
    /// The workspace is literal text, so a copy of the stack file would share this instance's
    /// state.
    LiteralWorkspace {
        site: Site,
    },
}

impl Risk {
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Unversioned => "has no version folders",
            Self::AddressFollowsFolder { .. } => "its state address depends on the folder",
            Self::LocalState { .. } => "its state is a file in the folder",
            Self::LiteralWorkspace { .. } => "a copy of its stack file would share its state",
        }
    }
}

/// Lists the problems that would affect the next promotion of each instance.
pub fn risks<'s>(inputs: Inputs<'_>, stacks: &'s Stacks) -> Result<Vec<(&'s Instance, Risk)>> {
    let addressing = addressing(inputs, &stacks.instances);
    let by_id: HashMap<&InstanceId, &Addressing> =
        addressing.iter().map(|of| (&of.id, of)).collect();
    let mut moment = Moment::new(inputs.files, stacks);
    let mut local_states = BTreeMap::new();
    let mut risks = Vec::new();
    for instance in &stacks.instances {
        // A track keeps its folder from version to version.
        let Some(dir) = instance.dir() else { continue };
        if instance.is_on_track() {
            continue;
        };
        if instance.version.is_none() {
            risks.push((instance, Risk::Unversioned));
        }
        let Some(Addressing {
            addresses: Some(addresses),
            literal_workspace,
            ..
        }) = by_id.get(&instance.id)
        else {
            continue;
        };
        if let (Some(site), Some(_)) = (literal_workspace, &instance.version) {
            risks.push((instance, Risk::LiteralWorkspace { site: site.clone() }));
        }
        let mut state_at = |address: &Address| {
            moment.in_effect(instance, &address.state, Some(address.workspace()))
        };
        let in_effect = [state_at(&addresses.now)?, state_at(&addresses.repinned)?];
        let configured = [
            addresses.now.state.clone(),
            addresses.repinned.state.clone(),
        ];
        let is_local = |state: &State| matches!(state, State::InFolder { .. });
        let follows = |[now, after]: &[State; 2]| {
            !is_local(now)
                && (now != after
                    || matches!(
                        now,
                        State::Elsewhere {
                            certainty: Certainty::FollowsFolder,
                            ..
                        }
                    ))
        };
        if is_local(&in_effect[0]) {
            if !local_states.contains_key(dir) {
                local_states.insert(dir, state_files(inputs.files, dir)?);
            }
            if let Some(file) = local_states[dir].first() {
                risks.push((instance, Risk::LocalState { file: file.clone() }));
            }
        }
        let is_written = instance.backend == Backend::Written;
        if let Some([now, after]) = [Some(in_effect), (!is_written).then_some(configured)]
            .into_iter()
            .flatten()
            .find(follows)
        {
            risks.push((
                instance,
                Risk::AddressFollowsFolder {
                    now: now.to_string(),
                    after: with_placeholder(&after.to_string()),
                },
            ));
        }
    }
    Ok(risks)
}
