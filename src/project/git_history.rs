//! Reads the pins' history from git: resolves only the commits and stacks that changed, and caches
//! the result.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use git2::Oid;

use super::Project;
use super::history_cache::HistoryCache;
use crate::history::git_history::{Pinned, Sighting};
use crate::history::store::{HISTORY_DIR, line_id};
use crate::history::{Completeness, GitHistory};
use crate::model::{Cause, Diagnostic, Error, Files, RelPath, Result, Severity};
use crate::stacks::atmos::Config;
use crate::stacks::{self, Code, Inputs, Instance, Unit};
use crate::workspace::{Changed, CommitFiles, Commits};

/// More commits than this take long enough to say so.
const LONG_READ: usize = 500;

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
    // Deepening a clone changes the past of the same head, so a shallow one is never cached.
    let cache = (!commits.is_shallow()).then(|| HistoryCache::open(project));
    let mut scan = Scan {
        project,
        history: GitHistory::default(),
        config: None,
        units: Vec::new(),
    };
    let mut unseen = Vec::new();
    let mut next = Some(head);
    while let Some(commit) = next {
        if let Some(known) = cache.as_ref().and_then(|cache| cache.get(commit)) {
            scan.history = known;
            break;
        }
        unseen.push(commit);
        next = commits.parent(commit);
    }
    if unseen.is_empty() {
        return Ok(scan.history);
    }
    if unseen.len() > LONG_READ {
        project.observer.during("Reading git's history, once", || {
            scan.run(commits, next, &unseen)
        })?;
    } else {
        scan.run(commits, next, &unseen)?;
    }
    if let Some(cache) = cache {
        cache.keep(head, &scan.history);
    }
    Ok(scan.history)
}

/// Goes through commits from old to new, and adds what they changed to the history.
struct Scan<'a> {
    project: &'a Project<'a>,
    history: GitHistory,
    /// As of the last commit that was resolved.
    config: Option<Config>,
    units: Vec<Unit>,
}

impl Scan<'_> {
    /// `unseen` is newest first, and follows `start`.
    fn run(&mut self, commits: &Commits, start: Option<Oid>, unseen: &[Oid]) -> Result<()> {
        let mut earlier = start.map(|commit| commits.files(commit)).transpose()?;
        for commit in unseen.iter().rev() {
            let files = commits.files(*commit)?;
            if self.step(&files, earlier.as_ref())? {
                self.history
                    .commits
                    .push(Arc::new(commits.describe(*commit)?));
            }
            earlier = Some(files);
        }
        Ok(())
    }

    /// Takes one commit in, and says whether it changed a pin or brought a record.
    fn step(&mut self, files: &CommitFiles<'_>, earlier: Option<&CommitFiles<'_>>) -> Result<bool> {
        let changed = files.changed_since(earlier)?;
        let position = self.history.commits.len();
        let records = RelPath::new(HISTORY_DIR);
        let mut matters = false;
        for Changed { path, .. } in changed
            .iter()
            .filter(|changed| changed.path.is_within(&records))
        {
            for id in added_lines(path, earlier, files)? {
                self.history.arrivals.insert(id, position);
                matters = true;
            }
        }
        if self.resolve(files, &changed)? {
            let stacks = stacks::only_stacks(&self.units);
            let sightings = stacks.iter().flat_map(|unit| {
                unit.instances
                    .iter()
                    .filter_map(|instance| sighting(unit, instance))
            });
            let broken = stacks
                .iter()
                .filter(|unit| unit.broken)
                .map(|unit| &unit.home)
                .collect();
            matters |= self.history.observe(position, sightings, &broken);
        }
        Ok(matters)
    }

    /// Resolves what a commit may have changed, and says whether there was any.
    fn resolve(&mut self, files: &dyn Files, changed: &[Changed]) -> Result<bool> {
        let project = self.project;
        let touches_config = |config: &Config| {
            changed.iter().any(|changed| {
                config.may_depend_on(&changed.path) || project.config_files.contains(&changed.path)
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

fn sighting<'a>(unit: &'a Unit, instance: &'a Instance) -> Option<Sighting<'a>> {
    let version = instance.version.clone();
    let pin = match (&instance.code, &instance.component) {
        (Code::Folder { base, dir, .. }, _) => Some(Pinned::Folder {
            base: base.clone(),
            dir: dir.clone(),
        }),
        (Code::Remote { address, .. }, None) => Some(Pinned::Module {
            address: address.clone(),
            version,
        }),
        (Code::Remote { .. }, Some(component)) => Some(Pinned::Remote {
            component: component.clone(),
            version,
        }),
        (Code::Unknown { .. }, _) => None,
    };
    Some(Sighting {
        id: &instance.id,
        stage: instance.stage.as_ref()?,
        home: &unit.home,
        pin,
    })
}

/// The ids of the lines that a commit adds to a file of records.
fn added_lines(
    path: &RelPath,
    earlier: Option<&CommitFiles<'_>>,
    files: &CommitFiles<'_>,
) -> Result<Vec<String>> {
    let old = match earlier {
        Some(earlier) => earlier.read(path)?,
        None => None,
    };
    let old = old.map(|content| content.bytes).unwrap_or_default();
    let new = files
        .read(path)?
        .map(|content| content.bytes)
        .unwrap_or_default();
    if let Some(appended) = new.strip_prefix(&*old) {
        return Ok(lines(appended).map(line_id).collect());
    }
    let known: HashSet<&[u8]> = lines(&old).collect();
    Ok(lines(&new)
        .filter(|line| !known.contains(line))
        .map(line_id)
        .collect())
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
}
