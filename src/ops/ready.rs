//! `ready`: the last guard before an apply. It changes no file of the project.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;
use serde::Serialize;

use crate::git::Remote;
use crate::history::receipt::{BRANCH, Receipt, RunResult};
use crate::history::record::Move;
use crate::history::{Record, Stored, Timeline, store};
use crate::model::text::list;
use crate::model::{
    ComponentId, Diagnostic, Error, InstanceId, PipelineName, RelPath, Result, Stage, Suggestion,
    Version,
};
use crate::policy::destination::moved_tag;
use crate::policy::lockstep::admission::Violation;
use crate::policy::lockstep::applying::CodeKind;
use crate::project::{AppliedHistory, ApplySelection, Project, Selector, Snapshot, UnpinnedFolder};
use crate::receipts;
use crate::receipts::CodeOnDisk;
use crate::stacks::names::Identity;
use crate::stacks::unpinned::UnpinnedCode;
use crate::stacks::{Code, Instance, ObstacleKind};
use crate::vendoring::upstream::remote_source;

pub struct Request {
    pub selector: Selector,
    /// The reason given with `--hotfix`, which skips every rule.
    pub hotfix: Option<String>,
}

/// The stacks that may apply this commit.
#[derive(Serialize)]
pub struct Outcome {
    pub stacks: BTreeSet<String>,
    pub commit: String,
    pub hotfix: Option<String>,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let repo = project.require_repo("`ready`")?;
    let Some(head) = repo.head()? else {
        return Diagnostic::error("nothing is committed here")
            .hint("commit the code first")
            .fail();
    };
    let snapshot = project.snapshot_of_pipeline(&request.selector)?;
    let outcome = Outcome {
        stacks: snapshot.select_for_apply(&request.selector)?.stacks,
        commit: head.to_string(),
        hotfix: request.hotfix.clone(),
    };
    if request.hotfix.is_some() {
        receipts::announce_hotfix(project, head, &outcome.stacks, request.hotfix.as_deref())?;
        return Ok(outcome);
    }
    let remote = repo
        .remote_if_any()?
        .map(|_| receipts::remote_with_token(project, None))
        .transpose()?;
    if let Some(remote) = &remote {
        remote
            .fetch(&[BRANCH], &[])
            .map_err(|error| error.map(|problem| problem.prefixed("cannot read the receipts: ")))?;
    }
    let snapshot = snapshot.with_past_for(&request.selector)?;
    let selection = snapshot.select_for_apply(&request.selector)?;
    Error::unless_empty(snapshot.receipts().unreadable.iter().cloned())?;
    require_stages(&snapshot, &selection)?;
    require_no_later_apply(&snapshot, &selection, head, remote.as_ref())?;
    let verdicts = [
        unordered(&snapshot, &selection.instances),
        unpinned(&snapshot, &selection, head),
        pinned(&snapshot, &selection.instances, remote.as_ref()),
    ];
    Error::collect(verdicts)?;
    receipts::announce_hotfix(project, head, &outcome.stacks, None)?;
    Ok(outcome)
}

/// A stack in no stage may as well be production, so it must not run code that the stages share.
fn require_stages(snapshot: &Snapshot<'_>, selection: &ApplySelection<'_>) -> Result<()> {
    let is_shared = |instance: &Instance| {
        instance.component.as_ref().is_some_and(|component| {
            snapshot
                .stacks
                .of(component)
                .any(|other| other.stage.is_some())
        })
    };
    let stageless = selection
        .instances
        .iter()
        .filter(|instance| instance.stage.is_none() && is_shared(instance));
    let stacks: BTreeSet<&str> = stageless.map(|instance| &*instance.id.stack).collect();
    Error::unless_empty(stacks.into_iter().map(|stack| {
        Diagnostic::error(format!(
            "{stack} is in no stage, so vend cannot tell what it must wait for"
        ))
        .hint(format!(
            "list it under its stage in vend.yaml, as in `{{name: prod, stacks: [{stack}]}}`"
        ))
        .hint("a stack that waits for nothing goes into a stage with `ordered: false`")
    }))
}

/// Handles the remote modules whose applies cannot be ordered, so that none passes in silence.
///
/// If vend cannot work out a module's version, as with `?ref=${get_env("TAG")}`, this fails, because
/// the previous stage may never have run that version. A range or a branch gets a warning, and a
/// module that no earlier stage pins gets a note.
fn unordered(snapshot: &Snapshot<'_>, selected: &[&Instance]) -> Result<()> {
    let mut refusals = Vec::new();
    let (mut loose, mut alone) = (Vec::new(), BTreeSet::new());
    for instance in selected.iter().filter(|instance| instance.enabled) {
        let Some(stage) = &instance.stage else {
            continue;
        };
        let earlier = snapshot.project.pipeline.before(stage);
        let is_earlier = |other: &Instance| is_in_any(other, earlier, instance.pipeline.as_ref());
        if earlier.is_empty() {
            continue;
        }
        let is_loose = match instance.obstacle().map(|obstacle| obstacle.kind) {
            Some(ObstacleKind::Range | ObstacleKind::NoVersion) => true,
            Some(ObstacleKind::Computed | ObstacleKind::MixedVersions) => false,
            Some(ObstacleKind::Shared) | None => instance.is_tracked(),
        };
        match (&instance.component, &instance.version) {
            (Some(component), Some(_)) => {
                if !snapshot.stacks.of(component).any(is_earlier) {
                    alone.insert(component);
                }
            }
            _ if instance.dir().is_some() => {}
            _ if is_loose => loose.push(&instance.id),
            _ if !snapshot.stacks.instances.iter().any(is_earlier) => {}
            _ => refusals.push(
                Diagnostic::error(format!(
                    "vend cannot tell which version of {} runs in {}, or whether an earlier stage \
                     has applied that version",
                    instance.component.as_ref().map_or(&*instance.id.name, ComponentId::as_str),
                    instance.id.stack
                ))
                .or_at(instance.location())
                .hint("write one literal version in a file, and not in an environment variable or a flag")
                .hint("to order only the stack's other code, name that code with `--instance`"),
            ),
        }
    }
    let observer = snapshot.project.observer;
    observer.notice_all((!loose.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "these modules have no exact version, so they wait for no earlier stage: {}",
            list(loose)
        ))
        .hint("pin each of them to one version")
    }));
    observer.notice_all((!alone.is_empty()).then(|| {
        Diagnostic::note(format!(
            "no earlier stage pins {}, so there is no apply to wait for",
            list(alone)
        ))
    }));
    Error::unless_empty(refusals)
}

fn is_in_any(instance: &Instance, stages: &[Stage], pipeline: Option<&PipelineName>) -> bool {
    instance.pipeline.as_ref() == pipeline && stages.iter().any(|stage| instance.is_in(stage))
}

/// Fails if the stack has applied a newer commit than this one. This job was then overtaken, and
/// would roll the stack back. A failed apply counts until the next success, since it may have changed
/// part of the state.
fn require_no_later_apply(
    snapshot: &Snapshot<'_>,
    selection: &ApplySelection<'_>,
    head: Oid,
    remote: Option<&Remote<'_>>,
) -> Result<()> {
    let mut latest: BTreeMap<&String, &Receipt> = BTreeMap::new();
    let alone: BTreeSet<&str> = selection
        .instances
        .iter()
        .filter(|instance| instance.is_applied_alone())
        .map(|instance| &*instance.id.stack)
        .collect();
    let receipts = snapshot.receipts();
    let any: fn(&Receipt) -> bool = |_| true;
    for counts in [any, Receipt::is_success] {
        let of_instances = selection
            .ids()
            .filter_map(|id| receipts.of(id).rfind(|receipt| counts(receipt)))
            .map(AsRef::as_ref);
        // A later commit may have renamed or removed every call that this commit has.
        let of_stacks = selection
            .stacks
            .iter()
            .filter(|stack| !alone.contains(stack.as_str()))
            .filter_map(|stack| receipts.last_in(stack, counts));
        latest.extend(
            of_instances
                .chain(of_stacks)
                .map(|receipt| (&receipt.run.commit, receipt)),
        );
    }
    let repo = snapshot.project.require_repo("`ready`")?;
    let head_time = repo.commit(head)?.time;
    for (commit, receipt) in latest {
        let Some(applied) = commit
            .parse::<Oid>()
            .ok()
            .filter(|applied| *applied != head)
        else {
            continue;
        };
        let stack = &receipt.id.stack;
        if repo.commit_if_present(applied)?.is_none() {
            // A shallow clone need not fetch a commit that was made before its own.
            if receipt.run.committed.unwrap_or(receipt.run.time) < head_time {
                continue;
            }
            if remote.is_none_or(|remote| remote.fetch_commit(applied).is_err()) {
                return Diagnostic::error(format!(
                    "{stack} last ran commit {commit:.7}, which may be newer than this commit \
                     and cannot be fetched"
                ))
                .hint("apply a newer commit, or pass `--hotfix --reason TEXT`")
                .fail();
            }
        }
        if repo.is_ancestor(head, applied)? {
            let how = match receipt.run.result {
                RunResult::Success => "has applied",
                RunResult::Failure => "may have partly applied",
            };
            return Diagnostic::error(format!(
                "{stack} {how} commit {commit:.7}, so commit {:.7} would roll it back",
                head.to_string()
            ))
            .hint("do not run this job; to go back on purpose, merge a revert")
            .fail();
        }
    }
    Ok(())
}

fn unpinned(snapshot: &Snapshot<'_>, selection: &ApplySelection<'_>, head: Oid) -> Result<()> {
    if selection.folders.is_empty() {
        return Ok(());
    }
    let uncommitted = snapshot
        .project
        .require_repo("`ready`")?
        .uncommitted_paths()?;
    if !uncommitted.is_empty() {
        require_committed_calls(snapshot, selection)?;
    }
    let mut on_disk = CodeOnDisk::new(snapshot);
    let verdicts = selection.folders.iter().map(|(folder, selected)| {
        let first = folder.first();
        snapshot.require_every_instance(&first.component)?;
        let code = folder.committed(snapshot)?;
        on_disk.require_committed(&code, &first.dir, &uncommitted)?;
        let history = folder.history(snapshot);
        let version = history.version_of(&code);
        let what = format!("{} as of commit {:.7}", first.dir, head.to_string());
        for user in selected {
            require_an_order(snapshot, folder, user)?;
            snapshot
                .project
                .observer
                .notice_all(undoes_hotfix(&history, user, &version));
        }
        let problems = selected
            .iter()
            .filter_map(|user| refusal(&history, &user.id, (&version, &what), CodeKind::Unpinned));
        Error::unless_empty(problems.map(|(_, problem)| problem))
    });
    Error::collect(verdicts).map(drop)
}

/// The stacks to wait for are read from the working tree, so an edit there must not take one of them away.
fn require_committed_calls(snapshot: &Snapshot<'_>, selection: &ApplySelection<'_>) -> Result<()> {
    let Some((_, committed)) = snapshot.committed()? else {
        return Ok(());
    };
    let dirs: BTreeSet<&RelPath> = selection
        .folders
        .iter()
        .map(|(folder, _)| &folder.first().dir)
        .collect();
    let callers = committed.instances.iter().filter(|instance| {
        instance.enabled && instance.dir().is_some_and(|dir| dirs.contains(dir))
    });
    Error::unless_empty(
        callers.filter_map(|instance| receipts::uncommitted_pin(instance, &snapshot.stacks)),
    )
}

/// Fails if a stage after the first runs a working folder. It also adds a note if the previous
/// stage does not run the folder at all.
fn require_an_order(
    snapshot: &Snapshot<'_>,
    folder: &UnpinnedFolder,
    user: &UnpinnedCode,
) -> Result<()> {
    let UnpinnedCode {
        id,
        dir,
        component,
        stage,
        pipeline,
        ..
    } = user;
    let earlier = snapshot.project.pipeline.before(stage);
    let is_earlier = |other: &&Instance| is_in_any(other, earlier, pipeline.as_ref());
    if let Some(pinned) = snapshot
        .stacks
        .of(component)
        .filter(is_earlier)
        .find(|other| other.version.is_some())
    {
        return Diagnostic::error(format!(
            "{} runs the working folder {dir}, while {} runs a version of {component}",
            id.stack, pinned.id.stack
        ))
        .hint(format!(
            "only the first stage may run the working folder; `{}` shows how to put this stage \
             back on a version",
            Suggestion::Status(component)
        ))
        .fail();
    }
    if let Some(previous) = earlier
        .last()
        .filter(|previous| folder.users().iter().all(|other| other.stage != **previous))
    {
        snapshot.project.observer.notice(Diagnostic::note(format!(
            "{previous} does not run {dir}, so {stage} does not wait for {previous} to apply it"
        )));
    }
    Ok(())
}

/// A warning if this apply would undo a hotfix. A hotfix that was applied from a branch is lost
/// with the next apply of the default branch.
fn undoes_hotfix(
    history: &AppliedHistory,
    user: &UnpinnedCode,
    version: &Version,
) -> Option<Diagnostic> {
    let timeline = history
        .ledger
        .timelines
        .iter()
        .find(|timeline| timeline.id == user.id)?;
    let last = timeline.last_applied().filter(|last| {
        last.version != *version && timeline.versions().any(|earlier| earlier == version)
    })?;
    let message = format!(
        "this apply undoes the hotfix \"{}\" of {} in {}",
        last.run.hotfix.as_ref()?,
        user.dir,
        user.id.stack
    );
    Some(Diagnostic::warning(message).hint(format!(
        "if the fix is still needed, merge commit {:.7} first",
        last.run.commit
    )))
}

fn refusal(
    history: &AppliedHistory,
    id: &InstanceId,
    code: (&Version, &str),
    kind: CodeKind,
) -> Option<(Violation, Diagnostic)> {
    let lockstep = history.lockstep(Some(code.0));
    let stage = &history
        .ledger
        .timelines
        .iter()
        .find(|timeline| timeline.id == *id)?
        .stage;
    let instance = lockstep
        .present(stage)
        .find(|instance| instance.id() == id)?;
    let violation = lockstep.admit_apply(instance, code.0, kind).err()?;
    let problem = lockstep.explain_apply(instance, code, &violation);
    Some((violation, problem))
}

/// Finds the newest commit of the remote's default branch. A version may have been rejected there
/// while this job was waiting in a queue.
fn newest_commit(project: &Project<'_>, remote: Option<&Remote<'_>>) -> Result<Option<Oid>> {
    let Some(remote) = remote else {
        return Ok(None);
    };
    let tip = remote.fetch_default_tip(project.settings.history.branch.as_deref())?;
    project.observer.notice_all(tip.is_none().then(|| {
        Diagnostic::warning(
            "the remote's default branch was not found, so a rejection after this commit is not seen",
        )
        .hint("name that branch under `history.branch` in vend.yaml")
    }));
    Ok(tip)
}

fn rejections_at(project: &Project<'_>, commit: Oid, of: &ComponentId) -> Result<Vec<Stored>> {
    let path = store::rejections_path(of);
    let text = project.require_repo("`ready`")?.text_at(commit, &path);
    let place = format!(
        "in commit {:.7} of the default branch: ",
        commit.to_string()
    );
    text.and_then(|text| store::parse(&path, &text))
        .map_err(|error| error.map(|problem| problem.prefixed(&place)))
}

fn pinned<'s>(
    snapshot: &'s Snapshot<'s>,
    selected: &[&'s Instance],
    remote: Option<&Remote<'_>>,
) -> Result<()> {
    let mut instances = selected.to_vec();
    instances.retain(|instance| instance.enabled && instance.version.is_some());
    let committed = if instances.is_empty() {
        None
    } else {
        snapshot.committed()?
    };
    let Some((_, committed)) = committed else {
        return Ok(());
    };
    snapshot.require_readable_history()?;
    let newest = newest_commit(snapshot.project, remote)?;
    let mut on_disk = CodeOnDisk::new(snapshot);
    let mut problems = Vec::new();
    let mut to_ask = Vec::new();
    for instance in instances {
        let (Some(component), Some(version)) = (&instance.component, &instance.version) else {
            continue;
        };
        snapshot.require_every_instance(component)?;
        problems.extend(receipts::uncommitted_pin(instance, &committed));
        problems.extend(on_disk.unlike_lock(instance)?);
        let ledgers = snapshot.ledgers()?;
        let timeline = ledgers.get(component).and_then(|ledger| {
            ledger
                .timelines
                .iter()
                .find(|timeline| timeline.id == instance.id && timeline.now().is_enabled())
        });
        let is_urgent = timeline.is_some_and(is_rollback_or_hotfix);
        to_ask.push((instance, is_urgent));
        if is_urgent {
            continue;
        }
        let mut history = snapshot.applied_versions(component, instance.pipeline.as_ref())?;
        if let Some(commit) = newest {
            // The project as a whole may know the module by its long name, unlike this pipeline.
            let long = Identity::of(instance).map(|identity| identity.long);
            for name in BTreeSet::from_iter(long.iter().chain([component])) {
                let rejections = rejections_at(snapshot.project, commit, name)?;
                history.ledger.add_rejections(rejections);
            }
        }
        match refusal(
            &history,
            &instance.id,
            (version, &format!("{component} {version}")),
            CodeKind::Pinned,
        ) {
            Some((Violation::Skips(jumped), mut problem)) => {
                problem.hints.insert(0, apply_first(timeline, &jumped[0]));
                problems.push(problem);
            }
            other => problems.extend(other.map(|(_, problem)| problem)),
        }
    }
    problems.extend(moved_tags(snapshot, &to_ask));
    Error::unless_empty(problems)
}

/// Whether the history says that today's pin came by `vend rollback`, or as a hotfix.
fn is_rollback_or_hotfix(timeline: &Timeline) -> bool {
    let moved = timeline
        .steps
        .last()
        .and_then(|step| step.record())
        .and_then(Record::as_move);
    moved.is_some_and(Move::is_urgent)
}

fn apply_first(timeline: Option<&Timeline>, version: &Version) -> String {
    let step = timeline.and_then(|timeline| {
        timeline
            .steps
            .iter()
            .rfind(|step| step.to.running() == Some(version))
    });
    match step
        .and_then(|step| step.commit.as_ref())
        .filter(|_| step.is_some_and(|step| !step.is_by_record))
    {
        Some(commit) => format!("first apply commit {:.7}, which pins {version}", commit.id),
        None => format!(
            "first apply a commit that pins {version} in this stack; if there is none, pin \
             {version} in a change of its own"
        ),
    }
}

/// A tag that has moved refuses the apply. For a rollback or a hotfix it is only a warning, as is a source that
/// cannot be reached.
fn moved_tags(snapshot: &Snapshot<'_>, instances: &[(&Instance, bool)]) -> Vec<Diagnostic> {
    let mut tags = BTreeMap::new();
    for (instance, is_urgent) in instances {
        if let (Code::Remote { address, .. }, Some(version), Some(module)) =
            (&instance.code, &instance.version, instance.remote_module())
            && module.revision.is_none()
            && let Some((locked, source)) = snapshot
                .lock
                .remote(address, version)
                .zip(remote_source(instance, version))
        {
            tags.insert((address, version, *is_urgent), (locked, source));
        }
    }
    let answers = snapshot
        .project
        .fetcher()
        .current_revisions(&Vec::from_iter(tags.values().map(|(_, source)| source)));
    let mut problems = Vec::new();
    for (((address, version, is_urgent), (locked, _)), answer) in tags.iter().zip(answers) {
        let warning = match answer {
            Ok(now) if now.starts_with(*locked) => continue,
            Ok(now) if !is_urgent => {
                problems.push(moved_tag(address, version, locked, &now));
                continue;
            }
            Ok(now) => moved_tag(address, version, locked, &now)
                .with_severity(crate::model::Severity::Warning),
            Err(error) => Diagnostic::warning(format!(
                "{address} {version} was not checked against its source"
            ))
            .detail(error.message())
            .hint("give this job read access to that source"),
        };
        snapshot.project.observer.notice(warning);
    }
    problems
}
