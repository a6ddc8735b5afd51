//! Resolves edited files again, to show that exactly the intended instances moved and no state
//! address did.

use std::collections::HashMap;

use super::folders::state_files;
use crate::interface::Module;
use crate::model::instance::TERRAFORM;
use crate::model::state::{Certainty, State};
use crate::model::text::shell_word;
use crate::model::{Diagnostic, Error, Files, Instance, RelPath, Result};
use crate::stacks::Stacks;
use crate::stacks::edit::Repin;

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

pub fn prove(before: &mut Moment<'_>, after: &mut Moment<'_>, moves: &[Repin<'_>]) -> Result<()> {
    Error::unless_empty(
        after
            .stacks
            .unreadable
            .iter()
            .filter(|gap| {
                !before
                    .stacks
                    .unreadable
                    .iter()
                    .any(|old| old.says_the_same_as(gap))
            })
            .map(|gap| {
                gap.clone()
                    .detail("the edit would cause this, so nothing was written")
            }),
    )?;
    let (old, new) = (&before.stacks.instances, &after.stacks.instances);
    if !old
        .iter()
        .map(|instance| (&instance.id, &instance.stage))
        .eq(new.iter().map(|instance| (&instance.id, &instance.stage)))
    {
        return Diagnostic::error("the edit would rename a stack or change its stage")
            .hint("keep the pin out of the stack's name and stage")
            .fail();
    }
    let intended: HashMap<_, _> = moves
        .iter()
        .map(|repin| (&repin.instance.id, repin))
        .collect();
    let mut problems = Vec::new();
    for (old, new) in old.iter().zip(new) {
        let stayed = old.dir() == new.dir() && (old.dir().is_some() || old.version == new.version);
        // Terragrunt names its working folder after the source's path, so a new path starts with no
        // state.
        let is_resourced =
            old.hcl_pin().is_some() && &*old.id.kind != TERRAFORM && old.dir() != new.dir();
        if let Some(file) = is_resourced
            .then(|| cached_state(before.files, &RelPath::new(&old.id.stack)))
            .flatten()
        {
            problems.push(
                Diagnostic::error(format!(
                    "the move would leave the local state of {} behind in Terragrunt's cache",
                    old.id
                ))
                .at(&file)
                .hint(
                    "give the unit a `remote_state` block, run `terragrunt init -migrate-state`, \
                     and delete the cache",
                ),
            );
        }
        match intended.get(&old.id) {
            None if stayed && old.state == new.state => {}
            None if !stayed => problems.push(
                Diagnostic::error(format!(
                    "the move would take {} along, which shares the pin",
                    old.id
                ))
                .or_at(old.location())
                .hint("move it too, or give it a pin of its own first"),
            ),
            Some(repin)
                if new.dir() != repin.dir.as_ref()
                    || new.version.as_ref() != Some(&repin.version) =>
            {
                problems.push(
                    Diagnostic::error(format!("the edit would not move {}", old.id))
                        .or_at(new.location())
                        .hint(format!("write {} there as literal text", repin.version)),
                );
            }
            Some(_) if new.obstacle().is_some() => {
                problems.extend(new.obstacle().map(|obstacle| {
                    obstacle
                        .diagnostic
                        .clone()
                        .detail("that is what this move would leave")
                }))
            }
            _ => problems.extend(address_change(before, old, after, new)?),
        }
    }
    Error::unless_empty(problems)
}

/// Why `new` may not find the state that `old` has, if there is a reason.
pub fn address_change(
    before: &mut Moment<'_>,
    old: &Instance,
    after: &mut Moment<'_>,
    new: &Instance,
) -> Result<Option<Diagnostic>> {
    let (Some(old_state), Some(new_state)) = (&old.state, &new.state) else {
        return Ok(None);
    };
    let (old_declared, new_declared) = (before.declared_state(old)?, after.declared_state(new)?);
    let component = shell_word(old.component.as_deref().unwrap_or_default());
    let problem = |message: String| Diagnostic::error(message).or_at(old.location());
    let differs = |old_state: &State, new_state: &State| {
        problem(format!(
            "the move would change the state address of {}",
            old.id
        ))
        .details([format!("now:   {old_state}"), format!("after: {new_state}")])
    };
    if let (Some(was @ State::Elsewhere { .. }), Some(is)) = (&old_declared, &new_declared)
        && was != is
        && old.workspace == new.workspace
    {
        return Ok(Some(differs(was, is).hint(
            "the two folders declare different backends; give the new one the old one's",
        )));
    }
    // A folder's own backend counts where the stack configures none.
    let effective = |state: &State, declared: Option<State>| {
        declared
            .filter(|_| matches!(state, State::InFolder { .. }))
            .unwrap_or_else(|| state.clone())
    };
    Ok(
        match (
            effective(old_state, old_declared),
            effective(new_state, new_declared),
        ) {
            (State::InFolder { file: was }, State::InFolder { file: is }) => {
                let left = old
                    .dir()
                    .map(|dir| state_files(before.files, dir))
                    .transpose()?
                    .unwrap_or_default();
                (was != is && (!left.is_empty() || before.files.is_file(&was))).then(|| {
                    problem(format!(
                        "the move would leave the local state of {} behind in its old folder",
                        old.id
                    ))
                    .details(left.iter().map(|file| format!("found: {file}")))
                    .hint(
                        "give the stacks a remote backend, or a `local` one with `workspace_dir` \
                         outside the component's folder",
                    )
                    .hint(
                        "then run `terraform init -migrate-state` in the old folder, and delete \
                         the old state files",
                    )
                })
            }
            (was, is) if was != is => Some(
                differs(&was, &is)
                    .caused_by(crate::model::Cause::AddressFollowsFolder)
                    .hint(format!(
                        "run `vend adopt {component}`, which writes today's address out so that \
                         it stays"
                    )),
            ),
            (
                State::Elsewhere {
                    address,
                    certainty: Certainty::FollowsFolder,
                },
                _,
            ) if old.code != new.code || old.version != new.version => Some(
                problem(format!(
                    "the state address of {} cannot be evaluated, and refers to the folder",
                    old.id
                ))
                .detail(address)
                .hint("write today's value there as literal text"),
            ),
            _ => None,
        },
    )
}

/// Refuses a move that breaks a relative module path, and warns of one that was broken already.
pub fn module_paths(
    before: &mut Moment<'_>,
    from: &RelPath,
    after: &mut Moment<'_>,
    to: &RelPath,
) -> Result<Vec<Diagnostic>> {
    let (old_files, new_files) = (before.files, after.files);
    let is_module = |files: &dyn Files, dir: &RelPath| {
        files.walk(dir, &|_| false).is_ok_and(|found| {
            found
                .iter()
                .any(|file| file.name().contains(".tf") || file.name().contains(".tofu"))
        })
    };
    let mut warnings = Vec::new();
    let mut refusals = Vec::new();
    for (file, source, path) in after
        .module(to)?
        .local_calls()
        .filter(|(.., path)| !is_module(new_files, &to.join(path)))
    {
        let place = crate::model::Location::line(file, source.line);
        if is_module(old_files, &from.join(path)) {
            let hint = "keep version folders at the old folder's depth, such as `NAME-VERSION`; \
                        `vend adopt` picks that layout when it is needed";
            refusals.push(
                Diagnostic::error(format!(
                    "the module path `{path}` resolves from {from}, but would not from {to}"
                ))
                .at(place)
                .hint(hint),
            );
        } else {
            warnings.push(
                Diagnostic::warning(format!("the module path `{path}` leads to no module"))
                    .at(place)
                    .hint(format!("vendor {} before you apply", to.join(path))),
            );
        }
    }
    Error::unless_empty(refusals).map(|()| warnings)
}

/// The state that a unit with no backend keeps in Terragrunt's cache.
pub fn cached_state(files: &dyn Files, unit: &RelPath) -> Option<RelPath> {
    let cached = files
        .walk(&unit.join(".terragrunt-cache"), &|dir| {
            !dir.name().starts_with('.')
        })
        .ok()?;
    cached
        .into_iter()
        .find(|file| file.name() == "terraform.tfstate")
}
