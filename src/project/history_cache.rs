//! Keeps what git's history showed at the last few heads, so that only newer commits are read.

use git2::Oid;

use super::Project;
use super::scan::membership;
use crate::fetch::cache::Cache;
use crate::history::GitHistory;
use crate::model::{ChangeSet, Content};
use crate::stacks::atmos::Config;
use crate::workspace::{Commits, Line};

/// How many heads are remembered for each project, so that switching branches stays quick.
const SLOTS: usize = 8;
/// Goes up whenever the same commits would be read differently.
const READER: u32 = 7;

/// The histories of one project under one set of settings.
pub struct HistoryCache<'a> {
    cache: &'a Cache<'a>,
    key: String,
    /// Oldest first.
    slots: Vec<Slot>,
    line: &'a Line<'a>,
}

/// One note in the cache, and the head whose history it holds.
struct Slot {
    head: String,
    name: String,
}

impl<'a> HistoryCache<'a> {
    pub fn open(
        project: &'a Project<'_>,
        commits: &Commits,
        line: &'a Line<'a>,
        lent: &ChangeSet,
    ) -> Self {
        let cache = project.fetcher().cache();
        let key = key(project, commits, line, lent);
        let index = cache.note(&key).unwrap_or_default();
        let slots = index
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(head, name)| Slot {
                head: head.to_owned(),
                name: name.to_owned(),
            })
            .collect();
        Self {
            cache,
            key,
            slots,
            line,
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
        let head = self.name(head);
        let slot = self.slots.iter().find(|slot| slot.head == head)?;
        let note = self.cache.note(&format!("{} {}", self.key, slot.name))?;
        serde_json::from_str(note.strip_prefix(&slot.head)?).ok()
    }

    /// A failure is passed over, since without the cache the next command is only slower.
    pub fn keep(&mut self, head: Oid, history: &GitHistory) {
        let head = self.name(head);
        let Ok(json) = serde_json::to_string(history) else {
            return;
        };
        let name = if self.slots.len() < SLOTS {
            self.slots.len().to_string()
        } else {
            self.slots.remove(0).name
        };
        if self
            .cache
            .keep_note(&format!("{} {name}", self.key), &format!("{head}{json}"))
            .is_ok()
        {
            self.slots.push(Slot { head, name });
            let index: String = self
                .slots
                .iter()
                .map(|slot| format!("{} {}\n", slot.head, slot.name))
                .collect();
            let _ = self.cache.keep_note(&self.key, &index);
        }
    }
}

/// All that a history depends on, besides the commits.
fn key(project: &Project<'_>, commits: &Commits, line: &Line<'_>, lent: &ChangeSet) -> String {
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
        &project.env.root,
        membership(&project.settings.stages),
        &project.config_files,
        &project.settings.roots,
        project.settings.declarations(),
        project.settings.program(),
        variables,
        &commits.submodules,
        &line.branch,
        lent,
    );
    format!("history {READER} {} {inputs:?}", env!("CARGO_PKG_VERSION"))
}
