//! Rules about state addresses.

use std::collections::{BTreeMap, HashSet};

use super::accounting::Matched;
use super::{Facts, Finding, Rule};
use crate::interface::{GENERATED_BACKEND, is_terraform_file};
use crate::model::backend::State;
use crate::model::text::list;
use crate::model::{Cause, ChangeSet, Diagnostic, Files, RelPath, Result, Suggestion, VersionArg};
use crate::stacks::state::{self, Moment, Transition};
use crate::stacks::{Instance, Risk, RootStack, Stacks};

pub fn unstable(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (instance, risk) in crate::stacks::risks(facts.inputs, facts.stacks)? {
        let (id, Some(component), Some(_)) = (&instance.id, &instance.component, &instance.version)
        else {
            continue;
        };
        let problem = match risk {
            Risk::Unversioned => continue,
            Risk::LiteralWorkspace { site } => {
                let adopt = Suggestion::Adopt(component, VersionArg::Omitted);
                let message = format!(
                    "{id} has its workspace as literal text, so a copy of its stack file would \
                     share its state"
                );
                let hint = format!(
                    "run `{adopt}`, which writes one rule for all stacks and moves no state"
                );
                let problem = Diagnostic::warning(message).at(site.location()).hint(hint);
                findings.push(Finding::new(Rule::LiteralWorkspace, problem).on(instance));
                continue;
            }
            Risk::AddressFollowsFolder { now, after } => Diagnostic::error(format!(
                "the next move would change the state address of {id}"
            ))
            .details([format!("now:   {now}"), format!("after: {after}")])
            .hint(format!(
                "run `{}`",
                Suggestion::Adopt(component, VersionArg::Omitted)
            )),
            Risk::LocalState { file } => Diagnostic::error(format!(
                "the next move would leave the local state of {id} behind"
            ))
            .detail(file)
            .hint("move the state to a remote backend, or out of the folder"),
        };
        findings.push(Finding::new(Rule::UnstableState, problem).on(instance));
    }
    Ok(findings)
}

/// Finds stacks whose backend Atmos does not write. The cause is one setting, so this gives a
/// single finding.
pub fn unwritten(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let problem = state::unwritten_backend(facts.inputs, facts.stacks)?;
    Ok(Vec::from_iter(problem.map(|problem| {
        Finding::new(Rule::UnwrittenBackend, problem)
    })))
}

/// What is applied against one state: a stack of a root, or an instance that is applied by itself.
#[derive(Clone, Copy)]
enum StateOwner<'a> {
    Root(&'a RootStack),
    Instance(&'a Instance),
}

impl<'a> StateOwner<'a> {
    /// Each owner whose address is known in full, with that address.
    fn all(stacks: &'a Stacks) -> impl Iterator<Item = (&'a str, Self)> {
        let roots = stacks
            .root_stacks
            .iter()
            .filter_map(|stack| Some((stack.state.as_ref()?.remote()?, Self::Root(stack))));
        let alone = stacks
            .instances
            .iter()
            .filter(|instance| instance.is_applied_alone());
        roots.chain(
            alone.filter_map(|instance| Some((instance.remote_state()?, Self::Instance(instance)))),
        )
    }

    fn name(self) -> String {
        match self {
            Self::Root(stack) => stack.name.to_string(),
            Self::Instance(instance) => instance.id.to_string(),
        }
    }

    /// Whether the pipeline may select a workspace for this root. That is so if the root's code
    /// reads the workspace and the settings name none.
    fn may_have_a_workspace(self, files: &dyn Files) -> bool {
        let Self::Root(stack) = self else {
            return false;
        };
        let is_reading = |line: &str| {
            line.split('#')
                .next()
                .is_some_and(|code| code.contains("terraform.workspace"))
        };
        let reads_it = |file: &RelPath| {
            is_terraform_file(file)
                && matches!(files.text(file), Ok(Some(text)) if text.lines().any(is_reading))
        };
        !stack.has_workspace
            && files
                .walk(&stack.dir, &|_| false)
                .is_ok_and(|found| found.iter().any(reads_it))
    }
}

/// Finds stacks and instances that have the same state address. The usual causes are a copied root
/// that kept its backend key, and an Atmos instance that inherits its base's workspace.
pub fn shared(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut by_address: BTreeMap<&str, Vec<StateOwner<'_>>> = BTreeMap::new();
    for (address, owner) in StateOwner::all(facts.stacks) {
        by_address.entry(address).or_default().push(owner);
    }
    by_address.retain(|_, owners| owners.len() > 1);
    let at_base = facts
        .base
        .filter(|_| !by_address.is_empty())
        .into_iter()
        .flat_map(|base| StateOwner::all(&base.stacks));
    let at_base: HashSet<(&str, String)> = at_base
        .map(|(address, owner)| (address, owner.name()))
        .collect();
    let mut findings = Vec::new();
    for (address, mut owners) in by_address {
        // The finding is about the newcomer, and not about the stack that had the state first.
        let is_new = |owner: &StateOwner<'_>| {
            facts.base.is_some() && !at_base.contains(&(address, owner.name()))
        };
        owners.sort_by_key(is_new);
        for owner in &owners[1..] {
            // Two stacks that have had one key all along can only have worked with different workspaces.
            let may_differ = !is_new(owner)
                && [owner, &owners[0]]
                    .iter()
                    .all(|owner| owner.may_have_a_workspace(facts.inputs.files));
            let finding = sharing(address, *owner, owners[0], may_differ);
            findings.push(if is_new(owner) {
                finding.of_the_change()
            } else {
                finding
            });
        }
    }
    Ok(findings)
}

fn sharing(
    address: &str,
    owner: StateOwner<'_>,
    first: StateOwner<'_>,
    may_differ: bool,
) -> Finding {
    let (name, other) = (owner.name(), first.name());
    let problem = if may_differ {
        Diagnostic::warning(format!(
            "{name} has the same state as {other}, unless the pipeline selects another workspace"
        ))
    } else {
        Diagnostic::error(format!(
            "{name} has the same state as {other}, so applying one would undo the other"
        ))
    }
    .detail(address);
    match owner {
        StateOwner::Instance(instance) => {
            let hint = "give the newer instance a workspace of its own, with the \
                        `metadata.terraform_workspace…` key that it inherits";
            Finding::new(Rule::SharedState, problem.hint(hint)).on(instance)
        }
        StateOwner::Root(stack) => {
            let problem = problem
                .hint(format!("give {name} a state key of its own"))
                .hint(
                    "if your pipeline already passes one, declare its `backend_config` or \
                     `workspace` under `roots` in vend.yaml",
                );
            Finding::new(Rule::SharedState, problem.at(&stack.dir)).in_stack(&stack.name)
        }
    }
}

/// Finds roots that serve several stages without declared states. There is one finding for each
/// root, since one entry of `roots` covers all its stacks.
pub fn undeclared(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for stacks in facts.stacks.root_stacks.chunk_by(|a, b| a.dir == b.dir) {
        let names: Vec<&str> = stacks
            .iter()
            .filter(|stack| stack.is_undeclared)
            .map(|stack| &*stack.name)
            .collect();
        if names.is_empty() {
            continue;
        }
        let dir = &stacks[0].dir;
        let entry = |setting: &str| {
            format!(
                "`roots: [{{stacks: [{}], {setting}}}]`",
                serde_json::Value::from(dir.to_string())
            )
        };
        let problem = Diagnostic::warning(format!(
            "vend cannot tell the states of {} apart",
            list(names)
        ))
        .at(dir)
        .detail("so vend would not notice a change to the state address of one of them")
        .hint(format!(
            "if each has its own workspace, add this to vend.yaml: {}",
            entry("workspace: \"{name}\"")
        ))
        .hint(format!(
            "if each has its own backend settings: {}",
            entry("backend_config: [\"key={name}.tfstate\"]")
        ));
        findings.push(Finding::new(Rule::UndeclaredState, problem).in_folder(dir));
    }
    Ok(findings)
}

pub fn changed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    // No commit has a backend that git ignores, so it cannot be compared.
    let files = facts.inputs.files;
    let mut backends: Vec<RelPath> = facts
        .stacks
        .pinned_folders()
        .iter()
        .map(|dir| dir.join(GENERATED_BACKEND))
        .collect();
    backends.retain(|file| files.is_file(file));
    let mut ignored = ChangeSet::default();
    for file in facts.git.ignored(&backends)? {
        ignored.put(files, &file, None)?;
    }
    let committable = ignored.over(files);
    let mut transition = Transition {
        before: Moment::new(base.files, &base.stacks),
        after: Moment::new(&committable, facts.stacks),
        name: "this change",
    };
    let mut findings = Vec::new();
    for &Matched { old, new } in &accounting.matched {
        // A folder that is not committed cannot show the backend that it declares.
        let is_committed = old.dir().is_none_or(|dir| {
            base.files.is_dir(dir) && new.dir().is_none_or(|dir| facts.inputs.files.is_dir(dir))
        });
        let stack_moves_it =
            old.state != new.state && !matches!(old.state, Some(State::InFolder { .. }));
        let mut problem = if is_committed || stack_moves_it {
            transition.address_change(old, new)?
        } else {
            None
        };
        if problem.is_none() {
            problem = transition.rename(old, new)?;
        }
        if let Some(mut problem) = problem {
            problem.location = None;
            if old.id != new.id {
                problem = problem.detail(format!("{} takes its place", new.id));
                problem.hints.clear();
            }
            // A root's backend is its own, so adopting a module of it would change nothing.
            if new.module_address().is_some() && problem.cause == Cause::AddressFollowsFolder {
                problem.hints.clear();
            }
            let problem = problem.hint(
                "if you are moving the state on purpose, add an exception for `state-changed` to \
                 vend.yaml",
            );
            findings.push(Finding::new(Rule::StateChanged, problem).on(new));
        }
    }
    Ok(findings)
}
