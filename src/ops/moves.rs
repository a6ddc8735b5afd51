//! `promote` and `rollback`, which travel the same way: decide, edit, prove, record.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::diff::Comparison;
use super::folders::{self, Fingerprint};
use super::plan::{self, Planned};
use super::proof::{self, Moment};
use super::survey::Survey;
use super::{Project, Spec, gates, pull, remotes, review};
use crate::history::record::{Exception, Kind, Rollout};
use crate::history::{Ledger, Record, Records};
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::words::{did_you_mean, list, unknown};
use crate::model::{ChangeSet, Diagnostic, Error, Files, Instance, InstanceId, RelPath, Result, Stage, Version};
use crate::policy::{self, Decision, Lockstep, Wish};
use crate::stacks::Stacks;
use crate::stacks::edit::{self, Repin};
use crate::syntax::glob::Glob;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Promote,
    Rollback,
}

/// Which instances of a stage move, and on what grounds.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub stacks: Vec<String>,
    pub instances: Vec<String>,
    /// Exactly these, where names would select too many.
    pub only: Option<Vec<InstanceId>>,
    pub rollout: Option<Rollout>,
    pub reason: Option<String>,
    pub hotfix: bool,
    pub plan: bool,
    pub allow_destroy: bool,
    pub force: bool,
}

pub struct Request {
    pub direction: Direction,
    pub spec: Spec,
    pub to: Option<String>,
    pub from: Option<String>,
    pub terms: Terms,
}

#[derive(Clone, Serialize)]
pub struct Moved {
    #[serde(flatten)]
    pub id: InstanceId,
    pub from: Option<Version>,
    pub to: Version,
    /// Where the pin stands afterwards.
    pub pin: Option<crate::model::Location>,
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    pub kind: Direction,
    pub component: String,
    pub stage: Stage,
    pub moves: Vec<Moved>,
    pub exception: Option<Exception>,
    /// The versions that the stage still owes.
    pub remaining: Vec<Version>,
    pub interface: Vec<Comparison>,
    pub plans: Vec<Planned>,
    /// The command that goes on from here.
    pub next: Option<String>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let survey = project.survey()?;
    let records = Records::load(survey.files)?;
    let component = survey.component(&request.spec.component)?;
    survey.require_whole(&component)?;
    let ledger = project
        .ledgers(&survey, &records, &project.past())
        .remove(&component)
        .unwrap_or(Ledger { component, ..Ledger::default() });
    let version = request.spec.checked_version()?;
    let lockstep =
        Lockstep::new(&ledger, &project.settings, survey.supply(&ledger.component, version.as_ref()), project.now);
    let stage = destination(project, &survey, &lockstep, request)?;
    let mover = Mover {
        project,
        survey: &survey,
        records: &records,
        lockstep: &lockstep,
        stage: &stage,
        direction: request.direction,
        terms: &request.terms,
    };
    let outcome = mover.prepare(mover.decide(version.as_ref())?)?;
    gates::pass(project, std::slice::from_ref(&outcome), &outcome.changes)?;
    project.workspace.commit(&outcome.changes)?;
    Ok(outcome)
}

fn destination(
    project: &Project<'_>,
    survey: &Survey<'_>,
    lockstep: &Lockstep<'_>,
    request: &Request,
) -> Result<Stage> {
    let component = lockstep.component();
    let named = |name: &Option<String>| name.as_deref().map(|name| project.stage(name, survey.stages())).transpose();
    match (named(&request.to)?, named(&request.from)?) {
        (Some(to), Some(from)) if lockstep.previous(&to) != Some(&from) && lockstep.present(&to).next().is_some() => {
            let before = lockstep
                .previous(&to)
                .map_or_else(|| format!("no stage comes before {to}"), |previous| format!("{previous} does"));
            let next = lockstep.next(&from).unwrap_or(&to);
            Diagnostic::error(format!("{from} does not come directly before {to}: {before}"))
                .hint(format!("run `{}`", policy::promote_command(component, None, next)))
                .fail()
        }
        (Some(to), _) => Ok(to),
        (None, Some(from)) => lockstep.next(&from).cloned().ok_or_else(|| {
            Diagnostic::error(format!("no stage after {from} has {component}"))
                .hint("`vend status` shows the stages")
                .into()
        }),
        (None, None) => Err(Error::usage(Diagnostic::error("no stage is given").hint("add `--to STAGE`"))),
    }
}

/// One move of one component in one stage.
pub(super) struct Mover<'a> {
    pub project: &'a Project<'a>,
    pub survey: &'a Survey<'a>,
    pub records: &'a Records,
    pub lockstep: &'a Lockstep<'a>,
    pub stage: &'a Stage,
    pub direction: Direction,
    pub terms: &'a Terms,
}

impl Mover<'_> {
    fn component(&self) -> &str {
        self.lockstep.component()
    }

    pub fn decide(&self, version: Option<&Version>) -> Result<Decision> {
        let selected = self.select()?;
        let obstacles = selected.iter().filter_map(|instance| instance.obstacle());
        Error::unless_empty(obstacles.map(|obstacle| {
            obstacle.diagnostic.clone().detail(format!("so it cannot be moved ({})", obstacle.rule.name()))
        }))?;
        if let Some(version) = version {
            let is_known = self.lockstep.supply.available.contains(version)
                || self.lockstep.ledger.versions().any(|pinned| pinned == version);
            if !is_known && selected.iter().any(|instance| instance.dir().is_some()) {
                return self.not_vendored(version).fail();
            }
        }
        if version.is_none()
            && selected.iter().all(|instance| instance.version.is_none())
            && self.lockstep.supply.available.is_empty()
        {
            let spec = policy::spec(self.component(), None);
            let hint = if selected[0].dir().is_some() {
                format!("run `vend adopt {spec}` to turn its folder into the first version")
            } else {
                format!("name one: `{spec}@VERSION`")
            };
            return Diagnostic::error(format!("{} has no versions yet", self.component()))
                .or_at(selected[0].location())
                .hint(hint)
                .fail();
        }
        let ids: BTreeSet<&InstanceId> = selected.iter().map(|instance| &instance.id).collect();
        let wish = Wish { stage: self.stage, version, selects: &|id| ids.contains(id), hotfix: self.terms.hotfix };
        match self.direction {
            Direction::Promote => self.lockstep.promote(wish),
            Direction::Rollback => self.lockstep.rollback(wish),
        }
    }

    pub fn select(&self) -> Result<Vec<&Instance>> {
        let (component, stage) = (self.component(), self.stage);
        let mut selected: Vec<&Instance> =
            self.survey.stacks.of(component).filter(|instance| instance.stage.as_ref() == Some(stage)).collect();
        if selected.is_empty() {
            let stages = self.lockstep.stages();
            let unplaced = self.survey.stacks.of(component).find(|instance| instance.stage.is_none());
            return Diagnostic::error(format!("{stage} has no instance of {component}"))
                .details((!stages.is_empty()).then(|| format!("it is in: {}", list(stages))))
                .hints(unplaced.map(|instance| {
                    format!(
                        "stack {} has no stage; set `vars.stage`, or list it under a stage in vend.yaml",
                        instance.id.stack
                    )
                }))
                .hint(format!("add {component} to a stack of {stage} first, or name another stage"))
                .fail();
        }
        type NameOf = fn(&Instance) -> &str;
        let filters: [(&str, &[String], NameOf); 2] = [
            ("stack", &self.terms.stacks, |instance| &instance.id.stack),
            ("instance", &self.terms.instances, |instance| &instance.id.name),
        ];
        for (noun, names, name_of) in filters.into_iter().filter(|(_, names, _)| !names.is_empty()) {
            let matches = |name: &str, instance: &Instance| {
                name == name_of(instance) || Glob::new(name).is_ok_and(|glob| glob.matches(name_of(instance)))
            };
            if let Some(name) = names.iter().find(|name| !selected.iter().any(|instance| matches(name, instance))) {
                return unknown(noun, name, selected.iter().map(|instance| name_of(instance)))
                    .detail(format!("among those of {stage} that have {component}"))
                    .fail();
            }
            selected.retain(|instance| names.iter().any(|name| matches(name, instance)));
        }
        selected.retain(|instance| self.terms.only.as_ref().is_none_or(|only| only.contains(&instance.id)));
        Ok(selected)
    }

    fn not_vendored(&self, version: &Version) -> Diagnostic {
        let (component, available) = (self.component(), &self.lockstep.supply.available);
        let others = || available.iter().filter(|other| *other != version);
        Diagnostic::error(format!("{component} {version} is not vendored"))
            .details(others().next().map(|_| format!("vendored: {}", list(self.lockstep.sorted(others())))))
            .hints(
                did_you_mean(version.as_str(), self.lockstep.sorted(others()).into_iter().rev().map(Version::as_str))
                    .filter(|_| !available.contains(version)),
            )
            .hint(format!("run `vend pull {}`", policy::spec(component, Some(version))))
    }

    /// Works out every change for a decision, and proves it. Nothing is written.
    pub fn prepare(&self, decision: Decision) -> Result<Outcome> {
        let (project, survey) = (self.project, self.survey);
        let mut repins: Vec<Repin<'_>> = decision
            .moves
            .iter()
            .filter_map(|planned| {
                survey.stacks.get(&planned.id).map(|instance| Repin {
                    instance,
                    dir: survey.folder_for(instance, &planned.to),
                    version: planned.to.clone(),
                    revision: None,
                })
            })
            .collect();
        let mut outcome = Outcome {
            kind: self.direction,
            component: self.component().to_owned(),
            stage: self.stage.clone(),
            moves: Vec::new(),
            exception: decision.exception.filter(|_| !repins.is_empty()),
            next: self.next(&decision),
            remaining: decision.remaining,
            interface: Vec::new(),
            plans: Vec::new(),
            changes: ChangeSet::default(),
        };
        let mut notices = decision.notices;
        if !repins.is_empty() {
            let mut changes = self.restore(&repins)?;
            let restored = changes.over(survey.files);
            let mut lock =
                if changes.is_empty() { survey.lock.clone() } else { Lock::load(&restored, Conflicts::Refuse)? };
            let fingerprints = self.inspect(&restored, &lock, &repins, &mut notices)?;
            remotes::settle(project, survey, &mut repins, &mut lock, self.direction == Direction::Promote)?;
            if lock.remotes != survey.lock.remotes {
                changes.write(survey.files, &RelPath::new(LOCK_FILE), &lock.print()?)?;
            }
            changes.extend(edit::repin(survey.files, &survey.stacks, &repins)?);

            let edited = changes.over(survey.files);
            let stacks = Stacks::resolve(project.inputs(&edited), &survey.manifests.families(&lock))?;
            let (mut before, mut after) = (Moment::new(survey.files, &survey.stacks), Moment::new(&edited, &stacks));
            proof::prove(&mut before, &mut after, &repins)?;
            for (from, to) in
                repins.iter().filter_map(|repin| repin.instance.dir().zip(repin.dir.as_ref())).collect::<BTreeSet<_>>()
            {
                notices.extend(proof::module_paths(&mut before, from, &mut after, to)?);
            }
            outcome.interface = review::of(project, &edited, &repins, self.direction, &mut notices)?;
            let pairs: Vec<_> =
                repins.iter().filter_map(|repin| Some((repin.instance, stacks.get(&repin.instance.id)?))).collect();
            outcome.plans = self.plan(&changes, &pairs, &mut notices)?;
            let pin_of = |id: &InstanceId| stacks.get(id).and_then(Instance::location);
            outcome.moves = decision
                .moves
                .into_iter()
                .map(|planned| Moved { pin: pin_of(&planned.id), id: planned.id, from: planned.from, to: planned.to })
                .collect();
            let history =
                project.write_history(survey.files, &self.records(&outcome, &fingerprints), self.terms.force)?;
            changes.extend(history);
            outcome.changes = changes;

            let homes: BTreeSet<&RelPath> = repins
                .iter()
                .flat_map(|repin| &repin.instance.pins)
                .flat_map(|pin| pin.site.iter().map(|site| &site.file).chain([&pin.home]))
                .collect();
            let concerns = |problem: &&Diagnostic| {
                !problem.is_error() && problem.location.as_ref().is_some_and(|place| homes.contains(&place.file))
            };
            notices.extend(survey.stacks.problems.iter().filter(concerns).cloned());
        }
        notices.into_iter().for_each(|notice| project.observer.notice(notice));
        Ok(outcome)
    }

    /// The plan gate, where the command or the stage asks for it.
    fn plan(
        &self,
        changes: &ChangeSet,
        pairs: &[(&Instance, &Instance)],
        notices: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Planned>> {
        let by_stage = self.project.settings.stage(self.stage).is_some_and(|stage| stage.plan)
            && !self.project.workspace.is_dry_run();
        if self.direction == Direction::Rollback || !(self.terms.plan || by_stage) {
            return Ok(Vec::new());
        }
        let planned = plan::all_of(self.project, changes, pairs, &plan::runner(self.project, plan::DEFAULT_TIMEOUT))?;
        let (errors, warnings): (Vec<_>, Vec<_>) =
            plan::verdicts(&planned, self.terms.allow_destroy, false).into_iter().partition(Diagnostic::is_error);
        notices.extend(warnings);
        Error::unless_empty(errors).map(|()| planned)
    }

    fn next(&self, decision: &Decision) -> Option<String> {
        let stage = if decision.remaining.is_empty() { self.lockstep.next(self.stage)? } else { self.stage };
        let behind = |to: &Version| {
            self.lockstep
                .present(stage)
                .any(|runner| runner.pin().is_none_or(|pin| self.lockstep.order.is_newer(to, pin)))
        };
        let goes_on = self.direction == Direction::Promote
            && decision.moves.first().is_some_and(|planned| !decision.remaining.is_empty() || behind(&planned.to));
        goes_on.then(|| policy::promote_command(self.component(), None, stage))
    }

    /// A rollback brings a missing folder back by itself; a promotion asks for a pull.
    fn restore(&self, repins: &[Repin<'_>]) -> Result<ChangeSet> {
        let missing: BTreeSet<&Version> = repins
            .iter()
            .filter(|repin| repin.dir.as_ref().is_some_and(|dir| !self.is_there(dir)))
            .map(|repin| &repin.version)
            .collect();
        let Some(first) = missing.first() else { return Ok(ChangeSet::default()) };
        if self.direction == Direction::Promote {
            return self.not_vendored(first).fail();
        }
        pull::restore(self.project, self.survey, self.component(), &missing).map_err(|mut error| {
            error.diagnostics.insert(0, self.not_vendored(first));
            error
        })
    }

    fn is_there(&self, dir: &RelPath) -> bool {
        match self.survey.lock.targets.get(dir) {
            Some(entry) => entry.files.keys().any(|file| self.survey.files.is_file(&dir.join(file.as_str()))),
            None => self.survey.has_code(dir),
        }
    }

    /// Holds each destination folder against the lock, and against what earlier moves recorded of it.
    fn inspect(
        &self,
        files: &dyn Files,
        lock: &Lock,
        repins: &[Repin<'_>],
        notices: &mut Vec<Diagnostic>,
    ) -> Result<BTreeMap<Version, Fingerprint>> {
        let component = self.component();
        let mut fingerprints = BTreeMap::new();
        for (dir, version) in
            repins.iter().filter_map(|repin| Some((repin.dir.as_ref()?, &repin.version))).collect::<BTreeSet<_>>()
        {
            let spec = policy::spec(component, Some(version));
            if let Some(drift) = lock
                .targets
                .get(dir)
                .map(|entry| entry.drift(files, dir))
                .transpose()?
                .filter(|drift| !drift.is_clean())
            {
                let force = if drift.changed.is_empty() { "" } else { " --force" };
                return Diagnostic::error(format!("{component} {version} differs from the lock"))
                    .at(dir)
                    .details(drift.lines())
                    .hint(format!("restore it with `vend pull {spec}{force}`; a change belongs in a new version"))
                    .fail();
            }
            let now = folders::fingerprint(self.project, files, lock, dir)?;
            let earlier = self
                .records
                .of(component)
                .iter()
                .map(|stored| &stored.record)
                .filter(|record| record.to.as_ref() == Some(version) && record.digest.is_some())
                .max_by_key(|record| record.time);
            let taker = |record: &Record| record.stage.as_ref().map(Stage::to_string).unwrap_or_default();
            match earlier {
                Some(record) if record.vendored.zip(now.vendored).is_some_and(|(then, now)| then != now) => {
                    return Diagnostic::error(format!(
                        "{component} {version} no longer has the files that {} took",
                        taker(record)
                    ))
                    .at(dir)
                    .hint("restore the folder and its lock entry from git, or publish the change as a new version")
                    .fail();
                }
                Some(record) if record.digest != now.whole => {
                    notices.push(
                        Diagnostic::warning(format!(
                            "your own files in {component} {version} changed after {} took it",
                            taker(record)
                        ))
                        .at(dir)
                        .hint(format!("review them: `git log -p -- {dir}`")),
                    );
                }
                _ => {}
            }
            if now.vendored.is_none()
                && lock.targets.values().any(|entry| entry.component == component && entry.version.is_some())
            {
                notices.push(
                    Diagnostic::warning(format!(
                        "{component} {version} is not in the lock, so its files cannot be verified"
                    ))
                    .at(dir)
                    .hint(format!("`vend pull {spec}` locks it")),
                );
            }
            fingerprints.insert(version.clone(), now);
        }
        for (from, to) in repins
            .iter()
            .filter_map(|repin| repin.instance.dir().zip(repin.dir.as_ref()))
            .filter(|(from, _)| lock.targets.contains_key(from))
            .collect::<BTreeSet<_>>()
        {
            let own = folders::own_files(self.project, files, lock, from)?.into_iter().map(|file| file.seen_from(from));
            let absent: Vec<RelPath> = own.filter(|name| !files.is_file(&to.join(name.as_str()))).collect();
            if !absent.is_empty() {
                notices.push(
                    Diagnostic::warning(format!("{to} lacks your own {} of {from}", list(absent)))
                        .hint("copy what is still needed before you apply"),
                );
            }
        }
        for (dir, entry) in repins
            .iter()
            .filter_map(|repin| lock.targets.get_key_value(repin.instance.dir()?))
            .filter(|(_, entry)| !entry.edited.is_empty())
        {
            notices.push(
                Diagnostic::warning(format!("local edits to {} stay behind in the old version", list(&entry.edited)))
                    .at(dir)
                    .hint("if they are still needed, put them in an `_override.tf` file in the new folder"),
            );
        }
        Ok(fingerprints)
    }

    /// One record for each pair of versions.
    fn records(&self, outcome: &Outcome, fingerprints: &BTreeMap<Version, Fingerprint>) -> Vec<Record> {
        let mut by_versions: BTreeMap<_, Vec<InstanceId>> = BTreeMap::new();
        outcome
            .moves
            .iter()
            .for_each(|moved| by_versions.entry((&moved.from, &moved.to)).or_default().push(moved.id.clone()));
        let kind = if self.direction == Direction::Promote { Kind::Promote } else { Kind::Rollback };
        let records = by_versions.into_iter().map(|((from, to), instances)| {
            let fingerprint = fingerprints.get(to).copied().unwrap_or_default();
            let mut record = self.project.record(kind, self.component(), self.terms.reason.as_deref());
            (record.stage, record.from, record.to, record.instances) =
                (Some(self.stage.clone()), from.clone(), Some(to.clone()), instances);
            (record.digest, record.vendored, record.exception) =
                (fingerprint.whole, fingerprint.vendored, outcome.exception);
            let own =
                outcome.plans.iter().filter(|planned| record.instances.iter().any(|id| id.stack == planned.id.stack));
            record.rollout.clone_from(&self.terms.rollout);
            record.destroys = own
                .flat_map(|planned| planned.summary.destruction().map(|what| format!("{} {what}", planned.id.stack)))
                .collect();
            record
        });
        records.collect()
    }
}
