//! `check`: the CI gate.

use crate::model::Result;
use crate::policy::rules::{Finding, Rule};
use crate::project::Project;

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
    match base {
        Some(revision) => snapshot.check_since(revision),
        None => snapshot.check(),
    }
}
