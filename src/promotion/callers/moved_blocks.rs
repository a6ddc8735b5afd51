//! Writes and removes the `moved` blocks that belong to a move.

use std::collections::{BTreeMap, BTreeSet};

use super::{CallerChanges, CallerEdit, Moving};

use crate::interface::MovedAddress;
use crate::interface::reversal::follow;
use crate::model::text::list;
use crate::model::{ChangeSet, Diagnostic, Files, RelPath, Result, Version};
use crate::policy::callers::inputs::Taking;
use crate::policy::callers::way_back;
use crate::policy::callers::way_back::Descent;
use crate::policy::{Direction, Order};
use crate::project::Component;
use crate::promotion::Mover;
use crate::stacks::caller::CallerForm;
use crate::stacks::caller_edits::{appended, without_moved_block};
use crate::stacks::{Instance, Stacks};

const HEADER: &str = "# `vend rollback` wrote these blocks, so that the older version keeps the \
                      resources which a\n# newer version had moved. A later promotion removes \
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
    // The instances that may not have applied their last rollback yet, each with the version that it went back from.
    let timelines = component.ledger().timelines.iter();
    let unapplied: Vec<(&Instance, &Version)> = timelines
        .filter_map(|timeline| {
            after
                .get(&timeline.id)
                .zip(way_back::unapplied_rollback(timeline, &writer.order))
        })
        .collect();
    let in_use: BTreeSet<&RelPath> = unapplied
        .iter()
        .filter_map(|(instance, _)| instance.dir())
        .collect();
    // The stacks of one root share the file of a call's blocks.
    let by_call: BTreeMap<_, _> = unapplied
        .iter()
        .map(|(instance, left)| ((instance.stack_path(), &instance.id.name), *left))
        .collect();
    for each in moving {
        let needed = match by_call.get(&(each.instance.stack_path(), &each.instance.id.name)) {
            Some(left) => writer.carry_reverse_blocks(each, left, mover.direction)?,
            None => BTreeSet::new(),
        };
        writer.remove_reverse_blocks(each, &in_use, &needed)?;
        match mover.direction {
            Direction::Promote => writer.repeat_blocks(each)?,
            Direction::Rollback => writer.reverse_blocks(each)?,
        }
    }
    Ok(())
}

/// Rewrites a block that another stack added, so that it names the call of `instance`.
fn for_own_call(block: &MovedAddress, taking: &Taking, instance: &Instance) -> MovedAddress {
    match instance.module_address() {
        Some(call) => block.for_other_call(&format!("module.{}", taking.id.name), &call),
        None => block.clone(),
    }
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

    /// Returns the blocks of an earlier rollback that the instance's new version needs too. If those blocks live in the
    /// version folder, as they do with Atmos, they are also copied into the new folder.
    /// `left` is the version that the rollback went back from.
    fn carry_reverse_blocks(
        &mut self,
        each: &Moving<'_>,
        left: &Version,
        direction: Direction,
    ) -> Result<BTreeSet<MovedAddress>> {
        let moved = self.after.get(&each.instance.id);
        let (Some(old), Some(new)) = (
            way_back::file_of(each.instance, each.caller),
            moved.and_then(|instance| way_back::file_of(instance, each.caller)),
        ) else {
            return Ok(BTreeSet::new());
        };
        let written = way_back::blocks_in(self.files, &old)?;
        let mut own = Vec::from_iter(
            each.caller
                .iter()
                .flat_map(|caller| caller.moves.keys().cloned()),
        );
        for taking in each
            .takings
            .iter()
            .filter(|_| direction == Direction::Promote)
        {
            own.extend(
                taking
                    .added_moves()
                    .map(|(block, _)| for_own_call(block, taking, each.instance)),
            );
        }
        let needed = match each.pair.surfaces() {
            Some(surfaces) => way_back::carried(each.instance, &written, &own, surfaces),
            // Terraform refuses a block that does not fit, which is better than destroying a resource.
            None if self.order.is_newer(left, each.pair.to) => written,
            None => BTreeSet::new(),
        };
        if new != old {
            for block in &needed {
                self.add(each, &new, HEADER, block)?;
            }
        }
        Ok(needed)
    }

    /// Removes the blocks of the last rollback, apart from those that are still `needed` in the same file.
    fn remove_reverse_blocks(
        &mut self,
        each: &Moving<'_>,
        in_use: &BTreeSet<&RelPath>,
        needed: &BTreeSet<MovedAddress>,
    ) -> Result<()> {
        let Some(file) = way_back::file_of(each.instance, each.caller)
            .filter(|file| self.changes.over(self.files).is_file(file))
        else {
            return Ok(());
        };
        let stays_beside =
            each.instance.is_on_track() || each.instance.dir() != Some(&file.parent());
        let stays = if stays_beside {
            !needed.is_empty() && *needed == way_back::blocks_in(self.files, &file)?
        } else {
            in_use.contains(&file.parent())
        };
        if stays {
            return Ok(());
        }
        self.write(
            each,
            &file,
            "",
            if needed.is_empty() || !stays_beside {
                "the `moved` blocks of the last rollback are removed".to_owned()
            } else {
                format!(
                    "the `moved` blocks of the last rollback now suit {}",
                    each.pair.to
                )
            },
        )?;
        for block in needed.iter().filter(|_| stays_beside) {
            self.add(each, &file, HEADER, block)?;
        }
        Ok(())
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
                let own = for_own_call(block, taking, each.instance);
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
        let own = each
            .takings
            .iter()
            .filter(|taking| taking.id == instance.id);
        let added = own.flat_map(|taking| taking.added_moves());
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
