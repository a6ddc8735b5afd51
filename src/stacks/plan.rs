//! Describes what Terraform needs to plan an instance, in a form that is the same for every tool.

use super::{Inputs, Instance};
use crate::model::files::MemoryFiles;
use crate::model::{Content, Files, RelPath, Result};

/// An instance to plan, before and after its pin is edited.
pub struct PlanRequest<'a> {
    /// The project with the move applied.
    pub inputs: Inputs<'a>,
    pub old: &'a Instance,
    pub new: &'a Instance,
    /// The files of the new version, if the tool would download them at run time.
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
    /// The environment variable that tells the wrapper which Terraform binary to run.
    pub terraform_variable: &'static str,
    pub variables: &'static [(&'static str, &'static str)],
}

/// Runs Atmos or Terragrunt in the scratch copy, to get values that only the real program can
/// evaluate.
pub trait Programs {
    fn is_installed(&self, program: &str) -> bool;

    /// Where a path of the project is in the scratch copy.
    fn absolute(&self, path: &RelPath) -> String;

    /// Runs a program and returns its output. Fails if the program is missing or exits with an
    /// error.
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
