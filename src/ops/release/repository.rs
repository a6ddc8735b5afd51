//! The repository that is being released from.

use crate::fetch;
use crate::model::{Diagnostic, ProjectEnv, Result};
use crate::sys::git::Git;
use crate::sys::process::last_lines;

/// Runs git where the module is.
pub struct Repository<'a>(pub &'a ProjectEnv);

impl Repository<'_> {
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_with_input(arguments, "")
    }

    pub fn git_with_input(&self, arguments: &[&str], input: &str) -> Result<String> {
        let problem = Diagnostic::error(format!("`git {}` failed", arguments[0]))
            .hint("fix what git reports, and run this again");
        Git::new(&self.0.root, &self.0.variables).ask(
            arguments,
            input,
            4 * fetch::timeout(self.0),
            problem,
        )
    }

    /// The object that a name stands for, if any.
    pub fn find(&self, name: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", "--quiet", name]).ok()
    }

    pub fn require_clean(&self) -> Result<()> {
        let status = self.git(&["status", "--porcelain"])?;
        if status.is_empty() {
            return Ok(());
        }
        Diagnostic::error("the working tree is not clean")
            .details(last_lines(&status, 10))
            .hint("commit or stash these")
            .fail()
    }

    pub fn require_default_branch(&self) -> Result<()> {
        let mut candidates = [
            "origin/HEAD",
            "origin/main",
            "origin/master",
            "main",
            "master",
        ]
        .into_iter();
        let branch = candidates
            .find(|name| self.find(name).is_some())
            .unwrap_or("main");
        if self
            .git(&["merge-base", "--is-ancestor", "HEAD", branch])
            .is_ok()
        {
            return Ok(());
        }
        Diagnostic::error(format!("this commit is not on {branch}"))
            .hint("merge and push it first, then `git fetch`")
            .fail()
    }
}
