//! The line of commits that a commit's history is read along.
//!
//! It is the default branch's own line, as far as the commit has it, and then what the commit's
//! branch adds. Below, the line of `f3` is `m1 m2 m3 f2 f3`, of which the last two have not landed.
//! `f1` is part of what `f2` brings.
//!
//! ```text
//! main      m1 - m2 - m3 - m4
//!            \         \
//! feature     f1 ------ f2 - f3
//! ```

use std::collections::{HashMap, HashSet};

use git2::Oid;

use super::repo::{DefaultBranch, Repo};
use crate::model::Result;

/// The chain of commits from one commit back to the first, along which history is read. The
/// module's comment has an example.
pub struct Mainline<'a> {
    repo: &'a Repo,
    pub default_branch: Option<DefaultBranch>,
    /// False if this clone has no default branch, or none that shares history with the commit.
    pub has_default_branch: bool,
    /// The newest commit of the line that is on the default branch.
    pub landed: Oid,
    /// For each commit that comes after `landed`, the commit before it.
    unlanded: HashMap<Oid, Oid>,
}

impl<'a> Mainline<'a> {
    /// The chain of commits that leads to `head`. If no default branch is known, every commit
    /// counts as being on it.
    pub fn to(repo: &'a Repo, head: Oid, chosen_branch: Option<&str>) -> Result<Self> {
        let mut line = Self {
            repo,
            default_branch: repo.default_branch(chosen_branch)?,
            has_default_branch: false,
            landed: head,
            unlanded: HashMap::new(),
        };
        let Some(branch) = &line.default_branch else {
            return Ok(line);
        };
        let mut tips: Vec<Oid> = branch
            .remote_tip
            .into_iter()
            .chain(branch.local_tip)
            .collect();
        tips.dedup();
        let mut landings = Vec::new();
        for tip in tips {
            landings.extend(line.newest_shared(tip, head)?);
        }
        line.has_default_branch = !landings.is_empty();
        line.landed = match landings[..] {
            [remote, local] if repo.contains(local, remote)? => local,
            [first, ..] => first,
            [] => head,
        };
        for commit in repo.between(head, line.landed)? {
            let leads_back =
                |parent: &Oid| *parent == line.landed || line.unlanded.contains_key(parent);
            let before = repo.commit(commit)?.parents.into_iter().find(leads_back);
            line.unlanded.extend(before.map(|parent| (commit, parent)));
        }
        Ok(line)
    }

    /// The newest commit that is both on the first-parent chain of `tip` and an ancestor of `head`.
    fn newest_shared(&self, tip: Oid, head: Oid) -> Result<Option<Oid>> {
        let beyond: HashSet<Oid> = self.repo.between(tip, head)?.into_iter().collect();
        let mut commit = Some(tip);
        while let Some(unshared) = commit.filter(|commit| beyond.contains(commit)) {
            commit = self.before(unshared)?;
        }
        Ok(commit)
    }

    pub fn branch_name(&self) -> Option<&str> {
        self.default_branch
            .as_ref()
            .map(|branch| branch.name.as_str())
    }

    pub fn has_landed(&self, commit: Oid) -> bool {
        !self.unlanded.contains_key(&commit)
    }

    /// Whether another branch than the default one is checked out.
    pub fn is_other_branch_checked_out(&self) -> Result<bool> {
        Ok(self
            .repo
            .current_branch()?
            .zip(self.branch_name())
            .is_some_and(|(current, default)| current != default))
    }

    /// The commit before `commit` in this chain. None at the first commit, and at the end of a
    /// shallow clone.
    pub fn before(&self, commit: Oid) -> Result<Option<Oid>> {
        if let Some(before) = self.unlanded.get(&commit) {
            return Ok(Some(*before));
        }
        let commit = self.repo.commit(commit)?;
        // A branch that had the default branch merged in, and then landed by a fast-forward, left
        // the default branch's own line as the second parent.
        let is_turned = commit.parents.len() == 2
            && self.default_branch.as_ref().is_some_and(|branch| {
                merges_in(
                    &commit.subject(),
                    &branch.name,
                    branch.remote.as_deref().unwrap_or("origin"),
                )
            });
        Ok(commit.parents.get(usize::from(is_turned)).copied())
    }
}

/// Whether this is the subject that git gives to a merge of `branch` into another branch, or to a
/// `git pull` on `branch`.
fn merges_in(subject: &str, branch: &str, remote: &str) -> bool {
    let (what, into) = subject.rsplit_once(" into ").unwrap_or((subject, branch));
    let is_pull = [remote, "origin"]
        .iter()
        .any(|remote| what == format!("Merge remote-tracking branch '{remote}/{branch}'"))
        || what.starts_with(&format!("Merge branch '{branch}' of "));
    is_pull || (what == format!("Merge branch '{branch}'") && into.trim_matches('\'') != branch)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_merge_of_the_default_branch_is_known_by_its_subject() {
        for (subject, expected) in [
            ("Merge branch 'main' into fix", true),
            ("Merge remote-tracking branch 'origin/main' into fix", true),
            ("Merge branch 'main' of host:a/b into fix", true),
            ("Merge branch 'main' of host:a/b", true),
            ("Merge remote-tracking branch 'origin/main'", true),
            ("Merge branch 'main' into 'main'", false),
            ("Merge branch 'maintenance' into fix", false),
            ("Merge branch 'fix' into main", false),
        ] {
            assert_eq!(
                super::merges_in(subject, "main", "origin"),
                expected,
                "{subject}"
            );
        }
    }
}
