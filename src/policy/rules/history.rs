//! Rules about the history's records and its Markdown pages.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Base, Facts, Finding, Rule};
use crate::history::markdown::Detail;
use crate::history::{EventKind, Record, Stored, markdown};
use crate::model::{ComponentId, Diagnostic, InstanceId, Location, Result, Version};
use crate::policy::Order;
use crate::stacks::{Instance, Stacks};

pub fn stale_pages(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let Some(dir) = &facts.pages_dir else {
        return Ok(findings);
    };
    for component in facts
        .ledgers
        .keys()
        .chain(facts.records.components())
        .collect::<BTreeSet<_>>()
    {
        let file = markdown::path(dir, component);
        let records = facts.records.of(component);
        let page = match facts.inputs.files.generated_text(&file) {
            Ok(page) => page,
            Err(error) => {
                for problem in error {
                    let problem =
                        problem.hint("or run `vend history --sync --force`, which writes it again");
                    findings.push(Finding::new(Rule::StalePage, problem).of(component));
                }
                continue;
            }
        };
        if records.is_empty() && !markdown::is_generated(&page) {
            continue;
        }
        let found = markdown::entries(&page);
        let mut left_out = markdown::left_out(&page);
        if let Some(ledger) = facts.ledgers.get(component) {
            ledger.forget_confirmed(&mut left_out);
        }
        let first_difference = |detail| {
            let current = markdown::render(facts.pipeline, component, records, &left_out, detail);
            let wanted = markdown::entries(&current);
            let pairs = found.iter().zip(&wanted);
            let agreeing = pairs
                .take_while(|(found, wanted)| found.says_the_same_as(wanted))
                .count();
            (agreeing < found.len().max(wanted.len())).then_some(agreeing)
        };
        if let Some(index) = first_difference(Detail::Whole)
            && first_difference(Detail::MovesOnly).is_some()
        {
            let line = found.get(index).map(|entry| entry.line);
            let problem = Diagnostic::error(format!(
                "the history page of {component} disagrees with the records in .vend/history"
            ))
            .at(Location { file, line })
            .hint("run `vend history --sync`, which writes it again");
            findings.push(Finding::new(Rule::StalePage, problem).of(component));
        }
    }
    Ok(findings)
}

/// Finds records of moves that no commit shows. Such a record is reported only while some stage
/// could still take its version, or if this change adds the record.
pub fn unconfirmed(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let is_new = |stored: &Stored| {
        facts.base.is_some_and(|base| {
            base.records
                .of(&stored.record.component)
                .iter()
                .all(|known| known.id != stored.id)
        })
    };
    let mut findings = Vec::new();
    for (component, ledger) in facts.ledgers {
        let is_vendored = || {
            facts
                .lock
                .targets
                .values()
                .any(|locked| locked.component == *component)
        };
        if let Some(stored) = ledger.rejections.last()
            && ledger.timelines.is_empty()
            && facts.stacks.of(component).next().is_none()
            && !is_vendored()
        {
            let problem = Diagnostic::error(format!(
                "the history has rejections of {component}, but no component has that name"
            ))
            .at(stored.location.clone())
            .hint("if the component has been renamed, reject the versions under its new name");
            findings.push(Finding::new(Rule::UnconfirmedRecord, problem).of(component));
        }
        if ledger
            .timelines
            .iter()
            .all(|timeline| timeline.unconfirmed.is_empty())
        {
            continue;
        }
        let lockstep = facts.lockstep(ledger);
        for timeline in &ledger.timelines {
            for stored in &timeline.unconfirmed {
                let Some(to) = stored.record.to() else {
                    continue;
                };
                let order = Order::new(ledger, facts.pipeline, std::slice::from_ref(to));
                let is_ahead = lockstep
                    .stages()
                    .iter()
                    .flat_map(|stage| lockstep.pins(stage))
                    .any(|pin| order.is_newer(to, pin));
                let matters = (is_ahead && !timeline.versions().any(|pinned| pinned == to))
                    || timeline.steps.is_empty();
                if matters || is_new(stored) {
                    let problem = Diagnostic::error(format!(
                        "a record says that {} took {to}, and no commit shows that",
                        timeline.id
                    ))
                    .at(stored.location.clone())
                    .detail("so that version does not count as having run")
                    .hint(
                        "if the move was squashed or lost in a merge, you need do nothing; to \
                         have the version count, promote it again",
                    );
                    findings.push(Finding {
                        stack: Some(timeline.id.stack.to_string()),
                        ..Finding::new(Rule::UnconfirmedRecord, problem).of(component)
                    });
                }
            }
        }
    }
    Ok(findings)
}

/// Records may only be added, or removed together with the moves that they describe.
pub fn rewritten(facts: &Facts<'_>) -> Result<Vec<Finding>> {
    let Some(accounting) = &facts.accounting else {
        return Ok(Vec::new());
    };
    let base = accounting.base;
    let successors = accounting
        .matched
        .iter()
        .map(|matched| (&matched.old.id, matched.new))
        .collect();
    let mut findings = Vec::new();
    for component in base.records.components() {
        let now: HashMap<&String, &Location> = facts
            .records
            .of(component)
            .iter()
            .map(|stored| (&stored.id, &stored.location))
            .collect();
        let mut written: Vec<&Stored> = base
            .records
            .of(component)
            .iter()
            .map(AsRef::as_ref)
            .collect();
        written.sort_by_key(|stored| &stored.location);
        let mut reverts = Reverts {
            base,
            today: facts.stacks,
            successors: &successors,
            reverted: HashSet::new(),
        };
        let mut last: Option<&Location> = None;
        for stored in written {
            let is_intact = match now.get(&stored.id) {
                Some(&place) => last
                    .replace(place)
                    .is_none_or(|last| last.file != place.file || last.line <= place.line),
                None => reverts.explain(&stored.record),
            };
            if !is_intact {
                findings.push(lost_line(component, stored));
            }
        }
    }
    Ok(findings)
}

/// Works out which moves of one component the change reverts.
struct Reverts<'a> {
    base: &'a Base<'a>,
    today: &'a Stacks,
    successors: &'a HashMap<&'a InstanceId, &'a Instance>,
    /// The instances that have been found reverted. Reverting one move of an instance also reverts
    /// all of its later moves.
    reverted: HashSet<&'a InstanceId>,
}

impl<'a> Reverts<'a> {
    /// Whether a revert explains why a record is gone, which means that each of the record's
    /// instances is back on the version that it left.
    fn explain(&mut self, record: &'a Record) -> bool {
        if !matches!(
            record.kind(),
            EventKind::Promote | EventKind::Rollback | EventKind::Adopt
        ) {
            return false;
        }
        for id in record.instances() {
            let was = self.base.stacks.get(id).map(|old| old.version.as_ref());
            let now = self
                .successors
                .get(id)
                .copied()
                .or_else(|| self.today.get(id));
            let is = now.map(|new| new.version.as_ref());
            let is_back = was != is && is == Some(record.from());
            if is_back {
                self.reverted.insert(id);
            }
            if !self.reverted.contains(id) {
                return false;
            }
        }
        true
    }
}

fn lost_line(component: &ComponentId, stored: &Stored) -> Finding {
    let line = stored.location.line.unwrap_or(0);
    let to = stored.record.to().map_or("", Version::as_str);
    let problem = Diagnostic::error(format!(
        "a line of the history of {component} was changed, moved or removed"
    ))
    .at(&stored.location.file)
    .detail(format!("it was line {line}: {} {to}", stored.record.kind()))
    .hint(
        "restore the line: the history is only ever added to, so undo a step with `vend rollback` \
         or `vend reject --undo`",
    );
    Finding::new(Rule::HistoryRewritten, problem).of(component)
}
