//! Rules about the change since a base commit. All history before the base is accepted.

use std::collections::{HashMap, HashSet};

use super::{Subject, lacks_history};
use crate::history::record::{Kind, Stored};
use crate::history::{Ledger, Records};
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, LOCK_FILE, Lock};
use crate::model::rule::{Finding, Rule};
use crate::model::{Diagnostic, Instance, InstanceId, RelPath, Result};
use crate::ops::past;
use crate::ops::proof::{self, Moment};
use crate::policy::{Change, Lockstep, Order, Supply};
use crate::stacks::atmos::Config;
use crate::stacks::{Inputs, Stacks};
use crate::workspace::Commits;

/// The project at the base.
struct Base {
    stacks: Stacks,
    lock: Lock,
    records: Records,
    ledgers: std::collections::BTreeMap<String, Ledger>,
    /// Today's name of each instance whose stack has been moved or renamed.
    renamed: HashMap<InstanceId, InstanceId>,
}

pub fn since(subject: &Subject<'_>, revision: &str) -> Result<Vec<Finding>> {
    let project = subject.project;
    let commits = Commits::open(project.env)?.ok_or_else(|| {
        Diagnostic::error("`--base` needs a git repository").hint("run it in a clone")
    })?;
    let named = commits.find(revision);
    let Some(commit) = named.zip(commits.find("HEAD")).and_then(|(named, head)| {
        commits.merge_base(named, head).or(commits
            .find("MERGE_HEAD")
            .filter(|merging| *merging == named))
    }) else {
        if commits.is_shallow() {
            return lacks_history(&format!("the change since {revision}"))
                .diagnostic
                .fail();
        }
        return Diagnostic::error(format!(
            "`{revision}` is no commit that shares history with HEAD"
        ))
        .hint("name a branch, tag or commit, and fetch it if it is remote")
        .fail();
    };
    // In the middle of a merge the files already hold the other side.
    let commit = named
        .filter(|named| commits.find("MERGE_HEAD") == Some(*named))
        .unwrap_or(commit);
    if Some(commit) != named {
        let warning = Diagnostic::warning(format!(
            "{revision} has moved on, so this judges the change since the branches parted"
        ));
        project.observer.notice(warning.hint(format!(
            "two changes that each pass can fail together: merge {revision} and check again"
        )));
    }

    let files = commits.files(commit)?;
    let config = Config::load(&files, project.env, &project.config_files)
        .unwrap_or_else(|_| project.atmos.clone());
    // The change may be the one that mends these.
    let lock = Lock::load(&files, Conflicts::KeepBoth).unwrap_or_default();
    let records = project.records(&files).unwrap_or_default();
    let mut families = subject.survey.families.clone();
    families.extend(Manifests::default().families(&lock));
    let stacks = Stacks::resolve(
        Inputs {
            atmos: &config,
            ..project.inputs(&files)
        },
        &families,
    )?;
    let ledgers = crate::ops::project::ledgers(
        &stacks,
        &families,
        &records,
        &past::read(project, &commits, commit)?,
    );
    let base = Base {
        renamed: renames(&stacks, &subject.survey.stacks),
        stacks,
        lock,
        records,
        ledgers,
    };

    let mut findings = [
        moves(subject, &base),
        history(subject, &base),
        locked_versions(subject, &base),
        super::roots::mixed_upgrades(subject, &files)?,
    ]
    .concat();
    let (mut before, mut after) = (
        Moment::new(&files, &base.stacks),
        Moment::new(subject.survey.files, &subject.survey.stacks),
    );
    for (old, new) in base
        .stacks
        .instances
        .iter()
        .filter_map(|old| Some((old, base.today(subject, &old.id)?)))
    {
        findings.extend(departure(subject, &base, old, new));
        // A folder that is not committed cannot show the backend that it declares.
        let is_comparable = old
            .dir()
            .is_none_or(|dir| crate::model::Files::is_dir(&files, dir))
            || old.state != new.state
                && !matches!(old.state, Some(crate::model::state::State::InFolder { .. }));
        if is_comparable && (old.state != new.state || old.code != new.code) {
            let change = proof::address_change(&mut before, old, &mut after, new)?;
            let reworded = |problem: Diagnostic| Diagnostic {
                message: problem
                    .message
                    .replace("the move would", "this change would"),
                location: None,
                ..problem
            };
            let excuse = "if you are moving the state on purpose, add an exception for \
                          `state-changed` to vend.yaml";
            findings.extend(change.map(|problem| {
                Rule::StateChanged
                    .finds(reworded(problem).hint(excuse))
                    .on(new)
            }));
        }
    }
    Ok(findings)
}

/// An instance that leaves its component's versions, or its stage, would escape every other rule.
fn departure(
    subject: &Subject<'_>,
    base: &Base,
    old: &Instance,
    new: &Instance,
) -> Option<Finding> {
    let (version, stage) = (old.version.as_ref()?, old.stage.as_ref()?);
    let is_reverted_adoption = base
        .records
        .of(old.component.as_deref()?)
        .iter()
        .any(|stored| {
            stored.record.kind == Kind::Adopt
                && subject
                    .records
                    .of(&stored.record.component)
                    .iter()
                    .all(|now| now.id != stored.id)
        });
    let is_same_code =
        old.component == new.component || (old.code == new.code && old.version == new.version);
    let how = match &new.version {
        _ if subject.project.settings.pipeline().before(stage).is_empty()
            || is_reverted_adoption =>
        {
            return None;
        }
        _ if new.stage != old.stage && old.version != new.version => {
            format!("leaves {stage} and {version} at once")
        }
        None => format!("leaves {version} for code that has no version"),
        Some(_) if !is_same_code && old.hcl_pin().is_none() => {
            format!("leaves {version} for another component")
        }
        Some(_) => return None,
    };
    let problem = Diagnostic::error(format!("{} {how}", new.id))
        .hint("put it back, or add an exception for `left-lockstep` to vend.yaml");
    Some(Rule::LeftLockstep.finds(problem).on(new))
}

impl Base {
    fn today<'s>(&self, subject: &Subject<'s>, id: &InstanceId) -> Option<&'s Instance> {
        subject
            .survey
            .stacks
            .get(self.renamed.get(id).unwrap_or(id))
    }
}

/// Pairs instances that went with those that came, where the same file, or the only one of its
/// kind, defines them.
fn renames(old: &Stacks, new: &Stacks) -> HashMap<InstanceId, InstanceId> {
    let came: Vec<&Instance> = new
        .instances
        .iter()
        .filter(|instance| old.get(&instance.id).is_none())
        .collect();
    let went = old
        .instances
        .iter()
        .filter(|instance| new.get(&instance.id).is_none());
    let pairs = went.filter_map(|old| {
        let is_like = |new: &&&Instance| {
            (&new.stage, &new.id.kind, &new.id.name, &new.component)
                == (&old.stage, &old.id.kind, &old.id.name, &old.component)
        };
        let file =
            |instance: &Instance| instance.pins.first().map(|pin| pin.home.name().to_owned());
        Some((
            old.id.clone(),
            came.iter()
                .filter(is_like)
                .find(|new| file(new) == file(old))?
                .id
                .clone(),
        ))
    });
    pairs.collect()
}

fn moves(subject: &Subject<'_>, base: &Base) -> Vec<Finding> {
    let (project, mut findings) = (subject.project, Vec::new());
    for (component, ledger) in subject.ledgers {
        let known: HashSet<&String> = base
            .records
            .of(component)
            .iter()
            .map(|stored| &stored.id)
            .collect();
        let added: Vec<&Stored> = subject
            .records
            .of(component)
            .iter()
            .map(|stored| &**stored)
            .filter(|stored| !known.contains(&stored.id) && stored.record.commit.is_none())
            .collect();
        let earlier = Ledger {
            rejections: ledger.rejections.clone(),
            ..base.ledgers.get(component).cloned().unwrap_or_default()
        };
        let barred = ledger
            .rejections
            .iter()
            .flat_map(|stored| [&stored.record.from, &stored.record.to])
            .flatten();
        let order = Order::new(
            ledger,
            &project.settings.pipeline(),
            &earlier
                .versions()
                .chain(barred)
                .cloned()
                .collect::<Vec<_>>(),
        );
        let [at_base, now] = [&earlier, ledger].map(|ledger| {
            Lockstep::with_order(
                ledger,
                &project.settings,
                Supply::default(),
                project.now,
                order.clone(),
            )
        });
        for stage in now.stages() {
            let before: HashMap<_, _> = at_base
                .present(&stage)
                .map(|runner| (base.renamed.get(runner.id()).unwrap_or(runner.id()), runner))
                .collect();
            for runner in now.present(&stage) {
                let (earlier, Some(instance)) = (
                    before.get(runner.id()).copied(),
                    subject.survey.stacks.get(runner.id()),
                ) else {
                    continue;
                };
                let mut own = added
                    .iter()
                    .map(|stored| &stored.record)
                    .filter(|record| {
                        record.to.as_ref() == runner.pin() && record.instances.contains(runner.id())
                    })
                    .peekable();
                let is_recorded = own.peek().is_some();
                if earlier.and_then(|earlier| earlier.pin()) == runner.pin()
                    || own.any(|record| record.exception.is_some())
                {
                    continue;
                }
                let fault = Change {
                    base: &at_base,
                    now: &now,
                }
                .judge(earlier, runner)
                .map(|(rule, problem)| rule.finds(problem));
                // A recorded move was judged where it was made. For any other, missing history may
                // hide a version that is owed.
                let is_blind = !subject.past.is_whole
                    && (fault.is_some() || (!is_recorded && now.previous(&stage).is_some()));
                findings.extend(
                    fault
                        .into_iter()
                        .chain(is_blind.then(|| lacks_history("this move")))
                        .map(|finding| finding.on(instance)),
                );
            }
        }
    }
    findings
}

/// Records may only be added, or removed together with the moves that they describe.
fn history(subject: &Subject<'_>, base: &Base) -> Vec<Finding> {
    let mut findings = Vec::new();
    for component in base.records.components() {
        let now: HashMap<&String, &Stored> = subject
            .records
            .of(component)
            .iter()
            .map(|stored| (&stored.id, &**stored))
            .collect();
        let mut written: Vec<&Stored> = base
            .records
            .of(component)
            .iter()
            .map(|stored| &**stored)
            .collect();
        written.sort_by_key(|stored| &stored.location);
        let (mut undone, mut last) = (HashSet::new(), None);
        for stored in written {
            let record = &stored.record;
            let is_fine = match now.get(&stored.id) {
                Some(kept) => last.replace(&kept.location).is_none_or(|last| {
                    last.file != kept.location.file || last.line <= kept.location.line
                }),
                None if matches!(record.kind, Kind::Promote | Kind::Rollback | Kind::Adopt) => {
                    record.instances.iter().all(|id| {
                        let (was, is) = (
                            base.stacks.get(id).map(|old| &old.version),
                            base.today(subject, id).map(|new| &new.version),
                        );
                        undone.contains(id)
                            || (was != is && is == Some(&record.from) && undone.insert(id))
                    })
                }
                None => false,
            };
            if !is_fine {
                let problem = Diagnostic::error(format!(
                    "a line of the history of {component} was changed, moved or removed"
                ))
                .at(&stored.location.file);
                let line = format!(
                    "it was line {}: {} {}",
                    stored.location.line.unwrap_or(0),
                    record.kind.name(),
                    record.to.as_ref().map_or("", |to| to.as_str())
                );
                findings.push(
                    Rule::HistoryRewritten
                        .finds(problem.detail(line).hint(
                            "put it back: history is only added to, by `vend rollback` or `vend \
                             reject --undo`",
                        ))
                        .of(component),
                );
            }
        }
    }
    findings
}

fn locked_versions(subject: &Subject<'_>, base: &Base) -> Vec<Finding> {
    let versions = subject
        .survey
        .lock
        .targets
        .iter()
        .filter_map(|(dir, entry)| Some((dir, entry, entry.version.as_ref()?)));
    let changed = versions.filter(|(dir, entry, _)| {
        let earlier = base.lock.targets.get(dir).map(|old| old.digest()).or(base
            .lock
            .pruned
            .get(dir)
            .map(|pruned| pruned.digest));
        earlier.is_some_and(|earlier| earlier != entry.digest())
    });
    let findings = changed.map(|(dir, entry, version)| {
        let has_run = base
            .ledgers
            .get(&entry.component)
            .is_some_and(|ledger| ledger.versions().any(|ran| ran == version));
        let message = format!("{dir} is locked with other files than before");
        let problem = if has_run {
            Diagnostic::error(message)
        } else {
            Diagnostic::warning(message).detail("no stage had pinned it yet")
        };
        Rule::VersionChanged
            .finds(problem.at(&RelPath::new(LOCK_FILE)).hint(
                "restore the folder and its lock entry, and publish the change as a new version",
            ))
            .of(&entry.component)
    });
    findings.collect()
}
