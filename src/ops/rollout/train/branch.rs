//! The branch of a stage's pull request, which vend replaces only while it is all vend's own.

use crate::model::{Diagnostic, Result};
use crate::ops::rollout::checkout::{Checkout, Pushed};

/// Ends the message of vend's commit, and names its tree so that an amended one is told apart.
const TRAILER: &str = "Vend-Tree: ";

/// What a branch holds, as the forge has it.
#[derive(Clone, Copy, PartialEq)]
pub enum BranchState {
    Absent,
    /// One commit of vend's, on the base's newest.
    Current,
    /// One commit of vend's, on an older one.
    Behind,
    /// Someone has committed to it.
    Taken,
}

/// A branch on origin, as it was when it was looked at.
pub struct Branch<'a> {
    checkout: &'a Checkout<'a>,
    pub name: String,
    tip: String,
    pub state: BranchState,
}

impl<'a> Branch<'a> {
    pub fn look_at(checkout: &'a Checkout<'a>, name: String) -> Result<Self> {
        let mut branch = Self {
            checkout,
            name,
            tip: String::new(),
            state: BranchState::Absent,
        };
        let full = branch.full_name();
        if checkout.git(&["ls-remote", "origin", &full])?.is_empty() {
            return Ok(branch);
        }
        checkout.git(&["fetch", "--progress", "--no-tags", "origin", &full])?;
        branch.tip = checkout.git(&["rev-parse", "FETCH_HEAD"])?;
        let commit = checkout.git(&["log", "-1", "--format=%T%n%P%n%B", &branch.tip])?;
        let mut lines = commit.lines();
        let (tree, parents) = lines.next().zip(lines.next()).unwrap_or_default();
        let is_alone =
            checkout.git(&["rev-list", "--count", &format!("HEAD..{}", branch.tip)])? == "1";
        branch.state = if !is_alone || !commit.ends_with(&format!("{TRAILER}{tree}")) {
            BranchState::Taken
        } else if parents == checkout.git(&["rev-parse", "HEAD"])? {
            BranchState::Current
        } else {
            BranchState::Behind
        };
        Ok(branch)
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// Makes it one commit with all that the clone has changed, unless it has moved meanwhile.
    pub fn replace(&self, title: &str) -> Result<Pushed> {
        let checkout = self.checkout;
        if self.state == BranchState::Taken {
            return Diagnostic::error(format!(
                "the branch {} has commits that vend did not make",
                self.name
            ))
            .hint("open its pull request yourself, or delete the branch and run this again")
            .fail();
        }
        checkout.stage_all()?;
        let tree = checkout.git(&["write-tree"])?;
        let commit = checkout.git(&[
            "commit-tree",
            &tree,
            "-p",
            "HEAD",
            "-m",
            title,
            "-m",
            &format!("{TRAILER}{tree}"),
        ])?;
        let full = self.full_name();
        let lease = format!("--force-with-lease={full}:{}", self.tip);
        match checkout.git(&[
            "push",
            "--progress",
            "--no-verify",
            &lease,
            "origin",
            &format!("{commit}:{full}"),
        ]) {
            Ok(_) if self.state == BranchState::Absent => Ok(Pushed::Now),
            // The run that made the branch may be about to open it.
            Ok(_) => Ok(Pushed::Earlier),
            Err(refusal) => match Self::look_at(checkout, self.name.clone()) {
                Ok(now) if now.tip != self.tip && now.state == BranchState::Current => {
                    Ok(Pushed::Earlier)
                }
                _ => Err(refusal),
            },
        }
    }
}
