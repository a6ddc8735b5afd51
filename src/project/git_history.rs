//! Reads the pins' history from git: resolves only the commits and stacks that changed, and caches
//! the result.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use git2::Oid;

use super::Project;
use crate::history::git_history::{Commit, Pinned, Sighting};
use crate::history::store::{HISTORY_DIR, line_id};
use crate::history::{Completeness, GitHistory};
use crate::model::{Cause, Diagnostic, Error, Files, RelPath, Result, Severity};
use crate::stacks::atmos::Config;
use crate::stacks::{self, Code, Inputs, Unit};
use crate::workspace::{Changed, CommitFiles, Commits};

/// How many heads are remembered for each project, so that switching branches stays quick.
const SLOTS: usize = 8;

/// The history up to HEAD. A rollback must work even where that cannot be read, so a failure is a
/// warning and an empty, partial history.
pub fn of_head(project: &Project<'_>) -> GitHistory {
    read_head(project).unwrap_or_else(|error| {
        for problem in error {
            project.observer.notice(
                problem
                    .with_severity(Severity::Warning)
                    .detail("going by the record alone"),
            );
        }
        GitHistory::default()
    })
}

fn read_head(project: &Project<'_>) -> Result<GitHistory> {
    let mut history = GitHistory::default();
    let mut completeness = Completeness::Whole;
    if let Some(commits) = Commits::open(project.env)? {
        if let Some(head) = commits.find("HEAD") {
            history = read(project, &commits, head)?;
        }
        if commits.is_shallow() {
            completeness = Completeness::Partial;
            project.observer.notice(
                Diagnostic::note(
                    "this clone is shallow, so older history is known only from the record",
                )
                .hint("`git fetch --unshallow` gets the rest"),
            );
        }
    }
    Ok(GitHistory {
        completeness,
        ..history
    })
}

/// The history up to and including `head`.
pub fn read(project: &Project<'_>, commits: &Commits, head: Oid) -> Result<GitHistory> {
    let cache = project.fetcher().cache();
    let is_shallow = commits.is_shallow();
    let variables: Vec<_> = project
        .env
        .variables
        .iter()
        .filter(|(name, _)| name.starts_with("ATMOS_"))
        .collect();
    let members: Vec<_> = project
        .settings
        .stages
        .iter()
        .map(|stage| (&stage.name, &stage.stacks))
        .collect();
    let key = format!(
        "past {} {:?}",
        env!("CARGO_PKG_VERSION"),
        (
            &project.env.root,
            members,
            &project.settings.ignore,
            &project.config_files,
            variables
        )
    );
    // Deepening a clone changes the past of the same head, so a shallow one is never cached.
    let index = if is_shallow {
        String::new()
    } else {
        cache.note(&key).unwrap_or_default()
    };
    let mut slots: Vec<(&str, &str)> = index
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let cached = |commit: Oid| {
        let (id, slot) = slots
            .iter()
            .find(|(id, _)| Oid::from_str(id) == Ok(commit))?;
        serde_json::from_str::<GitHistory>(cache.note(&format!("{key} {slot}"))?.strip_prefix(id)?)
            .ok()
    };

    let mut unseen = Vec::new();
    let mut next = Some(head);
    let mut known = None;
    while let Some(commit) = next {
        known = cached(commit);
        if known.is_some() {
            break;
        }
        unseen.push(commit);
        next = commits.parent(commit);
    }
    let mut scan = Scan {
        project,
        history: known.unwrap_or_default(),
        config: None,
        units: Vec::new(),
    };
    if unseen.is_empty() {
        return Ok(scan.history);
    }
    let mut earlier = next.map(|commit| commits.files(commit)).transpose()?;
    let mut work = || {
        for commit in unseen.iter().rev() {
            let files = commits.files(*commit)?;
            scan.step(&files, earlier.as_ref(), || commits.describe(*commit))?;
            earlier = Some(files);
        }
        Ok::<(), Error>(())
    };
    if unseen.len() > 500 {
        project.observer.during("Reading git's history, once", work)
    } else {
        work()
    }?;

    if !is_shallow && let Ok(json) = serde_json::to_string(&scan.history) {
        let slot = if slots.len() < SLOTS {
            slots.len().to_string()
        } else {
            slots.remove(0).1.to_owned()
        };
        let index: String = slots
            .iter()
            .map(|(id, slot)| format!("{id} {slot}\n"))
            .chain([format!("{head} {slot}\n")])
            .collect();
        // Without the cache the next command is only slower.
        let _ = cache
            .keep_note(&format!("{key} {slot}"), &format!("{head}{json}"))
            .and_then(|()| cache.keep_note(&key, &index));
    }
    Ok(scan.history)
}

struct Scan<'a> {
    project: &'a Project<'a>,
    history: GitHistory,
    /// As of the last commit that was resolved.
    config: Option<Config>,
    units: Vec<Unit>,
}

impl Scan<'_> {
    fn step(
        &mut self,
        files: &CommitFiles<'_>,
        earlier: Option<&CommitFiles<'_>>,
        describe: impl FnOnce() -> Result<Commit>,
    ) -> Result<()> {
        let changed = files.changed_since(earlier)?;
        let position = self.history.commits.len();
        let history = RelPath::new(HISTORY_DIR);
        let mut matters = false;
        for Changed { path, .. } in changed
            .iter()
            .filter(|changed| changed.path.is_within(&history))
        {
            let text = |files: Option<&CommitFiles<'_>>| {
                Ok::<_, Error>(
                    files
                        .map(|files| files.read(path))
                        .transpose()?
                        .flatten()
                        .map(|content| content.bytes)
                        .unwrap_or_default(),
                )
            };
            let old = text(earlier)?;
            let new = text(Some(files))?;
            let added: Vec<&[u8]> = match new.strip_prefix(&*old) {
                Some(appended) => lines(appended).collect(),
                None => lines(&new)
                    .collect::<HashSet<_>>()
                    .difference(&lines(&old).collect())
                    .copied()
                    .collect(),
            };
            matters |= !added.is_empty();
            self.history
                .arrivals
                .extend(added.into_iter().map(|line| (line_id(line), position)));
        }
        if self.resolve(files, &changed)? {
            let stacks = stacks::only_stacks(&self.units);
            let units = || stacks.iter().copied();
            let sightings = units()
                .flat_map(|unit| unit.instances.iter().map(move |instance| (unit, instance)))
                .filter_map(|(unit, instance)| {
                    let pin = match &instance.code {
                        Code::Folder { base, dir, .. } => Some(Pinned::Folder {
                            base: base.clone(),
                            dir: dir.clone(),
                        }),
                        Code::Remote { address, .. } if instance.component.is_none() => {
                            Some(Pinned::Module {
                                address: address.clone(),
                                version: instance.version.clone(),
                            })
                        }
                        Code::Remote { .. } => Some(Pinned::Remote {
                            component: instance.component.clone()?,
                            version: instance.version.clone(),
                        }),
                        Code::Unknown { .. } => None,
                    };
                    Some(Sighting {
                        id: &instance.id,
                        stage: instance.stage.as_ref()?,
                        home: &unit.home,
                        pin,
                    })
                });
            matters |= self.history.observe(
                position,
                sightings,
                &units()
                    .filter(|unit| unit.broken)
                    .map(|unit| &unit.home)
                    .collect(),
            );
        }
        if matters {
            self.history.commits.push(Arc::new(describe()?));
        }
        Ok(())
    }

    /// Resolves what a commit may have changed, and says whether there was any.
    fn resolve(&mut self, files: &dyn Files, changed: &[Changed]) -> Result<bool> {
        let project = self.project;
        let touches_config = |config: &Config| {
            changed.iter().any(|changed| {
                config.reads.contains(&changed.path)
                    || project.config_files.contains(&changed.path)
                    || changed.path.as_str().contains("atmos.d/")
            })
        };
        let is_read = |unit: &Unit| {
            changed
                .iter()
                .any(|changed| unit.reads.contains(&changed.path))
        };
        // A file that comes or goes can change what any glob matches.
        let reshapes = self.config.as_ref().is_none_or(|config| {
            touches_config(config)
                || changed.iter().any(|changed| {
                    changed.came_or_went && stacks::may_define_stacks(config, &changed.path)
                })
        });
        if !reshapes && !self.units.iter().any(is_read) {
            return Ok(false);
        }
        if reshapes {
            // A commit with a broken configuration shows nothing, so the pins count as unchanged.
            let Ok(config) = Config::load(files, project.env, &project.config_files) else {
                return Ok(false);
            };
            self.config = Some(config);
        }
        let Some(config) = &self.config else {
            return Ok(false);
        };
        let mut reusable: HashMap<RelPath, Unit> = self
            .units
            .drain(..)
            .filter(|unit| !reshapes && !is_read(unit))
            .map(|unit| (unit.home.clone(), unit))
            .collect();
        self.units = stacks::units(
            Inputs {
                atmos: config,
                ..project.inputs(files)
            },
            |home| reusable.remove(home),
        )?;
        // A blob that a partial clone lacks would otherwise look like a broken stack.
        let unread: BTreeMap<_, _> = self
            .units
            .iter()
            .filter(|unit| unit.broken)
            .flat_map(|unit| &unit.problems)
            .filter(|problem| problem.cause == Cause::GitUnreadable)
            .map(|problem| (&problem.message, problem))
            .collect();
        Error::unless_empty(unread.into_values().take(1).cloned()).map(|()| true)
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
}
