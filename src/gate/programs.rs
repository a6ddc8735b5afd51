//! Asks Atmos or Terragrunt, in a scratch copy.

use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;

use super::Scratch;
use super::terraform::is_installed;
use crate::model::{Cause, Diagnostic, Environment, Observer, RelPath, Result};
use crate::stacks::plan::{Programs, Question};
use crate::sys::process::{self, Timeout, last_lines};

/// They mostly wait for a cloud, but each holds providers in memory.
const PARALLEL_RUNS: usize = 4;

/// Runs a tool's own program in a scratch copy.
pub struct InScratch<'a> {
    pub scratch: &'a Scratch,
    pub variables: &'a Environment,
    pub observer: &'a dyn Observer,
    pub timeout: Duration,
}

impl Programs for InScratch<'_> {
    fn is_installed(&self, program: &str) -> bool {
        is_installed(self.variables, program)
    }

    fn absolute(&self, path: &RelPath) -> String {
        self.scratch.place_of(path).display().to_string()
    }

    fn run(&self, question: &Question<'_>) -> Result<Vec<u8>> {
        let Question {
            program,
            dir,
            arguments,
            variables,
        } = question;
        if !self.is_installed(program) {
            return Diagnostic::error(format!("`{program}` is not installed"))
                .hint("put it on the PATH")
                .caused_by(Cause::Unreachable)
                .fail();
        }
        let line = format!("{program} {}", arguments.join(" "));
        self.observer.trace(&format!("running `{line}` in {dir}"));
        let mut command = Command::new(program);
        command
            .args(*arguments)
            .current_dir(self.scratch.place_of(dir))
            .env("NO_COLOR", "1")
            .envs(variables.iter().cloned());
        let output = process::run(&mut command, b"", Timeout::Total(self.timeout))?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        Diagnostic::error(format!("`{line}` failed"))
            .details(last_lines(&output.errors(), 15))
            .hint("run it yourself to see why")
            .fail()
    }
}

/// Does work that runs other programs, a few at a time.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    match rayon::ThreadPoolBuilder::new()
        .num_threads(PARALLEL_RUNS)
        .build()
    {
        Ok(pool) => pool.install(|| items.par_iter().with_max_len(1).map(&work).collect()),
        Err(_) => items.iter().map(work).collect(),
    }
}
