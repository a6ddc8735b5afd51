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

use git2::{Oid, Repository, Sort};

use super::commits::Commits;
use crate::model::encoding::printable;

/// The way back from one commit.
pub struct Line<'a> {
    commits: &'a Commits,
    /// The default branch's name, if there is one.
    pub branch: Option<String>,
    /// False if this clone has no such branch, or none that shares history with the commit.
    pub has_default_branch: bool,
    /// The newest commit of the line that is on the default branch.
    pub landed: Oid,
    /// For each commit that comes after it, the one before.
    unlanded: HashMap<Oid, Oid>,
}

impl<'a> Line<'a> {
    /// Where no default branch is known, every commit counts as landed.
    pub fn to(commits: &'a Commits, head: Oid, chosen_branch: Option<&str>) -> Self {
        let branch = chosen_branch
            .map(str::to_owned)
            .or_else(|| default_branch(&commits.repository()));
        let mut line = Self {
            commits,
            branch,
            has_default_branch: false,
            landed: head,
            unlanded: HashMap::new(),
        };
        let Some(name) = &line.branch else {
            return line;
        };
        let tips = [
            format!("refs/remotes/origin/{name}"),
            format!("refs/heads/{name}"),
        ];
        let landings: Vec<Oid> = tips
            .iter()
            .filter_map(|tip| line.newest_shared(commits.find(tip)?, head))
            .collect();
        line.has_default_branch = !landings.is_empty();
        let repository = commits.repository();
        let landed = match landings[..] {
            [remote, local] if repository.graph_descendant_of(local, remote) == Ok(true) => local,
            [first, ..] => first,
            [] => head,
        };
        if let Ok(unlanded) = ways_back(&repository, head, landed) {
            line.landed = landed;
            line.unlanded = unlanded;
        }
        drop(repository);
        line
    }

    /// The newest commit on the line of `tip` that `head` has.
    fn newest_shared(&self, tip: Oid, head: Oid) -> Option<Oid> {
        let beyond: HashSet<Oid> = between(&self.commits.repository(), tip, head)
            .ok()?
            .into_iter()
            .collect();
        let mut commit = tip;
        while beyond.contains(&commit) {
            commit = self.before(commit)?;
        }
        Some(commit)
    }

    pub fn has_landed(&self, commit: Oid) -> bool {
        !self.unlanded.contains_key(&commit)
    }

    /// Whether another branch than the default one is checked out.
    pub fn is_other_branch_checked_out(&self) -> bool {
        let repository = self.commits.repository();
        let (Some(default), Ok(head)) = (&self.branch, repository.head()) else {
            return false;
        };
        head.is_branch() && head.shorthand_bytes() != default.as_bytes()
    }

    /// None where history ends, or the clone does.
    pub fn before(&self, commit: Oid) -> Option<Oid> {
        if let Some(before) = self.unlanded.get(&commit) {
            return Some(*before);
        }
        let repository = self.commits.repository();
        let commit = repository.find_commit(commit).ok()?;
        // A branch that had the default one merged in, and then landed by a fast-forward, left that
        // as the second parent.
        let is_turned = commit.parent_count() == 2
            && self.branch.as_deref().is_some_and(|branch| {
                merges_in(
                    &printable(commit.summary_bytes().unwrap_or_default()),
                    branch,
                )
            });
        Some(commit.parent(usize::from(is_turned)).ok()?.id())
    }
}

fn default_branch(repository: &Repository) -> Option<String> {
    if let Ok(head) = repository.find_reference("refs/remotes/origin/HEAD")
        && let Some(target) = head.symbolic_target_bytes()
        && let Some(name) = target.strip_prefix(b"refs/remotes/origin/")
    {
        return Some(printable(name));
    }
    let exists = |name: &&str| {
        ["refs/remotes/origin", "refs/heads"].iter().any(|place| {
            repository
                .find_reference(&format!("{place}/{name}"))
                .is_ok()
        })
    };
    ["main", "master"]
        .into_iter()
        .find(exists)
        .map(str::to_owned)
}

/// The commits that `tip` has and `other` lacks, parents first.
fn between(repository: &Repository, tip: Oid, other: Oid) -> Result<Vec<Oid>, git2::Error> {
    if tip == other {
        return Ok(Vec::new());
    }
    let mut walk = repository.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
    walk.push(tip)?;
    walk.hide(other)?;
    walk.collect()
}

/// For each commit between the two that has `landed`, its first parent that has it too.
fn ways_back(
    repository: &Repository,
    head: Oid,
    landed: Oid,
) -> Result<HashMap<Oid, Oid>, git2::Error> {
    let mut ways = HashMap::new();
    for commit in between(repository, head, landed)? {
        let way = repository
            .find_commit(commit)?
            .parent_ids()
            .find(|parent| *parent == landed || ways.contains_key(parent));
        ways.extend(way.map(|parent| (commit, parent)));
    }
    Ok(ways)
}

/// Whether this is the subject that git gives to a merge of `branch` into another, or to a `git
/// pull` on it.
fn merges_in(subject: &str, branch: &str) -> bool {
    let (what, into) = subject.rsplit_once(" into ").unwrap_or((subject, branch));
    let is_pull = what == format!("Merge remote-tracking branch 'origin/{branch}'")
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
            assert_eq!(super::merges_in(subject, "main"), expected, "{subject}");
        }
    }
}
