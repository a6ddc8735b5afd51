//! What a change's moves ask of their callers: inputs that Terraform accepts, and `moved` blocks for the way back.

use std::collections::BTreeMap;

use super::Base;
use super::accounting::{Accounting, Matched};
use super::{Facts, Finding, Rule};
use crate::interface::MovedAddress;
use crate::interface::reversal::follow;
use crate::interface::{Surface, is_module};
use crate::manifest::lock::Lock;
use crate::model::generated::is_generated;
use crate::model::generated::is_rollback_file;
use crate::model::{Diagnostic, Files, RelPath, Result, Version};
use crate::policy::callers::validity::InputCheck;
use crate::policy::callers::way_back;
use crate::policy::callers::way_back::Descent;
use crate::policy::{Order, sources};
use crate::stacks;
use crate::stacks::caller::Caller;
use crate::stacks::caller::Callers;
use crate::stacks::{Inputs, Instance};
use crate::syntax::hcl;

pub fn of_moves(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    let mut moves: BTreeMap<_, Vec<Matched<'_>>> = BTreeMap::new();
    for &matched @ Matched { old, new } in accounting
        .matched
        .iter()
        .filter(|matched| matched.new.enabled)
    {
        if let (Some(component), Some(from), Some(to)) =
            (&new.component, &old.version, &new.version)
            && from != to
            && accounting.is_same_component(matched)
        {
            moves
                .entry((component, from, to, old.dir(), new.dir()))
                .or_default()
                .push(matched);
        }
    }
    let (before, after) = callers(facts, base, moves.values().flatten());
    let mut findings = stale_defaults(facts, accounting);
    for ((component, from, to, ..), matched) in moves {
        let Some(ledger) = facts
            .ledgers
            .get(component)
            .filter(|_| matched.iter().any(|each| after.contains_key(&each.new.id)))
        else {
            continue;
        };
        let surfaces = surface(facts, (base.files, &base.lock), matched[0].old, from).zip(surface(
            facts,
            (facts.inputs.files, facts.lock),
            matched[0].new,
            to,
        ));
        let Some((old_surface, new_surface)) = &surfaces else {
            continue;
        };
        let order = Order::new(ledger, facts.pipeline, std::slice::from_ref(from));
        let going_down = order.is_newer(from, to).then_some(&order);
        if going_down.is_none() && new_surface.drops_an_input_of(old_surface) {
            let check = InputCheck {
                instance: matched[0].new,
                version: to,
                old: old_surface,
                new: new_surface,
                supplied: facts.supplied_inputs,
            };
            findings.extend(of_dropped_inputs(facts, accounting, &check, &matched));
        }
        for Matched { old, new } in matched {
            let check = InputCheck {
                instance: new,
                version: to,
                old: old_surface,
                new: new_surface,
                supplied: facts.supplied_inputs,
            };
            if let Some(callers) = before.get(&old.id).zip(after.get(&new.id)) {
                findings.extend(of_move(facts, &check, callers, going_down)?);
                findings.extend(blocks_dropped(
                    facts,
                    accounting.base,
                    old,
                    &check,
                    callers,
                    &order,
                )?);
            }
        }
    }
    Ok(findings)
}

/// The callers of some instances at the base, and their callers now.
pub(super) fn callers<'m>(
    facts: &Facts<'_>,
    base: &Base<'_>,
    matched: impl Iterator<Item = &'m Matched<'m>>,
) -> (Callers, Callers) {
    let (old, new): (Vec<_>, Vec<_>) = matched.map(|each| (each.old, each.new)).unzip();
    (
        stacks::callers(
            Inputs {
                files: base.files,
                ..facts.inputs
            },
            &old,
        ),
        stacks::callers(facts.inputs, &new),
    )
}

/// Checks that the stacks that moved do not lose the value of an input which the new version drops.
fn of_dropped_inputs(
    facts: &Facts<'_>,
    accounting: &Accounting<'_>,
    check: &InputCheck<'_>,
    moved: &[Matched<'_>],
) -> Vec<Finding> {
    let is_alike =
        |each: &&Matched<'_>| each.new.enabled && each.new.component == check.instance.component;
    let ahead = Vec::from_iter(
        accounting
            .matched
            .iter()
            .filter(is_alike)
            .filter(|each| each.old.version.as_ref() == Some(check.version)),
    );
    let (before, after) = callers(facts, accounting.base, ahead.iter().copied().chain(moved));
    let callers = |each: &Matched<'_>| before.get(&each.old.id).zip(after.get(&each.new.id));

    let mut findings = Vec::new();
    for each in moved {
        let check = InputCheck {
            instance: each.new,
            ..*check
        };
        let earlier = ahead
            .iter()
            .map(|other| other.new)
            .min_by_key(|other| other.id.name != each.new.id.name)
            .and_then(|other| Some((other, after.get(&other.id)?)));
        let problem = callers(each)
            .zip(earlier)
            .and_then(|(own, earlier)| check.lost_value(own, earlier));
        findings.extend(
            problem.map(|problem| Finding::new(Rule::DoubtfulInputs, problem).on(each.new)),
        );
    }
    findings
}

/// The findings about one instance's inputs after its move. `going_down` is set for a move to an
/// older version, whose findings are only warnings because nothing may hold up a rollback.
fn of_move(
    facts: &Facts<'_>,
    check: &InputCheck<'_>,
    (before, after): (&Caller, &Caller),
    going_down: Option<&Order>,
) -> Result<Vec<Finding>> {
    let (instance, files) = (check.instance, facts.inputs.files);
    let mut findings = Vec::new();
    for (_, problem) in check.problems(before, after)? {
        let rule = if problem.is_error() && going_down.is_none() {
            Rule::InvalidInputs
        } else {
            Rule::DoubtfulInputs
        };
        findings.push(Finding::new(rule, problem).on(instance));
    }
    let problems = match going_down {
        Some(order) => {
            let undone = before
                .moves
                .keys()
                .filter(|block| !after.moves.contains_key(block))
                .collect();
            let descent = Descent {
                instance,
                caller: Some(after),
                stacks: facts.stacks,
                order,
                undone,
            };
            lacking_blocks(files, &descent, (check.new, check.old))?
        }
        None => Vec::from_iter(
            blocks_left(files, instance, after, (check.old, check.new))
                .filter(|_| check.old.moved != check.new.moved),
        ),
    };
    findings.extend(
        problems
            .into_iter()
            .map(|problem| Finding::new(Rule::MovedBlocks, problem).on(instance)),
    );
    Ok(findings)
}

/// The interface of a version of an instance's component. None if the version cannot be read here, which other
/// rules report.
pub(super) fn surface(
    facts: &Facts<'_>,
    (files, lock): (&dyn Files, &Lock),
    instance: &Instance,
    version: &Version,
) -> Option<Surface> {
    if let Some(own) = instance.dir() {
        let dir = if instance.version.as_ref() == Some(version) {
            own.clone()
        } else {
            instance.family()?.folder(version)
        };
        if !is_module(files, &dir) {
            return None;
        }
        return lock.surface(files, &dir).ok();
    }
    let locked = sources::address(instance).and_then(|address| lock.remote(address, version));
    Surface::read(
        &facts
            .sources
            .files(&instance.source_at(version)?, locked)
            .ok()?,
        &RelPath::root(),
    )
    .ok()
}

fn lacking_blocks(
    files: &dyn Files,
    descent: &Descent<'_>,
    surfaces: (&Surface, &Surface),
) -> Result<Vec<Diagnostic>> {
    let mut way = descent.way_back(Some(surfaces));
    let mut problems = Vec::from_iter(way.by_hand);
    let Some(file) = way.file else {
        return Ok(problems);
    };
    let written = way_back::blocks_in(files, &file)?;
    let wanted = way.blocks.clone();
    way.blocks.retain(|block| {
        follow(&block.from, &written, false) != follow(&block.from, &wanted, false)
    });
    if !way.blocks.is_empty() {
        let message = format!(
            "{} goes back across a `moved` block, so its next apply would destroy and recreate \
             resources",
            descent.instance.id
        );
        let blocks: String = way.blocks.iter().map(MovedAddress::to_block).collect();
        problems.push(
            Diagnostic::warning(message)
                .details(blocks.lines())
                .hint(format!(
                    "if the newer version was applied, write these blocks into {file}, as `vend \
                     rollback` does"
                )),
        );
    }
    Ok(problems)
}

/// Warns of a move that loses the blocks of a rollback which may not have been applied yet. `old` is the instance at
/// the base.
fn blocks_dropped(
    facts: &Facts<'_>,
    base: &Base<'_>,
    old: &Instance,
    check: &InputCheck<'_>,
    (before, after): (&Caller, &Caller),
    order: &Order,
) -> Result<Option<Finding>> {
    let (Some(old_file), Some(file)) = (
        way_back::file_of(old, Some(before)).filter(|file| base.files.is_file(file)),
        way_back::file_of(check.instance, Some(after)),
    ) else {
        return Ok(None);
    };
    let ledger = old.component.as_ref().and_then(|id| base.ledgers.get(id));
    let mut timelines = ledger.into_iter().flat_map(|ledger| &ledger.timelines);
    if !timelines.any(|timeline| {
        timeline.id == old.id && way_back::unapplied_rollback(timeline, order).is_some()
    }) {
        return Ok(None);
    }
    let own = Vec::from_iter(after.moves.keys().cloned());
    let written = way_back::blocks_in(base.files, &old_file).unwrap_or_default();
    let present = way_back::blocks_in(facts.inputs.files, &file)?;
    let mut lacking = way_back::carried(check.instance, &written, &own, (check.old, check.new));
    lacking.retain(|block| {
        present
            .iter()
            .chain(&own)
            .all(|other| other.from != block.from)
    });
    let blocks: String = lacking.iter().map(MovedAddress::to_block).collect();
    Ok((!lacking.is_empty()).then(|| {
        let problem = Diagnostic::warning(format!(
            "{} moves without the `moved` blocks of its last rollback, and no receipt shows that the rollback was applied",
            check.instance.id
        ))
        .details(blocks.lines())
        .hint(format!("write these blocks into {file}, or the next apply may destroy and recreate resources"));
        Finding::new(Rule::MovedBlocks, problem).on(check.instance)
    }))
}

/// Warns of a move up that keeps blocks of a rollback which do not suit the new version.
fn blocks_left(
    files: &dyn Files,
    instance: &Instance,
    caller: &Caller,
    surfaces: (&Surface, &Surface),
) -> Option<Diagnostic> {
    let file = way_back::file_of(instance, Some(caller))
        .filter(|file| files.is_file(file) && file.parent() == *instance.stack_path())?;
    let written = way_back::blocks_in(files, &file).ok()?;
    let own = Vec::from_iter(caller.moves.keys().cloned());
    let needed = way_back::carried(instance, &written, &own, surfaces);
    if needed == written {
        return None;
    }
    let blocks: String = needed.iter().map(MovedAddress::to_block).collect();
    let hint = if needed.is_empty() {
        "delete this file, or Terraform will refuse the blocks as a cycle"
    } else {
        "replace the file's blocks with the ones above, or Terraform will refuse them as a cycle"
    };
    let message = format!(
        "{} moves up, and still has the `moved` blocks of its last rollback",
        instance.id
    );
    Some(
        Diagnostic::warning(message)
            .at(&file)
            .details(blocks.lines())
            .hint(hint),
    )
}

/// Finds new instances that inherit an outdated shared default. Promotions never move such a
/// default, so it falls behind every stage.
fn stale_defaults(facts: &Facts<'_>, accounting: &Accounting<'_>) -> Vec<Finding> {
    let stale = |new: &&Instance| {
        let (component, version, stage) = (
            new.component.as_ref()?,
            new.version.as_ref()?,
            new.stage.as_ref()?,
        );
        new.pins
            .first()
            .filter(|pin| new.enabled && !facts.stacks.is_stages_own(new, pin))?;
        let order = facts.lockstep(facts.ledgers.get(component)?).order;
        let others = facts.stacks.of(component).filter(|other| {
            other.is_in(stage) && other.pipeline == new.pipeline && other.site() != new.site()
        });
        let oldest = order
            .sorted(others.filter_map(|other| other.version.as_ref()))
            .into_iter()
            .next()
            .filter(|oldest| order.is_newer(oldest, version))?;
        let problem = Diagnostic::warning(format!(
            "{} would start on the shared default {version}, while {stage} runs {component} \
             {oldest}",
            new.id
        ));
        Some(
            Finding::new(
                Rule::StaleDefault,
                problem.hint(format!("pin {oldest} in {}", new.pins[0].stack_path)),
            )
            .on(new),
        )
    };
    accounting.added.iter().filter_map(stale).collect()
}

/// Finds rollback files that hold anything but `moved` blocks. Such a file does not count as part
/// of a version, so other code in it would escape lockstep.
pub fn rollback_files(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let files = facts.inputs.files;
    let mut findings = Vec::new();
    for (dir, component) in facts.stacks.component_folders() {
        for file in files
            .walk(dir, &|below| !is_generated(below.name()))?
            .into_iter()
            .filter(|file| is_rollback_file(file.name()))
        {
            if hcl::read(files, &file)?
                .is_some_and(|body| body.blocks.iter().any(|block| block.kind != "moved"))
            {
                let problem = Diagnostic::error(
                    "the file that `vend rollback` wrote now has other blocks than `moved`, and \
                     no earlier stage has run them",
                );
                findings.push(
                    Finding::new(
                        Rule::RollbackFile,
                        problem.at(&file).hint(
                            "take those blocks out; `vend patch` makes a new version from a change",
                        ),
                    )
                    .of(component),
                );
            }
        }
    }
    Ok(findings)
}
