//! Edits Atmos stacks for `vend adopt`: gives each instance its first pin, and keeps its state
//! where it is.
//!
//! By default Atmos derives the state key and the workspace from the component's folder, so
//! pointing `vpc` at `vpc/1.0.0` would give it an empty state. *Anchoring* prevents that, by
//! writing today's key and workspace into the stacks.

use super::{Atmos, stage_file};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::anchor::{self, Address, Addressing, Need};
use super::outline::Footprint;
use super::scope::Scope;
use super::{Resolver, placement, stack_paths};
use crate::model::{ChangeSet, Diagnostic, Error, Files, InstanceId, RelPath, Result};
use crate::stacks::atmos::naming;
use crate::stacks::{Code, Edits, Inputs, Instance, Repin, Stacks, repin};
use crate::syntax::template;
use crate::syntax::yaml::Node;

/// Anchoring can take several rounds, because a value in a shared file may be overridden, and a
/// value on one instance is inherited by others.
const MAX_ROUNDS: usize = 10;

/// For this many rounds, a workspace is written as a pattern or template. A stack that the pattern
/// does not fit then gets literal text.
const ROUNDS_WITH_RULES: usize = 3;

/// Every file that a stack imports or includes.
pub fn included_files(inputs: Inputs<'_>, stacks: &Stacks) -> BTreeSet<RelPath> {
    let addressing = anchor::addressing(inputs, &stacks.instances);
    addressing
        .iter()
        .flat_map(|of| of.reads.iter().cloned())
        .collect()
}

/// Returns the file changes that write the `repins`, and that keep the state of each `adopted`
/// instance where it is. `gone` maps each folder that is removed to its new location.
pub fn pin_and_anchor(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    adopted: &[&Instance],
    repins: &[Repin<'_>],
    gone: &BTreeMap<&RelPath, &RelPath>,
) -> Result<ChangeSet> {
    let original = anchor::addressing(inputs, &stacks.instances);
    let mut pins = pin(inputs, stacks, &original, repins)?;
    pins.extend(repoint_bases(
        Inputs {
            files: &pins.over(inputs.files),
            ..inputs
        },
        stacks,
        gone,
    )?);
    let mut with_rules = pins.clone();
    with_rules.extend(without_literal_workspaces(
        &pins.over(inputs.files),
        inputs,
        adopted,
    )?);
    let anchoring = Anchoring {
        inputs,
        stacks,
        adopted: adopted.iter().map(|instance| &instance.id).collect(),
        original: &original,
    };
    // A pattern in a shared file can break a stack that renders the file as a template. Literal
    // values in the stack's own file cannot.
    if let Ok(Some(changes)) = anchoring.run(with_rules, AnchorPlacement::Shared) {
        return Ok(changes);
    }
    Ok(anchoring
        .run(pins.clone(), AnchorPlacement::AtHome)?
        .unwrap_or(pins))
}

/// Removes the literal workspace from each stack of an adopted component. Anchoring then writes one
/// shared pattern in their place.
fn without_literal_workspaces(
    files: &dyn Files,
    inputs: Inputs<'_>,
    adopted: &[&Instance],
) -> Result<ChangeSet> {
    let versioned: Vec<&Instance> = adopted
        .iter()
        .copied()
        .filter(|instance| instance.version.is_some())
        .collect();
    let ids: HashSet<&InstanceId> = versioned.iter().map(|instance| &instance.id).collect();
    let mut edits = Edits::default();
    for of in anchor::addressing(Inputs { files, ..inputs }, versioned.iter().copied()) {
        if let Some(site) = of.literal_workspace.filter(|_| ids.contains(&of.id)) {
            edits.remove(&site, anchor::WORKSPACE_NAME);
        }
    }
    edits.apply(files)
}

/// Edits the pins that already exist, and writes the missing pins in as few places as possible.
fn pin(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    everyone: &[Addressing],
    repins: &[Repin<'_>],
) -> Result<ChangeSet> {
    let mut written = Vec::new();
    let mut first_pins: HashMap<&InstanceId, String> = HashMap::new();
    for repin in repins {
        if repin.instance.pins.iter().any(|pin| pin.site.is_some()) {
            written.push(repin.clone());
        } else if let (Code::Folder { base, .. }, Some(dir)) = (&repin.instance.code, &repin.dir) {
            first_pins.insert(&repin.instance.id, dir.seen_from(base).to_string());
        }
    }
    let mut changes = repin(inputs, stacks, &written)?;
    let needs = everyone.iter().filter_map(|of| {
        let folder = first_pins.get(&of.id)?.clone();
        Some(Need::new(of, &["metadata", "component"], folder))
    });
    let mut edits = Edits::default();
    placement::shared(inputs.files, everyone, needs.collect(), &mut edits);
    changes.extend(edits.apply(&changes.over(inputs.files))?);
    changes.extend(pin_each_stage(
        Inputs {
            files: &changes.over(inputs.files),
            ..inputs
        },
        stacks,
        repins,
    )?);
    Ok(changes)
}

/// Gives each stage a line of its own for each pin. Every later move then edits one such line, so two people who
/// promote different components do not add lines at one place, which git could not merge.
fn pin_each_stage(inputs: Inputs<'_>, stacks: &Stacks, repins: &[Repin<'_>]) -> Result<ChangeSet> {
    let mut pins = Vec::new();
    for Repin { instance, dir, .. } in repins
        .iter()
        .filter(|repin| repin.instance.is_run_by(&Atmos) && repin.instance.stage.is_some())
    {
        if let (Code::Folder { base, .. }, Some(dir)) = (&instance.code, dir) {
            let inherited = instance.pins.iter().filter(|pin| {
                pin.site.as_ref().is_none_or(|site| site.span.is_some())
                    && !stacks.is_stages_own(instance, pin)
            });
            pins.extend(inherited.map(|pin| {
                pin.replaced(
                    instance,
                    &["metadata", "component"],
                    dir.seen_from(base).to_string(),
                )
            }));
        }
    }
    let mut edits = Edits::default();
    stage_file::write(inputs, stacks, &pins, &mut edits);
    edits.apply(inputs.files)
}

/// Updates abstract base components that name a folder which is being removed. Otherwise the next
/// instance to inherit from such a base would point to a missing folder.
fn repoint_bases(
    inputs: Inputs<'_>,
    stacks: &Stacks,
    gone: &BTreeMap<&RelPath, &RelPath>,
) -> Result<ChangeSet> {
    let mut edits = Edits::default();
    for file in stacks
        .reads
        .iter()
        .filter(|file| !file.is_outside() && !gone.is_empty())
    {
        let Ok(Some(text)) = inputs.files.text(file) else {
            continue;
        };
        let Some(root) = text
            .contains("abstract")
            .then(|| Node::parse(file, &text).ok())
            .flatten()
        else {
            continue;
        };
        for (kind, definitions) in root.get("components").into_iter().flat_map(Node::entries) {
            let base = inputs.atmos.component_base(kind);
            for (name, own) in definitions.entries() {
                if own.str_at(&["metadata", "type"]) == Some("abstract")
                    && let Some(folder) = own.str_at(&["metadata", "component"])
                    && let Some(new) = gone.get(&base.join(folder))
                {
                    edits.set(
                        file,
                        &["components", kind, name, "metadata", "component"],
                        new.seen_from(&base).to_string(),
                    );
                }
            }
        }
    }
    edits.apply(inputs.files)
}

/// Where the values that anchor an address are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AnchorPlacement {
    Shared,
    AtHome,
}

/// The instances whose state addresses must stay as they are today.
struct Anchoring<'a> {
    inputs: Inputs<'a>,
    stacks: &'a Stacks,
    adopted: HashSet<&'a InstanceId>,
    original: &'a [Addressing],
}

impl Anchoring<'_> {
    /// Adds settings to `changes` until every state address is the same as today. Returns `None` if
    /// those settings break a stack.
    fn run(
        &self,
        mut changes: ChangeSet,
        first_round: AnchorPlacement,
    ) -> Result<Option<ChangeSet>> {
        let today: HashMap<(&RelPath, &InstanceId), &Address> = self
            .original
            .iter()
            .filter_map(|of| Some(((&of.stack_path, &of.id), &of.addresses.as_ref()?.now)))
            .collect();
        let mut rules_left = if first_round == AnchorPlacement::Shared {
            ROUNDS_WITH_RULES
        } else {
            0
        };
        for _ in 0..MAX_ROUNDS {
            let edited = changes.over(self.inputs.files);
            let current = anchor::addressing(
                Inputs {
                    files: &edited,
                    ..self.inputs
                },
                &self.stacks.instances,
            );
            if current.len() != self.original.len() {
                return Ok(None);
            }
            let templates = self.without_templates(&edited, &current)?;
            if !templates.is_empty() {
                changes.extend(templates);
                continue;
            }
            let mut needs = Vec::new();
            for of in &current {
                let Some(wanted) = today.get(&(&of.stack_path, &of.id)) else {
                    continue;
                };
                let has_strayed = of.addresses.as_ref().is_some_and(|addresses| {
                    addresses.now.state != wanted.state
                        || addresses.now.workspace() != wanted.workspace()
                });
                if has_strayed || self.adopted.contains(&of.id) {
                    needs.push(of.needs(wanted, self.inputs.atmos));
                }
            }
            let mut needs: Vec<Need<'_>> = Error::collect(needs)?.into_iter().flatten().collect();
            for need in needs.iter_mut().filter(|_| rules_left > 0) {
                if let Some(rule) = &need.shared {
                    need.in_own_stack = rule.clone();
                }
            }
            let mut edits = Edits::default();
            if rules_left == ROUNDS_WITH_RULES {
                placement::shared(&edited, &current, needs, &mut edits);
            } else {
                placement::in_own_stack(&needs, &mut edits);
            }
            rules_left = rules_left.saturating_sub(1);
            if edits.is_empty() {
                break;
            }
            changes.extend(edits.apply(&edited)?);
        }
        Ok(Some(changes))
    }

    /// Removes the workspace templates that depend on the folder. The next round writes the
    /// workspaces out explicitly.
    fn without_templates(&self, files: &dyn Files, current: &[Addressing]) -> Result<ChangeSet> {
        let mut edits = Edits::default();
        for of in current.iter().filter(|of| self.adopted.contains(&of.id)) {
            if let Some(site) = of
                .template_to_remove(self.inputs.atmos)
                .and_then(Node::site)
            {
                edits.remove(&site, anchor::WORKSPACE_TEMPLATE);
            }
        }
        edits.apply(files)
    }
}

/// The sections that are searched for templates which use the folder's name. The backend and the
/// workspace are left out, because adoption writes those explicitly.
const SECTIONS: [&str; 12] = [
    "vars",
    "settings",
    "env",
    "providers",
    "generate",
    "hooks",
    "locals",
    "auth",
    "dependencies",
    "provision",
    "required_providers",
    "remote_state_backend",
];

const FIELDS: [&str; 3] = [".component", ".base_component", ".component_info"];

/// Warns about each template in these instances that uses the component's folder, since its value
/// will change with every version.
pub fn templates_on_the_folder(
    inputs: Inputs<'_>,
    instances: &[&Instance],
) -> BTreeSet<Diagnostic> {
    let wanted: BTreeSet<&InstanceId> = instances.iter().map(|instance| &instance.id).collect();
    let resolver = Resolver::new(inputs);
    let mut warnings = BTreeSet::new();
    for stack_path in stack_paths(instances.iter().copied()) {
        resolver.visit(stack_path, &mut Footprint::default(), |scope| {
            if wanted.contains(&scope.id(&naming::stack_name(&scope)?)) {
                warnings.extend(in_sections(&scope));
            }
            Ok(())
        });
    }
    warnings
}

fn in_sections(scope: &Scope<'_>) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for section in SECTIONS {
        let Some(values) = scope.get(&[section]) else {
            continue;
        };
        let mut pending: Vec<&Node> = vec![&values];
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            if node
                .as_str()
                .is_some_and(|text| uses_the_folder(scope, text))
            {
                let message = format!(
                    "this value in `{section}` is made from the folder's name, so it changes with \
                     every version"
                );
                warnings.push(
                    Diagnostic::warning(message)
                        .or_at(node.location())
                        .hint("write today's value, or use `.atmos_component`"),
                );
            }
        }
    }
    warnings
}

/// Whether a template mentions the component's folder. The check looks only at the words, so it
/// also works for a template that vend cannot evaluate.
fn uses_the_folder(scope: &Scope<'_>, text: &str) -> bool {
    let text = match &scope.inputs.atmos.templates.delimiters {
        Some((left, right)) => template::with_default_delimiters(text, left, right),
        None => text.to_owned(),
    };
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    template::has_actions(&text)
        && words.any(|word| {
            let field = word.strip_prefix(".metadata").unwrap_or(word);
            FIELDS.iter().any(|own| {
                field
                    .strip_prefix(own)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        })
}
