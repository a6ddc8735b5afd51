//! Whether an instance finds the same Terraform state after its code has moved.

use std::collections::{BTreeMap, HashMap};

use super::atmos::anchor::{self, Addresses};
use super::{Inputs, Instance, Stacks};
use crate::interface::Module;
use crate::model::state::{Certainty, State};
use crate::model::{Cause, Diagnostic, Files, InstanceId, RelPath, Result};

/// A project's files and stacks at one moment.
pub struct Moment<'a> {
    pub files: &'a dyn Files,
    pub stacks: &'a Stacks,
    modules: HashMap<RelPath, Module>,
}

impl<'a> Moment<'a> {
    pub fn new(files: &'a dyn Files, stacks: &'a Stacks) -> Self {
        Self {
            files,
            stacks,
            modules: HashMap::new(),
        }
    }

    /// The code in a folder, which is parsed once.
    pub fn module(&mut self, dir: &RelPath) -> Result<&Module> {
        if !self.modules.contains_key(dir) {
            self.modules
                .insert(dir.clone(), Module::read_leniently(self.files, dir)?);
        }
        Ok(&self.modules[dir])
    }

    /// The state by the backend that the instance's folder declares, if it does.
    fn declared_state(&mut self, instance: &Instance) -> Result<Option<State>> {
        let (Some(dir), Some(workspace)) = (instance.dir(), &instance.workspace) else {
            return Ok(None);
        };
        Ok(self.module(dir)?.declared_state(workspace))
    }
}

/// A folder's own backend counts where the stack configures none.
fn effective(configured: &State, declared: Option<State>) -> State {
    match (configured, declared) {
        (State::InFolder { .. }, Some(declared)) => declared,
        _ => configured.clone(),
    }
}

/// The state files in a folder.
fn state_files(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let workspaces = dir.join("terraform.tfstate.d");
    let mut found = files.walk(dir, &|below| below.is_within(&workspaces))?;
    found.retain(|path| path.name().ends_with(".tfstate"));
    Ok(found)
}

/// Two moments, to ask of each instance whether it keeps its state from one to the other.
pub struct Transition<'a> {
    pub before: Moment<'a>,
    pub after: Moment<'a>,
    /// What messages call the step between them, such as "the move".
    pub name: &'static str,
}

impl Transition<'_> {
    /// Why `new` may not find the state that `old` has, if there is a reason.
    pub fn address_change(&mut self, old: &Instance, new: &Instance) -> Result<Option<Diagnostic>> {
        let (Some(old_state), Some(new_state)) = (&old.state, &new.state) else {
            return Ok(None);
        };
        let old_declared = self.before.declared_state(old)?;
        let new_declared = self.after.declared_state(new)?;
        if let (Some(was @ State::Elsewhere { .. }), Some(is)) = (&old_declared, &new_declared)
            && was != is
            && old.workspace == new.workspace
        {
            let hint = "the two folders declare different backends; give the new one the old one's";
            return Ok(Some(self.differs(old, was, is).hint(hint)));
        }

        let has_moved = old.code != new.code || old.version != new.version;
        match (
            effective(old_state, old_declared),
            effective(new_state, new_declared),
        ) {
            (State::InFolder { file: was }, State::InFolder { file: is }) if was != is => {
                self.local_state_left(old, &was)
            }
            (was, is) if was != is => {
                let component = old.component.clone().unwrap_or_default().argument();
                let hint = format!(
                    "run `vend adopt {component}`, which writes today's address out so that it \
                     stays"
                );
                Ok(Some(
                    self.differs(old, &was, &is)
                        .hint(hint)
                        .caused_by(Cause::AddressFollowsFolder),
                ))
            }
            (
                State::Elsewhere {
                    address,
                    certainty: Certainty::FollowsFolder,
                },
                _,
            ) if has_moved => {
                let message = format!(
                    "the state address of {} cannot be evaluated, and refers to the folder",
                    old.id
                );
                Ok(Some(
                    Diagnostic::error(message)
                        .or_at(old.location())
                        .detail(address)
                        .hint("write today's value there as literal text"),
                ))
            }
            _ => Ok(None),
        }
    }

    /// What is lost by an instance taking another name, beyond the address of its state.
    pub fn rename(&mut self, old: &Instance, new: &Instance) -> Result<Option<Diagnostic>> {
        if old.id == new.id {
            return Ok(None);
        }
        if let (Some(was), Some(is)) = (old.module_address(), new.module_address())
            && was != is
        {
            let is_moved = new.former_names.iter().any(|name| **name == *old.id.name);
            return Ok((!is_moved).then(|| {
                Diagnostic::error(format!(
                    "{} would destroy `{was}` in {}, and create `{is}`",
                    self.name, old.id.stack
                ))
                .detail(format!(
                    "a `moved` block from `{was}` to `{is}` would keep it"
                ))
            }));
        }
        let has_other_workspace =
            old.workspace != new.workspace && matches!(old.state, Some(State::InFolder { .. }));
        let is_unknown =
            old.remote_state().is_none() && !matches!(old.state, Some(State::InFolder { .. }));
        Ok(
            (old.can_be_planned() && (is_unknown || has_other_workspace)).then(|| {
                Diagnostic::warning(format!(
                    "{} renames {}, and vend cannot tell whether its state goes along",
                    self.name, old.id
                ))
            }),
        )
    }

    fn differs(&self, old: &Instance, was: &State, is: &State) -> Diagnostic {
        Diagnostic::error(format!(
            "{} would change the state address of {}",
            self.name, old.id
        ))
        .or_at(old.location())
        .details([format!("now:   {was}"), format!("after: {is}")])
    }

    /// A local state is lost only if there is one.
    fn local_state_left(&self, old: &Instance, state: &RelPath) -> Result<Option<Diagnostic>> {
        let files = self.before.files;
        let left = match old.dir() {
            Some(dir) => state_files(files, dir)?,
            None => Vec::new(),
        };
        if left.is_empty() && !files.is_file(state) {
            return Ok(None);
        }
        let message = format!(
            "{} would leave the local state of {} behind in its old folder",
            self.name, old.id
        );
        Ok(Some(
            Diagnostic::error(message)
                .or_at(old.location())
                .details(left.iter().map(|file| format!("found: {file}")))
                .hint(
                    "give the stacks a remote backend, or a `local` one with `workspace_dir` \
                     outside the component's folder",
                )
                .hint(
                    "then run `terraform init -migrate-state` in the old folder, and delete the \
                     old state files",
                ),
        ))
    }
}

/// Why an instance is not safe to promote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Risk {
    Unversioned,
    AddressFollowsFolder { now: String, after: String },
    LocalState { file: RelPath },
}

impl Risk {
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Unversioned => "has no version folders",
            Self::AddressFollowsFolder { .. } => "its state address follows the folder",
            Self::LocalState { .. } => "its state is a file in the folder",
        }
    }
}

/// What the next move of each instance would run into.
pub fn risks<'s>(inputs: Inputs<'_>, stacks: &'s Stacks) -> Result<Vec<(&'s Instance, Risk)>> {
    let addressing = anchor::addressing(inputs, &stacks.instances);
    let by_id: HashMap<&InstanceId, &Addresses> = addressing
        .iter()
        .filter_map(|of| Some((&of.id, of.addresses.as_ref()?)))
        .collect();
    let mut moment = Moment::new(inputs.files, stacks);
    let mut local_states = BTreeMap::new();
    let mut risks = Vec::new();
    for instance in &stacks.instances {
        let Some(dir) = instance.dir() else { continue };
        if instance.version.is_none() {
            risks.push((instance, Risk::Unversioned));
        }
        let Some(addresses) = by_id.get(&instance.id) else {
            continue;
        };
        let mut state_at = |address: &anchor::Address| -> Result<State> {
            if !matches!(address.state, State::InFolder { .. }) {
                return Ok(address.state.clone());
            }
            Ok(effective(
                &address.state,
                moment.module(dir)?.declared_state(address.workspace()),
            ))
        };
        let now = state_at(&addresses.now)?;
        let after = state_at(&addresses.repinned)?;
        if matches!(now, State::InFolder { .. }) {
            if !local_states.contains_key(dir) {
                local_states.insert(dir, state_files(inputs.files, dir)?);
            }
            if let Some(file) = local_states[dir].first() {
                risks.push((instance, Risk::LocalState { file: file.clone() }));
            }
        } else if now != after
            || matches!(
                now,
                State::Elsewhere {
                    certainty: Certainty::FollowsFolder,
                    ..
                }
            )
        {
            risks.push((
                instance,
                Risk::AddressFollowsFolder {
                    now: now.to_string(),
                    after: anchor::with_placeholder(&after.to_string()),
                },
            ));
        }
    }
    Ok(risks)
}
