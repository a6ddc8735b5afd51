//! Writes and removes the `moved` blocks that belong to a move.

use std::collections::{BTreeMap, BTreeSet};

use super::{CallerChanges, CallerEdit, Moving};
use crate::history::Timeline;
use crate::interface::MovedAddress;
use crate::interface::reversal::follow;
use crate::model::text::list;
use crate::model::{ChangeSet, Diagnostic, Files, RelPath, Result};
use crate::policy::callers::way_back;
use crate::policy::callers::way_back::Descent;
use crate::policy::{Direction, Order};
use crate::project::Component;
use crate::promotion::Mover;
use crate::stacks::Stacks;
use crate::stacks::caller::CallerForm;
use crate::stacks::caller_edits::{appended, without_moved_block};

const HEADER: &str = "# `vend rollback` wrote these blocks, so that the older version keeps the \
                      resources which a\n# newer version had moved. The next promotion removes \
                      them.\n";

struct BlockWriter<'a> {
    files: &'a dyn Files,
    changes: &'a mut ChangeSet,
    outcome: &'a mut CallerChanges,
    after: &'a Stacks,
    order: Order,
}

pub(super) fn make(
    mover: &Mover<'_>,
    component: &Component<'_>,
    moving: &[Moving<'_>],
    after: &Stacks,
    changes: &mut ChangeSet,
    outcome: &mut CallerChanges,
) -> Result<()> {
    let order = component
        .lockstep(moving.first().map(|each| each.pair.to))
        .order;
    let mut writer = BlockWriter {
        files: mover.snapshot.files,
        changes,
        outcome,
        after,
        order,
    };
    // The folders in which a stack that stays may not have applied its rollback yet.
    let is_still_down = |timeline: &&Timeline| {
        let last = timeline
            .moves()
            .last()
            .and_then(|(left, step)| left.version().zip(step.to.version()));
        last.is_some_and(|(left, taken)| writer.order.is_newer(left, taken))
            && after
                .get(&timeline.id)
                .is_some_and(|now| now.version.as_ref() == timeline.now().version())
    };
    let in_use: BTreeSet<&RelPath> = component
        .ledger()
        .timelines
        .iter()
        .filter(is_still_down)
        .filter_map(|timeline| after.get(&timeline.id)?.dir())
        .collect();
    for each in moving {
        match mover.direction {
            Direction::Promote => {
                writer.remove_reverse_blocks(each, &in_use)?;
                writer.repeat_blocks(each)?;
            }
            Direction::Rollback => writer.reverse_blocks(each)?,
        }
    }
    Ok(())
}

impl BlockWriter<'_> {
    fn text(&self, file: &RelPath) -> Result<String> {
        Ok(self
            .changes
            .over(self.files)
            .text(file)?
            .unwrap_or_default())
    }

    /// Writes the new text of a file, or deletes the file if no text is left.
    fn write(&mut self, each: &Moving<'_>, file: &RelPath, text: &str, what: String) -> Result<()> {
        if text.trim().is_empty() {
            self.changes.put(self.files, file, None)?;
        } else {
            self.changes.write(self.files, file, text)?;
        }
        self.outcome.edits.push(CallerEdit {
            id: each.instance.id.clone(),
            file: file.clone(),
            what,
        });
        Ok(())
    }

    fn add(
        &mut self,
        each: &Moving<'_>,
        file: &RelPath,
        head: &str,
        block: &MovedAddress,
    ) -> Result<()> {
        if way_back::blocks_in(&self.changes.over(self.files), file)?.contains(block) {
            return Ok(());
        }
        let text = Some(self.text(file)?)
            .filter(|text| !text.is_empty())
            .unwrap_or(head.to_owned());
        self.write(
            each,
            file,
            &appended(&text, &block.to_block()),
            format!("a `moved` block leads from {block}"),
        )
    }

    fn remove_reverse_blocks(
        &mut self,
        each: &Moving<'_>,
        in_use: &BTreeSet<&RelPath>,
    ) -> Result<()> {
        let Some(file) = way_back::file_of(each.instance, each.caller)
            .filter(|file| self.changes.over(self.files).is_file(file))
        else {
            return Ok(());
        };
        let stays_beside =
            each.instance.is_on_track() || each.instance.dir() != Some(&file.parent());
        let is_needed = if stays_beside {
            // A fix of the old version may be merged before the rollback has been applied.
            each.pair
                .surfaces()
                .is_some_and(|(old, new)| old.resources == new.resources && old.moved == new.moved)
        } else {
            in_use.contains(&file.parent())
        };
        if is_needed {
            Ok(())
        } else {
            self.write(
                each,
                &file,
                "",
                "the `moved` blocks of the last rollback are removed".to_owned(),
            )
        }
    }

    /// Adds the blocks that an earlier stack added for the same call. The keys of instances differ between stacks.
    fn repeat_blocks(&mut self, each: &Moving<'_>) -> Result<()> {
        let Some(caller) = each.caller else {
            return Ok(());
        };
        let mut keyed = BTreeSet::new();
        for taking in each
            .takings
            .iter()
            .filter(|taking| taking.id.kind == each.instance.id.kind)
        {
            for (block, name) in taking.added_moves() {
                let own = match each.instance.module_address() {
                    Some(call) => {
                        block.for_other_call(&format!("module.{}", taking.id.name), &call)
                    }
                    None => block.clone(),
                };
                if caller.moves.keys().any(|present| present.from == own.from) {
                    continue;
                }
                if (own.has_key() && taking.id != each.instance.id) || name.ends_with(".json") {
                    keyed.insert(format!("{} moved {block}", taking.id.stack));
                } else {
                    self.add(each, &each.instance.stack_path().join(name), "", &own)?;
                }
            }
        }
        self.outcome.problems.extend((!keyed.is_empty()).then(|| {
            Diagnostic::warning(format!(
                "{} may need `moved` blocks that vend cannot repeat: {}",
                each.instance.id,
                list(&keyed)
            ))
            .at(&caller.file)
            .hint("write such blocks with this stack's own keys, in the same change as the pin")
        }));
        Ok(())
    }

    fn reverse_blocks(&mut self, each: &Moving<'_>) -> Result<()> {
        let Some(instance) = self.after.get(&each.instance.id) else {
            return Ok(());
        };
        let added = each.takings.iter().flat_map(|taking| taking.added_moves());
        let present: BTreeMap<&MovedAddress, &String> = added
            .filter_map(|(block, _)| each.caller?.moves.get_key_value(block))
            .collect();
        let descent = Descent {
            instance,
            caller: each.caller,
            stacks: self.after,
            order: &self.order,
            undone: present.keys().copied().collect(),
        };
        let is_shared = descent.newer_stack_of_its_root().is_some();
        let way = descent.way_back(each.pair.surfaces().map(|(newer, older)| (older, newer)));
        self.outcome.problems.extend(way.by_hand);
        for (block, name) in present.into_iter().filter(|_| !is_shared) {
            let file = instance.stack_path().join(name);
            if let Some(text) = without_moved_block(&file, &self.text(&file)?, block) {
                self.write(
                    each,
                    &file,
                    &text,
                    format!("the `moved` block from {block} is removed"),
                )?;
            }
        }
        let Some(file) = way.file else {
            return Ok(());
        };
        // An earlier rollback's blocks must now lead into the new ones, since no two blocks may lead to one address.
        let mut blocks = way.blocks.clone();
        for earlier in
            way_back::blocks_in(&self.changes.over(self.files), &file)?.difference(&way.blocks)
        {
            let to = follow(&earlier.to, &way.blocks, true);
            if to != earlier.to
                && let Some(text) = without_moved_block(&file, &self.text(&file)?, earlier)
            {
                self.changes.write(self.files, &file, &text)?;
                blocks.insert(MovedAddress {
                    from: earlier.from.clone(),
                    to,
                });
            }
        }
        for block in &blocks {
            self.add(each, &file, HEADER, block)?;
        }
        if !blocks.is_empty()
            && each
                .caller
                .is_some_and(|caller| matches!(caller.form, CallerForm::TerragruntUnit))
        {
            let message = format!(
                "Terragrunt's cache for {} may still have files of {}, whose `moved` blocks would \
                 fail the apply",
                instance.id.stack, each.pair.from
            );
            self.outcome.problems.push(
                Diagnostic::warning(message)
                    .hint("apply from a fresh checkout, or pass `--source-update` to Terragrunt"),
            );
        }
        Ok(())
    }
}
