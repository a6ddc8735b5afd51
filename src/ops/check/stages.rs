//! Rules about where the stages stand, and about the history pages.

use super::{Subject, lacks_history};
use crate::history::markdown;
use crate::model::rule::{Finding, Rule};
use crate::model::text::count;
use crate::model::{Diagnostic, Location, Result, Version};
use crate::policy::{self, Lockstep, Runner, Supply};

const SECONDS_PER_DAY: i64 = 86_400;

pub fn standing(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for ledger in subject.ledgers.values() {
        let lockstep = Lockstep::new(
            ledger,
            &subject.project.settings,
            Supply::default(),
            subject.project.now,
        );
        for stage in lockstep.stages() {
            let component = lockstep.component();
            let previous = lockstep.previous(&stage);
            let newest_before = previous.and_then(|previous| {
                lockstep
                    .sorted(lockstep.present(previous).filter_map(Runner::pin))
                    .pop()
            });
            for runner in lockstep.present(&stage) {
                let (Some(instance), Some(pin)) =
                    (subject.survey.stacks.get(runner.id()), runner.pin())
                else {
                    continue;
                };
                let id = runner.id();
                let mut found = |rule: Rule, problem: Diagnostic| {
                    findings.push(rule.finds(problem).on(instance))
                };
                let go_back = policy::rollback_command(component, None, &stage);
                if let Some(rejection) = lockstep.rejection(pin) {
                    found(
                        Rule::RejectedPin,
                        Diagnostic::error(format!("{id} is on {pin}, which is rejected"))
                            .details(rejection.reason.clone())
                            .hint(format!("promote a newer version, or run `{go_back}`")),
                    );
                }
                let is_caught_up = || {
                    previous
                        .is_some_and(|previous| lockstep.passed(previous, &id.name, pin).is_ok())
                };
                if let Some(hotfix) = runner.hotfix().filter(|_| !is_caught_up()) {
                    found(
                        Rule::Hotfix,
                        Diagnostic::error(format!("{id} is on {pin} as a hotfix"))
                            .details(hotfix.reason.clone())
                            .hint("get the fix into a version that goes through every stage"),
                    );
                }
                if let Some((previous, before)) = previous
                    .zip(newest_before)
                    .filter(|(_, before)| lockstep.order.is_newer(pin, before))
                {
                    found(
                        Rule::StageAhead,
                        Diagnostic::error(format!(
                            "{id} is on {pin}, ahead of {previous} on {before}"
                        ))
                        .hint(format!("catch {previous} up, or run `{go_back}`")),
                    );
                }
                findings.extend(
                    divergence(subject, &lockstep, runner, pin).map(|finding| finding.on(instance)),
                );
            }
        }
    }
    Ok(findings)
}

fn divergence(
    subject: &Subject<'_>,
    lockstep: &Lockstep<'_>,
    runner: &Runner<'_>,
    pin: &Version,
) -> Option<Finding> {
    let (limits, stage) = (&subject.project.settings.check, &runner.timeline.stage);
    limits.max_versions_behind.or(limits.max_days_behind)?;
    let first = lockstep
        .pipeline
        .before(stage)
        .iter()
        .find(|earlier| lockstep.present(earlier).next().is_some())?;
    let newer: Vec<&Version> = lockstep
        .kept(first)
        .into_iter()
        .filter(|version| {
            lockstep.order.is_newer(version, pin) && lockstep.rejection(version).is_none()
        })
        .collect();
    let oldest = newer.first()?;
    let since = lockstep
        .present(first)
        .filter_map(|runner| runner.took(oldest)?.since())
        .min();
    let days = since
        .map_or(0, |since| {
            (subject.project.now.as_second() - since.as_second()) / SECONDS_PER_DAY
        })
        .unsigned_abs() as usize;
    let exceeded = [
        (newer.len(), limits.max_versions_behind, "version"),
        (days, limits.max_days_behind, "day"),
    ]
    .into_iter()
    .find_map(|(behind, limit, unit)| Some((behind, limit.filter(|limit| behind > *limit)?, unit)));
    let Some((behind, limit, unit)) = exceeded else {
        return (!subject.past.is_whole).then(|| lacks_history("divergence"));
    };
    let problem = Diagnostic::error(format!(
        "{} is {} behind {first}, and the limit is {limit}",
        runner.id(),
        count(behind, unit)
    ));
    Some(Rule::Divergence.finds(problem.hint(format!(
        "`vend status {}` shows the next promotion; or reject what must not go on",
        policy::spec(lockstep.component(), None)
    ))))
}

pub fn pages(subject: &Subject<'_>) -> Result<Vec<Finding>> {
    let settings = &subject.project.settings;
    let mut findings = Vec::new();
    for component in subject.ledgers.keys() {
        let (path, records) = (
            markdown::path(settings, component),
            subject.records.of(component),
        );
        let written = subject.survey.files.generated_text(&path)?;
        let expected = markdown::render(settings, component, records);
        let (found, wanted) = (markdown::entries(&written), markdown::entries(&expected));
        if (!records.is_empty() || markdown::is_generated(&written))
            && !found
                .iter()
                .map(|(_, entry)| entry)
                .eq(wanted.iter().map(|(_, entry)| entry))
        {
            let line = found
                .iter()
                .enumerate()
                .find(|(index, (_, entry))| {
                    wanted.get(*index).is_none_or(|(_, other)| other != entry)
                })
                .map(|(_, (line, _))| *line);
            let problem = Diagnostic::error(format!(
                "the history page of {component} disagrees with its record"
            ))
            .at(Location { file: path, line });
            findings.push(
                Rule::StalePage
                    .finds(problem.hint("run `vend history --sync`, which writes it again"))
                    .of(component),
            );
        }
    }
    Ok(findings)
}
