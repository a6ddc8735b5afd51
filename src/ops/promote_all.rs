//! `promote --all`: one owed step for every component, as one change.

use serde::Serialize;

use super::moves::{Direction, Mover, Outcome, Terms};
use super::survey::Survey;
use super::{Project, gates};
use crate::manifest::lock::Conflicts;
use crate::model::{ChangeSet, Diagnostic, Result, Stage};
use crate::policy::Lockstep;

#[derive(Serialize)]
pub struct Stayed {
    pub component: String,
    /// Whether time alone will free it.
    pub soaking: bool,
    pub why: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct All {
    pub stage: Stage,
    pub promotions: Vec<Outcome>,
    /// The components that are held or waiting.
    pub stayed: Vec<Stayed>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, stage: &str, terms: &Terms) -> Result<All> {
    let survey = project.survey()?;
    let (records, stage) = (
        project.records(survey.files)?,
        project.stage(stage, survey.stages())?,
    );
    let (mut promotions, mut stayed, mut changes) = (Vec::new(), Vec::new(), ChangeSet::default());
    crate::model::Error::unless_empty(survey.stacks.unreadable.iter().cloned())?;
    for (component, ledger) in &project.ledgers(&survey, &records, &project.past()) {
        let lockstep = Lockstep::new(
            ledger,
            &project.settings,
            survey.supply(component, None),
            project.now,
        );
        let mover = Mover {
            project,
            survey: &survey,
            records: &records,
            lockstep: &lockstep,
            stage: &stage,
            direction: Direction::Promote,
            terms,
        };
        if lockstep
            .present(&stage)
            .all(|runner| runner.pin().is_none())
            || mover.select().is_err()
        {
            continue;
        }
        match survey
            .require_whole(component)
            .and_then(|()| mover.decide(None))
        {
            Ok(decision) if decision.moves.is_empty() => {}
            Ok(decision) => {
                // Components share files, so each is edited on top of the others' edits.
                let edited = changes.over(survey.files);
                let outcome = Mover {
                    survey: &Survey::take(project, &edited, Conflicts::Refuse)?,
                    ..mover
                }
                .prepare(decision)?;
                changes.extend(outcome.changes.clone());
                promotions.push(outcome);
            }
            Err(error) => stayed.push(Stayed {
                component: component.clone(),
                soaking: error.has_cause(crate::model::Cause::Waiting),
                why: error.diagnostics,
            }),
        }
    }
    gates::pass(project, &promotions, &changes)?;
    project.workspace.commit(&changes)?;
    Ok(All {
        stage,
        promotions,
        stayed,
        changes,
    })
}
