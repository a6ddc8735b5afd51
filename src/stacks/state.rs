//! Checks that an instance still finds the same Terraform state after its pin has changed.

use std::collections::HashMap;

use super::{Backend, Inputs, Instance, Stacks};
use crate::interface::{GENERATED_BACKEND, Module, is_override};
use crate::model::backend::{Certainty, State};
use crate::model::{Cause, Diagnostic, Files, RelPath, Result, Suggestion, VersionArg};
use crate::stacks::plan::state_files;

const HAVE_IT_WRITTEN: &str =
    "set `components.terraform.auto_generate_backend_file: true` in atmos.yaml";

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

    /// The state that a run of the instance uses.
    pub fn state_of(&mut self, instance: &Instance) -> Result<Option<State>> {
        let Some(configured) = &instance.state else {
            return Ok(None);
        };
        self.in_effect(instance, configured, instance.workspace.as_deref())
            .map(Some)
    }

    /// Returns the state that the instance would really use if its stack `configured` the given
    /// one. A backend in the code can take precedence.
    pub fn in_effect(
        &mut self,
        instance: &Instance,
        configured: &State,
        workspace: Option<&str>,
    ) -> Result<State> {
        let otherwise = match &instance.backend {
            Backend::OfStack => return Ok(configured.clone()),
            Backend::Written => configured,
            Backend::OfFolder { local } => local,
        };
        let Some(dir) = instance.dir() else {
            return Ok(otherwise.clone());
        };
        let module = self.module(dir)?;
        let declared = match instance.backend {
            Backend::Written => module.backend_in(&is_override),
            _ => module.backend(),
        };
        Ok(match (declared, workspace) {
            (None, _) => otherwise.clone(),
            (Some(declared), Some(workspace)) => declared.state(dir, workspace),
            (Some(declared), None) => State::Elsewhere {
                address: declared.state(dir, "<workspace>").to_string(),
                certainty: Certainty::Opaque,
            },
        })
    }
}

/// Warns if stacks configure a backend that their runs do not use, because the tool does not
/// generate a backend file.
pub fn unwritten_backend(inputs: Inputs<'_>, stacks: &Stacks) -> Result<Option<Diagnostic>> {
    let mut moment = Moment::new(inputs.files, stacks);
    for instance in &stacks.instances {
        if let (Backend::OfFolder { local }, Some(configured)) =
            (&instance.backend, &instance.state)
            && configured != local
            && let Some(used) = moment.state_of(instance)?
            && used != *configured
        {
            return Ok(Some(
                Diagnostic::warning(
                    "Atmos is not configured to write the backends that the stacks declare",
                )
                .or_at(inputs.atmos.file.as_ref().map(Into::into))
                .detail(format!(
                    "{} declares {configured}, but uses {used}",
                    instance.id
                ))
                .hint(format!(
                    "unless your pipeline writes {GENERATED_BACKEND}, {HAVE_IT_WRITTEN}"
                )),
            ));
        }
    }
    Ok(None)
}

/// A project before and after a change, for checking that each instance keeps its state.
pub struct Transition<'a> {
    pub before: Moment<'a>,
    pub after: Moment<'a>,
    /// The name for the change in messages, such as "the move".
    pub name: &'static str,
}

impl Transition<'_> {
    /// Reports why `new` might not find the state that `old` has, or returns `None` if the state is
    /// safe.
    pub fn address_change(&mut self, old: &Instance, new: &Instance) -> Result<Option<Diagnostic>> {
        let Some(old_state) = &old.state else {
            return Ok(None);
        };
        let Some(new_state) = &new.state else {
            let message = format!(
                "{} would leave {} with no backend that vend can see",
                self.name, old.id
            );
            return Ok(Some(
                Diagnostic::error(message)
                    .or_at(old.location())
                    .detail(format!("now: {old_state}"))
                    .hint("give it that backend again"),
            ));
        };
        let was = self
            .before
            .in_effect(old, old_state, old.workspace.as_deref())?;
        let is = self
            .after
            .in_effect(new, new_state, new.workspace.as_deref())?;
        // A CI pipeline may write the backend file itself, so the stack's configured backend must
        // stay the same too.
        if matches!(old.backend, Backend::OfFolder { .. })
            && was != *old_state
            && !matches!(old_state, State::InFolder { .. })
            && let Some(problem) = self.compare(old, new, old_state.clone(), new_state.clone())?
        {
            return Ok(Some(problem));
        }
        let is_up_to_folders = was != *old_state
            || is != *new_state
            || matches!(old.backend, Backend::OfFolder { .. });
        let stays_local = matches!(
            (&was, &is),
            (State::InFolder { .. }, State::InFolder { .. })
        );
        if is_up_to_folders
            && !stays_local
            && was != is
            && old.workspace == new.workspace
            && old.dir() != new.dir()
        {
            let hint = "the two folders declare different backends; give the new folder the old \
                        folder's backend";
            let is_unwritten =
                matches!(&old.backend, Backend::OfFolder { local } if local != old_state);
            return Ok(Some(
                self.differs(old, &was, &is)
                    .hint(hint)
                    .hints(is_unwritten.then(|| format!("or {HAVE_IT_WRITTEN}"))),
            ));
        }
        self.compare(old, new, was, is)
    }

    fn compare(
        &self,
        old: &Instance,
        new: &Instance,
        was: State,
        is: State,
    ) -> Result<Option<Diagnostic>> {
        let has_moved = old.code != new.code || (old.version != new.version && !old.is_on_track());
        match (was, is) {
            (State::InFolder { file: was }, State::InFolder { file: is }) if was != is => {
                self.local_state_left(old, &was)
            }
            (was, is) if was.to_string() != is.to_string() => {
                let component = old.component.clone().unwrap_or_default();
                let adopt = Suggestion::Adopt(&component, VersionArg::Omitted);
                let hint =
                    format!("run `{adopt}`, which writes today's address out as literal text");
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

    /// Reports what an instance loses by being renamed, such as a `module` block that is renamed
    /// without a `moved` block.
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
                    "{} renames {}, and vend cannot tell whether it keeps its state",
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

    /// Reports a local state file that the move would leave in the old folder. Nothing is reported
    /// if no such file exists.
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
