//! `status`: where every component stands, and what to run next.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::Project;
use super::survey::Survey;
use crate::history::Ledger;
use crate::manifest::Manifests;
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::text::list;
use crate::model::{Diagnostic, Instance, Result, Stage, Version};
use crate::policy::{self, Blocked, Lockstep, Wish};

pub struct Status {
    /// The columns: the ordered stages, then the others.
    pub stages: Vec<Stage>,
    pub components: Vec<Standing>,
    pub instances: Vec<Instance>,
    pub problems: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct Standing {
    pub component: String,
    /// Oldest first.
    pub vendored: Vec<Version>,
    pub rejected: Vec<Version>,
    pub stages: Vec<Cell>,
    pub next: Vec<Advice>,
}

#[derive(Serialize)]
pub struct Cell {
    pub stage: Stage,
    pub ordered: bool,
    /// The pinned versions, oldest first.
    pub versions: Vec<Version>,
    /// How many instances have no version.
    pub unversioned: usize,
    pub owed: Vec<Version>,
    pub held: Vec<Version>,
    /// How many of the first stage's versions are newer than the oldest pin here.
    pub behind: usize,
    pub ahead: bool,
    pub hotfix: bool,
    /// What keeps the next version from being owed.
    pub waiting: Option<String>,
}

#[derive(Serialize)]
pub struct Advice {
    pub command: String,
    pub why: String,
}

/// A broken manifest, lock or history is reported, and the rest still shows.
fn or_report<T: Default>(result: Result<T>, problems: &mut Vec<Diagnostic>) -> T {
    result
        .map_err(|error| problems.extend(error.diagnostics))
        .unwrap_or_default()
}

pub fn run(project: &Project<'_>, name: Option<&str>) -> Result<Status> {
    let (files, mut problems) = (project.files(), Vec::new());
    let lock = or_report(Lock::load(files, Conflicts::Refuse), &mut problems);
    let manifests = or_report(
        Manifests::load(files, &project.layout(), &lock),
        &mut problems,
    );
    let records = or_report(project.records(files), &mut problems);
    let past = project.past();
    let survey = Survey::with(project, files, lock, manifests)?;
    project.warn_of_misspelt_stages(&survey);
    let only = name.map(|name| survey.component(name)).transpose()?;
    let mut ledgers = project.ledgers(&survey, &records, &past);
    let shown = survey
        .components()
        .filter(|component| only.as_deref().is_none_or(|only| only == *component));
    let ledgers: Vec<Ledger> = shown
        .map(|component| {
            ledgers.remove(component).unwrap_or(Ledger {
                component: component.to_owned(),
                ..Ledger::default()
            })
        })
        .collect();
    let components = ledgers
        .par_iter()
        .map(|ledger| {
            standing(
                &survey,
                &Lockstep::new(
                    ledger,
                    &project.settings,
                    survey.supply(&ledger.component, None),
                    project.now,
                ),
            )
        })
        .collect();

    let mut instances = survey.stacks.instances;
    instances.retain(|instance| only.as_ref().is_none_or(|only| instance.is_of(only)));
    problems.extend(survey.stacks.problems);
    let stages = project.settings.pipeline().arrange(
        instances
            .iter()
            .filter_map(|instance| instance.stage.as_ref()),
    );
    Ok(Status {
        stages,
        components,
        instances,
        problems,
    })
}

pub(super) fn standing(survey: &Survey<'_>, lockstep: &Lockstep<'_>) -> Standing {
    let component = lockstep.component();
    let stages: Vec<Cell> = lockstep
        .stages()
        .iter()
        .map(|stage| cell(lockstep, stage))
        .collect();
    let mut next = Vec::new();
    let folders: BTreeMap<_, _> = survey
        .stacks
        .of(component)
        .filter_map(|instance| instance.dir().zip(instance.version.as_ref()))
        .collect();
    let missing = lockstep.sorted(
        folders
            .into_iter()
            .filter(|(dir, _)| !survey.has_code(dir))
            .map(|(_, version)| version),
    );
    let declared = lockstep
        .supply
        .declared
        .as_ref()
        .filter(|declared| !lockstep.supply.available.contains(declared));
    if !missing.is_empty() || declared.is_some() {
        let why = format!(
            "{} is not vendored",
            list(missing.into_iter().chain(declared))
        );
        next.push(Advice {
            command: format!("vend pull {}", policy::spec(component, None)),
            why,
        });
    }
    for cell in stages.iter().filter(|cell| cell.ordered) {
        let Some(version) = cell.owed.first() else {
            next.extend(way_off_rejected(lockstep, cell));
            continue;
        };
        let held = cell.held.contains(version);
        let why = if held {
            format!(
                "held since a rollback; or `vend reject {} --reason TEXT`",
                policy::spec(component, Some(version))
            )
        } else {
            format!("takes {version}")
        };
        next.push(Advice {
            command: policy::promote_command(component, held.then_some(version), &cell.stage),
            why,
        });
    }
    Standing {
        component: component.to_owned(),
        vendored: lockstep
            .sorted(&lockstep.supply.available)
            .into_iter()
            .cloned()
            .collect(),
        rejected: lockstep
            .order
            .versions()
            .filter(|version| lockstep.rejection(version).is_some())
            .cloned()
            .collect(),
        stages,
        next,
    }
}

/// A rollback moves those on the stage's newest version, so that is the one to speak of.
fn way_off_rejected(lockstep: &Lockstep<'_>, cell: &Cell) -> Option<Advice> {
    let version = cell
        .versions
        .last()
        .filter(|version| lockstep.rejection(version).is_some())?;
    let wish = Wish {
        stage: &cell.stage,
        version: None,
        selects: &|_| true,
        hotfix: false,
    };
    Some(match lockstep.rollback(wish) {
        Ok(_) => Advice {
            command: policy::rollback_command(lockstep.component(), None, &cell.stage),
            why: format!("{version} is rejected"),
        },
        Err(_) => Advice {
            command: format!("vend outdated {}", policy::spec(lockstep.component(), None)),
            why: format!(
                "{version} is rejected, and {} needs a newer version",
                cell.stage
            ),
        },
    })
}

fn cell(lockstep: &Lockstep<'_>, stage: &Stage) -> Cell {
    let runners = || lockstep.present(stage);
    let versions = lockstep.sorted(runners().filter_map(|runner| runner.pin()));
    let is_new = |version: &&Version| {
        versions
            .first()
            .is_some_and(|oldest| lockstep.order.is_newer(version, oldest))
    };
    let ordered = lockstep.pipeline.position(stage).is_some();
    let previous = lockstep.previous(stage);
    // Instances of one name on one version stand alike, and there can be thousands.
    let distinct: BTreeMap<_, _> = runners()
        .map(|runner| ((&runner.id().name, runner.pin()), runner))
        .collect();
    let ahead: Vec<_> = distinct
        .values()
        .flat_map(|runner| lockstep.ahead_of(runner))
        .collect();
    let owed = match previous {
        Some(_) => lockstep.sorted(
            ahead
                .iter()
                .filter(|(_, verdict)| verdict.is_ok())
                .map(|(version, _)| *version),
        ),
        None => lockstep
            .newest()
            .into_iter()
            .filter(is_new)
            .filter(|_| ordered)
            .collect(),
    };
    let waiting = ahead.iter().find_map(|(version, verdict)| match verdict {
        Err(Blocked::Lagging(_)) => Some(format!("{version} is part way through {}", previous?)),
        Err(Blocked::Soaking(Some(until))) => Some(format!(
            "{version} soaks until {}",
            until.strftime("%Y-%m-%d %H:%M UTC")
        )),
        Err(Blocked::Soaking(None)) => Some(format!("{version} soaks once it is committed")),
        _ => None,
    });
    let first = lockstep
        .stages()
        .into_iter()
        .next()
        .filter(|_| previous.is_some());
    let newest_before = previous.and_then(|previous| {
        lockstep
            .present(previous)
            .filter_map(|runner| runner.pin())
            .max_by_key(|pin| lockstep.order.rank(pin))
    });
    Cell {
        stage: stage.clone(),
        ordered,
        unversioned: runners().filter(|runner| runner.pin().is_none()).count(),
        held: owed
            .iter()
            .filter(|version| lockstep.is_held(stage, version))
            .map(|version| (*version).clone())
            .collect(),
        owed: owed.into_iter().cloned().collect(),
        behind: first.map_or(0, |first| {
            lockstep
                .kept(&first)
                .into_iter()
                .filter(is_new)
                .filter(|version| lockstep.rejection(version).is_none())
                .count()
        }),
        ahead: newest_before
            .zip(versions.last())
            .is_some_and(|(before, here)| lockstep.order.is_newer(here, before)),
        hotfix: runners().any(|runner| runner.hotfix().is_some()),
        waiting,
        versions: versions.into_iter().cloned().collect(),
    }
}
