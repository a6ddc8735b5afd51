//! `check`: the CI gate.

use std::cell::OnceCell;

use serde::Serialize;

use crate::fetch::{Fetcher, Network};
use crate::model::text::count;
use crate::model::{ChangeSet, Content, Diagnostic, Error, RelPath, Result};
use crate::policy::rules;
use crate::policy::rules::baseline::{BASELINE_FILE, Baseline};
use crate::policy::rules::{Base, Finding, Rule};
use crate::project::Project;
use crate::promotion::confirm::ToolCheck;
use crate::promotion::review;
use crate::promotion::review::{DueApply, Review};
use crate::vendoring::working_folder;

/// What to check beyond the tree as it is.
pub struct Request<'a> {
    /// The revision since which the change is checked.
    pub base: Option<&'a str>,
    /// Whether Atmos and Terragrunt are asked too.
    pub confirm: bool,
    /// Whether sources may be asked about the tags that the change takes.
    pub network: Network,
    /// Whether the change's moves are to be described, which takes the code of their versions.
    pub describes: bool,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub needs_apply: Vec<DueApply>,
    #[serde(skip)]
    pub review: Review,
}

pub fn run(project: &Project<'_>, request: &Request<'_>) -> Result<Outcome> {
    let read = project.snapshot().and_then(|snapshot| {
        snapshot.records()?;
        Ok(snapshot)
    });
    let snapshot = match read {
        Ok(snapshot) => snapshot,
        Err(error) => {
            return Ok(Outcome {
                findings: unreadable(error),
                ..Outcome::default()
            });
        }
    };
    let change = OnceCell::new();
    let look = |base: &Base<'_>, fetcher: &Fetcher<'_>| {
        let review = || {
            if request.describes {
                Review::since(&snapshot, base, fetcher)
            } else {
                Ok(Review::default())
            }
        };
        change
            .get_or_init(|| review().map(|review| (review::due_applies(&snapshot, base), review)));
    };
    let mut findings = match request.base {
        Some(revision) => snapshot.check_since(revision, request.network, &look)?,
        None => snapshot.check()?,
    };
    let unfrozen = working_folder::unfrozen(&snapshot, snapshot.component_ids())?;
    let mut own: Vec<Finding> = unfrozen
        .iter()
        .map(|found| Finding::new(Rule::UnfrozenChanges, found.diagnostic()).of(&found.component))
        .collect();
    if request.confirm {
        let testimony = ToolCheck::new(project, &ChangeSet::default(), &snapshot.stacks)?.ask()?;
        project.observer.notice(Diagnostic::note(format!(
            "Atmos or Terragrunt described {} of {}",
            testimony.count(),
            count(snapshot.stacks.instances.len(), "instance")
        )));
        own.extend(
            testimony
                .disagreements
                .into_iter()
                .map(|(instance, problem)| Finding::new(Rule::ToolDisagrees, problem).on(instance)),
        );
    }
    findings.extend(rules::weighed(&project.settings.check, own)?);
    let (needs_apply, review) = change.into_inner().transpose()?.unwrap_or_default();
    Ok(Outcome {
        findings: snapshot.with_baseline(findings),
        needs_apply,
        review,
    })
}

/// A new baseline, and what `check` finds with it.
#[derive(Serialize)]
pub struct Baselined {
    /// How many findings the baseline holds.
    pub recorded: usize,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

/// Replaces the baseline with today's findings, or removes it if there are none.
pub fn write_baseline(project: &Project<'_>) -> Result<Baselined> {
    let snapshot = project.snapshot()?;
    let mut findings = snapshot.check()?;
    let baseline = Baseline::of(&findings);
    let recorded = baseline.size();
    let file = RelPath::new(BASELINE_FILE);
    let mut changes = ChangeSet::default();
    let content = (recorded > 0).then(|| Content::plain(baseline.text()));
    changes.put(snapshot.files, &file, content)?;
    project.commit(&changes)?;
    baseline.excuse(&mut findings);
    findings.sort();
    Ok(Baselined {
        recorded,
        findings,
        changes,
    })
}

/// Turns an error in opening the project into findings. No setting can excuse these, since no rule
/// has run.
pub fn unreadable(error: Error) -> Vec<Finding> {
    error
        .into_iter()
        .map(|problem| Finding::new(Rule::Unreadable, problem))
        .collect()
}
