//! `check`: the CI gate.

use crate::model::Result;
use crate::policy::rules::{self, Finding, Rule};
use crate::project::{BaseCommit, Project};

/// With a `base`, the change since that revision is checked too.
pub fn run(project: &Project<'_>, base: Option<&str>) -> Result<Vec<Finding>> {
    let read = project.snapshot().and_then(|snapshot| {
        snapshot.ledgers()?;
        Ok(snapshot)
    });
    let snapshot = match read {
        Ok(snapshot) => snapshot,
        // No setting can excuse these, since no rule has been run.
        Err(error) => {
            return Ok(error
                .into_iter()
                .map(|problem| Finding::new(Rule::Unreadable, problem))
                .collect());
        }
    };
    let Some(revision) = base else {
        return rules::check(&snapshot.facts(None)?);
    };
    let commit = BaseCommit::find(project, revision)?;
    let files = commit.files()?;
    let base = commit.read(&files, &snapshot)?;
    rules::check(&snapshot.facts(Some(&base))?)
}
