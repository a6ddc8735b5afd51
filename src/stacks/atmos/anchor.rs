//! Anchors state addresses: finds the parts that follow the folder, and writes today's values out
//! in few places.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::backend::{self, Setting};
use super::config::Naming;
use super::scope::{Scope, Text};
use super::{Resolver, naming};
use crate::model::instance::TERRAFORM;
use crate::model::state::{Certainty, State};
use crate::model::{Diagnostic, Files, InstanceId, RelPath, Result};
use crate::stacks::Inputs;
use crate::stacks::edit::Edits;
use crate::syntax::template::{self, Template};
use crate::syntax::yaml::Node;

/// The keys that name a workspace, strongest first.
const WORKSPACE_KEYS: [&str; 3] = [
    "terraform_workspace_template",
    "terraform_workspace_pattern",
    "terraform_workspace",
];

pub struct Address {
    pub state: State,
    workspace: Text,
    settings: Vec<Setting>,
}

impl Address {
    pub fn workspace(&self) -> &str {
        &self.workspace.text
    }
}

/// How one instance of one stack file gets its address.
pub struct Addressing {
    pub id: InstanceId,
    pub home: RelPath,
    /// Today's address, and the one that a pin to another folder would give. Only Terraform has
    /// them.
    pub addresses: Option<(Address, Address)>,
    /// Its merged variables.
    pub variables: Node,
    pub reads: Arc<BTreeSet<RelPath>>,
    bases: Vec<String>,
    /// The key that decides the workspace now, which is the one to override.
    workspace_key: &'static str,
}

impl Resolver<'_> {
    pub fn addressing(&self, home: &RelPath) -> Vec<Addressing> {
        let mut reads = BTreeSet::new();
        let found = self.visit(home, &mut reads, |scope| {
            let stack = naming::stack_name(&scope)?;
            let repinned = scope
                .own
                .with(&["metadata", "component"], "another/folder".into());
            let other = Scope::new(
                self.inputs,
                home,
                scope.root,
                scope.kind,
                scope.name,
                &repinned,
            )?;
            Ok(Addressing {
                id: InstanceId {
                    stack: stack.known().unwrap_or(scope.manifest_id()).into(),
                    kind: scope.kind.clone(),
                    name: scope.name.clone(),
                },
                home: home.clone(),
                variables: scope.get(&["vars"]).unwrap_or_else(Node::empty_map),
                reads: Arc::default(),
                bases: scope
                    .lineage
                    .bases
                    .iter()
                    .map(|(name, _)| (*name).to_owned())
                    .collect(),
                workspace_key: WORKSPACE_KEYS
                    .into_iter()
                    .find(|key| scope.get(&["metadata", key]).is_some())
                    .unwrap_or(WORKSPACE_KEYS[2]),
                addresses: (&**scope.kind == TERRAFORM)
                    .then(|| {
                        Ok::<_, crate::model::Error>((
                            address(scope, &stack)?,
                            address(other, &stack)?,
                        ))
                    })
                    .transpose()?,
            })
        });
        let reads = Arc::new(reads);
        found
            .into_iter()
            .flatten()
            .map(|addressing| Addressing {
                reads: reads.clone(),
                ..addressing
            })
            .collect()
    }
}

fn address(mut scope: Scope<'_>, stack: &Text) -> Result<Address> {
    (scope.stack, scope.is_probing) = (Some(stack.clone()), true);
    let workspace = naming::workspace(&scope, stack)?;
    scope.workspace = Some(workspace.clone());
    let (state, settings) = backend::state(&scope)?;
    Ok(Address {
        state,
        workspace,
        settings,
    })
}

/// A value that an instance must get.
pub struct Need<'a> {
    pub of: &'a Addressing,
    keys: Vec<String>,
    value: String,
    /// The same for many stacks at once, as keys and a value for a shared file.
    shared: Option<(Vec<String>, String)>,
}

impl<'a> Need<'a> {
    pub fn new(of: &'a Addressing, keys: &[&str], value: String) -> Self {
        let keys: Vec<String> = keys.iter().map(|key| (*key).to_owned()).collect();
        Self {
            of,
            shared: Some((keys.clone(), value.clone())),
            keys,
            value,
        }
    }
}

impl Addressing {
    /// What must be written for this instance to have `wanted`, both in its folder and in any
    /// other.
    pub fn needs(&self, wanted: &Address, inputs: Inputs<'_>) -> Result<Vec<Need<'_>>> {
        let Some((now, repinned)) = &self.addresses else {
            return Ok(Vec::new());
        };
        let unknown = |what: &str, value: &Text| {
            let message = format!(
                "the {what} of {} follows the folder, and today's value cannot be worked out from \
                 `{}`",
                self.id, value.text
            );
            Diagnostic::error(message)
                .at(&self.home)
                .hint("write today's value there as literal text")
                .fail()
        };
        let mut needs = Vec::new();
        let holds = |wanted: &Text, found: Option<&Text>| {
            found == Some(wanted) && wanted.certainty != Certainty::FollowsFolder
        };
        for Setting { keys, value } in &wanted.settings {
            let has = |address: &Address| {
                holds(
                    value,
                    address
                        .settings
                        .iter()
                        .find(|setting| setting.keys == *keys)
                        .map(|setting| &setting.value),
                )
            };
            match value.known() {
                _ if has(now) && has(repinned) => {}
                Some(text) => needs.push(Need::new(
                    self,
                    &keys.iter().map(String::as_str).collect::<Vec<_>>(),
                    text.to_owned(),
                )),
                None => return unknown(&keys.join("."), value),
            }
        }
        // With no configuration the stack's name is a guess, and a workspace is never written from
        // one.
        let is_kept = holds(&wanted.workspace, Some(&now.workspace))
            && holds(&wanted.workspace, Some(&repinned.workspace));
        if !is_kept && !inputs.atmos.is_guess() {
            let Some(workspace) = wanted.workspace.known() else {
                return unknown("workspace", &wanted.workspace);
            };
            let mut need = Need::new(
                self,
                &["metadata", self.workspace_key],
                workspace.to_owned(),
            );
            let rule = match &inputs.atmos.naming {
                Naming::Pattern(pattern) => Some((
                    WORKSPACE_KEYS[1],
                    naming::tokens(pattern)
                        .map(|token| format!("{{{token}}}"))
                        .collect::<Vec<_>>()
                        .join("-"),
                )),
                Naming::Template(template) => template
                    .as_str()
                    .map(|template| (WORKSPACE_KEYS[0], template.to_owned())),
                Naming::ManifestId => None,
            };
            need.shared = rule
                .filter(|_| *self.id.stack == *workspace)
                .map(|(key, rule)| (vec!["metadata".to_owned(), key.to_owned()], rule));
            needs.push(need);
        }
        Ok(needs)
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

    fn inherits(&self, file: &RelPath, kind: &str, entry: &str) -> bool {
        &*self.id.kind == kind
            && (&*self.id.name == entry || self.bases.iter().any(|base| base == entry))
            && self.reads.contains(file)
    }
}

/// Writes each need in its stack's own file.
pub fn place_at_home(needs: &[Need<'_>], edits: &mut Edits) {
    for need in needs {
        write(
            edits,
            &need.of.home,
            &need.of.id.kind,
            &need.of.id.name,
            &need.keys,
            &need.value,
        );
    }
}

/// Writes needs where instances are defined together, if all that such a place reaches need the
/// same. The rest go home.
pub fn place_shared(
    files: &dyn Files,
    everyone: &[Addressing],
    needs: Vec<Need<'_>>,
    edits: &mut Edits,
) {
    let mut parsed: HashMap<RelPath, Option<Node>> = HashMap::new();
    let mut alike: BTreeMap<_, Vec<Need<'_>>> = BTreeMap::new();
    for need in needs {
        alike.entry(need.shared.clone()).or_default().push(need);
    }
    for (shared, mut waiting) in alike {
        let mut places: BTreeSet<(&RelPath, &str, &str)> = BTreeSet::new();
        let wanting: BTreeSet<(&RelPath, &InstanceId)> = waiting
            .iter()
            .map(|need| (&need.of.home, &need.of.id))
            .collect();
        for of in waiting
            .iter()
            .map(|need| need.of)
            .filter(|_| shared.is_some())
        {
            // A workspace or a pin on a base would also bind heirs that are added later.
            let reaches_heirs = shared
                .as_ref()
                .is_some_and(|(keys, _)| keys[0] == "backend");
            let entries: Vec<&str> = of
                .bases
                .iter()
                .map(String::as_str)
                .filter(|_| reaches_heirs)
                .chain([&*of.id.name])
                .collect();
            for file in of
                .reads
                .iter()
                .filter(|file| !file.is_outside() && **file != of.home)
            {
                let root = parsed
                    .entry(file.clone())
                    .or_insert_with(|| Node::parse(file, &files.text(file).ok()??).ok());
                let defined = root
                    .as_ref()
                    .and_then(|root| root.at(&["components", &of.id.kind]));
                places.extend(
                    entries
                        .iter()
                        .filter(|entry| defined.is_some_and(|defined| defined.get(entry).is_some()))
                        .map(|entry| (file, &*of.id.kind, *entry)),
                );
            }
        }
        places.retain(|(file, kind, entry)| {
            everyone
                .iter()
                .filter(|other| other.inherits(file, kind, entry))
                .all(|other| wanting.contains(&(&other.home, &other.id)))
        });
        while let Some((keys, value)) = &shared {
            let reach = |(file, kind, entry): &(&RelPath, &str, &str)| {
                waiting
                    .iter()
                    .filter(|need| need.of.inherits(file, kind, entry))
                    .count()
            };
            let Some((file, kind, entry)) = places
                .iter()
                .copied()
                .filter(|place| reach(place) > 0)
                .max_by_key(|place| (reach(place), std::cmp::Reverse(place.2.len())))
            else {
                break;
            };
            write(edits, file, kind, entry, keys, value);
            waiting.retain(|need| !need.of.inherits(file, kind, entry));
        }
        place_at_home(&waiting, edits);
    }
}

fn write(edits: &mut Edits, file: &RelPath, kind: &str, entry: &str, keys: &[String], value: &str) {
    let path: Vec<&str> = ["components", kind, entry]
        .into_iter()
        .chain(keys.iter().map(String::as_str))
        .collect();
    edits.set_path(file, &path, value.to_owned());
}
