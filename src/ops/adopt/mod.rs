//! `adopt`: makes components safe to promote, as one change that moves no state.

mod converted;
mod folder;
mod hazards;
mod layout;
mod manifest;
mod mentions;
mod variables;
mod vendored;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::folder::Converter;
use crate::history::Ledgers;
use crate::history::Record;
use crate::history::record::{Move, MoveKind};
use crate::manifest::lock::{Conflicts, Lock};
use crate::model::files::IgnoreRules;
use crate::model::text::list;
use crate::model::{
    Cause, ChangeSet, ComponentId, Diagnostic, Error, RelPath, Result, Severity, Spec, Stage,
    Version,
};
use crate::policy::destination::module_paths;
use crate::policy::own_files;
use crate::project::{Project, Snapshot};
use crate::promotion::confirm;
use crate::promotion::verify::{Verifier, require_editable};
use crate::receipts::unpinned;
use crate::stacks::{self, Instance, Repin};
use crate::vendoring::{Draft, Options, committing};

pub use self::converted::Converted;
pub use self::variables::NewVariable;

#[derive(Serialize)]
pub struct Outcome {
    pub adopted: Vec<Converted>,
    pub variables: Vec<NewVariable>,
    /// How many instances were verified to keep their state address.
    pub instances: usize,
    /// How many instances the installed tools described, if they were asked.
    pub confirmed: Option<usize>,
    #[serde(skip)]
    pub has_atmos: bool,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub struct Request<'a> {
    /// The components to adopt. If this is empty, every component that a stack uses is adopted.
    pub specs: &'a [Spec],
    pub force: bool,
    /// Whether Atmos and Terragrunt must agree.
    pub confirm: bool,
}

pub fn run(project: &Project<'_>, request: &Request<'_>) -> Result<Outcome> {
    let Request { specs, force, .. } = *request;
    let snapshot = project.snapshot()?;
    // A damaged record is refused before anything is fetched.
    snapshot.records()?;
    snapshot.stacks.require_some()?;
    let mut wanted = components_to_adopt(&snapshot, specs)?;
    if specs.is_empty() {
        vendored::keep_reachable(&snapshot, &mut wanted)?;
    }
    let is_wanted = |instance: &&Instance| {
        instance.dir().is_some()
            && !instance.is_on_track()
            && instance
                .component
                .as_ref()
                .is_some_and(|component| wanted.contains_key(component))
    };
    let instances: Vec<&Instance> = snapshot.stacks.instances.iter().filter(is_wanted).collect();
    let (adopted, mut changes) = convert(&snapshot, &instances, &wanted, request)?;

    let repins: Vec<Repin<'_>> = instances
        .iter()
        .filter_map(|instance| {
            let to = adopted
                .iter()
                .find(|converted| instance.dir() == Some(&converted.from))?;
            Some(Repin {
                instance,
                version: to.version.clone(),
                dir: Some(to.folder.clone()),
                revision: None,
                lock_entry: None,
            })
        })
        .collect();
    let gone = adopted.iter().filter(|converted| converted.kept.is_none());
    let gone = gone
        .map(|converted| (&converted.from, &converted.folder))
        .collect();
    let edits = stacks::pin_and_anchor(
        snapshot.inputs(),
        &snapshot.stacks,
        &instances,
        &repins,
        &gone,
    )?;
    require_editable(&snapshot, &edits, force)?;
    changes.extend(edits);
    let variables = variables::introduce(
        &snapshot,
        &|component| wanted.contains_key(component),
        &mut changes,
        request,
    )?;
    let edited = changes.over(snapshot.files);
    let after = project.snapshot_of(&edited, Conflicts::Refuse)?;
    verify(&snapshot, &after, &repins)?;
    let confirmed = request
        .confirm
        .then(|| confirm::change(project, &snapshot.stacks, &changes, &after.stacks))
        .transpose()?;
    let moved: Vec<&Instance> = repins.iter().map(|repin| repin.instance).collect();
    let observer = project.observer;
    observer.notice_all(stacks::templates_on_the_folder(snapshot.inputs(), &moved));
    observer.notice_all(newly_ignored(project, &after.lock, &adopted, &changes)?);
    observer.notice_all(mentions::of_old_folders(&after, &adopted)?);
    observer.notice_all(stacks::state::unwritten_backend(
        after.inputs(),
        &after.stacks,
    )?);
    observer.notice_all(not_yet_applied(&snapshot, &wanted)?);
    let records = records(&after, &repins)?;
    changes.extend(project.write_history(snapshot.files, &records, &Ledgers::new(), force)?);
    project.commit(&changes)?;
    Ok(Outcome {
        adopted,
        variables,
        instances: instances.len(),
        confirmed,
        has_atmos: instances.iter().copied().any(stacks::is_run_by_atmos),
        changes,
    })
}

/// Warns of each stage whose receipts show older code than the code that is about to get a version.
/// The adoption pins every stage to that one version, so `status` would show no difference.
fn not_yet_applied(
    snapshot: &Snapshot<'_>,
    wanted: &BTreeMap<ComponentId, Option<Version>>,
) -> Result<Vec<Diagnostic>> {
    let mut warnings = Vec::new();
    for code in unpinned::standings(snapshot, None)? {
        let behind = code
            .stages
            .iter()
            .filter(|stage| stage.changes.is_some_and(|count| count > 0));
        let behind = list(behind.map(|stage| &stage.stage));
        if wanted.contains_key(&code.component) && !behind.is_empty() {
            warnings.push(
                Diagnostic::warning(format!(
                    "the last change to {} is not applied in {behind}, and comes with this adoption",
                    code.folder
                ))
                .hint("apply the adoption in each stage, in order, and read each plan"),
            );
        }
    }
    Ok(warnings)
}

/// Makes a version of each unversioned folder that the instances run from.
fn convert<'a>(
    snapshot: &'a Snapshot<'a>,
    instances: &[&Instance],
    wanted: &BTreeMap<ComponentId, Option<Version>>,
    request: &Request<'_>,
) -> Result<(Vec<Converted>, ChangeSet)> {
    let unversioned = instances
        .iter()
        .filter(|instance| instance.version.is_none());
    let folders: BTreeMap<&RelPath, &ComponentId> = unversioned
        .filter_map(|instance| instance.dir().zip(instance.component.as_ref()))
        .collect();
    let mut converter = Converter::new(snapshot, &folders.keys().copied().collect::<Vec<_>>())?;
    let mut adopted = Vec::new();
    for (dir, component) in folders {
        match converter.convert(dir, component, wanted[component].as_ref()) {
            Ok(converted) => adopted.push(converted),
            // One component that has no code need not stop the adoption of all.
            Err(error)
                if request.specs.is_empty()
                    && !snapshot.has_code(dir)
                    && !snapshot.is_declared(component) =>
            {
                snapshot
                    .project
                    .observer
                    .notice_all(error.map(|problem| problem.with_severity(Severity::Warning)));
            }
            Err(error) => return Err(error),
        }
    }
    let mut hazards = std::mem::take(&mut converter.hazards);
    let (changes, lock) = converter.finish()?;
    let mut draft = Draft {
        snapshot,
        lock,
        changes,
    };
    for converted in &mut adopted {
        if converted.kept.is_none() {
            committing::remove_added_rules(&mut draft, &converted.from)?;
        }
        vendored::keep_edits(&mut draft, converted);
    }
    let mut dirs: Vec<RelPath> = draft.lock.targets.keys().cloned().collect();
    dirs.retain(|dir| !snapshot.lock.targets.contains_key(dir));
    draft.complete(&dirs, dirs.iter().cloned().collect(), Options::default())?;
    for converted in &mut adopted {
        if let Some(locked) = draft.lock.targets.get(&converted.folder) {
            converted
                .copies
                .extend(draft.lock.copies_of(&converted.folder, locked).into_keys());
        }
        hazards.extend(hazards::path_arguments(&draft, converted, instances)?);
    }
    hazards::settle(snapshot, hazards, request.force)?;
    Ok((adopted, draft.finish()?))
}

/// The components to adopt, each with the name for its first version if the user gave one.
fn components_to_adopt(
    snapshot: &Snapshot<'_>,
    specs: &[Spec],
) -> Result<BTreeMap<ComponentId, Option<Version>>> {
    let mut wanted = BTreeMap::new();
    for spec in specs {
        wanted.insert(
            snapshot.find_component(&spec.name)?,
            spec.checked_version()?,
        );
    }
    if specs.is_empty() {
        let in_folders = snapshot
            .stacks
            .instances
            .iter()
            .filter(|instance| instance.dir().is_some() || variables::needs_one(instance));
        wanted.extend(in_folders.filter_map(|instance| Some((instance.component.clone()?, None))));
    }
    for component in wanted.keys() {
        snapshot.require_every_instance(component)?;
    }
    if let Some(unused) = wanted
        .keys()
        .find(|component| snapshot.stacks.of(component).next().is_none())
    {
        return Diagnostic::error(format!(
            "no stack uses {unused}, so there is nothing to adopt"
        ))
        .hint("add `{{.Version}}` to its target in the manifest, and pin that folder")
        .fail();
    }
    Ok(wanted)
}

/// Warns of the user's own files that git tracks in the old folder and would ignore in the new one.
/// The next commit would otherwise lose them.
fn newly_ignored(
    project: &Project<'_>,
    lock: &Lock,
    adopted: &[Converted],
    changes: &ChangeSet,
) -> Result<Option<Diagnostic>> {
    let old_place = |file: &RelPath| {
        adopted
            .iter()
            .find_map(|converted| Some(converted.from.join(file.below(&converted.folder)?)))
    };
    let mut moved: Vec<RelPath> = changes.iter().map(|(file, _)| file.clone()).collect();
    moved.retain(|file| {
        lock.owner(file).is_none()
            && old_place(file).is_some_and(|old| project.files().is_file(&old))
    });
    let mut lost = project.ignored(&moved)?;
    let ignored_before = project.ignored(&Vec::from_iter(lost.iter().filter_map(old_place)))?;
    lost.retain(|file| old_place(file).is_some_and(|old| !ignored_before.contains(&old)));
    Ok((!lost.is_empty()).then(|| {
        Diagnostic::warning(
            "git has these files in the old folder, and ignores them in the new one",
        )
        .details(lost.iter().map(RelPath::to_string))
        .hint("add them with `git add --force`, or other clones will run without them")
    }))
}

fn verify(before: &Snapshot<'_>, after: &Snapshot<'_>, repins: &[Repin<'_>]) -> Result<()> {
    let mut verifier = Verifier::new(before, after.files, &after.stacks);
    verifier
        .only_these_moved(repins)
        .map_err(|error| error.map(without_advice_to_adopt))?;
    let moves: BTreeSet<_> = repins.iter().filter_map(Repin::folders).collect();
    Error::collect(
        moves
            .into_iter()
            .map(|(from, to)| module_paths(before.files, from, after.files, to)),
    )?;
    Ok(())
}

/// Replaces the hint to run `vend adopt` on a problem with a state address, since `adopt` is the
/// command that is running.
fn without_advice_to_adopt(mut problem: Diagnostic) -> Diagnostic {
    if problem.cause == Cause::AddressFollowsFolder {
        let advice = "vend cannot keep this state address by itself: replace the part that \
                      depends on the folder with literal text; for a workspace, vend also needs \
                      an atmos.yaml to know the stack's name";
        problem.hints = vec![advice.to_owned()];
    }
    problem
}

/// One record for each new folder in each stage.
fn records(after: &Snapshot<'_>, repins: &[Repin<'_>]) -> Result<Vec<Record>> {
    let mut groups: BTreeMap<(&RelPath, &Stage, &ComponentId), Move> = BTreeMap::new();
    for Repin {
        instance,
        version,
        dir,
        ..
    } in repins
    {
        let (Some(dir), Some(stage), Some(component)) = (dir, &instance.stage, &instance.component)
        else {
            continue;
        };
        let moved = groups
            .entry((dir, stage, component))
            .or_insert_with(|| Move::new(MoveKind::Adopt, stage.clone(), version.clone()));
        moved.instances.push(instance.id.clone());
    }
    let mut records = Vec::new();
    for ((dir, _, component), moved) in groups {
        let fingerprint = own_files::fingerprint(after.project, after.files, &after.lock, dir)?;
        records.push(
            after.project.record(
                component,
                Move {
                    fingerprint,
                    ..moved
                }
                .into(),
                None,
            ),
        );
    }
    Ok(records)
}
