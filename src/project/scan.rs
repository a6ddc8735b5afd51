//! Walks through the commits from oldest to newest, and notes each change to a pin. For each
//! commit, only the stacks that the commit could affect are resolved again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use git2::Oid;
use rayon::prelude::*;

use super::{Project, Settings};
use crate::git::CommitFiles;
use crate::history::GitHistory;
use crate::history::git_history::{BlindSpot, Commit, Position};
use crate::history::store::{HISTORY_DIR, line_id};
use crate::history::trails::TrailBuilder;
use crate::model::files::{Changed, PathChange};
use crate::model::observer::Deaf;
use crate::model::settings::{DeclaredPin, SETTINGS_FILE, StageSettings};
use crate::model::text::printable;
use crate::model::{Cause, ChangeSet, Diagnostic, Files, RelPath, Result};
use crate::stacks::atmos::Config;
use crate::stacks::{Declarations, Inputs, Unit, Units};

/// A commit, and what it changed.
pub struct Landing<'a> {
    pub commit: Oid,
    pub files: &'a CommitFiles<'a>,
    /// The files of the previous commit, if there is one.
    pub earlier: Option<&'a CommitFiles<'a>>,
    pub changes: Vec<Changed>,
}

/// The history so far, and the stacks as of its last commit.
pub struct Scan<'a> {
    project: &'a Project<'a>,
    lent: &'a ChangeSet,
    /// The history so far. During the scan, its pins and trails are held by `builder`.
    history: GitHistory,
    builder: TrailBuilder,
    reading: Option<CommitUnits>,
    /// The stack paths that this machine cannot read in the last commit, each with the reasons.
    blind: BTreeMap<RelPath, Vec<Diagnostic>>,
}

/// The resolved stacks of one commit, and the configuration that they were resolved with.
struct CommitUnits {
    config: Config,
    settings: CommitSettings,
    units: Units,
}

/// The settings in a commit's own `vend.yaml` that affect how its stacks are resolved.
struct CommitSettings {
    stages: Vec<StageSettings>,
    pins: Vec<DeclaredPin>,
}

impl<'a> Scan<'a> {
    pub fn new(project: &'a Project<'a>, lent: &'a ChangeSet, mut history: GitHistory) -> Self {
        let builder = TrailBuilder::new(
            std::mem::take(&mut history.pins),
            std::mem::take(&mut history.trails),
        );
        Self {
            project,
            lent,
            history,
            builder,
            reading: None,
            blind: BTreeMap::new(),
        }
    }

    /// Resolves the stacks of the last commit of a cached history, so that the scan continues as if
    /// it had never stopped. If some stacks cannot be read now, the next step detects that.
    pub fn resume_at(&mut self, files: &CommitFiles<'_>) {
        let Ok(reading) = CommitUnits::of(self.project, &self.lent.over(files)) else {
            return;
        };
        let is_blind = |unit: &Unit| {
            unit.problems
                .iter()
                .any(|problem| problem.cause == Cause::Unreachable)
        };
        if !reading.units.all().any(is_blind) {
            self.reading = Some(reading);
        }
    }

    pub fn is_blind(&self) -> bool {
        !self.blind.is_empty() || !self.history.blind_spots.is_empty()
    }

    pub fn history(&self) -> GitHistory {
        GitHistory {
            pins: self.builder.pins.clone(),
            trails: self.builder.trails.clone(),
            ..self.history.clone()
        }
    }

    pub fn finish(self) -> GitHistory {
        GitHistory {
            pins: self.builder.pins,
            trails: self.builder.trails,
            ..self.history
        }
    }

    pub fn add_commit(&mut self, commit: Commit) {
        self.history.commits.push(Arc::new(commit));
    }

    /// Parses the files that some commits edit, in parallel. The results are cached, which leaves
    /// [`Self::step`] little to do.
    pub fn look_ahead(&self, landings: &[Landing<'_>]) {
        let Some(CommitUnits { units, .. }) = &self.reading else {
            return;
        };
        let look = |landing: &Landing<'_>| {
            let Some(earlier) = landing.earlier else {
                return;
            };
            for changed in &landing.changes {
                if changed.how == PathChange::Edited {
                    units.look_ahead(&changed.path, earlier, landing.files);
                }
            }
        };
        landings.par_iter().map(look).collect::<()>();
    }

    /// Adds one commit to the history. Returns whether the commit changed a pin or added a record.
    pub fn step(&mut self, landing: &Landing<'_>) -> Result<bool> {
        let Landing {
            files,
            earlier,
            ref changes,
            ..
        } = *landing;
        let position = Position::Commit(self.history.commits.len());
        self.history.folders.insert(files.prefix().clone());
        let (arrived, removed) = changed_records(changes, earlier, files)?;
        for (id, line) in removed {
            if let Some(Position::Commit(arrival)) = self.history.arrivals.get(&id)
                && let Some(commit) = self.history.commits.get_mut(*arrival)
            {
                Arc::make_mut(commit).reverted_records.push(line);
            }
        }
        let mut matters = !arrived.is_empty();
        self.history
            .arrivals
            .extend(arrived.into_iter().map(|id| (id, position)));

        let stack_paths = self.resolve(landing)?;
        let Some(CommitUnits { units, .. }) = &self.reading else {
            return Ok(matters);
        };
        let mut settled = BTreeSet::new();
        for stack_path in &stack_paths {
            let doubt = units.doubt_about(stack_path);
            let why: Vec<Diagnostic> = doubt
                .iter()
                .flat_map(|unit| &unit.problems)
                .filter(|problem| problem.cause == Cause::Unreachable)
                .cloned()
                .collect();
            if why.is_empty() {
                self.blind.remove(stack_path);
            } else {
                self.blind.insert(stack_path.clone(), why);
            }
            // A stack that cannot be read counts as unchanged.
            if doubt.is_none() {
                settled.insert(stack_path.clone());
            }
        }
        let stacks = stack_paths
            .iter()
            .filter_map(|stack_path| units.stack(stack_path));
        matters |= self.builder.observe(
            position,
            stacks.flat_map(|unit: &Unit| &unit.instances),
            &settled,
        );
        let spots = self
            .history
            .blind_spots
            .iter()
            .rev()
            .take_while(|spot| spot.position == position);
        let noted: HashSet<RelPath> = spots.map(|spot| spot.stack_path.clone()).collect();
        for (stack_path, why) in &self.blind {
            if !noted.contains(stack_path) {
                self.history.blind_spots.push(BlindSpot {
                    stack_path: stack_path.clone(),
                    position,
                    why: why.clone(),
                });
            }
        }
        Ok(matters)
    }

    /// Resolves the stacks that a commit may have changed, and returns their stack paths.
    fn resolve(&mut self, landing: &Landing<'_>) -> Result<BTreeSet<RelPath>> {
        let project = self.project;
        let files = &self.lent.over(landing.files);
        let changes = &landing.changes;
        if let Some(CommitUnits {
            config,
            settings,
            units,
        }) = &mut self.reading
            && let Some(earlier) = landing.earlier
        {
            let is_upset = units.is_upset_by(changes, files)
                || changes.iter().any(|changed| {
                    config.may_depend_on(&changed.path)
                        || project.config_files.contains(&changed.path)
                });
            let has_other_settings = changes
                .iter()
                .any(|changed| changed.path.as_str() == SETTINGS_FILE)
                && CommitSettings::of(project, files).differ_from(settings);
            if !is_upset && !has_other_settings {
                let inputs = project.scanned_inputs(files, config, settings);
                return units.update(inputs, &self.lent.over(earlier), changes);
            }
        }
        // A commit with a broken configuration shows nothing, so the pins count as unchanged.
        self.reading = None;
        self.reading = match CommitUnits::of(project, files) {
            Ok(reading) => Some(reading),
            Err(error) if error.has_cause(Cause::Unreachable) => return Err(error),
            Err(_) => return Ok(BTreeSet::new()),
        };
        let units = self.reading.iter().flat_map(|reading| reading.units.all());
        let stack_paths = units
            .map(|unit| &unit.stack_path)
            .chain(self.builder.stack_paths());
        Ok(stack_paths.chain(self.blind.keys()).cloned().collect())
    }
}

impl CommitUnits {
    fn of(project: &Project<'_>, files: &dyn Files) -> Result<Self> {
        let config = Config::load(files, project.env, &project.config_files)?;
        let settings = CommitSettings::of(project, files);
        let units = Units::read(project.scanned_inputs(files, &config, &settings))?;
        Ok(Self {
            config,
            settings,
            units,
        })
    }
}

impl Project<'_> {
    /// Collects the inputs for resolving a scanned commit. Progress reports are turned off, because
    /// the scan reports commits and not stacks.
    fn scanned_inputs<'f>(
        &'f self,
        files: &'f dyn Files,
        atmos: &'f Config,
        settings: &'f CommitSettings,
    ) -> Inputs<'f> {
        Inputs {
            observer: &Deaf,
            ..self.past_inputs(files, atmos, &settings.stages, &settings.pins)
        }
    }

    /// Collects everything that is needed to resolve the stacks of a past commit.
    pub(super) fn past_inputs<'f>(
        &'f self,
        files: &'f dyn Files,
        atmos: &'f Config,
        stages: &'f [StageSettings],
        pins: &'f [DeclaredPin],
    ) -> Inputs<'f> {
        Inputs {
            atmos,
            stages,
            declared: Declarations {
                pins,
                ..self.settings.declarations()
            },
            todays_stages: Some(&self.settings.stages),
            ..self.inputs(files)
        }
    }
}

impl CommitSettings {
    /// Reads the settings of a commit. Today's settings are used if the commit's own `vend.yaml`
    /// cannot be read.
    fn of(project: &Project<'_>, files: &dyn Files) -> Self {
        let own = Settings::load(files).unwrap_or_else(|_| project.settings.clone());
        Self {
            pins: project.settings.pins_with_former(&own),
            stages: own.stages,
        }
    }

    fn differ_from(&self, other: &Self) -> bool {
        self.pins != other.pins || membership(&self.stages) != membership(&other.stages)
    }
}

/// Summarises the settings that decide which stage a stack is in, so that two commits can be
/// compared.
pub(super) fn membership(stages: &[StageSettings]) -> String {
    let deciding: Vec<_> = stages
        .iter()
        .map(|stage| (&stage.name, &stage.stacks, stage.ordered))
        .collect();
    format!("{deciding:?}")
}

/// Returns the ids of the records that a commit adds, and the lines of the records that it removes.
/// A record that only moves to another file is in neither result.
fn changed_records(
    changes: &[Changed],
    earlier: Option<&CommitFiles<'_>>,
    files: &CommitFiles<'_>,
) -> Result<(Vec<String>, BTreeMap<String, String>)> {
    let records = RelPath::new(HISTORY_DIR);
    let mut added = Vec::new();
    let mut removed = BTreeMap::new();
    for Changed { path, .. } in changes
        .iter()
        .filter(|changed| changed.path.is_within(&records))
    {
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
            added.extend(line_ids(appended));
        } else {
            removed.extend(
                old.split_inclusive(|byte| *byte == b'\n')
                    .map(|line| (line_id(line), printable(line))),
            );
            added.extend(line_ids(&new));
        }
    }
    added.retain(|id| removed.remove(id).is_none());
    Ok((added, removed))
}

fn line_ids(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes.split_inclusive(|byte| *byte == b'\n').map(line_id)
}
