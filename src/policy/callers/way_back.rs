//! Where a rollback's reverse `moved` blocks go, and when a person must move the state instead.

use std::collections::BTreeSet;

use crate::history::Timeline;
use crate::interface::MovedAddress;
use crate::interface::Surface;
use crate::interface::reversal::{self, Reversal};
use crate::model::Version;
use crate::model::generated::rollback_file;
use crate::model::text::shell_word;
use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::policy::Order;
use crate::stacks::caller::{Caller, CallerForm};
use crate::stacks::{Instance, Stacks};
use crate::syntax::hcl;

/// The `moved` blocks or commands that keep an instance's resources from being destroyed when it
/// goes back to an older version.
pub struct WayBack {
    /// The file to write the blocks into.
    pub file: Option<RelPath>,
    pub blocks: BTreeSet<MovedAddress>,
    /// Says which `terraform state mv` commands to run, where no block can do the work.
    pub by_hand: Option<Diagnostic>,
}

/// The file for an instance's reverse blocks. None where its tool fetches the code into a folder of its own.
pub fn file_of(instance: &Instance, caller: Option<&Caller>) -> Option<RelPath> {
    Some(match &caller?.form {
        CallerForm::Module { name, .. } => instance.stack_path().join(&rollback_file(Some(name))),
        CallerForm::TerragruntUnit => instance.stack_path().join(&rollback_file(None)),
        CallerForm::Atmos(_) => instance.dir()?.join(&rollback_file(None)),
    })
}

pub fn blocks_in(files: &dyn Files, file: &RelPath) -> Result<BTreeSet<MovedAddress>> {
    Ok(hcl::read(files, file)?
        .iter()
        .flat_map(|body| body.blocks("moved"))
        .filter_map(MovedAddress::of_block)
        .collect())
}

/// Returns the version that an instance has gone back from, if no receipt shows an apply since then. The state may
/// then still have that version's addresses.
pub fn unapplied_rollback<'t>(timeline: &'t Timeline, order: &Order) -> Option<&'t Version> {
    let downs = timeline
        .moves()
        .enumerate()
        .filter_map(|(index, (left, step))| {
            let (left, taken) = left.version().zip(step.to.version())?;
            order.is_newer(left, taken).then_some((index, left))
        });
    let (down, left) = downs.last()?;
    let mut applies = timeline.applies.iter();
    (!applies.any(|apply| apply.receipt.is_success() && apply.step >= Some(down))).then_some(left)
}

/// Adapts the blocks of an earlier rollback to an instance's next move. `surfaces` are the interfaces of the version
/// that the instance leaves and of the version that it takes. `own` are the caller's own blocks after that move.
pub fn carried(
    instance: &Instance,
    blocks: &BTreeSet<MovedAddress>,
    own: &[MovedAddress],
    surfaces: (&Surface, &Surface),
) -> BTreeSet<MovedAddress> {
    let call = instance.module_address();
    let adapt = |block: &MovedAddress| match call
        .as_ref()
        .map_or(Some(""), |call| block.prefix_within(call))
    {
        Some(prefix) => reversal::carried(block, prefix, surfaces),
        None => [block.clone()].into(),
    };
    let is_redone = |block: &MovedAddress| own.iter().any(|forward| forward.to == block.from);
    blocks
        .iter()
        .filter(|block| !is_redone(block))
        .flat_map(adapt)
        .collect()
}

/// An instance on the older version, among the `stacks` as they are after the move.
pub struct Descent<'a> {
    pub instance: &'a Instance,
    pub caller: Option<&'a Caller>,
    pub stacks: &'a Stacks,
    pub order: &'a Order,
    /// The caller's own blocks that came with the newer version.
    pub undone: BTreeSet<&'a MovedAddress>,
}

impl Descent<'_> {
    /// Works out the reverse blocks for one instance. `surfaces` are the interfaces of the older
    /// and the newer version, if both could be read.
    pub fn way_back(&self, surfaces: Option<(&Surface, &Surface)>) -> WayBack {
        let Self {
            instance,
            caller,
            undone,
            ..
        } = self;
        let mut reversal = Reversal::default();
        let keys = match caller.map(|caller| &caller.form) {
            Some(CallerForm::Module { keys, .. }) => keys.clone(),
            _ => Some(vec![String::new()]),
        };
        if let Some((older, newer)) = surfaces {
            for key in keys.as_deref().unwrap_or(&["[KEY]".to_owned()]) {
                let prefix = instance
                    .module_address()
                    .map(|call| format!("{call}{key}."))
                    .unwrap_or_default();
                reversal.add_module(&prefix, keys.is_some(), older, newer);
            }
        }
        let own = caller.iter().flat_map(|caller| caller.moves.keys());
        reversal.add_callers(
            undone.iter().copied(),
            own.filter(|block| !undone.contains(block)),
        );
        let file = file_of(instance, *caller);
        let why = match self.newer_stack_of_its_root() {
            Some(other) => format!(
                "{} runs the same root on a newer version, so a `moved` block there would break \
                 that stack",
                other.id.stack
            ),
            None if file.is_none() => "Atmos fetches this component for each run, so there is no \
                                       file that could hold a `moved` block"
                .to_owned(),
            None => "a `moved` block needs every key of a call with `count` or `for_each`, and \
                     vend cannot work those out"
                .to_owned(),
        };
        if file.is_none() || self.newer_stack_of_its_root().is_some() {
            reversal.leave_to_commands();
        }
        let commands = reversal.commands();
        let by_hand = (!commands.is_empty()).then(|| {
            Diagnostic::warning(format!(
                "going back crosses a `moved` block, so the next apply of {} would destroy and \
                 recreate resources",
                instance.id
            ))
            .or_at(instance.location())
            .detail(why)
            .details(commands.iter().map(|each| {
                format!(
                    "terraform state mv {} {}",
                    shell_word(&each.from),
                    shell_word(&each.to)
                )
            }))
            .hint(
                "if the newer version was applied, run these commands first; `terraform state \
                 list` shows any keys that they lack",
            )
        });
        WayBack {
            file,
            blocks: reversal.blocks(),
            by_hand,
        }
    }

    pub fn newer_stack_of_its_root(&self) -> Option<&Instance> {
        let own = self.instance;
        let mut others = self
            .stacks
            .of(own.component.as_ref()?)
            .filter(|other| other.stack_path() == own.stack_path() && other.id.name == own.id.name);
        others.find(|other| {
            other
                .version
                .as_ref()
                .zip(own.version.as_ref())
                .is_some_and(|(theirs, ours)| self.order.is_newer(theirs, ours))
        })
    }
}
