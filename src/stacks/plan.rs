//! What a plan of an instance needs, said in the same way for every tool.

use super::{Inputs, Instance};
use crate::model::files::MemoryFiles;
use crate::model::{Content, Files, RelPath, Result};

/// An instance to plan, as it is and as it will be.
pub struct PlanRequest<'a> {
    /// The project with the move applied.
    pub inputs: Inputs<'a>,
    pub old: &'a Instance,
    pub new: &'a Instance,
    /// The files of the new version, where the tool would fetch them into a download.
    pub fetched: Option<&'a MemoryFiles>,
    pub programs: &'a dyn Programs,
}

impl PlanRequest<'_> {
    pub fn setup(&self) -> Result<PlanSetup> {
        self.new.tool.plan_setup(self)
    }
}

/// Where and how Terraform is to run in a scratch copy of the project.
#[derive(Default)]
pub struct PlanSetup {
    pub dir: RelPath,
    pub workspace: Option<String>,
    /// What the tool would generate before a run.
    pub files: Vec<(RelPath, Content)>,
    pub variables: Vec<(String, String)>,
    pub wrapper: Option<&'static Wrapper>,
    /// The Terraform or OpenTofu that the stack names.
    pub program: Option<String>,
    pub init_arguments: Vec<String>,
    pub plan_arguments: Vec<String>,
}

/// A program that takes Terraform's arguments, and runs Terraform itself.
pub struct Wrapper {
    pub program: &'static str,
    /// The variable that tells it which Terraform to run.
    pub terraform_variable: &'static str,
    pub variables: &'static [(&'static str, &'static str)],
}

/// Runs a tool's own program in the scratch copy, for what only that can work out.
pub trait Programs {
    fn is_installed(&self, program: &str) -> bool;

    /// Where a path of the project is in the scratch copy.
    fn absolute(&self, path: &RelPath) -> String;

    /// What it prints. Fails if it is missing, or fails itself.
    fn run(&self, question: &Question<'_>) -> Result<Vec<u8>>;
}

/// A program to run for what it prints.
pub struct Question<'a> {
    pub program: &'a str,
    pub dir: &'a RelPath,
    pub arguments: &'a [&'a str],
    pub variables: Vec<(&'a str, String)>,
}

/// The state files in a folder.
pub fn state_files(files: &dyn Files, dir: &RelPath) -> Result<Vec<RelPath>> {
    let workspaces = dir.join("terraform.tfstate.d");
    let mut found = files.walk(dir, &|below| below.is_within(&workspaces))?;
    found.retain(|path| path.name().ends_with(".tfstate"));
    Ok(found)
}
