//! The part of a project that a command reads, where the command is about one root.

use super::Tool;
use super::atmos::Atmos;
use super::stages::Membership;
use super::{Inputs, terraform};
use crate::model::{PipelineName, RelPath, Result};

/// The Terraform roots and Terragrunt units to read. Every other stack is treated as if it were not there.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// The roots in these folders.
    Roots(Vec<RelPath>),
    /// The roots that `layout` puts in this pipeline, by their own path or by the path of a var file.
    Pipeline(PipelineName),
}

impl Scope {
    /// Whether the project has nothing but roots. An Atmos stack or a declared pin can have any name and can
    /// be in any pipeline, so a project that has either is always read in full.
    pub fn is_possible(inputs: Inputs<'_>) -> bool {
        let atmos_stacks = Atmos.reader(inputs).and_then(|reader| reader.find());
        inputs.declared.pins.is_empty()
            && atmos_stacks
                .is_ok_and(|found| found.stack_paths.is_empty() && found.unseen.is_empty())
    }
    /// The scope of the pipeline that some roots are in. None if the project has no pipelines, or if the
    /// roots are in several.
    pub fn pipeline_of(inputs: Inputs<'_>, roots: &[RelPath]) -> Result<Option<Self>> {
        let membership = Membership::new(inputs)?;
        let mut pipelines: Vec<_> = roots
            .iter()
            .map(|root| membership.pipeline(root, None))
            .collect();
        pipelines.dedup();
        Ok(pipelines
            .pop()
            .flatten()
            .filter(|_| pipelines.is_empty())
            .map(Self::Pipeline))
    }

    /// Lists the files from which the stacks in scope can be found. Returns `None` if a submodule
    /// or a broken link may hide such a file, because only a read of the whole project reports
    /// those.
    pub(super) fn files(&self, inputs: Inputs<'_>) -> Result<Option<Vec<RelPath>>> {
        let pipeline = match self {
            Self::Pipeline(pipeline) => pipeline,
            Self::Roots(roots) => {
                let each: Result<Vec<_>> = roots
                    .iter()
                    .map(|root| inputs.files.walk(root, &|_| false))
                    .collect();
                return Ok(Some(each?.concat()));
            }
        };
        let membership = Membership::new(inputs)?;
        let is_another = |dir: &RelPath| {
            membership
                .pipeline_of_all_below(dir)
                .is_some_and(|own| own != *pipeline)
        };
        let mut survey = inputs.files.survey(&RelPath::root(), &|dir| {
            terraform::is_own(dir, &[]) && !is_another(dir)
        })?;
        let is_in_scope =
            |path: &RelPath| membership.pipeline(path, None).as_ref() == Some(pipeline);
        survey.files.retain(is_in_scope);
        // A gap at the top of the project, such as a link to a program, is in no stage's folder.
        let may_hide = |path: &RelPath| is_in_scope(path) || inputs.files.link(path).is_none();
        Ok((!survey.gaps.iter().any(|(path, _)| may_hide(path))).then_some(survey.files))
    }
}
