//! Runs Terraform, OpenTofu or Terragrunt in a scratch copy. Nothing here applies, locks or writes
//! a state.

use std::process::Command;
use std::time::Duration;

use super::Scratch;
use crate::interface::plan::{Plan, Summary};
use crate::model::Cause;
use crate::model::{Diagnostic, Observer, RelPath, Result};
use crate::stacks::plan::{PlanSetup, Wrapper};
use crate::stacks::terraform::providers::LOCK_FILE;
use crate::sys::fs::{self, ScratchDir};
use crate::sys::process::{self, ExitStatus, Output, Timeout, last_lines};

/// Terraform or OpenTofu, and how long one of its commands may take.
#[derive(Clone)]
pub struct TerraformCli {
    pub program: String,
    /// False where nobody named the program, so that a wrapper may pick its own.
    pub is_chosen: bool,
    pub timeout: Duration,
}

/// One folder of a scratch copy, with a module cache of its own.
pub struct WorkingDir<'a> {
    cli: &'a TerraformCli,
    scratch: &'a Scratch,
    dir: &'a RelPath,
    data: ScratchDir,
    wrapper: Option<&'static Wrapper>,
    variables: Vec<(String, String)>,
}

fn with<'a>(arguments: &[&'a str], more: &'a [String]) -> Vec<&'a str> {
    arguments
        .iter()
        .copied()
        .chain(more.iter().map(String::as_str))
        .collect()
}

/// Removes the quoted source lines from Terraform's errors. A quoted line of a var file may hold a
/// secret.
fn without_excerpts(errors: &str) -> String {
    let is_excerpt = |line: &&str| {
        line.split_once(": ")
            .is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok())
    };
    errors
        .lines()
        .filter(|line| !is_excerpt(line))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The Terraform errors which mean that a caller does not fit a module's inputs or outputs.
const MISFITS: [&str; 5] = [
    "Missing required argument",
    "Unsupported argument",
    "Unsupported attribute",
    "No value for required variable",
    "Invalid value for",
];

/// The errors with which Terraform refuses to save a plan, for the `remote` backend and for a
/// `cloud` workspace that is connected to a repository.
const SAVES_NO_PLAN: [&str; 2] = [
    "Saving a generated plan is currently not supported",
    "Saved plans not allowed",
];

/// Whether Terraform failed because the selected workspace does not exist. There is no exit code
/// for that, so this reads the error text.
fn lacks_workspace(errors: &str) -> bool {
    errors
        .lines()
        .any(|line| line.contains("selected workspace") && line.contains("not exist"))
}

impl TerraformCli {
    /// Plans in a temporary copy. Returns None if the workspace does not exist, since selecting the
    /// workspace would create it.
    pub fn plan(&self, scratch: &Scratch, setup: &PlanSetup) -> Result<Option<Summary>> {
        for (file, content) in &setup.files {
            scratch.write(file, &content.bytes)?;
        }
        let cli = self.named_by(setup);
        let mut run = WorkingDir::new(&cli, scratch, &setup.dir)?;
        run.wrapper = setup.wrapper;
        run.variables.clone_from(&setup.variables);
        if run.init(setup)? {
            run.plan(setup).map(Some)
        } else {
            Ok(None)
        }
    }

    /// The CLI to use for a stack that names its own program. The stack's program wins, unless this
    /// CLI is a full path to that same program.
    fn named_by(&self, setup: &PlanSetup) -> Self {
        let is_chosen = self.is_chosen || setup.program.is_some();
        let program = setup
            .program
            .clone()
            .filter(|named| self.program.rsplit('/').next() != Some(named));
        Self {
            program: program.unwrap_or(self.program.clone()),
            is_chosen,
            timeout: self.timeout,
        }
    }
}

impl<'a> WorkingDir<'a> {
    pub fn new(cli: &'a TerraformCli, scratch: &'a Scratch, dir: &'a RelPath) -> Result<Self> {
        Ok(Self {
            cli,
            scratch,
            dir,
            data: ScratchDir::new()?,
            wrapper: None,
            variables: Vec::new(),
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(
            self.wrapper
                .map_or(self.cli.program.as_str(), |wrapper| wrapper.program),
        );
        command
            .args(arguments)
            .current_dir(self.scratch.place_of(self.dir))
            .env("TF_IN_AUTOMATION", "1")
            .env("TF_INPUT", "0")
            .env("CHECKPOINT_DISABLE", "1");
        if let Some(wrapper) = self.wrapper {
            if self.cli.is_chosen {
                command.env(wrapper.terraform_variable, &self.cli.program);
            }
            command.envs(wrapper.variables.iter().copied());
            // It may run Terraform in other folders too, so one data folder cannot serve them all.
            command.env_remove("TF_DATA_DIR");
        } else {
            command.env("TF_DATA_DIR", self.data.path().join("data"));
        }
        command.envs(self.variables.clone());
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<Output> {
        process::run(
            &mut self.command(arguments),
            b"",
            Timeout::Total(self.cli.timeout),
        )
    }

    fn succeed(&self, arguments: &[&str]) -> Result<Output> {
        self.require_success(arguments[0], self.run(arguments)?)
    }

    fn require_success(&self, subcommand: &str, output: Output) -> Result<Output> {
        let (how, hint) = match output.exit {
            ExitStatus::Code(0) => return Ok(output),
            ExitStatus::TimedOut => ("timed out", "raise `--timeout`"),
            _ if SAVES_NO_PLAN
                .iter()
                .any(|words| output.errors().contains(words)) =>
            {
                (
                    "cannot save a plan in this HCP Terraform workspace",
                    "leave `plan: true` off for this stage, and read the plan that HCP Terraform \
                     makes for the pull request",
                )
            }
            _ => ("failed", "fix what it reports, and run this again"),
        };
        let is_about_inputs = MISFITS.iter().any(|words| output.errors().contains(words));
        Diagnostic::error(format!("`{} {subcommand}` {how}", self.cli.program))
            .at(self.dir)
            .details(last_lines(&without_excerpts(&output.errors()), 15))
            .hint(hint)
            .caused_by(if is_about_inputs {
                Cause::CallerMustAdapt
            } else {
                Cause::Other
            })
            .fail()
    }

    /// Runs `terraform init`, and returns false if the workspace does not exist.
    ///
    /// With `TF_WORKSPACE` set, `init` would create a backend's first workspace. So the workspace
    /// is selected in the data folder instead, which makes `init` fail or select another workspace.
    fn init(&mut self, setup: &PlanSetup) -> Result<bool> {
        let selection = self.data.path().join("data/environment");
        let probed = setup.workspace.as_ref().filter(|_| self.wrapper.is_none());
        if let Some(workspace) = &setup.workspace {
            fs::publish(&selection, workspace.as_bytes())?;
            self.variables.push((
                "TF_WORKSPACE".to_owned(),
                probed.map_or(workspace.clone(), |_| String::new()),
            ));
        }
        let init = self.run(&with(
            &["init", "-no-color", "-input=false"],
            &setup.init_arguments,
        ))?;
        if !init.succeeded() && lacks_workspace(&init.errors()) {
            return Ok(false);
        }
        self.require_success("init", init)?;
        let Some(workspace) = probed else {
            return Ok(true);
        };
        self.variables
            .push(("TF_WORKSPACE".to_owned(), workspace.clone()));
        Ok(fs::read_text(&selection)?.is_some_and(|selected| selected.trim() == workspace))
    }

    fn plan(&self, setup: &PlanSetup) -> Result<Summary> {
        let file = self.data.path().join("plan").to_string_lossy().into_owned();
        self.succeed(&with(
            &[
                "plan",
                "-no-color",
                "-input=false",
                "-lock=false",
                &format!("-out={file}"),
            ],
            &setup.plan_arguments,
        ))?;
        let show = ["show", "-no-color", "-json"];
        let mut shown = self.run(&with(&show, std::slice::from_ref(&file)))?;
        // Terraform 1.15 needs the var files again if a module's source has a variable. Older releases
        // do not accept that flag.
        if !shown.succeeded() && shown.errors().contains("-var-file") {
            shown = self.run(&with(&show, &[&setup.plan_arguments[..], &[file]].concat()))?;
        }
        let shown = self.require_success("show", shown)?;
        let plan: Plan = serde_json::from_slice(&shown.stdout).map_err(|_| {
            Diagnostic::error("the plan's JSON cannot be read")
                .at(self.dir)
                .hint("check the version of Terraform")
        })?;
        Ok(plan.summary())
    }

    /// Runs `terraform providers lock`, and returns the lock file's text. With no `platforms`, it
    /// locks for this machine's platform.
    pub fn lock(&self, platforms: &[String]) -> Result<String> {
        let flags: Vec<String> = platforms
            .iter()
            .map(|platform| format!("-platform={platform}"))
            .collect();
        self.succeed(&with(&["providers", "lock"], &flags))?;
        let file = self.dir.join(LOCK_FILE).under(self.scratch.path());
        Ok(fs::read_text(&file)?.unwrap_or_default())
    }

    /// Runs `terraform test`, and returns the number of tests that passed. Any failed test is an
    /// error.
    pub fn test(&self, observer: &dyn Observer) -> Result<u64> {
        self.succeed(&["init", "-no-color", "-input=false", "-backend=false"])?;
        let output = process::run_patiently(
            &mut self.command(&["test", "-json"]),
            self.cli.timeout,
            &|| {
                observer.notice(
                    Diagnostic::warning("waiting for the tests to destroy what they created")
                        .hint("another Ctrl-C ends them now, and may leave resources behind"),
                );
            },
        )?;
        let events: Vec<serde_json::Value> = output
            .text()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        if !output.succeeded() {
            let messages = events
                .iter()
                .filter(|event| event["@level"] == "error" || event["type"] == "test_summary")
                .filter_map(|event| event["@message"].as_str());
            return Diagnostic::error(format!("`{} test` failed", self.cli.program))
                .at(self.dir)
                .details(messages)
                .hint("run it there to see why")
                .fail();
        }
        Ok(events
            .iter()
            .find_map(|event| event["test_summary"]["passed"].as_u64())
            .unwrap_or(0))
    }
}
