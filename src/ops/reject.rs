//! `reject`: bars versions from further stages.

use serde::Serialize;

use crate::history::Event;
use crate::history::record::VersionRange;
use crate::model::text::{list, unknown};
use crate::model::{Cause, ChangeSet, ComponentId, Diagnostic, Result, Spec, Suggestion, Version};
use crate::policy::Lockstep;
use crate::project::Project;
use crate::vendoring::typed_version::{self, Purpose};

/// A rejection, or with `undo` the lifting of one.
pub struct Request {
    /// The component and the version, which may be a range `FROM..TO`.
    pub spec: Spec,
    pub reason: Option<String>,
    pub undo: bool,
    pub force: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    pub component: ComponentId,
    pub rejected: bool,
    /// The known versions that this command rejected, or whose rejection it lifted.
    pub versions: Vec<Version>,
    #[serde(skip)]
    pub changes: ChangeSet,
}

pub fn run(project: &Project<'_>, request: &Request) -> Result<Outcome> {
    let typed = range_in(&request.spec)?;
    let snapshot = project.snapshot()?;
    let id = snapshot.find_component(&request.spec.name)?;
    let component = snapshot.component_as_seen(&id)?;
    let find = |typed: Version| {
        // What was rejected as typed can be taken back as typed.
        if request.undo
            && component
                .ledger()
                .rejection_bounds()
                .any(|bound| *bound == typed)
        {
            return Ok(typed);
        }
        typed_version::find(&snapshot, &id, typed, Purpose::Use)
    };
    // The end of a range may lie beyond the newest release.
    let to = find(typed.to.clone()).or_else(|error| {
        if typed.from == typed.to {
            Err(error)
        } else {
            Ok(typed.to)
        }
    })?;
    let range = VersionRange {
        from: find(typed.from)?,
        to,
    };
    let mut candidates = component.candidates();
    // A remote version is at hand without being vendored, so it can be barred before any stage
    // takes it.
    if snapshot.is_remote(&id) {
        candidates.available.extend(
            [&range.from, &range.to]
                .into_iter()
                .filter(|version| version.number().is_some())
                .cloned(),
        );
    }
    let lockstep = component.lockstep_with(candidates);
    require_known(&lockstep, &range)?;

    let in_range = lockstep
        .order
        .versions()
        .filter(|version| lockstep.order.is_within(version, &range));
    let versions: Vec<Version> = in_range
        .filter(|version| lockstep.is_rejected(version) == request.undo)
        .cloned()
        .collect();
    let mut changes = ChangeSet::default();
    if !versions.is_empty() {
        let event = if request.undo {
            Event::Unrejected(range)
        } else {
            Event::Rejected(range)
        };
        let record = project.record(&id, event, request.reason.as_deref());
        changes = project.write_history(
            snapshot.files,
            &[record],
            snapshot.ledgers()?,
            request.force,
        )?;
    }
    project.commit(&changes)?;
    if !request.undo {
        for part in component.by_pipeline() {
            project
                .observer
                .notice_all(still_pinned(&part.lockstep(None), &versions));
        }
        project
            .observer
            .notice_all(still_allowed(&lockstep, &versions));
    }
    Ok(Outcome {
        component: id,
        rejected: !request.undo,
        versions,
        changes,
    })
}

fn range_in(spec: &Spec) -> Result<VersionRange> {
    let Some(written) = &spec.version else {
        return Diagnostic::error("no version is given")
            .hint(format!(
                "write `{}@VERSION`, or `@FROM..TO` for a range of versions",
                spec.name
            ))
            .caused_by(Cause::Usage)
            .fail();
    };
    let (from, to) = written.split_once("..").unwrap_or((written, written));
    Ok(VersionRange {
        from: Version::checked(from)?,
        to: Version::checked(to)?,
    })
}

fn require_known(lockstep: &Lockstep<'_>, VersionRange { from, to }: &VersionRange) -> Result<()> {
    let component = lockstep.component();
    let order = &lockstep.order;
    if let Some(stranger) = [from, to].into_iter().find(|version| !order.knows(version)) {
        let pull = Suggestion::Pull(component, stranger.into()).to_string();
        return unknown(
            "version",
            stranger.as_str(),
            order.versions().rev().map(Version::as_str),
        )
        .hint(format!(
            "to reject a version that is not vendored yet, first run `{pull}`"
        ))
        .fail();
    }
    if order.is_newer(from, to) {
        return Diagnostic::error(format!("{from} is newer than {to}"))
            .hint(format!("write the range as `{component}@{to}..{from}`"))
            .fail();
    }
    Ok(())
}

/// Warns of the patched versions of rejected versions. Those stay allowed, because a patch may be the fix.
fn still_allowed(lockstep: &Lockstep<'_>, rejected: &[Version]) -> Vec<Diagnostic> {
    let component = lockstep.component();
    let is_left = |version: &&Version| {
        rejected.contains(&version.before_patches())
            && !rejected.contains(version)
            && !lockstep.is_rejected(version)
    };
    let warning = |version: &Version| {
        Diagnostic::warning(format!(
            "{component} {version} is a version of its own, so stages may still take it"
        ))
        .hint(format!(
            "if it has the same fault, run `{}`",
            Suggestion::Reject(component, version)
        ))
    };
    lockstep
        .order
        .versions()
        .filter(is_left)
        .map(warning)
        .collect()
}

/// A warning for each stage that is still on a rejected version, since a rejection moves no pin.
fn still_pinned(lockstep: &Lockstep<'_>, rejected: &[Version]) -> Vec<Diagnostic> {
    let component = lockstep.component();
    let mut warnings = Vec::new();
    for stage in lockstep.stages() {
        let mut pins = lockstep.pins(&stage);
        pins.retain(|pin| rejected.contains(pin));
        if !pins.is_empty() {
            let rollback = lockstep.rollback_command(None, &stage);
            warnings.push(
                Diagnostic::warning(format!("{stage} is still on {component} {}", list(pins)))
                    .hint(format!("promote a newer version, or run `{rollback}`")),
            );
        }
    }
    warnings
}
