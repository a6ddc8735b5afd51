//! From a decision to a proved change set.

use std::collections::{BTreeMap, BTreeSet};

use super::{Direction, Moved, Mover, Outcome};
use crate::history::Record;
use crate::history::record::Kind;
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::{ChangeSet, Diagnostic, Error, Instance, InstanceId, RelPath, Result, Version};
use crate::ops::folders::Fingerprint;
use crate::ops::plan::{self, Planned};
use crate::ops::proof::{self, Moment};
use crate::ops::{pull, remotes, review};
use crate::policy::{self, Decision, Runner};
use crate::stacks::Stacks;
use crate::stacks::edit::{self, Repin};

impl Mover<'_> {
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
            let mut lock = if changes.is_empty() {
                survey.lock.clone()
            } else {
                Lock::load(&restored, Conflicts::Refuse)?
            };
            let fingerprints = self.inspect(&restored, &lock, &repins, &mut notices)?;
            remotes::settle(
                project,
                survey,
                &mut repins,
                &mut lock,
                self.direction == Direction::Promote,
            )?;
            if lock.remotes != survey.lock.remotes {
                changes.write(survey.files, &RelPath::new(LOCK_FILE), &lock.print()?)?;
            }
            changes.extend(edit::repin(survey.files, &survey.stacks, &repins)?);

            let edited = changes.over(survey.files);
            let stacks =
                Stacks::resolve(project.inputs(&edited), &survey.manifests.families(&lock))?;
            let (mut before, mut after) = (
                Moment::new(survey.files, &survey.stacks),
                Moment::new(&edited, &stacks),
            );
            proof::prove(&mut before, &mut after, &repins)?;
            for (from, to) in repins
                .iter()
                .filter_map(|repin| repin.instance.dir().zip(repin.dir.as_ref()))
                .collect::<BTreeSet<_>>()
            {
                notices.extend(proof::module_paths(&mut before, from, &mut after, to)?);
            }
            outcome.interface =
                review::of(project, &edited, &repins, self.direction, &mut notices)?;
            let pairs: Vec<_> = repins
                .iter()
                .filter_map(|repin| Some((repin.instance, stacks.get(&repin.instance.id)?)))
                .collect();
            outcome.plans = self.plan(&changes, &pairs, &mut notices)?;
            let pin_of = |id: &InstanceId| stacks.get(id).and_then(Instance::location);
            outcome.moves = decision
                .moves
                .into_iter()
                .map(|planned| Moved {
                    pin: pin_of(&planned.id),
                    id: planned.id,
                    from: planned.from,
                    to: planned.to,
                })
                .collect();
            let history = project.write_history(
                survey.files,
                &self.records(&outcome, &fingerprints),
                self.terms.force,
            )?;
            changes.extend(history);
            outcome.changes = changes;

            let homes: BTreeSet<&RelPath> = repins
                .iter()
                .flat_map(|repin| &repin.instance.pins)
                .flat_map(|pin| pin.site.iter().map(|site| &site.file).chain([&pin.home]))
                .collect();
            let concerns = |problem: &&Diagnostic| {
                !problem.is_error()
                    && problem
                        .location
                        .as_ref()
                        .is_some_and(|place| homes.contains(&place.file))
            };
            notices.extend(survey.stacks.problems.iter().filter(concerns).cloned());
        }
        notices
            .into_iter()
            .for_each(|notice| project.observer.notice(notice));
        Ok(outcome)
    }

    /// The plan gate, where the command or the stage asks for it.
    fn plan(
        &self,
        changes: &ChangeSet,
        pairs: &[(&Instance, &Instance)],
        notices: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Planned>> {
        let by_stage = self
            .project
            .settings
            .stage(self.stage)
            .is_some_and(|stage| stage.plan)
            && !self.project.workspace.is_dry_run();
        if self.direction == Direction::Rollback || !(self.terms.plan || by_stage) {
            return Ok(Vec::new());
        }
        let planned = plan::all_of(
            self.project,
            changes,
            pairs,
            &plan::runner(self.project, plan::DEFAULT_TIMEOUT),
        )?;
        let (errors, warnings): (Vec<_>, Vec<_>) =
            plan::verdicts(&planned, self.terms.allow_destroy, false)
                .into_iter()
                .partition(Diagnostic::is_error);
        notices.extend(warnings);
        Error::unless_empty(errors).map(|()| planned)
    }

    fn next(&self, decision: &Decision) -> Option<String> {
        let moved: BTreeSet<&InstanceId> =
            decision.moves.iter().map(|planned| &planned.id).collect();
        let to = &decision
            .moves
            .first()
            .filter(|_| self.direction == Direction::Promote)?
            .to;
        let lags = |runner: &Runner<'_>| {
            runner
                .pin()
                .is_none_or(|pin| self.lockstep.order.is_newer(to, pin))
        };
        // After a canary the rest of its stage comes first. A hotfix is no step that others may
        // follow.
        let rest_owes = decision.exception.is_none()
            && self
                .lockstep
                .present(self.stage)
                .any(|runner| !moved.contains(runner.id()) && lags(runner));
        if rest_owes || !decision.remaining.is_empty() {
            // Unless it is named, a first stage takes the newest version, which the canary may not
            // have.
            let named = self.lockstep.previous(self.stage).is_none().then_some(to);
            return Some(policy::promote_command(self.component(), named, self.stage));
        }
        let stage = self.lockstep.next(self.stage)?;
        self.lockstep
            .present(stage)
            .any(lags)
            .then(|| policy::promote_command(self.component(), None, stage))
    }

    /// A rollback brings a missing folder back by itself; a promotion asks for a pull.
    fn restore(&self, repins: &[Repin<'_>]) -> Result<ChangeSet> {
        let missing: BTreeSet<&Version> = repins
            .iter()
            .filter(|repin| repin.dir.as_ref().is_some_and(|dir| !self.is_there(dir)))
            .map(|repin| &repin.version)
            .collect();
        let Some(first) = missing.first() else {
            return Ok(ChangeSet::default());
        };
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
            Some(entry) => entry
                .files
                .keys()
                .any(|file| self.survey.files.is_file(&dir.join(file.as_str()))),
            None => self.survey.has_code(dir),
        }
    }

    /// One record for each pair of versions.
    fn records(
        &self,
        outcome: &Outcome,
        fingerprints: &BTreeMap<Version, Fingerprint>,
    ) -> Vec<Record> {
        let mut by_versions: BTreeMap<_, Vec<InstanceId>> = BTreeMap::new();
        outcome.moves.iter().for_each(|moved| {
            by_versions
                .entry((&moved.from, &moved.to))
                .or_default()
                .push(moved.id.clone())
        });
        let kind = if self.direction == Direction::Promote {
            Kind::Promote
        } else {
            Kind::Rollback
        };
        let records = by_versions.into_iter().map(|((from, to), instances)| {
            let fingerprint = fingerprints.get(to).copied().unwrap_or_default();
            let mut record =
                self.project
                    .record(kind, self.component(), self.terms.reason.as_deref());
            (record.stage, record.from, record.to, record.instances) = (
                Some(self.stage.clone()),
                from.clone(),
                Some(to.clone()),
                instances,
            );
            (record.digest, record.vendored, record.exception) =
                (fingerprint.whole, fingerprint.vendored, outcome.exception);
            let own = outcome.plans.iter().filter(|planned| {
                record
                    .instances
                    .iter()
                    .any(|id| id.stack == planned.id.stack)
            });
            record.rollout.clone_from(&self.terms.rollout);
            record.destroys = own
                .flat_map(|planned| {
                    planned
                        .summary
                        .destruction()
                        .map(|what| format!("{} {what}", planned.id.stack))
                })
                .collect();
            record
        });
        records.collect()
    }
}
