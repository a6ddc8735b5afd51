//! `report`: gathers what the HTML page shows.

use jiff::Timestamp;

use super::Project;
use super::check::Subject;
use super::history::{self, HistoryEntry};
use super::status::{self, Standing};
use crate::model::rule::Finding;
use crate::model::{Result, Stage};
use crate::policy::Lockstep;

pub struct Report {
    pub name: String,
    pub time: Timestamp,
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    /// Newest first.
    pub history: Vec<HistoryEntry>,
    pub findings: Vec<Finding>,
}

pub fn run(project: &Project<'_>) -> Result<Report> {
    let survey = project.survey()?;
    let (records, past) = (project.records(survey.files)?, project.past());
    let ledgers = project.ledgers(&survey, &records, &past);
    let standings = ledgers.values().map(|ledger| {
        status::standing(
            &survey,
            &Lockstep::new(
                ledger,
                &project.settings,
                survey.supply(&ledger.component, None),
                project.now,
            ),
        )
    });
    Ok(Report {
        name: project
            .env
            .root
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        time: project.now,
        stages: project.settings.pipeline().arrange(survey.stages()),
        components: standings.collect(),
        history: history::newest_first(project, ledgers.values(), None),
        findings: Subject {
            project,
            survey: &survey,
            records: &records,
            past: &past,
            ledgers: &ledgers,
        }
        .findings(None)?,
    })
}
