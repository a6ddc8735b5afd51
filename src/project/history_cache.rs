//! Keeps what git's history showed at the last few heads, so that only newer commits are read.
//! A long read also keeps how far it has come.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use git2::Oid;

use super::Project;
use super::scan::membership;
use crate::fetch::histories::Histories;
use crate::git::Mainline;
use crate::history::GitHistory;
use crate::model::{ChangeSet, Content, Observer, Result};
use crate::stacks::atmos::Config;

/// Goes up whenever the same commits would be read differently.
const READER: u32 = 10;
/// An interrupted read loses about this much of its work.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(1);
/// A large history waits longer, so that at most one part in this many goes into keeping it.
const SHARE_OF_CHECKPOINTS: u32 = 20;

/// The histories of one project under one set of settings. A failure to keep one shows only with
/// `--verbose`, since without it the next command is only slower.
pub struct HistoryCache<'a> {
    histories: Result<Histories>,
    observer: &'a dyn Observer,
    names: HashSet<String>,
    line: &'a Mainline<'a>,
    /// The name of what this read has kept on its way, which the next one replaces.
    checkpoint: Option<String>,
    next_checkpoint: Instant,
}

impl<'a> HistoryCache<'a> {
    pub fn open(
        project: &'a Project<'_>,
        submodules: &[PathBuf],
        line: &'a Mainline<'a>,
        lent: &ChangeSet,
    ) -> Self {
        let key = key(project, submodules, line, lent);
        let histories = Histories::open(project.fetcher().cache(), &key);
        Self {
            names: histories.iter().flat_map(Histories::names).collect(),
            histories,
            observer: project.observer,
            line,
            checkpoint: None,
            next_checkpoint: Instant::now() + BETWEEN_CHECKPOINTS,
        }
    }

    /// The history of a commit that has not landed depends on how much of it has.
    fn name(&self, head: Oid) -> String {
        if self.line.has_landed(head) {
            head.to_string()
        } else {
            format!("{head}@{}", self.line.landed)
        }
    }

    pub fn get(&self, head: Oid) -> Option<GitHistory> {
        let name = self.names.get(&self.name(head))?;
        serde_json::from_str(&self.histories.as_ref().ok()?.read(name)?).ok()
    }

    pub fn keep(&mut self, head: Oid, history: &GitHistory) {
        let Ok(json) = serde_json::to_string(history) else {
            return;
        };
        let replaces = self.checkpoint.take();
        let kept = match &self.histories {
            Ok(histories) => histories.keep(&self.name(head), &json, replaces.as_deref()),
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = kept {
            self.observer
                .trace(&format!("the history is not cached: {}", error.message()));
        }
    }

    /// Keeps the history up to a commit on the way, if the last time is long enough ago.
    pub fn keep_now_and_then(&mut self, commit: Oid, history: impl FnOnce() -> GitHistory) {
        let start = Instant::now();
        if start < self.next_checkpoint {
            return;
        }
        self.keep(commit, &history());
        self.checkpoint = Some(self.name(commit));
        self.next_checkpoint =
            Instant::now() + BETWEEN_CHECKPOINTS.max(start.elapsed() * SHARE_OF_CHECKPOINTS);
    }
}

/// All that a history depends on, besides the commits.
fn key(
    project: &Project<'_>,
    submodules: &[PathBuf],
    line: &Mainline<'_>,
    lent: &ChangeSet,
) -> String {
    let variables: Vec<_> = project
        .env
        .variables
        .iter()
        .filter(|(name, _)| Config::may_depend_on_variable(name))
        .collect();
    let lent: Vec<_> = lent
        .iter()
        .map(|(path, change)| (path, change.after.as_ref().map(Content::digest)))
        .collect();
    let inputs = (
        &project.known_as,
        membership(&project.settings.stages),
        &project.config_files,
        &project.settings.roots,
        project.settings.declarations(),
        project.settings.program(),
        variables,
        submodules,
        line.branch_name(),
        lent,
    );
    format!("history {READER} {} {inputs:?}", env!("CARGO_PKG_VERSION"))
}
