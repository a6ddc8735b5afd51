//! Anchors state addresses: finds the parts that follow the folder, and the values that would hold
//! them still.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::backend::{self, Setting};
use super::config::{Config, Naming};
use super::imports::Footprint;
use super::scope::{Scope, Text};
use super::{Resolver, homes, naming};
use crate::model::state::{Certainty, State};
use crate::model::{Diagnostic, InstanceId, RelPath, Result};
use crate::stacks::{Inputs, Instance};
use crate::syntax::template::{self, Template};
use crate::syntax::yaml::Node;

const WORKSPACE_TEMPLATE: &str = "terraform_workspace_template";
const WORKSPACE_PATTERN: &str = "terraform_workspace_pattern";
const WORKSPACE_NAME: &str = "terraform_workspace";
/// What an instance is pinned to, to see which parts of its address change.
const OTHER_FOLDER: &str = "another/folder";

/// Where a state is, with the values that put it there.
pub struct Address {
    pub state: State,
    workspace: Text,
    settings: Vec<Setting>,
}

impl Address {
    pub fn workspace(&self) -> &str {
        &self.workspace.text
    }

    fn of(mut scope: Scope<'_>, stack: &Text) -> Result<Self> {
        scope.stack = Some(stack.clone());
        scope.is_probing = true;
        let workspace = naming::workspace(&scope, stack)?;
        scope.workspace = Some(workspace.clone());
        let (state, settings) = backend::state(&scope)?;
        Ok(Self {
            state,
            workspace,
            settings,
        })
    }

    fn setting(&self, keys: &[String]) -> Option<&Text> {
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
    /// Whether a part of the address is `wanted`, in any folder.
    fn hold<'a>(&'a self, wanted: &Text, part: impl Fn(&'a Address) -> Option<&'a Text>) -> bool {
        wanted.certainty != Certainty::FollowsFolder
            && part(&self.now) == Some(wanted)
            && part(&self.repinned) == Some(wanted)
    }
}

/// An address from [`Addresses::repinned`], as people should see it.
pub fn with_placeholder(address: &str) -> String {
    address
        .replace(&OTHER_FOLDER.replace('/', "-"), "NEW-FOLDER")
        .replace(OTHER_FOLDER, "NEW-FOLDER")
}

/// How one instance of one stack file gets its address.
pub struct Addressing {
    pub id: InstanceId,
    pub home: RelPath,
    /// Only Terraform has them.
    pub addresses: Option<Addresses>,
    /// Its merged variables.
    pub variables: Node,
    pub reads: Arc<BTreeSet<RelPath>>,
    /// The instances that it inherits from.
    pub bases: Vec<String>,
    /// The key that decides the workspace now, which is the one to override.
    workspace_key: &'static str,
}

/// The addressing of all that the stack files of these instances define. One that cannot be
/// resolved is left out.
pub fn addressing<'a>(
    inputs: Inputs<'_>,
    instances: impl IntoIterator<Item = &'a Instance>,
) -> Vec<Addressing> {
    let resolver = Resolver::new(inputs);
    homes(instances)
        .par_iter()
        .flat_map_iter(|home| in_file(&resolver, home))
        .collect()
}

fn in_file(resolver: &Resolver<'_>, home: &RelPath) -> Vec<Addressing> {
    let mut footprint = Footprint::default();
    let found = resolver.visit(home, &mut footprint, |scope| Addressing::of(scope, home));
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

/// A value with its keys below an instance.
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

/// A value that an instance must get.
pub struct Need<'a> {
    pub of: &'a Addressing,
    pub at_home: KeyValue,
    /// The same for many stacks at once, where a shared file can say it.
    pub shared: Option<KeyValue>,
}

impl<'a> Need<'a> {
    pub fn new(of: &'a Addressing, keys: &[impl AsRef<str>], value: String) -> Self {
        let setting = KeyValue::new(keys, value);
        Self {
            of,
            shared: Some(setting.clone()),
            at_home: setting,
        }
    }
}

impl Addressing {
    fn of(scope: Scope<'_>, home: &RelPath) -> Result<Self> {
        let stack = naming::stack_name(&scope)?;
        let repinned = scope
            .own
            .with(&["metadata", "component"], OTHER_FOLDER.into());
        let other = Scope::new(
            scope.inputs,
            home,
            scope.root,
            scope.kind,
            scope.name,
            &repinned,
        )?;
        let is_set = |key: &&str| scope.get(&["metadata", key]).is_some();
        let mut addressing = Self {
            id: scope.id(&stack),
            home: home.clone(),
            addresses: None,
            variables: scope.get(&["vars"]).unwrap_or_else(Node::empty_map),
            reads: Arc::default(),
            bases: scope
                .lineage
                .bases
                .iter()
                .map(|(name, _)| (*name).to_owned())
                .collect(),
            workspace_key: [WORKSPACE_TEMPLATE, WORKSPACE_PATTERN]
                .into_iter()
                .find(is_set)
                .unwrap_or(WORKSPACE_NAME),
        };
        if scope.is_terraform() {
            addressing.addresses = Some(Addresses {
                now: Address::of(scope, &stack)?,
                repinned: Address::of(other, &stack)?,
            });
        }
        Ok(addressing)
    }

    /// What must be written for this instance to have `wanted`, both in its folder and in any
    /// other.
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
        // With no configuration the stack's name is a guess, and a workspace is never written from
        // one.
        if !addresses.hold(&wanted.workspace, |address| Some(&address.workspace))
            && !config.is_guess()
        {
            let workspace = self.literal("workspace", &wanted.workspace)?;
            let shared = if *self.id.stack == *workspace {
                workspace_named_after_stack(&config.naming)
            } else {
                None
            };
            needs.push(Need {
                of: self,
                at_home: KeyValue::new(&["metadata", self.workspace_key], workspace),
                shared,
            });
        }
        Ok(needs)
    }

    /// The text to write for a part of the address, which must be known in full.
    fn literal(&self, part: &str, value: &Text) -> Result<String> {
        if let Some(text) = value.known() {
            return Ok(text.to_owned());
        }
        let message = format!(
            "the {part} of {} follows the folder, and today's value cannot be worked out from `{}`",
            self.id, value.text
        );
        Diagnostic::error(message)
            .at(&self.home)
            .hint("write today's value there as literal text")
            .fail()
    }

    /// A warning for each variable that a change of folder would change too.
    pub fn inputs_that_follow(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        let mut pending = vec![&self.variables];
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            let template = node
                .as_str()
                .filter(|text| template::has_actions(text))
                .and_then(|text| Template::parse(text).ok());
            if template.is_some_and(|template| {
                template
                    .fields()
                    .any(|chain| chain == ["component"] || chain == ["metadata", "component"])
            }) {
                let warning = Diagnostic::warning(
                    "this input is made from the folder's name, so it changes with every version \
                     and will show in the plan",
                );
                warnings.push(
                    warning
                        .or_at(node.location())
                        .hint("write today's value, or use `.atmos_component`"),
                );
            }
        }
        warnings
    }
}

/// The rule that gives each stack's workspace the stack's own name.
fn workspace_named_after_stack(naming: &Naming) -> Option<KeyValue> {
    match naming {
        Naming::Pattern(pattern) => {
            let tokens: Vec<String> = naming::tokens(pattern)
                .map(|token| format!("{{{token}}}"))
                .collect();
            Some(KeyValue::new(
                &["metadata", WORKSPACE_PATTERN],
                tokens.join("-"),
            ))
        }
        Naming::Template(template) => Some(KeyValue::new(
            &["metadata", WORKSPACE_TEMPLATE],
            template.as_str()?.to_owned(),
        )),
        Naming::ManifestId => None,
    }
}
