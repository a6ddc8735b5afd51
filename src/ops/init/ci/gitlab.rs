//! Where vend's jobs go in a GitLab pipeline that a team has already.

use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::syntax::yaml::Node;

const PIPELINE_FILE: &str = ".gitlab-ci.yml";
const INCLUDED_FILE: &str = ".gitlab/vend.yml";
/// Every pipeline has it, unless it lists its own stages.
const DEFAULT_STAGE: &str = "test";

/// The file and the stage of vend's jobs.
pub struct JobsPlace {
    pub file: RelPath,
    pub stage: String,
    /// What the team has to do about its own pipeline.
    pub notices: Vec<Diagnostic>,
}

pub fn place(top: &dyn Files) -> Result<JobsPlace> {
    let own_file = RelPath::new(PIPELINE_FILE);
    let own = top.text(&own_file)?;
    let Some(own) = own.filter(|text| !text.starts_with("# Written by `vend init")) else {
        return Ok(JobsPlace {
            file: own_file,
            stage: DEFAULT_STAGE.to_owned(),
            notices: Vec::new(),
        });
    };
    let mut notices = vec![
        Diagnostic::note(format!("{PIPELINE_FILE} stays as it is"))
            .hint(format!("add `include: [{{local: {INCLUDED_FILE}}}]` to it")),
        Diagnostic::warning("a schedule starts every job that has no `rules`, yours too")
            .at(&own_file)
            .hint("before you add one, keep your own jobs from running where `$CI_PIPELINE_SOURCE == \"schedule\"`"),
    ];
    let stage = stage_in(&own_file, &own).unwrap_or_else(|| {
        notices.push(
            Diagnostic::warning(format!("cannot tell whether the pipeline has the stage `{DEFAULT_STAGE}`"))
                .at(&own_file)
                .hint(format!("if not, change `stage` in {INCLUDED_FILE}: GitLab refuses the whole pipeline otherwise")),
        );
        DEFAULT_STAGE.to_owned()
    });
    Ok(JobsPlace {
        file: RelPath::new(INCLUDED_FILE),
        stage,
        notices,
    })
}

/// A stage that the pipeline has. None where another file may list them.
fn stage_in(file: &RelPath, text: &str) -> Option<String> {
    let pipeline = Node::parse(file, text).ok()?;
    let Some(stages) = pipeline.get("stages") else {
        return pipeline
            .get("include")
            .is_none()
            .then(|| DEFAULT_STAGE.to_owned());
    };
    // A pipeline with jobs only in `.pre` and `.post` does not run.
    let names = stages
        .items()
        .iter()
        .filter_map(Node::as_str)
        .filter(|name| !name.starts_with('.'));
    names
        .min_by_key(|name| *name != DEFAULT_STAGE)
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stage_is_one_that_the_pipeline_has() {
        for (text, stage) in [
            ("job: {script: x}", Some("test")),
            ("stages: [build, test]", Some("test")),
            ("stages: [.pre, plan, apply]", Some("plan")),
            (
                "stages: [plan]\njob: {script: !reference [.a, script]}",
                Some("plan"),
            ),
            ("include: other.yml", None),
            ("stages: [", None),
        ] {
            assert_eq!(
                stage_in(&RelPath::new(PIPELINE_FILE), text).as_deref(),
                stage,
                "{text}"
            );
        }
    }
}
